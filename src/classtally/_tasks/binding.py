"""A state as kernels take it: its tables, and the lookups from a chunk's codes to their slots."""

import sys
from typing import Any, NamedTuple

import numpy as np

from classtally._inputs.batch import Batch, coded_rows, read_groups
from classtally._inputs.coded import CheckedLabels, Coded
from classtally._inputs.label_batch import LabelBatch
from classtally._kernels.records import (
    BLOCK,
    BUFFER_COPIES,
    IGNORED_ROW,
    SMALL,
    UNKNOWN,
    Accumulators,
    Lookup,
    Lookups,
    RowOptions,
    Target,
)
from classtally._state.axis import Axis, IntegerAxis
from classtally._state.dense import Dense
from classtally._state.settings import Settings
from classtally._state.sparse import Listing
from classtally._state.state import State
from classtally._support.errors import ClasstallyWarning
from classtally._support.labels import INT64_MAX, to_labels

PADDING = -100
PADDING_WARNING = ClasstallyWarning(
    "padding", "y_true holds -100, which is being counted as a class. If it marks padding, pass ignore=-100."
)
NOTHING = Lookup(0)  # makes a kernel stop at the first row that counts

_SAFE_AMOUNT = 1e240  # no number of these can carry a finite sum over into infinity, even times a loss
_BUFFERED_PAIRS = 2**12  # they stay in a core's first cache
_BUFFERED_CELLS = 2**15  # these in its second
_TABLE_FIELDS = [name for name, kind in Target.__annotations__.items() if kind is Accumulators]
_EVERY_COLUMN = Lookup(SMALL)
_FULL = np.zeros(1, np.int64)  # a hash table with no room


class CodedChunk(NamedTuple):
    """A chunk's columns as integers, and the lookups from those to slots."""

    lookups: Lookups
    true: Any
    pred: Any
    other: Any
    options: RowOptions


def bind(state: State) -> "Binding":
    state.binding = Binding(state)
    return state.binding


