"""Times in a log, turned into the starts of their buckets in UTC."""

import datetime as dt
import re
import sys
from contextlib import suppress
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from classtally._inputs.arrays import Array
from classtally._inputs.arrow import numbers_of, string_buffers
from classtally._inputs.coded import Coded
from classtally._logs.values.spelling import is_blank
from classtally._support.errors import InputError, quote
from classtally._support.labels import Invalid

UNITS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_SPANS = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
_FIRST_MONDAY = 4 * 86400
_RANGE = (-62_000_000_000, 253_000_000_000)  # within the years 1 to 9999
_NUMERIC_DATE = re.compile(
    r"(\d{1,4})[/.-](\d{1,2})[/.-](\d{1,4})(?:[ T,]+(\d{1,2}):(\d\d)(?::(\d\d)(?:\.\d+)?)? ?([AP]M)?)?", re.I
)
_NAMED_MONTH = re.compile(r"(\w{3}, )?\d\d? \w+ \d{4} \d\d?:\d\d(:\d\d)?( GMT| UTC| [+-]\d{4})?")


class NeedsOption(Invalid):
    """A time that is fine, but can't be read until the user says how. It is never skipped."""


class Clock(NamedTuple):
    """How times are read and bucketed."""

    seconds: int
    unit: str | None
    format: str | None


def span_seconds(text: str, flag: str) -> int:
    span = re.fullmatch(r"([1-9][0-9]{0,8})? ?(s|m|min|h|d|w)", str(text).strip())
    if span is None:
        raise InputError(f"{flag} is {quote(text)}. Pass a whole number and s, m, h, d or w, such as 15m.")
    return int(span[1] or 1) * _SPANS[span[2]]


def span_text(seconds: int) -> str:
    unit = next(unit for unit in "wdhms" if seconds % _SPANS[unit] == 0)
    return f"{seconds // _SPANS[unit]}{unit}"


def make_clock(time: str | None, every: str | None, unit: str | None, time_format: str | None) -> Clock:
    if (time is None) != (every is None):
        raise InputError("Slices in time need both --time and --every, as in --time timestamp --every 1h.")
    if unit is not None and unit not in UNITS:
        raise InputError(f"--time-unit is {quote(unit)}. Pass one of {', '.join(UNITS)}.")
    return Clock(1 if every is None else span_seconds(every, "--every"), unit, time_format)


def all_ticks(array: Any, clock: Clock, per_second: int = 1) -> Array | None:
    """Seconds, or parts of them, since 1970, if Arrow can read the whole column at once."""
    if array is None or array.null_count or not len(array):
        return None
    pa, ticks, unit = sys.modules["pyarrow"], None, 1
    is_text = array.type in (pa.string(), pa.large_string())
    if pa.types.is_timestamp(array.type):
        ticks, unit = numbers_of(array, np.int64), UNITS[array.type.unit]
    elif clock.format is None and (is_text or (clock.unit and pa.types.is_integer(array.type))):
        if is_text and clock.unit and (string_buffers(array)[0] | 32 == ord("x")).any():  # Arrow reads 0x10 as 16
            return None
        for target in [pa.int64()] if clock.unit else [pa.timestamp("us", "UTC"), pa.timestamp("us")]:
            with suppress(pa.ArrowInvalid):
                array[:1].cast(target)  # a cast that fails is slow to say so for a whole column
                ticks, unit = numbers_of(array.cast(target), np.int64), UNITS[clock.unit or "us"]
                break
    if ticks is None or not _RANGE[0] < ticks.min() // unit <= ticks.max() // unit < _RANGE[1]:
        return None
    return ticks // (unit // per_second) if unit >= per_second else ticks * (per_second // unit)


def bucket_keys(seconds: Array, clock: Clock) -> Coded:
    offset = _FIRST_MONDAY if clock.seconds % (7 * 86400) == 0 else 0
    codes, buckets = Coded((seconds - offset) // clock.seconds).used()
    starts = (np.array(buckets, np.int64) * clock.seconds + offset).astype("datetime64[s]")
    return Coded(codes, np.datetime_as_string(starts, timezone="UTC").tolist())


def ticks_of(value: Any, clock: Clock, per_second: int = 1) -> int | Invalid | None:
    """`all_ticks` for one value, or None if there is none."""
    if is_blank(value):
        return None
    try:
        time = value if isinstance(value, dt.date) else _parse(str(value).strip(), clock, per_second)
    except (ValueError, OverflowError):
        if clock.format:
            return Invalid(value, f"which doesn't fit --time-format {clock.format!r}")
        return Invalid(value, "which is not an ISO 8601 time. Pass --time-format, such as '%d %b %Y %H:%M'")
    if isinstance(time, str):
        return NeedsOption(value, time)
    if isinstance(time, dt.date):
        moment = time if isinstance(time, dt.datetime) else dt.datetime.combine(time, dt.time())
        time = ((moment if moment.tzinfo else moment.replace(tzinfo=dt.UTC)) - _EPOCH) // dt.timedelta(
            seconds=1 / per_second
        )
    return (
        time
        if _RANGE[0] < time // per_second < _RANGE[1]
        else Invalid(value, "which lies beyond the year 9999. Check --time-unit")
    )


def _parse(text: str, clock: Clock, per_second: int) -> dt.datetime | int | str:
    """The time, or what the user must add."""
    if clock.format:
        return dt.datetime.strptime(text, clock.format)
    if re.fullmatch(r"(-?\d+)([.,]\d*)?|\d\.\d+e\+\d\d?", text):
        if clock.unit is None:
            return f"a number. Pass --time-unit with one of {', '.join(UNITS)}, or --time-format"
        return int(Fraction(text.replace(",", ".").rstrip(".")) * per_second // UNITS[clock.unit])
    try:
        return dt.datetime.fromisoformat(re.sub(r" ?(UTC|GMT|Z)$", "Z", text.upper()))
    except ValueError:
        if (parts := _NUMERIC_DATE.fullmatch(text)) is None:
            if not _NAMED_MONTH.fullmatch(text):
                raise
            import email.utils  # rarely needed, and slow to import

            return email.utils.parsedate_to_datetime(text)
    first, second, third, hour, minute, whole = (int(part or 0) for part in parts.groups()[:6])
    if parts[7]:
        hour = hour % 12 + 12 * (parts[7].upper() == "PM")
    if len(parts[1]) == 4:
        return dt.datetime(first, second, third, hour, minute, whole)
    if len(parts[3]) != 4 or (first != second and max(first, second) <= 12):
        return "in which day and month could stand either way. Pass --time-format, such as '%d/%m/%Y %H:%M'"
    return dt.datetime(third, min(first, second), max(first, second), hour, minute, whole)
