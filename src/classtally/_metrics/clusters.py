"""Errors that hold when rows come in clusters: a jackknife over the buckets that the clusters were hashed into.

With `over="groups"`, it is over the slices instead.
"""

import math
from typing import Any

import numpy as np

from classtally._metrics.choice import Options
from classtally._metrics.evaluate import evaluate
from classtally._metrics.stacks import LeftOut, Stack
from classtally._metrics.tables import ResultTables
from classtally._state.sparse import Array
from classtally._state.tables import ROWS
from classtally._support.errors import InputError

FEW_CLUSTERS = 20


def buckets_of(tables: ResultTables) -> tuple[Array, Array]:
    """The places in `by_cluster` that hold these rows, and the bucket of each."""
    snapshot = tables.snapshot
    (owners, buckets) = tables.snapshot.cluster_places
    assert snapshot.by_cluster is not None
    if tables.groups is None:
        places = np.arange(len(owners))
    else:  # keys are sorted, so a group's buckets lie together
        starts = np.searchsorted(owners, tables.groups, side="left")
        ends = np.searchsorted(owners, tables.groups, side="right")
        places = np.concatenate([np.arange(start, end) for start, end in zip(starts, ends, strict=True)])
    places = places[snapshot.by_cluster.dense("totals")[places, ROWS] > 0]
    if (buckets[places] < 0).any():
        raise InputError("Some rows were counted without clusters=, so there is no interval. Pass it with every batch.")
    return places, buckets[places]


def bucket_count(tables: ResultTables) -> int:
    return len(np.unique(buckets_of(tables)[1]))


def bucket_counts(tables: ResultTables) -> Array:
    """For each group of a whole result."""
    owners, _ = tables.snapshot.cluster_places
    places, _ = buckets_of(tables)
    return np.bincount(owners[places], minlength=len(tables.snapshot.groups))


def by_bucket(tables: ResultTables, kind: type[Stack] = Stack) -> tuple[Array, Stack]:
    """The occupied buckets, and the tables of each."""
    places, buckets = buckets_of(tables)
    occupied, owners = np.unique(buckets, return_inverse=True)
    assert tables.snapshot.by_cluster is not None
    return occupied, kind(tables.snapshot.by_cluster, places, owners, len(occupied))


def without_each(tables: ResultTables) -> tuple[Array, Stack]:
    """The occupied buckets, and the tables without each in turn."""
    return by_bucket(tables, LeftOut)


def is_jackknifed(tables: ResultTables, options: Options) -> bool:
    return tables.has_clusters or options.over is not None


def by_unit(tables: ResultTables, options: Options, kind: type[Stack] = Stack) -> tuple[list[Any], Stack]:
    """What the jackknife leaves out in turn, buckets or slices: their keys, and the tables of each."""
    if options.over is None:
        occupied, stack = by_bucket(tables, kind)
        return occupied.tolist(), stack
    snapshot = tables.snapshot
    if tables.groups is not None or len(snapshot.groups) == 1:
        raise InputError('over="groups" needs slices, and there are none. Pass groups= when counting.')
    if snapshot.dense("totals")[0, ROWS]:
        raise InputError('Some rows were counted without groups=, so over="groups" cannot place them. Pass it always.')
    return list(snapshot.groups[1:]), kind(snapshot, np.arange(1, len(snapshot.groups)))


def left_out(tables: ResultTables, name: str, options: Options) -> dict[Any, float]:
    """The metric without each bucket or slice in turn."""
    keys, stack = by_unit(tables, options, LeftOut)
    return dict(zip(keys, evaluate(stack, name, options).tolist(), strict=True))


def variance(values: Any) -> float:
    """Infinite if it can't be told, as when one bucket alone makes the metric defined."""
    values = np.array(list(values))
    if len(values) < 2 or not np.isfinite(values).all():
        return math.inf
    return float((len(values) - 1) * values.var()) if np.ptp(values) > 1e-13 else 0.0
