"""`bins="exact"` gives scikit-learn's areas, curves and thresholds, however the rows came."""

import pickle
from contextlib import suppress

import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn import metrics as sk

import classtally as ct
from classtally._api.one_state import state_of
from classtally._metrics import ranking
from classtally._state import container, scores
from tests.support import refused

RNG = np.random.default_rng(0)
ROWS = 600
BINARY, FOUR, MARKS = RNG.integers(0, 2, ROWS), RNG.integers(0, 4, ROWS), RNG.integers(0, 2, (ROWS, 3))
LOGITS = RNG.normal(size=(ROWS, 4)) + np.eye(4)[FOUR]
TIED = (RNG.normal(size=(ROWS, 3)) + MARKS).round(1)
ONE = (RNG.normal(size=ROWS) + BINARY).round(2)
BOTH = np.stack([1 - expit(ONE), expit(ONE)], axis=1)
# The settings, the method and its two arguments; then a column of truth and of probabilities for each class.
CASES = {
    "one probability": ({}, "update_proba", BINARY, expit(ONE), np.eye(2)[BINARY], BOTH),
    "one logit": ({}, "update_logits", BINARY, ONE, np.eye(2)[BINARY], BOTH),
    "two probabilities": ({}, "update_proba", BINARY, BOTH, np.eye(2)[BINARY], BOTH),
    "two logits": ({}, "update_logits", BINARY, np.stack([0 * ONE, ONE], axis=1), np.eye(2)[BINARY], BOTH),
    "four logits": ({}, "update_logits", FOUR, LOGITS, np.eye(4)[FOUR], softmax(LOGITS, axis=1)),
    "named classes": (
        {"labels": list("dcba")},
        "update_proba",
        np.array(list("dcba"))[FOUR],
        softmax(LOGITS, axis=1).astype("f2"),
        np.eye(4)[FOUR],
        softmax(LOGITS, axis=1).astype("f2").astype(float),
    ),
    "multilabel": ({"multilabel": True}, "update_logits", MARKS, TIED, MARKS, expit(TIED)),
}
WEIGHTS = RNG.integers(0, 8, ROWS) / 7


def counted(case, rows=slice(None), **options):
    settings, method, true, given, *_ = CASES[case]
    return getattr(ct.Accumulator(**settings, bins="exact"), method)(true[rows], given[rows], **options)


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize("case", CASES)
def test_areas_curves_and_thresholds_are_scikit_learns(case, weights):
    r = counted(case, sample_weight=weights).result()
    true, chances = CASES[case][4:]
    for average in (None, "macro", "weighted", *["micro"] * (true.shape[1] > 2)):
        for ours, theirs in ((r.roc_auc, sk.roc_auc_score), (r.average_precision, sk.average_precision_score)):
            expected = theirs(true, chances, average=average, sample_weight=weights)
            assert ours(average) == pytest.approx(expected, abs=1e-12)
    assert r.average_precision_bounds("macro") == (r.average_precision("macro"),) * 3
    for column, label in enumerate(r.labels):
        own = true[:, column], chances[:, column]
        fpr, recall, thresholds = sk.roc_curve(*own, sample_weight=weights, drop_intermediate=False)
        curve = r.curve("roc", label)
        np.testing.assert_allclose([curve.x[::-1], curve.y[::-1]], [fpr, recall], atol=1e-12)
        np.testing.assert_allclose(curve.thresholds[:0:-1], thresholds[1:], atol=1e-12)
        precision, recall, _ = sk.precision_recall_curve(*own, sample_weight=weights)
        reached = sk.f1_score(own[0], own[1] > r.best_threshold("f1", label) + 1e-13, sample_weight=weights)
        assert reached == pytest.approx(np.max(2 * precision * recall / (precision + recall + 1e-300)), abs=1e-12)


@pytest.mark.parametrize("case", CASES)
def test_any_split_and_merge_gives_the_same_scores(case, monkeypatch, rng):
    """With little slack, so that it sorts often."""
    monkeypatch.setattr(scores.ScoreCounts.__init__, "__defaults__", (scores._EMPTY, None, 3000))
    groups = np.arange(ROWS) % 5
    parts = np.array_split(rng.permutation(ROWS), 37)
    merged = sum(pickle.loads(pickle.dumps(counted(case, rows, groups=groups[rows]))) for rows in parts)
    found, expected = (container.unpack(each.to_bytes(), "")[1] for each in (merged, counted(case, groups=groups)))
    assert all(np.array_equal(found[name], expected[name]) for name in expected if "scores" in name)
    assert merged.result().groups[2].roc_auc("macro") == counted(case, groups == 2).result().roc_auc("macro")
    assert merged.regroup().result().roc_auc("macro") == counted(case).result().roc_auc("macro")


