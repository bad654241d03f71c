"""The rules for zeros, missing values, weights and the table, on every backend."""

import math

import numpy as np
import pytest
from backends import check, check_same

INF, NAN = math.inf, math.nan


@pytest.mark.parametrize(
    ("y", "p", "options", "expected"),
    [
        (
            [3, -0.5, 2, 7],
            [2.5, -0.3, 2, 8],
            {"percent": True},
            {"mape": 17.738095238095237, "mae": 0.425},
        ),
        ([3, 0, 2, 7], [2.5, -0.3, 2, 8], {}, {"mape": (1 / 6 + 1 / 7) / 3, "n_zero": 1, "n": 4}),
        ([3, 0, 2, 7], [2.5, -0.3, 2, 8], {"zeros": "propagate"}, {"mape": INF, "n_zero": 1}),
        ([0, 4], [0, 5], {"zeros": "propagate"}, {"mape": None, "mae": 0.5}),
        ([-0.0, 4], [1, 5], {"zeros": "propagate"}, {"mpe": -INF}),
        ([0, 4], [1, 5], {"zeros": "epsilon"}, {"mape": (2**52 + 0.25) / 2}),
        ([0, 4, 10], [1, 5, 8], {}, {"mape": 0.225, "n_zero": 1, "mae": 4 / 3}),
        ([0, 0, 0, 8], [3, 3, 0, 4], {}, {"mape": 0.5}),
        ([0, 0], [1, 2], {}, {"mape": None, "wape": None, "mae": 1.5}),
        ([0, 6], [0, 2], {}, {"smape": 0.5, "maape": math.atan(2 / 3) / 2}),
        ([0.1 + 0.2 - 0.3, 10], [1, 11], {"zero_tol": 1e-12}, {"mape": 0.1, "n_zero": 1}),
        ([1e-300, 1], [1, 1], {}, {"mape": 5e299, "n_zero": 0}),
        ([-4, 4], [-2, 2], {}, {"mape": 0.5, "wape": 0.5}),
        (np.uint8([10, 200]), np.uint8([30, 100]), {}, {"mae": 60, "mse": 5200}),
        (np.int32([60000]), np.int32([0]), {}, {"mse": 3.6e9}),
        (np.float32([2**24, *[1] * 7]), np.zeros(8, "f4"), {}, {"mae": 2097152.875}),
        ([1, 2, 3], [2.0, NAN, 6.0], {}, {"mae": 2, "n": 2, "n_missing": 1}),
        ([10, 90], [12, None], {}, {"wape": 0.2, "sum_actual": 10}),
        ([1, 2], [NAN, NAN], {}, {"wape": None, "sum_actual": None, "max_error": None, "n": 0}),
        ([1, 2], [2, None], {"missing": "propagate"}, {"mae": None, "n": 1, "n_missing": 1}),
        ([0.1, 0.1, 0.1], [0.2, 0.1, 0.0], {}, {"r2": None, "corr": None}),
        (1e9 + np.array([1, 2, 3]), 1e9 + np.array([1, 2, 4]), {}, {"r2": 0.5}),
        ([1.0, 2.0], [INF, 2.0], {}, {"mae": INF, "max_error": INF, "n": 2, "smape": None}),
        ([INF, 2.0], [INF, 3.0], {}, {"mae": None, "max_error": None, "n_missing": 0}),
        ([INF, 2.0], [1.0, 3.0], {}, {"mape": None, "wape": None, "bias": -INF, "r2": None}),
        ([1, 2], [-1, 2], {}, {"msle": None, "poisson_deviance": None, "mae": 1}),
    ],
)
def test_known_values(backend, y, p, options, expected):
    if backend.name == "spark" and getattr(y, "dtype", None) == np.uint8:
        pytest.skip("Spark has no unsigned integers")
    metrics = [name for name in expected if not name.startswith("n")]
    check(backend.eval({"y": y, "p": p}, metrics=metrics, **options), **expected)


def test_table_has_keys_counts_and_metrics_in_order(backend):
    data = {"k": ["b", None, "a", "b", None], "y": [1, 10, 2, 0, 20], "p": [0] * 5, "q": [1] * 5}
    table = backend.eval(data, predicted=["q", "p"], by="k")
    assert list(table) == ["k", "model", "n", "n_missing", "n_zero", "mae", "mse", "rmse", "mape"]
    check(table, k=["a", "a", "b", "b", None, None], model=["q", "p"] * 3)
    check(table, n=[1, 1, 2, 2, 2, 2], n_zero=[0, 0, 1, 1, 0, 0], mae=[1, 2, 0.5, 0.5, 14, 15])


