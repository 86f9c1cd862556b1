"""Numbering the distinct byte strings of a column."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from classtally._kernels.compiling import Array, helper, i64, kernel, u64

_HEAD, _TAIL, _SIZE, _CODE, _ENTRY = np.arange(5, dtype=np.uint64)  # the size is the length + 1, or 0 if vacant
_MASKS = np.array([256**length - 1 for length in range(9)], np.uint64)
_ODD_1, _ODD_2 = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xD6E8FEB86659FD93)


def factorize(data: Array, offsets: Array) -> tuple[Array, Array]:
    """Codes for the strings `data[offsets[i]:offsets[i + 1]]`, and the first row that holds each code."""
    rows = len(offsets) - 1
    codes, first_rows = np.empty(rows, np.int32), np.empty(rows, np.int32)
    bits = min(11, rows.bit_length() + 3)
    while True:
        distinct = _number(data, offsets, np.zeros(int(_ENTRY) << bits, np.uint64), 64 - bits, codes, first_rows)
        if distinct >= 0:
            return codes, first_rows[:distinct]
        bits += 3


@intrinsic  # type: ignore[untyped-decorator]
def _word(_context: Any, data: Any, position: Any) -> Any:
    """The eight bytes from `data[position]` on, at any alignment."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(first, [arguments[1]]), ir.IntType(64).as_pointer())
        return builder.load(address, align=1)

    return types.uint64(data, position), generate


@helper
def _ends(data: Array, start: Any, length: Any) -> tuple[Any, Any]:
    """The first and last eight bytes, which with the length identify a string of up to 16."""
    short = min(length, u64(8))  # no branch on the length, which would be mispredicted
    return _word(data, start) & _MASKS[short], _word(data, start + length - short) & _MASKS[short]


@helper
def _home(head: Any, tail: Any, shift: int) -> Any:
    """The first slot to try. More mixing would cost more than the collisions that it saves."""
    return _ENTRY * ((head * _ODD_1 + tail * _ODD_2) >> u64(shift))


@helper
def _next(table: Array, slot: Any) -> Any:
    return (slot + _ENTRY) & u64(len(table) - 1)


@helper
def _differs(table: Array, slot: Any, head: Any, tail: Any, length: Any) -> Any:
    return (table[slot + _HEAD] ^ head) | (table[slot + _TAIL] ^ tail) | (table[slot + _SIZE] ^ (length + u64(1)))


@helper
def _number_short(data: Array, offsets: Array, table: Array, shift: int, codes: Array, first: int) -> int:
    """Number rows up to the first string that is long or new. Alone in a loop, they take half the time."""
    for row in range(u64(first), u64(len(codes))):
        start = u64(offsets[row])
        length = u64(offsets[row + u64(1)]) - start
        if length > u64(16) or start + u64(8) > u64(len(data)):
            return i64(row)
        head, tail = _ends(data, start, length)
        slot = _home(head, tail, shift)
        while _differs(table, slot, head, tail, length):
            if not table[slot + _SIZE]:
                return i64(row)
            slot = _next(table, slot)
        codes[row] = table[slot + _CODE]
    return len(codes)


@helper
def _same_middle(data: Array, start: Any, other: Any, length: Any) -> bool:
    middle = u64(8)
    while middle + u64(8) < length:
        if _word(data, start + middle) != _word(data, other + middle):
            return False
        middle += u64(8)
    return True


@kernel("table", "codes", "first_rows")
def _number(data: Array, offsets: Array, table: Array, shift: int, codes: Array, first_rows: Array) -> int:
    """Fill `codes` through an open-addressing table. Returns their number, or -1 if it got an eighth full."""
    distinct = row = 0
    while row < len(codes):
        start = u64(offsets[u64(row)])
        length = u64(offsets[u64(row + 1)]) - start
        head = tail = u64(0)
        if start + u64(8) <= u64(len(data)):
            head, tail = _ends(data, start, length)
        else:  # a whole word would reach past the buffer
            for i in range(length):
                head = tail = head | u64(data[start + i]) << u64(8) * i
        mixed, middle = head, u64(8)
        while middle + u64(8) < length:  # a `range` would be vectorised, at a cost to strings of a few words
            mixed = (mixed ^ (mixed >> u64(32))) * _ODD_1 + _word(data, start + middle)
            middle += u64(8)
        slot = _home(mixed, tail, shift)
        while table[slot + _SIZE] and (
            _differs(table, slot, head, tail, length)
            or not _same_middle(data, start, u64(offsets[u64(first_rows[table[slot + _CODE]])]), length)
        ):
            slot = _next(table, slot)
        if not table[slot + _SIZE]:
            if 8 * distinct >= len(table) // i64(_ENTRY):
                return -1
            table[slot + _HEAD], table[slot + _TAIL] = head, tail
            table[slot + _SIZE], table[slot + _CODE] = length + u64(1), distinct
            first_rows[distinct], distinct = row, distinct + 1
        codes[u64(row)] = table[slot + _CODE]
        row = _number_short(data, offsets, table, shift, codes, row + 1)
    return distinct
