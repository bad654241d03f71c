"""The compiled loops read raw memory, so they are held to NumPy's answer on awkward buffers."""

import ctypes
import mmap
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pandas as pd
import polars as pl
import pytest
from backends import as_lists, check, check_same, compiled, in_child, must_run, must_use, thresholds

import frame_metrics as fm
from frame_metrics._backends import pandas_columns, polars_columns
from frame_metrics._engines import choice
from frame_metrics._engines.memory import MemoryEngine
from frame_metrics._groups import integers, threads
from frame_metrics._groups.columns import ChunkedArray

pytest.importorskip("llvmlite")
from frame_metrics._engines.compiled import kernel, keys, runs

METRICS = ["mae", "rmse", "mape", "max_error", "r2", "rmsle", "medae", fm.huber(0.7)]
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs mprotect and fork")


def agree(frame, by="k", predicted="p"):
    with thresholds(compiled_rows=10**9), must_use("numpy"):
        expected = as_lists(fm.regr_eval(frame, "y", predicted, by, metrics=METRICS))
    small = {
        "shortest_chunk": 1,
        "compiled_part_rows": 40,
        "compiled_block_rows": 70,
        "shared_block_rows": 50,
    }
    with (
        compiled(first_table_bits=1, cached_bytes=0, longest_sum=60, **small),
        must_use("compiled"),
    ):
        table = as_lists(fm.regr_eval(frame, "y", predicted, by, metrics=METRICS))
    check_same(table, expected, rel=1e-11)
    return table


def numbers(rows=300):
    rng = np.random.default_rng(0)
    return {
        "k": rng.integers(0, 7, rows),
        "y": rng.integers(0, 9, rows),
        "p": rng.integers(0, 99, rows),
    }


def unaligned(values):
    return np.frombuffer(b"x" + values.tobytes(), values.dtype, offset=1)  # It is read-only too.


ARRANGEMENTS = {
    "strided": lambda values: values.repeat(3)[::3],
    "backwards": lambda values: values[::-1],
    "unaligned": unaligned,
    "broadcast": lambda values: np.broadcast_to(values[:1], values.shape),
    "empty": lambda values: values[:0],
}


@pytest.mark.parametrize("arrange", ARRANGEMENTS)
@pytest.mark.parametrize("dtype", ["bool", "i1", "u2", "i4", "u8", "f2", "f4", "f8"])
def test_numpy_buffers(arrange, dtype):
    columns = {name: ARRANGEMENTS[arrange](own.astype(dtype)) for name, own in numbers().items()}
    frame = pd.DataFrame(columns, copy=False)
    assert arrange == "empty" or np.shares_memory(frame["p"].to_numpy(), columns["p"])
    agree(frame)


def test_numbers_in_the_other_byte_order():
    agree(pd.DataFrame(numbers()).astype({"y": ">i4", "p": ">f8"}))


def test_the_largest_unsigned_numbers():
    frame = pd.DataFrame({"k": 1, "y": np.full(9, 2**64 - 1, "u8"), "p": 0})
    check(agree(frame), mae=2.0**64)


@pytest.mark.parametrize(
    "kind", ["Int16", "Float32", "boolean", "int8[pyarrow]", "double[pyarrow]", "polars"]
)
@pytest.mark.parametrize("start", [0, 3, 11])
def test_nulls_in_slices_of_chunks(kind, start):
    if "pyarrow" in kind:
        pytest.importorskip("pyarrow")
    rng = np.random.default_rng(1)
    data = {
        name: np.where(rng.random(300) < 0.2, None, own % (2 if kind == "boolean" else 99)).tolist()
        for name, own in numbers().items()
    }
    if kind == "polars":
        whole = pl.DataFrame(data)
        frame = pl.concat([whole[start:101], whole[:0], whole[5:6], whole[13:]], rechunk=False)
        frame = frame.with_columns(frame["y"].rechunk())
    else:
        whole = pd.DataFrame({name: pd.array(own, dtype=kind) for name, own in data.items()})
        frame = pd.concat([whole[start:101], whole[:0], whole[5:6], whole[13:]])[
            start :: 1 + start // 10
        ]
    agree(frame)


