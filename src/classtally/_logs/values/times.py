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
_SECONDS_IN = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
_FIRST_MONDAY = 4 * 86400
_RANGE = (-62_000_000_000, 253_000_000_000)  # within the years 1 to 9999
_NUMERIC_DATE = re.compile(
    r"(?P<first>\d{1,4})[/.-](?P<middle>\d{1,2})[/.-](?P<last>\d{1,4})"
    r"(?:[ T,]+(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:\.\d+)?)? ?(?P<half>[AP]M)?)?",
    re.I,
)
_NAMED_MONTH = re.compile(r"(\w{3}, )?\d\d? \w+ \d{4} \d\d?:\d\d(:\d\d)?( GMT| UTC| [+-]\d{4})?")


class NeedsOption(Invalid):
    """A value that is fine, but can't be read until the user says how. It is never skipped."""


class Clock(NamedTuple):
    """How times are read and bucketed."""

    seconds: int
    unit: str | None
    format: str | None


def duration_seconds(text: str, flag: str) -> int:
    duration = re.fullmatch(r"([1-9][0-9]{0,8})? ?(s|m|min|h|d|w)", str(text).strip())
    if duration is None:
        raise InputError(f"{flag} is {quote(text)}. Pass a whole number and s, m, h, d or w, such as 15m.")
    return int(duration[1] or 1) * _SECONDS_IN[duration[2]]


def duration_text(seconds: int) -> str:
    unit = next(unit for unit in "wdhms" if seconds % _SECONDS_IN[unit] == 0)
    return f"{seconds // _SECONDS_IN[unit]}{unit}"


def make_clock(time: str | None, every: str | None, unit: str | None, time_format: str | None) -> Clock:
    if (time is None) != (every is None):
        raise InputError("Slices in time need both --time and --every, as in --time timestamp --every 1h.")
    if unit is not None and unit not in UNITS:
        raise InputError(f"--time-unit is {quote(unit)}. Pass one of {', '.join(UNITS)}.")
    return Clock(1 if every is None else duration_seconds(every, "--every"), unit, time_format)


def all_ticks(array: Any, clock: Clock, per_second: int = 1) -> Array | None:
    """Seconds, or parts of them, since 1970, if Arrow can read the whole column at once."""
    if array is None or array.null_count or not len(array):
        return None
    found = _own_ticks(array, clock)
    if found is None:
        return None
    ticks, unit = found
    if not _RANGE[0] < ticks.min() // unit <= ticks.max() // unit < _RANGE[1]:
        return None
    return ticks // (unit // per_second) if unit >= per_second else ticks * (per_second // unit)


def _own_ticks(array: Any, clock: Clock) -> tuple[Array, int] | None:
    """The column in its own unit, and how many of those make a second."""
    pa = sys.modules["pyarrow"]
    if pa.types.is_timestamp(array.type):
        return numbers_of(array, np.int64), UNITS[array.type.unit]
    is_text = array.type in (pa.string(), pa.large_string())
    is_number = clock.unit and pa.types.is_integer(array.type)
    if clock.format is not None or not (is_text or is_number):
        return None
    if is_text and clock.unit and (string_buffers(array)[0] | 32 == ord("x")).any():  # Arrow reads 0x10 as 16
        return None
    # Nanoseconds take any fraction of a second, but only the years from 1678 to 2261.
    times = [pa.timestamp(unit, zone) for unit in ("ns", "us") for zone in ("UTC", None)]
    targets = [pa.int64()] if clock.unit else times
    for target in targets:
        with suppress(pa.ArrowInvalid):
            array[:1].cast(target)  # a cast that fails is slow to say so for a whole column
            return numbers_of(array.cast(target), np.int64), UNITS[clock.unit or target.unit]
    return None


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
        time = _since_1970(time) // dt.timedelta(seconds=1 / per_second)
    if not _RANGE[0] < time // per_second < _RANGE[1]:
        return Invalid(value, "which lies beyond the year 9999. Check --time-unit")
    return time


def _since_1970(time: dt.date) -> dt.timedelta:
    """A time without a zone is in UTC."""
    moment = time if isinstance(time, dt.datetime) else dt.datetime.combine(time, dt.time())
    if not moment.tzinfo:
        moment = moment.replace(tzinfo=dt.UTC)
    return moment - _EPOCH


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
        if parts := _NUMERIC_DATE.fullmatch(text):
            return _numeric_date(parts)
        if not _NAMED_MONTH.fullmatch(text):
            raise
    import email.utils  # rarely needed, and slow to import

    return email.utils.parsedate_to_datetime(text)


def _numeric_date(parts: re.Match[str]) -> dt.datetime | str:
    first, middle, last = (int(parts[name]) for name in ("first", "middle", "last"))
    hour, minute, second = (int(parts[name] or 0) for name in ("hour", "minute", "second"))
    if parts["half"]:
        hour = hour % 12 + (12 if parts["half"].upper() == "PM" else 0)
    if len(parts["first"]) == 4:
        return dt.datetime(first, middle, last, hour, minute, second)
    month, day = sorted([first, middle])
    if len(parts["last"]) != 4 or (month != day and day <= 12):
        return "in which day and month could stand either way. Pass --time-format, such as '%d/%m/%Y %H:%M'"
    return dt.datetime(last, month, day, hour, minute, second)
