"""Viewing tensors through DLPack's C exchange API, in a fifth of the time that `Tensor.numpy()` takes."""

import ctypes
import functools
import importlib
from typing import Any

import numpy as np

from classtally import _kernels
from classtally._kernels.records import BFLOAT16

_DESCRIBE = 5  # the word of DLPackExchangeAPI that holds dltensor_from_py_object_no_sync
_NEW_FROM_DESCR, _SET_BASE_OBJECT = 94, 282  # in NumPy's table of C functions
# By DLPack's type code, and then for 1, 2, 4 and 8 bytes.
_NAMES = "i1 i2 i4 i8  u1 u2 u4 u8  - f2 f4 f8  - - - -  - bf - -  - - - -  b1 - - -".split()
_DTYPES = tuple(None if name == "-" else BFLOAT16 if name == "bf" else np.dtype(name) for name in _NAMES)


def viewer_for(kind: type) -> Any:
    """A function that gives such a tensor as an array, or None if it isn't dense and in host memory.

    None for a library that doesn't offer the API, as torch before 2.10.
    """
    capsule = getattr(kind, "__dlpack_c_exchange_api__", None)
    if capsule is None or (exchange := _words(capsule, b"dlpack_exchange_api"))[0] % 2**32 != 1:  # the major version
        return None
    numpy = _words(importlib.import_module("numpy._core._multiarray_umath")._ARRAY_API, None)
    python = (ctypes.cast(ctypes.pythonapi[name], ctypes.c_void_p).value for name in ("Py_IncRef", "PyErr_Clear"))
    functions = [exchange[_DESCRIBE], numpy[_NEW_FROM_DESCR], numpy[_SET_BASE_OBJECT], *python]
    facts = np.array([*functions, id(np.ndarray), id(None), *(0 if dtype is None else id(dtype) for dtype in _DTYPES)])
    return functools.partial(_kernels.view_tensor, facts) if all(functions) else None


def _words(capsule: Any, name: bytes | None) -> Any:
    signature = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_int64), ctypes.py_object, ctypes.c_char_p)
    return signature(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name)
