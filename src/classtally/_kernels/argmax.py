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
_I32 = ir.IntType(32)
_COLUMNS = ir.VectorType(_I32, _LANES)(list(range(_LANES)))


@helper
def _key(like: Array, bits: Any) -> Any:
    """An integer that sorts as the float does, and is the same for 0.0 and -0.0."""
    narrow = like.dtype.type  # Numba would widen to 64 bits, and fit fewer in a vector
    magnitude = narrow(bits & narrow(u64(-1) >> u64(65 - 8 * like.itemsize)))
    return narrow(-magnitude) if bits < 0 else magnitude


class _Vectors:
    """Emits LLVM steps on `_LANES` keys at once. A loop that Numba vectorises spends most of a row on its remainder."""

    def __init__(self, context: Any, builder: Any, bits: Any, array: Any) -> None:
        self.builder, self.lane = builder, ir.IntType(bits.dtype.bitwidth)
        self._data = context.make_array(bits)(context, builder, array).data

    def spread(self, value: Any, lane: Any) -> Any:
        zeros = ir.VectorType(lane, _LANES)([0] * _LANES)
        first = self.builder.insert_element(zeros, self.builder.trunc(value, lane), _I32(0))
        return self.builder.shuffle_vector(first, zeros, ir.VectorType(_I32, _LANES)([0] * _LANES))

    def keys(self, position: Any) -> Any:
        builder, vector = self.builder, ir.VectorType(self.lane, _LANES)
        loaded = builder.load(builder.bitcast(builder.gep(self._data, [position]), vector.as_pointer()), align=1)
        magnitudes = builder.and_(loaded, vector([2 ** (self.lane.width - 1) - 1] * _LANES))
        zeros = vector([0] * _LANES)
        return self.where(loaded, "<", zeros, builder.sub(zeros, magnitudes), magnitudes)

    def where(self, left: Any, operator: str, right: Any, then: Any, otherwise: Any) -> Any:
        return self.builder.select(self.builder.icmp_signed(operator, left, right), then, otherwise)

    def lanes_where(self, keys: Any, operator: str, key: Any) -> Any:
        """A bit for each lane."""
        flags = self.builder.icmp_signed(operator, keys, self.spread(key, self.lane))
        return self.builder.zext(self.builder.bitcast(flags, ir.IntType(_LANES)), _I32)

    def reduce(self, operation: str, values: Any) -> Any:
        lane = values.type.element
        name, kind = f"llvm.vector.reduce.{operation}.v{_LANES}i{lane.width}", ir.FunctionType(lane, [values.type])
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, kind, name), [values])


def _scan_signature(bits: Any) -> Any:
    return types.Tuple([bits.dtype, types.boolean, types.int32])(bits, types.int64, types.int64, types.int64)


@intrinsic  # type: ignore[untyped-decorator]
def _scan_short_row(_context: Any, bits: Any, position: Any, width: Any, lowest: Any) -> Any:
    """The highest key of a row, whether any is below `lowest`, and the first highest column.

    It reads `_LANES` entries, however short the row.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, position, width, lowest = arguments
        vectors = _Vectors(context, builder, bits, array)
        keys = vectors.keys(position)
        # Lanes past the row's end repeat its first key, which changes no answer.
        first = vectors.spread(builder.extract_element(keys, _I32(0)), vectors.lane)
        keys = vectors.where(_COLUMNS, "<", vectors.spread(width, _I32), keys, first)
        best = vectors.reduce("smax", keys)
        is_too_low = cgutils.is_not_null(builder, vectors.lanes_where(keys, "<", lowest))
        found = builder.cttz(vectors.lanes_where(keys, "==", best), ir.IntType(1)(1))
        return context.make_tuple(builder, signature.return_type, [best, is_too_low, found])

    return _scan_signature(bits), generate


@intrinsic  # type: ignore[untyped-decorator]
def _scan_long_row(_context: Any, bits: Any, position: Any, width: Any, lowest: Any) -> Any:
    """As `_scan_short_row`, for more than `_LANES` columns. Each lane remembers where it met its highest key."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, position, width, lowest = arguments
        vectors, step = _Vectors(context, builder, bits, array), width.type(_LANES)
        first, last = vectors.keys(position), builder.sub(width, step)
        highs, lows, starts = (cgutils.alloca_once_value(builder, v) for v in (first, first, _COLUMNS.type(None)))

        def take(start: Any) -> None:
            keys, high, low = vectors.keys(builder.add(position, start)), builder.load(highs), builder.load(lows)
            builder.store(vectors.where(keys, ">", high, vectors.spread(start, _I32), builder.load(starts)), starts)
            builder.store(vectors.where(keys, ">", high, keys, high), highs)
            builder.store(vectors.where(keys, "<", low, keys, low), lows)

        with cgutils.for_range_slice(builder, step, last, step) as (start, _):
            take(start)
        take(last)  # it may overlap the one before
        best = vectors.reduce("smax", high := builder.load(highs))
        is_too_low = cgutils.is_not_null(builder, vectors.lanes_where(builder.load(lows), "<", lowest))
        columns, beyond = builder.add(builder.load(starts), _COLUMNS), vectors.spread(width, _I32)
        found = vectors.reduce("smin", vectors.where(high, "==", vectors.spread(best, vectors.lane), columns, beyond))
        return context.make_tuple(builder, signature.return_type, [best, is_too_low, found])

    return _scan_signature(bits), generate


@helper
def _scan_one_by_one(bits: Array, row: int, lowest: int) -> tuple[Any, bool, Any]:
    """For the last short rows, where a vector would reach past the array."""
    best, found, is_too_low = _key(bits, bits[row, 0]), 0, False
    for column in range(bits.shape[1]):
        key = _key(bits, bits[row, column])
        found, best = column if key > best else found, max(key, best)
        is_too_low |= key < lowest
    return best, is_too_low, i32(found)


@helper
def _record(out: Array, row: int, scan: tuple[Any, bool, Any], highest: int) -> bool:
    best, is_too_low, found = scan
    is_invalid: bool = (best > highest) | is_too_low
    out[u64(row)] = -1 if is_invalid else found
    return is_invalid


@kernel("out")
def argmax_rows(bits: Array, lowest: int, highest: int, out: Array) -> int:
    """The first highest column of each row, or -1 if a key is out of range. Returns how many got -1."""
    width, invalid = bits.shape[1], 0
    if width > _LANES:
        for row in range(len(out)):
            invalid += _record(out, row, _scan_long_row(bits, row * width, width, lowest), highest)
        return invalid
    with_room = max(0, len(out) - (_LANES - 1) // width)
    for row in range(with_room):
        invalid += _record(out, row, _scan_short_row(bits, row * width, width, lowest), highest)
    for row in range(with_room, len(out)):
        invalid += _record(out, row, _scan_one_by_one(bits, row, lowest), highest)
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
