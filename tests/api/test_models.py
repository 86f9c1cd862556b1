"""Comparisons of scores, of multilabel models and of more than two models."""

import pickle

import numpy as np
import pytest

import classtally as ct
from classtally._state import container
from tests.laws.modes import ROWS, TASKS
from tests.state.test_format import same_data
from tests.support import refused

pytestmark = pytest.mark.filterwarnings("ignore::classtally.ClasstallyWarning")

NUMBERS = np.arange(ROWS)
OPTIONS = {"groups": NUMBERS % 2, "clusters": NUMBERS // 3, "sample_weight": NUMBERS % 4 / 2}


def models(task, count):
    """Each later one has more of its rows swapped for others'."""
    return [np.concatenate([task.pred[: 50 * model][::-1], task.pred[50 * model :]]) for model in range(count)]


def figures(r):
    data = r.to_dict()
    return {key: data[key] for key in ("n", "metrics", "ignored", "weightless", "classes", "groups") if key in data}


@pytest.mark.parametrize("count", [2, 4])
@pytest.mark.parametrize(
    ("name", "more"),
    [
        (name, more)
        for name, task in TASKS.items()
        for more in ({}, {"bins": 20}, {"bins": "exact"}, {"loss": True, "ignore": 0})
        if not more or (task.method != "update" and "tags" not in name)
    ],
    ids=str,
)
def test_each_model_has_the_result_that_it_would_alone(name, more, count):
    task = TASKS[name]
    settings, predictions = task.settings | more, models(task, count)
    comparison = getattr(ct.Comparison(**settings, models=count), task.method)(task.true, *predictions, **OPTIONS)
    whole = pickle.loads(pickle.dumps(ct.from_bytes(comparison.to_bytes()).result()))
    alone = [
        getattr(ct.Accumulator(**settings, confusion=not task.settings), task.method)(
            task.true, own, **OPTIONS
        ).result()
        for own in predictions
    ]
    assert len(whole.against_first) == count - 1
    for pair, own in zip((whole, *whole.against_first), (alone[1], *alone[1:]), strict=True):
        assert same_data([figures(pair.a), figures(pair.b)], [figures(alone[0]), figures(own)])
    assert whole.groups[1].against_first[-1].b.f1("micro") == pytest.approx(alone[-1].groups[1].f1("micro"))


@pytest.mark.parametrize("settings", [{}, {"bins": True}, {"models": 3}], ids=str)
def test_scores_are_tested_as_their_labels_are(settings):
    task = TASKS["four probabilities"]
    predictions = models(task, settings.get("models", 2))
    found = ct.Comparison(**settings).update_proba(task.true, *predictions).result().against_first[-1]
    expected = ct.Comparison().update(task.true, predictions[0].argmax(1), predictions[-1].argmax(1)).result()
    assert (found.mcnemar(), found.difference("macro_f1")) == (expected.mcnemar(), expected.difference("macro_f1"))


@pytest.mark.parametrize("name", ["binary_roc_auc", "binary_average_precision", "log_loss"])
def test_scores_that_differ_where_the_labels_agree_are_told_apart(name):
    rng = np.random.default_rng(0)
    true = rng.integers(0, 2, 2000)
    good, poor = (0.5 / (1 + np.exp(rng.normal(skill * (1 - 2 * true)))) for skill in (1, 0.3))
    with pytest.raises(ct.ClasstallyError, match=r"clusters=.*or else of the row itself"):
        ct.Comparison(bins="exact").update_proba(true, poor, good).result().difference(name)
    both = ct.Comparison(bins="exact").update_proba(true, poor, good, clusters=np.arange(2000)).result()
    change = both.difference(name)
    assert change.estimate == both.b.metric(name) - both.a.metric(name)
    assert change.p_value < 1e-6


def test_multilabel_models_are_tested_only_with_clusters():
    task = TASKS["indicators"]
    both = ct.Comparison(multilabel=True).update(task.true, task.pred, task.true).result()
    with pytest.raises(ct.ClasstallyError, match=r"clusters=.*or else of the row itself"):
        both.difference("accuracy")
    assert both.to_dict()["differences"]["accuracy"]["p_value"] is None
    both = ct.Comparison(multilabel=True).update(task.true, task.pred, task.true, clusters=NUMBERS).result()
    assert both.difference("macro_f1").p_value < 0.001


@pytest.mark.parametrize("settings", [{}, {"bins": True}], ids=str)
@pytest.mark.parametrize(
    ("a", "b", "message"),
    [
        ([0.1, np.nan], [0.1, 0.9], r"probabilities_a\[1\] is nan"),
        ([0.1, 0.9], [7.0, 0.9], r"probabilities_b\[0\] is 7"),
        ([0.1, 0.9], np.eye(3)[:2], "probabilities_b has 3 classes"),
        ([0.1, 0.9], np.ma.array([0.1, 0.9], mask=[0, 1]), "mask="),
    ],
)
def test_one_models_bad_scores_add_nothing_of_either(settings, a, b, message):
    comparison = ct.Comparison(**settings).update_proba([0, 1], [0.1, 0.2], [0.3, np.nan], mask=[1, 0])
    with refused(comparison, message):
        comparison.update_proba([0, 1], a, b)


def test_every_model_must_be_given():
    with refused(comparison := ct.Comparison(models=3), "models=2"):
        comparison.update([0], [0], [0])
    with refused(comparison, r"more\[0\]\[0\] is 0.5"):
        comparison.update([0], [0], [0], [0.5])


@pytest.mark.parametrize(
    ("make", "version"),
    [
        (lambda: ct.Comparison().update_logits([0], [1.0], [2.0]), 2),
        (lambda: ct.Comparison(spans=True), 2),
        (lambda: ct.Comparison(loss=True), 3),
        (lambda: ct.Comparison(multilabel=True), 3),
        (lambda: ct.Comparison(spans=True, models=3), 3),
        (lambda: ct.Accumulator(bins="exact"), 3),
        (lambda: ct.Accumulator(spans=True, confusion=True), 3),
    ],
)
def test_only_what_an_older_release_cannot_hold_has_the_new_version(make, version):
    assert container.unpack(make().to_bytes(), "")[0]["version"] == version


def test_a_label_that_one_model_invents_is_not_in_the_others_average():
    true = [{"a"}, {"b"}] * 40
    both = ct.Comparison(multilabel=True).update(true, true, [{"a", "z"}, {"b"}] * 40, clusters=range(80)).result()
    assert (both.a.f1("macro"), both.b.f1("macro")) == (1, 2 / 3)
    assert both.difference("macro_f1").p_value < 0.001
    assert both.to_dict()["differences"]["macro_f1"]["estimate"] == pytest.approx(-1 / 3)


def test_iterators_serve_every_model():
    three = ct.Comparison(models=3).update(iter([1, 0]), iter([1, 1]), [1, 0], [0, 0], groups=iter("xy")).result()
    assert [pair.b.groups["x"].accuracy() for pair in three.against_first] == [1, 0]
