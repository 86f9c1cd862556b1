"""CSV and its kin. The scanner finds the fields, and the `csv` module takes each record that it is unsure of."""

import csv
import io
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from classtally import _kernels
from classtally._inputs.arrays import Array
from classtally._kernels.records import LIMIT, NO_BYTE
from classtally._logs.options.wanted import USUAL_NAMES, plain_name
from classtally._logs.readers.delimited_header import find_header, split_rows
from classtally._logs.readers.header import Header
from classtally._logs.readers.reading import Reading
from classtally._logs.readers.records import RawColumn, ReadJob, Records, broken_row
from classtally._logs.readers.text import Lexicon, Reread, Scan
from classtally._logs.sources.chunks import MAX_LINE_BYTES, QUOTE, Chunk, Chunker, Quoting
from classtally._logs.sources.find import LogFile
from classtally._support.errors import InputError, quote, quote_some

_IS_ALPHANUMERIC = np.array([bytes([byte]).isalnum() for byte in range(256)])


def delimited_jobs(chunker: Chunker, file: LogFile, reading: Reading) -> Iterator[ReadJob]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
    header, separator = find_header(chunker, file, reading)
    reader = _Reader(chunker, reading, header, separator)
    chunker.is_spaced = separator == " "
    quoting = None if reading.options.no_quotes else Quoting(separator, reading.options.skip_bad, reader.mend_quotes)
    for chunk in chunker.chunks(quoting):
        yield partial(reader.scan, chunk)


def _unquoted(token: bytes) -> str:
    text = token.decode()
    return next(csv.reader([text], delimiter="\0"))[0] if text.startswith('"') else text


def _has_escaped_quote(buffer: bytearray, stop: int) -> bool:
    backslash = buffer.find(b"\\", 0, stop)  # one byte is found much sooner than two
    return backslash >= 0 and buffer.find(b'\\"', backslash, stop) >= 0


