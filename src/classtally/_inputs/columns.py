"""Label columns from lists, NumPy arrays, tensors, pandas and Polars."""

import array as packed
import sys
from collections.abc import Iterable, Mapping, Sequence, Set
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np

from classtally._inputs.arrays import (
    KERNEL_TYPES,
    Array,
    as_array,
    dense,
    flat,
    library_of,
    on_device,
    split_mask,
    widened,
)
from classtally._inputs.arrow import arrow_column
from classtally._inputs.coded import (
    Coded,
    LazyColumn,
    broken_codes,
    factorize_fixed_width,
    factorize_objects,
    factorize_strings,
)
from classtally._support.errors import InputError
from classtally._support.labels import INT64_MAX

_FEW_OBJECTS = 8  # looking each up takes less time than finding the distinct ones
_MANY_STRINGS = 2**13


def as_column(value: Any, name: str, hidden: list[Array]) -> Any:
    """An array that kernels can read, a `LazyColumn`, or a tensor on a device. A masked array's mask joins `hidden`."""
    if isinstance(value, LazyColumn):
        return value
    if type(value) is list and value and type(value[0]) is str:  # spared the questions below, for one row at a time
        return objects_column(value)
    if on_device(value):
        return dense(value)
    column = _column(value, name, hidden)
    if isinstance(column, LazyColumn):
        column.is_boolean = 0 not in column.shape and _type_name(value).lower().startswith("bool")
    return column


def _type_name(column: Any) -> str:
    """That of its first value, if it has no type of its own."""
    if isinstance(column, list | tuple):
        return type(column[0]).__name__
    name = str(getattr(column, "dtype", getattr(column, "type", "")))
    return type(np.asarray(column).flat[0]).__name__ if name == "object" else name


def is_multi_index(value: Any) -> bool:
    return library_of(value) == "pandas" and type(value).__name__ == "MultiIndex"


def _column(value: Any, name: str, hidden: list[Array]) -> Any:
    library = library_of(value)
    if library == "pyarrow" and hasattr(value, "null_count"):
        return arrow_column(value)
    if is_multi_index(value):
        raise InputError(f"{name} is a MultiIndex, which has several values a row. Pass one of its levels.")
    if library == "pandas" and getattr(value, "ndim", 0) == 1:
        return _pandas_column(getattr(value, "array", value))
    if library == "polars" and hasattr(value, "dtype"):
        return _polars_column(value)
    if isinstance(value, Set | Mapping):
        raise InputError(f"{name} is a {type(value).__name__}, which has no rows. Pass a list or an array.")
    if isinstance(value, str | bytes):
        return _list_column([value], name)
    if hasattr(value, "__array__") or hasattr(value, "__dlpack__"):
        array, mask = split_mask(as_array(value, name))
        if mask is not None:
            hidden.append(mask)
        return _array_column(array)
    if isinstance(value, list | tuple):
        return _list_column(value, name)
    return _list_column(list(value) if isinstance(value, Iterable) else [value], name)


def _list_column(rows: Sequence[Any], name: str) -> Array | LazyColumn:
    if rows and (isinstance(rows[0], list | tuple) or np.ndim(rows[0])):
        if len({len(row) if hasattr(row, "__len__") else -1 for row in rows}) > 1:
            raise InputError(
                f"The rows of {name} differ in length. For the tags of sentences, set spans=True, or to score "
                "tokens, join them into one list. For sets of labels, set multilabel=True."
            )
        # As objects, since NumPy would turn the 1 of [1, "a"] into "1".
        nested = [row.tolist() if hasattr(row, "tolist") else row for row in rows]
        return _array_column(np.array(nested, object))
    return objects_column(rows)


def objects_column(rows: Sequence[Any]) -> LazyColumn:
    def read(start: int, stop: int) -> Coded:
        return _read_objects(rows if stop - start == len(rows) else rows[start:stop])  # a slice touches every object

    return LazyColumn((len(rows),), read, needs_gil=True)


