"""What a prompt shows of the public objects."""

import copy

import pandas as pd
import pytest

import classtally as ct

TRUE, PRED = [0, 1, 1, 0], [0, 1, 0, 0]


@pytest.mark.filterwarnings("ignore:Rows are compared")
def test_each_object_says_what_it_is():
    before, after = (ct.Accumulator().update(TRUE, pred, groups=["x"] * 4) for pred in (PRED, TRUE))
    result = before.result()
    shown = {
        "<Accumulator: 2 rows, 1 label>": ct.Accumulator().update([0, 0], [0, 0]),
        "<Window: 1,000 rows>": ct.Window(ct.Accumulator(), rows=1000),
        "<Window: 60 seconds>": ct.Window(ct.Accumulator(), seconds=60),
        "<Decayed: half-life of 50 rows>": ct.Decayed(ct.Accumulator(), half_life=50),
        "<ComparisonResult: 4 rows>": ct.Comparison().update(TRUE, PRED, TRUE).result(),
        "<Diff: 4 rows before, 4 after>": ct.diff(before, after),
        "<Leaderboard: 1 model, 1 metric>": ct.leaderboard({"first": result}, ["accuracy"]),
        "Findings(metric='accuracy', value=0.7500, n=4, findings=0)": ct.find_slices(
            pd.DataFrame({"label": TRUE, "pred": PRED, "shop": list("xxyy")})
        ),
        f"{{'x': {result.groups['x']!r}}}": result.groups,
    }
    assert list(map(repr, shown.values())) == list(shown)


def test_a_shallow_copy_counts_on_its_own():
    accumulator = ct.Accumulator().update(TRUE, PRED)
    assert (copy.copy(accumulator).update(TRUE, PRED).result().n, accumulator.result().n) == (8, 4)
