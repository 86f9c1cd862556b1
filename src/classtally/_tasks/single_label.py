"""One true label a row, and a predicted label, a score for each class, or one score for the second of two."""

import math
from typing import Any

import numpy as np
from numpy import ndarray

from classtally import _device, _kernels
from classtally._inputs.arrays import Array, plain, require_shape
from classtally._inputs.batch import Batch, add_options, coded_rows, read_labels, rows_of
from classtally._inputs.columns import as_column
from classtally._inputs.scores import as_scores, classes_last, find_class_axis
from classtally._state.settings import Settings
from classtally._state.state import State
from classtally._state.tally import Tally
from classtally._state.task import TableSpec
from classtally._support.errors import InputError
from classtally._tasks import scores, validation
from classtally._tasks.base import CountingTask, histogram_tables, needs_scores_error, require_width
from classtally._tasks.binding import PADDING, PADDING_WARNING, bind


class SingleLabel(CountingTask):
    name = "single-label"

    def tables(self, settings: Settings) -> dict[str, TableSpec]:
        tables = {"classes": TableSpec(1, (3,))}
        if settings.confusion:
            tables["pairs"] = TableSpec(2, sparse=True)  # truth × prediction
        if settings.top_k:
            tables["ranks"] = TableSpec(0, (len(settings.top_k) + 1,))  # the first k that a row hits, or none
        if settings.bins is not None:
            tables |= histogram_tables(settings)
            tables["confidence"] = TableSpec(0, (len(settings.edges), 2))  # by the highest probability: wrong, right
            tables["confidence_sums"] = TableSpec(0, (len(settings.edges),), "sums")
        return tables

    def check(self, settings: Settings) -> None:
        if isinstance(settings.threshold, tuple):
            raise InputError("threshold lists several values. Pass one, or set multilabel=True.")

    def prepare_labels(
        self, settings: Settings, y_true: Any, y_pred: Any, sample_weight: Any, counts: Any, mask: Any, groups: Any
    ) -> Batch:
        if settings.needs_scores:
            raise needs_scores_error()
        hidden: list[Array] = []
        batch = label_batch(y_true, y_pred, "y_pred", hidden)
        if sample_weight is counts is mask is groups is None and not hidden:
            return batch
        return add_options(batch, hidden, sample_weight, counts, mask, groups)

    def prepare_scores(
        self,
        settings: Settings,
        y_true: Any,
        scores: Any,
        is_logits: bool,
        axis: Any,
        sample_weight: Any,
        counts: Any,
        mask: Any,
        groups: Any,
    ) -> Batch:
        name, masked, is_plain = "logits" if is_logits else "probabilities", None, True
        hidden: list[Array] = []
        true: Any = plain(y_true)
        pred: Any = plain(scores)
        if true is None or pred is None or pred.dtype.kind not in "fV":
            true, (pred, masked) = as_column(y_true, "y_true", hidden), as_scores(scores, name)
            is_plain = type(true) is ndarray is type(pred)
        shape, score_shape = true.shape, pred.shape
        if 0 in shape and 0 in score_shape:
            return add_options(Batch(true, true, shape, 0), [], sample_weight, counts, mask, groups)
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
        if masked is not None:
            hidden.append(masked if class_axis is None else np.asarray(masked.any(axis=class_axis)))
        if sample_weight is counts is mask is groups is None and not hidden:
            return batch
        return add_options(batch, hidden, sample_weight, counts, mask, groups)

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
        rows = validation.counted_rows(
            chunk, first, last, None if settings.ignore is None else coded[0].equals(settings.ignore)
        )
        width, predicted = max(2, chunk.width) if chunk.width else 0, None
        if width:
            predicted = rows_of(decided.pred, first, last, stop)[rows - first]
            if (predicted < 0).any():
                raise scores.bad_score(chunk, int(rows[(predicted < 0).argmax()]))
        coded = [column.take(None if len(rows) == last - first else rows - first) for column in coded]
        labels = validation.valid_labels(settings, chunk, coded, [rows] * len(coded), width)
        needed = validation.needs_of(chunk, rows, first, last, stop)
        if len(rows) and settings.bins is not None:
            labels, needed.columns = list(range(width)), width
        elif predicted is not None:
            labels = sorted({*labels, *np.unique(predicted).tolist()}) if settings.labels is None else labels
        if settings.labels is None:
            needed.labels = labels
            needed.warnings = {PADDING_WARNING} if PADDING in labels and coded[0].equals(PADDING).any() else set()
        return needed

    def ignored_rows(self, settings: Settings, batch: Batch, start: int, stop: int) -> Array | None:
        return (
            None if settings.ignore is None else coded_rows(batch.true, start, stop, batch.size).equals(settings.ignore)
        )

    def count_on_device(self, settings: Settings, batch: Batch) -> Tally | None:
        return _device.count_labels(settings, batch)

    def fetch(self, settings: Settings, batch: Batch) -> Batch:
        return _device.fetch_batch(batch, _device.decide_labels(settings, batch))


def label_batch(y_true: Any, y_pred: Any, name: str, hidden: list[Array]) -> Batch:
    true: Any = plain(y_true)
    pred: Any = plain(y_pred)
    if true is not None and pred is not None and (shape := true.shape) == pred.shape:
        return Batch(true, pred, shape, true.size)
    true, pred = as_column(y_true, "y_true", hidden), as_column(y_pred, name, hidden)
    require_shape(name, pred.shape, true.shape)
    return Batch(true, pred, tuple(true.shape), math.prod(true.shape), is_plain=type(true) is ndarray is type(pred))
