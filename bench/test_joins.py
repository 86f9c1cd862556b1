"""`--on`, beside DuckDB's own join and group-by."""

import os
import signal
import subprocess
import time

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import classtally as ct
from bench.log_files import COMMAND, ROWS, peak_memory, write
from bench.workloads import string_table


def two_tables(folder, kind, rows, key="numbers"):
    table = string_table(rows, 20)
    if key == "text":
        table = table.set_column(0, "id", pc.binary_join_element_wise("request-", table["id"].cast(pa.string()), ""))
    shuffled = table.select(["id", "y_true"]).take(np.random.default_rng(0).permutation(rows))
    return write(folder / f"pred.{kind}", table.select(["id", "y_pred"])), write(folder / f"true.{kind}", shuffled)


@pytest.mark.parametrize("key", ["numbers", "text"])
@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_join(race, folder, kind, key):
    pred, true = two_tables(folder, kind, ROWS, key)
    query = f"SELECT y_true, y_pred, count(*) FROM '{pred}' JOIN '{true}' USING (id) GROUP BY ALL"
    race(
        f"joining 10M predictions to 10M shuffled labels, {kind}, keys of {key}",
        lambda: ct.score_files(pred, true_file=true, on="id"),
        {"DuckDB": lambda: duckdb.sql(query).to_arrow_table()},
        1 / 1.5,
        rounds=3,
    )


def test_a_join_larger_than_its_memory(probe, measure, folder):
    (pred, true), temporary = two_tables(folder, "parquet", 5 * ROWS), folder / "temporary"
    temporary.mkdir()
    line, environment = ["score", pred, "--true-file", true, "--on", "id"], os.environ | {"TMPDIR": str(temporary)}
    start = time.monotonic()  # to aim the interrupts below
    peak = probe("joining 50M rows to 50M", lambda: peak_memory(*line, env=environment))
    seconds = time.monotonic() - start
    measure("peak memory, joining 50M rows to 50M", peak / 1e6, "MB", 2000, f"{seconds:.0f} s")
    for share in (0.1, 0.7):  # while it reads, and while it joins
        with subprocess.Popen(
            [*COMMAND, *line], env=environment, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
        ) as child:
            time.sleep(share * seconds)
            assert any(temporary.iterdir())
            child.send_signal(signal.SIGINT)
        assert child.returncode == 130
    measure("temporary files left by it, and by two Ctrl-C", len(list(temporary.iterdir())), "files", 0)


def corrected_tables(folder, rows):
    """A tenth of the labels have a later row."""
    rng, table = np.random.default_rng(0), string_table(rows, 20)
    first = table.select(["id", "y_true"]).append_column("at", pa.array(1_767_225_600 + table["id"].to_numpy()))
    chosen = table.take(rng.choice(rows, rows // 10, replace=False))
    later = pa.table({"id": chosen["id"], "y_true": chosen["y_pred"], "at": pc.add(chosen["id"], 1_800_000_000)})
    truth = pa.concat_tables([first, later]).take(rng.permutation(rows + rows // 10))
    truth = truth.set_column(2, "at", truth["at"].cast(pa.timestamp("s")))
    return write(folder / "pred.parquet", table.select(["id", "y_pred"]), "pyarrow"), write(
        folder / "true.parquet", truth, "pyarrow"
    )


def test_corrected_labels(race, measure, folder):
    pred, true = corrected_tables(folder, ROWS)
    latest = f"""SELECT id, arg_max(y_true, "at") AS y_true FROM '{true}' GROUP BY id"""
    query = f"SELECT y_true, y_pred, count(*) FROM '{pred}' JOIN ({latest}) USING (id) GROUP BY ALL"

    def ours():
        return ct.score_files(pred, true_file=true, on="id", latest="at")

    cells = duckdb.sql(query).fetchall()
    expected = ct.Accumulator(confusion=True).update(*list(zip(*cells, strict=True))[:2], counts=[n for *_, n in cells])
    assert np.array_equal(ours().result().confusion(), expected.result().confusion())
    work = "joining 10M predictions to 10M labels with 10% corrected"
    race(work, ours, {"DuckDB": lambda: duckdb.sql(query).to_arrow_table()}, 1 / 1.5, rounds=3)
    peak = peak_memory("score", pred, "--true-file", true, "--on", "id", "--latest", "at")
    measure(f"peak memory, {work}", peak / 1e6, "MB", 1200)
