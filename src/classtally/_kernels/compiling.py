"""Compiling each kernel for the argument types that it meets, with a disk cache where one works."""

import hashlib
import inspect
import types
from collections.abc import Callable
from typing import Any, Generic, ParamSpec, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

from classtally._lock import LOCK

Array = NDArray[Any]
Params = ParamSpec("Params")
Returned = TypeVar("Returned")

# Typed loosely, because inside a kernel these are casts between machine types.
u16: Any = np.uint16
u32: Any = np.uint32
u64: Any = np.uint64
i32: Any = np.int32
i64: Any = np.int64


class Kernel(Generic[Params, Returned]):
    """A function over C-contiguous, native-endian arrays, scalars and None.

    Branches on an argument being None are decided at compile time, and cost nothing in a loop.
    """

    def __init__(self, function: Callable[Params, Returned], writes: tuple[str, ...], nogil: bool) -> None:
        self._function: Any = function
        self._written = [name in writes for name in inspect.signature(function).parameters]
        self._nogil = nogil
        self._compiled: dict[tuple[Any, ...], Callable[..., Returned]] = {}

    def __call__(self, *arguments: Params.args, **_: Params.kwargs) -> Returned:
        return self._dispatcher(arguments)(*arguments)

    def unchecked_for(self, *arguments: Any) -> Callable[..., Returned]:
        """The machine code for arguments like these, which saves half a microsecond a call.

        It checks no types: an array of another type, rank or layout would be misread.
        """
        dispatcher: Any = self._dispatcher(arguments)
        return cast(Callable[..., Returned], dispatcher.get_overload(dispatcher.signatures[0]))

    def _dispatcher(self, arguments: tuple[Any, ...]) -> Callable[..., Returned]:
        key = tuple([(a.dtype, a.ndim) if type(a) is np.ndarray else type(a) for a in arguments])
        if key not in self._compiled:
            with LOCK:
                if key not in self._compiled:
                    self._compiled[key] = self._compile(tuple(map(_numba_type, arguments, self._written)))
        return self._compiled[key]

    def _compile(self, signature: tuple[Any, ...]) -> Callable[..., Returned]:
        # Processes that add different signatures to one cache index at the same time can corrupt it. The
        # index is named after the function, so each signature gets a function of its own.
        source = self._function
        function = types.FunctionType(source.__code__, source.__globals__)
        function.__qualname__ = f"{source.__name__}_{hashlib.sha256(str(signature).encode()).hexdigest()[:12]}"
        # Kernels allocate nothing, and without reference counts a call takes a third less time.
        options = {"nogil": self._nogil, "_nrt": False, "error_model": "numpy"}
        if not numba.config.BOUNDSCHECK:  # the cache would serve code compiled without the checks
            for repair in (False, True):
                try:
                    if repair:
                        numba.njit(cache=True, **options)(function).recompile()  # empties the index
                    return cast(Callable[..., Returned], numba.njit(signature, cache=True, **options)(function))
                except Exception:  # a damaged or unwritable cache fails in many ways; real errors recur below
                    continue
        return cast(Callable[..., Returned], numba.njit(signature, **options)(function))


def kernel(*writes: str, nogil: bool = True) -> Callable[[Callable[Params, Returned]], Kernel[Params, Returned]]:
    """Make a kernel that may write to the named arguments. The others may be read-only arrays."""
    return lambda function: Kernel(function, writes, nogil)


def helper(function: Callable[Params, Returned]) -> Callable[Params, Returned]:
    """Make a function that kernels in the same file can call."""
    jit = numba.njit(_nrt=False, error_model="numpy", forceinline=True, no_cpython_wrapper=True)
    return cast(Callable[Params, Returned], jit(function))


def _numba_type(argument: Any, written: bool) -> Any:
    if isinstance(argument, np.ndarray):
        return numba.types.Array(numba.from_dtype(argument.dtype), argument.ndim, "C", readonly=not written)
    return numba.typeof(argument)
