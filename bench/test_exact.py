"""Exact areas, beside scikit-learn and torchmetrics."""

import numpy as np
import pytest
import torch
from sklearn.metrics import average_precision_score
from torchmetrics.classification import BinaryAveragePrecision

import classtally as ct
from bench.workloads import traced

ROWS = 10_240_000
BATCH = 256


def scored_rows(positives, rows=ROWS):
    rng = np.random.default_rng(0)
    true = (rng.random(rows) < positives).astype(np.int64)
    return true, (1 / (1 + np.exp(rng.normal(1 - 2 * true)))).astype(np.float32)


def exact(true, scores, size=ROWS):
    accumulator = ct.Accumulator(bins="exact")
    for start in range(0, len(true), size):
        accumulator.update_proba(true[start : start + size], scores[start : start + size])
    return accumulator


@pytest.mark.parametrize("positives", [0.05, 0.5])
def test_average_precision(race, measure, positives):
    true, scores = scored_rows(positives)
    work = f"exact average precision, 10M float32 scores, {positives:.0%} positive"
    peers = {"scikit-learn": lambda: average_precision_score(true, scores)}
    race(work, lambda: exact(true, scores).result().average_precision("binary"), peers, 10, rounds=3)
    kept, _ = traced(lambda: exact(true, scores))
    measure(work, kept / len(np.unique(scores)), "bytes a distinct score", 20)


def test_in_small_batches(race):
    true, scores = map(torch.from_numpy, scored_rows(0.05))

    def ours(rows):
        return exact(true[:rows], scores[:rows], BATCH).result().average_precision("binary")

    def theirs():
        metric = BinaryAveragePrecision()
        for own_scores, own_true in zip(scores.split(BATCH), true.split(BATCH), strict=True):
            metric.update(own_scores, own_true)
        return metric.compute()

    def in_tenths():
        return [ours(ROWS // 10) for _ in range(10)]

    peers = {"torchmetrics": theirs, "4,000 batches, ten times": in_tenths}
    targets = {"torchmetrics": 1, "4,000 batches, ten times": 1 / 1.5}
    race("exact average precision, 40,000 batches of 256", lambda: ours(ROWS), peers, targets, rounds=2)
