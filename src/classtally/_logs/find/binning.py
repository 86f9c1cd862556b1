"""A column's bins, and conditions on them: as `--where` takes them, and in words."""

import heapq
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from classtally._analysis.search.edges import Sketch, bins_of, edges_between, roundest_number, roundest_time
from classtally._analysis.search.slices import Axis
from classtally._inputs.arrays import Array
from classtally._logs.find.cells import UNNAMEABLE, spelled, spelled_time
from classtally._logs.find.column import NO_CODE, Cells, Column
from classtally._logs.values.cuts import number_text
from classtally._logs.values.times import UNITS, Clock, bucket_keys, ticks_of

MOST_NAMED = 200  # values with a bin each, which takes in any that has 0.5% of the rows. The others are pooled.
_MOST_WORDS = 8  # beside the numbers of a column, such as NA
_FEWEST_RANGES = 32  # of a column with many numbers
_WORDED_VALUES = 6


class Cuts(NamedTuple):
    """What the options say of a column's edges."""

    edges: Sequence[float] | None = None
    every: int | None = None  # seconds


class Binning:
    """First come the ranges between `edges`. Each later bin holds one value, and the last may be the pool."""

    def __init__(self, column: Column, edges: Sequence[float] | None, names: Sequence[int], is_exact: bool) -> None:
        """`names` are the codes of the values with a bin each. With `is_exact`, the first of them are the ranges."""
        self.name = column.name
        self._spell = spelled_time if "time" in column.kinds else number_text
        self._edges = np.array(edges or (), np.float64)
        ordered = 0 if edges is None else len(edges) + 1
        first_named = 0 if is_exact else ordered
        self._names = {bin: spelled(column.values[code].key) for bin, code in enumerate(names, first_named)}

        pool = first_named + len(names)
        self._bins = np.full(len(column.values) + 1, pool, np.uint8)  # by code, and last for NO_CODE
        if ordered:
            positions = np.array([value.position for value in column.values])
            positioned = np.flatnonzero(np.isfinite(positions))
            self._bins[positioned] = bins_of(positions[positioned], self._edges)
        self._bins[list(names)] = list(self._names)
        has_pool = bool((self._bins[:-1] == pool).any())
        self.axis = Axis(pool + has_pool, ordered, first_named)

    def bins(self, cells: Cells) -> Array:
        if cells.positions is None:
            assert cells.codes is not None
            return self._bins.take(cells.codes)
        in_ranges = bins_of(cells.positions, self._edges)
        if cells.codes is None:
            return in_ranges
        return np.where(cells.codes == NO_CODE, in_ranges, self._bins.take(cells.codes))

    def _bounds(self, bins: Sequence[int]) -> tuple[str | None, str | None] | None:
        """Those of a range: its first value, and the first beyond it. None for bins that are better named."""
        if not self.axis.is_range(bins) or (len(bins) == 1 and bins[0] in self._names):
            return None
        edges = [None, *map(self._spell, self._edges.tolist()), None]
        return edges[bins[0]], edges[bins[-1] + 1]

    def _listed(self, bins: Sequence[int]) -> tuple[list[str], bool]:
        """The values of a set and True, or all the others and False."""
        inside = [self._names[bin] for bin in bins if bin in self._names]
        outside = [name for bin, name in self._names.items() if bin not in bins]
        has_pool = len(inside) < len(bins)
        can_exclude = has_pool or len(self._names) == self.axis.size
        is_shorter = len(outside) <= _WORDED_VALUES < len(inside)
        return (outside, False) if has_pool or (can_exclude and is_shorter) else (inside, True)

    def where(self, bins: Sequence[int]) -> list[str]:
        bounds = self._bounds(bins)
        if bounds is None:
            names, is_inside = self._listed(bins)
            return [f"{self.name}{'=' if is_inside else '!='}{_quoted(name)}" for name in names]
        conditions = [f"{self.name}{sign}{edge}" for sign, edge in zip((">=", "<"), bounds, strict=True) if edge]
        # A bound leaves out missing values by itself, but is an error for a word.
        words = [name for bin, name in self._names.items() if bin >= self.axis.ordered and (name or not conditions)]
        return [*conditions, *(f"{self.name}!={_quoted(word)}" for word in words)]

    def words(self, bins: Sequence[int]) -> str:
        """Of many values, only the first are named."""
        bounds = self._bounds(sorted(bins))
        if bounds is not None:
            return f"{self.name} is {self._range_words(*bounds)}"
        names, is_inside = self._listed(bins)
        if not is_inside and len(names) > _WORDED_VALUES:
            return f"{self.name} is none of {len(names)} common values"
        if len(names) <= _WORDED_VALUES:
            names, _ = self._listed(sorted(bins))
        *others, last = [name or "missing" for name in names]
        if len(names) > _WORDED_VALUES:
            others = others[: _WORDED_VALUES - 1]
            last = f"one of {len(names) - len(others)} more"
        listed = f"{', '.join(others)} or {last}" if others else last
        return f"{self.name} is {listed}" if is_inside else f"{self.name} is not {listed}"

    def _range_words(self, low: str | None, high: str | None) -> str:
        is_time = self._spell is spelled_time
        below = f"before {high}" if is_time else f"below {high}"
        if low is None and high is None:
            return "a time" if is_time else "a number"
        if low is None:
            return below
        if high is None:
            return f"{low} or later" if is_time else f"{low} or more"
        return f"from {low} to {below}"


