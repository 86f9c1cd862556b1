"""Counting a batch into tables on its device. Labels must be the numbers of columns, and there are no groups."""

import math
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from classtally._device import transfer
from classtally._device.deciding import (
    bytes_a_row,
    cell_log_losses,
    compare,
    equals,
    field_of,
    first_hits,
    has_numbered_columns,
    losses_of,
    predict,
    probabilities,
    rows_at,
)
from classtally._device.transfer import can_upload, chunks, is_torch, to_device
from classtally._inputs.arrays import Array
from classtally._inputs.batch import Batch
from classtally._inputs.cell_batch import CellBatch
from classtally._kernels.records import FN, FP, IGNORED, INVALID, ROWS, TP, UNSCORED, WEIGHTLESS
from classtally._state.settings import Settings
from classtally._state.sparse import Sparse, Table
from classtally._state.tally import Tally

NO_ROW = 2**62
_MIN_ROWS = 4096  # fewer cross in less time than it takes to launch the counting


class DeviceCounts:
    """Counts that are still on their device. Those of batches with a bad value are left out."""

    def __init__(self, tensors: list[Any], first_bad: Any, finish: Callable[[list[Array]], Tally]) -> None:
        """`first_bad` is the first row with a bad value, or `NO_ROW`."""
        self.tensors = tensors
        self.first_bad = first_bad
        self.finish = finish

    def fetch(self) -> Tally | None:
        first_bad, *arrays = transfer.fetch([self.first_bad, *self.tensors])
        return self.finish(arrays) if first_bad.item() == NO_ROW else None


class _Counter:
    """Flat tables on a device, and the row options of the chunk that is being added."""

    def __init__(self, settings: Settings, batch: Batch, labels: int) -> None:
        self.torch = sys.modules["torch"]
        self._settings = settings
        self._batch = batch
        self._labels = labels
        self.true = to_device(batch.true, batch.pred)
        self._mask = to_device(batch.options.mask, batch.pred)
        self._weights = to_device(batch.options.weights, batch.pred)
        self._specs = {name: spec for name, spec in settings.tables.items() if name != "samples"}
        kinds = {False: self.torch.int64, True: self.torch.float64}
        self._tables = {
            name: batch.pred.new_zeros(
                math.prod(spec.shape(1, labels)), dtype=kinds[spec.is_float(self._weights is not None)]
            )
            for name, spec in self._specs.items()
        }
        self._first_bad = batch.pred.new_full((), NO_ROW, dtype=self.torch.int64)
        self._taken = 0

    def take(self, index: tuple[Any, ...], ignored: Any, is_bad: Any) -> None:
        """Begin a chunk, with the rows that `ignore` drops and those with a bad value."""
        present = self.torch.ones_like(is_bad)
        is_refused = self.torch.zeros_like(is_bad)
        if self._mask is not None:
            mask = self._mask.reshape(self._batch.shape)[index].reshape(-1)
            present = mask == 1
            is_refused |= ~present & (mask != 0)
        weights = None
        if self._weights is not None:
            weights = self._weights.reshape(self._batch.shape)[index].reshape(-1).double()
            is_refused |= present & ~((weights >= 0) & (weights < math.inf))
            self._tables["totals"][WEIGHTLESS] += (present & (weights == 0)).sum()
            present = present & (weights > 0)
        self.kept = present & ~ignored
        self.amounts = self.kept.long() if weights is None else weights.where(self.kept, 0.0)
        is_any, row = (is_refused | (is_bad & self.kept)).byte().max(0)
        self._first_bad = self._first_bad.minimum((row + self._taken).where(is_any > 0, NO_ROW))
        self._taken += len(is_bad)
        self._tables["totals"][ROWS] += self.kept.sum()
        self._tables["totals"][IGNORED] += (present & ignored).sum()

    def add(self, name: str, cells: Any, factors: Any = None) -> None:
        """Add each row's amount, times `factors`, to its cells: one a row, or rows × columns."""
        table = self._tables[name]
        kept = self.kept[:, None] if cells.ndim > 1 else self.kept
        amounts = self.amounts[:, None].expand(cells.shape) if cells.ndim > 1 else self.amounts
        if factors is not None:
            amounts = (amounts * factors).where(kept, 0)
        cells = cells.where(kept, 0).reshape(-1)
        amounts = amounts.reshape(-1)
        if table.is_floating_point():
            # Rounded to 2⁻²⁰ of the largest, the amounts add up exactly. The rest is too small for its error to show.
            step = (amounts.max().clamp(min=1e-290).log2().ceil() - 20).exp2()
            coarse = (amounts / step).floor_().mul_(step)
            for part in (coarse, amounts - coarse):
                table += self.torch.zeros_like(table).index_add_(0, cells, part)
        else:
            table.index_add_(0, cells, amounts)

    def add_bins(
        self, names: tuple[str, str], labels: Any, probabilities: Any, is_true: Any, scored: Any = None
    ) -> None:
        edges = to_device(self._settings.edges, probabilities)
        cells = self.torch.bucketize(probabilities, edges).clamp_(max=len(edges) - 1).add_(labels * len(edges))
        self.add(names[0], 2 * cells + is_true, scored)
        self.add(names[1], cells, probabilities if scored is None else probabilities.where(scored, 0.0))

    def add_losses(self, log_loss: Any, squared: Any) -> None:
        losses = self.torch.stack([log_loss, squared], 1)
        self.add("losses", self.torch.arange(2, device=losses.device).expand(losses.shape), losses)

    def counted(self, finish: Callable[..., Tally], *more: Any) -> DeviceCounts:
        """`finish` makes a tally of the tables, and of `more`."""
        shapes = {name: spec.shape(1, self._labels) for name, spec in self._specs.items()}

        def finish_tables(arrays: list[Array]) -> Tally:
            tables = {name: array.reshape(shape) for (name, shape), array in zip(shapes.items(), arrays, strict=False)}
            return finish(tables, *arrays[len(shapes) :])

        return DeviceCounts([*self._tables.values(), *more], self._first_bad, finish_tables)


