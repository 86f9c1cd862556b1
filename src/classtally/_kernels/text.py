"""Finding where a log may be cut into chunks. Splitting them into fields is pyarrow's work."""

from classtally._kernels.compiling import Array, kernel, u64

_QUOTE, _SPACE, _LF, _CR = 34, 32, 10, 13


@kernel()
def count_byte(data: Array, byte: int) -> int:
    narrow, count = data.dtype.type, 0
    for start in range(0, len(data), 128):
        block = narrow(0)  # sums of one byte fill a vector register
        for i in range(min(128, len(data) - start)):
            block = narrow(block + (data[u64(start + i)] == narrow(byte)))
        count += block
    return count


@kernel()
def open_quote(data: Array, start: int, separator: int) -> tuple[int, bool]:
    """The place of the first quote that opens a field and isn't properly closed, or -1.

    The flag is True if more data might yet close it. It is False for a quote that runs over a line's end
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
                return opened, True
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
            return opened, False
    return -1, False
