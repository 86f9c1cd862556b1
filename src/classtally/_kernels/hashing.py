"""Numbering the distinct byte strings of a column."""

from typing import Any

from numba import types

from classtally._kernels.objects import I64, helper, i64, instruction, item_address, u64
from classtally._kernels.records import STRING_FIELDS, Bytes, Int32s, Int64s

_HEAD, _TAIL, _SIZE, _CODE = range(STRING_FIELDS)  # the size is the length + 1, or 0 if the entry is vacant
_ODD_1, _ODD_2 = u64(0x9E3779B97F4A7C15), u64(0xD6E8FEB86659FD93)


@instruction
def word(_: Any, data: Any, position: Any) -> Any:
    """The eight bytes from `data[position]` on, at any alignment."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        address = item_address(context, builder, arguments[0], arguments[1], I64(8))
        return builder.load(builder.bitcast(address, I64.as_pointer()), align=1)

    return types.int64(data, types.int64), emit


@helper
def _ends(data: Any, start: int, length: int) -> tuple[int, int]:
    """The first and last eight bytes, which with the length identify a string of up to 16."""
    short = min(length, 8)  # no branch on the length, which would be mispredicted
    mask = ~(-1 << 4 * short << 4 * short)
    return word(data, start) & mask, word(data, start + length - short) & mask


@helper
def _home(table: Any, head: int, tail: int) -> int:
    """The first entry to try. More mixing would cost more than the collisions that it saves."""
    return i64(((u64(head) * _ODD_1 + u64(tail) * _ODD_2) >> u64(32)) * u64(len(table)) >> u64(32)) & -STRING_FIELDS


@helper
def _differs(table: Any, entry: int, head: int, tail: int, length: int) -> int:
    return (table[entry + _HEAD] ^ head) | (table[entry + _TAIL] ^ tail) | (table[entry + _SIZE] ^ (length + 1))


@helper
def _number_short(data: Any, offsets: Any, table: Any, codes: Any, first: int) -> int:
    """Number rows up to the first string that is long or new. Alone in a loop, they take half the time."""
    for row in range(first, len(codes)):
        start, length = offsets[row], offsets[row + 1] - offsets[row]
        if u64(length) > u64(16) or start + 8 > len(data):
            return row
        head, tail = _ends(data, start, length)
        entry = _home(table, head, tail)
        while _differs(table, entry, head, tail, length):
            if not table[entry + _SIZE]:
                return row
            entry = (entry + STRING_FIELDS) & (len(table) - 1)
        codes[row] = table[entry + _CODE]
    return len(codes)


@helper
def _number(data: Any, offsets: Any, table: Any, codes: Any, first_rows: Any) -> int:
    distinct = row = 0
    while row < len(codes):
        start, length, head, tail = offsets[row], offsets[row + 1] - offsets[row], 0, 0
        if start + 8 <= len(data):
            head, tail = _ends(data, start, length)
        else:  # a whole word would reach past the buffer
            for i in range(length):
                head = tail = head | i64(data[start + i]) << 8 * i
        mixed, middle = u64(head), 8
        while middle + 8 < length:
            mixed, middle = (mixed ^ (mixed >> u64(32))) * _ODD_1 + u64(word(data, start + middle)), middle + 8
        entry = _home(table, i64(mixed), tail)
        while table[entry + _SIZE]:
            if not _differs(table, entry, head, tail, length):
                other, middle = offsets[first_rows[table[entry + _CODE]]], 8
                while middle + 8 < length and word(data, start + middle) == word(data, other + middle):
                    middle += 8
                if middle + 8 >= length:
                    break
            entry = (entry + STRING_FIELDS) & (len(table) - 1)
        if not table[entry + _SIZE]:
            if 8 * STRING_FIELDS * distinct >= len(table):
                return -1
            table[entry + _HEAD], table[entry + _TAIL] = head, tail
            table[entry + _SIZE], table[entry + _CODE] = length + 1, distinct
            first_rows[distinct], distinct = row, distinct + 1
        codes[row] = table[entry + _CODE]
        row = _number_short(data, offsets, table, codes, row + 1)
    return distinct


def number_strings(
    data: Bytes, offsets: Int32s, wide_offsets: Int64s, table: Int64s, codes: Int32s, first_rows: Int32s
) -> int:
    """Fill `codes` through an open-addressing table. Returns their number, or -1 if the table got an eighth full."""
    if len(offsets):
        return _number(data, offsets, table, codes, first_rows)
    return _number(data, wide_offsets, table, codes, first_rows)