def texts():
    """Of every length up to 100, in pairs that differ in one byte, wherever that is."""
    plain = ["a" * length for length in range(101)]
    return plain + [
        text[:i] + mark + text[i + 1 :]
        for text in plain[::3] + plain[:20]
        for i in range(len(text))
        for mark in "b\0"
    ]


@pytest.mark.parametrize("kind", ["polars", "string", "large_string"])
def test_texts_that_differ_in_one_byte(kind):
    labels = sorted(set(texts()))
    ranks = np.random.default_rng(0).permutation(3 * (len(labels) + 1)) % (len(labels) + 1)
    values = [[*labels, None][rank] for rank in ranks]
    if kind == "polars":
        frame = pl.DataFrame({"k": values, "y": 0, "p": ranks})[1:]
    else:
        pa = pytest.importorskip("pyarrow")
        column = pa.chunked_array([values[:77], values[77:]], getattr(pa, kind)())
        frame = pd.DataFrame({"k": pd.arrays.ArrowExtensionArray(column), "y": 0, "p": ranks})[1:]
    with compiled(first_table_bits=1, compiled_part_rows=500), must_run(keys, "numberer"):
        table = as_lists(fm.regr_eval(frame, "y", "p", "k"))
    assert (table["k"], table["mae"]) == ([*labels, None], list(range(len(labels) + 1)))


def test_long_texts_that_share_a_hash_stay_apart():
    from frame_metrics._engines.compiled import descriptions, hashing

    labels = sorted(set(texts()))[::7]
    frame = pl.DataFrame({"k": labels * 2, "y": 0, "p": list(range(len(labels))) * 2})
    hashing.numberer.kept.cache_clear()
    with compiled(), mock.patch.object(descriptions, "_mix", return_value=hashing.integer(0)):
        table = fm.regr_eval(frame, "y", "p", "k")
    hashing.numberer.kept.cache_clear()
    assert table["mae"].to_list() == list(range(len(labels)))


def fenced(content, at_end):
    """The bytes, right before or after a page that cannot be read."""
    page, pa = mmap.PAGESIZE, pytest.importorskip("pyarrow")
    memory = mmap.mmap(-1, 3 * page)
    start = 2 * page - len(content) if at_end else page
    memory[start : start + len(content)] = content
    address = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    for fence in (address, address + 2 * page):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(fence), ctypes.c_size_t(page), 0) == 0
    return pa.foreign_buffer(address + start, len(content), memory)


@on_linux
@pytest.mark.parametrize("at_end", [True, False])
@pytest.mark.parametrize("as_views", [False, True])
def test_no_byte_beside_a_buffer_is_read(at_end, as_views):
    pa = pytest.importorskip("pyarrow")
    from frame_metrics._groups.memory_layout import arrow_chunks

    for length in range(101):
        plain = pa.array(
            [None, "x" * length, "x" * length], pa.string_view() if as_views else pa.string()
        )
        sizes = [1, 48 if as_views else 16, 2 * length]
        buffers = [
            fenced(own.to_pybytes()[:size], at_end)
            for own, size in zip(plain.buffers(), sizes, strict=False)
        ]
        chunks = arrow_chunks(pa.chunked_array([pa.Array.from_buffers(plain.type, 3, buffers)]))
        assert chunks[0].values == buffers[1].address
        for cached_bytes in (0, 10**9):
            with thresholds(cached_bytes=cached_bytes):
                assert keys._Table().number(chunks).tolist() == [0, 1, 1]
        with thresholds(shortest_run=1):
            assert runs.find_runs(mock.Mock(**{"chunks.return_value": chunks}), "abc").tolist() == [
                0,
                1,
            ]
    bits, values = fenced(b"\x05", at_end), fenced(b"\x05\x01\x03", at_end)
    numbers = pd.arrays.ArrowExtensionArray(pa.Array.from_buffers(pa.int8(), 3, [bits, values]))
    k = np.frombuffer(fenced(b"\0\0\1", at_end), "i1")
    with compiled(cached_bytes=0):
        table = fm.regr_eval(
            pd.DataFrame({"k": k, "y": 0, "p": numbers}, copy=False), "y", "p", "k"
        )
    check(as_lists(table), mae=[5, 3], n_missing=[1, 0])


