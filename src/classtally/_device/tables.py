"""Tables on a device: those of one batch, and the sums that deferred batches are added to in place."""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from classtally._device import transfer
from classtally._device.transfer import Chunk, constant, to_device
from classtally._inputs.arrays import Array
from classtally._inputs.batch import Batch
from classtally._kernels.records import IGNORED, ROWS, WEIGHTLESS
from classtally._state.settings import Settings
from classtally._state.sparse import Cells
from classtally._state.tally import Tally

NO_ROW = 2**62
OUTCOMES = "outcomes"  # the table that every row adds to once

# A tensor's shape can't depend on its values, so rows that don't count go to spare cells after each table's own.
_IGNORED, _WEIGHTLESS, _MASKED = range(3)
_SPARE_CELLS = 3
_LARGEST_WEIGHT = 1e240  # no number of these carries a sum over into infinity
_LEADING_BITS = -(2**29)  # of a float64: its sign, its exponent and 24 binary digits
_ROWS_AN_UPDATE = 2**36  # an update's number and a row in it are kept as one integer
_MAX_SAMPLE_CELLS = 2**22


class Fetched(NamedTuple):
    """A device's tables, flat and in host memory."""

    totals: Array
    tables: dict[str, Array]
    samples: Cells | None  # each multilabel row's TP, FP and FN
    is_weighted: bool


class Layout(NamedTuple):
    """The tables that a batch is counted into, with their numbers of cells, and what makes a tally of them."""

    amounts: dict[str, int]  # integers, or floats under weights
    sums: dict[str, int]  # always floats
    is_weighted: bool
    finish: Callable[[Fetched], Tally]
    sample_shape: tuple[int, ...] | None = None

    @property
    def of_integers(self) -> dict[str, int]:
        return {OUTCOMES: self.amounts[OUTCOMES]} if self.is_weighted else self.amounts

    @property
    def of_floats(self) -> dict[str, int]:
        return self.amounts | self.sums if self.is_weighted else self.sums

    @property
    def cells(self) -> int:
        return _length(self.of_integers) + 2 * _length(self.of_floats)

    def tally(self, integers: Array, floats: Array, samples: Cells | None) -> Tally:
        tables = _parts(integers.astype(np.int64), self.of_integers)
        outcomes = tables[OUTCOMES]
        totals = np.zeros((1, 4), np.int64)
        totals[0, ROWS] = outcomes[:-_SPARE_CELLS].sum()
        totals[0, [IGNORED, WEIGHTLESS]] = outcomes[-_SPARE_CELLS:][[_IGNORED, _WEIGHTLESS]]
        if not totals[0, ROWS]:
            return Tally((), {"totals": totals})
        tables |= _parts(floats, self.of_floats)
        tables = {name: table[:-_SPARE_CELLS] for name, table in tables.items()}
        return self.finish(Fetched(totals, tables, samples, self.is_weighted))


def _length(sizes: dict[str, int]) -> int:
    return sum(sizes.values()) + _SPARE_CELLS * len(sizes)


def _parts(flat: Any, sizes: dict[str, int]) -> dict[str, Any]:
    """A view of each table along the last axis, with its spare cells."""
    parts = {}
    start = 0
    for name, size in sizes.items():
        parts[name] = flat[..., start : start + size + _SPARE_CELLS]
        start += size + _SPARE_CELLS
    return parts


def _zeros(layout: Layout, like: Any, integer_type: Any) -> tuple[Any, Any]:
    """All tables of integers in one tensor, and those of floats in another, so that they cost two launches."""
    integers = like.new_zeros(_length(layout.of_integers), dtype=integer_type)
    if not layout.of_floats:
        return integers, like.new_empty((2, 0), dtype=sys.modules["torch"].float32)
    return integers, like.new_zeros((2, _length(layout.of_floats)), dtype=sys.modules["torch"].float64)


def _in_two(values: Any) -> Any:
    """Leading digits above the rest. Those add up exactly in any order, and these are too small for errors to show."""
    torch = sys.modules["torch"]
    parts = values.new_empty((2, *values.shape))
    torch.bitwise_and(values.view(torch.int64), _LEADING_BITS, out=parts[0].view(torch.int64))
    torch.sub(values, parts[0], out=parts[1])
    return parts


