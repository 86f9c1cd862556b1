"""Counting multilabel rows, whose cells have been sorted into fields."""

from typing import NamedTuple

from classtally._kernels.adding import add_float, add_hashed, add_probabilities, add_totals
from classtally._kernels.blocks import Block, RowsMet, can_add, counted_have_slots, plus, read_options, refused
from classtally._kernels.records import (
    BLOCK,
    FN,
    FP,
    IGNORED_ROW,
    INVALID,
    TP,
    UNKNOWN,
    UNSCORED,
    Bytes,
    Decisions,
    Int32s,
    Int64s,
    Lookups,
    RowOptions,
    Target,
)
from classtally._kernels.runtime.language import i32, inlined, is_present, kernel, part, stack_record, subroutine, u32


class _Chunk(NamedTuple):
    """Rows `origin:stop`. Each has a cell for every one of `slots`; or with `offsets`, a run of cells and slots."""

    lookups: Lookups
    options: RowOptions
    fields: Bytes
    slots: Int32s
    offsets: Int64s
    origin: int
    stop: int


class _Samples(NamedTuple):
    """Each row's own counts."""

    tp: Int32s
    fp: Int32s
    fn: Int32s


@kernel
def count_cells(
    target: Target,
    lookups: Lookups,
    fields: Bytes,
    offsets: Int64s,
    options: RowOptions,
    decided: Decisions,
    first: int,
    stop: int,
    is_atomic: int,
) -> int:
    """As `count_labels`."""
    slots = lookups.columns
    rows = len(offsets) - 1 if len(offsets) else len(fields) // len(slots)
    chunk = _Chunk(lookups, options, fields, slots, offsets, stop - rows, stop)
    block = stack_record(Block)
    samples = stack_record(_Samples)
    if is_atomic and not _can_add_all(target, chunk, first, block, samples):
        return first
    for start in range(first, stop, BLOCK):
        count = min(BLOCK, stop - start)
        met = _read_block(target, chunk, start, count, block, samples)
        if not can_add(target, met, count):
            return start
        add_totals(target, block, count, is_present(options.groups), met)
        add_hashed(target, block, count, samples.tp, samples.fp, samples.fn)
        if len(decided.losses):
            add_probabilities(target, block, count, decided, slots, stop - start)
        _add_classes(target, chunk, start, count, block)
    return stop


@inlined
def _cells_of(chunk: _Chunk, row: int) -> tuple[Bytes, Int32s]:
    """A row's fields, and their slots."""
    place = row - chunk.origin
    if len(chunk.offsets):
        begin = chunk.offsets[place]
        size = chunk.offsets[place + 1] - begin
        return part(chunk.fields, begin, size), part(chunk.slots, begin, size)
    return part(chunk.fields, place * len(chunk.slots), len(chunk.slots)), chunk.slots


@subroutine
def _read_block(target: Target, chunk: _Chunk, start: int, count: int, block: Block, samples: _Samples) -> RowsMet:
    lacks_columns = not chunk.lookups.pred.size
    for i in range(count):
        fields, slots = _cells_of(chunk, start + i)
        tp = fp = fn = unscored = i32(0)
        is_bad = lacks_columns
        for cell in range(len(fields)):
            tp = i32(tp + (fields[cell] == TP))
            fp = i32(fp + (fields[cell] == FP))
            fn = i32(fn + (fields[cell] == FN))
            unscored = i32(unscored + (fields[cell] == UNSCORED))
            is_bad |= fields[cell] == INVALID
        if len(chunk.offsets):
            for cell in range(len(slots)):
                is_bad |= slots[cell] < 0
        samples.tp[i] = tp
        samples.fp[i] = fp
        samples.fn[i] = fn
        if 0 < len(fields) == unscored:
            block.true[i] = IGNORED_ROW
        else:
            block.true[i] = UNKNOWN if is_bad else 0
    met = read_options(target, chunk.lookups, chunk.options, start, count, chunk.stop, block)
    return met if counted_have_slots(block.true, block.times, count) else refused(met)


@subroutine
def _can_add_all(target: Target, chunk: _Chunk, first: int, block: Block, samples: _Samples) -> bool:
    if chunk.stop - first <= BLOCK:
        return True
    met = RowsMet(0, 0, 0)
    for start in range(first, chunk.stop, BLOCK):
        met = plus(met, _read_block(target, chunk, start, min(BLOCK, chunk.stop - start), block, samples))
        if met.counted < 0:
            return False
    return can_add(target, met, chunk.stop - first)


@subroutine
def _add_classes(target: Target, chunk: _Chunk, start: int, count: int, block: Block) -> None:
    """The table is groups × labels × 4. A true negative adds nothing to one of them, which is quicker than a branch."""
    counts = target.classes.counts
    sums = target.classes.sums
    carry = target.classes.carry
    labels = target.labels
    for i in range(count):
        times = block.times[i]
        if not times:
            continue
        amount = block.amounts[i]
        first = block.groups[i] * labels
        fields, slots = _cells_of(chunk, start + i)
        for cell in range(len(fields)):
            place = 4 * (first + u32(slots[cell])) + (fields[cell] & 3)
            has_field = fields[cell] <= UNSCORED
            if len(counts):
                counts[place] += times * has_field
            else:
                add_float(sums, carry, place, amount * has_field)
