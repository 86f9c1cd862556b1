"""Counting TP, FP and FN for rows of one true label. Every metric of labels comes from what this file adds up.

Rows are taken a block at a time: read, checked, and then added. Types and options are looked at once a block, so one
compiled kernel serves every mix of them. docs/kernels.md explains the few words that aren't plain Numba.
"""

from typing import NamedTuple

from classtally._kernels.adding import add, add_hashed, add_probabilities, add_totals
from classtally._kernels.blocks import Block, RowsMet, can_add, clear, counted_have_slots, plus, read_options, refused
from classtally._kernels.reading import read_slots
from classtally._kernels.records import BLOCK, FN, FP, TP, Column, Decisions, Int32s, Lookups, RowOptions, Target
from classtally._kernels.runtime.language import is_present, kernel, part, stack_record, subroutine


class Chunk(NamedTuple):
    """Rows that end at `stop`. `lookups` lead from their labels and groups to slots in the tables."""

    lookups: Lookups
    true: Column
    pred: Column
    other: Column  # a second model's predictions, or None
    options: RowOptions
    stop: int


@kernel
def count_labels(
    target: Target,
    lookups: Lookups,
    true: Column,
    pred: Column,
    other: Column,
    options: RowOptions,
    first: int,
    stop: int,
    is_atomic: int,
) -> int:
    """Add rows `first:stop` to the target's tables, and return `stop`.

    At a block with a bad value, or a label that has no slot yet, it returns that block's start instead. The blocks
    before have been added by then, unless `is_atomic`: then all are checked before any is added.
    """
    chunk = Chunk(lookups, true, pred, other, options, stop)
    block = stack_record(Block)
    if is_atomic and not _can_add_all(target, chunk, first, block):
        return first
    for start in range(first, stop, BLOCK):
        count = min(BLOCK, stop - start)
        met = _read_block(target, chunk, start, count, block)
        if not can_add(target, met, count):
            return start
        add_totals(target, block, count, is_present(options.groups), met)
        _add_pairs(target, block, count)
        _add_classes(target, block, count)
    return stop


@subroutine
def _add_classes(target: Target, block: Block, count: int) -> None:
    """A right row is a TP of its class. A wrong one is a FN of its true class, and a FP of the predicted one.

    The table is groups × labels × 3. This comes last, since it leaves only the wrong rows in the block.
    """
    if not is_present(target.classes):
        return
    labels = target.labels
    true = block.true
    pred = block.pred

    for i in range(count):
        field = TP if true[i] == pred[i] else FN
        block.cells[i] = (block.groups[i] * labels + true[i]) * 3 + field
    add(target.classes, block, count)

    for i in range(count):
        is_wrong = true[i] != pred[i]
        block.cells[i] = (block.groups[i] * labels + pred[i]) * 3 + FP
        block.times[i] = block.times[i] if is_wrong else 0
        block.amounts[i] = block.amounts[i] if is_wrong else 0.0
    add(target.classes, block, count)


@subroutine
def _add_pairs(target: Target, block: Block, count: int) -> None:
    """Add to the confusion table, or to the joint table of two models, if either is kept."""
    if len(target.sparse.hashed):
        add_hashed(target, block, count, block.true, block.pred, block.other)
    elif is_present(target.sparse):  # with few classes it is dense
        labels = target.labels
        for i in range(count):
            block.cells[i] = (block.groups[i] * labels + block.true[i]) * labels + block.pred[i]
        add(target.sparse, block, count)


@subroutine
def _read_block(target: Target, chunk: Chunk, start: int, count: int, block: Block) -> RowsMet:
    lookups = chunk.lookups
    all_known = read_slots(chunk.true, lookups.true, start, count, chunk.stop, block.true)
    all_known &= read_slots(chunk.pred, lookups.pred, start, count, chunk.stop, block.pred)
    if is_present(chunk.other):
        all_known &= read_slots(chunk.other, lookups.other, start, count, chunk.stop, block.other)
    else:
        clear(block.other, count)
    met = read_options(target, lookups, chunk.options, start, count, chunk.stop, block)
    if not all_known:  # which matters only in the rows that count
        all_known = counted_have_slots(block.true, block.times, count)
        all_known &= counted_have_slots(block.pred, block.times, count)
        all_known &= counted_have_slots(block.other, block.times, count)
    return met if all_known else refused(met)


@subroutine
def _can_add_all(target: Target, chunk: Chunk, first: int, block: Block) -> bool:
    if chunk.stop - first <= BLOCK:  # one block is checked before it is added in any case
        return True
    met = RowsMet(0, 0, 0)
    for start in range(first, chunk.stop, BLOCK):
        met = plus(met, _read_block(target, chunk, start, min(BLOCK, chunk.stop - start), block))
        if met.counted < 0:
            return False
    return can_add(target, met, chunk.stop - first)


@kernel
def count_scores(
    target: Target,
    lookups: Lookups,
    true: Column,
    pred: Column,
    other: Column,
    options: RowOptions,
    decided: Decisions,
    first: int,
    stop: int,
    is_atomic: int,
) -> int:
    """`count_labels`, and the tables of scores too. It is a kernel of its own so that the other compiles sooner."""
    chunk = Chunk(lookups, true, pred, other, options, stop)
    block = stack_record(Block)
    if is_atomic and not _can_add_all(target, chunk, first, block):
        return first
    for start in range(first, stop, BLOCK):
        count = min(BLOCK, stop - start)
        met = _read_block(target, chunk, start, count, block)
        if not can_add(target, met, count):
            return start
        add_totals(target, block, count, is_present(options.groups), met)
        if len(decided.hits):
            _add_ranks(target, block, part(decided.hits, len(decided.hits) - (stop - start), count))
        if len(decided.losses):
            add_probabilities(target, block, count, decided, lookups.columns, stop - start)
        _add_pairs(target, block, count)
        _add_classes(target, block, count)
    return stop


@subroutine
def _add_ranks(target: Target, block: Block, hits: Int32s) -> None:
    ranks = target.rank_count
    for i in range(len(hits)):
        block.cells[i] = block.groups[i] * ranks + hits[i]
    add(target.ranks, block, len(hits))
