"""One true label a row, and a predicted label, a score for each class, or one score for the second of two."""

import numpy as np

from classtally import _device, _kernels
from classtally._device.tables import BatchCounts
from classtally._inputs import label_batch
from classtally._inputs.arrays import Array
from classtally._inputs.batch import coded_rows, read_labels, rows_of
from classtally._inputs.coded import Coded
from classtally._inputs.label_batch import LabelBatch
from classtally._kernels.records import Decisions
from classtally._state.axis import IntegerAxis
from classtally._state.settings import Settings
from classtally._state.state import State
from classtally._state.tally import Tally
from classtally._support.errors import InputError
from classtally._support.labels import to_labels
from classtally._tasks import exact, listing, scores, validation
from classtally._tasks.base import Move, Task
from classtally._tasks.binding import PADDING, PADDING_WARNING, bind


class SingleLabel(Task[LabelBatch, Decisions | None]):
    name = "single-label"

    def checked(self, settings: Settings) -> Settings:
        if isinstance(settings.threshold, tuple):
            raise InputError("threshold lists several values. Pass one, or set multilabel=True.")
        return settings

    prepare_labels = staticmethod(label_batch.prepare_labels)
    prepare_scores = staticmethod(label_batch.prepare_scores)

    def read(self, settings: Settings, batch: LabelBatch, start: int, stop: int) -> LabelBatch:
        chunk = batch.chunk(start, stop)
        chunk.true = read_labels(batch.true, start, stop)
        chunk.pred = read_labels(batch.pred, start, stop)
        chunk.other = read_labels(batch.other, start, stop)
        # Kernels can't see that types are mixed, if each label has a slot already.
        if not batch.width and validation.may_mix_types(settings, chunk, chunk.label_columns):
            self.validate(settings, chunk, None, range(start, stop), stop)
        return chunk

    decide = staticmethod(scores.decide)

    def count(
        self, state: State, chunk: LabelBatch, decided: Decisions | None, first: int, stop: int, is_atomic: bool
    ) -> int:
        binding = state.binding or bind(state)
        true = chunk.true
        pred = chunk.pred if decided is None else decided.pred
        other = chunk.other
        options = chunk.options
        lookups = binding.lookups.get((chunk.width, chunk.group_names)) if chunk.is_plain else None
        if lookups is None:
            lookups, true, pred, other, options = binding.look_up(state, chunk, pred, first, stop)
        target = binding.target if is_atomic else binding.with_buffer(state.settings, chunk, stop - first)
        if state.settings.needs_scores:
            assert decided is not None
            return _kernels.count_scores(target, lookups, true, pred, other, options, decided, first, stop, is_atomic)
        if target.buffer is not None:
            return _kernels.count_buffered(target, lookups, true, pred, options, first, stop)
        return _kernels.count_labels(target, lookups, true, pred, other, options, first, stop, is_atomic)

    def validate(
        self, settings: Settings, chunk: LabelBatch, decided: Decisions | None, rows: range, stop: int
    ) -> Tally:
        columns = [coded_rows(column, rows.start, rows.stop, stop) for column in chunk.label_columns]
        counted = validation.counted_rows(chunk, rows, columns[0].is_among(settings.ignore))
        predicted = None if decided is None else _predicted_columns(chunk, decided, counted, rows, stop)
        if len(counted) < len(rows):
            columns = [column.take(counted - rows.start) for column in columns]
        width = max(2, chunk.width) if chunk.width else 0
        labels = validation.valid_labels(settings, chunk, columns, [counted] * len(columns), width)
        needed = validation.needs_of(chunk, counted, rows, stop)
        if len(counted) and settings.needs_probabilities:  # every column has tables then, predicted or not
            needed.columns = width
            labels = list(range(width))
        if settings.labels is None:
            needed.labels = labels if predicted is None else sorted({*labels, *np.unique(predicted).tolist()})
            if PADDING in labels and columns[0].equals(PADDING).any():
                needed.warnings = {PADDING_WARNING}
        return needed

    def list_rows(self, settings: Settings, chunk: LabelBatch, decided: Decisions | None, rows: range) -> Tally | None:
        true = coded_rows(chunk.true, rows.start, rows.stop, rows.stop)
        counted = listing.counted_rows(chunk, rows, true.is_among(settings.ignore))
        if counted is None:
            return None
        columns = _columns_of(settings, Coded(true.codes[counted.places], true.values), chunk.width)
        own_scores = exact.scores_in(chunk, rows, counted)
        return exact.of_one_label(settings, bool(chunk.is_logits), own_scores, columns, counted)

    def ignored_rows(self, settings: Settings, batch: LabelBatch, start: int, stop: int) -> Array | None:
        return coded_rows(batch.true, start, stop, batch.size).is_among(settings.ignore) if settings.ignore else None

    def can_count_on_device(self, settings: Settings, batch: LabelBatch, is_deferred: bool) -> bool:
        return _device.can_count_labels(settings, batch, is_deferred)

    def count_on_device(self, settings: Settings, batch: LabelBatch) -> BatchCounts:
        return _device.count_labels(settings, batch)

    def fetch(self, settings: Settings, batch: LabelBatch, move: Move[LabelBatch]) -> LabelBatch:
        return move(batch, _device.decide_labels(settings, batch))


def _columns_of(settings: Settings, true: Coded, width: int) -> Array:
    """Where each true label's scores are."""
    if true.values is None and (settings.labels is None or isinstance(settings.labels, range)):
        return true.codes
    codes, values = true.used()
    return (settings.axis or IntegerAxis(range(max(2, width)))).locate(to_labels(values))[codes]


def _predicted_columns(chunk: LabelBatch, decided: Decisions, counted: Array, rows: range, stop: int) -> Array:
    predicted = rows_of(decided.pred, rows.start, rows.stop, stop)[counted - rows.start]
    is_bad = predicted < 0
    if is_bad.any():
        raise scores.bad_score(chunk, int(counted[is_bad.argmax()]))
    return predicted
