"""Parquet, through pyarrow. Only the wanted columns are read, and labels stay dictionary codes."""

from collections.abc import Iterable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from classtally._inputs.arrays import Array
from classtally._logs.readers.arrow import (
    BATCH_ROWS,
    TEXT_BYTES,
    column_names,
    empty_rows_of,
    in_tables,
    list_of,
    records_of,
    with_items,
)
from classtally._logs.readers.header import HeaderAt
from classtally._logs.readers.reading import Reading
from classtally._logs.readers.records import ReadJob, Records
from classtally._logs.sources.find import LogFile
from classtally._logs.sources.open import Opened, naming_damage, random_access
from classtally._logs.sources.remote import REQUEST_BYTES
from classtally._support.files import is_url

_PART_ROWS = 2**19
_PART_BYTES = 2**26  # of a remote file, this much may be held at once
_LABEL_BYTES = 32  # a column that takes more a row is not stored as codes
_DELTAS = frozenset({"DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"})


def parquet_parts(file: LogFile) -> list[LogFile]:
    """The file as runs of row groups, none of them tiny."""
    with naming_damage(file), random_access(file) as source:
        return [part for part, _ in _parts(file, pq.ParquetFile(source).metadata)]


def parquet_jobs(_: Opened, file: LogFile, reading: Reading) -> Iterator[ReadJob]:
    with random_access(file) as source:
        footer = pq.ParquetFile(source)
        metadata = footer.metadata
        schema = footer.schema_arrow
    header = reading.columns.header(with_items(schema, reading), file.folders, HeaderAt(file.name))
    used = list(dict.fromkeys(list_of(header.columns[index], column_names(schema)) for index in header.used))
    # Not fields of structs, whose dictionaries pyarrow can't join across row groups.
    plain = {field.name for field in schema if not pa.types.is_nested(field.type)}
    roles = zip(header.names, reading.columns.wanted, strict=True)
    coded = [
        name for name, wanted in roles if name in plain and wanted.role in ("true", "pred", "by", "cluster", "where")
    ]

    def batches(part: LogFile, columns: list[str] | None) -> Iterator[Any]:
        chunks = _chunks(metadata, part.row_groups or (), columns)
        # pyarrow can't read the DELTA encodings as a dictionary, and one of free text would grow with the row group.
        uncoded = {
            chunk.path_in_schema
            for chunk, rows in chunks
            if _DELTAS.intersection(chunk.encodings) or _row_bytes(chunk, rows) > _LABEL_BYTES
        }
        longest_list = max((chunk.num_values // rows for chunk, rows in chunks if rows), default=1)
        longest_text = max((_row_bytes(chunk, rows) for chunk, rows in chunks), default=1)
        most_rows = 4 * BATCH_ROWS // max(4, len(columns)) if columns else 2**13  # fewer, of many columns
        batch_rows = min(most_rows, BATCH_ROWS // max(1, longest_list), TEXT_BYTES // max(1, longest_text))
        with naming_damage(file), random_access(file, [_bytes_of(chunk) for chunk, _ in chunks]) as source:
            reader = pq.ParquetFile(
                source,
                metadata=metadata,
                read_dictionary=[name for name in coded if name not in uncoded],
                pre_buffer=False,  # or memory would grow with the file
                buffer_size=REQUEST_BYTES if is_url(file.path) else 2**20,
                coerce_int96_timestamp_unit="us",  # as nanoseconds, times past 2262 wrap
                page_checksum_verification=True,
            )
            yield from reader.iter_batches(max(1, batch_rows), part.row_groups, columns, use_threads=False)

    def records(part: LogFile, first_row: int) -> Iterator[Records]:
        @cache
        def all_empty_rows() -> Array:
            """It reads every column, so only a part with a blank row asks."""
            return np.concatenate(list(map(empty_rows_of, batches(part, None))))

        def empty_rows(start: int) -> Array:
            return all_empty_rows()[start:]

        done = 0
        for batch in in_tables(batches(part, used), _PART_ROWS):
            yield records_of(batch, header, file, first_row + done, partial(empty_rows, done))
            done += len(batch)
        reading.advance(part.size or 0)

    for part, first_row in _parts(file, metadata):
        if file.row_groups in (None, part.row_groups):
            yield partial(records, part, first_row)


def _chunks(metadata: Any, groups: Iterable[int], columns: list[str] | None) -> list[tuple[Any, int]]:
    """What the footer says of these columns in these row groups, each with its group's rows."""
    paths = (metadata.schema.column(index).path for index in range(metadata.num_columns))
    starts = ("",) if columns is None else tuple(f"{name}." for name in columns)
    indexes = [index for index, path in enumerate(paths) if f"{path}.".startswith(starts)]
    return [(group.column(index), group.num_rows) for group in map(metadata.row_group, groups) for index in indexes]


def _row_bytes(chunk: Any, rows: int) -> int:
    return int(chunk.total_uncompressed_size // max(1, rows))


def _bytes_of(chunk: Any) -> range:
    start = chunk.dictionary_page_offset or chunk.data_page_offset
    return range(start, start + chunk.total_compressed_size)


def _parts(file: LogFile, metadata: Any) -> Iterator[tuple[LogFile, int]]:
    """Each with the number of the rows before it."""
    first = before = rows = nbytes = 0
    for group in range(metadata.num_row_groups):
        rows += metadata.row_group(group).num_rows
        nbytes += metadata.row_group(group).total_byte_size
        if rows >= _PART_ROWS or nbytes >= _PART_BYTES or group == metadata.num_row_groups - 1:
            size = (file.size or 0) * rows // max(1, metadata.num_rows)
            yield file._replace(size=size, row_groups=range(first, group + 1)), before
            first = group + 1
            before += rows
            rows = nbytes = 0
