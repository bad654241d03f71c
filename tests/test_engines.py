"""The engines' own edges: settings, sessions, types, and what a call leaves behind."""

import datetime as dt
import logging
import os
import signal
import threading
import tomllib
from decimal import Decimal
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import polars as pl
import pytest
from backends import (
    PANDAS,
    Backend,
    as_lists,
    check,
    check_same,
    close,
    must_run,
    must_use,
    thresholds,
)

import frame_metrics as fm
from frame_metrics import _checks
from frame_metrics._backends.opening import open_frame
from frame_metrics._engines import passes
from frame_metrics._formulas import statistics as stat
from frame_metrics._formulas.operations import LOGIC, ON_ROWS, REDUCED_BY_ENGINES, UFUNCS, Op
from frame_metrics._formulas.terms import ONE, TRUE, apply, node, number, where
from frame_metrics._groups import threads


def test_every_engine_covers_every_operation(backend):
    a, b = np.array([[-3, 0, 0.5, 2, 400, 7, np.inf], [2, 0, -1, 2, 0, 0.5, 1]])
    frame = open_frame(backend.frame({"row": range(len(a)), "a": a, "b": b}))
    x, y = frame.number("", "a"), frame.number("", "b")
    cases = {
        Op.WHERE: (where(x < y, x, y), np.where(a < b, a, b)),
        Op.BIN: (node(Op.BIN, x, value=(0.0, 2.0)), [0, 0, 1, 1, 2, 2, 2]),
        Op.MONTH: (node(Op.MONTH, apply(Op.FLOOR, x)), [-1, 0, 0, 0, 13, 0, np.nan]),
    }
    for op, ufunc in UFUNCS.items():
        terms, arrays = ((x < y, x > 0), (a < b, a > 0)) if op in LOGIC else ((x, y), (a, b))
        with np.errstate(all="ignore"):
            cases[op] = apply(op, *terms[: ufunc.nin]), ufunc(*arrays[: ufunc.nin])
    assert set(cases) == ON_ROWS
    keys, sums = (
        frame.keys("", "row"),
        [stat.sum_of(number(term), TRUE) for term, _ in cases.values()],
    )
    reductions = [
        stat.count(x > 0, TRUE),
        stat.sum_of(y, TRUE),
        stat.max_of(y, TRUE),
        stat.quantile(y, 0.5, ONE, TRUE),
    ]
    assert {statistic.op for statistic in reductions} == REDUCED_BY_ENGINES
    with np.errstate(all="ignore"), thresholds(compiled_rows=0 if backend.is_compiled else 99):
        rows = frame.rows()
        cells, whole = rows.reduce(keys, sums), passes.reduce(rows, (), reductions)
    for (op, (_, expected)), total in zip(cases.items(), sums, strict=True):
        np.testing.assert_allclose(cells[total], np.asarray(expected, float), 1e-12, err_msg=op)
    assert [whole[statistic][0] for statistic in reductions] == [5, 4.5, 2, 0.5]


def test_the_choice_of_engine_is_logged(caplog):
    frame = pl.DataFrame({"y": [1]})
    with caplog.at_level(logging.DEBUG, "frame_metrics"):
        for own in (frame, frame.lazy(), frame.lazy().filter(pl.col("y") > 0)):
            as_lists(fm.regr_eval(own, "y", "y"))
    assert caplog.messages == [
        *["Using the numpy engine, as the rows are few."] * 2,
        "Using the polars engine, as the rows are not in memory.",
    ]


def test_the_lazy_backend_runs_as_a_query():
    with must_use("polars"):
        check(Backend("lazy").eval({"y": [1], "p": [3]}), mae=2)


@pytest.mark.parametrize("name", ["dask", "spark"])
@pytest.mark.parametrize("weights", [None, "w"])
def test_a_quantile_of_all_rows_needs_no_sort(request, name, weights):
    rng = np.random.default_rng(0)
    p = np.concatenate(
        [rng.lognormal(0, 20, 300), 1 + 1e-15 * np.arange(150), [0] * 48, [np.inf] * 2]
    )
    data = {"y": np.zeros(500), "p": p, "w": rng.integers(0, 3, 500)}
    options = {
        "metrics": [fm.error_quantile(q) for q in (0, 0.05, 0.5, 0.9, 1)],
        "weights": weights,
    }
    with must_run(passes, "quantiles_of_all_rows"):
        table = Backend(name, request.getfixturevalue(name)).eval(data, **options)
    assert table == PANDAS.eval(data, **options)


