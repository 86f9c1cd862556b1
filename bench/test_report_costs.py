"""Reports of very many slices or classes. Ten times the size may take ten times as long, and no more."""

import numpy as np
import pytest

import classtally as ct
from bench.workloads import labels


@pytest.mark.parametrize(("slices", "limit"), [(20_000, 2), (200_000, 20)])
def test_intervals_of_many_slices(timed, slices, limit):
    true, pred = labels(50 * slices, 5)
    result = ct.Accumulator(confusion=True).update(true, pred, groups=np.arange(len(true)) % slices).result()
    timed(f"`to_dict(intervals=True)`, {slices:,} slices", lambda: result.to_dict(intervals=True), limit=limit)


@pytest.mark.parametrize("confusion", [False, True])
@pytest.mark.parametrize(("classes", "limit"), [(1_000_000, 2), (10_000_000, 20)])
def test_printed_diff_of_many_classes(timed, classes, limit, confusion):
    true, pred = labels(4 * classes, classes)
    before, after = (
        ct.Accumulator(classes, confusion=confusion, max_bytes=2**32).update(true[side::2], pred[side::2])
        for side in (0, 1)
    )
    timed(f"`str(diff)`, {classes:,} classes, `{confusion=}`", lambda: str(ct.diff(before, after)), limit=limit)
