"""Each engine's `accumulate` beside its own group-by of (true, pred), on the same Parquet files."""

import os

import numpy as np
import pytest

from tests.integrations.engine_support import connected_to, local_spark
from tests.support import predictions

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")

FILES = 8
ROWS_A_FILE = max(1, int(10_000_000 * float(os.environ.get("CLASSTALLY_BENCH_SCALE", "1"))) // FILES)
ROWS = FILES * ROWS_A_FILE
WORKERS = 2


@pytest.fixture(scope="module", params=[20, 1000])
def logs(request, tmp_path_factory):
    """The number of classes, the folder, and how many of its rows are right."""
    classes, folder, right = request.param, tmp_path_factory.mktemp("logs"), 0
    names = pa.array([f"class_{code:04}" for code in range(classes)])
    for number in range(FILES):
        true, pred = predictions(ROWS_A_FILE, classes, seed=number)
        pq.write_table(pa.table({"y_true": names.take(true), "y_pred": names.take(pred)}), folder / f"{number}.parquet")
        right += np.count_nonzero(true == pred)
    return classes, str(folder), right


# The cluster lasts for one test, so that it isn't idling on the cores while Spark is timed.
@pytest.fixture
def dask_client(tmp_path):
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(
            n_workers=WORKERS,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            local_directory=str(tmp_path),
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def sessions(tmp_path_factory):
    """One Java process serves both, since it is slow to start and to warm up."""
    with local_spark(tmp_path_factory.mktemp("warehouse"), f"local[{WORKERS}]") as spark, connected_to(spark) as remote:
        yield {"Spark": spark, "Spark Connect": remote}


@pytest.mark.usefixtures("dask_client")
def test_dask(race, logs):
    import dask.dataframe as dd

    from classtally.integrations.dask import accumulate

    classes, folder, right = logs

    def ours():
        return accumulate(dd.read_parquet(folder), "y_true", "y_pred")

    def group_by():
        return dd.read_parquet(folder).groupby(["y_true", "y_pred"]).size().compute()

    result = ours().result()
    assert (result.n, result.tp.sum(), group_by().sum()) == (ROWS, right, ROWS)
    race(f"Dask, Parquet, {classes:,} classes", ours, {"Dask group-by": group_by}, rows=ROWS, rounds=3)


@pytest.mark.parametrize("name", ["Spark", "Spark Connect"])
def test_spark(race, logs, sessions, name):
    from classtally.integrations.spark import accumulate

    (classes, folder, right), spark = logs, sessions[name]

    def ours():
        return accumulate(spark.read.parquet(folder), "y_true", "y_pred")

    def group_by():
        # Through Arrow: collect() would spend its time on a Python object for each pair.
        return spark.read.parquet(folder).groupBy("y_true", "y_pred").count().toArrow()

    result = ours().result()
    assert (result.n, result.tp.sum(), group_by()["count"].to_numpy().sum()) == (ROWS, right, ROWS)
    race(f"{name}, Parquet, {classes:,} classes", ours, {"Spark group-by": group_by}, faster=0.8, rows=ROWS, rounds=5)
