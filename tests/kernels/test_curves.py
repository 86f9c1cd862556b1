import numpy as np
import pytest
from sklearn import metrics as sk

import classtally as ct
from tests.support import refused


def binary_scores(kind, rows):
    rng = np.random.default_rng(0)
    true = (rng.random(rows) < (0.02 if kind == "skewed" else 0.4)).astype(np.int64)
    logits = rng.normal(size=rows) + 1.5 * true
    logits = {"skewed": 3 * logits - 14, "crowded": 3 * logits + 12, "tied": logits.round()}.get(kind, logits)
    return true, 1 / (1 + np.exp(-logits)), logits


@pytest.mark.parametrize("kind", ["plain", "skewed", "crowded", "tied"])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.filterwarnings("ignore:Many scores")
def test_binary_scores_match_scikit_learn(kind, weighted):
    true, scores, _ = binary_scores(kind, 30_000)
    weights = np.random.default_rng(1).random(len(true)) if weighted else None
    r = ct.Accumulator(bins=True).update_proba(true, scores, sample_weight=weights).result()
    exact, (estimate, low, high) = sk.roc_auc_score(true, scores, sample_weight=weights), r.roc_auc_bounds("binary")
    assert low <= exact <= high
    assert estimate == r.roc_auc("binary") == pytest.approx(exact, abs=1e-3)
    references = [sk.average_precision_score, sk.log_loss, sk.brier_score_loss]
    precision, log_loss, brier = (reference(true, scores, sample_weight=weights) for reference in references)
    assert r.average_precision("binary") == pytest.approx(precision, abs=3e-3)
    assert (r.log_loss(), r.brier()) == pytest.approx((log_loss, brier), abs=1e-9)


@pytest.mark.parametrize("bins", [True, 7, [1e-300, 0.3, 0.30001, 1 - 1e-15]])
@pytest.mark.parametrize("repeats", [1, 50])
def test_counts_at_every_edge_are_those_of_that_threshold(bins, repeats):
    edges = ct.Accumulator(bins=bins).update_proba([0], [0.0]).result().curve("roc").thresholds[1:]
    scores = np.concatenate([edges, np.nextafter(edges, 0), np.nextafter(edges, 1), [-0.0]])
    true = np.arange(len(scores)) % 2
    accumulator = ct.Accumulator(bins=bins).update_proba(np.tile(true, repeats), np.tile(scores, repeats))
    curve = accumulator.result().curve("pr")
    positive = scores > curve.thresholds[:, None]
    assert curve.tp.tolist() == (repeats * (positive @ true)).tolist()
    assert curve.tn.tolist() == (repeats * (~positive @ (1 - true))).tolist()


def test_the_default_edges_never_change():
    edges = ct.Accumulator(bins=True).update_proba([0], [0.0]).result().curve("roc").thresholds[1:]
    assert (len(edges), edges[1], int(edges.view(np.uint64).sum())) == (2425, 2.0**-50, 17442275872068203490)


def test_batches_slices_and_saving_keep_the_histograms():
    rng = np.random.default_rng(0)
    true, logits, groups = rng.integers(0, 4, 9000), rng.normal(size=(9000, 4)), rng.integers(0, 2, 9000)
    whole = ct.Accumulator(bins=50).update_logits(true, logits, groups=groups).result().groups[1]
    rows = np.flatnonzero(groups == 1)
    parts = [ct.Accumulator(bins=50).update_logits(true[i], logits[i]) for i in np.split(rows, [3, 10, 500])]
    merged = ct.from_bytes(sum(parts).to_bytes()).result()
    assert merged.to_dict()["metrics"] == pytest.approx(whole.to_dict()["metrics"], rel=1e-12)
    softmax = np.exp(logits[rows]) / np.exp(logits[rows]).sum(axis=1, keepdims=True)
    assert merged.log_loss() == pytest.approx(sk.log_loss(true[rows], softmax), abs=1e-9)
    highest, right = softmax.max(axis=1), softmax.argmax(axis=1) == true[rows]
    gaps = np.bincount(np.ceil(highest * 10).astype(int), highest - right)
    assert merged.calibration_error() == pytest.approx(np.abs(gaps).sum() / len(rows))


