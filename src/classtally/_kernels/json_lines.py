"""Finding the wanted fields of JSON lines. Every line is checked in full, and one that isn't surely valid is left to
the `json` module. Each step takes the place where something starts, and returns the place after it, or `_UNSURE`.
"""

from classtally._kernels.hashing import code_of, entries_of, word
from classtally._kernels.objects import helper, i64, inlined, stack, u8
from classtally._kernels.records import Bytes, Int32s, Int64s, Paths
from classtally._kernels.text import BACKSLASH, CR, LF, QUOTE, SPACE, TAB, equal
from classtally._kernels.vectors import between_32, lowest_bit

_UNSURE = -1
_MAX_DEPTH = 64
_OBJECT, _LIST, _COMMA, _COLON, _MINUS, _PLUS, _POINT, _ZERO, _E, _U = b"{[,:-+.0eu"
_CLOSER = 2  # what a closing bracket adds to the opening one
_ESCAPES = sum(1 << (letter - ord("a")) for letter in b"bfnrt")
_TRUE, _FALSE, _NULL, _NAN, _INFINITY = (
    int.from_bytes(text, "little") for text in (b"true", b"false", b"null", b"NaN", b"Infinity")
)


@inlined
def _spaces(data: Bytes, at: int) -> int:
    while data[at] == SPACE or data[at] == TAB:
        at += 1
    return at


@helper
def _escape(data: Bytes, at: int) -> int:
    letter = data[at + 1]
    if letter == _U:
        digits = between_32(data, at + 2, 48, 57) | between_32(data, at + 2, 65, 70) | between_32(data, at + 2, 97, 102)
        return at + 6 if digits & 15 == 15 else _UNSURE
    is_letter = 97 <= letter <= 122 and _ESCAPES >> (letter - 97) & 1
    return at + 2 if is_letter or (letter == QUOTE) | (letter == BACKSLASH) | (letter == ord("/")) else _UNSURE


@inlined
def _string(data: Bytes, at: int) -> int:
    at += 1
    while True:
        quotes = between_32(data, at, QUOTE, QUOTE)
        others = between_32(data, at, BACKSLASH, BACKSLASH) | between_32(data, at, 0, SPACE - 1)
        if quotes & (others - 1) & ~others:
            return at + lowest_bit(quotes) + 1
        at += lowest_bit(others) if others else 32
        if others and data[at] != BACKSLASH:
            return _UNSURE
        while data[at] == BACKSLASH:
            at = _escape(data, at)
            if at < 0:
                return _UNSURE


@inlined
def _digits(data: Bytes, at: int) -> int:
    """From 1 to 31 of them. Python refuses an integer that is very long."""
    count = lowest_bit(~between_32(data, at, _ZERO, _ZERO + 9))
    return at + count if 0 < count < 32 else _UNSURE


@inlined
def _scalar(data: Bytes, at: int) -> int:
    """A number or a constant, with those that Python adds to JSON."""
    first = at + (data[at] == _MINUS)
    if u8(data[first] - _ZERO) > 9:
        letters = word(data, at)
        if letters & 0xFFFFFFFF == _TRUE or letters & 0xFFFFFFFF == _NULL:
            return at + 4
        if letters & 0xFFFFFFFFFF == _FALSE:
            return at + 5
        if letters & 0xFFFFFF == _NAN:
            return at + 3
        return first + 8 if word(data, first) == _INFINITY else _UNSURE
    at = first + 1 if data[first] == _ZERO else _digits(data, first)
    if at > 0 and data[at] == _POINT:
        at = _digits(data, at + 1)
    if at > 0 and data[at] | 32 == _E:
        at = _digits(data, at + 1 + (data[at + 1] == _PLUS or data[at + 1] == _MINUS))
    return at


@helper
def _line_end(data: Bytes, at: int) -> int:
    while True:
        ends = equal(data, at, LF) | equal(data, at, CR)
        if ends:
            return at + lowest_bit(ends)
        at += 64


