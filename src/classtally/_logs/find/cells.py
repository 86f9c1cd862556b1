"""What the values of a searched column are. Each is judged alone, and as `--where` would judge it."""

import math
from collections.abc import Hashable
from decimal import Context, Decimal
from typing import Any, NamedTuple

import numpy as np

from classtally._inputs.arrays import Array
from classtally._inputs.arrow import nulls_of, numbers_of
from classtally._inputs.coded import Coded
from classtally._logs.readers.records import RawColumn, Values
from classtally._logs.readers.text import Tokens
from classtally._logs.values.blanks import with_blanks_filled
from classtally._logs.values.filters import comparable
from classtally._logs.values.numbers import NUMBER, plain_numbers
from classtally._logs.values.spelling import Spelling, as_text
from classtally._logs.values.times import UNITS, Clock, all_ticks, ticks_of
from classtally._support.labels import Invalid

UNNAMEABLE = ("unnameable",)  # the key of whatever equals nothing, such as a text that is too long for a label


class Value(NamedTuple):
    key: Hashable  # the same for values that `--where` takes as equal; None for a missing one
    kind: str = "text"  # or "number", "time" or "list"
    position: float = math.nan  # a number, or microseconds since 1970


class ValueReader(NamedTuple):
    spelling: Spelling
    clock: Clock
    holds_times: bool  # so a number is a time

    def one(self, value: Any) -> Value:
        if isinstance(value, list | tuple | dict):
            return Value(UNNAMEABLE, "list")
        key = comparable(value, self.spelling)
        if key is None:
            return Value(None)
        if isinstance(key, Invalid):
            return Value(UNNAMEABLE)
        text = str(as_text(value))
        if NUMBER.fullmatch(text) and not self.holds_times:
            return Value(key, "number", float(text)) if math.isfinite(float(text)) else Value(key)
        may_be_time = self.holds_times or any(map(str.isdecimal, text[:6]))
        ticks = ticks_of(value, self.clock, UNITS["us"]) if may_be_time else None
        return Value(key, "time", float(ticks)) if isinstance(ticks, int) else Value(key)

    def positions(self, column: RawColumn, size: int, kind: str) -> Array:
        """Those of one kind that Arrow can read at once. The other rows have NaN, and are left to `one`."""
        array, unread = with_blanks_filled(column.arrow())
        found = self._all(array, kind)
        if found is None and array is not None and str(array.type) in ("string", "large_string"):
            array, is_word = with_blanks_filled(_without_words(array))
            unread = is_word if unread is None or is_word is None else unread | is_word
            found = self._all(array, kind) if is_word is not None else None
        if found is None:
            return np.full(size, np.nan)
        return found if unread is None else np.where(unread, np.nan, found)

    def _all(self, array: Any, kind: str) -> Array | None:
        found = plain_numbers(array) if kind == "number" else all_ticks(array, self.clock, UNITS["us"])
        return None if found is None else found.astype(np.float64, copy=False)


def _without_words(array: Any) -> Any:
    """With nulls for NA, null and the like, a few of which must not send every number through Python."""
    import pyarrow.compute as pc  # which is slow to import

    return pc.if_else(pc.match_substring_regex(array, "^[-+.]?[0-9]"), array, None)


def spelled(key: Hashable) -> str:
    """A value that has this key."""
    if isinstance(key, Decimal):
        return f"{key.normalize(Context(prec=4096)):f}" if abs(key.adjusted()) < 30 else str(key)
    if isinstance(key, tuple) and key != UNNAMEABLE:
        return spelled_time(key[1])
    return "" if key is None else str(key)


def spelled_time(microseconds: float) -> str:
    """In UTC, and no more exactly than it needs."""
    moment = np.datetime64(int(microseconds), "us")
    unit = next(unit for unit in ("D", "m", "s", "ms", "us") if moment.astype(f"M8[{unit}]") == moment)
    return str(moment.astype(f"M8[{unit}]")) + ("" if unit == "D" else "Z")


def some_rows(column: RawColumn, rows: slice | Array) -> RawColumn:
    """Still unparsed."""
    if isinstance(column, Tokens):
        starts, ends = (np.ascontiguousarray(bounds[rows]) for bounds in (column.starts, column.ends))
        return column._replace(starts=starts, ends=ends)
    if isinstance(column, Values):
        return Values(Coded(column.distinct.codes[rows], column.distinct.values))
    from classtally._logs.readers.arrow import ArrowColumn  # which needs pyarrow

    array = column.arrow()
    return ArrowColumn(array[rows] if isinstance(rows, slice) else array.take(_as_arrow(rows)))


def _as_arrow(rows: Array) -> Any:
    import pyarrow as pa

    return pa.Array.from_buffers(pa.int64(), len(rows), [None, pa.py_buffer(rows.astype(np.int64))])


def distinct_values(column: RawColumn) -> Coded:
    """`coded`, with a list of values that is no longer than the rows."""
    kind = str(getattr(getattr(column, "array", None), "type", ""))
    if kind.startswith(("timestamp", "date", "time", "duration", "decimal")):  # these would become an object a row
        from classtally._logs.readers.arrow import ArrowColumn

        encoded = column.arrow().dictionary_encode()
        codes, values = ArrowColumn(encoded.dictionary).coded()
        nulls = nulls_of(encoded.indices)
        indexes = numbers_of(encoded.indices)
        indexes = indexes if nulls is None else np.where(nulls, len(codes), indexes)
        return Coded(np.append(codes, len(values or ()))[indexes], [*(values or ()), None])
    coded = column.coded()
    return coded if coded.values is not None and len(coded.values) <= len(coded.codes) else Coded(*coded.used())
