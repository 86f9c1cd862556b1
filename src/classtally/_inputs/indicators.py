"""Multilabel inputs: indicator matrices, dense or sparse, and sets of labels."""

import itertools
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any, NamedTuple

import numpy as np

from classtally._inputs.arrays import Array, Shape, as_numbers, dense, library_of, on_device
from classtally._inputs.coded import Coded, factorize_objects
from classtally._inputs.scores import class_axis_of, classes_last
from classtally._support.errors import InputError
from classtally._support.labels import Invalid


class LabelSets(NamedTuple):
    """Row `i` holds the labels `offsets[i]:offsets[i + 1]`."""

    offsets: Array
    labels: Coded
    may_ignore: bool = True  # not for the columns of a sparse matrix, where `ignore` is a value and not a label

    @property
    def shape(self) -> Shape:
        return (len(self.offsets) - 1,)

    def members(self, start: int, stop: int) -> tuple[Array, Coded]:
        """The labels of some rows, each with its row, counted from `start`."""
        offsets = self.offsets[start : stop + 1]
        rows = np.repeat(np.arange(stop - start), np.diff(offsets))
        return rows, Coded(self.labels.codes[offsets[0] : offsets[-1]], self.labels.values)


def as_multilabel(value: Any, name: str, axis: Any, hidden: list[Array]) -> Any:
    """`LabelSets`, or indicators with the label axis last: an array, a SciPy CSR matrix or a tensor on a device.

    Sets, and lists of strings, are labels. Lists of numbers are always indicators, whatever they hold.
    """
    if isinstance(value, LabelSets):
        return value
    if library_of(value) == "scipy" and value.ndim == 2:
        matrix = (value if class_axis_of(axis, value.shape, name) else value.T).tocsr()
        if not (matrix.has_canonical_format and matrix.data.all()):
            matrix = matrix.copy()
            matrix.sum_duplicates()
            matrix.eliminate_zeros()
        return matrix
    rows = _python_rows(value)
    if rows is not None and _are_label_sets(rows):
        return _label_sets(rows, name)
    if rows is not None and len({len(row) for row in rows if hasattr(row, "__len__")}) > 1:
        raise InputError(
            f"The rows of {name} differ in length, and lists of numbers are read as indicators. "
            "For integer labels, pass a set a row, such as [{0, 2}, {1}]."
        )
    array, mask = (dense(value), None) if on_device(value) else as_numbers(value if rows is None else rows, name)
    if array.ndim < 2:
        raise InputError(
            f"{name} has shape {tuple(array.shape)}. With multilabel=True, pass a rows × labels matrix, "
            "or a set of labels a row."
        )
    found = class_axis_of(axis, tuple(array.shape), name)
    if mask is not None:
        hidden.append(classes_last(mask, found))
    return classes_last(array, found)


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
            remedy = "With multilabel=True, pass a set of labels for each row, and an empty one for a row with none"
            raise Invalid(row, "", remedy).error(name, (position,))
    offsets = np.cumsum([0, *map(len, rows)])
    return LabelSets(offsets, factorize_objects(list(itertools.chain.from_iterable(rows))))
