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


def effects_of(sides: Sequence[ResultTables], names: Sequence[str]) -> Effects:
    slicings = [Slicing(side, names) for side in sides]
    keys = [(), *sorted({*slicings[0].keys, *slicings[1].keys}, key=sort_key)]
    places = {key: place for place, key in enumerate(keys)}
    sums = np.zeros((2, 3, len(keys), 2**BUCKET_BITS if all(side.has_clusters for side in sides) else 1))
    for own, side, slicing in zip(sums, sides, slicings, strict=True):
        owners = np.append(0, np.array([places[key] for key in slicing.keys], int)[slicing.owners])
        snapshot = side.snapshot
        buckets = np.zeros(len(owners), int)
        if sums.shape[-1] > 1 and snapshot.by_cluster is not None:
            visible, buckets = snapshot.cluster_places
            snapshot = snapshot.by_cluster
            owners = owners[visible]
        stack = Stack(snapshot, np.arange(len(owners)))
        right = np.nan_to_num(evaluate(stack, "accuracy", Options())) * stack.weight
        for table, values in zip(own, (stack.n, stack.weight, right), strict=True):
            np.add.at(table, (owners, buckets), values)
    is_held = np.asarray(sums[:, 0].any(axis=(0, 2)))
    keys = [key for key, held in zip(keys, is_held, strict=True) if held]
    sums = sums[:, :, is_held]
    rows, weight, right = sums.sum(axis=-1).transpose(1, 0, 2)

    accuracy = divide(right, weight, np.nan)
    shares = divide(weight, weight.sum(axis=1, keepdims=True), np.nan)
    filled = np.where(np.isnan(accuracy), accuracy[::-1], accuracy)  # so a slice on one side only is all mix
    overall = divide(right.sum(axis=1), weight.sum(axis=1), np.nan).mean()
    rate = shares.mean(axis=0) * (filled[1] - filled[0])
    mix = (shares[1] - shares[0]) * (filled.mean(axis=0) - overall)

    p_values = np.full(len(keys), np.nan)
    is_tested = (rows > 0).all(axis=0)
    if sums.shape[-1] > 1:
        p_values[is_tested] = holm(_clustered(sums[:, 1, is_tested], sums[:, 2, is_tested]))
    elif not any(side.weighted or side.has_clusters or side.settings.task.has_sentences for side in sides):
        p_values[is_tested] = holm(_independent(weight[:, is_tested], right[:, is_tested]))
    return Effects(keys, rows.astype(np.int64), accuracy, rate, mix, p_values)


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
    spread = (((changes - (changes.sum(axis=1) / count)[:, None]) * is_held) ** 2).sum(axis=1) * (count - 1) / count
    fewest = (weight > 0).sum(axis=-1).min(axis=0)
    scores = (whole[1] - whole[0]) / np.where(spread > 1e-24, np.sqrt(spread), 1 / fewest)  # as in `clustered`
    tests = zip((scores * (fewest > 1)).tolist(), np.maximum(1, fewest - 1).tolist(), count.tolist(), strict=True)
    return np.array([max(two_sided(score, freedom), 2.0 ** (1 - votes)) for score, freedom, votes in tests])
