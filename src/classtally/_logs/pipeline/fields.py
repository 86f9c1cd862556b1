"""A reader for each role that a column may have."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from classtally._inputs.arrays import Array
from classtally._inputs.coded import CheckedLabels, Coded, factorize_objects
from classtally._logs.options.wanted import USUAL_NAMES, Wanted, plain_name
from classtally._logs.pipeline.labels import LabelReader
from classtally._logs.pipeline.parsed import Field, ParsedValues
from classtally._logs.readers.reading import Reading
from classtally._logs.readers.records import RawColumn, Records
from classtally._logs.values import numbers
from classtally._logs.values.blanks import with_blanks_filled
from classtally._logs.values.logits import LongerList, all_logits, logits
from classtally._logs.values.ranks import Rank, all_ranks, rank_of
from classtally._logs.values.spelling import BLANK, as_text, is_blank
from classtally._logs.values.times import all_ticks, bucket_keys, ticks_of
from classtally._state.settings import NO_ANSWER
from classtally._support.errors import quote
from classtally._support.labels import Invalid, Label

_NOT_AN_ANSWER = Invalid(None, BLANK, kind="missing")


class _Filled(NamedTuple):
    """A column for `Filter.all_passing`, with stand-ins for its blanks."""

    column: RawColumn
    array: Any

    def coded(self) -> Coded:
        return self.column.coded()

    def arrow(self) -> Any:
        return self.array


def _with_blanks(data: Any, blank: Array | None, parse: Callable[[Any], Any]) -> Field:
    """For a column that was read at once. A row's code says only whether it is blank."""
    if blank is None:
        return Field(data)
    parsed = ParsedValues(lambda value: parse(None) if value is None else True)
    parsed.extend([True, None])
    return Field(data, blank.view(np.uint8), parsed)


FieldReader = Callable[[RawColumn, Records], Field]  # reads one wanted column of many records, on one thread


def field_reader(reading: Reading, wanted: Wanted, records: Records) -> FieldReader:
    """For records like these."""
    is_absent = reading.wanted.index(wanted) in records.header.absent
    if reading.options.on and is_absent and wanted not in reading.own_columns:  # the other side has it
        return lambda _, records: Field(np.ones(records.size, bool))
    if wanted.is_raw:
        return lambda column, _: Field(column)
    if wanted.role == "score" and reading.score_width:
        return _score_lists(reading, reading.score_width, _header_names(reading, records))
    return _BY_ROLE[wanted.role](reading, wanted, records)


def _header_names(reading: Reading, records: Records) -> list[str]:
    """What a column of labels or scores would hold in a header that is repeated among the rows."""
    if records.separator is None or records.reread is None or reading.options.no_header:
        return []
    if reading.options.on:
        names = [plain_name(records.header.names[0])]
    else:
        names = [*map(plain_name, records.header.columns), *USUAL_NAMES["true"], *USUAL_NAMES["pred"]]
    return [name for name in names if name]


def _coded(parsed: ParsedValues, passes_integers: bool) -> FieldReader:
    def read(column: RawColumn, _: Records) -> Field:
        raw = column.coded()
        if raw.values is None and passes_integers:
            return Field(raw)
        data = parsed.of_all(raw)
        return Field(data, data.codes, parsed)

    return read


def _labels(reading: Reading, wanted: Wanted, records: Records) -> FieldReader:
    options = reading.options
    labels = LabelReader(options, reading.notes, reading.score_width)
    no_answer: Any = None
    if wanted.role == "pred" and options.unanswered == "miss":
        no_answer = NO_ANSWER if options.settings.task.has_one_label else ()
    names = _header_names(reading, records)
    if wanted.role == "pred" and (options.extract or options.classes):
        return _free_text(ParsedValues(labels.for_answers(), names, no_answer, remembers=False))
    return _coded(ParsedValues(labels.for_task(), names, no_answer), labels.passes_integers)


def _free_text(parsed: ParsedValues) -> FieldReader:
    """Every row may hold another text, so none is kept for the next records, and equal answers share a code."""

    def read(column: RawColumn, _: Records) -> Field:
        codes, answers = parsed.of_used(column.coded())
        answers = list(answers)
        for code in parsed.bad:
            answers[code] = _NOT_AN_ANSWER
        distinct = factorize_objects(answers)
        return Field(Coded(distinct.codes[codes], CheckedLabels(distinct.values or ())), codes, parsed)

    return read