def _can_count(settings: Settings, batch: Batch) -> bool:
    options = batch.options
    if "device" not in settings.routes or options.counts is not None or options.groups is not None:
        return False
    columns = [getattr(batch, name) for name in batch.COLUMNS if name != "pred"]
    if not (is_torch(batch.pred) and can_upload(*columns, options.mask, options.weights)):
        return False
    needs_float64 = options.weights is not None or settings.needs_probabilities
    return not (needs_float64 and batch.pred.device.type == "mps")


def _is_worth_it(settings: Settings, batch: Batch, labels: int, crossing: int) -> bool:
    """Whether the tables are smaller than the `crossing` numbers that would be fetched otherwise."""
    cells = sum(math.prod(spec.shape(1, labels)) for name, spec in settings.tables.items() if name != "samples")
    return (batch.size >= _MIN_ROWS or crossing > 2**20) and 8 * cells < crossing


class _LabelAxis:
    """The classes, which are the numbers of columns, and after them the ignored labels that aren't among those."""

    def __init__(self, settings: Settings, batch: Batch) -> None:
        if batch.width:
            self.classes = max(2, batch.width)
        else:
            self.classes = 0 if settings.labels is None else len(settings.labels)
        self._ignored = [label for label in settings.ignore if isinstance(label, int)]
        self.labels = [*range(self.classes), *(label for label in self._ignored if label not in range(self.classes))]

    def slots(self, values: Any) -> tuple[Any, Any]:
        """Each value's slot, or -1; and whether it is ignored."""
        slots = values.long()
        slots = slots.where((slots == values) & (slots >= 0) & (slots < self.classes), -1)
        is_ignored = sys.modules["torch"].zeros_like(values, dtype=sys.modules["torch"].bool)
        for label in self._ignored:
            is_this = equals(values, label)
            is_ignored |= is_this
            slots.masked_fill_(is_this, self.labels.index(label))
        return slots, is_ignored


def can_count_labels(settings: Settings, batch: Batch, is_deferred: bool) -> bool:
    if not (has_numbered_columns(settings) and _can_count(settings, batch)):
        return False
    axis = _LabelAxis(settings, batch)
    crossing = batch.size * (axis.classes if settings.needs_every_score else 1)
    return axis.classes > 0 and (is_deferred or _is_worth_it(settings, batch, len(axis.labels), crossing))


def count_labels(settings: Settings, batch: Batch) -> DeviceCounts:
    axis = _LabelAxis(settings, batch)
    counter = _Counter(settings, batch, len(axis.labels))
    for _, index in chunks(batch, bytes_a_row(settings, batch)):
        true, is_ignored = axis.slots(counter.true.reshape(batch.shape)[index].reshape(-1))
        if batch.width:
            scores = rows_at(batch, batch.pred, index)
            pred = predict(settings, batch, scores)
        else:
            pred, _ = axis.slots(batch.pred.detach().reshape(batch.shape)[index].reshape(-1))
        counter.take(index, is_ignored, (true < 0) | (pred < 0))
        true = true.clamp(min=0)
        pred = pred.clamp(min=0)
        is_right = true == pred
        counter.add("classes", 3 * true + field_of(counter.torch.ones_like(is_right), is_right))
        counter.add("classes", 3 * pred + FP, ~is_right)
        if settings.confusion:
            counter.add("pairs", true * len(axis.labels) + pred)
        if settings.top_k:
            counter.add("ranks", first_hits(settings, scores, true, pred))
        if settings.needs_probabilities:
            chances = probabilities(batch, scores)
            counter.add_losses(*losses_of(batch, scores, chances, true))
            if settings.bins is not None:
                _add_histograms(counter, chances, true, is_right)
    return counter.counted(partial(_tally_of_labels, settings, axis, batch.options.weights is not None))


