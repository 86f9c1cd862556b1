"""Batches of any number of labels a row: indicators, scores or sets. A cell is one label of one row."""

import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from numpy import ndarray

from classtally._inputs.arrays import (
    Array,
    as_numbers,
    dense,
    library_of,
    on_device,
    plain,
    require_shape,
    zero_if_masked,
)
from classtally._inputs.batch import NO_OPTIONS, Batch, as_mask, needs_scores_error, require_width, scores_name
from classtally._inputs.coded import Coded
from classtally._inputs.frames import alike
from classtally._inputs.indicators import LabelSets, as_multilabel
from classtally._inputs.row_options import RowArguments, add_options
from classtally._inputs.scores import as_scores, class_axis_of, classes_last
from classtally._inputs.taking import take_cells
from classtally._kernels.records import Decisions
from classtally._state.axis import as_list
from classtally._state.settings import Settings
from classtally._support.errors import InputError


@dataclass(slots=True)
class CellBatch(Batch):
    COLUMNS: ClassVar[tuple[str, ...]] = ("true", "pred", "hidden")
    DECIDED_COLUMNS: ClassVar[tuple[str, ...]] = COLUMNS

    hidden: Any = None  # the cells that a mask leaves out
    members: LabelSets | None = None  # a chunk's cells, if its rows don't all have the same

    @property
    def has_only_sets(self) -> bool:
        return isinstance(self.true, LabelSets) and isinstance(self.pred, LabelSets)

    @property
    def may_drop_rows(self) -> bool:
        return self.options is not NO_OPTIONS or self.hidden is not None

    def decisions_of(self, decided: Decisions, start: int, stop: int) -> Decisions:
        return Decisions(decided.pred.reshape(-1)[start * self.width : stop * self.width])

    def take_column(self, name: str, rows: Array) -> Any:
        return take_cells(getattr(self, name), self.width, rows)


def prepare_labels(
    settings: Settings, y_true: Any, y_pred: Any, axis: int, arguments: RowArguments | None
) -> CellBatch:
    if settings.needs_scores:
        raise needs_scores_error()
    hidden: list[Array] = []
    true = plain(y_true)
    pred = plain(y_pred)
    if true is not None and pred is not None and axis == -1 and true.ndim > 1 and pred.ndim > 1:
        batch = CellBatch(true, pred, (), 0)
    else:
        batch = CellBatch(y_true, y_pred, (), 0)
        arguments = _align_frames(settings, batch, arguments)
        batch.true = as_multilabel(batch.true, "y_true", axis, hidden)
        batch.pred = as_multilabel(batch.pred, "y_pred", axis, hidden)
    return _completed(settings, batch, axis, hidden, arguments)


def prepare_scores(
    settings: Settings, y_true: Any, scores: Any, is_logits: bool, axis: int, arguments: RowArguments | None
) -> CellBatch:
    hidden: list[Array] = []
    true = plain(y_true)
    pred = plain(scores)
    batch = CellBatch(y_true, scores, (), 0, 0, is_logits)
    if true is None or pred is None:
        arguments = _align_frames(settings, batch, arguments)
    is_matrix = true is not None and axis == -1 and true.ndim > 1
    batch.true = true if is_matrix else as_multilabel(batch.true, "y_true", axis, hidden)
    if pred is not None and pred.dtype.kind in "fV" and axis == -1 and pred.ndim > 1:
        batch.pred = pred
    else:
        batch.pred = _score_matrix(batch.pred, scores_name(is_logits), axis, hidden)
    return _completed(settings, batch, axis, hidden, arguments)


def _score_matrix(scores: Any, name: str, axis: int, hidden: list[Array]) -> Any:
    matrix, masked = as_scores(scores, name)
    if masked is not None:
        hidden.append(classes_last(masked, class_axis_of(axis, masked.shape, name)))
    shape = tuple(matrix.shape)
    if len(shape) > 1:
        return matrix if axis == -1 else classes_last(matrix, class_axis_of(axis, shape, name))
    if 0 not in shape:
        raise InputError(f"{name} has shape {shape}. With multilabel=True, pass a score for each row and label.")
    return matrix[:, None]


def _align_frames(settings: Settings, batch: CellBatch, arguments: RowArguments | None) -> RowArguments | None:
    """Put the columns of data frames in one order: both sides', and the mask's."""
    mask = None if arguments is None else arguments.mask
    columns, batch.frame = alike([batch.true, batch.pred, mask], [*batch.names, "mask"], settings)
    batch.true, batch.pred, mask = columns
    return None if arguments is None else replace(arguments, mask=mask)


