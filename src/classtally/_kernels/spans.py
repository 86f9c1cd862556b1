"""Finding the entities in sentences of tags, and counting them.

true   B-PER I-PER O B-LOC     Both sides are walked together. Where a span ends, it is a true positive if
pred   B-PER O     O B-LOC     the other side's ends there too, with the same start and type.
event        FP    FN      TP
"""

from classtally._kernels.columns import read
from classtally._kernels.objects import f64, given, i32, i64, inlined, part, stack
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
    Column,
    Int32s,
    Int64s,
    Lookup,
    Lookups,
    RowOptions,
    Target,
)
from classtally._kernels.rows import add_float, add_totals, has_room, read_groups, read_slots, require_slots, weigh

# Each side's first and latest tag of its open span; whether those began together; the events; the ill-formed spans.
Walk = tuple[int, int, int, int, int, int, int]

_MASKED = -3
_KEPT, _RIGHT, _IGNORED, _BAD, _SUM = 12, 24, 36, 48, 2**12 - 1  # the bits of a mark, far enough apart to sum a block's
_CLOSING = 1 << END | 1 << SINGLE | 1 << LAST | 1 << UNIT
_CONTINUING = 1 << INSIDE | 1 << END | 1 << LAST | 1 << BARE
_ALONE = 1 << SINGLE | 1 << UNIT


@inlined
def _is_among(tag: int, prefixes: int) -> int:
    return prefixes >> (tag & 7) & 1


@inlined
def _goes_on(last: int, tag: int) -> bool:
    return bool(
        (last & 7 != OUTSIDE) & (last >> 3 == tag >> 3) & _is_among(tag, _CONTINUING) & ~_is_among(last, _CLOSING)
    )


@inlined
def _is_well_formed(first: int, last: int, scheme: int) -> bool:
    is_closed = (scheme == MUST_BEGIN) | _is_among(last, _CLOSING)
    return bool((scheme == LENIENT) | _is_among(first, _ALONE) | ((first & 7 == BEGIN) & is_closed))


@inlined
def _step(tag: int, guess: int, walk: Walk, scheme: int, events: Int32s) -> Walk:
    """Past one token, with no branch: where a span ends can't be foreseen. It writes beyond the last event."""
    true_first, true_last, pred_first, pred_last, are_level, size, ill_formed = walk
    true_ends, pred_ends = not _goes_on(true_last, tag), not _goes_on(pred_last, guess)
    has_ended, is_whole = true_ends & (true_last & 7 != OUTSIDE), _is_well_formed(true_first, true_last, scheme)
    has_true = has_ended & is_whole
    has_pred = pred_ends & (pred_last & 7 != OUTSIDE) & _is_well_formed(pred_first, pred_last, scheme)
    is_hit = has_true & has_pred & (are_level != 0) & (true_last >> 3 == pred_last >> 3)
    events[size] = 4 * (true_last >> 3) + (TP if is_hit else FN)
    events[size + has_true] = 4 * (pred_last >> 3) + FP
    return (
        tag if true_ends else true_first,
        tag,
        guess if pred_ends else pred_first,
        guess,
        i64((true_ends == pred_ends) & (true_ends | (are_level != 0))),
        size + has_true + (has_pred > is_hit),
        ill_formed + (has_ended > is_whole),
    )


