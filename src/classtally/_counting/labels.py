"""Batches of one label a row. Rows are counted first, and only the distinct values are judged."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from classtally._counting.batch import STRETCH, Batch, stretches
from classtally._counting.bulk import bulk_tallies
from classtally._counting.codes import Span, affordable, count_codes, occupied
from classtally._counting.kept import Kept
from classtally._counting.vetting import Vetting
from classtally._inputs.coded import Array, Coded, Column, broken_codes, is_narrow, require_shape, span, unify
from classtally._inputs.columns import as_column
from classtally._inputs.rows import as_rows
from classtally._labels import INT64_MAX, Label
from classtally._state.axis import Keys
from classtally._state.layout import FN, FP, TP, layouts
from classtally._state.settings import Settings
from classtally._state.sparse import Sparse, Table
from classtally._state.tally import Tally, pick, select

_SORTED_ROWS = 4096  # up to here, sorting scattered integers beats hashing them


@dataclass
class LabelBatch(Batch):
    columns: Sequence[Column]  # the truth, then each model's predictions
    vetting: Vetting
    stretch: int = STRETCH

    def tallies(self, start: int, stop: int) -> Iterator[Tally]:
        if not self.settings.paired:
            start = yield from bulk_tallies(self.settings, self.columns[0], self.columns[1], self.rows, start, stop)
        for first, last in stretches(start, stop, self.stretch):
            yield self.count_stretch(first, last, [column.read(first, last) for column in self.columns])[0]

    def ignored(self, start: int, stop: int) -> Array | None:
        ignore = self.settings.ignore
        return None if ignore is None else self.columns[0].read(start, stop).equals(ignore)

    def rows_per_thread(self) -> int:
        if any(column.needs_gil for column in self.columns):
            return INT64_MAX
        return STRETCH if self.columns[0].integers is None else 2 * STRETCH

    def find(self, label: Label) -> str | None:
        for start, stop in stretches(0, self.rows.size):
            for column in self.columns:
                if (found := column.read(start, stop).equals(label)).any():
                    return column.where(start + int(found.argmax()))
        return None

    def count_stretch(self, start: int, stop: int, coded: Sequence[Coded]) -> tuple[Tally, Kept]:
        """The tally of columns already read, and the rows that it covers."""
        ignore = self.settings.ignore
        kept = Kept(self.rows, start, stop, None if ignore is None else coded[0].equals(ignore))
        tables: dict[str, Table] = {"totals": kept.totals()}
        if not kept.size:
            return kept.tally((), tables), kept
        codes, low, values = _on_one_axis([column.take(kept.index) for column in coded])
        counted, seen = _count(self.settings, kept, codes, Span(low, len(values)))
        labels = pick(values, seen)
        if (fault := self.vetting.first_fault(labels, seen + low, codes)) is not None:
            column, row, invalid = fault
            raise invalid.error(self.columns[column].where(kept.position(row)))
        shapes, width = layouts(self.settings), len(values)
        for name, table in counted.items():
            is_whole = isinstance(table, Sparse) and len(seen) == width
            tables[name] = table if is_whole else select(table, shapes[name], (None, 0), (seen, width))
        return kept.tally(labels, tables), kept


def label_batch(settings: Settings, named: dict[str, Any], **extras: Any) -> LabelBatch:
    """A batch from the label arguments, truth first, and the keyword arguments of an update."""
    true, *preds = columns = [as_column(value, name) for name, value in named.items()]
    for pred in preds:
        require_shape(pred.name, pred.shape, true.shape)
    rows = as_rows(true.shape, [column.hidden for column in columns], **extras)
    return LabelBatch(settings, rows, columns, Vetting(settings))


def _on_one_axis(columns: Sequence[Coded]) -> tuple[list[Array], int, Keys]:
    """Codes, the lowest possible code, and the value of each code from there up."""
    if all(column.values is None for column in columns):
        codes = [column.codes for column in columns]
        low, width = span(*codes)
        if is_narrow(width, len(codes[0])) and low + width <= INT64_MAX:
            return codes, low, range(low, low + width)
        if len(codes[0]) <= _SORTED_ROWS:
            distinct, places = np.unique(np.concatenate(codes).astype(np.int64), return_inverse=True)
            return list(places.reshape(len(codes), -1)), 0, distinct
    codes, values = unify(columns)
    return codes, 0, values


def _count(settings: Settings, kept: Kept, codes: list[Array], labels: Span) -> tuple[dict[str, Table], Array]:
    """Tables on the span's axis, and the places on it that are in use."""
    groups = len(kept.group_keys)
    if settings.paired or not affordable(3 * groups * (labels.width + 1), 4 * kept.size):
        coords = _coords(kept, codes, labels, slice(None))
        tables: dict[str, Table] = {} if settings.paired else {"classes": classes_of(coords, kept.amounts)}
        if settings.paired or settings.confusion:
            tables["joint" if settings.paired else "pairs"] = Sparse.of(coords, kept.amounts)
        return tables, np.flatnonzero(np.bincount(coords[1:].reshape(-1)))

    true, pred = codes
    rows, classes, pairs = count_codes(
        true,
        pred,
        labels,
        groups=kept.groups,
        group_span=Span(0, groups),
        weights=kept.amounts,
        want_pairs=settings.confusion,
    )
    if rows < kept.size:
        raise broken_codes()
    tables = {"classes": classes}
    if settings.confusion and pairs is not None:
        tables["pairs"] = pairs
    elif settings.confusion:
        # The diagonal is the true positives, so only the wrong rows need an entry each.
        wrong, (group, label) = np.flatnonzero(true != pred), np.nonzero(classes[..., TP])
        errors = Sparse.of(_coords(kept, codes, labels, wrong), None if kept.amounts is None else kept.amounts[wrong])
        tables["pairs"] = errors.plus(Sparse.of([group, label, label], classes[group, label, TP]))
    return tables, np.flatnonzero(occupied(classes))


def _coords(kept: Kept, codes: list[Array], labels: Span, rows: Array | slice) -> Array:
    """The group of each of these rows, and the place of each of its labels."""
    columns = [column[rows] for column in codes]
    coords = np.zeros((1 + len(codes), len(columns[0])), np.int64)
    if kept.groups is not None:
        coords[0] = kept.groups[rows]
    for axis, column in enumerate(columns, 1):
        np.subtract(column, labels.low, out=coords[axis])
    return coords


def classes_of(pairs: Array, amounts: Array | None) -> Sparse:
    """The "classes" table of entries given as rows of group, truth and prediction."""
    group, true, pred = pairs
    wrong = np.flatnonzero(true != pred)
    by_truth = Sparse.of([group, true, np.where(true == pred, TP, FN)], amounts)
    by_prediction = [group[wrong], pred[wrong], np.full(len(wrong), FP)]
    return by_truth.plus(Sparse.of(by_prediction, None if amounts is None else amounts[wrong]))
