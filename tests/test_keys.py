"""Every kind of key, in columns long enough to take each way of coding them."""

import datetime as dt
from decimal import Decimal
from importlib.util import find_spec

import numpy as np
import pandas as pd
import polars as pl
import pytest
from backends import as_lists, check, must_run, must_use, thresholds

import frame_metrics as fm
from frame_metrics._backends import pandas_columns
from frame_metrics._groups import grouping, integers, sampling
from frame_metrics._groups.text_order import text_order

needs_arrow = pytest.mark.skipif(not find_spec("pyarrow"), reason="It needs pyarrow")
ROWS, GROUPS = 20_000, 120
# Each list is in the order that its type sorts in.
NUMBERS = range(GROUPS)
TEXTS = [f"{i:03}" + "é" * (i % 20) for i in NUMBERS]
SPARSE = [-(2**63), *(i * 10**15 for i in NUMBERS[2:]), 2**63 - 1]
FLOATS = [-np.inf, *(i / 8 - 1 for i in NUMBERS[2:]), np.inf]
DAYS = [dt.date(1969, 12, 1) + dt.timedelta(i) for i in NUMBERS]
TIMES = [dt.datetime(1969, 12, 1) + dt.timedelta(i) for i in NUMBERS]
DECIMALS = [Decimal(i) / 4 for i in NUMBERS]
POLARS = {
    "int8": ([2 * i - 128 for i in NUMBERS], pl.Int8),
    "sparse": (SPARSE, pl.Int64),
    "uint64": ([2**64 - GROUPS + i for i in NUMBERS], pl.UInt64),
    "int128": ([2**70 + i for i in NUMBERS], pl.Int128),
    "bool": ([False, True], pl.Boolean),
    "float": (FLOATS, pl.Float32),
    "decimal": (DECIMALS, pl.Decimal(10, 2)),
    "text": (TEXTS, pl.String),
    "bytes": ([text.encode() for text in TEXTS], pl.Binary),
    "category": (TEXTS, pl.Categorical),
    "enum": (TEXTS[::-1], pl.Enum(["unused", *TEXTS[::-1]])),
    "date": (DAYS, pl.Date),
    "zoned": ([t.replace(tzinfo=dt.UTC) for t in TIMES], pl.Datetime("ns", "UTC")),
    "duration": ([dt.timedelta(i) for i in NUMBERS], pl.Duration),
    "time": ([dt.time(i // 60, i % 60) for i in NUMBERS], pl.Time),
    "list": ([[i // 10, i] for i in NUMBERS], pl.List(pl.Int64)),
    "array": ([[i // 10, i] for i in NUMBERS], pl.Array(pl.Int64, 2)),
    "texts": ([[text] for text in TEXTS], pl.List(pl.String)),
    "struct": ([{"a": i // 10, "b": TEXTS[i]} for i in NUMBERS], None),
}
PANDAS = {
    "Int8": ([2 * i - 128 for i in NUMBERS], "Int8"),
    "sparse": (SPARSE, "Int64"),
    "float": (FLOATS, "float32"),
    "object": (TEXTS, object),
    "text": (TEXTS, "string"),
    "category": (TEXTS[::-1], pd.CategoricalDtype(["unused", *TEXTS[::-1]])),
    "datetime": (TIMES, "datetime64[ns]"),
}
if find_spec("pyarrow"):
    import pyarrow as pa

    PANDAS |= {
        f"Arrow {dtype}": (values, pd.ArrowDtype(dtype))
        for values, dtype in (
            (SPARSE, pa.int64()),
            ([False, True], pa.bool_()),
            (FLOATS, pa.float64()),
            (DECIMALS, pa.decimal128(10, 2)),
            (TEXTS, pa.string()),
            (TEXTS, pa.large_string()),
            (TEXTS, pa.dictionary(pa.int32(), pa.string())),
            (DAYS, pa.date32()),
        )
    }


@pytest.fixture(autouse=True)
def small_blocks():
    with thresholds(
        block_rows=3000,
        part_rows=1500,
        compiled_part_rows=1500,
        first_table_bits=2,
    ):
        yield


@pytest.fixture(params=["shuffled", "shuffled with nulls", "in runs", "in runs with nulls", "few"])
def arrange(request):
    """Rows of these keys, most of them rare, each with its key's rank as its error."""

    def arranged(keys):
        rng = np.random.default_rng(0)
        keys = [*keys, None] if request.param.endswith("nulls") else keys
        ranks = rng.permutation(len(keys))[rng.zipf(1.8, ROWS) % len(keys)]
        if "runs" in request.param:
            ranks = ranks[: ROWS // 20].repeat(20)
        ranks = ranks[:50] if request.param == "few" else ranks
        present, counts = np.unique(ranks, return_counts=True)
        expected = {"n": counts.tolist(), "mae": present.tolist(), "mse": (present**2).tolist()}
        return [keys[i] for i in ranks], ranks, [keys[i] for i in present], expected

    return arranged


@pytest.mark.parametrize("kind", POLARS)
def test_polars_keys(kind, arrange, loop):
    keys, ranks, labels, expected = arrange(POLARS[kind][0])
    frame = pl.DataFrame({"k": pl.Series(keys, dtype=POLARS[kind][1]), "y": 0, "p": ranks})
    frame = pl.concat([frame[:7], frame[7:4000], frame[4000:]], rechunk=False)
    table = fm.regr_eval(frame, "y", "p", "k")
    check(as_lists(table), **expected)
    assert (table["k"].to_list(), table["k"].dtype) == (labels, frame["k"].dtype)


@pytest.mark.parametrize("kind", PANDAS)
def test_pandas_keys(kind, arrange, loop):
    keys, ranks, labels, expected = arrange(PANDAS[kind][0])
    frame = pd.DataFrame({"k": pd.Series(keys, dtype=PANDAS[kind][1]), "y": 0, "p": ranks})
    frame = pd.concat([frame[:7], frame[7:4000], frame[4000:]])
    table = fm.regr_eval(frame, "y", "p", "k")
    check(as_lists(table), **expected)
    assert (as_lists(table)["k"], table["k"].dtype) == (labels, frame["k"].dtype)


@pytest.mark.parametrize("rows", [4, ROWS])
def test_signed_zeros_are_one_key_and_so_are_nan_and_null(local, rows):
    keys = [0.0, -0.0, np.nan, None] * (rows // 4)
    table = local.eval({"k": keys, "y": [0] * rows, "p": [1, 3, 5, 7] * (rows // 4)}, by="k")
    check(table, k=[0, None], mae=[2, 6])


@pytest.mark.parametrize("groups", [3, 1000, 8000, ROWS])
def test_keys_of_any_frequency(eager, groups):
    ranks = np.random.default_rng(0).permutation(ROWS * 4) % groups
    for keys in (ranks * 10**12, [f"{rank:05}" for rank in ranks]):
        table = eager.eval({"k": keys, "y": 0 * ranks, "p": ranks}, by="k")
        check(table, mae=list(range(groups)), n=np.bincount(ranks).tolist())


def test_keys_that_share_a_hash_stay_apart():
    keys = np.random.default_rng(0).zipf(2.5, ROWS)
    kind = sampling.KeyKind(
        lambda keys: keys.clip(max=3), np.take, lambda a, b: np.flatnonzero(a != b)
    )
    coded = sampling.factorize_by_sample(keys, kind, pandas_columns.factorize)
    [labels] = coded.labels
    assert labels.select(coded.ids()).read(pandas_columns).tolist() == keys.tolist()


@pytest.mark.parametrize("dtype", ["int8", "uint64", "float32", "float64"])
@needs_arrow
def test_arrow_numbers_in_slices_of_chunks(dtype, loop):
    part = pd.DataFrame({"y": [9, 1, None, 3] * 1000, "p": [9, 2, 2, None] * 1000})
    part = part.astype(f"{dtype}[pyarrow]")
    table = fm.regr_eval(pd.concat([part[1:], part[:0], part[3:]]), "y", "p")
    check(as_lists(table), n=3997, n_missing=3999, mae=1999 / 3997)


@pytest.mark.parametrize("keys", [[30, 20, 10, 30], ["c", "b", None, None]])
def test_dask_partitions_with_categories_of_their_own(dask, keys):
    import dask.dataframe as dd

    parts = [
        pd.DataFrame({"k": pd.Categorical(part), "y": 0, "p": [1, 2]})
        for part in (keys[:2], keys[2:])
    ]
    meta = dd.utils.clear_known_categories(parts[0][:0])
    frame = dd.from_map(pd.DataFrame, parts, meta=meta, enforce_metadata=False)
    table = fm.regr_eval(frame, "y", "p", "k")
    expected = fm.regr_eval(pd.DataFrame({"k": keys, "y": 0, "p": [1, 2, 1, 2]}), "y", "p", "k")
    assert (as_lists(table), table["k"].dtype) == (as_lists(expected), "category")


@needs_arrow
def test_chunked_arrow_keys_with_nan_and_null(loop):
    keys = pa.chunked_array([pa.array([1.0, np.nan, None] * 100)] * 50)
    frame = pd.DataFrame({"k": pd.arrays.ArrowExtensionArray(keys), "y": 1, "p": 2})
    check(as_lists(fm.regr_eval(frame, "y", "p", "k")), k=[1, None], n=[5000, 10_000])


def test_nested_keys_with_nulls_inside():
    keys = [[1, None], [1, 2], None] * (ROWS // 2)
    frame = pl.DataFrame({"k": keys, "y": 0, "p": [1, 2, 3] * (ROWS // 2)})
    for key in ("k", pl.struct(pl.col("k").list.last(), first=pl.col("k").list.first())):
        assert sorted(fm.regr_eval(frame, "y", "p", key)["mae"]) == [1, 2, 3]


def test_object_keys_are_named_on_many_cores_too():
    frame = pl.DataFrame({"k": pl.Series([object()], dtype=pl.Object), "y": 0, "p": 1})
    with (
        thresholds(query_rows=0, query_threads=1),
        must_use("numpy"),
        pytest.raises(TypeError, match="Cannot group by 'k'"),
    ):
        fm.regr_eval(frame, "y", "p", "k")


def test_a_key_that_pandas_cannot_hold_is_named(duckdb):
    with pytest.raises(TypeError, match="'until'.*cannot hold"):
        fm.regr_eval(duckdb.sql("SELECT 'infinity'::DATE until, 1 y, 2 p"), "y", "p", "until")


@needs_arrow
def test_equal_arrow_keys_are_one_group(loop):
    for keys in (pa.array([0.0, -0.0]), pa.DictionaryArray.from_arrays([0, 1], ["a", "a"])):
        frame = pd.DataFrame({"k": pd.arrays.ArrowExtensionArray(keys), "y": 0, "p": [1, 3]})
        check(as_lists(fm.regr_eval(frame, "y", "p", "k")), n=2, mae=2)


@needs_arrow
def test_arrow_views_are_keys_and_lists_are_refused(loop):
    def scored(keys):
        frame = pd.DataFrame({"k": pd.arrays.ArrowExtensionArray(keys), "y": 0, "p": [1, 3, 5]})
        return as_lists(fm.regr_eval(frame, "y", "p", "k"))

    check(scored(pa.array(["b", "a" * 20, "b"], pa.string_view())), k=["a" * 20, "b"], mae=[3, 3])
    with pytest.raises(TypeError, match="Cannot group by 'k': it holds nested values"):
        scored(pa.array([[1], [2], [1]]))


@pytest.mark.parametrize(
    ("module", "route", "keys"),
    [
        (grouping, "_starts_in", np.arange(ROWS) // 100),
        (integers, "factorize_by_sample", np.arange(ROWS) % 7 * 10**12),
        (grouping, "_without_unused_ids", np.arange(ROWS) % 2 * ROWS),
    ],
    ids=["runs", "a sample", "idle slots"],
)
def test_each_way_of_coding_runs_and_is_right(module, route, keys, monkeypatch):
    monkeypatch.setenv("FRAME_METRICS_COMPILE", "0")
    with must_run(module, route):
        table = fm.regr_eval(pd.DataFrame({"k": keys, "y": 0, "p": keys}), "y", "p", "k")
    assert table["k"].tolist() == table["mae"].tolist() == np.unique(keys).tolist()


@pytest.mark.parametrize("rows", [6, 12_000])
@pytest.mark.parametrize("dtype", [">i2", ">i8", ">f8", "halves"])
def test_keys_of_odd_types(rows, dtype):
    values = np.arange(rows) % 3 * 1000
    if dtype == "halves":
        pa, halves = pytest.importorskip("pyarrow"), values.astype("f2")
        keys = pd.arrays.ArrowExtensionArray(pa.chunked_array([halves[:3], halves[3:]]))
    else:
        keys = values.astype(dtype)
    table = fm.regr_eval(pd.DataFrame({"k": keys, "y": 0, "p": values}), "y", "p", "k", totals=True)
    assert table["k"].tolist()[:3] == table["mae"].tolist()[:3] == [0, 1000, 2000]


@pytest.mark.parametrize("kind", ["binary_view", "uuid"])
def test_arrow_keys_that_pandas_cannot_sort_are_refused(kind):
    pa = pytest.importorskip("pyarrow")
    keys = pd.arrays.ArrowExtensionArray(pa.array([bytes(16)], getattr(pa, kind)()))
    with pytest.raises(TypeError, match=f"Column 'k' has the Arrow type .*{kind}"):
        fm.regr_eval(pd.DataFrame({"k": keys, "y": 0, "p": 1}), "y", "p", "k")


def test_zero_is_labelled_without_a_sign(loop):
    frame = pd.DataFrame({"k": np.tile([0.0, -0.0, 1.5], 100), "y": 1, "p": 2})
    table = fm.regr_eval(frame, "y", "p", "k")
    assert (list(map(str, table["k"])), table["n"].tolist()) == (["0.0", "1.5"], [200, 100])


@pytest.mark.parametrize("prefix", [b"", b"SKU-", b"\0\0", b"warehouse_"])
@pytest.mark.parametrize("shortest", [0, 2])
def test_texts_with_a_shared_prefix_sort_by_their_bytes(prefix, shortest):
    rng = np.random.default_rng(0)
    ends = (bytes(rng.choice([0, 97, 255], n).tolist()) for n in rng.integers(shortest, 12, 500))
    texts = list(dict.fromkeys(prefix + end for end in ends))
    order = text_order(np.cumsum([0, *map(len, texts)]), np.frombuffer(b"".join(texts), np.uint8))
    assert [texts[i] for i in order] == sorted(texts)
