"""Counting integer codes into dense tables: choosing the kernel and its scratch layout."""

from typing import NamedTuple

import numpy as np

from classtally import _kernels
from classtally._inputs.coded import Array
from classtally._state.layout import FN, FP, TP

_COPIES = 4
_CACHED_CELLS = 2**15  # a table this small stays in a core's own cache
_WEIGHTED_PAIRS = 2**10  # weighted cells are settled as they go, which is cheap only for few
_MAX_CELLS = 2**23


class Span(NamedTuple):
    """The integers `low .. low + width - 1`."""

    low: int
    width: int


class Counted(NamedTuple):
    """Tables for the first `rows` rows. The label axis is the span, then the ignored label."""

    rows: int
    classes: Array
    pairs: Array | None


def affordable(cells: int, rows: int) -> bool:
    """Whether clearing and reading a scratch table costs about as much as the rows do, or less."""
    return cells <= min(max(_CACHED_CELLS, 4 * rows), _MAX_CELLS)


def affordable_pairs(cells: int, rows: int) -> bool:
    """A table of pairs takes several more passes to fold than one of classes."""
    return affordable(cells, rows // 16)


def count_codes(
    true: Array,
    pred: Array,
    span: Span,
    *,
    ignore: int | None = None,
    groups: Array | None = None,
    group_span: Span = Span(0, 1),  # noqa: B008
    weights: Array | None = None,
    want_pairs: bool = False,
) -> Counted:
    """Count up to 2³¹ rows, stopping before a code outside its span. Pairs come only where affordable."""
    side = span.width + 1
    if span == (0, 2) and ignore is None and groups is None and weights is None and len(true) > 4096:
        pairs = np.zeros((1, side, side), np.int64)
        unsigned = f"u{true.itemsize}"
        rows = _kernels.counting.count_binary(true.view(unsigned), pred.view(unsigned), pairs[0])
        return Counted(rows, _classes_from_pairs(pairs), pairs)

    block = _kernels.counting.BLOCK
    pair_cells, class_cells = group_span.width * side * side, 3 * group_span.width * side
    as_pairs = (
        affordable_pairs(pair_cells, len(true))
        if want_pairs
        else pair_cells <= min(_CACHED_CELLS if weights is None else _WEIGHTED_PAIRS, len(true) // 16)
    )
    cells = pair_cells if as_pairs else class_cells + block
    copies = _COPIES if cells <= min(_CACHED_CELLS, len(true)) else 1
    table = np.zeros(copies * cells, np.uint32 if weights is None else f"{weights.dtype.kind}8")
    sums = table if weights is None else np.zeros_like(table)
    copy_starts = (np.arange(block) % copies * cells).astype(np.uint32)
    scratch = np.empty(block, np.uint32), None if as_pairs else np.empty(block, np.uint32)
    rows = _kernels.counting.count_cells(
        true, pred, *span, ignore, groups, *group_span, weights, table, sums, copy_starts, *scratch
    )
    if weights is None:
        counts = table.reshape(copies, cells).sum(axis=0, dtype=np.int64)
    else:
        with np.errstate(over="ignore", invalid="ignore"):  # the state refuses sums that aren't finite
            counts = (sums + table).reshape(copies, cells).sum(axis=0)
    if as_pairs:
        pairs = counts.reshape(-1, side, side)
        return Counted(rows, _classes_from_pairs(pairs), pairs)
    return Counted(rows, counts[:class_cells].reshape(3, -1, side).transpose(1, 2, 0), None)


def _classes_from_pairs(pairs: Array) -> Array:
    diagonal = np.arange(pairs.shape[1])
    # Summing the errors alone, as subtracting TP from a total would leave a residue of weights.
    errors = pairs.copy()
    errors[:, diagonal, diagonal] = 0
    classes = np.empty((*pairs.shape[:2], 3), pairs.dtype)
    classes[..., TP] = pairs[:, diagonal, diagonal]
    with np.errstate(over="ignore"):
        classes[..., FP], classes[..., FN] = errors.sum(axis=1), errors.sum(axis=2)
    return classes


def occupied(classes: Array) -> Array:
    """Which labels have a count in any group."""
    flat = classes[0] != 0 if len(classes) == 1 else np.asarray(classes.any(axis=0))
    return np.asarray(flat[:, TP] | flat[:, FP] | flat[:, FN])
