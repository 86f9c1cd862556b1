"""A state frozen at one moment, with its axes in the order that is reported and saved."""

from functools import cached_property
from typing import Any

import numpy as np

from classtally._state.sparse import Array, Cells, Table, as_sparse
from classtally._state.state import State
from classtally._state.tally import select


class Snapshot:
    """Taking one only copies the dense tables. Sorting and summing wait until a table is asked for."""

    def __init__(self, state: State) -> None:
        with state.lock:
            self.settings, self.specs = state.settings, state.specs
            self.group_names, self.weighted, self.columns = state.group_names, state.weighted, state.columns
            self.labels, self._label_slots = state.labels.order()
            self.groups, self._group_slots = state.groups.order()
            self._unsorted = state.contents(copy=True)
        self._sorted = self._unsorted if self._label_slots is self._group_slots is None else {}
        ignored = self.settings.ignored_class
        hides_last = ignored is not None and len(self.labels) > 0 and self.labels[-1] == ignored
        self.class_count = len(self.labels) - bool(hides_last)

    @cached_property
    def group_places(self) -> dict[Any, int]:
        """Each slice's place, by the key that users know it under: a tuple only if it has several parts."""
        return {key[0] if len(key) == 1 else key: place for place, key in enumerate(self.groups) if key}

    def dense(self, name: str) -> Array:
        table = self._sorted[name] if name in self._sorted else self._table(name)
        assert isinstance(table, np.ndarray)
        return table

    def cells(self, name: str) -> Cells:
        table = self._sorted[name] = as_sparse(self._table(name)).summed()
        coords, amounts = table.cells()
        return Cells(coords, amounts.astype(np.float64 if self.weighted else np.int64, copy=False))

    def _table(self, name: str) -> Table:
        if name not in self._sorted:
            groups, labels = (self._group_slots, len(self.groups)), (self._label_slots, len(self.labels))
            self._sorted[name] = select(self._unsorted[name], self.specs[name], groups, labels)
        return self._sorted[name]
