"""Logs of scores and of many models, beside the library's own counts of the same rows."""

import numpy as np
import pandas as pd
import pytest

import classtally as ct
from classtally._api.one_state import state_of
from tests.cli.running import call, refusal
from tests.laws.reading_examples import counts_of

MODELS = ["a", "b", "c"]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def numbers(holder):
    """The report, with the models in their places and not under their names."""
    result = (ct.load(holder) if isinstance(holder, str) else holder).result()
    return counts_of(result.to_dict(), ["name", "names"])


def predictions(kind, rng):
    if kind == "multilabel":
        return [sorted(set(rng.choice(list("xyz"), 2).tolist())) for _ in range(40)]
    if kind == "labels":
        return rng.integers(0, 3, 40).tolist()
    return rng.dirichlet([1, 1, 1], 40).tolist() if kind == "lists" else rng.random(40).tolist()


@pytest.mark.parametrize("models", [2, 3])
@pytest.mark.parametrize(
    ("kind", "flag", "more", "settings"),
    [
        ("labels", "--pred", [], {}),
        ("multilabel", "--pred", ["--multilabel"], {"multilabel": True}),
        ("one", "--score", ["--threshold=0.3", "--bins=exact"], {"labels": 2, "threshold": 0.3, "bins": "exact"}),
        ("one", "--logits", ["--bins=10"], {"labels": 2, "bins": 10}),
        ("lists", "--score", [], {"labels": 3, "bins": True}),
    ],
)
def test_compare_equals_a_comparison_in_one_pass_joined_and_updated(models, kind, flag, more, settings):
    rng = np.random.default_rng(0)
    truth = predictions("multilabel" if kind == "multilabel" else "labels", rng)
    frame = pd.DataFrame({"id": range(40), "label": np.minimum(truth, 1) if kind == "one" else truth})
    frame = frame.assign(zone=frame["id"] % 2, **{name: predictions(kind, rng) for name in MODELS[:models]})
    comparison = ct.Comparison(**settings, models=models)
    update = {"--pred": comparison.update, "--score": comparison.update_proba, "--logits": comparison.update_logits}
    columns = [frame[name].tolist() for name in ["label", *MODELS[:models]]]
    if kind == "multilabel":
        columns = [list(map(set, column)) for column in columns]
    expected = numbers(update[flag](*columns, groups={"zone": frame["zone"]}, clusters=frame["id"]))

    flags = [*(f"{flag}={name}" for name in MODELS[:models]), *more, "--by=zone", "--cluster=id"]
    for stop in (15, 40):
        frame[:stop].to_csv("log.csv", index=False)
        call("compare", "log.csv", *flags, "--update=updated.tally")
    frame[::-1][["id", "label"]].to_csv("truth.csv", index=False)
    call("compare", "log.csv", *flags, "--true-file=truth.csv", "--on=id", "--save=joined.tally")
    call("compare", "log.csv", *flags, "--save=plain.tally")
    for name in ("plain", "joined", "updated"):
        assert numbers(f"{name}.tally") == expected, name
    assert state_of(ct.load("plain.tally")).origin.columns["pred" if flag == "--pred" else "score"] == MODELS[:models]


def test_compare_takes_matrices_of_probabilities():
    np.save("truth.npy", [0, 1, 2])
    np.save("a.npy", np.eye(3))
    np.save("b.npy", np.eye(3)[[0, 1, 1]])
    call("compare", "--true-file=truth.npy", "--pred-file=a.npy", "--pred-file=b.npy", "--bins=5", "--save=s.tally")
    result = ct.load("s.tally").result()
    assert (result.a.accuracy(), result.b.accuracy()) == (1, 2 / 3)


def test_exact_bins_tell_close_scores_apart(write):
    path = write("label,z\n0,40\n1,50\n1,60\n")
    assert ct.score_files(path, logits="z", bins="exact").result().average_precision("binary") == 1
    assert "Pass exact, or a number" in refusal("score", "no such file", "--score=p", "--bins=many")
    assert "is for scores" in refusal("score", "no such file", "--bins=5")


