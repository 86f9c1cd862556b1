"""Columns of labels as integer codes, read a chunk at a time."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from classtally._inputs.arrays import Array, Shape
from classtally._inputs.vocabulary import Vocabulary
from classtally._support.errors import InputError
from classtally._support.labels import Invalid, Label, to_labels


class CheckedLabels(list[Any]):
    """Labels, or `Invalid`. The list may grow but never changes, so what is worked out from it can be kept."""


class Coded(NamedTuple):
    """Row `i` holds `values[codes[i]]`, or, without `values`, the integer `codes[i]` itself.

    Values are not checked yet, and may be unused or equal to each other.
    """

    codes: Array
    values: Sequence[Any] | None = None

    def take(self, rows: Array | None) -> "Coded":
        return self if rows is None else Coded(self.codes[rows], self.values)

    def as_column(self) -> "LazyColumn":
        return LazyColumn(self.codes.shape, lambda start, stop: Coded(self.codes[start:stop], self.values))

    def equals(self, label: Label) -> NDArray[np.bool_]:
        if self.values is None:
            return np.asarray(self.codes == label) if isinstance(label, int) else np.zeros(len(self.codes), bool)
        return np.array([value == label for value in to_labels(self.values)], bool)[self.codes]

    def is_among(self, labels: Sequence[Label]) -> NDArray[np.bool_] | None:
        """None if there are no labels."""
        return np.logical_or.reduce(list(map(self.equals, labels))) if labels else None

    def used(self) -> tuple[Array, list[Any]]:
        """Codes from 0 up, and only the values that some row holds."""
        low, high = (int(self.codes.min()), int(self.codes.max())) if len(self.codes) else (0, -1)
        if self.values is not None and not 0 <= low <= high + 1 <= len(self.values):
            raise broken_codes()
        if high - low < max(4096, 2 * len(self.codes)):  # a flag for each integer between costs no more than the rows
            shifted = np.subtract(self.codes, low, dtype=np.int64)
            present = np.zeros(high - low + 1, bool)
            present[shifted] = True
            codes = shifted if present.all() else (np.cumsum(present) - 1)[shifted]
            old = (np.flatnonzero(present) + low).tolist()
        else:
            codes, old = factorize_fixed_width(self.codes)
        return codes, old if self.values is None else [self.values[code] for code in old]


@dataclass
class LazyColumn:
    """Labels that kernels can't read as they lie. They are given codes a chunk at a time, in C order."""

    shape: Shape
    read: Callable[[int, int], Coded]
    needs_gil: bool = False
    is_boolean: bool = False


def broken_codes() -> InputError:
    return InputError("A categorical column has a code with no category. Rebuild the column.")


def factorize_bytes(data: Array, offsets: Array) -> tuple[Array, Vocabulary]:
    """Codes for the strings `data[offsets[i]:offsets[i + 1]]`."""
    vocabulary = Vocabulary(min(len(offsets), 256))
    return vocabulary.number(data, offsets[:-1], offsets[1:]), vocabulary


def factorize_fixed_width(array: Array) -> tuple[Array, list[Any]]:
    """Codes and values for numbers or fixed-width strings, compared by their bytes."""
    array = np.ascontiguousarray(array)
    codes, vocabulary = factorize_bytes(array.view(np.uint8), np.arange(len(array) + 1) * array.itemsize)
    return codes, np.frombuffer(vocabulary.strings.text, array.dtype, len(vocabulary)).tolist()


def factorize_objects(objects: Sequence[Any]) -> Coded:
    index: dict[Any, int] = defaultdict(itertools.count().__next__)
    try:
        try:
            codes: Array = np.frombuffer(bytearray(map(index.__getitem__, objects)), np.uint8)  # twice as quick
        except ValueError:  # a 257th value
            codes = np.fromiter(map(index.__getitem__, objects), np.int32, len(objects))
        return Coded(codes, list(index))
    except TypeError:  # something unhashable; checking each row alone finds out where
        return Coded(np.arange(len(objects)), objects)


def factorize_strings(strings: Sequence[Any]) -> Coded | None:
    """`factorize_objects` for many strings, which a kernel hashes sooner than a dict. None if they aren't all text."""
    try:
        data = np.frombuffer("\0{}\0".format("\0".join(strings)).encode(), np.uint8)
    except (TypeError, UnicodeEncodeError):
        return None
    offsets = np.flatnonzero(data == 0)
    if len(offsets) != len(strings) + 1:  # one holds the separator
        return None
    codes, vocabulary = factorize_bytes(data, offsets)
    return Coded(codes, [text[1:].decode() for text in vocabulary.since(0)])


def unify(columns: Sequence[Coded]) -> tuple[list[Array], list[Label | Invalid]]:
    """The columns' codes on one list of distinct labels."""
    if all(column.values is None for column in columns):
        codes, integers = Coded(np.concatenate([column.codes for column in columns])).used()
        return np.split(codes, np.cumsum([len(column.codes) for column in columns[:-1]])), integers
    index: dict[Label | Invalid, int] = {}
    unified = []
    for column in columns:
        codes, values = column.used()
        labels = to_labels(values)
        index.update(zip(dict.fromkeys(itertools.filterfalse(index.__contains__, labels)), itertools.count(len(index))))
        unified.append(np.array(list(map(index.__getitem__, labels)), np.int64)[codes])
    return unified, list(index)
