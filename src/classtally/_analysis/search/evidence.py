"""How unlikely a slice's loss is. The loss of some rows is the sum of what their mistakes cost the metric.

A test has a quick form, which reads a few sums and ranks millions of slices, and an exact one for the few best, which
reads their rows by kind. Both give the logarithm of a likelihood ratio, here called a strength.
"""

import math
from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np

from classtally._metrics.distributions import two_sided
from classtally._metrics.formulas import divide
from classtally._state.sparse import Array

ROWS = 0  # every test's first field: the rows of the log itself, without the baseline's
_LARGEST_SHARE = 0.9  # a larger slice says only that the other rows are easy
_BISECTIONS = 14  # the strength is flat at its peak


class Kinds(NamedTuple):
    """Arrays over the kinds of row. Rows are compared only with those of their own stratum."""

    strata: Array
    costs: Array
    is_current: Array  # or else of the baseline
    rows: Array

    def sums(self, amounts: Array) -> Array:
        """By stratum."""
        return np.bincount(self.strata, amounts, self.strata.max() + 1)

    def means(self, values: Array, rows: Array) -> Array:
        """For each kind, the mean over these rows of its stratum."""
        return divide(self.sums(values * rows), self.sums(rows), 0.0)[self.strata]


class Test(ABC):
    FIELDS: ClassVar[int]

    def __init__(self, kinds: Kinds, min_rows: int) -> None:
        self.kinds = kinds
        self._min_rows = max(1, min_rows)
        self.amounts = _summable(np.column_stack(self._fields()), kinds.rows)
        self.total: Array = kinds.rows @ self.amounts

    def strengths(self, sums: Array) -> Array:
        """For sums of `amounts`, with the fields last. A slice that can't be a finding has minus infinity."""
        rows = sums[..., ROWS]
        with np.errstate(all="ignore"):
            strengths = self._strengths(*np.moveaxis(sums, -1, 0))
        is_eligible = (rows >= self._min_rows) & (rows <= _LARGEST_SHARE * self.total[ROWS]) & (strengths > 0)
        is_eligible &= np.isfinite(strengths)
        return np.where(is_eligible, strengths, -np.inf)

    def effects(self, sums: Array) -> Array:
        """How much worse than expected, on a scale that doesn't grow with the rows. NaN if there is no telling."""
        with np.errstate(all="ignore"):
            return self._effects(*np.moveaxis(sums, -1, 0))

    def is_testable(self, sums: Array) -> Array:
        """Whether these rows could be tested by themselves, were they enough."""
        return np.ones(sums.shape[:-1], bool)

    @abstractmethod
    def _fields(self) -> list[Array]: ...

    @abstractmethod
    def _strengths(self, *sums: Array) -> Array: ...

    @abstractmethod
    def _effects(self, *sums: Array) -> Array: ...

    @abstractmethod
    def exact_strength(self, inside: Array) -> float:
        """For a slice with so many rows of each kind."""

    @abstractmethod
    def severity(self, inside: Array) -> float:
        """Likewise, how many times the expected loss it has. NaN if there is no telling."""


def _summable(amounts: Array, rows: Array) -> Array:
    """Rounded to a power of two so coarse that no sum of them is rounded, whatever its order."""
    _, exponents = np.frexp(rows @ abs(amounts))
    return np.ldexp(np.round(np.ldexp(amounts, 51 - exponents)), exponents - 51)


def _divergence(found: Array, chance: Array) -> Array:
    """The log-likelihood ratio of one trial, where a share was found in place of a chance."""
    rest = np.where(found < 1, (1 - found) * np.log1p((chance - found) / (1 - chance)), 0)
    return found * np.log(found / chance) + rest


class Weakness(Test):
    """Whether a slice loses more than as many rows of the same strata would, drawn from the whole log."""

    FIELDS = 4

    def _fields(self) -> list[Array]:
        """Rows; loss beyond the stratum's mean; and the stratum's variance and third moment."""
        kinds = self.kinds
        self._rows = kinds.rows * kinds.is_current
        self._excess = kinds.costs - kinds.means(kinds.costs, self._rows)
        self._variances = kinds.means(self._excess**2, self._rows)
        fields = [1, self._excess, self._variances, kinds.means(self._excess**3, self._rows)]
        return [field * kinds.is_current for field in fields]

    def _strengths(self, *sums: Array) -> Array:
        """As if all rows had one chance of a mistake, and all mistakes one cost: those that give these moments."""
        rows, excess, variance, third = sums
        skew = third / variance
        cost = np.sqrt(skew**2 + 4 * variance / rows)
        chance = (1 - skew / cost) / 2
        wrong = chance + excess / (rows * cost)
        beyond_all = np.maximum(1, wrong)  # which unequal costs can reach
        strengths = rows * beyond_all * _divergence(wrong / beyond_all, chance)
        share = np.minimum(_LARGEST_SHARE, variance / self.total[2])
        return np.where(excess > 0, strengths / (1 - share), 0)

    def _effects(self, *sums: Array) -> Array:
        _, excess, variance, _ = sums
        return excess / variance

    def severity(self, inside: Array) -> float:
        rows = inside * self.kinds.is_current
        return float(divide(rows @ self.kinds.costs, rows @ (self.kinds.costs - self._excess), math.nan))

    def exact_strength(self, inside: Array) -> float:
        """The greatest t × excess − Σ log MGF(t) over the slice's rows, each with its stratum's generating function."""
        kinds = self.kinds
        inside = inside * kinds.is_current
        excess = float(inside @ self._excess)
        variance = float(inside @ self._variances)
        if not variance or excess <= 1e-6 * math.sqrt(variance):
            return 0.0
        drawn = kinds.sums(inside)
        available = kinds.sums(self._rows)
        # Rows are drawn without replacement, which takes this share out of the variance.
        share = float((inside * self._variances) @ divide(drawn, available, 0.0)[kinds.strata]) / variance

        used = np.flatnonzero(drawn[kinds.strata] * self._rows)
        strata, owners = np.unique(kinds.strata[used], return_inverse=True)
        chances = self._rows[used] / available[kinds.strata[used]]
        highest = np.zeros(len(strata))
        np.maximum.at(highest, owners, self._excess[used])
        below = self._excess[used] - highest[owners]  # so that no exponential overflows
        target = excess - drawn[strata] @ highest

        low = 1e-6 * excess / variance
        high = 1e3 * excess / variance
        for _ in range(_BISECTIONS):
            tilt = math.sqrt(low * high)
            tilted = chances * np.exp(tilt * below)
            masses = np.bincount(owners, tilted)
            if drawn[strata] @ (np.bincount(owners, tilted * below) / masses) < target:
                low = tilt
            else:
                high = tilt
        return float(tilt * target - drawn[strata] @ np.log(masses)) / (1 - min(_LARGEST_SHARE, share))


