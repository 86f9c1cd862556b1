"""`--extract`, beside DuckDB's `regexp_extract` and group-by."""

import duckdb
import numpy as np
import polars as pl
import pytest

import classtally as ct
from bench.log_files import peak_memory, write
from bench.workloads import labels

ANSWERS = 1_000_000
PATTERN = r"Verdict: (\w+)"


def answers(rows):
    """Distinct texts of 500 bytes that end in a verdict, but for one in fifty."""
    rng, (true, pred) = np.random.default_rng(0), labels(rows, 2)
    words = "the message asks for nothing that could harm anyone although its tone is rather sharp".split()
    reasons = pl.Series([" ".join(rng.choice(words, 120))[:470] for _ in range(1000)])
    names = pl.Series(["safe", "unsafe"])
    frame = pl.DataFrame(
        {"label": names[true], "said": names[pred], "reason": reasons[rng.integers(0, len(reasons), rows)]}
    ).with_row_index()
    ending = pl.when(pl.col("index") % 50 > 0).then("\nVerdict: " + pl.col("said")).otherwise(pl.lit("\nI can't say"))
    return frame.select("label", pred=pl.format("Case {}: {}{}", "index", "reason", ending)).to_arrow()


@pytest.mark.parametrize("kind", ["jsonl", "parquet"])
def test_extract(race, measure, folder, kind):
    options = {"labels": "safe,unsafe", "extract": PATTERN, "unanswered": "miss"}
    peaks = []
    for rows in (ANSWERS // 4, ANSWERS):
        path = write(folder / f"answers.{kind}", answers(rows))
        peaks.append(peak_memory("score", path, *(f"--{name}={value}" for name, value in options.items())))
    query = f"SELECT label, regexp_extract(pred, '{PATTERN}', 1), count(*) FROM '{path}' GROUP BY ALL"
    work = f"`--extract` on 1M answers of 500 bytes, {kind}"
    peer = {"DuckDB": lambda: duckdb.sql(query).to_arrow_table()}
    race(work, lambda: ct.score_files(path, **options), peer, 1 / 2, rounds=3)
    measure(
        f"peak memory, {work}, over a quarter of them", peaks[1] / peaks[0], "times", 1.25, f"{peaks[1] / 1e6:.0f} MB"
    )
