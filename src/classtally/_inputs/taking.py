"""Some rows of a column, in any order, whatever kind of column it is."""

import math
from typing import Any

import numpy as np

from classtally._inputs.arrays import Array
from classtally._inputs.coded import LazyColumn
from classtally._inputs.indicators import LabelSets


def take_values(column: Any, rows: Array) -> Any:
    """For one value a row. `column` may be None, or a list of columns."""
    if column is None:
        return None
    if isinstance(column, list):
        return [take_values(each, rows) for each in column]
    if isinstance(column, LazyColumn):
        taken = column.read(0, math.prod(column.shape)).take(rows).as_column()
        taken.is_boolean = column.is_boolean
        return taken
    return column.reshape(-1)[rows]


def take_cells(matrix: Any, width: int, rows: Array) -> Any:
    """For `width` scores or indicators a row, or a set of labels. `matrix` may be None."""
    if matrix is None:
        return None
    if isinstance(matrix, LabelSets):
        offsets, members = take_ragged(matrix.offsets[:-1], np.diff(matrix.offsets), rows)
        return matrix._replace(offsets=offsets, labels=matrix.labels.take(members))
    return matrix.reshape(-1, width)[rows] if isinstance(matrix, np.ndarray) else matrix[rows]


def take_ragged(starts: Array, lengths: Array, rows: Array) -> tuple[Array, Array]:
    """For rows that each have a run of items: their new offsets, and where each of their items was."""
    offsets = np.append(0, lengths[rows].cumsum())
    return offsets, np.arange(offsets[-1]) + np.repeat(starts[rows] - offsets[:-1], lengths[rows])
