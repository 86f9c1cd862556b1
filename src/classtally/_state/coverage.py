"""The rows of each slice that lack a truth or an answer, and the answers that were no label.

Both are part of a state's origin, and no table, so that a state with them keeps the format that 0.2 reads.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from classtally._support.labels import GroupKey, as_label

GAPS = ("unlabelled", "unanswered")
MOST_ANSWERS = 100
ANSWER_LENGTH = 80


@dataclass(frozen=True)
class Coverage:
    """The part of an origin's `left_out` that has slices. It lists only those with a gap, counted in or not."""

    names: tuple[str, ...] = ()  # of the columns that the keys have
    rows: Mapping[tuple[GroupKey, str], int] = field(default_factory=dict)  # by slice and reason

    def __bool__(self) -> bool:
        return bool(self.rows)

    def totals(self) -> Counter[str]:
        totals = Counter[str]()
        for (_, reason), rows in self.rows.items():
            totals[reason] += rows
        return totals

    def by_slice(self) -> dict[GroupKey, Counter[str]]:
        slices = defaultdict[GroupKey, Counter[str]](Counter)
        for (key, reason), rows in self.rows.items():
            slices[key][reason] = rows
        return dict(slices)

    def with_keys(self, names: Sequence[str], new_key: Callable[[dict[str, Any]], GroupKey | None]) -> "Coverage":
        """`new_key` gets a slice's parts by name. Equal keys are added up, and those with None go."""
        rows = Counter[tuple[GroupKey, str]]()
        for (key, reason), amount in self.rows.items():
            new = new_key(dict(zip(self.names, key, strict=True)))
            if new is not None:
                rows[new, reason] += amount
        return Coverage(tuple(names), rows) if rows else NO_COVERAGE

    def by(self, names: Sequence[str]) -> "Coverage":
        """Sliced by some of its columns."""
        if tuple(names) == self.names:
            return self
        return self.with_keys(names, lambda parts: tuple(parts[name] for name in names))

    def plus(self, other: "Coverage") -> "Coverage":
        """Nothing is known of the sum of two that have different columns."""
        if not (self and other):
            return self or other
        if sorted(self.names) != sorted(other.names):
            return NO_COVERAGE
        rows = Counter(self.rows)
        rows.update(other.by(self.names).rows)
        return Coverage(self.names, rows)

    def as_json(self) -> dict[str, Any]:
        entries = [[key, reason, rows] for (key, reason), rows in self.rows.items()]
        return {"names": self.names, "rows": sorted(entries, key=repr)}

    @staticmethod
    def from_json(saved: Mapping[str, Any]) -> "Coverage":
        names = tuple(map(str, saved["names"]))
        rows = {}
        for parts, reason, amount in saved["rows"]:
            if len(parts) != len(names) or int(amount) < 0:
                raise ValueError("the coverage doesn't fit its columns")
            key = tuple(None if part is None else as_label(part, "coverage") for part in parts)
            rows[key, str(reason)] = int(amount)
        return Coverage(names, rows)


NO_COVERAGE = Coverage()


def commonest(counts: Iterable[Mapping[str, int]]) -> dict[str, int]:
    """Their sum, the commonest first. A rare answer is forgotten, so past `MOST_ANSWERS` a count may be too low."""
    total = Counter[str]()
    for each in counts:
        total.update(each)
    return dict(heapq.nsmallest(MOST_ANSWERS, total.items(), key=lambda entry: (-entry[1], entry[0])))
