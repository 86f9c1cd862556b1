"""Simulates how often 95% intervals hold the true value, and how often the paired test cries wolf.

Run `python bench/simulate_intervals.py [RUNS]`. It prints the table in docs/uncertainty.md.
"""

import sys
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import classtally as ct

METRICS = ("accuracy", "macro_f1", "macro_precision", "macro_recall", "weighted_f1", "mcc", "kappa")
PAIRED = ("accuracy", "macro_f1")
# The share of each class, and the chance that a model gets one of its rows right.
PROBLEMS = {
    "2 balanced": (np.ones(2), np.full(2, 0.8)),
    "5 balanced": (np.ones(5), np.linspace(0.9, 0.6, 5)),
    "5 balanced, 97% right": (np.ones(5), np.full(5, 0.97)),
    "50 balanced": (np.ones(50), np.linspace(0.9, 0.5, 50)),
    "10 skewed": (1 / np.arange(1, 11) ** 1.5, np.linspace(0.92, 0.55, 10)),
    "3, one of 1%": (np.array([0.7, 0.29, 0.01]), np.array([0.95, 0.85, 0.6])),
}
ROWS = (200, 1000, 3000, 10_000, 100_000)


def population(problem):
    """The chance of each true class, and of each prediction given it. Mistakes lean to the common classes."""
    shares, right = PROBLEMS[problem]
    shares = shares / shares.sum()
    wrong = shares * (1 - np.eye(len(shares)))
    return shares, np.diag(right) + (1 - right)[:, None] * wrong / wrong.sum(axis=1, keepdims=True)


def simulate(problem, rows, runs, seed=0):
    """Coverage of each of METRICS, false alarms for each of PAIRED, and the share of runs with a warning."""
    rng, (shares, given) = np.random.default_rng(seed), population(problem)
    truth = ct.Accumulator.from_confusion((shares[:, None] * given * 1e15).round()).result()
    # Two equally good models: half the time B copies A, and otherwise it draws for itself.
    joint = shares[:, None, None] * given[:, :, None] * (np.eye(len(shares)) + given[:, None, :]) / 2
    targets, outcomes = [truth.metric(name) for name in METRICS], []
    for _ in range(runs):
        counts = rng.multinomial(rows, joint.ravel()).reshape(joint.shape)
        cells = np.nonzero(counts)
        r = ct.Comparison().update(*cells, counts=counts[cells]).result()
        with warnings.catch_warnings(record=True, action="always") as caught:
            intervals = [r.a.interval(name) for name in METRICS]
            alarms = [r.difference(name).p_value < 0.05 for name in PAIRED]
        covered = [low <= target <= high for (_, low, high), target in zip(intervals, targets, strict=True)]
        outcomes.append([*covered, *alarms, bool(caught)])
    return np.split(np.mean(outcomes, axis=0), [len(METRICS), len(METRICS) + len(PAIRED)])


def table_row(problem, rows, runs):
    coverage, alarms, (warned,) = simulate(problem, rows, runs)
    cells = [f"{100 * share:.1f}" if 0.93 <= share <= 0.97 else f"**{100 * share:.1f}**" for share in coverage]
    cells += [f"{100 * share:.1f}" if share <= 0.07 else f"**{100 * share:.1f}**" for share in alarms]
    return [problem, f"{rows:,}", f"{population(problem)[0].min() * rows:,.0f}", *cells, f"{100 * warned:.0f}"]


if __name__ == "__main__":
    runs = int(sys.argv[1]) if sys.argv[1:] else 2000
    header = ["classes", "rows", "rarest", *METRICS, *(f"alarms: {name}" for name in PAIRED), "warned"]
    with ProcessPoolExecutor() as pool:
        jobs = [pool.submit(table_row, problem, rows, runs) for problem in PROBLEMS for rows in ROWS]
        for row in [header, ["---"] * len(header), *(job.result() for job in jobs)]:
            print(f"| {' | '.join(row)} |")
