"""Any number of labels a row: indicators, scores or sets.

Matrices are compared cell by cell. Where both sides only list their labels, a row's cells are the labels that either
has, so the work doesn't grow with the number of labels.
"""

import math
from typing import Any

import numpy as np
from numpy import ndarray

from classtally import _device, _kernels
from classtally._inputs.arrays import Array, as_numbers, library_of, on_device, plain, require_shape
from classtally._inputs.batch import Batch, as_mask, rows_of
from classtally._inputs.coded import Coded, unify
from classtally._inputs.frames import alike
from classtally._inputs.indicators import LabelSets, as_multilabel
from classtally._inputs.row_options import Given, add_options
from classtally._inputs.scores import as_scores, class_axis_of, classes_last, cuts_of, limits_of
from classtally._kernels.records import INVALID, LIMIT, UNJUDGED, Decisions, Lookup, Lookups
from classtally._state.axis import IntegerAxis, as_list
from classtally._state.settings import Settings
from classtally._state.state import State
from classtally._state.tally import Tally
from classtally._state.task import TableSpec
from classtally._support.errors import InputError
from classtally._support.labels import Invalid, judge_all
from classtally._tasks import scores, validation
from classtally._tasks.base import CountingTask, needs_scores_error, require_width, score_tables
from classtally._tasks.binding import NOTHING, bind, column_slots, group_codes

_UINT8 = np.dtype(np.uint8)


