"""Finding the entities in sentences of tags, and counting them.

true   B-PER I-PER O B-LOC     Both sides are walked together. Where a span ends, it is a true positive if
pred   B-PER O     O B-LOC     the other side's ends there too, with the same start and type.
event        FP    FN      TP
"""

from typing import NamedTuple

from classtally._kernels.adding import add_float, add_totals
from classtally._kernels.blocks import Block, RowsMet, can_add, counted_have_slots, plus, read_options, refused
from classtally._kernels.reading import read, read_slots
from classtally._kernels.records import (
    BARE,
    BEGIN,
    BLOCK,
    END,
    EVENTS_END,
    FN,
    FP,
    IGNORED_COUNT,
    IGNORED_ROW,
    ILL_FORMED_COUNT,
    INSIDE,
    LAST,
    LENIENT,
    MUST_BEGIN,
    OUTSIDE,
    RIGHT_COUNT,
    SENTENCE_FIELDS,
    SINGLE,
    TOKEN_COUNT,
    TP,
    UNIT,
    UNKNOWN,
    Column,
    Int32s,
    Int64s,
    Lookup,
    Lookups,
    RowOptions,
    Target,
)
from classtally._kernels.runtime.language import (
    i32,
    i64,
    inlined,
    is_present,
    kernel,
    part,
    stack,
    stack_record,
    subroutine,
)

_MASKED = -3
# The bits of a token's mark. They lie far enough apart that one addition sums each over a block.
_KEPT, _RIGHT, _IGNORED, _BAD = range(12, 60, 12)
_SUM = 2**12 - 1
_CLOSING = 1 << END | 1 << SINGLE | 1 << LAST | 1 << UNIT
_CONTINUING = 1 << INSIDE | 1 << END | 1 << LAST | 1 << BARE
_ALONE = 1 << SINGLE | 1 << UNIT


class _Walk(NamedTuple):
    """Each side's first and latest tag of its open span, and what has been found so far."""

    true_first: int
    true_last: int
    pred_first: int
    pred_last: int
    are_level: int  # the two open spans began together
    events: int
    ill_formed: int


@inlined
def _is_among(tag: int, prefixes: int) -> int:
    return prefixes >> (tag & 7) & 1


@inlined
def goes_on(last: int, tag: int) -> bool:
    return bool(
        (last & 7 != OUTSIDE) & (last >> 3 == tag >> 3) & _is_among(tag, _CONTINUING) & ~_is_among(last, _CLOSING)
    )


@inlined
def is_well_formed(first: int, last: int, scheme: int) -> bool:
    is_closed = (scheme == MUST_BEGIN) | _is_among(last, _CLOSING)
    return bool((scheme == LENIENT) | _is_among(first, _ALONE) | ((first & 7 == BEGIN) & is_closed))


@inlined
def _step(tag: int, guess: int, walk: _Walk, scheme: int, events: Int32s) -> _Walk:
    """Past one token, with no branch: where a span ends can't be foreseen. It writes beyond the last event."""
    true_ends = not goes_on(walk.true_last, tag)
    pred_ends = not goes_on(walk.pred_last, guess)
    has_ended = true_ends & (walk.true_last & 7 != OUTSIDE)
    is_whole = is_well_formed(walk.true_first, walk.true_last, scheme)
    has_true = has_ended & is_whole
    has_pred = pred_ends & (walk.pred_last & 7 != OUTSIDE) & is_well_formed(walk.pred_first, walk.pred_last, scheme)
    true_type = walk.true_last >> 3
    pred_type = walk.pred_last >> 3
    is_hit = has_true & has_pred & (walk.are_level != 0) & (true_type == pred_type)
    events[walk.events] = 4 * true_type + (TP if is_hit else FN)
    events[walk.events + has_true] = 4 * pred_type + FP
    return _Walk(
        true_first=tag if true_ends else walk.true_first,
        true_last=tag,
        pred_first=guess if pred_ends else walk.pred_first,
        pred_last=guess,
        are_level=i64((true_ends == pred_ends) & (true_ends | (walk.are_level != 0))),
        events=walk.events + has_true + (has_pred > is_hit),
        ill_formed=walk.ill_formed + (has_ended > is_whole),
    )