class _Reader:
    def __init__(self, chunker: Chunker, reading: Reading, header: Header, separator: str) -> None:
        self.separator = separator
        self._chunker = chunker
        self._reading = reading
        self._header = header
        self._no_quotes = reading.options.no_quotes
        self._width = len(header.columns)
        self._used = header.used
        self._escapes_quotes: bool | None = None  # until the first backslash before a quote

    def mend_quotes(self, buffer: bytearray, stop: int) -> None:
        """Spark writes a quote in a field as \\" and not as "". A file does so if more of it can be read that way."""
        if self._escapes_quotes is None and _has_escaped_quote(buffer, stop):
            text = buffer[:stop].decode(errors="replace")
            self._escapes_quotes = self._whole_rows(text, escapechar="\\") > self._whole_rows(text)
        if self._escapes_quotes:
            _kernels.double_quotes(np.frombuffer(buffer, np.uint8), 0, stop)

    def _whole_rows(self, text: str, **dialect: Any) -> int:
        rows = split_rows(io.StringIO(text, newline=""), self.separator, False, strict=True, **dialect)
        whole = 0
        while True:
            with suppress(csv.Error):
                for row in rows:
                    whole += len(row) == self._width
                return whole

    def scan(self, chunk: Chunk) -> Iterator[Records]:
        chunk.require_utf8()
        scan = Scan(chunk, len(self._used))
        quote_byte = NO_BYTE if self._no_quotes else QUOTE
        fields = np.array([*self._used, LIMIT], np.int32)
        separator = ord(self.separator)
        _kernels.scan_delimited(
            scan.data, chunk.size, separator, quote_byte, self._width, fields, scan.bounds, scan.found
        )
        lexicon = partial(Lexicon, bytes.decode if self._no_quotes else _unquoted)
        columns: dict[int, RawColumn] = {
            index: scan.tokens(field, quote_byte, self._reading.of_thread(("delimited", index), lexicon))
            for field, index in enumerate(self._used)
        }
        if not chunk.has_own_end:
            self._note_last_label(scan)
        records = Records(chunk.source, self._header, scan.rows, columns, scan.location, self.separator, chunk.skipped)
        records.reread = partial(self._reread, scan)
        records.unsure = scan.unsure
        records.is_filled = partial(self._is_filled, scan)
        yield records
        self._chunker.release(chunk)

    def _is_filled(self, scan: Scan, rows: Array) -> Array:
        """A row that starts or ends in a letter or a digit."""
        starts, ends = scan.bounds[:2].take(rows, axis=1)
        is_text = _IS_ALPHANUMERIC.copy()
        is_text[ord(self.separator)] = False
        return np.asarray(is_text[scan.data[starts]] | is_text[scan.data[ends - 1]])

    def _note_last_label(self, scan: Scan) -> None:
        """A label that the file ends in, with no line end after it, may be cut short."""
        if not scan.rows or self._width - 1 not in self._header.indexes[:2]:
            return
        chunk = scan.chunk
        start, end = scan.bounds[-2:, scan.rows - 1].tolist()
        if end + 1 == chunk.size and chunk.buffer[end - 1] != QUOTE:
            self._reading.notes.last_labels[chunk.location(end)] = chunk.text(start, end)

    def _reread(self, scan: Scan, suspect: Array) -> Records:
        reread = Reread(scan.chunk)
        for start, text, is_cut in scan.texts(suspect):
            try:
                self._reread_row(reread, start, text, is_cut)
            except InputError as error:
                reread.error = error
                break
        return reread.records(self._header, self.separator)

    def _reread_row(self, reread: Reread, start: int, text: str, is_cut: bool) -> None:
        row = next(split_rows([text], self.separator, self._no_quotes))
        if self._is_empty(row) or self._is_header(row, reread.chunk, start):
            return
        if len(row) == self._width:
            self._warn_of_swallowed_rows(text, reread.chunk)
            reread.add(start, [row[index] for index in self._used])
        elif self._reading.options.skip_bad:
            reread.skipped += 1
        else:
            fields = "1 field" if len(row) == 1 else f"{len(row)} fields"
            others = "most have" if self._reading.options.no_header else "the header has"
            cause = f"The row has {fields}, but {others} {self._width}"
            raise broken_row(reread.chunk.location(start), cause, is_cut)

    def _is_empty(self, row: Sequence[str]) -> bool:
        """In a file of nothing but two sets of labels, two empty cells are a row."""
        if "".join(row).strip():
            return False
        return self._reading.options.settings.task.has_one_label or not len(row) == self._width == 2

    def _is_header(self, row: Sequence[str], chunk: Chunk, start: int) -> bool:
        """Whether the row heads another file, joined to this one. Its columns must then be the same."""
        if self._reading.options.no_header:
            return False
        names = list(map(plain_name, row))
        own = list(map(plain_name, self._header.columns))
        if all(name.isdecimal() for name in names):  # pandas numbers unnamed columns, and labels are numbers too
            return False
        if own in (names, ["", *names], [*names, ""]) or names == [*own, ""]:
            self._warn_of_header(row, chunk, start)
            return True
        label_names = [plain_name(name) for name in self._header.names[:2]]
        if all(name.isdecimal() for name in label_names):
            return False
        if set(label_names) <= set(names):
            raise InputError(
                f"{chunk.location(start)}: Another header stands here, with the columns {quote_some(row, 40)}. "
                "Pass the files that were joined one by one."
            )
        if all(not usual.isdisjoint(names) for usual in USUAL_NAMES.values()) and len(row) == self._width:
            text = (
                f"{chunk.location(start)}: {quote(self.separator.join(row))} looks like a header, but counts as a row."
            )
            self._reading.notes.warn("header as row", chunk.source, text)
        return False

    def _warn_of_header(self, row: Sequence[str], chunk: Chunk, start: int) -> None:
        text = (
            f"{chunk.location(start)}: {quote(self.separator.join(row))} repeats the header, and no line that does is "
            "counted. If such lines are rows, give the columns names that are no labels."
        )
        self._reading.notes.warn("repeated header", chunk.source, text, chunk.line)

    def _warn_of_swallowed_rows(self, text: str, chunk: Chunk) -> None:
        lines = text.count("\n") + 1
        if lines > 1 and text.count(self.separator) == lines * (self._width - 1):
            self._reading.notes.warn(
                "swallowed rows",
                chunk.source,
                f"{chunk.source}: Quoted text there holds separators and line ends, and is read as one field. "
                "If its quotes are ordinary characters, rows are missing: pass --no-quotes.",
            )
