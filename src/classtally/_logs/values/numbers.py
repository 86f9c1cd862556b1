"""Weights, scores and counts."""

import math
import re
import unicodedata
from decimal import Decimal
from typing import Any

import numpy as np

from classtally._inputs.arrays import Array
from classtally._inputs.arrow import numbers_of, string_buffers
from classtally._logs.values.spelling import BLANK, as_text, is_blank
from classtally._support.extras import require
from classtally._support.labels import INT64_MAX, Invalid

_LARGEST = float(np.finfo(float).max)
LIMITS = {
    "weight": (0, _LARGEST, "a weight, 0 or more"),
    "score": (0, 1, "a probability from 0 to 1"),
    "count": (0, INT64_MAX, "a whole number, 0 or more"),
    "number": (-math.inf, math.inf, "a number"),  # a logit, or one to cut
}
_MISSING = ("na", "n/a", "nan", "null", "none")
_INFINITY = re.compile(r"[+-]?inf(inity)?", re.IGNORECASE)
_USE_LOGITS = "If these are logits, name the column with --logits instead"
NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
_NUMERIC = ("int", "uint", "float", "double", "decimal", "string", "large_string")
_THOUSANDS = re.compile(r"[1-9][0-9]{0,2}[.,][0-9]{3}")
_GROUPED = re.compile(r"[1-9][0-9]{0,2}(?P<mark>[., '])[0-9]{3}((?P=mark)[0-9]{3})*((?!(?P=mark))[.,][0-9]+)?")


def number(value: Any, role: str, separator: str | None) -> float | Invalid:
    """A comma is a decimal comma, unless it might be marking thousands."""
    if is_blank(value):
        return Invalid(value, BLANK, kind="missing")
    text = str(as_text(int(value) if isinstance(value, bool) else value)).replace("\N{MINUS SIGN}", "-")
    is_whole = role == "count"
    if (
        isinstance(value, str)
        and _THOUSANDS.fullmatch(text.lstrip("+-"))
        and (is_whole or ("," in text and separator != ";"))
    ):
        return Invalid(value, "in which the mark may stand for decimals or for thousands. Write it without one")
    text = _without_marks(text)
    if role == "number" and _INFINITY.fullmatch(text):
        return float(text)
    if not NUMBER.fullmatch(text) or not math.isfinite(float(text)):
        return Invalid(value, "which is not a plain, finite number")
    parsed = Decimal(text) if is_whole else float(text)
    lowest, highest, description = LIMITS[role]
    if lowest <= parsed <= highest and (not is_whole or parsed == int(parsed)):
        return int(parsed) if is_whole else float(parsed)
    if role == "score":
        return Invalid(value, f"which is not {description}", _USE_LOGITS, "other kind")
    return Invalid(value, f"which is not {description}")


def is_no_number(value: Any) -> bool:
    """Whether it is blank, or what R, NumPy or SQL write for a missing number."""
    return is_blank(value) or (isinstance(value, str) and value.strip().lower() in _MISSING)


def _without_marks(text: str) -> str:
    """With a decimal point, and no marks between the thousands."""
    text = unicodedata.normalize("NFKC", text)
    digits = text.lstrip("+-")
    grouped = _GROUPED.fullmatch(digits)
    if grouped and not _THOUSANDS.fullmatch(digits):
        text = text.replace(grouped["mark"], "")
    return text.replace(",", ".")


def all_numbers(array: Any, role: str) -> Array | None:
    """The column, if Arrow can read it at once and every value is good."""
    numbers = plain_numbers(array, role)
    if numbers is None:
        return None
    lowest, highest, _ = LIMITS[role]
    return numbers if numbers.min() >= lowest and numbers.max() <= highest else None


def plain_numbers(array: Any, role: str = "") -> Array | None:
    if array is None or array.null_count or not len(array):
        return None
    kind = str(array.type)
    if not kind.startswith(("int", "uint") if role == "count" else _NUMERIC):  # Arrow reads 0x10 as an integer
        return None
    target = "int64" if role == "count" else "double"
    try:
        if kind == "float" or kind.startswith("decimal"):  # as a CSV has it: 0.3, and not 0.30000001
            array = array.cast("string")
        if str(array.type) != target:
            array[:1].cast(target)  # a whole column is slow to fail
            array = array.cast(target)
    except (ValueError, NotImplementedError):
        return None
    return numbers_of(array)


