"""The rows of one stretch that count, with their amounts and groups."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from classtally._errors import InputError
from classtally._inputs.coded import Array, Coded, Column, translate
from classtally._inputs.rows import Rows, both
from classtally._labels import INT64_MAX, MISSING, GroupKey, Invalid, Label, judge_all
from classtally._state.axis import Keys
from classtally._state.layout import IGNORED, ROWS
from classtally._state.sparse import Sparse, Table
from classtally._state.state import overflow_error
from classtally._state.tally import UNGROUPED, Tally


class Kept:
    """Rows `start:stop`, less the absent ones and those flagged in `ignored`."""

    def __init__(self, rows: Rows, start: int, stop: int, ignored: Array | None = None) -> None:
        self.start, self.stop = start, stop
        self._group_names = tuple(rows.groups)
        present = rows.present(start, stop)
        if rows.counts is not None:
            _require_no_overflow(rows.counts[start:stop] if present is None else rows.counts[start:stop][present])

        self.ignored = 0
        if ignored is not None and ignored.any():
            dropped = ignored if present is None else present & ignored
            counts = dropped if rows.counts is None else rows.counts[start:stop][dropped]
            self.ignored = int(np.sum(counts, dtype=np.int64))
            present = both(present, ~ignored)
        self.index = None if present is None or present.all() else np.flatnonzero(present)
        self.size = stop - start if self.index is None else len(self.index)

        self.counts = self._numbers(rows.counts, np.int64)
        self.amounts = self._numbers(rows.weights, np.float64)
        self.weighted = self.amounts is not None and self.size > 0
        if self.amounts is None:
            self.amounts = self.counts
        elif self.counts is not None:
            with np.errstate(over="ignore"):
                self.amounts = self.amounts * self.counts
            if not np.isfinite(self.amounts).all():
                raise InputError("A weight times its count is more than a float64 holds. Scale them down.")

        # Group 0 is the one without a key, so with keys the codes start at 1.
        self.groups: Array | None = None
        self.group_keys = UNGROUPED
        if rows.groups and self.size:
            self.groups, self.group_keys = self._read_groups(list(rows.groups.values()))

    def take(self, stretch: Any) -> Any:
        """The kept rows of an array that covers the stretch."""
        return stretch if self.index is None else stretch[self.index]

    def position(self, row: int) -> int:
        """Where a kept row stands in the whole batch."""
        return self.start + int(row if self.index is None else self.index[row])

    def group_codes(self) -> Array:
        return np.zeros(self.size, np.int64) if self.groups is None else self.groups

    def totals(self) -> Array:
        totals = np.zeros((len(self.group_keys), 4), np.int64)
        if self.groups is None:
            totals[0, ROWS] = self.size if self.counts is None else self.counts.sum()
        elif self.counts is None:
            totals[:, ROWS] = np.bincount(self.groups, minlength=len(totals))
        else:
            np.add.at(totals[:, ROWS], self.groups, self.counts)
        totals[0, IGNORED] = self.ignored
        return totals

    def table(self, coords: Sequence[Array], shape: tuple[int, ...], amounts: Array | None = None) -> Table:
        """A group × `shape` table with an entry for each row: its amount, times `amounts` if given."""
        if self.amounts is not None:
            amounts = self.amounts if amounts is None else amounts * self.amounts
        shape, coords = (len(self.group_keys), *shape), [self.group_codes(), *coords]
        if amounts is not None or math.prod(shape) > 4 * self.size:
            return Sparse.of(coords, amounts)
        return np.bincount(np.ravel_multi_index(coords, shape), minlength=math.prod(shape)).reshape(shape)

    def tally(self, labels: Keys, tables: dict[str, Table], columns: int | None = None) -> Tally:
        return Tally(labels, tables, self.group_keys, self._group_names, self.weighted, columns)

    def _numbers(self, numbers: Array | None, dtype: type) -> Array | None:
        if numbers is None:
            return None
        return np.require(self.take(numbers[self.start : self.stop]), dtype, ["C", "A"])

    def _read_groups(self, columns: Sequence[Column]) -> tuple[Array, list[GroupKey]]:
        codes, keys = np.zeros(0, np.int64), list(UNGROUPED)
        for column in columns:
            part, values = column.read(self.start, self.stop).take(self.index).used()
            parts = [self._key_part(value, code, part, column) for code, value in enumerate(judge_all(values))]
            if not len(codes):
                codes, keys = part, [(value,) for value in parts]
            else:
                codes, pairs = Coded(codes.astype(np.int64) * len(parts) + part).used()
                keys = [(*keys[pair // len(parts)], parts[pair % len(parts)]) for pair in pairs]
        slots = {UNGROUPED[0]: 0}
        return translate(codes, [slots.setdefault(key, len(slots)) for key in keys]), list(slots)

    def _key_part(self, value: Label | Invalid, code: int, codes: Array, column: Column) -> Any:
        if not isinstance(value, Invalid):
            return value
        if value.reason == MISSING:
            return None  # rows without a key are a slice worth seeing
        wrong = Invalid(value.value, "but group keys are integers or strings. Round it, or convert it to text")
        raise (value if isinstance(value.value, str) else wrong).error(
            column.where(self.position(int((codes == code).argmax())))
        )


def _require_no_overflow(counts: Array) -> None:
    if counts.sum(dtype=np.float64) > 2.0**62 and sum(map(int, counts.tolist())) > INT64_MAX:
        raise overflow_error()
