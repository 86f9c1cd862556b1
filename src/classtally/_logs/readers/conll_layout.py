"""What the first lines of a text with tags show: whether a line is a token or a sentence, and its fields."""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from classtally._logs.readers.delimited_header import split_rows
from classtally._logs.readers.reading import Reading
from classtally._logs.sources.chunks import Chunker
from classtally._logs.sources.find import LogFile
from classtally._logs.values.spelling import split_tags

DOCUMENT_MARKER = "-DOCSTART-"
_SAMPLE_BYTES = 2**16
_TAG = re.compile(r"O|[BIESLUM]-\S+")
_SPACED_FIELD = re.compile(r"[^ \t\n]+")
_CONLLU_LINE = re.compile(r"\d+([-.]\d+)?(\t[^\t]*){5}\t(\d+|_)(\t[^\t]*){3}")


class Layout(NamedTuple):
    separator: str = " "  # a space stands for any run of spaces and tabs
    columns: Sequence[str] = ()  # those of a header line
    is_conllu: bool = False
    has_quotes: bool = False

    def fields(self, line: str) -> list[str]:
        if self.separator == " ":
            return _SPACED_FIELD.findall(line)
        fields = line.rstrip("\n").split(self.separator)
        if not self.columns:
            return fields if self.is_conllu else [field for field in fields if field]
        if self.has_quotes and '"' in line:  # which may also be a token by itself
            unquoted = next(csv.reader([line], delimiter=self.separator))
            if len(unquoted) == len(self.columns):
                return unquoted
        return fields

    def is_break(self, line: str) -> bool:
        """A spreadsheet writes an empty line as separators alone."""
        return not line.strip(f" \t\n{self.separator}") or line.lstrip(" \t").startswith(DOCUMENT_MARKER)


def first_lines(chunker: Chunker) -> list[str]:
    """Without their ends, and without moving the chunker on."""
    start = chunker.stream.peek(_SAMPLE_BYTES)
    lines = io.StringIO(start.decode(errors="replace"), newline=None).read().split("\n")
    if len(start) == _SAMPLE_BYTES and len(lines) > 1:
        lines.pop()  # it may go on
    return lines


def token_lines(lines: Sequence[str], layout: Layout) -> list[str]:
    """Those that are surely no comment, marker or empty line."""
    return [line for line in lines if not (layout.is_break(line) or line.startswith("#"))]


def is_tag(field: str, reading: Reading) -> bool:
    options = reading.options
    return bool(_TAG.fullmatch(field.upper() if options.ignore_case else field))


def usual_width(lines: Sequence[str], layout: Layout) -> int:
    """0 if no line is surely a token."""
    if layout.columns:
        return len(layout.columns)
    widths = Counter(len(layout.fields(line)) for line in token_lines(lines, layout))
    return widths.most_common(1)[0][0] if widths else 0


def find_layout(lines: Sequence[str], file: LogFile, reading: Reading) -> Layout:
    if reading.options.input_format == "conllu" or is_conllu(lines):
        return Layout("\t", is_conllu=True)
    return header_layout(lines, file, reading) or Layout(reading.options.separator or " ")


def is_conllu(lines: Sequence[str]) -> bool:
    """Ten fields, with numbers for the word and for its head."""
    words = token_lines(lines, Layout())
    is_more_than_a_table = len(words) < len(lines) - 1 or any(re.match(r"\d+-\d", word) for word in words)
    return bool(words) and is_more_than_a_table and all(map(_CONLLU_LINE.fullmatch, words))


def header_layout(lines: Sequence[str], file: LogFile, reading: Reading) -> Layout | None:
    """None unless the first line, other than comments, names the wanted columns. Numbers name none."""
    options = reading.options
    if options.no_header or (reading.wanted[0].name or "").lstrip("-").isdecimal():
        return None
    for line in lines:
        for separator in options.separator or "\t,;| ":
            columns: list[str] = next(split_rows([line], separator, options.no_quotes), [])
            is_whole = len(columns) > 1 or not re.search(r"[\t,;| ]", line.strip())
            is_token = any(is_tag(name, reading) for name in columns)
            if is_whole and not is_token and all(reading.columns.held(columns, file.folders)):
                is_comment = line.startswith("#") and separator == " "
                if not is_comment:
                    return Layout(separator, columns, has_quotes=not options.no_quotes)
        if token_lines([line], Layout()):
            break
    return None


def has_breaks(lines: Sequence[str], layout: Layout) -> bool:
    """Whether an empty line stands between two others."""
    shape = "".join(" " if layout.is_break(line) else "x" for line in lines)
    return " " in shape.strip()


def has_a_tag_a_cell(lines: Sequence[str], layout: Layout, reading: Reading) -> bool:
    """For lines under a header."""
    if reading.options.label_separator:
        return False
    rows = [row for row in map(layout.fields, token_lines(lines, layout)) if len(row) == len(layout.columns)]
    indexes = reading.columns.first_indexes(layout.columns)
    return all(re.fullmatch(r"[^\s,;|\[(]*", row[index].strip()) for row in rows[1:] for index in indexes)


def has_two_sentences_a_line(lines: Sequence[str], reading: Reading) -> bool:
    """Whether the lines end in two fields of several tags each, which makes them a table."""
    for separator in reading.options.separator or "\t,;|":
        rows = [[cell.split() for cell in line.split(separator)[-2:]] for line in token_lines(lines, Layout())]
        if not all(len(row) == 2 and len(row[0]) == len(row[1]) for row in rows):
            continue
        if any(len(true) > 1 and all(is_tag(tag.strip('"'), reading) for tag in true) for true, _ in rows):
            return True
    return False


def has_a_sentence_a_line(lines: Sequence[str], reading: Reading) -> bool:
    """For the file of one side: whether its lines start with tags, where those of CoNLL start with tokens."""
    separator = reading.options.label_separator
    tags = (split_tags(line, separator) or [] for line in token_lines(lines, Layout()))
    rows = [list(map(str, row)) for row in tags if row]
    longer = [row for row in rows if len(row) > 1]
    if not longer:
        return False
    last_fields = {row[-1] for row in rows}
    starting_with_tags = sum(row[0] in last_fields or is_tag(row[0], reading) for row in longer)
    if 2 * starting_with_tags <= len(longer) or 2 * len(longer) < len(rows):
        return False
    is_columns_of_tags = len(set(map(len, rows))) == 1 and len(rows[0]) <= 3 and has_breaks(lines, Layout())
    return not is_columns_of_tags
