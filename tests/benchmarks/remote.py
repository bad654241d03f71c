"""A Parquet data set through each engine, beside a query written by hand for that engine."""

import os
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import duckdb
import polars as pl
import rivals
from frames import Shape
from measuring import header, peak_memory, race, row

import frame_metrics as fm

# The same table as ours: counts, and NaN read as missing.
SAME_TABLE = """
SELECT k, count(e) n, count(*) - count(e) n_missing, count(CASE WHEN y = 0 THEN e END) n_zero,
    avg(abs(e)) p0_mae, avg(e * e) p0_mse, sqrt(avg(e * e)) p0_rmse,
    avg(abs(e / nullif(y, 0))) p0_mape
FROM (SELECT k, y, CASE WHEN NOT (isnan(y) OR isnan(p0)) THEN p0 - y END e FROM {})
GROUP BY k ORDER BY k
"""


def _polars(folder):
    scan, y = pl.scan_parquet(folder), pl.col("y")
    error = (pl.col("p0") - y).fill_nan(None)
    same = scan.select("k", e=error, zero=y == 0, r=pl.when(y != 0).then((error / y).abs()))
    same = same.group_by("k").agg(
        n=pl.col("e").count(), n_missing=pl.col("e").null_count(),
        n_zero=(pl.col("zero") & pl.col("e").is_not_null()).sum(),
        p0_mae=pl.col("e").abs().mean(), p0_mse=(pl.col("e") ** 2).mean(),
        p0_mape=pl.col("r").mean(),
    )  # fmt: skip
    return {
        "ours": lambda: scan.metrics.regr_eval("y", ["p0"], "k").collect(),
        "same": lambda: same.with_columns(p0_rmse=pl.col("p0_mse").sqrt()).sort("k").collect(),
        "bare": lambda: rivals.polars_query(scan, ["k"], ["p0"]).collect(),
    }


def _duckdb(folder):
    files = f"'{folder}/*.parquet'"
    return {
        "ours": lambda: fm.regr_eval(duckdb.sql(f"FROM {files}"), "y", ["p0"], "k"),
        "same": lambda: duckdb.sql(SAME_TABLE.format(files)).df(),
        "bare": lambda: duckdb.sql(rivals.sql(["k"], ["p0"], files)).df(),
    }


def _dask(folder):
    import dask.dataframe as dd

    frame = dd.read_parquet(folder)
    error = frame["p0"] - frame["y"]
    relative = (error / frame["y"].where(frame["y"] != 0)).abs()
    terms = frame[["k"]].assign(p0_mae=error.abs(), p0_mse=error * error, p0_mape=relative)
    counted = terms.assign(
        n=error.notnull(), n_missing=error.isna(), n_zero=error.notnull() & (frame["y"] == 0)
    )
    means = dict.fromkeys(["p0_mae", "p0_mse", "p0_mape"], "mean")

    def finish(table):
        return table.compute().sort_index().assign(p0_rmse=lambda t: t["p0_mse"] ** 0.5)

    return {
        "ours": lambda: fm.regr_eval(frame, "y", ["p0"], "k"),
        "same": lambda: finish(
            counted.groupby("k").agg(means | dict.fromkeys(["n", "n_missing", "n_zero"], "sum"))
        ),
        "bare": lambda: finish(terms.groupby("k").mean()),
    }


def spark_session():
    from pyspark.sql import SparkSession

    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    options = {
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": "2",
    }
    return SparkSession.builder.master("local[2]").config(map=options).getOrCreate()


def _spark(folder):
    spark = spark_session()
    frame = spark.read.parquet(folder)
    return {
        "ours": lambda: fm.regr_eval(frame, "y", ["p0"], "k"),
        "same": lambda: spark.sql(SAME_TABLE.format("{rows}"), rows=frame).toArrow().to_pandas(),
        "bare": lambda: (
            spark.sql(rivals.sql(["k"], ["p0"], "{rows}"), rows=frame).toArrow().to_pandas()
        ),
    }


def _scan(folder):
    return _polars(folder)["ours"]


def engines(most_rows):
    from distributed import Client

    shape = Shape(min(most_rows, 1e7), 1e4, unused=1)
    with tempfile.TemporaryDirectory() as folder:
        first = Path(folder, "0.parquet")
        shape.polars().write_parquet(first)
        for copy in range(1, 4):
            os.link(first, Path(folder, f"{copy}.parquet"))
        header(
            "engine",
            f"ours on {4 * shape.rows:.0e} rows, ms",
            "ratio, same table",
            "ratio, four means alone",
        )

        def compare(name, contenders):
            times, answers = race(contenders)
            rivals.check_answers(answers, shape)
            row(name, times["ours"], times["same"] / times["ours"], times["bare"] / times["ours"])

        compare("polars scan", _polars(folder))
        with tempfile.TemporaryDirectory() as other:
            path = Path(other, "texts.parquet")
            pl.concat([replace(shape, key="string").polars()] * 4).write_parquet(path)
            compare("polars scan, text keys", _polars(path))
        compare("DuckDB", _duckdb(folder))
        with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None):
            compare("Dask", _dask(folder))
        if shutil.which("java"):
            compare("Spark", _spark(folder))
        for copy in range(4, 30):
            os.link(first, Path(folder, f"{copy}.parquet"))
        peak = peak_memory(_scan, folder, beyond_input=False)
        print(
            f"\nA process that scans {30 * shape.rows:.0e} rows in polars peaks at {peak:.0f} MB."
        )