@inlined
def _mark(truth: Int32s, said: Int32s, count: int, marks: Int64s) -> None:
    """What each token is. The lowest bit says whether it needs a step: most are an O after an O, and don't."""
    for i in range(count):
        is_kept = (truth[i] | said[i]) >= 0
        is_ignored = truth[i] == IGNORED_ROW
        is_right = is_kept & (truth[i] == said[i])
        is_bad = (not is_kept) & (truth[i] > IGNORED_ROW)
        marks[i] = is_kept << _KEPT | is_right << _RIGHT | is_ignored << _IGNORED | is_bad << _BAD | is_kept
    for i in range(count - 1):
        marks[i + 1] -= (truth[i] | said[i] | truth[i + 1] | said[i + 1]) == 0


@kernel
def find_spans(
    true: Column,
    pred: Column,
    hidden: Column,
    true_tags: Lookup,
    pred_tags: Lookup,
    scheme: int,
    offsets: Int64s,
    start: int,
    stop: int,
    sentences: Int64s,
    events: Int32s,
) -> int:
    """Fill the last two for the tokens `start:stop`, in sentences that begin at `offsets`, or else of one length.

    `events` has room for two a token, and two more.
    """
    truth = stack(i32, BLOCK)
    said = stack(i32, BLOCK)
    flags = stack(i32, BLOCK)
    marks = stack(i64, BLOCK)
    steps = stack(i32, BLOCK)
    rows = len(sentences) // SENTENCE_FIELDS
    token = start
    block_start = start
    block_stop = start
    size = 0
    length = (stop - start) // max(1, rows)
    for row in range(rows):
        end = offsets[row + 1] if len(offsets) else token + length
        walk = _Walk(OUTSIDE, OUTSIDE, OUTSIDE, OUTSIDE, 1, size, 0)
        kept = right = ignored = bad = 0
        while token < end:
            if token == block_stop:
                block_start = token
                block_stop = min(token + BLOCK, stop)
                read_slots(true, true_tags, token, block_stop - token, stop, truth)
                read_slots(pred, pred_tags, token, block_stop - token, stop, said)
                if is_present(hidden):
                    read(hidden, token, block_stop - token, stop, flags)
                    for i in range(block_stop - token):
                        truth[i] = i32(_MASKED) if flags[i] else truth[i]
                _mark(truth, said, block_stop - token, marks)
            last = min(end, block_stop)
            total = 0
            count = 0
            for i in range(token - block_start, last - block_start):
                steps[count] = i  # kept only if the token needs a step
                count += marks[i] & 1
                total += marks[i]
            for step in range(count):
                walk = _step(i64(truth[steps[step]]), i64(said[steps[step]]), walk, scheme, events)
            kept = kept + (total >> _KEPT & _SUM)
            right = right + (total >> _RIGHT & _SUM)
            token = last
            ignored = ignored + (total >> _IGNORED & _SUM)
            bad = bad + (total >> _BAD)
        walk = _step(i64(OUTSIDE), i64(OUTSIDE), walk, scheme, events)  # an O ends every span
        size = walk.events
        found = part(sentences, row * SENTENCE_FIELDS, SENTENCE_FIELDS)
        found[EVENTS_END] = size
        found[TOKEN_COUNT] = -1 if bad else kept
        found[RIGHT_COUNT] = right
        found[IGNORED_COUNT] = ignored
        found[ILL_FORMED_COUNT] = walk.ill_formed
    return size


class _Chunk(NamedTuple):
    """What `find_spans` found in the sentences `origin:stop`."""

    lookups: Lookups
    options: RowOptions
    sentences: Int64s
    events: Int32s
    origin: int
    stop: int


