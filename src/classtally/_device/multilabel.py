"""Comparing and counting multilabel cells on their device.

A cell's code is twice its truth plus its prediction. That of a bad cell is negative, and that of one that is ignored or
masked `_UNSCORED` or more, whatever it predicts.
"""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from classtally._device import counting, deciding
from classtally._device.lookups import Lookup
from classtally._device.tables import OUTCOMES, BatchCounts, Fetched, Layout
from classtally._device.transfer import Chunk, can_upload, chunks, constant, is_torch, kept_for, to_device
from classtally._inputs.cell_batch import CellBatch
from classtally._kernels.records import FN, FP, INVALID, TN, TP, UNSCORED, Decisions
from classtally._state.settings import Settings
from classtally._state.sparse import Sparse, Table
from classtally._state.tally import Tally

_FIELDS = (TN, FP, FN, TP, UNSCORED)  # by code
_UNSCORED = _FIELDS.index(UNSCORED)
_BAD = -_UNSCORED
_IGNORED = _UNSCORED - _BAD  # which stays unscored with a bad prediction added
_MAX_WIDTH = 2**20  # so that a row's three counts fit in one integer


def _truth(settings: Settings) -> Lookup:
    def make() -> Lookup:
        return Lookup({0: 0, 1: 2} | dict.fromkeys(settings.ignore, _IGNORED), otherwise=_BAD)

    return kept_for(settings, "indicators", make)


def _can_compare(settings: Settings, batch: CellBatch) -> bool:
    return is_torch(batch.pred) and can_upload(batch.true, batch.pred, batch.hidden) and _truth(settings).fits


def _code_reader(settings: Settings, batch: CellBatch) -> Callable[[Chunk], Any]:
    """A function from a chunk to its rows × labels of codes."""
    shape = (*batch.shape, batch.width)
    read_truth = _truth(settings).reader(settings, batch.true, shape, batch.pred)
    hidden = to_device(batch.hidden, batch.pred)

    def read(chunk: Chunk) -> Any:
        pred = deciding.scores_at(batch, chunk)
        codes = read_truth(chunk.place)
        if batch.is_logits is None:
            said = pred.bool()
            is_bad = pred != said
        else:
            said = deciding.exceeds(settings, batch, pred)
            is_bad = deciding.is_no_score(batch, pred)
        codes.add_(said).add_(is_bad, alpha=_BAD)
        if hidden is not None:
            codes.masked_fill_(hidden.reshape(shape)[chunk.place], _UNSCORED)
        return codes.clamp_(-1, _UNSCORED).reshape(-1, batch.width)

    return read


def decide_cells(settings: Settings, batch: CellBatch) -> Decisions | None:
    """The field of every cell; None if the host needs the scores themselves."""
    if settings.needs_probabilities or not (batch.size and _can_compare(settings, batch)):
        return None
    torch = sys.modules["torch"]
    read_codes = _code_reader(settings, batch)
    by_code = constant(settings, "fields", batch.pred, lambda: np.array([*_FIELDS, INVALID], np.int8))
    fields = batch.pred.new_empty((batch.size, batch.width), dtype=torch.uint8)
    for chunk in chunks(batch, deciding.bytes_a_row(settings, batch)):
        fields[chunk.rows] = by_code[read_codes(chunk)]
    return Decisions(fields.reshape(-1))


def can_count_cells(settings: Settings, batch: CellBatch, is_deferred: bool) -> bool:
    if not (counting.can_count(settings, batch) and _can_compare(settings, batch) and batch.width < _MAX_WIDTH):
        return False
    crossing = batch.width if settings.needs_probabilities else batch.width - 8  # eight bytes a row cross anyway
    return counting.pays(_layout(settings, batch), batch, batch.size * crossing, is_deferred)


def _layout(settings: Settings, batch: CellBatch) -> Layout:
    width = batch.width
    amounts, sums = counting.score_tables(settings, width)
    amounts[OUTCOMES] = _UNSCORED  # a row's lowest code
    amounts["classes"] = width * len(_FIELDS)
    is_weighted = batch.options.weights is not None
    return Layout(amounts, sums, is_weighted, lambda fetched: _tally(settings, width, fetched), (width + 1,) * 3)


def count_cells(settings: Settings, batch: CellBatch) -> BatchCounts:
    width = batch.width
    counts = BatchCounts(settings, batch, _layout(settings, batch))
    read_codes = _code_reader(settings, batch)
    strides = {TP: (width + 1) ** 2, FP: width + 1, FN: 1}  # in the table of each row's own counts
    steps = constant(settings, ("steps", width), batch.pred, lambda: np.array([strides.get(f, 0) for f in _FIELDS]))
    starts = constant(settings, ("starts", width), batch.pred, lambda: len(_FIELDS) * np.arange(width))
    for chunk in chunks(batch, deciding.bytes_a_row(settings, batch)):
        codes = read_codes(chunk)
        counts.begin(chunk, codes.amin(1))
        codes.clamp_(min=0)
        counts.add_samples(steps[codes].sum(1))
        if settings.needs_probabilities:
            _add_probabilities(settings, batch, counts, deciding.scores_at(batch, chunk), codes)
        counts.add("classes", codes.add_(starts))
    return counts


def _add_probabilities(settings: Settings, batch: CellBatch, counts: BatchCounts, scores: Any, codes: Any) -> None:
    scores = deciding.widened_rows(scores)
    is_true = codes >= _FIELDS.index(FN)
    unscored = codes == _UNSCORED
    chances = scores.sigmoid() if batch.is_logits else scores
    if settings.bins is not None:
        counting.add_histograms(settings, counts, chances, is_true, unscored)
    if batch.is_logits:
        log_losses = deciding.sigmoid_losses(scores, is_true)
    else:
        log_losses = deciding.surprise(chances.where(is_true, 1 - chances))
    squared_errors = chances.add_(is_true, alpha=-1).square_()
    counts.add_losses(log_losses.masked_fill_(unscored, 0).sum(1), squared_errors.masked_fill_(unscored, 0).sum(1))


def _tally(settings: Settings, width: int, fetched: Fetched) -> Tally:
    assert fetched.samples is not None
    coords, amounts = fetched.samples
    by_code = fetched.tables["classes"].reshape(1, width, len(_FIELDS))
    tables: dict[str, Table] = {
        "totals": fetched.totals,
        "classes": by_code[..., [_FIELDS.index(field) for field in range(UNSCORED + 1)]],
        "samples": Sparse.of([np.zeros_like(coords[0]), *coords], amounts),
    }
    if settings.needs_probabilities:
        tables["losses"] = fetched.tables["losses"][None]
    if settings.bins is not None:
        bins, sums = counting.histograms_of(settings, fetched)
        tables["bins"] = bins[None]
        tables["bin_sums"] = sums[None]
    if settings.labels is None:
        return Tally(range(width), tables, weighted=fetched.is_weighted, columns=width)
    return Tally(settings.labels, tables, weighted=fetched.is_weighted)
