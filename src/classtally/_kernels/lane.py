"""Adding a small batch straight into a state, when all its labels and groups have slots already."""

from typing import Any

from classtally._kernels.compiling import Array, helper, i64, kernel, u64

MAX_ROWS = 2**16
# A weight below this can't carry a finite float64 sum over into infinity.
_MAX_WEIGHT = 1e280


@helper
def _slot(key: int, slots: Array | None, low: int) -> Any:
    """A key's slot. Unsigned, so an unknown or negative key gives a number beyond any table."""
    if slots is None:
        return u64(key)
    return u64(i64(slots[min(u64(key - low), u64(len(slots) - 1))]) - 1)


@helper
def _add(classes: Array, carry: Array | None, group: int, label: int, field: int, amount: float) -> None:
    if carry is None:
        classes[group, label, field] += amount
    else:
        corrected = amount + carry[group, label, field]
        total = classes[group, label, field] + corrected
        carry[group, label, field] = corrected - (total - classes[group, label, field])
        classes[group, label, field] = total


# It keeps the GIL: giving it up would cost more than the work, and no interrupt can land halfway.
@kernel("totals", "classes", "carry", "pairs", nogil=False)
def add_rows(
    totals: Array,
    classes: Array,
    carry: Array | None,
    pairs: Array | None,
    slots: Array | None,
    low: int,
    ignore: int | None,
    group_slots: Array | None,
    group_low: int,
    groups: Array | None,
    weights: Array | None,
    true: Array,
    pred: Array,
) -> bool:
    """Add every row and return True, or change nothing and return False. See `_state.layout` for fields."""
    size = len(true)
    if len(pred) != size or size > MAX_ROWS:
        return False
    highest = u64(0)
    for row in range(size):
        slot = max(_slot(true[row], slots, low), _slot(pred[row], slots, low))
        if ignore is not None:
            slot = u64(0) if true[row] == ignore else slot
        highest = max(highest, slot)
    refused = highest >= u64(classes.shape[1])
    if groups is not None:
        for row in range(size):
            refused |= _slot(groups[row], group_slots, group_low) >= u64(len(totals))
    if weights is not None:
        for row in range(size):
            refused |= not ((weights[row] > 0) & (weights[row] < _MAX_WEIGHT))
    if refused:
        return False

    ignored = 0
    for row in range(size):
        if ignore is not None and true[row] == ignore:
            ignored += 1
            continue
        t, p = _slot(true[row], slots, low), _slot(pred[row], slots, low)
        amount = 1 if weights is None else weights[row]
        group = u64(0)
        if groups is not None:
            group = _slot(groups[row], group_slots, group_low)
            totals[group, 0] += 1
        wrong = t != p
        _add(classes, carry, group, t, u64(2 * wrong), amount)  # TP or FN
        _add(classes, carry, group, p, u64(1), amount * wrong)  # FP
        if pairs is not None:
            pairs[group, t, p] += 1
    totals[0, 1] += ignored
    if groups is None:
        totals[0, 0] += size - ignored
    return True
