"""Seeded combinations of the options, against a plain loop in exact arithmetic."""

import random
from collections import defaultdict
from fractions import Fraction

import oracle
import pytest
from backends import PANDAS, REMOTE, check, check_same

import frame_metrics as fm

METRICS = ["mae", "rmse", "wape", "mape", "rmsle", "mase"]
MODELS = ["a", "b"]


def draw(seed):
    """Series 0 is not scored, 1 has no history, 2 has a flat one, and b can be undefined."""
    rng = random.Random(seed)
    train = [
        {"id": i, "t": t, "y": 3 if i == 2 else rng.choice([None, *range(9)]), "price": 1 + i % 3}
        for i in (0, 2, 3, 4, 5, 6)
        for t in range(5)
    ]
    rows = [
        {
            "id": i, "k": i % 2, "t": t, "w": rng.choice([0, 1, 2, 5]), "price": 1 + i % 3,
            "y": rng.choice([None, 0, *range(9)]), "a": rng.choice([None, *range(9)]),
            "b": rng.choice([None, -9, *range(20)]),
        }
        for i in range(1, 7)
        for t in (5, 6, 7)
        if rng.random() < 0.9
    ]  # fmt: skip
    options = {
        "sum_to": rng.choice([None, ["t"], ["id", "t"]]),
        "price": rng.choice([None, "price"]),
    }
    options["average_over"] = rng.choice([None, ["t"] if options["sum_to"] == ["t"] else ["id"]])
    if options["average_over"] or not options["sum_to"]:
        options["weights"] = rng.choice([None, "w"])
    return train, rows, options


def as_columns(rows):
    return {name: [row[name] for row in rows] for name in rows[0]}


def split(rows, keys):
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row[key] for key in keys or [])].append(row)
    return [groups[key] for key in sorted(groups)]


def priced(row, column, options):
    return row[column] * (row["price"] if options["price"] else 1)


def scale_of(train, series, options):
    sums = {}
    for period in split([row for row in train if row["id"] in series], ["t"]):
        known = [priced(row, "y", options) for row in period if row["y"] is not None]
        sums[period[0]["t"]] = sum(known) if known else None
    steps = [abs(sums[t] - sums[t - 1]) for t in sums if None not in (sums[t], sums.get(t - 1))]
    return Fraction(sum(steps), len(steps)) if any(steps) else None


def pooled(train, rows, model, needed, options):
    """The scores of these rows together. A row counts if it has all the `needed` columns."""
    rows = [row for row in rows if all(row[column] is not None for column in ("y", *needed))]
    is_weighted = options.get("weights") and not options["average_over"]
    triples, scaled = [], []
    for own in split(rows, options["sum_to"]) if options["sum_to"] else [[row] for row in rows]:
        y, p = (sum(priced(row, column, options) for row in own) for column in ("y", model))
        triples.append((y, p, weight := own[0]["w"] if is_weighted else 1))
        if scale := scale_of(train, {row["id"] for row in own}, options):
            scaled.append((y / scale, p / scale, weight))
    return oracle.scores(triples) | {"mase": oracle.scores(scaled).get("mae")}


def by_unit(train, rows, model, needed, metric, options):
    """Each unit's score and weight."""
    return [
        (
            pooled(train, unit, model, needed, options).get(metric),
            sum(row["w"] for row in unit)
            if options.get("weights") and options["average_over"]
            else 1,
        )
        for unit in split(rows, options["average_over"])
    ]


def mean(units):
    units = [(score, weight) for score, weight in units if score is not None and weight]
    return float(sum(s * w for s, w in units) / sum(w for _, w in units)) if units else None


def seeds(backend):
    return range(4 if backend.name in REMOTE else 40)


def history_of(train):
    return fm.History(PANDAS.frame(as_columns(train)), "id", "t", 1)


@pytest.mark.sweep
def test_tables(backend):
    for seed in seeds(backend):
        train, rows, options = draw(seed)
        table = backend.eval(
            as_columns(rows), "y", MODELS, by="k", totals=True, metrics=METRICS,
            history=history_of(train), **options,
        )  # fmt: skip
        lines = [(group, model) for group in (*split(rows, ["k"]), rows) for model in MODELS]
        for metric in METRICS:
            expected = [mean(by_unit(train, own, m, [m], metric, options)) for own, m in lines]
            check(table, **{metric: expected})


@pytest.mark.parametrize("metric", ["mase", pytest.param("rmsle", marks=pytest.mark.sweep)])
def test_comparisons(backend, metric):
    pytest.importorskip("scipy")
    for seed in seeds(backend):
        train, rows, options = draw(seed)
        table = backend.call(
            fm.compare, as_columns(rows), "y", MODELS, "k", totals=True, metric=metric,
            history=history_of(train), min_coverage=0, **options,
        )  # fmt: skip
        expected = []
        for group in (*split(rows, ["k"]), rows):
            a, b = (by_unit(train, group, model, MODELS, metric, options) for model in MODELS)
            for own, rival in ((a, b), (b, a)):
                pairs = zip(own, rival, strict=True)
                lacks = any(w and s is None and other is not None for (s, w), (other, _) in pairs)
                expected.append(None if lacks else mean(own))
        check(table, **{metric: expected})


def test_what_is_not_scored_changes_no_score(eager):
    for seed in range(40):
        train, rows, options = draw(seed)
        options |= {"metrics": METRICS, "by": "k", "totals": True}
        table = eager.eval(as_columns(rows), "y", "a", history=history_of(train), **options)
        # Another series in the history, and rows of it that have no forecast.
        train += [row | {"id": 9, "y": 1000 * row["t"] ** 2} for row in train[:5]]
        rows += [row | {"id": 9, "y": 1000, "a": None, "w": 0} for row in rows[:3]]
        more = eager.eval(as_columns(rows), "y", "a", history=history_of(train), **options)
        check_same(*({name: own[name] for name in ("n", *METRICS)} for own in (table, more)))


def test_a_missing_forecast_does_not_shrink_its_unit(backend):
    data = {"id": [1, 1, 2, 2], "y": [0] * 4, "p": [1, 1, 5, None], "w": [1] * 4}
    check(backend.eval(data, weights="w", average_over="id"), mae=3)
