"""One column of a block, judged for its role. A bad value is flagged, so that it can be skipped or named."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from classtally._inputs.arrays import Array
from classtally._inputs.arrow import read_arrow
from classtally._inputs.coded import Coded, factorize_objects
from classtally._inputs.indicators import LabelSets
from classtally._logs.plan import Constant, Plan, Role
from classtally._logs.spelling import BLANK, is_blank, number
from classtally._logs.times import bucket_keys, seconds_of, whole_seconds
from classtally._support.labels import INT64_MAX, Invalid, Label

_REMEMBERED = 2**16
_LIMITS = {
    "weight": (np.inf, "a weight, 0 or more"),
    "score": (1, "a probability from 0 to 1"),
    "count": (INT64_MAX, "a whole number, 0 or more"),
}


class Field(NamedTuple):
    """`data` holds stand-ins in the rows that `judged` has an `Invalid` for."""

    data: Any
    judged: Coded | None = None  # None if all is well
    blank: Array | None = None
    raw: Sequence[Any] = ()  # the distinct values as the file spells them

    @property
    def bad(self) -> Array | None:
        if self.judged is None or self.judged.values is None:
            return None
        return np.array([isinstance(value, Invalid) for value in self.judged.values])[self.judged.codes]


@dataclass
class FieldReader:
    """Remembers its verdicts, since every block holds much the same values."""

    plan: Plan

    def __post_init__(self) -> None:
        remembering = lru_cache(_REMEMBERED, typed=True)
        self._judges: dict[str, Callable[[Any], Any]] = {
            "label": remembering(self._label_set if (not self.plan.settings.task.has_one_label) else self._label),
            "by": remembering(self._key),
        }

    def read(self, role: Role, column: Any, size: int, separator: str | None) -> Field:
        if role in _LIMITS:
            return _numbers(role, column, size, separator)
        if role == "time":
            return self._times(column, size)
        raw, settings = _coded(column, size), self.plan.settings
        is_plain = role == "by" or not ((not settings.task.has_one_label) or settings.labels is not None)
        if raw.values is None and is_plain and not self.plan.spelling.literal:
            return Field(raw)
        raw = raw if raw.values is not None else Coded(*raw.used())
        assert raw.values is not None
        judge = self._judges["by" if role == "by" else "label"]
        try:
            values = list(map(judge, raw.values))
        except TypeError:  # a list can't be remembered
            values = list(map(judge.__wrapped__, raw.values))  # type: ignore[attr-defined]
        judged = Coded(raw.codes, values)
        is_clean = Invalid not in set(map(type, values))
        if (not settings.task.has_one_label) and role != "by":
            return Field(_label_sets(judged), None if is_clean else judged, _blank_rows(raw), raw.values)
        return Field(judged, raw=raw.values) if is_clean else Field(judged, judged, _blank_rows(raw), raw.values)

    def _label(self, value: Any) -> Label | Invalid:
        label, plan = self.plan.spelling.label(value), self.plan
        if isinstance(label, Invalid):
            return label
        if plan.settings.ignore is not None and label == plan.spelling.label(plan.settings.ignore):
            return plan.settings.ignore
        if plan.pos_label is not None:
            return int(label == plan.pos_label)
        if plan.wanted[1].role == "score":
            label = {"false": 0, "true": 1}.get(label, label) if isinstance(plan.settings.labels, range) else label  # type: ignore[arg-type]
            remedy = "but scores are for the label 1 against 0. Name the positive label with --pos-label"
        else:
            remedy = "which is not among the declared labels"
        return Invalid(value, remedy) if plan.settings.axis is not None and label not in plan.settings.axis else label

    def _label_set(self, value: Any) -> tuple[Label, ...] | Invalid:
        labels, settings = self.plan.spelling.label_set(value), self.plan.settings
        if isinstance(labels, Invalid) or settings.axis is None:
            return labels
        is_known = all(label in settings.axis or label == settings.ignore for label in labels)
        return labels if is_known else Invalid(value, "which holds a label that is not declared")

    def _key(self, value: Any) -> Label | Invalid | None:
        return None if is_blank(value) else self.plan.spelling.label(value)

    def _times(self, column: Any, size: int) -> Field:
        clock = self.plan.clock
        assert clock is not None
        if (seconds := whole_seconds(column, clock)) is not None:
            return Field(bucket_keys(seconds, clock))
        if isinstance(column, pa.ChunkedArray) and pa.types.is_timestamp(column.type):
            column = column.cast(pa.timestamp("us"), safe=False)  # a datetime holds no nanoseconds
        codes, raw = _coded(column, size).used()
        times = [seconds_of(value, clock) for value in raw]
        buckets, keys = bucket_keys(np.array([time if isinstance(time, int) else 0 for time in times]), clock)
        assert keys is not None
        values = [keys[bucket] if isinstance(time, int) else time for time, bucket in zip(times, buckets, strict=True)]
        return Field(Coded(codes, values), Coded(codes, values))


def _coded(column: Any, size: int) -> Coded:
    if isinstance(column, Constant):
        return Coded(np.zeros(size, np.int32), [column.value])
    if not isinstance(column, list):
        codes, values = read_arrow(column)
        if column.type == pa.float32() and values:  # spelled as a CSV would have it: 0.1, not 0.10000000149
            values = [value if value is None or value % 1 == 0 else float(str(np.float32(value))) for value in values]
        return Coded(codes, values)
    if len(set(map(type, column)) - {str, type(None)}) < 2:
        return factorize_objects(column)
    # To a dict, True is 1 and so is 1.0; here they are spelled differently.
    codes, values = factorize_objects([(type(value), value) for value in column])
    return Coded(codes, [value for _, value in values or ()])


def _blank_rows(raw: Coded) -> Array:
    return np.array([is_blank(value) for value in raw.values or ()], bool)[raw.codes]


def _label_sets(cells: Coded) -> LabelSets:
    sets = [() if isinstance(labels, Invalid) else labels for labels in cells.values or ()]
    members = factorize_objects([label for labels in sets for label in labels])
    sizes = np.array(list(map(len, sets)), np.int64)
    starts, offsets = np.cumsum(sizes) - sizes, np.append(0, np.cumsum(sizes[cells.codes]))
    positions = np.repeat(starts[cells.codes] - offsets[:-1], sizes[cells.codes]) + np.arange(offsets[-1])
    return LabelSets(offsets, members.take(positions))


def _numbers(role: str, column: Any, size: int, separator: str | None) -> Field:
    whole, (highest, wanted) = role == "count", _LIMITS[role]
    if (
        isinstance(column, pa.Array | pa.ChunkedArray)
        and not column.null_count
        and not pa.types.is_temporal(column.type)
    ):
        try:
            column[:1].cast(target := pa.int64() if whole else pa.float64())  # a whole column is slow to fail
            numbers = column.cast(target).to_numpy()
            if np.isfinite(numbers).all() and numbers.min() >= 0 and numbers.max() <= highest:
                return Field(numbers)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            pass
    codes, raw = _coded(column, size).used()
    judged = list(map(partial(number, separator=separator, whole=whole), raw))
    for place, value in enumerate(judged):
        if not isinstance(value, Invalid) and (not 0 <= value <= highest or (whole and value != int(value))):
            judged[place] = Invalid(raw[place], f"which is not {wanted}")
    convert = int if whole else float
    numbers = np.array([convert(0 if isinstance(value, Invalid) else value) for value in judged])
    blank = np.array([isinstance(value, Invalid) and value.reason == BLANK for value in judged])
    return Field(numbers[codes], Coded(codes, judged), blank[codes], raw)