def test_multilabel_curves_skip_ignored_cells():
    rng = np.random.default_rng(0)
    true, scores = rng.integers(-1, 2, (400, 3)), rng.integers(0, 101, (400, 3)) / 100
    r = ct.Accumulator(multilabel=True, ignore=-1, bins=100).update_proba(true, scores).result()
    judged = true >= 0
    each = [sk.roc_auc_score(true[judged[:, c], c], scores[judged[:, c], c]) for c in range(3)]
    assert r.roc_auc(None) == pytest.approx(each)
    assert r.average_precision("micro") == pytest.approx(sk.average_precision_score(true[judged], scores[judged]))
    assert r.log_loss() == pytest.approx(sk.log_loss(true[judged], scores[judged]), abs=1e-9)
    assert r.brier() == pytest.approx(sk.brier_score_loss(true[judged], scores[judged]), abs=1e-9)


def test_the_best_threshold_gives_the_best_score():
    true, scores, logits = binary_scores("plain", 2000)
    r = ct.Accumulator(bins=20).update_logits(true, logits).result()
    for name, reference in {"f1": sk.f1_score, "mcc": sk.matthews_corrcoef, "accuracy": sk.accuracy_score}.items():
        best = max(reference(true, scores > edge) for edge in np.arange(21) / 20)
        assert reference(true, scores > r.best_threshold(name, 1)) == best


def test_the_reliability_curve():
    curve = ct.Accumulator(bins=True).update_proba([0, 1, 1, 1], [0.12, 0.14, 0.95, 1.0]).result().curve("reliability")
    assert (curve.x.tolist(), curve.y.tolist()) == (pytest.approx([0.13, 0.975]), [0.5, 1])


def test_infinite_logits_are_fine():
    r = ct.Accumulator(bins=True).update_logits([0, 1], [[np.inf, 0, -np.inf], [np.inf, np.inf, 0]]).result()
    assert r.log_loss() == pytest.approx(np.log(2) / 2)


def test_the_number_of_score_columns_is_fixed():
    accumulator = ct.Accumulator(bins=4).update_logits([0], [[0.0, 1.0, 2.0]])
    with refused(accumulator, "same columns"):
        accumulator.update_logits([0], [[0.0, 1.0]])


@pytest.mark.parametrize("ignore", [0, 1])
def test_a_binary_state_that_ignores_a_class_can_be_reported(ignore):
    r = ct.Accumulator(ignore=ignore, bins=True).update_proba([0, 1], [0.25, 0.75]).result()
    assert r.to_dict()["metrics"]["calibration_error"] == 0.25


@pytest.mark.filterwarnings("error::UserWarning")
def test_auroc_of_scores_in_one_bin_draws_a_warning():
    rng = np.random.default_rng(0)
    true = rng.integers(0, 2, 2000)
    logits = 1.9 * (true - 0.5) + rng.normal(size=2000)
    assert ct.Accumulator(bins=True).update_logits(true, logits).result().roc_auc("binary") == pytest.approx(
        0.91, abs=0.02
    )
    with pytest.warns(UserWarning, match="share a bin"):
        ct.Accumulator(bins=True).update_logits(true, logits * 0.001).result().roc_auc("binary")


@pytest.mark.parametrize(
    ("metric", "peer"),
    [("accuracy", sk.accuracy_score), ("balanced_accuracy", sk.balanced_accuracy_score), ("mcc", sk.matthews_corrcoef)],
)
def test_the_best_threshold_of_a_metric_of_both_classes(rng, metric, peer):
    true = (rng.random(400) < 0.2).astype(int)
    scores = (0.05 + 0.3 * true + 0.6 * rng.random(400)).round(1)
    best = ct.Accumulator(bins="exact").update_proba(true, scores).result().best_threshold(metric)
    assert peer(true, scores > best) == pytest.approx(max(peer(true, scores > edge) for edge in np.unique(scores)))