class Worsening(Test):
    """Whether more of a slice's loss lies on the current side than the two sides' own rates would put there.

    A slice that was always weak loses more on both sides, which leaves that share as it is.
    """

    FIELDS = 8

    def _fields(self) -> list[Array]:
        """Rows; the loss now and before; the same as expected; the squares of the costs; and the baseline's rows."""
        kinds = self.kinds
        now = kinds.is_current
        rates_now = kinds.means(kinds.costs, kinds.rows * now)
        rates_before = kinds.means(kinds.costs, kinds.rows * ~now)
        # If the whole got better, a slice that merely stayed as it was is no finding.
        rates_now *= max(1.0, divide((kinds.rows * now) @ rates_before, (kinds.rows * now) @ rates_now, 1.0))
        unused = np.zeros(len(now))
        losses = [kinds.costs * now, kinds.costs * ~now]
        return [1.0 * now, *losses, rates_now * now, rates_before * ~now, kinds.costs**2, 1.0 * ~now, unused]

    def is_testable(self, sums: Array) -> Array:
        """A set of an old value and a new one would compare the one with the other."""
        rows, *_, rows_before, _ = np.moveaxis(sums, -1, 0)
        return (rows > 0) & (rows_before > 0)

    def _strengths(self, *sums: Array) -> Array:
        _, now, before, expected_now, expected_before, squares, *_ = sums
        return self._binomial(now, before, expected_now / (expected_now + expected_before), squares)

    def _binomial(self, now: Array, before: Array, chance: Array, squares: Array) -> Array:
        loss = now + before
        mistakes = loss**2 / squares  # as many of one cost would vary as much
        share = np.minimum(_LARGEST_SHARE, loss / (self.total[1] + self.total[2]))
        return np.where(now > loss * chance, mistakes * _divergence(now / loss, chance) / (1 - share), 0)

    def _effects(self, *sums: Array) -> Array:
        _, now, before, expected_now, expected_before, *_ = sums
        return now / (now + before) - expected_now / (expected_now + expected_before)

    def severity(self, inside: Array) -> float:
        """One more mistake on each side keeps it finite."""
        _, now, before, expected_now, expected_before, *_ = inside @ self.amounts
        mistake = self.total[5] / (self.total[1] + self.total[2])
        return float(divide((now + mistake) * expected_before, (before + mistake) * expected_now, math.nan))

    def exact_strength(self, inside: Array) -> float:
        """Each stratum has its own chance, so a slice that was always weak in one class may gain rows of it."""
        fields = (self.kinds.sums(inside * field) for field in self.amounts.T)
        _, now, before, expected_now, expected_before, squares, *_ = fields
        chances = divide(expected_now, expected_now + expected_before, 0.0)
        with np.errstate(all="ignore"):
            chance = (now + before) @ chances / (now + before).sum()
            return float(self._binomial(now.sum(), before.sum(), chance, squares.sum()))


def log_chance(strength: float) -> float:
    """The logarithm of the normal tail beyond √(2 × strength)."""
    if strength > 500:  # where the tail itself would soon underflow
        return -strength - math.log(4 * math.pi * strength) / 2
    return math.log(math.erfc(math.sqrt(max(0.0, strength))) / 2)


class AcrossClusters(NamedTuple):
    score: float  # Student's t
    log_chance: float


def across_clusters(test: Test, inside: Array, everywhere: Array) -> AcrossClusters:
    """A jackknife of a slice's effect against the other rows'. The sums are buckets of clusters × fields."""
    outside = everywhere - inside
    effect = test.effects(inside.sum(axis=0)) - np.nan_to_num(test.effects(outside.sum(axis=0)))
    is_held = everywhere.any(axis=1)
    without = test.effects(inside.sum(axis=0) - inside) - np.nan_to_num(test.effects(outside.sum(axis=0) - outside))
    spread = math.sqrt((is_held.sum() - 1) * without[is_held].var())
    rows = inside[:, ROWS]
    freedom = rows.sum() ** 2 / (rows @ rows) - 1  # fewer than the buckets, where those are uneven
    if not (effect > 0 and spread >= 0 and freedom >= 1):
        return AcrossClusters(0.0, 0.0)
    score = float(effect / spread) if spread else math.inf
    by_signs = 0.5 ** np.count_nonzero(rows)  # as if every bucket agreed
    return AcrossClusters(score, math.log(max(by_signs, two_sided(score, float(freedom)) / 2)))
