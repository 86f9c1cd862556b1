"""Times classtally beside its peers, and prints the table of ratios. Run `pytest bench`.

Each round runs every peer and then classtally, so that drift in the machine's speed meets them alike. The best
round of each is compared. A missed target is marked in the table and fails nothing.
"""

import json
import os
import platform
import shutil
import time
from importlib import metadata

import pytest

_PACKAGES = "numpy numba pyarrow polars duckdb scikit-learn torch torchmetrics torcheval dask pyspark".split()
_rows, _races = [], []


def _figure(value):
    return f"{value:,.0f}" if value >= 99.95 else f"{value:.3g}"


def _duration(seconds):
    unit, scale = next(((u, s) for u, s in (("s", 1), ("ms", 1e-3)) if seconds >= s), ("µs", 1e-6))
    return f"{_figure(seconds / scale)} {unit}"


def _verdict(met, target):
    return target if met else f"{target}: **missed**"


def _repeated(function, calls):
    def run():
        for _ in range(calls):
            function()

    return function if calls == 1 else run


@pytest.fixture
def race():
    """Compare `ours` with each of `peers`.

    `faster` is the least speed-up wanted over every peer, or a mapping from peer to speed-up; below 1 it is
    an allowance. `goal` is the same for stretch goals. `scale` multiplies a peer's time, to extrapolate.
    With `fastest_only`, only the fastest peer is shown.
    """

    def run(work, ours, peers, faster=None, rows=None, rounds=7, calls=1, goal=None, scale=1, fastest_only=False):
        contenders = {name: _repeated(each, calls) for name, each in (peers | {None: ours}).items()}
        best = dict.fromkeys(contenders, float("inf"))
        ours()  # compiles
        for _ in range(rounds):
            for name, contender in contenders.items():
                start = time.perf_counter()
                contender()
                best[name] = min(best[name], (time.perf_counter() - start) / calls * (scale if name else 1))
        own = best.pop(None)

        def shown(seconds):
            return f"{_figure(seconds / rows * 1e9)} ns/row" if rows else _duration(seconds)

        for name, theirs in [min(best.items(), key=lambda entry: entry[1])] if fastest_only else best.items():
            wanted = []
            for kind, bound in (("", faster), ("goal ", goal)):
                if (bound := bound.get(name) if isinstance(bound, dict) else bound) is not None:
                    text = f"{_figure(bound)}× faster" if bound >= 1 else f"≤ {1 / bound:.3g}× the time"
                    wanted.append(_verdict(theirs / own >= bound, kind + text))
            ratio = f"{_figure(theirs / own)}× faster" if theirs >= own else f"{_figure(own / theirs)}× the time"
            _races.append({"work": work, "peer": name, "seconds": own, "peer_seconds": theirs})
            _rows.append((work, shown(own), f"{name}: {shown(theirs)}", ratio, "; ".join(wanted)))

    return run


@pytest.fixture
def measure():
    """Record a figure that is no race, such as bytes, with the most that it may be."""

    def record(work, value, unit, limit=None, beside=""):
        target = "" if limit is None else _verdict(value <= limit, f"≤ {limit:g} {unit}")
        _rows.append((work, f"{_figure(value)} {unit}", beside, "", target))

    return record


@pytest.fixture
def folder(tmp_path):
    yield tmp_path
    shutil.rmtree(tmp_path)  # gigabytes


def pytest_addoption(parser):
    parser.addoption("--races", metavar="FILE", help="also write the races' times as JSON, for bench/chart.py")


def pytest_terminal_summary(terminalreporter, config):
    if not _rows:
        return
    if path := config.getoption("--races"):
        with open(path, "w", encoding="utf-8") as file:
            json.dump(_races, file)
    installed = {distribution.name.lower(): distribution.version for distribution in metadata.distributions()}
    versions = ", ".join(f"{name} {installed[name]}" for name in _PACKAGES if name in installed)
    terminalreporter.write_line(f"\n{os.cpu_count()} cores, Python {platform.python_version()}, {versions}\n")
    for row in [("work", "classtally", "beside", "ratio", "target"), ("---",) * 5, *_rows]:
        terminalreporter.write_line(f"| {' | '.join(row)} |")
