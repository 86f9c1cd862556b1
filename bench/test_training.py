"""A training loop's updates, on CPU tensors. Peers run with their default checks, as classtally does."""

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score
from torcheval.metrics import MulticlassF1Score as TorchevalF1
from torchmetrics.classification import BinaryAUROC, MulticlassF1Score, MultilabelF1Score

import classtally as ct
from bench.workloads import labels, traced


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("classes", [10, 1000])
def test_labels(race, classes):
    true, pred = map(torch.tensor, labels(256, classes))
    accumulator, first, second = (
        ct.Accumulator(classes),
        TorchevalF1(num_classes=classes, average="macro"),
        MulticlassF1Score(classes),
    )
    race(
        f"256 tensor labels, K = {classes:,}",
        lambda: accumulator.update(true, pred),
        {"torcheval": lambda: first.update(pred, true), "torchmetrics": lambda: second.update(pred, true)},
        {"torcheval": 4, "torchmetrics": 10},
        calls=200,
        rounds=15,
    )


@pytest.mark.parametrize("classes", [10, 1000])
def test_small_logits(race, classes):
    true, logits = torch.randint(classes, (256,)), torch.randn(256, classes)
    accumulator, peer = ct.Accumulator(classes), TorchevalF1(num_classes=classes, average="macro")
    peers = {"torcheval": lambda: peer.update(logits, true)}
    race(f"256 × {classes:,} logits", lambda: accumulator.update_logits(true, logits), peers, 5, calls=300, rounds=15)


@pytest.mark.parametrize(("rows", "classes"), [(16_384, 1000), (512, 50_257)])
def test_large_logits(race, rows, classes):
    true, logits = torch.randint(classes, (rows,)), torch.randn(rows, classes)
    accumulator, peers = ct.Accumulator(classes), {"np.argmax": lambda: np.argmax(logits.numpy(), axis=1)}
    race(f"{rows:,} × {classes:,} logits", lambda: accumulator.update_logits(true, logits), peers, 1, rounds=25)


def test_segmentation(race):
    true, logits = torch.randint(21, (8, 512, 512)), torch.randn(8, 21, 512, 512)
    accumulator, peer = ct.Accumulator(21), MulticlassF1Score(21)
    peers = {"torchmetrics": lambda: peer.update(logits, true)}
    race("8 × 21 × 512 × 512 logits", lambda: accumulator.update_logits(true, logits, axis=1), peers, 5)


def test_multilabel(race):
    true, scores = torch.randint(2, (100_000, 100)), torch.rand(100_000, 100)
    accumulator, peer = ct.Accumulator(100, multilabel=True), MultilabelF1Score(100)
    peers = {"torchmetrics": lambda: peer.update(scores, true)}
    race("100,000 × 100 multilabel scores", lambda: accumulator.update_proba(true, scores), peers, 5)


def binary_scores():
    true = torch.randint(2, (10_000_000,))
    return true, (torch.randn(len(true)) + 2 * true - 1).sigmoid()


def test_auroc_beside_the_exact_one(race):
    true, scores = (tensor.numpy() for tensor in binary_scores())
    race(
        "AUROC of 10M scores, default bins",
        lambda: ct.Accumulator(bins=True).update_proba(true, scores).result().roc_auc("binary"),
        {"scikit-learn": lambda: roc_auc_score(true, scores)},
        20,
        rows=len(true),
        rounds=3,
    )


def test_auroc_beside_a_binned_one(race):
    true, scores = binary_scores()

    def binned():
        peer = BinaryAUROC(thresholds=201)
        peer.update(scores, true)
        return peer.compute()

    race(
        "AUROC of 10M scores, 201 thresholds",
        lambda: ct.Accumulator(bins=200).update_proba(true, scores).result().roc_auc("binary"),
        {"torchmetrics": binned},
        10,
        rows=len(true),
        rounds=2,
    )


def test_histograms_are_flat_in_rows(probe, measure):
    true, scores = binary_scores()

    def peak(rows):
        return traced(lambda: ct.Accumulator(bins=True).update_proba(true[:rows], scores[:rows]))[1]

    few = peak(2 * 10**6)
    many = probe("peak memory for 10M scores", lambda: peak(10**7))
    measure("peak memory for 10M scores, over that for 2M", many / few, "times", 1.15, f"{many / 1e6:.0f} MB")
