import numpy as np
import pytest

import classtally as ct
from tests.support import predictions, refused, result


@pytest.mark.parametrize("batches", [1, 7, 300])
@pytest.mark.parametrize("half_life", [2.5, 100])
def test_the_result_is_that_of_explicit_weights_for_any_batch_size(batches, half_life):
    true, pred = predictions(600, 3)
    counts, weights = np.arange(600) % 3, 1 + np.arange(600) % 5
    decayed = ct.Decayed(ct.Accumulator(confusion=True, ignore=2), half_life=half_life)
    for part in np.array_split(np.arange(600), batches):
        decayed.update(true[part], pred[part], counts=counts[part], sample_weight=weights[part])
    rows = np.repeat(np.arange(600), counts * (true != 2))
    ages = np.arange(len(rows))[::-1]
    expected = result(
        true[rows], pred[rows], sample_weight=weights[rows] * 0.5 ** (ages / half_life), confusion=True, ignore=2
    )
    r = decayed.result()
    assert r.n == len(rows)
    assert r.confusion() == pytest.approx(expected.confusion(), rel=1e-12)
    assert r.f1("macro") == pytest.approx(expected.f1("macro"), rel=1e-12)


@pytest.mark.parametrize("batch", [1, 1000])
def test_a_class_that_left_is_forgotten(batch):
    def after(rows):
        decayed, labels = ct.Decayed(ct.Accumulator(), half_life=2), ["old"] + ["new"] * rows
        for start in range(0, len(labels), batch):
            part = labels[start : start + batch]
            decayed.update(part, part, groups=part)
        return decayed

    assert after(38).result().labels == ("new", "old")
    r = after(42).result()
    assert (r.labels, list(r.groups), r.n) == (("new",), ["new"], 43)


def test_memory_stays_flat_as_labels_come_and_go():
    decayed = ct.Decayed(ct.Accumulator(), half_life=1)
    for start in range(0, 5000, 50):
        decayed.update(*[np.arange(start, start + 50)] * 2)
    assert len(decayed.to_bytes()) < 10_000


def test_bad_input_changes_nothing():
    decayed = ct.Decayed(ct.Accumulator(2), half_life=1).update([0], [0])
    with refused(decayed, r"y_true\[0\] is 5"):
        decayed.update([5] + [0] * 2000, [0] * 2001)
    with pytest.raises(ct.ClasstallyError, match="no interval"):
        decayed.result().interval("accuracy")
    with pytest.raises(ct.ClasstallyError, match=r"acc.empty\(\)"):
        ct.Decayed(ct.Accumulator().update([0], [0]), half_life=1)
    assert ct.Decayed(ct.Accumulator(), half_life=1).result().n == 0


@pytest.mark.parametrize("batches", [1, 20])
@pytest.mark.parametrize("settings", [{"labels": 2}, {"confusion": True, "bins": 4}, {"bins": "exact"}])
def test_a_class_that_stays_on_the_axis_is_forgotten_too(settings, batches):
    decayed = ct.Decayed(ct.Accumulator(**settings), half_life=10)
    for true in np.array_split([0] * 10 + [1] * 500, batches):
        decayed.update_proba(true, np.full(len(true), 0.9))
    r = decayed.result()
    assert (r.labels, r.support[0], r.f1("macro")) == ((0, 1), 0, pytest.approx(1))


@pytest.mark.parametrize("gone", [0, 1])
def test_a_forgotten_class_leaves_no_exact_scores(gone):
    true = np.array([gone] * 10 + [1 - gone] * 500)
    decayed = ct.Decayed(ct.Accumulator(bins="exact"), half_life=10).update_proba(true, 0.1 + 0.8 * true)
    assert np.isnan(decayed.result().roc_auc("binary"))
