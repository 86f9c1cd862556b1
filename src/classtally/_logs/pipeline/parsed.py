"""A column's distinct values, each parsed once. A bad one is flagged, so that its rows can be skipped or named."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from classtally._inputs.arrays import Array
from classtally._inputs.coded import CheckedLabels, Coded
from classtally._logs.options.wanted import plain_name
from classtally._logs.pipeline.labels import REMEMBERED, Outside
from classtally._logs.values.spelling import is_blank
from classtally._support.labels import Invalid

_ROOM_AROUND_A_NAME = 64  # for quotes and spaces
_PLAIN = frozenset({int, float, str})  # what no blank or bad value is parsed to


class ParsedValues:
    """What each distinct value of a column means. While the column brings the same list, only its new end is parsed."""

    def __init__(
        self,
        parse: Callable[[Any], Any],
        header_names: Sequence[str] = (),
        no_answer: Any = None,
        *,
        remembers: bool = True,
    ) -> None:
        """A missing value is bad, unless `no_answer` stands in for it. That stands in for one that is too long, too."""
        self._parse = parse
        self._remembered = lru_cache(REMEMBERED, typed=True)(parse) if remembers else parse
        self._header_names = {name: number for number, name in enumerate(dict.fromkeys(header_names), 1)}
        self._no_answer = no_answer
        self._begin(())

    def _begin(self, raw: Sequence[Any]) -> None:
        self.raw = raw
        self.values = CheckedLabels()
        self.bad: list[int] = []
        self.blank: list[int] = []
        self.missing: list[int] = []
        self.outside: dict[int, str] = {}  # the answers that name no class
        self.names: dict[int, int] = {}  # the values that could stand in a header, each with a number for that name

    def of_all(self, column: Coded) -> Coded:
        """The column, with each of its values parsed."""
        codes, values = column.used() if column.values is None or isinstance(column.values, np.ndarray) else column
        self.extend(values or ())
        return Coded(codes, self.values)

    def of_used(self, column: Coded) -> tuple[Array, list[Any]]:
        """Likewise, for a column of so many distinct values that only those in these rows are worth parsing."""
        codes, values = column.used()
        self.extend(values)
        return codes, self.values

    def extend(self, raw: Sequence[Any]) -> None:
        if raw is not self.raw:
            self._begin(raw)
        first = len(self.values)
        if first == len(raw):
            return
        new = raw[first:]
        try:
            parsed = list(map(self._remembered, new))
        except TypeError:  # a list can't be remembered
            parsed = list(map(self._parse, new))
        self.values += parsed
        if not set(map(type, parsed)) <= _PLAIN:
            self._flag_from(first)
        if self._header_names:
            self._find_names(new, first)

    def _flag_from(self, first: int) -> None:
        for code, value in enumerate(self.values[first:], first):
            if type(value) in _PLAIN:
                continue
            if is_blank(self.raw[code]):
                self.blank.append(code)
            if not isinstance(value, Invalid):
                continue
            is_missing = value.kind == "missing" or (value.kind == "too long" and self._no_answer is not None)
            if is_missing:
                self.missing.append(code)
            if isinstance(value, Outside):
                self.outside[code] = value.text
            if is_missing and self._no_answer is not None:
                self.values[code] = self._no_answer
            else:
                self.bad.append(code)

    def _find_names(self, new: Sequence[Any], first: int) -> None:
        longest = max(map(len, self._header_names)) + _ROOM_AROUND_A_NAME
        for code, value in enumerate(new, first):
            may_be_name = isinstance(value, str) and len(value) <= longest
            number = self._header_names.get(plain_name(value)) if may_be_name else None
            if number is not None:
                self.names[code] = number


class Field(NamedTuple):
    """`data` holds stand-ins in the rows that are bad."""

    data: Any
    codes: Array | None = None  # with `parsed`, unless the column was read at once and all is well
    parsed: ParsedValues | None = None

    def bad(self) -> Array | None:
        return self.rows_with(self.parsed.bad) if self.parsed else None

    def blank(self) -> Array | None:
        return self.rows_with(self.parsed.blank) if self.parsed else None

    def missing(self) -> Array | None:
        return self.rows_with(self.parsed.missing) if self.parsed else None

    def rows_with(self, codes: Sequence[int], marks: Any = True) -> Array | None:
        """For each row, the mark of its code or else zero. None if no row has one of the codes."""
        if not codes or self.parsed is None or self.codes is None:
            return None
        flags = np.zeros(len(self.parsed.values), np.asarray(marks).dtype)
        flags[codes] = marks
        rows = flags.take(self.codes)
        return rows if rows.any() else None

    def value(self, row: int) -> Any:
        assert self.parsed is not None
        assert self.codes is not None
        return self.parsed.values[self.codes[row]]
