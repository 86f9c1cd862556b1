"""The tables behind one result: a snapshot, summed over all its groups or some of them."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, cast

import numpy as np

from classtally._inputs.arrays import as_numbers, library_of, widened
from classtally._metrics.formulas import Counts
from classtally._state.axis import as_list
from classtally._state.settings import Settings, make_settings
from classtally._state.snapshot import Snapshot
from classtally._state.sparse import Array, Cells, Sparse
from classtally._state.state import State
from classtally._state.tables import FN, FP, ROWS, TOKENS, TP, UNSCORED
from classtally._state.traits import TaskTraits
from classtally._support.errors import InputError, quote
from classtally._support.labels import INT64_MAX, Label

# What subtracting float sums can leave behind, relative to the total.
_RESIDUE = 1e-14


class ResultTables:
    """The sum of the `groups`, or of all. Label axes hold the classes in the reported order.

    In cells, the ignored labels follow them.
    """

    is_separate = is_stack = leaves_out = False
    last_folded: tuple[Array, Any] | None = None  # `folding` keeps it, since a report's metrics share one

    def __init__(self, snapshot: Snapshot, groups: list[int] | None = None) -> None:
        self.snapshot = snapshot
        self.groups = groups
        self.settings: Settings = snapshot.settings
        task = snapshot.settings.task
        self.weighted = snapshot.weighted
        self.class_count = snapshot.class_count
        self.has_one_label = task.has_one_label
        self.has_tn = task.has_true_negatives
        self.has_clusters = snapshot.by_cluster is not None
        self.classes = self.dense("classes")[..., : self.class_count, :]
        self.totals = self.dense("totals")
        rows, field = (self.dense("tokens"), TOKENS) if self.settings.task.has_sentences else (self.totals, ROWS)
        self.n: Any = rows[:, field] if self.is_stack else rows.item(field)
        self._float_fields: Array | None = None
        self._cells: dict[str, Cells] = {}

    @property
    def whole(self) -> "ResultTables":
        """For a stack, the sum of all groups."""
        return self

    def or_nan(self, value: Any) -> Any:
        """With no rows, every metric is NaN."""
        return float(value) if self.n else np.nan

    def dense(self, name: str) -> Array:
        table = self.snapshot.dense(name)
        if self.groups is not None:
            table = table[self.groups]
        return table[0] if len(table) == 1 else table.sum(axis=0)

    def groups_of_entries(self) -> list[Sequence[int]]:
        """For a table that can't be summed ahead: the groups behind each entry. Only a stack has several entries."""
        return [range(len(self.snapshot.groups)) if self.groups is None else self.groups]

    def of_entries(self, sums: Array) -> Array:
        """From sums over `groups_of_entries` to the form that `dense` gives."""
        return sums[0]

    def cells(self, name: str) -> Cells:
        if name not in self._cells:  # a report asks for each metric's interval
            self._cells[name] = cells_of(self.snapshot, name, self.groups)
        return self._cells[name]

    def sum_cells(self, name: str, factor: Callable[..., Array] | None = None) -> Any:
        """The sum of a sparse table's amounts, each times `factor` of its coordinates."""
        coords, amounts = self.cells(name)
        return (amounts if factor is None else amounts * factor(*coords)).sum().item()

    @cached_property
    def labels(self) -> tuple[Label, ...]:
        return tuple(as_list(self.snapshot.labels[: self.class_count]))

    @cached_property
    def places(self) -> dict[Label, int]:
        return {label: place for place, label in enumerate(self.labels)}

    @cached_property
    def weight(self) -> Any:
        """The sum of the rows' weights, which without weights is `n`."""
        if not self.weighted:
            return self.n
        if "samples" in self.settings.tables:
            return self.sum_cells("samples")
        if self.settings.task.has_sentences:
            weight = self.dense("matches").sum(axis=-1)
        else:
            weight = self.classes[..., TP].sum(axis=-1) + self.classes[..., FN].sum(axis=-1)
        return weight if self.is_stack else float(weight)

    @cached_property
    def tn(self) -> Array:
        if not self.has_tn:
            return np.full(self.classes.shape[:-1], np.nan)
        weight = np.expand_dims(self.weight, -1)
        tn = weight - self.classes.sum(axis=-1)
        return np.where(tn > _RESIDUE * weight, tn, 0.0) if self.weighted else np.asarray(tn)

    @cached_property
    def by_name(self) -> dict[str, Label]:
        """The labels by their display names, and by what a log of scores calls them."""
        names = [*self.snapshot.origin.own_names().items(), *(self.settings.names or {}).items()]
        return {name: label for label, name in names}

    def counts(self, with_tn: bool) -> Counts:
        """Floats, so that no formula overflows. Without `with_tn`, the `tn` field is not meaningful."""
        if self._float_fields is None:
            by_field = self.classes.transpose(2, 0, 1) if self.is_stack else self.classes.T
            self._float_fields = by_field.astype(np.float64, order="C")
        fields = self._float_fields
        if with_tn and not self.has_tn:
            remedy = "Pass tn to Result.from_counts" if self.is_separate else "Entities have none: use an F-score"
            raise InputError(f"This metric needs true negatives. {remedy}.")
        return Counts(fields[TP], fields[FP], fields[FN], self.tn.astype(np.float64) if with_tn else fields[TP])

    def counts_with_ignored(self, with_tn: bool) -> Counts:
        """`counts`, then the ignored labels that were predicted: they have false positives and nothing else."""
        counts = self.counts(with_tn)
        for place in range(self.class_count, len(self.snapshot.labels)):
            fp = self.dense("classes")[..., place, FP]
            counts = appended(counts, (0, fp, 0, np.maximum(0, self.weight - fp)))
        return counts


