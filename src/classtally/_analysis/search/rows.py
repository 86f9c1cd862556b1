"""The binned rows, and the passes over them.

A row is a bin in each column, and a kind: a small integer for all else that the search knows of it. Whatever is summed
is looked up by the kind, so the tables are as small for a thousand classes as for two.
"""

import itertools
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from classtally import _kernels
from classtally._analysis.search.slices import Slice
from classtally._analysis.search.spool import Spool, Spooled
from classtally._kernels.threads import in_parts
from classtally._state.sparse import Array

BLOCK_ROWS = 2**17
LANES = 4  # the amounts that the kernel adds at once
_COPIES_BYTES = 2**27  # for the tables of further threads

Pair = tuple[int, int]


class Block(NamedTuple):
    bins: Array  # columns × rows
    kinds: Array
    counts: Array | None = None
    weights: Array | None = None  # with the counts in them


def table_bytes(sizes: Sequence[int], fields: int) -> int:
    """Of the tables of all columns and their pairs."""
    total = sum(sizes)
    return 8 * fields * (total + (total**2 - sum(size**2 for size in sizes)) // 2)


class Rows:
    def __init__(self, sizes: Sequence[int], spool: Spool, max_bytes: int) -> None:
        """`sizes` are the bins of each column."""
        self._sizes = sizes
        self._spool = spool
        self._max_bytes = max_bytes
        self._blocks: list[list[Spooled | None]] = []
        self._waiting: list[Block] = []  # small blocks are joined, since each costs every pass the same in Python
        self._has_weights = False
        self._lock = threading.Lock()

    def add(self, block: Block) -> None:
        """Any thread may call it. The last call is followed by `flush`."""
        with self._lock:
            self._has_weights = block.weights is not None
            self._waiting.append(block._replace(kinds=block.kinds.astype(np.int32, copy=False)))
            if sum(len(each.kinds) for each in self._waiting) >= BLOCK_ROWS // 2:
                self.flush()

    def flush(self) -> None:
        if self._waiting:
            fields = zip(*self._waiting, strict=True)
            joined = [None if parts[0] is None else np.concatenate(parts, axis=-1) for parts in fields]
            self._blocks.append([None if array is None else self._spool.put(array) for array in joined])
            self._waiting = []

    def _summed(self, shape: tuple[int, ...], add: Callable[[Block, Array], None]) -> Array:
        """One pass, in which each thread adds its blocks to an array of its own."""

        def work(start: int, stop: int, abandoned: threading.Event) -> Array:
            sums = _aligned_zeros(shape)
            for number in range(start, stop):
                if not abandoned.is_set():
                    add(self._block(number), sums)
            return sums

        nbytes = max(1, 8 * math.prod(shape))
        copies = max(1, min(self._max_bytes, nbytes + _COPIES_BYTES) // nbytes)
        total, *others = in_parts(work, 0, len(self._blocks), max(1, math.ceil(len(self._blocks) / copies)))
        for sums in others:
            total += sums
        return total

    def _block(self, number: int) -> Block:
        return Block._make(place and self._spool.get(place) for place in self._blocks[number])

    def pair_tables(self, amounts: Array, columns: int) -> dict[Pair, Array]:
        """For each two of the first columns, bins × bins × fields. A column with itself has bins × fields."""
        pairs = list(itertools.combinations(range(columns), 2)) or [(0, 0)]
        tables = dict(zip(pairs, self._tables([()], pairs, amounts)[0], strict=True))
        for column in range(1, columns):
            tables[column, column] = tables[0, column].sum(axis=0)
        if columns > 1:
            tables[0, 0] = tables[0, 1].sum(axis=1)
        return tables

    def column_tables(self, slices: Sequence[Slice], columns: Sequence[int], amounts: Array) -> list[list[Array]]:
        """For each slice and column, bins × fields of that slice's rows."""
        return self._tables(slices, [(column, column) for column in columns], amounts)

    def _tables(self, slices: Sequence[Slice], pairs: Sequence[Pair], amounts: Array) -> list[list[Array]]:
        """`amounts` is kinds × fields."""
        sizes = self._sizes
        shapes = [(sizes[first],) if first == second else (sizes[first], sizes[second]) for first, second in pairs]
        strides = [0 if first == second else sizes[second] for first, second in pairs]
        cell_counts = list(map(math.prod, shapes))
        layout = np.column_stack([pairs, strides, cell_counts]).astype(np.int32)
        groups = np.ascontiguousarray(amounts.reshape(len(amounts), -1, LANES).swapaxes(0, 1))

        def add(block: Block, sums: Array) -> None:
            kinds = block.kinds
            own = groups
            if block.counts is not None:  # each row becomes a kind of its own
                own = groups.take(kinds, axis=1) * block.counts[:, None]
                kinds = np.arange(len(kinds), dtype=np.int32)
            for rows, of_slice in zip(_rows_in(slices, block), sums, strict=True):
                for group, cells in zip(own, of_slice, strict=True):
                    _kernels.add_to_cells(block.bins, kinds, rows, group, layout, cells)

        sums = self._summed((len(slices), len(groups), sum(cell_counts), LANES), add)
        by_cell = sums.swapaxes(1, 2).reshape(len(slices), sum(cell_counts), -1)
        ends = np.cumsum(cell_counts)[:-1]
        return [
            [cells.reshape(*shape, -1) for cells, shape in zip(np.split(of_slice, ends), shapes, strict=True)]
            for of_slice in by_cell
        ]

    def by_kind(self, slices: Sequence[Slice], kinds: int) -> Array:
        """Slices × kinds: how many rows."""

        def add(block: Block, sums: Array) -> None:
            for rows, of_slice in zip(_rows_in(slices, block), sums, strict=True):
                counts = None if block.counts is None else block.counts.take(rows)
                of_slice += np.bincount(block.kinds.take(rows), counts, kinds)

        return self._summed((len(slices), kinds), add)

    def weights(self, sizes: Array) -> Array:
        """Of each kind, given its rows."""

        def add(block: Block, sums: Array) -> None:
            sums += np.bincount(block.kinds, block.weights, len(sizes))

        return self._summed(sizes.shape, add) if self._has_weights else sizes

    def split(self, conditions: Slice, new_kinds: Array) -> None:
        """Give each row `new_kinds[0, kind]`, or if it is in the slice `new_kinds[1, kind]`."""

        def work(start: int, stop: int, abandoned: threading.Event) -> None:
            for number in range(start, stop):
                if abandoned.is_set():
                    return
                block = self._block(number)
                (rows,) = _rows_in([conditions], block)
                kinds = new_kinds[0].take(block.kinds)
                kinds[rows] = new_kinds[1].take(block.kinds[rows])
                _, place, *_ = self._blocks[number]
                assert place is not None
                self._spool.overwrite(place, kinds)

        in_parts(work, 0, len(self._blocks), 1)


def _aligned_zeros(shape: tuple[int, ...]) -> Array:
    """So that no cell lies across two lines of the cache."""
    size = math.prod(shape)
    room = np.zeros(size + LANES)
    first = -room.ctypes.data // 8 % LANES
    return room[first : first + size].reshape(shape)


def _rows_in(slices: Sequence[Slice], block: Block) -> Iterator[Array]:
    """Slices that start with the same conditions share the work of those."""
    known: dict[Slice, Array] = {(): np.arange(len(block.kinds), dtype=np.int32)}
    kept = np.empty(len(block.kinds), np.int32)
    for conditions in slices:
        for place, (column, bins) in enumerate(conditions):
            if conditions[: place + 1] not in known:
                is_admitted = np.zeros(256, np.uint8)
                is_admitted[list(bins)] = 1
                size = _kernels.keep_rows(block.bins[column], is_admitted, known[conditions[:place]], kept)
                known[conditions[: place + 1]] = kept[:size].copy()
        yield known[conditions]
