"""Each row's highest score, and the rank of its true class.

A loop over floats doesn't vectorise, because of NaN. So scores are read as their bits, in signed integers of the
same width, and mapped to keys in the same order. That serves float16 and bfloat16 too. NaN maps beyond infinity, so
one range check finds both it and improper probabilities.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from classtally._kernels import vectors
from classtally._kernels.columns import address_of, at, axis_of, copy_items, describe, locate
from classtally._kernels.objects import I32, I64, call, helper, i16, i32, i64, instruction, loop, part, stack
from classtally._kernels.records import BLOCK, Column, Int32s, Lookup
from classtally._kernels.rows import first_hit, read_slots

_LANES = 16
_TILE, _RUN = 1024, 128  # rows that are compared class by class, and between two looks ahead
_COLUMNS = ir.VectorType(I32, _LANES)(list(range(_LANES)))


def _keys(builder: Any, bits: Any) -> Any:
    """Integers that sort as the floats do, and are the same for 0.0 and -0.0."""
    lane = getattr(bits.type, "element", bits.type)
    magnitudes = builder.and_(bits, bits.type(2 ** (lane.width - 1) - 1))
    return builder.select(
        builder.icmp_signed("<", bits, bits.type(0)), builder.sub(bits.type(0), magnitudes), magnitudes
    )


@instruction
def _key(_: Any, bits: Any) -> Any:
    return bits(bits), lambda _, builder, __, arguments: _keys(builder, arguments[0])


@instruction
def _scan_row(_: Any, bits: Any, width: Any, lowest: Any, highest: Any) -> Any:
    """A row's first highest column, or -1 if a key is out of range. It reads `_LANES` items, however short the row.

    A loop that LLVM vectorises by itself would spend most of a row on its remainder.
    """

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        row, width, lowest, highest = arguments
        lane, found = ir.IntType(bits.dtype.bitwidth), cgutils.alloca_once(builder, I32)

        def keys_at(start: Any) -> Any:
            return _keys(builder, vectors.load(context, builder, row, start, _LANES))

        def spread(value: Any, kind: Any = lane) -> Any:
            return vectors.spread(builder, builder.trunc(value, kind), _LANES)

        def where(left: Any, operator: str, right: Any, then: Any, otherwise: Any) -> Any:
            return builder.select(builder.icmp_signed(operator, left, right), then, otherwise)

        def reduce(operation: str, values: Any) -> Any:
            kind = values.type.element
            return call(builder, f"llvm.vector.reduce.{operation}.v{_LANES}i{kind.width}", kind, values)

        def lanes(left: Any, operator: str, right: Any) -> Any:
            return builder.zext(builder.bitcast(builder.icmp_signed(operator, left, right), ir.IntType(_LANES)), I32)

        def finish(lows: Any, highs: Any, column: Any) -> None:
            outside = builder.or_(lanes(lows, "<", spread(lowest)), lanes(highs, ">", spread(highest)))
            builder.store(where(outside, "==", I32(0), column, I32(-1)), found)

        first = keys_at(I64(0))
        with builder.if_else(builder.icmp_signed("<=", width, I64(_LANES))) as (short, long):
            with short:  # lanes past the row's end repeat its first key, which changes no answer
                keys = where(_COLUMNS, "<", spread(width, I32), first, spread(builder.extract_element(first, I32(0))))
                finish(keys, keys, builder.cttz(lanes(keys, "==", spread(reduce("smax", keys))), ir.IntType(1)(1)))
            with long:  # each lane remembers where it met its highest key. The last vector may overlap the one before.
                highs, lows, starts = (cgutils.alloca_once_value(builder, v) for v in (first, first, _COLUMNS.type(0)))
                last = builder.sub(width, I64(_LANES))

                def take(start: Any) -> None:
                    keys, high, low = keys_at(start), builder.load(highs), builder.load(lows)
                    builder.store(where(keys, ">", high, spread(start, I32), builder.load(starts)), starts)
                    builder.store(where(keys, ">", high, keys, high), highs)
                    builder.store(where(keys, "<", low, keys, low), lows)

                with loop(builder, builder.udiv(builder.sub(last, I64(1)), I64(_LANES))) as step:
                    take(builder.mul(builder.add(step, I64(1)), I64(_LANES)))
                take(last)
                high, columns = builder.load(highs), builder.add(builder.load(starts), _COLUMNS)
                tied = where(high, "==", spread(reduce("smax", high)), columns, spread(width, I32))
                finish(builder.load(lows), high, reduce("smin", tied))
        return builder.load(found)

    return types.int32(bits, types.int64, types.int64, types.int64), emit


def _argmax_of(integer: Any) -> Callable[..., int]:
    size = integer(0).itemsize
    beyond = integer(2 ** (8 * size - 1) - 1)

    @helper
    def scan_rows(
        rows: tuple[int, int, int], width: int, limits: tuple[int, int], pred: Any, ranks: Any, k: int
    ) -> None:
        """For classes that lie side by side. `ranks` comes with each row's true column, and is exact below `k`."""
        (address, run, stride), padded = rows, stack(integer, _LANES)
        with_room = run if width >= _LANES else run - (_LANES - 1) // width if stride == width * size else 0
        for i in range(len(pred)):
            bits = at(address + i * stride, integer, max(width, _LANES))
            if i >= with_room:  # a vector would reach past the array
                copy_items(address + i * stride, size, size, width, address_of(padded))
                bits = padded
            pred[i] = _scan_row(bits, width, limits[0], limits[1])
            if len(ranks):
                column = i32(min(max(ranks[i], 0), width - 1))
                own, ahead, first = _key(bits[column]), i32(0), 0
                while column != pred[i] and first < width and ahead < k:
                    some = part(bits, first, min(width - first, 8 * _LANES))
                    for other in range(len(some)):  # of tied columns the lowest comes first
                        key = _key(some[other])
                        ahead = i32(ahead + ((key > own) | ((key == own) & (i32(first + other) < column))))
                    first += len(some)
                ranks[i] = ahead

    @helper
    def take(bits: int, lowest: int, column: int, best: Any, pred: Any, row: int) -> None:
        key = _key(bits) if _key(bits) >= lowest else beyond  # so that one check finds both ends
        pred[row] = max(pred[row], i32(column) if key > best[row] else i32(0))
        best[row] = max(best[row], key)

    @helper
    def scan_planes(
        rows: tuple[int, int, int], width: int, step: int, limits: tuple[int, int], pred: Any, ranks: Any
    ) -> None:
        """For classes that lie `step` bytes apart, as in images: a class at a time, over all the rows."""
        (address, _, stride), count = rows, len(pred)
        best, own, gathered = stack(integer, _TILE), stack(integer, _TILE), stack(integer, _TILE)
        columns, lowest = stack(i32, _TILE), integer(limits[0])
        for i in range(count):
            best[i], pred[i] = lowest, 0
        for i in range(len(ranks)):
            columns[i], ranks[i] = min(max(ranks[i], 0), width - 1), 0
            own[i] = _key(at(address + i * stride + columns[i] * step, integer, 1)[0])
        for column in range(width):
            bits = at(address + column * step, integer, count)
            if stride != size:
                copy_items(address + column * step, stride, size, count, address_of(gathered))
                bits = gathered
            ahead = address + (column + 1) * step if column + 1 < width else address + count * stride
            for first in range(0, count - count % _RUN, _RUN):
                for line in range(_RUN * size // 64):
                    vectors.prefetch(ahead + first * size + 64 * line)
                for i in range(_RUN):
                    take(bits[first + i], lowest, column, best, pred, first + i)
            for i in range(count - count % _RUN, count):
                take(bits[i], lowest, column, best, pred, i)
            for i in range(len(ranks)):
                key = _key(bits[i])
                ranks[i] += (key > own[i]) | ((key == own[i]) & (i32(column) < columns[i]))
        for i in range(count):
            pred[i] = pred[i] if best[i] <= limits[1] else -1

    def argmax(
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
        """Fill `pred` and `hits` for rows `first:last` of a chunk. The scores' last axis is the classes."""
        axes, ranks, row, start = describe(scores)[2] - 1, stack(i32, _TILE), first, stop - len(pred)
        width, step = axis_of(scores, axes)
        while row < last:
            rows = locate(scores, row, axes)
            count = min(rows[1], last - row, _TILE)
            for done in range(0, count if len(hits) else 0, BLOCK):
                read_slots(true, columns, row + done, min(BLOCK, count - done), stop, part(ranks, done, BLOCK))
            found, ranked = part(pred, row - start, count), part(ranks, 0, count if len(hits) else 0)
            if step == size:
                scan_rows(rows, width, (lowest, highest), found, ranked, top_k[len(top_k) - 1] if len(hits) else 0)
            else:
                scan_planes(rows, width, step, (lowest, highest), found, ranked)
            for i in range(len(ranked)):
                hits[row - start + i] = first_hit(top_k, ranks[i])
            row += count
        return 0

    return argmax


argmax_16, argmax_32, argmax_64 = map(_argmax_of, (i16, i32, i64))