def test_a_confident_model_has_no_false_ties():
    binary = ct.Accumulator(bins="exact").update_logits([0, 1, 1], [40, 50, 60]).result()
    assert (binary.average_precision("binary"), binary.roc_auc("macro")) == (1, 1)
    three = ct.Accumulator(bins="exact").update_logits([1, 0, 0], [[800, 0, 0], [900, 0, 0], [np.inf, 0, -np.inf]])
    assert three.result().metrics(["roc_auc[0]", "roc_auc[1]"]) == {"roc_auc[0]": 1, "roc_auc[1]": 1}
    tiny = ct.Accumulator(bins="exact").update_proba([0, 1], [1e-30, 2e-30]).result()
    assert tiny.roc_auc(None).tolist() == [1, 1]


def test_logits_and_probabilities_go_into_one_state():
    mixed = counted("one logit", slice(300)).merge(counted("two probabilities", slice(300, None)))
    assert mixed.result().roc_auc("macro") == pytest.approx(sk.roc_auc_score(BINARY, ONE), abs=1e-3)  # but for ties


def test_a_best_threshold_for_logits_gives_its_counts_back():
    threshold = counted("one logit").result().best_threshold("f1")
    again = ct.Accumulator(threshold=threshold).update_logits(BINARY, ONE).result()
    assert again.f1("binary") == max(sk.f1_score(BINARY, cut < ONE) for cut in np.unique(ONE))


def test_ignored_and_masked_rows_and_cells_are_left_out():
    true, given = np.where(FOUR == 3, -100, BINARY), np.where(FOUR >= 2, np.nan, ONE)
    r = ct.Accumulator(bins="exact", ignore=-100).update_logits(true, given, mask=FOUR != 2).result()
    assert r.roc_auc("binary") == pytest.approx(sk.roc_auc_score(BINARY[FOUR < 2], ONE[FOUR < 2]), abs=1e-12)
    marks = np.where(np.eye(4)[FOUR][:, :3], -1, MARKS)
    r = ct.Accumulator(bins="exact", multilabel=True, ignore=-1).update_logits(marks, TIED).result()
    assert r.metric("roc_auc[0]") == pytest.approx(sk.roc_auc_score(MARKS[FOUR > 0, 0], TIED[FOUR > 0, 0]), abs=1e-12)


def test_memory_follows_the_distinct_scores(rng):
    accumulator = ct.Accumulator(bins="exact")
    for _ in range(40):
        accumulator.update_proba(rng.integers(0, 2, 30_000), rng.random(30_000).astype("f2"))
    assert state_of(accumulator).tables["scores"].nbytes < 1.3 * 2**20


@pytest.mark.parametrize("rows", [500, 100_000])
def test_passing_max_bytes_names_fixed_bins_and_changes_nothing(rows, rng):
    accumulator = ct.Accumulator(bins="exact", max_bytes=4000).update_proba([0, 1], [0.2, 0.7])
    with refused(accumulator, "max_bytes=4,000.*fixed bins, with bins=True"):
        accumulator.update_proba(rng.integers(0, 2, rows), rng.random(rows))
    with refused(accumulator, "nan"):
        accumulator.update_proba([0, 1], [0.5, np.nan])
    assert accumulator.result().roc_auc("binary") == 1


def test_decay_weighs_the_scores():
    fading = ct.Decayed(ct.Accumulator(bins="exact"), half_life=15)
    for rows in np.array_split(np.arange(ROWS), 7):
        fading.update_logits(BINARY[rows], ONE[rows])
    expected = sk.roc_auc_score(BINARY, ONE, sample_weight=2 ** (np.arange(ROWS) / 15))
    assert fading.result().roc_auc("binary") == pytest.approx(expected, abs=1e-12)


