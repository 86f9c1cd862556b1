"""Any number of labels a row: indicators, scores or sets.

Matrices are compared cell by cell. Where both sides only list their labels, a row's cells are the labels that either
has, so the work doesn't grow with the number of labels.
"""

from typing import Any

import numpy as np

from classtally import _device, _kernels
from classtally._device.tables import BatchCounts
from classtally._inputs import cell_batch
from classtally._inputs.arrays import Array, as_numbers, library_of
from classtally._inputs.batch import rows_of
from classtally._inputs.cell_batch import CellBatch, require_thresholds
from classtally._inputs.coded import Coded, unify
from classtally._inputs.indicators import LabelSets
from classtally._inputs.scores import cuts_of, limits_of
from classtally._kernels.records import FN, INVALID, LIMIT, TP, UNKNOWN, UNSCORED, Decisions, Lookup, Lookups
from classtally._state.axis import IntegerAxis
from classtally._state.settings import Settings
from classtally._state.state import State
from classtally._state.tally import Tally
from classtally._support.errors import InputError
from classtally._support.labels import Invalid, Label, to_labels
from classtally._tasks import exact, listing, scores, validation
from classtally._tasks.base import Move, Task
from classtally._tasks.binding import NOTHING, bind, column_slots, group_codes

_UINT8 = np.dtype(np.uint8)


