"""Many slices at once: tables in which every number has a first axis."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from classtally._metrics.tables import ResultTables
from classtally._state.regrouping import sum_by
from classtally._state.snapshot import Snapshot
from classtally._state.sparse import Array, Cells, Sparse


class Stack(ResultTables):
    """An entry for each of the groups at `places`; or with `owners`, which count from 0, the sum of each one's."""

    is_stack = True

    def __init__(self, snapshot: Snapshot, places: Array, owners: Array | None = None, size: int = 0) -> None:
        self._places = places
        self._owners = owners
        self.size = len(places) if owners is None else size
        super().__init__(snapshot)

    @property
    def whole(self) -> ResultTables:
        return ResultTables(self.snapshot)

    def or_nan(self, value: Any) -> Any:
        return np.where(self.n > 0, value, np.nan)

    def dense(self, name: str) -> Array:
        table = self.snapshot.dense(name)
        if self._owners is None:
            return table[self._places]
        return sum_by(table, self._places, self._owners, self.size)

    def groups_of_entries(self) -> list[Sequence[int]]:
        groups: list[Any] = [[] for _ in range(self.size)]
        owners = range(self.size) if self._owners is None else self._owners.tolist()
        for place, owner in zip(self._places.tolist(), owners, strict=True):
            groups[owner].append(place)
        return groups

    def of_entries(self, sums: Array) -> Array:
        return sums

    def cells(self, name: str) -> Cells:
        """With the entry as their first coordinate. A cell may recur."""
        coords, amounts = self.snapshot.cells(name)
        near = slice(*np.searchsorted(coords[0], [self._places.min(), self._places.max() + 1]))
        entries = np.full(len(self.snapshot.groups), -1)
        entries[self._places] = np.arange(self.size) if self._owners is None else self._owners
        return Sparse([Cells(coords[:, near], amounts[near])]).mapped([entries]).runs[0]

    def sum_cells(self, name: str, factor: Callable[..., Array] | None = None) -> Any:
        coords, amounts = self.cells(name)
        return np.bincount(coords[0], amounts if factor is None else amounts * factor(*coords[1:]), self.size)


class LeftOut(Stack):
    """Each entry is the sum of all the others."""

    leaves_out = True

    def of_entries(self, sums: Array) -> Array:
        return _others(sums)

    def dense(self, name: str) -> Array:
        return _others(super().dense(name))

    def sum_cells(self, name: str, factor: Callable[..., Array] | None = None) -> Any:
        return _others(super().sum_cells(name, factor))


def _others(parts: Array) -> Array:
    return parts.sum(axis=0) - parts
