"""Frames as users have them: every dtype, key and label."""

import datetime as dt
import io
from decimal import Decimal
from importlib.util import find_spec

import numpy as np
import pandas as pd
import polars as pl
import polars.selectors as cs
import pytest
from backends import as_lists, check

import frame_metrics as fm

ARROW = find_spec("pyarrow") is not None
DAY = dt.date(2024, 1, 1)


def arrow(*names):
    return [f"{name}[pyarrow]" for name in names] if ARROW else []


@pytest.mark.parametrize(
    "dtype",
    [
        "int8",
        "uint64",
        "float16",
        "float32",
        "Int16",
        "UInt8",
        "Float32",
        "object",
        "category",
        "Sparse[int]",
        "Sparse[float]",
        *arrow("int8", "uint32", "float", "double", "halffloat"),
    ],
)
def test_pandas_numbers(dtype):
    frame = (
        pd.DataFrame({"y": [10, 100, 0], "p": [30, 0, 1]})
        .astype("float16" if "half" in dtype else int)
        .astype(dtype)
    )
    check(as_lists(frame.metrics.regr_eval("y", "p")), mae=121 / 3, mse=10401 / 3, mape=1.5)


@pytest.mark.parametrize(
    "dtype",
    [pl.Int8, pl.UInt8, pl.UInt64, pl.Int128, pl.Float16, pl.Float32, pl.Decimal(10, 2)],
    ids=str,
)
@pytest.mark.parametrize("lazy", [False, True])
def test_polars_numbers(dtype, lazy):
    frame = pl.DataFrame({"y": [10, 100, 0, 1], "p": [30, 0, 1, None]}).cast(dtype)
    table = as_lists((frame.lazy() if lazy else frame).metrics.regr_eval("y", "p"))
    check(table, mae=121 / 3, mse=10401 / 3, mape=1.5, n_missing=1)


def test_decimals_keep_their_small_squares(backend):
    data = {"y": [Decimal("1.01"), None], "p": [Decimal("1.00"), Decimal("2.00")]}
    check(backend.eval(data), mse=1e-4, n_missing=1)


def test_booleans(backend):
    check(backend.eval({"y": [True, False], "p": [False, False]}), mae=0.5, mape=1, n_zero=1)


def test_every_pandas_null_is_missing():
    hidden = pd.arrays.FloatingArray(np.array([1, np.nan, 1, 1]), np.array([0, 0, 1, 1], bool))
    columns = {
        "hidden": hidden,
        "objects": pd.Series([Decimal(1), None, pd.NA, np.nan], dtype=object),
        "mixed": pd.Series([True, Decimal("NaN"), pd.NaT, None], dtype=object),
        "flags": pd.array([True, None, None, None]),
    }
    if ARROW:
        import pyarrow as pa

        columns["arrow"] = pd.arrays.ArrowExtensionArray(pa.array([1.0, np.nan, None, None]))
        columns["decimal"] = pd.arrays.ArrowExtensionArray(pa.array([Decimal(1), *[None] * 3]))
    table = as_lists(pd.DataFrame(columns | {"y": 3}).metrics.regr_eval("y", list(columns)))
    check(table, n_missing=[3] * len(columns), mae=[2] * len(columns))


def test_all_null_columns(local):
    check(local.eval({"y": [1, 2], "p": [None, None]}), n=0, n_missing=2, mae=None)


@pytest.mark.parametrize("read", [pd.read_csv, pl.read_csv])
def test_empty_csv_columns(read):
    check(as_lists(read(io.StringIO("y,p\n1,\n2,\n")).metrics.regr_eval("y", "p")), n_missing=2)
    check(as_lists(read(io.StringIO("y,p\n")).metrics.regr_eval("y", "p")), n=0)


