"""Logs as other tools write them, and the peers' scripts that count them."""

import subprocess
import sys
from typing import NamedTuple

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from bench.workloads import labels, string_table

ROWS = 10_000_000
COMMAND = [sys.executable, "-m", "classtally"]
_SCANS = {".parquet": "scan_parquet", ".csv": "scan_csv", ".jsonl": "scan_ndjson"}
# A small process in between, since a child's peak memory starts from its parent's.
_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
"""


def write(path, table, writer="Polars", repeats=1):
    if writer == "DuckDB":
        duckdb.from_arrow(table).write_parquet(str(path))
    elif writer == "pyarrow":
        with pq.ParquetWriter(path, table.schema) as file:
            for _ in range(repeats):
                file.write_table(table)
    elif writer == "Spark":  # as its default of 200 partitions leaves them
        path.mkdir()
        for part, batch in enumerate(table.to_batches(len(table) // 200)):
            pq.write_table(pa.table(batch), path / f"part-{part:05}.zstd.parquet", compression="zstd")
    elif path.suffix == ".parquet":
        pl.from_arrow(table).write_parquet(path)
    else:
        with path.open("wb") as file:
            for repeat in range(repeats):
                if path.suffix == ".csv":
                    pl.from_arrow(table).write_csv(file, include_header=not repeat)
                else:
                    pl.from_arrow(table).write_ndjson(file)
    return path


def plain_log(path, writer="Polars", rows=ROWS, classes=20, repeats=1):
    return write(path, string_table(rows, classes), writer, repeats)


def service_table(rows):
    """Wide, with free text, 300 long labels, a region, a time and a score."""
    rng, (true, pred) = np.random.default_rng(1), labels(rows, 300)
    names = pa.array([f"catalogue/département-{number % 17}/category-of-goods-{number}" for number in range(300)])
    words = 'the parcel, which came late; "never again" wrong size refund naïve please thanks order'.split()
    texts = pa.array([" ".join(rng.choice(words, rng.integers(3, 16))) for _ in range(5000)])
    return pa.table(
        {
            "time": pa.array(1_767_225_600_000 + 20 * np.arange(rows), pa.timestamp("ms")),
            "request": np.arange(rows) * 7919 + 10**12,
            "region": pa.array([f"region-{number}" for number in range(12)]).take(rng.integers(0, 12, rows)),
            "text": texts.take(rng.integers(0, len(texts), rows)),
            "y_true": names.take(true),
            "latency": rng.gamma(2, 20, rows).round(2),
            "y_pred": names.take(pred),
            "spam": true % 2,
            "score": rng.random(rows).round(6),
        }
    )


def write_shapes(path, table):
    """JSON lines of three shapes, which take turns."""
    frame = pl.from_arrow(table)
    nested = frame.select(pl.struct("request", "latency").alias("http"), "y_pred", "region", "text", "y_true")
    shapes = [frame, frame.select(reversed(frame.columns)), nested]
    lines = [shape.gather_every(3, turn).write_ndjson().splitlines(True) for turn, shape in enumerate(shapes)]
    path.write_text("".join(line for turn in zip(*lines, strict=False) for line in turn), encoding="utf-8")
    return path


class Shape(NamedTuple):
    """A way to write a service's log, and to score it."""

    kind: str
    line_end: str
    quoting: str
    width: int
    label_bytes: int
    option: str

    def __str__(self):
        layout = f"CSV with {self.line_end} and {self.quoting}" if self.kind == "csv" else self.kind
        return f"{layout}, {self.width} columns, labels of {self.label_bytes} bytes, {self.option}"


def write_shaped(path, table, shape):
    """`table` is a service's."""
    frame = pl.from_arrow(table)
    number = pl.col("y_true", "y_pred").str.extract(r"(\d+)$")
    frame = frame.with_columns(number.str.pad_start(shape.label_bytes - 2, "x") + "é")
    if shape.quoting == "line breaks in quotes":
        frame = frame.with_columns(pl.col("text").str.replace("; ", ";\r\n"))
    elif shape.quoting == "no quotes":
        frame = frame.with_columns(pl.col("text").str.replace_all('[",]', ""))
    frame = frame.with_columns(**{f"feature_{index}": pl.col("latency") for index in range(shape.width - frame.width)})
    needed = ["region", "text", "y_true", "latency", "y_pred"]
    frame = frame.select(needed) if shape.width == len(needed) else frame
    if shape.kind != "csv":
        return write(path, frame.to_arrow())
    quote_style = "always" if shape.quoting == "all quoted" else "necessary"
    frame.write_csv(path, line_terminator="\r\n" if shape.line_end == "CRLF" else "\n", quote_style=quote_style)
    return path


def peer_scripts(path, *by):
    files, keys = f"{path}/*.parquet" if path.is_dir() else str(path), ["y_true", "y_pred", *by]
    query = f"SELECT {', '.join(keys)}, count(*) FROM '{files}' GROUP BY ALL"
    return {
        "Polars": f"import polars; polars.{_SCANS[path.suffix]}({files!r}).group_by({keys}).len().collect()",
        "DuckDB": f"import duckdb; duckdb.execute('SET enable_progress_bar=false'); duckdb.sql({query!r}).fetchall()",
    }


def warm_peers(path, *by):
    """Each result stays in the engine's own form."""
    scripts = peer_scripts(path, *by).items()
    return {name: lambda script=script: exec(script.replace("fetchall", "to_arrow_table")) for name, script in scripts}


def process(*line, **options):
    return lambda: subprocess.run(list(map(str, line)), stdout=subprocess.DEVNULL, check=True, **options)


def peak_memory(*arguments, **options):
    line = [sys.executable, "-c", _PEAK, *COMMAND, *map(str, arguments)]
    return int(subprocess.run(line, capture_output=True, check=True, **options).stdout)
