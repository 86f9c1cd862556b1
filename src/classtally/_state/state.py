"""The mutable state, and the one way to add to it: aligned by label, all or nothing."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from classtally._errors import InputError
from classtally._labels import INT64_MAX, find_twin, quote, quote_some, twin_error
from classtally._lock import LOCK
from classtally._state.axis import Axis, IntegerAxis, Keys, Slots, as_list, key_bytes, same_keys
from classtally._state.dense import Dense, Undo
from classtally._state.layout import ROWS, Layout, layouts
from classtally._state.settings import Settings, too_large
from classtally._state.sparse import Array, Sparse, Table, as_sparse
from classtally._state.tally import UNGROUPED, Tally, pick

# A confusion table stays dense up to this many cells, so that small batches can be added in place.
_DENSE_PAIRS = 2**17
# A scratch state is never copied for a result, so it can afford far more, and then needs no sorting.
_SCRATCH_PAIRS = 2**22


@contextmanager
def transaction() -> Iterator[Undo]:
    """Hold the lock; if the block fails or is interrupted, run what it put in the list, last first."""
    with LOCK:
        undo: Undo = []
        try:
            yield undo
        except BaseException:
            for step in reversed(undo):
                step()
            raise


def remember(target: object, undo: Undo) -> None:
    """Arrange for `target`'s attributes to be put back if the transaction fails."""
    before = dict(vars(target))
    undo.append(lambda: vars(target).update(before))