@on_linux
@pytest.mark.parametrize("at_end", [True, False])
@pytest.mark.parametrize("dtype", ["i1", "f4", "f8"])
def test_the_last_lanes_of_a_block_read_nothing_beyond_it(at_end, dtype):
    pa = pytest.importorskip("pyarrow")
    for rows in range(1, 19):
        p, k = np.arange(1, rows + 1).astype(dtype), np.arange(rows, dtype="i1") % 2
        is_there = p % 3 != 0
        buffers = [np.packbits(is_there, bitorder="little").tobytes(), p.tobytes()]
        kind = pa.from_numpy_dtype(p.dtype)
        arrow = pa.Array.from_buffers(kind, rows, [fenced(own, at_end) for own in buffers])
        values, flags, key = (
            np.frombuffer(fenced(own.tobytes(), at_end), own.dtype) for own in (p, ~is_there, k)
        )
        masked = (pd.arrays.IntegerArray if dtype == "i1" else pd.arrays.FloatingArray)(
            values, flags
        )
        for column in (pd.arrays.ArrowExtensionArray(arrow), masked):
            frame = pd.DataFrame({"k": key, "y": 0, "p": column}, copy=False)
            with compiled(cached_bytes=0):
                table = fm.regr_eval(frame, "y", "p", "k", metrics=["sum_error", "medae"])
                whole = fm.regr_eval(frame, "y", "p", metrics="max_error")
                errors = fm.errors(frame, "y", "p")["error"]
            own = p[is_there & (k == 0)]
            assert (table["sum_error"][0], table["medae"][0]) == (own.sum(), np.median(own))
            assert whole["max_error"][0] == p[is_there].max()
            np.testing.assert_array_equal(errors, np.where(is_there, p, np.nan))


def test_every_loop_compiles_for_arm():
    from llvmlite import binding

    from frame_metrics._engines.compiled import hashing, jit, selection

    frame = pl.DataFrame(numbers()).with_columns(pl.col("k").cast(str), pl.col("p").shift())
    for loops in (kernel.kernel_for, hashing.numberer, selection.selector, runs._run_finder):
        loops.kept.cache_clear()
    with compiled(), mock.patch.object(jit, "_compile", wraps=jit._compile) as spy:
        fm.regr_eval(frame, "y", "p", "k", metrics=METRICS)
        fm.errors(frame, "y", "p")
        runs.find_runs(polars_columns, frame["k"])
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    try:
        machine = binding.Target.from_triple("aarch64-linux-gnu").create_target_machine()
    except RuntimeError:
        pytest.skip("This build of LLVM has no ARM target")
    code = [machine.emit_assembly(binding.parse_assembly(c.args[0])) for c in spy.call_args_list]
    assert len(code) >= 6
    assert any("fadd\tv" in own for own in code)


@pytest.mark.parametrize("cores", [1, 3])
@pytest.mark.parametrize("order", ["shuffled", "rising", "falling", "equal", "two values"])
def test_quantiles_by_selection(cores, order):
    rng = np.random.default_rng(0)
    p = {
        "shuffled": rng.random(3000),
        "rising": np.arange(3000.0),
        "falling": np.arange(3000.0)[::-1],
        "equal": np.ones(3000),
        "two values": rng.integers(0, 2, 3000) * 1.0,
    }[order]
    frame = pd.DataFrame({"k": rng.zipf(1.5, 3000) % 20, "y": 0, "p": p})
    frame.loc[::9, "p"] = np.nan
    shares = (0, 0.1, 0.5, 1)
    with (
        compiled(compiled_part_rows=100),
        on_cores(cores),
    ):
        table = fm.regr_eval(frame, "y", "p", "k", metrics=list(map(fm.error_quantile, shares)))
    for share in shares:
        by_group = frame.dropna().groupby("k")["p"]
        expected = by_group.agg(
            lambda x, q=share: np.quantile(x, q, method="averaged_inverted_cdf")
        )
        assert table[f"error_quantile_{share}"].dropna().tolist() == expected.tolist()


