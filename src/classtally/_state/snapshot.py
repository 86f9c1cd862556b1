"""A state frozen at one moment, with its axes in the order that is reported and saved."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from classtally._state.axis import as_list
from classtally._state.regrouping import with_keys
from classtally._state.scores import Run, ScoreCounts
from classtally._state.sparse import Array, Cells, Table, as_sparse
from classtally._state.state import State
from classtally._state.tally import CLUSTER, Tally, select


class Snapshot:
    """Taking one only copies the dense tables. Sorting and summing wait until a table is asked for."""

    def __init__(self, state: State, *, copy: bool = True) -> None:
        """Without `copy`, it is valid only while the state doesn't change."""
        with state.lock:
            self.settings = state.settings
            self.specs = state.specs
            self.group_names = state.group_names
            self.weighted = state.weighted
            self.columns = state.columns
            self.origin = state.origin
            self.shards = state.shards
            self.labels, self._label_slots = state.labels.order()
            self.groups, self._group_slots = state.groups.order()
            self._unsorted = state.contents(copy=copy)
        self.by_cluster: Snapshot | None = None  # the same rows, with the bucket of their cluster in each key
        self._sorted = self._unsorted if self._label_slots is self._group_slots is None else {}
        ignored = self.settings.ignored_classes
        last = as_list(self.labels[max(0, len(self.labels) - len(ignored)) :])
        self.class_count = len(self.labels) - sum(label in ignored for label in last)

    @cached_property
    def group_places(self) -> dict[Any, int]:
        """Each slice's place, by the key that users know it under: a tuple only if it has several parts."""
        return {key[0] if len(key) == 1 else key: place for place, key in enumerate(self.groups) if key}

    @cached_property
    def cluster_places(self) -> tuple[Array, Array]:
        """For each group of `by_cluster`, its place here, and its bucket or -1."""
        assert self.by_cluster is not None
        places = {key: place for place, key in enumerate(self.groups)}
        pairs = [(places[key[:-1]], key[-1] if key else -1) for key in self.by_cluster.groups]
        owners, buckets = np.array(pairs).T
        return owners, buckets

    def as_tally(self) -> Tally:
        tables = {name: self._table(name) for name in self.specs}
        tally = Tally(self.labels, tables, as_list(self.groups), self.group_names, self.weighted, self.columns)
        return replace(tally, shards=self.shards, origin=self.origin)

    def dense(self, name: str) -> Array:
        table = self._sorted[name] if name in self._sorted else self._table(name)
        assert isinstance(table, np.ndarray)
        return table

    def cells(self, name: str) -> Cells:
        table = self._sorted[name] = as_sparse(self._table(name)).summed()
        coords, amounts = table.cells()
        return Cells(coords, amounts.astype(np.float64 if self.weighted else np.int64, copy=False))

    def scores(self, name: str) -> Run:
        table = self._table(name)
        assert isinstance(table, ScoreCounts)
        ordered = self._sorted[name] = table.summed()
        return ordered.ordered()

    def _table(self, name: str) -> Table:
        if name not in self._sorted:
            groups = self._group_slots, len(self.groups)
            labels = self._label_slots, len(self.labels)
            self._sorted[name] = select(self._unsorted[name], self.specs[name], groups, labels)
        return self._sorted[name]


def snapshot_of(state: State) -> Snapshot:
    """With the buckets of clusters summed out of its slices."""
    with state.lock:
        whole = Snapshot(state)
        if CLUSTER not in state.group_names:
            return whole
        summed = State(state.settings)
        summed.add(with_keys(state.view(), [key[:-1] for key in state.groups.keys], state.group_names[:-1]))
    snapshot = Snapshot(summed, copy=False)
    snapshot.by_cluster = whole
    return snapshot
