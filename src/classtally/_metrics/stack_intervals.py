"""The intervals that every slice of a report has, for a whole stack at once. They equal those of `intervals.py`."""

from typing import NamedTuple

import numpy as np

from classtally._metrics.choice import Options
from classtally._metrics.distributions import wilson, z_score
from classtally._metrics.evaluate import ChosenStatistic, chosen_statistic, evaluate, resolve
from classtally._metrics.formulas import Counts, margins
from classtally._metrics.influence import MAX_JACKKNIFE_ROWS, STEP
from classtally._metrics.kinds import Metric
from classtally._metrics.stacks import Stack
from classtally._state.sparse import Array


class _Cells(NamedTuple):
    """The cells of many confusion tables. `true` and `pred` index a table of slices × classes, flattened."""

    shape: tuple[int, int]
    true: Array
    pred: Array
    amounts: Array

    @property
    def owners(self) -> Array:
        return self.true // self.shape[1]

    def sums(self, values: Array | float) -> Array:
        """Over each slice's rows."""
        return np.bincount(self.owners, self.amounts * values, self.shape[0])

    def counts(self) -> Counts:
        """Without true negatives."""
        flat = margins(self.true, self.pred, self.amounts, self.shape[0] * self.shape[1])
        return Counts(*(field.reshape(self.shape) for field in flat))

    def variance(self, effects: Array) -> Array:
        means = self.sums(effects) / self.sums(1.0)
        return self.sums((effects - means[self.owners]) ** 2)


def of_each_slice(stack: Stack, text: str, level: float, options: Options) -> tuple[Array, Array]:
    """The low ends and the high ends, for independent rows.

    The metric is the accuracy, or a macro average that needs no true negatives.
    """
    name = resolve(stack, text)
    estimate = evaluate(stack, text, options)
    z = z_score(level)
    with np.errstate(all="ignore"):  # a slice may have no rows
        if name.average is None:
            low, high = wilson(estimate, stack.n, z)
        else:
            low, high = _effective_wilson(stack, chosen_statistic(stack, name, options), estimate, z)
    return stack.or_nan(np.fmin(low, estimate)), stack.or_nan(np.fmax(high, estimate))


def _effective_wilson(stack: Stack, metric: ChosenStatistic, estimate: Array, z: float) -> tuple[Array, Array]:
    width = len(stack.snapshot.labels) + 1  # a made-up mistake may need one more class
    is_chosen = np.zeros(width, bool)
    is_chosen[np.arange(stack.class_count) if metric.choice.places is None else metric.choice.places] = True
    (owners, true, pred), amounts = stack.cells("pairs")
    starts = owners.astype(np.int64) * width
    cells = _Cells((stack.size, width), starts + true, starts + pred, amounts.astype(np.float64))
    bias, jackknife_variance = _jackknife(metric, is_chosen, cells)

    smoothed = _with_half_rows(cells)
    smoothed_value, stepped = _perturbed(metric, is_chosen, smoothed, STEP * 1j)
    delta_variance = smoothed.variance(stepped.imag / STEP)

    row: Metric = metric.row
    spread = np.maximum(delta_variance, jackknife_variance) / row.width**2
    share = row.to_share(smoothed_value)
    centre = np.clip(row.to_share(estimate - bias), 0, 1)
    low, high = wilson(centre, share * (1 - share) / spread, z)
    is_known = (spread > 0) & (share > 0) & (share < 1) & ~np.isnan(estimate)
    return np.where(is_known, row.from_share(low), row.lowest), np.where(is_known, row.from_share(high), row.highest)


def _perturbed(metric: ChosenStatistic, is_chosen: Array, cells: _Cells, step: complex) -> tuple[Array, Array]:
    """Each slice's value; and for each cell, its slice's value after adding `step` rows to it."""
    counts = cells.counts()

    def terms_of(counts: Counts) -> Array:
        return np.array(metric.statistic.terms(counts)) * is_chosen

    def changes(field: str) -> Array:
        stepped = counts._replace(**{field: getattr(counts, field) + step})
        return (terms_of(stepped) - terms).reshape(len(terms), -1)

    terms = terms_of(counts)
    sums = terms.sum(axis=-1)
    if_right = changes("tp")[:, cells.true]
    if_wrong = changes("fn")[:, cells.true] + changes("fp")[:, cells.pred]
    moved = sums[:, cells.owners] + np.where(cells.true == cells.pred, if_right, if_wrong)
    return metric.statistic.finish(*sums), metric.statistic.finish(*moved)


def _jackknife(metric: ChosenStatistic, is_chosen: Array, cells: _Cells) -> tuple[Array, Array]:
    """The bias and the variance, as in `influence.jackknife`."""
    values, without_a_row = _perturbed(metric, is_chosen, cells, -1.0)
    effects = np.nan_to_num(without_a_row - values[cells.owners])
    counts = cells.counts()
    is_lone = (counts.tp + counts.fp + counts.fn == 1).ravel()
    makes_a_class = is_lone[cells.true] | is_lone[cells.pred]
    rows = cells.sums(1.0)
    factor = np.where(rows > MAX_JACKKNIFE_ROWS, 0, (rows - 1) / rows)
    return factor * cells.sums(np.where(makes_a_class, 0, effects)), factor * cells.variance(effects)


def _with_half_rows(cells: _Cells) -> _Cells:
    """Half a right row and half a wrong one in each slice, spread as `influence.rotation` does."""
    counts = cells.counts()
    is_true = counts.tp + counts.fn > 0
    is_both = is_true & (counts.tp + counts.fp > 0)
    is_own = np.where(is_both.any(axis=1, keepdims=True), is_both, is_true)
    own = np.flatnonzero(is_own)
    owners = own // cells.shape[1]
    sizes = is_own.sum(axis=1)[owners]
    first = np.searchsorted(owners, owners)
    previous = first + (np.arange(len(own)) - first - 1) % sizes
    other = np.where(sizes > 1, own[previous], own + 1)
    return _Cells(
        cells.shape,
        np.concatenate([cells.true, own, own]),
        np.concatenate([cells.pred, own, other]),
        np.concatenate([cells.amounts, 0.5 / sizes, 0.5 / sizes]),
    )
