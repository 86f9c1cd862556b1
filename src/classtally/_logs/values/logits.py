"""`--logits`: lists that may differ in length. NaN stands for the choices that a row lacks."""

import math
from typing import Any

import numpy as np

from classtally._inputs.arrays import Array
from classtally._logs.values.numbers import as_list, as_written, float_items
from classtally._logs.values.spelling import BLANK, is_blank
from classtally._logs.values.times import NeedsOption
from classtally._support.labels import Invalid


class LongerList(NeedsOption):
    """It has more logits than there are classes so far."""

    @property
    def length(self) -> int:
        return len(as_list(self.value))


def logits(value: Any, width: int) -> tuple[float, ...] | Invalid:
    items = as_list(value)
    if is_blank(value) or (items is not None and not len(items)):
        return Invalid(value, BLANK, kind="missing")
    try:
        found = tuple(map(float, items))
    except (TypeError, ValueError, OverflowError):
        return Invalid(value, "which is not a list of numbers, as the first row has")
    if any(map(math.isnan, found)):
        return Invalid(value, "which holds NaN")
    if len(found) > width:
        remedy = f"Name a class for each choice of the longest list, as in --labels '{_numbers_below(len(found))}'"
        return LongerList(value, f"which has {len(found):,} logits for {width:,} classes", remedy)
    return found + (math.nan,) * (width - len(found))


def _numbers_below(stop: int) -> str:
    return ",".join(map(str, range(stop))) if stop <= 20 else f"0,1,...,{stop - 1}"


def all_logits(column: Any, width: int, has_threshold: bool) -> Array | None:
    """Rows × classes, if they lie as numbers already and every one is good. See `all_probabilities`."""
    codes, values = getattr(column, "distinct", (None, None))
    if isinstance(values, np.ndarray):
        matrix = values[codes]
        found: tuple[Array, Array] | None = matrix.reshape(-1), np.full(len(matrix), matrix.shape[1])
    else:
        found = float_items(getattr(column, "array", None))
    if found is None:
        return None
    items, lengths = found
    if lengths.min() < 1 or lengths.max() > width or np.isnan(items).any():
        return None
    padded = np.full((len(lengths), width), np.nan)
    padded[np.arange(width) < lengths[:, None]] = as_written(items) if has_threshold else items
    return padded
