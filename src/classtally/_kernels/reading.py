"""Reading a block of a column, whatever its type and strides, into a buffer of int32, int64 or float64.

The type is looked at once a block, so one compiled kernel serves every mix of types.
"""

from typing import Any, NamedTuple

from classtally._kernels.records import BLOCK, UNKNOWN, Column, Int32s, Lookup
from classtally._kernels.runtime.columns import LANES, axis_of, convert, copy_items, layout_of
from classtally._kernels.runtime.language import address_of, i32, i64, require, stack, subroutine, u32


class Run(NamedTuple):
    """Items that lie evenly in memory."""

    address: int
    size: int
    stride: int


@subroutine
def locate(column: Column, item: int, axes: int) -> Run:
    """The run from an item of the first `axes` axes up to the next jump."""
    address = layout_of(column).address
    size = 1
    stride = 0
    covered = 0  # the items of the later axes that lie evenly
    is_even = True
    for axis in range(axes - 1, -1, -1):
        length, step = axis_of(column, axis)
        if length > 1:
            index = item % length
            if not covered:
                stride = step
                size = length - index
                covered = length
            elif is_even and step == stride * covered:  # this axis carries on where the later ones end
                size += (length - 1 - index) * covered
                covered *= length
            else:
                is_even = False
            address += index * step
            item //= length
    return Run(address, size, stride)


@subroutine
def _gather(column: Column, first: int, count: int, target: int) -> None:
    layout = layout_of(column)
    while count:
        run = locate(column, first, layout.axes)
        taken = min(run.size, count)
        copy_items(run.address, run.stride, layout.itemsize, taken, target)
        first += taken
        count -= taken
        target += taken * layout.itemsize


@subroutine
def read(column: Column, start: int, count: int, stop: int, out: Any) -> None:
    """Read up to `BLOCK` items from `start` on, of a chunk that ends at `stop`. `out` has room for `BLOCK`."""
    layout = layout_of(column)
    first = start - max(0, stop - layout.size)
    require((first >= 0) & (first + count <= layout.size) & (count <= BLOCK))
    address = layout.address + first * layout.itemsize
    if not layout.is_contiguous or count < LANES:
        address = address_of(stack(i64, BLOCK))
        _gather(column, first, count, address)
    convert(address, layout.type_code, max(count, LANES), out)


@subroutine
def read_slots(column: Column, lookup: Lookup, start: int, count: int, stop: int, slots: Int32s) -> bool:
    """Read a block's codes as slots. Returns whether all have one."""
    read(column, start, count, stop, slots)
    size = u32(lookup.size)
    table = lookup.slots
    special = lookup.special
    highest = u32(0)
    for i in range(count):
        highest = max(highest, u32(slots[i]))  # unsigned, so one comparison also rejects negative codes
    are_in_range = highest < size and not lookup.low
    for pair in range(0, len(special), 2):
        are_in_range &= u32(special[pair]) >= size
    if not are_in_range:
        _look_up_any(lookup, count, slots)
    elif len(table):
        for i in range(count):
            slots[i] = table[u32(slots[i])]
    else:
        return True  # each code is its own slot
    return are_slots(slots, count)


@subroutine
def _look_up_any(lookup: Lookup, count: int, slots: Int32s) -> None:
    """For codes that may be special, or outside the table."""
    size = u32(lookup.size)
    low = lookup.low
    table = lookup.slots
    special = lookup.special
    codes = stack(i32, BLOCK)
    for i in range(count):
        codes[i] = slots[i]
        place = u32(slots[i] - low)
        slots[i] = i32(place) if place < size else i32(UNKNOWN)
    if len(table):
        for i in range(count):
            slots[i] = i32(table[max(slots[i], i32(0))] | (slots[i] >> 31))  # all ones stay so, with no branch
    for pair in range(0, len(special), 2):
        code = special[pair]
        slot = special[pair + 1]
        for i in range(count):
            slots[i] = slot if codes[i] == code else slots[i]


@subroutine
def are_slots(slots: Int32s, count: int) -> bool:
    """Whether none is negative."""
    signs = i32(0)
    for i in range(count):
        signs = i32(signs | slots[i])
    return bool(signs >= 0)
