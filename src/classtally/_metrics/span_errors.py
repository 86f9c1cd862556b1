"""Why entity F1 is low: how many entities had each kind of error, and which types were taken for each other."""

import numpy as np

from classtally._metrics.tables import ResultTables
from classtally._state.sparse import Array, Cells, Sparse
from classtally._state.tables import SPAN_ERRORS
from classtally._support.errors import InputError


def has_span_errors(tables: ResultTables) -> bool:
    return "span_errors" in tables.settings.tables


def _cells(tables: ResultTables) -> Cells:
    if not has_span_errors(tables):
        raise InputError(
            "The kinds of entity error weren't counted, or were dropped in a merge with a state that lacks them. "
            "Count them in an Accumulator with spans=True and confusion=True."
        )
    return tables.cells("span_errors")


def by_type(tables: ResultTables) -> Array:
    """Types × the kinds in `SPAN_ERRORS`. An entity is under its true type, or if spurious its predicted one."""
    (true, _, kinds), amounts = _cells(tables)
    counts = np.zeros((tables.class_count, len(SPAN_ERRORS)), amounts.dtype)
    np.add.at(counts, (true, kinds), amounts)
    return counts


def type_pairs(tables: ResultTables) -> Cells:
    """True type × predicted type, of the true entities that a predicted one overlaps."""
    coords, amounts = _cells(tables)
    is_overlapped = coords[2] < SPAN_ERRORS.index("missed")
    return Sparse.of(coords[:2, is_overlapped], amounts[is_overlapped]).cells()
