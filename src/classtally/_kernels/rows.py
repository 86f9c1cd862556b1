"""The steps that every task's kernel shares: what each row of a block stands for, and adding it to a table."""

from typing import Any

from classtally._kernels.columns import read
from classtally._kernels.objects import bits_as, f64, given, helper, i32, i64, part, stack, u32, u64
from classtally._kernels.records import (
    BLOCK,
    FN,
    FP,
    HASH_FIELDS,
    IGNORED,
    IGNORED_ROW,
    LOG_LOSS,
    ROWS,
    SQUARED_ERROR,
    TN,
    TP,
    UNKNOWN,
    WEIGHTLESS,
    Accumulators,
    Column,
    Decisions,
    Lookup,
    RowOptions,
    Target,
)

_ODD_1, _ODD_2 = u64(0x9E3779B97F4A7C15), u64(0xD6E8FEB86659FD93)


@helper
def field_of(is_true: bool, is_predicted: bool) -> Any:
    """What a row is to one class."""
    return i32((TP if is_predicted else FN) if is_true else (FP if is_predicted else TN))


@helper
def read_slots(column: Column, lookup: Lookup, start: int, count: int, stop: int, slots: Any) -> bool:
    """Read a block's codes as slots. Returns whether all have one."""
    read(column, start, count, stop, slots)
    size, low, table, special = u32(lookup.size), lookup.low, lookup.slots, lookup.special
    highest, signs = u32(0), i32(0)
    for i in range(count):
        highest = max(highest, u32(slots[i]))  # unsigned, so one comparison also rejects negative codes
    is_plain = highest < size and not low
    for pair in range(0, len(special), 2):
        is_plain &= u32(special[pair]) >= size
    if is_plain:
        for i in range(count if len(table) else 0):
            slots[i] = slot = table[u32(slots[i])]
            signs = i32(signs | slot)
        return bool(signs >= 0)
    codes = stack(i32, BLOCK)
    for i in range(count):
        codes[i], place = slots[i], u32(slots[i] - low)
        slots[i] = i32(place) if place < size else i32(UNKNOWN)
    if len(table):
        for i in range(count):
            slots[i] = i32(table[max(slots[i], i32(0))] | (slots[i] >> 31))
    for pair in range(0, len(special), 2):
        code, slot = special[pair], special[pair + 1]
        for i in range(count):
            slots[i] = slot if codes[i] == code else slots[i]
    for i in range(count):
        signs = i32(signs | slots[i])
    return bool(signs >= 0)


@helper
def weigh(
    target: Target, options: RowOptions, start: int, count: int, stop: int, true: Any, times: Any, amounts: Any
) -> tuple[int, int, int]:
    """Fill in how many rows each entry stands for, 0 if it is dropped, and what it adds to a weighted table.

    Returns the rows counted, or -1 for a bad mask, weight or count; those dropped; and of these, the weightless.
    """
    is_bad, is_weighted, counts = False, given(options.weights), stack(i64, BLOCK)
    if given(options.mask):
        read(options.mask, start, count, stop, times)
        for i in range(count):
            is_bad |= u64(times[i]) > u64(1)
    else:
        for i in range(count):
            times[i] = 1
    has_counts = given(options.counts)
    if has_counts:
        read(options.counts, start, count, stop, counts)
    weightless = 0
    if is_weighted:
        read(options.weights, start, count, stop, amounts)
        largest = target.largest_amount
        for i in range(count):
            is_bad |= (times[i] != 0) & (not ((amounts[i] >= 0) & (amounts[i] <= largest)))
            repeats = min(max(counts[i], 0), 2**52) if has_counts else 1
            weightless += 0 if amounts[i] > 0 else times[i] * repeats
            times[i] = times[i] if amounts[i] > 0 else 0
    if has_counts:
        high = low = 0
        for i in range(count):
            times[i] = counts[i] if times[i] else 0
            is_bad |= times[i] < 0
            high, low = high + (times[i] >> 32), low + (times[i] & 0xFFFFFFFF)
        is_bad |= high + (low >> 32) >= 2**31  # their sum would overflow
    counted = ignored = 0
    for i in range(count):
        dropped = times[i] if true[i] == IGNORED_ROW else 0
        times[i] -= dropped
        counted, ignored = counted + times[i], ignored + dropped
    if target.weighted:
        largest = target.largest_amount
        for i in range(count):
            amounts[i] = (amounts[i] if is_weighted else 1.0) * times[i] if times[i] else 0.0
            is_bad |= amounts[i] > largest
    elif is_weighted and counted:
        is_bad = True  # the tables must turn to floats first
    return (-1 if is_bad else counted), ignored + weightless, weightless


@helper
def require_slots(slots: Any, times: Any, count: int) -> bool:
    """Whether every counted row has a slot. The others get the first, to which they add nothing."""
    signs = i32(0)
    for i in range(count):
        slots[i] = slots[i] if times[i] else i32(0)
        signs = i32(signs | slots[i])
    return bool(signs >= 0)


@helper
def read_groups(column: Column, lookup: Lookup, start: int, count: int, stop: int, groups: Any) -> bool:
    if given(column):
        return read_slots(column, lookup, start, count, stop, groups)
    for i in range(count):
        groups[i] = 0
    return True


