"""Advice is safe: each remedy that a message names is followed here, and gives the right number."""

import ast
import math
import re
import warnings
from pathlib import Path

import numpy as np
import pytest

import classtally as ct
from classtally import Accumulator, Window, score

ONE_HOT = np.eye(3, dtype=int)
IMAGE = np.eye(3)[[[[0, 1], [2, 2]]]].transpose(0, 3, 1, 2)  # scores of shape (1, 3, 2, 2)
NER = [["B-PER", "I-PER", "O", "B-LOC"]], [["B-PER", "O", "O", "B-LOC"]]
UNCLOSED = [["B-PER", "L-PER", "O", "B-ORG"]], [["B-PER", "L-PER", "O", "O"]]
MARKS = [[1, 0], [1, 1]] * 30, [[1, 0], [0, 1]] * 30
ROWS = [0, 1, 1, 1] * 30, [0, 1, 1, 0] * 30
CROWDED = [0, 0, 1, 1], [0.50011, 0.50041, 0.50031, 0.50081]
GRADES = ["low", "mid", "high", "high"], ["mid", "mid", "high", "low"]
IDS = range(120)
RARE = [1] * 10 + [0] * 990, [0.9008] * 10 + [0.9002] * 40 + [0.1] * 950
MASKS = np.array([[0, 255, 255, 0], [0, 1, 1, 0]])
MANY = np.arange(10**5) >= 50_000, np.linspace(0, 1, 10**5)
PIXELS = [[1, 1]] * 120, [[1, 1], [0, 0]] * 60
PADDED = [["B-PER", "O", "<PAD>"]], [["O", "O", "<PAD>"]]


def proba(true, scores, *, mask=None, axis=-1, **settings):
    return Accumulator(**settings).update_proba(true, scores, mask=mask, axis=axis).result()


def logits(true, scores, **settings):
    return Accumulator(**settings).update_logits(true, scores).result()


def shard(name, *rows):
    return Accumulator(shard=name).update(*rows or ROWS)


def last_rows(like):
    return Window(like, rows=4, buckets=4).update(*ROWS).result()


def change_in_mean_dice(**options):
    both = ct.Comparison().update([1, 1, 0], [1, 0, 1], [1, 1, 0], groups=range(3)).result()
    return both.difference("dice[1].group_mean", **options).estimate


def fails(message, *calls):
    """The words of a message; the call that draws it; and then each way of following it, with the right number."""
    return pytest.param(message, calls[0], list(zip(calls[1::2], calls[2::2], strict=True)), id=message)


