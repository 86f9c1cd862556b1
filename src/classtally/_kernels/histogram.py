"""Putting probabilities into bins with any edges.

A guide table, indexed by the leading bits of the distance to 0 or 1, gives a bin at or just below the
right one. That replaces a binary search with one load and, as a rule, one comparison.
"""

from typing import Any

import numpy as np

from classtally._kernels.compiling import Array, helper, kernel, u64

_SHIFT = 44  # keeps eight bits of the mantissa
_FIRST_KEY = (1023 - 56) << 8  # distances below 2⁻⁵⁶ share the first entry
_KEYS = (55 << 8) + 1  # up to a distance of one half
_f64: Any = np.float64


def guide_for(edges: Array) -> Array:
    """The lowest bin that each entry can stand for: near 0 in the first row, near 1 in the second."""
    bounds = ((np.arange(_KEYS + 1) + _FIRST_KEY) << _SHIFT).view(np.float64)
    bounds[0] = 0
    return np.searchsorted(edges, [bounds[:-1], 1 - bounds[1:]]).astype(np.uint32)


@helper
def _bin(probability: float, edges: Array, guide: Array) -> Any:
    """The first edge at or above a probability. Whatever the input, it is inside the tables."""
    distance = _f64(min(probability, 1 - probability))
    key = min(max((distance.view(np.int64) >> _SHIFT) - _FIRST_KEY, 0), _KEYS - 1)
    found, clipped = u64(guide[u64(probability > 0.5), u64(key)]), min(probability, 1.0)
    found += u64(clipped > edges[found])
    while clipped > edges[found]:
        found += u64(1)
    return found


@kernel("out")
def find_bins(probabilities: Array, edges: Array, guide: Array, out: Array) -> None:
    for i in range(len(probabilities)):
        out[i] = _bin(probabilities[i], edges, guide)


@helper
def _add(cells: Array, group: int, label: int, found: int, field: int, amount: float) -> None:
    """Add to `field`, and put the rounding error in the field after it (Knuth's two-sum)."""
    before = cells[group, label, found, field]
    total = before + amount
    taken = total - before
    cells[group, label, found, field] = total
    cells[group, label, found, field + 1] += (before - (total - taken)) + (amount - taken)


@kernel("counts", "sums")
def fill(
    probabilities: Array,
    truth: Array,
    groups: Array | None,
    amounts: Array | None,
    edges: Array,
    guide: Array,
    counts: Array,
    sums: Array,
) -> None:
    """Fill group × label × bin tables from cells whose truth is 0 or 1. Groups must be in range.

    The last axis of `counts` is (negative, its error, positive, its error); that of `sums` is (sum, error).
    """
    for row in range(len(probabilities)):
        group = u64(0) if groups is None else u64(groups[row])
        for label in range(probabilities.shape[1]):
            if truth[row, label] > 1:
                continue
            probability = probabilities[row, label]
            found, field = _bin(probability, edges, guide), u64(2 * truth[row, label])
            if amounts is None:
                counts[group, label, found, field] += 1
            else:
                _add(counts, group, label, found, field, amounts[row])
            _add(sums, group, label, found, 0, probability if amounts is None else probability * amounts[row])
