import numpy as np
import pytest
import simulation
from backends import Backend, check, check_same, close
from scipy import stats

import frame_metrics as fm

PANDAS = Backend("pandas")


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(6)
    y = rng.poisson(5, 60).astype(float)
    models = {name: y + rng.normal(0, sd, 60) for name, sd in {"a": 1, "b": 1.5, "c": 2}.items()}
    return {"k": np.arange(60) % 2, "id": np.arange(60) // 5, "y": y, **models}


def test_two_models_get_the_paired_t_test(backend, data):
    table = backend.call(fm.compare, data, "y", ["b", "a"], metric="mae", cluster=False)
    assert list(table)[:6] == ["model", "n", "n_missing", "n_zero", "n_unpaired", "mae"]
    assert list(table)[6:] == [
        "rank",
        "skill",
        "diff",
        "diff_low",
        "diff_high",
        "p_value",
        "q_value",
        "verdict",
    ]
    a, b = (np.abs(data[name] - data["y"]) for name in "ab")
    test = stats.ttest_rel(b, a)
    low, high = test.confidence_interval()
    check(table, rank=[2, 1], skill=[1 - b.mean() / a.mean(), 0], diff=[b.mean() - a.mean(), 0])
    check(table, diff_low=[low, None], diff_high=[high, None], p_value=[test.pvalue, None])


def test_p_values_count_the_comparisons(data):
    def p_value(models, **options):
        return PANDAS.call(fm.compare, data, "y", models, cluster=False, **options)["p_value"][0]

    assert p_value(["b", "c"], baseline="a") == close(2 * p_value(["b", "a"]))
    assert p_value(["b", "a", "c"]) == close(3 * p_value(["b", "a"]))


def test_skipping_hard_rows_wins_nothing(backend):
    data = {
        "k": [1] * 4 + [2] * 4,
        "y": [1, 1, 1, 90] * 2,
        "full": [2, 2, 2, 50] * 2,
        "skips": [3, 3, 3, None, 1, None, None, None],
    }
    table = backend.call(fm.compare, data, "y", ["full", "skips"], "k", metric="mae", totals=True)
    check(table, n=[3, 3, 4, 0, 4, 4], n_missing=[0, 1, 0, 3, 0, 4], n_unpaired=[1, 0, 0, 1, 4, 0])
    check(table, mae=[1, 2, 10.75, None, 1, 1.5], rank=[1, 2, 1, None, 1, 2])


def test_rows_without_an_actual_lower_nobodys_coverage(local):
    data = {"y": [1, None, None], "a": [2, 2, 2], "b": [4, 4, 4]}
    check(local.call(fm.compare, data, "y", ["a", "b"]), rank=[1, 2], n_missing=[2, 2])


def test_direction_and_ties(local):
    y = np.arange(8.0)
    data = {"y": y, "low": y - 2, "near": y + 1, "same": y + 1, "high": y + 2}
    models = list(data)[1:]
    table = local.call(fm.compare, data, "y", models, metric="bias", cluster=False)
    check(table, rank=[3, 1, 1, 3], skill=[None] * 4, diff=[-3, 0, 0, 1], p_value=[0, None, 1, 0])
    check(table, verdict=["worse", "reference", "unclear", "worse"])
    table = local.call(fm.compare, data, "y", models, metric="max_error", cluster=False)
    check(table, rank=[3, 1, 1, 3], p_value=[None] * 4)


def test_rounding_is_no_finding(data):
    rounded = data | {"b": data["a"].astype("float32")}
    assert (
        PANDAS.call(fm.compare, rounded, "y", ["b"], baseline="a", cluster=False)["p_value"][0]
        > 0.5
    )


@pytest.mark.parametrize(
    "options",
    [
        {"cluster": "id"},
        {"average_over": "id", "metric": "max_error"},
        {"sum_to": "id", "cluster": False},
        {"metric": "r2", "cluster": False},
    ],
    ids=str,
)
def test_options_agree_across_engines(backend, data, options):
    table, expected = (
        b.call(fm.compare, data, "y", list("abc"), "k", **options) for b in (backend, PANDAS)
    )
    check_same(table, expected)
    assert sum(p is not None for p in table["p_value"]) == 4


def test_rank_is_an_integer(data):
    assert fm.compare(PANDAS.frame(data), "y", list("ab"))["rank"].dtype == "Int64"


@pytest.mark.parametrize(
    "options",
    [
        {"models": 2},
        {"models": 5},
        {"models": 5, "baseline": "m0"},
        {"models": 3, "clustered": True},
    ],
    ids=str,
)
def test_equal_models_rarely_differ(options):
    assert simulation.false_wins(**options) <= 6


def test_bad_input(eager, data):
    with pytest.raises(ValueError, match="two or more models"):
        eager.call(fm.compare, data, "y", ["a"])
    with pytest.raises(KeyError, match="baseline: the frame has no column 'aa'"):
        eager.call(fm.compare, data, "y", ["a", "b"], baseline="aa")
    with pytest.raises(ValueError, match="no value of sum_actual is better"):
        eager.call(fm.compare, data, "y", ["a", "b"], metric="sum_actual")


def test_a_perfect_model_is_tested_too(data):
    assert PANDAS.call(fm.compare, data, "y", ["a", "y"], cluster=False)["p_value"][0] < 1e-6


def test_common_rows_are_ranked_however_few(eager):
    data = {"y": [1, 1, 1], "a": [2, 2, 2], "b": [4, None, None]}
    check(eager.call(fm.compare, data, "y", ["a", "b"], missing="common"), n=[1, 1], rank=[1, 2])
