"""A training loop's calls on CPU tensors, beside the faster of torcheval and torchmetrics without its checks."""

import itertools

import pytest
import torch
import torcheval.metrics as te
import torchmetrics.classification as tm

import classtally as ct

ROWS, CLASSES = 256, 10
UNCHECKED = {"validate_args": False}


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def updates(arguments, torcheval, torchmetrics):
    """`arguments` gives what a peer is passed, after whatever its user must do first."""
    peers = {"torcheval": torcheval, "torchmetrics": torchmetrics}
    return {name: lambda peer=peer: peer.update(*arguments()) for name, peer in peers.items() if peer is not None}


def multiclass(arguments, classes=CLASSES):
    return updates(
        arguments,
        te.MulticlassF1Score(num_classes=classes, average="macro"),
        tm.MulticlassF1Score(classes, **UNCHECKED),
    )


def labels():
    true, pred = torch.randint(CLASSES, (2, ROWS))
    acc = ct.Accumulator(CLASSES)
    return lambda: acc.update(true, pred), multiclass(lambda: (pred, true)), 5


def weights():
    """Neither peer takes weights, so they count without them."""
    (true, pred), weights, acc = torch.randint(CLASSES, (2, ROWS)), torch.rand(ROWS), ct.Accumulator(CLASSES)
    return lambda: acc.update(true, pred, sample_weight=weights), multiclass(lambda: (pred, true)), 4


def mask():
    (true, pred), mask, acc = torch.randint(CLASSES, (2, ROWS)), torch.rand(ROWS) < 0.8, ct.Accumulator(CLASSES)
    return lambda: acc.update(true, pred, mask=mask), multiclass(lambda: (pred[mask], true[mask])), 5


def logits(**options):
    true, logits, acc = torch.randint(CLASSES, (ROWS,)), torch.randn(ROWS, CLASSES, **options), ct.Accumulator(CLASSES)
    return lambda: acc.update_logits(true, logits), multiclass(lambda: (logits, true)), 4


def top_5():
    true, logits, acc = torch.randint(1000, (ROWS,)), torch.randn(ROWS, 1000), ct.Accumulator(1000, top_k=5)
    peers = te.MulticlassAccuracy(k=5), tm.MulticlassAccuracy(1000, top_k=5, average="micro", **UNCHECKED)
    return lambda: acc.update_logits(true, logits), updates(lambda: (logits, true), *peers), 4


def padded(shape, classes, axis, ignore, faster):
    """torcheval can't ignore a label, so its user drops those rows."""
    true = torch.randint(classes, shape).masked_fill(torch.rand(shape) < 0.2, ignore)
    logits = torch.randn(shape[0], classes, *shape[1:]).movedim(1, axis).contiguous()
    acc, kept = ct.Accumulator(classes, ignore=ignore), te.MulticlassF1Score(num_classes=classes, average="macro")
    peers = updates(lambda: (logits.movedim(axis, -1)[(rows := true != ignore)], true[rows]), kept, None)
    ignoring = tm.MulticlassF1Score(classes, ignore_index=ignore, **UNCHECKED)
    peers |= updates(lambda: (logits.movedim(axis, 1), true), None, ignoring)
    return lambda: acc.update_logits(true, logits, axis=axis), peers, faster


def binary():
    true, scores, acc = torch.randint(2, (ROWS,)), torch.rand(ROWS), ct.Accumulator(2)
    return (
        lambda: acc.update_proba(true, scores),
        updates(lambda: (scores, true), te.BinaryF1Score(), tm.BinaryF1Score(**UNCHECKED)),
        4,
    )


def binned():
    """torcheval's BinaryBinnedAUROC only stores its inputs, so this is its metric that bins them."""
    true, scores, acc = torch.randint(2, (ROWS,)), torch.rand(ROWS), ct.Accumulator(2, bins=200)
    peers = te.BinaryBinnedPrecisionRecallCurve(threshold=201), tm.BinaryAUROC(thresholds=201, **UNCHECKED)
    return lambda: acc.update_proba(true, scores), updates(lambda: (scores, true), *peers), 5


