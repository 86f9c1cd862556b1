"""From the exact scores of `bins="exact"` to histograms, in which only equal scores share a bin."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from classtally._kernels.threads import in_parts
from classtally._metrics.tables import ResultTables
from classtally._state.scores import GROUP, LOG_ODDS, NEGATIVE, POSITIVE, PROBABILITY, Run, Scores, distinct
from classtally._state.sparse import Array

# A further scale, for the first of two classes: -p ranks as 1 - p does, without rounding small values into ties.
_COMPLEMENT = 2
_BLOCK = 2**14
_BLOCKS_PER_THREAD = 32
_PAST_ROUNDING = 1 + 2.0**-46
_NO_SCORES = Scores(np.zeros(0, np.float32), np.zeros(0, np.uint8))


class _Part(NamedTuple):
    """One series, as one class sees it."""

    group: int
    side: int
    scale: int
    is_mirrored: bool
    scores: Scores


class _Series:
    """The parts of a table, by the groups that they are in."""

    def __init__(self, tables: ResultTables, name: str) -> None:
        self._run: Run = tables.snapshot.scores(name)
        self._stops = np.cumsum(self._run.sizes)
        self._firsts = np.searchsorted(self._run.series[GROUP], np.arange(len(tables.snapshot.groups) + 1))

    def by_class(self, groups: Sequence[int]) -> defaultdict[int, list[_Part]]:
        parts = defaultdict[int, list[_Part]](list)
        for own in groups:
            for place in range(self._firsts[own], self._firsts[own + 1]):
                group, label, mirror, scale, side = self._run.series[:, place].tolist()
                scores = self._run.part(self._stops[place] - self._run.sizes[place], self._stops[place])
                parts[label].append(_Part(group, side, scale, False, scores))
                if mirror != label:
                    parts[mirror].append(_Part(group, POSITIVE - side, scale, True, scores))
        return parts


def _common_scale(parts: Sequence[_Part]) -> int:
    if any(part.scale == LOG_ODDS for part in parts):
        return LOG_ODDS
    return _COMPLEMENT if all(part.is_mirrored for part in parts) else PROBABILITY


def _on_scale(part: _Part, scale: int) -> Scores:
    """In rising order. Where the scale is another than the part's, values may repeat."""
    values, amounts = part.scores
    assert amounts is not None
    if part.scale == PROBABILITY and scale == LOG_ODDS:
        values = values.astype(np.float64)
        with np.errstate(divide="ignore"):
            values = np.log(values / (1 - values))
    if not part.is_mirrored:
        return Scores(values, amounts)
    opposite = 1 - values.astype(np.float64) if scale == PROBABILITY else -values
    return Scores(opposite[::-1], amounts[::-1])


def _side(parts: Sequence[_Part], side: int, scale: int) -> Scores:
    """Each value once, in order."""
    own = [part for part in parts if part.side == side]
    if len(own) == 1 and own[0].scale == scale and not own[0].is_mirrored:
        return own[0].scores
    return distinct([_on_scale(part, scale) for part in own]) if own else _NO_SCORES


def _probabilities(values: Array, scale: int) -> Array:
    values = values.astype(np.float64)
    if scale == LOG_ODDS:
        with np.errstate(over="ignore"):
            return 1 / (1 + np.exp(-values))
    return 1 + values if scale == _COMPLEMENT else values


def _of_area(parts: Sequence[_Part]) -> Array:
    """Bin × side. Each positive score has a bin, and the negative ones between two of those share one.

    No area depends on the order within such a run, and with rare positives few bins are left.
    """
    scale = _common_scale(parts)
    negative = _side(parts, NEGATIVE, scale)
    positive = _side(parts, POSITIVE, scale)
    bins = np.zeros((2, 2 * len(positive.values) + 1))
    bins[POSITIVE, 1::2] = positive.amounts
    blocks = [slice(start, start + _BLOCK) for start in range(0, len(negative.values), _BLOCK)]

    def bin_some(first: int, last: int, _: object) -> list[tuple[int, Array]]:
        return [_bin_block(negative, block, positive) for block in blocks[first:last]]

    for part in in_parts(bin_some, 0, len(blocks), _BLOCKS_PER_THREAD):
        for first, sums in part:
            bins[NEGATIVE, first : first + len(sums)] += sums
    return bins.T


def _bin_block(negative: Scores, block: slice, positive: Scores) -> tuple[int, Array]:
    """The first bin of some negatives, and the sums from there. They meet few positives, which stay in the cache."""
    assert negative.amounts is not None
    values = negative.values[block]
    first, last = np.searchsorted(positive.values, values[[0, -1]]).tolist()
    return 2 * first, np.bincount(_bins_of(values, positive.values[first : last + 1]), negative.amounts[block])


