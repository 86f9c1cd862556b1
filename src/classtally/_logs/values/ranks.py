"""`--latest`: the times or numbers by which a key's rows are put in order."""

from decimal import Decimal
from typing import Any, NamedTuple

from classtally._inputs.arrays import Array
from classtally._inputs.arrow import numbers_of
from classtally._logs.values.numbers import NUMBER, plain_numbers
from classtally._logs.values.spelling import as_text, is_blank
from classtally._logs.values.times import UNITS, Clock, NeedsOption, all_ticks, ticks_of
from classtally._support.labels import INT64_MAX, Invalid

LATEST_TIME = "a time in --latest"
LATEST_NUMBER = "a number in --latest"

_ISO = Clock(1, None, None)


class Rank(NamedTuple):
    value: Any  # or an array of them
    kind: str


def rank_of(value: Any, time_format: str | None) -> Rank | Invalid | None:
    """None for a blank. --time-format may be meant for another column, so it is only tried first."""
    if is_blank(value):
        return None
    formatted = ticks_of(value, Clock(1, None, time_format), UNITS["us"]) if time_format else None
    if isinstance(formatted, int):
        return Rank(formatted, LATEST_TIME)
    text = str(as_text(value))
    if NUMBER.fullmatch(text):
        is_whole = text.lstrip("+-").isdecimal() and abs(Decimal(text)) <= INT64_MAX
        return Rank(int(Decimal(text)) if is_whole else float(text), LATEST_NUMBER)
    time = ticks_of(value, _ISO, UNITS["us"])
    if isinstance(time, int):
        return Rank(time, LATEST_TIME)
    if formatted is not None or isinstance(time, NeedsOption):
        return formatted or time
    return Invalid(value, "which is neither a number nor an ISO 8601 time. For other times, pass --time-format")


def all_ranks(array: Any, time_format: str | None) -> Rank | None:
    """The column, if Arrow can read it at once."""
    if array is None or array.null_count or not len(array):
        return None
    if str(array.type) == "date32[day]":
        return Rank(numbers_of(array, "int32").astype("int64") * (86400 * UNITS["us"]), LATEST_TIME)
    times = all_ticks(array, Clock(1, None, time_format), UNITS["us"])
    if times is not None:
        return Rank(times, LATEST_TIME)
    numbers = None if time_format else _exact_numbers(array)
    return None if numbers is None else Rank(numbers, LATEST_NUMBER)


def _exact_numbers(array: Any) -> Array | None:
    """A float would round a serial number, or a time in nanoseconds."""
    numbers = plain_numbers(array, "count")
    if numbers is None:
        numbers = plain_numbers(array)
        if numbers is not None and not abs(numbers).max() < 2**53:
            return None
    return numbers
