"""Viewing torch's tensors as arrays, through a DLPack export that owns them for as long as the array lives.

`Tensor.numpy()` would do too, but leaves the tensor unable to be resized for good.
"""

import sys
from typing import Any

import numpy as np

from classtally._kernels.records import BFLOAT16


class _Export(tuple[Any]):
    """A capsule as NumPy takes one. `Tensor.__dlpack__` would spend three times as long on its checks.

    It is a tuple of one, so that making it calls no Python function.
    """

    __slots__ = ()

    def __dlpack__(self, stream: Any = None, max_version: Any = None, dl_device: Any = None, copy: Any = None) -> Any:
        return self[0]


def view_tensor(tensor: Any) -> Any:
    """None unless it is dense, in host memory, and of a type that NumPy has or bfloat16."""
    if not tensor.is_cpu or tensor.is_neg():
        return None
    torch = sys.modules["torch"]
    try:
        if tensor.dtype is torch.bfloat16:
            return np.from_dlpack(_Export([torch.to_dlpack(tensor.view(torch.int16))])).view(BFLOAT16)
        return np.from_dlpack(_Export([torch.to_dlpack(tensor)]))
    except (BufferError, RuntimeError):
        return None
