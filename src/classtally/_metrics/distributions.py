"""The few distributions that intervals and tests need."""

import functools
import math
from typing import Any

import numpy as np

from classtally._metrics.formulas import divide
from classtally._support.errors import InputError, quote

# Beyond this many disagreements, lgamma has fewer right digits than the normal approximation.
_MAX_EXACT = 10**9
_BETA_TERMS = 60  # with one parameter at ½, as in Student's t, more change no digit


def two_sided(score: float, freedom: float | None = None) -> float:
    """The chance of a score as far from 0: under Student's t, or without `freedom`, the normal distribution."""
    if freedom is None or math.isinf(score) or not score:
        return math.erfc(abs(score) / math.sqrt(2))
    total = freedom + score * score
    if score * score > 3 * freedom / (freedom + 2):  # where the continued fraction converges quickly
        return _incomplete_beta(freedom / 2, 0.5, freedom / total, score * score / total)
    return 1 - _incomplete_beta(0.5, freedom / 2, score * score / total, freedom / total)


def _incomplete_beta(a: float, b: float, x: float, rest: float) -> float:
    """Regularised, by the continued fraction of Abramowitz and Stegun, 26.5.8. `rest` is 1 - x, with all its digits."""
    if not x:
        return 0.0
    fraction = 1.0
    for m in range(_BETA_TERMS, -1, -1):
        even = (m + 1) * (b - m - 1) * x / ((a + 2 * m + 1) * (a + 2 * m + 2))
        odd = -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1))
        fraction = 1 + odd / (1 + even / fraction)
    log_beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    return math.exp(a * math.log(x) + b * math.log(rest) - log_beta) / (a * fraction)


@functools.lru_cache(maxsize=256)
def score_at(p_value: float, freedom: float | None = None) -> float:
    """The inverse of `two_sided`."""
    low = 0.0
    high = 1e6
    for _ in range(75):
        middle = (low + high) / 2
        if two_sided(middle, freedom) > p_value:
            low = middle
        else:
            high = middle
    return high


def z_score(level: Any, freedom: float | None = None) -> float:
    if isinstance(level, str) or not hasattr(level, "__float__") or not 0 < level < 1:
        raise InputError(f"level is {quote(level)}. Pass a share between 0 and 1, such as 0.95.")
    return score_at(1 - float(level), freedom)


def wilson(share: Any, rows: Any, z: float) -> tuple[Any, Any]:
    """Wilson's score interval for a share of so many rows."""
    spread = z * z / rows
    half = np.sqrt(spread * share * (1 - share) + spread * spread / 4)
    low = (share + spread / 2 - half) / (1 + spread)
    high = (share + spread / 2 + half) / (1 + spread)
    return np.maximum(0, low), np.minimum(1, high)


def wilson_in_clusters(share: Any, variance: Any, buckets: int, z: float) -> tuple[Any, Any]:
    """Buckets that all agree are no certainty: each then counts as one row."""
    rows = np.asarray(divide(share * (1 - share), variance, 0.0))
    return wilson(share, np.where(rows > 0, rows, buckets), z)


def holm(p_values: Any) -> Any:
    """Corrected for their number, so that any is below a level by chance no more often than that level says."""
    order = np.argsort(p_values)
    corrected = np.empty(len(p_values))
    remaining = np.arange(len(order), 0, -1)
    corrected[order] = np.minimum(1, np.maximum.accumulate(p_values[order] * remaining))
    return corrected


def mcnemar_p_value(only_a: int, only_b: int) -> float:
    """The two-sided chance of so uneven a split of the disagreements, were each a fair coin."""
    total = only_a + only_b
    fewer = min(only_a, only_b)
    if total - 2 * fewer <= 1:
        return 1.0
    if total > _MAX_EXACT:
        return math.erfc((total - 2 * fewer - 1) / math.sqrt(2 * total))
    log_largest = math.lgamma(total + 1) - math.lgamma(fewer + 1) - math.lgamma(total - fewer + 1) - total * math.log(2)
    # Each term of the tail follows from the one before, and those beyond 20 standard deviations vanish.
    successes = np.arange(fewer, max(0, fewer - 10 * math.isqrt(total) - 100), -1)
    return min(1.0, 2 * math.exp(log_largest) * (1 + float(np.cumprod(successes / (total - successes + 1)).sum())))
