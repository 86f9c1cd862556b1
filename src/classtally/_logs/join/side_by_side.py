"""`--true-file` and `--pred-file` without a key: row for row, whatever their formats."""

import re
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from classtally._inputs.arrays import Array
from classtally._inputs.coded import Coded
from classtally._logs.readers.dispatch import side_records
from classtally._logs.readers.header import USUAL_NAMES, Header, plain_name
from classtally._logs.readers.reading import Reading
from classtally._logs.readers.records import Column, Records, Task, Values
from classtally._logs.sources.find import LogFile
from classtally._logs.values.spelling import is_blank
from classtally._support.errors import InputError, quote, quote_some


class _Side:
    """A file's rows, handed out in any numbers."""

    def __init__(self, file: LogFile, pieces: Iterator[Records]) -> None:
        self.file, self._pieces, self.done = file, pieces, 0
        self._piece: Any = None
        self._columns: list[Coded] = []
        self._start = 0

    def available(self) -> int:
        while self._piece is None or self._start == self._piece.size:
            if (piece := next(self._pieces, None)) is None:
                return 0
            self._piece, self._start, self._columns = piece, 0, [column.coded() for column in piece.wanted()]
        return int(self._piece.size - self._start)

    def take(self, size: int) -> tuple[Records, int, list[Coded]]:
        start, self._start, self.done = self._start, self._start + size, self.done + size
        return self._piece, start, [Coded(codes[start : start + size], values) for codes, values in self._columns]

    def length(self) -> int:
        """The number of rows, not counting empty lines at the very end."""
        length = self.done
        while size := self.available():
            first = self.done
            filled = np.flatnonzero(~_blank(self.take(size)[2][0]))
            length = first + int(filled[-1]) + 1 if len(filled) else length
        return length


def side_by_side_tasks(files: Sequence[LogFile], reading: Reading) -> Generator[Task, None, None]:
    readings = [reading.side(number) for number in range(len(files))]
    with ExitStack() as stack:
        pieces = [stack.enter_context(closing(side_records(*pair))) for pair in zip(files, readings, strict=True)]
        sides = list(map(_Side, files, pieces))
        if all(side.available() for side in sides):
            reading.gather(readings)
            _pass_over_headers(sides, reading)
            _compare_ids(sides, reading)
        while size := min(side.available() for side in sides):
            yield partial(_records, [side.take(size) for side in sides], readings, reading)
        shared, lengths = [side.done for side in sides], [side.length() for side in sides]
        if lengths != shared:
            sizes = ", ".join(f"{file.name} has {size:,}" for file, size in zip(files, lengths, strict=True))
            what = (
                "sentences. Give both the same"
                if reading.options.settings.spans
                else f"labels. Give each a line for every row, {_JOIN}"
            )
            raise InputError(f"The files differ in length: {sizes} {what}.")


_ID = re.compile(r"(.*_)?(id|uid|uuid|guid|key)")
_JOIN = "or if they have ids, join them with --on (with no header: --no-header --on 1)"


def _pass_over_headers(sides: Sequence[_Side], reading: Reading) -> None:
    """Files of one label a line may start with their names."""
    plain = [(number, side) for number, side in enumerate(sides) if side._piece.is_bare]
    firsts = [(number, side._columns[0].take(np.arange(min(200, side.available()))).used()) for number, side in plain]
    lines = [(number, [values[code] for code in codes.tolist()]) for number, (codes, values) in firsts]
    if lines and all(str(own[0]).strip().lower() in USUAL_NAMES["pred" if number else "true"] for number, own in lines):
        for _, side in plain:
            side.take(1)
    for (_, side), (_, own) in zip(plain, lines, strict=True):
        if _has_fields([line for line in own if isinstance(line, str) and line.strip()], reading.options.multilabel):
            reading.notes.warn(
                "fields in a label",
                "",
                f"{side.file.name} seems to have several fields on a line, and the whole line counts as the label. "
                "For tokens with tags, pass --spans; for ids, --on (with no header: --no-header --on 1); or else "
                "--no-header.",
            )


