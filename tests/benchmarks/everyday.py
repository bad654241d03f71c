"""Bins, windows, changes and computed values, each beside the same job written by hand."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
from frames import Shape
from measuring import duel, duel_header, peak_memory, row

import frame_metrics as fm

assert_close = partial(np.testing.assert_allclose, rtol=1e-9, atol=1e-12)
MISS = (pl.col("p0") - pl.col("y")).abs()


def _on_both_engines(query):
    return {
        "polars": lambda: query().collect(engine="streaming"),
        "polars in memory": lambda: query().collect(engine="in-memory"),
    }


def _bins(host, rows):
    frame = Shape(rows, 1e1).frame(host)

    def in_pandas():
        miss = (frame["p0"] - frame["y"]).abs()
        return miss.groupby(pd.qcut(frame["p0"], 10, labels=False)).mean().to_frame("mae")

    def in_numpy():
        y, p = frame["y"].to_numpy(), frame["p0"].to_numpy()
        bins = np.quantile(p, np.arange(1, 10) / 10).searchsorted(p)
        return {"mae": np.bincount(bins, np.abs(p - y)) / np.bincount(bins)}

    def in_polars():
        edges = frame["p0"].quantile([i / 10 for i in range(1, 10)], "lower")
        bins = pl.lit(pl.Series(edges)).search_sorted(pl.col("p0")).alias("bin")
        return frame.lazy().group_by(bins).agg(mae=MISS.mean()).sort("bin")

    ours, *theirs = duel(
        f"{host}: MAE by decile, {rows:,.0f} rows",
        lambda: fm.regr_eval(frame, "y", "p0", fm.bins("p0", 10), metrics="mae"),
        {"NumPy": in_numpy}
        | ({"pandas": in_pandas} if host == "pandas" else _on_both_engines(in_polars)),
    )
    for table in theirs:  # Our edges are rounded, which moves a few rows.
        assert_close(ours["mae"], table["mae"], rtol=0.02)


def _effects(miss, actual):
    """From arrays with a row for each segment and a column for each of the two periods."""
    score, share = miss / actual, actual / actual.sum(axis=0)
    overall = miss.sum(axis=0) / actual.sum(axis=0)
    rate = share.mean(axis=1) * (score[:, 1] - score[:, 0])
    return rate + (share[:, 1] - share[:, 0]) * (score.mean(axis=1) - overall.mean())


def _change(host, rows):
    frame = Shape(rows, 1e2, "string").polars().with_columns(month=pl.row_index() * 2 // pl.len())
    frame = frame.to_pandas() if host == "pandas" else frame

    def in_pandas():
        terms = frame[["k", "month"]].assign(miss=(frame["p0"] - frame["y"]).abs(), y=frame["y"])
        return terms.groupby(["k", "month"]).sum()

    def in_polars():
        sums = frame.lazy().group_by("k", "month").agg(pl.col("y").sum(), miss=MISS.sum())
        return sums.sort("k", "month")

    def explain(add_up):
        sums = add_up()
        return _effects(*(sums[name].to_numpy().reshape(-1, 2) for name in ("miss", "y")))

    peers = {"pandas": in_pandas} if host == "pandas" else _on_both_engines(in_polars)
    ours, *theirs = duel(
        f"{host}: explain_change, {rows:,.0f} rows, 100 segments",
        lambda: fm.explain_change(frame, "y", "p0", "k", period="month"),
        {name: partial(explain, add_up) for name, add_up in peers.items()},
    )
    for effects in theirs:
        assert_close(np.sort(ours["effect"].to_numpy()), np.sort(effects))


def _windows(host, rows, order):
    """Each store's rows are in order of time, which polars needs and we do not."""
    store_days = 730_000
    cell = np.arange(int(rows)) * store_days // int(rows)
    days = np.datetime64("2020-01-01") + (cell % 730).astype("m8[D]")
    in_polars = Shape(rows, 1e1).polars().with_columns(store=cell // 730, day=days).sort(order)
    frame = in_polars.to_pandas() if host == "pandas" else in_polars

    def rolled():
        windows = in_polars.lazy().rolling("day", period="28d", group_by="store")
        return windows.agg(wape=MISS.sum() / pl.col("y").sum())

    ours, *theirs = duel(
        f"{host}: 28-day WAPE, 1,000 stores x 730 days, {rows:,} rows by {order[0]}",
        lambda: fm.regr_eval(frame, "y", "p0", ["store", fm.rolling("day", "28d")], metrics="wape"),
        _on_both_engines(rolled),
    )
    for table in theirs:
        expected = table.unique(["store", "day"]).sort("store", "day")["wape"].to_numpy()
        is_defined = np.isfinite(expected)
        assert_close(ours["wape"].to_numpy()[is_defined], expected[is_defined])


def _computed(host, rows, kind):
    frame = Shape(rows, 1e3, unused=8).frame(host)
    col = pd.col if host == "pandas" else pl.col
    predicted = frame["p0"].to_numpy().copy() if kind == "an array" else col("p0") * 2
    fm.regr_eval(frame[:100_000], "y", "p0", "k")  # Loads the compiler.
    return lambda: fm.regr_eval(frame, "y", predicted, "k")


def everyday(most_rows):
    sizes = sorted({min(most_rows, rows) for rows in (1e5, 1e7)})
    duel_header()
    for host in ("pandas", "polars"):
        for job in (_bins, _change):
            for rows in sizes:
                job(host, rows)
        for rows in (730_000, 7_300_000):
            if rows <= most_rows:
                for order in (["store", "day"], ["day"]):
                    _windows(host, rows, order)
        size = Shape(sizes[-1], 1e3, unused=8).polars().estimated_size("mb")
        for kind in ("an array", "an expression"):
            peak = peak_memory(_computed, host, sizes[-1], kind)
            row(
                f"{host}: {kind} as the model, peak MB",
                peak,
                "the frame",
                size,
                size / max(peak, 1),
            )
