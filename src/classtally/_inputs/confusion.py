"""Reading a confusion matrix that was counted elsewhere."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from classtally._inputs.arrays import Array, as_numbers, library_of, widened
from classtally._inputs.coded import Coded, LazyColumn
from classtally._support.errors import InputError, quote
from classtally._support.labels import Label, as_labels


def read_confusion(matrix: Any, labels: Any, rows: str) -> tuple[Any, list[LazyColumn], Array]:
    """The labels to declare, the true and predicted label of each occupied cell, and its count."""
    if rows not in ("true", "predicted"):
        raise InputError(f'rows is {quote(rows)}. Pass "true" or "predicted", whichever the rows stand for.')
    if library_of(matrix) == "pandas" and matrix.ndim == 2 and isinstance(labels, list | tuple | dict):
        order = list(labels)
        matrix = matrix.loc[order, order] if set(matrix.index) == set(matrix.columns) == set(order) else matrix
    counts = widened(as_numbers(matrix.toarray() if library_of(matrix) == "scipy" else matrix, "matrix")[0])
    axes: Any = None
    if library_of(matrix) == "pandas" and counts.ndim == 2 and labels is None:
        # A crosstab names its axes, and lacks the rows and columns that it never saw.
        axes = _check_frame(
            as_labels(matrix.index, "matrix.index"), as_labels(matrix.columns, "matrix.columns"), counts
        )
        labels = list(dict.fromkeys(axes[0] + axes[1]))
    elif counts.ndim != 2 or counts.shape[0] != counts.shape[1] or not counts.size:
        raise InputError(f"matrix has shape {counts.shape}. Pass a square table of counts.")
    if axes is None:
        labels = len(counts) if labels is None else labels
        labels = list(labels) if isinstance(labels, Iterator) else labels
        axes = (
            list(range(labels))
            if hasattr(labels, "__index__") and not np.ndim(labels)
            else as_labels(labels, "labels"),
        ) * 2
        if len(axes[0]) != len(counts):
            raise InputError(f"matrix has {len(counts)} rows, but there are {len(axes[0])} labels. Pass one a row.")
    valid = (counts >= 0) & (counts < np.inf) & (counts == np.floor(counts))
    if not valid.all():
        row, column = np.argwhere(~valid)[0]
        raise InputError(
            f"matrix[{row}, {column}] is {quote(counts[row, column].item())}. "
            "Pass whole counts, 0 or more, and not a normalised matrix."
        )
    cells = np.nonzero(counts)
    sides = [Coded(codes, values).as_column() for codes, values in zip(cells, axes, strict=True)]
    return labels, sides if rows == "true" else sides[::-1], counts[cells]


def _check_frame(index: list[Label], columns: list[Label], counts: Array) -> tuple[list[Label], list[Label]]:
    if index[-1:] == columns[-1:] == ["All"] and (counts[-1] == counts[:-1].sum(axis=0)).all():
        raise InputError("The last row and column of matrix are totals. Make the crosstab without margins.")
    if set(index) & set(columns) or set(map(type, index)) == set(map(type, columns)):
        return index, columns
    for unnamed, named in ((index, columns), (columns, index)):
        if unnamed == list(range(len(named))):  # pandas numbers an axis that was given no names
            return named, named
    raise InputError("One axis of matrix has integer labels and the other strings. Convert them to one type.")