def multilabel():
    """torcheval has no multilabel F1, so it counts accuracy, of probabilities."""
    true, logits, acc = torch.randint(2, (64, 28)), torch.randn(64, 28), ct.Accumulator(28, multilabel=True)
    peers = updates(lambda: (logits.sigmoid(), true), te.MultilabelAccuracy(), None)
    peers |= updates(lambda: (logits, true), None, tm.MultilabelF1Score(28, **UNCHECKED))
    return lambda: acc.update_logits(true, logits), peers, 5


CALLS = {
    "256 labels": labels,
    "256 labels with weights": weights,
    "256 labels with a mask": mask,
    "256 × 10 logits with requires_grad": lambda: logits(requires_grad=True),
    "256 × 10 bfloat16 logits": lambda: logits(dtype=torch.bfloat16),
    "top-5 of 256 × 1,000 logits": top_5,
    "4 × 19 × 256 × 256 logits, ignore=255": lambda: padded((4, 256, 256), 19, 1, 255, 8),
    "16 × 128 × 9 token logits, ignore=-100": lambda: padded((16, 128), 9, -1, -100, 5),
    "256 probabilities": binary,
    "256 probabilities, 200 bins": binned,
    "64 × 28 multilabel logits": multilabel,
}


@pytest.mark.parametrize("call", CALLS, ids=lambda name: name.replace("×", "x"))
def test_call(race, call):
    ours, peers, faster = CALLS[call]()
    race(call, ours, peers, faster, goal=10, calls=3 if "19" in call else 200, rounds=15, fastest_only=True)


# Each option changes the settings, the keywords, or the tensors. Some need scores.
OPTIONS = {
    "mask": lambda call: call.keywords.update(mask=torch.rand(ROWS) < 0.8),
    "sample_weight": lambda call: call.keywords.update(sample_weight=torch.rand(ROWS)),
    "counts": lambda call: call.keywords.update(counts=torch.randint(1, 9, (ROWS,))),
    "groups": lambda call: call.keywords.update(groups=torch.randint(8, (ROWS,))),
    "ignore": lambda call: (call.settings.update(ignore=-100), call.true[::5].fill_(-100)),
    "confusion": lambda call: call.settings.update(confusion=True),
    "discovered labels": lambda call: call.settings.update(labels=None),
    "int32": lambda call: setattr(call, "true", call.true.int()),
    "strides": lambda call: setattr(call, "pred", call.pred.repeat_interleave(2, 0)[::2]),
    "top_k": lambda call: call.settings.update(top_k=5),
    "bins": lambda call: call.settings.update(bins=True),
    "bfloat16": lambda call: setattr(call, "pred", call.pred.bfloat16()),
    "requires_grad": lambda call: call.pred.requires_grad_(),
    "class axis": lambda call: (setattr(call, "pred", call.pred.T.contiguous()), call.keywords.update(axis=0)),
}
FOR_SCORES = {"top_k", "bins", "bfloat16", "requires_grad", "class axis"}


class Call:
    def __init__(self, has_scores, options):
        self.settings, self.keywords, self.true = {"labels": CLASSES}, {}, torch.randint(CLASSES, (ROWS,))
        self.pred = torch.randn(ROWS, CLASSES) if has_scores else torch.randint(CLASSES, (ROWS,))
        for option in options:
            OPTIONS[option](self)
        acc = ct.Accumulator(**self.settings)
        self.update = acc.update_logits if has_scores else acc.update

    def __call__(self):
        self.update(self.true, self.pred, **self.keywords)


@pytest.mark.parametrize("has_scores", [False, True], ids=["labels", "logits"])
def test_the_worst_pair_of_options(race, has_scores):
    names = [name for name in OPTIONS if has_scores or name not in FOR_SCORES]
    calls = {" and ".join(pair): Call(has_scores, pair) for pair in itertools.combinations(names, 2)}
    plain = Call(has_scores, ())
    work = f"the worst of {len(calls)} pairs of options on {'logits' if has_scores else 'labels'}"
    race(work, calls, multiclass(lambda: (plain.pred, plain.true)), 2, calls=200, rounds=15, fastest_only=True)
