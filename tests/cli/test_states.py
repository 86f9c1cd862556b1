"""merge and diff."""

import json
from xml.etree import ElementTree

import pytest

import classtally as ct
from tests.cli.running import call, counts, refusal, report

LOG = (
    "true,pred,old,region,model,t / a,a,b,eu,v1,2026-01-01T01:00 / a,b,a,us,v2,2026-01-01T02:00 / "
    "b,b,a,us,v2,2026-01-02T01:00 / b,b,b,eu,v2,2026-01-02T05:00"
)


def figures(summary):
    return {name: summary[name] for name in ("n", "metrics", "classes", "groups", "groups_by")}


@pytest.mark.parametrize(
    ("cut", "direct"),
    [
        ("--by region", "--by region"),
        ("--by MODEL --by region", "--by model --by region"),
        ("--by t --every 1d", "--time t --every 1d"),
        ("--every 1w", "--by region --by model --time t --every 1w"),
        (
            "--by region --where model=v2 --where t<2026-01-02T03:00",
            "--by region --where model=v2 --where t<2026-01-02T03:00",
        ),
    ],
)
def test_a_state_is_cut_again_as_the_rows_would_be(files, cut, direct):
    files({"log.csv": LOG})
    call("score", "log.csv", "--by", "region", "--by", "model", "--time", "t", "--every", "1h", "--save", "s.tally")
    assert figures(report("merge", "s.tally", *cut.split())) == figures(report("score", "log.csv", *direct.split()))


@pytest.mark.parametrize(
    ("cut", "message"),
    [("--every 90m", "multiple of 1h"), ("--by colour", "colour"), ("--where t<2026-01-01T01:30", "inside a slice")],
)
def test_a_cut_that_the_state_cannot_give(files, cut, message):
    files({"log.csv": LOG})
    call("score", "log.csv", "--time", "t", "--every", "1h", "--save", "s.tally")
    assert message in refusal("merge", "s.tally", *cut.split())


@pytest.mark.parametrize(
    ("first", "second", "word"),
    [
        ("score --time t --every 1h", "score --time t --every 1d", "--every"),
        ("compare --pred pred --pred old", "compare --pred old --pred pred", "--pred"),
        ("score --by region", "score", "region"),
        ("score --where region=eu", "score", "--where"),
        ("score --by region --by model", "score --by model --by region", ""),
    ],
)
def test_states_that_may_not_belong_together_draw_a_warning(files, first, second, word):
    files({"1.csv": LOG, "2.csv": LOG})
    for number, line in enumerate((first, second), 1):
        call(*line.split(), f"{number}.csv", "--save", f"{number}.tally")
    warnings = [text for text in report("merge", "1.tally", "2.tally")["warnings"] if "rows, " not in text[:40]]
    assert word in " ".join(warnings) if word else not warnings


def test_states_of_python_and_of_the_command_merge(files):
    files({"log.csv": "true,pred / True,True / False,True"})
    call("score", "log.csv", "--save", "1.tally")
    ct.Accumulator().update([True, False], [True, False]).save("2.tally")
    found = report("merge", "1.tally", "2.tally")
    assert sorted(counts(found).values()) == [(1, 0, 1), (2, 1, 0)]
    assert "confusion table" in found["warnings"][0]


@pytest.fixture
def weeks(files):
    """Every slice improves, and the whole falls."""
    for name, cells in {"before": (90, 10, 10, 10), "after": (19, 1, 55, 45)}.items():
        rows = zip(("a,a,easy", "a,b,easy", "b,b,hard", "b,a,hard"), cells, strict=True)
        files({f"{name}.csv": " / ".join(["true,pred,kind", *(row for row, times in rows for _ in range(times))])})
        call("score", f"{name}.csv", "--by", "kind", "--save", f"{name}.tally")


def test_diff_takes_states_and_logs_alike(weeks):
    expected = ct.diff(ct.load("before.tally"), ct.load("after.tally")).to_dict()
    for sides in ("before.tally after.tally", "before.csv after.csv --by kind", "before.tally after.csv --by kind"):
        assert report("diff", *sides.split()) == expected
    assert expected["differences"]["accuracy"]["estimate"] == pytest.approx(74 / 120 - 100 / 120)
    assert "independent" in call("diff", "before.csv", "before.csv")[1]


def test_gates_on_a_diff(weeks):
    sides = ["diff", "before.tally", "after.tally"]
    assert "accuracy.high>=0 fails" in call(*sides, "--require", "accuracy.high>=0", status=1)[1]
    gates = report(*sides, "--require-each", "accuracy>0", "--require", "a.accuracy>0.8", "--require", "b.n==120")[
        "gates"
    ]
    assert [gate["holds"] for gate in gates] == [True] * 3


def test_several_reports_from_one_pass_all_say_what_failed(weeks, tmp_path):
    names = [f"r.{suffix}" for suffix in ("txt", "json", "csv", "md", "html", "xml")]
    outputs = [f"--output={name}" for name in names]
    for line, bound in [("score after.csv --by kind", 0.9), ("diff before.tally after.tally", 0.1)]:
        gates = ["--require", "n>1", "--require", f"accuracy>{bound}"]
        assert call(*line.split(), *outputs, *gates, "--title", "Week 2", status=1)[0] == ""
        assert all(str(bound) in (tmp_path / name).read_text() for name in names)
        assert [gate["holds"] for gate in json.loads((tmp_path / "r.json").read_text())["gates"]] == [False, True]
        assert len(ElementTree.parse("r.xml").findall(".//failure")) == 1
        assert "<title>Week 2" in (tmp_path / "r.html").read_text()
