import gc
import importlib
import inspect
import pickle
import subprocess
import sys
import weakref

import pandas as pd
import polars as pl
import pytest
from backends import as_lists, check

import frame_metrics as fm

DATA = {"y": [1, 2], "p": [2, 2]}


def test_methods_show_the_functions_signature_and_text(local):
    accessor = local.frame(DATA).metrics
    for name in (name for name in dir(accessor) if not name.startswith("_")):
        method, function = getattr(accessor, name), getattr(fm, name)
        assert (
            list(inspect.signature(method).parameters)
            == list(inspect.signature(function).parameters)[1:]
        )
        assert method.__doc__ == function.__doc__
    check(as_lists(accessor.regr_eval("y", "p")), mae=0.5)


def test_a_frame_is_freed_without_the_garbage_collector(eager):
    frame = eager.frame(DATA)
    alive = weakref.ref(frame)
    gc.disable()
    try:
        frame.metrics.regr_eval("y", "p", by="y", metrics=["mae", "medae", "r2"], totals=True)
        del frame
        assert alive() is None
    finally:
        gc.enable()


def test_a_column_named_metrics_is_never_quietly_hidden():
    frame = pd.DataFrame(DATA | {"metrics": ["x", "z"]})
    for use in (lambda m: m == "x", lambda m: m != "x", lambda m: m[0], list, lambda m: m.str):
        with pytest.raises((TypeError, AttributeError), match=r'use df\["metrics"\]'):
            use(frame.metrics)
    with pytest.raises(TypeError, match=r'use df\["metrics"\]'):
        frame.metrics = ["a", "b"]
    check(as_lists(frame.metrics.regr_eval("y", "p", by="metrics")), metrics=["x", "z"])


def test_reloading_is_quiet_and_replacing_another_accessor_is_not():
    fm._accessor.register(pd.DataFrame)
    with pytest.warns(UserWarning, match="replaces Host.metrics"):
        fm._accessor.register(type("Host", (), {"metrics": len}))


def test_a_lazy_frame_runs_nothing_until_collected():
    runs = []

    def note(batch):
        runs.append(batch.height)
        return batch

    table = pl.LazyFrame(DATA).map_batches(note).metrics.regr_eval("y", "p", totals=True)
    assert table.collect_schema()["mae"] == pl.Float64
    assert table.collect_schema()["n"] == pl.Int64
    assert not runs
    assert table.filter(pl.col("n") > 0).select("mae").collect().item() == 0.5
    assert runs == [2]


def test_a_scan_reads_only_the_columns_it_needs():
    asked = []

    def source(columns, predicate, rows, batch_size):
        asked.append(sorted(columns))
        yield pl.DataFrame(DATA | {"unused": [0, 0]}).select(columns)

    schema = dict.fromkeys(["y", "p", "unused"], pl.Int64)
    scan = pl.io.plugins.register_io_source(source, schema=schema)
    check(as_lists(scan.metrics.regr_eval("y", "p")), mae=0.5)
    assert asked == [["p", "y"]]


def test_importing_loads_no_extra():
    extras = {"dask", "duckdb", "pyspark", "scipy", "altair", "llvmlite"}
    code = f"import sys, frame_metrics; print(sorted({extras} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_dask_accessor(dask):
    import dask.dataframe as dd

    importlib.import_module("frame_metrics.dask")
    frame = pd.DataFrame({"k": [1, 2] * 20, "y": range(40), "p": 0})
    table = dd.from_pandas(frame, npartitions=40).metrics.regr_eval("y", "p", "k")
    pd.testing.assert_frame_equal(table, frame.metrics.regr_eval("y", "p", "k"))


def test_only_public_names_show():
    def public(thing):
        return {name for name in dir(thing) if not name.startswith("_")}

    assert public(fm) - {"dask"} == set(fm.__all__)
    assert public(fm.ops) == set(fm.ops.__all__)
    assert not public(fm.History(pd.DataFrame(DATA)))
    assert public(fm.huber(1)) == {
        *inspect.signature(fm.Metric).parameters,
        "needs_history",
        "zero_rule",
    }


def test_what_a_worker_is_sent_can_be_pickled(eager):
    frame = eager.frame(DATA | {"t": [1, 2]})
    history = fm.History(frame, time="t", season=1, in_sample=True)
    options = {"metrics": ["mase", fm.huber(1), fm.Metric("over", lambda y, p: fm.ops.mean(p > y))]}
    options |= {"history": history, "by": fm.bins("t", [1])}
    expected = as_lists(frame.metrics.regr_eval("y", "p", **options))
    method, options = pickle.loads(pickle.dumps((frame.metrics.regr_eval, options)))
    assert as_lists(method("y", "p", **options)) == expected
    check(expected, mase=[1, 0], over=[1, 0])


def test_arguments_are_read_at_the_call():
    frame = pl.LazyFrame({"a": [1, 1], "b": [1, 2], "y": [1, 3], "p": [2, 2]})
    keys, models = ["a"], ["p"]
    table = fm.regr_eval(frame, "y", models, sum_to=keys)
    keys.append("b")
    models.append("b")
    check(as_lists(table), n=1, mae=0)
