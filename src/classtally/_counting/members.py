"""Multilabel batches of label sets or sparse matrices, counted in time proportional to the labels present."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from classtally._counting.batch import Batch, stretches
from classtally._counting.kept import Kept
from classtally._counting.vetting import Vetting
from classtally._inputs.coded import Array, Coded, unify
from classtally._inputs.indicators import LabelSets, Matrix, Members
from classtally._labels import INT64_MAX, Label
from classtally._state.axis import Keys, as_list
from classtally._state.layout import FN, FP, TP
from classtally._state.sparse import Sparse, Table
from classtally._state.tally import Tally, pick


@dataclass
class MemberBatch(Batch):
    true: LabelSets | Matrix
    pred: LabelSets | Matrix
    vetting: Vetting
    column_labels: Keys | None

    def tallies(self, start: int, stop: int) -> Iterator[Tally]:
        for first, last in stretches(start, stop, 2**16):
            kept = Kept(self.rows, first, last)
            if kept.size and self.column_labels is not None and self.settings.labels is None:
                yield Tally(self.column_labels, {}, columns=len(self.column_labels))
            yield self._count(kept)

    def ignored(self, start: int, stop: int) -> None:
        return None

    def rows_per_thread(self) -> int:
        return INT64_MAX

    def _members(self, side: LabelSets | Matrix, kept: Kept) -> Members:
        rows, labels = side.members(kept.start, kept.stop)
        if isinstance(side, Matrix) and self.column_labels is not None:
            codes, columns = labels.used()
            labels = Coded(codes, as_list(pick(self.column_labels, np.array(columns, np.int64))))
        return Members(rows, labels)

    def _count(self, kept: Kept) -> Tally:
        named = {side.name: self._members(side, kept) for side in (self.true, self.pred)}
        members, labels = vetted_members(self.vetting, kept, named)
        width = max(1, len(labels))
        true, pred = (np.unique(rows * width + codes) for rows, codes in members)
        hits = np.intersect1d(true, pred, assume_unique=True)
        by_field = {TP: hits, FP: np.setdiff1d(pred, hits, True), FN: np.setdiff1d(true, hits, True)}
        rows, codes = np.divmod(np.concatenate(list(by_field.values())), width)
        fields = np.repeat(list(by_field), [len(cells) for cells in by_field.values()])
        samples = np.bincount(fields * kept.size + rows, minlength=3 * kept.size).reshape(3, kept.size)
        amounts = None if kept.amounts is None else kept.amounts[rows]
        tables: dict[str, Table] = {
            "totals": kept.totals(),
            "classes": Sparse.of([kept.group_codes()[rows], codes, fields], amounts),
            "samples": kept.table(list(samples), tuple(samples.max(axis=1, initial=0) + 1)),
        }
        return kept.tally(labels, tables)


def vetted_members(
    vetting: Vetting, kept: Kept, named: dict[str, Members]
) -> tuple[list[tuple[Array, Array]], list[Label]]:
    """For each side, the kept row and the code of each member; and the labels of the codes."""
    place = np.full(kept.stop - kept.start, -1)
    place[kept.take(np.arange(len(place)))] = np.arange(kept.size)
    all_rows, columns = [], []
    for rows, labels in named.values():
        wanted = place[rows] >= 0
        if vetting.settings.ignore is not None:
            wanted &= ~labels.equals(vetting.settings.ignore)
        all_rows.append(place[rows][wanted])
        columns.append(Coded(*labels.take(wanted).used()))
    codes, values = unify(columns)
    if (fault := vetting.first_fault(values, np.arange(len(values)), codes)) is not None:
        side, member, invalid = fault
        raise invalid.error(f"A label in {list(named)[side]}[{kept.position(all_rows[side][member])}]")
    return list(zip(all_rows, codes, strict=True)), values  # type: ignore[return-value]
