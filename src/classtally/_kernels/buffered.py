"""`count_labels` for long runs of rows without weights or counts: they are tallied in a small buffer first.

The buffer holds pairs of labels if it can, which takes one write a row, and else a plane each of TP, FP and FN. It has
several copies, so that a run of one class doesn't wait on a single counter. Each copy ends in a block of spare cells,
for what isn't to be counted.
"""

from typing import NamedTuple

from classtally._kernels.adding import add_dropped
from classtally._kernels.blocks import RowsMet, can_add, clear, counted_have_slots
from classtally._kernels.reading import read, read_slots
from classtally._kernels.records import (
    BLOCK,
    BUFFER_COPIES,
    FN,
    FP,
    IGNORED_ROW,
    ROWS,
    TP,
    Column,
    Int32s,
    Lookups,
    RowOptions,
    Target,
)
from classtally._kernels.runtime.columns import layout_of
from classtally._kernels.runtime.language import i32, i64, is_present, kernel, part, stack_record, subroutine, u32
from classtally._kernels.runtime.vectors import prefetch


class _Block(NamedTuple):
    groups: Int32s
    true: Int32s
    pred: Int32s
    is_kept: Int32s
    cells: Int32s  # each row's pair, or its TP or FN
    false_positives: Int32s


class _Ahead(NamedTuple):
    """Where a column's next block lies."""

    address: int
    itemsize: int


@kernel
def count_buffered(
    target: Target, lookups: Lookups, true: Column, pred: Column, options: RowOptions, first: int, stop: int
) -> int:
    block = stack_record(_Block)
    clear(block.groups, BLOCK)
    start = first
    while start < stop:
        count = min(BLOCK, stop - start)
        all_known = read_slots(true, lookups.true, start, count, stop, block.true)
        all_known &= read_slots(pred, lookups.pred, start, count, stop, block.pred)
        if is_present(options.groups):
            all_known &= read_slots(options.groups, lookups.groups, start, count, stop, block.groups)
        drops_rows = not all_known or is_present(options.mask)
        met = _keep_rows(options.mask, start, count, stop, block) if drops_rows else RowsMet(count, 0, 0)
        if not can_add(target, met, 0):
            break
        add_dropped(target, met)
        if target.buffers_pairs and len(target.buffer) == BUFFER_COPIES * (4 + BLOCK) and target.labels == 2:
            _sum_two_classes(target.buffer, block, count, drops_rows)
        else:
            _find_cells(target, block, count, drops_rows)
            _tally(target, block, count, _next_block(true, start, stop), _next_block(pred, start, stop))
        start += count
    _empty_buffer(target)
    return start


@subroutine
def _keep_rows(mask: Column, start: int, count: int, stop: int, block: _Block) -> RowsMet:
    is_kept = block.is_kept
    highest = u32(0)
    if is_present(mask):
        read(mask, start, count, stop, is_kept)
    else:
        for i in range(count):
            is_kept[i] = 1
    counted = ignored = i32(0)
    for i in range(count):
        highest = max(highest, u32(is_kept[i]))
        dropped = is_kept[i] if block.true[i] == IGNORED_ROW else i32(0)
        is_kept[i] -= dropped
        counted = i32(counted + is_kept[i])
        ignored = i32(ignored + dropped)
    is_good = counted_have_slots(block.true, is_kept, count)
    is_good &= counted_have_slots(block.pred, is_kept, count)
    is_good &= counted_have_slots(block.groups, is_kept, count)
    return RowsMet(i64(counted) if is_good and highest <= 1 else -1, i64(ignored), 0)


@subroutine
def _sum_two_classes(buffer: Int32s, block: _Block, count: int, drops_rows: bool) -> None:
    """Three sums give the four pairs, with no write a row. A dropped row has the first slot on both sides."""
    positive = predicted = both = i32(0)
    for i in range(count):
        positive = i32(positive + block.true[i])
        predicted = i32(predicted + block.pred[i])
        both = i32(both + (block.true[i] & block.pred[i]))
    kept = count
    if drops_rows:
        kept = 0
        for i in range(count):
            kept += block.is_kept[i]
    buffer[0] += kept - positive - predicted + both
    buffer[1] += predicted - both
    buffer[2] += positive - both
    buffer[3] += both


@subroutine
def _find_cells(target: Target, block: _Block, count: int, drops_rows: bool) -> None:
    """They are filled up with spare ones to a multiple of eight."""
    groups = block.groups
    true = block.true
    pred = block.pred
    cells = block.cells
    false_positives = block.false_positives
    labels = i32(target.labels)
    plane = i32(len(target.totals) // 4 * labels)
    spare = i32(len(target.buffer) // BUFFER_COPIES - BLOCK)
    if target.buffers_pairs:
        for i in range(count):
            cells[i] = (groups[i] * labels + true[i]) * labels + pred[i]
    else:
        for i in range(count):
            is_right = true[i] == pred[i]
            cells[i] = (i32(TP) if is_right else i32(FN)) * plane + groups[i] * labels + true[i]
            false_positives[i] = i32(spare + i) if is_right else i32(FP * plane + groups[i] * labels + pred[i])
    if drops_rows:  # each has the first slot on both sides, and so no false positive
        for i in range(count):
            cells[i] = cells[i] if block.is_kept[i] else i32(spare + i)
    for i in range(count, (count + 7) // 8 * 8):
        cells[i] = false_positives[i] = spare


@subroutine
def _tally(target: Target, block: _Block, count: int, true: _Ahead, pred: _Ahead) -> None:
    """Meanwhile the next block is fetched from memory."""
    buffer = target.buffer
    holds_pairs = target.buffers_pairs
    size = len(buffer) // BUFFER_COPIES
    copies = part(buffer, 0, size), part(buffer, size, size), part(buffer, 2 * size, size), part(buffer, 3 * size, size)
    for first in range(0, count, 8):
        prefetch(true.address + first * true.itemsize)
        prefetch(pred.address + first * pred.itemsize)
        for i in range(8):
            copies[i % BUFFER_COPIES][u32(block.cells[first + i])] += 1
        if not holds_pairs:
            for i in range(8):
                buffer[u32(block.false_positives[first + i])] += 1


@subroutine
def _next_block(column: Column, start: int, stop: int) -> _Ahead:
    layout = layout_of(column)
    first = start + BLOCK - max(0, stop - layout.size)
    return _Ahead(layout.address + first * layout.itemsize, layout.itemsize)


@subroutine
def _empty_buffer(target: Target) -> None:
    buffer = target.buffer
    totals = target.totals
    classes = target.classes.counts
    pairs = target.sparse.counts
    labels = target.labels
    holds_pairs = target.buffers_pairs
    size = len(buffer) // BUFFER_COPIES
    plane = len(totals) // 4 * labels
    for cell in range(size - BLOCK):
        rows = 0
        for copy in range(BUFFER_COPIES):
            rows += buffer[copy * size + cell]
            buffer[copy * size + cell] = 0
        if rows and holds_pairs:
            true = cell // labels  # with its group
            pred = true - true % labels + cell % labels
            totals[4 * (true // labels) + ROWS] += rows
            if len(pairs):
                pairs[cell] += rows
            if true == pred:
                classes[3 * true + TP] += rows
            else:
                classes[3 * true + FN] += rows
                classes[3 * pred + FP] += rows
        elif rows:
            field = cell // plane
            classes[3 * (cell % plane) + field] += rows
            if field != FP:
                totals[4 * (cell % plane // labels) + ROWS] += rows
