"""Loading a kernel's machine code from the disk cache, which takes a twentieth of the time that Numba would."""

import contextlib
import ctypes
import functools
import hashlib
import marshal
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm
import numpy as np

from classtally._support.files import write_atomically
from classtally._support.locks import new_lock

ENTRY = "classtally_entry"
_PYTHON_API = (
    "PyErr_SetString PyEval_RestoreThread PyEval_SaveThread PyFloat_AsDouble PyLong_AsLongLong PyLong_FromLongLong"
)
SYMBOLS = {"classtally_none": id(None), "classtally_ndarray": id(np.ndarray), "classtally_error": id(SystemError)}
SYMBOLS |= {name: ctypes.cast(ctypes.pythonapi[name], ctypes.c_void_p).value or 0 for name in _PYTHON_API.split()}

_SETTINGS = ("NUMBA_BOUNDSCHECK", "NUMBA_CPU_NAME", "NUMBA_CPU_FEATURES", "NUMBA_ENABLE_AVX", "NUMBA_OPT")
_FASTCALL = 0x80
_lock = new_lock()
_loaded: dict[str, tuple[Any, ...]] = {}  # each function, and what must outlive it


class _Method(ctypes.Structure):
    """CPython's PyMethodDef."""

    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


def load(module: str, name: str) -> Any:
    """The kernel as a built-in function, which costs a tenth of what a call through ctypes or Numba does."""
    with _lock:
        if name not in _loaded:
            engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine())
            for symbol, address in SYMBOLS.items():
                llvm.add_symbol(symbol, address)
            for code in _cached(name) or _compiled(module, name):
                engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            engine.finalize_object()
            method = _Method(name.encode(), engine.get_function_address(ENTRY), _FASTCALL, None)
            make = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)(("PyCFunction_NewEx", ctypes.pythonapi))
            _loaded[name] = make(ctypes.addressof(method), None, None), method, engine
        return _loaded[name][0]


def target_machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(jit=True, reloc="static" if target.name.startswith("x86") else "default")


@functools.cache
def _fingerprint() -> str:
    """Machine code is valid only for the source, processor and versions that made it."""
    facts = [sys.version, llvmlite.__version__, llvm.get_host_cpu_name(), *map(os.environ.get, _SETTINGS)]
    with contextlib.suppress(RuntimeError):  # not every platform tells
        facts.append(llvm.get_host_cpu_features().flatten())
    sources = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
    return hashlib.sha256(b"".join([repr(facts).encode(), *sources])).hexdigest()[:20]


def _cache_files(name: str) -> Iterator[Path]:
    folders = [os.environ.get("NUMBA_CACHE_DIR")]
    if not folders[0]:
        home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        folders = [os.path.join(os.path.dirname(__file__), "__pycache__"), os.path.join(home, "classtally")]
    return (Path(str(folder), f"{name}-{_fingerprint()}.kernel") for folder in folders)


def _sealed(name: str, content: bytes) -> bytes:
    return hashlib.sha256(f"{name}{_fingerprint()}".encode() + content).digest() + content


def _cached(name: str) -> list[bytes] | None:
    for path in _cache_files(name):
        with contextlib.suppress(OSError):
            data = path.read_bytes()
            if data == _sealed(name, data[32:]):  # LLVM would crash on a damaged file
                return marshal.loads(data[32:])
    return None


def _compiled(module: str, name: str) -> list[bytes]:
    from classtally._kernels.compiling import compile_kernel

    objects, needs_numba = compile_kernel(module, name)
    for path in () if needs_numba else _cache_files(name):
        with contextlib.suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, _sealed(name, marshal.dumps(objects)))
            break
    return objects
