"""Seeded simulations of intervals and tests. Run it for the figures in docs/statistics.md.

A population is a set of series, or of single rows. A run draws some of them with replacement, so
the population's own score is the truth. The real ones need `FRAME_METRICS_DATA`.
"""

import os
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import polars as pl

import frame_metrics as fm

TESTED = ["mae", "rmse", "wape", "bias"]
WITH_INTERVALS = [*TESTED, "medae", "r2", "corr", "nrmse"]
GENERATED = ["normal", "counts", "t(3)", "series"]
REAL = ["wine", "car parts", "M4"]


class Population(NamedTuple):
    """Each array has a row for each series."""

    y: np.ndarray
    p: np.ndarray
    rival: np.ndarray

    @property
    def cluster(self):
        return "unit" if self.y.shape[1] > 1 else False

    def draw(self, rng, *shape):
        at = rng.integers(0, len(self.y), shape)
        return Population(*(values[at] for values in self))


@cache
def population(name):
    rng = np.random.default_rng(0)
    shape = (20_000, 12) if name == "series" else (200_000, 1)
    y = rng.uniform(50, 150, shape)
    if name == "counts":  # About 70% zeros.
        rate = rng.gamma(2, 0.2, shape)
        return Population(1.0 * rng.poisson(rate), rate, rate * rng.lognormal(0, 0.5, shape))
    noises = {
        "normal": lambda: rng.normal(0, 10, shape),
        "t(3)": lambda: 10 * rng.standard_t(3, shape),
        "series": lambda: rng.normal(0, 8, (len(y), 1)) + rng.normal(0, 6, shape),
    }
    if name in noises:
        return Population(y, y + noises[name](), y + noises[name]())
    file, columns, length = {
        "wine": ("wine.csv", ["CasesSold", "Predict", "PredictRaw"], 1),
        "car parts": ("carparts_test.parquet", ["y", "snaive", "naive"], 12),
        "M4": ("m4_hourly_test.parquet", ["y", "snaive", "naive"], 48),
    }[name]
    read = pl.read_csv if name == "wine" else pl.read_parquet
    table = read(Path(os.environ["FRAME_METRICS_DATA"], file), columns=columns).drop_nulls()
    return Population(*(table[c].cast(float).to_numpy().reshape(-1, length) for c in columns))


def as_frame(**columns):
    """From arrays with an axis for the run, the unit and the row."""
    run, unit, _ = np.indices(columns["y"].shape)
    columns = {name: np.broadcast_to(c, run.shape).ravel() for name, c in columns.items()}
    return pd.DataFrame({"run": run.ravel(), "unit": unit.ravel(), **columns})


def percent(flags):
    return 100 * float(np.mean(flags))


def worsened(y, p, metric, factor):
    """Errors that are larger by this factor or, for bias, that much further to one side."""
    if metric != "bias":
        return y + factor * (p - y)
    side = np.sign((p - y).mean())
    return p + side * (factor - 1) * np.abs(p - y).mean(axis=-1, keepdims=True)


def intervals(name, units, runs=2000):
    """By metric, what `misses` gives for 95% intervals."""
    whole = population(name)
    everything = as_frame(y=whole.y[None], p=whole.p[None], rival=whole.rival[None])
    drawn = whole.draw(np.random.default_rng(1), runs, units)
    frame, options = as_frame(**drawn._asdict()), {"ci": 0.95, "cluster": whole.cluster}
    truth = fm.regr_eval(everything, "y", "p", metrics=WITH_INTERVALS).iloc[0]
    table = fm.regr_eval(frame, "y", "p", "run", metrics=WITH_INTERVALS, **options)
    gap = {"metric": "mae", "baseline": "rival"}
    truth["diff"] = fm.compare(everything, "y", ["p"], **gap)["diff"][0]
    compared = fm.compare(frame, "y", ["p"], "run", **gap, **options)[::2].reset_index()
    table = table.join(compared[["diff_low", "diff_high"]])
    return {m: misses(table, m, truth[m]) for m in (*WITH_INTERVALS, "diff")}


def misses(table, name, truth):
    """The percentages of the intervals shown that miss, and of the runs that show one."""
    low, high = table[f"{name}_low"], table[f"{name}_high"]
    return percent(((low > truth) | (high < truth))[low.notna()]), percent(low.notna())


def rare_events(metric, rows=50, runs=2000):
    """Intervals for a perfect model of claims that come at a rate of 0.05."""
    y = np.random.default_rng(7).poisson(0.05, (runs, rows, 1))
    table = fm.regr_eval(
        as_frame(y=y, p=0.05), "y", "p", "run", metrics=metric, ci=0.95, cluster=False
    )
    truth = {"ae_ratio": 1, "pbias": 0, "bias": 0, "rmse": 0.05**0.5, "mae": 0.1 * np.exp(-0.05)}
    return misses(table, metric, truth[metric])


