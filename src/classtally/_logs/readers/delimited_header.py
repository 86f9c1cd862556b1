"""The start of a CSV file: its separator, and the line that names its columns, if it has one."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from classtally._logs.options.wanted import plain_name
from classtally._logs.readers.header import Header, HeaderAt
from classtally._logs.readers.reading import Reading
from classtally._logs.sources.chunks import Chunker
from classtally._logs.sources.find import LogFile
from classtally._logs.sources.open import undecodable
from classtally._support.errors import InputError

_SEPARATORS = ",;\t|"
_HEADER_BYTES = (2**16, 2**20)
_HEADER_LINES = 200


class _Candidate(NamedTuple):
    """Some lines, split at one separator."""

    columns: list[str]
    separator: str
    first: int  # the index of its first line
    stop: int  # and of the line after it
    held: list[bool]  # for each wanted column

    def likeness(self) -> tuple[Any, ...]:
        """The more like a header, the greater."""
        return sum(self.held), len(self.columns) > 1, -self.first, len(self.columns), self.columns


def split_rows(lines: Iterable[str], separator: str, no_quotes: bool, **dialect: Any) -> Any:
    """A `csv.reader`."""
    if separator == " ":
        lines = (" ".join(re.findall(r"[^ \t\r\n]+", line)) for line in lines)
    return csv.reader(lines, delimiter=separator, quoting=csv.QUOTE_NONE if no_quotes else csv.QUOTE_MINIMAL, **dialect)


def find_header(chunker: Chunker, file: LogFile, reading: Reading) -> tuple[Header, str]:
    """The columns and their separator. The chunker is left at the first row."""
    if reading.options.no_header:
        return _numbered_columns(chunker, file, reading)
    return _borrowed_header(chunker, file, reading) or _own_header(chunker, file, reading)


def has_header(chunker: Chunker, file: LogFile, reading: Reading) -> bool:
    """Whether the first line names the wanted columns. Numbers name none."""
    if reading.options.no_header:
        return False
    if name := reading.wanted[0].name:
        return not name.lstrip("-").isdecimal()
    line = chunker.stream.peek(2**16).lstrip().decode(errors="replace").splitlines()[:1]
    splits: Any = (next(split_rows(line, separator, False), []) for separator in _separators(reading))
    return any(all(reading.columns.held(row, file.folders)) for row in splits)


def holds_header(text: bytes, file: LogFile, reading: Reading) -> bool:
    """Whether any line names the wanted columns."""
    lines = text.decode(errors="replace").splitlines()
    return any(_header_in(line, file, reading) for line in lines)


def _separators(reading: Reading) -> str:
    return reading.options.separator or _SEPARATORS


def _header_in(line: str, file: LogFile, reading: Reading) -> tuple[list[str], str] | None:
    """The columns and their separator, if the line names the wanted ones."""
    for separator in _separators(reading):
        columns: list[str] = next(split_rows([line], separator, reading.options.no_quotes), [])
        if all(reading.columns.held(columns, file.folders)):
            return columns, separator
    return None


def _borrowed_header(chunker: Chunker, file: LogFile, reading: Reading) -> tuple[Header, str] | None:
    """A writer that doesn't notice that its log was truncated goes on without a new header."""
    found = None if chunker.cursor is None else _header_in(chunker.cursor.header, file, reading)
    if found is None:
        return None
    columns, separator = found
    first_line = chunker.stream.peek(2**16).lstrip().partition(chunker.line_end)[0].decode(errors="replace")
    fields = re.split(f"[{re.escape(separator + _SEPARATORS)}]", first_line)
    if {*map(plain_name, fields)} & ({*map(plain_name, columns)} - {""}):
        return None
    text = f"{file.name} starts without a header, and is read with the one that its log had before."
    reading.notes.warn("borrowed header", file.name, text)
    return reading.columns.header(columns, file.folders, HeaderAt(file.name, 1)), separator


class _Split(NamedTuple):
    """How the first rows fall into fields at one separator."""

    separator: str
    width: int  # the commonest number of fields
    rows: int  # those of that width, if it is more than 1
    is_even: bool


def _numbered_columns(chunker: Chunker, file: LogFile, reading: Reading) -> tuple[Header, str]:
    """The separator is the first that splits the rows evenly; or where some are broken, most of them."""
    start = chunker.stream.peek(2**16)
    if len(start) == 2**16 and b"\n" in start:  # the last line may go on
        start = start[: start.rfind(b"\n") + 1]
    lines = list(_decoded(start.splitlines(True)[:_HEADER_LINES], 0, file))
    options = reading.options
    splits = [_split(lines, separator, options.no_quotes) for separator in options.separator or "\t,;| "]
    even = [split for split in splits if split.is_even]
    best = even[0] if even else max(splits, key=lambda split: split.rows)
    return reading.columns.numbered(best.width, file.folders, HeaderAt(file.name, 1)), best.separator


