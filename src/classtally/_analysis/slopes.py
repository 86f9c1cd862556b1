"""A metric of the counts, made linear: how far each count moves it on the way from one side's table to the other's.

A table here is an array of TP, FP, FN and TN × entries × classes, on a class axis that both sides share.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from classtally._metrics import formulas
from classtally._metrics.evaluate import chosen_statistic, evaluate, resolve
from classtally._metrics.formulas import Counts, Statistic
from classtally._metrics.gradient import gradient
from classtally._metrics.kinds import Overall, PerClass, Share
from classtally._metrics.registry import Name
from classtally._metrics.stacks import Stack
from classtally._metrics.tables import ResultTables
from classtally._reports.focus import Measure
from classtally._state.axis import as_list
from classtally._state.sparse import Array

_KAPPA_POWERS = {"linear_kappa": 1, "quadratic_kappa": 2}
# Near an end at which a class is rare, the gradient changes quickly. So the panels shrink fourfold toward each end.
_EDGES = np.append(0.5 * 0.25 ** np.arange(25), 0)
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(10)
_SCALE = 1e30  # a ratio ignores it, and it keeps the smallest count on the way far above the gradient's step
_AT_THE_END = 1e-24


class Linear(NamedTuple):
    table: Callable[[int, Stack], Array]  # from a side's number, and entries of that side
    slopes: Callable[[Array], Array]  # the gradient at each entry of a table
    # For each side, the column of each of its labels, or -1. None if the columns aren't classes.
    columns: Sequence[Array] | None = None


def linear_form(sides: Sequence[ResultTables], measure: Measure) -> Linear | None:
    """None for a metric of scores, and for one that isn't a ratio."""
    name = resolve(sides[0], measure.name)
    if isinstance(name.metric, Share) or name.average == "samples" or name.base == "accuracy":
        return _mean_over_rows(measure)
    if name.base in _KAPPA_POWERS:
        return _weighted_kappa(sides, _KAPPA_POWERS[name.base])
    if isinstance(name.metric, PerClass | Overall) and math.isfinite(name.metric.width):
        return _of_classes(sides, name, measure)
    return None


def _slopes_of(statistic: Statistic) -> Callable[[Array], Array]:
    return lambda table: np.nan_to_num(gradient(statistic, Counts(*table)), posinf=0, neginf=0)


def _mean_over_rows(measure: Measure) -> Linear:
    """As the recall of one class, which holds all rows."""

    def table(_: int, stack: Stack) -> Array:
        right = np.nan_to_num(evaluate(stack, measure.name, measure.options)) * stack.weight
        return np.array([right, 0 * right, stack.weight - right, 0 * right])[..., None]

    return Linear(table, _slopes_of(formulas.ratio_of_sums(formulas.recall, 0.0)))


def _of_classes(sides: Sequence[ResultTables], name: Name, measure: Measure) -> Linear:
    chosen = [chosen_statistic(side, name, measure.options) for side in sides]
    is_one_class = measure.is_of_one_class
    shared: dict[Any, int] = {}
    targets = []  # for each side, the column of each class that it covers
    columns = []
    for side, own in zip(sides, chosen, strict=True):
        labels = as_list(side.snapshot.labels)
        places = own.choice.places
        if places is None:
            places = np.arange(len(labels) if own.covers_ignored else side.class_count)
        keys = [None] if is_one_class else [labels[place] for place in places]  # one class may be on one side only
        targets.append(np.array([shared.setdefault(key, len(shared)) for key in keys], int))
        columns.append(np.full(len(labels) + 1, -1))
        columns[-1][places] = targets[-1]
    needs_tn = chosen[0].row.needs_tn

    def table(side: int, stack: Stack) -> Array:
        counts = chosen[side]._replace(drops_unseen=False).counts(stack)
        found = np.zeros((4, stack.size, len(shared)))
        found[:3, :, targets[side]] = counts[:3]
        if needs_tn:
            found[3] = stack.weight[:, None]
            found[3][:, targets[side]] = counts.tn
        return found

    statistic = chosen[0].statistic
    if chosen[0].drops_unseen:
        terms = statistic.terms
        statistic = statistic._replace(terms=lambda each: terms(each._replace(tn=each.tn * formulas.is_seen(each))))
    return Linear(table, _slopes_of(statistic), columns)


def _weighted_kappa(sides: Sequence[ResultTables], power: int) -> Linear:
    """Its table holds each grade's true rows and predicted rows, and in one cell the distances of all mistakes."""
    own = [np.array(side.labels if side.settings.labels is None else range(side.class_count), float) for side in sides]
    grades = np.unique(np.concatenate(own))
    distances = np.abs(grades[:, None] - grades) ** power

    def table(side: int, stack: Stack) -> Array:
        counts = stack.counts(False)
        columns = np.searchsorted(grades, own[side])
        found = np.zeros((4, stack.size, len(grades)))
        found[0][:, columns] = counts.tp + counts.fn
        found[1][:, columns] = counts.tp + counts.fp
        found[2][:, 0] = stack.sum_cells("pairs", lambda true, pred: distances[columns[true], columns[pred]])
        return found

    def slopes(table: Array) -> Array:
        """Of 1 - rows × observed / expected."""
        true, pred, mistakes, _ = table
        rows = true.sum(axis=-1, keepdims=True)
        observed = mistakes.sum(axis=-1, keepdims=True)
        inverse = formulas.divide(1.0, (true @ distances * pred).sum(axis=-1, keepdims=True), 0.0)
        by_expected = rows * observed * inverse**2
        by_true = by_expected * (pred @ distances) - observed * inverse
        by_mistakes = np.broadcast_to(-rows * inverse, true.shape)
        return np.array([by_true, by_expected * (true @ distances), by_mistakes, 0 * true])

    return Linear(table, slopes)


def mean_slopes(linear: Linear, before: Array, after: Array) -> Array:
    """The gradient, averaged along the straight line between two tables of one entry, each divided by its rows.

    A class whose ratio is 0/0 at an end jumps there, which no slope can say. Its slopes are left at 0.
    """
    first_half, jumps_before = _half_way(linear, before, after)
    second_half, jumps_after = _half_way(linear, after, before)
    return np.where(jumps_before | jumps_after | (before + after == 0), 0, first_half + second_half)


def _half_way(linear: Linear, near: Array, far: Array) -> tuple[Array, Array]:
    """The gradient's integral from one end to the middle, by Gauss and Legendre; and the classes that jump there."""

    def slopes_at(shares: Array) -> Array:
        return _SCALE * linear.slopes(_SCALE * (near + shares[:, None] * (far - near)))

    total = np.zeros(near.shape)
    for outer, inner in itertools.pairwise(_EDGES):
        half = (outer - inner) / 2
        total += half * (_WEIGHTS @ slopes_at(inner + half * (_NODES + 1)))[:, None]
    # Toward a jump the slopes grow as 1 / share. Anywhere else this product vanishes.
    growth = _AT_THE_END * slopes_at(np.array([_AT_THE_END])) * (far - near)
    return total, np.asarray((abs(growth) > 1e-10).any(axis=(0, 1)))
