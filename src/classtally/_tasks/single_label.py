"""One true label a row, and a predicted label, a score for each class, or one score for the second of two."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy import ndarray

from classtally import _device, _kernels
from classtally._inputs.arrays import Array, plain, require_shape
from classtally._inputs.batch import Batch, coded_rows, read_labels, rows_of
from classtally._inputs.coded import LazyColumn
from classtally._inputs.columns import as_column
from classtally._inputs.frames import as_declared, names_of
from classtally._inputs.row_options import Given, add_options
from classtally._inputs.scores import as_scores, class_axis_of, classes_last, find_class_axis
from classtally._state.settings import Settings
from classtally._state.state import State
from classtally._state.tally import Tally
from classtally._state.task import TableSpec
from classtally._support.errors import InputError
from classtally._tasks import scores, validation
from classtally._tasks.base import CountingTask, needs_scores_error, require_last_axis, require_width, score_tables
from classtally._tasks.binding import PADDING, PADDING_WARNING, bind


class SingleLabel(CountingTask):
    name = "single-label"

    def tables(self, settings: Settings) -> dict[str, TableSpec]:
        tables = {"classes": TableSpec(1, (3,))}
        if settings.confusion:
            tables["pairs"] = TableSpec(2, sparse=True)  # truth × prediction
        if settings.top_k:
            tables["ranks"] = TableSpec(0, (len(settings.top_k) + 1,))  # the first k that a row hits, or none
        tables |= score_tables(settings)
        if settings.bins is not None:
            tables["confidence"] = TableSpec(0, (len(settings.edges), 2))  # by the highest probability: wrong, right
            tables["confidence_sums"] = TableSpec(0, (len(settings.edges),), "sums")
        return tables

    def settle(self, settings: Settings) -> Settings:
        if isinstance(settings.threshold, tuple):
            raise InputError("threshold lists several values. Pass one, or set multilabel=True.")
        return settings

    def prepare_labels(self, settings: Settings, y_true: Any, y_pred: Any, axis: Any, given: Given | None) -> Batch:
        if settings.needs_scores:
            raise needs_scores_error()
        if axis != -1:
            require_last_axis(axis)
        hidden: list[Array] = []
        batch = label_batch(y_true, y_pred, "y_pred", hidden)
        return batch if given is None and not hidden else add_options(batch, hidden, given or (None,) * 5)

    def prepare_scores(
        self, settings: Settings, y_true: Any, scores: Any, is_logits: bool, axis: Any, given: Given | None
    ) -> Batch:
        name, masked, is_plain, frame = "logits" if is_logits else "probabilities", None, True, None
        hidden: list[Array] = []
        true: Any = plain(y_true)
        pred: Any = plain(scores)
        if true is None or pred is None or pred.dtype.kind not in "fV":
            true, scores = as_column(y_true, "y_true", hidden), as_declared(scores, name, settings)
            pred, masked = as_scores(scores, name)
            frame = names_of(scores) if settings.labels is None else None
            is_plain = type(true) is ndarray is type(pred)
        shape, score_shape = true.shape, pred.shape
        if 0 in shape and 0 in score_shape:
            return add_options(Batch(true, true, shape, 0), [], given or (None,) * 5)
        if len(shape) == len(score_shape) > 2 and shape != score_shape and shape[class_axis_of(axis, shape, name)] == 1:
            kept = tuple(size for place, size in enumerate(shape) if place != axis % len(shape))  # of (B, 1, H, W)
            true = replace(true, shape=kept) if isinstance(true, LazyColumn) else true.reshape(kept)
            if given is not None:
                given = tuple(part.reshape(kept) if getattr(part, "shape", None) == shape else part for part in given)
            shape = kept
        class_axis: int | None
        if axis == -1 and score_shape[:-1] == shape and score_shape and score_shape[-1]:
            class_axis, width = len(shape), score_shape[-1]
        elif score_shape == shape or (class_axis := find_class_axis(shape, score_shape, axis, name)) is None:
            class_axis, width = None, 1
        else:
            pred, width = classes_last(pred, class_axis), score_shape[class_axis]
        if settings.labels is not None and len(settings.labels) != (width if width > 1 else 2):
            if width == 1:
                raise InputError(
                    f"{name} has one score for each label in y_true, which suits two classes, but "
                    f"{len(settings.labels):,} are declared. Pass y_true as labels and not one-hot, "
                    "or set multilabel=True."
                )
            require_width(settings, name, width)
        batch = Batch(true, pred, shape, math.prod(shape), width, is_logits, class_axis, is_plain)
        batch.frame = frame
        if class_axis is None and axis != -1 and not (-len(shape) <= axis < len(shape) and shape[axis] == 1):
            batch.unused = (
                f"axis is not used: {name} has the shape of y_true, so each score is for a row of two classes."
            )
        if masked is not None:
            hidden.append(masked if class_axis is None else np.asarray(masked.any(axis=class_axis)))
        return batch if given is None and not hidden else add_options(batch, hidden, given or (None,) * 5)

    def read(self, settings: Settings, batch: Batch, start: int, stop: int) -> Batch:
        chunk = batch.chunk(start, stop)
        chunk.true, chunk.pred, chunk.other = (
            read_labels(side, start, stop) for side in (batch.true, batch.pred, batch.other)
        )
        if not batch.width and validation.may_mix_types(settings, chunk):  # kernels can't tell, if each label is known
            self.validate(settings, chunk, None, start, stop, stop)
        return chunk

    decide = staticmethod(scores.decide)

    def count(self, state: State, chunk: Batch, decided: Any, first: int, stop: int, is_atomic: bool) -> int:
        binding = state.binding or bind(state)
        true, pred, other, options = (
            chunk.true,
            chunk.pred if decided is None else decided.pred,
            chunk.other,
            chunk.options,
        )
        lookups = binding.lookups.get((chunk.width, chunk.group_names)) if chunk.is_plain else None
        if lookups is None:
            lookups, true, pred, other, options = binding.look_up(state, chunk, pred, first, stop)
        target = binding.target
        if state.settings.needs_scores:
            kernel = _kernels.count_scores
        elif is_atomic or (target := binding.buffered(chunk, stop - first)).buffer is None:
            kernel = _kernels.count_labels
        else:
            kernel = _kernels.count_buffered
        return kernel(target, lookups, true, pred, other, options, decided, first, stop, is_atomic)

    def validate(self, settings: Settings, chunk: Batch, decided: Any, first: int, last: int, stop: int) -> Tally:
        columns = [chunk.true] if chunk.width else [chunk.true, chunk.pred, chunk.other][: len(chunk.names)]
        coded = [coded_rows(column, first, last, stop) for column in columns]
        rows = validation.counted_rows(chunk, first, last, coded[0].is_among(settings.ignore))
        width, predicted = max(2, chunk.width) if chunk.width else 0, None
        if width:
            predicted = rows_of(decided.pred, first, last, stop)[rows - first]
            if (predicted < 0).any():
                raise scores.bad_score(chunk, int(rows[(predicted < 0).argmax()]))
        coded = [column.take(None if len(rows) == last - first else rows - first) for column in coded]
        labels = validation.valid_labels(settings, chunk, coded, [rows] * len(coded), width)
        needed = validation.needs_of(chunk, rows, first, last, stop)
        if len(rows) and settings.needs_probabilities:
            labels, needed.columns = list(range(width)), width
        elif predicted is not None:
            labels = sorted({*labels, *np.unique(predicted).tolist()}) if settings.labels is None else labels
        if settings.labels is None:
            needed.labels = labels
            needed.warnings = {PADDING_WARNING} if PADDING in labels and coded[0].equals(PADDING).any() else set()
        return needed

    def ignored_rows(self, settings: Settings, batch: Batch, start: int, stop: int) -> Array | None:
        return coded_rows(batch.true, start, stop, batch.size).is_among(settings.ignore) if settings.ignore else None

    def count_on_device(self, settings: Settings, batch: Batch, is_deferred: bool) -> Any:
        return _device.count_labels(settings, batch, is_deferred)

    def fetch(self, settings: Settings, batch: Batch, move: Any) -> Batch:
        return move(batch, _device.decide_labels(settings, batch))


def label_batch(y_true: Any, y_pred: Any, name: str, hidden: list[Array]) -> Batch:
    true: Any = plain(y_true)
    pred: Any = plain(y_pred)
    if true is not None and pred is not None and (shape := true.shape) == pred.shape:
        return Batch(true, pred, shape, true.size)
    true, pred = as_column(y_true, "y_true", hidden), as_column(y_pred, name, hidden)
    require_shape(name, pred.shape, true.shape)
    return Batch(true, pred, tuple(true.shape), math.prod(true.shape), is_plain=type(true) is ndarray is type(pred))