def _compare_ids(sides: Sequence[_Side], reading: Reading) -> None:
    """Tables that share a column of ids should have them in one order. Their first rows tell."""
    shared = set.intersection(*(set(side._piece.header.columns) for side in sides))
    names = sorted(name for name in shared if _ID.fullmatch(plain_name(name)))
    if not names or any(side.file.size is None for side in sides):
        return
    keyed, firsts = Reading(replace(reading.options, on=names[0])), []
    for number, side in enumerate(sides):
        with closing(side_records(side.file, keyed.side(number))) as pieces:
            piece = next(piece for piece in pieces if piece.size)
            codes, values = piece.take(np.arange(min(piece.size, 200))).wanted()[1].coded().used()
            firsts.append([str(values[code]) for code in codes.tolist()])
    for row, ids in enumerate(zip(*firsts, strict=False)):
        if len(set(ids)) > 1:
            text = f"The files are read row for row, but row {row + 1} has the {names[0]} {quote_some(ids)}."
            reading.notes.warn("other ids", "", f"{text} To join them, pass --on {names[0]}.")
            return


def _has_fields(lines: Sequence[str], is_multilabel: bool) -> bool:
    """Whether the lines start with something more varied than a label, such as an id or a token."""
    if lines and all("\t" in line.strip() for line in lines):
        return True
    rows = [re.split(r"[ ,;|]+", line.strip()) for line in lines]
    if len(rows) < 2 or min(map(len, rows)) < 2 or len(set(map(len, rows))) > 1:
        return False
    firsts, lasts = ({row[end] for row in rows} for end in (0, -1))
    is_varied = len(firsts) > len(lasts) and len(firsts) >= 0.4 * len(rows) and not is_multilabel
    return is_varied or (len(firsts) == len(rows) and all(first.isdecimal() for first in firsts - {rows[0][0]}))


def _records(
    parts: list[tuple[Records, int, list[Coded]]], readings: Sequence[Reading], reading: Reading
) -> list[Records]:
    chosen = [(number, 0) for number in range(len(parts))]
    for wanted in reading.wanted[len(parts) :]:
        number = next(number for number, side in enumerate(readings) if side.columns.has(wanted))
        chosen.append((number, readings[number].wanted.index(wanted)))
    names = tuple(parts[number][0].header.names[place] for number, place in chosen)
    columns: dict[int, Column] = {own: Values(parts[number][2][place]) for own, (number, place) in enumerate(chosen)}
    (truth, _, labels), header = parts[0], Header(names, tuple(range(len(names))), names)

    def place(row: int) -> str:
        return " and ".join(dict.fromkeys(piece.place(first + row) for piece, first, _ in parts))

    records = Records(truth.source, header, len(labels[0].codes), columns, place)
    if reading.options.settings.spans:
        _compare_tokens(parts, reading)
    elif reading.options.settings.task.has_one_label and all(piece.is_bare for piece, _, _ in parts):
        blank = np.array([_blank(own[0]) for _, _, own in parts])
        is_break = np.asarray(blank.all(axis=0))
        is_lone = blank.any(axis=0) & ~is_break
        last = np.flatnonzero(~is_break)[-1:].sum()
        if is_lone.any() and (is_break[:last].any() or len(set(blank.sum(axis=1).tolist())) == 1):
            raise InputError(
                f"{place(int(is_lone.argmax()))}: An empty line ends a sentence in one file and not in the other, so "
                "the rows after it are out of step. Give both the same sentences."
            )
        records = records.take(np.flatnonzero(~is_break)) if is_break.any() else records
    return [records]


def _blank(column: Coded) -> Array:
    if column.values is None or isinstance(column.values, np.ndarray):
        return np.zeros(len(column.codes), bool)
    return np.array(list(map(is_blank, list(column.values))), bool)[column.codes]


def _compare_tokens(parts: list[tuple[Records, int, list[Coded]]], reading: Reading) -> None:
    (truth, start, labels), size = parts[0], len(parts[0][2][0].codes)
    for other, first, _ in parts[1:] if truth.tokens and labels else ():
        for row, (mine, theirs) in enumerate(
            zip(truth.tokens[start : start + size], other.tokens[first:], strict=False)
        ):
            if mine != theirs and len(mine) == len(theirs):
                token = next(place for place, pair in enumerate(zip(mine, theirs, strict=True)) if pair[0] != pair[1])
                line = other.lines[first + row] + token
                text = (
                    f"{other.source}, line {line}: The token is {quote(theirs[token])}, but {truth.source} has "
                    f"{quote(mine[token])}. Check that the files hold the same text."
                )
                reading.notes.warn("other tokens", other.source, text, line)
                break
