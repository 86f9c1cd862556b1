"""`--true-file` and `--pred-file` without a key: row for row, whatever their formats."""

import re
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from classtally._inputs.arrays import Array
from classtally._inputs.coded import Coded
from classtally._logs.options.wanted import USUAL_NAMES, plain_name
from classtally._logs.readers.conll_layout import is_conllu
from classtally._logs.readers.dispatch import side_records
from classtally._logs.readers.header import Header
from classtally._logs.readers.reading import Reading
from classtally._logs.readers.records import RawColumn, ReadJob, Records, Values
from classtally._logs.readers.sentences import sentence_jobs
from classtally._logs.sources.find import LogFile
from classtally._logs.values.spelling import is_blank
from classtally._support.errors import InputError, quote, quote_some

_ID = re.compile(r"(.*_)?(id|uid|uuid|guid|key)")
_JOIN = "or if they have ids, join them with --on (with no header: --no-header --on 1)"
_SAMPLE_ROWS = 200


class _Stretch(NamedTuple):
    """Some rows of one file, from `start` in `records`."""

    records: Records
    start: int
    columns: list[Coded]  # the labels first

    @property
    def size(self) -> int:
        return len(self.columns[0].codes)


class _Side:
    """A file's rows, handed out in any numbers."""

    def __init__(self, file: LogFile, pieces: Iterator[Records]) -> None:
        self.file = file
        self.done = 0
        self.records: Any = None  # those that are being handed out
        self._pieces = pieces
        self._columns: list[Coded] = []
        self._start = 0

    def available(self) -> int:
        while self.records is None or self._start == self.records.size:
            records = next(self._pieces, None)
            if records is None:
                return 0
            self.records = records
            self._columns = [column.coded() for column in records.wanted()]
            self._start = 0
        return int(self.records.size - self._start)

    def take(self, size: int) -> _Stretch:
        start = self._start
        self._start += size
        self.done += size
        columns = [Coded(codes[start : start + size], values) for codes, values in self._columns]
        return _Stretch(self.records, start, columns)

    def first_labels(self) -> list[Any]:
        return _first_values(self._columns[0], self.available())

    def length(self) -> int:
        """The number of rows, not counting empty lines at the very end."""
        length = self.done
        while size := self.available():
            first = self.done
            filled = np.flatnonzero(~_blank(self.take(size).columns[0]))
            if len(filled):
                length = first + int(filled[-1]) + 1
        return length


def side_by_side_jobs(files: Sequence[LogFile], reading: Reading) -> Generator[ReadJob, None, None]:
    with closing(_row_jobs(files, reading)) as jobs:
        yield from sentence_jobs(jobs, reading) if reading.options.sentence else jobs


def _row_jobs(files: Sequence[LogFile], reading: Reading) -> Generator[ReadJob, None, None]:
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
        _require_same_length(sides, reading)


def _require_same_length(sides: Sequence[_Side], reading: Reading) -> None:
    shared = [side.done for side in sides]
    lengths = [side.length() for side in sides]
    if lengths == shared:
        return
    sizes = ", ".join(f"{side.file.name} has {size:,}" for side, size in zip(sides, lengths, strict=True))
    if reading.options.sentence:
        raise InputError(f"The files differ in length: {sizes} tokens. Give both the same.")
    if reading.options.settings.task.has_sentences:
        raise InputError(f"The files differ in length: {sizes} sentences. Give both the same.")
    raise InputError(f"The files differ in length: {sizes} labels. Give each a line for every row, {_JOIN}.")


def _first_values(column: Coded, size: int) -> list[Any]:
    codes, values = column.take(np.arange(min(size, _SAMPLE_ROWS))).used()
    return [values[code] for code in codes.tolist()]


def _pass_over_headers(sides: Sequence[_Side], reading: Reading) -> None:
    """Files of one label a line may start with their names."""
    bare = {side: side.first_labels() for side in sides if side.records.is_bare}

    def starts_with_name(side: _Side) -> bool:
        role = "true" if side is sides[0] else "pred"
        return str(bare[side][0]).strip().lower() in USUAL_NAMES[role]

    if all(map(starts_with_name, bare)):
        for side in bare:
            side.take(1)
    options = reading.options
    if options.settings.task.has_sentences or options.input_format == "lines":
        return
    for side, labels in bare.items():
        lines = [label for label in labels if isinstance(label, str)]
        if is_conllu([*lines, ""]):
            text = (
                f"{side.file.name} is CoNLL-U, and each whole line counts as a label. "
                "For the words' UPOS, pass --no-header --true 4 --pred 4."
            )
            reading.notes.warn("fields in a label", "", text)
        elif _has_fields([line for line in lines if line.strip()], options.multilabel):
            reading.notes.warn(
                "fields in a label",
                "",
                f"{side.file.name} seems to have several fields on a line, and the whole line counts as the label. "
                "For tokens with tags, pass --spans; for ids, --on (with no header: --no-header --on 1); or else "
                "--no-header.",
            )