def as_list(value: Any) -> Any:
    """The items of a list, also of one written out as text; None for what is no list."""
    if isinstance(value, str) and value.strip()[:1] + value.strip()[-1:] == "[]":
        return re.findall(r"[^,\s]+", re.sub(r"np\.float\d+\(|\)", "", value.strip()[1:-1]))
    return value if isinstance(value, list | tuple | np.ndarray) else None


def probabilities(value: Any, width: int) -> tuple[float, ...] | Invalid:
    items = as_list(value)
    if items is None and is_blank(value):
        return Invalid(value, BLANK, kind="missing")
    try:
        found = tuple(map(float, items))
    except (TypeError, ValueError):
        found = None
    if found is None or len(found) != width:
        return Invalid(value, f"which is not a list of {width} probabilities, as the first row has")
    if not all(0 <= item <= 1 for item in found):
        return Invalid(value, "which are not probabilities from 0 to 1", _USE_LOGITS, "other kind")
    return found


def all_probabilities(column: Any, width: int, has_threshold: bool) -> Array | None:
    """Rows × classes, if they lie as numbers already and every one is good.

    Finding the shortest decimals is slow, and can't change which class is highest, so it is only done for a threshold.
    """
    codes, values = getattr(column, "distinct", (None, None))
    if isinstance(values, np.ndarray):
        matrix: Array | None = values[codes]
    else:
        matrix = _arrow_matrix(getattr(column, "array", None), width)
    if matrix is not None and matrix.min() >= 0 and matrix.max() <= 1:
        return as_written(matrix) if has_threshold else matrix.astype(np.float64)
    return None


def as_written(numbers: Array) -> Array:
    """As float64, and as a CSV file has them: a float32's 0.3, and not 0.30000001."""
    if numbers.dtype == np.float16:
        distinct, codes = np.unique(numbers, return_inverse=True)
        return distinct.astype(str).astype(np.float64)[codes].reshape(numbers.shape)
    if numbers.dtype != np.float32:
        return numbers.astype(np.float64)
    return numbers_of(arrow_of(numbers).cast("string").cast("double")).reshape(numbers.shape).copy()


def arrow_of(numbers: Array, is_present: Array | None = None) -> Any:
    """A flat Arrow array. pyarrow's own conversion would import pandas."""
    pa = require("pyarrow", "logs")
    flat = np.ascontiguousarray(numbers).reshape(-1)
    validity = None if is_present is None else pa.py_buffer(np.packbits(is_present, bitorder="little"))
    return pa.Array.from_buffers(pa.from_numpy_dtype(flat.dtype), len(flat), [validity, pa.py_buffer(flat)])


def _arrow_matrix(array: Any, width: int) -> Array | None:
    """An Arrow array of lists of floats, if each list is whole and of this length."""
    found = float_items(array)
    return None if found is None or (found[1] != width).any() else found[0].reshape(-1, width)


def float_items(array: Any) -> tuple[Array, Array] | None:
    """The items and lengths of an Arrow array of lists of floats, unless it has nulls."""
    if not hasattr(array, "value_lengths") or str(array.type.value_type) not in ("float", "double"):
        return None
    flat = array.flatten()
    return None if array.null_count or flat.null_count else (numbers_of(flat), numbers_of(array.value_lengths()))


def may_mark_thousands(value: Any) -> bool:
    return isinstance(value, str) and "." in value and bool(_THOUSANDS.fullmatch(value.strip().lstrip("+-")))


def has_decimal_comma(value: Any) -> bool:
    return isinstance(value, str) and bool(re.fullmatch(r"[+-]?[0-9. ']*[0-9],[0-9]+", value.strip()))


def first_thousands(array: Any) -> int | None:
    """The first row of a column of numbers for which `may_mark_thousands` holds."""
    if str(array.type) not in ("string", "large_string"):
        return None
    text, offsets = string_buffers(array)
    lengths = np.diff(offsets)
    rows = np.flatnonzero((lengths >= len("1.000")) & (lengths <= len("-999.999")))
    rows = rows[(text[offsets[rows + 1] - 4] == ord(".")) & (text[offsets[rows]] != ord("0"))]
    return next((row for row in map(int, rows) if may_mark_thousands(array[row].as_py())), None)
