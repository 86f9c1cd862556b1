"""Tables that hold every cell and are added to in place."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import zip_longest
from typing import Any

import numpy as np

from classtally._state.sparse import Array, Listing, Sparse, Table, as_sparse
from classtally._support.errors import InputError

Undo = list[Callable[[], object]]


class Dense:
    """`values` may have room beyond the axes' lengths.

    Float tables keep what each addition rounded away in `carry` (Kahan summation), so that their error
    doesn't grow with the number of batches.
    """

    def __init__(self, values: Array, carry: Array | None = None) -> None:
        self.values = values
        self.carry = np.zeros(values.shape) if carry is None and values.dtype.kind == "f" else carry

    @staticmethod
    def zeros(shape: tuple[int, ...], is_float: bool) -> "Dense":
        return Dense(np.zeros(shape, np.float64 if is_float else np.int64))

    def view(self, groups: int, labels: int, label_axes: int) -> Array:
        """The part in use; not a copy, for integers."""
        used = (slice(groups), *(slice(labels),) * label_axes)
        if self.carry is None:
            return self.values[used]
        with np.errstate(invalid="ignore"):  # a scratch table that overflowed is refused when it is committed
            return self.values[used] + self.carry[used]

    def fitted(self, shape: tuple[int, ...], is_float: bool) -> "Dense":
        """This table, or a copy with more room or with floats."""
        if shape == self.values.shape and is_float == (self.carry is not None):
            return self
        grown = Dense.zeros(shape, is_float)
        common = tuple(map(slice, map(min, shape, self.values.shape)))
        grown.values[common] = self.values[common]
        if self.carry is not None and grown.carry is not None:
            grown.carry[common] = self.carry[common]
        return grown

    def plus(self, table: Table, maps: Sequence[Array | None], undo: Undo | None) -> "Dense":
        """Add `table`, whose leading axes go to the slots in `maps`, and return the table to keep."""
        index: tuple[Any, ...]
        if isinstance(table, Listing) and self.carry is None:
            self._add_integers(as_sparse(table), maps, undo)
            return self
        if isinstance(table, Listing):
            coords, amounts = as_sparse(table).mapped(maps).cells()
            index = tuple(coords)
        elif table.shape == self.values.shape and all(slots is None for slots in maps):
            # A new array is one pass over memory, and leaves the old one as the way back.
            return Dense(*_add(self.values, self.carry, table))
        else:
            sizes = zip(maps, table.shape, strict=False)
            index = np.ix_(*(np.arange(size) if slots is None else slots for slots, size in sizes))
            amounts = table
        before = self.values[index], None if self.carry is None else self.carry[index]
        after = _add(*before, amounts)
        if undo is not None:
            undo.append(lambda: self._write(index, *before))
        self._write(index, *after)
        return self

    def _add_integers(self, table: Sparse, maps: Sequence[Array | None], undo: Undo | None) -> None:
        """Integers add exactly in any order, so repeated cells needn't be sorted and summed first."""
        strides = [stride // self.values.itemsize for stride in self.values.strides]
        for coords, amounts in table.runs:
            cells = np.zeros(len(amounts), np.int64)
            for places, slots, stride in zip_longest(coords, maps, strides):
                cells += places * stride if slots is None else (slots * stride).take(places)
            if undo is not None:
                undo.append(partial(self.values.put, cells, self.values.take(cells)))
            np.add.at(self.values.reshape(-1), cells, amounts)

    def _write(self, index: tuple[Any, ...], values: Array, carry: Array | None) -> None:
        self.values[index] = values
        if self.carry is not None:
            self.carry[index] = carry


def _add(values: Array, carry: Array | None, amounts: Array) -> tuple[Array, Array | None]:
    if carry is None:
        return np.add(values, amounts, order="C"), None
    with np.errstate(over="ignore", invalid="ignore"):
        corrected = amounts + carry
        total = np.add(values, corrected, order="C")
    require_finite(total)
    return total, np.subtract(corrected, total - values, order="C")


def require_finite(sums: Array) -> None:
    if not np.isfinite(sums).all():
        raise InputError("The weights add up to more than a float64 holds. Scale them down.")
