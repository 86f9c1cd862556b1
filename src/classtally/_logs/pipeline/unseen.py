"""What a run notes of the rows that a state's tables don't show."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from classtally._inputs.arrays import Array
from classtally._inputs.coded import Coded
from classtally._state.coverage import NO_COVERAGE, Coverage, commonest
from classtally._state.origin import UNKNOWN, Origin
from classtally._support.labels import GroupKey, Invalid


@dataclass
class Unseen:
    """It is for one thread."""

    left_out: Counter[str] = field(default_factory=Counter)  # by reason
    gaps: Counter[tuple[GroupKey, str]] = field(default_factory=Counter)  # those that a slice lacks, by it and reason
    outside: dict[str, int] = field(default_factory=dict)  # the commonest answers that were no label

    def add(self, other: "Unseen") -> None:
        self.left_out.update(other.left_out)
        self.gaps.update(other.gaps)
        if other.outside:
            self.outside = commonest([self.outside, other.outside])

    def add_gaps(self, reason: str, rows: Array, slices: Sequence[Coded], amounts: Array | None) -> None:
        """`rows` has a flag for each row, and `slices` a column for each part of their keys."""
        if not slices or not rows.any():
            return
        columns = [column.take(rows).used() for column in slices]
        places = np.zeros(np.count_nonzero(rows), np.int64)
        for codes, values in columns:
            places, _ = Coded(places * len(values) + codes).used()
        sums = np.zeros(places.max() + 1, np.int64)
        np.add.at(sums, places, 1 if amounts is None else amounts[rows])
        examples = np.empty(len(sums), np.int64)  # a row of each slice
        examples[places] = np.arange(len(places))
        parts = [[_key_part(values[code]) for code in codes[examples].tolist()] for codes, values in columns]
        for key, amount in zip(zip(*parts, strict=True), sums.tolist(), strict=True):
            self.gaps[key, reason] += amount

    def origin(self, group_names: Sequence[str]) -> Origin:
        """Without the skipped rows, which a state's totals hold."""
        left_out = {reason: rows for reason, rows in self.left_out.items() if rows > 0 and reason != "skipped"}
        gaps = +self.gaps
        coverage = Coverage(tuple(group_names), gaps) if gaps else NO_COVERAGE
        return Origin(left_out=left_out, coverage=coverage, outside=self.outside) if left_out else UNKNOWN


def _key_part(value: object) -> object:
    """A row that is left out needn't have a good key."""
    return None if isinstance(value, Invalid) else value
