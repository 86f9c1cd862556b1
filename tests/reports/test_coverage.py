"""Rows without a truth or an answer, by slice."""

import csv

import pytest

import classtally as ct
from classtally._reports.formats import FORMATS
from tests.cli.running import call, report

# Monday is whole, Tuesday is one seventh labelled, and Wednesday not at all. `other` misses one answer of Monday's.
ROWS = ["mon,a,a,a"] * 3 + ["mon,b,b,", "tue,a,,a", *["tue,,a,a"] * 6, "wed,,b,b", "wed,,b,b"]
FLAGS = ["--by", "day", "--skip-unlabelled", "--unanswered", "miss"]
LINES = {
    "score": ["score", "log.csv", *FLAGS],
    "compare": ["compare", "log.csv", "--pred", "pred", "--pred", "other", *FLAGS],
    "diff": ["diff", "log.csv", "copy.csv", *FLAGS],
}


@pytest.fixture(autouse=True)
def log(files):
    text = " / ".join(["day,label,pred,other", *ROWS])
    files({"log.csv": text, "copy.csv": text})


def test_the_json_has_every_slice_counted_or_not():
    assert report(*LINES["score"])["coverage"] == [
        {"key": {"day": "mon"}, "n": 4, "unlabelled": 0, "unanswered": 0},
        {"key": {"day": "tue"}, "n": 1, "unlabelled": 6, "unanswered": 1},
        {"key": {"day": "wed"}, "n": 0, "unlabelled": 2, "unanswered": 0},
    ]


@pytest.mark.parametrize("command", LINES)
@pytest.mark.parametrize("name", FORMATS)
def test_every_report_shows_a_day_with_few_labels_and_one_with_none(command, name):
    output = call(*LINES[command], "--format", name)[0]
    assert "wed" in output
    if name == "csv":
        gaps = [row for row in csv.DictReader(output.splitlines()) if row["kind"] == "coverage"]
        assert [(row["day"], row["rows"], row["unlabelled"]) for row in gaps[-2:]] == [
            ("tue", "1", "6"),
            ("wed", "0", "2"),
        ]
    elif name != "json":
        assert "14.29%" in output


def test_the_table_of_slices_says_how_much_of_each_is_labelled():
    table = call(*LINES["score"])[0].split("Slices, worst first\n")[1].splitlines()
    assert [line.split()[:4] for line in table[:3]] == [
        ["day", "rows", "labelled", "answered"],
        ["tue", "1", "14.29%", "0.00%"],
        ["mon", "4", "100.00%", "100.00%"],
    ]


def test_each_column_has_its_own_coverage():
    by_day, _ = report(*LINES["score"], "--by", "other")["coverage_by"]
    assert by_day == {"column": "day", "coverage": report(*LINES["score"])["coverage"]}


@pytest.mark.parametrize(
    ("command", "flags", "failed"),
    [
        ("score", "unlabelled<=0.5", {"tue": 6 / 7, "wed": 1}),
        ("score", "unlabelled<=0.5 --min-rows 3", {"tue": 6 / 7}),
        ("score", "unanswered<=0.5", {"tue": 1}),
        ("compare", "unanswered<0.1", {"mon": 1 / 4, "tue": 1}),
        ("compare", "a.unanswered<0.1", {"tue": 1}),
        ("compare", "b.unanswered<0.1", {"mon": 1 / 4}),
        ("diff", "unlabelled<0.9", {"wed": 1}),
    ],
)
def test_each_slices_gaps_are_gated(command, flags, failed):
    gates = report(*LINES[command], "--require-each", *flags.split(), status=1)["gates"]
    assert {gate["slice"]["day"]: gate["value"] for gate in gates} == pytest.approx(failed)


@pytest.mark.parametrize("unanswered", ["miss", "skip"])
def test_each_model_has_its_own_share_answered(files, unanswered):
    files({"three.csv": "y,a,b,c / x,x,x, / x,x,, / x,x,x, / x,x,x,x"})
    line = ["compare", "three.csv", "--unanswered", unanswered, "--pred", "a", "--pred", "b"]
    assert report(*line)["answered"] == [1, 0.75]
    assert "Answered by each: a 100.00%, b 75.00%" in call(*line)[0]
    assert [model["answered"] for model in report(*line, "--pred", "c")["models"]] == [1, 0.75, 0.25]
    gates = report(*line, "--pred", "c", "--require", "b.unanswered<0.5", status=1)["gates"]
    assert {gate["model"]: gate["value"] for gate in gates} == {"b": 0.25, "c": 0.75}


def test_a_day_with_no_label_at_all_keeps_its_slices_through_a_merge():
    call(*LINES["score"], "--where", "day=wed", "--save", "wed.tally")
    for name in ("text", "html"):
        assert "0.00%" in call("merge", "wed.tally", "--by", "day", "--format", name)[0]


def test_rows_counted_in_python_have_no_gaps():
    r = ct.score([0, 1], [0, 1], groups=["x", "y"])
    assert [entry["n"] for entry in r.to_dict()["coverage"]] == [1, 1]
    assert all(r.check(each="unlabelled<=0"))
    assert "Coverage" not in str(r)


@pytest.mark.parametrize("name", ["text", "markdown", "html", "json"])
def test_the_commonest_answers_outside_the_labels_are_listed(files, name):
    files({"llm.csv": "label,pred / safe,safe / safe,Sorry / unsafe,Sorry / unsafe,maybe"})
    output = call("score", "llm.csv", "--labels", "safe,unsafe", "--unanswered", "miss", "--format", name)[0]
    assert 0 < output.index("Sorry") < output.index("maybe")


def test_superseded_and_absent_rows_are_counted(files):
    files({"t.csv": "id,label,at / 1,a,1 / 1,b,2", "p.csv": "id,pred / 1,b / 2,a"})
    line = "score p.csv --true-file t.csv --on id --latest at --absent a".split()
    text = call(*line)[0]
    assert "not counted: 1 row superseded" in text
    assert "Counted as a: 1 row with no truth" in text
    assert report(*line)["dropped"]["superseded"] == 1
    assert list(csv.DictReader(call(*line, "--format", "csv")[0].splitlines()))[-1]["superseded"] == "1"