def _compare_ids(sides: Sequence[_Side], reading: Reading) -> None:
    """Tables that share a column of ids should have them in one order. Their first rows tell."""
    shared = set.intersection(*(set(side.records.header.columns) for side in sides))
    name = min((name for name in shared if _ID.fullmatch(plain_name(name))), default=None)
    if name is None or any(side.file.size is None or side.records.lines for side in sides):
        return
    keyed = Reading(replace(reading.options, on=name, sentence=None))
    firsts = [_first_ids(side.file, keyed.side(number)) for number, side in enumerate(sides)]
    for row, ids in enumerate(zip(*firsts, strict=False), 1):
        if len(set(ids)) > 1:
            text = f"The files are read row for row, but row {row} has the {name} {quote_some(ids)}."
            reading.notes.warn("other ids", "", f"{text} To join them, pass --on {name}.")
            return


def _first_ids(file: LogFile, keyed: Reading) -> list[str]:
    with closing(side_records(file, keyed)) as pieces:
        records = next(piece for piece in pieces if piece.size)
        sample = records.take(np.arange(min(records.size, _SAMPLE_ROWS)))
        return list(map(str, _first_values(sample.wanted()[1].coded(), sample.size)))


def _has_fields(lines: Sequence[str], is_multilabel: bool) -> bool:
    """Whether the lines start with something more varied than a label, such as an id or a token."""
    if lines and all("\t" in line.strip() for line in lines):
        return True
    rows = [re.split(r"[ ,;|]+", line.strip()) for line in lines]
    if len(rows) < 2 or min(map(len, rows)) < 2 or len(set(map(len, rows))) > 1:
        return False
    firsts = {row[0] for row in rows}
    lasts = {row[-1] for row in rows}
    is_varied = len(firsts) > len(lasts) and len(firsts) >= 0.4 * len(rows) and not is_multilabel
    return is_varied or (len(firsts) == len(rows) and all(first.isdecimal() for first in firsts - {rows[0][0]}))


def _records(stretches: list[_Stretch], readings: Sequence[Reading], reading: Reading) -> list[Records]:
    """The stretches as the records of one table."""
    chosen = [(stretch, 0) for stretch in stretches]
    for wanted in reading.columns.wanted[len(stretches) :]:
        number = next(number for number, side in enumerate(readings) if side.columns.has(wanted))
        chosen.append((stretches[number], readings[number].columns.wanted.index(wanted)))
    names = tuple(stretch.records.header.names[index] for stretch, index in chosen)
    header = Header(names, tuple(range(len(names))), names)
    columns: list[RawColumn] = [Values(stretch.columns[index]) for stretch, index in chosen]

    def location(row: int) -> str:
        return " and ".join(dict.fromkeys(each.records.location(each.start + row) for each in stretches))

    truth, *models = stretches
    records = Records(truth.records.source, header, truth.size, dict(enumerate(columns)), location)
    for model in models:
        _compare_tokens(truth, model, reading)
    task = reading.options.settings.task
    are_bare = all(each.records.is_bare for each in stretches)
    if task.has_sentences and are_bare:
        is_empty = np.all([_blank(stretch.columns[0]) for stretch in stretches], axis=0)
        records = records.take(np.flatnonzero(~is_empty))
    elif task.has_one_label and are_bare:
        records = _without_breaks(records, stretches)
    return [records]


def _without_breaks(records: Records, stretches: list[_Stretch]) -> Records:
    """A line that is empty in every file ends a sentence, and is no row."""
    blank = np.array([_blank(stretch.columns[0]) for stretch in stretches])
    is_break = np.asarray(blank.all(axis=0))
    is_lone = blank.any(axis=0) & ~is_break
    rows = np.flatnonzero(~is_break)
    if is_lone.any():
        has_sentences = is_break[: rows[-1]].any()
        have_as_many_blanks = len(set(blank.sum(axis=1).tolist())) == 1
        if has_sentences or have_as_many_blanks:
            raise InputError(
                f"{records.location(int(is_lone.argmax()))}: An empty line ends a sentence in one file and not in the "
                "other, so the rows after it are out of step. Give both the same sentences."
            )
    return records.take(rows) if is_break.any() else records


def _blank(column: Coded) -> Array:
    if column.values is None or isinstance(column.values, np.ndarray):
        return np.zeros(len(column.codes), bool)
    return np.array(list(map(is_blank, list(column.values))), bool)[column.codes]


def _compare_tokens(truth: _Stretch, model: _Stretch, reading: Reading) -> None:
    """Warn of the first token that differs, in sentences of one length."""
    true_sentences = truth.records.tokens[truth.start : truth.start + truth.size]
    pairs = zip(true_sentences, model.records.tokens[model.start :], strict=False)
    for row, (expected, found) in enumerate(pairs, model.start):
        if expected != found and len(expected) == len(found):
            token = next(index for index in range(len(found)) if expected[index] != found[index])
            line = model.records.lines[row] + token
            text = (
                f"{model.records.source}, line {line}: The token is {quote(found[token])}, but {truth.records.source} "
                f"has {quote(expected[token])}. Check that the files hold the same text."
            )
            reading.notes.warn("other tokens", model.records.source, text, line)
            return
