"""Numbering distinct byte strings, through an open-addressing table."""

from typing import Any

from classtally._kernels.records import STRING_FIELDS, Bytes, Int32s, Int64s, Strings
from classtally._kernels.runtime.language import i64, inlined, kernel, part, subroutine, u64
from classtally._kernels.runtime.vectors import word

_HEAD, _TAIL, _SIZE, _CODE = range(STRING_FIELDS)  # the size is the length + 1, or 0 if the entry is vacant
_ODD_1 = u64(0x9E3779B97F4A7C15)
_ODD_2 = u64(0xD6E8FEB86659FD93)


@inlined
def _ends(data: Any, start: int, length: int) -> tuple[int, int]:
    """The first and last eight bytes, which with the length identify a string of up to 16."""
    short = min(length, 8)  # no branch on the length, which would be mispredicted
    mask = ~(-1 << 4 * short << 4 * short)
    return word(data, start) & mask, word(data, start + length - short) & mask


@inlined
def _home(table: Any, head: int, tail: int) -> int:
    """The first entry to try. More mixing would cost more than the collisions that it saves."""
    return i64(((u64(head) * _ODD_1 + u64(tail) * _ODD_2) >> u64(32)) * u64(len(table)) >> u64(32)) & -STRING_FIELDS


@inlined
def _differs(table: Any, entry: int, head: int, tail: int, length: int) -> int:
    return (table[entry + _HEAD] ^ head) | (table[entry + _TAIL] ^ tail) | (table[entry + _SIZE] ^ (length + 1))


@inlined
def _entry_of_short(table: Any, head: int, tail: int, length: int) -> int:
    entry = _home(table, head, tail)
    while _differs(table, entry, head, tail, length) and table[entry + _SIZE]:
        entry = (entry + STRING_FIELDS) & (len(table) - 1)
    return entry


@subroutine
def _entry_of_long(table: Any, text: Any, offsets: Any, data: Any, start: int, length: int) -> int:
    head = word(data, start)
    tail = word(data, start + length - 8)
    mixed = u64(head)
    middle = 8
    while middle + 8 < length:
        mixed = (mixed ^ (mixed >> u64(32))) * _ODD_1 + u64(word(data, start + middle))
        middle = middle + 8
    entry = _home(table, i64(mixed), tail)
    while table[entry + _SIZE]:
        if not _differs(table, entry, head, tail, length):
            other = offsets[table[entry + _CODE]]
            middle = 8
            while middle + 8 < length and word(data, start + middle) == word(text, other + middle):
                middle += 8
            if middle + 8 >= length:
                break
        entry = (entry + STRING_FIELDS) & (len(table) - 1)
    return entry


@subroutine
def entries_of(strings: Strings) -> Any:
    return part(strings.table, 0, len(strings.table) - 1)


@inlined
def code_of(table: Any, text: Any, offsets: Any, data: Any, start: int, length: int) -> int:
    """The code of a known string, or -1. `data` goes on for eight bytes from `start`."""
    if length > 16:
        entry = _entry_of_long(table, text, offsets, data, start, length)
    else:
        head, tail = _ends(data, start, length)
        entry = _entry_of_short(table, head, tail, length)
    return table[entry + _CODE] if table[entry + _SIZE] else -1


@subroutine
def _number_known(strings: Strings, data: Any, starts: Any, ends: Any, codes: Any, first: int) -> int:
    """Number rows up to the first that is new. Alone in a loop, they take half the time."""
    table = entries_of(strings)
    text = strings.text
    offsets = strings.offsets
    for row in range(first, len(codes)):
        start = starts[row]
        length = ends[row] - starts[row]
        code = code_of(table, text, offsets, data, start, length) if start + 8 <= len(data) else -1
        if code < 0:
            return row
        codes[row] = code
    return len(codes)


@subroutine
def _number(strings: Strings, data: Any, starts: Any, ends: Any, codes: Any, row: int) -> int:
    table = entries_of(strings)
    text = strings.text
    offsets = strings.offsets
    words = strings.table
    while True:
        row = _number_known(strings, data, starts, ends, codes, row)
        if row == len(codes):
            break
        start = starts[row]
        length = ends[row] - starts[row]
        head = 0
        tail = 0
        if start + 8 <= len(data):
            head, tail = _ends(data, start, length)
        else:  # a whole word would reach past the buffer
            for i in range(length):
                head = tail = head | i64(data[start + i]) << 8 * i
        if length > 16:
            entry = _entry_of_long(table, text, offsets, data, start, length)
        else:
            entry = _entry_of_short(table, head, tail, length)
        if not table[entry + _SIZE]:
            code = words[len(table)]
            used = offsets[code]  # read once, or the copy would go a byte at a time
            if code + 1 == len(offsets) or used + length > len(text):
                break
            for i in range(length):
                text[used + i] = data[start + i]
            table[entry + _HEAD] = head
            table[entry + _TAIL] = tail
            table[entry + _SIZE] = length + 1
            table[entry + _CODE] = code
            offsets[code + 1] = used + length
            words[len(table)] = code + 1
        codes[row] = table[entry + _CODE]
        row += 1
    return row


@kernel
def number_strings(
    strings: Strings,
    data: Bytes,
    starts: Int32s,
    ends: Int32s,
    wide_starts: Int64s,
    wide_ends: Int64s,
    codes: Int32s,
    first: int,
) -> int:
    """Fill `codes` from the row `first` on, adding new strings. Returns the row for which there was no room."""
    if len(starts):
        return _number(strings, data, starts, ends, codes, first)
    return _number(strings, data, wide_starts, wide_ends, codes, first)
