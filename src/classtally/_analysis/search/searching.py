"""Finding weak slices one at a time.

Rows are compared within strata: those of one truth that lie in the same findings. So each round asks what is
weak beyond the findings so far, and a slice that owes its loss to one of them is not found again.
"""

import math
from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from classtally._analysis.search.evidence import Kinds, Test, Weakness, Worsening, across_clusters, log_chance
from classtally._analysis.search.measures import Measure
from classtally._analysis.search.rows import Rows
from classtally._analysis.search.scanning import Scan
from classtally._analysis.search.slices import Axis, Condition, Slice, lies_by, parents_of, penalty_of, trimmed
from classtally._state.sparse import Array

LEVEL = 0.05
_FINALISTS = 4
_FINALISTS_IN_CLUSTERS = 24  # there, the very best may owe it all to a few clusters
_HOPELESS = -6.0  # a score that the exact test won't lift to the level
_LEAST_ROUNDS = 10  # a later finding may replace an earlier one, even if few are asked for
_INDEPENDENT = 0.5  # a cause that does this share of its harm outside a slice is one of its own
_MOSTLY = 0.8  # of a slice's rows, for another to hold it
_MUCH_WORSE = 1.5  # a part of a finding is one of its own, if it has this many times the loss


class Found(NamedTuple):
    conditions: Slice
    worst_first: Slice  # the same, with each one's bins in that order
    p_value: float  # corrected for the whole search
    value: float
    expected: float
    rows: Array  # by outcome
    weights: Array


class _Candidate(NamedTuple):
    conditions: Slice
    test: type[Test]
    penalty: float
    log_chance_in_clusters: float = -math.inf

    def log_p(self, strength: float) -> float:
        return max(log_chance(strength), self.log_chance_in_clusters) + self.penalty


class _Judged(NamedTuple):
    """A candidate that is beyond chance."""

    candidate: _Candidate
    rank: float
    inside: Array  # its rows by kind


