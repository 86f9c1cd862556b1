"""The mutable state, and the one way to add to it: aligned by label, all or nothing."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from classtally._state.axis import Axis, IntegerAxis, Keys, Slots, as_list, key_bytes, same_keys
from classtally._state.dense import Dense, Undo
from classtally._state.edges import EXACT
from classtally._state.naming import named_like, with_booleans
from classtally._state.origin import UNKNOWN
from classtally._state.scores import ScoreCounts
from classtally._state.settings import Settings, too_large
from classtally._state.shards import NO_SHARDS, ShardIds
from classtally._state.sparse import Array, Listing, Sparse, Table, as_sparse, hashed_cells, new_hash_table
from classtally._state.tables import ROWS, TableSpec
from classtally._state.tally import MODEL, UNGROUPED, Tally, pick
from classtally._support.errors import ClasstallyWarning, InputError, quote, quote_some
from classtally._support.labels import INT64_MAX, other_type, type_clash
from classtally._support.locks import new_lock

if TYPE_CHECKING:
    from classtally._tasks.binding import Binding

# A confusion table stays dense up to this many cells, so that small batches can be added in place.
_DENSE_PAIRS = 2**17
_SCRATCH_PAIRS = 2**22  # a scratch state is never copied for a result, so it can afford far more
_MAX_HASH_ROOM = 2**17
_SCRATCH_SCORE_BYTES = 2**27  # that may wait unsorted, so that most batches are sorted once


@contextmanager
def transaction() -> Iterator[Undo]:
    """If the block fails or is interrupted, run what it put in the list."""
    undo: Undo = []
    try:
        yield undo
    except BaseException:
        roll_back(undo)
        raise


def roll_back(undo: Undo) -> None:
    for step in reversed(undo):
        step()


def remember(target: object, undo: Undo) -> None:
    """Arrange for `target`'s attributes to be put back if the transaction fails."""
    before = dict(vars(target))
    undo.append(lambda: vars(target).update(before))


