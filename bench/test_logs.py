"""Logs, beside the same group-by in the faster of Polars and DuckDB."""

import gzip
import itertools
import random
import shlex
import subprocess
import sys
import timeit
from functools import partial

import duckdb
import polars as pl
import pytest

import classtally as ct
from bench.log_files import (
    COMMAND,
    ROWS,
    Shape,
    peak_memory,
    peer_scripts,
    plain_log,
    process,
    service_table,
    warm_peers,
    write,
    write_shaped,
    write_shapes,
)
from bench.workloads import string_table

SERVICE_ROWS = 3_000_000
MIX_ROWS = 1_000_000
MIX_SHAPES = 16
# Each as keywords, as the end of DuckDB's query, and as Polars' steps.
OPTIONS = {
    "no option": ({}, "count(*) FROM log", lambda log: log.group_by("y_true", "y_pred").len()),
    "`--by`": (
        {"by": "region"},
        "region, count(*) FROM log",
        lambda log: log.group_by("y_true", "y_pred", "region").len(),
    ),
    "`--weight`": (
        {"weight": "latency"},
        "sum(latency) FROM log",
        lambda log: log.group_by("y_true", "y_pred").agg(pl.sum("latency")),
    ),
    "`--where`": (
        {"where": "latency<60"},
        "count(*) FROM log WHERE latency < 60",
        lambda log: log.filter(pl.col("latency") < 60).group_by("y_true", "y_pred").len(),
    ),
}


def from_start_to_exit(race, work, path, faster, goal=1):
    peers = {name: process(sys.executable, "-c", script) for name, script in peer_scripts(path).items()}
    race(f"{work}, start to exit", process(*COMMAND, "score", path), peers, faster, goal=goal, fastest_only=True)


@pytest.mark.parametrize("writer", ["pyarrow", "Polars", "DuckDB", "Spark"])
def test_parquet(race, folder, writer):
    path = plain_log(folder / "log.parquet", writer)
    work = f"10M rows of Parquet {'in 200 zstd files' if writer == 'Spark' else f'from {writer}'}"
    must, goal = (0.9, 2) if writer == "Spark" else (2, None)
    race(f"{work}, warm", lambda: ct.score_files(path), warm_peers(path), must, goal=goal, fastest_only=True)
    from_start_to_exit(race, work, path, 0.9, goal=1.2)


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


def test_an_awkward_csv(race, folder):
    shape = Shape("csv", "CRLF", "line breaks in quotes", 9, 48, "`--by`")
    path = write_shaped(folder / "log.csv", service_table(SERVICE_ROWS), shape)
    work = "3M rows of CSV with CRLF, line breaks in quotes, 300 long accented labels and a `--by`, warm"
    ours = partial(ct.score_files, path, by="region")
    race(work, ours, warm_peers(path, "region"), 1.5, goal=3, rounds=5, fastest_only=True)


def shapes():
    """A seeded sample, with most of it CSV, which can be written in the most ways."""
    quotings = ["no quotes", "some quoted", "all quoted", "line breaks in quotes"]
    layouts = list(itertools.product(["csv"], ["LF", "CRLF"], quotings))
    layouts += [(kind, "LF", "some quoted") for kind in ("jsonl", "parquet")]
    contents = list(itertools.product([5, 9, 30], [6, 16, 48], OPTIONS))
    drawn = random.Random(0).sample(contents, MIX_SHAPES)
    return [Shape(*layout, *content) for layout, content in zip(itertools.cycle(layouts), drawn)]


def contenders(path, shape):
    keywords, query, steps = OPTIONS[shape.option]
    query = f"WITH log AS (FROM '{path}') SELECT y_true, y_pred, {query} GROUP BY ALL"
    scan = {"csv": pl.scan_csv, "jsonl": pl.scan_ndjson, "parquet": pl.scan_parquet}[shape.kind]
    peers = {"Polars": lambda: steps(scan(path)).collect(), "DuckDB": lambda: duckdb.sql(query).to_arrow_table()}
    return partial(ct.score_files, path, **keywords), peers


def test_the_worst_shape(race, folder):
    """Each shape has peers of its own, so a trial finds the worst, and that one is raced."""
    table = service_table(MIX_ROWS)

    def seconds(job):
        return min(timeit.repeat(job, number=1, repeat=2))

    def prepared(shape):
        return contenders(write_shaped(folder / f"log.{shape.kind}", table, shape), shape)

    def speed_up(shape):
        ours, peers = prepared(shape)
        return min(map(seconds, peers.values())) / seconds(ours)

    worst = min(shapes(), key=speed_up)
    race(f"the worst of {MIX_SHAPES} shapes of log: {worst}", *prepared(worst), rounds=5, fastest_only=True)


@pytest.mark.parametrize("classes", [10, 300])
def test_refusing_slices_by_an_id(timed, folder, classes):
    path = plain_log(folder / "log.csv", rows=SERVICE_ROWS, classes=classes)

    def refuse():
        ended = subprocess.run([*COMMAND, "score", path, "--by", "id"], capture_output=True, text=True)
        assert ended.returncode == 2
        assert "ids" in ended.stderr

    refuse()  # compiles
    timed(f"refusing `--by id` in 3M rows of CSV, K = {classes}, start to exit", refuse, limit=3, rounds=3)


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
