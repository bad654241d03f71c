"""Contracts that follow from each metric's record, and agreement with scikit-learn."""

from functools import partial

import numpy as np
import oracle
import pytest
from backends import Backend, check, check_same, close
from sklearn import datasets, linear_model
from sklearn import metrics as sk

import frame_metrics as fm
from frame_metrics import ops
from frame_metrics._formulas.catalogue import CATALOGUE

COST = fm.Metric(
    "cost", lambda y, p: ops.mean(ops.where(p < y, 3 * (y - p), p - y)), range=(0, np.inf)
)
METRICS = [
    *(metric for metric in CATALOGUE.values() if not metric.needs_history),
    *(fm.huber(1), fm.pinball(0.9), fm.tweedie(1.5), fm.within(1), fm.within(0.2, relative=True)),
    *(fm.error_quantile(0.9), COST),
]
SKLEARN = {
    "mae": sk.mean_absolute_error,
    "mse": sk.mean_squared_error,
    "rmse": sk.root_mean_squared_error,
    "mape": sk.mean_absolute_percentage_error,
    "medae": sk.median_absolute_error,
    "r2": sk.r2_score,
    "explained_variance": sk.explained_variance_score,
    "msle": sk.mean_squared_log_error,
    "rmsle": sk.root_mean_squared_log_error,
    "poisson_deviance": sk.mean_poisson_deviance,
    "gamma_deviance": sk.mean_gamma_deviance,
    fm.pinball(0.8): partial(sk.mean_pinball_loss, alpha=0.8),
    **{fm.tweedie(k): partial(sk.mean_tweedie_deviance, power=k) for k in (-1, 0, 1.5, 3)},
}


def supported(backend, metrics):
    names = ("medae", "mdape", "error_quantile_0.9", "spearman", "gini")
    return [m for m in metrics if backend.name != "dask" or getattr(m, "name", m) not in names]


@pytest.fixture(scope="module")
def sample():
    rng = np.random.default_rng(0)
    y = rng.gamma(3, 2, 120)
    return {
        "k": rng.integers(0, 3, 120),
        "y": y,
        "p": y * rng.lognormal(0, 0.3, 120),
        "w": rng.integers(0, 4, 120),
    }


@pytest.fixture(scope="module")
def diabetes():
    x, y = datasets.load_diabetes(return_X_y=True)
    p = linear_model.LinearRegression().fit(x, y).predict(x)
    return {"k": (x[:, 1] > 0).astype(int), "y": y, "p": p, "w": np.exp(10 * x[:, 2])}


def test_the_oracle_covers_the_catalogue():
    listed = fm.list_metrics()
    of_other_rows = ("error_share", "share_known", "share_predicted")
    names = listed.loc[~listed["needs_history"], "name"]
    assert [name for name in names if name not in of_other_rows] == oracle.NAMES
    assert {"direction", "unit", "range", "zero_rule"} < set(listed)


def test_the_metrics_that_follow_zeros_and_percent():
    assert [m.name for m in METRICS if m.zero_rule == "Follows `zeros`."] == [
        "mape",
        "mdape",
        "rmspe",
        "mpe",
    ]
    scaled = {m.name for m in METRICS if m.unit == "ratio"}
    assert scaled == {
        "share_known",
        "share_predicted",
        "mape",
        "mdape",
        "rmspe",
        "wape",
        "smape",
        "nrmse",
        "pbias",
        "mpe",
        "forecast_accuracy",
        "ae_ratio",
        "error_share",
        "within_1",
        "within_0.2_relative",
    }


def test_a_perfect_forecast_hits_the_best_value(backend, sample):
    ranked = [m for m in supported(backend, METRICS) if m.direction != "none"]
    best = {
        m.name: {"minimize": m.range[0], "maximize": m.range[1], "zero": 0, "one": 1}[m.direction]
        for m in ranked
    }
    best["tracking_signal"] = None  # It divides by the MAE.
    check(backend.eval(sample, predicted="y", metrics=ranked), **best)


