"""A table in place of a file: a data frame, an Arrow table or stream, or a query."""

import sys
from collections.abc import Iterator, Sequence
from typing import Any

from classtally._inputs.arrays import library_of
from classtally._support.extras import require

_SLICE_ROWS = 2**17


def is_table(value: object) -> bool:
    if _is_polars_frame(value) or _is_pandas_frame(value) or is_duckdb_relation(value):
        return True
    is_column = hasattr(type(value), "dtype") or hasattr(type(value), "type")  # which speaks Arrow too
    return hasattr(value, "__arrow_c_stream__") and not is_column


def _is_polars_frame(value: object) -> bool:
    return library_of(value) == "polars" and hasattr(value, "collect_schema")


def _is_pandas_frame(value: object) -> bool:
    return library_of(value) == "pandas" and hasattr(value, "columns")


def is_duckdb_relation(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("duckdb"), "DuckDBPyRelation", ()))


class MemoryTable:
    """Any table that has the Arrow stream interface. The subclasses fetch only the columns that are asked for."""

    def __init__(self, source: Any, name: str) -> None:
        self.source = source
        self.name = name  # in messages
        self._unread: Any = None

    def __str__(self) -> str:
        return self.name

    @property
    def can_be_read_again(self) -> bool:
        """A stream has no length."""
        return hasattr(self.source, "__len__")

    def columns(self) -> list[str]:
        self._unread = require("pyarrow", "logs").RecordBatchReader.from_stream(self.source)
        return list(self._unread.schema.names)

    def batches(self, indexes: Sequence[int]) -> Iterator[Any]:
        """Arrow batches of these of the `columns`, which is called before each pass."""
        return (batch.select(indexes) for batch in self._unread)


class _PandasFrame(MemoryTable):
    """Its own stream would convert every column at once, and fail on one of mixed objects."""

    def columns(self) -> list[str]:
        return list(map(str, [*self.source.columns, *self._index_names()]))

    def _index_names(self) -> list[Any]:
        return [name for name in self.source.index.names if name is not None and name not in self.source.columns]

    def batches(self, indexes: Sequence[int]) -> Iterator[Any]:
        names = self.columns()
        for start in range(0, len(self.source), _SLICE_ROWS):
            part = self.source.iloc[start : start + _SLICE_ROWS]
            arrays = [_arrow_array(self._column(part, index)) for index in indexes]
            yield from require("pyarrow", "logs").table(arrays, [names[index] for index in indexes]).to_batches()

    def _column(self, part: Any, index: int) -> Any:
        width = len(part.columns)
        if index < width:
            return part.iloc[:, index]
        return part.index.get_level_values(self._index_names()[index - width])


def _arrow_array(column: Any) -> Any:
    """What Arrow has no plain type for, such as 1 beside "cat", or a period, is spelled as in a CSV file."""
    pa = require("pyarrow", "logs")
    try:
        array = pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError, UnicodeError, TypeError):
        array = None
    if array is not None and not isinstance(getattr(array.type, "value_type", array.type), pa.BaseExtensionType):
        return array
    cells = zip(column.tolist(), column.isna().tolist(), strict=True)
    texts = [None if is_missing else str(cell).encode(errors="backslashreplace") for cell, is_missing in cells]
    return pa.array(texts, pa.string())


class _PolarsFrame(MemoryTable):
    can_be_read_again = True

    def columns(self) -> list[str]:
        return list(self.source.collect_schema().names())

    def batches(self, indexes: Sequence[int]) -> Iterator[Any]:
        polars = sys.modules["polars"]
        chosen = self.source.select(polars.nth(list(indexes)))
        if isinstance(chosen, polars.DataFrame):
            parts = chosen.iter_slices(4 * _SLICE_ROWS)
        elif hasattr(chosen, "collect_batches"):
            parts = chosen.collect_batches(chunk_size=_SLICE_ROWS)
        else:  # older releases can't stream into Python
            parts = chosen.collect().iter_slices(_SLICE_ROWS)
        for part in parts:
            yield from require("pyarrow", "logs").RecordBatchReader.from_stream(part)


class _DuckDBRelation(MemoryTable):
    can_be_read_again = True

    def columns(self) -> list[str]:
        return list(self.source.columns)

    def batches(self, indexes: Sequence[int]) -> Iterator[Any]:
        chosen = self.source.project(", ".join(f"#{index + 1}" for index in indexes))
        names = [self.source.columns[index] for index in indexes]
        return (batch.rename_columns(names) for batch in chosen.to_arrow_reader(_SLICE_ROWS))


def memory_table(source: Any, name: str) -> MemoryTable:
    """For a value of which `is_table` holds."""
    if _is_pandas_frame(source):
        return _PandasFrame(source, name)
    if _is_polars_frame(source):
        return _PolarsFrame(source, name)
    return _DuckDBRelation(source, name) if is_duckdb_relation(source) else MemoryTable(source, name)
