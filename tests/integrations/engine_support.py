"""A local Spark for tests and benchmarks. Everything listens on 127.0.0.1 alone."""

import socket
import sys
from contextlib import contextmanager

import pytest

_CONNECT_PORT = "spark.connect.grpc.binding.port"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def local_spark(folder, master):
    """A classic session, which also serves Spark Connect, so that one Java process does for both."""
    sql = pytest.importorskip("pyspark.sql")
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": "2",  # the default of 200 would handicap a group-by
        "spark.sql.warehouse.dir": str(folder),
        "spark.sql.session.timeZone": "Asia/Kolkata",  # keys must not depend on it
        "spark.plugins": "org.apache.spark.sql.connect.SparkConnectPlugin",
        "spark.connect.grpc.binding.address": "127.0.0.1",
        _CONNECT_PORT: str(free_port()),
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        session = sql.SparkSession.builder.master(master).config(map=settings).getOrCreate()
    yield session
    session.stop()


@contextmanager
def connected_to(spark):
    pytest.importorskip("grpc")
    from pyspark.sql.connect.session import SparkSession

    port = spark.sparkContext.getConf().get(_CONNECT_PORT)
    session = SparkSession(f"sc://127.0.0.1:{port}")
    yield session
    session.stop()


# Java takes long to start, so one process serves the whole run. A second module's fixture finds it running.
@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    with local_spark(tmp_path_factory.mktemp("warehouse"), "local[2,2]") as session:  # two attempts a task
        yield session


@pytest.fixture(scope="module")
def connect(spark):
    with connected_to(spark) as session:
        yield session
