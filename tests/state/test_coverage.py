"""The rows that each slice lacks, from a log through saving, merging and regrouping."""

import random
from collections import Counter
from dataclasses import replace

import pytest

import classtally as ct
from classtally._api.one_state import state_of
from classtally._state.coverage import MOST_ANSWERS, NO_COVERAGE, commonest
from classtally._state.origin import answered_by
from tests.cli.running import call
from tests.laws.reading_examples import write_csv

NAMES = ("day", "zone")


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make_rows(seed=0):
    """The last day has no labels."""
    rng = random.Random(seed)
    rows = [{"id": key, "day": 1 + key % 3, "zone": rng.choice(["eu", "us", ""])} for key in range(90)]
    for row in rows:
        row["label"] = "" if row["day"] == 3 else rng.choice(["a", "b", "a", ""])
        row |= {model: rng.choice(["a", "b", "a", ""]) for model in ("pred", "rival")}
        row["n"] = rng.randint(1, 3)
    return rows


def expected(rows, names=NAMES, models=("pred",), count=None):
    gaps = {}
    for row in rows:
        reasons = ["unlabelled"] if not row["label"] else []
        if row["label"] and not all(row[model] for model in models):
            reasons = ["unanswered", *(answered_by(place) for place, model in enumerate(models) if row[model])]
        for reason in reasons:
            gaps.setdefault(tuple(row[name] or None for name in names), Counter())[reason] += row.get(count, 1)
    return gaps


def origin_of(holder):
    return state_of(ct.load(holder) if isinstance(holder, str) else holder).origin


def scored(rows, unanswered="skip", by=NAMES, **options):
    write_csv(rows)
    return ct.score_files("log.csv", by=by, skip_unlabelled=True, unanswered=unanswered, **options)


@pytest.mark.parametrize("unanswered", ["miss", "skip"])
@pytest.mark.parametrize("count", [None, "n"])
def test_each_slice_has_its_own_gaps_counted_in_or_not(unanswered, count):
    rows = make_rows()
    origin = origin_of(ct.from_bytes(scored(rows, unanswered, count=count).to_bytes()))
    assert origin.gaps(NAMES) == expected(rows, count=count)
    assert origin.gaps(["zone"]) == expected(rows, ["zone"], count=count)


@pytest.mark.parametrize("unanswered", ["miss", "skip"])
@pytest.mark.parametrize("models", [["pred"], ["pred", "rival"]], ids=len)
@pytest.mark.parametrize("gaps_are", ["blank", "missing"])
def test_a_join_takes_a_gaps_slice_from_the_side_that_has_its_row(unanswered, models, gaps_are):
    rows = make_rows()
    write_csv([{name: row[name] for name in ("id", "label", *NAMES)} for row in rows if row["label"]], "truth.csv")
    if gaps_are == "blank":
        write_csv([{name: row[name] for name in ("id", "label", "day")} for row in rows], "truth.csv")
    for model in models:
        own = [row for row in rows if row[model] or gaps_are == "blank" or not row["label"]]
        answers = [{name: row[name] for name in ("id", *NAMES)} | {"pred": row[model]} for row in own]
        write_csv([row | {"pred": row["pred"] or "a"} if row["day"] == 3 else row for row in answers], f"{model}.csv")
    command = "score" if len(models) == 1 else "compare"
    flags = ["--true-file=truth.csv", "--on=id", "--by=day", "--by=zone", "--skip-unlabelled", "--save=s.tally"]
    call(command, *(f"--pred-file={model}.csv" for model in models), *flags, f"--unanswered={unanswered}")
    origin = origin_of("s.tally")
    assert origin.coverage.totals() == Counter(origin.left_out)
    if gaps_are == "blank" or unanswered == "miss":  # or else a blank answer with no truth counts as unanswered
        assert origin.gaps(NAMES) == expected(rows, models=models)


def test_a_merge_adds_the_gaps_whatever_the_order_of_the_columns():
    first, second = make_rows(1), make_rows(2)
    total = scored(first) + scored(second, by=NAMES[::-1])
    assert origin_of(total).gaps(NAMES) == expected(first + second)


@pytest.mark.parametrize("unanswered", ["miss", "skip"])
def test_a_filter_of_a_state_leaves_out_what_that_of_its_log_does(unanswered):
    rows = make_rows()
    found = origin_of(scored(rows, unanswered).regroup("day", where={"zone": "eu"}))
    direct = origin_of(scored(rows, unanswered, by="day", where="zone=eu"))
    assert (found.coverage, found.left_out) == (direct.coverage, direct.left_out)


def test_a_state_with_no_counted_row_keeps_its_slices():
    rows = [row for row in make_rows() if row["day"] == 3]
    assert origin_of(scored(rows).regroup("zone")).gaps(["zone"]) == expected(rows, ["zone"])


def test_the_merge_command_regroups_the_gaps_of_every_day():
    rows = [row | {"day": f"2026-01-0{5 + row['day']}"} for row in make_rows()]
    for day in {row["day"] for row in rows}:
        scored([row for row in rows if row["day"] == day], by="zone", time="day", every="1d").save(f"{day}.tally")
    week = [row | {"day": "2026-01-05T00:00:00Z"} for row in rows]
    call("merge", "2026-*.tally", "--every=1w", "--by=day", "--save=all.tally")
    assert origin_of("all.tally").gaps(["day"]) == expected(week, ["day"])
    call("merge", "2026-*.tally", "--every=1w", "--where=zone=eu", "--save=eu.tally")
    assert origin_of("eu.tally").gaps(NAMES) == expected([row for row in week if row["zone"] == "eu"])


def test_update_adds_the_gaps():
    rows = make_rows()
    scored(rows[:40], update="s.tally")
    scored(rows, update="s.tally")
    assert origin_of("s.tally").gaps(NAMES) == expected(rows)


def test_a_state_that_lacks_it_stops_neither_a_merge_nor_an_update():
    rows = make_rows()
    old = scored(rows[:40], update="s.tally")
    state_of(old).origin = replace(origin_of(old), coverage=NO_COVERAGE)
    old.save("s.tally")
    with pytest.warns(ct.ClasstallyWarning, match="no coverage by slice"):
        merged = scored(rows[40:]) + old
    with pytest.warns(ct.ClasstallyWarning, match="no coverage by slice"):
        updated = scored(rows, update="s.tally")
    for total in (merged, updated):
        assert origin_of(total).gaps(NAMES) is None
        assert origin_of(total).left_out == origin_of(scored(rows)).left_out


def test_a_pair_of_many_models_keeps_its_own_gaps():
    origin = origin_of(scored(make_rows()))
    gaps = {((1, "eu"), answered_by(model)): 1 + model for model in range(3)}
    origin = replace(origin, coverage=replace(origin.coverage, rows=gaps))
    assert origin.of_pair(2, 3).gaps(["day"]) == {(1,): {answered_by(0): 1, answered_by(1): 3}}


def test_only_the_commonest_answers_are_kept():
    kept = commonest([{f"text {number}": 1 for number in range(5 * MOST_ANSWERS)}, {"z": 2}, {"z": 1}])
    assert len(kept) == MOST_ANSWERS
    assert next(iter(kept.items())) == ("z", 3)
