"""Signs that an update isn't what the user takes it for. They are looked for in a state's first batch."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from classtally._inputs.arrays import widened
from classtally._inputs.batch import Batch, coded_rows
from classtally._inputs.coded import LazyColumn
from classtally._state.settings import Settings
from classtally._support.errors import ClasstallyWarning

_SAMPLE_CELLS = 2**16


def doubts(settings: Settings, batch: Batch) -> Iterator[ClasstallyWarning]:
    is_single = settings.task.has_one_label
    if settings.threshold != 0.5 and (batch.is_logits is None or (is_single and batch.width > 2)):
        reason = "update() takes predicted labels" if batch.is_logits is None else "of more classes, the highest wins"
        yield ClasstallyWarning("unused", f"threshold is not used. It is for the scores of two classes; {reason}.")
    if is_single and batch.class_axis is None and len(batch.shape) > 1:
        sides = [batch.true] if batch.width else [batch.true, batch.pred]
        if all(_is_one_hot(side, batch.shape) for side in sides):
            yield ClasstallyWarning(
                "one-hot",
                "The rows of y_true look one-hot, and each of their cells is being counted as a row. "
                "For one label a row, pass y_true.argmax(-1); for several, set multilabel=True.",
            )


def _is_one_hot(column: Any, shape: tuple[int, ...]) -> bool:
    width, rows = shape[-1], int(np.prod(shape[:-1]))
    if width < 2 or rows < 2 or not isinstance(column, np.ndarray | LazyColumn):
        return False
    size = min(rows, max(2, _SAMPLE_CELLS // width)) * width
    codes, values = coded_rows(column, 0, size, size)
    cells = widened(codes).reshape(-1, width)
    return values is None and bool(((cells == 1).sum(1) == 1).all() and ((cells == 0).sum(1) == width - 1).all())
