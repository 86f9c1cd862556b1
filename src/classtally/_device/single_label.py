"""Counting rows of one true label into tables on their device."""

import sys
from typing import Any

import numpy as np

from classtally._device import counting, deciding
from classtally._device.lookups import Lookup
from classtally._device.tables import OUTCOMES, BatchCounts, Fetched, Layout
from classtally._device.transfer import Chunk, can_upload, chunks, kept_for
from classtally._inputs.arrays import Array
from classtally._inputs.batch import Batch
from classtally._inputs.coded import LazyColumn
from classtally._kernels.records import FN, FP, TP
from classtally._state.axis import as_list
from classtally._state.settings import Settings
from classtally._state.sparse import Table
from classtally._state.tally import Tally

_MAX_PAIRED_LABELS = 32  # up to here, one pass into a table of pairs beats two into the classes' own counts


class _Axis:
    """The classes in the order of their columns, and then the ignored labels that aren't among those.

    A row's outcome is `stride` times its true slot, plus its predicted slot or else whether it is right. The codes
    of other values make that sum negative for a bad row, and too large for an ignored one whatever it predicts.
    """

    def __init__(self, settings: Settings, classes: int) -> None:
        self.classes = classes
        declared = list(range(classes)) if settings.labels is None else as_list(settings.labels)
        slots = {label: slot for slot, label in enumerate(dict.fromkeys([*declared, *settings.ignore]))}
        self.labels = list(slots)
        self.has_pairs = settings.confusion or len(slots) <= _MAX_PAIRED_LABELS
        self.stride = len(slots) if self.has_pairs else 2
        self.outcomes = len(slots) * self.stride
        self.bad_prediction = -self.outcomes
        ignored_truth = 2 * len(slots)  # which stays beyond the table with a bad prediction added
        self.true = Lookup(slots | dict.fromkeys(settings.ignore, ignored_truth), otherwise=-1)
        self.pred = Lookup(slots, otherwise=self.bad_prediction)


def _axis_of(settings: Settings, batch: Batch) -> _Axis:
    classes = max(2, batch.width) if settings.labels is None else len(settings.labels)
    return kept_for(settings, ("axis", classes), lambda: _Axis(settings, classes))


def can_count_labels(settings: Settings, batch: Batch, is_deferred: bool) -> bool:
    if not (counting.can_count(settings, batch) and (batch.width or settings.labels is not None)):
        return False
    axis = _axis_of(settings, batch)
    if not (axis.true.fits and (isinstance(batch.true, LazyColumn) or can_upload(batch.true))):
        return False
    crossing = batch.size * (axis.classes if settings.needs_every_score else 1)
    return can_upload(batch.pred) and counting.pays(_layout(settings, batch, axis), batch, crossing, is_deferred)


def _layout(settings: Settings, batch: Batch, axis: _Axis) -> Layout:
    amounts, sums = counting.score_tables(settings, axis.classes + 1)  # the last is each row's highest probability
    amounts[OUTCOMES] = axis.outcomes
    if not axis.has_pairs:
        amounts["false_alarms"] = len(axis.labels)
    if settings.top_k:
        amounts["ranks"] = axis.classes
    return Layout(amounts, sums, batch.options.weights is not None, lambda fetched: _tally(settings, axis, fetched))


def count_labels(settings: Settings, batch: Batch) -> BatchCounts:
    axis = _axis_of(settings, batch)
    counts = BatchCounts(settings, batch, _layout(settings, batch, axis))
    read_true = axis.true.reader(settings, batch.true, batch.shape, batch.pred)
    read_pred = None if batch.width else axis.pred.reader(settings, batch.pred, batch.shape, batch.pred)
    for chunk in chunks(batch, deciding.bytes_a_row(settings, batch)):
        true = read_true(chunk.place).reshape(-1)
        if read_pred is not None:
            _add_classes(counts, axis, chunk, true, read_pred(chunk.place).reshape(-1))
            continue
        scores = deciding.scores_at(batch, chunk)
        pred = deciding.predict(settings, batch, scores, if_bad=axis.bad_prediction)
        _add_classes(counts, axis, chunk, true, pred)
        if settings.needs_scores:
            _add_scores(settings, batch, counts, scores, true.clamp_(0, axis.classes - 1), pred)
    return counts