# fmt: off
CASES = [
    fails("pass ignore=-100", lambda: score([0, 1, -100], [0, 0, 1], labels=2),
          lambda: score([0, 1, -100], [0, 0, 1], labels=2, ignore=-100).accuracy(), 1 / 2),
    fails("If it marks padding, pass ignore=-100", lambda: score([0, 1, -100], [0, 0, 1]),
          lambda: score([0, 1, -100], [0, 0, 1], ignore=-100).accuracy(), 1 / 2),
    fails("pass ignore=[-100, 255]", lambda: score([0, 1, 255, -100], [0] * 4, labels=2, ignore=-100),
          lambda: score([0, 1, 255, -100], [0] * 4, labels=2, ignore=[-100, 255]).accuracy(), 1 / 2),
    fails("If the two classes are 0 and 255, declare labels=[0, 255].", lambda: proba([0, 255], [0.1, 0.1]),
          lambda: proba([0, 255], [0.1, 0.1], labels=[0, 255]).accuracy(), 1 / 2),
    fails("If the two classes are -1 and 1, declare labels=[-1, 1].", lambda: logits([-1, 1], [2.0, 2.0]),
          lambda: logits([-1, 1], [2.0, 2.0], labels=[-1, 1]).accuracy(), 1 / 2),
    fails("If it is a class, declare it in labels=", lambda: score([-1, 0, 1], [0, 0, 1], labels=3),
          lambda: score([-1, 0, 1], [0, 0, 1], labels=[-1, 0, 1]).accuracy(), 2 / 3),
    fails("Add it to labels, or pass labels=None", lambda: score([0, 2], [0, 0], labels=2),
          lambda: score([0, 2], [0, 0], labels=3).recall("macro"), 1 / 2,
          lambda: score([0, 2], [0, 0], labels=None).recall("macro"), 1 / 2),
    fails("To name their columns, declare labels=", lambda: proba(["b", "a"], [[0.2, 0.8], [0.4, 0.6]]),
          lambda: proba(["b", "a"], [[0.2, 0.8], [0.4, 0.6]], labels=["a", "b"]).metric("recall[b]"), 1),
    fails("drop such rows with mask=", lambda: score([0, None, 1], [0, 1, 0]),
          lambda: score([0, None, 1], [0, 1, 0], mask=[1, 0, 1]).accuracy(), 1 / 2),
    fails("to drop such rows, pass mask=", lambda: proba([0, 1, 1], [0.1, math.nan, 0.1]),
          lambda: proba([0, 1, 1], [0.1, math.nan, 0.1], mask=[1, 0, 1]).accuracy(), 1 / 2),
    fails("For scores, use update_proba or update_logits", lambda: score([0, 1], [0.2, 0.4]),
          lambda: proba([0, 1], [0.2, 0.4]).accuracy(), 1 / 2),
    fails("If these are logits, use update_logits", lambda: proba([0, 1], [-2.0, 0.2]),
          lambda: logits([0, 1], [-2.0, 0.2]).accuracy(), 1),
    fails("axis=1", lambda: proba([[[0, 1], [2, 0]]], IMAGE),
          lambda: proba([[[0, 1], [2, 0]]], IMAGE, axis=1).accuracy(), 3 / 4),
    fails("pass y_true.argmax(-1); for several, set multilabel=True", lambda: score(ONE_HOT, ONE_HOT[[0, 2, 1]]),
          lambda: score(ONE_HOT.argmax(-1), ONE_HOT[[0, 2, 1]].argmax(-1)).accuracy(), 1 / 3,
          lambda: score(ONE_HOT, ONE_HOT[[0, 2, 1]], multilabel=True).accuracy(), 1 / 3),
    fails("pass y_true > 0", lambda: score([[255, 0]], [[1, 1]], multilabel=True),
          lambda: score(np.array([[255, 0]]) > 0, [[1, 1]], multilabel=True).precision("micro"), 1 / 2),
    fails("for unknown cells, set ignore", lambda: score([[1, 0, -1]], [[1, 1, 1]], multilabel=True),
          lambda: score([[1, 0, -1]], [[1, 1, 1]], multilabel=True, ignore=-1).precision("micro"), 1 / 2),
    fails("pass a set a row", lambda: score([[0, 1], [1]], [[0], [1]], multilabel=True),
          lambda: score([{0, 1}, {1}], [{0}, {1}], multilabel=True).recall("micro"), 2 / 3),
    fails("For the tags of sentences, set spans=True", lambda: score([*NER[0], ["O"]], [*NER[1], ["O"]]),
          lambda: score([*NER[0], ["O"]], [*NER[1], ["O"]], spans=True).f1("micro"), 1 / 2),
    fails("For entity F1, pass spans=True", lambda: score(*NER).f1("micro"),
          lambda: score(*NER, spans=True).f1("micro"), 1 / 2),
    fails("read them leniently with spans=True", lambda: score(*UNCLOSED, spans="bilou").f1("micro"),
          lambda: score(*UNCLOSED, spans=True).f1("micro"), 2 / 3),
    fails("or as labels=id2label", lambda: score([[1, 0, 1]], [[1, 0, 0]], spans=True),
          lambda: score([[1, 0, 1]], [[1, 0, 0]], spans=True, labels={0: "O", 1: "B-PER"}).recall("micro"), 1 / 2),
    fails("with confusion=True", lambda: score(*ROWS).interval("macro_f1"),
          lambda: score(*ROWS, confusion=True).interval("macro_f1").estimate, 11 / 15),
    fails("Declare them in order: labels=", lambda: score(*GRADES, confusion=True).kappa("quadratic"),
          lambda: score(*GRADES, labels=["low", "mid", "high"], confusion=True).kappa("quadratic"), 0),
    fails("with top_k=(2,)", lambda: proba([1], [[0.5, 0.3, 0.2]]).metric("top2_accuracy"),
          lambda: proba([1], [[0.5, 0.3, 0.2]], top_k=(2,)).metric("top2_accuracy"), 1),
    fails("with loss=True or bins=True", lambda: proba([1], [0.25]).log_loss(),
          lambda: proba([1], [0.25], loss=True).log_loss(), math.log(4),
          lambda: proba([1], [0.25], bins=True).log_loss(), math.log(4)),
    fails('pass bins="exact"', lambda: proba(*CROWDED, bins=True).roc_auc("binary"),
          lambda: proba(*CROWDED, bins="exact").roc_auc("binary"), 3 / 4),
    fails("average precision may be off by up to 0.80", lambda: proba(*RARE, bins=True).average_precision("binary"),
          lambda: proba(*RARE, bins=[0.1, 0.9002, 0.9008]).average_precision("binary"), 1),
    fails("If both are the foreground, pass both masks as mask > 0", lambda: score(*MASKS).f1("macro"),
          lambda: score(*MASKS > 0).f1("macro"), 1),
    fails("don't ignore it, and pass both masks as mask > 0", lambda: score(*MASKS, ignore=255).accuracy(),
          lambda: score(*MASKS > 0).metric("recall[1]"), 1),
    fails("If it marks padding, pass ignore='<PAD>'", lambda: score(*PADDED, spans=True).f1("micro"),
          lambda: score(*PADDED, spans=True, ignore="<PAD>").f1("micro"), 0),
    fails("write the letter O", lambda: score([["B-PER", "0"]], [["0", "0"]], spans=True).f1("micro"),
          lambda: score([["B-PER", "O"]], [["O", "O"]], spans=True).f1("micro"), 0),
    fails("their ids collide in the hash",
          lambda: score(*ROWS, clusters=np.array(IDS) * 10**9).interval("accuracy"),
          lambda: score(*ROWS, clusters=IDS).interval("accuracy").estimate, 3 / 4),
    fails("pass them as counts=", lambda: score([1, 1], [1, 0], sample_weight=[90, 10]).interval("accuracy"),
          lambda: score([1, 1], [1, 0], counts=[90, 10]).interval("accuracy").low, 0.825634),
    fails("pass them as sample_weight", lambda: score([1, 1], [1, 0], counts=[2**62, 2**62]),
          lambda: score([1, 1], [1, 0], sample_weight=[2**62, 2**62]).accuracy(), 1 / 2),
    fails("Count with clusters=, or ask for one class with label=",
          lambda: score(*MARKS, multilabel=True).interval("micro_recall"),
          lambda: score(*MARKS, multilabel=True, clusters=IDS[:60]).interval("micro_recall").estimate, 2 / 3,
          lambda: score(*MARKS, multilabel=True).interval("recall", label=0).low, 0.377350),
    fails('use difference("accuracy")', lambda: ct.Comparison().update(*ROWS, ROWS[0], clusters=IDS).result().mcnemar(),
          lambda: ct.Comparison().update(*ROWS, ROWS[0], clusters=IDS).result().difference("accuracy").estimate, 1 / 4),
    fails('average="binary" needs at most two classes', lambda: score([0, 1, 2], [0, 1, 1]).f1("binary"),
          lambda: score([0, 1, 2], [0, 1, 1]).f1("macro"), 5 / 9,
          lambda: score([0, 1, 2], [0, 1, 1]).metric("f1", label=1), 2 / 3),
    fails("To drop their rows from every metric, set ignore", lambda: score(*ROWS).metric("accuracy", exclude=[0]),
          lambda: score(*ROWS, ignore=0).accuracy(), 2 / 3),
    fails("Pass groups=", lambda: score(*ROWS).metric("accuracy.group_min"),
          lambda: score(*ROWS, groups=ROWS[0]).metric("accuracy.group_min"), 2 / 3),
    fails("Use fixed bins, with bins=True", lambda: proba(*MANY, bins="exact", max_bytes=300_000),
          lambda: proba(*MANY, bins=True, max_bytes=300_000).roc_auc("binary"), 1),
    fails('as clusters=, or as groups= and then ask with over="groups"', lambda: score(*PIXELS).interval("accuracy"),
          lambda: score(*PIXELS, clusters=IDS).interval("accuracy").estimate, 1 / 2,
          lambda: score(*PIXELS, groups=IDS).interval("accuracy", over="groups").estimate, 1 / 2),
    fails("pass zero_division=1, or for Dice or IoU min_support=1", lambda: change_in_mean_dice(),
          lambda: change_in_mean_dice(zero_division=1), 2 / 3,
          lambda: change_in_mean_dice(min_support=1), 1 / 2),
    fails("make it with models=3", lambda: ct.Comparison().update(*ROWS, ROWS[1], ROWS[0]),
          lambda: ct.Comparison(models=3).update(*ROWS, ROWS[1], ROWS[0]).result().against_first[1].b.accuracy(), 1),
    fails('pass duplicates="skip"', lambda: shard("a").merge(shard("a")),
          lambda: shard("a").merge(shard("a"), duplicates="skip").result().n, 120),
    fails("Merge the original shards", lambda: shard("a").merge(shard("a") + shard("b"), duplicates="skip"),
          lambda: shard("a").merge(shard("a"), shard("b"), duplicates="skip").result().n, 240),
    fails("Unpack it: merge(*states)", lambda: shard("a").merge([shard("b")]),
          lambda: shard("a").merge(*[shard("b")]).result().n, 240),
    fails("more than max_bytes=1,000", lambda: score(IDS, IDS, max_bytes=1000),
          lambda: score(IDS, IDS, max_bytes=10**5).accuracy(), 1),
    fails("defer=True needs declared labels", lambda: Accumulator(defer=True),
          lambda: score(*ROWS, labels=2, defer=True).accuracy(), 3 / 4),
    fails("Pass acc.empty()", lambda: last_rows(shard("a")), lambda: last_rows(shard("a").empty()).accuracy(), 3 / 4),
    fails("Pass either rows= or seconds=", lambda: Window(Accumulator()),
          lambda: last_rows(Accumulator()).n, 4,
          lambda: Window(Accumulator(), seconds=60).update(*ROWS, time=IDS).result().n, 60),
    fails("Pass tn to Result.from_counts", lambda: ct.Result.from_counts([1], [1], [0]).specificity("macro"),
          lambda: ct.Result.from_counts([1], [1], [0], [3]).specificity("macro"), 3 / 4),
]
# fmt: on


