"""Gates in the reports that aren't pages, and labels that must stay text in them."""

import csv
from xml.etree import ElementTree

import pytest

import classtally as ct
from classtally._reports.junit import render_junit
from classtally._reports.spreadsheet import render_csv
from classtally._reports.text import render_text
from tests.reports.test_html import diff_of, gates
from tests.support import result


def summary(name, listed=None):
    r = result([name, "b"], [name, name], groups={name: [name, "b"]})
    return r.to_dict() | {"gates": gates(name) if listed is None else listed}


def junit(found, title="Nightly"):
    return ElementTree.fromstring(render_junit(found, render_text(found), title))


def test_junit_has_a_case_for_each_gate():
    suites = junit(summary("a"))
    (suite,) = suites
    assert suite.attrib == suites.attrib | {"name": "Nightly"}
    assert (suite.get("tests"), suite.get("failures")) == ("2", "1")
    failed, held = suite.iter("testcase")
    assert (failed.get("name"), failed.find("failure").get("message")) == ("f1[a]>0.9 in the slice a", "a is 0.5")
    assert failed.findtext("failure") == "f1[a]>0.9 in the slice a fails: a is 0.5."
    assert (held.get("name"), len(held)) == ("n>=10 in every slice", 0)
    assert suite.findtext("system-out") == render_text(summary("a"))


def test_junit_without_gates_has_one_case_that_passes():
    suites = junit(summary("a", []))
    (case,) = suites.iter("testcase")
    assert (suites.get("tests"), suites.get("failures"), len(case)) == ("1", "0", 0)


@pytest.mark.parametrize(
    ("name", "shown"),
    [('"/><testcase name="x"/>]]>&amp;猫', None), ("a\x01\x1b\n", r"a\x01\x1b\n"), ("a\uffff", r"a\uffff")],
)
def test_labels_stay_text_in_junit(name, shown):
    suites, shown = junit(summary(name), name), shown or name
    assert suites[0].get("name") == shown
    names = [case.get("name") for case in suites.iter("testcase")]
    assert names == [f"f1[{shown}]>0.9 in the slice {shown}", "n>=10 in every slice"]


def test_text_opens_with_a_failed_gate_and_ends_with_those_that_hold():
    assert render_text(summary("a")).startswith("Gates: 1 of 2 fail")
    assert render_text(summary("a", gates("a")[1:])).splitlines()[-3] == "Gates: all hold"


def test_csv_opens_with_the_gates():
    rows = list(csv.DictReader(render_csv(summary("a")).splitlines()))
    assert [[row[column] for column in ("scope", "a", "gate", "value", "holds")] for row in rows[:2]] == [
        ["gate", "a", "f1[a]>0.9", "0.5", "False"],
        ["gate", "", "n>=10 in every slice", "900", "True"],
    ]


def test_csv_of_a_diff_has_each_slices_effect():
    found = diff_of(["x", "y", "z"])
    rows = [row for row in csv.DictReader(render_csv(found.to_dict()).splitlines()) if row["scope"] == "slice"]
    assert [(row["x"], float(row["mix"]), float(row["rate"])) for row in rows] == found.explain()


@pytest.mark.parametrize("kind", ["report", "comparison", "diff"])
def test_no_cell_of_a_csv_is_a_formula(kind):
    names = ["=1+1", "@SUM(A1)", '+a,"b"\n=c']
    found = {
        "report": lambda: result(names, names, groups={names[0]: names, "b": names}),
        "comparison": lambda: ct.Comparison().update(names, names, names[::-1], groups={names[0]: names}).result(),
        "diff": lambda: diff_of(names),
    }[kind]()
    rows = list(csv.reader(render_csv(found.to_dict() | {"gates": gates(names[0])}).splitlines()))
    cells = {cell for row in rows for cell in row}
    assert len(set(map(len, rows))) == 1
    assert {"'=1+1", "'@SUM(A1)", '\'+a,"b"\\n=c'} <= cells
    assert not any(cell.startswith(("=", "@", "+")) for cell in cells)