def test_whole_weights_equal_repeated_rows(backend, sample):
    metrics = supported(backend, METRICS)
    repeated = {name: np.repeat(column, sample["w"]) for name, column in sample.items()}
    expected = Backend("pandas").eval(repeated, by="k", metrics=metrics)
    table = backend.eval(sample, by="k", metrics=metrics, weights="w")
    check_same(table | {"n": expected["n"]}, expected)
    for metric in metrics:
        assert all(metric.range[0] <= value <= metric.range[1] for value in table[metric.name])


@pytest.mark.parametrize("weights", [None, "w"])
def test_scikit_learn_agrees(backend, diabetes, weights):
    metrics = supported(backend, SKLEARN)
    table = backend.eval(
        diabetes, by="k", metrics=[*metrics, "max_error"], weights=weights, totals=True
    )
    for i, rows in enumerate([diabetes["k"] == 0, diabetes["k"] == 1, slice(None)]):
        y, p, w = (diabetes[name][rows] for name in "ypw")
        assert table["max_error"][i] == close(sk.max_error(y, p))
        for metric in metrics:
            expected = SKLEARN[metric](y, p, sample_weight=w if weights else None)
            assert table[getattr(metric, "name", metric)][i] == close(expected), metric


def test_epsilon_is_scikit_learns_rule(backend):
    data = {"y": [0, 0, 1e-20, -3, 5], "p": [0, -2, 1e-19, 1, 5.5]}
    expected = sk.mean_absolute_percentage_error(data["y"], data["p"])
    check(backend.eval(data, zeros="epsilon"), mape=expected, n_zero=2)


@pytest.mark.parametrize("weight", [1, 0.1, 1e300])
def test_equal_weights_give_the_plain_median(backend, weight):
    data = {"k": [1] * 4 + [2] * 30, "y": [0] * 34, "p": [1, 2, 4, 9, *range(30)]}
    data["w"] = [weight] * 4 + [0.1] * 30
    if backend.name == "dask":
        with pytest.raises(NotImplementedError, match="Dask's own is approximate"):
            backend.eval(data, by="k", metrics="medae")
    else:
        check(backend.eval(data, by="k", metrics="medae", weights="w"), medae=[3, 14.5])


def test_medians_of_infinite_errors(local):
    data = {"k": [1] * 3 + [2] * 2 + [3] * 3, "y": [0.0] * 5 + [np.inf, 0, 0]}
    data["p"] = [1, np.inf, np.inf, 1, np.inf, np.inf, 1, 1]
    check(local.eval(data, by="k", metrics="medae"), medae=[np.inf, np.inf, None])


def test_parameters():
    metrics = [fm.huber(1), fm.within(2), fm.within(0.25, relative=True), fm.error_quantile(0.75)]
    table = Backend("pandas").eval({"y": [4, 4, 4, 0], "p": [4.5, 6, 1, 0]}, metrics=metrics)
    expected = {"huber_1": 4.125 / 4, "within_2": 0.75, "within_0.25_relative": 0.5}
    check(table, **expected, **{"error_quantile_0.75": 2.5})
    for make, bad in ((fm.huber, 0), (fm.pinball, 1.5), (fm.tweedie, 0.5), (fm.within, -1)):
        with pytest.raises(ValueError, match="must be"):
            make(bad)


def test_own_metrics_follow_zeros_only_where_they_would_divide_by_one(backend):
    metrics = [
        fm.Metric("square", lambda y, p: ops.mean((p - y) ** 2 / y**2), unit="ratio"),
        fm.Metric("guarded", lambda y, p: ops.mean(ops.where(y == 0, 1, abs(p - y) / y))),
        fm.Metric("over", lambda y, p: ops.mean(p > y)),
        fm.Metric("root", lambda y, p: ops.mean(ops.sqrt(y - p) >= 0)),
        fm.Metric("logs", lambda y, p: ops.total(ops.log(y) * ops.exp(p))),
    ]
    table = backend.eval({"y": [0, 4], "p": [3, 2]}, metrics=metrics, percent=True)
    check(table, square=25, guarded=0.75, over=0.5, root=0.5, logs=-np.inf)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        (lambda y, p: abs(p - y), "inside a reduction"),
        (lambda y, p: ops.rank(p), "inside a reduction"),
        (lambda y, p: ops.mean(max(y, p)), "Use ops.where"),
        (lambda y, p: ops.mean(p**y), "exponent must be a plain number"),
        (lambda y, p: np.mean(np.abs(y - p)), "not NumPy or frame methods"),
        (lambda y, p: (y - p).mean(), "not NumPy or frame methods"),
    ],
)
def test_bad_formulas_are_refused_when_defined(formula, message):
    with pytest.raises((TypeError, ValueError), match=f"Metric 'mine': .*{message}"):
        fm.Metric("mine", formula)


