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
    is_frame = library_of(matrix) == "pandas" and matrix.ndim == 2
    if is_frame and isinstance(labels, list | tuple | dict) and set(matrix.index) == set(matrix.columns) == set(labels):
        matrix = matrix.loc[list(labels), list(labels)]
    counts = widened(as_numbers(matrix.toarray() if library_of(matrix) == "scipy" else matrix, "matrix")[0])
    if is_frame and labels is None:
        # A crosstab names its axes, and lacks the rows and columns that it never saw.
        axes = _check_frame(
            as_labels(matrix.index, "matrix.index"), as_labels(matrix.columns, "matrix.columns"), counts
        )
        labels = list(dict.fromkeys(axes[0] + axes[1]))
    else:
        labels = list(labels) if isinstance(labels, Iterator) else labels
        listed = _labels_of_square(counts, labels)
        axes = listed, listed
        labels = len(counts) if labels is None else labels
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


def _labels_of_square(counts: Array, labels: Any) -> list[Any]:
    if counts.ndim != 2 or counts.shape[0] != counts.shape[1] or not counts.size:
        raise InputError(f"matrix has shape {counts.shape}. Pass a square table of counts.")
    if labels is None:
        return list(range(len(counts)))
    is_count = hasattr(labels, "__index__") and not np.ndim(labels)
    listed = list(range(labels)) if is_count else as_labels(labels, "labels")
    if len(listed) != len(counts):
        raise InputError(f"matrix has {len(counts)} rows, but there are {len(listed)} labels. Pass one a row.")
    return listed


def _check_frame(index: list[Label], columns: list[Label], counts: Array) -> tuple[list[Label], list[Label]]:
    if index[-1:] == columns[-1:] == ["All"] and (counts[-1] == counts[:-1].sum(axis=0)).all():
        raise InputError("The last row and column of matrix are totals. Make the crosstab without margins.")
    if set(index) & set(columns) or set(map(type, index)) == set(map(type, columns)):
        return index, columns
    for unnamed, named in ((index, columns), (columns, index)):
        if unnamed == list(range(len(named))):  # pandas numbers an axis that was given no names
            return named, named
    raise InputError("One axis of matrix has integer labels and the other strings. Convert them to one type.")
