"""The few distributions that intervals and tests need."""

import functools
import math
from typing import Any

import numpy as np

from classtally._metrics.formulas import divide
from classtally._support.errors import InputError, quote

# Beyond this many disagreements, lgamma has fewer right digits than the normal approximation.
_MAX_EXACT = 10**9


def two_sided(score: float, freedom: int | None = None) -> float:
    """The chance of a score as far from 0: under Student's t, or without `freedom`, the normal distribution."""
    if freedom is None or math.isinf(score):
        return math.erfc(abs(score) / math.sqrt(2))
    # Abramowitz and Stegun, 26.7.3 and 26.7.4.
    angle = math.atan(abs(score) / math.sqrt(freedom))
    is_odd = freedom % 2
    term = math.cos(angle) if is_odd else 1.0
    total = 0.0
    for power in range(is_odd, freedom - 1, 2):
        total += term
        term = term * math.cos(angle) ** 2 * (power + 1) / (power + 2)
    within = (angle + math.sin(angle) * total) * 2 / math.pi if is_odd else math.sin(angle) * total
    return max(0.0, 1 - within)


@functools.lru_cache(maxsize=256)
def score_at(p_value: float, freedom: int | None = None) -> float:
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


def z_score(level: Any, freedom: int | None = None) -> float:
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