def shared_shocks(name, runs=500):
    """Intervals under a History's default, on 30 series whose 40 days each have a shock for all."""
    rng = np.random.default_rng(8)
    errors = rng.normal(0, 1, (runs, 1, 40)) + rng.normal(0, 1, (runs, 30, 40))
    frame = as_frame(y=0 * errors + 9, p=errors + 9, t=np.arange(40))
    history = fm.History(pd.DataFrame({"unit": range(30), "t": -1, "y": 9}), "unit", "t")
    options = {"history": history, "ci": 0.95}
    if name == "bias":
        return misses(fm.regr_eval(frame, "y", "p", "run", metrics=name, **options), name, 0)
    halves = fm.bins("t", "20i")
    return misses(fm.explain_change(frame, "y", "p", "run", period=halves, **options), "diff", 0)


def five_blocks(metric, runs=2000):
    """Intervals for one series with overlapping 12-step errors, in five blocks of time."""
    shocks = np.random.default_rng(9).normal(size=(runs, 1, 252)).cumsum(axis=-1)
    errors = shocks[..., 12:] - shocks[..., :-12]
    frame = as_frame(y=0 * errors + 99, p=errors + 99, t=np.arange(240))
    options = {"metrics": metric, "ci": 0.95, "cluster": fm.bins("t", 5)}
    truth = {"bias": 0, "rmse": 12**0.5, "mae": (24 / np.pi) ** 0.5}[metric]
    return misses(fm.regr_eval(frame, "y", "p", "run", **options), metric, truth)


def unequal_periods(name, runs=2000):
    """Intervals for the change in RMSE from 200 rows to 10, where there is none."""
    y, p, _ = population(name).draw(np.random.default_rng(10), runs, 210)
    frame = as_frame(y=y, p=p).assign(t=lambda rows: rows["unit"] >= 200)
    options = {"period": "t", "metric": "rmse", "ci": 0.95, "cluster": population(name).cluster}
    return misses(fm.explain_change(frame, "y", "p", "run", **options), "diff", 0)


def at_the_tolerance(name, metric, units=30, runs=2000):
    """The percentage of runs that call a model worse which is behind by exactly the tolerance."""
    y, a, b = _equal_models(name, runs, units, 11)
    table = fm.compare(
        as_frame(y=y, a=a, b=worsened(y, b, metric, 1.05)), "y", "b", "run", baseline="a",
        metric=metric, tolerance=0.05, cluster=population(name).cluster,
    )[::2]  # fmt: skip
    return percent((table["p_value"] < 0.05) & (table["diff"] > 0))


def gate(name, units=30, runs=200):
    """The percentage of runs in which the gate passes an equal model in 100 segments."""
    passed = []
    for run in range(runs):
        y, a, b = _equal_models(name, 100, units, run)
        options = {"baseline": "a", "tolerance": 0.05, "cluster": population(name).cluster}
        frame = as_frame(y=y, a=a, b=b).eval("unit = 1000 * run + unit")
        passed.append(
            fm.check(frame, "y", "b", "run", on_failure="return", **options)["passed"].all()
        )
    return percent(passed)


def _equal_models(name, runs, units, seed):
    """Two models whose labels are drawn for each series, so that neither is better."""
    rng = np.random.default_rng(seed)
    y, p, rival = population(name).draw(rng, runs, units)
    is_swapped = rng.random((runs, units, 1)) < 0.5
    return y, np.where(is_swapped, p, rival), np.where(is_swapped, rival, p)


def winners(name, units, metric, runs=2000):
    """The percentages of runs with a winner: of equal models, and with one's errors doubled."""
    y, a, b = _equal_models(name, runs, units, 2)
    found = []
    for own in (b, worsened(y, b, metric, 2)):
        table = fm.compare(
            as_frame(y=y, a=a, b=own), "y", ["a", "b"], "run", metric=metric,
            cluster=population(name).cluster,
        )  # fmt: skip
        found.append(percent(table.groupby("run")["p_value"].min() < 0.05))
    return found


def verdicts_in_segments(name, units=30, runs=1000):
    """The percentage of runs with any verdict among 100 segments of two equal models; and of
    the verdicts that are due, when the errors of one model are tripled in ten of the segments.
    """
    any_false, due = [], []
    for run in range(runs):
        y, a, b = _equal_models(name, 100, units, run)
        factor = np.where(np.arange(100) < 10, 3, 1)[:, None, None]
        frame = as_frame(y=y, a=a, b=b, worse=worsened(y, b, "mae", factor))
        options = {"by": "run", "metric": "mae", "cluster": population(name).cluster}
        verdicts = fm.compare(frame, "y", ["a", "b"], **options)["verdict"]
        any_false.append(verdicts.isin(["better", "worse"]).any())
        verdicts = fm.compare(frame, "y", ["worse"], baseline="a", **options)["verdict"]
        due.append(verdicts[:20:2] == "worse")
    return percent(any_false), percent(due)


