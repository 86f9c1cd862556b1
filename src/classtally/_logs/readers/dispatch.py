"""Handing each file to the reader that its row in sources/formats.py names."""

import functools
import importlib
import os
import re
from collections.abc import Callable, Generator, Iterator, Sequence
from functools import partial
from typing import Any

from classtally._logs.readers.reading import Reading
from classtally._logs.readers.records import ReadJob, Records
from classtally._logs.sources.chunks import Chunker
from classtally._logs.sources.find import LogFile
from classtally._logs.sources.formats import CSV, FORMATS, NPY, LogFormat
from classtally._logs.sources.open import Opened, as_utf8, opened
from classtally._support.errors import InputError

PART_BYTES = 2**26
_SMALL_BYTES = 2**21


def file_jobs(files: Sequence[LogFile], reading: Reading) -> Generator[ReadJob, None, None]:
    """A small file is one job, opening included, once an earlier one has shown which columns to read."""
    for file in files:
        if reading.columns.is_chosen and file.size is not None and file.size <= _SMALL_BYTES:
            yield partial(_all_records, file, reading)
        else:
            yield from _open_jobs(file, reading)


def _all_records(file: LogFile, reading: Reading) -> Iterator[Records]:
    return (records for job in _open_jobs(file, reading) for records in job())


def _open_jobs(file: LogFile, reading: Reading) -> Iterator[ReadJob]:
    with opened(file, reading.advance) as source:
        yield from _jobs(source, file, reading)


def _jobs(source: Opened, file: LogFile, reading: Reading) -> Iterator[ReadJob]:
    if source.format is None:
        return _text_jobs(source, file, reading)
    if source.format.needs_random_access and not source.is_seekable:
        raise InputError(
            f"{file.name} is {source.format.title}, which can't be read from a pipe or compressed whole. "
            "Save it as a plain file."
        )
    reading.notes.met.add(source.format.name)
    return imported(source.format.reader)(source, file, reading)


def _text_jobs(source: Opened, file: LogFile, reading: Reading) -> Iterator[ReadJob]:
    chunker = _chunker(source, file, reading)
    if chunker is None:
        return iter(())
    found = _text_format(chunker, file, reading)
    if file.cursor is not None and not found.can_resume:
        raise InputError(f"{file.name} is {found.title}, {found.why_not_resumed}. Score it whole, or log JSON Lines.")
    reading.notes.met.add(found.name)
    return imported(found.reader)(chunker, file, reading)


def _text_format(chunker: Chunker, file: LogFile, reading: Reading) -> LogFormat:
    for each in FORMATS:
        if each.recognizer is not None and imported(each.recognizer)(chunker, file, reading):
            return each
    return CSV


@functools.cache
def imported(name: str) -> Callable[..., Any]:
    """A function that a format's row names."""
    module, _, function = name.partition(".")
    return getattr(importlib.import_module(f"{__package__}.{module}"), function)


def _chunker(source: Opened, file: LogFile, reading: Reading) -> Chunker | None:
    """None for an empty file."""
    reading.notes.met.add("text")
    stream = as_utf8(source.stream, reading.options.encoding)
    start = stream.peek(2**16)
    if len(start) < 2**16 and not start.strip():
        reading.notes.empty.append(file.name)
        return None
    return Chunker(stream, file, reading.spare_buffers, reading.is_watching)


def side_records(file: LogFile, reading: Reading) -> Generator[Records, None, None]:
    """The rows of a file that stands beside another, in their order."""
    from classtally._logs.readers.label_files import array_records, line_records

    with opened(file, reading.advance) as source:
        reading.columns.label_name = os.path.basename(file.name)
        if source.format is NPY:
            yield from array_records(source.stream, file, reading)
        elif _has_columns(source, reading):
            yield from (records.in_order() for job in _jobs(source, file, reading) for records in job())
        elif chunker := _chunker(source, file, reading):
            yield from line_records(chunker, file, reading)


def _has_columns(source: Opened, reading: Reading) -> bool:
    """Text other than JSON is a label a line, unless an option says otherwise."""
    if not source.is_text or re.match(rb'\s*\{\s*"[^"]*"\s*:', source.stream.peek(2**12)):
        return True
    options = reading.options
    return bool(options.no_header or options.delimiter or options.spans or reading.wanted[0].name)


def parts_of(file: LogFile, reading: Reading) -> list[LogFile]:
    """The pieces of a file that separate processes can read. A cut in text is right only if it is outside quotes."""
    with opened(file, lambda _: None) as source:
        if not source.is_seekable:
            return [file]
        if source.format is not None:
            splitter = source.format.splitter
            return [file] if splitter is None else imported(splitter)(file) or [file]
    options = reading.options
    size = file.size or 0
    needs_its_start = options.encoding != "utf-8" or options.spans or options.no_header or options.separator == " "
    if needs_its_start or size <= PART_BYTES:
        return [file]
    ranges = (range(start, min(start + PART_BYTES, size)) for start in range(0, size, PART_BYTES))
    return [file._replace(byte_range=each) for each in ranges]
