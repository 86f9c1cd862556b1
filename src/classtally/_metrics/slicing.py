"""A result's slices by some of its group columns, and which column holds times."""

import datetime
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from classtally._metrics.stacks import Stack
from classtally._metrics.tables import ResultTables
from classtally._state.sparse import Array
from classtally._support.labels import GroupKey, sort_key

_STACK_CELLS = 2**20
# Narrower than `fromisoformat`, which would take an id such as "20260101" for a date.
_ISO_TIME = re.compile(r"\d{4}-\d\d(-\d\d([T ]\d\d.*)?)?")


class Slicing:
    """By all columns, or by those named. A slice has no slices itself."""

    def __init__(self, tables: ResultTables, names: Sequence[str] | None = None) -> None:
        self.snapshot = snapshot = tables.snapshot
        self.names = snapshot.group_names if names is None else tuple(names)
        self.keys: list[GroupKey] = list(snapshot.groups[1:]) if tables.groups is None else []
        self.owners = np.arange(len(self.keys))
        self._is_finest = self.names == snapshot.group_names
        if not self._is_finest:
            parts = [snapshot.group_names.index(name) for name in self.names]
            cut = [tuple(key[part] for part in parts) for key in self.keys]
            self.keys = sorted(set(cut), key=sort_key)
            index_of = {key: index for index, key in enumerate(self.keys)}
            self.owners = np.array([index_of[key] for key in cut], int)

    def __len__(self) -> int:
        return len(self.keys)

    def part(self, index: int) -> ResultTables:
        groups = [index + 1] if self._is_finest else (np.flatnonzero(self.owners == index) + 1).tolist()
        return ResultTables(self.snapshot, groups)

    def stacks(self, chosen: Array | None = None) -> Iterator[Stack]:
        """The slices at these places, or all, in stacks of a size that keeps temporaries small."""
        snapshot = self.snapshot
        chosen = np.arange(len(self)) if chosen is None else chosen
        size = max(1, _STACK_CELLS // max(1, snapshot.class_count * (1 + len(snapshot.settings.edges))))
        for first in range(0, len(chosen), size):
            own = chosen[first : first + size]
            if self._is_finest:
                yield Stack(snapshot, own + 1)
                continue
            entries = np.full(len(self), -1)
            entries[own] = np.arange(len(own))
            places = np.flatnonzero(entries[self.owners] >= 0)
            yield Stack(snapshot, places + 1, entries[self.owners[places]], len(own))

    def each(self, measure: Callable[[Stack], Any]) -> Array:
        """A number for every slice."""
        return np.concatenate([np.zeros(0), *map(measure, self.stacks())])


def as_time(key: Any) -> datetime.datetime | None:
    """In UTC, which is also what a time without a zone is taken for."""
    spelling = _ISO_TIME.fullmatch(key) if isinstance(key, str) else None
    if spelling is None:
        return None
    try:
        time = datetime.datetime.fromisoformat(key if spelling[1] else f"{key}-01")
        return time.astimezone(datetime.UTC) if time.tzinfo else time.replace(tzinfo=datetime.UTC)
    except (ValueError, OverflowError):
        return None


def time_column(names: Sequence[str], keys: Any) -> str | None:
    """The last column in which every key that isn't missing is a time."""
    for column in reversed(range(len(names))):
        parts = {key[column] for key in keys if key} - {None}
        if parts and all(map(as_time, parts)):
            return names[column]
    return None
