"""Seeded simulations of intervals and tests. Run it for the figures in docs/decisions.md."""

import numpy as np
import pandas as pd

import frame_metrics as fm

METRICS = ["mae", "rmse", "mape", "wape"]


def normal(rng, shape):
    y = rng.uniform(50, 150, shape)
    return y, y + rng.normal(0, 10, shape)


def counts(rng, shape):
    """About 70% zeros."""
    rate = rng.gamma(2, 0.2, shape)
    return rng.poisson(rate), rate


def series(rng, shape):
    """Each row of the last axis shares its series' offset."""
    y = rng.uniform(50, 150, shape)
    return y, y + rng.normal(0, 8, (*shape[:-1], 1)) + rng.normal(0, 6, shape)


def heavy(rng, shape):
    y = rng.uniform(50, 150, shape)
    return y, y + 10 * rng.standard_t(3, shape)


CASES = {
    "normal errors, 200 rows": (normal, 200, 1, {}),
    "zero-heavy counts, 200 rows": (counts, 200, 1, {}),
    "100 series of 12 rows, `cluster`": (series, 100, 12, {"cluster": "unit"}),
    "the same without `cluster`": (series, 100, 12, {}),
    "normal errors, 30 rows": (normal, 30, 1, {}),
    "zero-heavy counts, 30 rows": (counts, 30, 1, {}),
    "t(3) errors, 200 rows": (heavy, 200, 1, {}),
    "200 rows, lognormal(0, 2) weights": (normal, 200, 1, {"weights": "w"}),
}


def runs_frame(runs, units, length, **columns):
    keys = {
        "run": np.arange(runs).repeat(units * length),
        "unit": np.tile(np.arange(units).repeat(length), runs),
    }
    return pd.DataFrame(keys | {name: values.ravel() for name, values in columns.items()})


def coverage(case, runs=4000):
    """The percentage of defined 95% intervals that hold the population's score."""
    draw, units, length, options = CASES[case]
    rng = np.random.default_rng(0)
    y, p = draw(rng, (4_000_000 // length, length))
    miss = np.abs(p - y)
    truths = [
        miss.mean(),
        np.sqrt((miss**2).mean()),
        (miss[y != 0] / y[y != 0]).mean(),
        miss.sum() / y.sum(),
    ]
    y, p = draw(rng, (runs, units, length))
    table = fm.regr_eval(
        runs_frame(runs, units, length, y=y, p=p, w=rng.lognormal(0, 2, y.shape)),
        "y",
        "p",
        "run",
        metrics=METRICS,
        ci=0.95,
        **options,
    )
    return [
        100
        * ((table[f"{m}_low"] <= truth) & (truth <= table[f"{m}_high"])).sum()
        / table[f"{m}_low"].count()
        for m, truth in zip(METRICS, truths, strict=True)
    ]


def false_wins(models, baseline=None, clustered=False, weights=None, runs=4000):
    """The percentage of runs in which equally good models differ at 0.05."""
    rng = np.random.default_rng(1)
    shape = (runs, 50, 4) if clustered else (runs, 200, 1)
    errors = {
        f"m{i}": rng.normal(size=shape) + clustered * rng.normal(size=(*shape[:2], 1))
        for i in range(models)
    }
    frame = runs_frame(*shape, y=np.zeros(shape), w=rng.lognormal(0, 2, shape), **errors)
    table = fm.compare(
        frame,
        "y",
        list(errors),
        "run",
        baseline=baseline,
        weights=weights,
        cluster="unit" if clustered else None,
    )
    return 100 * (table.groupby("run")["p_value"].min() < 0.05).mean()


def false_segments(draw, metric="mae", runs=200, cluster=None):
    """The percentage of runs that report a segment where none is worse."""
    rng, found = np.random.default_rng(2), 0
    for _ in range(runs):
        y, p = draw(rng, (250, 12))
        frame = runs_frame(1, 250, 12, y=y, p=p, x=rng.random(3000), b=rng.integers(0, 18, 3000))
        frame["a"] = rng.integers(0, 5, 250).repeat(12)
        found += (
            len(fm.worst_segments(frame, "y", "p", ["a", "b", "x"], metric=metric, cluster=cluster))
            > 0
        )
    return 100 * found / runs


def coverage_table():
    rows = [f"| {case} | {' | '.join(f'{c:.1f}' for c in coverage(case))} |" for case in CASES]
    return "\n".join(rows)


if __name__ == "__main__":
    print(coverage_table())
    print("2 models", false_wins(2), "5 models", false_wins(5), "baseline", false_wins(5, "m0"))
    print("3 models, cluster", false_wins(3, clustered=True))
    print("2 models, lognormal weights", false_wins(2, weights="w"))
    for draw, metric in (
        (normal, "mae"),
        (counts, "wape"),
        (counts, "mape"),
        (counts, "smape"),
        (heavy, "rmse"),
        (counts, "medae"),
    ):
        print(draw.__name__, metric, false_segments(draw, metric, 1000))
    print("series, cluster", false_segments(series, runs=1000, cluster="unit"))
