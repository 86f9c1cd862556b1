"""Getting small batches into the shape that the lane takes, in as few Python steps as possible.

Each function returns None for input that needs the general route's checks.
"""

from typing import Any

import numpy as np

from classtally import _kernels
from classtally._counting.lane import INT64, MAX_ROWS
from classtally._inputs.coded import Array
from classtally._inputs.scores import BITS, SCORES_PER_THREAD, key_limits
from classtally._kernels.threads import in_parts

_FLOAT64 = np.dtype(np.float64)
_WIDENED = {np.dtype(code) for code in "?bBhHiIlq"}
_FLOATS = {dtype for dtype in BITS if dtype.kind == "f"}

_tensor_type: type | None = None  # torch.Tensor, once one has been met
_argmax_for: dict[tuple[np.dtype[Any], bool], tuple[Any, ...]] = {}


def _plain_array(value: Any, may_have_grad: bool = True) -> Array | None:
    global _tensor_type
    kind = type(value)
    if kind is np.ndarray:
        return value
    if kind is not _tensor_type:
        if kind.__name__ != "Tensor" or kind.__module__ != "torch":
            return None
        _tensor_type = kind
    try:
        return (value.detach() if may_have_grad and value.requires_grad else value).numpy()
    except (TypeError, RuntimeError):  # on a device, or bfloat16
        return None


def small_integers(value: Any) -> Array | None:
    """A C-contiguous int64 array of the same shape."""
    array = _plain_array(value, False)
    if array is None or array.size > MAX_ROWS:
        return None
    if array.dtype is INT64 and array.flags.c_contiguous:
        return array
    return array.astype(INT64, order="C") if array.dtype in _WIDENED else None


def small_weights(value: Any) -> Array | None:
    array = _plain_array(value)
    if array is None or array.size > MAX_ROWS or array.dtype not in _FLOATS:
        return None
    return np.ascontiguousarray(array, _FLOAT64)


def small_argmax(value: Any, is_logits: bool) -> tuple[Array, int] | None:
    """The predictions of acceptable rows × classes scores, and the number of classes."""
    scores = _plain_array(value)
    if scores is None or scores.ndim != 2 or not scores.flags.carray:
        return None
    rows, width = scores.shape
    if rows > MAX_ROWS or width < 2:
        return None
    bound = _argmax_for.get((scores.dtype, is_logits)) or _bind_argmax(scores.dtype, is_logits)
    if bound is None:
        return None
    (argmax, lowest, highest), out = bound, np.empty(rows, INT64)
    if rows * width < 2 * SCORES_PER_THREAD:
        invalid = argmax(scores, lowest, highest, out)
    else:
        invalid = _in_threads(argmax, scores, lowest, highest, out)
    return None if invalid else (out, width)


def _bind_argmax(dtype: np.dtype[Any], is_logits: bool) -> tuple[Any, ...] | None:
    """The kernel and its bounds. As it checks no types, it takes floats for their bits without a view."""
    if dtype not in _FLOATS:
        return None
    argmax = _kernels.argmax.argmax_rows.unchecked_for(np.empty((0, 0), BITS[dtype][0]), 0, 0, np.empty(0, INT64))
    bound = _argmax_for[dtype, is_logits] = (argmax, *key_limits(dtype, is_logits))
    return bound


def _in_threads(argmax: Any, bits: Array, lowest: int, highest: int, out: Array) -> int:
    def part(start: int, stop: int, _: object) -> int:
        return argmax(bits[start:stop], lowest, highest, out[start:stop])

    return sum(in_parts(part, 0, len(bits), max(1, SCORES_PER_THREAD // bits.shape[1])))
