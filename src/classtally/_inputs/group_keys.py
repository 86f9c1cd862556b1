"""What the key of a slice is: a label, None, or the text of a date, a period or a range."""

import datetime
from collections.abc import Sequence
from typing import Any

import numpy as np

from classtally._support.labels import Invalid, Label, to_labels


def key_parts(values: Sequence[Any]) -> list[Label | Invalid | None]:
    return [_key_part(label) if isinstance(label, Invalid) else label for label in to_labels(values)]


def _key_part(invalid: Invalid) -> str | Invalid | None:
    value = invalid.value
    if invalid.kind == "missing":
        return None  # rows without a key are a slice worth seeing
    if isinstance(value, str):
        return invalid
    if isinstance(value, datetime.date | np.datetime64):
        return _date_text(value)
    if isinstance(value, np.timedelta64):
        return None if np.isnat(value) else str(value.astype("m8[us]").item())
    if isinstance(value, datetime.timedelta):
        return str(datetime.timedelta(value.days, value.seconds, value.microseconds))  # pandas' own reads otherwise
    if isinstance(value, datetime.time) or type(value).__name__ in ("Interval", "Period"):
        return str(value)
    return Invalid(value, "but group keys are integers or strings", "Round it, or convert it to text")


def _date_text(value: Any) -> str | None:
    """The same for every container: ISO 8601 in UTC, with only as many parts as it needs."""
    if hasattr(value, "to_datetime64"):  # pandas', which may have nanoseconds
        value = value.to_datetime64()
    elif getattr(value, "tzinfo", None):
        value = value.astimezone(datetime.UTC).replace(tzinfo=None)
    moment = np.datetime64(value)
    return None if np.isnat(moment) else str(np.datetime_as_string(moment, "auto"))
