"""Times in a log, turned into the starts of their buckets in UTC."""

import datetime as dt
import email.utils
import re
from typing import Any

import numpy as np
import pyarrow as pa

from classtally._inputs.arrays import Array
from classtally._inputs.coded import Coded
from classtally._logs.plan import UNITS, Clock
from classtally._logs.spelling import is_blank
from classtally._support.labels import Invalid

_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
_FIRST_MONDAY = 4 * 86400
_RANGE = (-62_000_000_000, 253_000_000_000)  # within the years 1 to 9999
_NUMERIC_DATE = re.compile(
    r"(\d{1,4})[/.-](\d{1,2})[/.-](\d{1,4})(?:[ T,]+(\d{1,2}):(\d\d)(?::(\d\d)(?:\.\d+)?)? ?([AP]M)?)?", re.I
)
_NAMED_MONTH = re.compile(r"(\w{3}, )?\d\d? \w+ \d{4} \d\d?:\d\d(:\d\d)?( GMT| UTC| [+-]\d{4})?")


class NeedsOption(Invalid):
    """A time that is fine, but can't be read until the user says how. It is never skipped."""


def whole_seconds(array: Any, clock: Clock) -> Array | None:
    """Seconds since 1970, if Arrow can read the whole column at once."""
    if not isinstance(array, pa.Array | pa.ChunkedArray) or array.null_count or not len(array):
        return None
    kind, seconds = array.type, None
    if pa.types.is_timestamp(kind):
        seconds = array.cast(pa.int64()).to_numpy() // UNITS[kind.unit]
    elif clock.format is None and (pa.types.is_integer(kind) or kind in (pa.string(), pa.large_string())):
        targets = [pa.int64()] if clock.unit else [pa.timestamp("us", "UTC"), pa.timestamp("us")]
        for target in targets if clock.unit or not pa.types.is_integer(kind) else []:
            try:
                array[:1].cast(target)  # a cast that fails is slow to say so for a whole column
                seconds = array.cast(target).cast(pa.int64()).to_numpy() // UNITS[clock.unit or "us"]
                break
            except pa.ArrowInvalid:
                continue
    return seconds if seconds is not None and _RANGE[0] < seconds.min() and seconds.max() < _RANGE[1] else None


def bucket_keys(seconds: Array, clock: Clock) -> Coded:
    offset = _FIRST_MONDAY if clock.seconds % (7 * 86400) == 0 else 0
    codes, buckets = Coded((seconds - offset) // clock.seconds).used()
    starts = (np.array(buckets, np.int64) * clock.seconds + offset).astype("datetime64[s]")
    return Coded(codes, np.datetime_as_string(starts, timezone="UTC").tolist())


def seconds_of(value: Any, clock: Clock) -> int | Invalid | None:
    """Seconds since 1970 for one value, or None if there is none."""
    if is_blank(value):
        return None
    try:
        time = value if isinstance(value, dt.date) else _parse(str(value).strip(), clock)
    except (ValueError, OverflowError):
        if clock.format:
            return Invalid(value, f"which doesn't fit --time-format {clock.format!r}")
        return Invalid(value, "which is not an ISO 8601 time. Pass --time-format, such as '%d %b %Y %H:%M'")
    if isinstance(time, str):
        return NeedsOption(value, time)
    if isinstance(time, dt.date):
        moment = time if isinstance(time, dt.datetime) else dt.datetime.combine(time, dt.time())
        time = ((moment if moment.tzinfo else moment.replace(tzinfo=dt.UTC)) - _EPOCH) // dt.timedelta(seconds=1)
    return (
        time if _RANGE[0] < time < _RANGE[1] else Invalid(value, "which lies beyond the year 9999. Check --time-unit")
    )


def _parse(text: str, clock: Clock) -> dt.datetime | int | str:
    """The time, or what the user must add."""
    if clock.format:
        return dt.datetime.strptime(text, clock.format)
    if epoch := re.fullmatch(r"(-?\d+)([.,]\d*)?|\d\.\d+e\+\d+", text):
        if clock.unit is None:
            return f"a number. Pass --time-unit with one of {', '.join(UNITS)}, or --time-format"
        return (int(epoch[1]) if epoch[1] else int(float(text))) // UNITS[clock.unit]
    try:
        return dt.datetime.fromisoformat(re.sub(r" ?(UTC|GMT|Z)$", "Z", text.upper()))
    except ValueError:
        if (parts := _NUMERIC_DATE.fullmatch(text)) is None:
            if not _NAMED_MONTH.fullmatch(text):
                raise
            return email.utils.parsedate_to_datetime(text)
    first, second, third, hour, minute, whole = (int(part or 0) for part in parts.groups()[:6])
    if parts[7]:
        hour = hour % 12 + 12 * (parts[7].upper() == "PM")
    if len(parts[1]) == 4:
        return dt.datetime(first, second, third, hour, minute, whole)
    if len(parts[3]) != 4 or (first != second and max(first, second) <= 12):
        return "in which day and month could stand either way. Pass --time-format, such as '%d/%m/%Y %H:%M'"
    return dt.datetime(third, min(first, second), max(first, second), hour, minute, whole)
