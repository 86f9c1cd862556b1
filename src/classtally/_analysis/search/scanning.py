"""The most promising slices under one test: single columns and all pairs from tables, then a third column."""

import functools
from collections.abc import Iterable, Sequence

import numpy as np

from classtally._analysis.search.evidence import ROWS, Test
from classtally._analysis.search.rows import Rows
from classtally._analysis.search.slices import MOST_CONDITIONS, Axis, Condition, Slice, parents_of, penalty_of
from classtally._state.sparse import Array

_COARSE_BINS = 16  # a pair's ranges start from these, and are then drawn at the full resolution
_POLISHED_PAIRS = 16
_EXTENDED_PAIRS = 8
_STEPS = 4


class Scan:
    """A slice's score is its quick strength less its penalty."""

    def __init__(self, rows: Rows, axes: Sequence[Axis], test: Test) -> None:
        self.scores: dict[Slice, float] = {}
        self._rows = rows
        self._axes = axes
        self._test = test
        self._columns = range(len(axes))
        self._extended: set[Slice] = set()

    def run(self) -> None:
        self._scan_pairs()
        if len(self._axes) < MOST_CONDITIONS:
            return
        self._extend_by_pass(self.best(_EXTENDED_PAIRS, size=2))
        for _ in range(_STEPS):
            leaders = [each for each in self.best(1) if len(each) == MOST_CONDITIONS]
            self._extend_by_pass(parent for each in leaders for parent in parents_of(each))

    def run_on_new_values(self) -> None:
        """Values that the baseline lacks can't be compared with it, but a new version that is weak is news."""
        amounts = self._test.amounts
        in_baseline = np.zeros_like(amounts)
        in_baseline[:, ROWS] = ~self._test.kinds.is_current
        (tables,) = self._rows.column_tables([()], self._columns, np.hstack([amounts, in_baseline]))
        for column, both in enumerate(tables):
            table, before = np.hsplit(both, 2)
            self._extend((), column, table, is_barred=before[:, ROWS] > 0)

    def best(self, count: int, size: int | None = None) -> list[Slice]:
        """The best first, and only one of those on the same columns."""
        by_columns: dict[tuple[int, ...], Slice] = {}
        for conditions in sorted(self.scores, key=lambda each: (-self.scores[each], each)):
            if size in (None, len(conditions)):
                by_columns.setdefault(tuple(column for column, _ in conditions), conditions)
        return list(by_columns.values())[:count]

    def _scan_pairs(self) -> None:
        tables = self._rows.pair_tables(self._test.amounts, len(self._axes))

        def within(parent: Slice, column: int) -> Array:
            ((own, bins),) = parent
            table = tables[own, column] if own < column else tables[column, own].swapaxes(0, 1)
            return table[list(bins)].sum(axis=0)

        for (first, second), table in tables.items():
            if first == second:
                self._extend((), first, table)
            else:
                self._seed(first, second, table)
        for _ in range(_STEPS):
            pairs = self.best(_POLISHED_PAIRS, size=2)
            singles = [*self.best(_POLISHED_PAIRS, size=1), *(parent for pair in pairs for parent in parents_of(pair))]
            for single in self._not_extended(singles):
                for column in self._other_columns(single):
                    self._extend(single, column, within(single, column))

    def _extend_by_pass(self, slices: Iterable[Slice]) -> None:
        parents = self._not_extended(slices)
        if not parents:
            return
        found = self._rows.column_tables(parents, self._columns, self._test.amounts)
        for parent, tables in zip(parents, found, strict=True):
            self._note(parent, self._test.strengths(tables[0].sum(axis=0)))
            for column in self._other_columns(parent):
                self._extend(parent, column, tables[column])

    def _not_extended(self, slices: Iterable[Slice]) -> list[Slice]:
        new = sorted(set(slices) - self._extended)
        self._extended.update(new)
        return new

    def _other_columns(self, conditions: Slice) -> list[int]:
        return sorted(set(self._columns) - {column for column, _ in conditions})

    def _note(self, conditions: Slice, strength: Array) -> None:
        if strength > 0:
            self.scores[conditions] = float(strength) - penalty_of(conditions, self._axes)

    def _seed(self, first: int, second: int, table: Array) -> None:
        """The best of a pair's single values and coarse ranges."""
        starts, stops, penalties = _seeds(self._axes[first])
        other_starts, other_stops, other_penalties = _seeds(self._axes[second])
        sums = _between(_between(table.swapaxes(0, 1), other_starts, other_stops).swapaxes(0, 1), starts, stops)
        strengths = self._test.strengths(sums)
        own, other = divmod(int((strengths - penalties[:, None] - other_penalties).argmax()), len(other_starts))
        conditions = (
            Condition(first, tuple(range(starts[own], stops[own]))),
            Condition(second, tuple(range(other_starts[other], other_stops[other]))),
        )
        self._note(conditions, strengths[own, other])

    def _extend(self, parent: Slice, column: int, table: Array, is_barred: Array | None = None) -> None:
        """Note the parent with the best range, and with the best set, of a column. `table` has the parent's rows."""
        axis = self._axes[column]
        found = []
        is_barred = np.zeros(axis.size, bool) if is_barred is None else is_barred
        if axis.ordered:
            found.append(self._best_range(axis, table, is_barred))
        if axis.first_named < axis.size:
            found.append(self._best_set(axis, table, is_barred))
        for bins, strength in found:
            if table[list(bins), ROWS].sum() < table[:, ROWS].sum():  # or it is the parent in more words
                self._note(tuple(sorted([*parent, Condition(column, bins)])), strength)

    def _best_range(self, axis: Axis, table: Array, is_barred: Array) -> tuple[tuple[int, ...], Array]:
        starts, stops = _ranges(axis.ordered)
        strengths = self._test.strengths(_between(table, starts, stops))
        strengths[_between(is_barred, starts, stops) > 0] = -np.inf
        best = (strengths - axis.range_penalties(starts, stops)).argmax()
        return tuple(range(starts[best], stops[best])), strengths[best]

    def _best_set(self, axis: Axis, table: Array, is_barred: Array) -> tuple[tuple[int, ...], Array]:
        """Values that are weak together come first by their effects, or if many are tiny, by their strengths."""
        named = table[axis.first_named :]
        is_testable = self._test.is_testable(named) & ~is_barred[axis.first_named :]
        keys = np.where(is_testable, [-self._test.effects(named), -self._test.strengths(named)], np.nan)
        orders = np.argsort(keys, kind="stable")  # NaN comes last
        strengths = self._test.strengths(named[orders].cumsum(axis=1))
        strengths[~np.logical_and.accumulate(is_testable[orders], axis=1)] = -np.inf
        order, last = divmod(int((strengths - axis.set_penalties).argmax()), len(named))
        return tuple(sorted((orders[order, : last + 1] + axis.first_named).tolist())), strengths[order, last]


@functools.cache
def _ranges(bins: int) -> tuple[Array, Array]:
    starts, stops = np.triu_indices(bins + 1, 1)
    return starts, stops


@functools.lru_cache(maxsize=1024)
def _seeds(axis: Axis) -> tuple[Array, Array, Array]:
    """The starts, stops and penalties of its single values and coarse ranges."""
    cuts = np.unique(np.linspace(0, axis.ordered, _COARSE_BINS + 1).round().astype(int))
    starts, stops = (cuts[ends] for ends in _ranges(len(cuts) - 1))
    named = np.arange(axis.first_named, axis.size)
    penalties = np.append(axis.range_penalties(starts, stops), np.repeat(axis.set_penalties[:1], len(named)))
    return np.append(starts, named), np.append(stops, named + 1), penalties


def _between(table: Array, starts: Array, stops: Array) -> Array:
    """Sums along the first axis."""
    running = np.zeros((len(table) + 1, *table.shape[1:]))
    np.cumsum(table, axis=0, out=running[1:])
    return running.take(stops, axis=0) - running.take(starts, axis=0)
