"""One column of some records, judged for its role. A bad value is flagged, so that it can be skipped or named."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from classtally._inputs.arrays import Array
from classtally._inputs.coded import Coded, Judged, factorize_objects
from classtally._inputs.indicators import LabelSets
from classtally._logs import numbers
from classtally._logs.columns import USUAL_NAMES, Role, plain_name
from classtally._logs.reading import Reading
from classtally._logs.records import Column, Records
from classtally._logs.spelling import is_blank
from classtally._logs.times import all_seconds, bucket_keys, seconds_of
from classtally._support.errors import quote
from classtally._support.labels import Invalid, Label

_REMEMBERED = 2**16


class Verdicts:
    """What each distinct value of a column means. While the column brings the same list, only its new end is judged."""

    def __init__(self, judge: Callable[[Any], Any], names: Sequence[str]) -> None:
        self._judge, self._remembered = judge, lru_cache(_REMEMBERED, typed=True)(judge)
        self._names = {name: number for number, name in enumerate(dict.fromkeys(names), 1)}
        self._begin(())

    def _begin(self, raw: Sequence[Any]) -> None:
        self.raw, self.values = raw, Judged()
        self.bad: list[int] = []
        self.blank: list[int] = []
        self.names: dict[int, int] = {}  # the values that could stand in a header, each with a number for that name

    def extend(self, raw: Sequence[Any]) -> None:
        if raw is not self.raw:
            self._begin(raw)
        if (first := len(self.values)) == len(raw):
            return
        new = raw[first:]
        try:
            judged = list(map(self._remembered, new))
        except TypeError:  # a list can't be remembered
            judged = list(map(self._judge, new))
        self.values += judged
        if not set(map(type, judged)) <= {int, float, str}:
            self.bad += [code for code, value in enumerate(judged, first) if isinstance(value, Invalid)]
            self.blank += [code for code, value in enumerate(new, first) if is_blank(value)]
        for code, value in enumerate(new if self._names else (), first):
            if isinstance(value, str) and (name := self._names.get(plain_name(value))):
                self.names[code] = name


class Field(NamedTuple):
    """`data` holds stand-ins in the rows that are bad."""

    data: Any
    codes: Array | None = None  # with `verdicts`, unless the column was read at once and all is well
    verdicts: Verdicts | None = None

    def bad(self) -> Array | None:
        return self.rows_with(self.verdicts.bad) if self.verdicts else None

    def blank(self) -> Array | None:
        return self.rows_with(self.verdicts.blank) if self.verdicts else None

    def rows_with(self, codes: Sequence[int], marks: Any = True) -> Array | None:
        if not codes or self.verdicts is None or self.codes is None:
            return None
        flags = np.zeros(len(self.verdicts.values), np.asarray(marks).dtype)
        flags[codes] = marks
        return rows if (rows := flags.take(self.codes)).any() else None

    def value(self, row: int) -> Any:
        assert self.verdicts is not None
        assert self.codes is not None
        return self.verdicts.values[self.codes[row]]


class FieldReader:
    """Reads one wanted column of many records, on one thread."""

    def __init__(self, reading: Reading, role: Role, records: Records) -> None:
        self._options, self._notes, self._role = reading.options, reading.notes, role
        self._settings = settings = reading.options.settings
        self._ignored = {reading.options.spelling.label(label): label for label in settings.ignore}
        judge: Callable[[Any], Any] = self._label if settings.task.has_one_label else self._label_set
        if role in numbers.LIMITS:
            judge = partial(numbers.number, role=role, separator=records.separator)
        elif role == "time":
            judge = partial(seconds_of, clock=reading.options.clock)
        elif role == "by":
            judge = self._key
        names = [*map(plain_name, records.header.columns), *USUAL_NAMES["true"], *USUAL_NAMES["pred"]]
        may_meet_header = records.separator is not None and records.reread and role in ("true", "pred", "score")
        self._verdicts = Verdicts(judge, list(filter(None, names)) if may_meet_header else ())

    def read(self, column: Column, records: Records) -> Field:
        if self._role in numbers.LIMITS:
            return self._numbers(column, records)
        if self._role == "time":
            return self._times(column)
        raw, settings = column.coded(), self._settings
        is_set = self._role != "by" and not settings.task.has_one_label
        is_checked = is_set or (self._role != "by" and settings.labels is not None)
        if raw.values is None and not is_checked and not self._options.literal:
            return Field(raw)
        judged = self._judged(raw)
        return Field(_label_sets(*judged.used()) if is_set else judged, judged.codes, self._verdicts)

    def _judged(self, raw: Coded) -> Coded:
        codes, values = raw.used() if raw.values is None else raw
        self._verdicts.extend(values or ())
        return Coded(codes, self._verdicts.values)

    def _label(self, value: Any) -> Label | Invalid:
        options, settings = self._options, self._settings
        label = options.spelling.label(value)
        if isinstance(label, Invalid):
            return label
        if label in self._ignored:
            return self._ignored[label]
        if options.positive is not None:
            return int(label == options.positive)
        reason = "which is not among the declared labels"
        if options.score:
            if isinstance(settings.labels, range) and label in ("false", "true"):
                return int(label == "true")
            reason = "but scores are for the label 1 against 0. Name the positive label with --pos-label"
        return Invalid(value, reason) if settings.axis is not None and label not in settings.axis else label

    def _label_set(self, value: Any) -> tuple[Label, ...] | Invalid:
        labels, settings = self._options.spelling.label_set(value), self._settings
        if isinstance(labels, Invalid) or settings.axis is None:
            return labels
        is_known = all(label in settings.axis or label in settings.ignore for label in labels)
        return labels if is_known else Invalid(value, "which holds a label that is not declared")

    def _key(self, value: Any) -> Label | Invalid | None:
        return None if is_blank(value) else self._options.spelling.label(value)

    def _times(self, column: Column) -> Field:
        clock = self._options.clock
        assert clock is not None
        if (seconds := all_seconds(column.arrow(), clock)) is not None:
            return Field(bucket_keys(seconds, clock))
        codes, times = self._judged(Coded(*column.coded().used()))
        assert times is not None
        buckets, keys = bucket_keys(np.array([time if isinstance(time, int) else 0 for time in times]), clock)
        assert keys is not None
        values = [keys[bucket] if isinstance(time, int) else time for time, bucket in zip(times, buckets, strict=True)]
        return Field(Coded(codes, values), codes, self._verdicts)

    def _numbers(self, column: Column, records: Records) -> Field:
        notes, source, is_weight = self._notes, records.source, self._role == "weight"
        if (parsed := numbers.all_numbers(array := column.arrow(), self._role)) is not None:
            if (
                is_weight
                and source not in notes.maybe_thousands
                and (row := numbers.first_thousands(array)) is not None
            ):
                notes.maybe_thousands[source] = f"{records.place(row)}: The weight is {quote(array[row].as_py())}"
            return Field(parsed)
        codes, judged = self._judged(Coded(*column.coded().used()))
        assert judged is not None
        for code, raw in enumerate(self._verdicts.raw if is_weight else ()):
            if source not in notes.maybe_thousands and numbers.may_mark_thousands(raw):
                place = records.place(int((codes == code).argmax()))
                notes.maybe_thousands[source] = f"{place}: The weight is {quote(raw)}"
            elif numbers.has_decimal_comma(raw) and not isinstance(judged[code], Invalid):
                notes.decimal_commas.setdefault(source, f"another is {quote(raw)}")
        values = [0 if isinstance(value, Invalid) else value for value in judged]
        return Field(np.array(values, np.int64 if self._role == "count" else float)[codes], codes, self._verdicts)


def _label_sets(codes: Array, cells: list[Any]) -> LabelSets:
    sets = [() if isinstance(labels, Invalid) else labels for labels in cells]
    members = factorize_objects([label for labels in sets for label in labels])
    sizes = np.array(list(map(len, sets)), np.int64)
    starts, offsets = np.cumsum(sizes) - sizes, np.append(0, np.cumsum(sizes[codes]))
    positions = np.repeat(starts[codes] - offsets[:-1], sizes[codes]) + np.arange(offsets[-1])
    return LabelSets(offsets, members.take(positions))
