"""The decorators that mark functions for Numba. Which way they are compiled is decided only when one is needed."""

import importlib
import inspect
import pkgutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast

import numba
from numba.extending import typeof_impl

Function = TypeVar("Function", bound=Callable[..., Any])
Jit = Callable[["Subroutine"], Any]  # makes the dispatcher of a subroutine

_kernels: dict[str, Callable[..., int]] = {}
_jits: list[Jit] = []  # the last is that of the way which is compiling


class Subroutine:
    def __init__(self, function: Callable[..., Any], is_inlined: bool) -> None:
        self.function = function
        self.is_inlined = is_inlined
        self.dispatchers: dict[Jit, Any] = {}


def kernel(function: Function) -> Function:
    """Mark a Numba kernel, which Python calls as `_kernels.name(...)`. Its annotations say how to unpack arguments."""
    _kernels[function.__name__] = function
    return function


def subroutine(function: Function) -> Function:
    """Mark a function that kernels call. Numba compiles it for the types that it is called with."""
    return cast(Function, Subroutine(function, is_inlined=False))


def inlined(function: Function) -> Function:
    """A subroutine of a few nanoseconds, to which a call would add as many."""
    return cast(Function, Subroutine(function, is_inlined=True))


def _type_of(marked: Subroutine, _: object) -> Any:
    jit = _jits[-1]
    if jit not in marked.dispatchers:
        marked.dispatchers[jit] = jit(marked)
    return numba.typeof(marked.dispatchers[jit])


typeof_impl.register(Subroutine)(_type_of)


@contextmanager
def compiling(jit: Jit) -> Iterator[None]:
    """The caller holds the lock of `loading`."""
    was_disabled = numba.config.DISABLE_JIT
    numba.config.DISABLE_JIT = False  # kernels can't run as Python
    _jits.append(jit)
    try:
        yield
    finally:
        _jits.pop()
        numba.config.DISABLE_JIT = was_disabled


def kernel_named(name: str) -> Callable[..., int]:
    package = importlib.import_module("classtally._kernels")
    for module in pkgutil.iter_modules(package.__path__):
        importlib.import_module(f"{package.__name__}.{module.name}")
    return _kernels[name]


def annotations_of(function: Callable[..., Any]) -> list[Any]:
    return [parameter.annotation for parameter in inspect.signature(function).parameters.values()]
