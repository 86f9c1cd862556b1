"""Jobs whose cost could outgrow them, each at its size and at a tenth of it."""

import subprocess
import sys

import numpy as np
import pyarrow.csv
import pytest

import classtally as ct
from bench.log_files import COMMAND, process
from bench.workloads import labels, string_table, traced

LINEAR = 15  # the most that ten times the job may cost, in times
REFUSED = """
import resource, sys, time, numpy as np, classtally as ct
ids = np.arange(int(sys.argv[1]))
ct.Accumulator().update(ids[:9], ids[:9], groups=ids[:9])  # loads the kernels
used = int(open("/proc/self/statm").read().split()[5]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_DATA, (used + 2**30, used + 2**30))
start = time.perf_counter()
try:
    {}
except ct.ClasstallyError as error:
    print(time.perf_counter() - start, error)
"""
BY_ID = {
    "a log by its ids": "ct.score_files(sys.argv[2], by='id')",
    "ids as groups, 100 classes, `max_bytes` of 100 MB": (
        "ct.Accumulator(max_bytes=10**8).update(ids % 100, ids % 100, groups=ids)"
    ),
}


@pytest.fixture
def growth(race):
    """Time the job that `make` gives for `size`, and for a tenth of it."""

    def run(work, size, make, limit=None):
        race(work.format(size), make(size), {"a tenth of it": make(size // 10)}, 1 / LINEAR, limit=limit, rounds=2)

    return run


def test_printing_many_slices(growth):
    def make(slices):
        state = ct.Accumulator().update(*labels(10 * slices, 10), groups=np.arange(10 * slices) % slices)
        return lambda: str(state.result())

    growth("`print` of {:,} slices", 100_000, make, limit=2)


def test_intervals_of_many_classes(growth):
    def make(classes):
        state = ct.Accumulator(confusion=True).update(*labels(20 * classes, classes))
        return lambda: state.result().to_dict(intervals=True)

    growth("intervals of {:,} classes", 100_000, make, limit=3)


def test_the_page_of_many_classes(growth, folder):
    def make(classes):
        path = folder / f"{classes}.tally"
        ct.Accumulator(confusion=True).update(*labels(20 * classes, classes)).save(path)
        return process(*COMMAND, "merge", path, "--intervals", "--output", folder / "report.html")

    growth("HTML report of {:,} classes, with intervals, start to exit", 100_000, make, limit=3)


def test_an_exact_window(growth):
    def make(rows):
        true, pred = labels(rows, 10)
        return lambda: ct.Window(ct.Accumulator(), rows=rows, buckets=rows).update(true, pred).result()

    growth("filling and reading a window of {0:,} rows in {0:,} buckets", 2000, make)


def test_the_sum_of_many_shards(growth):
    def make(count):
        shards = [ct.Accumulator(shard=number).update([0, 1], [0, number % 2]) for number in range(count)]
        return lambda: sum(shards)

    growth("`sum` of {:,} shards with ids", 10_000, make)


def test_skipping_open_quotes(growth, folder):
    def make(lines):
        (path := folder / f"{lines}.csv").write_text("true,pred\na,a\n" + 'a,"b\n' * lines)
        return lambda: ct.score_files(path, skip_bad=True)

    growth("`--skip-bad` on {:,} lines with an open quote", 20_000, make)


def test_saving_a_large_state(growth, measure):
    def filled(slices):
        return ct.Accumulator(1000).update(*labels(100 * slices, 1000), groups=np.arange(100 * slices) % slices)

    growth("`to_bytes` of {:,} slices × 1,000 classes", 10_000, lambda slices: filled(slices).to_bytes)
    for slices in (10_000, 1000):
        _, peak = traced(filled(slices).to_bytes)
        measure(f"its peak memory for {slices:,} slices", peak / (slices * 1000 * 3 * 8), "copies of the state", 1)


@pytest.mark.skipif(sys.platform != "linux", reason="caps the memory of a process")
@pytest.mark.parametrize("rows", [3_000_000, 300_000])
@pytest.mark.parametrize("work", BY_ID)
def test_a_slice_for_each_row_is_refused_under_a_memory_cap(probe, measure, folder, work, rows):
    pyarrow.csv.write_csv(string_table(rows, 10), folder / "log.csv")
    command = [sys.executable, "-c", REFUSED.format(BY_ID[work]), str(rows), folder / "log.csv"]
    name = f"refusing {work}: {rows:,} rows, within 1 GB"
    done = probe(name, lambda: subprocess.run(command, capture_output=True, text=True, timeout=100))
    assert "max_bytes" in done.stdout, done.stderr
    measure(name, float(done.stdout.split()[0]), "s", limit=3)


def test_the_sum_of_shards_that_each_bring_new_slices(growth):
    def make(count):
        true, pred = labels(100, 10)
        shards = [ct.Accumulator().update(true, pred, groups=np.arange(100) + 100 * number) for number in range(count)]
        return lambda: sum(shards).result()

    growth("`sum` of {:,} shards with 100 new slices each", 2000, make)


def test_loading_a_window_of_many_steps(growth):
    def make(steps):
        data = ct.Window(ct.Accumulator(), rows=steps, buckets=steps).update(*labels(steps, 10)).to_bytes()
        return lambda: ct.from_bytes(data)

    growth("loading a window of {:,} steps", 50_000, make)


def test_filling_a_window_with_shuffled_times(growth):
    def make(steps):
        true, pred = labels(20 * steps, 10)
        times = np.random.default_rng(0).permutation(20 * steps) / 20
        return lambda: ct.Window(ct.Accumulator(), seconds=steps, buckets=steps).update(true, pred, time=times)

    growth("filling a window of {:,} steps with shuffled times", 50_000, make)
