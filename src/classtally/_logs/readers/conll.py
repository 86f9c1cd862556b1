"""CoNLL: a token a line with its tags last, and an empty line after each sentence."""

import io
import re
from collections.abc import Iterator
from typing import Any

from classtally._logs.readers.header import Header
from classtally._logs.readers.reading import Reading
from classtally._logs.readers.records import Column, Records, Values
from classtally._logs.sources.chunks import Chunker
from classtally._logs.sources.find import LogFile
from classtally._support.errors import InputError

SENTENCE = "sentence"  # a column that holds each sentence's number
_SENTENCES = 2**12


def conll_records(chunker: Chunker, file: LogFile, reading: Reading) -> Iterator[Records]:
    sentences: list[list[list[str]]] = []
    lines: list[int] = []
    done, is_open, separator = 0, False, reading.options.separator
    fields = re.compile(r"[^ \t\n]+" if separator in (None, " ") else f"[^{re.escape(separator or '')}\n]+")
    for chunk in chunker.chunks():
        text = io.StringIO(chunk.text(0, chunk.size), newline=None)
        chunker.release(chunk)
        for number, line in enumerate(text, chunk.line):
            if not line.strip(" \t\n"):
                is_open = False
                continue
            if not is_open:
                if len(sentences) == _SENTENCES:
                    yield _records(sentences, lines, done, file, reading)
                    sentences, lines, done = [], [], done + _SENTENCES
                sentences.append([])
                lines.append(number)
            sentences[-1].append(fields.findall(line))
            is_open = True
    if sentences:
        yield _records(sentences, lines, done, file, reading)


def _records(sentences: list[list[list[str]]], lines: list[int], done: int, file: LogFile, reading: Reading) -> Records:
    width, sides = len(sentences[0][0]), sum(wanted.role in ("true", "pred") for wanted in reading.wanted)
    for sentence, first in zip(sentences, lines, strict=True):
        for place in (place for place, row in enumerate(sentence) if len(row) != width):
            raise InputError(
                f"{file.name}, line {first + place}: The line has {len(sentence[place])} fields, but line "
                f"{lines[0]} has {width}. Give every token the same columns; if tokens hold spaces, pass "
                "--delimiter tab."
            )
    names = [*map(str, range(1, width + 1))]
    header: Header = reading.columns.numbered(names, file.folders, f"{file.name}, line {lines[0]}", [SENTENCE])
    tagged = {
        place for wanted, place in zip(reading.wanted, header.places, strict=True) if wanted.role in ("true", "pred")
    }

    def values(place: int) -> list[Any]:
        if place == width:
            return list(range(done, done + len(sentences)))
        return [tuple(row[place] for row in rows) if place in tagged else rows[0][place] for rows in sentences]

    columns: dict[int, Column] = {place: Values.of(values(place)) for place in header.used}
    records = Records(file.name, header, len(sentences), columns, lambda row: f"{file.name}, line {lines[row]}")
    records.lines, records.tokens = lines, [[row[0] for row in rows] for rows in sentences] if width > sides else []
    return records
