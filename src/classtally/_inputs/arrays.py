"""Anything array-like as a NumPy array, without a copy where its library allows."""

from typing import Any

import numpy as np

from classtally._errors import InputError
from classtally._inputs.coded import Array, where
from classtally._labels import quote


def library_of(value: object) -> str:
    """The top-level package of the first class of `value` that comes from a library we know, or ""."""
    for kind in type(value).__mro__:
        package = kind.__module__.partition(".")[0]
        if package in ("pandas", "polars", "pyarrow", "scipy", "torch"):
            return package
    return ""


def as_array(value: Any, name: str) -> Array:
    """`value` as an array. A masked array stays one, and bfloat16 stays as it came or turns to float32."""
    if isinstance(value, np.ma.MaskedArray):
        return value
    library = library_of(value)
    if library == "torch":
        narrow = value.is_floating_point() and value.element_size() < 4
        return np.asarray((value.float() if narrow else value).numpy(force=True))
    if library == "scipy":
        raise InputError(f"{name} is a sparse matrix, which only update() takes, with multilabel=True.")
    try:
        if hasattr(value, "__dlpack__") and not hasattr(value, "__array__"):
            return np.from_dlpack(value)
        if hasattr(value, "__cuda_array_interface__") and hasattr(value, "get"):
            return np.asarray(value.get())  # CuPy refuses to be copied implicitly
        return np.asarray(value)
    except (ValueError, TypeError, RuntimeError, BufferError) as error:
        raise InputError(f"{name} can't be read as an array: {error}. Pass a rectangular array.") from error


def split_mask(array: Array) -> tuple[Array, Array | None]:
    """The data of an array of at least one dimension, and its mask if anything is masked."""
    mask = np.atleast_1d(np.ma.getmaskarray(array)) if np.ma.is_masked(array) else None
    return np.atleast_1d(np.asarray(array)), mask


def as_numbers(value: Any, name: str) -> tuple[Array, Array | None]:
    """An array of booleans, integers or floats, and its mask. Missing values become NaN."""
    array, mask = split_mask(as_array(value, name))
    if array.dtype.kind in "biuf":
        return array, mask
    if array.dtype.kind == "V" and array.dtype.names is None:  # bfloat16 and its kin
        return array.astype(np.float32), mask
    numbers = np.empty(array.size)
    for position, item in enumerate(array.ravel().tolist()):
        try:
            if isinstance(item, str | bytes) or array.dtype.kind != "O":
                raise TypeError
            numbers[position] = np.nan if item is None or type(item).__name__ == "NAType" else item
        except (TypeError, ValueError, OverflowError):
            raise InputError(f"{where(name, array.shape, position)} is {quote(item)}. Pass a number.") from None
    return numbers.reshape(array.shape), mask
