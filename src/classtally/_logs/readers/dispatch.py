"""Handing each file to the reader that its row in sources/formats.py names."""

import functools
import importlib
import os
import re
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

from classtally._logs.options.table import INPUT_FORMATS
from classtally._logs.readers.reading import Reading
from classtally._logs.readers.records import ReadJob, Records
from classtally._logs.readers.sentences import sentence_jobs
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
        is_small = file.size is not None and file.size <= _SMALL_BYTES and file.memory is None
        if reading.columns.is_chosen and is_small:
            yield partial(_all_records, file, reading)
        else:
            yield from _open_jobs(file, reading)


def _all_records(file: LogFile, reading: Reading) -> Iterator[Records]:
    return (records for job in _open_jobs(file, reading) for records in job())


def _open_jobs(file: LogFile, reading: Reading) -> Iterator[ReadJob]:
    with ExitStack() as stack:
        if file.memory is not None:
            jobs = imported("memory.table_jobs")(file.memory, file, reading)
        else:
            jobs = _jobs(stack.enter_context(opened(file, reading.advance)), file, reading)
        yield from sentence_jobs(jobs, reading) if reading.options.sentence else jobs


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
    return iter(()) if chunker is None else _chunker_jobs(chunker, file, reading)


def _chunker_jobs(chunker: Chunker, file: LogFile, reading: Reading) -> Iterator[ReadJob]:
    found = _text_format(chunker, file, reading)
    if file.cursor is not None and not found.can_resume:
        raise InputError(f"{file.name} is {found.title}, {found.why_not_resumed}. Score it whole, or log JSON Lines.")
    if file.cursor is not None and reading.options.sentence:
        raise InputError(
            f"{file.name} has a token a row, and its last sentence may still go on. Score it whole, without --update, "
            "or log a sentence a row, with lists of tags."
        )
    reading.notes.met.add(found.name)
    return imported(found.reader)(chunker, file, reading)


def _text_format(chunker: Chunker, file: LogFile, reading: Reading) -> LogFormat:
    if name := _stated_format(file, reading):
        stated = next(each for each in FORMATS if each.name == name)
        if not stated.is_text:
            raise InputError(f"{file.name} is not {stated.title}. Check the file, or leave out --input-format.")
        return stated
    for each in FORMATS:
        if each.recognizer is not None and imported(each.recognizer)(chunker, file, reading):
            return each
    return CSV


def _stated_format(file: LogFile, reading: Reading) -> str | None:
    """The truth and the predictions may differ in format, so there a file that is named as another kind is spared."""
    options = reading.options
    name = INPUT_FORMATS.get(options.input_format or "")
    if options.true_file is None or name in ("conll", "lines"):
        return name
    path = file.path.lower().removesuffix(".gz").removesuffix(".zst")
    return None if any(path.endswith(each.suffixes) for each in FORMATS if each.name != name) else name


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

    if file.memory is not None:
        yield from _in_order(imported("memory.table_jobs")(file.memory, file, reading))
        return
    with opened(file, reading.advance) as source:
        reading.columns.label_name = os.path.basename(file.name)
        if source.format is NPY:
            yield from array_records(source.stream, file, reading)
        elif not source.is_text:
            yield from _in_order(_jobs(source, file, reading))
        elif chunker := _chunker(source, file, reading):
            if _has_columns(chunker, file, reading):
                yield from _in_order(_chunker_jobs(chunker, file, reading))
            else:
                reading.notes.met.add("lines")
                yield from line_records(chunker, file, reading)


def _in_order(jobs: Iterator[ReadJob]) -> Iterator[Records]:
    return (records.in_order() for job in jobs for records in job())


def _has_columns(chunker: Chunker, file: LogFile, reading: Reading) -> bool:
    """Text other than JSON is a label a line, or the tags of a sentence, unless an option says otherwise."""
    from classtally._logs.readers.conll_layout import first_lines, has_a_sentence_a_line

    options = reading.options
    if stated := _stated_format(file, reading):
        return stated != "lines"
    if re.match(rb'\s*\{\s*"[^"]*"\s*:', chunker.stream.peek(2**12)) or reading.wanted[0].name:
        return True
    if options.settings.task.has_sentences:
        return bool(options.sentence) or not has_a_sentence_a_line(first_lines(chunker), reading)
    return bool(options.no_header or options.separator)


def parts_of(file: LogFile, reading: Reading) -> list[LogFile]:
    """The pieces of a file that separate processes can read. A cut in text is right only if it is outside quotes."""
    if reading.options.sentence or reading.options.input_format in ("conll", "conllu"):
        return [file]
    with opened(file, lambda _: None) as source:
        if not source.is_seekable:
            return [file]
        if source.format is not None:
            splitter = source.format.splitter
            return [file] if splitter is None else imported(splitter)(file) or [file]
    options = reading.options
    size = file.size or 0
    needs_its_start = options.encoding != "utf-8" or options.no_header or options.separator == " "
    is_conll_possible = options.settings.task.has_sentences or (options.true or "").isdecimal()
    if needs_its_start or is_conll_possible or size <= PART_BYTES:
        return [file]
    ranges = (range(start, min(start + PART_BYTES, size)) for start in range(0, size, PART_BYTES))
    return [file._replace(byte_range=each) for each in ranges]