@helper
def add_totals(target: Target, groups: Any, times: Any, count: int, is_grouped: bool, met: Any) -> None:
    totals = target.totals
    if is_grouped:
        for i in range(count):
            totals[4 * groups[i] + ROWS] += times[i]
    else:
        totals[ROWS] += met[0]
    totals[IGNORED] += met[1] - met[2]
    totals[WEIGHTLESS] += met[2]
    target.rows_left[0] -= met[0] + met[1]


@helper
def add_float(sums: Any, carry: Any, cell: int, amount: float) -> None:
    """Kahan summation: what an addition rounds away is carried into the next."""
    corrected = amount + carry[cell]
    total = sums[cell] + corrected
    carry[cell], sums[cell] = corrected - (total - sums[cell]), total


@helper
def add(table: Accumulators, cells: Any, times: Any, amounts: Any, count: int) -> None:
    """Add `times` to a dense table of integers, or `amounts` to one of floats."""
    counts, sums, carry = table.counts, table.sums, table.carry
    if len(counts):
        for i in range(count):
            counts[cells[i]] += times[i]
    elif len(sums) > 8 * count:
        for i in range(count):
            add_float(sums, carry, cells[i], amounts[i])
    else:  # a block's plain sum keeps 13 digits, and a small table is quickly settled
        for i in range(count):
            carry[cells[i]] += amounts[i]
        for cell in range(len(sums)):
            add_float(sums, carry, cell, 0.0)


@helper
def has_room(target: Target, rows: int, entries: int) -> bool:
    """Whether no counter can overflow, and the hash table can take this many new entries."""
    hashed = target.sparse.hashed
    return bool(0 <= rows <= target.rows_left[0] and (not len(hashed) or hashed[len(hashed) - 1] >= entries))


@helper
def add_hashed(target: Target, groups: Any, a: Any, b: Any, c: Any, times: Any, amounts: Any, count: int) -> None:
    """Add to the cells (group, a, b, c) of a sparse table."""
    hashed, is_weighted = target.sparse.hashed, target.weighted
    entries = len(hashed) // HASH_FIELDS
    for i in range(count):
        if not times[i]:
            continue
        first, second = (i64(groups[i]) << 32 | a[i]) + 1, i64(b[i]) << 32 | c[i]
        entry = i64((u64(first) * _ODD_1 + u64(second) * _ODD_2) >> u64(36)) & (entries - 1)
        while (hashed[HASH_FIELDS * entry] != first) | (hashed[HASH_FIELDS * entry + 1] != second):
            if not hashed[HASH_FIELDS * entry]:
                hashed[HASH_FIELDS * entry], hashed[HASH_FIELDS * entry + 1] = first, second
                hashed[len(hashed) - 1] -= 1
                break
            entry = (entry + 1) & (entries - 1)
        place = HASH_FIELDS * entry + 2
        if is_weighted:
            before, corrected = bits_as(hashed[place], f64), amounts[i] + bits_as(hashed[place + 1], f64)
            hashed[place] = bits_as(before + corrected, i64)
            hashed[place + 1] = bits_as(corrected - (before + corrected - before), i64)
        else:
            hashed[place] += times[i]


@helper
def add_scores(
    target: Target, decided: Decisions, columns: Any, left: int, groups: Any, times: Any, amounts: Any, count: int
) -> None:
    """Add a block's bins and losses. `columns` holds each column's slot; `left` rows remain in the chunk."""
    bins, probabilities, losses = decided.bins, decided.probabilities, decided.losses
    rows, size, labels, is_weighted = len(losses) // 2, target.bin_count, target.labels, target.weighted
    for i in range(0 if is_weighted else count):
        amounts[i] = times[i]
    for column in range(len(bins) // rows):
        is_class = column < len(columns)
        table, masses = (target.bins, target.bin_sums) if is_class else (target.confidence, target.confidence_sums)
        counts, sums, carry, mass, mass_carry = table.counts, table.sums, table.carry, masses.sums, masses.carry
        found, chances = (
            part(bins, (column + 1) * rows - left, count),
            part(probabilities, (column + 1) * rows - left, count),
        )
        offset, stride = (columns[column] * size, labels * size) if is_class else (0, size)
        for i in range(count):
            if (found[i] >= 0) & (times[i] != 0):
                cell = groups[i] * stride + offset
                if is_weighted:
                    add_float(sums, carry, 2 * cell + found[i], amounts[i])
                else:
                    counts[2 * cell + found[i]] += times[i]
                add_float(mass, mass_carry, cell + (found[i] >> 1), chances[i] * amounts[i])
    sums, carry = target.losses.sums, target.losses.carry
    log_loss = squared = 0.0
    for i in range(count):
        if times[i]:
            log_loss += losses[(LOG_LOSS + 1) * rows - left + i] * amounts[i]
            squared += losses[(SQUARED_ERROR + 1) * rows - left + i] * amounts[i]
        if i == count - 1 or groups[i] != groups[i + 1]:
            add_float(sums, carry, 2 * groups[i] + LOG_LOSS, log_loss)
            add_float(sums, carry, 2 * groups[i] + SQUARED_ERROR, squared)
            log_loss = squared = 0.0


@helper
def first_hit(top_k: Any, rank: int) -> int:
    """The place of the first k that a row of this rank hits, or `len(top_k)`."""
    place = 0
    while place < len(top_k) and rank >= top_k[place]:
        place += 1
    return place
