"""A batch: checked arguments that can be counted, whole or in stretches, without touching any state."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from classtally._inputs.coded import Array
from classtally._inputs.rows import Rows, both
from classtally._kernels.threads import in_parts
from classtally._labels import Label
from classtally._state.settings import Settings
from classtally._state.state import State
from classtally._state.tally import Tally

# Rows converted at a time: enough to dwarf the bookkeeping, few enough that temporaries stay small.
STRETCH = 2**18


@dataclass
class Batch(ABC):
    settings: Settings
    rows: Rows

    @abstractmethod
    def tallies(self, start: int, stop: int) -> Iterator[Tally]:
        """Tallies that together cover rows `start:stop`."""

    @abstractmethod
    def ignored(self, start: int, stop: int) -> Array | None:
        """Which rows the `ignore` setting drops."""

    @abstractmethod
    def rows_per_thread(self) -> int:
        """How many rows are worth starting a thread for."""

    def find(self, label: Label) -> str | None:
        """Where `label` first stands, for a message."""
        return None

    def with_rows(self, rows: Rows) -> Self:
        """The same labels with other weights, counts or mask."""
        return replace(self, rows=rows)

    def count(self, start: int = 0, stop: int | None = None) -> Tally:
        stop = self.rows.size if stop is None else stop
        if stop - start < 2 * self.rows_per_thread():
            return combine(self.settings, self.tallies(start, stop))

        def count_part(first: int, last: int, abandoned: threading.Event) -> Tally:
            return combine(self.settings, self.tallies(first, last), abandoned)

        return combine(self.settings, in_parts(count_part, start, stop, self.rows_per_thread()))

    def multiplicity(self, start: int, stop: int) -> Array:
        """How many rows each entry adds to `n`."""
        ignored = self.ignored(start, stop)
        present = both(self.rows.present(start, stop), None if ignored is None else ~ignored)
        counts = np.ones(stop - start, np.int64) if self.rows.counts is None else self.rows.counts[start:stop]
        return (counts if present is None else np.where(present, counts, 0)).astype(np.int64)


def stretches(start: int, stop: int, size: int = STRETCH) -> Iterator[tuple[int, int]]:
    for first in range(start, stop, size):
        yield first, min(first + size, stop)


def combine(settings: Settings, tallies: Iterable[Tally], abandoned: threading.Event | None = None) -> Tally:
    """One tally for them all. Several are staged in a scratch state, so a late error loses nothing."""
    first, staged = None, None
    for tally in tallies:
        if abandoned is not None and abandoned.is_set():
            break
        if first is None:
            first = tally
            continue
        if staged is None:
            staged = State(settings, scratch=True)
            staged.absorb(first, None)
        staged.absorb(tally, None)
    return staged.view() if staged else first or Tally((), {})