def scan_json(data: Bytes, first: int, stop: int, paths: Paths, spans: Int32s, found: Int64s) -> int:
    """Scan the lines from `first` on. Returns `stop`, or the start of a line with a key that `paths` doesn't know.

    `spans` and the first two of `found` are as in `scan_delimited`, and are carried on from the last call. An absent or
    null field is empty. The last two of `found` get the start and end of the unknown key.
    """
    table, text, offsets = entries_of(paths.keys), paths.keys.text, paths.keys.offsets
    children, items, wanted, nodes = paths.children, paths.items, paths.wanted, paths.nodes
    room, rows, unsure, line = len(spans) // (2 * wanted + 2), found[0], found[1], first
    # For each object or list that is open: its node, where it starts, and how many items it has had.
    parents, starts, counts = stack(i64, _MAX_DEPTH), stack(i64, _MAX_DEPTH), stack(i64, _MAX_DEPTH)
    while line < stop:
        at = _spaces(data, line)
        if data[at] == LF or data[at] == CR:
            line = at + 1
            continue
        for field in range(1, wanted + 1):
            spans[2 * field * room + rows] = spans[(2 * field + 1) * room + rows] = 0
        node, parent, opener, depth, seen = nodes - 1, -1, 0, 0, 0
        at = at if data[at] == _OBJECT else _UNSURE
        while at >= 0:
            start, byte, is_open = at, data[at], False
            if byte == QUOTE:
                at = _string(data, at)
            elif byte != _OBJECT and byte != _LIST:
                at = _scalar(data, at)
            else:
                at = _spaces(data, at + 1)
                if data[at] == byte + _CLOSER:
                    at += 1
                elif depth < _MAX_DEPTH:
                    parents[depth], starts[depth], counts[depth] = node, start, 0
                    parent, opener, depth, is_open = node, byte, depth + 1, True
                else:
                    at = _UNSURE

            while at >= 0 and not is_open:  # a value has ended, and perhaps others around it
                if 0 <= node < wanted and data[start] != _NULL & 0xFF:
                    spans[(2 * node + 2) * room + rows], spans[(2 * node + 3) * room + rows] = start, at
                if not depth:
                    break
                at = _spaces(data, at)
                if data[at] == _COMMA:
                    at, is_open = _spaces(data, at + 1), True
                elif data[at] == opener + _CLOSER:
                    at, depth = at + 1, depth - 1
                    node, start = parent, starts[depth]
                    parent, opener = parents[max(depth - 1, 0)], data[starts[max(depth - 1, 0)]]
                else:
                    at = _UNSURE
            if not is_open:
                break

            node = -1
            if opener == _LIST:
                for item in range(0, len(items) if parent >= 0 else 0, 3):
                    node = items[item + 2] if items[item] == parent and items[item + 1] == counts[depth - 1] else node
                counts[depth - 1] += 1
            else:
                key, at = at, _string(data, at) if data[at] == QUOTE else _UNSURE
                if at >= 0 and parent >= 0:
                    code = code_of(table, text, offsets, data, key, at - key)
                    if code < 0:
                        found[0], found[1], found[2], found[3] = rows, unsure, key, at
                        return line
                    node = children[code * nodes + parent]
                at = _spaces(data, at) if at >= 0 else at
                at = _spaces(data, at + 1) if at >= 0 and data[at] == _COLON else _UNSURE
            if node >= 0:  # if a key comes twice, the json module says which counts
                at, seen = _UNSURE if seen >> (node & 63) & 1 else at, seen | 1 << (node & 63)

        at = _spaces(data, at) if at >= 0 else at
        if at >= 0 and (data[at] == LF or data[at] == CR):
            spans[rows], spans[room + rows] = line, at
            rows += 1
        else:
            at, unsure = _line_end(data, line), unsure + 1
            spans[room - unsure], spans[2 * room - unsure] = line, at
        line = at + 1
    found[0], found[1] = rows, unsure
    return stop
