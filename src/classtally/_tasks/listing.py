"""What the tables that kernels don't fill need to know of a chunk's rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from classtally._inputs.arrays import Array, flat, widened
from classtally._inputs.batch import Batch
from classtally._state.axis import Keys
from classtally._state.sparse import Table
from classtally._state.tally import UNGROUPED, Tally
from classtally._support.labels import GroupKey
from classtally._tasks import validation


class CountedRows(NamedTuple):
    """Those of some rows that count, with an entry for each."""

    places: Array | slice  # among those rows
    amounts: Array | None  # None for 1 each
    groups: Array | None  # their slots among `keys`
    keys: Sequence[GroupKey]
    group_names: tuple[str, ...]

    def tally(self, labels: Keys, tables: dict[str, Table]) -> Tally:
        is_weighted = self.amounts is not None and self.amounts.dtype.kind == "f"
        return Tally(labels, tables, self.keys, self.group_names, is_weighted)


def counted_rows(chunk: Batch, rows: range, ignored: Array | None) -> CountedRows | None:
    """None if no row counts."""
    times = validation.multiplicity(chunk, rows.start, rows.stop)
    is_counted = None if times is None else times > 0
    if ignored is not None:
        is_counted = ~ignored if is_counted is None else is_counted & ~ignored
    if is_counted is not None and not is_counted.any():
        return None
    places = slice(None) if is_counted is None else np.flatnonzero(is_counted)

    options = chunk.options
    amounts = None if options.counts is None or times is None else times[places]
    if options.weights is not None:
        weights = widened(flat(options.weights, rows.start, rows.stop))[places].astype(np.float64)
        amounts = weights if amounts is None else weights * amounts
    if options.groups is None:
        return CountedRows(places, amounts, None, UNGROUPED, ())
    codes, keys = validation.group_keys(chunk, rows, rows.stop, np.arange(len(rows))[places])
    slots = {key: slot for slot, key in enumerate(dict.fromkeys([*UNGROUPED, *keys]))}
    groups = np.array([slots[key] for key in keys])[codes]
    return CountedRows(places, amounts, groups, list(slots), chunk.group_names)
