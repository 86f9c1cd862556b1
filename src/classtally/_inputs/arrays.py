"""Anything array-like as a NumPy array, without a copy where its library allows."""

import functools
import sys
from contextlib import suppress
from typing import Any

import numpy as np
from numpy import ndarray
from numpy.typing import NDArray

from classtally._inputs.dlpack import view_tensor
from classtally._kernels.records import BFLOAT16
from classtally._support.errors import InputError, Position
from classtally._support.labels import Invalid

Array = NDArray[Any]
Shape = tuple[int, ...]

KERNEL_TYPES = frozenset([*map(np.dtype, "?bBhHiIlLqQefd"), BFLOAT16])
_HOST_DEVICES = (1, 3, 11)  # DLPack's codes for plain and pinned host memory

_tensor_type: Any = None  # torch.Tensor, once one has been met


def plain(value: Any) -> Array | None:
    """`value` as an array that kernels can read, if that takes no copy and no questions."""
    kind = type(value)
    if kind is not ndarray and (kind is not _tensor_type or (value := view_tensor(value)) is None):
        return None
    return value if value.dtype in KERNEL_TYPES else None


def on_device(value: Any) -> bool:
    """Whether `value` is a tensor outside host memory."""
    library = library_of(value)
    if library == "torch":
        return not value.is_cpu
    if library or isinstance(value, ndarray):
        return False
    if hasattr(value, "devices"):  # JAX, whose sharded arrays have no single DLPack device
        return any(device.platform != "cpu" for device in value.devices())
    # TensorFlow's tensors have no methods to compute with, and NumPy fetches them.
    is_array = hasattr(value, "__dlpack_device__") and hasattr(value, "reshape")
    return is_array and value.__dlpack_device__()[0] not in _HOST_DEVICES


def library_of(value: object) -> str:
    """The top-level package of the first class of `value` that comes from a library we know, or ""."""
    return _library_of_type(type(value))  # type: ignore[arg-type]


@functools.lru_cache(maxsize=256)
def _library_of_type(own: type) -> str:
    for kind in own.__mro__:
        package = kind.__module__.partition(".")[0]
        if package in ("pandas", "polars", "pyarrow", "scipy", "torch"):
            return package
    return ""


def as_array(value: Any, name: str) -> Array:
    """`value` as an array. A masked array stays one, and bfloat16 becomes `BFLOAT16`."""
    if isinstance(value, np.ma.MaskedArray):
        return value
    library = library_of(value)
    if library == "torch":
        return _tensor_as_array(value)
    if library == "scipy":
        raise InputError(f"{name} is a sparse matrix, which only update() takes, with multilabel=True.")
    try:
        if hasattr(value, "__dlpack__") and not hasattr(value, "__array__"):
            return np.from_dlpack(value)
        if hasattr(value, "__cuda_array_interface__") and hasattr(value, "get"):
            return np.asarray(value.get())  # CuPy refuses to be copied implicitly
        array = np.asarray(value)
    except (ValueError, TypeError, RuntimeError, BufferError) as error:
        raise InputError(f"{name} can't be read as an array: {error}. Pass a rectangular array.") from error
    if array.dtype.kind == "V" and array.dtype.names is None and array.dtype != BFLOAT16:  # JAX's narrow floats
        return array.view(BFLOAT16) if array.dtype.name == "bfloat16" else array.astype(np.float32)
    return array


def dense(tensor: Any) -> Any:
    """A tensor of any library, on any device, in a layout and a type that can be computed with."""
    if library_of(tensor) != "torch":
        return tensor
    if type(tensor).__name__ == "DTensor":
        raise InputError(
            "A DTensor is spread over ranks. Pass its to_local() and merge the ranks that have different rows; "
            "if its classes are split, pass its full_tensor()."
        )
    if tensor.is_nested:
        raise InputError("A nested tensor has rows of different lengths. Pass its values(), or pad it and pass mask=.")
    if type(tensor).__name__ == "AsyncCollectiveTensor":
        tensor = tensor.wait()
    if tensor.is_quantized:
        return tensor.dequantize()
    torch = sys.modules["torch"]
    if tensor.dtype in (torch.uint16, torch.uint32):  # torch can store these, but has few operations for them
        return tensor.long()
    if tensor.is_floating_point() and tensor.element_size() < 2:  # likewise; bfloat16 holds every float8
        return tensor.bfloat16()
    return tensor if tensor.layout == torch.strided else tensor.to_dense()


