"""Wide Parquet, and logs on S3, which moto plays on this machine."""

import gzip
import os
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import classtally as ct
from bench.log_files import ROWS, peak_memory
from bench.workloads import string_table

WIDE_ROWS = 1_500_000
GROUP_ROWS = 5_000
PARTITIONS = 500


def test_memory_of_a_thousand_probabilities_a_row(probe, measure, folder):
    rng = np.random.default_rng(0)
    values = rng.integers(0, 16, GROUP_ROWS * 1000) / 7500  # few distinct ones, so that the file fits the disk
    scores = pa.ListArray.from_arrays(np.arange(GROUP_ROWS + 1, dtype=np.int32) * 1000, values)
    group = pa.table({"label": rng.integers(0, 1000, GROUP_ROWS), "p": scores})
    with pq.ParquetWriter(folder / "log.parquet", group.schema) as writer:
        for _ in range(WIDE_ROWS // GROUP_ROWS):
            writer.write_table(group)
    work = f"peak memory, Parquet with 1,000 probabilities a row, {WIDE_ROWS:,} rows"
    peak = probe(work, lambda: peak_memory("score", folder / "log.parquet", "--score", "p"))
    measure(work, peak / 1e6, "MB", 600)


@pytest.fixture
def store(monkeypatch):
    """A file system with the bucket `logs`, and the requests that it makes, by name."""
    server = pytest.importorskip("moto.server").ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    s3fs = pytest.importorskip("s3fs")
    server.start()
    keys = {"ACCESS_KEY_ID": "test", "SECRET_ACCESS_KEY": "test", "REGION": "us-east-1"}
    keys |= {"ENDPOINT_URL": f"http://127.0.0.1:{server.get_host_and_port()[1]}", "EC2_METADATA_DISABLED": "true"}
    keys |= {"CONFIG_FILE": os.devnull, "SHARED_CREDENTIALS_FILE": os.devnull}
    for name, value in keys.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    s3fs.S3FileSystem.clear_instance_cache()
    system = s3fs.S3FileSystem()
    system.mkdir("logs")
    requests = Counter()
    system.s3.meta.events.register("before-call.s3", lambda model, **_: requests.update([model.name]))
    yield system, requests
    system.rm("logs", recursive=True)
    server.stop()


@pytest.mark.parametrize("kind", ["csv.gz", "parquet"])
def test_requests_for_one_file(probe, measure, store, kind):
    system, requests = store
    sink = pa.BufferOutputStream()
    if kind == "parquet":
        pq.write_table(string_table(ROWS, 20), sink, row_group_size=GROUP_ROWS)
        data = sink.getvalue().to_pybytes()
    else:
        pyarrow.csv.write_csv(string_table(ROWS, 20), sink)
        data = gzip.compress(sink.getvalue(), 1)
    system.pipe_file(f"logs/log.{kind}", data)
    work = f"requests for {ROWS:,} rows of {kind} on S3"
    probe(work, lambda: ct.score_files(f"s3://logs/log.{kind}"))
    assert requests["GetObject"]
    measure(work, requests["GetObject"], "requests", 8 + len(data) // 2**21, f"{len(data) / 1e6:.0f} MB")


def test_listings_for_many_partitions(probe, measure, store):
    system, requests = store
    system.pipe({f"logs/table/day={day}/part-0.csv": b"label,pred\na,a\n" for day in range(PARTITIONS)})
    work = f"listings for {PARTITIONS} partitions on S3"
    assert probe(work, lambda: ct.score_files("s3://logs/table")).result().n == PARTITIONS
    measure(work, requests["ListObjectsV2"], "requests", 12)
