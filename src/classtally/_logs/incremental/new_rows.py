"""Counting a round's files into a copy of the state, which takes the state's place only once it is saved."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from classtally._logs.options import LogOptions
from classtally._logs.options.settings import list_width
from classtally._logs.pipeline.run import count_logs, note_origin, require_unskipped_rows
from classtally._logs.readers.reading import Reading
from classtally._logs.sources.find import LogFile
from classtally._logs.sources.open import Advance
from classtally._state.origin import COVERAGE_DROPPED
from classtally._state.shards import ShardIds
from classtally._state.state import State
from classtally._support.errors import ClasstallyWarning


class Part(NamedTuple):
    rows: State
    written: float  # when its file was, in seconds


class NewRows:
    def __init__(
        self,
        state: State,
        options: LogOptions,
        advance: Advance,
        require_same: Callable[[State, State], None],
        warnings: Sequence[ClasstallyWarning],
        *,
        is_watching: bool,
        has_several_files: bool,
    ) -> None:
        self.options = options
        self.total = state
        self.parts: list[Part] = []  # for a watcher's window
        self._before = state
        self._advance = advance
        self._require_same = require_same
        self._is_watching = is_watching
        self._has_several_files = has_several_files
        self._reading: Reading | None = None
        self._warnings = list(warnings)

    def count(self, files: Sequence[LogFile]) -> State:
        """A single run's batches are checked together at its end. A watcher's each stand alone, so one can fail."""
        if self._reading is None or self._is_watching:
            self._reading = self._new_reading()
        new = count_logs(files, self._reading)
        if self._is_watching:
            self._reading.conclude()
        note_origin(new, self._reading)
        return new

    def _new_reading(self) -> Reading:
        reading = Reading(self.options, self._advance, is_watching=self._is_watching)
        if self._has_several_files:
            reading.allow_missing()
        if self.options.logits and (width := list_width(self.options, self.total.settings)):
            reading.set_score_width(width)  # the new lists may all be shorter
        reading.columns.hold_to(self.total.origin.columns, self.total.group_names)
        return reading

    def add(self, new: State, written: float) -> None:
        """All of it, or nothing."""
        if not (new.rows_met or new.origin.left_out):
            return
        total = self.total.copy() if self.total is self._before else self.total
        if new.settings is not total.settings and not total.rows_met:  # the first scores say how many classes there are
            total = State(new.settings)
            total.shards = ShardIds(self.total.shards)
            total.origin = self.total.origin
        self._require_same(total, new)
        if total.origin.drops_coverage_with(new.origin) and COVERAGE_DROPPED not in self._warnings:
            self._warnings.append(COVERAGE_DROPPED)
        total.add(new.view())
        self.total = total
        if self._is_watching:
            self.parts.append(Part(new, written))
            self._warnings += self._notes(new)

    def _notes(self, rows: State) -> Iterator[ClasstallyWarning]:
        if self._reading is not None:
            yield from self._reading.notes.conclude(rows, self._reading.options, is_part=True)

    def conclude(self) -> list[ClasstallyWarning]:
        if self._is_watching or self._reading is None:
            return self._warnings
        self._reading.conclude()
        require_unskipped_rows(self.total, self.options)
        return [*self._warnings, *self._notes(self.total)]
