"""Calls beside the same ones in an earlier release, which is taken from the repository's history."""

import io
import os
import subprocess
import sys
import tarfile
from contextlib import contextmanager
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
RELEASES = {"0.1": "9afb941", "0.2": "ba63b45"}
# Each version runs in a process of its own, which makes the calls whenever it is sent a line.
WORKER = """
import sys, numpy as np, classtally as ct
rng = np.random.default_rng(0)
true = rng.integers(0, {classes}, {rows})
pred = np.where(rng.random({rows}) < 0.8, true, rng.integers(0, {classes}, {rows}))
weights = 0.5 + rng.random({rows})
declared, discovered = ct.Accumulator({classes}), ct.Accumulator()
for _ in sys.stdin:
    for _ in range({calls}):
        {call}
    print(flush=True)
"""
# The release, the call and its sizes; then the speed-up wanted, and the goal.
RACES = {
    "16M weighted labels": ("0.1", "declared.update(true, pred, sample_weight=weights)", 2**24, 100, 1, 1, None),
    "10,000 updates of 256 labels": ("0.1", "declared.update(true, pred)", 256, 10, 10_000, 0.6, 1),
    "1,000 updates of one row of strings": ("0.2", "discovered.update(['cat'], ['dog'])", 1, 2, 1000, 4, 10),
}


@contextmanager
def worker(code, **environment):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], env=os.environ | environment, text=True, **pipes) as process:

        def run():
            print(file=process.stdin, flush=True)
            assert process.stdout.readline()

        run()  # compiles
        yield run


@pytest.mark.parametrize("work", RACES)
def test_beside_a_release(race, tmp_path, work):
    release, call, rows, classes, calls, faster, goal = RACES[work]
    archive = subprocess.run(["git", "archive", RELEASES[release], "src"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("needs the repository's history")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(tmp_path, filter="data")
    code = WORKER.format(call=call, rows=rows, classes=classes, calls=calls)
    old = {"PYTHONPATH": str(tmp_path / "src"), "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    with worker(code) as ours, worker(code, **old) as theirs:
        race(work, ours, {f"classtally {release}": theirs}, faster, goal=goal, rounds=15)
