"""Merging, intervals and windows."""

import numpy as np
import pytest
from sklearn.metrics import f1_score

import classtally as ct
from bench.workloads import labels, traced


def test_merging_many_saved_states(race, measure, tmp_path):
    names = np.array([f"class_{number}" for number in range(1000)])
    state = ct.Accumulator().update(*(names[side] for side in labels(1_000_000, 1000)))
    for shard in range(10_000):
        (tmp_path / f"{shard}.tally").write_bytes(state.empty(shard=shard).merge(state).to_bytes())

    def merged(count):
        total = state.empty()
        for shard in range(count):
            total.merge(ct.load(tmp_path / f"{shard}.tally"))
        return total

    work = "loading and merging 10,000 states, K = 1,000"
    race(work, lambda: merged(10_000), {"ten times 1,000 states": lambda: merged(1000)}, 1 / 1.15, scale=10, rounds=1)
    one = traced(lambda: ct.load(tmp_path / "0.tally"))[0]
    measure(
        "its peak memory, shard ids included",
        traced(lambda: merged(10_000))[1] / 1e6,
        "MB",
        beside=f"one loaded state: {one / 1e6:.2f} MB",
    )
    measure("a saved state, K = 1,000", (tmp_path / "0.tally").stat().st_size / 1000, "KB", 40)


def test_merging_a_million_classes(race):
    first, second = (ct.Accumulator(10**6).update(*labels(4 * 10**6, 10**6, seed=seed)) for seed in (0, 1))
    tables = np.ones((2, 10**6, 3), np.int64)
    race(
        "merging two states, K = 1M",
        lambda: first.merge(second),
        {"NumPy add": lambda: tables[0] + tables[1]},
        1 / 3,
        rounds=15,
    )


def test_interval(race):
    true, pred = labels(10**6, 100)
    accumulator, rng = ct.Accumulator(confusion=True).update(true, pred), np.random.default_rng(0)

    def one_resample():
        rows = rng.integers(0, len(true), len(true))
        return f1_score(true[rows], pred[rows], average="macro")

    peers = {"1,000 resamples in scikit-learn, from one": one_resample}
    race(
        "macro F1 interval, 1M rows, K = 100",
        lambda: accumulator.result().interval("macro_f1"),
        peers,
        1000,
        scale=1000,
    )


@pytest.mark.parametrize("length", [{"rows": 10_000}, {"rows": 1_000_000}, {"seconds": 300}], ids=str)
def test_window_update(race, length):
    true, pred = labels(256, 10)
    plain = ct.Accumulator(10)
    window, ((unit, size),) = ct.Window(plain.empty(), **length), length.items()
    peers = {"plain": lambda: plain.update(true, pred)}
    race(f"256 labels into a window of {size:,} {unit}", lambda: window.update(true, pred), peers, 1 / 2, calls=10_000)


def test_window_memory(probe, measure):
    def fed(rows):
        window = ct.Window(ct.Accumulator(), rows=1_000_000)
        for turn in range(rows // len(true)):
            window.update(true + turn // 10, pred + turn // 10)  # labels come and go
        return window

    true, pred = labels(10_000, 100)
    short, _ = traced(lambda: fed(10**7))
    long, _ = probe("a window's memory after 10⁸ rows", lambda: traced(lambda: fed(10**8)))
    measure(
        "a window's memory after 10⁸ rows, over that after 10⁷", long / short, "times", 1.15, f"{long / 1e3:.0f} KB"
    )
