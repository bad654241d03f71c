"""`totals`, `sum_to` and `average_over`."""

import math

import numpy as np
import pandas as pd
import polars as pl
import pytest
from backends import PANDAS, check, check_same


@pytest.fixture(scope="module")
def sales():
    rng = np.random.default_rng(3)
    frame = pd.DataFrame(
        [(s // 2, s, i, w) for s in range(4) for i in range(3) for w in range(6)],
        columns=["region", "store", "item", "week"],
    )
    frame["y"] = rng.poisson(2, 72) + 1e9 * (frame["store"] == 3)
    frame["p"] = np.where(rng.random(72) < 0.1, np.nan, frame["y"] + rng.normal(size=72))
    frame["w"] = rng.random(72)
    return frame


def columns(frame):
    return {name: frame[name].to_numpy() for name in frame}


def at_level(table, level):
    rows = [i for i, name in enumerate(table["level"]) if name == level]
    return {name: [values[i] for i in rows] for name, values in table.items()}


def test_totals_are_scored_on_their_rows(backend):
    data = {"k": [1, 1, 1, None], "y": [0] * 4, "p": [1, 1, 1, 7]}
    table = backend.eval(data, by="k", totals=True, metrics="rmse")
    assert list(table)[:3] == ["k", "level", "n"]
    check(table, k=[1, None, None], level=["k", "k", "total"], rmse=[1, 7, math.sqrt(13)])


@pytest.mark.parametrize(
    "options", [{}, {"sum_to": "week"}, {"average_over": "item", "weights": "w"}], ids=str
)
def test_each_total_equals_a_call_at_that_level(backend, sales, options):
    metrics = ["rmse", "mape", "max_error", "r2", *(["medae"] if backend.name != "dask" else [])]
    options = {"metrics": metrics, **options}
    table = backend.eval(columns(sales), by=["region", "store"], totals=True, **options)
    assert table["level"] == ["region/store"] * 4 + ["region"] * 2 + ["total"]
    for by in (["region", "store"], ["region"], []):
        alone = PANDAS.eval(sales, by=by, **options)
        level = at_level(table, "/".join(by) or "total")
        # Sums near 1e10 carry rounding of 1e-6, which depends on their order.
        rel = 1e-4 if "sum_to" in options else 1e-9
        check_same({name: level[name] for name in alone}, alone, rel)


def test_listed_totals_come_finest_first(local, sales):
    table = local.eval(
        columns(sales), by=["region", "store"], totals=[[], "item", ["store", "region"]]
    )
    assert table["level"] == ["region/store"] * 4 + ["item"] * 3 + ["total"]
    check(
        at_level(table, "item"),
        item=[0, 1, 2],
        store=[None] * 3,
        mae=PANDAS.eval(sales, by="item")["mae"],
    )


def test_integer_and_boolean_keys_stay_so():
    frame = pd.DataFrame({"i": np.int8([1]), "b": [True], "big": [2**62 + 1], "y": 1, "p": 2})
    table = frame.metrics.regr_eval("y", "p", ["i", "b", "big"], totals=True)
    assert table.dtypes.iloc[:3].tolist() == ["Int8", "boolean", "Int64"]
    assert table["big"][0] == 2**62 + 1


def test_sums_are_scored_like_a_summed_frame(backend, sales):
    sales = sales[sales["store"] < 3]
    summed = sales.dropna().groupby(["region", "week"], as_index=False)[["y", "p"]].sum()
    expected = PANDAS.eval(summed, by="region")
    table = backend.eval(columns(sales), by="region", sum_to="week")
    known = sales["p"].notna().groupby(sales["region"])
    check(
        table,
        n=[6, 6],
        n_rows=known.sum().tolist(),
        n_missing=(known.size() - known.sum()).tolist(),
    )
    check(table, mae=expected["mae"], mape=expected["mape"])


def test_a_sum_that_cancels_is_zero(backend):
    data = {"week": [1, 1, 1, 2, 3], "y": [0.1, 0.2, -0.3, 10, 5], "p": [1, 0, 0, 11, None]}
    check(backend.eval(data, sum_to="week"), n=2, n_rows=4, n_missing=1, n_zero=1, mape=0.1)


def test_units_are_averaged_where_defined(backend):
    data = {"id": [1, 1, 2, 3], "y": [2, 4, 10, 0], "p": [3, 7, 9, 6], "w": [1, 2, 1, 4]}
    table = backend.eval(data, average_over="id", metrics=["mae", "mape"])
    assert list(table) == ["n", "n_missing", "n_zero", "mae", "mae_units", "mape", "mape_units"]
    check(table, n=4, n_zero=1, mae=3, mae_units=3, mape=(0.625 + 0.1) / 2, mape_units=2)
    weighted = backend.eval(data, average_over="id", weights="w", metrics="mae", layout="long")
    check(weighted, value=(3 * 2 + 1 + 4 * 6) / 8, value_units=3)


@pytest.mark.parametrize("option", ["sum_to", "average_over"])
def test_row_rules_reach_through(local, option):
    data = {"id": [1, 2], "y": [1, 2], "p": [2, None], "w": [1, -1]}
    check(local.eval(data, missing="propagate", **{option: "id"}), mae=None, n_missing=1)
    with pytest.raises(ValueError, match="1 row has a negative"):
        local.eval(data, weights="w", **{"average_over": "id", option: "id"})


def test_units_must_be_whole_sums(local, sales):
    with pytest.raises(ValueError, match="average_over: .* span several values of 'item'"):
        local.eval(columns(sales), sum_to="week", average_over="item")


def test_a_key_written_twice_is_one_key(eager):
    def month():
        return pd.Grouper(key="t", freq="MS") if eager.name == "pandas" else pl.col("t").dt.month()

    data = {
        "k": [1, 2],
        "t": np.array(["2024-01-05", "2024-01-09"], "M8[ms]"),
        "y": [1, 3],
        "p": [0, 0],
    }
    check(
        eager.eval(data, by=["k", month()], totals=[[month()]]),
        level=["k/t", "k/t", "t"],
        mae=[1, 3, 2],
    )
