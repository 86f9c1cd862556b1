import pickle
from types import SimpleNamespace

import numpy as np
import pytest
import sklearn
from scipy.special import softmax
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import (
    accuracy_score,
    average_precision_score,
    f1_score,
    get_scorer,
    log_loss,
    make_scorer,
    recall_score,
)
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score, cross_validate
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import LinearSVC

import classtally as ct
from classtally.integrations.sklearn import scorer
from tests.integrations.training_support import ANIMALS, NO_WARNINGS, ROWS, blobs, case, close_to, sentences

pytestmark = NO_WARNINGS
X, CODES = blobs()
Y = np.array(ANIMALS)[CODES]


def test_cross_validation_matches_scikit_learns_own_scorers():
    theirs = {
        "macro_f1": "f1_macro",
        "mcc": "matthews_corrcoef",
        "neg_log_loss": "neg_log_loss",
        "top2_accuracy": "top_k_accuracy",
        "recall[dog]": make_scorer(recall_score, average="macro", labels=["dog"], pos_label=None),
        "macro_roc_auc": "roc_auc_ovr",
    }
    ours = scorer([name.removeprefix("neg_") for name in theirs])
    found, expected = (cross_validate(LogisticRegression(), X, Y, cv=3, scoring=each) for each in (ours, theirs))
    assert set(found) == set(expected)
    for name in theirs:
        assert found[f"test_{name}"] == pytest.approx(expected[f"test_{name}"], abs=2e-3 if "auc" in name else 1e-6)


def test_one_name_scores_a_float_and_higher_is_better():
    errors = cross_val_score(RidgeClassifier(), X, Y, cv=3, scoring=pickle.loads(pickle.dumps(scorer("error_rate"))))
    assert errors == pytest.approx(cross_val_score(RidgeClassifier(), X, Y, cv=3) - 1)


@pytest.mark.parametrize(
    "options",
    [
        {"scoring": scorer("perplexity")},
        {"scoring": scorer(["perplexity", "f1[*]"]), "refit": "neg_perplexity"},
        {"scoring": {"ours": scorer("perplexity"), "theirs": "accuracy"}, "refit": "ours"},
    ],
)
def test_a_search_picks_the_best_model(options):
    search = GridSearchCV(LogisticRegression(), {"C": [1e-6, 1.0]}, cv=2, error_score="raise", **options)
    assert search.fit(X, Y).best_params_ == {"C": 1.0}


def test_a_class_that_a_fold_lacks_keeps_its_key_and_its_column():
    model = LogisticRegression().fit(X[Y != "cat"], Y[Y != "cat"])
    rows = Y != "dog"
    values = scorer(["recall[*]", "brier"])(model, X[rows], Y[rows])
    assert list(values) == ["recall[bird]", "recall[cat]", "recall[dog]", "recall[fish]", "neg_brier"]
    probabilities = np.insert(model.predict_proba(X[rows]), 1, 0, axis=1)
    hot = Y[rows, None] == np.unique(Y)
    assert values["neg_brier"] == pytest.approx(-((probabilities - hot) ** 2).sum(1).mean())


def test_columns_are_matched_to_declared_labels_by_name():
    model = LogisticRegression().fit(X, Y)
    assert scorer("log_loss", ct.Accumulator(ANIMALS))(model, X, Y) == pytest.approx(
        -log_loss(Y, model.predict_proba(X))
    )
    with pytest.raises(ct.ClasstallyError, match="'fish', which acc doesn't declare"):
        scorer("log_loss", ct.Accumulator(ANIMALS[:3]))(model, X, Y)


@pytest.mark.parametrize("labels", [[0, 1], ["ham", "spam"], [False, True], [-1, 1], [0.0, 1.0]], ids=str)
def test_a_threshold_applies_to_the_second_class(labels):
    y = np.array(labels)[CODES % 2]
    model = LogisticRegression().fit(X, y)
    score = scorer("binary_f1", ct.Accumulator(threshold=0.2), pos_label=labels[1])
    assert score(model, X, y) == pytest.approx(f1_score(CODES % 2, model.predict_proba(X)[:, 1] > 0.2))
    values = scorer(["recall[*]", "log_loss"])(model, X, y)
    expected = [*recall_score(y, model.predict(X), average=None), -log_loss(y, model.predict_proba(X))]
    assert list(values.values()) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    "model", [OneVsRestClassifier(LogisticRegression()), RandomForestClassifier(3, max_depth=2, random_state=0)]
)
def test_multilabel_estimators(model):
    y = (X[:, :3] + X[:, 3:] > 0.5).astype(int)
    model.fit(X[:, :4], y)
    names = ["macro_f1", "macro_roc_auc"]
    values = scorer(names, ct.Accumulator(multilabel=True))(model, X[:, :4], y)
    expected = [sklearn.metrics.get_scorer(name)(model, X[:, :4], y) for name in ("f1_macro", "roc_auc")]
    assert list(values.values()) == pytest.approx(expected, abs=1e-12)


