"""What a label is: an integer or a string, whatever type it arrived as."""

import numbers
import re
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from classtally._support.errors import BadValueError, InputError, LabelTypeClashError, Position, quote

Label = int | str
GroupKey = tuple[Label | None, ...]

MAX_LABEL_BYTES = 4096
INT64_MIN = -(2**63)
INT64_MAX = 2**63 - 1
# How padding and the like are spelled among tags.
FILLER = re.compile(r"<.*>|\[.*\]|__.*__|0|-\d+|o|(?i:pad|padding|ign|ignore|none|nan|null)")

_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]*")
_MAX_INTEGER = 10**4000  # its digits stay within MAX_LABEL_BYTES


@dataclass(frozen=True, eq=False)
class Invalid:
    """A value that is no label. It becomes an error only if a counted row holds it."""

    value: object
    reason: str
    remedy: str = ""
    kind: str = "invalid"

    def error(self, argument: str, position: Position | None = None, *, is_member: bool = False) -> BadValueError:
        return BadValueError(argument, position, self.value, self.kind, self.reason, self.remedy, is_member)


def _missing(value: object) -> Invalid:
    return Invalid(value, "which is a missing value", "Fill it in, or drop such rows with mask=", "missing")


def _too_long(value: object) -> Invalid:
    return Invalid(value, "which is longer than the 4 KiB a label may take", "Check the column", "too long")


def to_label(value: Any) -> Label | Invalid:
    """The label that `value` stands for, or why it is none."""
    if isinstance(value, Invalid):
        return value
    if getattr(value, "ndim", None) == 0 and hasattr(value, "item"):
        if getattr(value.dtype, "kind", "") in ("m", "M"):
            return Invalid(value, "which is a time", "Turn times into strings or integers first")
        value = value.item()
    if isinstance(value, bytes):
        try:
            value = value.decode()
        except UnicodeDecodeError:
            return Invalid(value, "which is not UTF-8 text", "Decode the labels first")
    if isinstance(value, str):
        if len(value.encode(errors="surrogatepass")) > MAX_LABEL_BYTES:
            return _too_long(value)
        return str.__str__(value)  # a plain str, also for enums and other subclasses
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return _missing(value)
    if isinstance(value, numbers.Real | Decimal):
        return _number_to_label(value)
    return Invalid(value, "but labels are integers or strings", "Convert it to one of those")


def _number_to_label(value: Any) -> int | Invalid:
    if value != value:
        return _missing(value)
    if abs(value) == float("inf") or value != int(value):
        return Invalid(value, "which is not a whole number", "For scores, use update_proba or update_logits")
    if abs(int(value)) >= _MAX_INTEGER:
        return _too_long(value)
    return int(value)


def to_labels(values: Sequence[Any]) -> list[Label | Invalid]:
    """`to_label` for each value, skipping the calls if all are short strings or all ordinary integers."""
    kinds = set(map(type, values))
    if kinds == {str} and max(map(len, values)) <= MAX_LABEL_BYTES // 4:
        return list(values)
    if kinds == {int} and max(map(abs, values)) < _MAX_INTEGER:
        return list(values)
    return list(map(to_label, values))


def as_label(value: object, where: str) -> Label:
    """The label that an argument stands for."""
    label = to_label(value)
    if isinstance(label, Invalid):
        if label.kind == "missing":
            raise InputError(f"{where} is {quote(value)}. Pass an integer or a string.")
        raise label.error(where)
    return label


def as_labels(values: Any, where: str) -> list[Label]:
    """The labels in an argument that may also be a single label."""
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        return [as_label(values, where)]
    listed = values.tolist() if hasattr(values, "tolist") and getattr(values, "ndim", 0) == 1 else list(values)
    labels: list[Any] = to_labels(listed)
    if Invalid in set(map(type, labels)):
        return [as_label(value, f"{where}[{position}]") for position, value in enumerate(listed)]
    return labels


def other_type(label: Label, *among: Container[object]) -> Label | None:
    """The label with the same spelling and the other type (`1` and `"1"`), if it is present."""
    other: Label
    if isinstance(label, int):
        other = str(label)
    elif _PLAIN_INTEGER.fullmatch(label):
        other = int(label)
    else:
        return None
    return other if any(other in container for container in among) else None


def type_clash(label: Label, other: Label) -> LabelTypeClashError:
    reason = f"meets the label {quote(other)}: one is an integer and the other a string"
    return LabelTypeClashError("", None, label, "type clash", reason, "Convert the labels to one type")


def sort_key(key: Label | GroupKey | None) -> tuple[Any, ...]:
    """Integers first, then strings, then the missing key; tuples part by part."""
    if isinstance(key, tuple):
        return tuple(map(sort_key, key))
    return (2, 0) if key is None else (isinstance(key, str), key)
