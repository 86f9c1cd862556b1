"""Inputs that once gave a wrong number with no word."""

import numpy as np
import pytest

import classtally as ct
from tests.support import refused, table

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def test_a_threshold_applies_to_the_second_of_two_columns():
    scores = np.array([[0.7, 0.3], [0.6, 0.4], [0.9, 0.1]])
    for method, given in (("update_proba", scores), ("update_logits", np.log(scores) + 3)):
        r = getattr(ct.Accumulator(2, threshold=0.2), method)([1, 1, 0], given).result()
        assert (r.recall("binary"), r.accuracy()) == (1, 1)


def test_exclude_takes_display_names_or_warns():
    assert ct.score([0, 0, 1], [0, 1, 1], labels={0: "O", 1: "drug"}).recall("macro", exclude=["O"]) == 1
    with pytest.warns(UserWarning, match="'O' occurs in no row"):
        ct.score([0, 0, 1], [0, 1, 1]).recall("macro", exclude=["O"])


def test_support_is_of_the_class():
    assert ct.score(["fraud", "ok", "ok", "ok"], ["ok"] * 4).metric("support[fraud]") == 1


def test_a_loaded_state_keeps_the_declared_order():
    state = ct.Accumulator(["a", "b"])
    state.load_state_dict(ct.Accumulator(["b", "a"]).update(["a"], ["b"]).state_dict())
    r = state.update_proba(["a"], [[0.9, 0.1]]).result()
    assert (r.labels, table(r)) == (("a", "b"), {"a": (1, 0, 1), "b": (0, 1, 0)})


def test_thresholds_merge_by_label():
    def made(labels, threshold):
        return ct.Accumulator(labels, multilabel=True, threshold=threshold).update_proba([{"a"}], [[0.3, 0.3]])

    with refused(state := made(["a", "b"], [0.2, 0.5]), "threshold="):
        state.merge(made(["b", "a"], [0.2, 0.5]))
    state.merge(made(["b", "a"], [0.5, 0.2]), made(["a", "b"], {"b": 0.5, "a": 0.2}))
    assert table(state.result()) == {"a": (3, 0, 0)}


@pytest.mark.parametrize("labels", [2, None])
@pytest.mark.parametrize("ignore", [-100, [-100, 255]])
def test_the_ignored_label_takes_no_column(labels, ignore):
    rows = ([0, 1, 1, 0], [0.1, 0.8, 0.6, 0.3])
    r, plain = (ct.Accumulator(labels, ignore=each, bins=True).update_proba(*rows).result() for each in (ignore, None))
    assert r.brier() == pytest.approx(0.075)
    assert r.calibration_error() == pytest.approx(plain.calibration_error()) == pytest.approx(0.25)


def test_one_hot_rows_draw_a_warning():
    with pytest.warns(UserWarning, match="one-hot.*argmax"):
        ct.score(np.eye(3, dtype=int), np.eye(3, dtype=int)[[0, 2, 1]])


def test_two_rows_prove_nothing():
    r = ct.Comparison().update([0, 1], [1, 0], [0, 1]).result()
    with pytest.warns(UserWarning, match="fewer than 20 rows"):
        assert r.difference("macro_f1").p_value >= 0.5
    assert r.mcnemar().p_value == 0.5


@pytest.mark.filterwarnings("ignore:.*fewer than 20 rows")
def test_the_paired_test_of_accuracy_is_mcnemars():
    assert ct.Comparison().update([0, 1], [1, 0], [0, 1]).result().difference("accuracy").p_value == 0.5


def test_auroc_of_scores_in_one_bin_draws_a_warning():
    rng = np.random.default_rng(0)
    true = rng.integers(0, 2, 2000)
    logits = 1.9 * (true - 0.5) + rng.normal(size=2000)
    assert ct.Accumulator(bins=True).update_logits(true, logits).result().roc_auc("binary") == pytest.approx(
        0.91, abs=0.02
    )
    with pytest.warns(UserWarning, match="share a bin"):
        ct.Accumulator(bins=True).update_logits(true, logits * 0.001).result().roc_auc("binary")


def test_sliced_with_unsliced_draws_a_warning():
    with pytest.warns(UserWarning, match="sliced by 'region'"):
        ct.Accumulator().update([1], [1], groups={"region": ["eu"]}).merge(ct.Accumulator().update([1], [1]))


def test_the_update_that_overfills_a_window_is_refused():
    window = ct.Window(ct.Accumulator(max_bytes=6000), seconds=10)
    batches = [np.arange(100) + 100 * second for second in range(10)]
    window.update(batches[0], batches[0], time=0)
    with refused(window, "max_bytes=6,000"):
        window.update(batches[1], batches[1], time=1)
    assert window.result().n == 100
    assert window.update(batches[2], batches[2], time=20).result().labels == tuple(batches[2])


@pytest.mark.parametrize("length", [{"rows": 2}, {"seconds": 2, "buckets": 2}], ids=str)
def test_a_label_that_left_a_window_clashes_with_nothing(length):
    window = ct.Window(ct.Accumulator(), **length)
    for second, label in enumerate([1, 1, "a", "a", "1"]):
        window.update([label], [label], time=second if "seconds" in length else None)
    assert window.result().labels == ("1", "a")
    with refused(window, "meets the label"):
        window.update([1], [1], time=4 if "seconds" in length else None)
