"""The slice search's loops. A block of rows is a matrix of bins, one byte each, that lies column after column."""

from classtally._kernels.records import Bytes, Floats, Int32s
from classtally._kernels.runtime.language import i64, kernel, part


@kernel
def bin_numbers(numbers: Floats, edges: Floats, bins: Bytes) -> int:
    """Each number's bin is how many of the sorted edges it has reached. There is at least one edge."""
    for row in range(len(numbers)):
        number = numbers[row]
        first = 0
        size = len(edges)
        while size > 1:  # the same steps for every number, so that no branch is mispredicted
            half = size >> 1
            first += half * i64(edges[first + half] <= number)
            size -= half
        bins[row] = first + i64(edges[first] <= number)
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
            kind = 4 * kinds[row]
            cell = 4 * (first[row] * stride + second[row])
            # All are read before any is written, which lets the four become one vector.
            sum_0 = table[cell] + amounts[kind]
            sum_1 = table[cell + 1] + amounts[kind + 1]
            sum_2 = table[cell + 2] + amounts[kind + 2]
            sum_3 = table[cell + 3] + amounts[kind + 3]
            table[cell] = sum_0
            table[cell + 1] = sum_1
            table[cell + 2] = sum_2
            table[cell + 3] = sum_3
    return 0
