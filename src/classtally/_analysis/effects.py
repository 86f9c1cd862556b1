"""What each slice contributed to a change in accuracy, and whether its own change is more than noise."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from classtally._kernels.records import BUCKET_BITS
from classtally._metrics.choice import Options
from classtally._metrics.distributions import holm, two_sided
from classtally._metrics.evaluate import evaluate
from classtally._metrics.formulas import divide
from classtally._metrics.slicing import Slicing
from classtally._metrics.stacks import Stack
from classtally._metrics.tables import ResultTables
from classtally._state.sparse import Array
from classtally._support.labels import GroupKey, sort_key


class Effects(NamedTuple):
    """Arrays over `keys`, of which `()` stands for the rows without one. Those of two rows are before and after."""

    keys: list[GroupKey]
    rows: Array
    accuracy: Array
    rate: Array
    mix: Array
    p_values: Array  # corrected for their number; NaN where there is no test


class _Sums(NamedTuple):
    """Each is side × slice × bucket. Without clusters on both sides, there is one bucket."""

    rows: Array
    weight: Array
    right: Array


def effects_of(sides: Sequence[ResultTables], names: Sequence[str]) -> Effects:
    keys, sums = _sums_by_slice(sides, names)
    rows = sums.rows.sum(axis=-1)
    weight = sums.weight.sum(axis=-1)
    right = sums.right.sum(axis=-1)

    accuracy = divide(right, weight, np.nan)
    shares = divide(weight, weight.sum(axis=1, keepdims=True), np.nan)
    filled = np.where(np.isnan(accuracy), accuracy[::-1], accuracy)  # so a slice on one side only is all mix
    overall = divide(right.sum(axis=1), weight.sum(axis=1), np.nan).mean()
    rate = shares.mean(axis=0) * (filled[1] - filled[0])
    mix = (shares[1] - shares[0]) * (filled.mean(axis=0) - overall)

    p_values = np.full(len(keys), np.nan)
    is_tested = (rows > 0).all(axis=0)
    if all(side.has_clusters for side in sides):
        p_values[is_tested] = holm(_clustered(sums.weight[:, is_tested], sums.right[:, is_tested]))
    elif not any(side.weighted or side.has_clusters or side.settings.task.has_sentences for side in sides):
        p_values[is_tested] = holm(_independent(weight[:, is_tested], right[:, is_tested]))
    return Effects(keys, rows.astype(np.int64), accuracy, rate, mix, p_values)


def _sums_by_slice(sides: Sequence[ResultTables], names: Sequence[str]) -> tuple[list[GroupKey], _Sums]:
    """Of the slices that have rows on either side."""
    slicings = [Slicing(side, names) for side in sides]
    keys = [(), *sorted({*slicings[0].keys, *slicings[1].keys}, key=sort_key)]
    places = {key: place for place, key in enumerate(keys)}
    is_clustered = all(side.has_clusters for side in sides)
    shape = (2, len(keys), 2**BUCKET_BITS if is_clustered else 1)
    sums = _Sums(np.zeros(shape), np.zeros(shape), np.zeros(shape))
    for side, slicing in enumerate(slicings):
        own_places = np.array([places[key] for key in slicing.keys], int)
        owners = np.append(0, own_places[slicing.owners])
        snapshot = slicing.snapshot
        buckets = np.zeros(len(owners), int)
        if is_clustered and snapshot.by_cluster is not None:
            visible, buckets = snapshot.cluster_places
            snapshot = snapshot.by_cluster
            owners = owners[visible]
        stack = Stack(snapshot, np.arange(len(owners)))
        accuracy = np.nan_to_num(evaluate(stack, "accuracy", Options()))
        np.add.at(sums.rows[side], (owners, buckets), stack.n)
        np.add.at(sums.weight[side], (owners, buckets), stack.weight)
        np.add.at(sums.right[side], (owners, buckets), accuracy * stack.weight)
    held = np.flatnonzero(sums.rows.any(axis=(0, 2)))
    return [keys[place] for place in held.tolist()], _Sums(*(table[:, held] for table in sums))


def _independent(rows: Array, right: Array) -> Array:
    """The test of two shares, with the correction for continuity, which keeps small slices from false alarms."""
    pooled = right.sum(axis=0) / rows.sum(axis=0)
    scale = (1 / rows).sum(axis=0)
    gap = np.maximum(0, abs(right[1] / rows[1] - right[0] / rows[0]) - scale / 2)
    return np.array([two_sided(score) for score in divide(gap, np.sqrt(abs(pooled * (1 - pooled)) * scale), 0.0)])


def _clustered(weight: Array, right: Array) -> Array:
    """A jackknife over the last axis, the buckets."""
    is_held = (weight > 0).any(axis=0)
    count = is_held.sum(axis=1)
    whole = right.sum(axis=-1) / weight.sum(axis=-1)
    without = divide(right.sum(-1, keepdims=True) - right, weight.sum(-1, keepdims=True) - weight, np.nan)
    changes = (without[1] - without[0]) * is_held
    mean = changes.sum(axis=1) / count
    deviations = (changes - mean[:, None]) * is_held
    spread = (deviations**2).sum(axis=1) * (count - 1) / count
    fewest = (weight > 0).sum(axis=-1).min(axis=0)
    scores = (whole[1] - whole[0]) / np.where(spread > 1e-24, np.sqrt(spread), 1 / fewest)  # as in `clustered`
    scores = scores * (fewest > 1)
    freedoms = np.maximum(1, fewest - 1)
    p_values = np.array(list(map(two_sided, scores.tolist(), freedoms.tolist())))
    return np.maximum(p_values, 2.0 ** (1 - count))  # never below a sign test on the buckets
