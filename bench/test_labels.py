"""Counting labels, through the public API with validation on."""

import subprocess
import sys
from functools import partial

import duckdb
import numba
import numpy as np
import polars as pl
import pytest
import torch
from sklearn.metrics import f1_score
from torcheval.metrics import MulticlassF1Score

import classtally as ct
from bench.workloads import labels, string_table, traced

ROWS = 2**24


@numba.njit
def read_both(true, pred):
    """The floor: one thread that only reads the arrays, in their own width."""
    narrow = true.dtype.type
    total = narrow(0)
    for row in range(len(true)):
        total = narrow(total + (true[row] ^ pred[row]))
    return total


@pytest.mark.parametrize("declared", ["declared", "discovered"])
@pytest.mark.parametrize("spread", ["uniform", "skewed"])
@pytest.mark.parametrize("classes", [2, 10, 1000])
def test_bulk(race, classes, spread, declared):
    true, pred = labels(ROWS, classes, skewed=spread == "skewed")
    race(
        f"16M int64, K = {classes:,}, {spread}, {declared}",
        lambda: ct.Accumulator(classes if declared == "declared" else None).update(true, pred),
        {"reading": lambda: read_both(true, pred), "np.bincount": lambda: np.bincount(true * classes + pred)},
        faster={"reading": 1 / 2, "np.bincount": 3},
        goal={"reading": 1 / 1.2},
        rows=ROWS,
        rounds=15,
    )


@pytest.mark.parametrize("classes", [2, 100])
@pytest.mark.parametrize("dtype", ["uint8", "int32"])
def test_narrow_types(race, dtype, classes):
    true, pred = (side.astype(dtype) for side in labels(ROWS, classes))
    peers = {"reading": lambda: read_both(true, pred)}
    race(
        f"16M {dtype}, K = {classes}",
        lambda: ct.Accumulator(classes).update(true, pred),
        peers,
        goal=1 / 1.2,
        rows=ROWS,
        rounds=15,
    )


@pytest.mark.parametrize("option", ["groups", "sample_weight", "confusion"])
@pytest.mark.parametrize("rows", [ROWS, 256])
def test_options(race, rows, option):
    true, pred = labels(rows, 100)
    rng = np.random.default_rng(1)
    extras = {"groups": rng.integers(0, 8, rows), "sample_weight": 0.5 + rng.random(rows)}
    extras = {option: extras[option]} if option in extras else {}
    plain, extended = ct.Accumulator(100), ct.Accumulator(100, confusion=option == "confusion")
    race(
        f"{'16M' if rows == ROWS else rows} int64, K = 100, with {option}",
        lambda: extended.update(true, pred, **extras),
        {"without": lambda: plain.update(true, pred)},
        goal=1 / 2,
        rounds=15,
        calls=1 if rows == ROWS else 2000,
    )


@pytest.mark.parametrize("declared", ["declared", "discovered"])
@pytest.mark.parametrize("classes", [10, 1000])
def test_small_batch(race, classes, declared):
    true, pred = labels(256, classes)
    accumulator = ct.Accumulator(classes if declared == "declared" else None).update(true, pred)
    peer, tensors = MulticlassF1Score(num_classes=classes, average="macro"), (torch.tensor(pred), torch.tensor(true))
    peers = {"torcheval": lambda: peer.update(*tensors)}
    race(
        f"256 NumPy labels, K = {classes:,}, {declared}",
        lambda: accumulator.update(true, pred),
        peers,
        10,
        goal=20,
        calls=1000,
        rounds=15,
    )


def test_small_batch_of_a_vocabulary(race):
    many, few = ct.Accumulator(128_256), ct.Accumulator(1000)
    (true, pred), (few_true, few_pred) = labels(256, 128_256), labels(256, 1000)
    peers = {"K = 1,000": lambda: few.update(few_true, few_pred)}
    race("256 NumPy labels, K = 128,256", lambda: many.update(true, pred), peers, 1 / 1.25, calls=2000, rounds=15)