def test_many_models_share_one_condition(other):
    rng = np.random.default_rng(0)
    models = {f"m{i}": np.where(rng.random(50) < 0.01, np.nan, rng.random(50)) for i in range(150)}
    data, options = {"y": rng.random(50), **models}, {"missing": "common", "metrics": "mae"}
    table = other.eval(data, "y", list(models), **options)
    kept = ~np.isnan(list(models.values())).any(axis=0)
    check(table, mae=[np.abs(p - data["y"])[kept].mean() for p in models.values()])


def test_the_floors_are_those_of_the_extras():
    extras = tomllib.loads(Path(__file__).parents[1].joinpath("pyproject.toml").read_text("utf-8"))
    for extra, floors in _checks.EXTRAS.items():
        declared = [
            own.replace("[dataframe]", "")
            for own in extras["project"]["optional-dependencies"][extra]
        ]
        assert declared == [f"{package}>={version}" for package, version in floors.items()]


def test_a_host_below_its_floor_is_refused(duckdb):
    with (
        mock.patch.object(_checks, "installed_version", return_value="1.4.2"),
        pytest.raises(ImportError, match=r"duckdb 2 or later \(you have 1.4.2\).*\[duckdb\]"),
    ):
        fm.regr_eval(duckdb.sql("SELECT 1 AS y"), "y", "y")


def test_an_interrupt_stops_the_other_threads():
    has_started, blocks_done = threading.Event(), []

    def work(part):
        if not part.start:
            has_started.wait(10)
            os.kill(os.getpid(), signal.SIGINT)
            threading.Event().wait(10)
        has_started.set()
        for _ in threads.blocks(part.stop, part.start):
            blocks_done.append(threading.Event().wait(0.01))

    with (
        thresholds(block_rows=1, part_rows=1),
        mock.patch.object(threads, "usable_cores", return_value=2),
        pytest.raises(KeyboardInterrupt),
    ):
        threads.in_parts(2000, work)
    assert len(blocks_done) < 1000


@pytest.fixture
def connection():
    with pytest.importorskip("duckdb").connect() as connection:
        yield connection


@pytest.mark.parametrize(
    "setting",
    [
        "default_order = 'desc'", "default_null_order = 'nulls_first'", "integer_division = true",
        "enable_external_access = false", "python_enable_replacements = false",
        "ieee_floating_point_ops = false", "arrow_lossless_conversion = true",
        "arrow_large_buffer_size = true", "preserve_insertion_order = false",
    ],
)  # fmt: skip
def test_duckdbs_settings_change_nothing(connection, setting):
    data = {
        "k": list("aaabbb"),
        "f": [True] * 6,
        "y": [1, 2, 6, 0, 5, 9],
        "p": [2, 7, 15, 1, 3, None],
    }
    connection.from_arrow(pl.DataFrame(data).to_arrow()).create("t")
    connection.sql(f"SET {setting}")
    options = {"by": ["k", "f"], "metrics": ["medae", "r2", "mape", "rmsle"], "zeros": "propagate"}
    check_same(
        as_lists(fm.regr_eval(connection.table("t"), "y", "p", **options)),
        PANDAS.eval(data, **options),
    )
    assert connection.sql("FROM duckdb_views() WHERE NOT internal").fetchall() == []


@pytest.fixture(params=["duckdb", "spark"])
def collated(request):
    engine = request.getfixturevalue(request.param)
    collation = {"duckdb": "NOCASE", "spark": "UTF8_LCASE"}[request.param]
    rows = "VALUES ('north', 1, 0, 1), ('NORTH', 2, 2, 5), ('south', 3, 0, 5)"
    return engine.sql(
        f"SELECT k COLLATE {collation} AS k, id, y, p FROM ({rows}) AS t(k, id, y, p)"
    )


@pytest.mark.parametrize(
    "options",
    [{}, {"totals": [["id"]]}, {"average_over": "id"}, {"ci": 0.9, "cluster": "id"}],
    ids=str,
)
def test_collated_keys_are_one_group(collated, options):
    table = as_lists(fm.regr_eval(collated, "y", "p", "k", metrics=["mae", "r2"], **options))
    assert (table["k"][:2], table["mae"][:2]) == (["NORTH", "south"], [2, 5])
    assert table["r2"][0] == (None if "average_over" in options else close(-4))


