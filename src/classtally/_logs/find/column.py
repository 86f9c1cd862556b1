"""One searched column while it is read: its distinct values, or once those are many numbers, their distribution.

Every limit is on all the rows so far, so what becomes of a column doesn't depend on their order.
"""

import re
import threading
from collections.abc import Hashable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from classtally._analysis.search.edges import Sketch
from classtally._inputs.arrays import Array
from classtally._logs.find.cells import Value, ValueReader, distinct_values, some_rows
from classtally._logs.readers.records import RawColumn

MOST_VALUES = 2**16
VALUE_BYTES = 512  # what a distinct value takes, with its text
NO_CODE = -1
_MOST_POSITIONS = 2**12  # distinct numbers or times that are told apart
_LONGEST_MEAN_TEXT = 128
_BATCH = 2**10
_ID = re.compile(r"(?i:(.*[ ._-])?(id|uid|uuid|guid|key)|idx|index|row)|.*[a-z](Id|ID)")


class Cells(NamedTuple):
    """Some rows of a column. A row has a code, or else NO_CODE and a position."""

    codes: Array | None
    positions: Array | None = None


class Column:
    """Any thread may call `encode`."""

    def __init__(self, name: str, reader: ValueReader, most_values: int = MOST_VALUES, *, is_cut: bool = False) -> None:
        self.name = name
        self.reader = reader
        self.is_named_like_ids = bool(_ID.fullmatch(name)) and not is_cut
        self.values: list[Value] = []  # by code
        self.rows: Array = np.zeros(0)  # likewise
        self.kinds: set[str] = set()  # of the values that have a position
        self.sketch: Sketch | None = None  # of the positions that have no code
        self.problem: str | None = None  # why it has been given up
        self._most_values = most_values
        self._codes: dict[Hashable, int] = {}
        self._positioned = 0
        self._text_size = 0
        self._value_of = lru_cache(2 * _MOST_POSITIONS, typed=True)(reader.one)
        self._lock = threading.Lock()

    def encode(self, column: RawColumn, size: int, counts: Array | None) -> Cells:
        if self.problem is not None:
            return Cells(None)
        if self.sketch is None:
            return self._encode_each(column, counts, may_give_up=True) or self.encode(column, size, counts)
        positions = self.reader.positions(column, size, min(self.kinds))
        is_read = np.isfinite(positions)
        if is_read.all():
            self.sketch.add(positions, counts)
            return Cells(None, positions)
        self.sketch.add(positions[is_read], None if counts is None else counts[is_read])
        rest = np.flatnonzero(~is_read)
        others = self._encode_each(some_rows(column, rest), None if counts is None else counts[rest])
        if others is None:
            return Cells(None)
        assert others.codes is not None
        codes = np.full(size, NO_CODE, others.codes.dtype)
        codes[rest] = others.codes
        positions = positions.copy()
        positions[rest] = np.nan if others.positions is None else others.positions
        return Cells(codes, positions)

    def _encode_each(self, column: RawColumn, counts: Array | None, *, may_give_up: bool = False) -> Cells | None:
        """None if the column is given up; or with `may_give_up`, if it turns out to be worth reading at once."""
        own_codes, raw = distinct_values(column)
        assert raw is not None
        rows = np.bincount(own_codes, counts, len(raw))
        used = np.flatnonzero(rows)
        codes = np.full(len(raw), NO_CODE)
        positions = np.full(len(raw), np.nan)
        for start in range(0, len(used), _BATCH):
            batch = used[start : start + _BATCH]
            values = self._read([raw[code] for code in batch.tolist()])
            with self._lock:
                codes[batch] = list(map(self._code_of, values))
            positions[batch] = [value.position for value in values]
            if self.problem is not None or (may_give_up and self.sketch is not None):
                return None

        has_code = codes != NO_CODE
        with self._lock:
            self.rows = np.pad(self.rows, (0, len(self.values) - len(self.rows)))
            np.add.at(self.rows, codes[has_code], rows[has_code])
        narrow = codes.astype(np.min_scalar_type(-1 - max(0, codes.max()))).take(own_codes)
        uncoded = used[~has_code[used]]
        if self.sketch is None or not len(uncoded):
            return Cells(narrow)
        self.sketch.add(positions[uncoded], rows[uncoded])
        return Cells(narrow, positions.take(own_codes))

    def _read(self, raw: Sequence[Any]) -> list[Value]:
        try:
            return list(map(self._value_of, raw))
        except TypeError:  # a list can't be remembered
            return list(map(self.reader.one, raw))

    def _code_of(self, value: Value) -> int:
        if value.kind == "list":
            self.problem = "lists"
        elif value.kind != "text" and not self.is_named_like_ids:
            self.kinds.add(value.kind)
            if self.sketch is not None:
                return NO_CODE
        code = self._codes.setdefault(value.key, len(self.values))
        if code == len(self.values):
            self._add(value)
        elif value.kind == "text":  # such as 1,0 beside 1, which equals it but has no order
            self.values[code] = value
        return code

    def _add(self, value: Value) -> None:
        self.values.append(value)
        self._positioned += value.kind != "text" and not self.is_named_like_ids
        self._text_size += len(value.key) if isinstance(value.key, str) else 0
        if self._positioned > _MOST_POSITIONS and self.sketch is None:
            self.sketch = Sketch()
        texts = len(self.values) - self._positioned
        if texts > self._most_values or self._text_size > _LONGEST_MEAN_TEXT * self._most_values:
            self.problem = self.problem or self.sort_of_values()

    def sort_of_values(self) -> str:
        """For a column with too many of them."""
        with_spaces = sum(isinstance(value.key, str) and " " in value.key for value in self.values)
        return "free text" if 2 * with_spaces > len(self.values) else "ids"
