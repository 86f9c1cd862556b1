"""How much of an area the bins decide: what it could be, had the scores within each bin been kept apart."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from classtally._metrics import curves
from classtally._metrics.formulas import divide
from classtally._metrics.tables import ResultTables
from classtally._state.sparse import Array

_CLASSES_AT_ONCE = 256  # keeps temporaries small


class Leeway(NamedTuple):
    """How far below and above its binned value an area may lie. NaN where it is undefined."""

    below: Array
    above: Array


def leeway(tables: ResultTables, area: Callable[[Array], Any], places: Array, *, is_pooled: bool) -> Leeway:
    """For each of the classes at `places`, or for their pooled scores."""
    histograms = curves.histograms_of(tables)
    sums = tables.dense("bin_sums")
    edges = tables.settings.edges
    if is_pooled:
        pooled = histograms[places].sum(axis=0, keepdims=True, dtype=np.float64)
        return _leeway(area, pooled, sums[places].sum(axis=0, keepdims=True), edges)
    batches = np.array_split(places, math.ceil(len(places) / _CLASSES_AT_ONCE))
    parts = [_leeway(area, histograms[batch].astype(np.float64), sums[batch], edges) for batch in batches]
    return Leeway(*np.concatenate(parts, axis=1))


def _leeway(area: Callable[[Array], Any], histograms: Array, sums: Array, edges: Array) -> Leeway:
    # If a bin's mean score is its upper edge, all its scores are that edge, and their ties are real.
    means = divide(sums, histograms.sum(axis=-1), 0.0)
    is_tied = np.abs(means - edges) <= 1e-7 * np.minimum(edges, 1 - edges)
    is_tied[:, -1] = False  # where large logits end up alike
    value = area(histograms)
    best = area(_split(histograms, is_tied, upper_side=1))
    if area is curves.average_precision:
        worst = _lowest_average_precision(histograms, is_tied, is_weighted=False)
    else:
        worst = area(_split(histograms, is_tied, upper_side=0))
    return Leeway(np.maximum(0, value - worst), np.maximum(0, best - value))


def bounding_areas(tables: ResultTables, area: Callable[[Array], Any]) -> list[Callable[[Array], Any]]:
    """The area of a histogram, and the lowest and the highest that any order within its bins could give."""
    if curves.is_exact(tables):
        return [area] * 3
    if area is curves.roc_auc:
        return [partial(curves.roc_auc, tie_credit=credit) for credit in (0.5, 0.0, 1.0)]
    is_tied = tables.settings.edges == 0  # that bin holds only the probability 0
    lowest = partial(_lowest_average_precision, is_tied=is_tied, is_weighted=tables.weighted)
    return [area, lowest, lambda histograms: area(_split(histograms, is_tied, upper_side=1))]


def _split(histograms: Array, is_tied: Array, upper_side: int) -> Array:
    """Each bin as two, with the negatives (0) or the positives (1) in the upper one."""
    halves = np.zeros((*histograms.shape[:-1], 2, 2))
    halves[..., 1, upper_side] = histograms[..., upper_side] * ~is_tied
    halves[..., 0, :] = histograms - halves[..., 1, :]
    return halves.reshape(*histograms.shape[:-2], 2 * histograms.shape[-2], 2)


def _lowest_average_precision(histograms: Array, is_tied: Array, is_weighted: bool) -> Any:
    """Each bin's negatives come first, and then its positives one by one, each at its own precision."""
    negative = histograms[..., 0].astype(np.float64)
    positive = histograms[..., 1].astype(np.float64)
    tp = np.cumsum(positive[..., ::-1], axis=-1)[..., ::-1]
    fp = np.cumsum(negative[..., ::-1], axis=-1)[..., ::-1]
    together = positive * divide(tp, tp + fp, 0.0)
    # The sum of 1 - fp / (ahead + i) for i from 1 to `positive` is just above this integral. Under weights, the
    # positives may be many and small.
    ahead = tp - positive + fp + (0.0 if is_weighted else 0.5)
    one_by_one = positive - fp * np.log1p(divide(positive, ahead, 0.0))
    is_one_step = is_tied | ((positive <= 1) & (not is_weighted))
    return divide(np.where(is_one_step, together, one_by_one).sum(axis=-1), tp[..., 0], math.nan)
