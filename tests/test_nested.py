"""Reductions inside reductions, and ranks, against scikit-learn, SciPy and values by hand."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from backends import check, close
from scipy import stats
from sklearn import linear_model
from sklearn import metrics as sk

import frame_metrics as fm
from frame_metrics import ops

BY_MEAN = {
    fm.d2("mse"): sk.r2_score,
    fm.d2("poisson_deviance"): partial(sk.d2_tweedie_score, power=1),
    fm.d2("gamma_deviance"): partial(sk.d2_tweedie_score, power=2),
    fm.d2(fm.tweedie(1.5)): partial(sk.d2_tweedie_score, power=1.5),
}
BY_QUANTILE = {
    fm.d2("mae"): sk.d2_absolute_error_score,
    fm.d2(fm.pinball(0.8)): partial(sk.d2_pinball_score, alpha=0.8),
}


@pytest.fixture(scope="module")
def claims():
    rng = np.random.default_rng(5)
    y = 1 + rng.gamma(2, 2, 150).round()
    p = (y * rng.lognormal(0, 0.4, 150)).round(1)
    return {"k": rng.integers(0, 3, 150), "y": y, "p": p, "w": rng.integers(0, 4, 150)}


def each_level(data):
    return [*(data["k"] == k for k in range(3)), slice(None)]


def lorenz_gini(y, p):
    """The area under the Lorenz curve, with a straight line across predictions that tie."""
    pooled = pd.Series(y).groupby(p).agg(["size", "sum"])
    rows, losses = (np.append(0, pooled[c].cumsum() / pooled[c].sum()) for c in pooled)
    return 1 - 2 * np.trapezoid(losses, rows)


@pytest.mark.parametrize("weights", [None, "w"])
def test_d2_is_scikit_learns(backend, claims, weights):
    peers = BY_MEAN if backend.name == "dask" else BY_MEAN | BY_QUANTILE
    table = backend.eval(claims, by="k", metrics=list(peers), weights=weights, totals=True)
    for i, rows in enumerate(each_level(claims)):
        y, p, w = (claims[name][rows] for name in "ypw")
        for metric, peer in peers.items():
            assert table[metric.name][i] == close(peer(y, p, sample_weight=w if weights else None))


@pytest.mark.parametrize("weights", [None, "w"])
def test_ranks_agree_with_scipy_and_the_lorenz_curve(backend, claims, weights):
    top = fm.Metric("top", lambda y, p: ops.mean(y * ops.rank(p)))
    options = {"by": "k", "metrics": ["spearman", "gini", top], "weights": weights, "totals": True}
    if backend.name == "dask":
        with pytest.raises(NotImplementedError, match="An exact rank"):
            backend.eval(claims, **options)
        return
    table = backend.eval(claims, **options)
    for i, rows in enumerate(each_level(claims)):
        y, p = (np.repeat(claims[c][rows], claims["w"][rows] if weights else 1) for c in "yp")
        assert table["spearman"][i] == close(stats.spearmanr(y, p).statistic)
        assert table["gini"][i] == close(lorenz_gini(y, p) / lorenz_gini(y, y))
        assert table["top"][i] == close(np.mean(y * stats.rankdata(p)))


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_the_unit_of_the_weights_changes_no_rank_metric(local, claims, scale):
    options = {"by": "k", "metrics": ["spearman", "gini"], "weights": "w"}
    expected = local.eval(claims, **options)
    table = local.eval(claims | {"w": claims["w"] * scale}, **options)
    check(table, spearman=expected["spearman"], gini=expected["gini"])


def test_values_that_differ_in_their_last_bit_keep_their_order(local):
    y = np.random.default_rng(0).permutation(500).astype(float)
    data = {"k": y % 3, "y": y, "p": 1 + y * 2.0**-52}
    check(local.eval(data, by="k", metrics="spearman"), spearman=[1, 1, 1])


def test_zeros_of_either_sign_tie(local):
    data = {"y": [1, 2, 3, 4], "p": [0.0, -0.0, 0.0, -0.0]}
    check(local.eval(data, metrics=["spearman", "gini"]), spearman=None, gini=0)


def test_groups_with_nothing_to_explain_are_undefined(local):
    data = {
        "k": ["constant actual"] * 3 + ["constant prediction"] * 3 + ["one row", "unweighted"],
        "y": [0.1, 0.1, 0.1, 1, 2, 6, 1, 1],
        "p": [1, 2, 3, 3, 3, 3, 2, 2],
        "w": [1, 1, 1, 1, 1, 1, 1, 0],
    }
    metrics = ["spearman", "gini", "rae", fm.d2("mae"), fm.d2("poisson_deviance")]
    check(
        local.eval(data, by="k", metrics=metrics, weights="w"),
        spearman=[None] * 4,
        gini=[None, 0, None, None],
        rae=[None, 1, None, None],
        d2_mae=[None, -0.2, None, None],
        d2_poisson_deviance=[None, 0, None, None],
    )


def test_a_value_outside_the_domain_makes_d2_undefined(local):
    data = {"k": [1, 1, 2, 2], "y": [1, 3, -1, 3], "p": [0, 2, 1, 2]}
    table = local.eval(data, by="k", metrics=fm.d2("poisson_deviance"))
    check(table, d2_poisson_deviance=[None, None])


def test_a_missing_row_is_neither_ranked_nor_in_the_mean(backend):
    data = {"y": [1, 2, 3, 100, None], "p": [1, 3, 2, None, 2.5]}
    check(backend.eval(data, metrics="rae"), rae=1, n_missing=2)
    if backend.name != "dask":
        check(backend.eval(data, metrics="spearman"), spearman=0.5)


def test_a_row_divided_by_a_group_value_of_zero_is_undefined(local):
    scaled = fm.Metric("scaled", lambda y, p: ops.mean(abs(p - y) / ops.mean(y)))
    data = {"k": [1, 1, 2, 2], "y": [-1, 1, 1, 3], "p": [0, 0, 0, 0]}
    check(local.eval(data, by="k", metrics=scaled), scaled=[None, 1])


def test_deeper_nesting_and_an_unknown_constant_are_refused():
    for formula in (
        lambda y, p: ops.mean(y - ops.mean(y - ops.mean(y))),
        lambda y, p: ops.mean(ops.rank(y - ops.mean(y))),
    ):
        with pytest.raises(ValueError, match="one level deep"):
            fm.Metric("deep", formula)
    with pytest.raises(ValueError, match="best constant for mape is not known"):
        fm.d2("mape")


def test_they_work_with_the_other_calls(claims):
    df = pd.DataFrame(claims).assign(flat=5.0, part=np.arange(150) % 6)
    by_group = df.metrics.regr_eval("y", "p", "part", metrics="gini")["gini"]
    averaged = df.metrics.regr_eval("y", "p", metrics="gini", average_over="part", ci=0.9)
    assert averaged["gini"][0] == close(by_group.mean())
    assert averaged["gini_low"][0] < by_group.mean() < averaged["gini_high"][0]
    assert "gini_low" not in df.metrics.regr_eval("y", "p", metrics="gini", ci=0.9, cluster="k")
    ranking = df.metrics.compare("y", ["flat", "p"], metric=fm.d2("mae"), cluster=False)
    assert ranking.set_index("model")["rank"].to_dict() == {"p": 1, "flat": 2}
    with pytest.raises(fm.CheckFailed, match="gini"):
        df.metrics.check("y", "flat", "k", baseline="p", metric="gini", cluster=False)
    x, y = claims["p"][:, None], claims["y"]
    fitted = linear_model.PoissonRegressor().fit(x, y)
    scorer = pickle.loads(pickle.dumps(fm.scorer(fm.d2("poisson_deviance"))))
    assert scorer(fitted, x, y) == close(fitted.score(x, y))
    for call, words in (
        (lambda: df.metrics.regr_eval("y", "p", fm.rolling("k", "2i"), metrics="rae"), "merge"),
        (lambda: df.metrics.explain_change("y", "p", "w", period="k", metric="rae"), "rae"),
        (lambda: df.metrics.worst_segments("y", "p", "k", metric="rae"), "rae"),
    ):
        with pytest.raises(ValueError, match=words):
            call()


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("metric", ["spearman", "gini", "rae", fm.d2("mae")], ids=str)
def test_expressions_give_the_same(claims, metric, weights):
    df = pl.DataFrame(claims).with_columns(pl.when(pl.col("p") < 9).then("p"))
    score = pl.col("y").metrics.score("p", metric, weights=weights)
    expected = df.metrics.regr_eval("y", "p", "k", metrics=metric, weights=weights)[:, -1]
    assert df.group_by("k").agg(score).sort("k")[:, -1].to_list() == close(expected.to_list())


def test_the_parts_of_wis(backend):
    data = {"y": [1, 12], "a": [4, 4], "b": [6, 6], "c": [8, 8]}
    parts = {"dispersion": 2 / 3, "overprediction": 11 / 6, "underprediction": 7 / 3}
    quartiles = {0.25: "a", 0.5: "b", 0.75: "c"}
    table = backend.call(fm.quantile_eval, data, "y", quartiles, metrics=[*parts, "wis"])
    check(table, **parts, wis=sum(parts.values()))


def test_the_parts_of_wis_are_given_on_request_and_need_bands():
    df = pd.DataFrame({"y": [1, 12], "a": 4, "b": 6})
    assert "dispersion" not in df.metrics.quantile_eval("y", {0.1: "a", 0.9: "b"})
    with pytest.raises(ValueError, match="mirror image"):
        df.metrics.quantile_eval("y", {0.1: "a", 0.8: "b"}, metrics="dispersion")