@kernel
def count_spans(
    target: Target,
    lookups: Lookups,
    options: RowOptions,
    sentences: Int64s,
    events: Int32s,
    first: int,
    stop: int,
    is_atomic: int,
) -> int:
    """As `count_labels`, with a sentence for a row. `lookups.columns` has the slot of each type."""
    origin = stop - len(sentences) // SENTENCE_FIELDS
    chunk = _Chunk(lookups, options, sentences, events, origin, stop)
    block = stack_record(Block)
    if is_atomic and not _can_add_all(target, chunk, first, block):
        return first
    for start in range(first, stop, BLOCK):
        count = min(BLOCK, stop - start)
        met = _read_block(target, chunk, start, count, block)
        if not can_add(target, met, 0):
            return start
        add_totals(target, block, count, is_present(options.groups), met)
        _add_entities(target, chunk, start, count, block)
        _add_tokens(target, chunk, start, count, block)
    return stop


@inlined
def _sentence(chunk: _Chunk, row: int) -> Int64s:
    return part(chunk.sentences, (row - chunk.origin) * SENTENCE_FIELDS, SENTENCE_FIELDS)


@inlined
def _events_of(chunk: _Chunk, row: int) -> Int32s:
    begin = _sentence(chunk, row - 1)[EVENTS_END] if row > chunk.origin else 0
    return part(chunk.events, begin, _sentence(chunk, row)[EVENTS_END] - begin)


@subroutine
def _read_block(target: Target, chunk: _Chunk, start: int, count: int, block: Block) -> RowsMet:
    slots = chunk.lookups.columns
    for i in range(count):
        is_bad = _sentence(chunk, start + i)[TOKEN_COUNT] < 0
        events = _events_of(chunk, start + i)
        for event in range(len(events)):
            is_bad |= slots[events[event] >> 2] < 0
        block.true[i] = UNKNOWN if is_bad else 0
    met = read_options(target, chunk.lookups, chunk.options, start, count, chunk.stop, block)
    return met if counted_have_slots(block.true, block.times, count) else refused(met)


@subroutine
def _can_add_all(target: Target, chunk: _Chunk, first: int, block: Block) -> bool:
    if chunk.stop - first <= BLOCK:
        return True
    met = RowsMet(0, 0, 0)
    for start in range(first, chunk.stop, BLOCK):
        met = plus(met, _read_block(target, chunk, start, min(BLOCK, chunk.stop - start), block))
        if met.counted < 0:
            return False
    return can_add(target, met, 0)


@subroutine
def _add_entities(target: Target, chunk: _Chunk, start: int, count: int, block: Block) -> None:
    counts = target.classes.counts
    sums = target.classes.sums
    carry = target.classes.carry
    slots = chunk.lookups.columns
    labels = target.labels
    for i in range(count):
        if not block.times[i]:
            continue
        events = _events_of(chunk, start + i)
        for event in range(len(events)):
            cell = 3 * (block.groups[i] * labels + slots[events[event] >> 2]) + (events[event] & 3)
            if len(counts):
                counts[cell] += block.times[i]
            else:
                add_float(sums, carry, cell, block.amounts[i])


@subroutine
def _add_tokens(target: Target, chunk: _Chunk, start: int, count: int, block: Block) -> None:
    tokens = target.tokens.counts
    counts = target.matches.counts
    sums = target.matches.sums
    carry = target.matches.carry
    for i in range(count):
        found = _sentence(chunk, start + i)
        group = block.groups[i]
        for field, number in enumerate((found[TOKEN_COUNT], found[IGNORED_COUNT], found[ILL_FORMED_COUNT])):
            tokens[3 * group + field] += block.times[i] * number
        wrong = found[TOKEN_COUNT] - found[RIGHT_COUNT]
        for field, number in enumerate((wrong, found[RIGHT_COUNT])):
            if len(counts):
                counts[2 * group + field] += block.times[i] * number
            else:
                add_float(sums, carry, 2 * group + field, block.amounts[i] * number)