class Multilabel(CountingTask):
    name = "multilabel"
    saved_as = ("multilabel",)
    has_one_label = False
    decides_cells = averages_unseen = True

    def tables(self, settings: Settings) -> dict[str, TableSpec]:
        samples = TableSpec(0, (2**31,) * 3, sparse=True)  # a row's own TP × FP × FN
        return {"classes": TableSpec(1, (4,)), "samples": samples, **score_tables(settings)}

    def settle(self, settings: Settings) -> Settings:
        if settings.confusion or settings.top_k:
            raise InputError(
                "confusion and top_k need one label a row, so they don't go with multilabel=True. "
                "Result.one_vs_rest gives each label's 2×2 table."
            )
        if settings.labels is not None:
            _require_thresholds(settings, len(settings.labels), "there are")
        return settings

    def prepare_labels(self, settings: Settings, y_true: Any, y_pred: Any, axis: Any, given: Given | None) -> Batch:
        if settings.needs_scores:
            raise needs_scores_error()
        hidden: list[Array] = []
        true, pred, frame = plain(y_true), plain(y_pred), None
        if true is None or pred is None or axis != -1 or min(true.ndim, pred.ndim) < 2:
            y_true, y_pred, given, frame = _by_name(settings, y_true, y_pred, "y_pred", given)
            true, pred = as_multilabel(y_true, "y_true", axis, hidden), as_multilabel(y_pred, "y_pred", axis, hidden)
        return _batch(settings, Batch(true, pred, (), 0, frame=frame), axis, hidden, given)

    def prepare_scores(
        self, settings: Settings, y_true: Any, scores: Any, is_logits: bool, axis: Any, given: Given | None
    ) -> Batch:
        name = "logits" if is_logits else "probabilities"
        hidden: list[Array] = []
        pred: Any = plain(scores)
        true, frame = plain(y_true), None
        if true is None or pred is None:
            y_true, scores, given, frame = _by_name(settings, y_true, scores, name, given)
        if true is None or axis != -1 or true.ndim < 2:
            true = as_multilabel(y_true, "y_true", axis, hidden)
        if pred is None or pred.dtype.kind not in "fV":
            pred, masked = as_scores(scores, name)
            hidden += [] if masked is None else [classes_last(masked, class_axis_of(axis, masked.shape, name))]
        if pred.ndim < 2 and 0 not in pred.shape:
            raise InputError(
                f"{name} has shape {tuple(pred.shape)}. With multilabel=True, pass a score for each row and label."
            )
        if pred.ndim < 2:
            pred = pred[:, None]
        elif axis != -1:
            pred = classes_last(pred, class_axis_of(axis, tuple(pred.shape), name))
        return _batch(settings, Batch(true, pred, (), 0, 0, is_logits, frame=frame), axis, hidden, given)

    def read(self, settings: Settings, batch: Batch, start: int, stop: int) -> Batch:
        chunk = batch.chunk(start, stop, batch.width)
        if _are_sets(batch):
            (true_rows, true), (pred_rows, pred) = (
                _members(settings, side, start, stop) for side in (batch.true, batch.pred)
            )
            (true_codes, pred_codes), values = unify([true, pred])
            width = max(1, len(values))
            keys = np.concatenate([true_rows * width + true_codes, pred_rows * width + pred_codes])
            cells, places = np.unique(keys, return_inverse=True)
            bits, fields = np.zeros((2, len(cells)), bool), np.empty(len(cells), np.uint8)
            bits[0, places[: len(true_rows)]] = bits[1, places[len(true_rows) :]] = True
            _kernels.compare_cells(None, 0.0, 0.0, None, bits[0], bits[1], None, 0, len(cells), fields)
            offsets = np.searchsorted(cells, np.arange(stop - start + 1) * width)
            chunk.members, chunk.decided = LabelSets(offsets, Coded(cells % width, values)), Decisions(fields)
            if validation.may_mix_types(settings, chunk, [chunk.members.labels]):
                self.validate(settings, chunk, chunk.decided, start, stop, stop)
        return chunk

    def decide(self, settings: Settings, chunk: Batch, start: int, stop: int) -> Decisions:
        true, pred, width = chunk.true, chunk.pred, chunk.width
        if not chunk.is_plain:
            true, pred = (_dense(settings, side, start, stop, width) for side in (true, pred))
        fields, is_logits = np.empty((stop - start) * width, _UINT8), chunk.is_logits
        cuts, (low, high) = None if is_logits is None else cuts_of(settings.threshold, is_logits), limits_of(is_logits)
        _kernels.compare_cells(
            cuts, low, high, settings.small_ignored, true, pred, chunk.hidden, start * width, stop * width, fields
        )
        if not settings.needs_probabilities:
            return tuple.__new__(Decisions, (fields, None, None, None, None))  # a third of the usual call's time
        return Decisions(
            fields, None, *scores.binned(settings, chunk, (None, None, None, fields), start, stop, len(fields))
        )

    def count(self, state: State, chunk: Batch, decided: Any, first: int, stop: int, is_atomic: bool) -> int:
        binding, options, offsets, width = state.binding or bind(state), chunk.options, None, chunk.width
        lookups = binding.lookups.get((width, chunk.group_names)) if chunk.is_plain else None
        if lookups is None:
            is_ready = not width or state.settings.labels is not None or state.columns == width
            if chunk.members is None:
                columns, slots = column_slots(state, width, is_ready)
            else:
                (offsets, (codes, values), _), columns = chunk.members, Lookup(int(is_ready))
                slots = state.labels.locate(values).astype(np.int32)
                if width and state.settings.labels is None:
                    slots[IntegerAxis(range(width)).locate(values) < 0] = -1
                slots = slots[codes]
            options, groups = group_codes(state, chunk, first, stop)
            lookups = Lookups(NOTHING, columns, NOTHING, groups, slots)
            if chunk.is_plain and options is chunk.options:
                binding.lookups[width, chunk.group_names] = lookups
        return _kernels.count_cells(
            binding.target, lookups, decided.pred, offsets, options, decided, first, stop, is_atomic
        )

    def validate(self, settings: Settings, chunk: Batch, decided: Any, first: int, last: int, stop: int) -> Tally:
        width, fields = chunk.width, None
        if chunk.members is None:
            fields = rows_of(decided.pred, first * width, last * width, stop * width).reshape(-1, width)
        rows = validation.counted_rows(chunk, first, last, None if fields is None else (fields == UNJUDGED).all(axis=1))
        members, member_rows = [], []
        for side in (chunk.true, chunk.pred):
            own_rows, labels = _members(settings, side, first, last)
            kept = np.flatnonzero(np.isin(own_rows + first, rows))
            members.append(labels.take(kept))
            member_rows.append(own_rows[kept] + first)
        found = validation.valid_labels(settings, chunk, members, member_rows, width, are_members=True)
        if fields is not None and (invalid := fields[rows - first] == INVALID).any():
            row, column = map(int, np.unravel_index(invalid.argmax(), invalid.shape))
            raise _bad_cell(settings, chunk, int(rows[row]), column)
        needed = validation.needs_of(chunk, rows, first, last, stop)
        if settings.labels is None and len(rows):
            needed.labels, needed.columns = range(width) or found, width or None
        return needed

    def ignored_rows(self, settings: Settings, batch: Batch, start: int, stop: int) -> Array | None:
        if (not settings.ignore and batch.hidden is None) or _are_sets(batch):
            return None
        fields, width = (batch.decided or self.decide(settings, batch, start, stop)).pred, batch.width
        return np.asarray(
            (rows_of(fields, start * width, stop * width, stop * width).reshape(-1, width) == UNJUDGED).all(1)
        )

    def count_on_device(self, settings: Settings, batch: Batch, is_deferred: bool) -> Any:
        return None if is_deferred else _device.count_cells(settings, batch)

    def fetch(self, settings: Settings, batch: Batch, move: Any) -> Batch:
        return move(batch, _device.decide_cells(settings, batch))


