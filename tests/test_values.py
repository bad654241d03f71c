"""Arrays, Series, expressions and dicts, wherever a column's name can stand."""

import numpy as np
import pandas as pd
import polars as pl
import polars.selectors as cs
import pytest
from backends import as_lists, check

import frame_metrics as fm

DATA = {"k": [1, 1, 2], "y": [1.0, 2, 4], "a": [2.0, 2, 8], "b": [0.0, 4, 4], "price": [1, 10, 2]}


def col(host):
    return pd.col if host.name == "pandas" else pl.col


def test_arrays_and_series(eager):
    frame = eager.frame(DATA)
    for predicted in (np.array(DATA["a"]), np.array(DATA["a"])[:, None], frame["a"]):
        table = fm.regr_eval(
            frame, frame["y"], predicted, np.array([5, 5, 6]), weights=np.array([3, 1, 1])
        )
        check(as_lists(table), key=[5, 6], mae=[0.75, 4])
    check(
        as_lists(fm.regr_eval(frame, "y", np.ma.masked_equal([2, 2, 8], 8))), mae=0.5, n_missing=1
    )


def test_a_pandas_series_aligns_by_index():
    frame = pd.DataFrame(DATA, index=[7, 8, 9])
    check(as_lists(fm.regr_eval(frame, "y", frame["a"][::-1])), mae=5 / 3)
    with pytest.raises(
        ValueError, match=r"predicted: the Series 'a' .* index does not match.*to_numpy\(\)"
    ):
        fm.regr_eval(frame, "y", frame["a"].reset_index(drop=True))


def test_expressions_in_every_call(local):
    c = col(local)
    models = {"twice": 2 * c("a"), "plain": "b"}
    options = {"by": c("k") > 1, "weights": c("k") * 2}
    check(
        local.eval(DATA, c("y") + 0, models, **options),
        model=["twice", "plain"] * 2,
        mae=[2.5, 1.5, 12, 0],
    )
    check(local.call(fm.compare, DATA, "y", models, metric="mae"), rank=[2, 1])
    check(local.call(fm.errors, DATA, "y", models), twice_error=[3, 2, 12], plain_error=[-1, 2, 0])
    check(
        local.call(fm.quantile_eval, DATA, "y", {0.1: c("b") - 1, 0.9: c("a") + 1}),
        coverage_80=2 / 3,
    )
    check(local.call(fm.explain_change, DATA, "y", 2 * c("a"), [], period="k"), effect=3 - 5 / 3)
    many = {name: values * 30 for name, values in DATA.items()}
    assert local.call(fm.worst_segments, many, "y", 2 * c("a"), "k")["segment"] == ["k = 2"]


def test_an_expression_reaches_the_history(local):
    c = col(local)
    history = fm.History(local.frame({"t": [1, 2], "y": [0, 1]}), time="t", season=1)
    check(local.eval(DATA, 2 * c("y"), 2 * c("a"), metrics="mase", history=history), mase=5 / 3)
    with pytest.raises(TypeError, match="actual: a ndarray has no values for the history"):
        fm.regr_eval(pd.DataFrame(DATA), np.ones(3), "a", metrics="mase", history=history)


def test_several_models_by_index_or_selector():
    frame = pd.DataFrame(DATA)
    tables = [
        fm.regr_eval(frame, "y", frame.columns[2:4]),
        fm.regr_eval(frame[:2], "y", frame.columns[2:4]),
    ]
    for models in (cs.matches("^[ab]$"), pl.col("a", "b") + 0, [pl.col("a"), "b"]):
        tables += [fm.regr_eval(make(DATA), "y", models) for make in (pl.DataFrame, pl.LazyFrame)]
    assert [as_lists(table)["model"] for table in tables] == [["a", "b"]] * 8
    check(as_lists(tables[-3]), mae=[5 / 3, 1])


def test_a_price_puts_sums_in_money(backend):
    options = {"metrics": ["wape", "sum_actual"], "price": "price"}
    check(backend.eval(DATA, "y", "b", **options), wape=21 / 29, sum_actual=29)
    check(backend.eval(DATA, "y", "b", sum_to="k", **options), wape=19 / 29, sum_actual=29)
    check(
        backend.eval(DATA | {"price": [1, None, 2]}, "y", "b", **options), n_missing=1, wape=1 / 9
    )
    with pytest.raises(ValueError, match="price: 1 row has a negative or infinite value"):
        backend.eval(DATA | {"price": [1, -1, 2]}, "y", "b", **options)