def _completed(
    settings: Settings, batch: CellBatch, axis: int, hidden: list[Array], arguments: RowArguments | None
) -> CellBatch:
    """A batch that has its two sides, with all the rest. `hidden` are cells."""
    batch.is_plain = type(batch.true) is ndarray and type(batch.pred) is ndarray
    if not batch.is_plain and batch.has_only_sets:
        require_shape("y_pred", batch.pred.shape, batch.true.shape)
        batch.shape = batch.true.shape
        batch.size = batch.shape[0]
    else:
        _set_shape(batch, axis)
        if arguments is not None and arguments.mask is not None:
            arguments.mask = _mask_of_rows(batch, arguments.mask, hidden)
        if batch.size:
            _require_columns(settings, batch)
        if hidden or not batch.is_plain or len(settings.ignore) > len(settings.small_ignored):
            _hide_cells(settings, batch, hidden)
    if arguments is not None:
        add_options(batch, [], arguments)
    return batch


def _set_shape(batch: CellBatch, axis: int) -> None:
    """Sets have no width, so they take the other side's."""
    shape = batch.true.shape
    pred_shape = batch.pred.shape
    if shape != pred_shape or not batch.is_plain:
        if isinstance(batch.true, LabelSets):
            shape = (*shape, pred_shape[-1])
        elif isinstance(batch.pred, LabelSets) and shape != pred_shape:
            pred_shape = (*pred_shape, shape[-1])
        require_shape(batch.names[1], pred_shape, shape)
    batch.shape = shape[:-1]
    batch.size = math.prod(batch.shape)
    batch.width = shape[-1]
    batch.class_axis = axis % len(shape)


def _mask_of_rows(batch: CellBatch, mask: Any, hidden: list[Array]) -> Any:
    """None for a mask with an entry for each cell, which joins `hidden` instead."""
    flags: Any = plain(mask)
    if flags is None:
        flags = dense(mask) if on_device(mask) else as_numbers(zero_if_masked(mask), "mask")[0]
    if flags.ndim != len(batch.shape) + 1 or math.prod(flags.shape) == batch.size:
        return flags
    assert batch.class_axis is not None
    flags = classes_last(as_mask(flags) if type(flags) is ndarray else flags, batch.class_axis)
    require_shape("mask", flags.shape, (*batch.shape, batch.width), "the cells have shape")
    batch.is_plain &= type(flags) is ndarray
    hidden.append(flags == 0)
    return None


def _require_columns(settings: Settings, batch: CellBatch) -> None:
    name = batch.names[1] if type(batch.true) is LabelSets else "y_true"
    if not batch.width:
        raise InputError(f"{name} has no columns. Pass a rows × labels matrix.")
    require_width(settings, name, batch.width)
    if type(settings.threshold) is tuple and batch.is_logits is not None:
        require_thresholds(settings, batch.width, f"{batch.names[1]} has")


def require_thresholds(settings: Settings, width: int, whose: str) -> None:
    if isinstance(settings.threshold, tuple) and len(settings.threshold) != width:
        raise InputError(
            f"threshold has {len(settings.threshold)} values, but {whose} {width} labels. Pass one for each label."
        )


def _hide_cells(settings: Settings, batch: CellBatch, hidden: list[Array]) -> None:
    has_large_ignored = len(settings.ignore) > len(settings.small_ignored)  # which kernels can't tell apart
    if has_large_ignored and type(batch.true) is ndarray:
        hidden += (batch.true == label for label in settings.ignore if isinstance(label, int))
    for cells in hidden:
        batch.hidden = cells if batch.hidden is None else batch.hidden | cells
    has_every_cell = not hidden and {0, 1}.isdisjoint(settings.ignore)
    if has_every_cell and _lists_members(batch.true) and _lists_members(batch.pred):
        batch.true = _as_sets(settings, batch.true)
        batch.pred = _as_sets(settings, batch.pred)


def _lists_members(side: Any) -> bool:
    return isinstance(side, LabelSets) or (library_of(side) == "scipy" and bool((side.data == 1).all()))


def _as_sets(settings: Settings, side: Any) -> LabelSets:
    """A sparse matrix of ones lists its members too, so that the work needn't grow with its width."""
    if isinstance(side, LabelSets):
        return side
    labels = None if settings.labels is None or isinstance(settings.labels, range) else as_list(settings.labels)
    return LabelSets(side.indptr, Coded(side.indices, labels), may_ignore=False)
