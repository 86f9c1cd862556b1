"""Finding the fields of CSV and its kin, 64 bytes at a time. They are those that the `csv` module would find.

text        7,"a,b",5" disk,cat⏎
borders     .1..1..1.......1...1    separators and line ends
quotes      ..1...1..1..........
inside      ..1111..............    a prefix XOR of the quotes, less those in the middle of a field
field ends  .1.....1.......1...1    the borders that aren't inside
"""

from classtally._kernels.records import Bytes, Int32s, Int64s
from classtally._kernels.runtime.language import inlined, kernel, subroutine
from classtally._kernels.runtime.vectors import bit_count, bit_length, lowest_bit
from classtally._kernels.text import CR, LF, SPACE, below, equal


@inlined
def _inside(quotes: int, borders: int, was_inside: int, may_open: int) -> tuple[int, int]:
    """The bytes from each opening quote up to its closing one, and the closing ones. The last two say how the 64 bytes
    before ended: -1 if inside, and 1 if a quote may open next. Two quotes in a field close it and open it again.
    """
    while quotes:
        inside = quotes
        for shift in (1, 2, 4, 8, 16, 32):
            inside ^= inside << shift
        inside ^= was_inside
        closing = quotes & ~inside
        stray = quotes & inside & ~((borders | closing) << 1 | may_open)
        if not stray:
            return inside, closing
        quotes ^= stray & -stray
    return was_inside, 0


@subroutine
def _last(mask: int, start: int, otherwise: int) -> int:
    return start + bit_length(mask) - 1 if mask else otherwise


@kernel
def open_quote(data: Bytes, first: int, stop: int, separator: int, quote: int, found: Int64s) -> int:
    """The place of the first quote that opens a field and isn't properly closed, or -1. A record starts at `first`.

    `found` gets the start of that record, and whether more text might yet close the quote. It can't, if the field
    runs over a line's end and stops in the middle of another, having swallowed the rows between.
    """
    was_inside = 0
    may_open = 1
    was_closing = 0
    opened = -1
    inner_end = -1
    outer_end = first - 1
    for start in range(first, stop, 64):
        used = below(stop - start)
        line_ends = (equal(data, start, LF) | equal(data, start, CR)) & used
        borders = equal(data, start, separator) | line_ends
        quotes = equal(data, start, quote) & used
        inside, closing = _inside(quotes, borders, was_inside, may_open)
        after_closing = closing << 1 | was_closing
        opening = quotes & inside & ~after_closing
        unclean = after_closing & ~(borders | quotes) & used
        while unclean:
            position = start + lowest_bit(unclean)
            earlier = below(lowest_bit(unclean))
            while data[position] == SPACE and separator != SPACE:
                position += 1
            is_clean = data[position] == separator or data[position] == LF or data[position] == CR
            own = _last(opening & earlier, start, opened)
            if not is_clean and _last(line_ends & inside & earlier, start, inner_end) > own:
                found[0] = _last(line_ends & ~inside & earlier, start, outer_end) + 1
                found[1] = 0
                return own
            unclean &= unclean - 1
        opened = _last(opening, start, opened)
        inner_end = _last(line_ends & inside, start, inner_end)
        outer_end = _last(line_ends & ~inside, start, outer_end)
        was_inside = inside >> 63
        may_open = (borders | closing) >> 63 & 1
        was_closing = closing >> 63 & 1
    found[0] = outer_end + 1
    found[1] = 1
    return opened if was_inside else -1


@subroutine
def _may_hide_rows(data: Bytes, first: int, last: int, separator: int, width: int) -> bool:
    """Whether a record's lines have the separators of as many whole rows."""
    separators, lines = 0, 1
    for start in range(first, last, 64):
        separators += bit_count(equal(data, start, separator) & below(last - start))
        lines += bit_count(equal(data, start, LF) & below(last - start))
    return lines > 1 and separators == lines * (width - 1)


@kernel
def scan_delimited(
    data: Bytes, stop: int, separator: int, quote: int, width: int, columns: Int32s, spans: Int32s, found: Int64s
) -> int:
    """Find the rising `columns` in whole records of `width` fields. Their list ends in a number that no column has.

    `spans` has a row of starts and a row of ends for the records, and then for each column. Records that are left
    to the `csv` module fill the first two rows from the back. `found` gets the numbers of both kinds.
    """
    room = len(spans) // (2 * len(columns))
    was_inside = 0
    may_open = 1
    spans_lines = False
    rows = unsure = record = field = column = taken = 0
    wanted = columns[0]
    for start in range(0, stop, 64):
        used = below(stop - start)
        line_ends = (equal(data, start, LF) | equal(data, start, CR)) & used
        borders = equal(data, start, separator) & used | line_ends
        inside, closing = _inside(equal(data, start, quote), borders, was_inside, may_open)
        was_inside = inside >> 63
        may_open = (borders | closing) >> 63 & 1
        ends = borders & ~inside | line_ends
        if not line_ends and column + bit_count(ends) <= wanted:
            column = column + bit_count(ends)
            field = _last(ends, start, field - 1) + 1
            continue
        while ends:
            bit = ends & -ends
            position = start + lowest_bit(ends)
            ends ^= bit
            if bit & inside:
                spans_lines = True
                continue
            if column == wanted:
                taken += 1
                spans[2 * taken * room + rows] = field
                spans[(2 * taken + 1) * room + rows] = position
                wanted = columns[taken]
            column = column + 1
            field = position + 1
            if bit & line_ends:
                if position == record:
                    pass  # an empty line, or the second half of CRLF
                elif column == width and not (spans_lines and _may_hide_rows(data, record, position, separator, width)):
                    spans[rows] = record
                    spans[room + rows] = position
                    rows += 1
                else:
                    unsure += 1
                    spans[room - unsure] = record
                    spans[2 * room - unsure] = position
                record = field
                column = 0
                taken = 0
                wanted = columns[0]
                spans_lines = False
    found[0] = rows
    found[1] = unsure
    return 0
