"""A diff of large states, and what clusters cost an update."""

import numpy as np
import pytest

import classtally as ct
from bench.workloads import labels


def test_diff_of_many_slices_and_classes(timed):
    true, pred = labels(4_000_000, 100)
    slices = np.random.default_rng(1).integers(0, 1000, len(true))
    before, after = (
        ct.Accumulator(confusion=True).update(true[side::2], pred[side::2], groups=slices[side::2]) for side in (0, 1)
    )
    timed("diff and its report, 1,000 slices × 100 classes", lambda: str(ct.diff(before, after)), limit=2, rounds=3)


@pytest.mark.parametrize("classes", [10, 100])
def test_diff_of_ten_thousand_slices_is_explained(timed, classes):
    true, pred = labels(4_000_000, classes)
    slices = np.random.default_rng(1).integers(0, 10_000, len(true))
    before, after = (
        ct.Accumulator(confusion=True).update(true[side::2], pred[side::2], groups=slices[side::2]) for side in (0, 1)
    )
    size = f"10,000 slices × {classes} classes"
    timed(f'`explain("macro_f1")`, {size}', lambda: ct.diff(before, after).explain("macro_f1"), limit=2, rounds=3)


def test_clusters_cost_about_what_groups_do(race):
    true, pred = labels(1_000_000, 10)
    keys = np.random.default_rng(1).integers(0, 1000, len(true))
    clustered, grouped = ct.Accumulator(10), ct.Accumulator(10)
    race(
        "update with `clusters=`, 1,000 keys",
        lambda: clustered.update(true, pred, clusters=keys),
        {"`groups=`": lambda: grouped.update(true, pred, groups=keys)},
        faster=0.8,
        rows=len(true),
    )
