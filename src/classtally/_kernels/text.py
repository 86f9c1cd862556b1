"""Finding where a log may be cut into chunks. Splitting them into fields is pyarrow's work."""

from classtally._kernels.objects import u64
from classtally._kernels.records import Bytes

_QUOTE, _SPACE, _LF, _CR = 34, 32, 10, 13


def open_quote(data: Bytes, start: int, separator: int) -> int:
    """Twice the place of the first quote that opens a field and isn't properly closed, or -2.

    1 is added if more data might yet close it, and not for a quote that runs over a line's end
    and stops in the middle of a field, having swallowed the rows between.
    """
    position, size = start, len(data)
    while position < size:
        opened = position
        position += 1
        if data[u64(opened)] != _QUOTE:
            continue
        before = data[u64(opened - 1)] if opened > start else _LF
        if before != separator and before != _LF and before != _CR:
            continue  # inside a field, a quote is a character like any other
        spans_lines = False
        while True:
            if position == size:
                return 2 * opened + 1
            byte = data[u64(position)]
            position += 1
            spans_lines |= (byte == _LF) | (byte == _CR)
            if byte == _QUOTE:
                if position == size or data[u64(position)] != _QUOTE:
                    break
                position += 1
        while position < size and data[u64(position)] == _SPACE:
            position += 1
        after = data[u64(position)] if position < size else _LF
        if spans_lines and after != separator and after != _LF and after != _CR:
            return 2 * opened
    return -2
