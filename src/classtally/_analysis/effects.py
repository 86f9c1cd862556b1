"""What each slice contributed to a change in a metric, and whether its own change is more than noise."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from classtally._analysis.slopes import Linear, linear_form, mean_slopes
from classtally._kernels.records import BUCKET_BITS
from classtally._metrics.distributions import holm, two_sided
from classtally._metrics.evaluate import chosen_statistic, resolve
from classtally._metrics.formulas import divide
from classtally._metrics.intervals import has_interval
from classtally._metrics.registry import parse
from classtally._metrics.slicing import Slicing
from classtally._metrics.stacks import Stack
from classtally._metrics.tables import ResultTables
from classtally._reports.focus import Measure
from classtally._state.sparse import Array
from classtally._support.labels import GroupKey, sort_key

_ROUNDING = 2e-8  # what the integration may leave unexplained


class Effects(NamedTuple):
    """Arrays over the slices."""

    values: Array  # each slice's own, before and after
    adds_up: bool  # if not, the fields below are NaN
    rate: Array
    mix: Array
    classes: float  # the effect of the classes that only one side has
    p_values: Array  # corrected for their number; NaN where there is no test


class SlicedSides:
    """Two results, cut into the slices that have rows on either side. The key `()` is for the rows without one."""

    def __init__(self, sides: Sequence[ResultTables], names: Sequence[str]) -> None:
        self._sides = sides
        self._slicings = [Slicing(side, names) for side in sides]
        keys = [(), *sorted({*self._slicings[0].keys, *self._slicings[1].keys}, key=sort_key)]
        place_of = {key: place for place, key in enumerate(keys)}
        # For each side: the place of each of its slices, and of each of its groups.
        self._places = [np.array([place_of[key] for key in slicing.keys], int) for slicing in self._slicings]
        self._owners = [
            np.append(0, places[slicing.owners]) for places, slicing in zip(self._places, self._slicings, strict=True)
        ]
        self._stacks = [
            Stack(side.snapshot, np.arange(len(owners)), owners, len(keys))
            for side, owners in zip(sides, self._owners, strict=True)
        ]
        self._rows = np.array([stack.n for stack in self._stacks])
        self._weight = np.array([stack.weight for stack in self._stacks], float)
        self._held = np.flatnonzero(self._rows.any(axis=0))
        self.keys: list[GroupKey] = [keys[place] for place in self._held.tolist()]
        self.rows = self._rows[:, self._held]

    def effects(self, measure: Measure, *, with_tests: bool = True) -> Effects:
        held = self._held
        values = self._own_values(measure)
        change = measure.value(self._sides[1]) - measure.value(self._sides[0])
        linear = linear_form(self._sides, measure)
        unknown = np.full(len(held), np.nan)
        if _counts_rows(measure):
            rate, mix = _split(divide(np.nan_to_num(values), self._weight, np.nan)[:, held], self._weight[:, held])
            return Effects(values[:, held], True, rate, mix, 0.0, unknown)
        if linear is None or math.isnan(change):
            return Effects(values[:, held], False, unknown, unknown, math.nan, unknown)

        tables = [linear.table(side, stack) for side, stack in enumerate(self._stacks)]
        totals = self._weight.sum(axis=1)
        before, after = (table.sum(axis=1, keepdims=True) / total for table, total in zip(tables, totals, strict=True))
        slopes = mean_slopes(linear, before, after)[:, 0]
        worth = divide(np.array([np.einsum("fsc,fc->s", table, slopes) for table in tables]), self._weight, np.nan)
        rate, mix = _split(worth[:, held], (self._weight / totals[:, None])[:, held])
        unexplained = float(change - rate.sum() - mix.sum())

        p_values = np.full(self._rows.shape[1], np.nan)
        is_tested = ~np.isnan(values[1] - values[0])
        if with_tests and (own := self._p_values(measure, linear, tables, is_tested)) is not None:
            p_values[is_tested] = holm(own)
        classes = unexplained if abs(unexplained) > _ROUNDING else 0.0
        return Effects(values[:, held], True, rate, mix, classes, p_values[held])

    def _own_values(self, measure: Measure) -> Array:
        values = np.full(self._rows.shape, np.nan)
        for side, slicing in enumerate(self._slicings):
            values[side, self._places[side]] = slicing.each(measure.judged_value)
            values[side, 0] = measure.judged_value(ResultTables(slicing.snapshot, [0]))
        return np.where(self._rows > 0, values, np.nan)

    def _p_values(self, measure: Measure, linear: Linear, tables: Sequence[Array], is_tested: Array) -> Array | None:
        """Each row gets a score: how far it moves its slice's metric, were the two sides alike.

        The test is then that of two means. For accuracy it is the test of two shares.
        """
        is_clustered = all(side.has_clusters for side in self._sides)
        if not (is_clustered or self._has_independent_rows(measure, linear)):
            return None
        pooled = tables[0] + tables[1]
        scores = np.where(pooled > 0, linear.slopes(pooled), 0) * self._weight.sum(axis=0)[:, None]
        if is_clustered:
            weight, sums = self._by_bucket(linear, scores)
            return _clustered(weight[:, is_tested], sums[:, is_tested])
        scores = scores[:3] - scores[3]  # beside the score of a row that is a true negative of every class
        sums = np.array([np.einsum("fsc,fsc->s", table[:3], scores) for table in tables])
        squares = np.einsum("fsc,fsc->s", pooled[:3], scores**2) + self._products(linear, scores)
        steps = np.ptp(np.where(pooled[:3] > 0, scores, 0), axis=(0, 2)) if scores.size else squares
        return _independent(self._weight[:, is_tested], sums[:, is_tested], squares[is_tested], steps[is_tested])

    def _has_independent_rows(self, measure: Measure, linear: Linear) -> bool:
        """And whether the tables say all that the variance of their scores needs."""
        sides = self._sides
        if any(side.has_clusters or not has_interval(side, measure.name, measure.options) for side in sides):
            return False
        if linear.columns is None or measure.is_of_one_class or all(side.settings.confusion for side in sides):
            return True
        return chosen_statistic(sides[0], resolve(sides[0], measure.name), measure.options).is_proportion

    def _products(self, linear: Linear, scores: Array) -> Array:
        """A mistake is a miss of one class and a false alarm of another, so its square has twice their product."""
        total = np.zeros(scores.shape[1])
        if linear.columns is None or not all(side.settings.confusion for side in self._sides):
            return total
        _, false_alarms, misses = np.pad(scores, ((0, 0), (0, 0), (0, 1)))  # column -1 is for the other classes
        for stack, columns in zip(self._stacks, linear.columns, strict=True):
            (slices, true, pred), amounts = stack.cells("pairs")
            products = misses[slices, columns[true]] * false_alarms[slices, columns[pred]]
            total += 2 * np.bincount(slices, amounts * products * (true != pred), len(total))
        return total

    def _by_bucket(self, linear: Linear, scores: Array) -> tuple[Array, Array]:
        """The weight of the rows and the sum of their scores, each side × slice × bucket."""
        weight = np.zeros((*self._rows.shape, 2**BUCKET_BITS))
        sums = np.zeros(weight.shape)
        for side, tables in enumerate(self._sides):
            assert tables.snapshot.by_cluster is not None
            groups, buckets = tables.snapshot.cluster_places
            slices = self._owners[side][groups]
            stack = Stack(tables.snapshot.by_cluster, np.arange(len(groups)))
            own = np.einsum("fsc,fsc->s", linear.table(side, stack), scores[:, slices])
            np.add.at(weight[side], (slices, buckets), stack.weight)
            np.add.at(sums[side], (slices, buckets), own)
        return weight, sums


def _counts_rows(measure: Measure) -> bool:
    """Whether the whole's value is the sum of the slices'. A mean of supports is not."""
    name = parse(measure.name)
    return name.base == "support" and name.average in (None, "binary", "micro")


def _split(worth: Array, sizes: Array) -> tuple[Array, Array]:
    """The change in worth × size, each side × slice: what is due to the worth, and what to the size."""
    worth = np.where(np.isnan(worth), worth[::-1], worth)  # so a slice on one side only is all mix
    return sizes.mean(axis=0) * (worth[1] - worth[0]), (sizes[1] - sizes[0]) * worth.mean(axis=0)


def _independent(rows: Array, sums: Array, squares: Array, steps: Array) -> Array:
    """With a correction for continuity, of half the step that one row makes. It keeps small slices from alarms."""
    total = rows.sum(axis=0)
    variance = abs(squares / total - (sums.sum(axis=0) / total) ** 2)
    scale = (1 / rows).sum(axis=0)
    gap = np.maximum(0, abs(sums[1] / rows[1] - sums[0] / rows[0]) - steps * scale / 2)
    return np.array([two_sided(score) for score in divide(gap, np.sqrt(variance * scale), 0.0)])


def _clustered(weight: Array, sums: Array) -> Array:
    """A jackknife over the last axis, the buckets."""
    is_held = (weight > 0).any(axis=0)
    count = is_held.sum(axis=1)
    whole = sums.sum(axis=-1) / weight.sum(axis=-1)
    without = divide(sums.sum(-1, keepdims=True) - sums, weight.sum(-1, keepdims=True) - weight, np.nan)
    changes = (without[1] - without[0]) * is_held
    mean = changes.sum(axis=1) / count
    deviations = (changes - mean[:, None]) * is_held
    spread = (deviations**2).sum(axis=1) * (count - 1) / count
    fewest = (weight > 0).sum(axis=-1).min(axis=0)
    scores = (whole[1] - whole[0]) / np.where(spread > 1e-24, np.sqrt(spread), 1 / fewest)  # as in `clustered`
    scores = scores * (fewest > 1)
    freedoms = np.maximum(1, fewest - 1)
    p_values = np.array(list(map(two_sided, scores.tolist(), freedoms.tolist())))
    return np.maximum(p_values, 2.0 ** (1 - count))  # never below a sign test on the buckets
