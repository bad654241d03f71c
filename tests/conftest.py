"""One fixture runs a test on every kind of frame. The engines are real and listen on loopback."""

import os
import shutil
import sys
import warnings
from contextlib import nullcontext
from pathlib import Path

import pytest
from backends import COMPILED, LOCAL, REMOTE, Backend, compiled, must_use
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
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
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
    builder = sql.SparkSession.builder.config(map=options)
    if os.environ.get("FRAME_METRICS_SPARK") == "connect":
        builder = builder.remote("local[2]").config(
            "spark.connect.grpc.binding.address", "127.0.0.1"
        )
    else:
        builder = builder.master("local[2]")
    with warnings.catch_warnings():  # Connect sets the server's own options a second time.
        warnings.filterwarnings("ignore", "Failed to set spark")
        session = builder.getOrCreate()
    yield session
    session.stop()


def _backend(request):
    name = request.param
    if name in COMPILED:
        return Backend(name.split(",")[0], is_compiled=True)
    return Backend(name, request.getfixturevalue(name) if name in REMOTE else None)


@pytest.fixture(params=LOCAL + COMPILED + REMOTE, scope="session")
def backend(request):
    return _backend(request)


@pytest.fixture(params=LOCAL[1:] + COMPILED + REMOTE, scope="session")
def other(request):
    """For tests that hold the other backends to pandas' answer."""
    return _backend(request)


@pytest.fixture(params=LOCAL + COMPILED, scope="session")
def local(request):
    return _backend(request)


@pytest.fixture(params=["pandas", "polars", *COMPILED], scope="session")
def eager(request):
    return _backend(request)


@pytest.fixture(params=["numpy", "compiled"])
def loop(request, monkeypatch):
    """Runs a test through each of the loops over rows in memory."""
    monkeypatch.setenv("FRAME_METRICS_COMPILE", str(int(request.param == "compiled")))
    with compiled() if request.param == "compiled" else nullcontext(), must_use(request.param):
        yield request.param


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


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)
