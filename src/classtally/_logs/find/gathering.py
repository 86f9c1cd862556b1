"""The counted rows of a log and of its baseline: as codes while they are read, and then as bins.

A column's bins depend on all its rows, so the codes wait in a temporary file. Every later pass reads that, which is
much quicker than the logs, and holds the same rows even if those grow meanwhile.
"""

import threading
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from classtally._analysis.search.outcomes import Outcome
from classtally._analysis.search.rows import Block, Rows, table_bytes
from classtally._analysis.search.spool import Spool, Spooled
from classtally._inputs.arrays import Array
from classtally._kernels.records import BUCKET_BITS
from classtally._kernels.threads import in_parts
from classtally._logs.find.binning import Binning, least_bins
from classtally._logs.find.cells import some_rows
from classtally._logs.find.column import Cells, Column
from classtally._logs.find.outcomes import outcomes_in_blocks
from classtally._logs.options.wanted import Wanted
from classtally._logs.readers.reading import CountedRows
from classtally._support.errors import InputError, quote_some

_OUTCOME_BYTES = 600  # what the Python objects of one take
_LISTED = 40  # columns in a message


def raw(column: str) -> Wanted:
    """It is found as a column to slice by is, so older files may lack it, and a folder may stand for it."""
    return Wanted("by", column, is_raw=True)


class _SpooledBlock(NamedTuple):
    cells: dict[str, list[Spooled | None]]  # by column
    outcomes: Spooled
    counts: Spooled | None
    weights: Spooled | None
    buckets: Spooled | None


class Gathered:
    """Any thread may call `take`."""

    def __init__(self, columns: Sequence[Column], spool: Spool, fields: int, max_bytes: int) -> None:
        """`fields` is how many sums a cell of the search's tables will hold."""
        self.columns = columns
        self.outcomes: dict[tuple[Outcome, bool], int] = {}  # with whether it is current, to its code
        self._spool = spool
        self._fields = fields
        self._max_bytes = max_bytes
        self._blocks: list[_SpooledBlock] = []
        self._lock = threading.Lock()

    def take(self, counted: CountedRows, is_current: bool) -> None:
        batch = counted.batch
        has_clusters = any(wanted.role == "cluster" for wanted in counted.columns)
        buckets = batch.group_columns[-1] if has_clusters else None
        for rows, (codes, own_outcomes) in outcomes_in_blocks(counted):
            numbers = self._numbered(own_outcomes or (), is_current)
            outcomes = np.array(numbers, np.min_scalar_type(max(numbers))).take(codes)
            counts, weights, own_buckets = (
                None if each is None else each[rows] for each in (batch.options.counts, batch.options.weights, buckets)
            )
            cells = {}
            for column in self.columns:
                own = column.encode(some_rows(counted.columns[raw(column.name)], rows), len(codes), counts)
                cells[column.name] = list(map(self._put, own))
            others = map(self._put, (counts, weights, own_buckets))
            self._blocks.append(_SpooledBlock(cells, self._spool.put(outcomes), *others))
            self._require_room({column.name: least_bins(column) for column in self.columns})

    def _numbered(self, outcomes: Sequence[Outcome], is_current: bool) -> list[int]:
        with self._lock:
            known = self.outcomes
            numbers = [known.setdefault((outcome, is_current), len(known)) for outcome in outcomes]
        if len(known) * _OUTCOME_BYTES > self._max_bytes:
            raise InputError(
                f"The rows pair truths with predictions in more than {self._max_bytes // _OUTCOME_BYTES:,} ways, which "
                "is too many for --max-bytes. Check that the labels hold no ids or free text, or raise --max-bytes."
            )
        return numbers

    def _put(self, array: Array | None) -> Spooled | None:
        return None if array is None else self._spool.put(array)

    def _get(self, place: Spooled | None) -> Array | None:
        return None if place is None else self._spool.get(place)

    def _require_room(self, sizes: dict[str, int]) -> None:
        needed = table_bytes(list(sizes.values()), self._fields)
        if needed <= self._max_bytes:
            return
        kept = sorted(sizes, key=lambda name: (sizes[name], name))
        dropped = []
        while table_bytes([sizes[name] for name in kept], self._fields) > self._max_bytes:
            dropped.append(kept.pop())
        remedy = f"Drop {quote_some(dropped, _LISTED)}, which have the most values, by naming the others with --by"
        if len(dropped) > _LISTED and any(sizes[name] for name in kept):
            fitting = [name for name in kept if sizes[name]]
            remedy += f". Those with the fewest, {quote_some(fitting, len(fitting))}, may fit"
        raise InputError(
            f"The tables of {sum(map(bool, sizes.values())):,} columns and their pairs need {needed:,} bytes or more, "
            f"and --max-bytes is {self._max_bytes:,}. {remedy}. Or raise --max-bytes."
        )

    def binned(self, binnings: Sequence[Binning], kinds: Array, spool: Spool) -> Rows:
        """`kinds` has the kind of each outcome's code. Under --cluster, a last column has each row's bucket."""
        self._require_room({each.name: each.axis.size for each in binnings})
        rows = Rows([*(each.axis.size for each in binnings), 2**BUCKET_BITS], spool, self._max_bytes)

        def work(start: int, stop: int, abandoned: threading.Event) -> None:
            for block in self._blocks[start:stop]:
                if abandoned.is_set():
                    return
                bins = [each.bins(Cells._make(map(self._get, block.cells[each.name]))) for each in binnings]
                if block.buckets is not None:
                    bins.append(self._spool.get(block.buckets))
                counts = self._get(block.counts)
                weights = self._get(block.weights)
                if weights is not None and counts is not None:
                    weights = weights * counts
                own_kinds = kinds.take(self._spool.get(block.outcomes))
                rows.add(Block(np.array(bins, np.uint8).reshape(-1, len(own_kinds)), own_kinds, counts, weights))

        in_parts(work, 0, len(self._blocks), 1)
        rows.flush()
        return rows