def _bins_of(values: Array, positives: Array) -> Array:
    """The bins in `_of_area` of sorted values. Going up, the bin rises by one at each positive, and by one past it."""
    reaching = np.searchsorted(values, positives, "left")
    is_tied = values.take(reaching, mode="clip") == positives
    passing = reaching.copy()
    passing[is_tied] = np.searchsorted(values, positives[is_tied], "right")
    rises = np.bincount(np.concatenate([reaching, passing]), minlength=len(values) + 1)
    return rises[:-1].cumsum()


def _without_each(parts: Sequence[_Part], entries: Sequence[Sequence[int]]) -> Iterator[Array]:
    """`_of_area` without each entry's groups in turn. The scores are ranked once."""
    scale = _common_scale(parts)
    positives = _side(parts, POSITIVE, scale).values
    total = _of_area(parts)
    by_group = defaultdict[int, list[_Part]](list)
    for part in parts:
        by_group[part.group].append(part)
    for groups in entries:
        rest = total.copy(order="K")
        for part in (part for group in groups for part in by_group[group]):
            values, amounts = _on_scale(part, scale)
            np.subtract.at(rest[:, part.side], _bins_of(values, positives), amounts)  # type: ignore[arg-type]
        yield np.where(rest > 1e-14 * total, rest, 0.0)  # what subtracting weights can leave behind


def areas(tables: ResultTables, area: Callable[[Array], Any], pools: Sequence[Sequence[int]]) -> tuple[Array, Array]:
    """The area of each pool of classes against the rest, and its positives. Pools lie on the last axis."""
    series = _Series(tables, "scores")
    entries = tables.groups_of_entries()
    values = np.empty((len(entries), len(pools)))
    positives = np.empty(values.shape)

    def measure(entry: int, pool: int, histogram: Array) -> None:
        values[entry, pool] = area(histogram)
        positives[entry, pool] = histogram[:, POSITIVE].sum()

    def pooled(by_class: defaultdict[int, list[_Part]]) -> Iterator[tuple[int, list[_Part]]]:
        return enumerate([part for place in places for part in by_class[place]] for places in pools)

    if tables.leaves_out:
        for pool, parts in pooled(series.by_class([group for groups in entries for group in groups])):
            for entry, histogram in enumerate(_without_each(parts, entries)):
                measure(entry, pool, histogram)
    else:
        for entry, groups in enumerate(entries):
            for pool, parts in pooled(series.by_class(groups)):
                measure(entry, pool, _of_area(parts))
    return (values, positives) if tables.is_stack else (values[0], positives[0])


class Bins(NamedTuple):
    histogram: Array  # bin × side
    edges: Array  # the probability at which each bin ends
    log_odds: Array | None = None  # each bin's, where those are what is ranked


def bins_of_class(tables: ResultTables, place: int) -> Bins:
    """With a bin for each of its distinct scores."""
    (groups,) = tables.groups_of_entries()
    parts = _Series(tables, "scores").by_class(groups)[place]
    scale = _common_scale(parts)
    sides = [_side(parts, side, scale) for side in (NEGATIVE, POSITIVE)]
    values = np.union1d(sides[0].values, sides[1].values)
    histogram = np.zeros((len(values), 2), np.float64 if tables.weighted else np.int64)
    for side, own in enumerate(sides):
        assert own.amounts is not None
        histogram[np.searchsorted(values, own.values), side] = own.amounts
    edges = _probabilities(values, scale)
    if scale != LOG_ODDS:
        return Bins(histogram, edges)
    # As a threshold, an edge is turned into a logit again, which must not fall below the score that it stands for.
    return Bins(histogram, np.minimum(1, edges * _PAST_ROUNDING), values)


def binned(tables: ResultTables, name: str, places: Sequence[int] | None, edges: Array) -> tuple[Array, Array]:
    """The pooled scores of some classes, or of all, as fixed bins would hold them: counts, and their sums."""
    series = _Series(tables, name)
    entries = tables.groups_of_entries()
    counts = np.zeros((len(entries), len(edges), 2))
    sums = np.zeros((len(entries), len(edges)))
    for entry, groups in enumerate(entries):
        by_class = series.by_class(groups)
        for part in (part for place in (list(by_class) if places is None else places) for part in by_class[place]):
            values, amounts = _on_scale(part, part.scale)
            chances = _probabilities(values, part.scale)
            bins = np.searchsorted(edges, chances)
            counts[entry, :, part.side] += np.bincount(bins, amounts, len(edges))
            sums[entry] += np.bincount(bins, chances * amounts, len(edges))
    return tables.of_entries(counts if tables.weighted else counts.astype(np.int64)), tables.of_entries(sums)
