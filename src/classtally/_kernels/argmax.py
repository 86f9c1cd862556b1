"""Argmax, ranks and thresholds of scores.

A loop over floats doesn't vectorise, because of NaN. So scores come as their bits, in signed integers of
the same width, and are mapped to keys in the same order. That serves float16 and bfloat16 too, which
Numba lacks. NaN maps beyond infinity, so one range check finds both it and improper probabilities.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from classtally._kernels import INVALID
from classtally._kernels.compiling import Array, helper, i32, kernel, u64

_LANES = 16
_BLOCK = 512


@helper
def _key(like: Array, bits: Any) -> Any:
    """An integer that sorts as the float does, and is the same for 0.0 and -0.0."""
    narrow = like.dtype.type  # Numba would widen to 64 bits, and fit fewer in a vector
    magnitude = narrow(bits & narrow(u64(-1) >> u64(65 - 8 * like.itemsize)))
    return narrow(-magnitude) if bits < 0 else magnitude


@intrinsic  # type: ignore[untyped-decorator]
def _scan_short_row(_context: Any, bits: Any, position: Any, width: Any, lowest: Any) -> Any:
    """The highest key, whether any is below `lowest`, and the first highest column of a row in one vector.

    A loop this short never vectorises, so the vector steps are spelled out. It reads `_LANES` entries.
    """
    returned = types.Tuple([bits.dtype, types.boolean, types.int64])

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        size = bits.dtype.bitwidth
        lane = ir.IntType(size)
        vector = ir.VectorType(lane, _LANES)
        zeros, columns = vector([0] * _LANES), vector(list(range(_LANES)))

        def spread(value: Any) -> Any:
            first = builder.insert_element(zeros, value, ir.IntType(32)(0))
            return builder.shuffle_vector(first, zeros, ir.VectorType(ir.IntType(32), _LANES)([0] * _LANES))

        def lanes_where(operator: str, values: Any, other: Any) -> Any:
            flags = builder.bitcast(builder.icmp_signed(operator, values, spread(other)), ir.IntType(_LANES))
            return builder.zext(flags, ir.IntType(64))

        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        loaded = builder.load(builder.bitcast(builder.gep(data, [arguments[1]]), vector.as_pointer()), align=1)
        magnitudes = builder.and_(loaded, vector([2 ** (size - 1) - 1] * _LANES))
        keys = builder.select(builder.icmp_signed("<", loaded, zeros), builder.sub(zeros, magnitudes), magnitudes)
        # Lanes past the row's end repeat its first key, which changes no answer.
        in_row = builder.icmp_signed("<", columns, spread(context.cast(builder, arguments[2], width, bits.dtype)))
        keys = builder.select(in_row, keys, spread(builder.extract_element(keys, ir.IntType(32)(0))))
        maximum = f"llvm.vector.reduce.smax.v{_LANES}i{size}"
        best = builder.call(
            cgutils.get_or_insert_function(builder.module, ir.FunctionType(lane, [vector]), maximum), [keys]
        )
        too_low = lanes_where("<", keys, context.cast(builder, arguments[3], lowest, bits.dtype))
        found = builder.cttz(lanes_where("==", keys, best), ir.IntType(1)(1))
        return context.make_tuple(builder, returned, [best, cgutils.is_not_null(builder, too_low), found])

    return returned(bits, position, width, lowest), generate


@helper
def _scan_long_row(bits: Array, row: int, lowest: int) -> tuple[Any, bool, int]:
    """As `_scan_short_row`. The maximum comes first and its place afterwards, as each loop then vectorises."""
    width, found = bits.shape[1], 0
    best = least = _key(bits, bits[row, 0])
    for start in range(0, width, _BLOCK):
        top = best
        for i in range(min(_BLOCK, width - start)):
            key = _key(bits, bits[row, u64(start + i)])
            top, least = max(top, key), min(least, key)
        found = start if top > best else found
        best = top
    place = i32(_BLOCK)
    for i in range(min(_BLOCK, width - found)):
        place = min(place, i32(i) if _key(bits, bits[row, u64(found + i)]) == best else i32(_BLOCK))
    return best, least < lowest, found + place


@kernel("out")
def argmax_rows(bits: Array, lowest: int, highest: int, out: Array) -> int:
    """The first highest column of each row, or -1 if a key is out of range. Returns how many got -1."""
    width, invalid = bits.shape[1], 0
    for row in range(len(out)):
        if width <= _LANES and row * width + _LANES <= bits.size:
            best, is_too_low, found = _scan_short_row(bits, row * width, width, lowest)
        else:
            best, is_too_low, found = _scan_long_row(bits, row, lowest)
        valid = (best <= highest) & (not is_too_low)
        out[row] = found if valid else -1
        invalid += not valid
    return invalid


@kernel("out", "best", "least", "found")
def argmax_planes(
    bits: Array, first: int, lowest: int, highest: int, out: Array, best: Array, least: Array, found: Array
) -> None:
    """`argmax_rows` for class × position, from position `first` on. The last three arrays are scratch."""
    for start in range(0, len(out), len(best)):
        size = min(len(best), len(out) - start)
        for i in range(size):
            best[i] = least[i] = _key(bits, bits[0, u64(first + start + i)])
            found[i] = 0
        for column in range(1, len(bits)):
            for i in range(size):
                key = _key(bits, bits[column, u64(first + start + i)])
                found[i] = max(found[i], i32(column) if key > best[i] else i32(0))
                best[i], least[i] = max(best[i], key), min(least[i], key)
        for i in range(size):
            out[u64(start + i)] = found[i] if (least[i] >= lowest) & (best[i] <= highest) else -1


@kernel("out")
def rank_rows(bits: Array, columns: Array, out: Array) -> None:
    """How many columns of each row come before the given one. Of tied columns the lowest comes first."""
    for row in range(len(out)):
        column = min(max(columns[row], 0), bits.shape[1] - 1)
        own = _key(bits, bits[row, column])
        ahead = i32(0)
        for other in range(column):
            ahead = i32(ahead + (_key(bits, bits[row, other]) >= own))
        for other in range(bits.shape[1] - column):
            ahead = i32(ahead + (_key(bits, bits[row, u64(column + other)]) > own))
        out[row] = ahead


@kernel("out")
def exceed(scores: Array, cuts: Array, lowest: float, highest: float, out: Array) -> None:
    """1 where a float is above its column's cut and 0 elsewhere, or `INVALID` if it is out of range."""
    if len(cuts) == 1:
        cut = cuts[0]
        for i in range(len(scores)):
            out[i] = i32(scores[i] > cut) if (scores[i] >= lowest) & (scores[i] <= highest) else INVALID
        return
    for start in range(0, len(scores), len(cuts)):
        for column in range(len(cuts)):
            score = scores[u64(start + column)]
            out[u64(start + column)] = i32(score > cuts[column]) if (score >= lowest) & (score <= highest) else INVALID