class Search:
    def __init__(self, rows: Rows, axes: Sequence[Axis], measure: Measure, min_rows: int, has_clusters: bool) -> None:
        """The rows' kinds are their outcomes. With clusters, a column beyond the `axes` has each one's bucket."""
        outcomes = measure.outcomes
        (self.sizes,) = rows.by_kind([()], len(outcomes))  # these three are by outcome
        self.weights = rows.weights(self.sizes)
        self.costs = measure.costs(self.weights)
        self.measure = measure
        self._rows = rows
        self._axes = axes
        self._outcomes = outcomes
        self._min_rows = min_rows
        self._has_clusters = has_clusters
        # After a baseline without a mistake, whatever is weak has got worse.
        self._has_baseline = bool(self.costs[~outcomes.is_current].any())
        self._accepted: list[_Candidate] = []
        # For each kind of row: its outcome, how many rows it has, and whether it lies in each accepted slice.
        self._outcome_of = np.arange(len(self.sizes))
        self._kind_sizes = self.sizes
        self._is_inside = np.zeros((0, len(self.sizes)), bool)

    def run(self, top: int) -> list[Found]:
        """The strongest first."""
        wanted = max(top, _LEAST_ROUNDS)
        standing: dict[int, float] = {}
        while len(standing) < wanted and len(self._accepted) < 2 * wanted and self._accept_next():
            standing = self._significant(self._distinct(self._significant(range(len(self._accepted)))))
        weights = self._rows.weights(self._kind_sizes)
        in_order = sorted(standing, key=standing.__getitem__)
        found = [self._found(number, math.exp(standing[number]), weights) for number in in_order]
        # A slice can lose more than its share and still score well, by a metric that is far from linear.
        return [each for each in found if self.measure.sign * (each.expected - each.value) > 0][:top]

    def _found(self, number: int, p_value: float, kind_weights: Array) -> Found:
        now = self._outcomes.is_current
        rows, weights = (
            np.bincount(self._outcome_of, amounts * self._is_inside[number], len(self.sizes))
            for amounts in (self._kind_sizes, kind_weights)
        )
        value = self.measure.value(weights * now)
        expected = self.measure.expected(weights * now, weights * ~now, self.weights * now)
        candidate = self._accepted[number]
        return Found(candidate.conditions, self._worst_first(candidate), p_value, value, expected, rows, weights)

    def _worst_first(self, candidate: _Candidate) -> Slice:
        conditions = candidate.conditions
        if all(len(bins) == 1 or self._axes[column].is_range(bins) for column, bins in conditions):
            return conditions
        test = self._test(candidate.test, ())
        (tables,) = self._rows.column_tables([conditions], [column for column, _ in conditions], test.amounts)
        return tuple(
            Condition(column, tuple(sorted(bins, key=(-test.strengths(table)).item)))
            for (column, bins), table in zip(conditions, tables, strict=True)
        )

    def _test(self, kind: type[Test], given: Sequence[int]) -> Test:
        """With the strata that these accepted slices make."""
        strata = self.measure.strata[self._outcome_of]
        costs = self.costs[self._outcome_of]
        is_current = self._outcomes.is_current[self._outcome_of]
        for number in given:
            strata = _renumbered(2 * strata + self._is_inside[number])
        return kind(Kinds(strata, costs, is_current, self._kind_sizes), self._min_rows)

    # One round

    def _accept_next(self) -> bool:
        given = range(len(self._accepted))
        # New values come last. Once a span of time is a finding, no row in it can be compared with the baseline.
        for kind in (Worsening, Weakness) if self._has_baseline else (Weakness,):
            test = self._test(kind, given)
            if judged := self._judged(self._finalists(test), test):
                self._accept(self._one_cause(max(judged, key=attrgetter("rank")), test))
                return True
        return False

    def _finalists(self, test: Test) -> list[Slice]:
        scan = Scan(self._rows, self._axes, test)
        if self._has_baseline and isinstance(test, Weakness):
            scan.run_on_new_values()
        else:
            scan.run()
        leaders = scan.best(_FINALISTS_IN_CLUSTERS if self._has_clusters else _FINALISTS)
        leaders = [each for each in leaders if scan.scores[each] > _HOPELESS]
        # The quick form may have overrated a condition or a value, so the exact one gets to leave it out.
        simpler = [parent for each in leaders for parent in parents_of(each) if parent in scan.scores]
        simpler += [each for best in leaders[:1] for each in trimmed(best, self._axes)]
        finalists = dict.fromkeys([*leaders, *simpler])
        if self._has_clusters or not leaders:
            return list(finalists)
        least = scan.scores[leaders[0]] / 2 + _HOPELESS
        return [each for each in finalists if scan.scores.get(each, math.inf) > least]

    def _judged(self, finalists: list[Slice], test: Test) -> list[_Judged]:
        if not finalists:
            return []
        of_test = math.log(2) if self._has_baseline else 0.0
        candidates = [_Candidate(each, type(test), of_test + penalty_of(each, self._axes)) for each in finalists]
        insides = self._rows.by_kind(finalists, len(self._kind_sizes))
        strengths = np.array([test.exact_strength(inside) for inside in insides])
        inflation = 1.0
        if self._has_clusters:
            (everywhere,), *tables = self._rows.column_tables([(), *finalists], [len(self._axes)], test.amounts)
            held = [across_clusters(test, table, everywhere) for (table,) in tables]
            candidates = [
                each._replace(log_chance_in_clusters=own.log_chance) for each, own in zip(candidates, held, strict=True)
            ]
            # One factor for all, since each one's own is too noisy to choose between slices that are nearly the same.
            scores = np.array([own.score for own in held]).clip(1e-3)
            inflation = max(1.0, float(np.median(2 * strengths / scores**2)))
        # Each further condition must itself reach the level.
        ranks = strengths / inflation + [len(each.conditions) * math.log(LEVEL) - each.penalty for each in candidates]
        return [
            _Judged(candidate, rank, inside)
            for candidate, strength, rank, inside in zip(candidates, strengths, ranks, insides, strict=True)
            if candidate.log_p(strength) < math.log(LEVEL) and inside @ test.kinds.is_current >= self._min_rows
        ]

    def _one_cause(self, judged: _Judged, test: Test) -> _Judged:
        """Where two causes merely meet, the rows are worst of all. But each cause is to be a finding of its own.

        So a condition is dropped if the others do at least half as much harm outside it as inside it.
        """
        conditions = judged.candidate.conditions
        if len(conditions) == 1:
            return judged
        parents = parents_of(conditions)
        insides = self._rows.by_kind([*parents, *((each,) for each in conditions)], len(self._kind_sizes))
        independent = [
            parent
            for parent, in_parent, in_condition in zip(parents, *np.split(insides, 2), strict=True)
            if _harm_outside(test, in_parent, in_condition, judged.inside) > _INDEPENDENT
        ]
        simpler = self._judged(independent, test)
        return self._one_cause(max(simpler, key=attrgetter("rank")), test) if simpler else judged

    def _accept(self, judged: _Judged) -> None:
        """Each kind splits into its rows outside the slice and inside."""
        candidate, _, inside = judged
        sizes = np.array([self._kind_sizes - inside, inside])
        is_inside, old_kinds = np.nonzero(sizes)
        new_kinds = np.zeros(sizes.shape, np.int32)
        new_kinds[is_inside, old_kinds] = np.arange(len(old_kinds))
        self._rows.split(candidate.conditions, new_kinds)
        self._accepted.append(candidate)
        self._outcome_of = self._outcome_of[old_kinds]
        self._kind_sizes = sizes[is_inside, old_kinds]
        self._is_inside = np.vstack([self._is_inside[:, old_kinds], is_inside > 0])

    # Which of the accepted slices stand

    def _significant(self, numbers: Sequence[int]) -> dict[int, float]:
        """Those that are beyond chance given the others, with the logarithms of their p-values."""
        log_ps = {}
        for number in numbers:
            candidate = self._accepted[number]
            test = self._test(candidate.test, [other for other in numbers if self._may_explain(other, number)])
            log_ps[number] = candidate.log_p(test.exact_strength(self._kind_sizes * self._is_inside[number]))
        weakest = max(log_ps, key=log_ps.__getitem__, default=None)
        if weakest is None or log_ps[weakest] < math.log(LEVEL):
            return log_ps
        return self._significant([number for number in numbers if number != weakest])

    def _may_explain(self, other: int, number: int) -> bool:
        inside, in_other = self._kind_sizes * self._is_inside[[number, other]]
        both = inside * self._is_inside[other]
        if self._accepted[number].test is Worsening and self._accepted[other].test is Weakness:
            # A new value explains a change, unless it does its harm only where that is.
            return not _harm_outside(self._test(Weakness, ()), in_other, inside, both) < _INDEPENDENT
        # Two later slices that hold this one could leave it no row to be compared with.
        return other < number or bool(both.sum() < _MOSTLY * inside.sum())

    def _distinct(self, numbers: dict[int, float]) -> list[int]:
        """Without those that only redraw the edges of an earlier one."""
        plain = self._test(Weakness, ())
        severities = {number: plain.severity(self._kind_sizes * self._is_inside[number]) for number in numbers}

        def restates(later: int, earlier: int) -> bool:
            is_near = lies_by(self._accepted[later].conditions, self._accepted[earlier].conditions, self._axes)
            return is_near and severities[later] < _MUCH_WORSE * severities[earlier]

        return [later for later in numbers if not any(restates(later, each) for each in numbers if each < later)]


def _harm_outside(test: Test, cause: Array, place: Array, both: Array) -> float:
    """How much one slice raises the loss outside another, as a share of that inside it. The arrays are rows by kind.

    It is 1 for a cause that multiplies the loss alike everywhere, and NaN if there is no telling.
    """
    neither = test.kinds.rows - cause - place + both
    with np.errstate(all="ignore"):
        logs = np.log([test.severity(rows) for rows in (cause - both, neither, both, place - both)])
        return float((logs[0] - logs[1]) / np.maximum(0, logs[2] - logs[3]))


def _renumbered(numbers: Array) -> Array:
    """From 0 up, without gaps."""
    return (np.cumsum(np.bincount(numbers) > 0) - 1)[numbers]