def _group_keys(reading: Reading, wanted: Wanted, records: Records) -> FieldReader:
    if wanted.role == "by" and wanted.name in reading.options.cuts:
        return _ranges(reading, wanted, records)
    spelling = reading.options.spelling

    def parse(value: Any) -> Label | Invalid | None:
        return None if is_blank(value) else spelling.label(value)

    return _coded(ParsedValues(parse), passes_integers=not spelling.literal)


def _ranges(reading: Reading, wanted: Wanted, records: Records) -> FieldReader:
    cut = reading.options.cuts[str(wanted.name)]
    keys = CheckedLabels([*cut.keys, None])
    read_numbers = _Numbers(reading, wanted, records)

    def read(column: RawColumn, records: Records) -> Field:
        field = read_numbers(column, records)
        codes = np.where(np.isnan(field.data), len(keys) - 1, cut.codes(field.data))
        return field._replace(data=Coded(codes, keys))

    return read


def _join_keys(reading: Reading, wanted: Wanted, records: Records) -> FieldReader:
    from classtally._logs.pipeline.keys import read_keys  # which needs pyarrow

    # The keys are too many to parse one by one, so a row's code says only whether it lacks its key.
    parsed = ParsedValues(lambda key: 1 if key else Invalid(None, "and a row without a key can't be joined"))
    parsed.extend([True, None])

    def read(column: RawColumn, _: Records) -> Field:
        keys, keyless = read_keys(column, reading.options.spelling.literal, reading.notes.met)
        return Field(keys) if keyless is None else Field(keys, keyless.view(np.uint8), parsed)

    return read


def _ranks(reading: Reading, wanted: Wanted, records: Records) -> FieldReader:
    """An Arrow array, with nulls in the rows that are blank or bad."""
    time_format = reading.options.time_format
    parsed = ParsedValues(partial(rank_of, time_format=time_format))

    def read(column: RawColumn, _: Records) -> Field:
        if not _holds_times(column):
            reading.notes.met.add("times as text")
        whole_column = all_ranks(column.arrow(), time_format)
        if whole_column is not None:
            reading.notes.met.add(whole_column.kind)
            return Field(numbers.arrow_of(whole_column.value))
        codes, ranks = parsed.of_used(column.coded())
        reading.notes.met.update(rank.kind for rank in ranks if isinstance(rank, Rank))
        distinct = np.array([rank.value if isinstance(rank, Rank) else 0 for rank in ranks])
        is_ranked = np.array([isinstance(rank, Rank) for rank in ranks])
        return Field(numbers.arrow_of(distinct[codes], is_ranked[codes]), codes, parsed)

    return read


def _passing(reading: Reading, wanted: Wanted, records: Records) -> FieldReader:
    """A bad value passes, so that it is an error unless another condition fails."""
    conditions = next(each for each in reading.options.filters if each.column == wanted.name)

    def passes(value: Any) -> bool | Invalid:
        named = conditions.named_decimal(value)
        if named is not None:
            reading.notes.spellings.setdefault((conditions.column, named), set()).add(str(as_text(value)))
        return conditions.passes(value)

    parsed = ParsedValues(passes)

    def read(column: RawColumn, _: Records) -> Field:
        is_ranged = conditions.bounds and not (conditions.wanted or conditions.unwanted)
        array, blank = with_blanks_filled(column.arrow() if is_ranged else None)
        passing = conditions.all_passing(_Filled(column, array)) if is_ranged else None
        if passing is not None:
            return _with_blanks(passing if blank is None else passing & ~blank, blank, conditions.passes)
        codes = parsed.of_all(column.coded()).codes
        return Field(np.array(list(map(bool, parsed.values))).take(codes), codes, parsed)

    return read


def _score_lists(reading: Reading, width: int, header_names: Sequence[str]) -> FieldReader:
    are_logits = bool(reading.options.logits)
    parse_one = logits if are_logits else numbers.probabilities
    parse_all = all_logits if are_logits else numbers.all_probabilities
    parsed = ParsedValues(partial(parse_one, width=width), header_names)
    has_threshold = width <= 2 or not reading.options.settings.task.has_one_label

    def read(column: RawColumn, _: Records) -> Field:
        matrix = parse_all(column, width, has_threshold)
        if matrix is not None:
            return Field(matrix)
        codes, rows = parsed.of_used(column.coded())
        reading.notes.longer_lists.update(row.length for row in rows if isinstance(row, LongerList))
        distinct = np.array([(0.0,) * width if isinstance(row, Invalid) else row for row in rows])
        return Field(distinct[codes], codes, parsed)

    return read


