"""How a metric of the counts moves with each count."""

import numpy as np

from classtally._metrics.formulas import Counts, Statistic
from classtally._metrics.influence import STEP
from classtally._state.sparse import Array


def gradient(statistic: Statistic, counts: Counts) -> Counts:
    """Its derivative by each class's TP, FP, FN and TN. Classes lie on the last axis, after any others."""
    terms = np.array(statistic.terms(counts))
    sums = terms.sum(axis=-1, keepdims=True)

    def slope(field: str) -> Array:
        stepped = counts._replace(**{field: getattr(counts, field) + STEP * 1j})
        moved = np.array(statistic.terms(stepped)) - terms
        return np.imag(statistic.finish(*(sums + moved))) / STEP

    with np.errstate(all="ignore"):  # a class without rows divides by the step alone
        return Counts(*map(slope, Counts._fields))