def _read_objects(objects: Sequence[Any]) -> Coded:
    if not (objects and type(objects[0]) is str):
        with suppress(TypeError, OverflowError):
            return Coded(np.frombuffer(packed.array("q", objects), np.int64))
    if len(objects) <= _FEW_OBJECTS:
        return Coded(np.arange(len(objects)), objects)
    coded = factorize_strings(objects) if len(objects) >= _MANY_STRINGS else None
    return coded or factorize_objects(objects)


def _array_column(array: Array) -> Array | LazyColumn:
    if array.dtype in KERNEL_TYPES:
        return array
    if array.dtype.kind == "T":  # NumPy's `flat` fails on long strings of this type
        array = np.ascontiguousarray(array)
    return LazyColumn(array.shape, lambda start, stop: read_array(flat(array, start, stop)), array.dtype.kind in "OT")


def read_array(chunk: Array) -> Coded:
    chunk = widened(chunk)
    kind = chunk.dtype.kind
    if kind in "bi" or (kind == "u" and (chunk.itemsize < 8 or chunk.max(initial=0) <= INT64_MAX)):
        return Coded(np.require(chunk, np.int64, ["C", "A"]))
    if kind == "f" and float(np.abs(chunk).max(initial=0)) < 2.0**63:
        integers = chunk.astype(np.int64)
        if (integers == chunk).all():
            return Coded(integers)
    if kind in "ufSU" and chunk.itemsize:
        return Coded(*factorize_fixed_width(chunk))
    if kind in "mM":
        codes, ticks = factorize_fixed_width(chunk.astype(np.int64))
        return Coded(codes, list(np.array(ticks).astype(chunk.dtype)))
    return _read_objects(chunk.tolist())


def _pandas_column(values: Any) -> Array | LazyColumn:
    if hasattr(values, "categories"):
        return LazyColumn((len(values),), partial(_read_categorical, values.codes, values.categories))
    if hasattr(values.dtype, "pyarrow_dtype") or str(getattr(values.dtype, "storage", "")).startswith("pyarrow"):
        return arrow_column(values.__arrow_array__())
    # With a missing value, nullable integers would come as floats and lose their low digits.
    inexact = values.dtype.kind in "iu" and values.isna().any()
    return _array_column(np.asarray(values, object if inexact else None))


def _read_categorical(all_codes: Array, categories: Any, start: int, stop: int) -> Coded:
    codes, used = Coded(all_codes[start:stop]).used()
    if max(used, default=-1) >= len(categories):
        raise broken_codes()
    values = iter(categories[[code for code in used if code >= 0]].tolist())
    return Coded(codes, [next(values) if code >= 0 else None for code in used])


def _polars_column(series: Any) -> Array | LazyColumn:
    polars = sys.modules["polars"]
    if series.dtype == polars.String and len(series) >= _MANY_STRINGS and find_spec("pyarrow"):
        return arrow_column(series.to_arrow(compat_level=polars.CompatLevel.newest()))
    if series.dtype in (polars.String, polars.Categorical, polars.Enum):
        return LazyColumn((len(series),), lambda start, stop: _read_polars_text(series[start:stop]))
    if series.null_count() or series.dtype == getattr(polars, "Int128", None):
        return LazyColumn((len(series),), lambda start, stop: _read_objects(series[start:stop].to_list()))
    return _array_column(series.to_numpy())


def _read_polars_text(series: Any) -> Coded:
    """Through Polars' own codes, which takes longer than reading it as Arrow, but needs no pyarrow."""
    polars = sys.modules["polars"]
    if series.dtype == polars.String:
        series = series.cast(polars.Enum(series.drop_nulls().unique()))
    codes, used = Coded(series.to_physical().cast(polars.Int64).fill_null(-1).to_numpy()).used()
    some_row = np.empty(len(used), np.int64)
    some_row[codes] = np.arange(len(codes))
    return Coded(codes, series.gather(some_row).to_list())