@inlined
def _mark(truth: Int32s, said: Int32s, count: int, marks: Int64s) -> None:
    """What each token is. The lowest bit says whether it needs a step: most are an O after an O, and don't."""
    for i in range(count):
        is_kept, is_ignored = (truth[i] | said[i]) >= 0, truth[i] == IGNORED_ROW
        is_right, is_bad = is_kept & (truth[i] == said[i]), (not is_kept) & (truth[i] > IGNORED_ROW)
        marks[i] = is_kept << _KEPT | is_right << _RIGHT | is_ignored << _IGNORED | is_bad << _BAD | is_kept
    for i in range(count - 1):
        marks[i + 1] -= (truth[i] | said[i] | truth[i + 1] | said[i + 1]) == 0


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
    truth, said, flags = stack(i32, BLOCK), stack(i32, BLOCK), stack(i32, BLOCK)
    marks, steps = stack(i64, BLOCK), stack(i32, BLOCK)
    rows, token, block_start, block_stop, size = len(sentences) // SENTENCE_FIELDS, start, start, start, 0
    length = (stop - start) // max(1, rows)
    for row in range(rows):
        end = offsets[row + 1] if len(offsets) else token + length
        walk = (0, 0, 0, 0, 1, size, 0)
        kept = right = ignored = bad = 0
        while token < end:
            if token == block_stop:
                block_start, block_stop = token, min(token + BLOCK, stop)
                read_slots(true, true_tags, token, block_stop - token, stop, truth)
                read_slots(pred, pred_tags, token, block_stop - token, stop, said)
                if given(hidden):
                    read(hidden, token, block_stop - token, stop, flags)
                    for i in range(block_stop - token):
                        truth[i] = i32(_MASKED) if flags[i] else truth[i]
                _mark(truth, said, block_stop - token, marks)
            last, total, count = min(end, block_stop), 0, 0
            for i in range(token - block_start, last - block_start):
                steps[count], total, count = i, total + marks[i], count + (marks[i] & 1)
            for step in range(count):
                walk = _step(i64(truth[steps[step]]), i64(said[steps[step]]), walk, scheme, events)
            kept, right = kept + (total >> _KEPT & _SUM), right + (total >> _RIGHT & _SUM)
            token, ignored, bad = last, ignored + (total >> _IGNORED & _SUM), bad + (total >> _BAD)
        _, _, _, _, _, size, ill_formed = _step(OUTSIDE, OUTSIDE, walk, scheme, events)  # an O ends every span
        found = part(sentences, row * SENTENCE_FIELDS, SENTENCE_FIELDS)
        found[EVENTS_END], found[TOKEN_COUNT], found[RIGHT_COUNT] = size, -1 if bad else kept, right
        found[IGNORED_COUNT], found[ILL_FORMED_COUNT] = ignored, ill_formed
    return size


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
    groups, status, times, amounts = stack(i32, BLOCK), stack(i32, BLOCK), stack(i64, BLOCK), stack(f64, BLOCK)
    slots, labels = lookups.columns, target.labels
    classes, matches, tokens = target.classes, target.matches, target.tokens.counts
    counts, sums, carry = classes.counts, classes.sums, classes.carry
    hits, hit_sums, hit_carry = matches.counts, matches.sums, matches.carry
    origin = stop - len(sentences) // SENTENCE_FIELDS

    is_adding, start, rows = not is_atomic or stop - first <= BLOCK, first, 0
    while start < stop:
        n = min(BLOCK, stop - start)
        place = (start - origin) * SENTENCE_FIELDS
        block, begin = part(sentences, place, n * SENTENCE_FIELDS), sentences[place - SENTENCE_FIELDS] if place else 0
        event = begin
        for i in range(n):
            signs = block[i * SENTENCE_FIELDS + TOKEN_COUNT]
            while event < block[i * SENTENCE_FIELDS + EVENTS_END]:
                signs, event = signs | slots[events[event] >> 2], event + 1
            status[i] = signs >> 63
        read_groups(options.groups, lookups.groups, start, n, stop, groups)
        met = weigh(target, options, start, n, stop, status, times, amounts)
        is_known = require_slots(status, times, n) & require_slots(groups, times, n)
        rows = met[0] + met[1] + rows * (not is_adding)
        if not is_known or met[0] < 0 or not has_room(target, rows, 0):
            break

        if is_adding:
            add_totals(target, groups, times, n, True, met)
        for i in range(n * is_adding):
            found, group, repeats = part(block, i * SENTENCE_FIELDS, SENTENCE_FIELDS), groups[i], times[i]
            for event in range(begin, found[EVENTS_END] if repeats else 0):
                cell = 3 * (group * labels + slots[events[event] >> 2]) + (events[event] & 3)
                if len(counts):
                    counts[cell] += repeats
                else:
                    add_float(sums, carry, cell, amounts[i])
            begin = found[EVENTS_END]
            for field, number in enumerate((found[TOKEN_COUNT], found[IGNORED_COUNT], found[ILL_FORMED_COUNT])):
                tokens[3 * group + field] += repeats * number
            for field, number in enumerate((found[TOKEN_COUNT] - found[RIGHT_COUNT], found[RIGHT_COUNT])):
                if len(hits):
                    hits[2 * group + field] += repeats * number
                else:
                    add_float(hit_sums, hit_carry, 2 * group + field, amounts[i] * number)
        start += n
        if start == stop and not is_adding:
            is_adding, start = True, first
    return start
