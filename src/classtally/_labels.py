"""What a label is: an integer or a string, whatever type it arrived as."""

import numbers
import re
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from classtally._errors import InputError, TwinError

Label = int | str
GroupKey = tuple[Label | None, ...]

MAX_LABEL_BYTES = 4096
INT64_MIN, INT64_MAX = -(2**63), 2**63 - 1
MISSING = "which is a missing value. Fill it in, or drop such rows with mask="

_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]*")
_MAX_INTEGER = 10**4000  # its digits stay within MAX_LABEL_BYTES


@dataclass(frozen=True, eq=False)
class Invalid:
    """A value that is no label. It becomes an error only if a counted row holds it."""

    value: object
    reason: str

    def error(self, where: str) -> InputError:
        return InputError(f"{where} is {quote(self.value)}, {self.reason}.")


def quote(value: object) -> str:
    """A short spelling of `value` that is safe in a message."""
    if isinstance(value, int) and abs(value) >= _MAX_INTEGER:
        return f"an integer of {value.bit_length()} bits"
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."


def quote_some(values: Iterable[object], limit: int = 8) -> str:
    """The first few of `values`, quoted."""
    listed = list(values)
    more = f" and {len(listed) - limit:,} more" if len(listed) > limit else ""
    return ", ".join(map(quote, listed[:limit])) + more


def judge(value: Any) -> Label | Invalid:
    """The label that `value` stands for, or why it is none."""
    if getattr(value, "ndim", None) == 0 and hasattr(value, "item"):
        if getattr(value.dtype, "kind", "") in ("m", "M"):
            return Invalid(value, "which is a time. Turn times into strings or integers first")
        value = value.item()
    if isinstance(value, bytes):
        try:
            value = value.decode()
        except UnicodeDecodeError:
            return Invalid(value, "which is not UTF-8 text. Decode the labels first")
    if isinstance(value, str):
        if len(value.encode(errors="surrogatepass")) > MAX_LABEL_BYTES:
            return Invalid(value, "which is longer than the 4 KiB a label may take. Check the column")
        return str.__str__(value)  # a plain str, also for enums and other subclasses
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return Invalid(value, MISSING)
    if isinstance(value, numbers.Real | Decimal):
        return _judge_number(value)
    return Invalid(value, "but labels are integers or strings. Convert it to one of those")


def _judge_number(value: Any) -> int | Invalid:
    if value != value:
        return Invalid(value, MISSING)
    if abs(value) == float("inf") or value != int(value):
        return Invalid(value, "which is not a whole number. For scores, use update_proba or update_logits")
    if abs(int(value)) >= _MAX_INTEGER:
        return Invalid(value, "which is longer than the 4 KiB a label may take. Check the column")
    return int(value)


def judge_all(values: Sequence[Any]) -> list[Label | Invalid]:
    """`judge` for each value, skipping the calls if all are short strings or all ordinary integers."""
    kinds = set(map(type, values))
    if kinds == {str} and max(map(len, values)) <= MAX_LABEL_BYTES // 4:
        return list(values)
    if kinds == {int} and max(map(abs, values)) < _MAX_INTEGER:
        return list(values)
    return list(map(judge, values))


def as_label(value: object, where: str) -> Label:
    """The label that an argument stands for."""
    label = judge(value)
    if isinstance(label, Invalid):
        if label.reason == MISSING:
            raise InputError(f"{where} is {quote(value)}. Pass an integer or a string.")
        raise label.error(where)
    return label


def as_labels(values: Any, where: str) -> list[Label]:
    """The labels in an argument that may also be a single label."""
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        return [as_label(values, where)]
    listed = values.tolist() if hasattr(values, "tolist") and getattr(values, "ndim", 0) == 1 else list(values)
    labels: list[Any] = judge_all(listed)
    if Invalid in set(map(type, labels)):
        return [as_label(value, f"{where}[{position}]") for position, value in enumerate(listed)]
    return labels


def find_twin(label: Label, *among: Container[object]) -> Label | None:
    """The label with the same spelling and the other type (`1` and `"1"`), if it is present."""
    twin: Label
    if isinstance(label, int):
        twin = str(label)
    elif _PLAIN_INTEGER.fullmatch(label):
        twin = int(label)
    else:
        return None
    return twin if any(twin in container for container in among) else None


def twin_error(label: Label, twin: Label) -> TwinError:
    error = TwinError(
        f"The label {quote(label)} meets the label {quote(twin)}: one is an integer and the other a string. "
        "Convert the labels to one type."
    )
    error.label = label
    return error


def sort_key(key: Label | GroupKey | None) -> tuple[Any, ...]:
    """Integers first, then strings, then the missing key; tuples part by part."""
    if isinstance(key, tuple):
        return tuple(map(sort_key, key))
    return (2, 0) if key is None else (isinstance(key, str), key)
