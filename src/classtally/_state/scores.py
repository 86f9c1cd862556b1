"""The table of `bins="exact"`: how many rows had each distinct score. It keeps no row and no order.

Scores lie in series, one for each group, class, scale and side. A batch's scores wait as they came, until they take as
much room as the sorted ones do. Sorting them in then costs no more than they have paid for.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from classtally._kernels.threads import in_parts
from classtally._state.sparse import Array, Listing

# The coordinates of a series. Two classes with one score a row share their series: it holds the scores of LABEL, and
# those of MIRROR are their opposites. In any other, MIRROR is LABEL again.
GROUP, LABEL, MIRROR, SCALE, SIDE = range(5)
PROBABILITY, LOG_ODDS = range(2)  # the scales
NEGATIVE, POSITIVE = range(2)  # the sides

_SCORES_PER_THREAD = 2**19
_BLOCK = 2**16
_SLACK = 2**20  # the bytes that may always wait
_SERIES_BYTES = 48
_RUN_BYTES = 800  # what a run takes beside its arrays


class Scores(NamedTuple):
    values: Array
    amounts: Array | None = None  # None for 1 each


class Run(NamedTuple):
    """Series `i` has the coordinates `series[:, i]`, and the next `sizes[i]` of the scores."""

    series: Array
    sizes: Array
    values: Array
    amounts: Array | None = None

    def part(self, start: int, stop: int) -> Scores:
        return Scores(self.values[start:stop], None if self.amounts is None else self.amounts[start:stop])

    def where(self, is_kept: Array) -> "Run":
        """With only some of the scores."""
        owners = np.repeat(np.arange(len(self.sizes)), self.sizes)
        sizes = np.bincount(owners[is_kept], minlength=len(self.sizes))
        amounts = None if self.amounts is None else self.amounts[is_kept]
        return Run(self.series[:, sizes > 0], sizes[sizes > 0], self.values[is_kept], amounts)


class _Size(NamedTuple):
    """Of one run or several."""

    runs: int = 0
    series: int = 0
    scores: int = 0
    itemsize: int = 4  # of the widest scores

    def plus(self, run: Run) -> "_Size":
        itemsize = max(self.itemsize, run.values.itemsize)
        return _Size(self.runs + 1, self.series + len(run.sizes), self.scores + len(run.values), itemsize)

    @property
    def nbytes(self) -> int:
        """With the widest amounts. Sorting never makes it more, so a state that fits its budget can be loaded in it."""
        return _SERIES_BYTES * self.series + (self.itemsize + 8) * self.scores


class _Waiting(NamedTuple):
    """A linked list, so that a table grows in constant time and the one before it stays whole."""

    run: Run
    earlier: "_Waiting | None"
    size: _Size  # of all its runs


_EMPTY = Run(np.zeros((5, 0), np.int64), np.zeros(0, np.int64), np.zeros(0, np.float32), np.zeros(0, np.uint8))


class ScoreCounts(Listing):
    """In its sorted run, series are distinct and in order, and so are the scores of each."""

    def __init__(self, ordered: Run = _EMPTY, waiting: _Waiting | None = None, slack: int = _SLACK) -> None:
        self._ordered = ordered
        self._waiting = waiting
        self._slack = slack

    @staticmethod
    def of(*runs: Run) -> "ScoreCounts":
        """A table from scores in any order."""
        return ScoreCounts(_EMPTY, _pushed(None, runs))

    @property
    def nbytes(self) -> int:
        return (_Size() if self._waiting is None else self._waiting.size).plus(self._ordered).nbytes

    @property
    def runs(self) -> list[Run]:
        runs = [self._ordered]
        waiting = self._waiting
        while waiting is not None:
            runs.append(waiting.run)
            waiting = waiting.earlier
        return runs

    def amounts(self) -> list[Array]:
        return [run.amounts for run in self.runs if run.amounts is not None]

    def plus(self, other: "ScoreCounts") -> "ScoreCounts":
        if self._waiting is None and not len(self._ordered.values):
            total = ScoreCounts(other._ordered, other._waiting, self._slack)  # noqa: SLF001
        else:
            total = ScoreCounts(self._ordered, _pushed(self._waiting, other.runs), self._slack)
        return total.summed() if total._is_due() else total

    def _is_due(self) -> bool:
        if self._waiting is None:
            return False
        size = self._waiting.size
        return size.nbytes + _RUN_BYTES * size.runs > max(self._slack, _Size().plus(self._ordered).nbytes)

    def summed(self) -> "ScoreCounts":
        return self if self._waiting is None else ScoreCounts(_ordered(self.runs), None, self._slack)

    def ordered(self) -> Run:
        return self.summed()._ordered  # noqa: SLF001

    def mapped(self, maps: Sequence[Array | None]) -> "ScoreCounts":
        if all(slots is None for slots in maps):
            return self
        return ScoreCounts.of(*(_mapped(run, maps) for run in self.runs))

    def scaled(self, factor: float, floor: float) -> "ScoreCounts":
        run = self.ordered()
        assert run.amounts is not None
        kept = run._replace(amounts=run.amounts * factor).where(run.amounts > floor)
        return ScoreCounts(kept)

    def without_rows_of(self, is_gone: Array) -> "ScoreCounts":
        """Less the scores that each of these classes gave its own rows."""
        run = self.ordered()
        labels = np.where(run.series[SIDE] == POSITIVE, run.series[LABEL], run.series[MIRROR])
        is_own = (run.series[SIDE] == POSITIVE) | (run.series[MIRROR] != run.series[LABEL])
        return ScoreCounts(run.where(np.repeat(~(is_own & is_gone[labels]), run.sizes)))


def _pushed(waiting: _Waiting | None, runs: Sequence[Run]) -> _Waiting | None:
    for run in runs:
        if len(run.values):
            waiting = _Waiting(run, waiting, (_Size() if waiting is None else waiting.size).plus(run))
    return waiting


def _mapped(run: Run, maps: Sequence[Array | None]) -> Run:
    if not len(run.values):
        return run
    series = run.series.copy()
    for axis, slots in enumerate(maps):
        if slots is not None:
            series[axis] = slots[series[axis]]
    run = run._replace(series=series)
    return run if series.min() >= 0 else run.where(np.repeat((series >= 0).all(axis=0), run.sizes))


def _ordered(runs: Sequence[Run]) -> Run:
    series = list(_by_series(runs))

    def sort_some(first: int, last: int, _: object) -> list[Scores]:
        return [distinct(parts) for _, parts in series[first:last]]

    scores = sum(len(run.values) for run in runs)
    if not scores:
        return _EMPTY
    series_per_thread = max(1, len(series) * _SCORES_PER_THREAD // scores)
    joined = [each for part in in_parts(sort_some, 0, len(series), series_per_thread) for each in part]
    sizes = np.array([len(each.values) for each in joined])
    coords = np.array([own for own, _ in series]).T
    return Run(coords[:, sizes > 0], sizes[sizes > 0], *_concatenated(joined))


def _by_series(runs: Sequence[Run]) -> Iterator[tuple[Array, list[Scores]]]:
    """Each series in order, with its part of every run that has it."""
    series = np.hstack([run.series for run in runs])
    owners = np.repeat(np.arange(len(runs)), [len(run.sizes) for run in runs])
    sizes = np.concatenate([run.sizes for run in runs])
    stops = np.concatenate([np.cumsum(run.sizes) for run in runs])
    order = np.lexsort(series[::-1])
    firsts = np.flatnonzero(np.diff(series[:, order]).any(axis=0)) + 1
    places = np.stack([owners, stops - sizes, stops], axis=1)
    for own in np.split(order, firsts) if len(order) else ():
        yield series[:, own[0]], [runs[owner].part(start, stop) for owner, start, stop in places[own].tolist()]


def _concatenated(parts: Sequence[Scores]) -> Scores:
    if len(parts) == 1:
        return parts[0]
    amounts = np.concatenate([part.amounts for part in parts]) if parts[0].amounts is not None else None
    return Scores(np.concatenate([part.values for part in parts]), amounts)


def distinct(parts: Sequence[Scores]) -> Scores:
    """Each value once and in order, with the sum of its amounts."""
    counted = [part for part in parts if part.amounts is not None]
    single = [part.values for part in parts if part.amounts is None]
    if single:  # sorting values alone is several times as quick as sorting them with amounts
        values = np.concatenate(single)
        values.sort()
        counted.append(_collapsed(values, None))
        if len(counted) == 1:
            return counted[0]
    values, amounts = _concatenated(counted)
    assert amounts is not None
    order = np.argsort(values, kind="stable")  # which merges parts that are sorted already
    return _collapsed(values[order], amounts[order])


def _collapsed(values: Array, amounts: Array | None) -> Scores:
    """Of sorted values, a block at a time, whose temporaries stay in the processor's cache."""
    cuts = [0, *np.unique(np.searchsorted(values, values[_BLOCK::_BLOCK])).tolist(), len(values)]
    blocks = [slice(start, stop) for start, stop in pairwise(cuts) if start < stop]
    parts = [_collapsed_block(values[block], None if amounts is None else amounts[block]) for block in blocks]
    return _concatenated(parts) if parts else Scores(_EMPTY.values, _EMPTY.amounts)


def _collapsed_block(values: Array, amounts: Array | None) -> Scores:
    """Whole amounts take their narrowest type, since most are 1."""
    is_first = np.ones(len(values) + 1, bool)
    np.not_equal(values[1:], values[:-1], out=is_first[1:-1])
    bounds = np.flatnonzero(is_first)
    starts = bounds[:-1]
    if amounts is None:
        sums = np.diff(bounds)
    elif amounts.dtype.kind == "f":
        return Scores(values.take(starts), np.add.reduceat(amounts, starts))
    else:
        sums = np.diff(np.cumsum(amounts, dtype=np.int64)[bounds[1:] - 1], prepend=0)
    narrowest = np.min_scalar_type(sums.max())
    return Scores(values.take(starts), sums.astype(narrowest if narrowest.itemsize < 8 else np.int64))
