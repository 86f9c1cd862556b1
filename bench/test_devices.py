"""Tensors on an accelerator: the operations that an update launches, a stand-in for its memory traffic, and a GPU."""

from functools import partial

import pytest
import torch
from torcheval import metrics as torcheval
from torchmetrics import classification as torchmetrics

import classtally as ct
from classtally._inputs import arrays
from tests.device.launches import UPDATES, Launches, Update

LANGUAGE_MODEL = "(8, 1024, 50257) logits, with the loss"
ROWS = UPDATES | {
    LANGUAGE_MODEL: Update(None, {"labels": 50_257, "loss": True}, "update_logits", (8, 1024), (8, 1024, 50_257))
}
# Each keeps the tables that classtally does, but for the language model, where they count accuracy alone.
TORCHMETRICS = {
    "256 × 1,000 logits": partial(torchmetrics.MulticlassF1Score, 1000),
    "1M labels": partial(torchmetrics.MulticlassF1Score, 10),
    "(8, 21, 512, 512) logits": partial(torchmetrics.MulticlassJaccardIndex, 21),
    "(8, 512, 512) binary scores": torchmetrics.BinaryF1Score,
    "(8, 512, 512) uint8 labels": partial(torchmetrics.MulticlassJaccardIndex, 21),
    "1M scores, with bins": partial(torchmetrics.BinaryAUROC, thresholds=201),
    "top-5 of 1,024 × 1,000": partial(torchmetrics.MulticlassAccuracy, 1000, top_k=5),
    LANGUAGE_MODEL: partial(torchmetrics.MulticlassAccuracy, 50_257, average="micro"),
}
TORCHEVAL = {
    "256 × 1,000 logits": partial(torcheval.MulticlassF1Score, num_classes=1000, average="macro"),
    "1M labels": partial(torcheval.MulticlassF1Score, num_classes=10, average="macro"),
    "(8, 21, 512, 512) logits": partial(torcheval.MulticlassF1Score, num_classes=21, average="macro"),
    "(8, 512, 512) binary scores": torcheval.BinaryF1Score,
    "1M scores, with bins": partial(torcheval.BinaryBinnedPrecisionRecallCurve, threshold=201),
    "top-5 of 1,024 × 1,000": partial(torcheval.MulticlassAccuracy, num_classes=1000, k=5),
}
LIKE_FOR_LIKE = [name for name in TORCHMETRICS if name != LANGUAGE_MODEL]


def flattened(update, true, pred):
    """As torcheval takes them."""
    has_classes = pred.ndim > true.ndim
    return pred.movedim(update.axis, -1).flatten(end_dim=-2) if has_classes else pred.flatten(), true.flatten()


def launches_of(job):
    job()
    with Launches() as launches:
        job()
    return len(launches.calls)


@pytest.mark.parametrize("name", TORCHMETRICS)
def test_launches(probe, measure, name):
    """torchmetrics reads values, so it is counted on a slice of the batch on the CPU, without its checks."""
    update = ROWS[name]
    accumulator, tensors = ct.Accumulator(**update.settings, defer=True), update.tensors("meta")
    ours = probe(f"launches: {name}", lambda: launches_of(lambda: update.run(accumulator, *tensors)))
    if name == LANGUAGE_MODEL:
        update = update._replace(rows=(64,), scores=(64, 50_257))
    true, pred, _ = update.tensors("cpu")
    peer = TORCHMETRICS[name](validate_args=False)
    theirs = launches_of(lambda: peer.update(pred, true))
    measure(f"launches: {name}", ours, "operations", update.most, f"torchmetrics: {theirs}")


@pytest.mark.parametrize("name", LIKE_FOR_LIKE[1:])
def test_the_device_code_on_the_cpu(race, monkeypatch, name):
    update = ROWS[name]
    true, pred, options = update.tensors("cpu")
    for module in ("arrays", "columns", "scores"):
        monkeypatch.setattr(f"classtally._inputs.{module}.on_device", torch.is_tensor)
    monkeypatch.setattr(arrays, "_tensor_type", None)  # or a tensor would be read as an array
    accumulator, peer = ct.Accumulator(**update.settings, defer=True), TORCHMETRICS[name]()
    race(
        f"device code on the CPU: {name}",
        lambda: update.run(accumulator, true, pred, options),
        {"torchmetrics": lambda: peer.update(pred, true)},
        faster=0.5,
    )
    assert accumulator._deferred._sums


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("name", LIKE_FOR_LIKE)
def test_on_a_gpu(race, name):
    def steps(job):
        def run():
            for _ in range(20):
                job()
            torch.cuda.synchronize()

        return run

    update = ROWS[name]
    true, pred, options = update.tensors("cuda")
    accumulator, first = ct.Accumulator(**update.settings, defer=True), TORCHMETRICS[name]().cuda()
    peers = {"torchmetrics": steps(lambda: first.update(pred, true))}
    if name in TORCHEVAL:
        second = TORCHEVAL[name](device=true.device)
        peers["torcheval"] = steps(lambda: second.update(*flattened(update, true, pred)))
    race(f"GPU, 20 updates: {name}", steps(lambda: update.run(accumulator, true, pred, options)), peers, 1, goal=3)
