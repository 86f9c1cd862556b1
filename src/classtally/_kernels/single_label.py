"""Counting rows of one true label and one predicted label, or two models' predictions.

One loop reads and checks the rows. It is compiled three times, with more or less behind it, so that the first update
doesn't wait for code that it has no use for.
"""

from collections.abc import Callable
from typing import Any

from classtally._kernels.columns import describe
from classtally._kernels.objects import f64, given, helper, i32, i64, part, stack, u32
from classtally._kernels.records import BLOCK, BUFFER_COPIES, FP, ROWS, Column, Decisions, Lookups, RowOptions, Target
from classtally._kernels.rows import (
    add,
    add_hashed,
    add_scores,
    add_totals,
    field_of,
    has_room,
    read_groups,
    read_slots,
    require_slots,
    weigh,
)
from classtally._kernels.vectors import prefetch

Slots = tuple[Any, Any, Any, Any, Any, Any]  # a block's groups, truth and both predictions; times; amounts


@helper
def _add_rows(target: Target, block: Slots, n: int, *_: Any) -> None:
    """Add to the tables that hold labels. It spoils the block."""
    (groups, true, pred, other, times, amounts), labels, cells = block, target.labels, stack(i64, BLOCK)
    if given(target.sparse):
        if len(target.sparse.hashed):
            add_hashed(target, groups, true, pred, other, times, amounts, n)
        else:
            for i in range(n):
                cells[i] = (groups[i] * labels + true[i]) * labels + pred[i]
            add(target.sparse, cells, times, amounts, n)
    if given(target.classes):
        for i in range(n):
            cells[i] = (groups[i] * labels + true[i]) * 3 + field_of(True, true[i] == pred[i])
        add(target.classes, cells, times, amounts, n)
        for i in range(n):
            cells[i] = (groups[i] * labels + pred[i]) * 3 + field_of(False, True)
            times[i], amounts[i] = (0, 0.0) if true[i] == pred[i] else (times[i], amounts[i])
        add(target.classes, cells, times, amounts, n)


@helper
def _add_scored_rows(target: Target, block: Slots, n: int, left: int, lookups: Lookups, decided: Decisions) -> None:
    (groups, _, _, _, times, amounts), cells = block, stack(i64, BLOCK)
    if len(decided.hits):
        hits, ranks = part(decided.hits, len(decided.hits) - left, n), target.rank_count
        for i in range(n):
            cells[i] = groups[i] * ranks + hits[i]
        add(target.ranks, cells, times, amounts, n)
    if len(decided.losses):
        add_scores(target, decided, lookups.columns, left, groups, times, amounts, n)
    _add_rows(target, block, n)


