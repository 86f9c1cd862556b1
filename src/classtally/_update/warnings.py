"""What an update has to tell the user. They hear it before anything is added, in case warnings are errors."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from classtally._inputs.arrays import Array, Shape, widened
from classtally._inputs.batch import Batch
from classtally._inputs.coded import LazyColumn
from classtally._state.settings import Settings
from classtally._state.tally import Tally
from classtally._support.errors import ClasstallyWarning, warn
from classtally._tasks.tags import bare_tag_warnings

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
    if settings.tags is not None:
        yield from bare_tag_warnings(settings.tags, settings)
    is_single = settings.task.has_one_label
    if settings.threshold != 0.5 and (batch.is_logits is None or (is_single and batch.width > 2)):
        reason = "update() takes predicted labels" if batch.is_logits is None else "of more classes, the highest wins"
        yield ClasstallyWarning("unused", f"threshold is not used. It is for the scores of two classes; {reason}.")
    has_rows_of_cells = is_single and batch.class_axis is None and len(batch.shape) > 1
    if has_rows_of_cells and (axis := _one_hot_axis(batch)) is not None:
        yield ClasstallyWarning(
            "one-hot",
            "The rows of y_true look one-hot, and each of their cells is being counted as a row. "
            f"For one label a row, pass y_true.argmax({axis}); for several, set multilabel=True.",
        )


def _one_hot_axis(batch: Batch) -> int | None:
    """The last, or the second, where the masks of images have their classes."""
    samples = [_sample(side, batch.shape) for side in batch.label_columns[:2]]
    return next((axis for axis in (-1, 1) if all(_is_one_hot(sample, axis) for sample in samples)), None)


def _sample(column: Any, shape: Shape) -> Array | None:
    """Its first entries along the first axis. None unless they are numbers in host memory."""
    inner = math.prod(shape[1:])
    entries = min(shape[0], max(2, _SAMPLE_CELLS // max(1, inner)))
    if isinstance(column, np.ndarray):
        return column.reshape(shape)[:entries]
    if not isinstance(column, LazyColumn):
        return None
    codes, values = column.read(0, entries * inner)
    return codes.reshape(entries, *shape[1:]) if values is None else None


def _is_one_hot(sample: Array | None, axis: int) -> bool:
    if sample is None or not 2 <= sample.shape[axis] <= sample.size // 2:
        return False
    rows = np.moveaxis(sample, axis, -1)
    # The first row alone rules most batches out, at no cost.
    return _are_one_hot(rows[(0,) * (rows.ndim - 1)]) and _are_one_hot(rows)


def _are_one_hot(rows: Array) -> bool:
    cells = widened(rows)
    return bool(((cells == 1).sum(-1) == 1).all() and ((cells != 0).sum(-1) == 1).all())
