"""Truth that comes late: corrected, partial, under another key's name, and for many days at once."""

import datetime as dt
import random
from collections import Counter

import pandas as pd
import pytest

import classtally as ct
from classtally._api.one_state import state_of
from tests.cli.running import call, counts, refusal, report
from tests.logs.writers import WRITERS

pytestmark = pytest.mark.filterwarnings("error::classtally.ClasstallyWarning")


@pytest.fixture
def joined(write):
    def joined(truth, answers, on="id", **options):
        true_file, pred_file = write(truth.replace(" / ", "\n"), "t.csv"), write(answers.replace(" / ", "\n"), "p.csv")
        return ct.score_files(true_file=true_file, pred_file=pred_file, on=on, **options)

    return joined


def left_out(accumulator):
    return dict(state_of(accumulator).origin.left_out)


def test_keys_may_have_two_names_and_a_name_may_hold_an_equals_sign(joined):
    assert joined("id,label / 1,a / 2,b", "custom_id,id,pred / 2,1,b / 1,2,a", "id=custom_id").result().accuracy() == 1
    mapped = joined("id,label / 1,a / 2,b", "custom_id,id,pred / 2,1,b / 1,2,a", {"id": "custom_id"})
    assert mapped.result().accuracy() == 1
    assert joined("a=b,a,label / 1,2,a / 2,1,b", "a=b,b,pred / 2,2,b / 1,1,a", "a=b").result().accuracy() == 1


@pytest.mark.parametrize("name", ["id=request.id", "k=v"])
def test_keys_of_two_names_in_nested_formats(nested, write, name):
    answers = nested([{"request": {"id": key}, "k=v": key, "pred": "ab"[key]} for key in (1, 0)])
    truth = write("id,k=v,label\n0,0,a\n1,1,b\n")
    assert ct.score_files(answers, true_file=truth, on=name).result().accuracy() == 1


@pytest.mark.parametrize(
    ("early", "late"),
    [
        ("2026-01-01", "2026-01-05"),
        ("2026-01-01T12:00+02:00", "2026-01-01T11:00Z"),
        ("9", "10"),
        ("-1.5", "1"),
        ("1767225600000000000", "1767225600000000001"),
    ],
)
def test_the_latest_label_counts(joined, early, late):
    for rows in (f"1,a,{early} / 1,b,{late}", f"1,b,{late} / 1,a,{early}"):
        found = joined(f"id,label,at / {rows}", "id,pred / 1,b", latest="at")
        assert (found.result().n, found.result().accuracy(), left_out(found)) == (1, 1, {"superseded": 1})


@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize(
    "moment", [lambda day: day, lambda day: dt.date(2026, 1, day), lambda day: f"2026-01-{day:02}"]
)
def test_latest_equals_the_table_of_last_rows(tmp_path, kind, moment):
    rng = random.Random(0)
    days = [(key, day) for key in range(1500) for day in rng.sample(range(1, 29), rng.randint(1, 3))]
    rng.shuffle(days)
    truth = pd.DataFrame([{"id": key, "label": rng.choice("abc"), "at": moment(day)} for key, day in days])
    answers = pd.DataFrame({"id": range(1500), "pred": rng.choices("abc", k=1500)})
    WRITERS[kind](truth, tmp_path / f"truth.{kind}")
    found = ct.score_table(answers, true_file=tmp_path / f"truth.{kind}", on="id", latest="at")
    last = truth.sort_values("at").drop_duplicates("id", keep="last")
    assert counts(found.result().to_dict()) == counts(ct.score_table(last.merge(answers)).result().to_dict())
    assert left_out(found) == {"superseded": len(truth) - 1500}


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("1,a,5 / 1,b,5", "two that disagree have the latest 'at'"),
        ("1,a,5 / 1,b,", "one has no 'at'"),
        ("1,a,5 / 1,b,2026-01-01", "both times and numbers"),
        ("1,a,5 / 1,b,soon", "line 3.*neither a number nor an ISO 8601 time"),
        ("1,a,03/04/2026 / 1,b,04/03/2026", "time_format="),
    ],
)
def test_rows_with_no_order_are_refused(joined, rows, message):
    with pytest.raises(ct.ClasstallyError, match=message):
        joined(f"id,label,at / {rows}", "id,pred / 1,b", latest="at")


@pytest.mark.parametrize(
    ("rows", "options", "n", "expected"),
    [
        ("1,b,5 / 1,b,5", {}, 1, {"superseded": 1}),
        ("1,a,1 / 1,c,1 / 1,b,2", {}, 1, {"superseded": 2}),
        ("1,b,", {}, 1, {}),
        ("1,a,03/04/2026 / 1,b,04/03/2026", {"time_format": "%m/%d/%Y"}, 1, {"superseded": 1}),
        ("1,, / 1,b,2", {"skip_unlabelled": True}, 1, {"superseded": 1}),
        ("1,a,1 / 1,,2", {"skip_unlabelled": True}, 0, {"superseded": 1, "unlabelled": 1}),
        ("1,b,1 / 1,a,9", {"where": "at<5"}, 1, {"filtered": 1}),
    ],
)
def test_repeats_withdrawn_labels_and_a_filter_on_the_time(joined, rows, options, n, expected):
    found = joined(f"id,label,at / {rows}", "id,pred / 1,b", latest="at", **options)
    assert (found.result().n, left_out(found)) == (n, expected)
    assert not n or found.result().accuracy() == 1