def test_equal_weights_do_not_drift(backend):
    if backend.name == "dask":
        pytest.skip("Dask has no exact median")
    rows = 400_000
    data = {"y": np.zeros(rows), "p": 10.0 * (np.arange(rows) % 2), "w": np.full(rows, 0.1)}
    check(backend.eval(data, metrics="medae", weights="w"), medae=5)


def test_a_median_next_to_minus_infinity(local):
    signed = fm.Metric("signed", lambda y, p: ops.quantile(p - y, 0.5))
    check(local.eval({"y": [0, 0], "p": [-np.inf, 1.0]}, metrics=signed), signed=-np.inf)


@pytest.mark.parametrize(
    "term",
    [
        lambda y, p: (y - p) / -y,
        lambda y, p: (p - y) * p / (y * p),
        lambda y, p: (p - y) * y**-1,
        lambda y, p: (p - y) * p**0.5 / (y * y * p) ** 0.5,
        lambda y, p: (p - y) * (p + 1) / (y * p + y),
        lambda y, p: (p - y) / p / (y / p),
    ],
)
def test_any_division_by_the_actual_follows_zeros(eager, term):
    metric = fm.Metric("mine", lambda y, p: ops.mean(term(y, p)))
    check(eager.eval({"y": [0, 2], "p": [1, 3]}, metrics=metric), mine=0.5)
    check(eager.eval({"y": [0, 2], "p": [1, 3]}, metrics=metric, zeros="epsilon"), mine=2**51)


def test_a_quantile_of_the_constant_one(local):
    one = fm.Metric("one", lambda y, p: fm.ops.quantile(fm.ops.where(p < y, 1, 1), 0.5))
    check(local.eval({"y": [0, 0], "p": [2, 4]}, metrics=[one, "medae"]), one=1, medae=3)


def test_a_dict_names_the_columns(local):
    table = local.eval({"y": [0], "p": [3]}, metrics={"mae": fm.huber(1), "miss": "MAE"})
    check(table, mae=2.5, miss=3)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_rounding_does_not_decide_a_hit(backend, dtype):
    y = np.array([1, 2, 20.1, 0.7, 1], dtype)
    data = {"y": y, "p": np.array([1.1, 2.1, 20.2, 0.8, 1.1001], dtype)}
    table = backend.eval(data, metrics=[fm.within(0.1), fm.within(0)], percent=True)
    check(table, within_0=0, **{"within_0.1": 80})


def test_error_shares_add_to_one_in_each_level(backend):
    data = {"a": [1, 1, 2], "b": [1, 2, 1], "y": [0] * 3, "p": [1, -3, 4], "q": [2, None, 6]}
    table = backend.eval(data, "y", ["p", "q"], by=["a", "b"], totals=True, metrics="error_share")
    check(
        table,
        error_share=[1 / 8, 1 / 4, 3 / 8, None, 1 / 2, 3 / 4, 1 / 2, 1 / 4, 1 / 2, 3 / 4, 1, 1],
    )
    table = backend.eval(data, "y", "q", by="a", metrics="error_share", missing="propagate")
    check(table, error_share=[None, None])
    with pytest.raises(ValueError, match="error_share splits a whole .* Ask for sum_abs_error"):
        backend.eval(data, metrics="error_share", average_over="a")
