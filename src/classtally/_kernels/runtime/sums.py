"""Adding several floats at once, which Numba doesn't do unasked. Like `vectors`, it compiles for any processor."""

from typing import Any

from numba import types

from classtally._kernels.runtime.buffers import item_address
from classtally._kernels.runtime.emitting import I64, instruction
from classtally._kernels.runtime.vectors import load


@instruction
def add_4(_: Any, source: Any, start: Any, target: Any, place: Any) -> Any:
    """`target[place : place + 4] += source[start : start + 4]`."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        source, start, target, place = arguments
        sums = builder.fadd(load(context, builder, source, start, 4), load(context, builder, target, place, 4))
        address = item_address(context, builder, target, place, I64(4))
        builder.store(sums, builder.bitcast(address, sums.type.as_pointer()), align=1)

    return types.void(source, types.int64, target, types.int64), emit
