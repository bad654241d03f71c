import numpy as np
import pytest
import simulation
from backends import Backend, check, check_same, close
from scipy import stats

import frame_metrics as fm
from frame_metrics import ops

PANDAS = Backend("pandas")


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(4)
    y = rng.poisson(2, 240)
    p = np.where(rng.random(240) < 0.1, np.nan, y + rng.normal(size=240))
    return {
        "k": np.arange(240) % 2,
        "id": np.arange(240) // 12,
        "t": np.arange(240) % 12 // 2,
        "y": y,
        "p": p,
        "w": rng.integers(0, 3, 240),
    }


@pytest.mark.parametrize("case", list(simulation.CASES)[:3])
def test_coverage(case):
    assert all(93 <= covered <= 97 for covered in simulation.coverage(case))


def test_symmetric_errors_give_students_interval():
    errors = np.array([-3, -2, -1, 1, 2, 3]) + 0.5
    low, high = stats.ttest_1samp(errors, 0).confidence_interval(0.9)
    check(
        PANDAS.eval({"y": np.zeros(6), "p": errors}, metrics="bias", ci=0.9, cluster=False),
        bias_low=low,
        bias_high=high,
    )
    total = fm.Metric("total", lambda y, p: ops.total(p - y))
    check(
        PANDAS.eval({"y": np.zeros(6), "p": errors}, metrics=total, ci=0.9, cluster=False),
        total_low=6 * low,
    )


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"weights": "w"},
        {"cluster": "id"},
        {"average_over": "id"},
        {"sum_to": ["id", "t"], "cluster": "id"},
    ],
    ids=str,
)
def test_engines_and_totals_agree(backend, data, options):
    options = {
        "metrics": ["rmse", "mape", "wape"],
        "ci": 0.95,
        "percent": True,
        "cluster": False,
        **options,
    }
    table = backend.eval(data, by="k", totals=True, **options)
    check_same(table, PANDAS.eval(data, by="k", totals=True, **options))
    alone = PANDAS.eval(data, **options)
    check_same({name: table[name][2:] for name in alone}, alone)
    assert all(
        table[f"{m}_low"][0] < table[m][0] < table[f"{m}_high"][0] for m in options["metrics"]
    )


def test_a_cluster_per_row_is_no_cluster(data):
    options = {"ci": 0.95, "weights": "w", "metrics": ["mae", "rmse", "mape", "smape", "pbias"]}
    check_same(
        PANDAS.eval(data | {"row": range(240)}, cluster="row", **options),
        PANDAS.eval(data, cluster=False, **options),
    )


def test_copies_within_a_cluster_add_no_confidence(data):
    copies = {
        name: np.repeat(column, 5) for name, column in (data | {"row": np.arange(240)}).items()
    }
    assert PANDAS.eval(copies, ci=0.95, cluster="row")["mae_high"] == close(
        PANDAS.eval(data, ci=0.95, cluster=False)["mae_high"]
    )


def test_intervals_stay_in_range_and_small_groups_have_none(local):
    data = {
        "k": [1] * 4 + [2] * 6 + [3] * 5,
        "y": [1] * 15,
        "p": [2, 3, 4, 5, 1, 1, 1, 1, 1, 99, *[1.1] * 5],
    }
    table = local.eval(data, by="k", metrics=["rmse", fm.within(1)], ci=0.99, cluster=False)
    check(table, rmse_low=[None, 0, 0.1], within_1_high=[None, 1, 1])
    long = local.eval(data, by="k", metrics="rmse", ci=0.99, cluster=False, layout="long")
    check(long, value_low=table["rmse_low"], value_high=table["rmse_high"])


@pytest.mark.parametrize("metric", ["max_error", "sum_actual", fm.error_quantile(1)], ids=str)
def test_a_metric_with_no_interval_has_no_such_columns(local, data, metric):
    options = {"metrics": ["mae", metric], "ci": 0.95, "cluster": False}
    assert list(local.eval(data, **options))[3:-1] == ["mae", "mae_low", "mae_high"]
    assert [low is None for low in local.eval(data, layout="long", **options)["value_low"]] == [
        False,
        True,
    ]


def test_cluster_is_never_inferred(data):
    history = fm.History(PANDAS.frame(data))
    with pytest.raises(ValueError, match="cluster=False"):
        PANDAS.eval(data, metrics="nmae", history=history, ci=0.95)
    table = PANDAS.eval(data, metrics="nmae", history=history, ci=0.95, cluster=False)
    assert table["nmae_low"] < table["nmae"] < table["nmae_high"]
    with pytest.raises(ValueError, match="cluster cuts across the units"):
        PANDAS.eval(data, average_over="id", cluster="t", ci=0.95)


@pytest.mark.parametrize(
    "option", [{}, {"sum_to": "id"}, {"average_over": "id"}, {"cluster": "id"}], ids=str
)
def test_propagating_missing_values(local, data, option):
    data = data | {"p": np.where(data["k"] == 0, np.nan_to_num(data["p"]), data["p"])}
    option = {"cluster": False} | option
    omitted, table = (
        local.eval(data, by="k", ci=0.9, missing=m, **option) for m in ("omit", "propagate")
    )
    check(table, rmse_low=[omitted["rmse_low"][0], None])
    compared = local.call(fm.compare, data, "y", ["p", "w"], "k", missing="propagate", **option)
    assert [rank is None for rank in compared["rank"]] == [False, False, True, False]


def test_all_hits_get_the_exact_binomial_bound():
    table = PANDAS.eval(
        {"y": [1] * 12, "p": [1] * 12}, metrics=fm.within(1), ci=0.95, cluster=False
    )
    check(table, within_1_low=stats.binomtest(12, 12).proportion_ci().low, within_1_high=1)


def test_two_large_clusters_do_not_pass_for_thirty():
    rng, runs = np.random.default_rng(0), 1000
    cluster = np.arange(30).repeat([100] * 2 + [5] * 28)
    errors = rng.normal(size=(runs, 30))[:, cluster].ravel()
    data = {
        "run": np.arange(runs).repeat(340),
        "id": np.tile(cluster, runs),
        "y": 0 * errors,
        "p": errors,
    }
    table = fm.regr_eval(PANDAS.frame(data), "y", "p", "run", metrics="bias", ci=0.95, cluster="id")
    assert ((table["bias_low"] < 0) & (table["bias_high"] > 0)).mean() > 0.93
