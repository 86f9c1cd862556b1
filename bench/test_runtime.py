"""What the kernels' runtime costs: the plain way, and the first run after installing."""

import io
import os
import subprocess
import tarfile
import tempfile
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import pytest
import torch

import classtally as ct
from bench.log_files import COMMAND, plain_log, process
from bench.test_updates import CALLS
from bench.workloads import labels
from classtally import _kernels
from classtally._kernels.runtime import functions, plain
from classtally._tasks import scores

ROOT = Path(__file__).parent.parent
RELEASE_0_2 = "ba63b45"


@cache
def plain_kernels():
    return {name: plain.compile_kernel(functions.kernel_named(name)) for name in _kernels.__all__}


@contextmanager
def plain_way():
    """As under CLASSTALLY_PLAIN_NUMBA=1, but for a while, so that both ways can take turns in one process."""

    def forget_bound_kernels():
        scores._argmax.cache_clear()
        scores._threshold.cache_clear()

    fast = {name: getattr(_kernels, name) for name in _kernels.__all__}
    vars(_kernels).update(plain_kernels())
    forget_bound_kernels()
    try:
        yield
    finally:
        vars(_kernels).update(fast)
        forget_bound_kernels()


@pytest.mark.parametrize("call", CALLS, ids=lambda name: name.replace("×", "x"))
def test_a_training_call_the_plain_way(race, call):
    torch.manual_seed(0)
    ours, peers, _ = CALLS[call]()
    with plain_way():
        race(f"plain Numba: {call}", ours, peers, 2, calls=3 if "19" in call else 200, rounds=15, fastest_only=True)


def many_labels(_):
    rows = labels(2**24, 10)
    return lambda: ct.Accumulator(10).update(*rows)


def many_logits(_):
    rows = torch.randint(1000, (16_384,)), torch.randn(16_384, 1000)
    return lambda: ct.Accumulator(1000).update_logits(*rows)


def many_scores(_):
    rows = torch.randint(2, (10**7,)), torch.rand(10**7)
    return lambda: ct.Accumulator(bins=True).update_proba(*rows)


def many_cells(_):
    rows = torch.randint(2, (100_000, 100)), torch.rand(100_000, 100)
    return lambda: ct.Accumulator(100, multilabel=True).update_proba(*rows)


def log(path):
    plain_log(path)
    return lambda: ct.score_files(path)


BULK = {
    "16M labels": many_labels,
    "16,384 x 1,000 logits": many_logits,
    "10M scores into bins": many_scores,
    "100,000 x 100 multilabel scores": many_cells,
    "10M rows of CSV": lambda folder: log(folder / "log.csv"),
    "10M rows of JSON Lines": lambda folder: log(folder / "log.jsonl"),
}


@pytest.mark.parametrize("work", BULK)
def test_bulk_work_the_plain_way(race, folder, work):
    job = BULK[work](folder)
    race(f"plain Numba: {work}", plain_way()(job), {"the fast way": job}, 1 / 1.3)


def test_the_readmes_command_on_a_cold_cache(race, tmp_path):
    def cold(source):
        def run():
            environment = os.environ | {"PYTHONPATH": str(source), "NUMBA_CACHE_DIR": tempfile.mkdtemp(dir=tmp_path)}
            process(*COMMAND, "score", ROOT / "examples/digits.csv", env=environment)()

        return run

    archive = subprocess.check_output(["git", "archive", RELEASE_0_2, "src"], cwd=ROOT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(tmp_path, filter="data")
    peers = {"release 0.2": cold(tmp_path / "src")}
    race("the README's command, cold cache", cold(ROOT / "src"), peers, 1, goal=2, rounds=3)
