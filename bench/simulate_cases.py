"""Simulates the intervals and tests over cases, and the tests of two models' scores.

Run `python bench/simulate_cases.py [RUNS]`. It prints the table in docs/cases.md.
"""

import sys
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import classtally as ct

CASES = (20, 50, 200)
PIXELS = 64
ROWS_A_CASE = 10  # of the scores, which are independent
POPULATION = 200_000


def images(rng, count):
    """Masks of uneven size, and two equally good models. Each image has its own difficulty, and each model its luck."""
    true = rng.random((count, PIXELS)) < rng.beta(3, 6, (count, 1))
    difficulty = rng.beta(2, 14, (count, 1))
    flips = rng.random((2, count, PIXELS)) < difficulty * rng.lognormal(0, 0.4, (2, count, 1))
    return ct.Comparison(2).update(true, *(true ^ flips), groups=np.arange(count)).result()


def scores(rng, rows):
    """Two equally good models, whose scores share a part. A row's id is its cluster."""
    true = rng.random(rows) < 0.3
    logits = 1.5 * true - 1.5 + rng.normal(size=rows) + 0.6 * rng.normal(size=(2, rows))
    return ct.Comparison(bins="exact").update_logits(true, *logits, clusters=np.arange(rows)).result()


def multilabel(rng, rows):
    true = rng.random((rows, 4)) < 0.3
    flips = rng.random((2, rows, 4)) < rng.beta(2, 8, (rows, 1))
    return ct.Comparison(multilabel=True).update(true, *(true ^ flips), clusters=np.arange(rows)).result()


def simulate(cases, runs):
    """The share of runs in which each interval held the population's value, and in which each test raised an alarm."""
    rng = np.random.default_rng(cases)
    mean, pooled = images(rng, POPULATION).a.metrics(["dice[1].group_mean", "dice[1]"]).values()
    outcomes = []
    for _ in range(runs):
        masks = images(rng, cases)
        ranked = scores(rng, ROWS_A_CASE * cases)
        with warnings.catch_warnings(action="ignore"):
            of_mean = masks.a.interval("dice[1].group_mean")
            of_pooled = masks.a.interval("dice[1]", over="groups")
            tests = {
                "mean Dice": masks.difference("dice[1].group_mean"),
                "pooled Dice": masks.difference("dice[1]", over="groups"),
                "pixels taken as independent": masks.difference("dice[1]"),
                "AUROC": ranked.difference("binary_roc_auc"),
                "average precision": ranked.difference("binary_average_precision"),
                "log loss": ranked.difference("log_loss"),
                "multilabel F1": multilabel(rng, ROWS_A_CASE * cases).difference("macro_f1"),
            }
        outcome = {
            "covers: mean Dice": of_mean.low <= mean <= of_mean.high,
            "covers: pooled Dice": of_pooled.low <= pooled <= of_pooled.high,
        }
        outcomes.append(outcome | {f"alarms: {name}": test.p_value < 0.05 for name, test in tests.items()})
    return {name: np.mean([outcome[name] for outcome in outcomes]) for name in outcomes[0]}


if __name__ == "__main__":
    runs = int(sys.argv[1]) if sys.argv[1:] else 2000
    with ProcessPoolExecutor() as pool:
        found = list(pool.map(simulate, CASES, [runs] * len(CASES)))
    header = ["percent of runs", *(f"{cases} cases" for cases in CASES)]
    rows = [[name, *(f"{100 * shares[name]:.1f}" for shares in found)] for name in found[0]]
    for row in [header, ["---"] * len(header), *rows]:
        print(f"| {' | '.join(row)} |")
