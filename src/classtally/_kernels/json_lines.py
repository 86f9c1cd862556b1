"""Finding the wanted fields of JSON lines. Every line is checked in full, and one that isn't surely valid is left to
the `json` module. Each step takes the place where something starts, and returns the place after it, or `_UNSURE`.
"""

from classtally._kernels.hashing import code_of, entries_of
from classtally._kernels.records import Bytes, Int32s, Int64s, Paths
from classtally._kernels.runtime.language import i64, inlined, kernel, stack, subroutine, u8
from classtally._kernels.runtime.vectors import between_32, lowest_bit, word
from classtally._kernels.text import BACKSLASH, CR, LF, QUOTE, SPACE, TAB, equal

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


@subroutine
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


@subroutine
def _line_end(data: Bytes, at: int) -> int:
    while True:
        ends = equal(data, at, LF) | equal(data, at, CR)
        if ends:
            return at + lowest_bit(ends)
        at += 64


@inlined
def _item_node(items: Int32s, parent: int, index: int) -> int:
    """Where an item of a list leads, or -1."""
    node = -1
    for item in range(0, len(items), 3):
        if items[item] == parent and items[item + 1] == index:
            node = items[item + 2]
    return node


@kernel
def scan_json(data: Bytes, first: int, stop: int, paths: Paths, spans: Int32s, found: Int64s) -> int:
    """Scan the lines from `first` on. Returns `stop`, or the start of a line with a key that `paths` doesn't know.

    `spans` and the first two of `found` are as in `scan_delimited`, and are carried on from the last call. An absent or
    null field is empty. The last two of `found` get the start and end of the unknown key.
    """
    table = entries_of(paths.keys)
    text = paths.keys.text
    offsets = paths.keys.offsets
    children = paths.children
    items = paths.items
    wanted = paths.wanted
    nodes = paths.nodes
    room = len(spans) // (2 * wanted + 2)
    rows = found[0]
    unsure = found[1]
    line = first
    # For each object or list that is open: its node, where it starts, and how many items it has had.
    parents = stack(i64, _MAX_DEPTH)
    starts = stack(i64, _MAX_DEPTH)
    counts = stack(i64, _MAX_DEPTH)
    while line < stop:
        at = _spaces(data, line)
        if data[at] == LF or data[at] == CR:
            line = at + 1
            continue
        for field in range(1, wanted + 1):
            spans[2 * field * room + rows] = spans[(2 * field + 1) * room + rows] = 0
        node = nodes - 1
        parent = -1
        opener = 0
        depth = 0
        seen = 0
        at = at if data[at] == _OBJECT else _UNSURE
        while at >= 0:
            start = at
            byte = data[at]
            is_open = False
            if byte == QUOTE:
                at = _string(data, at)
            elif byte != _OBJECT and byte != _LIST:
                at = _scalar(data, at)
            else:
                at = _spaces(data, at + 1)
                if data[at] == byte + _CLOSER:
                    at += 1
                elif depth < _MAX_DEPTH:
                    parents[depth] = node
                    starts[depth] = start
                    counts[depth] = 0
                    parent = node
                    opener = byte
                    depth = depth + 1
                    is_open = True
                else:
                    at = _UNSURE

            while at >= 0 and not is_open:  # a value has ended, and perhaps others around it
                if 0 <= node < wanted and data[start] != _NULL & 0xFF:
                    spans[(2 * node + 2) * room + rows] = start
                    spans[(2 * node + 3) * room + rows] = at
                if not depth:
                    break
                at = _spaces(data, at)
                if data[at] == _COMMA:
                    at = _spaces(data, at + 1)
                    is_open = True
                elif data[at] == opener + _CLOSER:
                    at = at + 1
                    depth = depth - 1
                    node = parent
                    start = starts[depth]
                    parent = parents[max(depth - 1, 0)]
                    opener = data[starts[max(depth - 1, 0)]]
                else:
                    at = _UNSURE
            if not is_open:
                break

            node = -1
            if opener == _LIST:
                if parent >= 0:
                    node = _item_node(items, parent, counts[depth - 1])
                counts[depth - 1] += 1
            else:
                key = at
                at = _string(data, at) if data[at] == QUOTE else _UNSURE
                if at >= 0 and parent >= 0:
                    code = code_of(table, text, offsets, data, key, at - key)
                    if code < 0:
                        found[0] = rows
                        found[1] = unsure
                        found[2] = key
                        found[3] = at
                        return line
                    node = children[code * nodes + parent]
                at = _spaces(data, at) if at >= 0 else at
                at = _spaces(data, at + 1) if at >= 0 and data[at] == _COLON else _UNSURE
            if node >= 0:  # if a key comes twice, the json module says which counts
                at = _UNSURE if seen >> (node & 63) & 1 else at
                seen = seen | 1 << (node & 63)

        at = _spaces(data, at) if at >= 0 else at
        if at >= 0 and (data[at] == LF or data[at] == CR):
            spans[rows] = line
            spans[room + rows] = at
            rows += 1
        else:
            at = _line_end(data, line)
            unsure = unsure + 1
            spans[room - unsure] = line
            spans[2 * room - unsure] = at
        line = at + 1
    found[0] = rows
    found[1] = unsure
    return stop
