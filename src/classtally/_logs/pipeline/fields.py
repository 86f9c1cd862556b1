"""One column of some records, judged for its role. A bad value is flagged, so that it can be skipped or named."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from classtally._inputs.arrays import Array
from classtally._inputs.coded import Coded, Judged
from classtally._logs.readers.header import USUAL_NAMES, Wanted, plain_name
from classtally._logs.readers.reading import Reading
from classtally._logs.readers.records import Column, Records
from classtally._logs.values import numbers
from classtally._logs.values.spelling import BLANK, is_blank
from classtally._logs.values.times import all_ticks, bucket_keys, ticks_of
from classtally._state.settings import NO_ANSWER
from classtally._support.errors import quote
from classtally._support.labels import Invalid, Label
from classtally._tasks.tags import Tag, tag_of

_REMEMBERED = 2**16


class Verdicts:
    """What each distinct value of a column means. While the column brings the same list, only its new end is judged."""

    def __init__(self, judge: Callable[[Any], Any], names: Sequence[str], no_answer: Any = None) -> None:
        """A missing value is bad, unless `no_answer` stands in for it."""
        self._no_answer = no_answer
        self._judge, self._remembered = judge, lru_cache(_REMEMBERED, typed=True)(judge)
        self._names = {name: number for number, name in enumerate(dict.fromkeys(names), 1)}
        self._begin(())

    def _begin(self, raw: Sequence[Any]) -> None:
        self.raw, self.values = raw, Judged()
        self.bad: list[int] = []
        self.blank: list[int] = []
        self.missing: list[int] = []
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
        if not set(map(type, judged)) <= {int, float, str}:
            missing = [
                code for code, value in enumerate(judged) if isinstance(value, Invalid) and value.kind == "missing"
            ]
            for code in missing if self._no_answer is not None else ():
                judged[code] = self._no_answer
            self.missing += [first + code for code in missing]
            self.bad += [code for code, value in enumerate(judged, first) if isinstance(value, Invalid)]
            self.blank += [code for code, value in enumerate(new, first) if is_blank(value)]
        self.values += judged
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

    def missing(self) -> Array | None:
        return self.rows_with(self.verdicts.missing) if self.verdicts else None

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

    def __init__(self, reading: Reading, wanted: Wanted, records: Records) -> None:
        options, role = reading.options, wanted.role
        self._options, self._notes, self._role, self._width = options, reading.notes, role, reading.score_width
        self._settings = settings = options.settings
        self._ignored = {options.spelling.label(label): label for label in settings.ignore}
        self._filter = next((each for each in options.filters if each.column == wanted.name), None)
        self._is_absent = reading.wanted.index(wanted) in records.header.absent
        self._is_side = bool(options.on)
        self._tag = lru_cache(_REMEMBERED, typed=True)(self._judge_tag)
        judge: Callable[[Any], Any] = (
            self._label if settings.task.has_one_label else self._tags if settings.spans else self._label_set
        )
        if role == "score" and self._width:
            judge = partial(numbers.probabilities, width=self._width)
        elif role in numbers.LIMITS:
            judge = partial(numbers.number, role=role, separator=records.separator)
        elif role == "time":
            judge = partial(ticks_of, clock=options.clock)
        elif role in ("by", "cluster"):
            judge = self._key
        elif role == "where" and self._filter:
            judge = self._filter.passes
        elif role == "key":
            judge = self._present
        names = [*map(plain_name, records.header.columns), *USUAL_NAMES["true"], *USUAL_NAMES["pred"]]
        names = [plain_name(records.header.names[0])] if options.on else names
        has_header = records.separator is not None and records.reread and not options.no_header
        is_miss = role == "pred" and options.unanswered == "miss"
        self._verdicts = Verdicts(
            judge,
            list(filter(None, names)) if has_header and role in ("true", "pred", "score") else (),
            (NO_ANSWER if settings.task.has_one_label else ()) if is_miss else None,
        )

    def read(self, column: Column, records: Records) -> Field:
        if self._is_absent and self._is_side:  # the other side has it
            return Field(np.ones(records.size, bool))
        if self._role == "score" and self._width:
            return self._probabilities(column, self._width)
        if self._role in numbers.LIMITS:
            return self._numbers(column, records)
        if self._role == "time":
            return self._times(column)
        if self._role == "where":
            return self._passing(column)
        if self._role == "key":
            return self._keys(column)
        raw, settings, options = column.coded(), self._settings, self._options
        is_checked = settings.labels is not None or not settings.task.has_one_label or options.renames
        if raw.values is None and not (is_checked and self._role in ("true", "pred")) and not options.literal:
            return Field(raw)
        judged = self._judged(raw)
        return Field(judged, judged.codes, self._verdicts)

    def _judged(self, raw: Coded) -> Coded:
        codes, values = raw.used() if raw.values is None or isinstance(raw.values, np.ndarray) else raw
        self._verdicts.extend(values or ())
        return Coded(codes, self._verdicts.values)

    def _renamed(self, label: Label | Invalid) -> Label | Invalid:
        if isinstance(label, Invalid) or label not in self._options.renames:
            return label
        self._notes.used.add("map")
        new = self._options.renames[label]
        return Invalid(label, "which --map makes a missing value", kind="missing") if new is None else new

    def _label(self, value: Any) -> Label | Invalid:
        options, settings = self._options, self._settings
        label = self._renamed(options.spelling.label(value))
        if isinstance(label, Invalid):
            return label
        if label in self._ignored:
            return self._ignored[label]
        if options.positive is not None:
            return int(label == options.positive)
        if settings.axis is None or label in settings.axis:
            return label
        if not options.score:
            return Invalid(value, "which is not among the declared labels")
        if isinstance(settings.labels, range) and label in ("false", "true"):
            return int(label == "true")
        if self._width and self._width > 2:
            remedy = "Give each label the number of its score with --map, as in --map cat=0"
            return Invalid(value, f"but the scores are for the labels 0 to {self._width - 1}", remedy, "other kind")
        return Invalid(
            value, "but scores are for the label 1 against 0", "Name the positive label with --pos-label", "other kind"
        )

    def _label_set(self, value: Any) -> tuple[Label, ...] | Invalid:
        found, settings = self._options.spelling.label_set(value), self._settings
        if isinstance(found, Invalid):
            return found
        labels: Any = tuple(label for label in map(self._renamed, found) if not isinstance(label, Invalid))
        is_known = settings.axis is None or all(label in settings.axis or label in settings.ignore for label in labels)
        return labels if is_known else Invalid(value, "which holds a label that is not declared")

    def _tags(self, value: Any) -> tuple[Label, ...] | Invalid:
        if is_blank(value):
            return Invalid(value, BLANK, kind="missing")
        if (members := self._options.spelling.sequence(value)) is None or any(
            isinstance(tag, list | dict) for tag in members
        ):
            return Invalid(value, "which is not a list of tags")
        tags: Any = tuple(map(self._tag, members))
        for place in (place for place, tag in enumerate(tags) if isinstance(tag, Invalid)):
            fault = tags[place]
            return Invalid(
                value, f"whose tag {place + 1} is {quote(fault.value)}, {fault.reason}", fault.remedy, "other kind"
            )
        return tags

    def _judge_tag(self, value: Any) -> Label | Invalid:
        label = self._renamed(self._options.spelling._replace(ignore_case=False).label(value))
        if self._options.ignore_case and isinstance(label, str):
            label = label.upper()
        if label in self._ignored or isinstance(tag := tag_of(label, self._settings), Tag):
            return label
        if isinstance(label, int) and self._settings.tags is None:
            remedy = (
                "To drop padding, pass --ignore=-100" if label == -100 else "Name the tags with --map, as in --map 0=O"
            )
            return Invalid(label, tag.reason, remedy)
        return tag

    def _present(self, is_there: bool) -> int | Invalid:
        return 1 if is_there else Invalid(None, "and a row without a key can't be joined")

    def _keys(self, column: Column) -> Field:
        from classtally._logs.pipeline.keys import read_keys  # which needs pyarrow

        keys, keyless = read_keys(column)
        if keyless is None:
            return Field(keys)
        self._verdicts.extend([True, None])
        return Field(keys, keyless.view(np.uint8), self._verdicts)

    def _passing(self, column: Column) -> Field:
        """A bad value passes, so that it is an error unless another condition fails."""
        assert self._filter is not None
        if (passing := self._filter.all_passing(column)) is not None:
            return Field(passing)
        codes, verdicts = self._judged(column.coded())
        return Field(np.array(list(map(bool, verdicts or ()))).take(codes), codes, self._verdicts)

    def _probabilities(self, column: Column, width: int) -> Field:
        if (matrix := numbers.all_probabilities(column, width)) is not None:
            return Field(matrix)
        codes, rows = self._judged(Coded(*column.coded().used()))
        matrix = np.array([(0.0,) * width if isinstance(row, Invalid) else row for row in rows or ()])
        return Field(matrix[codes], codes, self._verdicts)

    def _key(self, value: Any) -> Label | Invalid | None:
        return None if is_blank(value) else self._options.spelling.label(value)

    def _times(self, column: Column) -> Field:
        clock = self._options.clock
        self._notes.used.update(["times as text"] * (not _holds_times(column)))
        if (seconds := all_ticks(column.arrow(), clock)) is not None:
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
        values = [1 if isinstance(value, Invalid) else value for value in judged]  # left out, it is still a row
        return Field(np.array(values, np.int64 if self._role == "count" else float)[codes], codes, self._verdicts)


def _holds_times(column: Column) -> bool:
    return str(getattr(getattr(column, "array", None), "type", "")).startswith(("timestamp", "date"))
