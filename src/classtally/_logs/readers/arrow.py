"""Arrow files and streams, and the Arrow batches that Parquet is read as. Strings stay codes where they are codes."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from classtally._inputs.arrays import Array
from classtally._inputs.arrow import in_one_piece, nulls_of, numbers_of, read_arrow
from classtally._inputs.coded import Coded
from classtally._logs.readers.header import Header, HeaderAt
from classtally._logs.readers.reading import Reading
from classtally._logs.readers.records import RawColumn, ReadJob, Records
from classtally._logs.sources.find import LogFile
from classtally._logs.sources.open import Opened, random_access
from classtally._logs.values.numbers import as_written
from classtally._support.errors import InputError, quote

BATCH_ROWS = 2**20
TEXT_BYTES = 2**23  # of one column of a batch
_LIST_BYTES = 2**25
_SAMPLE_ROWS = 2**10
_SPARSE = 0  # the "type" of an MLlib vector
_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"


class ArrowColumn(NamedTuple):
    array: Any

    def coded(self) -> Coded:
        array = self.array
        kind = array.type
        if pa.types.is_timestamp(kind):
            array = array.cast(pa.timestamp("us", kind.tz and "UTC"), safe=False)  # a datetime holds no nanoseconds
        if hasattr(array, "value_lengths") and kind.value_type in (pa.float16(), pa.float32()):
            array = _lists_as_written(array)
        codes, values = read_arrow(array)
        if kind in (pa.float16(), pa.float32()) and values:  # spelled as a CSV would have it: 0.1, not 0.10000000149
            narrow = np.float32 if kind == pa.float32() else np.float16
            values = [value if value is None or value % 1 == 0 else float(str(narrow(value))) for value in values]
        return Coded(codes, values)

    def arrow(self) -> Any:
        return _without_views(self.array)


def _lists_as_written(array: Any) -> Any:
    items = array.flatten()
    wide = pa.array(as_written(items.to_numpy(zero_copy_only=False)), mask=nulls_of(items))
    offsets = np.append(0, np.cumsum(numbers_of(array.value_lengths().fill_null(0)), dtype=np.int64))
    return pa.LargeListArray.from_arrays(offsets, wide, mask=array.is_null())


def _is_vector(kind: Any) -> bool:
    """Whether it is the struct in which Spark MLlib saves a vector."""
    return bool(pa.types.is_struct(kind)) and {field.name for field in kind} == {"type", "size", "indices", "values"}


def _vectors_as_lists(array: Any) -> Any:
    fields = dict(zip((field.name for field in array.type), array.flatten(), strict=True))
    if _SPARSE not in fields["type"].unique().to_pylist():
        return fields["values"]
    rows = []
    for vector in array.to_pylist():
        row = vector and vector["values"]
        if vector and vector["type"] == _SPARSE:
            given = dict(zip(vector["indices"] or (), row or (), strict=False))
            row = [given.get(index, 0.0) for index in range(vector["size"] or 0)]
        rows.append(row)
    return pa.array(rows, pa.list_(pa.float64()))


def column_names(fields: Iterable[Any], above: str = "") -> list[str]:
    """With the fields of structs as columns named `a.b`. An MLlib vector is a column as a whole too."""
    names: list[str] = []
    for field in fields:
        if _is_vector(field.type):
            names.append(above + field.name)
        if pa.types.is_struct(field.type):
            names += column_names(field.type, f"{above}{field.name}.")
        else:
            names.append(above + field.name)
    return names


def with_items(fields: Any, reading: Reading) -> list[str]:
    """The columns, and the wanted items of lists among them."""
    names = column_names(fields)
    items = (wanted.name for wanted in reading.wanted if wanted.name and wanted.name not in names)
    return [*names, *dict.fromkeys(name for name in items if list_of(name, names) != name)]


def list_of(name: str, columns: Iterable[str]) -> str:
    """The column that holds an item such as `top[0].label`; for any other name, that name."""
    lists = (column for column in columns if name.casefold().startswith(f"{column.casefold()}["))
    return name if name in columns else next(lists, name)


def _item(array: Any, name: str, column: str, source: str) -> Any:
    for index, key in re.findall(r"\[(\d{1,9})\]|\.([^.[]+)", name[len(column) :]):
        keys = [field.name.casefold() for field in array.type] if pa.types.is_struct(array.type) else []
        if index and hasattr(array, "value_lengths"):
            lengths = numbers_of(array.value_lengths().fill_null(0))
            starts = np.cumsum(lengths) - lengths
            array = _without_views(array.flatten()).take(pa.array(starts + int(index), mask=lengths <= int(index)))
        elif key.casefold() in keys:
            array = array.flatten()[keys.index(key.casefold())]
        else:
            raise InputError(f"{source}: {quote(column)} holds no {quote(name)}. It goes on as {array.type}.")
    return array


def _leaves(batch: Any) -> Iterator[Any]:
    def of(array: Any) -> Iterator[Any]:
        if _is_vector(array.type):
            yield array
        if pa.types.is_struct(array.type):
            yield from (leaf for inner in array.flatten() for leaf in of(inner))
        else:
            yield array

    return (leaf for column in batch.columns for leaf in of(column))


def records_of(
    batch: Any, header: Header, file: LogFile, first_row: int, empty_rows: Callable[[], Array] | None = None
) -> Records:
    """`batch` holds at least the wanted columns. `empty_rows` asks the others too; without it, every row is one."""
    arrays = dict(zip(column_names(batch.schema), _leaves(batch), strict=True))
    columns: dict[int, RawColumn] = {}
    for index in header.used:
        name = header.columns[index]
        column = list_of(name, arrays)
        array = in_one_piece(arrays[column])
        if _is_vector(array.type):
            array = _vectors_as_lists(array)
        columns[index] = ArrowColumn(_item(array, name, column, file.name))
    plain = Records(file.name, header, len(batch), columns, lambda row: f"{file.name}, row {first_row + row + 1}")
    if empty_rows is None:
        return plain

    def without_empty(rows: Array) -> Records:
        return plain.take(rows[~empty_rows()[rows]])

    return Records(file.name, header, len(batch), columns, plain.location, reread=without_empty)


def empty_rows_of(batch: Any) -> Array:
    def is_missing(array: Any) -> Array:
        if pa.types.is_null(array.type):
            return np.ones(len(array), bool)
        if pa.types.is_floating(array.type):
            return np.isnan(array.to_numpy(zero_copy_only=False))
        nulls = nulls_of(array)
        return np.zeros(len(array), bool) if nulls is None else nulls

    return reduce(np.logical_and, (is_missing(in_one_piece(leaf)) for leaf in _leaves(batch)))


def file_jobs(opened: Opened, file: LogFile, reading: Reading) -> Iterator[ReadJob]:
    if not opened.is_seekable:
        opened.stream.read(8)  # after its mark, a file is a stream
        yield from stream_jobs(opened, file, reading)
        return
    with random_access(file) as source:
        reader = pa.ipc.open_file(source)
        yield from _jobs(reader.schema, _file_batches(reader, file, reading), file, reading)


def stream_jobs(opened: Opened, file: LogFile, reading: Reading) -> Iterator[ReadJob]:
    reader = pa.ipc.open_stream(pa.PythonFile(opened.stream, "r"))
    yield from _jobs(reader.schema, reader, file, reading)
    if opened.stream.last_read != _END_OF_STREAM:
        text = f"{file.name} stops without the mark that ends an Arrow stream. It may be cut short."
        reading.notes.warn("cut stream", file.name, text)


def _file_batches(reader: Any, file: LogFile, reading: Reading) -> Iterator[Any]:
    for batch in range(reader.num_record_batches):
        reading.advance((file.size or 0) // reader.num_record_batches)
        yield reader.get_batch(batch)


def _jobs(schema: Any, batches: Iterable[Any], file: LogFile, reading: Reading) -> Iterator[ReadJob]:
    header = reading.columns.header(with_items(schema, reading), file.folders, HeaderAt(file.name))

    def records(table: Any, first_row: int) -> Iterator[Records]:
        for part in in_slices(table, header, BATCH_ROWS):
            yield records_of(part, header, file, first_row, partial(empty_rows_of, part))
            first_row += len(part)

    first_row = 0
    for table in in_tables(batches, BATCH_ROWS // 8):
        yield partial(records, table, first_row)
        first_row += len(table)


def in_slices(table: Any, header: Header, most_rows: int) -> Iterator[Any]:
    """Fewer rows where a wanted column holds lists or long texts, each of which may become a Python object."""
    names = [header.columns[index] for index in header.used]
    step = most_rows
    for field, column in zip(table.schema, table.slice(0, _SAMPLE_ROWS).columns, strict=True):
        is_wanted = any(name.casefold().startswith(field.name.casefold()) for name in names)
        if is_wanted and not pa.types.is_dictionary(field.type):
            room = _LIST_BYTES if pa.types.is_nested(field.type) else TEXT_BYTES
            step = min(step, 1 + room * len(column) // max(1, _without_views(column).nbytes))
    return (table.slice(start, step) for start in range(0, len(table), step))


def _without_views(array: Any) -> Any:
    """Polars' strings are views, which few of Arrow's functions take."""
    kind = _type_without_views(array.type)
    return array if kind == array.type else array.cast(kind)


def _type_without_views(kind: Any) -> Any:
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_type_without_views(field.type)) for field in kind])
    if pa.types.is_large_list(kind):
        return pa.large_list(kind.value_field.with_type(_type_without_views(kind.value_type)))
    return pa.large_string() if kind == pa.string_view() else kind


def in_tables(batches: Iterable[Any], least: int) -> Iterator[Any]:
    """Small batches are joined up to `least` rows, since each table costs the same in Python however few it has."""
    gathered: list[Any] = []
    rows = nbytes = 0
    for batch in batches:
        gathered.append(batch)
        rows += len(batch)
        nbytes += batch.get_total_buffer_size()
        if rows >= least or nbytes >= 2**23:
            yield pa.Table.from_batches(gathered) if len(gathered) > 1 else batch
            gathered = []
            rows = nbytes = 0
    if gathered:
        yield pa.Table.from_batches(gathered) if len(gathered) > 1 else gathered[0]
