"""The mistakes whose share of all rows changed most between two results."""

import numpy as np

from classtally._metrics.pairs import pair_labels
from classtally._metrics.tables import ResultTables
from classtally._reports.summary_types import ConfusionChange
from classtally._state.sparse import Array

_MAX_CONFUSIONS = 10


def moved_confusions(a: ResultTables, b: ResultTables) -> list[ConfusionChange]:
    """The largest change first. Of equal ones, those that `a` has come first."""
    labels = pair_labels(a)
    labels_of_b = pair_labels(b)
    places_of_a = np.arange(len(labels))
    places_of_b = places_of_a
    if labels_of_b != labels:
        places = {label: place for place, label in enumerate(labels)}
        places_of_b = np.array([places.setdefault(label, len(places)) for label in labels_of_b], int)
        labels = list(places)
    cells_of_a, shares_of_a = _mistakes(a, places_of_a, len(labels))
    cells_of_b, shares_of_b = _mistakes(b, places_of_b, len(labels))

    every = np.concatenate([cells_of_a, cells_of_b])
    cells, first_seen, owners = np.unique(every, return_index=True, return_inverse=True)
    before = np.bincount(owners[: len(cells_of_a)], shares_of_a, len(cells))
    after = np.bincount(owners[len(cells_of_a) :], shares_of_b, len(cells))
    moves = abs(after - before)
    least = np.partition(moves, -_MAX_CONFUSIONS)[-_MAX_CONFUSIONS] if len(moves) > _MAX_CONFUSIONS else 0
    leading = np.flatnonzero(moves >= least)  # so that only these are sorted
    largest = leading[np.lexsort((first_seen[leading], -moves[leading]))[:_MAX_CONFUSIONS]]

    changes: list[ConfusionChange] = []
    for index in largest.tolist():
        true, pred = divmod(cells.item(index), len(labels))
        first = float(before[index])
        second = float(after[index])
        if first != second:
            changes.append(
                {"true": labels[true], "predicted": labels[pred], "a": first, "b": second, "change": second - first}
            )
    return changes


def _mistakes(tables: ResultTables, places: Array, size: int) -> tuple[Array, Array]:
    """The wrong cells, numbered in a table of `size` labels, and each one's share of the rows."""
    (true, pred), amounts = tables.cells("pairs")
    is_wrong = true != pred
    return places[true[is_wrong]] * size + places[pred[is_wrong]], amounts[is_wrong] / tables.weight
