"""The kinds of entity error, in reports."""

import csv

import pytest

import classtally as ct
from tests.reports.test_html import rows_of, sections

TRUE = [["B-PER", "I-PER", "O", "B-LOC", "O", "B-ORG", "O", "O"]]
PRED = [["B-PER", "O", "O", "B-ORG", "O", "O", "O", "B-LOC"]]
ALL = ["0", "1", "1", "0", "1", "1"]


def counted(pred, confusion=True):
    return ct.Accumulator(spans=True, confusion=confusion).update(TRUE, pred)


@pytest.fixture
def r():
    return counted(PRED).result()


def test_the_json_has_them_in_all_and_for_each_type(r):
    found = r.to_dict()
    assert found["span_errors"]["all"] == r.span_errors()
    assert found["span_errors"]["types"] == [{"label": label, "errors": r.span_errors(label)} for label in r.labels]
    assert found["top_confusions"] == [{"true": "LOC", "predicted": "ORG", "count": 1}]
    assert counted(PRED, confusion=False).result().to_dict()["span_errors"] is None


def test_reports_for_people_have_them_with_the_types_that_are_confused(r):
    assert ["(all)", *ALL] in [line.split() for line in str(r).splitlines()]
    page = sections(r.report("html"))["entities"]
    assert rows_of(page)[-1] == ["(all)", *ALL]
    assert rows_of(page.split("taken for each other")[1]) == [["LOC", "ORG", "1"]]


def test_the_csv_has_a_column_for_each_kind(r):
    rows = {row["label"] or row["kind"]: row for row in csv.DictReader(r.report("csv").splitlines())}
    assert [rows["micro"][f"span_{kind}"] for kind in r.span_errors()] == ALL
    assert (rows["PER"]["span_boundary"], rows["PER"]["span_missed"]) == ("1", "0")


def test_a_diff_sets_the_two_sides_kinds_together():
    lines = [line.split() for line in str(ct.diff(counted(TRUE), counted(PRED))).splitlines()]
    assert lines[lines.index(["before", "3", *["0"] * 5]) + 1] == ["after", *ALL]
    assert "kind of error" not in str(ct.diff(counted(TRUE, confusion=False), counted(PRED)))
