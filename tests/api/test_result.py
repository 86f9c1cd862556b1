import json
import math
import pickle

import numpy as np
import pandas as pd
import pytest

import classtally as ct
from tests.support import result, table


def test_a_result_is_a_snapshot():
    accumulator = ct.Accumulator(3, confusion=True).update(np.array([0, 1]), np.array([0, 2]))
    r = accumulator.result()
    accumulator.update(np.array([1, 1]), np.array([1, 1]))
    assert (r.n, r.tp.tolist(), r.confusion().sum()) == (2, [1, 0, 0], 2)
    with pytest.raises(ValueError, match="read-only"):
        r.tp[0] = 5
    assert pickle.loads(pickle.dumps(r)).to_dict() == r.to_dict()


def test_no_rows_give_nan_and_the_same_keys():
    empty, full = ct.Accumulator(2).result(), result([0, 1], [1, 1], labels=2)
    assert math.isnan(empty.f1("macro", zero_division=1))
    assert np.isnan(empty.f1(None)).all()
    assert set(empty.to_dict()["metrics"].values()) == {None}
    assert list(empty.to_dict()) == list(full.to_dict())
    assert list(empty.to_dict()["metrics"]) == list(full.to_dict()["metrics"])
    assert "0 rows" in str(ct.Accumulator().result())


def test_the_dict_is_strict_json():
    r = result(["a", "b"], ["a", "a"], groups={"region": ["eu", None], "tier": np.array([1, 2])}, confusion=True)
    summary = json.loads(json.dumps(r.to_dict(intervals=True), allow_nan=False))
    assert [group["key"] for group in summary["groups"]] == [{"region": "eu", "tier": 1}, {"region": None, "tier": 2}]
    expected = {
        "label": "a",
        "tp": 1,
        "fp": 1,
        "fn": 0,
        "tn": 0,
        "support": 1,
        "precision": 0.5,
        "recall": 1,
        "f1": 2 / 3,
    }
    assert r.to_dict()["classes"][0] == expected


def test_slices_and_rows_without_a_key():
    accumulator = (
        ct.Accumulator(confusion=True).update([0, 1, 1], [0, 1, 0], groups=["us", "eu", "eu"]).update([2], [2])
    )
    r = accumulator.result()
    assert (r.n, list(r.groups), r.groups["eu"].n) == (4, ["eu", "us"], 2)
    assert table(r.groups["eu"]) == {0: (0, 1, 0), 1: (1, 0, 1)}
    assert r.groups["eu"].top_confusions() == [(1, 0, 1)]
    assert r.groups["us"].f1("macro") == 1
    assert "asia" not in r.groups
    with pytest.raises(ct.ClasstallyError, match="The keys are 'eu', 'us'"):
        r.groups["asia"]


def test_labels_are_ordered_as_declared_or_sorted_with_integers_first():
    accumulator = ct.Accumulator().update(["b"], ["a"]).update([10, 2**70], [-3, 9])
    assert accumulator.result().labels == (-3, 9, 10, 2**70, "a", "b")
    assert result([1], [5], labels=[5, 1, 3]).labels == (5, 1, 3)
    assert result([0], [1], labels=3, ignore=1).labels == (0, 2)
    assert result([0, 1], [0, 0]).f1(None, labels=[1, 7, 0]).tolist() == [0, 0, 2 / 3]


def test_predicting_the_ignored_label_is_a_miss_without_a_column():
    r = result(["a", "a", "pad"], ["a", "pad", "b"], ignore="pad", confusion=True)
    assert (r.n, r.labels, r.accuracy(), r.confusion().tolist()) == (2, ("a",), 0.5, [[1]])
    assert r.top_confusions() == [("a", "pad", 1)]
    assert r.to_dict()["dropped"]["ignored"] == 1


def test_to_pandas():
    frame = result(["a", "b", "b"], ["a", "b", "a"]).to_pandas()
    assert frame.loc["b", ["tp", "fn", "recall"]].tolist() == [1, 1, 0.5]


