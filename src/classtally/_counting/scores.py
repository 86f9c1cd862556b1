"""Batches of one true label a row and scores: a score for each class, or one for the second of two."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from classtally._counting.batch import Batch, stretches
from classtally._counting.histograms import single_label_tables
from classtally._counting.kept import Kept
from classtally._counting.labels import LabelBatch
from classtally._counting.vetting import Vetting
from classtally._errors import InputError
from classtally._inputs.coded import Array, Coded, Column
from classtally._inputs.rows import Rows, as_rows
from classtally._inputs.scores import SCORES_PER_THREAD, Scores
from classtally._labels import judge_all
from classtally._state.axis import IntegerAxis, Keys, as_list
from classtally._state.settings import Settings
from classtally._state.sparse import Table
from classtally._state.tally import Tally, pick


@dataclass
class ScoreBatch(Batch):
    labels: LabelBatch  # holds the truth; predictions are handed to it a stretch at a time
    scores: Scores
    column_labels: Keys

    def tallies(self, start: int, stop: int) -> Iterator[Tally]:
        for first, last in stretches(start, stop, self.scores.stretch_rows(self.settings.bins is not None)):
            true, predicted = self.labels.columns[0].read(first, last), self._predict(first, last)
            tally, kept = self.labels.count_stretch(first, last, [true, as_labels(predicted, self.column_labels)])
            if self.settings.needs_scores and kept.size:
                columns = self._columns_of(true)
                if self.settings.top_k:
                    tally.tables["ranks"] = self._ranks(first, last, kept, columns, predicted)
                if self.settings.bins is not None:
                    tables = single_label_tables(self.settings, self.scores, kept, kept.take(columns))
                    yield kept.tally(self.column_labels, tables, len(self.column_labels))
            yield tally

    def ignored(self, start: int, stop: int) -> Array | None:
        return self.labels.ignored(start, stop)

    def with_rows(self, rows: Rows) -> Self:
        return replace(self, rows=rows, labels=self.labels.with_rows(rows))

    def rows_per_thread(self) -> int:
        if type(self.scores) is not Scores:
            return max(1, self.rows.size)  # a device does its own splitting
        return max(1, (2**19 if self.scores.width == 1 else SCORES_PER_THREAD) // self.scores.width)

    def _predict(self, start: int, stop: int) -> Array:
        if self.scores.width > 1:
            predicted = self.scores.argmax(start, stop)
            invalid = predicted < 0
        else:
            predicted = self.scores.exceed(start, stop, self.settings.threshold)[:, 0].astype(np.int64)
            invalid = predicted > 1
        if invalid.any():
            if (counted := invalid & (self.multiplicity(start, stop) > 0)).any():
                raise self.scores.error(start + int(counted.argmax()))
            predicted[invalid] = 0
        return predicted

    def _columns_of(self, true: Coded) -> Array:
        """The score column of each row's true label. It is meaningless in rows that don't count."""
        axis = self.settings.axis or IntegerAxis(range(len(self.column_labels)))
        if true.values is None and isinstance(axis, IntegerAxis):
            return axis.locate(true.codes)
        codes, values = true.used()
        return np.asarray(axis.locate(judge_all(values))[codes])

    def _ranks(self, start: int, stop: int, kept: Kept, columns: Array, predicted: Array) -> Table:
        ranks = self.scores.ranks(start, stop, columns) if self.scores.width > 1 else columns != predicted
        first_hit = np.searchsorted(self.settings.top_k, kept.take(ranks), side="right")
        return kept.table([first_hit], (len(self.settings.top_k) + 1,))


def as_labels(columns: Array, column_labels: Keys) -> Coded:
    """Column numbers as the labels that they stand for."""
    if isinstance(column_labels, range):
        return Coded(columns)
    if isinstance(column_labels, np.ndarray):
        return Coded(column_labels[columns])
    codes, used = Coded(columns).used()
    return Coded(codes, as_list(pick(column_labels, np.array(used, np.int64))))


def labels_of_columns(settings: Settings, name: str, width: int) -> Keys:
    """The label of each column of a matrix: as declared, or else its number."""
    if settings.labels is None:
        return range(width)
    if len(settings.labels) != width:
        raise InputError(
            f"{name} has {width:,} classes, but {len(settings.labels):,} labels are declared. "
            "Declare one label for each, in order, or check axis=."
        )
    return settings.labels


def score_batch(settings: Settings, true: Column, scores: Scores, **extras: Any) -> ScoreBatch:
    if scores.width == 1 and settings.labels is not None and len(settings.labels) != 2:
        raise InputError(
            f"{scores.name} has one score for each label in y_true, which suits two classes, but "
            f"{len(settings.labels):,} are declared. Pass y_true as labels and not one-hot, or set multilabel=True."
        )
    column_labels = labels_of_columns(settings, scores.name, max(2, scores.width))
    hidden = None if scores.hidden is None else np.asarray(scores.hidden.any(axis=-1))
    rows = as_rows(true.shape, [true.hidden, hidden], **extras)
    vetting = Vetting(settings, score_columns=len(column_labels))
    labels = LabelBatch(settings, rows, [true, replace(true, name=scores.name)], vetting)
    return ScoreBatch(settings, rows, labels, scores, column_labels)
