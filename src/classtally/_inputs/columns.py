"""Label columns from lists, NumPy arrays, tensors, pandas and Polars."""

import array as packed
import sys
from collections.abc import Iterable, Mapping, Sequence, Set
from functools import partial
from typing import Any

import numpy as np

from classtally._errors import InputError
from classtally._inputs.arrays import as_array, library_of, split_mask
from classtally._inputs.arrow import arrow_column
from classtally._inputs.coded import Array, Coded, Column, factorize_fixed_width, factorize_objects, factorize_strings
from classtally._labels import INT64_MAX

_MANY_STRINGS = 2**13


def as_column(value: Any, name: str) -> Column:
    """Wrap `value`. Its labels are read, and judged, only when a stretch is asked for."""
    if isinstance(value, Column):
        return value
    library = library_of(value)
    if library == "pyarrow" and hasattr(value, "null_count"):
        return arrow_column(value, name)
    if library == "pandas" and getattr(value, "ndim", 0) == 1:
        return _pandas_column(getattr(value, "array", value), name)
    if library == "polars" and hasattr(value, "dtype"):
        return _polars_column(value, name)
    if isinstance(value, Set | Mapping):
        raise InputError(f"{name} is a {type(value).__name__}, which has no rows. Pass a list or an array.")
    if isinstance(value, str | bytes):
        return _list_column([value], name)
    if hasattr(value, "__array__") or hasattr(value, "__dlpack__"):
        return _array_column(as_array(value, name), name)
    if isinstance(value, list | tuple):
        return _list_column(value, name)
    return _list_column(list(value) if isinstance(value, Iterable) else [value], name)


def _list_column(rows: Sequence[Any], name: str) -> Column:
    if rows and (isinstance(rows[0], list | tuple) or np.ndim(rows[0])):
        if len({len(row) if hasattr(row, "__len__") else -1 for row in rows}) > 1:
            raise InputError(
                f"The rows of {name} differ in length. Flatten sequences of labels into one list; "
                "for several labels a row, use multilabel=True."
            )
        # As objects, since NumPy would turn the 1 of [1, "a"] into "1".
        nested = [row.tolist() if hasattr(row, "tolist") else row for row in rows]
        return _array_column(np.array(nested, object), name)
    return Column(name, (len(rows),), lambda start, stop: _read_objects(rows[start:stop]), needs_gil=True)


def _read_objects(objects: Sequence[Any]) -> Coded:
    try:
        return Coded(np.frombuffer(packed.array("q", objects), np.int64))
    except (TypeError, OverflowError):
        coded = factorize_strings(objects) if len(objects) >= _MANY_STRINGS else None
        return coded or factorize_objects(objects)


def _array_column(masked: Array, name: str) -> Column:
    array, mask = split_mask(masked)
    flat = array.reshape(-1) if array.flags.c_contiguous or array.ndim == 1 else None
    if flat is not None:
        column = Column(name, array.shape, lambda start, stop: _read_array(flat[start:stop]))
    else:
        column = Column(name, array.shape, lambda start, stop: _read_array(flat_stretch(array, start, stop)))
    column.hidden = None if mask is None else mask.reshape(-1)
    column.needs_gil = array.dtype.kind in "OT"
    if flat is not None and flat.flags.c_contiguous and flat.flags.aligned and _is_plain_integer(flat):
        column.integers = flat.view(np.uint8) if flat.dtype.kind == "b" else flat
    return column


def flat_stretch(array: Array, start: int, stop: int, trailing: int = 0) -> Array:
    """Rows `start:stop` of `array` with all but `trailing` axes flattened, copying little else."""
    tail = array.shape[array.ndim - trailing :]
    if array.ndim == trailing + 1:
        return array[start:stop]
    per_entry = int(np.prod(array.shape[1 : array.ndim - trailing]))
    first, last = start // per_entry, (stop - 1) // per_entry
    if first == last:
        return flat_stretch(array[first], start - first * per_entry, stop - first * per_entry, trailing)
    head = flat_stretch(array, start, (first + 1) * per_entry, trailing)
    middle = array[first + 1 : last].reshape(-1, *tail)
    return np.concatenate([head, middle, flat_stretch(array, last * per_entry, stop, trailing)])


def _is_plain_integer(array: Array) -> bool:
    # uint64 is not: values beyond int64 would wrap into the negative labels.
    return array.dtype.isnative and (array.dtype.kind in "bi" or array.dtype in (np.uint8, np.uint16, np.uint32))


def _read_array(stretch: Array) -> Coded:
    kind = stretch.dtype.kind
    if kind in "bi" or (kind == "u" and (stretch.itemsize < 8 or stretch.max(initial=0) <= INT64_MAX)):
        return Coded(np.require(stretch, np.int64, ["C", "A"]))
    if kind == "V" and stretch.dtype.names is None:  # bfloat16 and its kin
        stretch, kind = stretch.astype(np.float32), "f"
    if kind == "f" and float(np.abs(stretch).max(initial=0)) < 2.0**63:
        integers = stretch.astype(np.int64)
        if (integers == stretch).all():
            return Coded(integers)
    if kind in "ufSU" and stretch.itemsize:
        return Coded(*factorize_fixed_width(stretch))
    if kind in "mM":
        codes, ticks = factorize_fixed_width(stretch.astype(np.int64))
        return Coded(codes, list(np.array(ticks).astype(stretch.dtype)))
    return _read_objects(stretch.tolist())


def _pandas_column(values: Any, name: str) -> Column:
    if hasattr(values, "categories"):
        return Column(name, (len(values),), partial(_read_categorical, values.codes, values.categories))
    if hasattr(values.dtype, "pyarrow_dtype") or str(getattr(values.dtype, "storage", "")).startswith("pyarrow"):
        return arrow_column(values.__arrow_array__(), name)
    # With a missing value, nullable integers would come as floats and lose their low digits.
    inexact = values.dtype.kind in "iu" and values.isna().any()
    return _array_column(np.asarray(values, object if inexact else None), name)


def _read_categorical(all_codes: Array, categories: Any, start: int, stop: int) -> Coded:
    codes, used = Coded(all_codes[start:stop]).used()
    values = iter(categories[[code for code in used if code >= 0]].tolist())
    return Coded(codes, [next(values) if code >= 0 else None for code in used])


def _polars_column(series: Any, name: str) -> Column:
    polars = sys.modules["polars"]
    if series.dtype in (polars.String, polars.Categorical, polars.Enum):
        return Column(name, (len(series),), lambda start, stop: _read_polars_text(series[start:stop]))
    if series.null_count() or series.dtype == getattr(polars, "Int128", None):
        return Column(name, (len(series),), lambda start, stop: _read_objects(series[start:stop].to_list()))
    return _array_column(series.to_numpy(), name)


def _read_polars_text(series: Any) -> Coded:
    # Through Polars' own codes, because its conversion to Arrow needs pyarrow.
    polars = sys.modules["polars"]
    if series.dtype == polars.String:
        series = series.cast(polars.Enum(series.drop_nulls().unique()))
    codes, used = Coded(series.to_physical().cast(polars.Int64).fill_null(-1).to_numpy()).used()
    some_row = np.empty(len(used), np.int64)
    some_row[codes] = np.arange(len(codes))
    return Coded(codes, series.gather(some_row).to_list())