@pytest.mark.parametrize(
    ("truth", "options", "names"),
    [
        (["ok", "fraud"], {"pos_label": "fraud"}, {0: "ok", 1: "fraud"}),
        (["ok", "fraud", "review"], {"pos_label": "fraud"}, {1: "fraud"}),
        (["ok", "fraud", "review"], {"pos_label": "fraud", "where": "label!=review"}, {0: "ok", 1: "fraud"}),
        (["False", "True"], {}, {0: "false", 1: "true"}),
        ([0, 1], {}, {}),
    ],
)
def test_a_state_of_scores_keeps_the_logs_own_names(truth, options, names):
    found = ct.score_table(pd.DataFrame({"label": truth, "p": 0.7}), score="p", **options)
    assert state_of(ct.from_bytes(found.to_bytes())).origin.own_names() == names


def test_a_class_loses_its_name_where_shards_differ_in_it():
    first, second = (
        ct.score_table(pd.DataFrame({"label": [other, "fraud"], "p": 0.7}), score="p", pos_label="fraud")
        for other in ("ok", "review")
    )
    assert state_of(first + second).origin.own_names() == {1: "fraud"}


def test_declared_labels_are_the_classes_of_scores_too():
    frame = pd.DataFrame({"label": ["fraud", "ok"], "p": [0.9, 0.2], "list": [[0.9, 0.1], [0.2, 0.8]]})
    for options in ({"score": "p", "pos_label": "fraud"}, {"score": "list"}):
        assert ct.score_table(frame, labels="fraud,ok", **options).result().metric("recall[ok]") == 1
    with pytest.raises(ct.ClasstallyError, match="the second is the positive"):
        ct.score_table(frame, labels="fraud,ok", score="list", pos_label="fraud")


def test_pos_label_leaves_predicted_labels_as_they_are():
    frame = pd.DataFrame({"label": ["fraud", "ok", "review"], "pred": ["fraud", "review", "ok"]})
    assert ct.score_table(frame, pos_label="fraud").result().accuracy() == 1 / 3
    with pytest.warns(ct.ClasstallyWarning, match="No row has the true label 'Fraud'"):
        ct.score_table(frame, pos_label="Fraud")


def test_update_goes_on_with_a_state_that_lacks_entity_errors(write):
    row = "B-X O,B-Y O\n"
    assert ct.score_files(write(f"label,pred\n{row}"), spans=True).result().span_errors()["type"] == 1
    ct.score_files("log.csv", like=ct.Accumulator(spans=True), update="s.tally")
    with pytest.warns(ct.ClasstallyWarning, match="kinds of entity error"):
        assert ct.score_files(write(f"label,pred\n{row * 2}"), spans=True, update="s.tally").result().n == 4


@pytest.mark.parametrize(("kind", "keyword"), [("labels", "pred"), ("lists", "score"), ("lists", "logits")])
def test_python_compares_as_the_command_does(kind, keyword):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"label": predictions("labels", rng), **{name: predictions(kind, rng) for name in MODELS}})
    frame.to_parquet("log.parquet")
    call("compare", "log.parquet", *(f"--{keyword}={name}" for name in MODELS), "--save=command.tally")
    for made in (ct.score_files("log.parquet", **{keyword: MODELS}), ct.score_table(frame, **{keyword: MODELS})):
        assert type(made) is ct.Comparison
        assert made.result().to_dict() == ct.load("command.tally").result().to_dict()
    assert type(ct.score_table(frame, **{keyword: ["a"]})) is ct.Accumulator
    with pytest.raises(ct.ClasstallyError, match="like is for one model"):
        ct.score_table(frame, like=ct.Accumulator(), **{keyword: MODELS})


def test_python_compares_files_of_predictions(write):
    models = [write("x\nx\n", "a.txt"), write("x\ny\n", "b.txt")]
    result = ct.score_files(true_file=write("x\ny\n", "truth.txt"), pred_file=models).result()
    assert (result.a.accuracy(), result.b.accuracy()) == (0.5, 1)


@pytest.mark.parametrize("flag", ["--score", "--logits"])
def test_a_command_of_one_model_keeps_the_last_scores_and_warns(flag):
    pd.DataFrame({"label": [0, 1], "a": [0.9, 0.2], "b": [0.1, 0.8]}).to_csv("log.csv", index=False)
    _, messages = call("score", "log.csv", flag, "a", flag, "b", "--save=twice.tally")
    assert f"{flag} takes one value, and is given several. Only the last is used." in messages
    assert numbers("twice.tally") == numbers(ct.score_files("log.csv", **{flag[2:]: "b"}))