def segments(name, units, metric, runs=400):
    """The percentages of runs with a finding: where segments are drawn for each series, and of
    the segment whose errors are then tripled.
    """
    rng, whole = np.random.default_rng(3), population(name)
    values = 2 if units < 100 else 5
    among, false, true = ["a", "b"], [], []
    for _ in range(runs):
        y, p, _ = whole.draw(rng, 1, units)
        a, b = (rng.permutation(units)[None, :, None] % values for _ in among)
        if metric == "bias":  # No segment is mispriced if the model as a whole is not.
            p = p - (whole.p - whole.y).mean()
        frame = as_frame(y=y, p=p, a=a, b=b, bad=np.where(a == 0, worsened(y, p, metric, 3), p))
        options = {"metric": metric, "cluster": whole.cluster}
        false.append(len(fm.worst_segments(frame, "y", "p", among, **options)) > 0)
        true.append(
            "a = 0" in fm.worst_segments(frame, "y", "bad", among, **options)["segment"].values
        )
    return percent(false), percent(true)


def hidden_store(runs=100):
    """The percentage of runs that find a store with 1.6x errors beside one with 10x."""
    rng, store, found = np.random.default_rng(4), np.arange(3000) % 10, []
    for _ in range(runs):
        errors = rng.normal(size=3000) * np.select([store == 0, store == 1], [10, 1.6], 1)
        frame = pd.DataFrame({"store": store, "y": 0.0, "p": errors})
        table = fm.worst_segments(frame, "y", "p", "store", cluster=False)
        found.append("store = 1" in table["segment"].values)
    return percent(found)


def mirrored_biases(runs=2000):
    """The percentage of runs with a winner in bias, where the true biases are 1 and -1."""
    a, b = np.random.default_rng(5).normal(size=(2, runs, 100, 1))
    frame = as_frame(y=0 * a, a=a + 1, b=b - 1)
    table = fm.compare(frame, "y", ["a", "b"], "run", metric="bias", cluster=False)
    return percent(table.groupby("run")["p_value"].min() < 0.05)


def one_series(blocks, runs=2000):
    """The percentage of runs with a winner among equal models, with overlapping 12-step errors."""
    shocks = np.random.default_rng(6).normal(size=(2, runs, 1, 251)).cumsum(axis=-1)
    a, b = shocks[..., 12:] - shocks[..., :-12]
    frame = as_frame(y=0 * a, a=a, b=b, t=np.arange(a.shape[-1]))
    cluster = blocks and fm.bins("t", blocks)
    table = fm.compare(frame, "y", ["a", "b"], "run", cluster=cluster)
    return percent(table.groupby("run")["p_value"].min() < 0.05)


HARD_CASES = {
    "Rare events, 50 rows": (rare_events, ["ae_ratio", "pbias", "bias", "mae", "rmse"]),
    "Shared shocks": (shared_shocks, ["bias", "explain_change"]),
    "One series in five blocks": (five_blocks, ["mae", "rmse", "bias"]),
    "200 units against 10": (unequal_periods, ["normal", "counts", "t(3)"]),
}


def sizes(name, for_segments=False):
    """A segment needs 30 rows, so a search of single rows starts from more of them."""
    return (60, 2000) if for_segments and not population(name).cluster else (10, 30, 200)


def _print_table(title, header, rows):
    print(f"\n{title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for name, units, pairs in rows:
        cells = (f"{first:.1f} ({second:.0f})" for first, second in pairs)
        print(f"| {name} | {units} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    names = GENERATED + (REAL if os.environ.get("FRAME_METRICS_DATA") else [])
    _print_table(
        "Misses among the intervals shown (and the runs that show one)",
        ["data", "units", *WITH_INTERVALS, "diff"],
        ((n, k, intervals(n, k).values()) for n in names for k in sizes(n)),
    )
    _print_table(
        "compare: false winners (and power)",
        ["data", "units", *TESTED],
        ((n, k, [winners(n, k, m) for m in TESTED]) for n in names for k in sizes(n)),
    )
    _print_table(
        "compare in 100 segments: runs with a false verdict (and power)",
        ["data", "units", "mae"],
        ((n, 30, [verdicts_in_segments(n)]) for n in names),
    )
    _print_table(
        "worst_segments: false findings (and power)",
        ["data", "units", *TESTED],
        ((n, k, [segments(n, k, m) for m in TESTED]) for n in names for k in sizes(n, True)),
    )
    print("\n| case | misses | shown |\n|---|---|---|")
    for case, (run, choices) in HARD_CASES.items():
        for choice in choices:
            print("| {}: {} | {:.1f} | {:.0f} |".format(case, choice, *run(choice)), flush=True)
    print("\n| data | worse at the tolerance, mae | rmse | the gate passes |\n|---|---|---|---|")
    for name in names:
        false = (f"{at_the_tolerance(name, metric):.1f}" for metric in ("mae", "rmse"))
        print(f"| {name} | {' | '.join(false)} | {gate(name):.0f} |", flush=True)
    print(f"\nA 1.6x store beside a 10x store is found in {hidden_store():.0f}% of runs.")
    print(f"Biases of 1 and -1 have a winner in {mirrored_biases():.1f}%.")
    print(f"One series: {one_series(False):.1f}% by rows, and {one_series(5):.1f}% in five blocks.")
