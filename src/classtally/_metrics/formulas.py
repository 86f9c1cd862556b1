"""The formulas. They take arrays whose last axis is the classes, and serve slices, thresholds and intervals alike."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from classtally._state.sparse import Array


class Counts(NamedTuple):
    tp: Array
    fp: Array
    fn: Array
    tn: Array


class Ratio(NamedTuple):
    top: Array
    bottom: Array


class Statistic(NamedTuple):
    """A number of the form `finish(*sums)`, where `terms` gives each class's share of each sum.

    One row touches the terms of only two classes, which is what makes intervals cheap.
    """

    terms: Callable[[Counts], tuple[Array, ...]]
    finish: Callable[..., Any]

    def __call__(self, counts: Counts) -> Any:
        return self.finish(*[np.add.reduce(terms, -1) for terms in self.terms(counts)])


Formula = Callable[[Counts], Ratio]


def divide(top: Any, bottom: Any, fill: float) -> Any:
    """`top / bottom`, and `fill` where that is 0/0."""
    if not isinstance(bottom, np.ndarray):
        return top / bottom if bottom else fill
    if bottom.size and bottom.item(bottom.argmin()).real > 0:  # `min` takes a microsecond longer to start
        return top / bottom
    undefined = bottom == 0
    return np.where(undefined, fill, top / np.where(undefined, 1, bottom))


def ratio_value(formula: Formula, counts: Counts, fill: float) -> Any:
    """The formula's value, and `fill` where that is 0/0."""
    top, bottom = formula(counts)
    return divide(top, bottom, fill)


def margins(true: Array, pred: Array, amounts: Array, size: int) -> Counts:
    """The counts of `size` classes, from the cells of their confusion table."""
    table = np.zeros((3, size), amounts.dtype)
    tp, fp, fn = table
    wrong = true != pred
    np.add.at(tp, true[~wrong], amounts[~wrong])
    np.add.at(fp, pred[wrong], amounts[wrong])
    np.add.at(fn, true[wrong], amounts[wrong])
    return Counts(tp, fp, fn, amounts.sum() - table.sum(axis=0))


def precision(counts: Counts) -> Ratio:
    """Share of a class's predictions that were right."""
    return Ratio(counts.tp, counts.tp + counts.fp)


def recall(counts: Counts) -> Ratio:
    """Share of a class's rows that were found."""
    return Ratio(counts.tp, counts.tp + counts.fn)


def fbeta(counts: Counts, beta: float) -> Ratio:
    """Harmonic mean of precision and recall, in which recall weighs `beta²` times as much."""
    hits = (1 + beta**2) * counts.tp
    return Ratio(hits, hits + (counts.fn if beta == 1 else beta**2 * counts.fn) + counts.fp)


def jaccard(counts: Counts) -> Ratio:
    """Overlap of a class's rows and its predictions, also known as intersection over union."""
    return Ratio(counts.tp, counts.tp + counts.fp + counts.fn)


def specificity(counts: Counts) -> Ratio:
    """Share of other classes' rows that were not given this class."""
    return Ratio(counts.tn, counts.tn + counts.fp)


def npv(counts: Counts) -> Ratio:
    """Share of the rows not given this class that indeed are another."""
    return Ratio(counts.tn, counts.tn + counts.fn)


def miss_rate(counts: Counts) -> Ratio:
    """Share of a class's rows that were given another."""
    return Ratio(counts.fn, counts.tp + counts.fn)


def false_alarm_rate(counts: Counts) -> Ratio:
    """Share of other classes' rows that were given this class."""
    return Ratio(counts.fp, counts.fp + counts.tn)


def selection_rate(counts: Counts) -> Ratio:
    """Share of all rows that were given this class."""
    return Ratio(counts.tp + counts.fp, counts.tp + counts.fp + counts.fn + counts.tn)


def class_size(counts: Counts) -> Ratio:
    """How many rows truly are of a class."""
    return Ratio(counts.tp + counts.fn, np.ones(counts.tp.shape))


def cell_error_rate(counts: Counts) -> Ratio:
    """Share of a label's yes-or-no decisions that were wrong."""
    return Ratio(counts.fp + counts.fn, counts.tp + counts.fp + counts.fn + counts.tn)


def micro(formula: Formula, fill: float) -> Statistic:
    """The formula on the classes' pooled counts."""
    return Statistic(tuple, lambda *sums: ratio_value(formula, Counts(*sums), fill))


def ratio_of_sums(formula: Formula, fill: float) -> Statistic:
    """`micro` in two sums instead of four. It holds only if both sides of the ratio are linear in the counts."""
    return Statistic(formula, lambda top, bottom: divide(top, bottom, fill))


def mean(formula: Formula, fill: float, weight: Callable[[Counts], Array]) -> Statistic:
    """The classes' values, averaged with these weights. NaN values leave the mean."""

    def terms(counts: Counts) -> tuple[Array, Array]:
        values = ratio_value(formula, counts, fill)
        weights = weight(counts)
        if math.isnan(fill):
            weights = np.where(np.isnan(values), 0, weights)
            values = np.nan_to_num(values)
        return values * weights, weights

    return Statistic(terms, lambda total, weights: divide(total, weights, np.nan))


def support(counts: Counts) -> Array:
    return np.asarray(counts.tp + counts.fn)


def is_seen(counts: Counts) -> Array:
    return np.asarray(np.sign((counts.tp + counts.fp + counts.fn).real))


def has_support(counts: Counts) -> Array:
    return np.asarray(np.sign((counts.tp + counts.fn).real))


def every_class(counts: Counts) -> Array:
    return np.ones(counts.tp.shape)


total_support = Statistic(lambda counts: (support(counts),), lambda total: total)


# The textbook forms of these two subtract numbers near n², and lose every digit of a rare class.
def _covariance(counts: Counts) -> Array:
    return np.asarray(counts.tp * counts.tn - counts.fp * counts.fn)


mcc = Statistic(
    lambda c: (_covariance(c), (c.tp + c.fn) * (c.tn + c.fp), (c.tp + c.fp) * (c.tn + c.fn)),
    lambda covariance, true, predicted: divide(covariance, np.sqrt(true * predicted), 0.0),
)
kappa = Statistic(
    lambda c: (_covariance(c), (c.tp + c.fn) * (c.tn + c.fn)),
    lambda covariance, chance: divide(covariance, chance, np.nan),
)
