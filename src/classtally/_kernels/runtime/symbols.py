"""What machine code needs from the running Python. It is linked by name, so that cached code holds no address."""

import ctypes

import llvmlite.binding as llvm
import numpy as np

ENTRY = "classtally_entry"
_PYTHON_API = (
    "PyErr_SetString PyEval_RestoreThread PyEval_SaveThread PyFloat_AsDouble PyLong_AsLongLong PyLong_FromLongLong"
)
SYMBOLS = {"classtally_none": id(None), "classtally_ndarray": id(np.ndarray), "classtally_error": id(SystemError)}
SYMBOLS |= {name: ctypes.cast(ctypes.pythonapi[name], ctypes.c_void_p).value or 0 for name in _PYTHON_API.split()}


def define_symbols() -> None:
    for name, address in SYMBOLS.items():
        llvm.add_symbol(name, address)
