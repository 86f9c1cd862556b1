"""Counting a batch into tables on its device. Labels must be the numbers of columns, and there are no groups."""

import math
import sys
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
    predict,
    rows_at,
)
from classtally._device.transfer import can_upload, chunks, is_torch, to_device
from classtally._inputs.arrays import Array
from classtally._inputs.batch import Batch
from classtally._kernels.records import FN, FP, IGNORED, INVALID, ROWS, TP, UNJUDGED
from classtally._state.settings import Settings
from classtally._state.sparse import Sparse, Table
from classtally._state.tally import Tally

_MIN_ROWS = 4096  # fewer cross in less time than it takes to launch the counting
_EPSILON = 2.0**-52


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
        self._is_bad = batch.pred.new_zeros((), dtype=self.torch.bool)

    def take(self, index: tuple[Any, ...], ignored: Any, is_bad: Any) -> None:
        """Begin a chunk, given the rows that `ignore` drops and those with a bad value."""
        present = self.torch.ones_like(is_bad)
        if self._mask is not None:
            mask = self._mask.reshape(self._batch.shape)[index].reshape(-1)
            present = mask == 1
            self._is_bad |= (~present & (mask != 0)).any()
        weights = (
            None if self._weights is None else self._weights.reshape(self._batch.shape)[index].reshape(-1).double()
        )
        if weights is not None:
            self._is_bad |= (present & ~((weights >= 0) & (weights < math.inf))).any()
            present = present & (weights > 0)
        self.kept = present & ~ignored
        self.amounts = self.kept.long() if weights is None else weights.where(self.kept, 0.0)
        self._is_bad |= (is_bad & self.kept).any()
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

    def fetch(self, *more: Any) -> tuple[dict[str, Table], list[Array]] | None:
        is_bad, *arrays = transfer.fetch([self._is_bad, *self._tables.values(), *more])
        specs = self._specs.items()
        tables: dict[str, Table] = {name: arrays.pop(0).reshape(spec.shape(1, self._labels)) for name, spec in specs}
        return None if is_bad.any() else (tables, arrays)


def _can_count(settings: Settings, batch: Batch, labels: int, crossing: int) -> bool:
    mask, weights, counts, groups = batch.options
    if (
        counts is not None
        or groups is not None
        or not (is_torch(batch.pred) and can_upload(batch.true, mask, weights, batch.hidden))
    ):
        return False
    if batch.pred.device.type == "mps" and (weights is not None or settings.bins is not None):  # it has no float64
        return False
    return _is_worth_it(settings, batch, labels, crossing)


def _is_worth_it(settings: Settings, batch: Batch, labels: int, crossing: int) -> bool:
    """Whether the tables are smaller than the `crossing` numbers that would be fetched otherwise."""
    cells = sum(math.prod(spec.shape(1, labels)) for name, spec in settings.tables.items() if name != "samples")
    return batch.size >= _MIN_ROWS and 8 * cells < crossing


def _surprise(likelihoods: Any) -> Any:
    return -likelihoods.clamp(_EPSILON, 1 - _EPSILON).log()


def count_labels(settings: Settings, batch: Batch) -> Tally | None:
    width = max(2, batch.width) if batch.width else 0 if settings.labels is None else len(settings.labels)
    crossing = batch.size * (1 if settings.bins is None else width)
    if not (width and has_numbered_columns(settings) and _can_count(settings, batch, width + 1, crossing)):
        return None
    counter, ignore = _Counter(settings, batch, width + 1), settings.ignore
    torch = counter.torch

    def slots(values: Any) -> tuple[Any, Any]:
        """And whether each is the ignored label, whose slot follows the classes unless it is one of them."""
        found, is_ignored = values.long(), equals(values, ignore) if isinstance(ignore, int) else values != values
        found = found.where((found == values) & (found >= 0) & (found < width), -1)
        is_ignored &= values == values
        return found if ignore in range(width) else found.masked_fill(is_ignored, width), is_ignored

    for _, index in chunks(batch, bytes_a_row(settings, batch)):
        true, ignored = slots(counter.true.reshape(batch.shape)[index].reshape(-1))
        if batch.width:
            pred = predict(settings, batch, scores := rows_at(batch, batch.pred, index))
        else:
            pred = slots(batch.pred.detach().reshape(batch.shape)[index].reshape(-1))[0]
        counter.take(index, ignored, (true < 0) | (pred < 0))
        true, pred = true.clamp(min=0), pred.clamp(min=0)
        is_right = true == pred
        counter.add("classes", 3 * true + field_of(torch.ones_like(is_right), is_right))
        counter.add("classes", 3 * pred + FP, ~is_right)
        if settings.confusion:
            counter.add("pairs", true * (width + 1) + pred)
        if settings.top_k:
            counter.add("ranks", first_hits(settings, scores, true, pred))
        if settings.bins is not None:
            chances = scores.double()
            if batch.is_logits and batch.width > 1:
                top = chances.amax(1, keepdim=True)
                chances = (chances - top).masked_fill_(chances == top, 0).softmax(1)  # infinite maxima share the mass
            elif batch.width == 1:
                chances = chances.sigmoid() if batch.is_logits else chances
                chances = torch.hstack([1 - chances, chances])
            columns = torch.arange(width, device=chances.device)
            is_true = columns == true[:, None]
            counter.add_bins(("bins", "bin_sums"), columns, chances.contiguous(), is_true)
            counter.add_losses(_surprise((chances * is_true).sum(1)), (chances - is_true.double()).square_().sum(1))
            if width > 2:
                counter.add_bins(("confidence", "confidence_sums"), 0, chances.amax(1), is_right)
    if (fetched := counter.fetch()) is None:
        return None
    is_seen = np.asarray(fetched[0]["classes"])[0].any(axis=1)
    is_seen[:width] |= settings.labels is not None or settings.bins is not None
    tally = _tally(batch, [*range(width), ignore], fetched[0], None if settings.bins is None else width)
    return tally.restricted(settings.tables, labels=is_seen, groups=np.ones(1, bool)) if tally.rows else tally


def count_cells(settings: Settings, batch: Batch) -> Tally | None:
    width, is_binned = batch.width, settings.bins is not None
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
            counter.add_bins(("bins", "bin_sums"), columns, chances, is_true, judged)
            likelihoods = chances.where(is_true, 1 - chances)
            squared = (chances - is_true.double()).square_()
            counter.add_losses(_surprise(likelihoods).where(judged, 0.0).sum(1), squared.where(judged, 0.0).sum(1))
    if (fetched := counter.fetch(samples, *([] if weights is None else [weights.double()]))) is None:
        return None
    tables, (counts, *amounts) = fetched
    kept = np.flatnonzero(counts[0] >= 0)
    tables["samples"] = Sparse.of(
        [np.zeros_like(kept), *counts[:, kept]], *(array.reshape(-1)[kept] for array in amounts)
    )
    return _tally(
        batch,
        range(width) if settings.labels is None else settings.labels,
        tables,
        width if settings.labels is None else None,
    )


def _tally(batch: Batch, labels: Any, tables: dict[str, Table], columns: int | None) -> Tally:
    tally = Tally(labels, tables, weighted=batch.options.weights is not None, columns=columns)
    return tally if tally.rows else Tally((), {"totals": tables["totals"]})
