"""`influence.py` for very many classes. Those with equal counts move a statistic alike, and a million classes have few
different counts, so each kind of class is evaluated once.
"""

from typing import NamedTuple

import numpy as np

from classtally._metrics.evaluate import ChosenStatistic
from classtally._metrics.formulas import Counts
from classtally._metrics.influence import MAX_JACKKNIFE_ROWS, STEP, Moments, margins_of, rotation, variance
from classtally._metrics.tables import ResultTables
from classtally._state.sparse import Array, Cells

MIN_CLASSES = 10_000  # below this, folding saves next to nothing
_MAX_KINDS = 2000  # a dense table of their pairs must stay small


class _Table(NamedTuple):
    """A confusion table whose classes are kinds. A mistake may lie between two classes of one kind."""

    counts: Counts  # of one class of each kind
    true: Array
    pred: Array
    is_right: Array
    amounts: Array


class Folded(NamedTuple):
    sizes: Array  # how many classes each kind has
    is_chosen: Array
    plain: _Table
    smoothed: _Table  # with half a right row and half a wrong one


def folded_moments(tables: ResultTables, metric: ChosenStatistic) -> Moments | None:
    """None where folding wouldn't pay."""
    places = metric.choice.places
    if tables.class_count < MIN_CLASSES or (places is not None and (places < 0).any()):
        return None
    is_chosen = np.zeros(len(tables.snapshot.labels) + 1, bool)  # a made-up mistake may need one more class
    is_chosen[slice(len(tables.snapshot.labels)) if places is None else places] = True
    cached = tables.last_folded
    if cached is None or not np.array_equal(cached[0], is_chosen):
        cached = is_chosen, _fold(tables.cells("pairs"), is_chosen)
        tables.last_folded = cached
    folded: Folded | None = cached[1]
    if folded is None:
        return None
    bias, jackknife_variance = _jackknife(metric, folded)
    value, stepped = _perturbed(metric, folded, folded.smoothed, STEP * 1j)
    delta_variance = variance(stepped.imag / STEP, folded.smoothed.amounts)
    return Moments(bias, max(delta_variance, jackknife_variance), value)


def _fold(cells: Cells, is_chosen: Array) -> Folded | None:
    true, pred = cells.coords
    own, other = rotation(cells)
    if len(own) < 2:
        return None
    counts = margins_of(true, pred, cells.amounts, len(is_chosen))
    is_own = np.zeros(len(is_chosen), bool)
    is_own[own] = True
    traits = [trait.astype(np.int64) for trait in (counts.tp, counts.fp, counts.fn, is_own, is_chosen)]
    shape = [int(trait.max()) + 1 for trait in traits]
    if np.prod(shape, dtype=float) > 2**62:
        return None
    keys = np.ravel_multi_index(tuple(traits), shape)
    distinct = np.unique(keys)
    if len(distinct) > _MAX_KINDS:
        return None
    kinds = np.searchsorted(distinct, keys)
    tp, fp, fn, is_own_kind, is_chosen_kind = np.unravel_index(distinct, shape)
    size = len(distinct)

    def pairs(true: Array, pred: Array, amounts: Array | None) -> Array:
        return np.bincount((kinds[true] * size + kinds[pred]) * 2 + (true == pred), amounts, 2 * size * size)

    def table(amounts: Array, added: Array | float) -> _Table:
        held = np.flatnonzero(amounts)
        own_counts = [field + added for field in (tp, fp, fn)]
        tn = amounts.sum() - sum(own_counts)
        true, pred, is_right = np.unravel_index(held, (size, size, 2))
        return _Table(Counts(own_counts[0], own_counts[1], own_counts[2], tn), true, pred, is_right == 1, amounts[held])

    plain = pairs(true, pred, cells.amounts)
    share = 0.5 / len(own)
    smoothed = plain + share * (pairs(own, own, None) + pairs(own, other, None))
    return Folded(np.bincount(kinds), is_chosen_kind == 1, table(plain, 0.0), table(smoothed, share * is_own_kind))


def _perturbed(metric: ChosenStatistic, folded: Folded, table: _Table, step: complex) -> tuple[float, Array]:
    """The statistic; and the statistic after adding `step` rows to each cell in turn."""

    def terms(field: str, step: complex) -> Array:
        counts = table.counts._replace(**{field: getattr(table.counts, field) + step})
        return np.where(folded.is_chosen, metric.statistic.terms(counts), 0)

    with np.errstate(all="ignore"):  # a step that no cell takes may divide by zero
        value = metric.statistic.finish(*(terms("tn", 0.0) @ folded.sizes))
        bystander = terms("tn", step)
        if_right = (terms("tp", step) - bystander)[:, table.true]
        if_wrong = (terms("fn", step) - bystander)[:, table.true] + (terms("fp", step) - bystander)[:, table.pred]
        sums = (bystander @ folded.sizes)[:, None] + np.where(table.is_right, if_right, if_wrong)
        return float(value), np.asarray(metric.statistic.finish(*sums))


def _jackknife(metric: ChosenStatistic, folded: Folded) -> tuple[float, float]:
    """The bias and the variance, as in `influence.jackknife`."""
    table = folded.plain
    rows = float(table.amounts.sum())
    if rows > MAX_JACKKNIFE_ROWS:
        return 0.0, 0.0
    value, without_a_row = _perturbed(metric, folded, table, -1.0)
    effects = np.nan_to_num(without_a_row - value)
    is_lone = table.counts.tp + table.counts.fp + table.counts.fn == 1
    makes_a_class = is_lone[table.true] | is_lone[table.pred]
    bias = (rows - 1) * np.average(np.where(makes_a_class, 0, effects), weights=table.amounts)
    return float(bias), (rows - 1) / rows * variance(effects, table.amounts)