def test_with_no_rows_every_figure_is_nan():
    r = ct.Accumulator(2, bins="exact").result()
    assert np.isnan(
        [r.roc_auc("binary"), r.average_precision("micro"), r.calibration_error(), r.best_threshold()]
    ).all()
    assert r.to_dict()["metrics"]["macro_roc_auc"] is None


@pytest.mark.parametrize("weights", [None, WEIGHTS / 100], ids=["plain", "weighted"])
@pytest.mark.parametrize("bins", [1, 3, 40])
@pytest.mark.parametrize("average", ["macro", "micro", None])
def test_the_bounds_of_fixed_bins_hold_the_exact_average_precision(bins, average, weights):
    binned, exact = (
        ct.Accumulator(bins=each).update_logits(FOUR, LOGITS, sample_weight=weights).result()
        for each in (bins, "exact")
    )
    estimate, low, high = binned.average_precision_bounds(average)
    assert np.all((low <= estimate) & (estimate <= high))
    assert np.all((low <= exact.average_precision(average)) & (exact.average_precision(average) <= high))
    assert bins < 40 or np.all(high - low < 0.1)


def test_coarse_bins_name_exact_ones():
    with pytest.warns(ct.ClasstallyWarning, match='bins="exact"'):
        ct.Accumulator(bins=True).update_logits([0, 1, 1], [40, 50, 60]).result().roc_auc("binary")


@pytest.mark.parametrize("kind", ["f2", "f4"])
def test_many_scores_on_threads_and_in_blocks(kind, rng):
    true = rng.random(1_200_000) < 0.4
    given = expit(rng.normal(true.astype(float))).astype(kind)
    r = ct.Accumulator(bins="exact").update_proba(true, given).result()
    expected = sk.average_precision_score(true, given.astype(float))  # some releases sum in the scores' own type
    assert r.average_precision("binary") == pytest.approx(expected, abs=1e-12)


def test_a_cut_that_no_probability_can_express_draws_a_word():
    r = ct.Accumulator(bins="exact").update_logits([0, 0, 1, 1], [1, 40, 50, 60]).result()
    with pytest.warns(ct.ClasstallyWarning, match="logits above 40, "):
        threshold = r.best_threshold("f1")
    assert ct.Accumulator(threshold=threshold).update_logits([0, 0, 1, 1], [1, 40, 50, 60]).result().f1("binary") == 0.8
    assert ct.Accumulator().update_logits([0, 0, 1, 1], np.array([1, 40, 50, 60]) - 40).result().f1("binary") == 1


def test_rows_with_the_same_logits_in_other_columns_stay_tied(rng):
    logits = rng.normal(size=7)
    rows = [[logits[0], *rng.permutation(logits[1:])] for _ in range(50)]
    assert ct.Accumulator(bins="exact").update_logits([0, 1] * 25, rows).result().metric("roc_auc[0]") == 0.5


@pytest.mark.parametrize("kind", ["f4", "f8"])
def test_a_state_that_fits_its_budget_can_be_copied_and_loaded_in_it(kind, rng):
    accumulator = ct.Accumulator(bins="exact", max_bytes=30_000)
    for _ in range(100):
        with suppress(ct.ClasstallyError):
            accumulator.update_proba(rng.integers(0, 2, 40), rng.random(40, kind))
    assert 1500 < accumulator.result().n < 4000
    for other in (accumulator.copy(), pickle.loads(pickle.dumps(accumulator)), accumulator.empty() + accumulator):
        assert other.to_bytes() == accumulator.to_bytes()


def test_areas_from_many_blocks_are_the_same_on_any_number_of_threads(rng, monkeypatch):
    monkeypatch.setattr(ranking, "_BLOCK", 7)
    true = rng.integers(0, 2, 5000)
    chances = expit(rng.normal(true)).round(3)
    weights = rng.random(5000)
    accumulator = ct.Accumulator(bins="exact").update_proba(true, chances, sample_weight=weights)
    areas = []
    for threads in "12":
        monkeypatch.setenv("CLASSTALLY_NUM_THREADS", threads)
        areas.append([accumulator.result().roc_auc("binary"), accumulator.result().average_precision("binary")])
    peers = (sk.roc_auc_score, sk.average_precision_score)
    assert areas[0] == areas[1] == pytest.approx([peer(true, chances, sample_weight=weights) for peer in peers], 1e-12)
