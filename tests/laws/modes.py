"""Every way of counting, with rows on which each argument can matter."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import classtally as ct

ROWS = 240
TAGS = ["O", "B-PER", "I-PER", "B-LOC"]


class Task(NamedTuple):
    settings: dict[str, Any]
    method: str
    true: np.ndarray
    pred: np.ndarray

    def count(self, state, rows=slice(None), **options):
        second = self.true if self.method == "update" else self.pred[::-1]
        other = [second[rows]] * isinstance(state, ct.Comparison)
        return getattr(state, self.method)(self.true[rows], self.pred[rows], *other, **options)


def _tasks():
    rng = np.random.default_rng(0)

    def scores(true, classes):
        odds = np.exp(rng.normal(size=(*true.shape, classes)) + 1.5 * np.eye(classes)[true])
        return odds / odds.sum(axis=-1, keepdims=True)

    two, four = (rng.choice(size, ROWS, p=np.arange(2, size + 2) / sum(range(2, size + 2))) for size in (2, 4))
    marks, tags = rng.integers(0, 2, (ROWS, 3)), rng.integers(0, 4, (ROWS, 5))
    multilabel, spans = {"multilabel": True}, {"spans": True, "labels": TAGS}
    return {
        "labels": Task({}, "update", four, scores(four, 4).argmax(-1)),
        "one probability": Task({}, "update_proba", two, scores(two, 2)[:, 1]),
        "two logits": Task({}, "update_logits", two, np.log(scores(two, 2))),
        "four probabilities": Task({}, "update_proba", four, scores(four, 4)),
        "indicators": Task(multilabel, "update", marks, scores(marks, 2).argmax(-1)),
        "multilabel probabilities": Task(multilabel, "update_proba", marks, scores(marks, 2)[..., 1]),
        "tags": Task(spans, "update", tags, scores(tags, 4).argmax(-1)),
        "logits of tags": Task(spans, "update_logits", tags, np.log(scores(tags, 4))),
    }


TASKS = _tasks()
# The streams are long enough to hold every row.
HOLDERS: dict[str, Callable[..., Any]] = {
    "accumulator": ct.Accumulator,
    "window of rows": lambda **settings: ct.Window(ct.Accumulator(**settings), rows=10 * ROWS, buckets=50),
    "window of seconds": lambda **settings: ct.Window(ct.Accumulator(**settings), seconds=1e6),
    "decayed": lambda **settings: ct.Decayed(ct.Accumulator(**settings), half_life=50),
    "comparison": ct.Comparison,
}
MODES = [(holder, task) for holder in HOLDERS for task in TASKS]
