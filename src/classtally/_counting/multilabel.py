"""Multilabel batches in which either side is a dense matrix of indicators or scores."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from classtally import _kernels
from classtally._counting import on_device
from classtally._counting.batch import Batch, stretches
from classtally._counting.histograms import multilabel_tables
from classtally._counting.kept import Kept
from classtally._counting.members import MemberBatch, vetted_members
from classtally._counting.scores import labels_of_columns
from classtally._counting.vetting import Vetting
from classtally._errors import InputError
from classtally._inputs import device
from classtally._inputs.arrays import as_numbers, library_of
from classtally._inputs.coded import Array, require_shape
from classtally._inputs.columns import flat_stretch
from classtally._inputs.device import classes_last, to_host
from classtally._inputs.indicators import LabelSets, Matrix
from classtally._inputs.rows import as_mask, as_rows
from classtally._inputs.scores import Scores
from classtally._kernels import INVALID, UNJUDGED
from classtally._labels import INT64_MAX, INT64_MIN
from classtally._state.axis import IntegerAxis, Keys
from classtally._state.settings import Settings
from classtally._state.sparse import Table
from classtally._state.tally import Tally

# The kernel sums weights plainly, which keeps 12 digits over this many rows.
_WEIGHTED_ROWS = 4096

Side = Matrix | LabelSets | Scores


@dataclass
class MatrixBatch(Batch):
    true: Matrix | LabelSets
    pred: Side
    column_labels: Keys
    hidden: Array | None  # cells that a mask leaves out

    def tallies(self, start: int, stop: int) -> Iterator[Tally]:
        size = max(1, 2**20 // len(self.column_labels))
        if self._on_device():
            size = max(1, stop - start)
        elif self.rows.weights is not None:
            size = min(size, _WEIGHTED_ROWS)
        for first, last in stretches(start, stop, size):
            yield self._count(first, last)

    def ignored(self, start: int, stop: int) -> Array | None:
        return self._wholly_unjudged(self._truth(start, stop))

    def rows_per_thread(self) -> int:
        return max(1, self.rows.size if self._on_device() else 2**20 // len(self.column_labels))

    def _count(self, start: int, stop: int) -> Tally:
        true = self._truth(start, stop)
        kept = Kept(self.rows, start, stop, self._wholly_unjudged(true))
        tables: dict[str, Table] = {"totals": kept.totals()}
        if not kept.size:
            return kept.tally((), tables)
        true, pred = kept.take(true), kept.take(self._cells(self.pred, start, stop, None))
        if max(int(true.max()), int(pred.max())) == INVALID:
            self._refuse_invalid(kept, to_host(true), to_host(pred))
        if self._on_device() and not (kept.weighted and true.device.type == "mps"):  # MPS has no float64
            tables["classes"], samples = on_device.count_indicators(kept, true, pred)
        else:
            tables["classes"], samples = _count_on_host(
                kept, *(np.ascontiguousarray(to_host(side)) for side in (true, pred))
            )
        tables["samples"] = kept.table(list(samples), tuple(samples.max(axis=1) + 1))
        if self.settings.bins is not None and isinstance(self.pred, Scores):
            tables |= multilabel_tables(self.settings, self.pred, kept, true)
        return kept.tally(self.column_labels, tables, len(self.column_labels) if self.settings.labels is None else None)

    def _on_device(self) -> bool:
        sides = [getattr(side, "array", None) for side in (self.true, self.pred)]
        return all(library_of(side) == "torch" and device.on_device(side) for side in sides)

    def _truth(self, start: int, stop: int) -> Any:
        ignore = self.settings.ignore
        usable = isinstance(ignore, int) and INT64_MIN <= ignore <= INT64_MAX
        cells = self._cells(self.true, start, stop, ignore if usable else None)
        if self.hidden is not None:
            cells[flat_stretch(self.hidden, start, stop, trailing=1)] = UNJUDGED
        return cells

    def _wholly_unjudged(self, true: Any) -> Array | None:
        if self.settings.ignore is None and self.hidden is None:
            return None
        return to_host((true == UNJUDGED).all(1))

    def _cells(self, side: Side, start: int, stop: int, ignore: Any) -> Any:
        """Rows × labels of 0, 1, `UNJUDGED` or `INVALID`."""
        if self._on_device() and not isinstance(side, LabelSets):
            return on_device.read_cells(side, self.settings, ignore).reshape(-1, side.width)[start:stop]
        if isinstance(side, Scores):
            return side.exceed(start, stop, self.settings.threshold)
        cells = np.zeros((stop - start, len(self.column_labels)), np.uint8)
        if isinstance(side, Matrix):
            _kernels.multilabel.read_cells(side.stretch(start, stop).reshape(-1), ignore, cells.reshape(-1))
            return cells
        vetting, kept = Vetting(self.settings, score_columns=cells.shape[1]), Kept(self.rows, start, stop)
        ((rows, codes),), labels = vetted_members(vetting, kept, {side.name: side.members(start, stop)})
        columns = (self.settings.axis or IntegerAxis(range(cells.shape[1]))).locate(labels)
        cells[kept.take(np.arange(stop - start))[rows], columns[codes]] = 1
        return cells

    def _refuse_invalid(self, kept: Kept, true: Array, pred: Array) -> None:
        invalid = (true == INVALID) | ((pred == INVALID) & (true != UNJUDGED))
        if invalid.any():
            row, column = map(int, np.unravel_index(invalid.argmax(), invalid.shape))
            side = self.true if true[row, column] == INVALID else self.pred
            assert not isinstance(side, LabelSets)
            raise side.error(kept.position(row), column)


def multilabel_batch(settings: Settings, true: Matrix | LabelSets, pred: Side, **extras: Any) -> Batch:
    require_shape(pred.name, _shape(pred, true), _shape(true, pred))
    matrices = [side for side in (true, pred) if not isinstance(side, LabelSets)]
    hidden = [side.hidden for side in matrices if side.hidden is not None]
    if matrices and extras["mask"] is not None:
        mask, _ = as_numbers(extras["mask"], "mask")
        if mask.ndim == len(true.row_shape) + 1 and mask.size != np.prod(true.row_shape):
            cells = classes_last(as_mask(mask, mask.shape), matrices[0].class_axis)
            require_shape("mask", cells.shape, _shape(true, pred), "the cells have shape")
            hidden, extras = [*hidden, ~cells], extras | {"mask": None}
    rows = as_rows(true.row_shape, [], **extras)
    if not matrices or not rows.size:
        return MemberBatch(settings, rows, true, pred, Vetting(settings), None)  # type: ignore[arg-type]

    width = matrices[0].width
    if not width:
        raise InputError(f"{matrices[0].name} has no columns. Pass a rows × labels matrix.")
    labels = labels_of_columns(settings, matrices[0].name, width)
    if isinstance(pred, Scores):
        if isinstance(settings.threshold, tuple) and len(settings.threshold) != width:
            raise InputError(
                f"threshold has {len(settings.threshold)} values, but {pred.name} has {width} labels. "
                "Pass one for each label."
            )
    elif not hidden and settings.ignore not in (0, 1) and all(map(_lists_members, (true, pred))):
        return MemberBatch(settings, rows, true, pred, Vetting(settings, score_columns=width), labels)
    return MatrixBatch(settings, rows, true, pred, labels, np.logical_or.reduce(hidden) if hidden else None)


def _lists_members(side: Matrix | LabelSets) -> bool:
    return isinstance(side, LabelSets) or side.is_plain_sparse()


def _shape(side: Side, other: Side) -> tuple[int, ...]:
    """Label sets have no width, so they take the other side's."""
    wide = other if isinstance(side, LabelSets) else side
    return side.row_shape if isinstance(wide, LabelSets) else (*side.row_shape, wide.width)


def _count_on_host(kept: Kept, true: Array, pred: Array) -> tuple[Array, Array]:
    # Narrow counters fit more labels in a vector; a stretch has far too few rows to overflow them.
    dtype = np.int32 if kept.amounts is None else kept.amounts.dtype
    classes = np.zeros((len(kept.group_keys), 4, true.shape[1]), dtype)
    samples = np.empty((3, kept.size), np.int64)
    _kernels.multilabel.count_indicators(true, pred, kept.groups, kept.amounts, classes, samples)
    return classes.transpose(0, 2, 1), samples
