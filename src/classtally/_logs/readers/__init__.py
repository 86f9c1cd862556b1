"""Handing each file to the reader for its format. A reader is imported when a file needs it."""

from collections.abc import Generator, Iterator, Sequence
from functools import partial

from classtally._logs.reading import Reading
from classtally._logs.records import Records, Task
from classtally._logs.sources.chunks import Chunker
from classtally._logs.sources.find import LogFile
from classtally._logs.sources.open import Opened, as_utf8, opened
from classtally._support.errors import InputError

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
    from classtally._logs.readers.delimited import delimited_tasks
    from classtally._logs.readers.jsonl import is_json, jsonl_tasks

    chunker = Chunker(as_utf8(source.stream, reading.options.encoding), file.name, reading.spare_buffers)
    start = chunker.stream.peek(2**16)
    if len(start) < 2**16 and not start.strip():
        reading.notes.empty.append(file.name)
        return iter(())
    return (jsonl_tasks if is_json(start, file) else delimited_tasks)(chunker, file, reading)


def parts_of(file: LogFile) -> list[LogFile]:
    """The pieces of a file that separate processes can read. Quotes can make any cut in text wrong."""
    with opened(file, lambda _: None) as source:
        if source.format == "parquet" and source.is_seekable:
            from classtally._logs.readers.parquet import parquet_parts

            return parquet_parts(file) or [file]
    return [file]
