"""Counting large integer arrays where they lie, in one pass and with no temporaries.

The span of the labels is guessed from the first rows. If a later row lies outside it, the kernel stops
there, and counting goes on with a wider span.
"""

from collections.abc import Generator

import numpy as np

from classtally._counting.codes import Counted, Span, affordable, affordable_pairs, count_codes, occupied
from classtally._inputs.coded import Array, Column, span
from classtally._inputs.rows import Rows
from classtally._labels import INT64_MAX, INT64_MIN
from classtally._state.layout import IGNORED, ROWS, TP
from classtally._state.settings import Settings
from classtally._state.sparse import Table
from classtally._state.tally import UNGROUPED, Tally

MIN_ROWS = 2**15
_SAMPLE = 4096
_MAX_ROWS = 2**31  # scratch counters have 32 bits


def bulk_tallies(
    settings: Settings, true: Column, pred: Column, rows: Rows, start: int, stop: int
) -> Generator[Tally, None, int]:
    """Yield tallies from `start` on, and return the row from which the general route must take over."""
    if stop - start < MIN_ROWS or not _is_plain(settings, true, pred, rows):
        return start
    assert true.integers is not None
    assert pred.integers is not None
    ignore = settings.ignore if isinstance(settings.ignore, int) else None
    groups = next((column.integers for column in rows.groups.values()), None)
    labels, group_span = None, None
    while start < stop:
        part = slice(start, min(stop, start + _MAX_ROWS))
        t, p = true.integers[part], pred.integers[part]
        sample = np.concatenate([t[:_SAMPLE], p[:_SAMPLE]])
        spans = (
            _widened(labels, sample if ignore is None else sample[sample != ignore]),
            Span(0, 1) if groups is None else _widened(group_span, groups[part][:_SAMPLE]),
        )
        if spans == (labels, group_span):
            return start  # the kernel stopped at a weight
        labels, group_span = spans
        side = labels.width + 1
        fits = affordable(group_span.width * side * 3, len(t))
        fits &= not settings.confusion or affordable_pairs(group_span.width * side * side, len(t))
        if not fits or any(low + width > INT64_MAX for low, width in spans):
            return start
        counted = count_codes(
            t,
            p,
            labels,
            ignore=ignore,
            groups=None if groups is None else groups[part],
            group_span=group_span,
            weights=None if rows.weights is None else rows.weights[part],
            want_pairs=settings.confusion,
        )
        if counted.rows:
            tally = _tally(settings, rows, counted, labels, None if groups is None else group_span)
            if settings.axis is not None and (settings.axis.locate(tally.labels) < 0).any():
                return start  # the general route says which row it is
            yield tally
        start += counted.rows
    return stop


def _is_plain(settings: Settings, true: Column, pred: Column, rows: Rows) -> bool:
    if true.integers is None or pred.integers is None or true.integers.dtype != pred.integers.dtype:
        return False
    if rows.mask is not None or rows.counts is not None:
        return False
    if isinstance(settings.ignore, int) and not INT64_MIN <= settings.ignore <= INT64_MAX:
        return False
    if rows.weights is not None:
        # With groups or `ignore`, the number of rows can't be read off weighted cells.
        readable = rows.weights.dtype in (np.float32, np.float64) and rows.weights.flags.c_contiguous
        return readable and rows.weights.flags.aligned and not rows.groups and settings.ignore is None
    return len(rows.groups) <= 1 and all(column.integers is not None for column in rows.groups.values())


def _widened(known: Span | None, sample: Array) -> Span:
    """A span that holds the known one and the sample, with room to spare so that it is seldom outgrown."""
    low, width = span(sample)
    if known is not None:
        if known.low <= low and low + width <= known.low + known.width:
            return known
        low, width = span(np.array([low, low + width - 1, known.low, known.low + known.width - 1]))
        width = max(width, known.width + known.width // 4)
    if 0 < low <= width + 16:
        low, width = 0, low + width
    return Span(low, max(2, width if width < 8 else width + width // 16))


def _tally(settings: Settings, rows: Rows, counted: Counted, labels: Span, groups: Span | None) -> Tally:
    classes, pairs = counted.classes, counted.pairs
    totals = np.zeros((len(classes), 4), np.int64)
    ignored = int(classes[:, -1, TP].sum())
    classes[:, -1, TP] = 0
    totals[:, ROWS] = counted.rows - ignored if groups is None else classes[..., ::2].sum(axis=(1, 2))

    seen = np.flatnonzero(occupied(classes))
    keys = seen + labels.low
    if isinstance(settings.ignore, int) and len(seen) and seen[-1] == labels.width:
        keys[-1] = settings.ignore
    tables = {"totals": totals, "classes": classes.take(seen, axis=1)}
    if settings.confusion and pairs is not None:
        pairs[:, -1, -1] = 0
        tables["pairs"] = pairs.take(seen, axis=1).take(seen, axis=2)

    group_keys = list(UNGROUPED)
    if groups is not None:
        used = np.flatnonzero(totals[:, ROWS])
        group_keys += [(key,) for key in (used + groups.low).tolist()]
        tables = {name: np.concatenate([np.zeros_like(table[:1]), table[used]]) for name, table in tables.items()}
    tables["totals"][0, IGNORED] = ignored
    result: dict[str, Table] = dict(tables)
    return Tally(keys, result, group_keys, tuple(rows.groups), weighted=rows.weights is not None)
