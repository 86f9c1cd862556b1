"""From scores to probabilities, their bins and each row's losses.

A guide table gives a bin at or just below the right one. That replaces a binary search with one load and, as a rule,
one comparison. The system's exp and log don't vectorise, and differ between platforms, so these are our own.
"""

import math
from typing import Any

from classtally._kernels.columns import read
from classtally._kernels.objects import bits_as, f64, helper, i32, i64, instruction, part, stack, u32
from classtally._kernels.records import (
    BLOCK,
    FN,
    GUIDE_FIRST,
    GUIDE_SHIFT,
    GUIDE_SIZE,
    LOG_LOSS,
    SQUARED_ERROR,
    TP,
    UNSCORED,
    Bytes,
    Column,
    Floats,
    Int32s,
    Lookup,
)
from classtally._kernels.rows import read_slots

_EPSILON = 2.0**-52
_LN2_HIGH, _LN2_LOW = (
    6.93147180369123816490e-01,
    1.90821492927058770002e-10,
)  # the first has 32 bits, so multiples are exact
_ROUNDER = 1.5 * 2.0**52  # adding it leaves a whole number, in the lowest bits


def _polynomial(coefficients: list[float]) -> Any:
    @instruction
    def polynomial(_: Any, x: Any) -> Any:
        def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
            # Estrin's scheme, whose steps don't wait for each other as Horner's do.
            power, terms = arguments[0], list(map(arguments[0].type, coefficients))
            while len(terms) > 1:
                pairs = zip(terms[::2], terms[1::2], strict=False)
                terms = [builder.fadd(a, builder.fmul(b, power)) for a, b in pairs] + terms[len(terms) // 2 * 2 :]
                power = builder.fmul(power, power)
            return terms[0]

        return x(x), emit

    return polynomial


_exp_series = _polynomial([1 / math.factorial(n) for n in range(2, 14)])
_atanh_series = _polynomial([2 / n for n in range(3, 23, 2)])


@helper
def _exp_all(values: Any) -> None:
    for i in range(len(values)):
        vanishes = values[i] < -745.2  # an underflow costs some processors a hundred cycles
        x = 0.0 if vanishes else min(values[i], 710.0)
        rounded = x * 1.4426950408889634 + _ROUNDER
        whole, k = rounded - _ROUNDER, i64(i32(bits_as(rounded, i64)))
        rest, half = x - whole * _LN2_HIGH - whole * _LN2_LOW, k >> 1  # 2^k in two halves, as it may not be a float
        power = (1 + (rest + rest * rest * _exp_series(rest))) * bits_as(half + 1023 << 52, f64)
        values[i] = 0.0 if vanishes else power * bits_as(k - half + 1023 << 52, f64)


@helper
def _surprise_all(likelihoods: Any) -> None:
    """Replace each by its negative logarithm, clipped as in scikit-learn."""
    for i in range(len(likelihoods)):
        bits = bits_as(min(max(likelihoods[i], _EPSILON), 1 - _EPSILON), i64)
        k = bits - 0x3FE6A09E667F3BCD >> 52  # so that what is left lies between √½ and √2
        rest = bits_as(bits - (k << 52), f64)
        s, whole = (rest - 1) / (rest + 1), f64(i32(k))
        likelihoods[i] = -(whole * _LN2_HIGH + (2 * s + (s * s * s * _atanh_series(s * s) + whole * _LN2_LOW)))


@helper
def _find_bins(probabilities: Any, edges: Any, guide: Any, bins: Any) -> None:
    """Twice the place of the first edge at or above each probability. Whatever the input, it is inside the tables."""
    for i in range(len(bins)):
        distance = min(probabilities[i], 1 - probabilities[i])
        key = min(max((bits_as(distance, i64) >> GUIDE_SHIFT) - GUIDE_FIRST, 0), GUIDE_SIZE - 1)
        bins[i] = key + GUIDE_SIZE if probabilities[i] > 0.5 else key
    for i in range(len(bins)):
        found, clipped = i64(guide[u32(bins[i])]), min(probabilities[i], 1.0)
        found += clipped > edges[found]
        while clipped > edges[found]:
            found += 1
        bins[i] = 2 * found


@helper
def _softmax(cells: Any, rows: int, pred: Any, top: Any, total: Any) -> None:
    for row in range(rows):
        top[row], total[row] = cells[max(pred[row], 0) * rows + row], 0.0
    for first in range(0, len(cells), rows):
        column = part(cells, first, rows)
        for row in range(rows):
            column[row] = 0.0 if column[row] == top[row] else column[row] - top[row]  # infinite maxima share the mass
        _exp_all(column)
        for row in range(rows):
            total[row] += column[row]
    for first in range(0, len(cells), rows):
        column = part(cells, first, rows)
        for row in range(rows):
            column[row] /= total[row]


def bin_scores(
    scores: Column,
    width: int,
    is_logits: int,
    true: Column,
    columns: Lookup,
    pred: Int32s,
    fields: Bytes,
    edges: Floats,
    guide: Int32s,
    start: int,
    stop: int,
    bins: Int32s,
    probabilities: Floats,
    losses: Floats,
) -> int:
    """Fill the last three for rows `start:stop`: from the truth and `pred`, or for multilabel rows from `fields`.

    They hold a column at a time, so that every loop runs over the rows and vectorises however few the classes are.
    """
    rows, values, truth, row, column = stop - start, stack(f64, BLOCK), stack(i32, BLOCK), 0, 0
    is_binary, is_softmax = width == 1 and not len(fields), width > 1 and not len(fields)
    log_loss, squared = part(losses, LOG_LOSS * rows, rows), part(losses, SQUARED_ERROR * rows, rows)
    cells, sign = part(probabilities, rows * is_binary, rows * width), -1.0 if is_logits and not is_softmax else 1.0
    for first in range(0, len(cells), BLOCK):
        count = min(BLOCK, len(cells) - first)
        read(scores, start * width + first, count, stop * width, values)
        for i in range(count):
            cells[column * rows + row] = sign * values[i]
            row, column = (row + 1, 0) if column + 1 == width else (row, column + 1)
    if is_logits and is_softmax:
        _softmax(cells, rows, pred, log_loss, squared)
    elif is_logits:
        _exp_all(cells)
        for i in range(len(cells)):
            cells[i] = 1 / (1 + cells[i])
    width += is_binary
    for row in range(rows * is_binary):
        probabilities[row] = 1 - cells[row]
    for row in range(len(probabilities) - rows * width):
        probabilities[rows * width + row] = probabilities[max(pred[row], 0) * rows + row]
    if len(edges):
        _find_bins(probabilities, edges, guide, bins)

    for first in range(0, rows, BLOCK):
        count = min(BLOCK, rows - first)
        surprises, errors, likelihoods = (
            part(log_loss, first, count),
            part(squared, first, count),
            part(values, 0, count),
        )
        if not len(fields):
            read_slots(true, columns, start + first, count, stop, truth)
        for i in range(count):
            surprises[i] = errors[i] = 0.0
        for column in range(width):
            chances, found = part(probabilities, column * rows + first, count), part(bins, column * rows + first, count)
            for i in range(0 if len(fields) else count):
                is_true = truth[i] == column
                found[i] += is_true
                surprises[i] += chances[i] * is_true
                errors[i] += (chances[i] - is_true) * (chances[i] - is_true)
            if len(fields):
                for i in range(count):
                    field = fields[(first + i) * width + column]
                    is_true = (field == TP) | (field == FN)
                    found[i] = -1 if field == UNSCORED else found[i] + is_true
                    likelihoods[i] = chances[i] if is_true else 1 - chances[i]
                    errors[i] += 0.0 if field == UNSCORED else (chances[i] - is_true) * (chances[i] - is_true)
                _surprise_all(likelihoods)
                for i in range(count):
                    surprises[i] += likelihoods[i] if found[i] >= 0 else 0.0
        if not len(fields):
            _surprise_all(surprises)
        for i in range(count if len(bins) > rows * width else 0):
            bins[rows * width + first + i] += truth[i] == pred[first + i]
    return 0


def sum_losses(
    scores: Column,
    width: int,
    is_logits: int,
    true: Column,
    columns: Lookup,
    pred: Int32s,
    first: int,
    last: int,
    stop: int,
    losses: Floats,
) -> int:
    """The losses of `bin_scores` for rows `first:last`, a row at a time: for many classes, with no temporaries."""
    start, values, truth = stop - len(pred), stack(f64, BLOCK), stack(i32, BLOCK)
    totals, squares = stack(f64, BLOCK), stack(f64, BLOCK)  # summed lane by lane, which vectorises
    for row in range(first, last):
        read_slots(true, columns, row, 1, stop, truth)
        column, own = truth[0], 0.0
        read(scores, row * width + max(pred[row - start], 0), 1, stop * width, values)
        top = values[0]
        for i in range(min(BLOCK, width)):
            totals[i] = squares[i] = 0.0
        for cell in range(0, width if 0 <= column < width else 0, BLOCK):  # or the row is padding, or refused
            block = part(values, 0, min(BLOCK, width - cell))
            read(scores, row * width + cell, len(block), stop * width, values)
            if is_logits:
                for i in range(len(block)):
                    block[i] = 0.0 if block[i] == top else block[i] - top
                _exp_all(block)
            if cell <= column < cell + BLOCK:
                own, block[column - cell] = block[column - cell], 0.0
            for i in range(len(block)):
                totals[i], squares[i] = totals[i] + block[i], squares[i] + block[i] * block[i]
        others = squared = 0.0
        for i in range(min(BLOCK, width)):
            others, squared = others + totals[i], squared + squares[i]
        scale = 1 / (own + others) if is_logits else 1.0
        losses[LOG_LOSS * len(pred) + row - start] = own * scale
        losses[SQUARED_ERROR * len(pred) + row - start] = squared * scale * scale + (1 - own * scale) ** 2
    _surprise_all(part(losses, LOG_LOSS * len(pred) + first - start, last - first))
    return 0
