"""Batches of one true label a row: with a predicted label, with two, with a score a class, or with one score."""

import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from numpy import ndarray

from classtally._inputs.arrays import Array, Shape, plain, require_shape
from classtally._inputs.batch import Batch, axis_error, needs_scores_error, require_width, scores_name
from classtally._inputs.coded import LazyColumn
from classtally._inputs.columns import as_column
from classtally._inputs.frames import as_declared, names_of
from classtally._inputs.row_options import ROW_ARGUMENTS, RowArguments, add_options
from classtally._inputs.scores import as_scores, class_axis_of, classes_last, find_class_axis
from classtally._state.settings import Settings
from classtally._support.errors import InputError


@dataclass(slots=True)
class LabelBatch(Batch):
    COLUMNS: ClassVar[tuple[str, ...]] = ("true", "pred", "other")

    other: Any = None  # a second model's labels
    other_name: str = "pred_b"

    @property
    def names(self) -> tuple[str, ...]:
        own = super(LabelBatch, self).names
        return own if self.other is None else (*own, self.other_name)

    @property
    def label_columns(self) -> list[Any]:
        own = super(LabelBatch, self).label_columns
        return own if self.other is None else [*own, self.other]


def prepare_labels(
    settings: Settings, y_true: Any, y_pred: Any, axis: int, arguments: RowArguments | None
) -> LabelBatch:
    if settings.needs_scores:
        raise needs_scores_error()
    if axis != -1:
        raise axis_error()
    hidden: list[Array] = []
    batch = _labels(y_true, y_pred, "y_pred", hidden)
    if arguments is not None or hidden:
        add_options(batch, hidden, arguments)
    return batch


def prepare_two_models(
    y_true: Any, pred: Any, other: Any, names: tuple[str, str], arguments: RowArguments | None
) -> LabelBatch:
    hidden: list[Array] = []
    batch = _labels(y_true, pred, names[0], hidden)
    batch.pred_name, batch.other_name = names
    batch.other = plain(other)
    if batch.other is None:
        batch.other = as_column(other, batch.other_name, hidden)
        batch.is_plain = False
    require_shape(batch.other_name, batch.other.shape, batch.shape)
    add_options(batch, hidden, arguments)
    return batch


def _labels(y_true: Any, y_pred: Any, name: str, hidden: list[Array]) -> LabelBatch:
    true: Any = plain(y_true)
    pred: Any = plain(y_pred)
    if true is not None and pred is not None and (shape := true.shape) == pred.shape:
        return LabelBatch(true, pred, shape, true.size)
    true = as_column(y_true, "y_true", hidden)
    pred = as_column(y_pred, name, hidden)
    require_shape(name, pred.shape, true.shape)
    is_plain = type(true) is ndarray and type(pred) is ndarray
    return LabelBatch(true, pred, tuple(true.shape), math.prod(true.shape), is_plain=is_plain)


def prepare_scores(
    settings: Settings, y_true: Any, scores: Any, is_logits: bool, axis: int, arguments: RowArguments | None
) -> LabelBatch:
    hidden: list[Array] = []
    masked = None
    true = plain(y_true)
    pred = plain(scores)
    if true is not None and pred is not None and pred.dtype.kind in "fV":
        batch = LabelBatch(true, pred, true.shape, true.size, 1, is_logits)
    else:
        batch, masked = _converted(settings, y_true, scores, is_logits, hidden)
    score_shape = batch.pred.shape
    if not batch.size and 0 in score_shape:
        batch = LabelBatch(batch.true, batch.true, batch.shape, 0)
        add_options(batch, [], arguments)
        return batch
    if axis == -1 and score_shape and score_shape[:-1] == batch.shape and score_shape[-1]:  # the usual layout
        batch.class_axis = len(batch.shape)
        batch.width = score_shape[-1]
    elif axis != -1 or score_shape != batch.shape:
        arguments = _find_classes(batch, axis, arguments)
    if settings.labels is not None and len(settings.labels) != (batch.width if batch.width > 1 else 2):
        _refuse_width(settings, batch, len(settings.labels))
    if masked is not None:
        hidden.append(masked if batch.class_axis is None else np.asarray(masked.any(axis=batch.class_axis)))
    if arguments is not None or hidden:
        add_options(batch, hidden, arguments)
    return batch


def _converted(
    settings: Settings, y_true: Any, scores: Any, is_logits: bool, hidden: list[Array]
) -> tuple[LabelBatch, Array | None]:
    """A batch of one score a row so far, and the scores that a masked array hides."""
    name = scores_name(is_logits)
    true = as_column(y_true, "y_true", hidden)
    scores = as_declared(scores, name, settings)
    pred, masked = as_scores(scores, name)
    batch = LabelBatch(true, pred, true.shape, math.prod(true.shape), 1, is_logits)
    batch.is_plain = type(true) is ndarray and type(pred) is ndarray
    batch.frame = names_of(scores) if settings.labels is None else None
    return batch, masked


def _find_classes(batch: LabelBatch, axis: int, arguments: RowArguments | None) -> RowArguments | None:
    """Move the scores' class axis last, if they have one. The arguments follow any change to the truth's shape."""
    name = batch.names[1]
    shape = batch.shape
    score_shape = batch.pred.shape
    if len(shape) == len(score_shape) > 2 and shape != score_shape and shape[class_axis_of(axis, shape, name)] == 1:
        arguments = _drop_channel(batch, axis, arguments)
        shape = batch.shape
    if score_shape != shape:
        batch.class_axis = find_class_axis(shape, score_shape, axis, name)
    if batch.class_axis is not None:
        batch.pred = classes_last(batch.pred, batch.class_axis)
        batch.width = score_shape[batch.class_axis]
    elif axis != -1 and not _has_one_entry(shape, axis):
        batch.unused = f"axis is not used: {name} has the shape of y_true, so each score is for a row of two classes."
    return arguments


def _has_one_entry(shape: Shape, axis: int) -> bool:
    return -len(shape) <= axis < len(shape) and shape[axis] == 1


def _drop_channel(batch: LabelBatch, axis: int, arguments: RowArguments | None) -> RowArguments | None:
    """For masks of the shape (B, 1, H, W)."""
    shape = batch.shape
    batch.shape = tuple(size for place, size in enumerate(shape) if place != axis % len(shape))
    if isinstance(batch.true, LazyColumn):
        batch.true = replace(batch.true, shape=batch.shape)
    else:
        batch.true = batch.true.reshape(batch.shape)
    if arguments is None:
        return None
    values = (getattr(arguments, name) for name in ROW_ARGUMENTS)
    return RowArguments(
        *(each.reshape(batch.shape) if getattr(each, "shape", ()) == shape else each for each in values)
    )


def _refuse_width(settings: Settings, batch: LabelBatch, declared: int) -> None:
    if batch.width == 1:
        raise InputError(
            f"{batch.names[1]} has one score for each label in y_true, which suits two classes, but "
            f"{declared:,} are declared. Pass y_true as labels and not one-hot, or set multilabel=True."
        )
    require_width(settings, batch.names[1], batch.width)
