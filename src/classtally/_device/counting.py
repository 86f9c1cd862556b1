"""Counting a batch into tables on its device. Labels must be the numbers of columns, and there are no groups."""

import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from classtally._device import transfer
from classtally._device.deciding import (
    bytes_a_row,
    compare,
    equals,
    field_of,
    first_hits,
    has_numbered_columns,
    losses_of,
    predict,
    probabilities,
    rows_at,
    surprise,
)
from classtally._device.transfer import can_upload, chunks, is_torch, to_device
from classtally._inputs.arrays import Array
from classtally._inputs.batch import Batch
from classtally._kernels.records import FN, FP, IGNORED, INVALID, ROWS, TP, UNJUDGED, WEIGHTLESS
from classtally._state.settings import Settings
from classtally._state.sparse import Sparse, Table
from classtally._state.tally import Tally

NO_ROW = 2**62
_MIN_ROWS = 4096  # fewer cross in less time than it takes to launch the counting


class Counted:
    """Counts that are still on their device. Those of batches with a bad value are left out."""

    def __init__(self, tensors: list[Any], first_bad: Any, finish: Callable[[list[Array]], Tally]) -> None:
        """`first_bad` is the first row with a bad value, or `NO_ROW`."""
        self.tensors, self.first_bad, self.finish = tensors, first_bad, finish

    def fetch(self) -> Tally | None:
        first_bad, *arrays = transfer.fetch([self.first_bad, *self.tensors])
        return self.finish(arrays) if first_bad.item() == NO_ROW else None


class _Counter:
    """Flat tables on a device, and the row options of the chunk that is being added."""

    def __init__(self, settings: Settings, batch: Batch, labels: int) -> None:
        self.torch, self._settings, self._batch, self._labels = sys.modules["torch"], settings, batch, labels
        columns = (batch.true, batch.options.mask, batch.options.weights)
        self.true, self._mask, self._weights = (to_device(column, batch.pred) for column in columns)
        self._specs = {name: spec for name, spec in settings.tables.items() if name != "samples"}
        kinds = {False: self.torch.int64, True: self.torch.float64}
        self._tables = {
            name: batch.pred.new_zeros(
                math.prod(spec.shape(1, labels)), dtype=kinds[spec.is_float(self._weights is not None)]
            )
            for name, spec in self._specs.items()
        }
        self._first_bad, self._taken = batch.pred.new_full((), NO_ROW, dtype=self.torch.int64), 0

    def take(self, index: tuple[Any, ...], ignored: Any, is_bad: Any) -> None:
        """Begin a chunk, given the rows that `ignore` drops and those with a bad value."""
        present, is_refused = self.torch.ones_like(is_bad), self.torch.zeros_like(is_bad)
        if self._mask is not None:
            mask = self._mask.reshape(self._batch.shape)[index].reshape(-1)
            present = mask == 1
            is_refused |= ~present & (mask != 0)
        weights = (
            None if self._weights is None else self._weights.reshape(self._batch.shape)[index].reshape(-1).double()
        )
        if weights is not None:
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
        table, kept, amounts = self._tables[name], self.kept, self.amounts
        if cells.ndim > 1:
            kept, amounts = kept[:, None], amounts[:, None].expand(cells.shape)
        if factors is not None:
            amounts = (amounts * factors).where(kept, 0)
        cells, amounts = cells.where(kept, 0).reshape(-1), amounts.reshape(-1)
        if table.is_floating_point():
            # Rounded to 2⁻²⁰ of the largest, the amounts add up exactly. The rest is too small for its error to show.
            step = (amounts.max().clamp(min=1e-290).log2().ceil() - 20).exp2()
            coarse = (amounts / step).floor_().mul_(step)
            for part in (coarse, amounts - coarse):
                table += self.torch.zeros_like(table).index_add_(0, cells, part)
        else:
            table.index_add_(0, cells, amounts)

    def add_bins(
        self, names: tuple[str, str], labels: Any, probabilities: Any, is_true: Any, judged: Any = None
    ) -> None:
        edges = to_device(self._settings.edges, probabilities)
        cells = self.torch.bucketize(probabilities, edges).clamp_(max=len(edges) - 1).add_(labels * len(edges))
        self.add(names[0], 2 * cells + is_true, judged)
        self.add(names[1], cells, probabilities if judged is None else probabilities.where(judged, 0.0))

    def add_losses(self, log_loss: Any, squared: Any) -> None:
        losses = self.torch.stack([log_loss, squared], 1)
        self.add("losses", self.torch.arange(2, device=losses.device).expand(losses.shape), losses)

    def counted(self, finish: Callable[..., Tally], *more: Any) -> Counted:
        """`finish` makes a tally of the tables, and of `more`."""
        shapes = {name: spec.shape(1, self._labels) for name, spec in self._specs.items()}

        def finish_tables(arrays: list[Array]) -> Tally:
            tables = {name: array.reshape(shape) for (name, shape), array in zip(shapes.items(), arrays, strict=False)}
            return finish(tables, *arrays[len(shapes) :])

        return Counted([*self._tables.values(), *more], self._first_bad, finish_tables)


def _can_count(settings: Settings, batch: Batch, labels: int, crossing: int | None) -> bool:
    mask, weights, counts, groups = batch.options
    if (
        counts is not None
        or groups is not None
        or not (is_torch(batch.pred) and can_upload(batch.true, mask, weights, batch.hidden))
    ):
        return False
    if batch.pred.device.type == "mps" and (weights is not None or settings.needs_probabilities):  # it has no float64
        return False
    return crossing is None or _is_worth_it(settings, batch, labels, crossing)


