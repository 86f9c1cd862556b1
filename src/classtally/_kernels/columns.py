"""Reading a block of a column, whatever its type and strides, into a buffer of int32, int64 or float64.

The type is looked at once a block, so one compiled kernel serves every mix of types.
"""

from typing import Any

from llvmlite import ir
from numba import types

from classtally._kernels import objects
from classtally._kernels.objects import I32, I64, POINTER, field, helper, i64, instruction, require, stack
from classtally._kernels.records import BLOCK, LIMIT, Column

_LANES = 16
_TYPES = ("b1", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "V2", "f2", "f4", "f8")


@instruction
def describe(_: Any, column: Any) -> Any:
    """A column's address, size, number of axes and type code, and whether it is contiguous."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (array,) = arguments
        ndim, flags = (builder.sext(field(builder, array, at, I32), I64) for at in (objects.NDIM, objects.FLAGS))
        facts = [field(builder, array, objects.DATA, I64), objects.array_size(builder, array), ndim]
        facts += [objects.array_type(builder, array), builder.and_(flags, I64(objects.C_CONTIGUOUS))]
        return context.make_tuple(builder, signature.return_type, facts)

    return types.UniTuple(types.int64, 5)(column), emit


@instruction
def axis_of(_: Any, column: Any, axis: Any) -> Any:
    """An axis' length and stride."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lists = (field(builder, arguments[0], at, POINTER) for at in (objects.SHAPE, objects.STRIDES))
        facts = [field(builder, values, builder.mul(arguments[1], I64(8)), I64) for values in lists]
        return context.make_tuple(builder, signature.return_type, facts)

    return types.UniTuple(types.int64, 2)(column, types.int64), emit


@instruction
def at(_: Any, address: Any, dtype: Any, size: Any) -> Any:
    """The buffer of `size` items at an address."""
    kind = objects.BufferType(dtype.instance_type)

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return objects.make_buffer(context, builder, kind, builder.inttoptr(arguments[0], POINTER), arguments[2])

    return kind(types.int64, dtype, types.int64), emit


@instruction
def address_of(_: Any, buffer: Any) -> Any:
    return types.int64(buffer), lambda _, b, __, arguments: b.ptrtoint(b.extract_value(arguments[0], 0), I64)