def pandas_keys():
    """Each holds a low and a high value."""
    days = pd.to_datetime(["2024-01-01", "2024-06-01"])
    keys = [
        *(
            pd.Series([-3, 2], dtype=d)
            for d in ["int8", "Int64", "float16", "Float64", *arrow("int64")]
        ),
        pd.Series([-128, 127], dtype="int8"),
        pd.Series([2**63, 2**63 + 1], dtype="uint64"),
        pd.Series([-(2**62), 2**62]),
        *(pd.Series([False, True], dtype=d) for d in ["bool", "boolean", *arrow("bool")]),
        *(
            pd.Series(["a", "b"], dtype=d)
            for d in ["str", "object", "string", *arrow("large_string")]
        ),
        pd.Series(pd.Categorical(["z", "a"], categories=["z", "unused", "a"])),
        pd.Series(days),
        pd.Series(days.tz_localize("Europe/Paris")),
        pd.Series(days.to_period("M")),
        pd.Series(days.date),
        pd.Series(days - days[0]),
        pd.Series(pd.interval_range(0, 2)),
        pd.Series([7, "a"], dtype=object),
        pd.Series([DAY, "a"], dtype=object),
        pd.Series([(1, 2), (1, 3)]),
        pd.Series([Decimal(2), Decimal(10)]),
    ]
    if ARROW:
        import pyarrow as pa

        arrays = pa.array(["a", "b"]).dictionary_encode(), pa.array(list(days.date))
        keys += [pd.Series(pd.arrays.ArrowExtensionArray(array)) for array in arrays]
    return keys


@pytest.mark.parametrize("key", pandas_keys(), ids=lambda key: str(key.dtype))
@pytest.mark.parametrize("rows", [1, 10_000])
def test_pandas_keys_keep_their_dtype_and_order(key, rows):
    frame = pd.DataFrame({"k": key, "y": [1, 2], "p": 0}).take(np.repeat([1, 0, 1], rows))
    table = frame.metrics.regr_eval("y", "p", by="k")
    pd.testing.assert_series_equal(table["k"], key.rename("k"))
    check(as_lists(table), n=[rows, 2 * rows], mae=[1, 2])
    totals = as_lists(frame.metrics.regr_eval("y", "p", by="k", totals=True))
    assert totals["k"] == [*key.tolist(), None]
    assert frame[:0].metrics.regr_eval("y", "p", by="k")["k"].dtype == key.dtype
    if key.dtype.kind not in "biu" or not isinstance(key.dtype, np.dtype):
        frame = pd.DataFrame({"k": key.reindex([5, 1, 5]).array, "y": [1, 2, 5], "p": 0})
        check(as_lists(frame.metrics.regr_eval("y", "p", by="k")), mae=[2, 3])


@pytest.mark.parametrize(
    "key",
    [
        pl.Series([-128, 127], dtype=pl.Int8),
        pl.Series([1, 2**100], dtype=pl.Int128),
        pl.Series([False, True]),
        pl.Series([0.5, 1.5], dtype=pl.Float32),
        pl.Series(["a", "b"]),
        pl.Series(["zz", "aa"], dtype=pl.Categorical).reverse(),
        pl.Series(["z", "a"], dtype=pl.Enum(["z", "unused", "a"])),
        pl.Series([DAY, DAY.replace(month=6)]),
        pl.Series([DAY, DAY.replace(month=6)]).cast(pl.Datetime("ms", "Europe/Paris")),
        pl.Series([dt.time(1), dt.time(2)]),
        pl.Series([Decimal(2), Decimal(10)]),
        pl.Series([{"a": 1}, {"a": 2}]),
    ],
    ids=lambda key: str(key.dtype),
)
@pytest.mark.parametrize(("rows", "lazy"), [(1, False), (10_000, False), (1, True)])
@pytest.mark.parametrize("null", [False, True])
def test_polars_keys_keep_their_dtype_and_order(key, rows, lazy, null):
    key = key.extend_constant(None, int(null)).alias("k")
    expected = list(range(len(key)))
    frame = pl.DataFrame({"k": key, "y": expected, "p": 0})
    for order in (np.repeat(expected[::-1], rows), np.tile(expected[::-1], rows)):
        given = frame[order].lazy() if lazy else frame[order]
        table = given.metrics.regr_eval("y", "p", by="k", totals=True).lazy().collect()
        assert table["k"][:-1].equals(key, check_dtypes=True)
        assert table["mae"][:-1].to_list() == expected


def test_hidden_nan_key_is_the_null_group():
    key = pd.arrays.FloatingArray(np.array([np.nan, 1, 0]), np.array([0, 0, 1], bool))
    table = pd.DataFrame({"k": key, "y": [1, 2, 5], "p": 0}).metrics.regr_eval("y", "p", "k")
    check(as_lists(table), k=[1, None], mae=[2, 3])


