"""The kind of each entity's error, from where the entities of both sides lie."""

from typing import NamedTuple

import numpy as np

from classtally._inputs.arrays import Array
from classtally._inputs.taking import take_ragged
from classtally._state.tables import SPAN_ERRORS

_RIGHT, _TYPE, _BOUNDARY, _BOTH, _MISSED, _SPURIOUS = range(len(SPAN_ERRORS))


class Entities(NamedTuple):
    """One side's, in the order of their tokens. None overlaps another."""

    sentence: Array
    begin: Array
    end: Array
    type: Array


class Errors(NamedTuple):
    """An entry for each true entity, and for each spurious one. Only "type" and "both" have two different types."""

    sentence: Array
    true_type: Array
    pred_type: Array
    kind: Array


def errors_of(true: Entities, pred: Entities) -> Errors:
    first = np.searchsorted(pred.end, true.begin, side="right")  # of the predicted entities that each overlaps
    overlaps = np.searchsorted(pred.begin, true.end) - first
    _, partners = take_ragged(first, overlaps, np.arange(len(first)))
    owners = np.repeat(np.arange(len(first)), overlaps)

    has_type = pred.type[partners] == true.type[owners]
    has_tokens = (pred.begin[partners] == true.begin[owners]) & (pred.end[partners] == true.end[owners])
    kinds = np.where(overlaps > 0, _BOTH, _MISSED)
    kinds[owners[has_type]] = _BOUNDARY
    kinds[owners[has_tokens]] = _TYPE
    kinds[owners[has_type & has_tokens]] = _RIGHT

    taken_for = true.type.copy()
    is_mistyped = (kinds == _TYPE) | (kinds == _BOTH)
    taken_for[is_mistyped] = pred.type[first[is_mistyped]]
    is_spurious = np.ones(len(pred.type), bool)
    is_spurious[partners] = False
    return Errors(
        np.concatenate([true.sentence, pred.sentence[is_spurious]]),
        np.concatenate([true.type, pred.type[is_spurious]]),
        np.concatenate([taken_for, pred.type[is_spurious]]),
        np.concatenate([kinds, np.full(is_spurious.sum(), _SPURIOUS)]),
    )
