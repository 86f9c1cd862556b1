"""Cutting a batch into the parts that fall into each step of a window."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from classtally._inputs.arrays import Array
from classtally._inputs.batch import Batch

# The step, or None for rows that are too old to be kept and are only checked; a batch; and the rows of it.
Part = tuple[int | None, Batch, int, int]


class Rows(NamedTuple):
    """How many rows each entry of a batch adds to `n`, and to the rows that are ignored or weightless."""

    counted: Array
    ignored: Array | None

    @property
    def met(self) -> Array:
        return self.counted if self.ignored is None else self.counted + self.ignored


def split_by_rows(batch: Batch, rows: Rows | None, first: int, size: int, oldest: int) -> Iterator[Part]:
    """Steps of `size` rows, for a batch that starts at the position `first`. Without `rows`, every entry is one."""
    ends = None if rows is None else first + np.cumsum(rows.counted)
    starts = None if rows is None else ends - rows.counted
    last, start = first + batch.size if ends is None else int(ends[-1]), 0
    for step in range(max(first // size, oldest - 1), last // size + 1):
        low, high = first if step < oldest else step * size, (step + 1) * size
        part, begin, stop = batch, start, min(high - first, batch.size)
        if ends is not None and starts is not None and rows is not None:
            # An entry that isn't counted belongs with the next that is.
            start = stop = int(np.searchsorted(starts, high))
            if batch.options.counts is not None:  # an entry that stands for several rows may straddle an edge
                begin -= begin > 0 and bool(rows.counted[begin - 1]) and int(ends[begin - 1]) > low
                shares = ends[begin:stop].clip(low, high) - starts[begin:stop].clip(low, high)
                shares += 0 if rows.ignored is None else rows.ignored[begin:stop]
                counts = np.zeros(batch.size, np.int64)
                counts[begin:stop] = shares
                part = batch.with_options(counts=counts)
        start = stop
        if begin < stop:
            yield None if step < oldest else step, part, begin, stop


def split_by_step(batch: Batch, rows: Rows, steps: Array, oldest: float) -> Iterator[Part]:
    """For a batch whose rows each have a step of their own."""
    met = np.flatnonzero(rows.met > 0)
    steps = np.maximum(steps[met], oldest - 1).astype(np.int64)
    order = np.argsort(steps, kind="stable")
    found, firsts = np.unique(steps[order], return_index=True)
    for step, own in zip(found.tolist(), np.split(met[order], firsts[1:]), strict=False):
        mask = np.zeros(batch.size, bool)
        mask[own] = True
        yield None if step < oldest else step, batch.with_options(mask=mask), int(own[0]), int(own[-1]) + 1
