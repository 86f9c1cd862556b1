"""The columns of an engine's partition as `update` takes them: fields of structs, times as keys, lists of scores."""

import datetime
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from classtally._inputs.arrays import library_of
from classtally._inputs.coded import Coded, LazyColumn
from classtally._inputs.columns import as_column
from classtally._logs.values.spelling import as_text
from classtally._support.errors import InputError, quote_some

# Arrow and Parquet hold a vector of Spark MLlib as a struct with these fields.
_VECTOR_FIELDS = {"type", "size", "indices", "values"}
_SPARSE = 0  # a value of "type"


def column_of(table: Any, name: Any) -> Any:
    """From a pandas DataFrame or a mapping. `a.b` is the field `b` of `a`, unless a column has that very name."""
    if name in table:
        return table[name]
    outer = parent_of(name, table)
    assert outer is not None
    column = table[outer]
    return _field(column.tolist(), name.removeprefix(f"{outer}."), outer)


def parent_of(name: Any, names: Iterable[Any]) -> str | None:
    """The longest of `names` that `name` could be a field of."""
    parents = (outer for outer in names if isinstance(outer, str) and str(name).startswith(f"{outer}."))
    return max(parents, key=len, default=None)


def _field(rows: list[Any], name: str, outer: str) -> list[Any]:
    """The fields of a missing struct are missing too."""
    names = dict.fromkeys(key for row in rows if isinstance(row, Mapping) for key in row)
    inner = name if name in names else parent_of(name, names)
    if inner is None and (names or any(isinstance(row, str) for row in rows)):
        remedy = f"Pass one of {quote_some(names)}" if names else "It holds text, so parse it first"
        raise InputError(f"The column {outer!r} has no field {name!r}. {remedy}.")
    values = [row.get(inner) if isinstance(row, Mapping) else None for row in rows]
    if inner is None or inner == name:
        return values
    return _field(values, name.removeprefix(f"{inner}."), f"{outer}.{inner}")


def as_keys(values: Any, argument: str) -> Any:
    """A column of keys, with dates and times spelled as the command spells them."""
    library = library_of(values)
    if library == "pyarrow" and str(values.type).startswith(("timestamp", "date", "time")):
        values = values.dictionary_encode()  # so that only the distinct ones become Python objects
    elif library == "pandas" and values.dtype.kind == "M":
        values = values.astype("category")
    elif isinstance(values, np.ma.MaskedArray):
        return values
    column = as_column(values, argument, [])
    if not isinstance(column, LazyColumn):
        return column

    def read(start: int, stop: int) -> Coded:
        codes, keys = column.read(start, stop)
        if keys is None or set(map(type, keys)) == {str}:
            return Coded(codes, keys)
        return Coded(codes, [_key(key) for key in keys])

    return replace(column, read=read, is_boolean=column.is_boolean or _holds_boolean_objects(values))


def _key(value: Any) -> Any:
    if isinstance(value, np.datetime64):
        if isinstance(value.item(), int):  # finer than Python's times
            value = value.astype("M8[us]")
        value = value.item()
    if not isinstance(value, datetime.date | datetime.time) or value != value:  # pandas' NaT is a datetime
        return value
    if isinstance(value, datetime.datetime):
        value = value.astimezone(datetime.UTC) if value.tzinfo else value
        value = datetime.datetime.combine(value.date(), value.timetz())  # without pandas' nanoseconds
    return as_text(value)


def _holds_boolean_objects(values: Any) -> bool:
    """pandas keeps booleans with gaps as objects, and the first may be a gap."""
    is_objects = isinstance(values, list) or str(getattr(values, "dtype", "")) == "object"
    return is_objects and isinstance(next((value for value in values if value is not None), None), bool)


def as_score_rows(values: Any, name: Any) -> Any:
    """A matrix from a column with a list or an MLlib vector of scores in each row. Any other is left as it is."""
    if library_of(values) == "pyarrow":
        return _arrow_score_rows(values, name)
    if not isinstance(values, list) and values.dtype.kind != "O":
        return values
    rows = [_unpacked_vector(row) for row in values]
    widths = {len(row) if isinstance(row, list | tuple | np.ndarray) else 0 for row in rows}
    if not any(widths):
        return values
    _require_one_width(widths, name)
    return np.array(rows)


def _arrow_score_rows(values: Any, name: Any) -> Any:
    if str(values.type).startswith("struct") and {field.name for field in values.type} == _VECTOR_FIELDS:
        fields = dict(zip((field.name for field in values.type), values.flatten(), strict=True))
        if _SPARSE in fields["type"].unique().to_pylist():
            return as_score_rows(values.to_pylist(), name)
        values = fields["values"]
    if not hasattr(values.type, "value_type"):
        return values
    values = values.combine_chunks()
    widths = values.value_lengths().fill_null(0).to_numpy()
    _require_one_width(set(np.unique(widths).tolist()), name)
    return values.flatten().to_numpy(zero_copy_only=False).reshape(len(values), -1)


def _unpacked_vector(row: Any) -> Any:
    """The scores in an MLlib vector, as an object or as its struct. Any other row is left as it is."""
    if hasattr(row, "toArray"):
        return row.toArray()
    if not isinstance(row, dict) or row.keys() != _VECTOR_FIELDS:
        return row
    if row["type"] != _SPARSE:
        return row["values"]
    scores = np.zeros(int(row["size"]))  # pandas makes a float of it, since dense vectors have none
    scores[np.asarray(row["indices"], int)] = row["values"]
    return scores


def _require_one_width(widths: set[int], name: Any) -> None:
    if len(widths) > 1:
        raise InputError(
            f"The lists in column {name!r} have the lengths {quote_some(sorted(widths))}. "
            "Give every row a score for each class, or drop the others first."
        )
