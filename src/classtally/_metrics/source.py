"""The tables behind one result: a snapshot, summed over all its groups or some of them."""

from functools import cached_property
from typing import Any

import numpy as np

from classtally._errors import InputError
from classtally._inputs.arrays import as_numbers
from classtally._labels import INT64_MAX, Label, quote
from classtally._metrics.formulas import Counts
from classtally._state.axis import as_list
from classtally._state.layout import FN, FP, ROWS, TP, UNJUDGED
from classtally._state.settings import Settings, make_settings
from classtally._state.snapshot import Snapshot
from classtally._state.sparse import Array, Cells, Sparse
from classtally._state.state import State

# What subtracting float sums can leave behind, relative to the total.
_RESIDUE = 1e-14


class Source:
    """Label axes hold the classes in the reported order. In cells, the ignored label follows them."""

    is_separate = False
    has_tn = True

    def __init__(self, snapshot: Snapshot, groups: list[int] | None = None) -> None:
        self.snapshot, self.groups = snapshot, groups
        self.settings: Settings = snapshot.settings
        self.weighted = snapshot.weighted
        self.classes = self.dense("classes")[: snapshot.class_count]
        self.totals = self.dense("totals")
        self.n = int(self.totals[ROWS])
        self._float_fields: Array | None = None

    @property
    def is_single_label(self) -> bool:
        return not self.settings.multilabel

    def dense(self, name: str) -> Array:
        table = self.snapshot.dense(name)
        if self.groups is not None:
            table = table[self.groups]
        return table[0] if len(table) == 1 else table.sum(axis=0)

    def cells(self, name: str) -> Cells:
        return cells_of(self.snapshot, name, self.groups)

    @cached_property
    def labels(self) -> tuple[Label, ...]:
        return tuple(as_list(self.snapshot.labels[: len(self.classes)]))

    @cached_property
    def places(self) -> dict[Label, int]:
        return {label: place for place, label in enumerate(self.labels)}

    @cached_property
    def weight(self) -> Any:
        """The sum of the rows' weights, which without weights is `n`."""
        if not self.weighted:
            return self.n
        if self.is_single_label:
            return float(self.classes[:, TP].sum() + self.classes[:, FN].sum())
        return float(self.cells("samples").amounts.sum())

    @cached_property
    def tn(self) -> Array:
        tn = self.weight - self.classes.sum(axis=1)
        return np.where(tn > _RESIDUE * self.weight, tn, 0.0) if self.weighted else np.asarray(tn)

    def counts(self, with_tn: bool) -> Counts:
        """Floats, so that no formula overflows. Without `with_tn`, the `tn` field is not meaningful."""
        if self._float_fields is None:
            self._float_fields = self.classes.T.astype(np.float64, order="C")
        fields = self._float_fields
        if with_tn and not self.has_tn:
            raise InputError("This metric needs true negatives. Pass tn to Result.from_counts.")
        return Counts(fields[TP], fields[FP], fields[FN], self.tn.astype(np.float64) if with_tn else fields[TP])

    def counts_with_ignored(self, with_tn: bool) -> Counts:
        """`counts`, then the ignored label if it was predicted: it has false positives and nothing else."""
        counts = self.counts(with_tn)
        table = self.dense("classes")
        if len(table) == len(self.classes):
            return counts
        fp = table[-1, FP]
        return Counts(*map(np.append, counts, (0, fp, 0, max(0, self.weight - fp))))


def cells_of(snapshot: Snapshot, name: str, groups: list[int] | None) -> Cells:
    """A sparse table, summed over these groups or over all."""
    coords, amounts = snapshot.cells(name)
    if groups is not None:
        bounds = zip(*np.searchsorted(coords[0], np.array([groups]) + np.array([[0], [1]])), strict=True)
        chosen = np.concatenate([np.arange(first, last) for first, last in bounds])
        coords, amounts = coords[:, chosen], amounts[chosen]
    if len(groups or snapshot.groups) == 1:
        return Cells(coords[1:], amounts)
    return Sparse.of(coords[1:], amounts).cells()


class SeparateSource(Source):
    """Classes that were measured separately. Like a multilabel state's, their totals may differ."""

    is_separate = True

    def __init__(self, tp: Any, fp: Any, fn: Any, tn: Any, labels: Any) -> None:
        named = {"tp": tp, "fp": fp, "fn": fn} | ({} if tn is None else {"tn": tn})
        fields = [_checked_counts(value, name) for name, value in named.items()]
        settings = make_settings(len(fields[0]) if labels is None else labels, multilabel=True)
        assert settings.labels is not None
        for name, field in zip(named, fields, strict=True):
            if len(field) != len(settings.labels):
                raise InputError(
                    f"{name} has {len(field)} entries for {len(settings.labels)} classes. Pass one a class."
                )
        super().__init__(Snapshot(State(settings)))
        table = np.stack(fields, axis=1)
        self.weighted, self.has_tn = table.dtype.kind == "f", tn is not None
        self.classes = table[:, :UNJUDGED]
        self.tn = table[:, -1] if self.has_tn else np.full(len(table), np.nan)
        self.weight = max(map(sum, table.tolist()))
        if self.weight > INT64_MAX:
            raise InputError("A class's counts add up to more than an int64 holds. Scale them down.")
        self.n = int(np.ceil(self.weight)) if self.weighted else self.weight


def _checked_counts(value: Any, name: str) -> Array:
    counts, _ = as_numbers(value, name)
    if counts.ndim != 1 or not counts.size:
        raise InputError(f"{name} has shape {counts.shape}. Pass one count a class.")
    valid = (counts >= 0) & (counts.astype(np.float64) < 2.0**63)
    if not valid.all():
        place = int(valid.argmin())
        raise InputError(f"{name}[{place}] is {quote(counts[place].item())}. Pass a finite count, 0 or more.")
    return counts.astype(np.int64 if (counts % 1 == 0).all() else np.float64)