def _by_name(settings: Settings, y_true: Any, y_pred: Any, name: str, given: Given | None) -> tuple[Any, ...]:
    """Both sides and the options, with the columns of frames in one order; and `Batch.frame`."""
    (y_true, y_pred, mask), frame = alike([y_true, y_pred, given and given[2]], ["y_true", name, "mask"], settings)
    return y_true, y_pred, given and (*given[:2], mask, *given[3:]), frame


def _are_sets(batch: Batch) -> bool:
    return isinstance(batch.true, LabelSets) and isinstance(batch.pred, LabelSets)


def _batch(settings: Settings, batch: Batch, axis: Any, hidden: list[Array], given: Given | None) -> Batch:
    """Complete a batch that has its two sides."""
    true, pred, mask = batch.true, batch.pred, given and given[2]
    shape, pred_shape, name = true.shape, pred.shape, "y_true"
    batch.is_plain = type(true) is ndarray is type(pred)
    if not batch.is_plain and _are_sets(batch):
        require_shape("y_pred", pred_shape, shape)
        batch.shape, batch.size = shape, shape[0]
        return batch if given is None else add_options(batch, [], given)
    if type(true) is LabelSets:  # they have no width, so they take the other side's
        shape, name = (*shape, pred_shape[-1]), batch.names[1]
    if shape != pred_shape:
        require_shape(batch.names[1], (*pred_shape, shape[-1]) if isinstance(pred, LabelSets) else pred_shape, shape)
    batch.shape, batch.width, batch.class_axis = shape[:-1], shape[-1], axis % len(shape)
    batch.size = math.prod(batch.shape)
    if mask is not None:
        cells: Any = plain(mask)
        cells = cells if cells is not None else mask if on_device(mask) else as_numbers(mask, "mask")[0]
        if cells.ndim == len(shape) and math.prod(cells.shape) != batch.size:
            cells = classes_last(as_mask(cells) if type(cells) is ndarray else cells, batch.class_axis)
            require_shape("mask", cells.shape, shape, "the cells have shape")
            batch.is_plain &= type(cells) is ndarray
            hidden, mask = [*hidden, cells == 0], None
        elif not np.ma.isMA(mask):
            mask = cells
    if batch.size:
        if not batch.width:
            raise InputError(f"{name} has no columns. Pass a rows × labels matrix.")
        require_width(settings, name, batch.width)
        if type(settings.threshold) is tuple and batch.is_logits is not None:
            _require_thresholds(settings, batch.width, f"{batch.names[1]} has")
    for label in settings.ignore if len(settings.ignore) > len(settings.small_ignored) else ():
        if isinstance(label, int) and type(true) is ndarray:
            hidden = [*hidden, true == label]
    for cells in hidden:
        batch.hidden = cells if batch.hidden is None else batch.hidden | cells
    if not (batch.is_plain or hidden or {0, 1}.intersection(settings.ignore)) and all(
        map(_lists_members, (true, pred))
    ):
        labels = None if settings.labels is None or isinstance(settings.labels, range) else as_list(settings.labels)
        batch.true, batch.pred = (
            side if isinstance(side, LabelSets) else LabelSets(side.indptr, Coded(side.indices, labels), False)
            for side in (true, pred)
        )
    return batch if given is None else add_options(batch, [], (given[0], given[1], mask, given[3], given[4]))


