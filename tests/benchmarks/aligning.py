"""`align` at M5's size, beside the joins and the pivot by hand."""

import numpy as np
import polars as pl
from measuring import duel, duel_header, peak_memory, row

import frame_metrics as fm

SERIES, KEYS, MODELS = ["store", "item"], ["store", "item", "day"], ["naive", "stat", "final"]


def _tables(backend, count):
    """Each series has 28 days from 4 snapshots for 3 models, and about 328 rows of sales."""
    rng, first = np.random.default_rng(0), np.datetime64("2016-01-01")
    stores = pl.Series([f"CA_{i}" for i in range(10)])
    items = pl.Series([f"FOODS_3_{i:04}" for i in range(count // 10 + 1)])

    def keys(series, days):
        return {"store": stores[series % 10], "item": items[series // 10], "day": first + days}

    model, snapshot, series, ahead = np.indices((3, 4, count, 28), np.int32).reshape(4, -1)
    forecasts = keys(series, 7 * snapshot + ahead + 1) | {
        "snapshot": first + 7 * snapshot,
        "version": pl.Series(MODELS)[model],
        "forecast": rng.gamma(1, 1, len(model)),
    }
    days, series = np.nonzero(rng.random((1000, count)) < 0.328)
    sales = keys(series, days - 940) | {"sold": 1.0 + rng.poisson(1, len(days))}
    frames = pl.DataFrame(forecasts).filter(pl.col("item") != items[5]), pl.DataFrame(sales)
    return [frame.to_pandas() for frame in frames] if backend == "pandas" else frames


def _ours(forecasts, sales):
    return fm.align(
        forecasts, "sold", "forecast", actuals=sales, series=SERIES, time="day",
        origin="snapshot", model="version", absent_actuals="zero",
    )  # fmt: skip


def _in_polars(forecasts, sales):
    wide = forecasts.pivot("version", index=[*KEYS, "snapshot"], values="forecast").lazy()
    sold = sales.lazy().join(wide.select("day", "snapshot").unique(), on="day")
    joined = wide.join(sold, on=[*KEYS, "snapshot"], how="full", coalesce=True)
    lag = pl.col("day") - pl.col("snapshot")
    return (
        joined.with_columns(pl.col("sold").fill_null(0), lag=lag).sort(*KEYS, "snapshot").collect()
    )


def _in_pandas(forecasts, sales):
    wide = forecasts.pivot(index=[*KEYS, "snapshot"], columns="version", values="forecast")
    wide = wide.reset_index()
    sold = sales.merge(wide[["day", "snapshot"]].drop_duplicates(), on="day")
    joined = wide.merge(sold, on=[*KEYS, "snapshot"], how="outer").fillna({"sold": 0})
    return joined.assign(lag=joined["day"] - joined["snapshot"])


def _prepared(backend, count):
    _ours(*_tables(backend, 100))  # Loads the compiler.
    tables = _tables(backend, count)
    return lambda: _ours(*tables)


def _compare(backend, count):
    tables, by_hand = _tables(backend, count), _in_pandas if backend == "pandas" else _in_polars
    ours, theirs = duel(
        f"{backend}: {len(tables[0]):,} forecasts, {len(tables[1]):,} sales",
        lambda: _ours(*tables),
        {f"{backend} by hand": lambda: by_hand(*tables)},
    )
    for name in ("sold", *MODELS):
        np.testing.assert_array_equal(ours[name].to_numpy(), theirs[name].to_numpy())
    size = (pl.from_pandas(ours) if backend == "pandas" else ours).estimated_size("mb")
    peak = peak_memory(_prepared, backend, count)
    row("the same, peak MB", peak, "the result", size, size / max(peak, 1))


def align(most_rows):
    duel_header()
    for backend in ("pandas", "polars"):
        for count in (305, 3049, 30_490):
            if count * 328 <= 1.1 * most_rows:
                _compare(backend, count)
