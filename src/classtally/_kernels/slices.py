"""The slice search's loops. A block of rows is a matrix of bins, one byte each, that lies column after column."""

from classtally._kernels.records import Bytes, Floats, Int32s
from classtally._kernels.runtime.language import i64, kernel, part
from classtally._kernels.runtime.sums import add_4


@kernel
def bin_numbers(numbers: Floats, edges: Floats, bins: Bytes) -> int:
    """Each number's bin is how many of the edges it has reached."""
    for row in range(len(numbers)):
        number = numbers[row]
        reached = 0
        for edge in range(len(edges)):  # as vectors, which is quicker than the branches of a binary search
            reached += i64(edges[edge] <= number)
        bins[row] = reached
    return 0


@kernel
def keep_rows(column: Bytes, is_admitted: Bytes, rows: Int32s, kept: Int32s) -> int:
    """Write those of `rows` whose bin is admitted to `kept`, and return their number."""
    size = 0
    for place in range(len(rows)):
        row = rows[place]
        kept[size] = row
        size += i64(is_admitted[column[row]])
    return size


@kernel
def add_to_cells(bins: Bytes, kinds: Int32s, rows: Int32s, amounts: Floats, layout: Int32s, cells: Floats) -> int:
    """Add the four amounts of each row's kind to its cell in each table. The tables follow one another in `cells`.

    `layout` has four entries a table: its first column, its second, the cells between two bins of the first, and
    all its cells. One table at a time, so that it stays in the cache.
    """
    size = len(kinds)
    offset = 0
    for entry in range(0, len(layout), 4):
        first = part(bins, layout[entry] * size, size)
        second = part(bins, layout[entry + 1] * size, size)
        stride = layout[entry + 2]
        table = part(cells, offset, 4 * layout[entry + 3])
        offset += len(table)
        for place in range(len(rows)):
            row = rows[place]
            add_4(amounts, 4 * kinds[row], table, 4 * (first[row] * stride + second[row]))
    return 0
