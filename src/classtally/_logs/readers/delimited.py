"""CSV and its kin. The scanner finds the fields, and the `csv` module takes each record that it is unsure of."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from classtally import _kernels
from classtally._inputs.arrays import Array
from classtally._kernels.records import LIMIT, NO_BYTE
from classtally._logs.readers.header import USUAL_NAMES, Header, plain_name
from classtally._logs.readers.reading import Reading
from classtally._logs.readers.records import Column, Records, Task, Values, broken_row
from classtally._logs.readers.text import Lexicon, Scan
from classtally._logs.sources.chunks import MAX_LINE_BYTES, QUOTE, Chunk, Chunker, Quoting
from classtally._logs.sources.find import LogFile
from classtally._logs.sources.open import undecodable
from classtally._support.errors import InputError, quote, quote_some

_SEPARATORS = ",;\t|"
_HEADER_BYTES = (2**16, 2**20)
_HEADER_LINES = 200


def delimited_tasks(chunker: Chunker, file: LogFile, reading: Reading) -> Iterator[Task]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
    reading.notes.used.add("delimited")
    header, separator = (_number_columns if reading.options.no_header else _read_header)(chunker, file, reading)
    reader = _Reader(chunker, reading, header, separator)
    chunker.is_spaced = separator == " "
    quoting = None if reading.options.no_quotes else Quoting(separator, reading.options.skip_bad, reader.mend_quotes)
    for chunk in chunker.chunks(quoting):
        yield partial(reader.scan, chunk)


def has_header(chunker: Chunker, file: LogFile, reading: Reading) -> bool:
    """Whether the first line names the wanted columns. Numbers name none."""
    line = chunker.stream.peek(2**16).lstrip().decode(errors="replace").splitlines()[:1]
    if reading.options.no_header or (reading.wanted[0].name or "x").lstrip("-").isdecimal():
        return False
    splits: Any = (next(_rows(line, separator, False), []) for separator in reading.options.separator or _SEPARATORS)
    return bool(reading.wanted[0].name) or any(all(reading.columns.held(row, file.folders)) for row in splits)


def holds_header(text: bytes, file: LogFile, reading: Reading) -> bool:
    """Whether any line names the wanted columns."""
    lines = text.decode(errors="replace").splitlines()
    return any(_header_in(line, file, reading) for line in lines)


def _header_in(line: str, file: LogFile, reading: Reading) -> tuple[list[str], str] | None:
    """The columns and their separator, if the line names the wanted ones."""
    for separator in reading.options.separator or _SEPARATORS:
        columns: list[str] = next(_rows([line], separator, reading.options.no_quotes), [])
        if all(reading.columns.held(columns, file.folders)):
            return columns, separator
    return None


def _borrowed_header(chunker: Chunker, file: LogFile, reading: Reading) -> tuple[Header, str] | None:
    """A writer that doesn't notice that its log was truncated goes on without a new header."""
    if chunker.cursor is None or not (found := _header_in(chunker.cursor.header, file, reading)):
        return None
    columns, separator = found
    first_line = chunker.stream.peek(2**16).lstrip().partition(chunker.line_end)[0].decode(errors="replace")
    fields = re.split(f"[{re.escape(separator + _SEPARATORS)}]", first_line)
    if {*map(plain_name, fields)} & ({*map(plain_name, columns)} - {""}):
        return None
    text = f"{file.name} starts without a header, and is read with the one that its log had before."
    reading.notes.warn("borrowed header", file.name, text)
    return reading.columns.header(columns, file.folders, f"{file.name}, line 1"), separator


def _number_columns(chunker: Chunker, file: LogFile, reading: Reading) -> tuple[Header, str]:
    """The separator is the first that splits the rows evenly; or where some are broken, most of them."""
    start, options = chunker.stream.peek(2**16), reading.options
    text = start[: start.rfind(b"\n") + 1 or None] if len(start) == 2**16 else start
    lines, splits = list(_decoded(text.splitlines(True)[:_HEADER_LINES], 0, file)), list[tuple[bool, int, int, str]]()
    for separator in options.separator or "\t,;| ":
        rows = _rows(lines, separator, options.no_quotes)
        widths = Counter(len(row) for row in rows if "".join(row).strip())
        width, count = widths.most_common(1)[0] if widths else (1, 0)
        splits.append((width > 1 and count >= 0.9 * widths.total(), width > 1 and count, width, separator))
    _, _, width, separator = max(splits, key=lambda split: (split[0], not split[0] and split[1]))
    numbers = list(map(str, range(1, width + 1)))
    return reading.columns.numbered(numbers, file.folders, f"{file.name}, line 1"), separator


