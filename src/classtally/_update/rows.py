"""How many rows each entry of a batch stands for. Streams age by rows, so they need that before they count."""

from typing import NamedTuple

import numpy as np

from classtally._inputs.arrays import Array, widened
from classtally._inputs.batch import Batch
from classtally._state.settings import Settings
from classtally._tasks.validation import multiplicity
from classtally._update.chunks import chunks

_MOST_REPEATS = np.int64(2**52)  # typed, since NumPy 2.0 refuses a Python bound beyond the array's type


class RowCounts(NamedTuple):
    counted: Array  # what each entry adds to `n`
    dropped: Array | None  # and to the rows that are ignored or weightless, if any can be

    @property
    def met(self) -> Array:
        return self.counted if self.dropped is None else self.counted + self.dropped


def row_counts(settings: Settings, batch: Batch) -> RowCounts:
    times = multiplicity(batch, 0, batch.size)
    times = np.ones(batch.size, np.int64) if times is None else times.astype(np.int64, copy=False)
    found = (settings.task.ignored_rows(settings, batch, *rows) for rows in chunks(settings, batch, 0, batch.size))
    flags = [each for each in found if each is not None]
    weightless = _weightless_rows(batch)
    if not flags:
        return RowCounts(times, weightless)
    ignored = times * np.concatenate(flags)
    return RowCounts(times - ignored, ignored if weightless is None else ignored + weightless)


def _weightless_rows(batch: Batch) -> Array | None:
    options = batch.options
    if options.weights is None:
        return None
    is_weightless = widened(options.weights).reshape(-1) == 0
    if not is_weightless.any():
        return None
    if options.mask is not None:
        is_weightless &= widened(options.mask).reshape(-1) == 1
    if options.counts is None:
        return is_weightless.astype(np.int64)
    repeats = np.nan_to_num(widened(options.counts).reshape(-1)).clip(0, _MOST_REPEATS)  # unchecked, as they weigh 0
    return is_weightless * repeats.astype(np.int64)
