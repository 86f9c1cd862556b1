"""Simulates how often 95% intervals hold the true value when rows come in clusters.

Run `python bench/simulate_clusters.py [RUNS]`. It prints a table in docs/uncertainty.md.
"""

import sys
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import classtally as ct

CLUSTERS = (10, 20, 50, 200, 1000)
POPULATION = 20_000
CLASSES = 4
TAGS = ["O", "B-PER", "I-PER", "B-LOC"]


def population(rng):
    """Clusters of about 10 rows and of uneven size. Each has its own difficulty, and its own edge for model B."""
    sizes = 1 + rng.negative_binomial(3, 0.25, POPULATION)
    skill = rng.beta(4, 1.5, POPULATION)
    skill, other = (np.repeat(each, sizes) for each in (skill, skill ** rng.lognormal(-0.2, 0.6, POPULATION)))

    def guesses(true, chance, classes=CLASSES):
        return np.where((chance > rng.random(true.shape).T).T, true, rng.integers(0, classes, true.shape))

    rows = len(skill)
    true, tags, marks = rng.integers(0, CLASSES, rows), rng.integers(0, 4, (rows, 5)), rng.integers(0, 2, (rows, 3))
    return sizes, {
        "labels": (true, guesses(true, skill), guesses(true, other)),
        "weights": rng.uniform(0.2, 2, rows),
        "multilabel": (marks, guesses(marks, skill, 2)),
        "spans": (tags, guesses(tags, skill)),
        "scores": (true % 2, rng.normal(size=rows) + (true % 2 - 0.5) * 2.5 * skill**2),
    }


def measures(data, rows, ids):
    """For each column of the table, a function that gives an interval."""
    true, a, b = (column[rows] for column in data["labels"])
    paired = ct.Comparison().update(true, a, b, clusters=ids).result()
    weighted = ct.score(true, a, sample_weight=data["weights"][rows], clusters=ids)
    multilabel = ct.score(*(side[rows] for side in data["multilabel"]), labels=3, multilabel=True, clusters=ids)
    spans = ct.score(*(side[rows] for side in data["spans"]), labels=TAGS, spans=True, clusters=ids)
    scores = ct.Accumulator(2, bins=50).update_logits(*(side[rows] for side in data["scores"]), clusters=ids).result()
    return {
        "accuracy": paired.a.interval("accuracy"),
        "macro F1": paired.a.interval("macro_f1"),
        "under weights": weighted.interval("macro_f1"),
        "multilabel": multilabel.interval("macro_f1"),
        "spans": spans.interval("micro_f1"),
        "AUROC": scores.interval("binary_roc_auc"),
        "B − A": paired.difference("macro_f1"),
        "accuracy without `clusters`": ct.score(true, a).interval("accuracy"),
    }


def simulate(clusters, runs, seed):
    """The share of runs in which each interval held the population's value, and in which there was a warning."""
    rng = np.random.default_rng(seed)
    sizes, data = population(rng)
    starts, outcomes = np.cumsum(sizes) - sizes, []
    with warnings.catch_warnings(action="ignore"):
        targets = measures(data, slice(None), np.repeat(np.arange(POPULATION), sizes))
    for _ in range(runs):
        drawn = rng.integers(0, POPULATION, clusters)
        own = sizes[drawn]
        rows = np.repeat(starts[drawn] - np.cumsum(own) + own, own) + np.arange(own.sum())
        with warnings.catch_warnings(record=True, action="always") as caught:
            found = measures(data, rows, np.repeat(rng.integers(0, 2**62, clusters), own))
        held = [found[name].low <= target.estimate <= found[name].high for name, target in targets.items()]
        outcomes.append([*held, any("groups of clusters" in str(warning.message) for warning in caught)])
    return dict(zip([*targets, "warned"], np.mean(outcomes, axis=0), strict=True))


if __name__ == "__main__":
    runs = int(sys.argv[1]) if sys.argv[1:] else 2000
    with ProcessPoolExecutor() as pool:
        found = list(pool.map(simulate, CLUSTERS, [runs] * len(CLUSTERS), CLUSTERS))
    header = ["clusters", *found[0]]
    rows = [
        [f"{count:,}", *(f"{100 * share:.1f}" for share in shares.values())]
        for count, shares in zip(CLUSTERS, found, strict=True)
    ]
    for row in [header, ["---"] * len(header), *rows]:
        print(f"| {' | '.join(row)} |")