def test_a_repeated_key_of_the_truth_names_latest(joined):
    with pytest.raises(ct.ClasstallyError, match="latest="):
        joined("id,label,at / 1,a,1 / 1,b,2", "id,pred / 1,b")


def test_only_positives_are_recorded(joined):
    sides = "id,label / 1,fraud", "id,pred,p,zone,n / 1,fraud,0.9,x,1 / 2,fraud,0.8,y,1 / 3,ok,0.1,y,5"
    with pytest.warns(ct.ClasstallyWarning, match="only the label 'fraud'.*absent="):
        joined(*sides)
    with pytest.warns(ct.ClasstallyWarning, match="only the label 'fraud'.*absent="):
        joined(*sides, score="p", pos_label="fraud")
    found = joined(*sides, absent="ok", by="zone", count="n")
    assert found.result().metric("precision[fraud]") == 1 / 2
    assert found.result().groups["y"].accuracy() == 5 / 6
    assert left_out(found) == {"absent": 6}
    assert joined(*sides, absent="ok", score="p", pos_label="fraud").result().precision("binary") == 1 / 2
    assert joined("id,label / 1,1", "id,pred / 1,1 / 2,1", absent=0).result().precision("binary") == 1 / 2
    assert joined("id,label", sides[1], absent="ok").result().accuracy() == 1 / 3
    assert joined(*sides, absent="", multilabel=True).result().metric("precision[fraud]") == 1 / 2


def test_an_empty_file_is_not_a_truth_with_no_positives(joined):
    with pytest.raises(ct.ClasstallyError, match="without even a header"):
        joined("", "id,pred / 1,ok", absent="ok")


def test_absent_is_not_for_a_label_that_is_still_to_come(joined):
    found = joined("id,label / 1,fraud / 2,", "id,pred / 1,fraud / 2,fraud / 3,ok", absent="ok", skip_unlabelled=True)
    assert (found.result().accuracy(), left_out(found)) == (1, {"absent": 1, "unlabelled": 1})


def test_absent_rows_have_no_value_in_a_column_of_the_truth(joined):
    sides = "id,label,amount / 1,fraud,5", "id,pred / 1,fraud / 2,fraud"
    for option in ({"weight": "amount"}, {"where": "amount>1"}, {"cluster": "amount"}):
        with pytest.raises(ct.ClasstallyError, match="Only the truth has 'amount'"):
            joined(*sides, absent="ok", **option)
    with pytest.warns(ct.ClasstallyWarning, match="lack their false alarms"):
        joined(*sides, absent="ok", by="amount")
    with pytest.raises(ct.ClasstallyError, match="absent is 'OK', which is not among the declared"):
        joined(*sides, absent="OK", labels="ok,fraud")


@pytest.fixture
def days(write, tmp_path, monkeypatch):
    """Day 1 is labelled and has a correction, day 2 has one label of two, and day 3 has none."""
    monkeypatch.chdir(tmp_path)
    for day in (1, 2, 3):
        write(f"id,pred\n{day}1,a\n{day}2,b\n", f"served/dt={day}/part.csv")
    write("id,label,at\n11,b,1\n11,a,2\n12,a,1\n21,a,1\n", "labels.csv")
    return ["--true-file=labels.csv", "--on=id", "--latest=at"]


def test_one_day_against_all_labels_is_told_the_right_way(days):
    assert "choose this one with --where 'dt=1'" in refusal("score", "served/dt=1", *days)
    assert "choose this one with --where 'dt=3'" in refusal("score", "served/dt=3", *days)
    found = report("score", "served", "--where=dt=1", *days)
    assert (found["n"], found["dropped"]["unanswered"], found["metrics"]["accuracy"]) == (2, 0, 1 / 2)


def test_a_state_a_day_adds_up_to_all_days(days):
    call("score", "served", "--where=dt=1", "--where=id>11", "--by=dt", "--save=other.tally", *days)
    for day in (1, 2, 3):
        call("score", "served", f"--where=dt={day}", "--where=id>0", "--by=dt", f"--save={day}.tally", *days)
    assert "different" not in call("merge", "1.tally", "2.tally", "3.tally", "--save=merged.tally")[1]
    assert "different --where" in call("merge", "merged.tally", "other.tally")[1]
    call("score", "served", "--by=dt", "--save=all.tally", *days)
    merged, whole = (state_of(ct.load(f"{name}.tally")).origin for name in ("merged", "all"))
    assert merged.gaps(["dt"]) == whole.gaps(["dt"]) == {(2,): Counter(unlabelled=1), (3,): Counter(unlabelled=2)}
    assert merged.left_out["superseded"] == whole.left_out["superseded"] == 1


def test_partitions_that_both_sides_have_are_not_read(days, write):
    write("id,label\n11,a\n12,a\n", "truth/dt=1/part.csv")
    write(b"PAR1 broken", "truth/dt=2/part.parquet")
    write(b"PAR1 broken", "served/dt=2/more.parquet")
    found = report("score", "served", "--true-file=truth", "--on=id", "--where=dt=1")
    assert (found["n"], found["source"]["files_filtered"]) == (2, 4)
    unlabelled = report("score", "served", "--true-file=truth", "--on=id", "--where=dt=3")
    assert (unlabelled["n"], unlabelled["dropped"]["unlabelled"]) == (0, 2)