def _add_in_two(table: Any, cells: Any, parts: Any) -> None:
    """`parts` may have one entry for a whole row of cells."""
    parts = parts.reshape(2, len(cells), -1).expand(2, len(cells), cells.numel() // len(cells))
    table.scatter_add_(1, cells.reshape(-1).expand(2, -1), parts.reshape(2, -1))


class BatchCounts:
    """One batch's tables. Call `begin` for each chunk, and then add its cells: one a row, or rows × columns."""

    def __init__(self, settings: Settings, batch: Batch, layout: Layout) -> None:
        torch = sys.modules["torch"]
        self.layout = layout
        self.first_bad: Any = None  # the first row with a bad value, or `NO_ROW`
        self.samples: list[tuple[Any, Any]] = []  # for each chunk, its rows' cells in that table, and their weights
        # Narrow integers are quicker to add to, and before torch 2.9 Apple's GPUs can't add wide ones by index.
        is_narrow = batch.size * max(1, batch.width) < 2**31
        self.integers, self.floats = _zeros(layout, batch.pred, torch.int32 if is_narrow else torch.int64)
        self._integer_tables = _parts(self.integers, layout.of_integers)
        self._float_tables = _parts(self.floats, layout.of_floats)
        self._one = constant(settings, "one", batch.pred, lambda: np.ones(1, np.int32)).to(self.integers.dtype)
        self._shape = batch.shape
        self._all_masks = to_device(batch.options.mask, batch.pred)
        self._all_weights = to_device(batch.options.weights, batch.pred)
        self._may_drop = bool(settings.ignore) or batch.may_drop_rows

    def begin(self, chunk: Chunk, outcomes: Any) -> None:
        """Count each row's cell in `OUTCOMES`. That is negative for a bad value, and beyond the table if ignored."""
        self._outcomes = outcomes
        self._is_dropped = None
        self._weights = None
        if self._may_drop:
            self._drop_rows(chunk)
        self._note_first_bad(chunk)
        outcomes.clamp_(min=0)  # wherever a bad row goes, its batch is thrown away
        self._integer_tables[OUTCOMES].index_add_(0, outcomes, self._one.expand(len(outcomes)))
        if self._weights is not None:
            self._weight_parts = _in_two(self._weights)
            _add_in_two(self._float_tables[OUTCOMES], outcomes, self._weight_parts)

    def _drop_rows(self, chunk: Chunk) -> None:
        """Each step overrides those before, as on the host: nothing else is looked at in a masked row."""
        outcomes = self._outcomes
        spare = self.layout.amounts[OUTCOMES]
        outcomes.clamp_(max=spare + _IGNORED)
        if self._all_weights is not None:
            weights = self._all_weights.reshape(self._shape)[chunk.place].reshape(-1).double()
            self._weights = weights.clamp(0, _LARGEST_WEIGHT)
            outcomes.masked_fill_(weights == 0, spare + _WEIGHTLESS)
            outcomes.masked_fill_(weights != self._weights, -1)
        if self._all_masks is not None:
            mask = self._all_masks.reshape(self._shape)[chunk.place].reshape(-1)
            outcomes.masked_fill_(mask == 0, spare + _MASKED)
            if mask.dtype != sys.modules["torch"].bool:
                outcomes.masked_fill_(mask != mask.bool(), -1)

    def _note_first_bad(self, chunk: Chunk) -> None:
        torch = sys.modules["torch"]
        are_good, row = (self._outcomes >= 0).view(torch.uint8).min(0)
        if chunk.rows.start:
            row += chunk.rows.start
        row.masked_fill_(are_good.view(torch.bool), NO_ROW)
        self.first_bad = row if self.first_bad is None else self.first_bad.minimum(row)

    def _without_dropped(self, values: Any, instead: float) -> Any:
        """In place. The rows are on the first axis."""
        if not self._may_drop:
            return values
        if self._is_dropped is None:
            self._is_dropped = self._outcomes >= self.layout.amounts[OUTCOMES]
        return values.masked_fill_(self._is_dropped if values.ndim == 1 else self._is_dropped[:, None], instead)

    def add(self, name: str, cells: Any) -> None:
        """Add each row's weight, or 1. It overwrites `cells`."""
        cells = self._without_dropped(cells, self.layout.amounts[name])
        if self._weights is None:
            self._integer_tables[name].index_add_(0, cells.reshape(-1), self._one.expand(cells.numel()))
        else:
            _add_in_two(self._float_tables[name], cells, self._weight_parts)

    def add_sums(self, name: str, cells: Any, values: Any) -> None:
        """Add rows × columns of values, times their rows' weights. It overwrites `cells`."""
        cells = self._without_dropped(cells, self.layout.sums[name])
        weighed = values if self._weights is None else values * self._weights[:, None]
        _add_in_two(self._float_tables[name], cells, _in_two(weighed))

    def add_losses(self, log_losses: Any, squared_errors: Any) -> None:
        losses = sys.modules["torch"].stack([log_losses, squared_errors], 1)
        if self._weights is not None:
            losses *= self._weights[:, None]
        self._float_tables["losses"][0, :2].add_(self._without_dropped(losses, 0).sum(0))

    def add_samples(self, cells: Any) -> None:
        """Each row's cell in a table of `sample_shape`, which may be too large to be made."""
        self.samples.append((self._without_dropped(cells, _sample_cells(self.layout)), self._weights))

    def fetch(self) -> Tally | None:
        """None if a value is bad."""
        listed = _flattened(self.samples)
        tables = [self.integers, self.floats.sum(0) if self.layout.of_floats else self.floats[0]]
        first_bad, integers, floats, *samples = transfer.fetch([self.first_bad, *tables, *listed])
        if first_bad.item() < NO_ROW:
            return None
        return self.layout.tally(integers, floats, _listed_samples(self.layout, samples))


def _sample_cells(layout: Layout) -> int:
    return int(np.prod(layout.sample_shape or 0, dtype=object))


def _flattened(samples: list[tuple[Any, Any]]) -> list[Any]:
    return [tensor for pair in samples for tensor in pair if tensor is not None]


def _listed_samples(layout: Layout, fetched: list[Array]) -> Cells | None:
    """From what `_flattened` gave."""
    if not fetched:
        return None
    cells = np.concatenate(fetched[::2] if layout.is_weighted else fetched)
    amounts = np.concatenate(fetched[1::2]) if layout.is_weighted else np.ones(len(cells), np.int64)
    return _samples_at(layout, cells, amounts)


def _samples_at(layout: Layout, cells: Array, amounts: Array) -> Cells:
    assert layout.sample_shape is not None
    kept = cells < _sample_cells(layout)
    return Cells(np.array(np.unravel_index(cells[kept], layout.sample_shape)), amounts[kept])


class DeviceSums:
    """The sum of some batches with one layout. Its tensors are only changed in place, so a CUDA graph can add to it."""

    def __init__(self, layout: Layout, like: Any) -> None:
        torch = sys.modules["torch"]
        self._layout = layout
        self._listed: list[tuple[Any, Any]] = []
        self._samples: Any = None
        with torch.inference_mode(False):  # or they could be changed only in that mode
            self._integers, self._floats = _zeros(layout, like, torch.int64)
            self._first_bad = like.new_full((), NO_ROW, dtype=torch.int64)
            if 0 < _sample_cells(layout) <= _MAX_SAMPLE_CELLS and not transfer.is_apple(like):
                cells = _sample_cells(layout) + 1
                if layout.is_weighted:
                    self._samples = like.new_zeros((2, cells), dtype=torch.float64)
                else:
                    self._samples = like.new_zeros(cells, dtype=torch.int64)

    @property
    def lists_rows(self) -> bool:
        """Whether it keeps a number for each multilabel row, since their table would be too large."""
        return self._layout.sample_shape is not None and self._samples is None

    def add(self, counts: BatchCounts, update: int) -> None:
        """All of a batch; or if a value is bad, nothing but the number of the update and of that row."""
        torch = sys.modules["torch"]
        is_bad = counts.first_bad < NO_ROW
        self._integers += counts.integers.masked_fill_(is_bad, 0)
        if self._layout.of_floats:
            self._floats += counts.floats.masked_fill_(is_bad, 0)
        torch.minimum(self._first_bad, counts.first_bad + update * _ROWS_AN_UPDATE, out=self._first_bad)
        for cells, weights in counts.samples:
            cells.masked_fill_(is_bad, _sample_cells(self._layout))
            if self._samples is None:
                self._listed.append((cells, weights))
            elif weights is None:
                self._samples.index_add_(0, cells, cells.new_ones(1).expand(len(cells)))
            else:
                _add_in_two(self._samples, cells, _in_two(weights))

    def fetch(self) -> tuple[Tally, tuple[int, int] | None]:
        """The sum; and the first update that was left out of it, with its first bad row."""
        of_rows = _flattened(self._listed) if self._samples is None else [self._samples]
        first_bad, integers, floats, *fetched = transfer.fetch(
            [self._first_bad, self._integers, self._floats, *of_rows]
        )
        if self._samples is None:
            samples = _listed_samples(self._layout, fetched)
        else:
            amounts = fetched[0].sum(axis=0) if self._layout.is_weighted else fetched[0]
            occupied = np.flatnonzero(amounts)
            samples = _samples_at(self._layout, occupied, amounts[occupied])
        refused = divmod(first_bad.item(), _ROWS_AN_UPDATE) if first_bad.item() < NO_ROW else None
        return self._layout.tally(integers, floats.sum(axis=0), samples), refused

    def clear(self) -> None:
        self._listed = []
        self._first_bad.fill_(NO_ROW)
        for table in (self._integers, self._floats, self._samples):
            if table is not None:
                table.zero_()
