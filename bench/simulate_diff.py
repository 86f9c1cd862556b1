"""Simulates how often `diff` cries wolf between two samples of one population, and whether it finds a planted fall.

Run `python bench/simulate_diff.py [RUNS]`. It prints a table in docs/diff.md.
"""

import sys
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import classtally as ct

SLICES, CLASSES, FALL = 200, 3, 0.1
# The rows of a slice, its clusters if it has any, and the share of the runs that the case gets.
CASES = [(2000, None, 1), (50, None, 0.2), (2000, 40, 0.05)]


def sample(rng, accuracy, rows, clusters):
    """An accumulator of slices of about `rows` rows each, whose chances of being right are `accuracy`."""
    slices = np.repeat(np.arange(SLICES), clusters or 1)
    right = accuracy[slices]
    if clusters:
        right = rng.beta(20 * right, 20 * (1 - right))
    chances = np.where(np.eye(CLASSES).ravel(), right[:, None], (1 - right[:, None]) / (CLASSES - 1)) / CLASSES
    counts = rng.poisson(chances * rows / (clusters or 1))
    unit, cell = np.nonzero(counts)
    ids = rng.integers(0, 2**62, len(slices))[unit] if clusters else None
    return ct.Accumulator(CLASSES, confusion=True).update(
        *np.divmod(cell, CLASSES), counts=counts[unit, cell], groups=slices[unit], clusters=ids
    )


def simulate(rows, clusters, runs, seed=0):
    """The shares of runs with an alarm for accuracy and macro F1, overall and in any slice; and with the fall first."""
    rng, outcomes = np.random.default_rng(seed), []
    warnings.simplefilter("ignore")
    for _ in range(runs):
        accuracy, fallen = rng.uniform(0.7, 0.95, SLICES), rng.integers(SLICES)
        before = sample(rng, accuracy, rows, clusters)
        same = ct.diff(before, sample(rng, accuracy, rows, clusters))
        worse = ct.diff(before, sample(rng, accuracy - FALL * (np.arange(SLICES) == fallen), rows, clusters))
        alarms = [same.difference(name).p_value < 0.05 for name in ("accuracy", "macro_f1")]
        groups = same.to_dict()["groups"]
        alarms.append(any(group["significant"] for group in groups))
        alarms.append(any(group["explained"]["macro_f1"]["significant"] for group in groups))
        outcomes.append([*alarms, worse.explain()[0].key == fallen])
    return np.mean(outcomes, axis=0)


if __name__ == "__main__":
    runs = int(sys.argv[1]) if sys.argv[1:] else 10_000
    header = ["rows a slice", "clusters a slice", "runs", "alarms: accuracy", "macro F1", "any slice"]
    header += ["any slice's macro F1", "fall is first"]
    cases = [(rows, clusters, int(runs * share)) for rows, clusters, share in CASES]
    with ProcessPoolExecutor() as pool:
        found = pool.map(simulate, *zip(*cases, strict=True))
        rows = [
            [*(f"{value:,}" if value else "none" for value in case), *(f"{100 * share:.1f}" for share in shares)]
            for case, shares in zip(cases, found, strict=True)
        ]
    for row in [header, ["---"] * len(header), *rows]:
        print(f"| {' | '.join(row)} |")
