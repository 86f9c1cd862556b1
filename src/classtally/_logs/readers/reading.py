"""What the readers of one run share."""

import copy
import threading
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

from classtally._logs.options import LogOptions, listed
from classtally._logs.readers.header import ColumnChoice, Wanted
from classtally._logs.readers.notes import Notes
from classtally._logs.sources.open import Advance

Kept = TypeVar("Kept")

_MAX_KEPT = 64


class Reading:
    def __init__(self, options: LogOptions, advance: Advance = lambda _: None, *, is_watching: bool = False) -> None:
        """For a watcher, no row is so bad that it stops the reading."""
        self.is_watching = is_watching
        self._settled: dict[str, Any] = {"options": options, "score_width": None}  # shared with its sides
        self.advance, self.wanted, self.notes = advance, options.wanted, Notes()
        self.columns = ColumnChoice(self.wanted)
        self.spare_buffers: deque[bytearray] = deque()  # a new one costs a page fault for every 4 KiB
        self._local = threading.local()

    @property
    def options(self) -> LogOptions:
        return self._settled["options"]  # type: ignore[no-any-return,unused-ignore]

    @property
    def score_width(self) -> int | None:
        """How many probabilities a row has as a list; 0 for one alone, and None before the first is seen."""
        return self._settled["score_width"]  # type: ignore[no-any-return,unused-ignore]

    def settle_scores(self, width: int) -> None:
        self._settled.update(options=self.options.for_scores(width), score_width=width)

    def allow_missing(self) -> None:
        """Among several files, older ones may lack a column to slice or filter by."""
        self.columns.optional = {"by", "where"}

    def side(self, number: int) -> "Reading":
        """For the files of the truth, or of a model. Each side gives the other columns that it has."""
        side, labels = copy.copy(self), 1 + max(1, len(self.options.models))
        keys = [Wanted("key", name) for name in listed(self.options.on)]
        side.wanted, side._local = [self.wanted[number], *keys, *self.wanted[labels:]], threading.local()
        side.columns = ColumnChoice(side.wanted, {wanted.role for wanted in self.wanted[labels:]})
        return side

    def gather(self, sides: Sequence["Reading"]) -> None:
        """Take over what the sides have found, and refuse a column that none has."""
        names = [side.columns.label_name for side in sides]
        for wanted in self.wanted[len(sides) :]:
            if not any(side.columns.has(wanted) for side in sides):
                raise next(filter(None, (side.columns.lacking.get(wanted) for side in sides)), None) or wanted.nowhere()
        self.columns.names = (*names, *(str(wanted.name) for wanted in self.wanted[len(sides) :]))

    def conclude(self) -> None:
        """Refuse what only all the files together can show."""
        self.columns.conclude(self.notes.warn)
        self.notes.check()

    def of_thread(self, key: Hashable, make: Callable[[], Kept]) -> Kept:
        """This thread's own object for `key`. It is a cache, and may be made anew at any time."""
        kept = vars(self._local)
        if key not in kept:
            if len(kept) >= _MAX_KEPT:
                kept.clear()
            kept[key] = make()  # type: ignore[index]
        return kept[key]  # type: ignore[index]
