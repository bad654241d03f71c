"""The release gate passes equal models, and never a blow-up, an outage or an empty frame."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from backends import PANDAS, as_lists, check, close
from scipy import stats

import frame_metrics as fm


@pytest.fixture(scope="module")
def weeks():
    """Two shops, 20 weeks of 7 days, and two models that are equally good."""
    rng, row = np.random.default_rng(0), np.arange(280)
    errors = rng.normal(size=280)
    data = {"shop": np.where(row % 2, "b", "a"), "week": row // 14, "y": np.full(280, 50.0)}
    return data | {"live": 50 + errors, "new": 50 + 0.98 * np.roll(errors, 14)}


def gate(backend, data, **options):
    options = {"by": "shop", "baseline": "live", "on_failure": "return"} | options
    return backend.call(fm.check, data, "y", "new", **options)


def failures(table):
    rows = zip(table.get("shop", table["level"]), table["check"], table["passed"], strict=True)
    return [(shop, name) for shop, name, passed in rows if not passed]


def test_a_good_model_passes(backend, weeks):
    options = {"limits": {"wape": 0.3}, "cluster": "week", "tolerance": 0.02, "on_failure": "raise"}
    table = gate(backend, weeks, **options)
    assert list(table)[:5] == ["shop", "level", "n", "n_missing", "n_zero"]
    assert list(table)[5:] == ["check", "value", "limit", "passed", "reason"]
    check(table, check=["baseline", "wape", "coverage"] * 3, passed=[True] * 9, reason=[""] * 9)
    new, live = (np.sqrt(np.mean((weeks[name] - 50) ** 2)) for name in ("new", "live"))
    assert table["value"][6:] == close([new, np.mean(abs(weeks["new"] - 50)) / 50, 1])
    assert table["limit"][6:] == close([1.02 * live, 0.3, 0.99])


@pytest.mark.parametrize("cluster", [None, "week"])
@pytest.mark.parametrize("missing", ["omit", "common"])
def test_disasters_fail(backend, weeks, cluster, missing):
    def failed(**columns):
        table = gate(backend, weeks | columns, cluster=cluster, tolerance=0.2, missing=missing)
        return failures(table)

    is_a, new = weeks["shop"] == "a", weeks["new"]
    assert failed(new=new + 1000 * (is_a & (weeks["week"] < 3))) == [
        ("a", "baseline"),
        (None, "baseline"),
    ]
    assert failed(new=np.where(is_a & (weeks["week"] < 8), np.nan, new)) == [
        ("a", "coverage"),
        (None, "coverage"),
    ]
    assert failed(live=weeks["y"]) == [("a", "baseline"), ("b", "baseline"), (None, "baseline")]
    assert ("a", "baseline") in failed(new=np.where(is_a, np.inf, new))
    assert failed(y=weeks["y"] * np.nan) == [(None, "baseline"), (None, "coverage")]
    assert len(failed(**{name: column[:0] for name, column in weeks.items()})) == 2


def test_a_segment_is_let_off_only_by_a_test(local, weeks):
    is_a = weeks["shop"] == "a"
    data = weeks | {"new": 50 + (weeks["new"] - 50) * np.where(is_a, 1.12, 0.5)}
    assert failures(gate(local, data, tolerance=0.05)) == [("a", "baseline")]
    table = gate(local, data, tolerance=0.05, cluster="week")
    new, live = (((data[n] - 50) ** 2)[is_a].reshape(20, 7).sum(axis=1) for n in ("new", "live"))
    p_value = stats.ttest_rel(new, 1.05**2 * live, alternative="greater").pvalue
    assert (failures(table), table["reason"][0][-10:]) == ([], f"p = {p_value:.2f}).")
    table = gate(local, data, tolerance=0.05, cluster=fm.bins("week", 4))
    assert failures(table) == [("a", "baseline")]
    assert "cannot be tested" in table["reason"][0]
    data["new"] = 50 + (weeks["new"] - 50) * np.where(is_a, 2, 0.1)
    assert ("a", "baseline") in failures(gate(local, data, cluster="week"))


def test_no_test_excuses_the_total(local, weeks):
    table = gate(local, weeks | {"new": 50 + (weeks["new"] - 50) * 1.05}, by=None, cluster="week")
    assert failures(table) == [("total", "baseline")]
    assert "could be chance" in table["reason"][0]


@pytest.mark.parametrize(
    ("metric", "live", "new", "limit", "passed"),
    [
        ("bias", 2, -2.1, -2.2, True),
        ("bias", -2, 2.3, 2.2, False),
        ("forecast_accuracy", 1, 1.2, 0.89, False),
        ("ae_ratio", 10, -5, 1.55, False),
    ],
)
def test_a_metric_is_judged_by_its_distance_from_the_best(metric, live, new, limit, passed):
    data = {"y": [10], "live": [10 + live], "new": [10 + new]}
    table = gate(PANDAS, data, by=None, metric=metric, tolerance=0.1)
    assert (table["limit"][0], table["passed"][0]) == (close(limit), passed)


def test_limits(local):
    data = {"shop": list("aabc"), "y": [10, 10, 0, None], "new": [8, 9, 1, 1]}

    def failed(limits, **options):
        return failures(gate(local, data, baseline=None, limits=limits, **options))

    assert failed({"wape": 0.2, "bias": 1.5, "forecast_accuracy": 0.8}) == []
    assert failed({"wape": 15}, percent=True) == [(None, "wape")]
    assert failed({"bias": 1.2}) == failed({"bias": (-1, 5)}) == [("a", "bias")]
    data["new"] = [-8, 9, 1, 1]
    assert failed({"rmsle": 9}) == [("a", "rmsle"), (None, "rmsle")]


@pytest.mark.parametrize("options", [{"sum_to": "week"}, {"average_over": "week"}], ids=str)
def test_coverage_counts_rows_at_any_grain(local, weeks, options):
    data = weeks | {"new": np.where(np.arange(280) % 10 == 0, np.nan, weeks["new"])}
    assert gate(local, data, **options)["value"][1::2] == close([0.8, 1, 0.9])


def test_the_error_lists_the_failures_and_holds_the_table():
    frame = pl.LazyFrame({"shop": ["a", "b"], "y": 10, "live": [14, 11], "new": [None, 11.0001]})
    with pytest.raises(AssertionError) as caught:
        frame.metrics.check("y", "new", "shop", baseline="live")
    error = pickle.loads(pickle.dumps(caught.value))
    assert isinstance(error, fm.CheckFailed)
    assert "- shop = b: rmse is 1.0001, against the baseline's 1." in str(error)
    assert "- shop = a: The model predicts 0 of the 1 rows that the baseline scores" in str(error)
    assert as_lists(error.table)["passed"] == [True, False, False, True, False, False]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"baseline": None}, "needs a baseline, limits"),
        ({"baseline": "new"}, "is the model itself"),
        ({"limits": {"wape": (2, 1)}}, "bound on 'wape' must be a finite number at least 2"),
        ({"limits": {"share_known": 0.9}}, "no bad side"),
        ({"on_failure": "warn"}, "on_failure='warn' is not known"),
    ],
)
def test_bad_input(weeks, options, message):
    with pytest.raises(ValueError, match=message):
        gate(PANDAS, weeks, **options)


@pytest.mark.parametrize("percent", [False, True])
def test_a_tolerance_written_in_percent_is_refused(percent):
    df = pd.DataFrame({"y": [1, 2], "new": [3, 4], "live": [2, 3]})
    with pytest.raises(ValueError, match=r"For 2%, pass 0\.02"):
        df.metrics.check("y", "new", baseline="live", tolerance=2, percent=percent)


def test_an_outage_does_not_bury_the_other_failures():
    with pytest.raises(fm.CheckFailed) as failure:
        fm.example_data().metrics.check("sold", "final", "category", baseline="stat")
    assert str(failure.value).splitlines()[1].startswith("- category = toys: rmse")