@pytest.mark.parametrize("rows", [0, 1, 300])
@pytest.mark.parametrize("by", [None, "k", ["k", fm.bins("y", 3)]])
def test_a_scan_in_batches_gives_the_table_of_the_whole(tmp_path, rows, by):
    frame = pl.DataFrame(numbers()).with_columns(pl.col("k").cast(str).shift()).head(rows)
    frame.write_parquet(tmp_path / "rows.parquet")
    options = {"metrics": ["mae", "max_error", "r2", "rae"], "totals": True}
    with compiled(batch_rows=16):
        table = fm.regr_eval(pl.scan_parquet(tmp_path / "rows.parquet"), "y", "p", by, **options)
        check_same(
            as_lists(table.collect()), as_lists(fm.regr_eval(frame, "y", "p", by, **options))
        )


def test_the_table_grows_in_the_middle_of_a_block():
    rng = np.random.default_rng(0)
    codes = np.concatenate([rng.integers(0, 3, 5000), rng.integers(0, 20_000, 45_000)])
    frame = pd.DataFrame({"k": codes * (10**12 + 1) - codes % 7, "y": 0, "p": codes})
    with (
        compiled(first_table_bits=3, compiled_part_rows=10_000),
        mock.patch.object(
            keys._Table, "_grow", autospec=True, side_effect=keys._Table._grow
        ) as grow,
    ):
        table = fm.regr_eval(frame, "y", "p", "k")
    assert grow.call_count > 3
    assert table["mae"].tolist() == (table["k"] // 10**12).tolist() == np.unique(codes).tolist()


def on_cores(cores):
    return mock.patch.object(threads, "usable_cores", return_value=cores)


@pytest.mark.parametrize("cores", [1, 5])
@pytest.mark.parametrize("order", ["shuffled", "in runs", "no key"])
def test_counts_beyond_their_packed_bits(cores, order):
    rows = 1_500_003
    k = np.arange(rows) % 2 if order == "shuffled" else np.arange(rows) * 2 // rows
    y, p = (np.arange(rows) % 3 == 0) * 1.0, np.where(np.arange(rows) % 5 < 2, np.nan, 3)
    by = None if order == "no key" else "k"
    with compiled(), on_cores(cores):
        table = fm.regr_eval(
            pd.DataFrame({"k": k, "y": y, "p": p}), "y", "p", by, metrics=["sum_error", "max_error"]
        )
    k, known = k if by else 0 * k, ~np.isnan(p)
    check(
        as_lists(table),
        n=np.bincount(k, known).tolist(),
        n_missing=np.bincount(k, ~known).tolist(),
        n_zero=np.bincount(k, known & (y == 0)).tolist(),
        sum_error=np.bincount(k[known], (p - y)[known]).tolist(),
        max_error=[3] * len(table),
    )


@pytest.mark.parametrize(
    ("dtype", "odd"),
    [("i1", -128), ("u1", 255), ("i8", -1), ("i8", 9000), ("i8", -(2**63)), ("u8", 2**64 - 1)],
)
@pytest.mark.parametrize("order", ["shuffled", "in runs"])
@pytest.mark.parametrize("by", ["k", ["j", "k"], ["k", "j"]])
def test_a_key_outside_the_range_of_the_sample(dtype, odd, order, by):
    rows = np.arange(20_000)
    j, k = (rows % 3, rows % 7) if order == "shuffled" else (rows // 9000, rows // 20 % 7)
    k = k.astype(dtype)
    k[12_345] = odd
    frame = pd.DataFrame({"j": j, "k": k, "y": 0, "p": rows})
    with (
        compiled(probe_rows=32, compiled_part_rows=5000),
        mock.patch.object(
            MemoryEngine, "forget", autospec=True, side_effect=MemoryEngine.forget
        ) as forget,
    ):
        table = fm.regr_eval(frame, "y", "p", by, metrics=["mae", "medae"])
    assert forget.called
    expected = frame.groupby(by)["p"].agg(["mean", "median"]).reset_index()
    assert table["k"].tolist() == expected["k"].tolist()
    check(as_lists(table), mae=expected["mean"].tolist(), medae=expected["median"].tolist())


@pytest.mark.parametrize("unit", ["s", "ns"])
@pytest.mark.parametrize("off_grid", ["0s", "1s", "12h", "-40000D"])
@pytest.mark.parametrize("order", ["shuffled", "in runs"])
def test_dates_on_a_grid_are_their_own_ids(unit, off_grid, order):
    rows = np.arange(20_000)
    days = rows % 50 if order == "shuffled" else rows // 20 % 50
    k = pd.Series(pd.Timestamp("1969-12-20") + pd.to_timedelta(days, "D")).dt.as_unit(unit)
    k[12_345] += pd.Timedelta(off_grid)
    frame = pd.DataFrame({"k": k, "y": 0, "p": rows})
    with compiled(probe_rows=32), mock.patch.object(keys, "numberer", wraps=keys.numberer) as spy:
        table = fm.regr_eval(frame, "y", "p", "k")
    expected = frame.groupby("k", as_index=False).agg(mae=("p", "mean"))
    pd.testing.assert_frame_equal(table[["k", "mae"]], expected)
    assert spy.called == (off_grid != "0s")


def test_integer_keys_take_no_pass_of_their_own():
    k = np.random.default_rng(0).geometric(0.01, 200_000)
    parts = [pl.DataFrame({"k": own, "y": 0, "p": own}) for own in np.array_split(k, 7)]
    with mock.patch.object(integers, "_ends", side_effect=AssertionError):
        table = fm.regr_eval(pl.concat(parts, rechunk=False), "y", "p", "k")
    assert table["k"].to_list() == table["mae"].to_list() == np.unique(k).tolist()


def test_chunks_read_as_one_array():
    whole = np.arange(9)
    chunked = ChunkedArray(np.split(whole, [1, 4, 5]))
    for rows in (slice(a, b) for a in range(10) for b in range(a, 11)):
        assert chunked[rows].tolist() == whole[rows].tolist()
    assert chunked[np.array([8, 0, 4])].tolist() == [8, 0, 4]


@pytest.mark.parametrize("form", ["{}", "a rather long text, number {}"])
def test_threads_share_one_table_as_it_grows(form):
    codes = np.random.default_rng(0).integers(0, 30_000, 20_000)
    codes = np.tile(codes, 8)  # The threads meet each new key at the same time.
    frame = pl.DataFrame({"k": [form.format(code) for code in codes], "y": 0, "p": codes})
    with compiled(first_table_bits=1, compiled_part_rows=10_000), on_cores(8):
        table = fm.regr_eval(frame, "y", "p", "k")
    expected = frame.group_by("k").agg(pl.len(), pl.col("p").first()).sort("k")
    assert table.select("k", "n", "mae").rows() == expected.rows()


@pytest.mark.parametrize("cores", [1, 3, 7])
@pytest.mark.parametrize("host", ["pandas", "polars"])
def test_runs_start_where_the_key_changes(cores, host):
    pytest.importorskip("pyarrow")
    labels = [None, *texts()[:40], None, *dict.fromkeys(texts()[-60:])]
    lengths = np.random.default_rng(0).integers(1, 40, len(labels))
    whole = pl.Series(labels).gather(np.arange(len(labels)).repeat(lengths))
    column = pl.concat([whole[:77], whole[77:900], whole[900:]], rechunk=False)
    if host == "pandas":
        column = column.to_pandas(use_pyarrow_extension_array=True).array
    backend = pandas_columns if host == "pandas" else polars_columns
    with compiled(compiled_part_rows=50, shortest_chunk=1, shortest_run=4), on_cores(cores):
        assert runs.find_runs(backend, column).tolist() == (lengths.cumsum() - lengths).tolist()
        with thresholds(shortest_run=40):
            assert runs.find_runs(backend, column) is None


def test_a_loop_is_compiled_once_for_all_threads():
    frame = large()
    kernel.kernel_for.kept.cache_clear()
    with on_cores(4):
        fm.regr_eval(frame, "y", "p", "k")
    assert kernel.kernel_for.kept.cache_info().misses == 1


def test_many_models_and_parameters_reuse_their_loops():
    frame = pd.DataFrame(numbers()).assign(**{f"m{i}": np.arange(300.0) + i for i in range(30)})
    kernel.kernel_for.kept.cache_clear()
    with compiled():
        for q in (0.1, 0.2, 0.3):
            fm.regr_eval(
                frame, "y", [f"m{i}" for i in range(30)], "k", metrics=["mae", fm.pinball(q)]
            )
    assert kernel.kernel_for.kept.cache_info().misses == 1


def large():
    rng = np.random.default_rng(0)
    return pl.DataFrame(
        {"k": rng.integers(0, 50, 600_000).astype(str), "y": rng.random(600_000), "p": 0.1}
    )


def scores():
    return fm.regr_eval(large(), "y", "p", "k").rows()


@pytest.mark.parametrize("cores", [1, 3, 16])
def test_any_number_of_cores(cores, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)  # Starting Dask's workers sets it to 1.
    expected = as_lists(fm.regr_eval(large(), "y", "p", "k"))
    with (
        mock.patch("os.process_cpu_count", return_value=cores),
        thresholds(compiled_part_rows=10_000),
    ):
        assert len(threads.in_parts(10**6, lambda part: part, 99, 1)) == cores
        check_same(as_lists(fm.regr_eval(large(), "y", "p", "k")), expected, rel=1e-12)


def test_the_same_digits_from_several_threads():
    kernel.kernel_for.kept.cache_clear()
    with ThreadPoolExecutor(4) as pool:
        tables = [pool.submit(scores) for _ in range(4)]
    assert [table.result() for table in tables] == [scores()] * 4


def in_pandas(metric):
    frame = pd.DataFrame({"k": np.arange(400_000) % 2 * 10**12, "y": 1.0, "p": 3.0})
    return fm.regr_eval(frame, "y", "p", "k", metrics=metric)[metric].tolist()


def test_the_environment_caps_threads_and_turns_the_compiler_off(monkeypatch):
    monkeypatch.setenv("FRAME_METRICS_THREADS", "1")
    with (
        mock.patch.object(threads, "hand_over", side_effect=AssertionError),
        must_use("compiled"),
    ):
        assert in_pandas("mae") == [2, 2]
    monkeypatch.setenv("FRAME_METRICS_COMPILE", "0")
    with must_use("numpy"):
        assert in_pandas("mae") == [2, 2]
    monkeypatch.setenv("FRAME_METRICS_THREADS", "many")
    with pytest.raises(ValueError, match="FRAME_METRICS_THREADS must be a whole number"):
        threads.usable_cores()


def test_where_generated_code_cannot_run():
    choice._obstacle_to_compiling.cache_clear()
    with mock.patch("llvmlite.binding.check_jit_execution", side_effect=OSError), must_use("numpy"):
        assert in_pandas("mae") == [2, 2]
    choice._obstacle_to_compiling.cache_clear()


@pytest.mark.parametrize("step", ["parse_assembly", "create_mcjit_compiler"])
def test_a_failed_compile_leaves_the_work_to_numpy(step, caplog):
    kernel.kernel_for.kept.cache_clear()
    keys.numberer.kept.cache_clear()
    with mock.patch(f"llvmlite.binding.{step}", side_effect=RuntimeError("no such type")):
        assert in_pandas("mae") == [2, 2]
    assert "did not compile. RuntimeError: no such type" in caplog.text


def test_loops_compile_without_typed_pointers():
    printed = in_child(
        """
        import logging, sys
        logging.basicConfig(level="WARNING", stream=sys.stdout)
        frame = pd.DataFrame({"k": np.arange(90_000) * 10**12, "y": 1.0, "p": 3.0})
        print(fm.regr_eval(frame, "y", "p", "k")["mae"].mean())
        """,
        LLVMLITE_ENABLE_IR_LAYER_TYPED_POINTERS="0",
    )
    assert printed == "2.0"


@pytest.mark.parametrize("shortest_chunk", [1, 10**6])
def test_chunks_with_and_without_nulls_share_their_loops(shortest_chunk):
    rng, models = np.random.default_rng(0), list("abcdef")
    parts = [
        pl.DataFrame(numbers(50)).with_columns(
            pl.Series(name, np.where(rng.random(50) < 0.01, np.nan, 1), nan_to_null=True)
            for name in models
        )
        for _ in range(40)
    ]
    frame, options = pl.concat(parts, rechunk=False), {"by": "k", "missing": "common"}
    expected = as_lists(fm.regr_eval(frame, "y", models, **options))
    kernel.kernel_for.kept.cache_clear()
    with compiled(shortest_chunk=shortest_chunk):
        check_same(as_lists(fm.regr_eval(frame, "y", models, **options)), expected)
    assert kernel.kernel_for.kept.cache_info().misses <= 3