def to_host(tensor: Any, *, non_blocking: bool = False) -> Any:
    """For torch's tensors."""
    if tensor.is_meta:
        raise InputError("A tensor on the meta device has no values. Run the model on a real device.")
    return dense(tensor).detach().to("cpu", non_blocking=non_blocking)


def _tensor_as_array(tensor: Any) -> Array:
    global _tensor_type
    _tensor_type = sys.modules["torch"].Tensor
    tensor = to_host(tensor).resolve_neg()
    array = view_tensor(tensor)
    try:
        return tensor.numpy(force=True) if array is None else array
    except (TypeError, RuntimeError) as error:
        raise InputError(f"A tensor can't be read as an array: {error}. Pass a plain tensor of numbers.") from error


def widened(array: Array) -> Array:
    """The array in a type that NumPy computes with."""
    if array.dtype == BFLOAT16:
        return np.left_shift(array.view(np.uint16), 16, dtype=np.uint32).view(np.float32)
    return array.astype(np.float32) if array.dtype == np.float16 else array


def split_mask(array: Array) -> tuple[Array, Array | None]:
    """The data of an array of at least one dimension, and its mask if anything is masked."""
    mask = np.atleast_1d(np.ma.getmaskarray(array)) if np.ma.is_masked(array) else None
    return np.atleast_1d(np.asarray(array)), mask


def zero_if_masked(value: Any) -> Any:
    """For a mask or an amount, where 0 drops a row as a masked entry does."""
    return value.filled(0) if isinstance(value, np.ma.MaskedArray) else value


def as_numbers(value: Any, name: str) -> tuple[Array, Array | None]:
    """An array of one of the `KERNEL_TYPES`, and its mask. Missing values become NaN."""
    array, mask = split_mask(as_array(value, name))
    if array.dtype in KERNEL_TYPES:
        return array, mask
    if array.dtype.kind in "biuf":
        return array.astype(array.dtype.newbyteorder("=") if array.itemsize <= 8 else np.float64), mask
    numbers = np.empty(array.size)
    items = array.ravel().tolist()
    for position, item in enumerate(items):
        try:
            if isinstance(item, str | bytes) or array.dtype.kind != "O":
                raise TypeError
            numbers[position] = np.nan if item is None or type(item).__name__ == "NAType" else item
        except (TypeError, ValueError, OverflowError):
            raise Invalid(item, "", "Pass a number").error(name, position_of(position, array.shape)) from None
    if (np.abs(numbers) >= 2**53).any() and (numbers == np.floor(numbers)).all():  # floats would lose low digits
        with suppress(OverflowError):
            numbers = np.array(list(map(int, items)), np.int64)
    return numbers.reshape(array.shape), mask


def position_of(row: int, shape: Shape) -> Position:
    """A flat position as the user would index it."""
    return tuple(map(int, np.unravel_index(row, shape or (1,))))


def flat(array: Array, start: int, stop: int) -> Array:
    """Items `start:stop` in C order, copying no others."""
    is_even = array.ndim == 1 or array.flags.c_contiguous
    return array.reshape(-1)[start:stop] if is_even else array.flat[start:stop]


def require_shape(name: str, shape: Shape, expected: Shape, other: str = "y_true has shape") -> None:
    """Shapes must be equal, except that `(n, 1)` goes with `(n,)`."""
    shape = tuple(shape) or (1,)
    expected = tuple(expected) or (1,)
    if shape == expected or (0 in shape and 0 in expected):
        return
    shorter, longer = sorted([shape, expected], key=len)
    if len(shorter) == 1 and longer == (*shorter, 1):
        return
    has_class_axis = name == "y_pred" and len(shape) == len(expected) + 1
    remedy = "For scores, use update_proba or update_logits" if has_class_axis else "Pass one value for each row"
    raise InputError(f"{name} has shape {shape}, but {other} {expected}. {remedy}.")
