"""Files that are open and matched, and wait to be counted together, so that small ones keep all threads busy."""

from contextlib import ExitStack
from dataclasses import replace
from typing import NamedTuple

from classtally._logs.incremental.content import Content
from classtally._logs.incremental.matching import Match
from classtally._logs.sources.cursor import Cursor

_MOST_FILES = 100  # with a watcher's kept handles, well within the 256 that macOS allows a process


class Planned(NamedTuple):
    file: Content
    match: Match
    start: Cursor

    @property
    def needs_reading(self) -> bool:
        return self.match.action == "new" or (self.match.action == "resume" and self.file.is_text)

    def new_cursor(self) -> Cursor:
        """One that the reader of a text moves on. Other formats are read whole."""
        return replace(self.start) if self.file.is_text else self.file.end


class Batch:
    def __init__(self) -> None:
        self.planned: list[Planned] = []
        self._stack = ExitStack()

    @property
    def is_full(self) -> bool:
        return len(self.planned) >= _MOST_FILES

    def has_log(self, log: str) -> bool:
        """The match of a log's next file depends on how far this one is counted."""
        return any(each.file.sighting.log == log for each in self.planned)

    def clashes_with(self, other: Planned) -> bool:
        """Whether a file here is the same file, or goes on from the same entry."""
        entry = other.match.entry
        return any(
            each.file.is_same_file(other.file) or (entry is not None and each.match.entry is entry)
            for each in self.planned
        )

    def add(self, planned: Planned, handle: ExitStack) -> None:
        self.planned.append(planned)
        self._stack.enter_context(handle)

    def close(self) -> None:
        self._stack.close()
