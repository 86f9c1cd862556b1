"""Counting indicator matrices. A cell is 0 or 1, `UNJUDGED` or `INVALID`."""

from classtally._kernels import INVALID, UNJUDGED
from classtally._kernels.compiling import Array, i32, kernel, u64


@kernel("out")
def read_cells(values: Array, ignore: int | None, out: Array) -> None:
    for i in range(len(values)):
        cell = i32(values[i] == 1) if (values[i] == 0) | (values[i] == 1) else i32(INVALID)
        if ignore is not None:
            cell = i32(UNJUDGED) if values[i] == ignore else cell
        out[i] = cell


@kernel("classes", "samples")
def count_indicators(
    true: Array, pred: Array, groups: Array | None, amounts: Array | None, classes: Array, samples: Array
) -> None:
    """Fill group × (TP, FP, FN, unjudged) × label, and each row's own (TP, FP, FN). Groups must be in range."""
    for row in range(len(true)):
        group = u64(0) if groups is None else u64(groups[row])
        amount = 1 if amounts is None else amounts[row]
        hits = extras = misses = i32(0)
        for label in range(true.shape[1]):
            t, p = true[row, label], pred[row, label]
            tp, fp, fn = (t == 1) & (p == 1), (t == 0) & (p == 1), (t == 1) & (p == 0)
            classes[group, 0, label] += amount * tp
            classes[group, 1, label] += amount * fp
            classes[group, 2, label] += amount * fn
            classes[group, 3, label] += amount * (t == UNJUDGED)
            hits, extras, misses = i32(hits + tp), i32(extras + fp), i32(misses + fn)
        samples[0, row], samples[1, row], samples[2, row] = hits, extras, misses
