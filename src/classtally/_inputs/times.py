"""Times as seconds since 1970."""

import datetime
from typing import Any

import numpy as np

from classtally._inputs.arrays import Array, Shape, as_array, as_numbers, position_of
from classtally._inputs.row_options import for_each_row
from classtally._support.labels import Invalid

_LATEST = 1e11  # the year 5138, or a date of today in milliseconds


def as_seconds(value: Any, name: str, shape: Shape) -> Array:
    """A flat array from one time, or from one for each row, image or sentence. Times without a zone are UTC."""
    times = as_array(value, name)
    if np.ma.isMaskedArray(times):  # the caller drops its masked rows
        times = np.where(np.ma.getmaskarray(times), np.zeros((), times.dtype), np.asarray(times))
    if times.ndim:
        for_each_row(times, name, shape)
    if times.dtype.kind == "M":
        seconds = (times - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    elif times.dtype.kind == "O":
        seconds = as_numbers(np.array([_timestamp(time) for time in times.flat], object), name)[0]
    else:
        seconds = as_numbers(times, name)[0]
    seconds = np.reshape(seconds, -1).astype(np.float64)
    if not (valid := np.abs(seconds) < _LATEST).all():
        place = int(valid.argmin())
        time = times.flat[place].item() if times.dtype.kind in "iuf" else times.flat[place]
        invalid = Invalid(time, "", "Pass seconds since 1970, not milliseconds, or datetimes")
        raise invalid.error(name, position_of(place, times.shape) if times.ndim else None)
    return for_each_row(seconds.reshape(times.shape), name, shape).reshape(-1) if times.ndim else seconds


def _timestamp(time: Any) -> Any:
    if not isinstance(time, datetime.datetime):
        return time
    if time != time:  # pandas' NaT
        return None
    return (time if time.tzinfo else time.replace(tzinfo=datetime.UTC)).timestamp()
