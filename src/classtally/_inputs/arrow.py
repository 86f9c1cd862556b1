"""Label columns from Arrow arrays, read from their buffers. pyarrow's own conversions would import pandas."""

import sys
from itertools import pairwise
from typing import Any

import numpy as np

from classtally._inputs.arrays import Array
from classtally._inputs.coded import Coded, LazyColumn, factorize_bytes, factorize_fixed_width, factorize_objects
from classtally._inputs.vocabulary import Vocabulary, split_bytes

TEXT_TYPES = ("string", "large_string", "binary", "large_binary")
_VIEW_BYTES = 16
_MAX_INLINE = 12
_NUMBERS = {f"{sign}int{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}
_NUMBERS |= {"halffloat": "float16", "float": "float32", "double": "float64"}


def arrow_column(array: Any) -> Array | LazyColumn:
    """Wrap an `Array` or a `ChunkedArray`."""
    whole = array.chunk(0) if getattr(array, "num_chunks", 0) == 1 else array
    if not hasattr(whole, "chunks") and _holds_integers(whole):
        return numbers_of(whole)
    return LazyColumn((len(array),), lambda start, stop: read_arrow(array.slice(start, stop - start)))


def in_one_piece(array: Any) -> Any:
    if not hasattr(array, "chunks"):
        return array
    return array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()


def read_arrow(array: Any) -> Coded:
    """Codes for an array; nulls get the value None."""
    array = in_one_piece(array)
    if hasattr(array, "dictionary"):
        return _read_dictionary(array)
    if _holds_integers(array):
        return Coded(numbers_of(array))
    kind = str(array.type)
    if kind == "string_view" and len(array):
        vocabulary = Vocabulary()
        codes = number_views(array, vocabulary)
        return _with_nulls(array, codes, _decoded(vocabulary.since(0), "string"))
    if kind in TEXT_TYPES and len(array):
        codes, vocabulary = factorize_bytes(*string_buffers(array))
        return _with_nulls(array, codes, _decoded(vocabulary.since(0), kind))
    if kind == "bool":
        return _with_nulls(array, _bits(array, 1).view(np.uint8), [False, True])
    if kind in _NUMBERS:
        numbers = numbers_of(array)
        return _with_nulls(array, *factorize_fixed_width(np.where(_bits(array, 0), numbers, numbers.dtype.type(0))))
    return factorize_objects(array.to_pylist())


def numbers_of(array: Any, dtype: Any = None) -> Array:
    """The values of an array of numbers. A null may hold any."""
    dtype = np.dtype(dtype or _NUMBERS[str(array.type)])
    return np.frombuffer(
        array.buffers()[1] or b"", dtype, len(array), array.offset * dtype.itemsize if len(array) else 0
    )


def nulls_of(array: Any) -> Array | None:
    return ~_bits(array, 0) if array.null_count else None


def _bits(array: Any, buffer: int) -> Array:
    if (bits := array.buffers()[buffer]) is None:
        return np.full(len(array), not array.null_count)
    data = np.frombuffer(bits, np.uint8)[array.offset // 8 : (array.offset + len(array) + 7) // 8]
    return np.unpackbits(data, bitorder="little")[array.offset % 8 :][: len(array)].view(bool)


def _holds_integers(array: Any) -> bool:
    pa = sys.modules["pyarrow"]
    return bool(pa.types.is_integer(array.type) and array.type != pa.uint64() and not array.null_count)


def string_buffers(array: Any) -> tuple[Array, Array]:
    _, offsets, data = array.buffers()
    width = np.dtype(np.int64 if str(array.type).startswith("large") else np.int32)
    offsets = np.frombuffer(offsets, width, len(array) + 1, array.offset * width.itemsize)
    return np.frombuffer(data or b"", np.uint8), np.require(offsets, requirements="A")


def number_views(array: Any, vocabulary: Vocabulary) -> Array:
    """The codes of an array of string views, which is how Polars keeps text. A null has that of the empty string.

    A view is four integers: the length, and then the text itself if it fits, or else its start, buffer and offset.
    """
    _, views, *buffers = array.buffers()
    inline = np.frombuffer(views, np.uint8, _VIEW_BYTES * len(array), _VIEW_BYTES * array.offset)
    lengths, _, owners, offsets = inline.view(np.int32).reshape(-1, 4).T
    lengths = lengths * _bits(array, 0) if array.null_count else lengths.copy()
    is_long = lengths > _MAX_INLINE
    if is_long.all():
        codes = np.empty(len(array), np.int32)
    else:
        starts = np.arange(4, len(inline), _VIEW_BYTES, dtype="i4" if len(inline) < 2**31 else "i8")
        codes = vocabulary.number(inline, starts, starts + lengths * ~is_long)
    rows = np.flatnonzero(is_long)
    owners = owners[rows]
    if (owners[1:] < owners[:-1]).any():
        order = np.argsort(owners, kind="stable")
        rows = rows[order]
        owners = owners[order]
    for first, last in pairwise([0, *(np.flatnonzero(np.diff(owners)) + 1).tolist(), len(rows)] if len(rows) else []):
        own = rows[first:last]
        starts = offsets[own]
        codes[own] = vocabulary.number(np.frombuffer(buffers[owners[first]], np.uint8), starts, starts + lengths[own])
    return codes


def _decoded(values: list[bytes], kind: str) -> list[Any]:
    try:
        return list(map(bytes.decode, values)) if kind.endswith("string") else values
    except UnicodeDecodeError:  # as bytes, each is judged alone
        return values


def _with_nulls(array: Any, codes: Array, values: list[Any]) -> Coded:
    if (nulls := nulls_of(array)) is None:
        return Coded(codes, values)
    return Coded(np.where(nulls, np.int32(len(values)), codes), [*values, None])


def _read_dictionary(array: Any) -> Coded:
    indices = array.indices
    dictionary = array.dictionary
    if not len(dictionary):
        return Coded(np.zeros(len(array), np.int32), [None])
    codes = numbers_of(indices)
    kind = str(dictionary.type)
    if len(dictionary) > max(len(codes), 1024):
        return read_arrow((dictionary.cast("large_string") if kind == "string_view" else dictionary).take(indices))
    is_text = kind in TEXT_TYPES and not dictionary.null_count
    values = _decoded(split_bytes(*string_buffers(dictionary)), kind) if is_text else dictionary.to_pylist()
    return _with_nulls(indices, codes, values)