@helper
def _buffer_rows(target: Target, block: Slots, n: int, drops_rows: bool, ahead: tuple[int, int, int, int]) -> None:
    """Count into the buffer. Meanwhile the next block, whose addresses and item sizes are `ahead`, is fetched.

    The buffer holds pairs of labels if it can, which takes one write a row. It has several copies, so that a run of one
    class doesn't wait on a single counter; each ends in spare cells, for what isn't to be counted.
    """
    (groups, true, pred, _, times, _), buffer, labels = block, target.buffer, i32(target.labels)
    copy, plane = len(buffer) // BUFFER_COPIES, i32(len(target.totals) // 4 * labels)
    cells, extras, spare, holds_pairs = stack(i32, BLOCK), stack(i32, BLOCK), i32(copy - BLOCK), target.buffers_pairs
    if holds_pairs and plane == labels == 2 and not drops_rows:  # three sums do, with no write a row
        positive = predicted = both = i32(0)
        for i in range(n):
            positive, predicted, both = (
                i32(positive + true[i]),
                i32(predicted + pred[i]),
                i32(both + (true[i] & pred[i])),
            )
        buffer[0], buffer[1] = buffer[0] + n - positive - predicted + both, buffer[1] + predicted - both
        buffer[2], buffer[3] = buffer[2] + positive - both, buffer[3] + both
        return
    for i in range(n if holds_pairs else 0):
        cells[i] = (groups[i] * labels + true[i]) * labels + pred[i]
    for i in range(0 if holds_pairs else n):
        cells[i] = field_of(True, true[i] == pred[i]) * plane + groups[i] * labels + true[i]
        extras[i] = i32(spare + i) if true[i] == pred[i] else i32(FP * plane + groups[i] * labels + pred[i])
    for i in range(n if drops_rows else 0):
        cells[i], extras[i] = (cells[i], extras[i]) if times[i] else (i32(spare + i), i32(spare + i))
    for i in range(n, -(-n // 8) * 8):
        cells[i] = extras[i] = spare
    copies = part(buffer, 0, copy), part(buffer, copy, copy), part(buffer, 2 * copy, copy), part(buffer, 3 * copy, copy)
    for eighth in range(-(-n // 8)):
        prefetch(ahead[0] + 8 * eighth * ahead[1])
        prefetch(ahead[2] + 8 * eighth * ahead[3])
        for i in range(8):
            copies[i % BUFFER_COPIES][u32(cells[8 * eighth + i])] += 1
        if not holds_pairs:
            for i in range(8):
                buffer[u32(extras[8 * eighth + i])] += 1


@helper
def _empty_buffer(target: Target, block: Slots) -> None:
    """Pairs are added as rows that stand for many."""
    (groups, true, pred, _, times, amounts), buffer, labels, totals = block, target.buffer, target.labels, target.totals
    copy, plane, holds_pairs, n = len(buffer) // BUFFER_COPIES, len(totals) // 4 * labels, target.buffers_pairs, 0
    classes = target.classes.counts
    for cell in range(copy - BLOCK):
        count = buffer[cell] + buffer[cell + copy] + buffer[cell + 2 * copy] + buffer[cell + 3 * copy]
        buffer[cell] = buffer[cell + copy] = buffer[cell + 2 * copy] = buffer[cell + 3 * copy] = 0
        if count and holds_pairs:
            groups[n], true[n], pred[n] = cell // labels // labels, cell // labels % labels, cell % labels
            totals[4 * groups[n] + ROWS] += count
            times[n], amounts[n], n = count, count, n + 1
        elif count:
            classes[cell % plane * 3 + cell // plane] += count
            totals[4 * (cell % plane // labels) + ROWS] += count * (cell // plane != FP)
        if n == BLOCK or cell == copy - BLOCK - 1:
            _add_rows(target, block, n)
            n = 0


@helper
def _next_block(column: Column, start: int, stop: int) -> tuple[int, int]:
    address, size, _, code, _ = describe(column)
    return address + (start + BLOCK - max(0, stop - size)) * (code >> 8), code >> 8


@helper
def _nothing(*_: Any) -> None:
    pass


def _counting(add_rows: Any, buffer_rows: Any = _nothing, empty_buffer: Any = _nothing) -> Callable[..., int]:
    is_buffered = buffer_rows is not _nothing

    def count(
        target: Target,
        lookups: Lookups,
        true_column: Column,
        pred_column: Column,
        other_column: Column,
        options: RowOptions,
        decided: Decisions,
        first: int,
        stop: int,
        is_atomic: int,
    ) -> int:
        """Add rows `first:stop`, and return `stop`; or the start of the first block with a bad or new value.

        The blocks before that one are added, unless `is_atomic`: then all are checked before any is added.
        """
        groups, true, pred, other = stack(i32, BLOCK), stack(i32, BLOCK), stack(i32, BLOCK), stack(i32, BLOCK)
        times, amounts = stack(i64, BLOCK), stack(f64, BLOCK)
        block, is_grouped, is_paired = (
            (groups, true, pred, other, times, amounts),
            given(options.groups),
            given(other_column),
        )
        for i in range(BLOCK if is_buffered else min(BLOCK, stop - first)):
            other[i] = 0
        is_adding, start, rows, entries = not is_atomic or stop - first <= BLOCK, first, 0, 0
        while start < stop:
            n = min(BLOCK, stop - start)
            is_known = read_slots(true_column, lookups.true, start, n, stop, true)
            is_known &= read_slots(pred_column, lookups.pred, start, n, stop, pred)
            if is_paired:
                is_known &= read_slots(other_column, lookups.other, start, n, stop, other)
            if is_grouped or start == first:
                is_known &= read_groups(options.groups, lookups.groups, start, n, stop, groups)
            met, drops_rows = (n, 0, 0), not is_known or given(options.mask)
            if drops_rows or not is_buffered:
                met = weigh(target, options, start, n, stop, true, times, amounts)
            if not is_known:
                is_known = require_slots(true, times, n) & require_slots(pred, times, n)
                is_known &= require_slots(other, times, n) & require_slots(groups, times, n)
            rows, entries = (met[0] + met[1], entries) if is_adding else (rows + met[0] + met[1], entries + n)
            if not is_known or met[0] < 0 or not has_room(target, rows, entries + n * is_adding):
                break
            if is_adding:
                add_totals(target, groups, times, n * (not is_buffered), is_grouped or is_buffered, met)
                add_rows(target, block, n, stop - start, lookups, decided)
                if is_buffered:
                    ahead = _next_block(true_column, start, stop) + _next_block(pred_column, start, stop)
                    buffer_rows(target, block, n, drops_rows, ahead)
            start += n
            if start == stop and not is_adding:
                is_adding, start, entries = True, first, -BLOCK  # there is room for all
        empty_buffer(target, block)
        return start

    return count


count_labels = _counting(_add_rows)
count_scores = _counting(_add_scored_rows)
count_buffered = _counting(_nothing, _buffer_rows, _empty_buffer)
