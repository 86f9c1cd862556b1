"""Kappa for graded labels, in which a mistake weighs by its distance."""

import math
from typing import Any

import numpy as np

from classtally._metrics.formulas import divide
from classtally._metrics.tables import ResultTables
from classtally._state.tables import FP
from classtally._support.errors import InputError, quote_some


def weighted_kappa(tables: ResultTables, label: Any, power: int) -> Any:
    """Grades are as far apart as their declared places; or undeclared, as their values, so that none is skipped."""
    if not tables.has_one_label:
        raise InputError("Weighted kappa needs one grade a row. For entities or multilabel data, use an F-score.")
    if not tables.settings.confusion:
        raise InputError("Weighted kappa needs to know which grades were confused. Pass confusion=True.")
    if tables.dense("classes")[..., tables.class_count :, FP].any():
        raise InputError("Weighted kappa needs a grade for every prediction, and some are ignored labels or missing.")
    if tables.settings.labels is None and str in map(type, tables.labels):
        raise InputError(f"The grades {quote_some(tables.labels)} have no order. Declare them in order: labels=[...].")
    grades = np.array(tables.labels if tables.settings.labels is None else range(tables.class_count), float)
    observed = tables.sum_cells("pairs", lambda true, pred: np.abs(grades[true] - grades[pred]) ** power)
    counts = tables.counts(False)
    total = np.expand_dims(tables.weight, -1)
    true = divide(counts.tp + counts.fn, total, 0.0)
    pred = divide(counts.tp + counts.fp, total, 0.0)
    if power == 1:  # each gap between grades lies between a truth below it and a prediction above, or the reverse
        low_true, low_pred = (np.cumsum(side, axis=-1)[..., :-1] for side in (true, pred))
        expected = (low_true * (1 - low_pred) + low_pred * (1 - low_true)) @ np.diff(grades)
    else:
        centre = np.expand_dims(true @ grades, -1)
        expected = ((true + pred) * (grades - centre) ** 2).sum(axis=-1)
    return 1 - divide(observed, expected * tables.weight, math.nan)