class State:
    """Tables on a label axis and a group axis. Read and change it only while holding its lock."""

    def __init__(self, settings: Settings, shard: str | None = None, *, scratch_rows: int = 0) -> None:
        """A scratch state counts about `scratch_rows` rows on their way into another."""
        self.settings = settings
        self.specs = settings.tables
        self.lock = new_lock()
        self.is_scratch = scratch_rows > 0
        self._dense_pairs = min(max(_DENSE_PAIRS, scratch_rows // 2), _SCRATCH_PAIRS)
        self.labels = Axis(last=settings.ignored_classes) if settings.axis is None else settings.axis
        self.groups = Axis(UNGROUPED)
        self.group_names: tuple[str, ...] = ()
        self.weighted = False
        self.columns: int | None = None
        self.shards = NO_SHARDS if shard is None else ShardIds([shard])
        self.origin = UNKNOWN
        self.has_unnamed_rows = False
        self.warnings: frozenset[ClasstallyWarning] = frozenset()  # heard already, so kernels needn't stop for them
        self.hashed: Array | None = None  # what kernels have added to the sparse table
        self.binding: Binding | None = None  # the present tables, as kernels take them; every absorb drops it
        self.room = (1, max(1, len(self.labels)))  # kernels add the nothing of a dropped row to the first slot
        self._fixed_bytes = self._dense_bytes(self.room, False) + self.labels.nbytes  # of all but listing tables
        self._require_budget(self._fixed_bytes)
        self.tables = {name: self._new_table(name, spec) for name, spec in self.specs.items()}

    @property
    def totals(self) -> Array:
        return self.tables["totals"].values  # type: ignore[union-attr]

    @property
    def rows(self) -> int:
        totals = self.totals
        return totals.item(ROWS) if len(totals) == 1 else int(totals[:, ROWS].sum())

    @property
    def rows_met(self) -> int:
        """Rows counted or dropped. No integer cell exceeds it, so it alone is watched for overflow."""
        totals = self.totals
        return sum(totals.tolist()[0]) if len(totals) == 1 else int(totals.sum())

    def dense(self, name: str) -> Dense:
        table = self.tables[name]
        assert isinstance(table, Dense)
        return table

    def contents(self, *, copy: bool) -> dict[str, Table]:
        """The tables without their spare room."""
        is_full = self.room == (len(self.groups.keys), len(self.labels.keys))
        tables: dict[str, Table] = {}
        for name, table in self.tables.items():
            used = table.values if is_full and isinstance(table, Dense) and table.carry is None else self.content(name)
            tables[name] = used.copy() if copy and not isinstance(used, Listing) else used
        return tables

    def content(self, name: str) -> Table:
        table = self.tables[name]
        if isinstance(table, Listing):
            return self._with_hashed(name, table)
        return table.view(len(self.groups), len(self.labels), self.specs[name].label_axes)

    def _with_hashed(self, name: str, table: Listing) -> Listing:
        spec = self.specs[name]
        if self.hashed is None or spec.is_listed:
            return table
        return table.plus(hashed_cells(self.hashed, len(spec.shape(0, 0)), self.weighted))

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
            self.warnings,
            self.origin,
        )

    def copy(self) -> "State":
        copied = State(self.settings)
        with self.lock:
            copied.add(self.view())
        return copied

    def become(self, other: "State") -> None:
        """Take over the content of a state that no one else has seen."""
        vars(self).update(vars(other), lock=self.lock)

    def add(self, tally: Tally) -> None:
        """Add `tally` in a transaction of its own."""
        with self.lock, transaction() as undo:
            self.absorb(tally, undo)

    def absorb(self, tally: Tally, undo: Undo | None, hash_room: int = 0) -> None:
        """Add `tally`, aligning its labels and groups with this state's, and let kernels add `hash_room` new cells.

        Without `undo`, a failure leaves the state broken: that is for one that no one else has seen.
        """
        undo_of_counts = undo
        undo = [] if undo is None else undo
        tally = self._named_alike(tally, undo)
        self._require_no_overflow(tally)
        label_slots, new_labels = _align(self.labels, tally.labels)
        group_slots, new_groups = _align(self.groups, tally.groups)
        if (error := self._mismatch(tally) or self._bad_label(new_labels)) is not None:
            raise error

        self.binding = None
        remember(self, undo)
        if self.hashed is not None and (self.hashed[-1] < hash_room or tally.weighted > self.weighted):
            hash_room = max(hash_room, min(len(self.hashed) // 2, _MAX_HASH_ROOM))
            self._empty_hash_table()
        self.weighted |= tally.weighted
        self.warnings = self.warnings.union(tally.warnings)
        self.columns = self.columns or tally.columns
        self.has_unnamed_rows |= tally.has_unnamed_rows
        if len(tally.groups) > 1:
            self.group_names = tally.group_names
        self._fixed_bytes = self._make_room(new_groups, new_labels)
        _extend(self.labels, new_labels, undo)
        _extend(self.groups, new_groups, undo)
        self.shards = self.shards.plus(tally.shards)
        self.origin = self.origin.plus(tally.origin)
        tables = self._plus(tally, group_slots, label_slots, undo_of_counts)
        self.tables = self._within_budget(tables, self._fixed_bytes, hash_room)

    def tables_with(self, tally: Tally) -> dict[str, Dense | Listing] | None:
        """The tables as they would be with a tally of listed ones. None if more than those would have to change."""
        label_slots, new_labels = _align(self.labels, tally.labels)
        group_slots, new_groups = _align(self.groups, tally.groups)
        if new_labels or new_groups or self._mismatch(tally) or tally.weighted > self.weighted:
            return None
        tables = dict(self.tables)
        for name, added in tally.tables.items():
            table = tables[name]
            assert isinstance(table, Listing)
            assert isinstance(added, Listing)
            tables[name] = table.plus(added.mapped([group_slots, *[label_slots] * self.specs[name].label_axes]))
        listed_bytes = sum(table.nbytes for table in tables.values() if isinstance(table, Listing))
        return tables if self._fixed_bytes + listed_bytes <= self.settings.max_bytes else None

    def surely_takes(self, tally: Tally) -> bool:
        """Whether the tally's labels, groups and origin go with this state's, and leave half of its budget free."""
        origin = tally.origin
        if origin.booleans - self.origin.booleans or origin.frame not in (None, self.origin.frame):
            return False
        new_labels = _align(self.labels, tally.labels)[1]
        new_groups = _align(self.groups, tally.groups)[1]
        if self._mismatch(tally) or self._bad_label(new_labels):
            return False
        needed = len(self.groups) + len(new_groups), len(self.labels) + len(new_labels)
        nbytes = self._axis_bytes(new_groups, new_labels) + self._dense_bytes(needed, True)
        return 2 * nbytes <= self.settings.max_bytes

    def _empty_hash_table(self) -> None:
        sparse = {name: table for name, table in self.tables.items() if isinstance(table, Listing)}
        self.tables = self.tables | {name: self._with_hashed(name, table) for name, table in sparse.items()}
        self.hashed = None

    def _plus(
        self, tally: Tally, group_slots: Slots | None, label_slots: Slots | None, undo: Undo | None
    ) -> dict[str, Dense | Listing]:
        tables = {name: self._fitted(name, table) for name, table in self.tables.items()}
        for name, added in tally.tables.items():
            maps = [group_slots, *[label_slots] * self.specs[name].label_axes]
            table = tables[name]
            if isinstance(table, Dense):
                tables[name] = table.plus(added, maps, undo)
            else:
                tables[name] = table.plus((added if isinstance(added, Listing) else as_sparse(added)).mapped(maps))
        return tables

    def _within_budget(
        self, tables: dict[str, Dense | Listing], fixed_bytes: int, hash_room: int
    ) -> dict[str, Dense | Listing]:
        for name, table in tables.items():
            if not isinstance(table, Listing):
                continue
            if fixed_bytes + table.nbytes > self.settings.max_bytes:
                tables[name] = table = table.summed()
                self._require_budget(fixed_bytes + table.nbytes)
            if self.specs[name].is_listed:
                fixed_bytes += table.nbytes
                continue
            # Near the budget, only a scratch state gets a hash table, so that every cell is accounted for here.
            spare = self.settings.max_bytes - fixed_bytes - table.nbytes
            if hash_room and self.hashed is None and (self.is_scratch or 512 * hash_room < spare):
                self.hashed = new_hash_table(hash_room)
        return tables

    def _named_alike(self, tally: Tally, undo: Undo) -> Tally:
        """Where booleans meet a log's words for them, both become 0 and 1, whichever side has the words."""
        if axes := tally.origin.booleans - self.origin.booleans:
            own = Tally(self.labels.keys, {}, self.groups.keys, self.group_names)
            if (renamed := with_booleans(own, axes)) is not own:
                remember(self, undo)
                if self.settings.labels is None:
                    self.labels = Axis(as_list(renamed.labels), last=self.settings.ignored_classes)
                self.groups = Axis(renamed.groups)
        if self.origin is UNKNOWN and tally.group_names == self.group_names:
            return tally
        return named_like(tally, self.group_names, self.origin)

    def _require_no_overflow(self, tally: Tally) -> None:
        totals = tally.tables.get("totals")
        if isinstance(totals, np.ndarray) and self.rows_met + int(totals.sum()) > INT64_MAX:
            raise overflow_error()
        if "tokens" in tally.tables:
            self.require_room_for_tokens(float(np.asarray(tally.tables["tokens"]).sum(dtype=float)))

    def _mismatch(self, tally: Tally) -> InputError | None:
        if self.columns and tally.columns and self.columns != tally.columns:
            return InputError(
                f"These rows have {tally.columns} label columns, but earlier rows had {self.columns}. "
                "Give every batch and shard the same columns."
            )
        if len(self.groups) > 1 and len(tally.groups) > 1 and self.group_names != tally.group_names:
            return InputError(
                f"These rows' groups are named {_shown(tally.group_names)}, but earlier rows' are named "
                f"{_shown(self.group_names)}. Slice every batch and shard by the same columns."
            )
        return None

    def require_room_for_tokens(self, tokens: float) -> None:
        if self.dense("tokens").values.sum(dtype=float) + tokens > INT64_MAX / 2:
            raise overflow_error()

    def _bad_label(self, new_labels: list[Any]) -> InputError | None:
        if not new_labels:
            return None
        if self.settings.axis is not None or not isinstance(self.labels, Axis):
            return InputError(f"The label {quote(new_labels[0])} is not among the declared labels. Declare it.")
        arriving = {*new_labels, *(self.settings.ignore if self.settings.ignored_classes else ())}
        if {int, str} <= self.labels.kinds.union(map(type, arriving)):
            for label in new_labels:
                if (other := other_type(label, self.labels, arriving)) is not None:
                    return type_clash(label, other)
        return None

    def _make_room(self, new_groups: list[Any], new_labels: list[Any]) -> int:
        """Choose the dense tables' size, and return the bytes that they and the axes will take."""
        needed = len(self.groups) + len(new_groups), len(self.labels) + len(new_labels)
        axis_bytes = self._axis_bytes(new_groups, new_labels)
        self.room = _grown(self.room[0], needed[0]), _grown(self.room[1], needed[1])
        nbytes = axis_bytes + self._dense_bytes(self.room, self.weighted)
        if nbytes > self.settings.max_bytes:
            self.room = needed
            nbytes = axis_bytes + self._dense_bytes(needed, self.weighted)
        self._require_budget(nbytes)
        return nbytes

    def _axis_bytes(self, new_groups: list[Any], new_labels: list[Any]) -> int:
        return self.labels.nbytes + self.groups.nbytes + key_bytes(new_labels) + key_bytes(new_groups)

    def fits(self, groups: int, labels: int) -> bool:
        return self._dense_bytes((groups, labels), True) <= self.settings.max_bytes

    def _dense_bytes(self, room: tuple[int, int], weighted: bool) -> int:
        return sum(
            math.prod(spec.shape(*room)) * (16 if spec.is_float(weighted) else 8)
            for spec in self.specs.values()
            if not spec.sparse
        )

    def _require_budget(self, nbytes: int) -> None:
        if nbytes > self.settings.max_bytes:
            raise too_large(nbytes, self.settings.max_bytes, is_exact=self.settings.bins == EXACT)

    def _is_dense(self, name: str) -> bool:
        spec = self.specs[name]
        if name != "pairs":
            return not spec.sparse
        # A dense table must not be what breaks a tight budget.
        spare = (self.settings.max_bytes - self._dense_bytes(self.room, self.weighted)) // 32
        return math.prod(spec.shape(*self.room)) <= min(self._dense_pairs, spare)

    def _new_table(self, name: str, spec: TableSpec) -> Dense | Listing:
        shape = spec.shape(*self.room)
        if self._is_dense(name):
            return Dense.zeros(shape, spec.is_float(False))
        if spec.holds_scores:
            return ScoreCounts(slack=_SCRATCH_SCORE_BYTES) if self.is_scratch else ScoreCounts()
        return Sparse.of(np.empty((len(shape), 0), np.int64))

    def _fitted(self, name: str, table: Dense | Listing) -> Dense | Listing:
        if isinstance(table, Listing):
            return table
        spec = self.specs[name]
        if self._is_dense(name):
            return table.fitted(spec.shape(*self.room), spec.is_float(self.weighted))
        return as_sparse(table.view(len(self.groups), len(self.labels), spec.label_axes))


def _shown(group_names: tuple[str, ...]) -> str:
    return quote_some([name for name in group_names if name != MODEL]) or "nothing"


def _grown(room: int, needed: int) -> int:
    """Growing by half keeps the cost of copying in proportion to the keys added."""
    return room if needed <= room else max(needed, room + room // 2)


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
        size = len(axis)
        nbytes = axis.nbytes
        undo.append(lambda: axis.truncate(size, nbytes))
        axis.extend(keys)
