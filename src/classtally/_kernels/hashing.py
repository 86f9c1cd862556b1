"""Numbering the distinct byte strings of a column."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from classtally._kernels.compiling import Array, helper, i64, kernel, u64

_HEAD, _TAIL, _LENGTH, _CODE = range(4)
_ODD_1, _ODD_2 = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xD6E8FEB86659FD93)


def factorize(data: Array, offsets: Array) -> tuple[Array, Array]:
    """Codes for the strings `data[offsets[i]:offsets[i + 1]]`, and the first row that holds each code."""
    rows = len(offsets) - 1
    codes, first_rows = np.empty(rows, np.int32), np.empty(rows, np.int32)
    bits = min(11, rows.bit_length() + 3)
    while True:
        distinct = _number(data, offsets, np.zeros((1 << bits, 4), np.uint64), 64 - bits, codes, first_rows)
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
def _ends(data: Array, start: int, length: int) -> tuple[Any, Any]:
    """The first and last eight bytes, which with the length identify a string of up to 16."""
    if start + 8 > len(data):
        head = u64(0)
        for i in range(length):
            head |= u64(data[start + i]) << u64(8 * i)
        return head, head
    # No branch on the length, which would be mispredicted. Two shifts, as one by 64 is undefined.
    half = u64(4 * min(length, 8))
    mask = ((u64(1) << half) << half) - u64(1)
    return _word(data, start) & mask, _word(data, start + max(length - 8, 0)) & mask


@kernel("table", "codes", "first_rows")
def _number(data: Array, offsets: Array, table: Array, shift: int, codes: Array, first_rows: Array) -> int:
    """Fill `codes` through an open-addressing table. Returns their number, or -1 if it got an eighth full."""
    distinct = 0
    for row in range(len(codes)):
        start = i64(offsets[row])
        length = i64(offsets[u64(row + 1)]) - start
        head, tail = _ends(data, start, length)
        mixed = head * _ODD_1 + u64(length)
        middle = 8
        while middle < length - 8:  # a `range` would be vectorised, at a cost to every short string
            mixed = (mixed ^ (mixed >> u64(32)) ^ _word(data, start + middle)) * _ODD_1
            middle += 8
        slot = ((mixed ^ (mixed >> u64(32))) + tail) * _ODD_2 >> u64(shift)
        while True:
            code = i64(table[slot, _CODE]) - 1
            if code < 0:
                if 8 * distinct >= len(table):
                    return -1
                code, distinct = distinct, distinct + 1
                first_rows[code] = row
                table[slot, _HEAD], table[slot, _TAIL] = head, tail
                table[slot, _LENGTH], table[slot, _CODE] = length, distinct
                break
            differs = (table[slot, _HEAD] ^ head) | (table[slot, _TAIL] ^ tail) | (table[slot, _LENGTH] ^ u64(length))
            middle = 8
            while middle < length - 8 and differs == 0:
                differs = _word(data, start + middle) ^ _word(data, offsets[first_rows[code]] + middle)
                middle += 8
            if differs == 0:
                break
            slot = (slot + u64(1)) & u64(len(table) - 1)
        codes[row] = code
    return distinct