def _times(reading: Reading, wanted: Wanted, records: Records) -> FieldReader:
    clock = reading.options.clock
    notes = reading.notes
    parsed = ParsedValues(partial(ticks_of, clock=clock))

    def read(column: RawColumn, _: Records) -> Field:
        if not _holds_times(column):
            notes.met.add("times as text")
        array, blank = with_blanks_filled(column.arrow())
        seconds = all_ticks(array, clock)
        if seconds is not None:
            slices = bucket_keys(seconds, clock)
            if blank is not None:
                starts = slices.values or ()
                slices = Coded(np.where(blank, len(starts), slices.codes), [*starts, None])
            return _with_blanks(slices, blank, partial(ticks_of, clock=clock))
        codes, times = parsed.of_used(column.coded())
        buckets, keys = bucket_keys(np.array([time if isinstance(time, int) else 0 for time in times]), clock)
        assert keys is not None
        values = [keys[bucket] if isinstance(time, int) else time for time, bucket in zip(times, buckets, strict=True)]
        return Field(Coded(codes, values), codes, parsed)

    return read


def _holds_times(column: RawColumn) -> bool:
    array = getattr(column, "array", None)
    return array is not None and str(array.type).startswith(("timestamp", "date"))


class _Numbers:
    """Weights, counts, single scores, and the numbers that are cut into ranges."""

    def __init__(self, reading: Reading, wanted: Wanted, records: Records) -> None:
        is_unbounded = wanted.role == "by" or (wanted.role == "score" and reading.options.logits)
        self._role = "number" if is_unbounded else wanted.role
        self._may_be_blank = wanted.role == "by"
        self._noun = {"weight": "weight", "by": "number"}.get(wanted.role)  # of those that may reach the thousands
        self._stand_in = np.nan if self._may_be_blank else 1  # a row that is left out is still one
        self._separator = records.separator
        self._notes = reading.notes
        self._parsed = ParsedValues(self._parse, _header_names(reading, records) if wanted.role == "score" else ())

    def _parse(self, value: Any) -> float | Invalid | None:
        if self._may_be_blank and numbers.is_no_number(value):
            return None
        return numbers.number(value, self._role, self._separator)

    def __call__(self, column: RawColumn, records: Records) -> Field:
        array, blank = with_blanks_filled(column.arrow())
        whole_column = numbers.all_numbers(array, self._role)
        if whole_column is not None:
            if self._noun:
                self._note_thousands(array, records)
            if blank is not None:
                whole_column = np.where(blank, self._stand_in, whole_column)
            return _with_blanks(whole_column, blank, self._parse)
        codes, parsed = self._parsed.of_used(column.coded())
        if self._noun:
            self._note_marks(codes, records)
        values = [self._stand_in if isinstance(value, Invalid | None) else value for value in parsed]
        return Field(np.array(values, np.int64 if self._role == "count" else float)[codes], codes, self._parsed)

    def _note_thousands(self, array: Any, records: Records) -> None:
        noted = self._notes.maybe_thousands
        row = None if records.source in noted else numbers.first_thousands(array)
        if row is not None:
            noted[records.source] = f"{records.location(row)}: The {self._noun} is {quote(array[row].as_py())}"

    def _note_marks(self, codes: Array, records: Records) -> None:
        notes = self._notes
        for code, raw in enumerate(self._parsed.raw):
            if records.source not in notes.maybe_thousands and numbers.may_mark_thousands(raw):
                location = records.location(int((codes == code).argmax()))
                notes.maybe_thousands[records.source] = f"{location}: The {self._noun} is {quote(raw)}"
            elif numbers.has_decimal_comma(raw) and not isinstance(self._parsed.values[code], Invalid):
                notes.decimal_commas.setdefault(records.source, f"another is {quote(raw)}")


_BY_ROLE: dict[str, Callable[[Reading, Wanted, Records], FieldReader]] = {
    "true": _labels,
    "pred": _labels,
    "score": _Numbers,
    "weight": _Numbers,
    "count": _Numbers,
    "time": _times,
    "by": _group_keys,
    "cluster": _group_keys,
    "where": _passing,
    "key": _join_keys,
    "latest": _ranks,
}
