"""Counts on their way into a state: from a batch, from another state or from a file."""

from collections.abc import Sequence, Set
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from classtally._state.axis import Keys
from classtally._state.origin import UNKNOWN, Origin
from classtally._state.shards import NO_SHARDS, ShardIds
from classtally._state.sparse import Listing, Table
from classtally._state.tables import ROWS, TableSpec
from classtally._support.errors import ClasstallyWarning
from classtally._support.labels import GroupKey

UNGROUPED: Sequence[GroupKey] = ((),)
CLUSTER = "(cluster)"  # the last group column, if it holds the buckets of clusters. Results hide it.
MODEL = "(model)"  # the first, if it tells a comparison's models apart


@dataclass
class Tally:
    """Tables on their own axes. Each label and group is distinct, and holds something.

    The first group is always `()`, for rows that came without a key. A table may be left out.
    """

    labels: Keys
    tables: dict[str, Table]
    groups: Sequence[GroupKey] = UNGROUPED
    group_names: tuple[str, ...] = ()
    weighted: bool = False
    columns: int | None = None  # the width of the matrices that fix the set of labels
    shards: ShardIds = field(default_factory=lambda: NO_SHARDS)
    has_unnamed_rows: bool = False  # some rows belong to none of `shards`
    warnings: Set[ClasstallyWarning] = field(default_factory=frozenset)  # for the user to hear before it is added
    origin: Origin = UNKNOWN

    @property
    def rows(self) -> int:
        return int(np.asarray(self.tables["totals"])[:, ROWS].sum()) if "totals" in self.tables else 0

    def restricted(
        self, specs: dict[str, TableSpec], *, labels: NDArray[np.bool_], groups: NDArray[np.bool_]
    ) -> "Tally":
        """The tally without the labels and groups whose flag is false."""
        kept_labels = np.flatnonzero(labels)
        kept_groups = np.flatnonzero(groups)
        tables = {
            name: select(table, specs[name], (kept_groups, len(groups)), (kept_labels, len(labels)))
            for name, table in self.tables.items()
        }
        return replace(
            self,
            labels=pick(self.labels, kept_labels),
            groups=[self.groups[slot] for slot in kept_groups.tolist()],
            tables=tables,
        )


def pick(keys: Keys, slots: NDArray[np.int64]) -> Keys:
    """The keys at these slots."""
    if isinstance(keys, range):
        return slots + keys.start
    return keys[slots] if isinstance(keys, np.ndarray) else [keys[slot] for slot in slots.tolist()]


Selection = tuple[NDArray[np.int64] | None, int]  # the slots to take (None for all), and how many there are


def select(table: Table, spec: TableSpec, groups: Selection, labels: Selection) -> Table:
    """A table with the given groups and labels, in the given order."""
    axes = [groups, *[labels] * spec.label_axes]
    if isinstance(table, Listing):
        return table.mapped([None if slots is None else _inverse(slots, size) for slots, size in axes])
    for axis, (slots, _) in enumerate(axes):
        if slots is not None:
            table = table.take(slots, axis)
    return table


def _inverse(slots: NDArray[np.int64], size: int) -> NDArray[np.int64]:
    positions = np.full(size, -1)
    positions[slots] = np.arange(len(slots))
    return positions
