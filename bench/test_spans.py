"""Entities beside seqeval, Dice an image beside torchmetrics, and perplexity beside torch's cross-entropy."""

import numpy as np
import pytest

import classtally as ct
from bench.workloads import labels, traced

TAGS = ["O", *(f"{prefix}-{kind}" for kind in ("PER", "LOC", "ORG", "MISC") for prefix in "BI")]
SENTENCES, WIDTH = 10_000, 40


@pytest.fixture(scope="module")
def padded():
    """Sentences of 5 to 40 tokens, of which about a sixth are in entities. One predicted tag in twenty is random."""
    rng, shape = np.random.default_rng(0), (SENTENCES, WIDTH)
    true = np.where(rng.random(shape) < 0.12, 1 + 2 * rng.integers(0, 4, shape), 0)
    goes_on = (true[:, :-1] > 0) & (rng.random(shape)[:, 1:] < 0.5)
    true[:, 1:] = np.where(goes_on, true[:, :-1] + 1, true[:, 1:])
    pred = np.where(rng.random(shape) < 0.95, true, rng.integers(0, len(TAGS), shape))
    true[np.arange(WIDTH) >= rng.integers(5, WIDTH + 1, (SENTENCES, 1))] = -100
    return true, pred


def as_strings(true, pred):
    """As the transformers documentation prepares them for seqeval."""
    pairs = list(zip(true.tolist(), pred.tolist(), strict=True))
    return (
        [[TAGS[tag] for tag in row if tag != -100] for row, _ in pairs],
        [[TAGS[tag] for tag, own in zip(said, row, strict=True) if own != -100] for row, said in pairs],
    )


@pytest.mark.parametrize("form", ["lists of strings", "padded integers"])
def test_entity_f1(race, padded, form):
    seqeval = pytest.importorskip("seqeval.metrics")
    strings, is_padded = as_strings(*padded), form == "padded integers"
    sides, settings = (padded, {"labels": TAGS, "ignore": -100}) if is_padded else (strings, {})

    def ours():
        return ct.score(*sides, spans=True, **settings).f1("micro")

    def theirs():
        return seqeval.f1_score(*(as_strings(*padded) if is_padded else strings))

    assert ours() == pytest.approx(theirs())
    race(f"entity F1 of {SENTENCES:,} sentences, {form}", ours, {"seqeval": theirs}, faster=300 if is_padded else 30)


def test_dice_an_image(race):
    torch, segmentation = pytest.importorskip("torch"), pytest.importorskip("torchmetrics.segmentation")
    batches, images, classes = 4, 8, 19
    true, pred = (
        torch.as_tensor(side).reshape(batches, images, 256, 256) for side in labels(batches * images * 256**2, classes)
    )

    def ours():
        accumulator = ct.Accumulator(classes)
        for step in range(batches):
            accumulator.update(true[step], pred[step], groups=torch.arange(images) + step * images)
        return accumulator.result().metric("macro_dice.group_mean")

    def theirs():
        metric = segmentation.DiceScore(classes, average="macro", input_format="index")
        for step in range(batches):
            metric.update(pred[step], true[step])
        return metric.compute().item()

    assert ours() == pytest.approx(theirs(), rel=1e-5)
    race(f"mean Dice of {batches * images} images, 256 × 256, 19 classes", ours, {"torchmetrics": theirs}, 5, rounds=5)


def test_perplexity(race, measure):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    classes, tokens = 50_000, 1024
    logits, true = torch.randn(tokens, classes), torch.randint(classes, (tokens,))
    accumulator = ct.Accumulator(classes, loss=True, ignore=-100)

    def ours():
        return accumulator.update_logits(true, logits).result().metric("perplexity")

    def theirs():
        return torch.nn.functional.cross_entropy(logits, true).exp().item()

    assert ours() == pytest.approx(theirs(), rel=1e-4)
    race(f"perplexity of {tokens:,} tokens, {classes:,} classes", ours, {"torch's cross-entropy": theirs}, faster=1)
    _, peak = traced(lambda: ct.Accumulator(classes, loss=True, ignore=-100).update_logits(true, logits))
    measure("the state for it, with an update's temporaries", peak / 1e6, "MB", limit=5)