class Binding:
    """Valid until the state's tables or axes change. It holds no reference to the state, which holds it."""

    __slots__ = ("_ignored_slots", "_kept_lookups", "_with_buffer", "lookups", "target")

    def __init__(self, state: State) -> None:
        self.lookups: dict[tuple[Any, ...], Lookups] = {}  # for plain batches, by their width and group names
        self._with_buffer: Target | None = None
        self._kept_lookups: dict[str, tuple[CheckedLabels, Lookup]] = {}
        ignore = state.settings.ignore
        self._ignored_slots = dict(zip(ignore, state.labels.locate(ignore).tolist(), strict=True)) if ignore else {}
        tables: dict[str, Any] = dict.fromkeys(_TABLE_FIELDS)
        for name, table in state.tables.items():
            # `Target` refuses a table that it has no field for, which no kernel would fill.
            if name != "totals" and not state.specs[name].is_listed:
                tables["sparse" if state.specs[name].sparse else name] = _accumulators(state, table)
        self.target = Target(
            labels=state.room[1],
            weighted=state.weighted,
            largest_amount=sys.float_info.max if state.is_scratch else _SAFE_AMOUNT,  # a scratch is checked afterwards
            rows_left=np.array([INT64_MAX - state.rows_met]),
            totals=state.totals,
            rank_count=len(state.settings.top_k) + 1,
            bin_count=len(state.settings.edges),
            buffer=None,
            buffers_pairs=False,
            **tables,
        )

    def with_buffer(self, settings: Settings, chunk: Batch, rows: int) -> Target:
        """The target with a buffer, if the chunk's rows are all alike and many enough to pay for emptying it."""
        target = self.target
        has_amounts = target.weighted or chunk.options.weights is not None or chunk.options.counts is not None
        is_hashed = target.sparse is not None and target.sparse.hashed is not None
        if "buffer" not in settings.routes or has_amounts or is_hashed:
            return target
        plane = len(target.totals) * target.labels
        as_pairs = target.sparse is not None or plane * target.labels <= _BUFFERED_PAIRS
        cells = plane * (target.labels if as_pairs else 3)
        if not 0 < cells <= min(_BUFFERED_CELLS, rows // 8):
            return target
        if self._with_buffer is None:
            buffer = np.zeros(BUFFER_COPIES * (cells + BLOCK), np.int32)
            self._with_buffer = target._replace(buffer=buffer, buffers_pairs=as_pairs)
        return self._with_buffer

    def look_up(self, state: State, chunk: LabelBatch, pred: Any, first: int, stop: int) -> CodedChunk:
        """For a chunk of one label a row. `pred` holds its predicted labels, or the columns that its scores chose."""
        settings = state.settings
        axis = state.labels
        width = max(2, chunk.width) if chunk.width else 0
        dropped = dict.fromkeys(settings.ignore, IGNORED_ROW)
        if settings.labels is None and PADDING in axis and PADDING_WARNING not in state.warnings:
            dropped.setdefault(PADDING, UNKNOWN)
        columns = width if settings.labels is None else 0  # undeclared, a true label must be a column's number
        true, true_lookup = self._codes("true", chunk.true, axis, dropped, first, stop, columns)

        ignored = self._ignored_slots
        slots = None
        if not width:
            pred, pred_lookup = self._codes("pred", pred, axis, ignored, first, stop)
        elif settings.needs_probabilities:
            pred_lookup, slots = column_slots(state, width, state.columns == width)
        elif settings.labels is not None:
            pred_lookup = Lookup(width)
        else:
            ignored_columns = {label: slot for label, slot in ignored.items() if label in range(width)}
            pred, pred_lookup = _codes(pred, axis, ignored_columns, first, stop, width)

        other, other_lookup = None, NOTHING
        if chunk.other is not None:
            other, other_lookup = self._codes("other", chunk.other, axis, ignored, first, stop)
        options, group_lookup = group_codes(state, chunk, first, stop)
        lookups = Lookups(true_lookup, pred_lookup, other_lookup, group_lookup, slots)
        if chunk.is_plain and true is chunk.true and options is chunk.options:
            self.lookups[chunk.width, chunk.group_names] = lookups
        return CodedChunk(lookups, true, pred, other, options)

    def _codes(self, side: str, column: Any, *arguments: Any) -> tuple[Any, Lookup]:
        """A log brings the same list of labels with every chunk, so its lookup is kept."""
        if not isinstance(column, Coded) or not isinstance(column.values, CheckedLabels):
            return _codes(column, *arguments)
        values, lookup = self._kept_lookups.get(side, (None, NOTHING))
        if values is not column.values or lookup.size != len(column.values):
            _, lookup = _codes(column, *arguments)
            self._kept_lookups[side] = column.values, lookup
        return column.codes, lookup


def _accumulators(state: State, table: Dense | Listing) -> Accumulators:
    if isinstance(table, Listing):
        return Accumulators(hashed=_FULL if state.hashed is None else state.hashed)
    return Accumulators(table.values) if table.carry is None else Accumulators(None, table.values, table.carry)


def column_slots(state: State, width: int, is_ready: bool) -> tuple[Lookup, Any]:
    """The lookup for a matrix's columns, and its slots. Column `j` is the `j`-th declared label, or else `j`."""
    if not is_ready:
        return NOTHING, np.zeros(width, np.int32)
    if state.settings.labels is not None:
        return Lookup(width), np.arange(width, dtype=np.int32)
    slots = state.labels.locate(range(width)).astype(np.int32)
    return Lookup(width, 0, slots), slots


def group_codes(state: State, chunk: Batch, first: int, stop: int) -> tuple[Any, Lookup]:
    """A chunk's row options with its groups as codes, and their lookup."""
    options = chunk.options
    groups = options.groups
    if groups is None:
        return options, NOTHING
    is_named_alike = chunk.group_names == state.group_names
    if not isinstance(groups, Coded):
        if (lookup := state.groups.lookup()) is not None:
            return options, lookup if is_named_alike else NOTHING
        groups = read_groups([groups], first, stop)
    slots = state.groups.locate(groups.values or ()).astype(np.int32)
    return options._replace(groups=groups.codes), Lookup(len(slots), 0, slots) if is_named_alike else NOTHING


def true_columns(settings: Settings, chunk: Batch, start: int, stop: int) -> tuple[Any, Lookup]:
    """The truth's codes, and the lookup from them to the columns of the scores."""
    if (settings.labels is None or isinstance(settings.labels, range)) and type(chunk.true) is np.ndarray:
        return chunk.true, _EVERY_COLUMN
    return _codes(chunk.true, settings.axis or IntegerAxis(range(max(2, chunk.width))), {}, start, stop)


def _codes(
    column: Any, axis: Axis | IntegerAxis, special: dict[Any, int], first: int, stop: int, columns: int = 0
) -> tuple[Any, Lookup]:
    """`special` overrides the axis. With `columns`, only the labels from 0 up to that have slots."""
    if not isinstance(column, Coded):
        if (lookup := _integer_lookup(axis, special, columns)) is not None:
            return column, lookup
        codes, values = coded_rows(column, first, stop, stop).used()
        column = Coded(codes, to_labels(values))
    slots = axis.locate(column.values).astype(np.int32)
    if columns:
        slots[[not (isinstance(value, int) and value in range(columns)) for value in column.values]] = UNKNOWN
    for key, slot in special.items():
        slots[[value == key for value in column.values]] = slot
    return column.codes, Lookup(len(slots), 0, slots)


def _integer_lookup(axis: Axis | IntegerAxis, special: dict[Any, int], columns: int) -> Lookup | None:
    """One that takes integer labels as they are. None if they lie too far apart."""
    lookup = axis.lookup()
    pairs = [(key, slot) for key, slot in special.items() if isinstance(key, int)]
    if lookup is None or any(abs(key) >= SMALL for key, _ in pairs):
        return None
    exceptions = np.array(pairs, np.int32) if pairs else None
    if not columns:
        return Lookup(lookup.size, lookup.low, lookup.slots, exceptions)
    if lookup.slots is None:
        return Lookup(min(lookup.size, columns), lookup.low, None, exceptions)
    slots = lookup.slots[max(0, -lookup.low) : max(0, columns - lookup.low)]
    return Lookup(len(slots), max(0, lookup.low), slots, exceptions)
