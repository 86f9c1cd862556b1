"""Blanks in a column that Arrow reads at once. A few of them must not send every value through Python."""

import sys
from typing import Any

import numpy as np

from classtally._inputs.arrays import Array
from classtally._inputs.arrow import nulls_of, string_buffers


def with_blanks_filled(array: Any) -> tuple[Any, Array | None]:
    """The Arrow array with another row's value in place of each null or empty text, and those rows if there are any."""
    if array is None or not len(array):
        return array, None
    blank = nulls_of(array) if 0 < array.null_count < len(array) else None
    if str(array.type) in ("string", "large_string"):
        offsets = string_buffers(array)[1]
        is_empty = offsets[1:] == offsets[:-1]
        blank = is_empty if blank is None else blank | is_empty
    if blank is None or not blank.any() or blank.all():
        return array, None
    pa = sys.modules["pyarrow"]
    rows = np.where(blank, blank.argmin(), np.arange(len(array))).astype(np.int64)
    try:
        return array.take(pa.Array.from_buffers(pa.int64(), len(rows), [None, pa.py_buffer(rows)])), blank
    except NotImplementedError:  # for a few types, such as views
        return array, None