def _split(lines: list[str], separator: str, no_quotes: bool) -> _Split:
    widths = Counter(len(row) for row in split_rows(lines, separator, no_quotes) if "".join(row).strip())
    width, rows = widths.most_common(1)[0] if widths else (1, 0)
    if width == 1:
        return _Split(separator, 1, 0, is_even=False)
    return _Split(separator, width, rows, is_even=rows >= 0.9 * widths.total())


def _own_header(chunker: Chunker, file: LogFile, reading: Reading) -> tuple[Header, str]:
    """The first line that holds the wanted columns under some separator, which is then the file's."""
    rejected: list[_Candidate] = []
    for size in _HEADER_BYTES:
        start = chunker.stream.peek(size)
        lines = [line[0] for line in islice(re.finditer(rb"[^\r\n]*(?:\r\n?|\n)|.+", start), _HEADER_LINES)]
        if sum(map(len, lines)) == size:
            lines.pop()  # it may go on
        for found in _candidates(lines, file, reading):
            if all(found.held) and (len(found.columns) > 1 or found.separator == _separators(reading)[-1]):
                chunker.skip(b"".join(lines[: found.stop]))
                if chunker.cursor is not None:  # under a preamble, a file's first line doesn't show if it has one
                    chunker.cursor.header = lines[0].decode().strip("\r\n") if found.stop == 1 else ""
                found = _fitted_to_rows(found, lines, file, reading)
                return _as_header(found, file, reading), found.separator
            rejected.append(found)
    if not rejected or b"\0" in start:
        raise InputError(
            f"{file.name} is not text in a format that is read here: CSV, TSV, JSON Lines, Parquet or Arrow. "
            "If it is UTF-16, pass --encoding utf-16-le."
        )
    _as_header(max(rejected, key=_Candidate.likeness), file, reading)  # raises, and names the column that it lacks
    raise AssertionError("a header that lacks a wanted column was accepted")


def _fitted_to_rows(header: _Candidate, lines: list[bytes], file: LogFile, reading: Reading) -> _Candidate:
    """The header with the width of its rows, if those all end in a separator, or start with R's row names."""
    texts = [line.decode(errors="replace") for line in lines[header.stop :] if line.strip()]
    if len(lines) == _HEADER_LINES or file.cursor is not None:  # the last line may go on
        texts = [text for text in texts if text.endswith(("\n", "\r"))]
    columns = header.columns
    rows = [row for row in split_rows(texts, header.separator, reading.options.no_quotes) if row != columns]
    rows = [row for row in rows if "".join(row).strip()]
    widths = set(map(len, rows))
    if widths == {len(columns) - 1} and not columns[-1].strip():
        return header._replace(columns=columns[:-1])
    if widths != {len(columns) + 1}:
        return header
    if not any(row[-1].strip() for row in rows):
        return header._replace(columns=[*columns, ""])
    firsts = [row[0] for row in rows]
    are_row_names = len(set(firsts)) == len(firsts) and all(map(str.isdecimal, firsts))
    if are_row_names and lines[header.first].startswith(b'"') and texts[0].startswith('"'):
        return header._replace(columns=["", *columns])
    if len(rows) > 1 and not reading.options.skip_bad:
        raise InputError(
            f"{file.name}, line {header.stop + 1}: The row has {len(columns) + 1} fields, but the header has "
            f"{len(columns)}, and so it goes on. If rows start with their names, as R writes them, add a name for "
            "those to the start of the header; or else name the column that it lacks."
        )
    return header


def _candidates(lines: list[bytes], file: LogFile, reading: Reading) -> Iterator[_Candidate]:
    folders = file.folders
    for first in range(len(lines)):
        for separator in _separators(reading):
            rows = split_rows(_decoded(lines, first, file), separator, reading.options.no_quotes)
            columns = next(rows)
            yield _Candidate(columns, separator, first, first + rows.line_num, reading.columns.held(columns, folders))


def _as_header(candidate: _Candidate, file: LogFile, reading: Reading) -> Header:
    return reading.columns.header(candidate.columns, file.folders, HeaderAt(file.name, candidate.first + 1))


def _decoded(lines: list[bytes], first: int, file: LogFile) -> Iterator[str]:
    for number in range(first, len(lines)):
        try:
            yield lines[number].decode()
        except UnicodeDecodeError as error:
            raise undecodable(f"{file.name}, line {number + 1}", error) from None
