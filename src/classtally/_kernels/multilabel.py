"""Counting multilabel rows, whose cells have been sorted into fields."""

from classtally._kernels.objects import f64, i32, i64, part, stack, u32
from classtally._kernels.records import (
    BLOCK,
    FN,
    FP,
    IGNORED_ROW,
    INVALID,
    TP,
    UNSCORED,
    Bytes,
    Decisions,
    Int64s,
    Lookups,
    RowOptions,
    Target,
)
from classtally._kernels.rows import (
    add_float,
    add_hashed,
    add_scores,
    add_totals,
    has_room,
    read_groups,
    require_slots,
    weigh,
)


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
    """As `count_labels`. Every row has the same columns; or with `offsets`, its own run of cells, each with a slot."""
    groups, status, times, amounts = stack(i32, BLOCK), stack(i32, BLOCK), stack(i64, BLOCK), stack(f64, BLOCK)
    hits, extras, misses = stack(i32, BLOCK), stack(i32, BLOCK), stack(i32, BLOCK)
    slots, labels, classes = lookups.columns, target.labels, target.classes
    counts, sums, carry, width = classes.counts, classes.sums, classes.carry, len(slots)
    lacks_columns = not lookups.pred.size
    origin = stop - (len(offsets) - 1 if len(offsets) else len(fields) // width)

    is_adding, start, rows, entries = not is_atomic or stop - first <= BLOCK, first, 0, 0
    while start < stop:
        n = min(BLOCK, stop - start)
        for i in range(n):
            row = start - origin + i
            begin, size = (offsets[row], offsets[row + 1] - offsets[row]) if len(offsets) else (row * width, width)
            own, tp, fp, fn, unscored, invalid = (
                part(fields, begin, size),
                i32(0),
                i32(0),
                i32(0),
                i32(0),
                lacks_columns,
            )
            for cell in range(size):
                tp, fp, fn = i32(tp + (own[cell] == TP)), i32(fp + (own[cell] == FP)), i32(fn + (own[cell] == FN))
                unscored, invalid = i32(unscored + (own[cell] == UNSCORED)), invalid | (own[cell] == INVALID)
            for cell in range(size if len(offsets) else 0):
                invalid |= slots[begin + cell] < 0
            hits[i], extras[i], misses[i], status[i] = tp, fp, fn, IGNORED_ROW if 0 < size == unscored else -invalid
        read_groups(options.groups, lookups.groups, start, n, stop, groups)
        met = weigh(target, options, start, n, stop, status, times, amounts)
        is_known = require_slots(status, times, n) & require_slots(groups, times, n)
        rows, entries = (met[0] + met[1], entries) if is_adding else (rows + met[0] + met[1], entries + n)
        if not is_known or met[0] < 0 or not has_room(target, rows, entries + n * is_adding):
            break

        if is_adding:
            add_totals(target, groups, times, n, True, met)
            add_hashed(target, groups, hits, extras, misses, times, amounts, n)
            if len(decided.losses):
                add_scores(target, decided, slots, stop - start, groups, times, amounts, n)
            for i in range(n):
                row, base, repeats, amount = start - origin + i, groups[i] * labels, times[i], amounts[i]
                begin, size = (offsets[row], offsets[row + 1] - offsets[row]) if len(offsets) else (row * width, width)
                own, own_slots = part(fields, begin, size), part(slots, begin if len(offsets) else 0, size)
                for cell in range(size if repeats else 0):
                    place, is_kept = 4 * (base + u32(own_slots[cell])) + (own[cell] & 3), own[cell] <= UNSCORED
                    if len(counts):
                        counts[place] += repeats * is_kept
                    else:
                        add_float(sums, carry, place, amount * is_kept)
        start += n
        if start == stop and not is_adding:
            is_adding, start, entries = True, first, -BLOCK  # there is room for all
    return start
