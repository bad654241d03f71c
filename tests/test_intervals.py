import numpy as np
import pytest
import simulation
from backends import PANDAS, check, check_same, close
from oracle import with_one_more_unit
from scipy import stats

import frame_metrics as fm
from frame_metrics import ops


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


def test_symmetric_errors_allow_for_one_more_unit():
    errors = np.array([-3, -2, -2, -1, 1, 2, 2, 3] * 2) + 0.5
    low, high = with_one_more_unit(errors, 0.9)
    check(
        PANDAS.eval({"y": np.zeros(16), "p": errors}, metrics="bias", ci=0.9, cluster=False),
        bias_low=low,
        bias_high=high,
    )
    total = fm.Metric("total", lambda y, p: ops.total(p - y))
    check(
        PANDAS.eval({"y": np.zeros(16), "p": errors}, metrics=total, ci=0.9, cluster=False),
        total_low=16 * low,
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
def test_engines_and_totals_agree(other, data, options):
    options = {
        "metrics": ["rmse", "mape", "wape", "r2", "corr"],
        "ci": 0.95,
        "percent": True,
        "cluster": False,
        **options,
    }
    table = other.eval(data, by="k", totals=True, **options)
    check_same(table, PANDAS.eval(data, by="k", totals=True, **options))
    alone = PANDAS.eval(data, **options)
    check_same({name: table[name][2:] for name in alone}, alone)
    assert all(
        table[f"{m}_low"][2] < table[m][2] < table[f"{m}_high"][2] for m in ("rmse", "wape", "r2")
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
    # The first group has too few rows, and the third no variance. One row holds all the second's.
    check(table, rmse_low=[None, close(0, abs=1), None], within_1_high=[None, 1, 1])
    assert table["rmse_high"][1] > 1000
    long = local.eval(data, by="k", metrics="rmse", ci=0.99, cluster=False, layout="long")
    check(long, value_low=table["rmse_low"], value_high=table["rmse_high"])


@pytest.mark.parametrize("metric", ["max_error", "sum_actual", fm.error_quantile(1)])
def test_a_metric_with_no_interval_has_no_such_columns(local, data, metric):
    options = {"metrics": ["mae", metric], "ci": 0.95, "cluster": False}
    assert list(local.eval(data, **options))[3:-1] == ["mae", "mae_low", "mae_high"]
    assert [low is None for low in local.eval(data, layout="long", **options)["value_low"]] == [
        False,
        True,
    ]


def test_the_call_says_what_is_independent(data):
    options = {"metrics": "nmae", "ci": 0.95}
    with pytest.raises(ValueError, match="cluster=False"):
        PANDAS.eval(data, history=fm.History(PANDAS.frame(data)), **options)
    options["history"] = fm.History(PANDAS.frame(data), "id")
    assert PANDAS.eval(data, **options) == PANDAS.eval(data, cluster="id", **options)
    assert PANDAS.eval(data, **options) != PANDAS.eval(data, cluster=False, **options)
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
    assert ((table["bias_low"] > 0) | (table["bias_high"] < 0)).mean() < 0.07


def test_a_median_gets_the_binomial_ranks(backend):
    data = {"y": [0] * 40, "p": [i**2 for i in range(40)]}
    table = backend.eval(data, metrics=["medae", fm.error_quantile(0.95)], ci=0.95, cluster=False)
    expected = stats.quantile_test(data["p"]).confidence_interval(0.95)
    check(table, medae_low=expected.low, medae_high=expected.high)
    assert table["error_quantile_0.95_high"] == [None]  # That takes 72 rows.


@pytest.mark.parametrize(
    "options", [{"cluster": "id"}, {"cluster": False, "weights": "w"}], ids=str
)
def test_medians_by_group_agree_across_engines(other, data, options):
    if other.name == "dask":
        pytest.skip("Dask has no median by group")
    options = {"by": "k", "metrics": "medae", "ci": 0.9, "totals": True, **options}
    check_same(table := other.eval(data, **options), PANDAS.eval(data, **options))
    assert table["medae_low"][0] < table["medae"][0] < table["medae_high"][0]


def test_a_correlation_of_normal_values_gets_fishers_interval():
    y, noise = np.random.default_rng(0).normal(size=(2, 5000))
    table = PANDAS.eval({"y": y, "p": y + noise}, metrics="corr", ci=0.95, cluster=False)
    ends = stats.pearsonr(y, y + noise).confidence_interval()
    assert table["corr_low"] + table["corr_high"] == close(list(ends), abs=1e-3)


def test_an_interval_for_a_loss_never_starts_at_zero():
    y = np.random.default_rng(0).lognormal(0, 1, (500, 10, 1))
    frame = simulation.as_frame(y=y, p=y * np.random.default_rng(1).lognormal(0, 0.5, y.shape))
    table = fm.regr_eval(frame, "y", "p", "run", metrics="wape", ci=0.95, cluster=False)
    assert table["wape_low"].count() > 50
    assert table["wape_low"].min() > 0


def claims(events=(0, 2, 9), rows=50):
    y = np.array([np.arange(rows) < count for count in events]).ravel() * 1.0
    data = {"k": np.arange(len(events)).repeat(rows), "id": np.arange(len(y)) // 5, "y": y}
    return data | {"p": 0.05 + 0 * y, "low": np.linspace(0.005, 0.015, len(y))}


def test_rare_events_get_the_exact_poisson_interval(backend):
    table = backend.eval(claims(), by="k", metrics=["ae_ratio", "pbias"], ci=0.95, cluster=False)
    low, high = stats.chi2.ppf(0.025, 4) / 5, stats.chi2.ppf(0.975, [2, 6]) / 5
    assert table["ae_ratio_low"][:2] + table["ae_ratio_high"][:2] == close([0, low, *high])
    assert table["pbias_low"][:2] + table["pbias_high"][:2] == close(
        [None, 1 / high[1] - 1, None, 1 / low - 1]
    )


@pytest.mark.parametrize("cluster", [False, "id"])
def test_a_group_with_no_event_has_no_interval_or_verdict(backend, cluster):
    table = backend.call(fm.compare, claims(), "y", "low", "k", baseline="p", cluster=cluster)
    assert (table["verdict"][0], table["p_value"][0], table["diff_low"][0]) == (
        "unclear",
        None,
        None,
    )
    table = backend.eval(claims(), "y", "low", by="k", metrics="mae", ci=0.95, cluster=cluster)
    assert [low is None for low in table["mae_low"]] == [True, False, False]


def test_the_most_cautious_way_of_clustering_counts(backend, data):
    data = data | {"q": data["p"] + np.sin(data["t"]), "few": data["id"] % 3}

    def run(cluster):
        options = {"ci": 0.9, "cluster": cluster}
        table = backend.eval(data, metrics=["mae", "r2"], **options)
        return table | backend.call(fm.compare, data, "y", ["q", "p"], **options)

    both, *ways = map(run, ([["id"], ["t"], ["few"]], "id", "t"))
    for name, widest in (("mae_low", min), ("r2_high", max), ("diff_low", min), ("p_value", max)):
        assert both[name][0] == close(widest(way[name][0] for way in ways))
