"""Reports and gates from Python."""

import math
import pickle

import pytest

import classtally as ct
from classtally._reports.formats import FORMATS
from tests.cli.running import call
from tests.reports.test_html import diff_of

TRUE = ["a", "a", "b", "b", "b"]
PRED = ["a", "b", "b", "b", "b"]
SHOPS = {"shop": ["x", "y", "x", "y", "y"]}


@pytest.fixture
def r():
    return ct.score(TRUE, PRED, groups=SHOPS)


@pytest.mark.filterwarnings("ignore::classtally._support.errors.ClasstallyWarning")
@pytest.mark.parametrize("name", FORMATS)
def test_a_report_is_the_commands(name, tmp_path):
    counted = ct.Accumulator(confusion=True).update(TRUE, PRED, groups=SHOPS)
    counted.save(tmp_path / "a.tally")
    flags = "--metric recall[a] --require n>9 --require-each accuracy>0.9 --exclude b --intervals --min-rows 3".split()
    titled = {"title": "T"} if FORMATS[name].has_title else {}
    flags += ["--title", "T"] if titled else []
    options = {"require": "n>9", "require_each": ["accuracy>0.9"], "exclude": "b", "intervals": True, "min_rows": 3}
    expected = call("merge", tmp_path / "a.tally", *flags, "--format", name, status=1)[0]
    assert counted.result().report(name, metrics="recall[a]", **options, **titled) + "\n" == expected


def test_checks_come_in_order_and_are_true_if_they_hold(r):
    checks = r.check(["n>=5", "recall[a]>0.9"], each="accuracy>0.9")
    assert [check[:3] for check in checks] == [
        ("n>=5", 5, True),
        ("recall[a]>0.9", 0.5, False),
        ("accuracy>0.9", pytest.approx(2 / 3), False),
    ]
    assert checks[2].reason.startswith("in the slice y")
    assert (all(checks), all(checks[:1])) == (False, True)
    assert pickle.loads(pickle.dumps(checks)) == checks


def test_an_undefined_value_fails(r):
    (check,) = r.check("recall[c]>=0")
    assert (math.isnan(check.value), check.holds, check.reason) == (True, False, "no row has the label 'c'")


def test_gates_on_two_results_are_on_the_change():
    both = ct.Comparison().update(TRUE, PRED, TRUE).result()
    assert [check.value for check in both.check(["accuracy>0", "a.accuracy>0"])] == pytest.approx([0.2, 0.8])
    assert not any(diff_of(["a", "b", "c"]).check("macro_f1.high>=0"))


def test_a_format_that_holds_no_warnings_issues_them(r):
    with pytest.warns(ct.ClasstallyWarning, match="1 of 2 slices have fewer than 3 rows"):
        r.report(min_rows=3)
    assert "1 of 2 slices have fewer than 3 rows" in r.report("markdown", min_rows=3)


def test_comparisons_and_diffs_show_in_a_notebook():
    assert "<p>By macro F1, B is ahead of A" in ct.Comparison().update(TRUE, PRED, TRUE).result()._repr_html_()
    assert "<p>Macro F1 fell" in diff_of(["a", "b", "c"])._repr_html_()


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda r: r.report("pdf"), "'markdown'"),
        (lambda r: r.report(metrics="macro_f1.low"), "intervals=True"),
        (lambda r: r.report(metrics=[3]), "Pass a string"),
        (lambda r: r.report(title=3), "title is 3"),
        (lambda r: r.report(min_rows=-1), "min_rows is -1"),
        (lambda r: r.check([]), "no gate"),
        (lambda r: r.check(0.8), "can't be read"),
        (lambda r: r.check("b.accuracy>0"), "a comparison or a diff"),
        (lambda r: r.check(each="accuracy.group_min>0"), "Pass it as require"),
        (lambda r: ct.score(TRUE, PRED).check(each="n>0"), "groups="),
    ],
)
def test_a_mistake_is_refused_in_pythons_terms(r, ask, message):
    with pytest.raises(ct.ClasstallyError, match=message) as caught:
        ask(r)
    assert "--" not in str(caught.value)
