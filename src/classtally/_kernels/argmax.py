"""Each row's highest score, and the rank of its true class. Scores are compared as integers: see `float_keys`."""

from typing import Any, NamedTuple

from classtally._kernels.blocks import first_hit
from classtally._kernels.reading import Run, locate, read_slots
from classtally._kernels.records import BLOCK, Column, Int32s, Lookup
from classtally._kernels.runtime.columns import axis_of, copy_items, layout_of
from classtally._kernels.runtime.float_keys import ROW_LANES, highest_column, key_of
from classtally._kernels.runtime.language import (
    address_of,
    at,
    i16,
    i32,
    i64,
    inlined,
    kernel,
    part,
    size_of,
    stack,
    subroutine,
)
from classtally._kernels.runtime.vectors import prefetch

_TILE = 1024  # rows that are compared class by class
_STRETCH = 128  # rows between two looks ahead


class _Scores(NamedTuple):
    """Some rows that lie evenly, their classes, and the lowest and highest key that a score may have."""

    rows: Run
    width: int
    step: int  # from one class to the next, in bytes
    lowest: int
    highest: int


@subroutine
def _argmax(
    integer: Any,
    limits: tuple[int, int],
    scores: Column,
    true: Column,
    columns: Lookup,
    top_k: Int32s,
    rows: tuple[int, int, int],
    pred: Int32s,
    hits: Int32s,
) -> int:
    """Fill `pred` and `hits` for rows `first:last` of a chunk that ends at `stop`. The last axis is the classes."""
    row, last, stop = rows
    origin = stop - len(pred)
    axes = layout_of(scores).axes - 1
    classes = axis_of(scores, axes)
    all_ranks = stack(i32, _TILE)
    highest_k = top_k[len(top_k) - 1] if len(hits) else 0
    while row < last:
        run = locate(scores, row, axes)
        count = min(run.size, last - row, _TILE)
        ranks = part(all_ranks, 0, count if len(hits) else 0)  # at first, each row's true column
        for done in range(0, len(ranks), BLOCK):
            read_slots(true, columns, row + done, min(BLOCK, count - done), stop, part(all_ranks, done, BLOCK))
        tile = _Scores(run, classes.length, classes.stride, limits[0], limits[1])
        if classes.stride == size_of(integer):
            _scan_rows(integer, tile, part(pred, row - origin, count), ranks, highest_k)
        else:
            _scan_planes(integer, tile, part(pred, row - origin, count), ranks)
        for i in range(len(ranks)):
            hits[row - origin + i] = first_hit(top_k, ranks[i])
        row += count
    return 0


@subroutine
def _scan_rows(integer: Any, scores: _Scores, pred: Int32s, ranks: Int32s, highest_k: int) -> None:
    """For classes that lie side by side."""
    rows = scores.rows
    width = scores.width
    size = size_of(integer)
    padded = stack(integer, ROW_LANES)
    with_room = rows.size  # the rows from which a whole vector can be read without reaching past the array
    if width < ROW_LANES:
        with_room = rows.size - (ROW_LANES - 1) // width if rows.stride == width * size else 0
    for i in range(len(pred)):
        address = rows.address + i * rows.stride
        bits = at(address, integer, max(width, ROW_LANES))
        if i >= with_room:
            copy_items(address, size, size, width, address_of(padded))
            bits = padded
        pred[i] = highest_column(bits, width, scores.lowest, scores.highest)
        if len(ranks):
            column = i32(min(max(ranks[i], 0), width - 1))
            ranks[i] = 0 if column == pred[i] else _rank(bits, width, column, highest_k)


@inlined
def _rank(bits: Any, width: int, column: int, highest_k: int) -> int:
    """How many columns come before this one; exact below `highest_k`. Of tied columns the lowest comes first."""
    own = key_of(bits[column])
    ahead = i32(0)
    first = 0
    while first < width and ahead < highest_k:
        some = part(bits, first, min(width - first, 8 * ROW_LANES))
        for other in range(len(some)):
            key = key_of(some[other])
            ahead = i32(ahead + ((key > own) | ((key == own) & (i32(first + other) < column))))
        first += len(some)
    return ahead


@subroutine
def _scan_planes(integer: Any, scores: _Scores, pred: Int32s, ranks: Int32s) -> None:
    """For classes that lie apart, as in images: a class at a time, over all the rows."""
    address = scores.rows.address
    stride = scores.rows.stride
    size = size_of(integer)
    count = len(pred)
    lowest = integer(scores.lowest)
    beyond = integer((1 << 8 * size - 1) - 1)
    best = stack(integer, _TILE)
    gathered = stack(integer, _TILE)
    true_keys = stack(integer, _TILE)
    true_columns = stack(i32, _TILE)
    for i in range(count):
        best[i] = lowest
        pred[i] = 0
    for i in range(len(ranks)):
        true_columns[i] = min(max(ranks[i], 0), scores.width - 1)
        true_keys[i] = key_of(at(address + i * stride + true_columns[i] * scores.step, integer, 1)[0])
        ranks[i] = 0

    for column in range(scores.width):
        plane = address + column * scores.step
        bits = at(plane, integer, count)
        if stride != size:
            copy_items(plane, stride, size, count, address_of(gathered))
            bits = gathered
        ahead = plane + scores.step if column + 1 < scores.width else address + count * stride
        for first in range(0, count - count % _STRETCH, _STRETCH):
            for line in range(_STRETCH * size // 64):
                prefetch(ahead + first * size + 64 * line)
            for i in range(_STRETCH):
                _take(key_of(bits[first + i]), lowest, beyond, column, best, pred, first + i)
        for i in range(count - count % _STRETCH, count):
            _take(key_of(bits[i]), lowest, beyond, column, best, pred, i)
        for i in range(len(ranks)):
            key = key_of(bits[i])
            ranks[i] += (key > true_keys[i]) | ((key == true_keys[i]) & (i32(column) < true_columns[i]))

    highest = scores.highest
    for i in range(count):
        pred[i] = pred[i] if best[i] <= highest else -1


@inlined
def _take(key: int, lowest: int, beyond: int, column: int, best: Any, pred: Int32s, row: int) -> None:
    key = key if key >= lowest else beyond  # so that one check finds both ends
    pred[row] = max(pred[row], i32(column) if key > best[row] else i32(0))
    best[row] = max(best[row], key)


# One kernel for each width of float, so that only the one in use is compiled.


@kernel
def argmax_16(
    lowest: int,
    highest: int,
    scores: Column,
    true: Column,
    columns: Lookup,
    top_k: Int32s,
    first: int,
    last: int,
    stop: int,
    pred: Int32s,
    hits: Int32s,
) -> int:
    return _argmax(i16, (lowest, highest), scores, true, columns, top_k, (first, last, stop), pred, hits)


@kernel
def argmax_32(
    lowest: int,
    highest: int,
    scores: Column,
    true: Column,
    columns: Lookup,
    top_k: Int32s,
    first: int,
    last: int,
    stop: int,
    pred: Int32s,
    hits: Int32s,
) -> int:
    return _argmax(i32, (lowest, highest), scores, true, columns, top_k, (first, last, stop), pred, hits)


@kernel
def argmax_64(
    lowest: int,
    highest: int,
    scores: Column,
    true: Column,
    columns: Lookup,
    top_k: Int32s,
    first: int,
    last: int,
    stop: int,
    pred: Int32s,
    hits: Int32s,
) -> int:
    return _argmax(i64, (lowest, highest), scores, true, columns, top_k, (first, last, stop), pred, hits)
