"""Adding a block of rows to a state's tables."""

from classtally._kernels.blocks import Block, RowsMet
from classtally._kernels.records import (
    HASH_FIELDS,
    IGNORED,
    LOG_LOSS,
    ROWS,
    SQUARED_ERROR,
    WEIGHTLESS,
    Accumulators,
    Decisions,
    Floats,
    Int32s,
    Target,
)
from classtally._kernels.runtime.language import bits_as, f64, i64, part, subroutine, u64

_ODD_1 = u64(0x9E3779B97F4A7C15)
_ODD_2 = u64(0xD6E8FEB86659FD93)


@subroutine
def add_dropped(target: Target, met: RowsMet) -> None:
    """Record the rows that don't count, and take all from what the counters can still hold."""
    totals = target.totals
    totals[IGNORED] += met.ignored
    totals[WEIGHTLESS] += met.weightless
    target.rows_left[0] -= met.counted + met.ignored + met.weightless


@subroutine
def add_totals(target: Target, block: Block, count: int, is_grouped: bool, met: RowsMet) -> None:
    add_dropped(target, met)
    totals = target.totals
    if is_grouped:
        for i in range(count):
            totals[4 * block.groups[i] + ROWS] += block.times[i]
    else:
        totals[ROWS] += met.counted


@subroutine
def add_float(sums: Floats, carry: Floats, cell: int, amount: float) -> None:
    """Kahan summation: what an addition rounds away is carried into the next."""
    corrected = amount + carry[cell]
    total = sums[cell] + corrected
    carry[cell] = corrected - (total - sums[cell])
    sums[cell] = total


@subroutine
def add(table: Accumulators, block: Block, count: int) -> None:
    """Add to the block's `cells` of a dense table: its `times` to integers, or its `amounts` to floats."""
    cells = block.cells
    counts = table.counts
    sums = table.sums
    carry = table.carry
    if len(counts):
        for i in range(count):
            counts[cells[i]] += block.times[i]
    elif len(sums) > 8 * count:
        for i in range(count):
            add_float(sums, carry, cells[i], block.amounts[i])
    else:  # a block's plain sum keeps 13 digits, and a small table is quickly gone through
        for i in range(count):
            carry[cells[i]] += block.amounts[i]
        for cell in range(len(sums)):
            add_float(sums, carry, cell, 0.0)


@subroutine
def add_hashed(target: Target, block: Block, count: int, a: Int32s, b: Int32s, c: Int32s) -> None:
    """Add to the cells (group, a, b, c) of the sparse table. An entry's key is two words, and 0 marks a vacant one."""
    hashed = target.sparse.hashed
    is_weighted = target.weighted
    entries = len(hashed) // HASH_FIELDS
    for i in range(count):
        if not block.times[i]:
            continue
        first = (i64(block.groups[i]) << 32 | a[i]) + 1
        second = i64(b[i]) << 32 | c[i]
        entry = i64((u64(first) * _ODD_1 + u64(second) * _ODD_2) >> u64(36)) & (entries - 1)
        while (hashed[HASH_FIELDS * entry] != first) | (hashed[HASH_FIELDS * entry + 1] != second):
            if not hashed[HASH_FIELDS * entry]:
                hashed[HASH_FIELDS * entry] = first
                hashed[HASH_FIELDS * entry + 1] = second
                hashed[len(hashed) - 1] -= 1
                break
            entry = (entry + 1) & (entries - 1)
        place = HASH_FIELDS * entry + 2
        if is_weighted:  # `add_float`, on floats that are kept as their bits
            before = bits_as(hashed[place], f64)
            corrected = block.amounts[i] + bits_as(hashed[place + 1], f64)
            hashed[place] = bits_as(before + corrected, i64)
            hashed[place + 1] = bits_as(corrected - (before + corrected - before), i64)
        else:
            hashed[place] += block.times[i]


@subroutine
def add_probabilities(target: Target, block: Block, count: int, decided: Decisions, slots: Int32s, left: int) -> None:
    """Add a block's bins and losses. `slots` has each column's; `left` rows remain in the chunk, with this block."""
    if not target.weighted:
        for i in range(count):
            block.amounts[i] = block.times[i]
    rows = len(decided.losses) // 2
    size = target.bin_count
    for column in range(len(decided.bins) // rows):
        first = (column + 1) * rows - left
        bins = part(decided.bins, first, count)
        chances = part(decided.probabilities, first, count)
        if column < len(slots):
            offset = slots[column] * size
            _add_bins(target.bins, target.bin_sums, block, bins, chances, offset, target.labels * size)
        else:  # each row's highest probability
            _add_bins(target.confidence, target.confidence_sums, block, bins, chances, 0, size)
    log_losses = part(decided.losses, (LOG_LOSS + 1) * rows - left, count)
    squared_errors = part(decided.losses, (SQUARED_ERROR + 1) * rows - left, count)
    _add_losses(target.losses, block, log_losses, squared_errors)


@subroutine
def _add_bins(
    table: Accumulators, masses: Accumulators, block: Block, bins: Int32s, chances: Floats, offset: int, stride: int
) -> None:
    """A group's bins start at `group * stride + offset`."""
    counts = table.counts
    sums = table.sums
    carry = table.carry
    mass = masses.sums
    mass_carry = masses.carry
    for i in range(len(bins)):
        if (bins[i] >= 0) & (block.times[i] != 0):
            first = block.groups[i] * stride + offset
            if len(counts):
                counts[2 * first + bins[i]] += block.times[i]
            else:
                add_float(sums, carry, 2 * first + bins[i], block.amounts[i])
            add_float(mass, mass_carry, first + (bins[i] >> 1), chances[i] * block.amounts[i])


@subroutine
def _add_losses(table: Accumulators, block: Block, log_losses: Floats, squared_errors: Floats) -> None:
    """Each run of rows in one group is summed first."""
    sums = table.sums
    carry = table.carry
    groups = block.groups
    log_loss = squared = 0.0
    for i in range(len(log_losses)):
        if block.times[i]:
            log_loss += log_losses[i] * block.amounts[i]
            squared += squared_errors[i] * block.amounts[i]
        if i == len(log_losses) - 1 or groups[i] != groups[i + 1]:
            add_float(sums, carry, 2 * groups[i] + LOG_LOSS, log_loss)
            add_float(sums, carry, 2 * groups[i] + SQUARED_ERROR, squared)
            log_loss = squared = 0.0
