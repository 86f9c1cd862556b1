"""Times classtally beside its peers with pytest-benchmark, and prints the table of ratios. Run `pytest bench`.

A race is a group, and each contender is a benchmark in it. Each round runs every peer and then classtally, so that
drift in the machine's speed meets them alike. What the table needs besides times is in `extra_info`.
"""

import copy
import shutil
from contextlib import suppress
from functools import partial
from importlib import metadata

import pytest
from greenlet import getcurrent, greenlet

from bench import table

_PACKAGES = "numpy numba pyarrow polars duckdb scikit-learn torch torchmetrics torcheval dask pyspark".split()
_RESULTS = pytest.StashKey[list]()


class Benchmarks:
    """The benchmarks of one test.

    pytest-benchmark gives a test one fixture, which runs once. Contenders must share a test to take turns, so each
    gets a copy of it, under a name of its own. Copying and renaming are all that its manual doesn't describe.
    """

    def __init__(self, fixture):
        self._fixture = fixture
        self._unused = copy.copy(fixture)
        self.latest = None

    def add(self, work, contender, **extra_info):
        # The fixture itself goes first, since it warns if it is never run.
        benchmark = self._fixture if self.latest is None else copy.copy(self._unused)
        benchmark.group = work
        benchmark.name = contender
        benchmark.fullname = f"{self._unused.fullname}: {work}: {contender}"  # what --benchmark-compare matches
        benchmark.extra_info = {"figures": [], **extra_info}
        self.latest = benchmark
        return benchmark


class _AbandonedError(Exception):
    """Another contender of the race failed."""


def _take_turns(contenders, rounds, calls):
    """Run a round of each (benchmark, job) in turn.

    `pedantic` runs all its rounds in one call, so each call is suspended after every round. Greenlets do that on
    one thread; with a thread each, torch would start a pool for every contender.
    """
    hand_over = getcurrent().switch
    running = [
        greenlet(partial(benchmark.pedantic, job, rounds=rounds, iterations=calls, teardown=hand_over))
        for benchmark, job in contenders
    ]
    try:
        while running:
            for turn in running:
                turn.switch()
            running = [turn for turn in running if not turn.dead]
    finally:
        for turn in running:
            with suppress(_AbandonedError):
                turn.throw(_AbandonedError)  # keeps half a race out of the JSON


def _for_peer(bound, peer):
    return bound.get(peer) if isinstance(bound, dict) else bound


@pytest.fixture
def benchmarks(benchmark):
    return Benchmarks(benchmark)


@pytest.fixture
def race(benchmarks):
    """Compare `ours` with each of `peers`. If `ours` is a mapping of names to calls, its slowest is shown.

    `faster` is the least speed-up wanted over every peer, or a mapping from peer to speed-up; below 1 it is
    an allowance. `goal` is the same for stretch goals. `limit` is the most seconds that `ours` may take.
    `scale` multiplies a peer's time, to extrapolate. With `fastest_only`, only the fastest peer is shown.
    """

    def run(
        work, ours, peers, faster=None, rows=None, rounds=7, calls=1, goal=None, limit=None, scale=1, fastest_only=False
    ):
        contenders = []
        for name, job in peers.items():
            targets = {"faster": _for_peer(faster, name), "goal": _for_peer(goal, name)}
            contenders.append((benchmarks.add(work, name, role="peer", scale=scale, **targets), job))
        for name, job in (ours if isinstance(ours, dict) else {table.OURS: ours}).items():
            job()  # compiles
            own = benchmarks.add(work, name, role="ours", rows=rows, limit=limit, fastest_only=fastest_only)
            contenders.append((own, job))
        _take_turns(contenders, rounds, calls)

    return run


@pytest.fixture
def timed(benchmarks):
    """Time a job that has no peer, with the most seconds that it may take. Returns what the job does."""

    def run(work, job, limit=None, rounds=1):
        return benchmarks.add(work, table.OURS, role="ours", limit=limit).pedantic(job, rounds=rounds)

    return run


@pytest.fixture
def probe(benchmarks):
    """Run a job once for the figures that it returns. Its time is saved, but has no row in the table."""

    def run(work, job):
        return benchmarks.add(work, table.OURS, role="probe").pedantic(job)

    return run


@pytest.fixture
def measure(benchmarks):
    """Add a figure, such as bytes, to the test's latest benchmark, with the most that it may be."""

    def record(work, value, unit, limit=None, beside=""):
        assert benchmarks.latest is not None, "A figure belongs to a benchmark. Call probe, timed or race first."
        figure = {"work": work, "value": value, "unit": unit, "limit": limit, "beside": beside}
        benchmarks.latest.extra_info["figures"].append(figure)

    return record


@pytest.fixture
def folder(tmp_path):
    yield tmp_path
    shutil.rmtree(tmp_path)  # gigabytes


def pytest_benchmark_update_machine_info(config, machine_info):
    installed = {distribution.name.lower(): distribution.version for distribution in metadata.distributions()}
    machine_info["packages"] = {name: installed[name] for name in _PACKAGES if name in installed}


def pytest_benchmark_group_stats(config, benchmarks, group_by):
    """Keep this run's records, in the shape that the JSON gives them. The grouping is left to the plugin."""
    config.stash[_RESULTS] = [record | {"stats": record} for record in benchmarks if record["path"] is None]


def pytest_terminal_summary(terminalreporter, config):
    if records := config.stash.get(_RESULTS, None):
        terminalreporter.write_line(f"\n{table.render(records)}")