def test_nan_and_null_keys_are_one_group(backend):
    data = {"k": [NAN, 1.5, None, -0.0, 0.0], "y": [1, 2, 3, 4, 6], "p": [0] * 5}
    check(backend.eval(data, by="k"), k=[0, 1.5, None], mae=[5, 2, 2])


def test_long_layout(backend):
    data = {"k": [2, 1], "y": [4, 8], "p": [5, 6], "q": [4, 4]}
    table = backend.eval(data, predicted=["p", "q"], by="k", metrics=["MAPE", "mae"], layout="long")
    assert list(table) == ["k", "model", "n", "n_missing", "n_zero", "metric", "value"]
    check(table, k=[1] * 4 + [2] * 4, model=["p", "p", "q", "q"] * 2, metric=["mape", "mae"] * 4)
    check(table, value=[0.25, 2, 0.5, 4, 0.25, 1, 0, 0])


def test_each_model_has_its_own_rows_unless_they_are_common(backend):
    data = {"y": [1, 2, 3], "p": [2, None, 7], "q": [None, 4, 4]}
    check(backend.eval(data, predicted=["p", "q"]), n=[2, 2], mae=[2.5, 1.5])
    common = backend.eval(data, predicted=["p", "q"], missing="common")
    check(common, n=[1, 1], n_missing=[2, 2], mae=[4, 1])


def test_weights(backend):
    data = {"y": [1, 0, 3, 4, 5], "p": [2.0, 3.0, INF, 9.0, 5.0], "w": [3, 1, 0, None, 4]}
    check(backend.eval(data, weights="w"), n=4, n_missing=1, n_zero=1, mae=0.75, mape=3 / 7)


def test_an_undefined_group_spoils_no_other(backend):
    data = {"k": [1, 2, 3, 3], "y": [INF, 0.0, 1.0, 3.0], "p": [INF, 1.0, 2.0, 3.0]}
    table = backend.eval(data, by="k", metrics=["mape", "r2", "max_error"])
    check(table, mape=[None, None, 0.5], r2=[None, None, 0.5], max_error=[None, 1, 1])


def test_empty_frame(backend):
    data = {"k": np.zeros(0, int), "y": np.zeros(0), "p": np.zeros(0)}
    check(backend.eval(data, metrics=["mae", "r2"]), n=0, mae=None, r2=None)
    grouped = backend.eval(data, by="k", metrics=["mae", "r2"])
    assert grouped == {name: [] for name in ["k", "n", "n_missing", "n_zero", "mae", "r2"]}


@pytest.mark.parametrize(
    "name", ['a"b', "a.b c", "`x`", "1; DROP TABLE t; --", "{rows}", "*", "^y.*$", "f0"]
)
def test_names_stay_names(backend, name):
    plain = {"k": ["a", "b", "b"], "y": [1, 2, 4], "p": [2, 2, 1]}
    expected = backend.eval(plain, by="k", metrics=["mae", "r2"])
    as_actual = {"k": plain["k"], name: plain["y"], "y2": [9] * 3, "p": plain["p"]}
    check_same(backend.eval(as_actual, name, by="k", metrics=["mae", "r2"]), expected)
    as_key = backend.eval({name: plain["k"], "y": plain["y"], "p": plain["p"]}, by=name)
    assert (as_key[name], as_key["mae"]) == (["a", "b"], expected["mae"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"zeros": "raise"}, r"zeros='raise': 2 rows have a zero in 'y'.*group k='b' has 2.*wape"),
        ({"missing": "raise"}, r"missing='raise': 1 row has a missing value in 'y' or 'p'.*k='a'"),
        ({"weights": "w"}, r"weights: 2 rows have a negative or infinite value in column 'w'"),
    ],
)
def test_refusals_count_rows_and_name_a_group(backend, options, message):
    data = {"k": list("abb"), "y": [1, 0, 0], "p": [None, 1, 1], "w": [-1.0, INF, 1.0]}
    with pytest.raises(ValueError, match=message):
        backend.eval(data, by="k", **options)


def test_an_option_that_touches_no_metric_is_fine(backend):
    check(backend.eval({"y": [0], "p": [1]}, metrics="mae", zeros="raise", percent=True), mae=1)


@pytest.mark.sweep
def test_common_rows_of_a_thousand_models(eager):
    models = {f"p{i}": [1.0, np.nan if i == 700 else 2.0] for i in range(1000)}
    table = eager.eval({"y": [3, 3], **models}, predicted=list(models), missing="common")
    check(table, n_missing=[1] * 1000, mae=[2] * 1000)
