"""Counting a batch in the parts that fall into each step of a window."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from classtally._counting.batch import Batch, stretches
from classtally._inputs.coded import Array
from classtally._inputs.rows import both
from classtally._state.tally import Tally


def split_by_rows(batch: Batch, positions: range, step_rows: int, oldest: int) -> Iterator[tuple[int, Tally]]:
    """Steps from `oldest` on, for a batch whose counted rows take these positions in the stream."""
    first = positions.start
    for start, stop in stretches(0, batch.rows.size):
        counts = batch.multiplicity(start, stop)
        ends = first + np.cumsum(counts)
        for step in range(max(first // step_rows, oldest), -(-int(ends[-1]) // step_rows)):
            low, high = step * step_rows, min((step + 1) * step_rows, positions.stop)
            begin, end = int(np.searchsorted(ends, low, "right")), int(np.searchsorted(ends, high)) + 1
            part = batch
            if batch.rows.counts is not None:  # an entry that stands for several rows may straddle an edge
                shares = np.zeros(batch.rows.size, np.int64)
                shares[start:stop] = ends.clip(low, high) - (ends - counts).clip(low, high)
                part = batch.with_rows(replace(batch.rows, counts=shares))
            yield step, part.count(start + begin, min(start + end, stop))
        first = int(ends[-1])


def split_by_step(batch: Batch, row_steps: Array, wanted: Array) -> Iterator[tuple[int, Tally]]:
    """The `wanted` steps, for a batch whose rows each have a step of their own."""
    for step in wanted.tolist():
        yield step, batch.with_rows(replace(batch.rows, mask=both(batch.rows.mask, row_steps == step))).count()
