"""Label columns from Arrow arrays, read from their buffers."""

import sys
from typing import Any

import numpy as np

from classtally._inputs.arrays import Array
from classtally._inputs.coded import Coded, LazyColumn, factorize_bytes, factorize_fixed_width, factorize_objects


def arrow_column(array: Any) -> Array | LazyColumn:
    """Wrap an `Array` or a `ChunkedArray`."""
    whole = array.chunk(0) if getattr(array, "num_chunks", 0) == 1 else array
    if not hasattr(whole, "chunks") and _holds_integers(whole):
        return whole.to_numpy()
    return LazyColumn((len(array),), lambda start, stop: read_arrow(array.slice(start, stop - start)))


def read_arrow(array: Any) -> Coded:
    """Codes for an array; nulls get the value None."""
    pa = sys.modules["pyarrow"]
    if hasattr(array, "chunks"):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    kind = array.type
    if pa.types.is_dictionary(kind):
        return _read_dictionary(array)
    if _holds_integers(array):
        return Coded(array.to_numpy())
    if pa.types.is_string_view(kind):
        return read_arrow(array.cast(pa.large_string()))
    if kind in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()) and len(array):
        codes, first_rows = factorize_bytes(*_string_buffers(array))
        values = array.take(first_rows)
        if array.null_count:
            # A null has the bytes of the empty string, so it may be what stands for one.
            values = pa.Array.from_buffers(kind, len(array), [None, *array.buffers()[1:]], 0, array.offset)
            values = values.take(first_rows)
        return _with_nulls(array, codes, _to_list(values))
    if pa.types.is_primitive(kind) and not pa.types.is_temporal(kind):
        filled = array.fill_null(pa.scalar(0).cast(kind)) if array.null_count else array
        return _with_nulls(array, *factorize_fixed_width(filled.to_numpy(zero_copy_only=False)))
    return factorize_objects(array.to_pylist())


def _holds_integers(array: Any) -> bool:
    pa = sys.modules["pyarrow"]
    return bool(pa.types.is_integer(array.type) and array.type != pa.uint64() and not array.null_count)


def _string_buffers(array: Any) -> tuple[Array, Array]:
    _, offsets, data = array.buffers()
    width = np.dtype(np.int64 if str(array.type).startswith("large") else np.int32)
    offsets = np.frombuffer(offsets, width, len(array) + 1, array.offset * width.itemsize)
    return np.frombuffer(data or b"", np.uint8), np.require(offsets, requirements="A")


def _to_list(array: Any) -> list[Any]:
    if array.null_count == 0 and str(array.type).endswith("string"):
        return list(array.to_numpy(zero_copy_only=False))  # far quicker than one scalar object a value
    return list(array.to_pylist())


def _with_nulls(array: Any, codes: Array, values: list[Any]) -> Coded:
    if not array.null_count:
        return Coded(codes, values)
    return Coded(np.where(array.is_null().to_numpy(zero_copy_only=False), len(values), codes), [*values, None])


def _read_dictionary(array: Any) -> Coded:
    if not len(array.dictionary):
        return Coded(np.zeros(len(array), np.int32), [None])
    indices = array.indices.fill_null(0) if array.indices.null_count else array.indices
    codes, dictionary = indices.to_numpy(), array.dictionary
    if str(dictionary.type) == "string_view":
        dictionary = dictionary.cast("large_string")
    if len(dictionary) > len(codes):
        codes, used = Coded(codes).used()
        dictionary = dictionary.take(np.array(used, np.int64))
    return _with_nulls(array.indices, codes, _to_list(dictionary))
