"""Deciding: what a chunk's scores say."""

import functools
import math
from typing import Any, NamedTuple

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
_MANY_CLASSES = 64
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
    low, high = (-infinity, infinity) if is_logits else (0, one)
    return functools.partial(getattr(_kernels, name), low, high)


@functools.lru_cache(maxsize=64)
def _threshold(threshold: float, is_logits: bool, width: int) -> Any:
    return functools.partial(
        _kernels.pass_threshold, cuts_of(threshold, is_logits).item(), *limits_of(is_logits), width
    )


class Truth(NamedTuple):
    """The true labels' codes, and the lookup from them to the columns of the scores."""

    codes: Any = None
    columns: Any = None


_NO_TRUTH = Truth()


def decide(settings: Settings, chunk: Batch, start: int, stop: int) -> Decisions:
    """For one true label a row."""
    if chunk.decided is not None:
        return chunk.decided
    rows = stop - start
    width = chunk.width
    if width > 2 or (width == 2 and settings.threshold == 0.5):
        kernel = _argmax(chunk.pred.dtype, chunk.is_logits)
    else:
        kernel = _threshold(settings.threshold, chunk.is_logits, width)
    pred = empty(rows, INT32)
    if not settings.needs_scores and rows * width < 2 * SCORES_PER_THREAD:
        kernel(chunk.pred, None, None, None, start, stop, stop, pred, None)
        return tuple.__new__(Decisions, (pred, None, None, None, None))  # a third of the usual call's time

    truth = Truth(*true_columns(settings, chunk, start, stop)) if settings.needs_scores else _NO_TRUTH
    ks = settings.ks if settings.top_k else None
    hits = empty(rows, INT32) if settings.top_k else None
    losses = empty(2 * rows) if sums_losses_by_row(settings, width) else None

    def decide_part(first: int, last: int, _: object = None) -> None:
        kernel(chunk.pred, truth.codes, truth.columns, ks, first, last, stop, pred, hits)
        if losses is not None:
            _kernels.sum_losses(chunk.pred, width, bool(chunk.is_logits), *truth, pred, first, last, stop, losses)

    if losses is None and rows * width < 2 * SCORES_PER_THREAD:
        decide_part(start, stop)
    else:
        scores_per_thread = SCORES_PER_THREAD if losses is None else SCORES_PER_THREAD // 8
        in_parts(decide_part, start, stop, max(1, scores_per_thread // width))
    decided = Decisions(pred, hits, None, None, losses)
    if losses is None and settings.needs_probabilities:
        return with_probabilities(settings, chunk, decided, truth, start, stop)
    return decided


def sums_losses_by_row(settings: Settings, width: int) -> bool:
    """With many classes and no use for each probability, that is quicker than a column at a time."""
    return settings.needs_probabilities and not settings.needs_every_score and width >= _MANY_CLASSES


def with_probabilities(
    settings: Settings, chunk: Batch, decided: Decisions, truth: Truth | None, start: int, stop: int
) -> Decisions:
    """With their `bins`, `probabilities` and `losses`. Multilabel cells have no `truth`, since their fields hold it."""
    rows = stop - start
    if truth is None:
        cells = rows * chunk.width
        known: tuple[Any, Any, Any, Any] = (None, None, None, decided.pred)
    else:
        cells = rows * (chunk.width + 1 if chunk.width > 2 else 2)
        known = (truth.codes, truth.columns, decided.pred, None)
    bins = (empty if len(settings.edges) else np.zeros)(cells, INT32)  # the kernel reads them even without edges
    probabilities = empty(cells)
    losses = empty(2 * rows)
    edges = settings.edges, _guide(settings.bins)
    _kernels.bin_scores(
        chunk.pred, chunk.width, bool(chunk.is_logits), *known, *edges, start, stop, bins, probabilities, losses
    )
    if len(settings.edges):
        return Decisions(decided.pred, decided.hits, bins, probabilities, losses)
    return Decisions(decided.pred, decided.hits, None, None, losses)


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
    scores = row_of(batch, batch.pred, row)
    low, high = limits_of(batch.is_logits)
    if column is None:
        column = int(((scores >= low) & (scores <= high)).argmin())
    invalid = Invalid(float(scores[column]), "outside 0 to 1", "If these are logits, use update_logits")
    if math.isnan(scores[column]):
        invalid = Invalid(math.nan, "which is no score", "The model may have diverged; to drop such rows, pass mask=")
    return invalid.error(batch.names[1], batch.position(row, column))