def _add_classes(counts: BatchCounts, axis: _Axis, chunk: Chunk, true: Any, pred: Any) -> None:
    torch = sys.modules["torch"]
    if axis.has_pairs:
        counts.begin(chunk, torch.add(pred, true, alpha=axis.stride))
        return
    is_right = true == pred
    counts.begin(chunk, torch.add(pred.clamp(max=0), true, alpha=axis.stride).add_(is_right))
    counts.add("false_alarms", pred.clamp(min=0).masked_fill_(is_right, len(axis.labels)))


def _add_scores(settings: Settings, batch: Batch, counts: BatchCounts, scores: Any, true: Any, pred: Any) -> None:
    """`true` holds the columns of the true classes."""
    torch = sys.modules["torch"]
    if settings.top_k:
        counts.add("ranks", deciding.ranks_of(scores, true, pred))
    if not settings.needs_probabilities:
        return
    chances, log_losses = deciding.probabilities(batch, scores, true)
    if settings.bins is not None:
        is_true = torch.arange(chances.shape[1], device=chances.device) == true[:, None]
        if chances.shape[1] > 2:
            with_highest = torch.hstack([chances, chances.amax(1, keepdim=True)])
            counting.add_histograms(settings, counts, with_highest, torch.hstack([is_true, (true == pred)[:, None]]))
        else:
            counting.add_histograms(settings, counts, chances, is_true)
    counts.add_losses(log_losses, deciding.squared_errors(chances, true))


def _tally(settings: Settings, axis: _Axis, fetched: Fetched) -> Tally:
    classes = _classes(axis, fetched)
    tables = {"classes": classes}
    if settings.confusion:
        tables["pairs"] = fetched.tables[OUTCOMES].reshape(len(axis.labels), -1)
    if settings.top_k:
        tables["ranks"] = np.zeros(len(settings.ks) + 1, classes.dtype)
        first_hits = np.searchsorted(settings.ks, np.arange(axis.classes), side="right")
        np.add.at(tables["ranks"], first_hits, fetched.tables["ranks"])
    if settings.needs_probabilities:
        tables["losses"] = fetched.tables["losses"]
    if settings.bins is not None:
        bins, sums = counting.histograms_of(settings, fetched)
        ignored = (0, len(axis.labels) - axis.classes)
        tables["bins"] = np.pad(bins[:-1], [ignored, (0, 0), (0, 0)])
        tables["bin_sums"] = np.pad(sums[:-1], [ignored, (0, 0)])
        tables["confidence"] = bins[-1]
        tables["confidence_sums"] = sums[-1]

    of_one_group: dict[str, Table] = {name: table[None] for name, table in tables.items()}
    of_one_group["totals"] = fetched.totals
    columns = axis.classes if settings.needs_probabilities else None
    tally = Tally(axis.labels, of_one_group, weighted=fetched.is_weighted, columns=columns)
    if settings.labels is not None:
        return tally
    is_seen = classes.sum(axis=1) > 0
    is_seen[: axis.classes] |= settings.needs_probabilities
    return tally.restricted(settings.tables, labels=is_seen, groups=np.ones(1, bool))


def _classes(axis: _Axis, fetched: Fetched) -> Array:
    outcomes = fetched.tables[OUTCOMES].reshape(len(axis.labels), axis.stride)
    classes = np.zeros((len(axis.labels), 3), outcomes.dtype)
    if axis.has_pairs:
        mistakes = outcomes - np.diag(np.diag(outcomes))
        classes[:, TP] = np.diag(outcomes)
        classes[:, FP] = mistakes.sum(axis=0)
        classes[:, FN] = mistakes.sum(axis=1)
    else:
        classes[:, [FN, TP]] = outcomes
        classes[:, FP] = fetched.tables["false_alarms"]
    return classes