def test_pandas_labels_and_index():
    index = pd.MultiIndex.from_arrays([list("baa"), [0, 0, 0]], names=["k", None])
    frame = pd.DataFrame([[1, 2, 0, 0], [2, 4, 0, 0], [3, 7, 0, 0]], index, [0, 1, "x", "x"])
    before = frame.copy()
    table = frame.metrics.regr_eval(0, [1], by="k")
    check(as_lists(table), k=["a", "b"], model=[1, 1], mae=[3, 1])
    assert table.index.equals(pd.RangeIndex(2))
    assert table.dtypes.iloc[2:].tolist() == [np.int64] * 3 + [np.float64] * 4
    pd.testing.assert_frame_equal(frame, before)

    frame = pd.DataFrame({("k", ""): [1, 2], ("s", "y"): [1, 2], ("s", "p"): [2, 4]})
    table = frame.metrics.regr_eval(("s", "y"), [("s", "p")], by="k")
    assert (table["model"].tolist(), table["mae"].tolist()) == ([("s", "p")] * 2, [1, 2])
    assert frame.metrics.regr_eval(("s", "y"), ("s", "p"), by=("k", "")).columns[0] == ("k", "")


def test_results_share_no_memory():
    frame = pd.DataFrame({"k": [1, 2], "y": [1.0, 2.0], "p": [0.0, 0.0]})
    table = frame.metrics.regr_eval("y", "p", by="k", metrics=["mae", "max_error", "sum_actual"])
    for column in table:
        table.loc[0, column] = 9
        assert (table.iloc[0] == 9).sum() == list(table).index(column) + 1
    assert frame.iloc[0].tolist() == [1, 1, 0]


def test_series_keys_align_by_index():
    frame = pd.DataFrame({"y": [1, 2, 9], "p": 0}, index=[5, 6, 7])
    key = pd.Series(["b", "a", "a"], index=[7, 6, 5], name="k")
    check(as_lists(frame.metrics.regr_eval("y", "p", key)), k=["a", "b"], mae=[1.5, 9])
    check(as_lists(frame.metrics.regr_eval("y", "p", frame.index % 2)), key=[0, 1], mae=[2, 5])
    with pytest.raises(ValueError, match="does not line up"):
        frame.metrics.regr_eval("y", "p", key.reset_index(drop=True))


def test_grouper_keeps_nat_and_adds_no_empty_bins():
    times = pd.to_datetime(["2024-03-05", None, "2024-01-31", "2024-03-01"])
    frame = pd.DataFrame({"t": times, "y": [1, 2, 4, 5], "p": 0})
    months = [pd.Timestamp("2024-01-01"), pd.Timestamp("2024-03-01"), None]
    for given, key in ((frame, {"key": "t"}), (frame.set_index("t"), {})):
        table = as_lists(given.metrics.regr_eval("y", "p", pd.Grouper(freq="MS", **key)))
        assert (table["t"], table["mae"]) == (months, [4, 3, 2])


@pytest.mark.parametrize("lazy", [False, True])
def test_polars_expressions_and_selectors_as_keys(lazy):
    frame = pl.DataFrame({"a": ["x", "X", "z"], "b": ["u"] * 3, "y": [1, 2, 9], "p": [0] * 3})
    frame = frame.lazy() if lazy else frame

    def scored(by):
        return as_lists(fm.regr_eval(frame, "y", "p", by))

    check(scored((pl.col("y") > 1).alias("big")), big=[False, True], mae=[1, 5.5])
    check(scored(cs.string()), a=["X", "x", "z"], b=["u"] * 3)
    check(scored(cs.string().str.to_lowercase()), a=["x", "z"], b=["u"] * 2, mae=[1.5, 9])
    check(scored(pl.lit("all").alias("part")), part=["all"], n=[3])
    check(scored(pl.col("y") % 2), y=[0, 1], mae=[2, 5])


@pytest.mark.parametrize("rows", [1, 10_000])
def test_polars_series_as_a_key(rows):
    frame = pl.DataFrame({"y": [1, 3] * rows, "p": 0})
    check(
        as_lists(fm.regr_eval(frame, "y", "p", pl.Series("k", ["b", "a"] * rows))),
        k=["a", "b"],
        mae=[3, 1],
    )


def test_lazy_keys_that_depend_on_all_the_rows():
    frame = pl.LazyFrame({"y": [1, 3, 5, 7], "p": 0})
    half = (pl.col("y").rank() > pl.len() / 2).alias("upper")
    check(as_lists(fm.regr_eval(frame, "y", "p", half)), upper=[False, True], mae=[2, 6])
