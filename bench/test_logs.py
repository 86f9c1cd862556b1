"""Logs, beside the same group-by in the faster of Polars and DuckDB."""

import gzip
import shlex
import subprocess
import sys
from functools import partial

import duckdb
import polars as pl
import pytest

import classtally as ct
from bench.log_files import (
    COMMAND,
    ROWS,
    peak_memory,
    peer_scripts,
    plain_log,
    process,
    service_table,
    warm_peers,
    write,
    write_shapes,
)
from bench.workloads import string_table

SERVICE_ROWS = 3_000_000


def from_start_to_exit(race, work, path, faster):
    peers = {name: process(sys.executable, "-c", script) for name, script in peer_scripts(path).items()}
    race(f"{work}, start to exit", process(*COMMAND, "score", path), peers, faster, goal=1, fastest_only=True)


@pytest.mark.parametrize("writer", ["pyarrow", "Polars", "DuckDB", "Spark"])
def test_parquet(race, folder, writer):
    path = plain_log(folder / "log.parquet", writer)
    work = f"10M rows of Parquet {'in 200 zstd files' if writer == 'Spark' else f'from {writer}'}"
    race(f"{work}, warm", lambda: ct.score_files(path), warm_peers(path), 2, fastest_only=True)
    from_start_to_exit(race, work, path, 0.9)


@pytest.mark.parametrize(("kind", "name"), [("csv", "CSV"), ("jsonl", "JSON Lines")])
def test_text(race, folder, kind, name):
    path, work = plain_log(folder / f"log.{kind}"), f"10M rows of {name}"
    race(f"{work}, warm", lambda: ct.score_files(path), warm_peers(path), 2, goal=4, rounds=5, fastest_only=True)
    from_start_to_exit(race, work, path, 1.2)


def test_a_tiny_file(race, folder):
    from_start_to_exit(race, "100 rows of CSV", plain_log(folder / "log.csv", rows=100), 0.8)


@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet"])
def test_a_service_log(race, folder, kind):
    path = (write_shapes if kind == "jsonl" else write)(folder / f"log.{kind}", service_table(SERVICE_ROWS))
    for by in ([], ["region"]):
        work = f"a service's log of {kind}, 3M wide rows, 300 long labels{', by region' * bool(by)}"
        race(work, lambda by=by: ct.score_files(path, by=by), warm_peers(path, *by), 1.2, rounds=3, fastest_only=True)


def test_scores_and_times(race, folder):
    path = write(folder / "log.csv", service_table(SERVICE_ROWS))
    runs = {
        "--score": ({"true": "spam", "score": "score"}, "spam, floor(1000 * score)"),
        "--time": ({"time": "time", "every": "1h"}, "y_true, y_pred, date_trunc('hour', time)"),
    }
    for flag, (options, keys) in runs.items():
        query = f"SELECT {keys}, count(*) FROM '{path}' GROUP BY ALL"
        peer = {"DuckDB": lambda query=query: duckdb.sql(query).to_arrow_table()}
        race(f"a service's CSV with {flag}", lambda options=options: ct.score_files(path, **options), peer, 1, rounds=3)


@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize("where", ["region=region-3", "region!=region-3", "latency<60"])
def test_a_filter(race, folder, kind, where):
    path = write(folder / f"log.{kind}", service_table(SERVICE_ROWS))
    peers = {"without": lambda: ct.score_files(path)}
    race(f"a service's {kind} with `--where {where}`", lambda: ct.score_files(path, where=where), peers, 1 / 1.3)


def test_gzip_and_a_pipe(race, folder):
    path, packed = plain_log(folder / "log.csv"), folder / "packed.csv.gz"
    packed.write_bytes(gzip.compress(path.read_bytes(), 6))
    query = "SELECT y_true, y_pred, count(*) FROM read_csv('{}') GROUP BY ALL"
    peer = {"DuckDB": lambda: duckdb.sql(query.format(packed)).to_arrow_table()}
    race("10M rows of CSV in gzip, warm", lambda: ct.score_files(packed), peer, 1, rounds=3)

    def piped(*line):
        return process("sh", "-c", f"cat {shlex.quote(str(path))} | {shlex.join(line)}")

    script = f"import duckdb; duckdb.execute({query.format('/dev/stdin')!r}).fetchall()"  # `sql` would read it twice
    peer = {"DuckDB": piped(sys.executable, "-c", script)}
    race("10M rows of CSV from a pipe, start to exit", piped(*COMMAND, "score", "-"), peer, 1, rounds=3)


@pytest.mark.parametrize(("kind", "piped"), [("parquet", False), ("csv", False), ("csv", True), ("jsonl", False)])
def test_memory(probe, measure, folder, kind, piped):
    work = f"peak memory, {kind}{' from a pipe' * piped}, K = 1,000"
    peaks = []
    for repeats in (1, 10):
        path = plain_log(folder / f"log.{kind}", "pyarrow" if kind == "parquet" else "Polars", ROWS, 1000, repeats)
        with subprocess.Popen(["cat", path if piped else "/dev/null"], stdout=subprocess.PIPE) as feed:
            job = partial(peak_memory, "score", "-" if piped else path, stdin=feed.stdout)
            peaks.append(probe(f"{work}, {10 * repeats}M rows", job))
    measure(f"{work}, 100M rows", peaks[1] / 1e6, "MB", 300)
    measure(f"{work}, 100M rows over 10M", peaks[1] / peaks[0], "times", 1.15)


@pytest.mark.parametrize("names", ["short", "long"])
def test_a_table_in_memory(race, names):
    frame = pl.from_arrow(string_table(ROWS, 20))
    if names == "long":  # beyond the 12 bytes that Polars keeps in a view
        frame = frame.with_columns(pl.col("y_true", "y_pred").str.replace("class", "category-of-goods"))
    peer = {"Polars": lambda: frame.group_by("y_true", "y_pred").len()}
    race(f"`score_table` on 10M rows of Polars' {names} strings", lambda: ct.score_table(frame), peer, 1, rows=ROWS)
