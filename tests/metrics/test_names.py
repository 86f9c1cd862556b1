"""The grammar `NAME[label].statistic`, and the metrics that have only a name."""

import math

import numpy as np
import pytest
from scipy import special
from sklearn import metrics as sk

import classtally as ct
from tests.support import predictions, result

TRUE, PRED = predictions(500, 4, right=0.6)
WEIGHTS = pytest.mark.parametrize("weights", [None, np.random.default_rng(1).random(500)], ids=["rows", "weights"])


@WEIGHTS
@pytest.mark.parametrize("average", ["macro", "micro", "weighted"])
def test_averages_match_scikit_learn(average, weights):
    options = {"average": average, "sample_weight": weights}
    (tn, fp), (fn, tp) = sk.multilabel_confusion_matrix(TRUE, PRED, sample_weight=weights).transpose(1, 2, 0)
    expected = {
        "iou": sk.jaccard_score(TRUE, PRED, **options),
        "dice": sk.f1_score(TRUE, PRED, **options),
        "fnr": 1 - sk.recall_score(TRUE, PRED, **options),
        "fpr": np.average(fp / (fp + tn), weights={"macro": None, "micro": fp + tn, "weighted": tp + fn}[average]),
    }
    r = result(TRUE, PRED, sample_weight=weights)
    assert {name: r.metric(f"{average}_{name}") for name in expected} == pytest.approx(expected)


@WEIGHTS
def test_a_star_gives_each_class(weights):
    columns = sk.precision_recall_fscore_support(TRUE, PRED, sample_weight=weights)
    names = ["precision", "recall", "dice", "support"]
    expected = {f"val/{name}[{c}]": column[c] for name, column in zip(names, columns, strict=True) for c in range(4)}
    found = result(TRUE, PRED, sample_weight=weights).metrics([f"{name}[*]" for name in names], prefix="val/")
    assert found == pytest.approx(expected)
    assert {type(value) for value in found.values()} == {float}


def test_a_star_uses_display_names_and_honours_exclude():
    r = result([0, 1, 2], [0, 1, 1], labels={0: "ant", 1: "bee", 2: "cat"})
    assert r.metrics("recall[*]", exclude=["bee"]) == {"recall[ant]": 1, "recall[cat]": 0}
    assert r.metrics("recall[*].low", labels=[2, 0]) == {
        "recall[cat].low": 0,
        "recall[ant].low": r.interval("recall[0]").low,
    }


@pytest.mark.parametrize("label", ["a.low", "x[1]", "]", "two words", "", "猫", "-1", "a\nb"])
def test_any_label_fits_between_the_brackets(label):
    r = result([label, label, "other"], [label, "other", "other"])
    assert r.metric(f"recall[{label}]") == r.metrics("recall[*]")[f"recall[{label}]"] == 0.5
    assert r.metric(f"f0.5[{label}]") == r.fbeta(0.5, "macro", labels=[label])
    assert r.metric(f"recall[{label}].high") == r.interval("recall", label=label).high


def test_without_rows_every_name_is_nan():
    names = ["macro_dice", "iou[*]", "quadratic_kappa", "perplexity", "accuracy.low", "macro_f1.group_mean"]
    r = ct.Accumulator(2, confusion=True, bins=True).result()
    values = r.metrics([*names, "binary_recall_at_fpr_0.1"]).values()
    assert len(values) == 8
    assert all(map(math.isnan, values))


@pytest.mark.parametrize("name", ["accuracy", "macro_f1", "recall[2]", "mcc", "quadratic_kappa", "weighted_iou"])
def test_statistics_over_slices_are_those_of_each_slice(name):
    r = result(TRUE, PRED, groups=np.arange(500) % 5, confusion=True)
    each = [result(TRUE[key::5], PRED[key::5], confusion=True).metric(name) for key in range(5)]
    found = r.metrics([f"{name}.group_{statistic}" for statistic in ("mean", "min", "max")])
    assert list(found.values()) == pytest.approx([np.mean(each), min(each), max(each)])


def test_dice_an_image_is_not_pooled_dice():
    r = result([[1, 1, 1, 1], [1, 0, 0, 0]], [[1, 1, 1, 1], [0, 1, 0, 0]], groups=[0, 1])
    assert (r.metric("dice[1].group_mean"), r.metric("dice[1]")) == (0.5, 0.8)


def test_an_empty_mask_leaves_the_mean():
    true, pred = [[1, 1, 0, 0], [0] * 4, [0] * 4], [[1, 0, 0, 0], [0] * 4, [0, 0, 1, 0]]
    assert result(true, pred, groups=[0, 1, 2]).metric("dice[1].group_mean") == pytest.approx(1 / 3)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("f1_macro", "Did you mean 'macro_f1'"),
        ("mIoU", "Did you mean 'macro_iou'"),
        ("auroc", "Did you mean 'macro_roc_auc' or 'binary_roc_auc'"),
        ("qwk", "Did you mean 'quadratic_kappa'"),
        ("acuracy", "Did you mean 'accuracy'"),
        ("f1", "either an average"),
        ("macro_f1[0]", "either an average"),
        ("accuracy[0]", "takes no label"),
        ("macro_f1.mean", r"\.group_mean"),
        ("macro_f1.group_min", "groups="),
        ("f1[*]", "Use metrics"),
        ("f1[0", "No metric is named"),
        ("binary_recall_at_fpr_2", "No metric is named"),
        ("linear_kappa", "confusion=True"),
        ("perplexity", "loss=True"),
        (None, "Pass a string"),
    ],
)
def test_a_near_miss_is_refused_with_the_remedy(name, message):
    with pytest.raises(ct.ClasstallyError, match=message):
        result(TRUE, PRED).metric(name)


