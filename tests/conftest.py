"""One fixture runs a test on every kind of frame. The engines are real and listen on loopback."""

import os
import shutil
import sys
from pathlib import Path

import pytest
from backends import LOCAL, REMOTE, Backend
from hypothesis import Phase, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=60,
    database=None,
    phases=[Phase.generate],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def duckdb():
    with pytest.importorskip("duckdb").connect() as connection:
        yield connection


@pytest.fixture(scope="session")
def dask():
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        distributed.Client(cluster, set_as_default=True) as client,
    ):
        yield client


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    sql = pytest.importorskip("pyspark.sql")
    if not shutil.which("java"):
        pytest.skip("Spark needs Java")
    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    options = {
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.driver.host": "127.0.0.1",
        "spark.sql.ansi.enabled": "true",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
    }
    session = sql.SparkSession.builder.master("local[2]").config(map=options).getOrCreate()
    yield session
    session.stop()


@pytest.fixture(params=LOCAL + REMOTE, scope="session")
def backend(request):
    name = request.param
    return Backend(name, request.getfixturevalue(name) if name in REMOTE else None)


@pytest.fixture(params=LOCAL, scope="session")
def local(request):
    return Backend(request.param)


@pytest.fixture(params=["pandas", "polars"], scope="session")
def eager(request):
    return Backend(request.param)


@pytest.fixture(scope="session")
def published():
    """Reads a data set with published figures. Their licences keep them out of this project."""
    import polars as pl

    if not (folder := os.environ.get("FRAME_METRICS_DATA")):
        pytest.skip("FRAME_METRICS_DATA is not set")

    def read(name):
        path = Path(folder, name)
        if path.suffix == ".csv":
            table = pl.read_csv(path, try_parse_dates=True, null_values=["NA", ""])
        else:
            table = pl.read_parquet(path)
        return table.to_dict(as_series=False)

    return read
