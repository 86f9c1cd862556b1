"""Making a Python function of a kernel's object files. It takes a twentieth of the time that importing Numba would."""

import ctypes
from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm

from classtally._kernels.runtime.symbols import ENTRY, define_symbols

_FASTCALL = 0x80
_linked: list[tuple[object, ...]] = []  # what must outlive each function


class _Method(ctypes.Structure):
    """CPython's PyMethodDef."""

    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


def link(name: str, objects: list[bytes]) -> Callable[..., int]:
    """A built-in function, which costs a tenth of what a call through ctypes or Numba does."""
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine())
    define_symbols()
    for code in objects:
        engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    address = engine.get_function_address(ENTRY)
    if not address:
        raise RuntimeError("the kernel's entry wasn't linked")
    method = _Method(name.encode(), address, _FASTCALL, None)
    _linked.append((method, engine))
    signature = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p)
    return signature(("PyCFunction_NewEx", ctypes.pythonapi))(ctypes.addressof(method), None, None)


def target_machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(jit=True, reloc="static" if target.name.startswith("x86") else "default")
