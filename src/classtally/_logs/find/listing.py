"""Which columns some logs have, and which of them are not worth reading."""

import re
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from classtally._logs.options import LogOptions
from classtally._logs.options.wanted import USUAL_NAMES, Folders, Wanted, plain_name
from classtally._logs.readers.dispatch import file_jobs, side_records
from classtally._logs.readers.header import ColumnChoice, Header, HeaderAt
from classtally._logs.readers.reading import Reading
from classtally._logs.sources.find import STDIN, LogFile
from classtally._logs.sources.handle import Handle, Snapshot
from classtally._support.errors import InputError
from classtally._support.extras import require
from classtally._support.files import naming_file

_LISTED_FILES = 8  # of a side, from its first to its last
_BY_ROLE = {
    "true": "labels",
    "pred": "labels",
    "score": "scores",
    "weight": "weights",
    "count": "counts",
    "cluster": "clusters",
    "key": "keys",
    "sentence": "keys",
    "repeated": "a name that two columns have",
}
# Such a column restates the mistakes, so its slices would be found first and explain nothing.
_SCORES = re.compile(r"(y_|pred_|model_|max_)?(scores?|confidence|logits?|probas?|probs?|probabilit(y|ies))")
_CLASS_SCORES = re.compile(r"(logit|proba?|probability)_.+")
_OUTCOMES = re.compile(r"(is_)?(correct|incorrect|wrong)|loss")
_ROW_NUMBERS = re.compile(r"|unnamed:_\d+|__index_level_\d+__")


class Log(NamedTuple):
    """What is searched, or its baseline."""

    options: LogOptions
    sides: list[list[LogFile]]  # as `find_sides` gives them


class _Listing(ColumnChoice):
    """A choice that notes every column, with the role that it has."""

    def __init__(self, choice: ColumnChoice, roles: dict[str, str | None]) -> None:
        super().__init__(choice.wanted, {*choice.optional, "by", "where"})
        self._roles = roles

    def held(self, columns: Sequence[str], folders: Folders, *, or_optional: bool = True) -> list[bool]:
        """The reader of JSON samples keys until it has met even the optional ones, and here it is to meet all."""
        return super().held(columns, folders) if or_optional else [False]

    def header(self, columns: Sequence[str], folders: Folders, at: HeaderAt) -> Header:
        return self._noted(super().header(columns, folders, at), folders)

    def numbered(self, width: int, folders: Folders, at: HeaderAt, more: Sequence[str] = ()) -> Header:
        return self._noted(super().numbered(width, folders, at, more), folders)

    def _noted(self, header: Header, folders: Folders) -> Header:
        for name in (*header.columns, *folders):
            self._roles.setdefault(name.strip(), None)
        for name, times in Counter(map(str.strip, header.columns)).items():
            if times > 1 and name:
                self._roles[name] = "repeated"
        for wanted, name in zip(self.wanted, header.names, strict=True):
            if wanted.role in _BY_ROLE and name in self._roles:
                self._roles[name] = wanted.role
        return header


def list_columns(log: Log) -> dict[str, str | None]:
    """Each column, with the reason to pass over it if its name gives one."""
    roles: dict[str, str | None] = {}
    for number, files in enumerate(log.sides):
        for place in np.unique(np.linspace(0, len(files) - 1, _LISTED_FILES).round().astype(int)):
            listed_choice(log, number, files[place], roles)
    first_spellings = {name.casefold(): name for name in reversed(roles)}
    return {
        name: _BY_ROLE[role] if role else _reason_in_name(name)
        for name, role in roles.items()
        if first_spellings[name.casefold()] == name
    }


def listed_choice(log: Log, side: int, file: LogFile, roles: dict[str, str | None]) -> ColumnChoice:
    """Read a file as far as its columns, and add those to `roles`."""
    options, sides = log
    reading = Reading(options) if len(sides) == 1 else Reading(options).side(side)
    if file.memory is not None:  # a table fetches only what is wanted, and its structs hold more columns
        every_column = [Wanted("by", name, is_raw=True) for name in file.memory.columns() if name]
        reading.want([*reading.wanted, *every_column], frozenset(reading.columns.optional))
    reading.columns = _Listing(reading.columns, roles)
    is_beside = len(sides) > 1 and not options.on
    start = side_records(file, reading) if is_beside else file_jobs([file], reading)
    with closing(start), suppress(InputError):  # the run itself meets it again, and knows more by then
        next(start, None)
    return reading.columns


def _reason_in_name(name: str) -> str | None:
    plain = plain_name(name)
    if any(plain in usual for usual in USUAL_NAMES.values()) and len(plain) > 1:  # y may be a coordinate
        return "named like labels"
    if _SCORES.fullmatch(plain) or _CLASS_SCORES.fullmatch(plain):
        return "named like scores"
    if _OUTCOMES.fullmatch(plain):
        return "named like the outcome"
    if _ROW_NUMBERS.fullmatch(plain):
        return "ids"
    return None if is_nameable(name) else "a name that --where can't take"


def is_nameable(column: str) -> bool:
    """Whether a condition can start with it."""
    return not re.search("[=<>]|!$", column)


def rereadable(logs: Sequence[Log], stack: ExitStack) -> list[Log]:
    """With a temporary copy in place of each pipe or stream, which lasts as `stack` does."""
    copies: dict[object, LogFile] = {}

    def copied(file: LogFile) -> LogFile:
        is_once = file.is_pipe() if file.memory is None else not file.memory.can_be_read_again
        key = file.path if file.memory is None else id(file.memory.source)
        if is_once and key not in copies:
            copies[key] = _copy(file, stack)
        return copies.get(key, file)

    return [Log(options, [list(map(copied, side)) for side in sides]) for options, sides in logs]


def _copy(file: LogFile, stack: ExitStack) -> LogFile:
    """It keeps its name."""
    folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="classtally-", ignore_cleanup_errors=True))
    path = Path(folder, "copy")
    with naming_file("copy", file.name), path.open("wb") as copy:
        if file.memory is not None:
            pa = require("pyarrow", "logs")
            batches = pa.RecordBatchReader.from_stream(file.memory.source)
            with pa.ipc.new_stream(copy, batches.schema) as writer:
                for batch in batches:
                    writer.write_batch(batch)
        elif file.path == STDIN:
            shutil.copyfileobj(sys.stdin.buffer, copy)
        else:
            with open(file.path, "rb") as pipe:
                shutil.copyfileobj(pipe, copy)
    snapshot = Snapshot(stack.enter_context(Handle(str(path))))
    return LogFile(file.name, snapshot.stop, snapshot=snapshot)
