"""The machinery of bench/, on tiny races under a clock that only the contenders move."""

import json
import os
import subprocess
import sys

import pytest

from tests.support import ROOT

pytest.importorskip("pytest_benchmark")
pytest.importorskip("greenlet")

RACES = """
import os
import pytest

now = 0
turns = []
pytestmark = pytest.mark.benchmark(timer=lambda: now)

def taking(seconds, name):
    def job():
        global now
        now += seconds
        turns.append(name)
        return name
    return job

def test_race(race, measure):
    ours = taking(int(os.environ["OUR_SECONDS"]), "o")
    peers = {"quick": taking(8, "q"), "slow": taking(20, "s")}
    race("256 labels", ours, peers, {"quick": 5}, goal=3, rounds=3, calls=2)
    assert "qqssoo" * 3 in "".join(turns)
    measure("its memory", 12, "MB", limit=10)

def test_the_slowest_of_ours_beside_the_fastest_peer(race):
    ours = {"plain": taking(1, "p"), "masked": taking(3, "m")}
    race("options", ours, {"quick": taking(1, "q"), "slow": taking(9, "s")}, scale=2, fastest_only=True)

def test_alone(timed, probe, measure):
    timed("a job", taking(3, "j"), limit=4)
    measure("a size", len(probe("sizing", taking(1, "abc"))), "bytes")

def test_a_contender_fails(race):
    with pytest.raises(ZeroDivisionError):
        race("broken", taking(1, "o"), {"first": taking(1, "f"), "second": lambda: 1 / 0})
"""
ROWS = """\
| 256 labels | 2 s | quick: 8 s | 4× faster | 5× faster: **missed**; goal 3× faster |
| 256 labels | 2 s | slow: 20 s | 10× faster | goal 3× faster |
| its memory | 12 MB |  |  | ≤ 10 MB: **missed** |
| options: masked | 3 s | quick: 2 s | 1.5× the time |  |
| a job | 3 s |  |  | ≤ 4 s |
| a size | 3 bytes |  |  |  |
"""


def run(folder, module, *arguments, status=0, our_seconds=2):
    # pytest-benchmark times nothing where it sees xdist's variables.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    environment |= {"PYTHONPATH": str(ROOT), "PYTHONUTF8": "1", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    environment["OUR_SECONDS"] = str(our_seconds)
    line = [sys.executable, "-m", module, *arguments]
    done = subprocess.run(line, cwd=folder, env=environment, capture_output=True, encoding="utf-8")
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def test_a_run_is_saved_compared_tabled_and_drawn(tmp_path):
    (tmp_path / "test_races.py").write_text(RACES)
    bench = ["pytest", "-p", "pytest_benchmark.plugin", "-p", "bench.conftest"]
    assert ROWS in run(tmp_path, *bench, "--benchmark-save=before", "--benchmark-json=races.json")

    records = json.loads((tmp_path / "races.json").read_text())["benchmarks"]
    rounds = {record["name"]: record["stats"]["data"] for record in records if record["group"] == "256 labels"}
    assert rounds == {"quick": [8] * 3, "slow": [20] * 3, "classtally": [2] * 3}
    assert "broken" not in {record["group"] for record in records}

    (saved,) = tmp_path.glob(".benchmarks/*/0001_before.json")
    assert ROWS in run(tmp_path, "bench.table", saved)
    run(tmp_path, "bench.chart", "races.json", "--output", "speed.svg")
    assert ">4.0×<" in (tmp_path / "speed.svg").read_text(encoding="utf-8")

    output = run(tmp_path, *bench, "--benchmark-compare", "--benchmark-compare-fail=min:10%", status=1, our_seconds=3)
    (regression,) = [line for line in output.splitlines() if "has failed" in line]
    assert "classtally (0001_before)" in regression
