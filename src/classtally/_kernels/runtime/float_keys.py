"""Comparing floats by their bits, in signed integers of the same width.

A loop over floats doesn't vectorise, because of NaN. Their keys sort in the same order, and serve float16 and bfloat16
too. NaN maps beyond infinity, so one range check finds both it and improper probabilities.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from classtally._kernels.runtime import vectors
from classtally._kernels.runtime.emitting import I1, I32, I64, call, instruction, loop

ROW_LANES = 16
_COLUMNS = ir.VectorType(I32, ROW_LANES)(list(range(ROW_LANES)))


def _keys(builder: Any, bits: Any) -> Any:
    """Integers that sort as the floats do, and are the same for 0.0 and -0.0."""
    lane = getattr(bits.type, "element", bits.type)
    magnitudes = builder.and_(bits, bits.type(2 ** (lane.width - 1) - 1))
    return builder.select(
        builder.icmp_signed("<", bits, bits.type(0)), builder.sub(bits.type(0), magnitudes), magnitudes
    )


@instruction
def key_of(_: Any, bits: Any) -> Any:
    """The key of one float."""
    return bits(bits), lambda _, builder, __, arguments: _keys(builder, arguments[0])


@instruction
def highest_column(_: Any, bits: Any, width: Any, lowest: Any, highest: Any) -> Any:
    """A row's first highest column, or -1 if a key is out of range. It reads `ROW_LANES` items, however short the row.

    A loop that LLVM vectorises by itself would spend most of a row on its remainder.
    """

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        row, width, lowest, highest = arguments
        lane = ir.IntType(bits.dtype.bitwidth)
        found = cgutils.alloca_once(builder, I32)

        def keys_at(start: Any) -> Any:
            return _keys(builder, vectors.load(context, builder, row, start, ROW_LANES))

        def spread(value: Any, kind: Any = lane) -> Any:
            return vectors.spread(builder, builder.trunc(value, kind), ROW_LANES)

        def where(left: Any, operator: str, right: Any, then: Any, otherwise: Any) -> Any:
            return builder.select(builder.icmp_signed(operator, left, right), then, otherwise)

        def reduce(operation: str, values: Any) -> Any:
            kind = values.type.element
            return call(builder, f"llvm.vector.reduce.{operation}.v{ROW_LANES}i{kind.width}", kind, values)

        def lanes(left: Any, operator: str, right: Any) -> Any:
            return builder.zext(builder.bitcast(builder.icmp_signed(operator, left, right), ir.IntType(ROW_LANES)), I32)

        def finish(lows: Any, highs: Any, column: Any) -> None:
            outside = builder.or_(lanes(lows, "<", spread(lowest)), lanes(highs, ">", spread(highest)))
            builder.store(where(outside, "==", I32(0), column, I32(-1)), found)

        first = keys_at(I64(0))
        with builder.if_else(builder.icmp_signed("<=", width, I64(ROW_LANES))) as (short, long):
            with short:  # lanes past the row's end repeat its first key, which changes no answer
                keys = where(_COLUMNS, "<", spread(width, I32), first, spread(builder.extract_element(first, I32(0))))
                finish(keys, keys, builder.cttz(lanes(keys, "==", spread(reduce("smax", keys))), I1(1)))
            with long:  # each lane remembers where it met its highest key. The last vector may overlap the one before.
                highs = cgutils.alloca_once_value(builder, first)
                lows = cgutils.alloca_once_value(builder, first)
                starts = cgutils.alloca_once_value(builder, _COLUMNS.type(0))
                last = builder.sub(width, I64(ROW_LANES))

                def take(start: Any) -> None:
                    keys = keys_at(start)
                    high = builder.load(highs)
                    low = builder.load(lows)
                    builder.store(where(keys, ">", high, spread(start, I32), builder.load(starts)), starts)
                    builder.store(where(keys, ">", high, keys, high), highs)
                    builder.store(where(keys, "<", low, keys, low), lows)

                with loop(builder, builder.udiv(builder.sub(last, I64(1)), I64(ROW_LANES))) as step:
                    take(builder.mul(builder.add(step, I64(1)), I64(ROW_LANES)))
                take(last)
                high = builder.load(highs)
                columns = builder.add(builder.load(starts), _COLUMNS)
                tied = where(high, "==", spread(reduce("smax", high)), columns, spread(width, I32))
                finish(builder.load(lows), high, reduce("smin", tied))
        return builder.load(found)

    return types.int32(bits, types.int64, types.int64, types.int64), emit
