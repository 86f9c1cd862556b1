"""Small and large batches give the plain answer. CI runs this folder with bounds checks too."""

import math
import tracemalloc

import numpy as np
import pyarrow as pa
import pytest

import classtally as ct
from tests.support import counted_by_hand, predictions, refused, result, table

ROWS = 70_001


@pytest.mark.parametrize("classes", [2, 10, 300])
@pytest.mark.parametrize("dtype", [np.int64, np.int16])
@pytest.mark.parametrize("declared", [False, True])
def test_large_counts(classes, dtype, declared):
    true, pred = (side.astype(dtype) for side in predictions(ROWS, classes))
    assert table(result(true, pred, labels=classes if declared else None)) == counted_by_hand(true, pred)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int8])
def test_large_binary_bytes_do_not_overflow(dtype):
    ones = np.ones(ROWS, dtype)
    assert table(result(ones, ones)) == {1: (ROWS, 0, 0)}


@pytest.mark.parametrize("late", [2, -1, 700, -(2**40), 2**62])
@pytest.mark.parametrize("classes", [2, 10])
def test_a_label_that_comes_late(classes, late):
    true, pred = predictions(ROWS, classes)
    pred[50_000], true[-1] = late, late + 1
    assert table(result(true, pred)) == counted_by_hand(true, pred)


@pytest.mark.parametrize("classes", [3, 300])
@pytest.mark.parametrize("rows", [200, ROWS])
@pytest.mark.parametrize("option", ["ignore", "groups", "weights", "confusion", "all"])
def test_options_at_each_size(classes, rows, option):
    true, pred = predictions(rows, classes)
    rng = np.random.default_rng(1)
    ignore = -100 if option in ("ignore", "all") else None
    if ignore:
        true[::7], pred[::5] = ignore, ignore
    groups = rng.integers(3, 6, rows) if option in ("groups", "all") else None
    weights = rng.integers(1, 9, rows) / 4 if option in ("weights", "all") else None
    accumulator = ct.Accumulator(ignore=ignore, confusion=option in ("confusion", "all"))
    for _ in range(2):  # the second time, every label has a slot
        accumulator.update(true, pred, groups=groups, sample_weight=weights)
    r, amounts = accumulator.result(), 2 * (np.ones(rows) if weights is None else weights)
    for key, part in {None: r, **r.groups}.items():
        kept = (true != ignore) & (True if key is None else groups == key)
        expected = counted_by_hand(true[kept], pred[kept], amounts[kept])
        expected.pop(ignore, None)
        assert (part.n, table(part)) == (2 * kept.sum(), expected)
    assert len(r.groups) == (0 if groups is None else 3)
    if option == "confusion":
        matrix = np.zeros((classes, classes))
        np.add.at(matrix, (true, pred), 2)
        assert (r.confusion() == matrix[np.ix_(r.labels, r.labels)]).all()


@pytest.mark.parametrize("bad", [-1, 10, 2**32, -(2**63)])
@pytest.mark.parametrize("rows", [5, ROWS, 1_200_000])
def test_a_label_out_of_range_is_found_at_each_size(bad, rows):
    true, pred = predictions(rows, 10)
    accumulator = ct.Accumulator(10).update(true[:5], pred[:5])
    pred[-3:] = bad
    with refused(accumulator, rf"y_pred\[{rows - 3}\] is {bad},"):
        accumulator.update(true, pred)


@pytest.mark.parametrize("rows", [5, ROWS])
def test_weights_are_checked_at_each_size(rows):
    true, pred = predictions(rows, 3)
    weights = np.ones(rows)
    accumulator = ct.Accumulator(3).update(true, pred, sample_weight=weights)
    weights[-1] = -1
    with refused(accumulator, rf"sample_weight\[{rows - 1}\] is -1"):
        accumulator.update(true, pred, sample_weight=weights)
    weights[-1] = 0
    assert accumulator.update(true, pred, sample_weight=weights).result().n == 2 * rows - 1


def test_other_layouts_are_not_misread():
    true, pred = predictions(60, 5)
    accumulator = ct.Accumulator(5).update(true, pred)
    forms = [lambda a: a.astype(">i8"), lambda a: np.repeat(a, 2)[::2], lambda a: a.reshape(6, 10).T, np.int32]
    for form in forms:
        accumulator.update(form(true), form(pred))
    assert table(accumulator.result()) == counted_by_hand(true, pred, np.full(60, 1 + len(forms)))
    with refused(accumulator, "shape"):
        accumulator.update(true, pred[:-1])


@pytest.mark.parametrize(("classes", "batch"), [(1, 2_000_000), (1, 20), (20_000, 2_000_000)])
def test_float_sums_keep_twelve_digits(classes, batch):
    rows = min(2_000_000, batch * 50_000)
    labels, weights = np.zeros(rows, np.int64), np.full(rows, 0.1)
    labels[0] = classes - 1
    accumulator = ct.Accumulator()
    for start in range(0, rows, batch):
        accumulator.update(*[labels[start : start + batch]] * 2, sample_weight=weights[start : start + batch])
    assert accumulator.result().tp.sum() == pytest.approx(math.fsum(weights), rel=2e-13, abs=0)


def test_many_groups_of_many_classes_in_a_small_batch():
    labels = np.arange(300)
    r = result(labels, np.roll(labels, 1), groups=labels, confusion=True)
    assert table(r.groups[7]) == {6: (0, 1, 0), 7: (0, 0, 1)}


def test_strings_of_every_length_are_told_apart():
    words = ["a" * before + middle + "a" * after for before in range(20) for after in range(20) for middle in "bc\0"]
    words += [f"class_{number}" for number in range(5000)] + ["a", ""]
    r = result(pa.array(words * 2), pa.array(words + words[::-1]))
    assert r.labels == tuple(sorted(words))
    assert r.support.tolist() == [2] * len(words)


def test_int64_batches_need_no_batch_sized_temporaries():
    true, pred = predictions(4_000_000, 1000)
    accumulator = ct.Accumulator().update(true, pred)
    tracemalloc.start()
    accumulator.update(true, pred)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < true.nbytes / 10