def test_values_that_do_not_fit(eager):
    frame = eager.frame(DATA)
    with pytest.raises(ValueError, match="predicted: the array .* it has 2 values for 3 rows"):
        fm.regr_eval(frame, "y", np.ones(2))
    with pytest.raises(ValueError, match=r"shape \(3, 2\).* pass a dict"):
        fm.regr_eval(frame, "y", np.ones((3, 2)))
    with pytest.raises(TypeError, match="values in a list need names"):
        fm.regr_eval(frame, "y", [np.ones(3), "a"])
    with pytest.raises(
        ValueError, match="predicted: the expression .* does not give a value for each row"
    ):
        fm.regr_eval(frame, "y", col(eager)("a").mean())


def test_polars_values_that_do_not_fit():
    with pytest.raises(ValueError, match="a LazyFrame's rows are not known yet"):
        fm.regr_eval(pl.LazyFrame(DATA), "y", np.ones(3))
    for make in (pl.DataFrame, pl.LazyFrame):
        with pytest.raises(ValueError, match="does not give a value for each row"):
            as_lists(fm.regr_eval(make(DATA), "y", pl.col("a").unique()))
    check(as_lists(fm.regr_eval(pl.DataFrame(DATA), "y", pl.lit(0))), mae=7 / 3)


def test_a_remote_frame_takes_names(duckdb):
    with pytest.raises(TypeError, match="predicted takes a column's name here, not a ndarray"):
        fm.regr_eval(duckdb.sql("SELECT 1 AS y"), "y", np.ones(1))


def test_a_frame_of_one_column_aligns_as_a_series_does():
    frame = pd.DataFrame({"y": [1.0, 2, 3]})
    assert fm.regr_eval(frame, "y", frame.rename(columns={"y": "p"})[::-1])["mae"][0] == 0


def test_a_list_of_numbers_is_told_to_be_an_array():
    with pytest.raises(KeyError, match="wrap it in np.array"):
        fm.regr_eval(pd.DataFrame({"y": [1.0, 2]}), "y", [1.5, 2.5])


@pytest.mark.parametrize("sum_to", [None, "row"])
def test_a_price_of_zero_makes_no_hit(backend, sum_to):
    data = {"row": range(4), "y": [100] * 4, "p": [1] * 4, "hi": [2] * 4, "price": [0, 0, 0, 1]}
    unit_free = ["smape", "maape", "mape", fm.within(5)]
    table = backend.eval(data, price="price", sum_to=sum_to, metrics=["mae", *unit_free])
    plain = backend.eval(data, metrics=unit_free)
    check(table, mae=99 / 4, **plain)
    table = backend.call(fm.quantile_eval, data, "y", {0.1: "p", 0.9: "hi"}, price="price")
    check(table, coverage_80=0, width_80=0.25, **{"calibration_0.9": 0})


def test_a_fresh_series_does_not_meet_a_repeated_index():
    frame = pd.DataFrame({"y": [1, 2, 3, 4]}, [0, 1, 0, 1])
    with pytest.raises(ValueError, match=r"pass its \.to_numpy\(\)"):
        fm.regr_eval(frame, "y", pd.Series([1, 2, 3, 4]))
    assert fm.regr_eval(frame, "y", pd.Series([1, 2]))["mae"][0] == 1


@pytest.mark.parametrize(
    "options",
    [{}, {"missing": "common"}, {"missing": "propagate"}, {"sum_to": []}, {"average_over": "k"}],
    ids=str,
)
def test_late_actuals_are_told_from_an_outage(backend, options):
    data = {
        "k": [1] * 4 + [2],
        "y": [1, 1, None, None, None],
        "a": [1, None, 1, 1, 1],
        "b": [1] * 5,
    }
    metrics = ["share_known", "share_predicted"]
    table = backend.eval(data, "y", ["a", "b"], by="k", metrics=metrics, **options)
    check(table, share_known=[0.5, 0.5, 0, 0], share_predicted=[0.5, 1, None, None])
