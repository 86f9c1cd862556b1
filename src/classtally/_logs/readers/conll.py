"""CoNLL and CoNLL-U: a token a line, and an empty line after each sentence."""

import io
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from classtally._logs.readers import conll_layout
from classtally._logs.readers.conll_layout import first_lines, is_tag
from classtally._logs.readers.delimited_header import has_header
from classtally._logs.readers.header import Constant, Header, HeaderAt
from classtally._logs.readers.reading import Reading
from classtally._logs.readers.records import RawColumn, ReadJob, Records, Values
from classtally._logs.sources.chunks import Chunker
from classtally._logs.sources.find import LogFile
from classtally._support.errors import InputError

SENTENCE = "sentence"  # a column that holds each sentence's number
_SENTENCES = 2**12


class _Sentence(NamedTuple):
    lines: list[int]  # the number of each token's
    rows: list[list[str]]


def is_conll(chunker: Chunker, file: LogFile, reading: Reading) -> bool:
    options = reading.options
    if options.sentence:
        return False
    if not options.settings.task.has_sentences:
        is_numbered = options.no_header or (reading.wanted[0].name or "").isdecimal()
        return is_numbered and conll_layout.is_conllu(first_lines(chunker))
    lines = first_lines(chunker)
    layout = conll_layout.header_layout(lines, file, reading)
    if layout is None:
        return not (has_header(chunker, file, reading) or conll_layout.has_two_sentences_a_line(lines, reading))
    if layout.separator == " " and not options.separator:  # which no table is read with unasked
        return True
    return conll_layout.has_breaks(lines, layout) and conll_layout.has_a_tag_a_cell(lines, layout, reading)


def conll_jobs(chunker: Chunker, file: LogFile, reading: Reading) -> Iterator[ReadJob]:
    reader = _Reader(first_lines(chunker), file, reading)
    done = 0
    for sentences in reader.sentences(chunker):
        yield partial(list, [reader.records(sentences, done)])
        done += len(sentences)


class _Reader:
    def __init__(self, sample: Sequence[str], file: LogFile, reading: Reading) -> None:
        self._file = file
        self._reading = reading
        self._layout = layout = conll_layout.find_layout(sample, file, reading)
        self._width = conll_layout.usual_width(sample, layout)
        rows = map(layout.fields, conll_layout.token_lines(sample, layout))
        self._last_fields = {row[-1] for row in rows}
        if layout.columns:
            reading.notes.met.add("header line")
        if layout.is_conllu and not reading.wanted[0].name and not reading.options.settings.task.has_sentences:
            text = f"{file.name} is CoNLL-U, and its last column counts as the label. For UPOS, pass --true 4 --pred 4."
            reading.notes.warn("fields in a label", "", text)
        is_in_doubt = not (reading.options.input_format or reading.wanted[0].name or layout.columns)
        if is_in_doubt and self._width > 3 and conll_layout.has_a_sentence_a_line(sample, reading):
            text = (
                f"The lines of {file.name} start with tags, and each is read as one token. If a line is a sentence, "
                "put the two sides in --true-file and --pred-file."
            )
            reading.notes.warn("sentences as tokens", file.name, text)

    def sentences(self, chunker: Chunker) -> Iterator[list[_Sentence]]:
        """A few thousand at a time."""
        sentences: list[_Sentence] = []
        is_open = False
        for number, line in _numbered_lines(chunker):
            if self._layout.is_break(line):
                is_open = False
                continue
            row = self._layout.fields(line)
            if not self._is_token(row, is_open):
                continue
            if not is_open:
                if len(sentences) == _SENTENCES:
                    yield sentences
                    sentences = []
                sentences.append(_Sentence([], []))
                is_open = True
            sentences[-1].lines.append(number)
            sentences[-1].rows.append(row)
        if sentences:
            yield sentences

    def _is_token(self, row: list[str], is_in_sentence: bool) -> bool:
        if self._layout.is_conllu:  # 1-2 stands for two words that follow, and 1.1 for one that isn't written
            return row[0].isdecimal() or not (row[0].startswith("#") or len(row) == 10)
        if row == self._layout.columns:
            return False
        if not row[0].startswith("#"):
            return True
        ends_in_tag = is_tag(row[-1], self._reading) or row[-1] in self._last_fields
        if self._width and len(row) != self._width:
            return ends_in_tag and row[0] != "#" and not row[0].startswith("# ")
        holds_tag = any(is_tag(field, self._reading) for field in row[1:])
        return ends_in_tag or holds_tag or is_in_sentence

    def _require_one_width(self, sentences: list[_Sentence]) -> None:
        self._width = self._width or len(sentences[0].rows[0])
        for lines, rows in sentences:
            for line, row in zip(lines, rows, strict=True):
                if len(row) != self._width:
                    raise InputError(
                        f"{self._file.name}, line {line}: The line has {len(row)} fields, but others have "
                        f"{self._width}. Give every token the same columns; if tokens hold spaces, pass --delimiter "
                        "tab; if a line holds the tags of a whole sentence, pass --input-format lines."
                    )

    def _header(self, line: int) -> Header:
        choice = self._reading.columns
        at = HeaderAt(self._file.name, line)
        names = self._layout.columns
        if not names:
            return choice.numbered(self._width, self._file.folders, at, [SENTENCE])
        has_own_numbers = SENTENCE in map(str.casefold, names)
        return choice.header(names if has_own_numbers else [*names, SENTENCE], self._file.folders, at)

    def records(self, sentences: list[_Sentence], done: int) -> Records:
        """A row is a sentence for entities, and otherwise a token."""
        self._require_one_width(sentences)
        header = self._header(sentences[0].lines[0])
        numbers = list(range(done, done + len(sentences)))
        has_sentences = self._reading.options.settings.task.has_sentences
        if not has_sentences:
            numbers = [number for number, each in zip(numbers, sentences, strict=True) for _ in each.rows]
            sentences = [_Sentence([line], [row]) for each in sentences for line, row in zip(*each, strict=True)]
        roles = zip(self._reading.wanted, header.indexes, strict=True)
        tag_columns = [
            index for wanted, index in roles if wanted.role in ("true", "pred") and not isinstance(index, Constant)
        ]

        def values(index: int) -> list[Any]:
            if index == self._width:
                return numbers
            if has_sentences and index in tag_columns:
                return [tuple(row[index] for row in rows) for _, rows in sentences]
            return [rows[0][index] for _, rows in sentences]

        name = self._file.name
        lines = [sentence.lines[0] for sentence in sentences]
        columns: dict[int, RawColumn] = {index: Values.of(values(index)) for index in header.used}
        records = Records(name, header, len(sentences), columns, lambda row: f"{name}, line {lines[row]}")
        records.lines = lines
        if self._width > len(tag_columns):
            form = 1 if self._layout.is_conllu and self._width > 1 else 0
            records.tokens = [[row[form] for row in rows] for _, rows in sentences]
        return records


def _numbered_lines(chunker: Chunker) -> Iterator[tuple[int, str]]:
    for chunk in chunker.chunks():
        text = io.StringIO(chunk.text(0, chunk.size), newline=None)
        chunker.release(chunk)
        yield from enumerate(text, chunk.line)
