"""A gate passes only on evidence."""

import pytest

from tests.cli.running import call, report

FRAUD = "true,pred,shop / fraud,fraud,x / ok,ok,x / ok,ok,y / ok,ok,y"
MISSED = FRAUD + " / fraud,ok,z"


@pytest.mark.parametrize(
    ("log", "line", "status", "message"),
    [
        (FRAUD, "--require n[fraud]>=3", 1, "the value is 1"),
        (FRAUD, "--require support[fraud]>=3", 1, "the value is 1"),
        (FRAUD, "--require n[ok]>=3", 0, ""),
        (MISSED, "--require f1[*]>0.7", 1, "f1[fraud]>0.7 fails"),
        (MISSED, "--require f1[*]>0.7 --exclude fraud", 0, ""),
        (
            FRAUD,
            "--by shop --require-each recall[fraud]>=0.9",
            0,
            "passes over slices that have no rows to judge it by: 'y'",
        ),
        (FRAUD, "--by shop --where shop=y --require-each recall[fraud]>=0.9", 1, "no slice has rows"),
        (MISSED, "--by shop --require-each precision[fraud]>=0.9", 1, "in the slice z"),
        (MISSED, "--by shop --require-each accuracy>=0.9", 1, "in the slice z"),
        (MISSED, "--by shop --require-each accuracy>=0.9 --min-rows 2", 0, "1 of 3 slices"),
        (MISSED, "--by shop --require-each accuracy>=0.9 --min-rows 3", 1, "no slice has rows"),
        (MISSED, "--by shop --require accuracy.group_min>0", 1, "the value is 0"),
        (FRAUD + " / ok", "--skip-bad --require skipped<0.2", 1, "the value is 0.2"),
        (FRAUD + " / ok,,x", "--unanswered miss --require unanswered<0.2", 1, "the value is 0.2"),
        (FRAUD + " / ok,,x", "--unanswered skip --require unanswered<0.2", 1, "the value is 0.2"),
        (FRAUD + " / ,ok,x", "--skip-unlabelled --require unlabelled<0.2", 1, "the value is 0.2"),
        (FRAUD, "--require skipped<5", 2, "share"),
        ("true,pred / a,x / b,x / c,c", "--ignore a --ignore b --require accuracy==1", 0, ""),
    ],
)
def test_gates_of_score(files, log, line, status, message):
    files({"log.csv": log})
    assert message in call("score", "log.csv", *line.split(), status=status)[1]


@pytest.mark.filterwarnings("error::UserWarning")
def test_two_rows_prove_nothing(files):
    files({"log.csv": "true,a,b / x,y,x / y,x,y"})
    found = report("compare", "log.csv", "--pred", "a", "--pred", "b", "--require", "accuracy.p_value<0.05", status=1)
    assert found["gates"][0]["value"] == 0.5


def test_rows_in_clusters_prove_less(files):
    rows = [f"x,{'xyyyxxxxxx'[item]},{'yxxxxxxxxx'[item]},{item}" for item in range(10) for _ in range(20)]
    files({"log.csv": " / ".join(["true,a,b,item", *rows])})
    line = ["compare", "log.csv", "--pred", "a", "--pred", "b", "--require", "accuracy.p_value<0.2"]
    call(*line)
    assert "clusters" in call(*line, "--cluster", "item", status=1)[1]


def test_two_models_joined_to_the_truth(files):
    files({"t.csv": "id,label / 1,x / 2,y", "a.csv": "id,pred / 2,x / 1,x", "b.csv": "id,pred / 2,y / 1,x"})
    files({"ab.csv": "id,a,b / 2,x,y / 1,x,x"})
    for models in ("--pred-file a.csv --pred-file b.csv", "ab.csv --pred a --pred b"):
        found = report("compare", "--true-file", "t.csv", "--on", "id", *models.split())
        assert found["differences"]["accuracy"]["estimate"] == 0.5
