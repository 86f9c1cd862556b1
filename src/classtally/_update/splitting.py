"""Cutting a batch into the parts that fall into each step of a window."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from classtally._inputs.arrays import Array
from classtally._inputs.batch import Batch
from classtally._update.rows import RowCounts


class StepRows(NamedTuple):
    step: int | None  # None for rows that are too old to be kept, and are only checked
    batch: Batch
    start: int
    stop: int


def split_evenly(batch: Batch, first: int, size: int, oldest: int) -> Iterator[StepRows]:
    """Steps of `size` rows, for a batch of one row an entry that starts at the position `first`."""
    start = 0
    for step in range(max(first // size, oldest - 1), (first + batch.size) // size + 1):
        stop = min((step + 1) * size - first, batch.size)
        if start < stop:
            yield StepRows(None if step < oldest else step, batch, start, stop)
        start = stop


def split_by_rows(batch: Batch, rows: RowCounts, first: int, size: int, oldest: int) -> Iterator[StepRows]:
    """As `split_evenly`, for entries of any number of rows. One that isn't counted goes with the next that is."""
    ends = first + np.cumsum(rows.counted)
    starts = ends - rows.counted
    stop = 0
    for step in range(max(first // size, oldest - 1), int(ends[-1]) // size + 1):
        low = first if step < oldest else step * size
        high = (step + 1) * size
        start = stop
        stop = int(np.searchsorted(starts, high))
        part = batch
        if batch.options.counts is not None:
            if start > 0 and rows.counted[start - 1] and int(ends[start - 1]) > low:  # it straddles the edge
                start -= 1
            own = slice(start, stop)
            counts = np.zeros(batch.size, np.int64)
            counts[own] = ends[own].clip(low, high) - starts[own].clip(low, high)
            if rows.dropped is not None:
                counts[own] += rows.dropped[own]
            part = batch.with_options(counts=counts)
        if start < stop:
            yield StepRows(None if step < oldest else step, part, start, stop)


def split_by_step(batch: Batch, rows: RowCounts, steps: Array, oldest: float) -> Iterator[StepRows]:
    """For a batch whose rows each have a step of their own. If those are not in order, the rows are sorted."""
    met = np.flatnonzero(rows.met > 0)
    steps = np.maximum(steps[met], oldest - 1).astype(np.int64)
    order = np.argsort(steps, kind="stable")
    found, firsts = np.unique(steps[order], return_index=True)
    if (np.diff(steps) < 0).any():
        batch = batch.take(met[order])
        met = np.arange(batch.size)
    for step, own in zip(found.tolist(), np.split(met, firsts[1:]), strict=False):
        yield StepRows(None if step < oldest else step, batch, int(own[0]), int(own[-1]) + 1)
