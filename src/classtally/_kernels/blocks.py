"""A block: up to 512 rows, read into buffers that stay in a core's first cache, with what each row stands for."""

from typing import Any, NamedTuple

from classtally._kernels.reading import read, read_slots
from classtally._kernels.records import (
    BLOCK,
    FN,
    FP,
    IGNORED_ROW,
    TN,
    TP,
    Floats,
    Int32s,
    Int64s,
    Lookups,
    RowOptions,
    Target,
)
from classtally._kernels.runtime.language import i32, i64, is_present, stack, subroutine, u64


class Block(NamedTuple):
    """An entry a row. The first four are slots."""

    groups: Int32s
    true: Int32s  # for a multilabel row or a sentence: 0, or why it doesn't count
    pred: Int32s
    other: Int32s  # a second model's prediction
    times: Int64s  # how many rows it stands for; 0 if it is dropped
    amounts: Floats  # what it adds to a weighted table
    cells: Int64s  # where it is to be added


class RowsMet(NamedTuple):
    counted: int  # -1 if a value is bad, or has no slot yet
    ignored: int
    weightless: int


@subroutine
def field_of(is_true: bool, is_predicted: bool) -> Any:
    """What a row is to one class."""
    if is_true:
        return i32(TP if is_predicted else FN)
    return i32(FP if is_predicted else TN)


@subroutine
def first_hit(top_k: Int32s, rank: int) -> int:
    """The place of the first k that a row of this rank hits, or `len(top_k)`."""
    place = 0
    while place < len(top_k) and rank >= top_k[place]:
        place += 1
    return place


@subroutine
def clear(slots: Int32s, count: int) -> None:
    for i in range(count):
        slots[i] = 0


@subroutine
def counted_have_slots(slots: Int32s, times: Any, count: int) -> bool:
    """Whether every counted row has a slot. The others get the first, to which they add nothing."""
    signs = i32(0)
    for i in range(count):
        slots[i] = slots[i] if times[i] else i32(0)
        signs = i32(signs | slots[i])
    return bool(signs >= 0)


@subroutine
def read_options(
    target: Target, lookups: Lookups, options: RowOptions, start: int, count: int, stop: int, block: Block
) -> RowsMet:
    """Fill in a block's `groups`, `times` and `amounts`. Its `true` says which rows are ignored."""
    times = block.times
    is_good = True
    if is_present(options.mask):
        read(options.mask, start, count, stop, times)
        for i in range(count):
            is_good &= u64(times[i]) <= u64(1)
    else:
        for i in range(count):
            times[i] = 1

    weightless = 0
    if is_present(options.weights) or is_present(options.counts):
        weightless = _read_weights_and_counts(target, options, start, count, stop, block)
        is_good &= weightless >= 0

    true = block.true
    counted = ignored = 0
    for i in range(count):
        dropped = times[i] if true[i] == IGNORED_ROW else 0
        times[i] -= dropped
        counted += times[i]
        ignored += dropped

    if target.weighted:
        is_good &= _fill_amounts(block, count, is_present(options.weights), target.largest_amount)
    elif is_present(options.weights) and counted:
        is_good = False  # the tables must turn to floats first

    if not is_present(options.groups):
        clear(block.groups, count)
    elif not read_slots(options.groups, lookups.groups, start, count, stop, block.groups):
        is_good &= counted_have_slots(block.groups, times, count)
    return RowsMet(counted if is_good else -1, ignored, weightless)


@subroutine
def _read_weights_and_counts(
    target: Target, options: RowOptions, start: int, count: int, stop: int, block: Block
) -> int:
    """Returns the rows that weigh nothing, or -1 if a weight or count is bad."""
    times = block.times
    weights = block.amounts
    counts = stack(i64, BLOCK)
    has_counts = is_present(options.counts)
    if has_counts:
        read(options.counts, start, count, stop, counts)
    is_bad = False
    weightless = 0
    if is_present(options.weights):
        read(options.weights, start, count, stop, weights)
        largest = target.largest_amount
        for i in range(count):
            is_bad |= (times[i] != 0) & (not ((weights[i] >= 0) & (weights[i] <= largest)))
            repeats = min(max(counts[i], 0), 2**52) if has_counts else 1
            weightless += 0 if weights[i] > 0 else times[i] * repeats
            times[i] = times[i] if weights[i] > 0 else 0
    if has_counts:
        high = low = 0  # the halves of their sum, which can't overflow
        for i in range(count):
            times[i] = counts[i] if times[i] else 0
            is_bad |= times[i] < 0
            high += times[i] >> 32
            low += times[i] & 0xFFFFFFFF
        is_bad |= high + (low >> 32) >= 2**31
    return -1 if is_bad else weightless


@subroutine
def _fill_amounts(block: Block, count: int, has_weights: bool, largest: float) -> bool:
    """Returns whether none is too large."""
    times = block.times
    amounts = block.amounts
    is_bad = False
    for i in range(count):
        weight = amounts[i] if has_weights else 1.0
        amounts[i] = weight * times[i] if times[i] else 0.0
        is_bad |= amounts[i] > largest
    return not is_bad


@subroutine
def refused(met: RowsMet) -> RowsMet:
    return RowsMet(-1, met.ignored, met.weightless)


@subroutine
def plus(first: RowsMet, second: RowsMet) -> RowsMet:
    """The sum of two blocks'. It is refused if the second is, or if it overflows."""
    counted = first.counted + second.counted
    ignored = first.ignored + second.ignored
    weightless = first.weightless + second.weightless
    is_good = min(second.counted, counted, ignored, weightless) >= 0
    return RowsMet(counted if is_good else -1, ignored, weightless)


@subroutine
def can_add(target: Target, met: RowsMet, entries: int) -> bool:
    """Whether the rows are good, no counter can overflow, and the hash table can take this many new entries."""
    left = target.rows_left[0]
    if met.counted < 0 or met.counted > left or met.ignored > left - met.counted:
        return False
    hashed = target.sparse.hashed
    has_entries = not len(hashed) or hashed[len(hashed) - 1] >= entries
    return bool(has_entries and met.weightless <= left - met.counted - met.ignored)