def test_a_taggers_entities_are_scored():
    (names, acc, expected), (labels, logits) = case("spans"), sentences()
    tagger = SimpleNamespace(predict=lambda x: x.argmax(2), classes_=np.arange(5))
    assert scorer(names, acc)(tagger, logits, labels) == close_to(expected)


def test_every_kind_of_name_is_scored():
    (names, acc, expected), (labels, logits) = case("tokens"), sentences()
    model = SimpleNamespace(predict=lambda x: x.argmax(1), predict_proba=lambda x: softmax(x, 1), classes_=np.arange(5))
    expected["neg_perplexity"] = -expected.pop("perplexity")
    values = scorer(names, acc)(model, logits.reshape(-1, 5), labels.ravel(), groups=np.arange(12).repeat(7))
    assert values == close_to(expected)


def test_groups_and_weights_are_routed():
    groups, weights, score = np.arange(ROWS) % 6, CODES + 1.0, scorer("accuracy.group_min")
    with pytest.raises(ct.ClasstallyError, match="enable_metadata_routing"):
        score(RidgeClassifier().fit(X, Y), X, Y)
    with sklearn.config_context(enable_metadata_routing=True):
        found = cross_validate(
            RidgeClassifier().set_fit_request(sample_weight=False),
            X,
            Y,
            cv=GroupKFold(2),
            scoring=score.set_score_request(sample_weight=True),
            params={"groups": groups, "sample_weight": weights},
            return_estimator=True,
            return_indices=True,
        )
    for model, rows, value in zip(found["estimator"], found["indices"]["test"], found["test_score"], strict=True):
        slices = [groups == key for key in set(groups[rows])]
        each = [accuracy_score(Y[part], model.predict(X[part]), sample_weight=weights[part]) for part in slices]
        assert value == pytest.approx(min(each))


def test_a_bound_of_an_interval_needs_no_settings():
    model = RidgeClassifier().fit(X, Y)
    expected = ct.score(Y, model.predict(X), confusion=True).interval("macro_f1").low
    assert scorer("macro_f1.low")(model, X, Y) == pytest.approx(expected)


def test_a_misspelt_class_is_refused():
    with pytest.raises(ct.ClasstallyError, match=r"'dgo'.*'dog'"):
        scorer("f1[dgo]")(RidgeClassifier().fit(X, Y), X, Y)


@pytest.mark.parametrize("labels", [[0, 1], ["spam", "ham"], [1, 2], [0, 2], [False, True]], ids=str)
@pytest.mark.parametrize(
    "model", [LinearSVC(), RidgeClassifier(1e9), LogisticRegression(), GaussianNB()], ids=lambda m: type(m).__name__
)
def test_binary_roc_auc_equals_scikit_learns(model, labels):
    y = np.array(labels)[CODES % 2]
    found = cross_val_score(model, X, y, cv=2, scoring=scorer("binary_roc_auc"), error_score="raise")
    assert found == pytest.approx(cross_val_score(model, X, y, cv=2, scoring="roc_auc"), abs=1e-12)


@pytest.mark.parametrize("acc", [None, ct.Accumulator(["spam", "ham"])], ids=["found", "declared"])
def test_decision_values_serve_each_curve_of_two_classes(acc):
    y, weights = np.array(["ham", "spam"])[CODES % 2], CODES + 1.0
    model = LinearSVC().fit(X, y)
    names = ["binary_average_precision", "average_precision[spam]", "macro_roc_auc", "accuracy"]
    values = scorer(names, acc, pos_label="ham")(model, X, y, sample_weight=weights)
    decisions = model.decision_function(X)
    expected = [
        average_precision_score(y == "ham", -decisions, sample_weight=weights),
        average_precision_score(y == "spam", decisions, sample_weight=weights),
        get_scorer("roc_auc")(model, X, y, sample_weight=weights),
        model.score(X, y, sample_weight=weights),
    ]
    assert list(values.values()) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("model", [LogisticRegression(C=1e-5), GaussianNB()], ids=["close scores", "spread scores"])
