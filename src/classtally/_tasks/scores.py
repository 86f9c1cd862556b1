"""Deciding: what a chunk's scores say."""

import functools
import math
from typing import Any

import numpy as np
from numpy import empty

from classtally import _kernels
from classtally._inputs.arrays import Array, as_array, widened
from classtally._inputs.batch import Batch
from classtally._inputs.scores import cuts_of, limits_of
from classtally._kernels.records import BFLOAT16, GUIDE_FIRST, GUIDE_SHIFT, GUIDE_SIZE, Decisions
from classtally._kernels.threads import in_parts
from classtally._state.edges import Bins, edges_of
from classtally._state.settings import Settings
from classtally._support.errors import InputError
from classtally._support.labels import Invalid
from classtally._tasks.binding import true_columns

SCORES_PER_THREAD = 2**21
MANY_CLASSES = 64  # from here on, losses are quicker summed a row than a column at a time
INT32 = np.dtype(np.int32)
# For each float type: its kernel, and the bits of 1.0 and of infinity.
_FLOATS = {
    BFLOAT16: ("argmax_16", 0x3F80, 0x7F80),
    np.dtype(np.float16): ("argmax_16", 0x3C00, 0x7C00),
    np.dtype(np.float32): ("argmax_32", 0x3F80 << 16, 0x7F80 << 16),
    np.dtype(np.float64): ("argmax_64", 0x3FF0 << 48, 0x7FF0 << 48),
}


@functools.cache
def _argmax(dtype: np.dtype[Any], is_logits: bool) -> Any:
    name, one, infinity = _FLOATS[dtype]
    return functools.partial(getattr(_kernels, name), *((-infinity, infinity) if is_logits else (0, one)))


@functools.lru_cache(maxsize=64)
def _threshold(threshold: float, is_logits: bool, width: int) -> Any:
    return functools.partial(
        _kernels.pass_threshold, cuts_of(threshold, is_logits).item(), *limits_of(is_logits), width
    )


def decide(settings: Settings, chunk: Batch, start: int, stop: int) -> Decisions:
    """For one true label a row."""
    rows, width, scores = stop - start, chunk.width, chunk.pred
    if width > 2 or (width == 2 and settings.threshold == 0.5):
        kernel = _argmax(scores.dtype, chunk.is_logits)
    else:
        kernel = _threshold(settings.threshold, chunk.is_logits, width)
    pred, true, columns, ks, hits = empty(rows, INT32), None, None, None, None
    if settings.needs_scores:
        true, columns = true_columns(settings, chunk, start, stop)
        ks, hits = (settings.ks, empty(rows, INT32)) if settings.top_k else (None, None)
    losses = empty(2 * rows) if settings.loss and settings.bins is None and width >= MANY_CLASSES else None
    if losses is None and rows * width < 2 * SCORES_PER_THREAD:
        kernel(scores, true, columns, ks, start, stop, stop, pred, hits)
    else:

        def decide_part(first: int, last: int, _: object) -> None:
            kernel(scores, true, columns, ks, first, last, stop, pred, hits)
            if losses is not None:
                known: tuple[Any, Any, Any, Any] = (chunk.is_logits, true, columns, pred)
                _kernels.sum_losses(scores, width, *known, first, last, stop, losses)

        in_parts(decide_part, start, stop, max(1, SCORES_PER_THREAD // width // (1 if losses is None else 8)))
    if losses is not None or not settings.needs_probabilities:
        return tuple.__new__(Decisions, (pred, hits, None, None, losses))  # a third of the usual call's time
    cells = rows * (width + 1 if width > 2 else 2)
    return Decisions(pred, hits, *binned(settings, chunk, (true, columns, pred, None), start, stop, cells))


def binned(settings: Settings, chunk: Batch, truth: tuple[Any, ...], start: int, stop: int, cells: int) -> list[Any]:
    """The `bins`, `probabilities` and `losses` of `Decisions`."""
    bins = (np.zeros if settings.bins is None else empty)(cells, INT32)  # the kernel reads them even without edges
    found: list[Array] = [bins, empty(cells), empty(2 * (stop - start))]
    scores: Any = (chunk.pred, chunk.width, chunk.is_logits, *truth, settings.edges, _guide(settings.bins), start, stop)
    _kernels.bin_scores(*scores, *found)
    return found if settings.bins is not None else [None, None, found[2]]


@functools.lru_cache(maxsize=8)
def _guide(bins: Bins) -> Array:
    """The lowest bin that each entry can stand for: near 0 in the first row, near 1 in the second."""
    bounds = ((np.arange(GUIDE_SIZE + 1) + GUIDE_FIRST) << GUIDE_SHIFT).view(np.float64)
    bounds[0] = 0
    return np.searchsorted(edges_of(bins), [bounds[:-1], 1 - bounds[1:]]).astype(np.int32)


def row_of(batch: Batch, matrix: Any, row: int) -> Array:
    """One row of scores or indicators, wherever they lie."""
    shape = tuple(matrix.shape if batch.class_axis is None else matrix.shape[:-1])
    index = tuple(map(int, np.unravel_index(row, shape))) if shape else ()
    return widened(as_array(matrix[(*index, None)], "scores")).reshape(-1)


def bad_score(batch: Batch, row: int, column: int | None = None) -> InputError:
    if batch.pred is None:  # a deferred update keeps no scores
        return InputError(f"{batch.names[1]}{list(batch.position(row))} holds NaN, or a probability outside 0 to 1.")
    scores, (low, high) = row_of(batch, batch.pred, row), limits_of(batch.is_logits)
    if column is None:
        column = int(((scores >= low) & (scores <= high)).argmin())
    invalid = Invalid(float(scores[column]), "outside 0 to 1", "If these are logits, use update_logits")
    if math.isnan(scores[column]):
        invalid = Invalid(math.nan, "which is no score", "The model may have diverged; to drop such rows, pass mask=")
    return invalid.error(batch.names[1], batch.position(row, column))