@pytest.mark.parametrize("key", ["'101'::BIT", "'01:00+01'::TIMETZ", "1::BIGNUM"])
def test_duckdb_keys_that_cannot_reach_pandas_are_refused(duckdb, key):
    with pytest.raises(TypeError, match="Cannot group by 'k': it holds (BIT|TIME WITH|BIGNUM)"):
        fm.regr_eval(duckdb.sql(f"SELECT {key} AS k, 1 AS y"), "y", "y", "k")


@pytest.mark.parametrize(
    ("key", "labels"),
    [
        ("(9007199254740992 + i)::UHUGEINT", [Decimal(2**53), Decimal(2**53 + 1)]),
        ("INTERVAL (9 + i) DAY", [dt.timedelta(9), dt.timedelta(10)]),
        ("('x' || i)::ENUM('x0', 'x1')", ["x0", "x1"]),
        (
            "('00000000-0000-0000-0000-00000000000' || i)::UUID",
            [f"00000000-0000-0000-0000-00000000000{i}" for i in (0, 1)],
        ),
        ("TIME '01:00' + INTERVAL (i) SECOND", [dt.time(1), dt.time(1, 0, 1)]),
    ],
)
def test_duckdbs_own_types_as_keys(duckdb, key, labels):
    rows = duckdb.sql(f"SELECT {key} AS k, y, y + 1 + i AS p FROM range(2) a(i), range(2) b(y)")
    check(as_lists(fm.regr_eval(rows, "y", "p", "k", metrics="r2")), k=labels, r2=[-3, -15])


def test_a_spark_frame_stays_cached(spark):
    from pyspark.sql.functions import rand

    frame = spark.range(100).selectExpr("id % 2 AS k", "id AS y").withColumn("p", rand()).persist()
    try:
        first, second = (
            fm.regr_eval(frame, "y", "p", "k", metrics=["r2", "medae"]) for _ in range(2)
        )
        check_same(as_lists(first), as_lists(second))
        assert frame.storageLevel.useMemory
        assert spark.catalog.listTables() == []
    finally:
        frame.unpersist()


@pytest.fixture
def in_tokyo(spark):
    before = spark.conf.get("spark.sql.session.timeZone")
    spark.conf.set("spark.sql.session.timeZone", "Asia/Tokyo")
    yield spark.sql(
        "SELECT make_timestamp(2020, id + 1, 1, 0, 0, 0) AS t, id * id AS y, 0 AS p FROM range(4)"
    )
    spark.conf.set("spark.sql.session.timeZone", before)


def test_spark_times_are_on_the_sessions_clock(in_tokyo):
    months = list(pd.date_range("2020-01-01", periods=4, freq="MS"))
    for key in ("t", fm.bins("t", "1mo"), fm.rolling("t", "1mo")):
        check(as_lists(fm.regr_eval(in_tokyo, "y", "p", key)), t=months, mae=[0, 1, 4, 9])
    history = fm.History(pd.DataFrame({"t": months[:3], "y": [0, 1, 4]}), time="t", season="1mo")
    for options in ({}, {"sum_to": "t"}):
        table = fm.regr_eval(
            in_tokyo.where("y = 9"), "y", "p", metrics="mase", history=history, **options
        )
        check(as_lists(table), mase=4.5)
        with pytest.raises(ValueError, match="reaches into the scored frame's times"):
            fm.regr_eval(
                in_tokyo.where("y >= 4"), "y", "p", metrics="mase", history=history, **options
            )


def test_more_units_than_sparks_driver_holds_are_refused(spark):
    from frame_metrics._backends.spark_frame import SparkFrame

    with (
        mock.patch.object(SparkFrame, "_setting", return_value=2**16),
        pytest.raises(MemoryError, match="would not fit Spark's driver.*spark.driver.memory"),
    ):
        fm.regr_eval(spark.range(1000), "id", "id", average_over="id")


def test_an_empty_frame_takes_a_second_pass(backend):
    empty = {"k": np.zeros(0, int), "y": np.zeros(0), "p": np.zeros(0)}
    assert backend.eval(empty, by="k", metrics="r2")["r2"] == []
    check(backend.eval(empty, metrics=["r2", "medae"]), r2=None, medae=None)


def test_a_grouper_on_periods():
    frame = pd.DataFrame(
        {"y": 0, "p": [1, 3, 5, 7]}, pd.period_range("2024-02", periods=4, freq="M", name="t")
    )
    table = as_lists(
        fm.regr_eval(frame, "y", "p", pd.Grouper(freq=pd.offsets.QuarterEnd(startingMonth=12)))
    )
    check(table, t=[pd.Period("2024Q1"), pd.Period("2024Q2")], mae=[2, 6])