@pytest.mark.parametrize(("message", "call", "remedies"), CASES)
def test_a_remedy_gives_the_right_number(message, call, remedies):
    with warnings.catch_warnings(action="error"):
        with pytest.raises((ct.ClasstallyError, UserWarning), match=re.escape(message)) as raised:
            call()
        assert "--" not in str(raised.value), "Advice in Python names no flag. Use or_flag."
        for followed, right in remedies:
            assert followed() == pytest.approx(right, abs=1e-6)


def test_every_keyword_that_a_message_advises_is_followed():
    package, advised = Path(ct.__file__).parent, set()
    for path in package.rglob("*.py"):
        if path.relative_to(package).parts[0] not in ("_logs", "_cli", "_kernels", "integrations"):
            for node in ast.walk(ast.parse(path.read_text("utf-8"))):
                if isinstance(node, ast.Call) and ast.unparse(node.func).endswith(("Error", "Warning", "Invalid")):
                    texts = (part.value for part in ast.walk(node) if isinstance(part, ast.Constant))
                    advised |= set(re.findall(r"(?<![\w-])(?<!--map )([a-z_]+)=", " ".join(map(str, texts))))
    assert len(advised) > 10
    assert advised - set(re.findall(r"(\w+)=", " ".join(case.id for case in CASES))) == set()
