"""The further features, each beside its fastest peer."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from fairlearn.metrics import MetricFrame
from frames import Shape
from measuring import duel, duel_header, peak_memory, row
from sklearn.metrics import mean_absolute_error
from sliceline.slicefinder import Slicefinder
from utilsforecast import losses
from utilsforecast.evaluation import evaluate

import frame_metrics as fm

HOSTS = ("pandas", "polars")
assert_close = partial(np.testing.assert_allclose, rtol=1e-9)


def _their_scores(table, model, metric):
    return np.sort(table[model].to_numpy()[table["metric"].to_numpy() == metric])


def _catalogue(host, rows):
    shape = Shape(rows, 1e3, "string", models=5)
    frame = shape.frame(host)
    names = ["mae", "mse", "rmse", "mape", "smape", "wape", "bias"]
    ours = [*names, fm.pinball(0.1), fm.pinball(0.5), fm.pinball(0.9), "pbias", "me"]
    theirs = [getattr(losses, name) for name in (*names, "nd", "cfe", "pis", "linex")]
    theirs.append(partial(losses.rmae, baseline="p0"))
    a, b = duel(
        f"{host}: 12 metrics, {shape}",
        lambda: fm.regr_eval(frame, "y", shape.predicted, "k", metrics=ours),
        {"utilsforecast": lambda: evaluate(frame, theirs, shape.predicted, id_col="k")},
    )
    assert_close(np.sort(a["wape"].to_numpy()[::5]), _their_scores(b, "p0", "wape"))


def _median(host, shape):
    frame = shape.frame(host)

    def own():
        if host == "pandas":
            return (frame["p0"] - frame["y"]).abs().groupby(frame["k"]).median()
        median = (pl.col("p0") - pl.col("y")).abs().median()
        return frame.lazy().group_by("k").agg(median).sort("k").collect()["p0"]

    a, b = duel(
        f"{host}: median, {shape}",
        lambda: fm.regr_eval(frame, "y", "p0", "k", metrics="medae"),
        {host: own},
    )
    assert_close(a["medae"], b)


def _totals(host, rows):
    frame = Shape(rows, 1e4, "string and int").frame(host)
    score = partial(fm.regr_eval, frame, "y", "p0", ["k", "cutoff"])
    a, b = duel(
        f"{host}: three levels of totals", partial(score, totals=True), {"the finest alone": score}
    )
    assert_close(a["mae"][: len(b)], b["mae"])


def _m5(host, series, by_day, name):
    rng = np.random.default_rng(0)
    names = pl.Series([f"FOODS_3_{i:05}_CA_1_evaluation" for i in range(series)])

    def days(first, count):
        ids, offsets = np.divmod(np.arange(series * count), series if by_day else count)[
            :: -1 if by_day else 1
        ]
        dates = np.datetime64("2011-01-29") + (first + offsets).astype("m8[D]")
        frame = pl.DataFrame(
            {"unique_id": names.gather(ids), "ds": dates, "y": rng.poisson(1, len(ids)) * 1.0}
        )
        frame = frame.with_columns(p=1.1) if first else frame
        return frame.to_pandas() if host == "pandas" else frame

    train, test = days(0, 1941), days(1941, 28)
    if name == "ours":
        return lambda: fm.regr_eval(
            test, "y", "p", "unique_id", metrics=["mase", "rmsse"],
            history=fm.History(train, "unique_id", "ds", 1),
        )  # fmt: skip
    metrics = [partial(loss, seasonality=1) for loss in (losses.mase, losses.rmsse)]
    return lambda: evaluate(test, metrics, ["p"], train_df=train)


def _scaled(host, series, by_day):
    job = f"{host}: MASE and RMSSE, {series:,} series{' ordered by day' * by_day}"
    a, b = duel(
        job,
        _m5(host, series, by_day, "ours"),
        {"utilsforecast": _m5(host, series, by_day, "theirs")},
    )
    assert_close(np.sort(a["rmsse"].to_numpy()), _their_scores(b, "p", "rmsse"))
    ours, theirs = (peak_memory(_m5, host, series, by_day, name) for name in ("ours", "theirs"))
    row("the same, peak MB", ours, "utilsforecast", theirs, theirs / max(ours, 1))


def _quantiles(host, rows, name):
    shape, levels = Shape(rows, 1e3, "string", models=5), [20, 40, 60, 80]
    frame = shape.polars().with_columns(
        (pl.col(model) + sign * level / 20).alias(f"{model}-{side}-{level}")
        for model in shape.predicted
        for level in levels
        for side, sign in (("lo", -1), ("hi", 1))
    )
    if name == "size":
        return frame.estimated_size("mb")
    frame = frame.to_pandas() if host == "pandas" else frame
    bands = fm.bands(shape.predicted, levels)
    if name == "ours":
        return lambda: fm.quantile_eval(frame, "y", bands, "k", metrics="pinball")
    quantiles = sorted(bands["p0"])
    columns = {model: [own[q] for q in quantiles] for model, own in bands.items()}
    return lambda: losses.mqloss(frame, columns, np.array(quantiles), id_col="k")


def quantiles(most_rows):
    rows = min(most_rows, 1e6)
    duel_header()
    for host in HOSTS:
        a, b = duel(
            f"{host}: pinball, 5 models x 9 quantiles, {rows:,.0f} rows",
            _quantiles(host, rows, "ours"),
            {"utilsforecast": _quantiles(host, rows, "theirs")},
        )
        assert_close(np.sort(a["pinball"].to_numpy()[::5]), np.sort(b["p0"].to_numpy()))
        ours, size = peak_memory(_quantiles, host, rows, "ours"), _quantiles(host, rows, "size")
        row("the same, peak MB", ours, "the columns read", size, size / max(ours, 1))


def _intervals():
    frame = Shape(1e4, 1e1).frame("pandas")

    def resampled():
        return MetricFrame(
            metrics=mean_absolute_error, y_true=frame["y"], y_pred=frame["p0"],
            sensitive_features=frame["k"], n_boot=100, ci_quantiles=[0.025, 0.975], random_state=0,
        ).by_group_ci  # fmt: skip

    a, b = duel(
        "intervals, 1e4 rows, 10 groups",
        lambda: fm.regr_eval(frame, "y", "p0", "k", metrics="mae", ci=0.95, cluster=False),
        {"fairlearn, 100 resamples": resampled},
    )
    np.testing.assert_allclose(a["mae_high"], b[1], rtol=0.03)


def _segments(rows):
    rng = np.random.default_rng(0)
    columns = pd.DataFrame({f"c{i}": rng.integers(0, 3 + 2 * i, rows) for i in range(8)})
    miss = np.abs(rng.normal(size=rows)) * (1 + 2 * ((columns["c1"] == 1) & (columns["c3"] == 2)))
    frame = columns.assign(y=0.0, p=miss)
    finder = Slicefinder(alpha=0.99, k=10, max_l=2, min_sup=30, verbose=False)
    a, b = duel(
        f"worst_segments, {rows:,} rows, 8 columns",
        lambda: fm.worst_segments(frame, "y", "p", list(columns), cluster=False),
        {"sliceline": lambda: finder.fit(columns, miss)},
    )
    assert a["segment"][0] == "c1 = 1 & c3 = 2"
    assert [b.top_slices_[0][i] for i in (1, 3)] == [1, 2]


def features(most_rows):
    large, medium = min(most_rows, 1e7), min(most_rows, 1e6)
    duel_header()
    for host in HOSTS:
        _catalogue(host, medium)
        for shape in (
            Shape(medium, 1e3, "string"),
            *(Shape(large, g) for g in (1e2, 1e4, large / 10)),
        ):
            _median(host, shape)
        _totals(host, large)
    _intervals()
    _segments(int(medium))


def scaled(most_rows):
    duel_header()
    for host in HOSTS:
        for by_day in (False, True):
            _scaled(host, min(30_490, int(most_rows) // 1941), by_day)


def report(most_rows):
    shape = Shape(min(most_rows, 1e6), 1e4, "string", models=2)
    frame = shape.frame("pandas")
    args = frame, "y", shape.predicted, "k"

    def tables():
        fm.regr_eval(*args, totals=True)
        fm.compare(*args, metric="mae", totals=True, cluster=False)
        return [
            fm.worst_segments(frame, "y", model, "k", cluster=False) for model in shape.predicted
        ]

    duel_header()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "report.html")
        duel(
            f"report, {shape}",
            lambda: fm.report(*args, cluster=False).save(path),
            {"its tables alone": tables},
        )
        print(f"\nThe file has {path.stat().st_size / 1e6:.2f} MB.")
