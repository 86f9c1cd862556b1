"""Small steps in writing LLVM's code."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

I1 = ir.IntType(1)
I8 = ir.IntType(8)
I32 = ir.IntType(32)
I64 = ir.IntType(64)
POINTER = I8.as_pointer()


def instruction(define: Callable[..., tuple[Any, Callable[..., Any]]]) -> Any:
    """Make a word for kernels. `define` takes a context and types, and gives a signature and an emitter."""
    return intrinsic(prefer_literal=True)(define)


def field(builder: Any, address: Any, offset: Any, kind: Any) -> Any:
    """The value that lies `offset` bytes after an address."""
    place = builder.gep(address, [I64(offset) if isinstance(offset, int) else offset])
    return builder.load(builder.bitcast(place, kind.as_pointer()), align=1)


def call(builder: Any, name: str, returned: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(returned, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def symbol(builder: Any, name: str) -> Any:
    """The address of one of `symbols.SYMBOLS`."""
    return builder.module.globals.get(name) or ir.GlobalVariable(builder.module, I8, name)


def raise_if(context: Any, builder: Any, condition: Any, error: type[Exception]) -> None:
    with builder.if_then(condition, likely=False):
        context.call_conv.return_user_exc(builder, error)


@contextmanager
def loop(builder: Any, count: Any) -> Iterator[Any]:
    """A loop that LLVM leaves as it is. Unrolling every small one would double the time of compiling."""
    with cgutils.for_range(builder, count) as steps:
        yield steps.index
        last_block = builder.block
    hints = builder.module.add_metadata(["llvm.loop.disable_nonforced"])
    identity = ir.MDValue(builder.module, [], str(len(builder.module.metadata)))
    identity.operands = (identity, hints)
    last_block.terminator.set_metadata("llvm.loop", identity)
