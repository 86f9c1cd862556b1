"""Counting many rows of integer codes into scratch tables.

Each block of rows takes two steps: a vectorised, branch-free one that checks the range and works out the
cells, and one that only adds. A kernel stops before the first block with a code out of range, and returns
the number of rows that it counted.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from classtally._kernels.compiling import Array, helper, i64, kernel, u16, u32, u64

BLOCK = 64
_BINARY_BLOCK = 4096
_READ_AHEAD = 512
_SETTLE_ROWS = 8192  # a plain sum of this many floats keeps 12 digits
_SETTLE_CELLS = 16384  # in a larger table, only the cells just written are settled
_LARGEST_FLOAT = 1.7976931348623157e308


@intrinsic  # type: ignore[untyped-decorator]
def _prefetch(_context: Any, array: Any, index: Any) -> Any:
    """Ask for `array[index]` to be cached. Past the end of the array it does nothing."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        int32, pointer = ir.IntType(32), ir.IntType(8).as_pointer()
        kind = ir.FunctionType(ir.VoidType(), [pointer, int32, int32, int32])
        address = builder.bitcast(builder.gep(data, [arguments[1]]), pointer)
        read, keep_close, is_data = int32(0), int32(3), int32(1)
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        builder.call(function, [address, read, keep_close, is_data])

    return types.void(array, index), generate


@helper
def _read_ahead(array: Array | None, start: int) -> None:
    """Keep memory busy while a block is being added."""
    if array is not None:
        for line in range(0, BLOCK, 64 // array.itemsize):
            _prefetch(array, start + _READ_AHEAD + line)


@helper
def _settle(sums: Array, partial: Array, cell: int) -> None:
    """Move a partial sum into the total and keep what was rounded away, so that errors don't pile up."""
    total = sums[cell] + partial[cell]
    partial[cell] -= total - sums[cell]
    sums[cell] = total


@helper
def _find_cells(
    true: Array,
    pred: Array,
    groups: Array | None,
    weights: Array | None,
    start: int,
    size: int,
    spans: tuple[int, int, int, int],
    ignore: int | None,
    copy_starts: Array,
    cells: Array,
    fp_cells: Array | None,
) -> bool:
    """Work out the cells of one block, and return whether all its rows are acceptable."""
    low, width, group_low, group_count = spans
    side = u32(width + 1)
    plane = u32(group_count * side)
    highest, highest_group, bad_weights = u64(0), u64(0), 0
    for i in range(size):
        row = u64(start + i)
        # Unsigned, so one comparison also rejects codes below `low` and Numba emits no wrap-around.
        t, p = u64(i64(true[row]) - low), u64(i64(pred[row]) - low)
        if ignore is None:
            highest = max(highest, max(t, p))
        else:
            drops, misses = true[row] == ignore, pred[row] == ignore
            highest = max(highest, u64(0) if drops else t if misses else max(t, p))
            t, p = u64(width) if drops else t, u64(width) if drops | misses else p
        first = u32(0)
        if groups is not None:
            group = u64(i64(groups[row]) - group_low)
            highest_group, first = max(highest_group, group), u32(u32(group) * side)
        if weights is not None:
            bad_weights |= i64(not ((weights[row] > 0) & (weights[row] <= _LARGEST_FLOAT)))
        if fp_cells is None:
            cells[i] = copy_starts[i] + u32(first + u32(t)) * side + u32(p)
        else:
            cells[i] = copy_starts[i] + first + u32(t) + (u32(0) if t == p else u32(2 * plane))
            fp_cells[i] = u32(3 * plane + i) if t == p else u32(plane + first + u32(p))
    return highest < u64(width) and highest_group < u64(group_count) and not bad_weights


@helper
def _add_cells(
    table: Array, sums: Array, weights: Array | None, start: int, size: int, cells: Array, fp_cells: Array | None
) -> None:
    for i in range(size):
        amount = 1 if weights is None else weights[u64(start + i)]
        table[cells[i]] += amount
        if fp_cells is not None:
            table[fp_cells[i]] += amount
    if weights is not None:
        if len(table) > _SETTLE_CELLS:
            for i in range(size):
                _settle(sums, table, cells[i])
                if fp_cells is not None:
                    _settle(sums, table, fp_cells[i])
        elif start % _SETTLE_ROWS == 0:
            for cell in range(len(table)):
                _settle(sums, table, cell)


@kernel("table", "sums", "cells", "fp_cells")
def count_cells(
    true: Array,
    pred: Array,
    low: int,
    width: int,
    ignore: int | None,
    groups: Array | None,
    group_low: int,
    group_count: int,
    weights: Array | None,
    table: Array,
    sums: Array,
    copy_starts: Array,
    cells: Array,
    fp_cells: Array | None,
) -> int:
    """Count codes in `low .. low + width - 1`. The ignored label takes the place after them.

    Without `fp_cells`, a copy of the table is group × truth × prediction, and a row takes one write. With
    it, a copy is (TP, FP, FN) × group × class, and `BLOCK` spare cells that take the FP of right rows.

    Row `i` of a block goes to the copy at `copy_starts[i]`, so that a run of one class doesn't wait on a
    single counter. With `weights`, which must be positive and finite, the counts are `table + sums`.
    """
    for start in range(0, len(true), BLOCK):
        _read_ahead(true, start)
        _read_ahead(pred, start)
        _read_ahead(groups, start)
        _read_ahead(weights, start)
        spans, size = (low, width, group_low, group_count), len(true) - start
        if size >= BLOCK:  # the same steps twice, because with a constant length they compile to far less
            if not _find_cells(true, pred, groups, weights, start, BLOCK, spans, ignore, copy_starts, cells, fp_cells):
                return start
            _add_cells(table, sums, weights, start, BLOCK, cells, fp_cells)
        else:
            if not _find_cells(true, pred, groups, weights, start, size, spans, ignore, copy_starts, cells, fp_cells):
                return start
            _add_cells(table, sums, weights, start, size, cells, fp_cells)
    return len(true)


@kernel("table")
def count_binary(true: Array, pred: Array, table: Array) -> int:
    """Count unsigned codes 0 and 1 into `table[truth, prediction]` by three sums, with no write a row."""
    narrow = true.dtype.type  # narrow sums fit more rows in a vector register
    for start in range(0, len(true), _BINARY_BLOCK):
        size = min(_BINARY_BLOCK, len(true) - start)
        bits, positive, predicted, both = narrow(0), u16(0), u16(0), u16(0)
        for i in range(size):
            t, p = true[u64(start + i)], pred[u64(start + i)]
            bits = narrow(bits | t | p)
            positive, predicted, both = u16(positive + t), u16(predicted + p), u16(both + (t & p))
        if bits > 1:
            return start
        table[1, 1] += i64(both)
        table[1, 0] += i64(positive) - i64(both)
        table[0, 1] += i64(predicted) - i64(both)
        table[0, 0] += size - i64(positive) - i64(predicted) + i64(both)
    return len(true)


@kernel("out")
def translate(codes: Array, table: Array, out: Array) -> bool:
    """`out = table[codes]`. Returns False if a code lies outside the table."""
    highest, last = u64(0), u64(len(table) - 1)
    for row in range(len(codes)):
        highest = max(highest, u64(codes[row]))
    if len(codes) and (highest > last or not len(table)):
        return False
    for row in range(len(codes)):
        out[row] = table[u64(codes[row])]
    return True
