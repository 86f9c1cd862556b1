"""Columns of labels as integer codes, read a stretch at a time."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from classtally import _kernels
from classtally._errors import InputError
from classtally._labels import Invalid, Label, judge_all

Array = NDArray[Any]
Shape = tuple[int, ...]


class Coded(NamedTuple):
    """Row `i` holds `values[codes[i]]`, or, without `values`, the integer `codes[i]` itself.

    Values are not judged yet, and may be unused or equal to each other.
    """

    codes: Array
    values: Sequence[Any] | None = None

    def take(self, rows: Array | None) -> "Coded":
        return self if rows is None else Coded(self.codes[rows], self.values)

    def as_column(self, name: str) -> "Column":
        return Column(name, self.codes.shape, lambda start, stop: Coded(self.codes[start:stop], self.values))

    def equals(self, label: Label) -> NDArray[np.bool_]:
        if self.values is None:
            return np.asarray(self.codes == label) if isinstance(label, int) else np.zeros(len(self.codes), bool)
        return np.array([value == label for value in judge_all(self.values)], bool)[self.codes]

    def used(self) -> tuple[Array, list[Any]]:
        """Codes from 0 up, and only the values that some row holds."""
        low, width = span(self.codes)
        if is_narrow(width, len(self.codes)):
            shifted = np.subtract(self.codes, low, dtype=np.int64)
            present = np.zeros(width, bool)
            present[shifted] = True
            codes = shifted if present.all() else translate(shifted, np.cumsum(present) - 1)
            old = (np.flatnonzero(present) + low).tolist()
        else:
            codes, old = factorize_fixed_width(self.codes)
        return codes, old if self.values is None else [self.values[code] for code in old]


@dataclass
class Column:
    """Labels of any shape, flattened in C order."""

    name: str
    shape: Shape
    read: Callable[[int, int], Coded]
    integers: Array | None = None  # all of it, when a kernel can read it where it lies
    hidden: NDArray[np.bool_] | None = None  # a masked array's mask
    needs_gil: bool = False

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def where(self, position: int) -> str:
        return where(self.name, self.shape, position)


def where(name: str, shape: Shape, position: int) -> str:
    """A flat position as the user would index it, such as `y_true[2, 17]`."""
    return f"{name}[{', '.join(map(str, np.unravel_index(position, shape)))}]"


def require_shape(name: str, shape: Shape, expected: Shape, other: str = "y_true has shape") -> None:
    """Shapes must be equal, except that `(n, 1)` goes with `(n,)`."""
    if shape == expected or (0 in shape and 0 in expected):
        return
    shorter, longer = sorted([shape, expected], key=len)
    if len(shorter) == 1 and longer == (*shorter, 1):
        return
    has_class_axis = name == "y_pred" and len(shape) == len(expected) + 1
    remedy = "For scores, use update_proba or update_logits" if has_class_axis else "Pass one value for each row"
    raise InputError(f"{name} has shape {shape}, but {other} {expected}. {remedy}.")


def span(*arrays: Array) -> tuple[int, int]:
    """The lowest integer, and how many lie from there to the highest."""
    if not len(arrays[0]):
        return 0, 0
    low = min(int(array.min()) for array in arrays)
    return low, max(int(array.max()) for array in arrays) - low + 1


def is_narrow(width: int, rows: int) -> bool:
    """Whether a table with a cell for each integer in a span costs no more than the rows do."""
    return width <= max(4096, 2 * rows)


def translate(codes: Array, table: Array | Sequence[int]) -> Array:
    """`table[codes]`, without widening the codes first as NumPy does."""
    out = np.empty(len(codes), np.int32)
    if not _kernels.counting.translate(np.ascontiguousarray(codes), np.asarray(table, np.int32), out):
        raise broken_codes()
    return out


def broken_codes() -> InputError:
    return InputError("A categorical column has a code with no category. Rebuild the column.")


def factorize_fixed_width(array: Array) -> tuple[Array, list[Any]]:
    """Codes and values for numbers or fixed-width strings, compared by their bytes."""
    array = np.ascontiguousarray(array)
    offsets = np.arange(len(array) + 1) * array.itemsize
    codes, first_rows = _kernels.hashing.factorize(array.view(np.uint8), offsets)
    return codes, array[first_rows].tolist()


def factorize_objects(objects: Sequence[Any]) -> Coded:
    index: dict[Any, int] = defaultdict(itertools.count().__next__)
    try:
        try:
            codes: Array = np.frombuffer(bytearray(map(index.__getitem__, objects)), np.uint8)  # twice as quick
        except ValueError:  # a 257th value
            codes = np.fromiter(map(index.__getitem__, objects), np.int32, len(objects))
        return Coded(codes, list(index))
    except TypeError:  # something unhashable; judging each row alone finds out where
        return Coded(np.arange(len(objects)), objects)


def factorize_strings(strings: Sequence[Any]) -> Coded | None:
    """`factorize_objects` for many strings, which a kernel hashes sooner than a dict. None if they aren't all text."""
    try:
        data = np.frombuffer("\0".join(strings).encode(), np.uint8)
    except (TypeError, UnicodeEncodeError):
        return None
    ends = np.flatnonzero(data == 0) + 1
    if len(ends) != len(strings) - 1:  # one holds the separator
        return None
    # The last string has no separator, so it gets a code of its own, for a value that may be listed already.
    codes, first_rows = _kernels.hashing.factorize(data, np.concatenate([[0], ends, [len(data)]]))
    return Coded(codes, [strings[row] for row in first_rows.tolist()])


def unify(columns: Sequence[Coded]) -> tuple[list[Array], list[Label | Invalid]]:
    """The columns' codes on one list of distinct, judged values."""
    index: dict[Label | Invalid, int] = {}
    unified = []
    for column in columns:
        codes, values = column
        if values is None or len(values) > 2 * len(codes):
            codes, values = column.used()
        judged = judge_all(values)
        index.update(zip(dict.fromkeys(itertools.filterfalse(index.__contains__, judged)), itertools.count(len(index))))
        table = list(map(index.__getitem__, judged))
        unchanged = codes.dtype == np.int32 and table == list(range(len(table)))
        unified.append(np.ascontiguousarray(codes) if unchanged else translate(codes, table))
    return unified, list(index)
