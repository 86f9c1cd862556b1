"""The edges of score histograms.

Bin 0 holds the probability 0, and bin `i` holds `edges[i - 1] < p <= edges[i]`. The rows above bin `i` are
therefore exactly those that are positive at `threshold=edges[i]`.
"""

import numbers
from typing import Any, Final, Literal

import numpy as np
from numpy.typing import NDArray

from classtally._support.errors import InputError, quote

Bins = Literal["default", "exact"] | int | tuple[float, ...] | None

MAX_BINS = 100_000
EXACT: Final = "exact"  # no bins, but a count for each distinct score


def check_bins(bins: Any) -> Bins:
    """The `bins` argument in the form that is compared and saved."""
    if bins is None or bins is False:
        return None
    if bins is True or (isinstance(bins, str) and bins == "default"):
        return "default"
    if isinstance(bins, str) and bins == EXACT:
        return EXACT
    if isinstance(bins, numbers.Integral) and 1 <= int(bins) <= MAX_BINS:
        return int(bins)
    edges = np.asarray(bins)
    if edges.dtype.kind in "iuf" and edges.ndim == 1 and 1 <= edges.size <= MAX_BINS:
        edges = edges.astype(np.float64)
        if edges[0] >= 0 and edges[-1] <= 1 and (np.diff(edges) > 0).all():
            return tuple(np.union1d(np.abs(edges), [0.0, 1.0]).tolist())
    raise InputError(
        f'bins is {quote(bins)}. Pass True, "exact", a number of equal bins up to {MAX_BINS:,}, '
        "or rising edges between 0 and 1."
    )


def edges_of(bins: Bins) -> NDArray[np.float64]:
    """All edges, from 0 to 1."""
    if bins is None or bins == EXACT:
        return np.empty(0)
    if isinstance(bins, tuple):
        return np.array(bins)
    if isinstance(bins, int):
        return np.arange(bins + 1) / bins
    # Saved files name these edges rather than list them, so they must never change. Every step below is
    # exactly rounded, which makes them the same on every platform.
    fine = np.ldexp(1 + np.arange(32) / 32, np.arange(-24, -5)[:, None])  # 32 to an octave, 2⁻²⁴ to 2⁻⁵
    coarse = np.ldexp(1 + np.arange(4) / 4, np.arange(-50, -24)[:, None])  # 4 to an octave below that
    tail = np.append(fine, coarse)
    return np.unique(np.concatenate([np.arange(1001) / 1000, tail, 1 - tail]))
