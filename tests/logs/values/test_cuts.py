"""`--cut`, and the warning that names it."""

import re

import pytest

import classtally as ct
from tests.cli.running import call, refusal, report


def sizes(accumulator):
    return {key: part.n for key, part in accumulator.result().groups.items()}


@pytest.mark.parametrize("repeats", [1, 400], ids=["one by one", "at once"])
@pytest.mark.parametrize("cut", ["amount=-0.5,10,1e2", "amount=-inf, -.5, 10, 100, inf", {"amount": [-0.5, 10, 100]}])
def test_an_edge_belongs_to_the_range_above_it(write, cut, repeats):
    rows = "".join(f"a,a,{amount}\n" for amount in ("-7", "-0.5", "9.99", "10", "100", "1e9", ""))
    found = sizes(ct.score_files(write(f"label,pred,Amount\n{rows * repeats}"), cut=cut))
    expected = {"<-0.5": 1, "-0.5 to <10": 2, "10 to <100": 1, ">=100": 2, None: 1}
    assert found == {key: rows * repeats for key, rows in expected.items()}


def test_it_takes_the_place_of_by_and_works_through_a_join(write):
    truth = write("id;label;amount\n1;a;-1.000,5\n2;b;12,5\n", "truth.csv")
    path = write("id,pred,zone\n1,a,x\n2,a,x\n")
    found = ct.score_files(path, true_file=truth, on="id", by=["AMOUNT", "zone"], cut="amount=-1000,12.5")
    assert sizes(found) == {("<-1000", "x"): 1, (">=12.5", "x"): 1}


def test_missing_numbers_and_minus_signs_as_other_tools_write_them(write):
    path = write("label,pred,x\na,a,NA\na,a,NaN\na,a,NULL\na,a,\N{MINUS SIGN}3\n")
    assert sizes(ct.score_files(path, cut="x=0")) == {None: 3, "<0": 1}


def test_a_value_that_is_no_number_is_a_broken_row(write):
    path = write("label,pred,amount\na,a,5\na,a,$7\n")
    assert "line 3" in refusal("score", path, "--cut=amount=6")
    assert report("score", path, "--cut=amount=6", "--skip-bad")["dropped"]["skipped"] == 1
    assert "may mark thousands" in refusal("score", write("label;pred;x\na;a;-1.000\na;a;0,5\n"), "--cut=x=6")


@pytest.mark.parametrize(
    ("cut", "message"),
    [
        ("amount", "Pass a column and its edges"),
        ("amount=", "is no number"),
        ("amount=1,ten", "'ten' is no number"),
        ("amount=nan", "is no number"),
        ("amount=inf", "no finite edge"),
        ("amount=100,10,10", "Write them as 10,100"),
        ("amount=1,000", "without marks for thousands"),
    ],
)
def test_a_bad_edge_is_refused_before_any_file_is_opened(cut, message):
    assert message in refusal("score", "no such file", f"--cut={cut}")


@pytest.mark.parametrize(
    ("values", "warns"),
    [
        ([n / 7 for n in range(30)], True),
        (range(200), True),
        (range(24), False),
        ([f"v{n}" for n in range(200)], False),
    ],
)
def test_by_names_it_for_a_column_of_many_numbers(write, values, warns):
    path = write("label,pred,x\n" + "".join(f"a,a,{value}\n" for value in values))
    advice = re.search("pass --cut '(.*)'", call("score", path, "--by=x")[1])
    assert bool(advice) == warns
    if advice:
        found = report("score", path, "--by=x", "--cut", advice[1])
        assert (found["group_count"], found["warnings"]) == (3, [])