def _add_histograms(counter: _Counter, chances: Any, true: Any, is_right: Any) -> None:
    columns = counter.torch.arange(chances.shape[1], device=chances.device)
    counter.add_bins(("bins", "bin_sums"), columns, chances.contiguous(), columns == true[:, None])
    if len(columns) > 2:
        counter.add_bins(("confidence", "confidence_sums"), 0, chances.amax(1), is_right)


def _tally_of_labels(settings: Settings, axis: _LabelAxis, is_weighted: bool, tables: dict[str, Table]) -> Tally:
    is_seen = np.asarray(tables["classes"])[0].any(axis=1)
    is_seen[: axis.classes] |= settings.labels is not None or settings.needs_probabilities
    tally = _tally(axis.labels, tables, is_weighted, axis.classes if settings.needs_probabilities else None)
    return tally.restricted(settings.tables, labels=is_seen, groups=np.ones(1, bool)) if tally.rows else tally


def can_count_cells(settings: Settings, batch: CellBatch) -> bool:
    crossing = batch.width if settings.needs_probabilities else batch.width - 12  # three numbers a row cross anyway
    return _can_count(settings, batch) and _is_worth_it(settings, batch, batch.width, batch.size * crossing)


def count_cells(settings: Settings, batch: CellBatch) -> DeviceCounts:
    width = batch.width
    counter = _Counter(settings, batch, width)
    torch = counter.torch
    hidden = to_device(batch.hidden, batch.pred)
    weights = to_device(batch.options.weights, batch.pred)
    samples = batch.pred.new_empty((3, batch.size), dtype=torch.int16 if width < 2**15 else torch.int32)
    columns = torch.arange(width, device=batch.pred.device)
    for rows, index in chunks(batch, bytes_a_row(settings, batch)):
        fields = compare(settings, batch, counter.true, hidden, index)
        counter.take(index, (fields == UNSCORED).all(1), (fields == INVALID).any(1))
        counter.add("classes", 4 * columns + (fields & 3), fields <= UNSCORED)
        for field in (TP, FP, FN):
            samples[field, rows] = (fields == field).sum(1, dtype=torch.int32).where(counter.kept, -1)
        if settings.needs_probabilities:
            scores = rows_at(batch, batch.pred, index).double()
            _add_cell_probabilities(settings, batch, counter, scores, fields)

    def finish(tables: dict[str, Table], counts: Array, *amounts: Array) -> Tally:
        kept = np.flatnonzero(counts[0] >= 0)
        cells = [np.zeros_like(kept), *counts[:, kept]]
        tables["samples"] = Sparse.of(cells, *(array.reshape(-1)[kept] for array in amounts))
        labels = range(width) if settings.labels is None else settings.labels
        return _tally(labels, tables, bool(amounts), width if settings.labels is None else None)

    return counter.counted(finish, samples, *([] if weights is None else [weights.double()]))


def _add_cell_probabilities(settings: Settings, batch: Batch, counter: _Counter, scores: Any, fields: Any) -> None:
    chances = (scores.sigmoid() if batch.is_logits else scores).contiguous()
    is_true = (fields == TP) | (fields == FN)
    scored = fields != UNSCORED
    if settings.bins is not None:
        columns = counter.torch.arange(batch.width, device=scores.device)
        counter.add_bins(("bins", "bin_sums"), columns, chances, is_true, scored)
    log_loss = cell_log_losses(batch, scores, chances, is_true)
    squared = (chances - is_true.double()).square_()
    counter.add_losses(log_loss.where(scored, 0.0).sum(1), squared.where(scored, 0.0).sum(1))


def _tally(labels: Any, tables: dict[str, Table], is_weighted: bool, columns: int | None) -> Tally:
    tally = Tally(labels, tables, weighted=is_weighted, columns=columns)
    return tally if tally.rows else Tally((), {"totals": tables["totals"]})