def _quoted(value: str) -> str:
    """`--where` takes off one pair of quotes."""
    return f'"{value}"' if re.match(r"""[="']""", value) else value


def least_bins(column: Column) -> int:
    """What the rows so far show that it will have, if it is searched."""
    if column.problem is not None or column.is_named_like_ids:
        return 0
    if column.sketch is not None:
        return _FEWEST_RANGES
    return min(_FEWEST_RANGES if column.kinds else MOST_NAMED, int(np.count_nonzero(column.rows >= 10)))


def binning_of(column: Column, cuts: Cuts, min_rows: int, is_chosen: bool) -> Binning | str:
    """Or the reason to pass over the column. One that `is_chosen` by the user is not judged by its name."""
    if column.problem is not None:
        return column.problem
    words = [code for code, value in enumerate(column.values) if value.kind == "text"]
    names = _nameable(column, words) if len(words) <= _MOST_WORDS else []
    binning: Binning | str
    if len(column.kinds) == 1 and len(names) == len(words):
        binning = _in_ranges(column, cuts, names, is_chosen)
    elif column.sketch is not None or cuts.edges is not None:
        binning = "a mix of text and numbers" if column.kinds else "no numbers"
    else:
        binning = _in_categories(column, min_rows, is_chosen)
    return "one value" if isinstance(binning, Binning) and binning.axis.size < 2 else binning


def _nameable(column: Column, codes: Sequence[int]) -> list[int]:
    """Those of the values that a condition can name, in the order of their names."""
    keys = {code: column.values[code].key for code in codes}
    names = {code: spelled(key) for code, key in keys.items() if key != UNNAMEABLE}
    exact = [code for code, name in names.items() if column.reader.one(name).key == keys[code]]
    return sorted(exact, key=lambda code: (not names[code], names[code]))


def _in_ranges(column: Column, cuts: Cuts, words: list[int], is_chosen: bool) -> Binning | str:
    if cuts.edges is not None:
        return "no numbers" if "time" in column.kinds else Binning(column, cuts.edges, words, is_exact=False)
    roundest = roundest_time if "time" in column.kinds else roundest_number
    codes = [code for code, value in enumerate(column.values) if value.kind != "text"]
    codes.sort(key=lambda code: column.values[code].position)
    positions = [column.values[code].position for code in codes]
    is_few = column.sketch is None and len(codes) <= MOST_NAMED and cuts.every is None
    if is_few and len(set(positions)) == len(_nameable(column, codes)) == len(codes):
        return Binning(column, edges_between(positions, roundest), [*codes, *words], is_exact=True)

    sketch = column.sketch or Sketch()
    sketch.add(np.array(positions), np.pad(column.rows, (0, len(column.values) - len(column.rows)))[codes])
    if sketch.numbers_the_rows() and "number" in column.kinds and not is_chosen:
        return "ids"
    edges = sketch.edges(roundest)
    if cuts.every is not None:
        clock = Clock(cuts.every, None, None)
        starts = bucket_keys(np.array(edges, np.int64) // UNITS["us"], clock).values or ()
        ticks = (ticks_of(start, clock, UNITS["us"]) for start in starts)
        edges = sorted(float(edge) for edge in ticks if isinstance(edge, int) and edge > sketch.low)
    return Binning(column, edges, words, is_exact=False)


def _in_categories(column: Column, min_rows: int, is_chosen: bool) -> Binning | str:
    rows = {code: float(rows) for code, rows in enumerate(column.rows) if column.values[code].key is not None}
    missing = [code for code in range(len(column.values)) if code not in rows]
    if not is_chosen and len(rows) > 1:
        are_unique = 2 * len(rows) > sum(rows.values()) and max(rows.values()) < min_rows
        if are_unique or (column.is_named_like_ids and len(rows) > MOST_NAMED):
            return column.sort_of_values()
        if len(rows) > MOST_NAMED and max(rows.values()) < min_rows:
            return "only rare values"
    commonest = heapq.nsmallest(MOST_NAMED, rows, key=lambda code: (-rows[code], spelled(column.values[code].key)))
    names = _nameable(column, [*commonest, *missing])
    return Binning(column, None, names, is_exact=False) if names else "values that --where can't take"