@instruction
def copy_items(_: Any, source: Any, stride: Any, itemsize: Any, count: Any, target: Any) -> Any:
    """Lay `count` items that lie `stride` bytes apart side by side."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> None:
        source, stride, itemsize, count, target = arguments
        for size in (1, 2, 4, 8):
            kind = ir.IntType(8 * size)
            with builder.if_then(builder.icmp_signed("==", itemsize, I64(size))), objects.loop(builder, count) as i:
                item = field(builder, builder.inttoptr(source, POINTER), builder.mul(i, stride), kind)
                builder.store(item, builder.gep(builder.inttoptr(target, kind.as_pointer()), [i]))

    return types.void(*[types.int64] * 5), emit


def _vector(kind: Any, value: Any = None) -> Any:
    return ir.VectorType(kind, _LANES) if value is None else ir.VectorType(kind, _LANES)([value] * _LANES)


def _as_floats(builder: Any, bits: Any, name: str) -> Any:
    single, double = _vector(ir.FloatType()), _vector(ir.DoubleType())
    if name == "f8":
        return builder.bitcast(bits, double)
    if name == "V2":
        bits = builder.shl(builder.zext(bits, _vector(I32)), _vector(I32, 16))
    elif name == "f2":  # by its bits, as not every processor can convert it
        half = builder.zext(bits, _vector(I32))
        magnitude = builder.shl(builder.and_(half, _vector(I32, 0x7FFF)), _vector(I32, 13))
        scaled = builder.fmul(builder.bitcast(magnitude, single), _vector(ir.FloatType(), 2.0**112))
        is_finite = builder.icmp_unsigned("<", magnitude, _vector(I32, 0x7C00 << 13))
        beyond = builder.or_(magnitude, _vector(I32, 0x7F80 << 16))
        sign = builder.shl(builder.and_(half, _vector(I32, 0x8000)), _vector(I32, 16))
        bits = builder.or_(builder.select(is_finite, builder.bitcast(scaled, _vector(I32)), beyond), sign)
    return builder.fpext(builder.bitcast(bits, single), double)


def _converted(builder: Any, bits: Any, name: str, wanted: Any) -> Any:
    """Integers out of range get the nearest limit. A float that is no integer in range gets the lowest."""
    lane, out = bits.type.element, _vector(wanted)
    if name == "b1":
        bits = builder.zext(builder.icmp_unsigned("!=", bits, _vector(lane, 0)), bits.type)
    if wanted == ir.DoubleType():
        if name[0] in "fV":
            return _as_floats(builder, bits, name)
        return (builder.sitofp if name[0] == "i" else builder.uitofp)(bits, out)
    limit = LIMIT if wanted == I32 else 2**63 - 1
    if name[0] in "fV":
        floats, double = _as_floats(builder, bits, name), ir.DoubleType()
        below = builder.fcmp_ordered("<", floats, _vector(double, float(limit)))
        above = builder.fcmp_ordered(">", floats, _vector(double, -float(limit)))
        whole = builder.fptosi(builder.select(builder.and_(below, above), floats, _vector(double, 0.0)), out)
        is_whole = builder.fcmp_ordered("==", builder.sitofp(whole, floats.type), floats)
        return builder.select(is_whole, whole, _vector(wanted, -limit))
    if lane.width < wanted.width:
        return (builder.sext if name[0] == "i" else builder.zext)(bits, out)
    if name == "u8" and wanted == I64:
        return bits  # beyond int64 they read as negative, which no count is
    bounds = [("smin", limit), ("smax", -limit)] if name[0] == "i" else [("umin", limit)]
    for operation, bound in bounds:
        bits = objects.call(builder, f"llvm.{operation}.v{_LANES}i{lane.width}", bits.type, bits, _vector(lane, bound))
    return builder.trunc(bits, out)


@instruction
def _convert(_: Any, source: Any, code: Any, count: Any, out: Any) -> Any:
    """Convert `count` items, at least `_LANES`, of the type `code`. The last vector may overlap the one before."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        source, code, count, buffer = arguments
        target, wanted = (
            objects.item_address(context, builder, buffer, I64(0), count),
            context.get_value_type(out.dtype),
        )
        vectors, last = builder.udiv(builder.add(count, I64(_LANES - 1)), I64(_LANES)), builder.sub(count, I64(_LANES))
        for name in _TYPES:
            size = int(name[1])
            is_this = builder.icmp_signed("==", code, I64(objects.type_code(name[0], size)))
            with builder.if_then(is_this), objects.loop(builder, vectors) as step:
                first = objects.call(builder, "llvm.smin.i64", I64, builder.mul(step, I64(_LANES)), last)
                address = builder.inttoptr(builder.add(source, builder.mul(first, I64(size))), POINTER)
                values = _converted(builder, field(builder, address, 0, _vector(ir.IntType(8 * size))), name, wanted)
                builder.store(values, builder.bitcast(builder.gep(target, [first]), values.type.as_pointer()), align=1)

    return types.void(types.int64, types.int64, types.int64, out), emit


@helper
def locate(column: Column, item: int, axes: int) -> tuple[int, int, int]:
    """Where an item of the first `axes` axes lies, and how many follow at what stride before the next jump."""
    address, run, stride, span, is_even = describe(column)[0], 1, 0, 0, True
    for axis in range(axes - 1, -1, -1):
        length, step = axis_of(column, axis)
        if length > 1:
            if not span:
                stride, run, span = step, length - item % length, length
            elif is_even and step == stride * span:  # this axis carries on where the later ones end
                run, span = run + (length - 1 - item % length) * span, span * length
            else:
                is_even = False
            address, item = address + item % length * step, item // length
    return address, run, stride


@helper
def _gather(column: Column, first: int, count: int, target: int) -> None:
    _, _, ndim, code, _ = describe(column)
    while count:
        address, run, stride = locate(column, first, ndim)
        run = min(run, count)
        copy_items(address, stride, code >> 8, run, target)
        first, count, target = first + run, count - run, target + run * (code >> 8)


@helper
def read(column: Column, start: int, count: int, stop: int, out: Any) -> None:
    """Read up to `BLOCK` items from `start` on, of a chunk that ends at `stop`. `out` has room for `BLOCK`."""
    address, size, _, code, is_contiguous = describe(column)
    first = start - max(0, stop - size)
    require((first >= 0) & (first + count <= size) & (count <= BLOCK))
    address += first * (code >> 8)
    if not is_contiguous or count < _LANES:
        address = address_of(stack(i64, BLOCK))
        _gather(column, first, count, address)
    _convert(address, code, max(count, _LANES), out)
