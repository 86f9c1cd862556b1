"""Steps on many items at once. They are LLVM's generic vectors, so they compile for any processor."""

from typing import Any

from llvmlite import ir
from numba import types

from classtally._kernels.objects import I32, I64, POINTER, call, instruction, item_address

MASK_BITS = 64


def spread(builder: Any, value: Any, lanes: int) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, lanes)(None), value, I32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(I32, lanes)(None))


def load(context: Any, builder: Any, buffer: Any, start: Any, lanes: int) -> Any:
    address = item_address(context, builder, buffer, start, I64(lanes))
    kind = ir.VectorType(builder.extract_value(buffer, 0).type.pointee, lanes)
    return builder.load(builder.bitcast(address, kind.as_pointer()), align=1)


@instruction
def unequal(_: Any, first: Any, second: Any, start: Any) -> Any:
    """A bit for each of the `MASK_BITS` items from `start` on, set where two buffers differ."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        vectors = (load(context, builder, buffer, arguments[2], MASK_BITS) for buffer in arguments[:2])
        return builder.bitcast(builder.icmp_unsigned("!=", *vectors), I64)

    return types.int64(first, second, types.int64), emit


@instruction
def lowest_bit(_: Any, mask: Any) -> Any:
    """The place of the lowest set bit, or 64."""
    return types.int64(types.int64), lambda _, builder, __, arguments: builder.cttz(arguments[0], ir.IntType(1)(0))


@instruction
def prefetch(_: Any, address: Any) -> Any:
    """Ask for the bytes at an address to be cached. If there are none, it does nothing."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> None:
        read, keep_close, is_data = I32(0), I32(3), I32(1)
        pointer = builder.inttoptr(arguments[0], POINTER)
        call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, read, keep_close, is_data)

    return types.void(types.int64), emit
