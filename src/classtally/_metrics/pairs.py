"""What was taken for what: the cells of the confusion matrix, of labels or of entities' types."""

from typing import Any

import numpy as np

from classtally._metrics import span_errors
from classtally._metrics.tables import ResultTables
from classtally._state.axis import as_list
from classtally._state.settings import NO_ANSWER
from classtally._state.sparse import Cells
from classtally._support.errors import InputError


def pair_labels(tables: ResultTables) -> list[Any]:
    """The labels that cells refer to; None stands for no answer."""
    return [None if label == NO_ANSWER else label for label in as_list(tables.snapshot.labels)]


def require_pairs(tables: ResultTables) -> None:
    if not tables.has_one_label:
        raise InputError("A confusion matrix needs one label a row. Use one_vs_rest for each label's 2×2 table.")
    if not tables.settings.confusion:
        raise InputError("The confusion matrix wasn't counted. Make the accumulator with confusion=True.")


def pairs_of(tables: ResultTables) -> Cells:
    if tables.settings.task.has_sentences:
        return span_errors.type_pairs(tables)
    require_pairs(tables)
    return tables.cells("pairs")


def top_confusions(tables: ResultTables, limit: int) -> list[tuple[Any, Any, Any]]:
    coords, amounts = pairs_of(tables)
    true, pred = coords
    wrong = np.flatnonzero(true != pred)
    worst = wrong[np.argsort(-amounts[wrong], kind="stable")[:limit]]
    labels = pair_labels(tables)
    return [(labels[true[cell]], labels[pred[cell]], amounts[cell].item()) for cell in worst]