def appended(counts: Counts, last: tuple[Any, ...]) -> Counts:
    """The counts with one more class."""
    shape = (*counts.tp.shape[:-1], 1)
    ends = (np.broadcast_to(np.expand_dims(value, -1), shape) for value in last)
    return Counts(*(np.concatenate(pair, axis=-1) for pair in zip(counts, ends, strict=True)))


def cells_of(snapshot: Snapshot, name: str, groups: list[int] | None) -> Cells:
    """A sparse table, summed over these groups or over all."""
    coords, amounts = snapshot.cells(name)
    if groups is not None:
        starts = np.searchsorted(coords[0], groups, side="left")
        ends = np.searchsorted(coords[0], groups, side="right")
        bounds = zip(starts, ends, strict=True)
        chosen = np.concatenate([np.arange(first, last) for first, last in bounds])
        coords = coords[:, chosen]
        amounts = amounts[chosen]
    if len(groups or snapshot.groups) == 1:
        return Cells(coords[1:], amounts)
    return Sparse.of(coords[1:], amounts).cells()


class _Separate(TaskTraits):
    name = "separate"
    has_one_label = False
    averages_unseen = True


class SeparateTables(ResultTables):
    """Classes that were measured separately. Like a multilabel state's, their totals may differ."""

    is_separate = True

    def __init__(self, tp: Any, fp: Any, fn: Any, tn: Any, labels: Any) -> None:
        named = {"tp": tp, "fp": fp, "fn": fn}
        if tn is not None:
            named["tn"] = tn
        named = _aligned(named, labels)
        fields = [_checked_counts(value, name) for name, value in named.items()]
        settings = make_settings(cast(Any, _Separate()), len(fields[0]) if labels is None else labels)
        assert settings.labels is not None
        for name, field in zip(named, fields, strict=True):
            if len(field) != len(settings.labels):
                raise InputError(
                    f"{name} has {len(field)} entries for {len(settings.labels)} classes. Pass one a class."
                )
        super().__init__(Snapshot(State(settings)))
        table = np.stack(fields, axis=1)
        self.weighted = table.dtype.kind == "f"
        self.has_tn = tn is not None
        self.classes = table[:, :UNSCORED]
        self.tn = table[:, -1] if self.has_tn else np.full(len(table), np.nan)
        self.weight = max(map(sum, table.tolist()))
        if self.weight > INT64_MAX:
            raise InputError("A class's counts add up to more than an int64 holds. Scale them down.")
        self.n = int(np.ceil(self.weight)) if self.weighted else self.weight


def _aligned(named: dict[str, Any], labels: Any) -> dict[str, Any]:
    """Series of pandas that have the same index, in one order: that of `labels`, or else that of `tp`."""
    tp = named["tp"]
    are_alike = all(library_of(value) == "pandas" and set(value.index) == set(tp.index) for value in named.values())
    if not are_alike:
        return named
    is_ordered_by_labels = isinstance(labels, list | tuple) and set(labels) == set(tp.index)
    order = list(labels) if is_ordered_by_labels else tp.index
    return {name: value.loc[order] for name, value in named.items()} if tp.index.is_unique else named


def _checked_counts(value: Any, name: str) -> Array:
    counts = widened(as_numbers(value, name)[0])
    if counts.ndim != 1 or not counts.size:
        raise InputError(f"{name} has shape {counts.shape}. Pass one count a class.")
    valid = (counts >= 0) & (counts.astype(np.float64) < 2.0**63)
    if not valid.all():
        place = int(valid.argmin())
        raise InputError(f"{name}[{place}] is {quote(counts[place].item())}. Pass a finite count, 0 or more.")
    return counts.astype(np.int64 if (counts % 1 == 0).all() else np.float64)
