"""CoNLL: a token a line with its tags last, and an empty line after each sentence."""

import io
import re
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

from classtally._logs.readers.delimited_header import has_header
from classtally._logs.readers.header import HeaderAt
from classtally._logs.readers.reading import Reading
from classtally._logs.readers.records import RawColumn, ReadJob, Records, Values
from classtally._logs.sources.chunks import Chunker
from classtally._logs.sources.find import LogFile
from classtally._support.errors import InputError

SENTENCE = "sentence"  # a column that holds each sentence's number
_SENTENCES = 2**12


class _Sentence(NamedTuple):
    line: int  # of its first token
    rows: list[list[str]]


def is_conll(chunker: Chunker, file: LogFile, reading: Reading) -> bool:
    return bool(reading.options.settings.task.has_sentences) and not has_header(chunker, file, reading)


def conll_jobs(chunker: Chunker, file: LogFile, reading: Reading) -> Iterator[ReadJob]:
    done = 0
    for sentences in _sentences(chunker, reading.options.separator):
        yield partial(list, [_records(sentences, done, file, reading)])
        done += len(sentences)


def _sentences(chunker: Chunker, separator: str | None) -> Iterator[list[_Sentence]]:
    """A few thousand at a time."""
    fields = re.compile(r"[^ \t\n]+" if separator is None or separator == " " else f"[^{re.escape(separator)}\n]+")
    sentences: list[_Sentence] = []
    rows: list[list[str]] | None = None  # of the open sentence
    for chunk in chunker.chunks():
        text = io.StringIO(chunk.text(0, chunk.size), newline=None)
        chunker.release(chunk)
        for number, line in enumerate(text, chunk.line):
            if not line.strip(" \t\n"):
                rows = None
                continue
            if rows is None:
                if len(sentences) == _SENTENCES:
                    yield sentences
                    sentences = []
                rows = []
                sentences.append(_Sentence(number, rows))
            rows.append(fields.findall(line))
    if sentences:
        yield sentences


def _width(sentences: list[_Sentence], file: LogFile) -> int:
    """The number of fields, which every line must share."""
    width = len(sentences[0].rows[0])
    for first, rows in sentences:
        for line, row in enumerate(rows, first):
            if len(row) != width:
                raise InputError(
                    f"{file.name}, line {line}: The line has {len(row)} fields, but line {sentences[0].line} has "
                    f"{width}. Give every token the same columns; if tokens hold spaces, pass --delimiter tab."
                )
    return width


def _records(sentences: list[_Sentence], done: int, file: LogFile, reading: Reading) -> Records:
    width = _width(sentences, file)
    lines = [sentence.line for sentence in sentences]
    header = reading.columns.numbered(width, file.folders, HeaderAt(file.name, lines[0]), [SENTENCE])
    tag_columns = [
        index for wanted, index in zip(reading.wanted, header.indexes, strict=True) if wanted.role in ("true", "pred")
    ]

    def values(index: int) -> list[Any]:
        if index == width:
            return list(range(done, done + len(sentences)))
        if index in tag_columns:
            return [tuple(row[index] for row in rows) for _, rows in sentences]
        return [rows[0][index] for _, rows in sentences]

    columns: dict[int, RawColumn] = {index: Values.of(values(index)) for index in header.used}
    records = Records(file.name, header, len(sentences), columns, lambda row: f"{file.name}, line {lines[row]}")
    records.lines = lines
    if width > len(tag_columns):
        records.tokens = [[row[0] for row in rows] for _, rows in sentences]
    return records