@pytest.mark.parametrize("classes", [10, 1000])
def test_reading_macro_f1(race, classes):
    true, pred = labels(100_000, classes)
    accumulator = ct.Accumulator(classes).update(true, pred)
    peer = MulticlassF1Score(num_classes=classes, average="macro").update(torch.tensor(pred), torch.tensor(true))
    race(
        f'result().f1("macro"), K = {classes:,}',
        lambda: accumulator.result().f1("macro"),
        {"torcheval": peer.compute},
        2,
        calls=300,
        rounds=15,
    )


@pytest.mark.parametrize("classes", [20, 1000])
def test_arrow_strings(race, classes):
    table = string_table(10_000_000, classes).drop_columns("id")
    frame, database = pl.from_arrow(table), duckdb.connect()
    database.register("log", table)
    race(
        f"10M Arrow strings, K = {classes:,}",
        lambda: ct.Accumulator().update(table["y_true"], table["y_pred"]),
        {
            "Polars": lambda: frame.group_by("y_true", "y_pred").len(),
            "DuckDB": lambda: database.sql("SELECT y_true, y_pred, count(*) FROM log GROUP BY ALL").to_arrow_table(),
        },
        1.5,
        rows=len(table),
    )


@pytest.mark.parametrize("prefix", ["class_", "a label too long for a view, "], ids=["short", "long"])
def test_polars_strings(race, prefix):
    frame = pl.from_arrow(string_table(10_000_000, 20).drop_columns("id"))
    frame = frame.select(pl.all().str.replace("class_", prefix, literal=True))
    race(
        f"10M Polars strings of {len(prefix) + 2} bytes",
        lambda: ct.Accumulator().update(frame["y_true"], frame["y_pred"]),
        {"Polars": lambda: frame.group_by("y_true", "y_pred").len()},
        1,
        goal=2,
        rows=len(frame),
    )


@pytest.mark.parametrize("form", ["lists", "object arrays"])
def test_python_strings(race, form):
    table = string_table(500_000, 20)
    true, pred = (table[name].to_pylist() for name in ("y_true", "y_pred"))
    if form != "lists":
        true, pred = np.array(true, object), np.array(pred, object)
    peers = {"scikit-learn": lambda: f1_score(true, pred, average="macro")}
    race(
        f"500k strings in {form}",
        lambda: ct.Accumulator().update(true, pred).result().f1("macro"),
        peers,
        20,
        rows=len(true),
        rounds=3,
    )


@pytest.mark.parametrize("form", ["0 to K - 1", "listed"])
def test_memory_of_declared_classes(probe, measure, form):
    scale = 3 if form == "listed" else 1
    declared = np.arange(10**6) * scale if form == "listed" else 10**6
    small = labels(256, 1000)[0] * scale
    work = f"memory, 1M declared integer classes, {form}"
    kept, _ = probe(work, partial(traced, lambda: ct.Accumulator(declared).update(small, small).update(small, small)))
    measure(work, kept / 10**6, "bytes a class", 64)


def test_memory_of_many_rows(probe, measure):
    true, pred = labels(ROWS, 1000)

    def summed(count):
        return sum(ct.Accumulator().update(true, pred) for _ in range(count))

    work = "temporaries for 268 MB of int64, K = 1,000"
    _, peak = probe(work, partial(traced, lambda: ct.Accumulator().update(true, pred)))
    measure(work, peak / 1e6, "MB", 1.3)
    once, _ = traced(lambda: summed(1))
    ten_times, _ = traced(lambda: summed(10))
    measure("state after 168M rows, over that after 17M", ten_times / once, "times", 1.05)


def test_start(probe, measure, tmp_path, monkeypatch):
    code = """
import time, numpy as np, classtally as ct
start, acc = time.perf_counter(), ct.Accumulator(10)
acc.update(np.arange(256) % 10, np.arange(256) % 10)
print(time.perf_counter() - start)
"""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    for cache, limit in (("cold", 5), ("warm", 1)):
        work = f"first update, {cache} cache"
        seconds = float(probe(work, lambda: subprocess.check_output([sys.executable, "-c", code])))
        measure(work, seconds, "s", limit)