def _is_worth_it(settings: Settings, batch: Batch, labels: int, crossing: int) -> bool:
    """Whether the tables are smaller than the `crossing` numbers that would be fetched otherwise."""
    cells = sum(math.prod(spec.shape(1, labels)) for name, spec in settings.tables.items() if name != "samples")
    return (batch.size >= _MIN_ROWS or crossing > 2**20) and 8 * cells < crossing


def count_labels(settings: Settings, batch: Batch, is_deferred: bool) -> Counted | None:
    width = max(2, batch.width) if batch.width else 0 if settings.labels is None else len(settings.labels)
    crossing = None if is_deferred else batch.size * (1 if settings.bins is None else width)
    ignored = [label for label in settings.ignore if isinstance(label, int)]
    labels = [*range(width), *(label for label in ignored if label not in range(width))]
    if not (width and has_numbered_columns(settings) and _can_count(settings, batch, len(labels), crossing)):
        return None
    counter = _Counter(settings, batch, len(labels))
    torch = counter.torch

    def slots(values: Any) -> tuple[Any, Any]:
        """And whether each is ignored. The slots of ignored labels follow the classes, unless they are among those."""
        found, is_ignored = values.long(), torch.zeros_like(values, dtype=torch.bool)
        found = found.where((found == values) & (found >= 0) & (found < width), -1)
        for label in ignored:
            is_ignored |= (is_this := equals(values, label))
            found.masked_fill_(is_this, labels.index(label))
        return found, is_ignored

    for _, index in chunks(batch, bytes_a_row(settings, batch)):
        true, is_ignored = slots(counter.true.reshape(batch.shape)[index].reshape(-1))
        if batch.width:
            pred = predict(settings, batch, scores := rows_at(batch, batch.pred, index))
        else:
            pred = slots(batch.pred.detach().reshape(batch.shape)[index].reshape(-1))[0]
        counter.take(index, is_ignored, (true < 0) | (pred < 0))
        true, pred = true.clamp(min=0), pred.clamp(min=0)
        is_right = true == pred
        counter.add("classes", 3 * true + field_of(torch.ones_like(is_right), is_right))
        counter.add("classes", 3 * pred + FP, ~is_right)
        if settings.confusion:
            counter.add("pairs", true * len(labels) + pred)
        if settings.top_k:
            counter.add("ranks", first_hits(settings, scores, true, pred))
        if settings.needs_probabilities:
            counter.add_losses(*losses_of(chances := probabilities(batch, scores), true))
        if settings.bins is not None:
            columns = torch.arange(width, device=chances.device)
            counter.add_bins(("bins", "bin_sums"), columns, chances.contiguous(), columns == true[:, None])
            if width > 2:
                counter.add_bins(("confidence", "confidence_sums"), 0, chances.amax(1), is_right)
    is_weighted = batch.options.weights is not None

    def finish(tables: dict[str, Table]) -> Tally:
        is_seen = np.asarray(tables["classes"])[0].any(axis=1)
        is_seen[:width] |= settings.labels is not None or settings.needs_probabilities
        tally = _tally(labels, tables, is_weighted, width if settings.needs_probabilities else None)
        return tally.restricted(settings.tables, labels=is_seen, groups=np.ones(1, bool)) if tally.rows else tally

    return counter.counted(finish)


def count_cells(settings: Settings, batch: Batch) -> Counted | None:
    width, is_binned = batch.width, settings.needs_probabilities
    if not _can_count(settings, batch, width, batch.size * (width if is_binned else width - 12)):
        return None  # three numbers a row cross in any case
    counter, hidden = _Counter(settings, batch, width), to_device(batch.hidden, batch.pred)
    torch = counter.torch
    samples = batch.pred.new_empty((3, batch.size), dtype=torch.int16 if width < 2**15 else torch.int32)
    columns, weights = torch.arange(width, device=batch.pred.device), to_device(batch.options.weights, batch.pred)
    for rows, index in chunks(batch, bytes_a_row(settings, batch)):
        fields = compare(settings, batch, counter.true, hidden, index)
        counter.take(index, (fields == UNJUDGED).all(1), (fields == INVALID).any(1))
        counter.add("classes", 4 * columns + (fields & 3), fields <= UNJUDGED)
        for field in (TP, FP, FN):
            samples[field, rows] = (fields == field).sum(1, dtype=torch.int32).where(counter.kept, -1)
        if is_binned:
            chances, is_true, judged = (
                rows_at(batch, batch.pred, index).double(),
                (fields == TP) | (fields == FN),
                fields != UNJUDGED,
            )
            chances = (chances.sigmoid() if batch.is_logits else chances).contiguous()
            if settings.bins is not None:
                counter.add_bins(("bins", "bin_sums"), columns, chances, is_true, judged)
            likelihoods = chances.where(is_true, 1 - chances)
            squared = (chances - is_true.double()).square_()
            counter.add_losses(surprise(likelihoods).where(judged, 0.0).sum(1), squared.where(judged, 0.0).sum(1))

    def finish(tables: dict[str, Table], counts: Array, *amounts: Array) -> Tally:
        kept = np.flatnonzero(counts[0] >= 0)
        cells = [np.zeros_like(kept), *counts[:, kept]]
        tables["samples"] = Sparse.of(cells, *(array.reshape(-1)[kept] for array in amounts))
        labels = range(width) if settings.labels is None else settings.labels
        return _tally(labels, tables, bool(amounts), width if settings.labels is None else None)

    return counter.counted(finish, samples, *([] if weights is None else [weights.double()]))


def _tally(labels: Any, tables: dict[str, Table], is_weighted: bool, columns: int | None) -> Tally:
    tally = Tally(labels, tables, weighted=is_weighted, columns=columns)
    return tally if tally.rows else Tally((), {"totals": tables["totals"]})