def _require_thresholds(settings: Settings, width: int, whose: str) -> None:
    if isinstance(settings.threshold, tuple) and len(settings.threshold) != width:
        raise InputError(
            f"threshold has {len(settings.threshold)} values, but {whose} {width} labels. Pass one for each label."
        )


def _lists_members(side: Any) -> bool:
    return isinstance(side, LabelSets) or (library_of(side) == "scipy" and bool((side.data == 1).all()))


def _members(settings: Settings, side: Any, start: int, stop: int) -> tuple[Array, Coded]:
    """The rows, from `start`, and the labels of a side that lists them, less the ignored one."""
    if not isinstance(side, LabelSets):
        return np.zeros(0, np.int64), Coded(np.zeros(0, np.int64))
    rows, labels = side.members(start, stop)
    ignored = labels.is_among(settings.ignore) if side.may_ignore else None
    kept = None if ignored is None else np.flatnonzero(~ignored)
    return rows if kept is None else rows[kept], labels.take(kept)


def _dense(settings: Settings, side: Any, start: int, stop: int, width: int) -> Any:
    """A side as a matrix. A row with a label that has no column holds a value that no kernel takes."""
    if library_of(side) == "scipy":
        return as_numbers(side[start:stop].toarray(), "indicators")[0]
    if not isinstance(side, LabelSets):
        return side
    rows, labels = _members(settings, side, start, stop)
    codes, values = labels.used()
    columns = (settings.axis or IntegerAxis(range(width))).locate(judge_all(values))[codes]
    matrix = np.zeros((stop - start, width), np.int32)
    matrix[rows, columns] = 1
    matrix[rows[columns < 0]] = LIMIT
    return matrix


def _bad_cell(settings: Settings, chunk: Batch, row: int, column: int) -> InputError:
    for side, name in zip((chunk.true, chunk.pred), chunk.names, strict=True):
        if name != "y_true" and chunk.is_logits is not None:
            break
        if side is None:
            return InputError(f"Row {row} holds an indicator other than 0 and 1, or a bad score. Check the batch.")
        dense = _dense(settings, side, row, row + 1, chunk.width)
        value = (scores.row_of(chunk, side, row) if dense is side else dense[0])[column].item()
        if value not in (0, 1):
            remedy = "For scores, use update_proba or update_logits; for integer labels, pass a set a row"
            if value in (-1, 255):
                remedy = f"If the only other value is {int(value < 0)}, pass {name} > 0; for unknown cells, set ignore"
            elif value < 0:
                remedy = "For unknown cells, set ignore; for scores, use update_logits"
            return Invalid(value, "but an indicator is 0 or 1", remedy).error(name, chunk.position(row, column))
    return scores.bad_score(chunk, row, column)
