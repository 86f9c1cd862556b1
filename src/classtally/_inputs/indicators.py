"""Multilabel inputs: indicator matrices, dense or sparse, and sets of labels."""

import itertools
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from classtally._errors import InputError
from classtally._inputs.arrays import as_numbers, library_of
from classtally._inputs.coded import Array, Coded, Shape, factorize_objects
from classtally._inputs.columns import flat_stretch
from classtally._inputs.device import classes_last, on_device, to_host
from classtally._inputs.scores import class_axis_of
from classtally._labels import quote


class Members(NamedTuple):
    """Label `i` of `labels` is in row `rows[i]` of a stretch."""

    rows: Array
    labels: Coded


@dataclass
class Matrix:
    """Indicators with the label axis last: a NumPy array, a SciPy CSR matrix or a tensor on a device."""

    name: str
    array: Any
    class_axis: int
    hidden: Array | None = None

    @property
    def row_shape(self) -> Shape:
        return tuple(self.array.shape[:-1])

    @property
    def width(self) -> int:
        return int(self.array.shape[-1])

    def stretch(self, start: int, stop: int) -> Array:
        """Rows × labels, in a type that kernels read."""
        if library_of(self.array) == "scipy":
            values = self.array[start:stop].toarray()
        elif isinstance(self.array, np.ndarray):
            values = flat_stretch(self.array, start, stop, trailing=1)
        else:
            values = to_host(self.array.reshape(-1, self.width)[start:stop])
        if values.dtype.kind == "b":
            values = values.view(np.uint8)
        usual = values.dtype in (np.uint8, np.int64, np.float32)
        return np.require(values, values.dtype if usual else np.float64, ["C", "A"])

    def is_plain_sparse(self) -> bool:
        """Whether it stores only zeros and ones, so that listing its members loses nothing."""
        return library_of(self.array) == "scipy" and bool(np.isin(self.array.data, (0, 1)).all())

    def members(self, start: int, stop: int) -> Members:
        rows, columns = self.array[start:stop].nonzero()
        return Members(rows.astype(np.int64), Coded(columns.astype(np.int64)))

    def error(self, row: int, column: int) -> InputError:
        index = list(map(int, np.unravel_index(row, self.row_shape)))
        index.insert(self.class_axis, column)
        value = self.stretch(row, row + 1)[0, column].item()
        return InputError(
            f"{self.name}[{', '.join(map(str, index))}] is {quote(value)}, but an indicator is 0 or 1. For scores, "
            "use update_proba or update_logits; for integer labels, pass a set a row; for unknown cells, set ignore."
        )


@dataclass
class LabelSets:
    """A collection of labels for each row, flattened."""

    name: str
    offsets: Array
    labels: Coded

    @property
    def row_shape(self) -> Shape:
        return (len(self.offsets) - 1,)

    def members(self, start: int, stop: int) -> Members:
        offsets = self.offsets[start : stop + 1]
        rows = np.repeat(np.arange(stop - start), np.diff(offsets))
        return Members(rows, Coded(self.labels.codes[offsets[0] : offsets[-1]], self.labels.values))


def as_multilabel(value: Any, name: str, axis: Any = -1) -> Matrix | LabelSets:
    """Sets, and lists of strings, are labels. Lists of numbers are always indicators, whatever they hold."""
    if isinstance(value, LabelSets):
        return value
    if library_of(value) == "scipy" and value.ndim == 2:
        found = class_axis_of(axis, value.shape, name)
        matrix = (value if found else value.T).tocsr()
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        return Matrix(name, matrix, found)
    rows = _python_rows(value)
    if rows is not None and _are_label_sets(rows):
        return _label_sets(rows, name)
    if rows is not None and len({len(row) for row in rows if hasattr(row, "__len__")}) > 1:
        raise InputError(
            f"The rows of {name} differ in length, and lists of numbers are read as indicators. "
            "For integer labels, pass a set a row, such as [{0, 2}, {1}]."
        )
    array, hidden = (value, None) if on_device(value) else as_numbers(value if rows is None else rows, name)
    if array.ndim < 2:
        raise InputError(
            f"{name} has shape {tuple(array.shape)}. With multilabel=True, pass a rows × labels matrix, "
            "or a set of labels a row."
        )
    found = class_axis_of(axis, tuple(array.shape), name)
    return Matrix(name, classes_last(array, found), found, None if hidden is None else classes_last(hidden, found))


def _python_rows(value: Any) -> Sequence[Any] | None:
    """The rows of a list, or of a column whose entries are collections."""
    if isinstance(value, list | tuple):
        return value
    library = library_of(value)
    if library == "pyarrow" and hasattr(value, "null_count"):
        return list(value.to_pylist())
    if library in ("pandas", "polars") and len(value.shape) == 1:
        return list(value.to_list())
    if isinstance(value, np.ndarray):
        is_text = value.dtype.kind in "UST" and value.ndim == 2
        return value.tolist() if is_text or (value.dtype.kind == "O" and value.ndim) else None
    is_array = hasattr(value, "__array__") or hasattr(value, "__dlpack__") or library
    return list(value) if isinstance(value, Iterable) and not is_array else None


def _are_label_sets(rows: Sequence[Any]) -> bool:
    for row in rows:
        if isinstance(row, Set | str | bytes):
            return True
        if hasattr(row, "__len__") and getattr(row, "ndim", None) != 0 and len(row):
            return isinstance(next(iter(row)), str | bytes)
    return all(hasattr(row, "__len__") or row is None for row in rows)


def _label_sets(rows: Sequence[Any], name: str) -> LabelSets:
    for position, row in enumerate(rows):
        if isinstance(row, str | bytes | Mapping) or not hasattr(row, "__len__"):
            raise InputError(
                f"{name}[{position}] is {quote(row)}. With multilabel=True, pass a set of labels for each row, "
                "and an empty one for a row with none."
            )
    offsets = np.cumsum([0, *map(len, rows)])
    return LabelSets(name, offsets, factorize_objects(list(itertools.chain.from_iterable(rows))))
