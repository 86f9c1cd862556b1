"""Handing each file to the reader for its format. A reader is imported when a file needs it."""

import os
import re
from collections.abc import Generator, Iterator, Sequence
from functools import partial

from classtally._logs.readers.reading import Reading
from classtally._logs.readers.records import Records, Task
from classtally._logs.sources.chunks import Chunker
from classtally._logs.sources.find import LogFile
from classtally._logs.sources.open import Opened, as_utf8, opened
from classtally._support.errors import InputError

PART_BYTES = 2**26
_SMALL_BYTES = 2**21


def file_tasks(files: Sequence[LogFile], reading: Reading) -> Generator[Task, None, None]:
    """A small file is one task, opening included, once an earlier one has settled the columns."""
    for file in files:
        if reading.columns.is_settled and file.size is not None and file.size <= _SMALL_BYTES:
            yield partial(_records, file, reading)
        else:
            yield from _opened_tasks(file, reading)


def _records(file: LogFile, reading: Reading) -> Iterator[Records]:
    return (records for task in _opened_tasks(file, reading) for records in task())


def _opened_tasks(file: LogFile, reading: Reading) -> Iterator[Task]:
    with opened(file, reading.advance) as source:
        yield from _tasks(source, file, reading)


def _tasks(source: Opened, file: LogFile, reading: Reading) -> Iterator[Task]:
    if source.format == "npy":
        raise InputError(f"{file.name} is a NumPy array. Pass two of them as --true-file and --pred-file.")
    if source.format == "parquet":
        from classtally._logs.readers.parquet import parquet_tasks

        if not source.is_seekable:
            raise InputError(
                f"{file.name} is Parquet, which can't be read from a pipe or compressed whole. Save it as a plain file."
            )
        return parquet_tasks(file, reading)
    if source.format != "text":
        from classtally._logs.readers.arrow import arrow_tasks

        return arrow_tasks(source, file, reading)
    from classtally._logs.readers.delimited import delimited_tasks, has_header
    from classtally._logs.readers.jsonl import is_json, jsonl_tasks

    if (chunker := _chunker(source, file, reading)) is None:
        return iter(())
    if is_json(chunker.stream.peek(2**16), file) or _is_json_after_text(chunker, file, reading):
        return jsonl_tasks(chunker, file, reading)
    if reading.options.settings.spans and not has_header(chunker, file, reading):
        if chunker.cursor is not None:
            raise InputError(
                f"{file.name} is CoNLL, whose last sentence may still go on. Score it whole, or log JSON Lines."
            )
        return (partial(list, [records]) for records in _conll(chunker, file, reading))
    return delimited_tasks(chunker, file, reading)


def _is_json_after_text(chunker: Chunker, file: LogFile, reading: Reading) -> bool:
    """A service may greet in plain text before it logs. In a CSV, a header comes before any field that holds JSON."""
    from classtally._logs.readers.delimited import holds_header
    from classtally._logs.readers.jsonl import text_before_json

    if reading.options.no_header or reading.options.delimiter:
        return False
    before = text_before_json(chunker.stream.peek(2**16))
    return before is not None and not holds_header(before, file, reading)


def _chunker(source: Opened, file: LogFile, reading: Reading) -> Chunker | None:
    """None for an empty file."""
    reading.notes.used.add("text")
    stream = as_utf8(source.stream, reading.options.encoding)
    start = stream.peek(2**16)
    if len(start) < 2**16 and not start.strip():
        reading.notes.empty.append(file.name)
        return None
    return Chunker(stream, file, reading.spare_buffers, reading.is_watching)


def _conll(chunker: Chunker, file: LogFile, reading: Reading) -> Iterator[Records]:
    from classtally._logs.readers.conll import conll_records

    reading.notes.used.add("conll")
    return conll_records(chunker, file, reading)


def side_records(file: LogFile, reading: Reading) -> Generator[Records, None, None]:
    """The rows of a file that stands beside another, in their order. Text has columns only if an option says so."""
    from classtally._logs.readers.label_files import array_records, line_records

    options = reading.options
    with opened(file, reading.advance) as source:
        is_table = source.format != "text" or re.match(rb'\s*\{\s*"[^"]*"\s*:', source.stream.peek(2**12))
        has_columns = is_table or options.no_header or options.delimiter or options.spans or reading.wanted[0].name
        reading.columns.label_name = os.path.basename(file.name)
        if source.format == "npy":
            yield from array_records(source.stream, file, reading)
        elif has_columns:
            yield from (records.in_order() for task in _tasks(source, file, reading) for records in task())
        elif chunker := _chunker(source, file, reading):
            yield from line_records(chunker, file, reading)


def parts_of(file: LogFile, reading: Reading) -> list[LogFile]:
    """The pieces of a file that separate processes can read. A cut in text is right only if no quote spans it."""
    with opened(file, lambda _: None) as source:
        if source.format == "parquet" and source.is_seekable:
            from classtally._logs.readers.parquet import parquet_parts

            return parquet_parts(file) or [file]
        options, size = reading.options, file.size or 0
        is_plain = source.is_seekable and source.format == "text" and options.encoding == "utf-8"
        if not is_plain or options.spans or options.no_header or options.separator == " " or size <= PART_BYTES:
            return [file]
    spans = (range(start, min(start + PART_BYTES, size)) for start in range(0, size, PART_BYTES))
    return [file._replace(span=span) for span in spans]
