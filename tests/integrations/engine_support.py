"""A local Spark for tests and benchmarks. Everything listens on 127.0.0.1 alone."""

import socket
import sys
from contextlib import contextmanager

import pytest

_CONNECT_PORT = "spark.connect.grpc.binding.port"


@contextmanager
def reserved_port():
    """A port for a server that can't pick its own.

    Linux gives a bound port to no one who asks for any free one, yet lets a server with SO_REUSEADDR listen on it.
    Other systems would refuse the server too, so there the port is released at once.
    """
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        port = holder.getsockname()[1]
        if sys.platform != "linux":
            holder.close()
        yield port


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
    }
    with reserved_port() as port, pytest.MonkeyPatch.context() as patch:
        settings[_CONNECT_PORT] = str(port)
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