class State:
    """Tables on a label axis and a group axis. Read and change it only while holding the lock."""

    def __init__(self, settings: Settings, shard: str | None = None, *, scratch: bool = False) -> None:
        self.settings = settings
        self._dense_pairs = _SCRATCH_PAIRS if scratch else _DENSE_PAIRS
        self.layouts = layouts(settings)
        self.labels = Axis(last=settings.ignored_class) if settings.axis is None else settings.axis
        self.groups = Axis(UNGROUPED)
        self.group_names: tuple[str, ...] = ()
        self.weighted = False
        self.columns: int | None = None
        self.shards = set() if shard is None else {shard}
        self.has_unnamed_rows = False
        self.lane: Any = None  # a shortcut bound to the present tables; every absorb drops it
        self._room = (1, len(self.labels))
        self._require_budget(self._dense_bytes(self._room, False) + self.labels.nbytes)
        self.tables = {name: self._new_table(name, layout) for name, layout in self.layouts.items()}

    @property
    def totals(self) -> Array:
        return self.dense("totals").values

    @property
    def rows(self) -> int:
        return int(self.totals[:, ROWS].sum())

    @property
    def rows_met(self) -> int:
        """Rows counted or dropped. No integer cell exceeds it, so it alone is watched for overflow."""
        return int(self.totals.sum())

    def dense(self, name: str) -> Dense:
        table = self.tables[name]
        assert isinstance(table, Dense)
        return table

    def contents(self, *, copy: bool) -> dict[str, Table]:
        """The tables without their spare room."""
        groups, labels = len(self.groups.keys), len(self.labels.keys)
        is_full = self._room == (groups, labels) and not self.weighted and self.settings.bins is None
        tables: dict[str, Table] = {}
        for name, table in self.tables.items():
            if isinstance(table, Sparse):
                tables[name] = table
            else:
                used = table.values if is_full else table.view(groups, labels, self.layouts[name].label_axes)
                tables[name] = used.copy() if copy else used
        return tables

    def view(self) -> Tally:
        """The content, without copying it: valid until the lock is released."""
        return Tally(
            self.labels.keys,
            self.contents(copy=False),
            self.groups.keys,
            self.group_names,
            self.weighted,
            self.columns,
            self.shards,
            self.has_unnamed_rows,
        )

    def copy(self) -> "State":
        copied = State(self.settings)
        with LOCK:
            copied.add(self.view())
        return copied

    def finished(self) -> "State":
        """A scratch state as an ordinary one. Until it is added to, its confusion table keeps the smaller form."""
        pairs = self.tables.get("pairs")
        if isinstance(pairs, Dense) and 4 * np.count_nonzero(pairs.values) < pairs.values.size:
            return self.copy()
        self._dense_pairs = _DENSE_PAIRS
        return self

    def add(self, tally: Tally) -> None:
        """Add `tally` in a transaction of its own."""
        with transaction() as undo:
            self.absorb(tally, undo)

    def absorb(self, tally: Tally, undo: Undo | None) -> None:
        """Add `tally`, aligning its labels and groups with this state's.

        Without `undo`, a failure leaves the state broken: that is for one that no one else has seen.
        """
        can_undo, undo = undo is not None, [] if undo is None else undo
        self._check(tally)
        label_slots, new_labels = _align(self.labels, tally.labels)
        group_slots, new_groups = _align(self.groups, tally.groups)
        self._check_new_labels(new_labels)

        self.lane = None
        remember(self, undo)
        self.weighted |= tally.weighted
        self.columns = self.columns or tally.columns
        self.has_unnamed_rows |= tally.has_unnamed_rows
        if len(tally.groups) > 1:
            self.group_names = tally.group_names
        fixed_bytes = self._make_room(new_groups, new_labels)
        _extend(self.labels, new_labels, undo)
        _extend(self.groups, new_groups, undo)
        if new_shards := [shard for shard in tally.shards if shard not in self.shards]:
            undo.append(lambda: self.shards.difference_update(new_shards))
            self.shards.update(new_shards)

        tables = {name: self._fitted(name, table) for name, table in self.tables.items()}
        for name, added in tally.tables.items():
            maps = [group_slots, *[label_slots] * self.layouts[name].label_axes]
            table = tables[name]
            if isinstance(table, Dense):
                tables[name] = table.plus(added, maps, undo if can_undo else None)
            else:
                tables[name] = table = table.plus(as_sparse(added).mapped(maps))
                if fixed_bytes + table.nbytes > self.settings.max_bytes:
                    tables[name] = table = table.summed()
                    self._require_budget(fixed_bytes + table.nbytes)
        self.tables = tables

    def require_compatible(self, tally: Tally) -> None:
        """Refuse what `absorb` would refuse for its labels, columns or group names."""
        self._check(tally)
        self._check_new_labels(_align(self.labels, tally.labels)[1])

    def _check(self, tally: Tally) -> None:
        totals = tally.tables.get("totals")
        if isinstance(totals, np.ndarray) and self.rows_met + int(totals.sum()) > INT64_MAX:
            raise overflow_error()
        if self.columns and tally.columns and self.columns != tally.columns:
            raise InputError(
                f"These rows have {tally.columns} label columns, but earlier rows had {self.columns}. "
                "Give every batch and shard the same columns."
            )
        if len(self.groups) > 1 and len(tally.groups) > 1 and self.group_names != tally.group_names:
            raise InputError(
                f"These rows' groups are named {quote_some(tally.group_names)}, but earlier rows' are named "
                f"{quote_some(self.group_names)}. Slice every batch and shard by the same columns."
            )

    def _check_new_labels(self, labels: list[Any]) -> None:
        if not labels:
            return
        if self.settings.axis is not None or not isinstance(self.labels, Axis):
            raise InputError(f"The label {quote(labels[0])} is not among the declared labels. Declare it.")
        arriving = {*labels, self.settings.ignored_class}
        is_mixed = {int, str} <= self.labels.kinds.union(map(type, arriving))
        for label in labels if is_mixed else ():
            if (twin := find_twin(label, self.labels, arriving)) is not None:
                raise twin_error(label, twin)

    def _make_room(self, new_groups: list[Any], new_labels: list[Any]) -> int:
        """Choose the dense tables' size, and return the bytes that they and the axes will take."""
        needed = (len(self.groups) + len(new_groups), len(self.labels) + len(new_labels))
        axes = self.labels.nbytes + self.groups.nbytes + key_bytes(new_labels) + key_bytes(new_groups)
        # Growing by half keeps the cost of copying in proportion to the labels added.
        groups, labels = (
            room if size <= room else max(size, room + room // 2) for size, room in zip(needed, self._room, strict=True)
        )
        for self._room in ((groups, labels), needed):
            nbytes = axes + self._dense_bytes(self._room, self.weighted)
            if nbytes <= self.settings.max_bytes:
                break
        self._require_budget(nbytes)
        return nbytes

    def _dense_bytes(self, room: tuple[int, int], weighted: bool) -> int:
        return sum(
            math.prod(layout.shape(*room)) * (16 if layout.is_float(weighted) else 8)
            for layout in self.layouts.values()
            if not layout.sparse
        )

    def _require_budget(self, nbytes: int) -> None:
        if nbytes > self.settings.max_bytes:
            raise too_large(nbytes, self.settings.max_bytes)

    def _is_dense(self, name: str) -> bool:
        layout = self.layouts[name]
        if name != "pairs":
            return not layout.sparse
        # A dense table must not be what breaks a tight budget.
        spare = (self.settings.max_bytes - self._dense_bytes(self._room, self.weighted)) // 32
        return math.prod(layout.shape(*self._room)) <= min(self._dense_pairs, spare)

    def _new_table(self, name: str, layout: Layout) -> Dense | Sparse:
        shape = layout.shape(*self._room)
        if self._is_dense(name):
            return Dense.zeros(shape, layout.is_float(False))
        return Sparse.of(np.empty((len(shape), 0), np.int64))

    def _fitted(self, name: str, table: Dense | Sparse) -> Dense | Sparse:
        if isinstance(table, Sparse):
            return table
        layout = self.layouts[name]
        if self._is_dense(name):
            return table.fitted(layout.shape(*self._room), layout.is_float(self.weighted))
        return as_sparse(table.view(len(self.groups), len(self.labels), layout.label_axes))


def overflow_error() -> InputError:
    return InputError(
        f"The number of rows would pass {INT64_MAX:,}, the most that an int64 counter holds. "
        "Check the counts, or pass them as sample_weight."
    )


def _align(axis: Axis | IntegerAxis, keys: Keys) -> tuple[Slots | None, list[Any]]:
    """The slot that each key will have (None if each keeps its own), and the keys that are new."""
    if same_keys(axis.keys, keys):
        return None, []
    slots = axis.locate(keys)
    new = np.flatnonzero(slots < 0)
    slots[new] = np.arange(len(axis), len(axis) + len(new))
    return slots, as_list(pick(keys, new))


def _extend(axis: Axis | IntegerAxis, keys: Sequence[Any], undo: Undo) -> None:
    if keys and isinstance(axis, Axis):
        size, nbytes = len(axis), axis.nbytes
        undo.append(lambda: axis.truncate(size, nbytes))
        axis.extend(keys)
