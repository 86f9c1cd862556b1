"""The intervals of a per-class metric, for every class at once."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from classtally._metrics import clusters
from classtally._metrics.choice import Options
from classtally._metrics.distributions import wilson, wilson_in_clusters, z_score
from classtally._metrics.evaluate import per_class
from classtally._metrics.formulas import Counts, ratio_value
from classtally._metrics.influence import MAX_JACKKNIFE_ROWS, STEP
from classtally._metrics.kinds import Metric
from classtally._metrics.tables import ResultTables
from classtally._state.sparse import Array

_ONE_ROW_IN_EACH_CELL = np.eye(4)[:, :, None]


def of_each_class(tables: ResultTables, metric: Metric, level: float) -> tuple[Array, Array]:
    """The low ends, and the high ends."""
    if not tables.n:
        undefined = np.full(tables.class_count, np.nan)
        return undefined, undefined
    if tables.has_clusters:
        return _of_clusters(tables, metric, level)
    return of_independent_rows(metric, four_cells(tables), 0.0, z_score(level))


def four_cells(tables: ResultTables) -> Counts:
    """Each class's 2×2 table. Where true negatives are unknown, there are none."""
    counts = tables.counts(tables.has_tn)
    return counts if tables.has_tn else counts._replace(tn=0 * counts.tp)


def _of_clusters(tables: ResultTables, metric: Metric, level: float) -> tuple[Array, Array]:
    occupied, stack = clusters.without_each(tables)
    buckets = len(occupied)
    options = Options(zero_division=math.nan)
    values = per_class(stack, metric, None, options)
    estimate = per_class(tables, metric, None, options)
    spread = (buckets - 1) * values.var(axis=0) * (np.ptp(values, axis=0) > 1e-13)
    z = z_score(level, max(1, buckets - 1))
    bounds = wilson_in_clusters(metric.to_share(estimate), spread / metric.width**2, buckets, z)
    return _in_range(metric, estimate, bounds, ~np.isnan(spread))


def of_independent_rows(metric: Metric, counts: Counts, fill: float, z: float) -> tuple[Array, Array]:
    """Wilson's interval for the number of rows at which a plain share would be as uncertain."""

    def values(cells: Array) -> Any:
        return ratio_value(metric.formula, Counts(*cells), fill)

    cells = np.array(counts, float)
    smoothed = cells + _made_up_row(Counts(*cells))
    with np.errstate(all="ignore"):
        estimate = values(cells)
        share = metric.to_share(values(smoothed))
        slopes = np.array([np.imag(values(smoothed + STEP * 1j * step)) / STEP for step in _ONE_ROW_IN_EACH_CELL])
        bias, jackknife_variance = _jackknife(values, cells, estimate)
        spread = np.maximum(_variance(slopes, smoothed), jackknife_variance) / metric.width**2
        centre = np.clip(metric.to_share(estimate - bias), 0, 1)
        bounds = wilson(centre, share * (1 - share) / spread, z)
    is_known = (spread > 0) & (share > 0) & (share < 1) & (metric.formula(counts).bottom > 0)
    return _in_range(metric, estimate, bounds, is_known)


def _made_up_row(counts: Counts) -> Array:
    """One row, spread over the cells that can hold it, so that a perfect score still has a variance."""
    tp, fp, fn, tn = counts
    has_own = (tp + fn > 0) & (tp + fp > 0)
    has_others = (tn + fp > 0) & (tn + fn > 0)
    has_own, has_others = np.where(has_own | has_others, [has_own, has_others], [tp + fn > 0, tn + fp > 0])
    with_own = np.where(has_others, 0.25, [[0.5], [0.0], [0.5], [0.0]])
    return np.where(has_own, with_own, [[0], [0], [0], [1]])


def _jackknife(values: Callable[[Array], Any], cells: Array, estimate: Array) -> tuple[Array, Array]:
    """The bias and the variance, as in `influence.jackknife`."""
    tp, fp, fn, tn = cells
    rows = cells.sum(axis=0)
    effects = np.nan_to_num([values(cells - step) - estimate for step in _ONE_ROW_IN_EACH_CELL])
    effects = effects * (rows <= MAX_JACKKNIFE_ROWS)
    is_lone = tp + fp + fn == 1
    is_rest_lone = tn + fp + fn == 1
    makes_a_class = [is_lone, is_lone | is_rest_lone, is_lone | is_rest_lone, is_rest_lone]
    bias = (rows - 1) * (np.where(makes_a_class, 0, effects) * cells).sum(axis=0) / rows
    return bias, (rows - 1) / rows * _variance(effects, cells)


def _variance(effects: Array, amounts: Array) -> Array:
    mean = (amounts * effects).sum(axis=0) / amounts.sum(axis=0)
    return (amounts * (effects - mean) ** 2).sum(axis=0)


def _in_range(metric: Metric, estimate: Array, shares: tuple[Array, Array], is_known: Array) -> tuple[Array, Array]:
    """Bounds on the metric's own scale that hold the estimate; or where nothing is known, its whole range."""
    low = np.minimum(metric.from_share(shares[0]), estimate)
    high = np.maximum(metric.from_share(shares[1]), estimate)
    return np.where(is_known, low, metric.lowest), np.where(is_known, high, metric.highest)
