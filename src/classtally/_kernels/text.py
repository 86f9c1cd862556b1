"""Plain passes over a chunk of text, which has `TEXT_PADDING` spare bytes after its end."""

from classtally._kernels.records import Bytes, Int32s, Int64s
from classtally._kernels.runtime.language import i64, kernel, subroutine, u8
from classtally._kernels.runtime.vectors import between_64, bit_count, copy_32

QUOTE, BACKSLASH, SPACE, TAB, LF, CR = b'"\\ \t\n\r'


@subroutine
def equal(data: Bytes, start: int, byte: int) -> int:
    """A bit for each of the 64 bytes from `start` on, set where it is this one."""
    return between_64(data, start, byte, byte)


@subroutine
def below(count: int) -> int:
    """The lowest `count` bits, or all of them."""
    return -1 if count >= 64 else (1 << count) - 1


@kernel
def count_line_ends(data: Bytes, stop: int, counts: Int64s) -> int:
    """Count the line feeds and the carriage returns. Returns whether every byte is ASCII."""
    feeds = returns = beyond_ascii = 0
    for start in range(0, stop, 64):
        used = below(stop - start)
        feeds += bit_count(equal(data, start, LF) & used)
        returns += bit_count(equal(data, start, CR) & used)
        beyond_ascii |= between_64(data, start, 0x80, 0xFF) & used
    counts[0] = feeds
    counts[1] = returns
    return i64(not beyond_ascii)


@kernel
def is_utf8(data: Bytes, stop: int) -> int:
    """Whether text that ends in an ASCII byte is surely valid. Each lead byte says what must follow it."""
    faults = carried = 0
    for start in range(0, stop, 64):
        used = below(stop - start)
        two = between_64(data, start, 0xC2, 0xF4) & used
        three = between_64(data, start, 0xE0, 0xF4) & used
        four = between_64(data, start, 0xF0, 0xF4) & used
        following = between_64(data, start, 0x80, 0xBF)
        wrong = following ^ (two << 1 | three << 2 | four << 3 | carried)
        wrong |= between_64(data, start, 0x80, 0xFF) & ~(following | two)
        if three:  # those spelled too long, surrogates, and numbers beyond Unicode show in the second byte
            low = between_64(data, start + 1, 0x80, 0x9F)
            lowest = between_64(data, start + 1, 0x80, 0x8F)
            wrong |= equal(data, start, 0xE0) & low | equal(data, start, 0xED) & ~low
            wrong |= equal(data, start, 0xF0) & lowest | equal(data, start, 0xF4) & ~lowest
        faults = faults | wrong & used
        carried = two >> 63 & 1 | three >> 62 & 3 | four >> 61 & 7
    return i64(not faults)


@kernel
def double_quotes(data: Bytes, start: int, stop: int) -> int:
    """Rewrite each quote that a backslash escapes as two quotes, which is how other writers spell it."""
    position = start
    while position < stop:
        if data[position] == BACKSLASH:
            data[position] = u8(QUOTE if data[position + 1] == QUOTE else BACKSLASH)
            position += 1
        position += 1
    return 0


@kernel
def gather_fields(data: Bytes, starts: Int32s, ends: Int32s, quote: int, text: Bytes, offsets: Int32s) -> int:
    """Lay fields side by side, without the quotes around them, for a library to parse. Returns their size."""
    size = offsets[0] = 0
    for row in range(len(starts)):
        start = starts[row]
        end = ends[row]
        is_quoted = (end - start > 1) & (data[start] == quote) & (data[max(end - 1, 0)] == quote)
        length = end - start - 2 * is_quoted
        start += is_quoted
        for step in range(0, length, 32):
            copy_32(data, start + step, text, size + step)
        size = offsets[row + 1] = size + length
    return size
