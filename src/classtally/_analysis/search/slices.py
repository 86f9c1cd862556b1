"""Columns, conditions and slices, and what choosing each costs.

Every slice that the search could name has a share of the level, and the shares add up to at most 1. Its p-value is
divided by that share, so the correction holds however the search came upon it. A `penalty` is minus the share's
logarithm. Simple slices have the large shares, so the penalties also choose between a slice and its parts.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from classtally._state.sparse import Array

MOST_CONDITIONS = 3
_SMALL_SET = 4


class Condition(NamedTuple):
    column: int
    bins: tuple[int, ...]


Slice = tuple[Condition, ...]  # in the order of their columns


class Axis:
    """A column's bins. The first `ordered` of them form ranges, and those from `first_named` on form sets."""

    def __init__(self, size: int, ordered: int = 0, first_named: int = 0) -> None:
        self.size = size
        self.ordered = ordered
        self.first_named = first_named
        families = 2 * (ordered > 0) + (first_named < size)  # open ranges, closed ranges and sets
        self._family_penalty = math.log(families)

    def is_range(self, bins: Sequence[int]) -> bool:
        return bins[-1] < self.ordered and bins[-1] - bins[0] == len(bins) - 1

    def range_penalties(self, starts: Array, stops: Array) -> Array:
        is_open = (starts == 0) | (stops == self.ordered)
        choices = np.where(is_open, 2 * self.ordered - 1, math.comb(max(0, self.ordered - 1), 2))
        return self._family_penalty + np.log(choices)

    @cached_property
    def set_penalties(self) -> Array:
        """For 1, 2, 3, ... members. Those sizes share the level as 1/2, 1/6, 1/12, ..."""
        named = self.size - self.first_named
        choices = [size * (size + 1) * math.comb(named, size) for size in range(1, named + 1)]
        return self._family_penalty + np.array(list(map(math.log, choices)))

    def penalty(self, bins: Sequence[int]) -> float:
        ways = []
        if self.is_range(bins):
            ways.append(self.range_penalties(np.array(bins[0]), np.array(bins[-1] + 1)))
        if bins[0] >= self.first_named:
            ways.append(self.set_penalties[len(bins) - 1])
        return float(min(ways))


def penalty_of(conditions: Slice, axes: Sequence[Axis]) -> float:
    sizes = min(MOST_CONDITIONS, len(axes))
    of_columns = math.log(sizes * math.comb(len(axes), len(conditions)))
    return of_columns + sum(axes[column].penalty(bins) for column, bins in conditions)


def parents_of(conditions: Slice) -> list[Slice]:
    """The slice without each of its conditions in turn."""
    return [conditions[:place] + conditions[place + 1 :] for place in range(len(conditions))]


def trimmed(conditions: Slice, axes: Sequence[Axis]) -> list[Slice]:
    """The slice without each value of its small sets in turn."""
    return [
        (
            *conditions[:place],
            Condition(column, tuple(each for each in bins if each != dropped)),
            *conditions[place + 1 :],
        )
        for place, (column, bins) in enumerate(conditions)
        if bins[0] >= axes[column].first_named and 1 < len(bins) <= _SMALL_SET
        for dropped in bins
    ]


def lies_by(inner: Slice, outer: Slice, axes: Sequence[Axis]) -> bool:
    """Whether one slice is a part of another, or would be if that one's edges were drawn a little differently."""
    own = dict(inner)

    def fits(column: int, bins: tuple[int, ...]) -> bool:
        if column not in own:
            return False
        if axes[column].is_range(bins) and axes[column].is_range(own[column]):
            return own[column][0] <= bins[-1] + 1 and bins[0] <= own[column][-1] + 1
        if len(inner) == len(outer):
            return not set(own[column]).isdisjoint(bins)
        return set(own[column]) <= set(bins)

    return all(fits(*condition) for condition in outer)
