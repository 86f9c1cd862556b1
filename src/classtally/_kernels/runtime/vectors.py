"""Steps on many items at once. They are LLVM's generic vectors, so they compile for any processor."""

from typing import Any

from llvmlite import ir
from numba import types

from classtally._kernels.runtime.buffers import item_address
from classtally._kernels.runtime.emitting import I1, I8, I32, I64, POINTER, call, instruction


def spread(builder: Any, value: Any, lanes: int) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, lanes)(None), value, I32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(I32, lanes)(None))


def load(context: Any, builder: Any, buffer: Any, start: Any, lanes: int) -> Any:
    address = item_address(context, builder, buffer, start, I64(lanes))
    kind = ir.VectorType(builder.extract_value(buffer, 0).type.pointee, lanes)
    return builder.load(builder.bitcast(address, kind.as_pointer()), align=1)


def _bits_between(lanes: int) -> Any:
    @instruction
    def between(_: Any, data: Any, start: Any, low: Any, high: Any) -> Any:
        """A bit for each of `lanes` bytes from `data[start]` on, set where `low <= byte <= high`."""

        def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            low, high = (builder.trunc(value, I8) for value in arguments[2:])
            above = builder.sub(load(context, builder, arguments[0], arguments[1], lanes), spread(builder, low, lanes))
            found = builder.icmp_unsigned("<=", above, spread(builder, builder.sub(high, low), lanes))
            return builder.zext(builder.bitcast(found, ir.IntType(lanes)), I64)

        return types.int64(data, types.int64, types.int64, types.int64), emit

    return between


between_32 = _bits_between(32)
between_64 = _bits_between(64)


@instruction
def copy_32(_: Any, source: Any, start: Any, target: Any, place: Any) -> Any:
    """`target[place : place + 32] = source[start : start + 32]`."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        vector = load(context, builder, arguments[0], arguments[1], 32)
        address = item_address(context, builder, arguments[2], arguments[3], I64(32))
        builder.store(vector, builder.bitcast(address, vector.type.as_pointer()), align=1)

    return types.void(source, types.int64, target, types.int64), emit


@instruction
def bit_count(_: Any, mask: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, arguments: builder.ctpop(arguments[0])


@instruction
def bit_length(_: Any, mask: Any) -> Any:
    """The place after the highest set bit, or 0."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return builder.sub(I64(64), builder.ctlz(arguments[0], I1(0)))

    return types.int64(types.int64), emit


@instruction
def lowest_bit(_: Any, mask: Any) -> Any:
    """The place of the lowest set bit, or 64."""
    return types.int64(types.int64), lambda _, builder, __, arguments: builder.cttz(arguments[0], I1(0))


@instruction
def prefetch(_: Any, address: Any) -> Any:
    """Ask for the bytes at an address to be cached. If there are none, it does nothing."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> None:
        read = I32(0)
        keep_close = I32(3)
        is_data = I32(1)
        pointer = builder.inttoptr(arguments[0], POINTER)
        call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, read, keep_close, is_data)

    return types.void(types.int64), emit


@instruction
def word(_: Any, data: Any, position: Any) -> Any:
    """The eight bytes from `data[position]` on, at any alignment."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        address = item_address(context, builder, arguments[0], arguments[1], I64(8))
        return builder.load(builder.bitcast(address, I64.as_pointer()), align=1)

    return types.int64(data, types.int64), emit


def polynomial(coefficients: list[float]) -> Any:
    """A function of x, by Estrin's scheme, whose steps don't wait for each other as Horner's do."""

    @instruction
    def evaluate(_: Any, x: Any) -> Any:
        def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
            (power,) = arguments
            terms = list(map(power.type, coefficients))
            while len(terms) > 1:
                pairs = zip(terms[::2], terms[1::2], strict=False)
                unpaired = terms[len(terms) // 2 * 2 :]
                terms = [builder.fadd(low, builder.fmul(high, power)) for low, high in pairs] + unpaired
                power = builder.fmul(power, power)
            return terms[0]

        return x(x), emit

    return evaluate
