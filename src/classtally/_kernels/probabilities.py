"""From scores to probabilities, their bins and each row's losses.

A guide table gives a bin at or just below the right one. That replaces a binary search with one load and, as a rule,
one comparison. The system's exp and log don't vectorise, and differ between platforms, so these are our own.
"""

import math
from typing import Any

from classtally._kernels.reading import read, read_slots
from classtally._kernels.records import (
    BLOCK,
    EPSILON,
    FN,
    GUIDE_FIRST,
    GUIDE_SHIFT,
    GUIDE_SIZE,
    LARGEST_GAP,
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
from classtally._kernels.runtime.language import bits_as, f64, i32, i64, kernel, part, stack, subroutine, u32
from classtally._kernels.runtime.vectors import polynomial

_LARGE_LOSS = 16.0  # above it a probability has lost digits, or is clipped, so the loss is taken from the logits
_LN2_HIGH = 6.93147180369123816490e-01  # it has 32 bits, so its multiples are exact
_LN2_LOW = 1.90821492927058770002e-10
_ROUNDER = 1.5 * 2.0**52  # adding it leaves a whole number, in the lowest bits


_exp_series = polynomial([1 / math.factorial(n) for n in range(2, 14)])
_atanh_series = polynomial([2 / n for n in range(3, 23, 2)])


@subroutine
def _exp_all(values: Any) -> None:
    for i in range(len(values)):
        vanishes = values[i] < -745.2  # an underflow costs some processors a hundred cycles
        x = 0.0 if vanishes else min(values[i], 710.0)
        rounded = x * 1.4426950408889634 + _ROUNDER
        whole = rounded - _ROUNDER
        k = i64(i32(bits_as(rounded, i64)))
        rest = x - whole * _LN2_HIGH - whole * _LN2_LOW
        half = k >> 1  # 2^k in two halves, as it may not be a float
        power = (1 + (rest + rest * rest * _exp_series(rest))) * bits_as(half + 1023 << 52, f64)
        values[i] = 0.0 if vanishes else power * bits_as(k - half + 1023 << 52, f64)


@subroutine
def _surprise_all(likelihoods: Any) -> None:
    """Replace each by its negative logarithm, clipped as in scikit-learn."""
    for i in range(len(likelihoods)):
        bits = bits_as(min(max(likelihoods[i], EPSILON), 1 - EPSILON), i64)
        k = bits - 0x3FE6A09E667F3BCD >> 52  # so that what is left lies between √½ and √2
        rest = bits_as(bits - (k << 52), f64)
        s = (rest - 1) / (rest + 1)
        whole = f64(i32(k))
        likelihoods[i] = -(whole * _LN2_HIGH + (2 * s + (s * s * s * _atanh_series(s * s) + whole * _LN2_LOW)))


@subroutine
def _loss_of_logits(gap: float, top_probability: float) -> float:
    """For a true class whose logit lies `gap` below the highest. Only an infinite gap is clipped."""
    is_finite = gap < LARGEST_GAP
    loss = part(stack(f64, 1), 0, 1)
    loss[0] = top_probability if is_finite else 0.0
    _surprise_all(loss)
    return loss[0] + gap if is_finite else loss[0]


@subroutine
def _score_at(scores: Column, cell: int, cells: int) -> float:
    value = stack(f64, BLOCK)
    read(scores, cell, 1, cells, value)
    return value[0]


@subroutine
def _gap(scores: Column, width: int, row: int, stop: int, top: int, true: int) -> float:
    """How far the logit of a row's true class lies below that of the class `top`."""
    if width == 1:
        return abs(_score_at(scores, row, stop))
    return _score_at(scores, row * width + top, stop * width) - _score_at(scores, row * width + true, stop * width)


@subroutine
def _find_bins(probabilities: Any, edges: Any, guide: Any, bins: Any) -> None:
    """Twice the place of the first edge at or above each probability. Whatever the input, it is inside the tables."""
    for i in range(len(bins)):
        distance = min(probabilities[i], 1 - probabilities[i])
        key = min(max((bits_as(distance, i64) >> GUIDE_SHIFT) - GUIDE_FIRST, 0), GUIDE_SIZE - 1)
        bins[i] = key + GUIDE_SIZE if probabilities[i] > 0.5 else key
    for i in range(len(bins)):
        found = i64(guide[u32(bins[i])])
        clipped = min(probabilities[i], 1.0)
        found += clipped > edges[found]
        while clipped > edges[found]:
            found += 1
        bins[i] = 2 * found


@subroutine
def _softmax(cells: Any, rows: int, pred: Any, top: Any, total: Any) -> None:
    for row in range(rows):
        top[row] = cells[max(pred[row], 0) * rows + row]
        total[row] = 0.0
    if len(cells) == 2 * rows:  # of two columns, a threshold may have chosen the lower
        for row in range(rows):
            top[row] = max(cells[row], cells[rows + row])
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


@kernel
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
    rows = stop - start
    log_loss = part(losses, LOG_LOSS * rows, rows)
    squared = part(losses, SQUARED_ERROR * rows, rows)
    is_multilabel = len(fields) > 0
    given_width = width
    is_binary = width == 1 and not is_multilabel
    is_softmax = is_logits and width > 1 and not is_multilabel
    is_sigmoid = is_logits and not is_softmax

    cells = part(probabilities, rows if is_binary else 0, rows * width)  # one score is for the second class
    _read_by_column(scores, start, stop, width, -1.0 if is_sigmoid else 1.0, cells)
    if is_softmax:
        _softmax(cells, rows, pred, log_loss, squared)
    elif is_sigmoid:
        _exp_all(cells)
        for i in range(len(cells)):
            cells[i] = 1 / (1 + cells[i])
    if is_binary:
        width = 2
        for row in range(rows):
            probabilities[row] = 1 - cells[row]
    for row in range(len(probabilities) - rows * width):  # a last column, of each row's highest
        probabilities[rows * width + row] = probabilities[max(pred[row], 0) * rows + row]
    if len(edges):
        _find_bins(probabilities, edges, guide, bins)

    truth = stack(i32, BLOCK)
    cell_losses = stack(f64, BLOCK)
    for first in range(0, rows, BLOCK):
        count = min(BLOCK, rows - first)
        surprises = part(log_loss, first, count)
        errors = part(squared, first, count)
        for i in range(count):
            surprises[i] = errors[i] = 0.0
        if not is_multilabel:
            read_slots(true, columns, start + first, count, stop, truth)
        for column in range(width):
            chances = part(probabilities, column * rows + first, count)
            found = part(bins, column * rows + first, count)
            if is_multilabel:
                own_fields = part(fields, first * width + column, (count - 1) * width + 1)
                own = part(cell_losses, 0, count)
                _score_cells(own_fields, width, chances, found, own, errors)
                for i in range(count):
                    if is_logits and own[i] > _LARGE_LOSS:
                        logit = _score_at(scores, (start + first + i) * width + column, stop * width)
                        own[i] = _loss_of_logits(abs(logit), max(chances[i], 1 - chances[i]))
                    surprises[i] += own[i]
            else:
                _score_class(truth, column, chances, found, surprises, errors)
        if not is_multilabel:
            _surprise_all(surprises)
            for i in range(count):
                if is_logits and surprises[i] > _LARGE_LOSS and 0 <= truth[i] < width:
                    top = max(pred[first + i], 0) if width > 2 else 1 - truth[i]  # with two, a threshold chose `pred`
                    gap = _gap(scores, given_width, start + first + i, stop, top, truth[i])
                    surprises[i] = _loss_of_logits(gap, probabilities[top * rows + first + i])
        if len(bins) > rows * width:
            for i in range(count):
                bins[rows * width + first + i] += truth[i] == pred[first + i]
    return 0


@subroutine
def _read_by_column(scores: Column, start: int, stop: int, width: int, sign: float, cells: Floats) -> None:
    values = stack(f64, BLOCK)
    rows = stop - start
    row = column = 0
    for first in range(0, len(cells), BLOCK):
        count = min(BLOCK, len(cells) - first)
        read(scores, start * width + first, count, stop * width, values)
        for i in range(count):
            cells[column * rows + row] = sign * values[i]
            is_last = column + 1 == width
            row += is_last
            column = 0 if is_last else column + 1


@subroutine
def _score_class(truth: Int32s, column: int, chances: Floats, bins: Int32s, of_truth: Floats, errors: Floats) -> None:
    """One class's part in each row's squared error, and in the probability of its true class."""
    for i in range(len(chances)):
        is_true = truth[i] == column
        bins[i] += is_true
        of_truth[i] += chances[i] * is_true
        errors[i] += (chances[i] - is_true) * (chances[i] - is_true)


@subroutine
def _score_cells(fields: Bytes, width: int, chances: Floats, bins: Int32s, losses: Floats, errors: Floats) -> None:
    """One label's log loss in each multilabel row, and its part in the squared error. Its fields lie `width` apart."""
    for i in range(len(chances)):
        field = fields[i * width]
        is_true = (field == TP) | (field == FN)
        bins[i] = -1 if field == UNSCORED else bins[i] + is_true
        losses[i] = chances[i] if is_true else 1 - chances[i]
        errors[i] += 0.0 if field == UNSCORED else (chances[i] - is_true) * (chances[i] - is_true)
    _surprise_all(losses)
    for i in range(len(chances)):
        losses[i] = losses[i] if bins[i] >= 0 else 0.0


@kernel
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
    start = stop - len(pred)
    values = stack(f64, BLOCK)
    truth = stack(i32, BLOCK)
    totals = stack(f64, BLOCK)
    squares = stack(f64, BLOCK)  # summed lane by lane, which vectorises
    for row in range(first, last):
        read_slots(true, columns, row, 1, stop, truth)
        column = truth[0]
        own = 0.0
        read(scores, row * width + max(pred[row - start], 0), 1, stop * width, values)
        top = values[0]
        for i in range(min(BLOCK, width)):
            totals[i] = squares[i] = 0.0
        cells = width if 0 <= column < width else 0  # none for a row that is padding, or will be refused
        for cell in range(0, cells, BLOCK):
            block = part(values, 0, min(BLOCK, width - cell))
            read(scores, row * width + cell, len(block), stop * width, values)
            if is_logits:
                for i in range(len(block)):
                    block[i] = 0.0 if block[i] == top else block[i] - top
                _exp_all(block)
            if cell <= column < cell + BLOCK:
                own = block[column - cell]
                block[column - cell] = 0.0
            for i in range(len(block)):
                totals[i] = totals[i] + block[i]
                squares[i] = squares[i] + block[i] * block[i]
        others = squared = 0.0
        for i in range(min(BLOCK, width)):
            others = others + totals[i]
            squared = squared + squares[i]
        scale = 1 / (own + others) if is_logits else 1.0
        loss = part(losses, LOG_LOSS * len(pred) + row - start, 1)
        loss[0] = own * scale
        _surprise_all(loss)
        if is_logits and cells and loss[0] > _LARGE_LOSS:
            loss[0] = _loss_of_logits(top - _score_at(scores, row * width + column, stop * width), scale)
        losses[SQUARED_ERROR * len(pred) + row - start] = squared * scale * scale + (1 - own * scale) ** 2
    return 0
