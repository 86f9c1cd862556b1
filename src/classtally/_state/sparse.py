"""Tables that list only their occupied cells."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from classtally._kernels.records import HASH_FIELDS

Array = NDArray[Any]

_MAX_RUNS = 256
_MIN_PENDING = 2**15


class Cells(NamedTuple):
    """`amounts[i]` lies at `coords[:, i]`."""

    coords: NDArray[np.int64]
    amounts: Array


class Listing(ABC):
    """An immutable table that lists what it holds. What is added to it may wait unsummed."""

    @property
    @abstractmethod
    def nbytes(self) -> int: ...

    @abstractmethod
    def plus(self, other: Any) -> "Listing": ...

    @abstractmethod
    def summed(self) -> "Listing": ...

    @abstractmethod
    def mapped(self, maps: Sequence[Array | None]) -> "Listing":
        """The table with coordinate `c` of each leading axis moved to `map[c]`. Entries sent to -1 go."""

    @abstractmethod
    def scaled(self, factor: float, floor: float) -> "Listing":
        """The table times `factor`, less the entries that were no more than `floor`."""

    @abstractmethod
    def amounts(self) -> list[Array]:
        """Every amount that it holds, in any order."""


class Sparse(Listing):
    """Runs of cells, in which a cell may recur until they are summed."""

    def __init__(self, runs: Sequence[Cells], *, summed: bool = False) -> None:
        self.runs = tuple(runs)
        self._summed = summed

    @staticmethod
    def of(coords: Sequence[Array] | Array, amounts: Array | None = None) -> "Sparse":
        """A table from one entry a row; without `amounts`, each counts 1."""
        stacked = np.asarray(coords, np.int64)
        # A copy, since the amounts may be the user's own buffer.
        return Sparse([Cells(stacked, np.ones(stacked.shape[1], np.int64) if amounts is None else amounts.copy())])

    @property
    def nbytes(self) -> int:
        return sum(run.coords.nbytes + run.amounts.nbytes for run in self.runs)

    def amounts(self) -> list[Array]:
        return [run.amounts for run in self.runs]

    def scaled(self, factor: float, floor: float) -> "Sparse":
        coords, amounts = self.cells()
        return Sparse.of(coords[:, amounts > floor], amounts[amounts > floor] * factor)

    def plus(self, other: "Table") -> "Sparse":
        """Both tables' runs. Summing waits until it is paid for by the cells added since the last time."""
        head, *pending = [run for run in self.runs + as_sparse(other).runs if len(run.amounts)] or self.runs[:1]
        if len(pending) > _MAX_RUNS:
            pending = [_concatenate(pending)]
        result = Sparse([head, *pending])
        if sum(len(run.amounts) for run in pending) > max(_MIN_PENDING, len(head.amounts)):
            return result.summed()
        return result

    def summed(self) -> "Sparse":
        return self if self._summed else Sparse([_sum_duplicates(_concatenate(self.runs))], summed=True)

    def cells(self) -> Cells:
        """Each occupied cell once, in sorted order."""
        return self.summed().runs[0]

    def mapped(self, maps: Sequence[Array | None]) -> "Sparse":
        if all(slots is None for slots in maps):
            return self
        coords, amounts = _concatenate(self.runs)
        coords = coords.copy()
        for axis, slots in enumerate(maps):
            if slots is not None:
                coords[axis] = slots[coords[axis]]
        if coords.size and coords.min() < 0:
            kept = (coords >= 0).all(axis=0)
            coords = coords[:, kept]
            amounts = amounts[kept]
        return Sparse([Cells(coords, amounts)])


Table = Array | Listing


def new_hash_table(room: int) -> Array:
    """The form in which kernels add to a sparse table. `_kernels.adding.add_hashed` lays out its entries."""
    entries = 1 << (2 * room - 1).bit_length()
    words = np.zeros(HASH_FIELDS * entries + 1, np.int64)
    words[-1] = entries // 2
    return words


def hashed_cells(words: Array, axes: int, is_float: bool) -> Sparse:
    entries = words[:-1].reshape(-1, HASH_FIELDS)
    first, second, amounts, carry = entries[entries[:, 0] != 0].T
    coords = [*np.divmod(first - 1, 2**32), *np.divmod(second, 2**32)][:axes]
    return Sparse.of(coords, amounts.view(np.float64) + carry.view(np.float64) if is_float else amounts)


def as_sparse(table: Table) -> Sparse:
    if isinstance(table, Listing):
        assert isinstance(table, Sparse)
        return table
    occupied = np.flatnonzero(table != 0)
    coords = np.empty((table.ndim, len(occupied)), np.int64)
    coords[0] = occupied
    for axis in range(table.ndim - 1, 0, -1):  # several times quicker than unravel_index
        rest = coords[0] // table.shape[axis]
        coords[axis] = coords[0] - rest * table.shape[axis]
        coords[0] = rest
    return Sparse([Cells(coords, table.reshape(-1)[occupied])], summed=True)


def _concatenate(runs: Sequence[Cells]) -> Cells:
    if len(runs) == 1:
        return runs[0]
    return Cells(np.hstack([run.coords for run in runs]), np.concatenate([run.amounts for run in runs]))


def _sum_duplicates(cells: Cells) -> Cells:
    coords, amounts = cells
    if not len(amounts):
        return cells
    shape = (coords.max(axis=1) + 1).tolist()
    if math.prod(shape) < 2**62:
        flat = np.ravel_multi_index(tuple(coords), shape)
        order = np.argsort(flat)
        changes = np.diff(flat[order]) != 0
    else:
        order = np.lexsort(coords[::-1])
        changes = np.diff(coords[:, order]).any(axis=0)
    starts = np.flatnonzero(np.append(True, changes))
    sums = np.add.reduceat(amounts[order], starts)
    occupied = sums != 0
    return Cells(coords.take(order[starts[occupied]], axis=1), sums[occupied])
