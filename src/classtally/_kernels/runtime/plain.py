"""The plain way: a kernel under an ordinary `numba.njit`, in Numba's own cache.

Numba would take microseconds to work out the types of a call's named tuples. So it is passed only the address of the
arguments' tuple, from which they are unpacked as on the fast way.
"""

from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
from numba import types

from classtally._kernels.runtime import cache, objects
from classtally._kernels.runtime.emitting import POINTER, instruction, raise_if
from classtally._kernels.runtime.functions import Subroutine, annotations_of, compiling
from classtally._kernels.runtime.notice import announce_compiling
from classtally._kernels.runtime.symbols import define_symbols

_unpack: Any = None  # each kernel's entry has its own of these two
_kernel: Any = None


def _entry(address: int) -> int:
    is_long, arguments = _unpack(address)
    thread = _release_gil(is_long)
    try:
        result = _kernel(*arguments)
    except Exception:
        _restore_gil(thread)
        raise SystemError("A kernel went out of bounds, or got a record of the wrong types. Please report this.")  # noqa: B904
    _restore_gil(thread)
    return result


def compile_kernel(function: Callable[..., int]) -> Callable[..., int]:
    define_symbols()
    annotations = annotations_of(function)
    own = {"_unpack": _unpacker(annotations), "_kernel": Subroutine(function, is_inlined=False)}
    entry = FunctionType(_entry.__code__, globals() | own)
    # Numba names its cache files so. It would miss a change to another file, and mix up entries that share a name.
    entry.__qualname__ = f"{function.__name__}_{cache.code_key()}_{cache.machine_key()}"
    with compiling(_jit):
        try:
            dispatcher = numba.njit(cache=True)(entry)
        except RuntimeError:  # nowhere to write
            dispatcher = numba.njit(entry)
        compiled = dispatcher.compile("int64(int64)")
    if dispatcher.stats.cache_path and dispatcher.stats.cache_misses:
        cache.clear_old_files(Path(dispatcher.stats.cache_path))

    def call(*arguments: Any) -> int:
        if len(arguments) != len(annotations):
            raise SystemError(f"The kernel {function.__name__} got the wrong number of arguments. Please report this.")
        return compiled(id(arguments))

    call.dispatcher = dispatcher  # type: ignore[attr-defined]
    return call


def _jit(marked: Subroutine) -> Any:
    return numba.njit(error_model="numpy", forceinline=marked.is_inlined)(marked.function)


def _unpacker(annotations: list[Any]) -> Any:
    @instruction
    def unpack(_: Any, address: Any) -> Any:
        """Whether the arguments are long enough to give up the GIL for, and a tuple of them."""
        announce_compiling()  # Numba gets here only if its cache lacks the kernel
        arguments_type = types.Tuple(list(map(objects.numba_type, annotations)))
        returned = types.Tuple([types.boolean, arguments_type])

        def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
            def refuse_if(condition: Any) -> None:
                raise_if(context, builder, condition, SystemError)

            items = objects.items_of(builder, builder.inttoptr(values[0], POINTER))
            arguments, is_long = objects.unpack_all(context, builder, annotations, items, refuse_if)
            return context.make_tuple(
                builder, returned, [is_long, context.make_tuple(builder, arguments_type, arguments)]
            )

        return returned(types.int64), emit

    return unpack


@instruction
def _release_gil(_: Any, is_wanted: Any) -> Any:
    return types.voidptr(types.boolean), lambda _, builder, __, values: objects.release_gil(builder, values[0])


@instruction
def _restore_gil(_: Any, thread: Any) -> Any:
    return types.void(types.voidptr), lambda _, builder, __, values: objects.restore_gil(builder, values[0])