def _rows(lines: Iterable[str], separator: str, no_quotes: bool, **dialect: Any) -> Any:
    lines = (" ".join(re.findall(r"[^ \t\r\n]+", line)) for line in lines) if separator == " " else lines
    return csv.reader(lines, delimiter=separator, quoting=csv.QUOTE_NONE if no_quotes else csv.QUOTE_MINIMAL, **dialect)


def _read_header(chunker: Chunker, file: LogFile, reading: Reading) -> tuple[Header, str]:
    """The first line that holds the wanted columns under some separator, which that settles too."""
    if borrowed := _borrowed_header(chunker, file, reading):
        return borrowed
    folders, candidates = file.folders, []
    for size in _HEADER_BYTES:
        start = chunker.stream.peek(size)
        lines = [line[0] for line in islice(re.finditer(rb"[^\r\n]*(?:\r\n?|\n)|.+", start), _HEADER_LINES)]
        lines = lines[:-1] if sum(map(len, lines)) == size else lines  # the last may go on
        for number in range(len(lines)):
            for separator in (separators := reading.options.separator or _SEPARATORS):
                rows = _rows(_decoded(lines, number, file), separator, reading.options.no_quotes)
                columns = next(rows)
                held = reading.columns.held(columns, folders)
                candidates.append((sum(held), len(columns) > 1, -number, len(columns), columns))
                if all(held) and (len(columns) > 1 or separator == separators[-1]):
                    chunker.skip(b"".join(lines[: number + rows.line_num]))
                    if chunker.cursor is not None:  # under a preamble, a file's first line doesn't show if it has one
                        chunker.cursor.header = lines[0].decode().strip("\r\n") if number + rows.line_num == 1 else ""
                    return reading.columns.header(columns, folders, f"{file.name}, line {number + 1}"), separator
    if not candidates or b"\0" in start:
        raise InputError(
            f"{file.name} is not text in a format that is read here: CSV, TSV, JSON Lines, Parquet or Arrow. "
            "If it is UTF-16, pass --encoding utf-16-le."
        )
    _, _, number, _, columns = max(candidates)
    reading.columns.header(columns, folders, f"{file.name}, line {1 - number}")
    raise AssertionError("a header that lacks a wanted column was accepted")


def _decoded(lines: list[bytes], first: int, file: LogFile) -> Iterator[str]:
    for number in range(first, len(lines)):
        try:
            yield lines[number].decode()
        except UnicodeDecodeError as error:
            raise undecodable(f"{file.name}, line {number + 1}", error) from None


def _unquoted(token: bytes) -> str:
    text = token.decode()
    return next(csv.reader([text], delimiter="\0"))[0] if text.startswith('"') else text


