"""Which columns are searched, how they are binned, and that a finding's conditions select exactly its rows."""

import json

import numpy as np
import pandas as pd
import pytest

import classtally as ct
from classtally._logs.find import column
from tests.logs.find.logs import checked, log, wheres
from tests.logs.writers import WRITERS

ROWS = 3000
START = pd.Timestamp("2026-03-01")


def one_column(rng, values, is_weak):
    return log(rng, len(values), lambda _: np.asarray(is_weak), 0.9)[["label", "pred"]].assign(x=values)


def numbers(rng):
    return pd.Series(rng.uniform(0, 1000, ROWS))


def times(rng):
    return pd.Series(START + pd.to_timedelta(rng.integers(0, 10 * 86400, ROWS), "s"))


def with_gaps(values):
    return values.where(values.index % 10 > 0)


COLUMNS = {
    "floats": (numbers, lambda x: x >= 700, ["x>=700"]),
    "float32": (lambda rng: (numbers(rng) / 1000).round(1).astype("float32"), lambda x: x > 0.65, ["x>=0.7"]),
    "negative": (lambda rng: -numbers(rng), lambda x: x < -800, ["x<-800"]),
    "far from zero": (lambda rng: numbers(rng) + 1.7e12, lambda x: x < 1.7e12 + 300, ["x<1700000000300"]),
    "near one": (lambda rng: 1 - numbers(rng) / 1e6, lambda x: x >= 0.9998, ["x>=0.9998"]),
    "mostly zero": (lambda rng: numbers(rng).where(rng.random(ROWS) < 0.3, 0), lambda x: x == 0, None),
    "few integers": (lambda rng: numbers(rng).astype(int) // 50, lambda x: x >= 15, ["x>=15"]),
    "integer codes": (lambda rng: numbers(rng).astype(int) // 50, lambda x: x.isin([3, 11]), ["x=3", "x=11"]),
    "missing numbers": (lambda rng: with_gaps(numbers(rng)), lambda x: x.isna(), ["x="]),
    "a range beside gaps": (lambda rng: with_gaps(numbers(rng)), lambda x: x < 200, ["x<200"]),
    "any number": (lambda rng: numbers(rng).where(rng.random(ROWS) < 0.3), lambda x: x.notna(), ["x!="]),
    "missing text": (lambda rng: with_gaps(pd.Series(rng.choice(["a", "b"], ROWS))), lambda x: x.isna(), ["x="]),
    "booleans": (lambda rng: numbers(rng) < 200, lambda x: x, ["x=true"]),
    "times": (times, lambda x: x >= "2026-03-08", ["x>=2026-03-08"]),
    "times with gaps": (lambda rng: with_gaps(times(rng)), lambda x: x < "2026-03-03", ["x<2026-03-03"]),
    "days": (lambda rng: times(rng).dt.date, lambda x: x.astype(str) == "2026-03-04", ["x=2026-03-04"]),
}


@pytest.mark.parametrize("name", COLUMNS)
@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_a_column_gives_the_same_conditions_in_each_format(rng, tmp_path, monkeypatch, name, suffix):
    monkeypatch.setattr(column, "_MOST_POSITIONS", 500)  # so that fewer values are read one by one
    make, weak, where = COLUMNS[name]
    values = make(rng)
    frame = one_column(rng, values, weak(values))
    path = tmp_path / f"log.{suffix}"
    if suffix == "jsonl":
        rows = frame.astype({"x": object}).where(frame.notna(), None).to_dict("records")
        path.write_text("\n".join(json.dumps(row, default=str) for row in rows))
    elif suffix == "csv":
        WRITERS[suffix](frame, path)
    else:
        frame.to_parquet(path)
    (finding,) = checked(path, examples=2)
    assert len(finding.examples) == 2
    if where is None:
        assert finding.n == pytest.approx(weak(values).sum(), abs=1)
    elif (name, suffix) != ("float32", "jsonl"):  # which has all the digits of 0.699999988
        assert finding.where == where


def test_a_word_among_numbers_is_a_value_and_spared_from_a_range(rng, tmp_path):
    values = numbers(rng)
    words = values.astype(str).where(values.index % 10 > 0, "n/a").where(values.index != 5, "inf")
    path = tmp_path / "log.csv"
    one_column(rng, words, words == "n/a").to_csv(path, index=False)
    assert wheres(checked(path)) == [["x=n/a"]]
    one_column(rng, words, (values < 300) & (words != "n/a")).to_csv(path, index=False)
    assert wheres(checked(path)) == [["x<300", "x!=inf", "x!=n/a"]]


@pytest.mark.parametrize(
    "value", ["=x", "'a'", '"a"', "a=b", "<5", "a, b", "two\nlines", "007", "1.50", "1e5", "é", "2026-01-01T10:00:00.5"]
)
def test_any_text_can_be_selected(rng, value):
    values = pd.Series(rng.choice([value, *"abcdefghijk"], 1500))
    (finding,) = checked(one_column(rng, values, values == value))
    assert finding.n == (values == value).sum()


def test_spellings_that_where_takes_as_one_are_one_value(rng):
    values = pd.Series(rng.choice(["DE", "de", " de", "en", "fr", "it"], 1500))
    frame = one_column(rng, values, values.str.lower().str.strip() == "de")
    assert wheres(checked(frame)) == [["x=DE", "x=de"]]
    assert wheres(checked(frame, ignore_case=True)) == [["x=de"]]


def test_the_rare_values_of_a_long_tail_are_pooled(rng):
    codes = np.where(rng.random(12_000) < 0.9, rng.integers(0, 200, 12_000), rng.integers(200, 900, 12_000))
    (finding,) = checked(one_column(rng, np.char.add("shop", codes.astype(str)), codes >= 200))
    assert finding.n == (codes >= 200).sum()
    assert finding.description == "x is none of 200 common values"


def test_values_that_are_all_as_common_are_still_searched(rng):
    codes = np.arange(9000) % 300 + 100
    assert wheres(checked(one_column(rng, np.char.add("shop", codes.astype(str)), codes == 123))) == [["x=shop123"]]


def test_of_many_weak_values_the_worst_are_named(rng):
    codes = rng.integers(0, 30, 9000)
    frame = log(rng, 9000, lambda _: (codes < 10) & (rng.random(9000) < np.where(codes == 7, 1, 0.7)), 0.9)
    (finding,) = checked(frame.assign(x=np.char.add("v", codes.astype(str))), "x")
    assert finding.where == [f"x=v{code}" for code in range(10)]
    assert finding.description.startswith("x is v7, ")
    assert finding.description.endswith(" or one of 5 more")


def test_a_cut_gives_a_columns_edges(rng):
    frame = log(rng, weak=lambda frame: frame.length >= 300)
    found = checked(frame, cut="length=33.3,277.7")
    assert (wheres(found), len(found.columns)) == ([["length>=277.7"]], 3)


def test_columns_are_passed_over_with_a_reason(rng):
    rows = np.arange(1000)
    frame = log(rng, 1000).assign(
        request=np.char.add("r", rows.astype(str)),
        line=rng.permutation(rows),
        user_id=rng.integers(0, 10**9, 1000),
        text=np.char.add("some words ", rows.astype(str)),
        town=np.char.add("t", (rows % 300).astype(str)),
        model="v2",
        confidence=rng.random(1000),
        correct=True,
        tags=[[1, 2]] * 1000,
        w=1,
        store_id=rows % 7,
        uv_index=rng.random(1000),
    )
    found = ct.find_slices(frame.assign(**{"a>b": rows % 2}), weight="w")
    assert found.columns == ["channel", "lang", "length", "store_id", "uv_index"]
    assert found.passed_over == {
        "label": "labels",
        "pred": "labels",
        "confidence": "named like scores",
        "correct": "named like the outcome",
        "w": "weights",
        "a>b": "a name that --where can't take",
        "request": "ids",
        "line": "ids",
        "user_id": "ids",
        "text": "free text",
        "town": "only rare values",
        "model": "one value",
        "tags": "lists",
    }
    assert "text (free text)" in str(found)
    assert ct.find_slices(frame, ["Confidence", "line"]).columns == ["Confidence", "line"]


def test_columns_of_one_name_are_passed_over(rng, tmp_path):
    log(rng, 200).rename(columns={"channel": "lang"}).to_csv(tmp_path / "log.csv", index=False)
    found = ct.find_slices(tmp_path)
    assert (found.columns, found.passed_over["lang"]) == (["length"], "a name that two columns have")


def test_a_column_of_ids_is_given_up_as_it_is_read(rng, monkeypatch):
    monkeypatch.setattr("classtally._logs.find.choosing.MOST_VALUES", 100)
    frame = log(rng, 3000, lambda frame: frame.shop == "s0", shop=[f"s{row * (row % 3 > 0)}" for row in range(3000)])
    assert ct.find_slices(frame).passed_over["shop"] == "ids"
    assert wheres(checked(frame, "shop")) == [["shop=s0"]]


def test_reading_numbers_at_once_changes_nothing(rng, monkeypatch):
    values = with_gaps(numbers(rng).round(1))
    frame = one_column(rng, values, values.between(333, 555))
    one_by_one = ct.find_slices(frame)
    monkeypatch.setattr(column, "_MOST_POSITIONS", 300)
    assert ct.find_slices(frame).to_dict() == one_by_one.to_dict()


def test_a_log_with_nothing_to_search_is_refused(rng):
    with pytest.raises(ct.ClasstallyError, match=r"No column is left to search.*'model' \(one value\)"):
        ct.find_slices(log(rng, 100)[["label", "pred"]].assign(model="v2"))


def test_times_that_are_numbers_or_in_another_format(rng):
    values = times(rng)
    frame = one_column(rng, (values - pd.Timestamp(0)) // pd.Timedelta("1ms"), values >= "2026-03-08 07:00")
    reading = {"time": "x", "every": "1d"}
    assert wheres(checked(frame, time_unit="ms", **reading)) == [["x>=2026-03-08"]]
    frame["x"] = values.dt.strftime("%d/%m/%Y %H:%M")
    assert wheres(checked(frame, time_format="%d/%m/%Y %H:%M", **reading)) == [["x>=2026-03-08"]]
    (finding,) = ct.find_slices(frame, time="x", time_format="%d/%m/%Y %H:%M")
    assert finding.description == "x is 2026-03-08T06:00Z or later"


def test_numbers_among_words_for_no_value_in_a_file_without_a_header(rng, tmp_path, monkeypatch):
    monkeypatch.setattr(column, "_MOST_POSITIONS", 500)
    values = with_gaps(numbers(rng))
    frame = one_column(rng, values, values < 200)
    frame.to_csv(tmp_path / "log.csv", header=False, index=False, na_rep="NA")
    found = checked(tmp_path / "log.csv", no_header=True, true="1", pred="2")
    assert (wheres(found), found[0].n) == ([["3<200", "3!=NA"]], (values < 200).sum())