class Multilabel(Task[CellBatch, Decisions]):
    name = "multilabel"
    saved_as: tuple[str, ...] = ("multilabel",)
    has_one_label = False
    averages_unseen = True
    decides_cells = True

    def checked(self, settings: Settings) -> Settings:
        if settings.confusion or settings.top_k:
            raise InputError(
                "confusion and top_k need one label a row, so they don't go with multilabel=True. "
                "Result.one_vs_rest gives each label's 2×2 table."
            )
        if settings.labels is not None:
            require_thresholds(settings, len(settings.labels), "there are")
        return settings

    prepare_labels = staticmethod(cell_batch.prepare_labels)
    prepare_scores = staticmethod(cell_batch.prepare_scores)

    def read(self, settings: Settings, batch: CellBatch, start: int, stop: int) -> CellBatch:
        chunk = batch.chunk(start, stop)
        if batch.has_only_sets:
            chunk.members, chunk.decided = _compare_sets(settings, batch, start, stop)
            if validation.may_mix_types(settings, chunk, [chunk.members.labels]):
                self.validate(settings, chunk, chunk.decided, range(start, stop), stop)
        return chunk

    @staticmethod
    def decide(settings: Settings, chunk: CellBatch, start: int, stop: int) -> Decisions:
        if chunk.decided is not None:
            return chunk.decided
        width = chunk.width
        true = chunk.true if chunk.is_plain else _dense(settings, chunk.true, start, stop, width)
        pred = chunk.pred if chunk.is_plain else _dense(settings, chunk.pred, start, stop, width)
        cuts = None if chunk.is_logits is None else cuts_of(settings.threshold, chunk.is_logits)
        low, high = limits_of(chunk.is_logits)
        fields = np.empty((stop - start) * width, _UINT8)
        _kernels.compare_cells(
            cuts, low, high, settings.small_ignored, true, pred, chunk.hidden, start * width, stop * width, fields
        )
        if settings.needs_probabilities:
            return scores.with_probabilities(settings, chunk, Decisions(fields), None, start, stop)
        return tuple.__new__(Decisions, (fields, None, None, None, None))  # a third of the usual call's time

    def count(self, state: State, chunk: CellBatch, decided: Decisions, first: int, stop: int, is_atomic: bool) -> int:
        binding = state.binding or bind(state)
        options = chunk.options
        lookups = binding.lookups.get((chunk.width, chunk.group_names)) if chunk.is_plain else None
        if lookups is None:
            columns, slots = _cell_slots(state, chunk)
            options, groups = group_codes(state, chunk, first, stop)
            lookups = Lookups(NOTHING, columns, NOTHING, groups, slots)
            if chunk.is_plain and options is chunk.options:
                binding.lookups[chunk.width, chunk.group_names] = lookups
        offsets = None if chunk.members is None else chunk.members.offsets
        return _kernels.count_cells(
            binding.target, lookups, decided.pred, offsets, options, decided, first, stop, is_atomic
        )

    def validate(self, settings: Settings, chunk: CellBatch, decided: Decisions, rows: range, stop: int) -> Tally:
        fields = None if chunk.members is not None else _fields_of(decided, chunk.width, rows, stop)
        counted = validation.counted_rows(chunk, rows, None if fields is None else (fields == UNSCORED).all(axis=1))
        listed = _listed_labels(settings, chunk, counted, rows)
        if fields is not None:
            is_invalid = fields[counted - rows.start] == INVALID
            if is_invalid.any():
                row, column = divmod(int(is_invalid.argmax()), chunk.width)
                raise _bad_cell(settings, chunk, int(counted[row]), column)
        needed = validation.needs_of(chunk, counted, rows, stop)
        if settings.labels is None and len(counted):
            needed.labels = range(chunk.width) if chunk.width else listed
            needed.columns = chunk.width or None
        return needed

    def list_rows(self, settings: Settings, chunk: CellBatch, decided: Decisions, rows: range) -> Tally | None:
        fields = _fields_of(decided, chunk.width, rows, rows.stop)
        counted = listing.counted_rows(chunk, rows, np.asarray((fields == UNSCORED).all(axis=1)))
        if counted is None:
            return None
        fields = fields[counted.places]
        own_scores = exact.scores_in(chunk, rows, counted)
        is_true = (fields == TP) | (fields == FN)
        return exact.of_cells(settings, bool(chunk.is_logits), own_scores, is_true, fields != UNSCORED, counted)

    def ignored_rows(self, settings: Settings, batch: CellBatch, start: int, stop: int) -> Array | None:
        if (not settings.ignore and batch.hidden is None) or batch.has_only_sets:
            return None
        fields = _fields_of(self.decide(settings, batch, start, stop), batch.width, range(start, stop), stop)
        return np.asarray((fields == UNSCORED).all(axis=1))

    def can_count_on_device(self, settings: Settings, batch: CellBatch, is_deferred: bool) -> bool:
        return _device.can_count_cells(settings, batch, is_deferred)

    def count_on_device(self, settings: Settings, batch: CellBatch) -> BatchCounts:
        return _device.count_cells(settings, batch)

    def fetch(self, settings: Settings, batch: CellBatch, move: Move[CellBatch]) -> CellBatch:
        return move(batch, _device.decide_cells(settings, batch))


def _compare_sets(settings: Settings, batch: CellBatch, start: int, stop: int) -> tuple[LabelSets, Decisions]:
    """The cells that either side lists, and the field of each."""
    true_rows, true = _members(settings, batch.true, start, stop)
    pred_rows, pred = _members(settings, batch.pred, start, stop)
    (true_codes, pred_codes), values = unify([true, pred])
    width = max(1, len(values))
    keys = np.concatenate([true_rows * width + true_codes, pred_rows * width + pred_codes])
    cells, places = np.unique(keys, return_inverse=True)
    is_true = np.zeros(len(cells), bool)
    is_true[places[: len(true_rows)]] = True
    is_predicted = np.zeros(len(cells), bool)
    is_predicted[places[len(true_rows) :]] = True
    fields = np.empty(len(cells), np.uint8)
    _kernels.compare_cells(None, 0.0, 0.0, None, is_true, is_predicted, None, 0, len(cells), fields)
    offsets = np.searchsorted(cells, np.arange(stop - start + 1) * width)
    return LabelSets(offsets, Coded(cells % width, values)), Decisions(fields)


