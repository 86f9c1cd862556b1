"""Weights, scores and counts."""

import math
import re
import unicodedata
from decimal import Decimal
from typing import Any

import numpy as np

from classtally._inputs.arrays import Array
from classtally._inputs.arrow import numbers_of, string_buffers
from classtally._logs.spelling import BLANK, as_text, is_blank
from classtally._support.labels import INT64_MAX, Invalid

LIMITS = {
    "weight": (math.inf, "a weight, 0 or more"),
    "score": (1, "a probability from 0 to 1"),
    "count": (INT64_MAX, "a whole number, 0 or more"),
}
_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
_THOUSANDS = re.compile(r"[1-9][0-9]{0,2}[.,][0-9]{3}")
_GROUPED = re.compile(r"[1-9][0-9]{0,2}(?P<mark>[., '])[0-9]{3}((?P=mark)[0-9]{3})*((?!(?P=mark))[.,][0-9]+)?")


def number(value: Any, role: str, separator: str | None) -> float | Invalid:
    """A comma is a decimal comma, unless it might be marking thousands."""
    if is_blank(value):
        return Invalid(value, BLANK, kind="missing")
    text, whole = str(as_text(int(value) if isinstance(value, bool) else value)), role == "count"
    if isinstance(value, str) and _THOUSANDS.fullmatch(text) and (whole or ("," in text and separator != ";")):
        return Invalid(value, "in which the mark may stand for decimals or for thousands. Write it without one")
    text = unicodedata.normalize("NFKC", text)
    if (grouped := _GROUPED.fullmatch(text)) and not _THOUSANDS.fullmatch(text):
        text = text.replace(grouped["mark"], "")
    text = text.replace(",", ".")
    if not _NUMBER.fullmatch(text) or not math.isfinite(float(text)):
        return Invalid(value, "which is not a plain, finite number")
    parsed, (highest, wanted) = Decimal(text) if whole else float(text), LIMITS[role]
    if not 0 <= parsed <= highest or (whole and parsed != int(parsed)):
        return Invalid(value, f"which is not {wanted}")
    return int(parsed) if whole else float(parsed)


def all_numbers(array: Any, role: str) -> Array | None:
    """The column, if Arrow can read it at once and every value is good."""
    if array is None or array.null_count or not len(array):
        return None
    kind = str(array.type)
    if not kind.startswith(("int", "uint") if role == "count" else _NUMERIC):  # Arrow reads 0x10 as an integer
        return None
    try:
        if kind == "float" or kind.startswith("decimal"):  # as a CSV has it: 0.3, and not 0.30000001
            array = array.cast("string")
        if str(array.type) != (target := "int64" if role == "count" else "double"):
            array[:1].cast(target)  # a whole column is slow to fail
            array = array.cast(target)
    except (ValueError, NotImplementedError):
        return None
    numbers = numbers_of(array)
    return numbers if numbers.min() >= 0 and numbers.max() <= min(LIMITS[role][0], np.finfo(float).max) else None


_NUMERIC = ("int", "uint", "float", "double", "decimal", "string", "large_string")


def may_mark_thousands(value: Any) -> bool:
    return isinstance(value, str) and "." in value and bool(_THOUSANDS.fullmatch(value.strip()))


def has_decimal_comma(value: Any) -> bool:
    return isinstance(value, str) and bool(re.fullmatch(r"[0-9. ']*[0-9],[0-9]+", value.strip()))


def first_thousands(array: Any) -> int | None:
    """The first row of a column of numbers for which `may_mark_thousands` holds."""
    if str(array.type) not in ("string", "large_string"):
        return None
    text, offsets = string_buffers(array)
    rows = np.flatnonzero(abs(np.diff(offsets) - 6) <= 1)
    rows = rows[(text[offsets[rows + 1] - 4] == ord(".")) & (text[offsets[rows]] > ord("0"))]
    return next((row for row in map(int, rows) if may_mark_thousands(array[row].as_py())), None)
