"""What the readers of one run share."""

import copy
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, TypeVar

from classtally._inputs.batch import Batch
from classtally._logs.options import LogOptions
from classtally._logs.options.settings import with_score_width
from classtally._logs.options.wanted import Wanted, wanted_key
from classtally._logs.readers.header import ColumnChoice
from classtally._logs.readers.notes import Notes
from classtally._logs.sources.open import Advance
from classtally._state.origin import MIXED, Origin
from classtally._state.settings import Settings

Kept = TypeVar("Kept")

_MAX_KEPT = 64


class CountedRows(NamedTuple):
    """Some rows, as they went into a state."""

    settings: Settings
    batch: Batch  # the first model's. Its mask says which rows count.
    columns: dict[Wanted, Any]  # a `RawColumn` for each raw one
    location: Callable[[int], str] | None  # a join by key has lost it


class Tap(NamedTuple):
    """A second taker of the rows that are counted, and of more of their columns. Any thread may call `take`."""

    wanted: Sequence[Wanted]
    take: Callable[[CountedRows], None]


@dataclass
class _Shared:
    """What the first scores change, for a run and all of its sides."""

    options: LogOptions
    score_width: int | None = None


class Reading:
    def __init__(
        self,
        options: LogOptions,
        advance: Advance = lambda _: None,
        *,
        is_watching: bool = False,
        tap: Tap | None = None,
    ) -> None:
        """For a watcher, no row is so bad that it stops the reading."""
        self.is_watching = is_watching
        self.advance = advance
        self.tap = tap
        self.notes = Notes()
        self.own_columns: frozenset[Wanted] = frozenset()  # in a join, those not left to the other side
        # A new buffer costs a page fault for every 4 KiB. None is reused where rows outlive their chunk's turn, since
        # their line numbers are found in it.
        outlives_chunks = options.sentence or (options.true_file is not None and not options.on)
        self.spare_buffers: deque[bytearray] = deque(maxlen=0 if outlives_chunks else None)
        self._shared = _Shared(options)
        self.want([*options.wanted, *(tap.wanted if tap else ())])

    def want(self, wanted: list[Wanted], optional: frozenset[str] = frozenset()) -> Self:
        """Read these columns. A file may lack those of the `optional` roles."""
        self.wanted = wanted
        # Only the readers see this column: it is used up when they gather the tokens.
        sentence = [Wanted("sentence", self.options.sentence)] if self.options.sentence else []
        self.columns = ColumnChoice([*wanted, *sentence], optional)
        self._local = threading.local()
        return self

    @property
    def options(self) -> LogOptions:
        return self._shared.options

    @property
    def score_width(self) -> int | None:
        """How many scores a row has as a list; 0 for one alone, and None before the first is seen."""
        return self._shared.score_width

    def set_score_width(self, width: int) -> None:
        self._shared.options = with_score_width(self.options, width)
        self._shared.score_width = width

    @property
    def names_classes(self) -> bool:
        """Whether the state calls its two classes 0 and 1, whatever the log does."""
        options = self.options
        return bool(options.score_columns) and options.like is None and not options.classes

    def allow_missing(self) -> None:
        """Among several files, older ones may lack a column to slice or filter by."""
        self.columns.optional = {"by", "where"}

    def side(self, number: int) -> "Reading":
        """For the files of the truth, or of a model. Each side gives the other columns that it has."""
        keys = [wanted_key(name, in_truth=number == 0) for name in self.options.join_keys]
        others = self.wanted[1 + max(1, len(self.options.models)) :]
        optional = frozenset(wanted.role for wanted in others)
        if not keys:  # row for row, one file's sentences serve all
            optional |= {"sentence"}
        latest = [Wanted("latest", self.options.latest)] if self.options.latest and number == 0 else []
        return copy.copy(self).want([self.wanted[number], *keys, *others, *latest], optional)

    def gather(self, sides: Sequence["Reading"]) -> None:
        """Take over what the sides have found, and refuse a column that none has."""
        others = self.wanted[len(sides) :]
        for wanted in self.columns.wanted[len(sides) :]:
            if not any(side.columns.has(wanted) for side in sides):
                lacks = [side.columns.lacking[wanted] for side in sides if wanted in side.columns.lacking]
                raise lacks[0].error if lacks else wanted.nowhere()
        label_names = [side.columns.label_name for side in sides]
        self.columns.names = (*label_names, *(str(wanted.name) for wanted in others))

    def conclude(self) -> None:
        """Refuse what only all the files together can show."""
        self.columns.conclude(self.notes.warn)
        self.notes.check()

    def origin(self) -> Origin:
        """The record of how the rows were read."""
        by_role = defaultdict[str, list[str]](list)
        for wanted, name in zip(self.wanted, self.columns.names, strict=False):
            if wanted.role in ("true", "pred", "score", "weight", "count", "cluster"):
                by_role[wanted.role].append(name)
        columns = {role: names if len(names) > 1 else names[0] for role, names in by_role.items()}
        found = {str(label): names for label, names in self.notes.class_names.items() if names}
        class_names = {label: min(names) if len(names) == 1 else MIXED for label, names in found.items()}
        return Origin(columns, self.options.recorded(), class_names=class_names if self.names_classes else None)

    def of_thread(self, key: Hashable, make: Callable[[], Kept]) -> Kept:
        """This thread's own object for `key`. It is a cache, and may be made anew at any time."""
        kept = vars(self._local)
        if key not in kept:
            if len(kept) >= _MAX_KEPT:
                kept.clear()
            kept[key] = make()  # type: ignore[index]
        return kept[key]  # type: ignore[index]
