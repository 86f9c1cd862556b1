"""Logs of an id and two string columns, beside the same group-by in Polars and DuckDB."""

import shutil
import subprocess
import sys
import time

import duckdb
import polars as pl
import pyarrow.parquet as pq
import pytest

import classtally as ct
from bench.workloads import string_table

ROWS = 10_000_000
SCANS = {"parquet": pl.scan_parquet, "csv": pl.scan_csv, "jsonl": pl.scan_ndjson}
TARGETS = {"parquet": 2, "csv": {"DuckDB": 1.5, "Polars": 1 / 1.5}, "jsonl": {"Polars": 1 / 1.2}}
GOALS = {"parquet": 5, "csv": {"Polars": 1}, "jsonl": None}
# A small process in between, since a child's peak memory starts from its parent's.
PEAK = """
import resource, subprocess, sys
subprocess.run([sys.executable, "-m", "classtally", "score", sys.argv[1]], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
"""


def write(path, classes, repeats=1):
    table = string_table(ROWS, classes)
    if path.suffix == ".parquet":
        with pq.ParquetWriter(path, table.schema) as writer:
            for _ in range(repeats):
                writer.write_table(table)
        return
    with path.open("wb") as file:
        for repeat in range(repeats):
            if path.suffix == ".csv":
                pl.from_arrow(table).write_csv(file, include_header=not repeat)
            else:
                pl.from_arrow(table).write_ndjson(file)


@pytest.fixture
def folder(tmp_path):
    yield tmp_path
    shutil.rmtree(tmp_path)  # gigabytes


@pytest.mark.parametrize("classes", [20, 1000])
@pytest.mark.parametrize("kind", SCANS)
def test_speed(race, measure, folder, kind, classes):
    write(path := folder / f"log.{kind}", classes)
    race(
        f"10M rows of {kind}, K = {classes:,}",
        lambda: ct.score_files(path),
        {
            "Polars": lambda: SCANS[kind](path).group_by("y_true", "y_pred").len().collect(),
            "DuckDB": lambda: duckdb.sql(
                f"SELECT y_true, y_pred, count(*) FROM '{path}' GROUP BY ALL"
            ).to_arrow_table(),
        },
        TARGETS[kind],
        goal=GOALS[kind],
        rows=ROWS,
        rounds=5,
    )
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "classtally", "score", path], stdout=subprocess.DEVNULL, check=True)
    measure(f"the whole command, {kind}, K = {classes:,}", time.perf_counter() - start, "s")


@pytest.mark.parametrize(("kind", "piped"), [("parquet", False), ("csv", False), ("csv", True), ("jsonl", False)])
def test_memory(measure, folder, kind, piped):
    peaks = []
    for repeats in (1, 10):
        write(path := folder / f"log.{kind}", 1000, repeats)
        with subprocess.Popen(["cat", path if piped else "/dev/null"], stdout=subprocess.PIPE) as feed:
            command = [sys.executable, "-c", PEAK, "-" if piped else path]
            peaks.append(int(subprocess.run(command, stdin=feed.stdout, capture_output=True, check=True).stdout))
    work = f"peak memory, {kind}{' from a pipe' * piped}, K = 1,000"
    measure(f"{work}, 100M rows", peaks[1] / 1e6, "MB", 500)
    measure(f"{work}, 100M rows over 10M", peaks[1] / peaks[0], "times", 1.15)
