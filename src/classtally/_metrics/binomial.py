"""McNemar's exact test."""

import math

import numpy as np

# Beyond this many disagreements, lgamma has fewer right digits than the normal approximation.
_MAX_EXACT = 10**9


def mcnemar_p_value(only_a: int, only_b: int) -> float:
    """The two-sided chance of so uneven a split of the disagreements, were each a fair coin."""
    total, fewer = only_a + only_b, min(only_a, only_b)
    if total - 2 * fewer <= 1:
        return 1.0
    if total > _MAX_EXACT:
        return math.erfc((total - 2 * fewer - 1) / math.sqrt(2 * total))
    log_largest = math.lgamma(total + 1) - math.lgamma(fewer + 1) - math.lgamma(total - fewer + 1) - total * math.log(2)
    # Each term of the tail follows from the one before, and those beyond 20 standard deviations vanish.
    successes = np.arange(fewer, max(0, fewer - 10 * math.isqrt(total) - 100), -1)
    return min(1.0, 2 * math.exp(log_largest) * (1 + float(np.cumprod(successes / (total - successes + 1)).sum())))
