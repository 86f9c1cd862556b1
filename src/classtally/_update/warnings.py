"""What an update has to tell the user. They hear it before anything is added, in case warnings are errors."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from classtally._inputs.arrays import widened
from classtally._inputs.batch import Batch, coded_rows
from classtally._inputs.coded import LazyColumn
from classtally._state.settings import Settings
from classtally._state.tally import Tally
from classtally._support.errors import ClasstallyWarning, warn

# Sees what a state is about to gain, beyond counts in slots that it has. It may raise an error to refuse that, or
# return False to call the update off.
Approve = Callable[[Tally], bool]

_SAMPLE_CELLS = 2**16


class Warner:
    """Approves everything, and gives each warning once."""

    def __init__(self) -> None:
        self._heard: set[ClasstallyWarning] = set()

    def __call__(self, tally: Tally) -> bool:
        for warning in tally.warnings - self._heard:
            warn(warning)
            self._heard.add(warning)
        return True


def warn_of_input(settings: Settings, batch: Batch, approve: Approve) -> None:
    """Signs that an update isn't what the user takes it for. Most are looked for only in a state's first batch."""
    if warnings := set(_input_warnings(settings, batch)):
        approve(Tally((), {}, warnings=warnings))


def _input_warnings(settings: Settings, batch: Batch) -> Iterator[ClasstallyWarning]:
    if batch.unused:
        yield ClasstallyWarning("unused", batch.unused)
    is_single = settings.task.has_one_label
    if settings.threshold != 0.5 and (batch.is_logits is None or (is_single and batch.width > 2)):
        reason = "update() takes predicted labels" if batch.is_logits is None else "of more classes, the highest wins"
        yield ClasstallyWarning("unused", f"threshold is not used. It is for the scores of two classes; {reason}.")
    has_rows_of_cells = is_single and batch.class_axis is None and len(batch.shape) > 1
    if has_rows_of_cells and all(_is_one_hot(side, batch.shape) for side in batch.label_columns[:2]):
        yield ClasstallyWarning(
            "one-hot",
            "The rows of y_true look one-hot, and each of their cells is being counted as a row. "
            "For one label a row, pass y_true.argmax(-1); for several, set multilabel=True.",
        )


def _is_one_hot(column: Any, shape: tuple[int, ...]) -> bool:
    width = shape[-1]
    rows = int(np.prod(shape[:-1]))
    if width < 2 or rows < 2 or not isinstance(column, np.ndarray | LazyColumn):
        return False
    size = min(rows, max(2, _SAMPLE_CELLS // width)) * width
    codes, values = coded_rows(column, 0, size, size)
    cells = widened(codes).reshape(-1, width)
    return values is None and bool(((cells == 1).sum(1) == 1).all() and ((cells == 0).sum(1) == width - 1).all())
