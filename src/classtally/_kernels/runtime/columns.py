"""Looking at a column, an array of any type and strides, and converting a run of its items."""

from typing import Any, NamedTuple

from llvmlite import ir
from numba import types

from classtally._kernels.records import LIMIT
from classtally._kernels.runtime import objects
from classtally._kernels.runtime.buffers import item_address
from classtally._kernels.runtime.emitting import I32, I64, POINTER, call, field, instruction, loop

LANES = 16
_TYPES = ("b1", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "V2", "f2", "f4", "f8")


class Layout(NamedTuple):
    address: int
    size: int
    axes: int
    type_code: int
    itemsize: int
    is_contiguous: int


class Axis(NamedTuple):
    length: int
    stride: int  # in bytes


def _named_integers(record: Any) -> Any:
    return types.NamedUniTuple(types.int64, len(record._fields), record)


@instruction
def layout_of(_: Any, column: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (array,) = arguments
        type_code = objects.array_type(builder, array)
        flags = builder.sext(field(builder, array, objects.FLAGS, I32), I64)
        layout = Layout(
            address=field(builder, array, objects.DATA, I64),
            size=objects.array_size(builder, array),
            axes=builder.sext(field(builder, array, objects.NDIM, I32), I64),
            type_code=type_code,
            itemsize=builder.udiv(type_code, I64(256)),
            is_contiguous=builder.and_(flags, I64(objects.C_CONTIGUOUS)),
        )
        return context.make_tuple(builder, signature.return_type, layout)

    return _named_integers(Layout)(column), emit


@instruction
def axis_of(_: Any, column: Any, axis: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, place = arguments
        lists = [field(builder, array, offset, POINTER) for offset in (objects.SHAPE, objects.STRIDES)]
        axis = [field(builder, values, builder.mul(place, I64(8)), I64) for values in lists]
        return context.make_tuple(builder, signature.return_type, axis)

    return _named_integers(Axis)(column, types.int64), emit


@instruction
def copy_items(_: Any, source: Any, stride: Any, itemsize: Any, count: Any, target: Any) -> Any:
    """Lay `count` items that lie `stride` bytes apart side by side."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> None:
        source, stride, itemsize, count, target = arguments
        for size in (1, 2, 4, 8):
            kind = ir.IntType(8 * size)
            with builder.if_then(builder.icmp_signed("==", itemsize, I64(size))), loop(builder, count) as i:
                item = field(builder, builder.inttoptr(source, POINTER), builder.mul(i, stride), kind)
                builder.store(item, builder.gep(builder.inttoptr(target, kind.as_pointer()), [i]))

    return types.void(*[types.int64] * 5), emit


def _vector(kind: Any, value: Any = None) -> Any:
    return ir.VectorType(kind, LANES) if value is None else ir.VectorType(kind, LANES)([value] * LANES)


def _as_floats(builder: Any, bits: Any, name: str) -> Any:
    single = _vector(ir.FloatType())
    double = _vector(ir.DoubleType())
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
    lane = bits.type.element
    out = _vector(wanted)
    if name == "b1":
        bits = builder.zext(builder.icmp_unsigned("!=", bits, _vector(lane, 0)), bits.type)
    if wanted == ir.DoubleType():
        if name[0] in "fV":
            return _as_floats(builder, bits, name)
        return (builder.sitofp if name[0] == "i" else builder.uitofp)(bits, out)
    limit = LIMIT if wanted == I32 else 2**63 - 1
    if name[0] in "fV":
        floats = _as_floats(builder, bits, name)
        double = ir.DoubleType()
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
        bits = call(builder, f"llvm.{operation}.v{LANES}i{lane.width}", bits.type, bits, _vector(lane, bound))
    return builder.trunc(bits, out)


@instruction
def convert(_: Any, source: Any, code: Any, count: Any, out: Any) -> Any:
    """Convert `count` items, at least `LANES`, of the type `code`. The last vector may overlap the one before."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        source, code, count, buffer = arguments
        target = item_address(context, builder, buffer, I64(0), count)
        wanted = context.get_value_type(out.dtype)
        vectors = builder.udiv(builder.add(count, I64(LANES - 1)), I64(LANES))
        last = builder.sub(count, I64(LANES))
        for name in _TYPES:
            size = int(name[1])
            is_this = builder.icmp_signed("==", code, I64(objects.type_code(name[0], size)))
            with builder.if_then(is_this), loop(builder, vectors) as step:
                first = call(builder, "llvm.smin.i64", I64, builder.mul(step, I64(LANES)), last)
                address = builder.inttoptr(builder.add(source, builder.mul(first, I64(size))), POINTER)
                values = _converted(builder, field(builder, address, 0, _vector(ir.IntType(8 * size))), name, wanted)
                builder.store(values, builder.bitcast(builder.gep(target, [first]), values.type.as_pointer()), align=1)

    return types.void(types.int64, types.int64, types.int64, out), emit