def test_areas_of_many_classes_equal_scikit_learns(model):
    weights = np.linspace(0.5, 2, ROWS)
    probabilities = model.fit(X, Y).predict_proba(X)
    hot = Y[:, None] == model.classes_
    names = ["macro_roc_auc", "weighted_average_precision", "micro_average_precision"]
    expected = [
        sklearn.metrics.roc_auc_score(hot, probabilities, sample_weight=weights),
        average_precision_score(hot, probabilities, average="weighted", sample_weight=weights),
        average_precision_score(hot, probabilities, average="micro", sample_weight=weights),
    ]
    assert list(scorer(names)(model, X, Y, sample_weight=weights).values()) == pytest.approx(expected, abs=1e-12)


def test_no_number_of_distinct_scores_or_slices_makes_them_share_a_bin():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=120_000)
    decisions = y + 50 + rng.normal(size=len(y))
    model = SimpleNamespace(classes_=np.arange(2), decision_function=lambda x: x)
    found = scorer("binary_average_precision")(model, decisions, y, groups=np.arange(len(y)) % 2)
    assert found == pytest.approx(average_precision_score(y, decisions), abs=1e-12)


def test_decision_values_serve_slices():
    y, groups = CODES % 2, np.arange(ROWS) % 3
    model = LinearSVC().fit(X, y)
    each = [get_scorer("roc_auc")(model, X[groups == key], y[groups == key]) for key in range(3)]
    assert scorer("binary_roc_auc.group_min")(model, X, y, groups=groups) == pytest.approx(min(each), abs=1e-12)


def test_decision_values_serve_multilabel_curves_and_top_k():
    y = (X[:, :3] + X[:, 3:] > 0.5).astype(int)
    model = OneVsRestClassifier(LinearSVC()).fit(X[:, :4], y)
    found = scorer("macro_roc_auc", ct.Accumulator(multilabel=True))(model, X[:, :4], y)
    assert found == pytest.approx(get_scorer("roc_auc")(model, X[:, :4], y), abs=1e-12)
    model = LinearSVC().fit(X, Y)
    assert scorer("top2_accuracy")(model, X, Y) == pytest.approx(get_scorer("top_k_accuracy")(model, X, Y))


@pytest.mark.parametrize(
    ("score", "message"),
    [
        (scorer("log_loss"), "no predict_proba"),
        (scorer("calibration_error"), "no predict_proba"),
        (scorer("accuracy", ct.Accumulator(threshold=0.2)), "no predict_proba"),
        (scorer("binary_average_precision"), "pos_label is 1"),
        (scorer("binary_roc_auc", pos_label="spma"), "pos_label is 'spma'"),
    ],
    ids=str,
)
def test_neither_probabilities_nor_a_positive_class_are_made_up(score, message):
    y = np.array(["ham", "spam"])[CODES % 2]
    with pytest.raises(ct.ClasstallyError, match=message):
        score(LinearSVC().fit(X, y), X, y)


def test_a_decision_value_of_nan_is_refused():
    model = SimpleNamespace(classes_=np.arange(2), decision_function=lambda x: np.array([0.5, np.nan]))
    with pytest.raises(ct.ClasstallyError, match="nan"):
        scorer("binary_roc_auc")(model, X[:2], [0, 1])


def test_declared_bins_are_used_for_probabilities_and_draw_a_warning_without():
    y, score = CODES % 2, scorer("binary_roc_auc", ct.Accumulator(bins=500))
    model = LogisticRegression().fit(X, y)
    assert score(model, X, y) == ct.Accumulator(bins=500).update_proba(y, model.predict_proba(X)).result().roc_auc(
        "binary"
    )
    with pytest.warns(ct.ClasstallyWarning, match="bins is not used"):
        score(LinearSVC().fit(X, y), X, y)


def test_scores_from_an_estimator_without_probabilities_are_refused():
    with pytest.raises(ct.ClasstallyError, match="RidgeClassifier has no predict_proba"):
        scorer("macro_roc_auc")(RidgeClassifier().fit(X, Y), X, Y)


@pytest.mark.parametrize(("names", "message"), [("f1_macro", "Did you mean 'macro_f1'"), ([], "names is")])
def test_bad_names_are_refused_at_once(names, message):
    with pytest.raises(ct.ClasstallyError, match=message):
        scorer(names)