def _cell_slots(state: State, chunk: CellBatch) -> tuple[Lookup, Array]:
    """A lookup that is empty until the state has the chunk's columns; and the slot of each column, or of each cell."""
    is_declared = state.settings.labels is not None
    is_ready = not chunk.width or is_declared or state.columns == chunk.width
    if chunk.members is None:
        return column_slots(state, chunk.width, is_ready)
    codes = chunk.members.labels.codes
    values = chunk.members.labels.values or ()
    slots = state.labels.locate(values).astype(np.int32)
    if chunk.width and not is_declared:
        slots[IntegerAxis(range(chunk.width)).locate(values) < 0] = UNKNOWN
    return Lookup(int(is_ready)), slots[codes]


def _fields_of(decided: Decisions, width: int, rows: range, stop: int) -> Array:
    return rows_of(decided.pred, rows.start * width, rows.stop * width, stop * width).reshape(-1, width)


def _listed_labels(settings: Settings, chunk: CellBatch, counted: Array, rows: range) -> list[Label]:
    """The valid labels in the sets of the counted rows."""
    members = []
    owners = []
    for side in (chunk.true, chunk.pred):
        own_rows, labels = _members(settings, side, rows.start, rows.stop)
        kept = np.flatnonzero(np.isin(own_rows + rows.start, counted))
        members.append(labels.take(kept))
        owners.append(own_rows[kept] + rows.start)
    return validation.valid_labels(settings, chunk, members, owners, chunk.width, are_members=True)


def _members(settings: Settings, side: Any, start: int, stop: int) -> tuple[Array, Coded]:
    """The rows, from `start`, and the labels of a side that lists them, less the ignored ones."""
    if not isinstance(side, LabelSets):
        return np.zeros(0, np.int64), Coded(np.zeros(0, np.int64))
    rows, labels = side.members(start, stop)
    ignored = labels.is_among(settings.ignore) if side.may_ignore else None
    if ignored is None:
        return rows, labels
    kept = np.flatnonzero(~ignored)
    return rows[kept], labels.take(kept)


def _dense(settings: Settings, side: Any, start: int, stop: int, width: int) -> Any:
    """A side as a matrix. A row with a label that has no column holds a value that no kernel takes."""
    if library_of(side) == "scipy":
        return as_numbers(side[start:stop].toarray(), "indicators")[0]
    if not isinstance(side, LabelSets):
        return side
    rows, labels = _members(settings, side, start, stop)
    codes, values = labels.used()
    columns = (settings.axis or IntegerAxis(range(width))).locate(to_labels(values))[codes]
    matrix = np.zeros((stop - start, width), np.int32)
    matrix[rows, columns] = 1
    matrix[rows[columns < 0]] = LIMIT
    return matrix


def _bad_cell(settings: Settings, chunk: CellBatch, row: int, column: int) -> InputError:
    indicators = [chunk.true, chunk.pred] if chunk.is_logits is None else [chunk.true]
    for side, name in zip(indicators, chunk.names, strict=False):
        if side is None:  # a deferred update keeps only the cells' fields
            return InputError(f"Row {row} holds an indicator other than 0 and 1, or a bad score. Check the batch.")
        dense = _dense(settings, side, row, row + 1, chunk.width)
        cells = scores.row_of(chunk, side, row) if dense is side else dense[0]
        value = cells[column].item()
        if value not in (0, 1):
            invalid = Invalid(value, "but an indicator is 0 or 1", _indicator_remedy(value, name))
            return invalid.error(name, chunk.position(row, column))
    return scores.bad_score(chunk, row, column)


def _indicator_remedy(value: float, name: str) -> str:
    if value in (-1, 255):
        return f"If the only other value is {int(value < 0)}, pass {name} > 0; for unknown cells, set ignore"
    if value < 0:
        return "For unknown cells, set ignore; for scores, use update_logits"
    return "For scores, use update_proba or update_logits; for integer labels, pass a set a row"