@WEIGHTS
@pytest.mark.parametrize("kind", ["linear", "quadratic"])
def test_weighted_kappa_matches_scikit_learn(kind, weights):
    expected = pytest.approx(sk.cohen_kappa_score(TRUE, PRED, weights=kind, sample_weight=weights))
    grades = np.array(["poor", "fair", "good", "best"])
    assert result(TRUE, PRED, sample_weight=weights, confusion=True).kappa(kind) == expected
    named = result(grades[TRUE], grades[PRED], labels=grades, sample_weight=weights, confusion=True)
    assert named.metric(f"{kind}_kappa") == expected


@pytest.mark.parametrize("labels", [None, 4])
def test_an_absent_grade_keeps_its_distance(labels):
    assert result([0, 1, 3, 3], [1, 1, 3, 0], labels=labels, confusion=True).kappa("quadratic") == pytest.approx(0.2)


def test_grades_without_an_order_are_refused():
    with pytest.raises(ct.ClasstallyError, match="Declare them in order"):
        result(["low", "high"], ["low", "low"], confusion=True).kappa("linear")


@WEIGHTS
@pytest.mark.parametrize("normalize", ["true", "pred", "all"])
def test_normalized_confusion_matches_scikit_learn(normalize, weights):
    found = result(TRUE, PRED, labels=5, sample_weight=weights, confusion=True).confusion(normalize)
    expected = sk.confusion_matrix(TRUE, PRED, labels=range(5), sample_weight=weights, normalize=normalize)
    np.testing.assert_allclose(found, expected)


@pytest.mark.parametrize("limit", [0, 0.1, 0.6, 0.9, 1])
@pytest.mark.filterwarnings("ignore:Many scores")
def test_operating_points_match_scikit_learn(limit):
    true, noise = TRUE % 2, np.random.default_rng(2).normal(size=500)
    scores = (np.floor(20 * special.expit(2 * true - 1 + noise)) + 0.5) / 20  # one value a bin
    r = ct.Accumulator(2, bins=np.arange(1, 20) / 20).update_proba(true, scores).result()
    precision, recall = (side[:-1] for side in sk.precision_recall_curve(true, scores)[:2])
    fpr, tpr, _ = sk.roc_curve(true, scores, drop_intermediate=False)
    expected = {
        f"binary_precision_at_recall_{limit}": precision[recall >= limit].max(),
        f"recall_at_precision_{limit}[1]": recall[precision >= limit].max(initial=0),
        f"binary_recall_at_fpr_{limit}": tpr[fpr <= limit].max(),
    }
    assert r.metrics(expected) == pytest.approx(expected)


def test_precision_at_a_recall_is_the_best_and_not_the_first():
    r = ct.Accumulator(bins=True).update_proba([1, 0, 1, 1, 0, 1], [0.95, 0.85, 0.75, 0.65, 0.35, 0.15]).result()
    assert r.metric("binary_precision_at_recall_0.5") == 0.75


@WEIGHTS
def test_perplexity_matches_scikit_learn(weights):
    logits = np.random.default_rng(2).normal(size=(500, 4))
    r = ct.Accumulator(4, loss=True).update_logits(TRUE, logits, sample_weight=weights).result()
    expected = math.exp(sk.log_loss(TRUE, special.softmax(logits, axis=1), sample_weight=weights))
    assert r.metric("perplexity") == pytest.approx(expected)


def test_a_frame_of_slices_has_each_slices_own_classes():
    groups = {"region": ["eu", "eu", "us"], "model": [1, 1, 2]}
    r = result(["a", "b", "c"], ["a", "a", "c"], groups=groups)
    frame = r.to_pandas(slices=True)
    assert frame.index.names == ["region", "model", "label"]
    assert frame.index.tolist() == [("eu", 1, "a"), ("eu", 1, "b"), ("us", 2, "c")]
    assert frame.loc["eu", 1].equals(r.groups["eu", 1].to_pandas().loc[["a", "b"]])
    with pytest.raises(ct.ClasstallyError, match="groups="):
        result([0], [0]).to_pandas(slices=True)


def test_a_statistic_over_slices_counts_an_empty_one_only_if_zero_division_is_1():
    r = ct.score([[1, 1], [0, 0]], [[1, 0], [0, 0]], groups=["a", "b"])
    assert r.metric("dice[1].group_mean") == pytest.approx(2 / 3)
    assert r.metric("dice[1].group_mean", zero_division=1) == pytest.approx(5 / 6)
