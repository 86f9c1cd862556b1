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

_MASKED = -3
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
    if scheme == LENIENT or _is_among(first, _ALONE):
        return True
    return first & 7 == BEGIN and (scheme == MUST_BEGIN or _is_among(last, _CLOSING) != 0)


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
    """Fill the last two for the tokens `start:stop`, in sentences that begin at `offsets`, or else of one length."""
    truth, said, flags = stack(i32, BLOCK), stack(i32, BLOCK), stack(i32, BLOCK)
    rows, token, block_start, block_stop, size = len(sentences) // SENTENCE_FIELDS, start, start, start, 0
    for row in range(rows):
        end = offsets[row + 1] if len(offsets) else token + (stop - start) // rows
        kept = right = ignored = ill_formed = true_last = pred_last = true_first = pred_first = 0
        true_start, pred_start, is_bad = 0, 0, False
        while token <= end:
            tag = guess = 0  # an O after the last token ends every span
            if token < end:
                if token == block_stop:
                    block_start, block_stop = token, min(token + BLOCK, stop)
                    read_slots(true, true_tags, token, block_stop - token, stop, truth)
                    read_slots(pred, pred_tags, token, block_stop - token, stop, said)
                    if given(hidden):
                        read(hidden, token, block_stop - token, stop, flags)
                        for i in range(block_stop - token):
                            truth[i] = i32(_MASKED) if flags[i] else truth[i]
                tag, guess = i64(truth[token - block_start]), i64(said[token - block_start])
                if (tag | guess) < 0:
                    ignored, token = ignored + (tag == IGNORED_ROW), token + 1
                    is_bad |= tag > IGNORED_ROW
                    continue
                kept, right = kept + 1, right + (tag == guess)
            token += 1
            if not tag | guess | true_last | pred_last:
                continue
            true_ends, pred_ends = not _goes_on(true_last, tag), not _goes_on(pred_last, guess)
            has_true = true_ends and true_last & 7 != OUTSIDE
            if has_true and not _is_well_formed(true_first, true_last, scheme):
                has_true, ill_formed = False, ill_formed + 1
            has_pred = pred_ends and pred_last & 7 != OUTSIDE and _is_well_formed(pred_first, pred_last, scheme)
            is_hit = has_true and has_pred and true_start == pred_start and true_last >> 3 == pred_last >> 3
            if has_true:
                events[size], size = 4 * (true_last >> 3) + (TP if is_hit else FN), size + 1
            if has_pred and not is_hit:
                events[size], size = 4 * (pred_last >> 3) + FP, size + 1
            if true_ends:
                true_first, true_start = tag, token
            if pred_ends:
                pred_first, pred_start = guess, token
            true_last, pred_last = tag, guess
        token, found = end, part(sentences, row * SENTENCE_FIELDS, SENTENCE_FIELDS)
        found[EVENTS_END], found[TOKEN_COUNT], found[RIGHT_COUNT] = size, -1 if is_bad else kept, right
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