def test_a_crosstab_is_aligned_by_its_labels():
    true, pred = ["a", "b", "b"], ["b", "c", "b"]
    crosstab = pd.crosstab(pd.Series(true), pd.Series(pred))
    assert table(ct.Accumulator.from_confusion(crosstab).result()) == table(result(true, pred))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda r: r.f1("mean"), "average is 'mean'"),
        (lambda r: r.f1("binary"), "at most two classes"),
        (lambda r: r.f1("samples"), "multilabel=True"),
        (lambda r: r.f1("macro", zero_division="warn"), "Pass 0, 1 or NaN"),
        (lambda r: r.f1("macro", exclude=["1"]), "the label is 1"),
        (lambda r: r.f1("macro", labels=[1, 1]), "twice"),
        (lambda r: r.fbeta(-1, "macro"), "beta is -1"),
        (lambda r: r.metric("f1_macro"), "Did you mean 'macro_f1'"),
        (lambda r: r.metric("f1"), "macro_f1"),
        (lambda r: r.metric("top5_accuracy"), r"top_k=\(5,\)"),
        (lambda r: r.confusion(), "confusion=True"),
        (lambda r: r.roc_auc("macro"), "bins=True"),
        (lambda r: result(["a"], ["b"]).f1("binary"), "pos_label is 1"),
        (lambda r: result([0], [0], labels=2).f1("macro", exclude=[5]), "exclude names 5"),
        (lambda r: ct.Result.from_counts([1], [1], [1]).specificity("macro"), "Pass tn"),
        (lambda r: ct.Result.from_counts([1], [1], [1]).accuracy(), "from_confusion"),
        (lambda r: ct.Result.from_counts([1], [-1], [1]), r"fp\[0\] is -1"),
        (lambda r: ct.Result.from_counts([1], [1, 2], [1]), "fp has 2 entries"),
        (lambda r: ct.Accumulator.from_confusion([[0.5, 0.5], [0, 1]]), "normalised"),
        (lambda r: ct.Accumulator.from_confusion([[1, 2]]), "square"),
    ],
)
def test_a_question_without_an_answer_names_the_remedy(call, message):
    with pytest.raises(ct.ClasstallyError, match=message):
        call(result([0, 1, 2], [0, 1, 1]))


def test_frames_with_an_unnamed_axis_or_margins():
    r = ct.Accumulator.from_confusion(pd.DataFrame([[1, 2], [3, 4]], columns=["a", "b"])).result()
    assert table(r) == {"a": (1, 3, 2), "b": (4, 2, 3)}
    with pytest.raises(ct.ClasstallyError, match="without margins"):
        ct.Accumulator.from_confusion(pd.crosstab(pd.Series(["a", "b"]), pd.Series(["a", "a"]), margins=True))


@pytest.mark.filterwarnings("error::UserWarning")
def test_exclude_takes_display_names_or_warns():
    assert ct.score([0, 0, 1], [0, 1, 1], labels={0: "O", 1: "drug"}).recall("macro", exclude=["O"]) == 1
    with pytest.warns(UserWarning, match="'O' occurs in no row"):
        ct.score([0, 0, 1], [0, 1, 1]).recall("macro", exclude=["O"])


@pytest.mark.filterwarnings("error::UserWarning")
def test_support_is_of_the_class():
    assert ct.score(["fraud", "ok", "ok", "ok"], ["ok"] * 4).metric("support[fraud]") == 1


def test_of_two_declared_classes_the_second_is_positive_unless_one_is_1():
    rows = ["ham", "spam", "spam"], ["ham", "ham", "spam"]
    assert ct.score(*rows, labels=["ham", "spam"]).recall("binary") == 0.5
    assert ct.score([0, 1, 1], [0, 0, 1], labels=[1, 0]).recall("binary") == 0.5
    with pytest.raises(ct.ClasstallyError, match="pos_label is 1"):
        ct.score(*rows, labels=["ham", "spam"]).recall("binary", pos_label=1)
