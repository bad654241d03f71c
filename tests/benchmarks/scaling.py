"""What ten times the rows, models, quantiles, partitions or segments cost, and Ctrl-C."""

import shutil
import signal
import tempfile
import threading
import time
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import remote
from frames import Shape
from measuring import header, race, row

import frame_metrics as fm


def _openers():
    import dask.dataframe as dd

    openers = {
        "pandas": pd.read_parquet,
        "polars": pl.read_parquet,
        "polars scan": pl.scan_parquet,
        "DuckDB": duckdb.read_parquet,
        "Dask": dd.read_parquet,
    }
    if shutil.which("java"):
        openers["Spark"] = remote.spark_session().read.parquet
    return openers


def _collected(call, *args, **options):
    table = call(*args, **options)
    return table.collect() if isinstance(table, pl.LazyFrame) else table


def _step(job, prepare, size):
    times, _ = race({1: prepare(size), 10: prepare(10 * size)}, seconds=0)
    row(job, f"{size:,}", times[1], times[10], times[10] / times[1])


def _by_rows(host, key, rows):
    return partial(fm.regr_eval, Shape(rows, 1e4, key).frame(host), "y", "p0", "k")


def _by_models(call, frame, models, **options):
    predicted = [f"p{i}" for i in range(models)]
    return partial(_collected, call, frame, "y", predicted, "k", **options)


def _by_quantiles(frame, count):
    quantiles = {(i + 1) / (count + 1): f"p{i}" for i in range(count)}
    return partial(_collected, fm.quantile_eval, frame, "y", quantiles, "k")


def _by_partitions(count):
    import dask.dataframe as dd

    frame = dd.from_pandas(Shape(1e6, 2.6e5).frame("pandas"), npartitions=count)
    return partial(fm.regr_eval, frame, "y", "p0", "k", metrics="r2")


def _by_stores(stores):
    """Each store of a bad region is a finding too, until its region explains it."""
    store = np.arange(100 * stores) % stores
    errors = np.random.default_rng(0).normal(size=len(store)) * np.where(store % 20 < 2, 3, 1)
    frame = pd.DataFrame({"region": store % 20, "store": store, "y": 0.0, "p": errors})
    return partial(
        fm.worst_segments, frame, "y", "p", ["region", "store"], bins=None, cluster=False
    )


def _seconds_to_stop(rows):
    frame, sent = Shape(rows, 1e3).frame("pandas"), []
    metrics = [fm.tweedie(1 + i / 100) for i in range(1, 100)]

    def interrupt():
        sent.append(time.perf_counter())
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    threading.Timer(1, interrupt).start()
    try:
        while True:
            fm.regr_eval(frame, "y", "p0", "k", metrics=metrics)
    except KeyboardInterrupt:
        return time.perf_counter() - sent[0]


def growth(most_rows):
    header("what grows", "from", "ms", "at ten times, ms", "factor")
    for host in ("pandas", "polars"):
        for key in ("int", "string"):
            _step(f"{host}: rows, {key} keys", partial(_by_rows, host, key), int(most_rows) // 10)
    shape, tested = Shape(2e3, 1e1, models=100, missing=0.001), {"cluster": False}
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder, "models.parquet"))
        shape.polars().write_parquet(path)
        against_baseline = []
        for engine, read in _openers().items():
            frame = read(path)
            common = partial(_by_models, fm.regr_eval, frame, missing="common")
            compare = partial(_by_models, fm.compare, frame, **tested)
            _step(f"{engine}: models, on common rows", common, 10)
            _step(f"{engine}: models in `compare`", compare, 10)
            _step(f"{engine}: quantiles", partial(_by_quantiles, frame), 9)
            times, _ = race({0: compare(100), 1: compare(100, baseline="p0")}, seconds=0)
            against_baseline.append(f"{times[0] / times[1]:.1f} on {engine}")
    _step("Dask: partitions, r2 in 260,000 groups", _by_partitions, 4)
    _step("stores in `worst_segments`, 100 rows each", _by_stores, 3000)
    print(
        f"\n`compare` on 100 models, over its time with a baseline: {', '.join(against_baseline)}."
    )
    print(f"\nCtrl-C returns in {_seconds_to_stop(min(most_rows, 3e6)):.2f} s.")
