"""Sides that were read in different ways, and a class that has no rows."""

import pytest

import classtally as ct
from tests.cli.running import call, refusal, report

BEFORE = "label,pred,p,g / fraud,fraud,0.9,x / fraud,fraud,0.8,y / ok,ok,0.1,x / ok,ok,0.2,y"
AFTER = "label,pred,p,g / fraud,fraud,0.9,x / fraud,ok,0.3,y / ok,ok,0.1,x / ok,ok,0.2,y"
SCORES = ["--score", "p", "--pos-label", "fraud"]


@pytest.fixture(autouse=True)
def logs(files):
    files({"before.csv": BEFORE, "after.csv": AFTER, "calm.csv": "label,pred,p,g / ok,ok,0.1,x / ok,ok,0.2,y"})


@pytest.mark.parametrize("first", [SCORES, ["--pred", "pred"]])
@pytest.mark.parametrize("second", [SCORES, ["--pred", "pred", "--pos-label", "fraud"]])
@pytest.mark.parametrize("more", [[], ["--cluster", "g"]])
def test_a_class_is_the_same_whether_it_came_from_scores_or_predictions(first, second, more):
    call("score", "before.csv", *first, *more, "--by", "g", "--save", "before.tally")
    found = report("diff", "before.tally", "after.csv", *second, *more, "--by", "g")
    assert found["verdict"].startswith("F1 of fraud fell from 1.0000 to 0.6667")
    assert found["differences"]["binary_recall"]["estimate"] == -0.5
    assert found["explained"]["binary_f1"]["rate"] == pytest.approx(-1 / 3)
    assert not any("in common" in warning for warning in found["warnings"])


def test_scores_of_different_classes_are_not_set_side_by_side():
    call("score", "before.csv", *SCORES, "--save", "before.tally")
    assert "the same --pos-label" in refusal("diff", "before.tally", "after.csv", "--score=p", "--pos-label=ok")


def test_a_name_that_one_side_knows_serves_both(files):
    files({"all.csv": "label,p / fraud,0.9"})
    found = report("diff", "all.csv", "after.csv", *SCORES, "--metric", "recall[ok]")
    assert found["differences"]["recall[ok]"]["b"] == 1


def test_a_class_without_rows_has_not_fallen_to_zero():
    output, _ = call("diff", "before.csv", "calm.csv", *SCORES, "--by", "g", "--metric", "recall[fraud]")
    assert output.startswith("Recall of fraud was 1.0000 and is n/a, so its change is undefined.\nPositive class")


@pytest.mark.parametrize("models", [2, 3])
def test_models_are_not_level_on_a_class_without_rows(models):
    assert "undefined here" in report("compare", "calm.csv", *["--score=p"] * models, "--pos-label=fraud")["verdict"]


@pytest.mark.parametrize(
    "arguments",
    [["score", "calm.csv", "--require=fnr[fraud]<0.1"], ["diff", "calm.csv", "after.csv", "--require=binary_recall>0"]],
)
def test_a_gate_on_a_class_without_rows_fails(arguments):
    assert "undefined" in call(*arguments, *SCORES, status=1)[1]


def test_a_passed_score_takes_the_place_of_a_configured_prediction(files):
    files({"c.toml": 'pred = "pred"'})
    assert report("score", "after.csv", "--config", "c.toml", *SCORES)["metrics"]["binary_roc_auc"] == 1


def test_a_state_is_filtered_at_the_edges_of_its_ranges():
    call("score", "after.csv", "--pred", "pred", "--cut", "p=0.2,0.5", "--save", "cut.tally")
    for conditions, rows in ((["p>=0.2"], 3), (["p<0.5"], 3), (["p>=0.2", "p<0.5"], 2), (["p>=0.2", "p!=>=0.5"], 2)):
        assert report("merge", "cut.tally", *(f"--where={each}" for each in conditions))["n"] == rows
    for condition in ("p>0.2", "p<0.3"):
        assert "inside the range '0.2 to <0.5'" in refusal("merge", "cut.tally", "--where", condition)


@pytest.mark.filterwarnings("ignore::classtally._support.errors.ClasstallyWarning")
def test_a_difference_takes_the_positive_class_of_the_states():
    sides = (ct.score_files(name, pred="pred", pos_label="fraud") for name in ("before.csv", "after.csv"))
    assert ct.diff(*sides).difference("binary_recall").estimate == -0.5


def test_each_class_is_each_that_both_sides_declare():
    call("score", "before.csv", "--pred=pred", "--labels=ok,fraud", "--save", "before.tally")
    found = report("diff", "before.tally", "after.csv", "--pred=pred", "--labels=ok,fraud,review", "--metric=f1[*]")
    assert found["leading"] == ["f1[ok]", "f1[fraud]"]