class _Reader:
    def __init__(self, chunker: Chunker, reading: Reading, header: Header, separator: str) -> None:
        self.separator, self._chunker, self._reading, self._header = separator, chunker, reading, header
        self._no_quotes, self._width, self._used = reading.options.no_quotes, len(header.columns), header.used
        self._escapes_quotes: bool | None = None  # until the first backslash before a quote

    def mend_quotes(self, buffer: bytearray, stop: int) -> None:
        """Spark writes a quote in a field as \\" and not as "". A file does so if more of it can be read that way."""
        if self._escapes_quotes is None and 0 <= (first := buffer.find(b"\\", 0, stop)) <= buffer.find(
            b'\\"', first, stop
        ):
            text = buffer[:stop].decode(errors="replace")
            self._escapes_quotes = self._whole_rows(text, escapechar="\\") > self._whole_rows(text)
        if self._escapes_quotes:
            _kernels.double_quotes(np.frombuffer(buffer, np.uint8), 0, stop)

    def _whole_rows(self, text: str, **dialect: Any) -> int:
        rows, whole = _rows(io.StringIO(text, newline=""), self.separator, False, strict=True, **dialect), 0
        while True:
            with suppress(csv.Error):
                for row in rows:
                    whole += len(row) == self._width
                return whole

    def scan(self, chunk: Chunk) -> Iterator[Records]:
        chunk.require_utf8()
        scan, quote_byte = Scan(chunk, len(self._used)), NO_BYTE if self._no_quotes else QUOTE
        fields, separator = np.array([*self._used, LIMIT], np.int32), ord(self.separator)
        _kernels.scan_delimited(
            scan.data, chunk.size, separator, quote_byte, self._width, fields, scan.spans, scan.found
        )
        lexicon = partial(Lexicon, bytes.decode if self._no_quotes else _unquoted)
        columns: dict[int, Column] = {
            place: scan.tokens(field, quote_byte, self._reading.of_thread(("delimited", place), lexicon))
            for field, place in enumerate(self._used)
        }
        if not chunk.has_own_end and scan.rows and self._width - 1 in self._header.places[:2]:
            start, end = scan.spans[-2:, scan.rows - 1].tolist()
            if end + 1 == chunk.size and chunk.buffer[end - 1] != QUOTE:
                self._reading.notes.last_labels[chunk.place(end)] = chunk.text(start, end)
        records = Records(chunk.source, self._header, scan.rows, columns, scan.place, self.separator, chunk.skipped)
        records.reread, records.unsure = partial(self._reread, scan), scan.unsure
        yield records
        self._chunker.release(chunk)

    def _reread(self, scan: Scan, doubtful: Array) -> Records:
        chunk, width, options = scan.chunk, self._width, self._reading.options
        holds_only_label_sets = not options.settings.task.has_one_label and width == 2
        rows, starts, skipped, error = [], [], 0, None
        for start, text, is_cut in scan.texts(doubtful):
            row = next(_rows([text], self.separator, self._no_quotes))
            if not "".join(row).strip() and not (holds_only_label_sets and len(row) == width):
                continue
            try:
                if self._is_header(row, chunk, start):
                    continue
                if len(row) == width:
                    self._warn_of_swallowed_rows(text, chunk)
                    rows.append(row)
                    starts.append(start)
                elif options.skip_bad:
                    skipped += 1
                else:
                    others = "most have" if options.no_header else "the header has"
                    cause = f"The row has {len(row)} field{'s' * (len(row) != 1)}, but {others} {width}"
                    raise broken_row(chunk.place(start), cause + "; the file may be cut short" * is_cut)
            except InputError as raised:
                error = raised
                break
        columns: dict[int, Column] = {place: Values.of([row[place] for row in rows]) for place in self._used}
        return Records(
            chunk.source,
            self._header,
            len(rows),
            columns,
            lambda row: chunk.place(starts[row]),
            self.separator,
            skipped,
            error=error,
        )

    def _is_header(self, row: Sequence[str], chunk: Chunk, start: int) -> bool:
        """Whether the row heads another file, joined to this one. Its columns must then be the same."""
        if self._reading.options.no_header:
            return False
        names, own = list(map(plain_name, row)), list(map(plain_name, self._header.columns))
        if names == own:
            return True
        label_names = [plain_name(name) for name in self._header.names[:2]]
        if set(label_names) <= set(names):
            raise InputError(
                f"{chunk.place(start)}: Another header stands here, with the columns {quote_some(row, 40)}. "
                "Pass the files that were joined one by one."
            )
        if all(not usual.isdisjoint(names) for usual in USUAL_NAMES.values()) and len(row) == self._width:
            text = f"{chunk.place(start)}: {quote(self.separator.join(row))} looks like a header, but counts as a row."
            self._reading.notes.warn("header as row", chunk.source, text)
        return False

    def _warn_of_swallowed_rows(self, text: str, chunk: Chunk) -> None:
        lines = text.count("\n") + 1
        if lines > 1 and text.count(self.separator) == lines * (self._width - 1):
            self._reading.notes.warn(
                "swallowed rows",
                chunk.source,
                f"{chunk.source}: Quoted text there holds separators and line ends, and is read as one field. "
                "If its quotes are ordinary characters, rows are missing: pass --no-quotes.",
            )
