"""CSV and its kin. pyarrow parses; a chunk that it finds fault with is read again, slowly, to name the line."""

import csv
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import pyarrow as pa
from pyarrow import csv as arrow_csv

from classtally._logs.block import Block, Task, arranged, bare_name, broken_row, names_of
from classtally._logs.chunks import MAX_LINE_BYTES, Chunk, Chunker
from classtally._logs.finding import Input
from classtally._logs.plan import Constant, Plan
from classtally._support.errors import InputError

_SEPARATORS = ",;\t|"
_HEADER_BYTES = 2**20
_HEADER_LINES = 200


@dataclass
class Dialect:
    plan: Plan
    separator: str
    header: Sequence[str]
    found: Sequence[int | Constant]


def delimited_tasks(chunker: Chunker, source: Input, plan: Plan) -> Iterator[Task]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
    dialect = _read_header(chunker, source, plan)
    chunker.separator = dialect.separator if plan.quotes else None
    for chunk in chunker:
        yield partial(_parse, chunk, dialect)


def _reader(lines: Any, separator: str, plan: Plan) -> Any:
    return csv.reader(lines, delimiter=separator, quoting=csv.QUOTE_MINIMAL if plan.quotes else csv.QUOTE_NONE)


def _read_header(chunker: Chunker, source: Input, plan: Plan) -> Dialect:
    """The first line that holds the wanted columns under some separator, which that settles too."""
    start = chunker.stream.peek(_HEADER_BYTES)
    lines = start.splitlines(keepends=True)[: _HEADER_LINES if len(start) < _HEADER_BYTES else -1][:_HEADER_LINES]
    Chunk(b"".join(lines), source.name, 1).require_utf8()
    texts, folders = [line.decode() for line in lines], source.folders
    candidates = []
    for number in range(len(texts)):
        for separator in _SEPARATORS:
            reader = _reader(islice(texts, number, None), separator, plan)
            header = next(reader)
            held = plan.holds_wanted(header, folders)
            candidates.append((sum(held), len(header) > 1, -number, len(header), header))
            if all(held) and (len(header) > 1 or separator == _SEPARATORS[-1]):
                found = plan.resolve(header, folders, f"{source.name}, line {number + 1}")
                chunker.skip(sum(map(len, lines[: number + reader.line_num])), number + reader.line_num)
                return Dialect(plan, separator, header, found)
    if not candidates or b"\0" in start:
        raise InputError(
            f"{source.name} is not text in a format that is read here: CSV, TSV, JSON Lines, Parquet or Arrow. "
            "If it is UTF-16, pass --encoding utf-16-le."
        )
    _, _, number, _, header = max(candidates)
    plan.resolve(header, folders, f"{source.name}, line {1 - number}")
    raise AssertionError("a header that lacks a wanted column was accepted")


def _parse(chunk: Chunk, dialect: Dialect) -> list[Block]:
    chunk.require_utf8()
    carefully = partial(_parse_carefully, chunk, dialect)
    names = [str(place) for place in range(len(dialect.header))]
    used = sorted({names[place] for place in dialect.found if not isinstance(place, Constant)})
    has_quotes = dialect.plan.quotes and b'"' in chunk.data
    ragged = []

    def on_ragged_row(row: Any) -> str:
        if row.text.strip(f' \t"{dialect.separator}'):
            ragged.append(row.number)
        return "skip"

    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(chunk.data),
            arrow_csv.ReadOptions(use_threads=False, block_size=len(chunk.data) + 1, column_names=names),
            arrow_csv.ParseOptions(
                delimiter=dialect.separator,
                quote_char='"' if has_quotes else False,
                newlines_in_values=has_quotes,
                invalid_row_handler=on_ragged_row if dialect.plan.skip_bad else None,
            ),
            # As strings: inference would turn NA into a null and 007 into 7.
            arrow_csv.ConvertOptions(
                check_utf8=False, column_types=dict.fromkeys(used, pa.string()), include_columns=used
            ),
        )
    except pa.ArrowInvalid:
        return [carefully()]
    columns = arranged(dialect.found, lambda place: table[names[place]])
    block = _block(chunk, dialect, table.num_rows, columns, lambda _: chunk.source, len(ragged))
    block.carefully = carefully
    if has_quotes and dialect.separator == "\t" and _may_hide_rows(chunk, table.num_rows + len(ragged), len(names)):
        block.warning = (
            f"{chunk.source}: Quoted text there holds tabs and line ends, and is read as one field. "
            "If its quotes are ordinary characters, rows are missing: pass --no-quotes."
        )
    return [block]


def _may_hide_rows(chunk: Chunk, rows: int, width: int) -> bool:
    """Whether every line would be a whole row if quotes meant nothing, and there would then be more."""
    lines = chunk.data.count(b"\n") + (not chunk.data.endswith(b"\n"))
    return lines > rows and chunk.data.count(b"\t") == lines * (width - 1)


def _parse_carefully(chunk: Chunk, dialect: Dialect) -> Block:
    reader = _reader(io.StringIO(chunk.text(), newline=""), dialect.separator, dialect.plan)
    rows, lines, ragged, width, line = [], [], 0, len(dialect.header), 0
    header, holds_only_label_sets = (
        list(map(bare_name, dialect.header)),
        (not dialect.plan.settings.task.has_one_label) and width == 2,
    )
    for row in reader:
        is_empty = not "".join(row).strip() and not (holds_only_label_sets and len(row) == width)
        if is_empty or (bare_name(row[0]) == header[0] and list(map(bare_name, row)) == header):
            pass  # the second is the header of another file, joined to this one
        elif len(row) == width:
            rows.append(row)
            lines.append(line)
        elif dialect.plan.skip_bad:
            ragged += 1
        else:
            is_cut = len(row) < width and not chunk.data.endswith((b"\n", b"\r")) and not next(reader, None)
            cause = f"The row has {len(row)} field{'s' * (len(row) != 1)}, but the header has {width}"
            raise broken_row(chunk.place(line), cause + ("; the file may be cut short" if is_cut else ""))
        line = reader.line_num
    columns = arranged(dialect.found, lambda place: pa.array([row[place] for row in rows], pa.string()))
    return _block(chunk, dialect, len(rows), columns, lambda row: chunk.place(lines[row]), ragged)


def _block(chunk: Chunk, dialect: Dialect, size: int, columns: list[Any], place: Any, ragged: int) -> Block:
    block = Block(
        size, columns, names_of(dialect.found, dialect.header), place, chunk.skipped + ragged, dialect.separator
    )
    if (
        size
        and not chunk.data.endswith((b"\n", b"\r", b'"'))
        and (last := len(dialect.header) - 1) in dialect.found[:2]
    ):
        block.unended = (chunk.place_of_byte(len(chunk.data)), columns[dialect.found.index(last)][-1].as_py())
    return block
