"""A search reads what `score` reads, and reads it again for examples."""

import json

import numpy as np
import pyarrow as pa
import pytest

import classtally as ct
from tests.logs.find.logs import checked, log, wheres
from tests.logs.writers import WRITERS

WHERE = [["lang=de", "length<200"]]


@pytest.fixture
def frame(rng):
    frame = log(rng, 3000, lambda frame: (frame.lang == "de") & (frame.length < 200), 0.9)
    return frame.assign(id=rng.permutation(3000) + 100, text=[f"text of row {row}" for row in range(3000)])


def first_wrong(frame, count=3):
    return frame.query("lang == 'de' and length < 200 and label != pred")[:count]


@pytest.mark.parametrize("suffix", WRITERS)
def test_each_format_gives_the_findings_of_the_table_and_the_places_of_its_rows(frame, tmp_path, suffix):
    path = tmp_path / f"log.{suffix}"
    WRITERS[suffix](frame, path)
    (finding,) = ct.find_slices(path, examples=3, show=["text", "length"])
    assert [finding._replace(examples=[])] == ct.find_slices(frame).findings
    unit, first = {"csv": ("line", 2), "tsv.gz": ("line", 2), "jsonl": ("line", 1)}.get(suffix, ("row", 1))
    assert finding.examples == [
        {
            "location": f"{path}, {unit} {first + row.Index}",
            "true": row.label,
            "predicted": row.pred,
            "values": {"text": row.text, "length": str(row.length)},
        }
        for row in first_wrong(frame).itertuples()
    ]


@pytest.mark.parametrize("kind", ["polars", "lazy", "duckdb", "stream", "struct"])
def test_each_kind_of_table_can_be_searched(frame, kind):
    table = pa.table(frame)
    if kind in ("polars", "lazy"):
        table = pytest.importorskip("polars").from_arrow(table)
        table = table.lazy() if kind == "lazy" else table
    elif kind == "duckdb":
        table = pytest.importorskip("duckdb").from_arrow(table)
    elif kind == "stream":
        table = table.to_reader(500)
    else:
        table = table.drop_columns("lang").append_column("user", table.select(["lang"]).to_struct_array())
    (finding,) = ct.find_slices(table, examples=1)
    assert sorted(each.removeprefix("user.") for each in finding.where) == WHERE[0]
    assert finding.examples[0]["location"] == f"data, row {first_wrong(frame).index[0] + 1}"


def test_columns_come_from_both_sides_of_a_join(frame, tmp_path):
    pytest.importorskip("duckdb")
    frame[["id", "label", "lang"]][::-1].to_parquet(tmp_path / "truth.parquet")
    frame.drop(columns=["label", "lang"]).to_csv(tmp_path / "log.csv", index=False)
    found = checked(tmp_path / "log.csv", true_file=tmp_path / "truth.parquet", on="id", examples=2, show="text")
    assert [each._replace(examples=[]) for each in found] == ct.find_slices(frame).findings
    assert found.passed_over["id"] == "keys"
    wrong = first_wrong(frame, None).sort_values("id")[:2]
    assert [(each["location"], each["values"]["text"]) for each in found[0].examples] == [
        (f"{tmp_path / 'log.csv'}, line {row.Index + 2}", row.text) for row in wrong.itertuples()
    ]
    tables = {"true_table": frame[["id", "label", "lang"]], "on": "id"}
    assert wheres(checked(frame.drop(columns=["label", "lang"]), **tables)) == WHERE


def test_files_that_lie_side_by_side_and_a_baseline_of_predictions(frame, rng, tmp_path):
    frame.drop(columns="pred").to_csv(tmp_path / "truth.csv", index=False)
    (tmp_path / "new.txt").write_text("\n".join(frame.pred))
    (tmp_path / "old.txt").write_text("\n".join(frame.label.where(rng.random(3000) < 0.95, "other")))
    files = {"true_file": tmp_path / "truth.csv", "pred_file": tmp_path / "new.txt", "true": "label"}
    found = checked((), **files, examples=1)
    assert wheres(found) == WHERE
    assert found[0].examples[0]["location"].endswith(f"new.txt, line {first_wrong(frame).index[0] + 1}")
    assert wheres(checked((), **files, baseline=tmp_path / "old.txt")) == WHERE


def test_conditions_include_the_filters_of_the_search(frame):
    where = ["lang=de", "lang=fr", "lang=en", "channel!=web"]
    found = checked(frame, where=where)
    assert wheres(found) == [["channel!=web", *WHERE[0]]]
    filtered = frame[frame.lang.isin(["de", "fr", "en"]) & (frame.channel != "web")]
    assert found[0][1:] == ct.find_slices(filtered)[0][1:]


def test_options_that_act_on_labels_and_rows_apply(frame):
    frame.loc[::10, "label"] = None
    frame.loc[(frame.channel == "web") & (frame.lang == "en"), "pred"] = None
    found = checked(frame, skip_unlabelled=True, unanswered="miss", map={"refund": "billing"}, examples=1)
    assert wheres(found) == [["channel=web", "lang=en"], *WHERE]
    assert found[0].confusion["predicted"] is found[0].examples[0]["predicted"] is None
    assert "billing given no answer" in str(found)
    assert found.to_dict()["dropped"]["unlabelled"] == 300
    for metric in ("mcc", "macro_f1"):
        assert wheres(checked(frame, metric=metric, skip_unlabelled=True, unanswered="skip", ignore="refund")) == WHERE


def test_scores_make_the_predictions(frame):
    scored = frame.assign(p=np.where(frame.pred == "refund", 0.4, 0.1)).drop(columns="pred")
    found = checked(scored, metric="binary_f1", score="p", pos_label="refund", threshold=0.3)
    assert wheres(found) == WHERE
    assert found.passed_over["p"] == "scores"
    assert "refund" in str(found).partition("confusion")[2]
    numbers = {"billing": 0, "delivery": 1, "refund": 2}
    listed = frame.assign(p=list(np.eye(3)[frame.pred.map(numbers)])).drop(columns="pred")
    assert checked(listed, score="p", map=numbers)[0][:6] == ct.find_slices(frame)[0][:6]


def test_lists_of_logits_may_grow_longer(frame, tmp_path, monkeypatch):
    monkeypatch.setattr("classtally._logs.sources.chunks.CHUNK_BYTES", 2**16)
    numbers = {"billing": 0, "delivery": 1, "refund": 2}
    logits = [[*np.eye(3)[numbers[pred]], *[-1] * (row > 2900)] for row, pred in enumerate(frame.pred)]
    WRITERS["jsonl"](frame.drop(columns="pred").assign(out=logits), tmp_path / "log.jsonl")
    assert checked(tmp_path, logits="out", map=numbers)[0][:6] == ct.find_slices(frame)[0][:6]


def test_answers_are_extracted_and_absent_truths_filled_in(frame):
    pytest.importorskip("duckdb")
    truth = frame[frame.label != "billing"][["id", "label"]]
    answers = frame.drop(columns="label").assign(pred="It is " + frame.pred).rename(columns={"id": "custom_id"})
    options = {"true_table": truth, "on": "id=custom_id", "absent": "billing", "extract": r"is (\w+)"}
    (finding,) = checked(answers, **options, unanswered="miss", examples=50)
    assert finding[:-1] == ct.find_slices(frame)[0][:-1]
    wrong = first_wrong(frame, None).sort_values("id")[:50]
    assert [each["location"] for each in finding.examples] == [f"data, row {row + 1}" for row in wrong.index]


@pytest.mark.parametrize("column", ["channel", "lang"], ids=["of the truth", "of the predictions"])
def test_rows_without_a_prediction_can_be_a_finding(rng, column):
    pytest.importorskip("duckdb")
    frame = log(rng, 3000).assign(id=range(3000))
    answers = frame[(frame.channel != "web") | (frame.id % 2 == 0)][["id", "lang", "pred"]]
    options = {"true_table": frame[["id", "channel", "label"]], "on": "id", "unanswered": "miss"}
    (finding,) = checked(answers, column, **options, examples=3)
    assert finding.where == {"channel": ["channel=web"], "lang": ["lang="]}[column]
    assert any(each["location"].startswith("true_table, row") for each in finding.examples)


def test_a_slice_of_the_predictions_column_holds_no_row_that_lacks_one(frame):
    pytest.importorskip("duckdb")
    answers = frame.drop(columns="label")[10:]
    (finding,) = ct.find_slices(answers, true_table=frame[["id", "label"]], on="id", unanswered="miss")
    assert (finding.where, finding.n) == (WHERE[0], ct.score_table(frame[10:], where=WHERE[0]).result().n)


def test_a_bad_row_is_refused_as_score_refuses_it(frame, tmp_path):
    frame.loc[70, "label"] = None
    frame.to_csv(tmp_path / "log.csv", index=False)
    with pytest.raises(ct.ClasstallyError) as by_score:
        ct.score_files(tmp_path)
    with pytest.raises(ct.ClasstallyError, match="line 72") as by_search:
        ct.find_slices(tmp_path)
    assert str(by_search.value) == str(by_score.value)


def test_folders_and_keys_that_come_late_are_columns(frame, tmp_path):
    for lang, rows in frame.groupby("lang"):
        records = rows.drop(columns="lang").to_dict("records")
        records[0].pop("length")
        (tmp_path / f"lang={lang}").mkdir()
        (tmp_path / f"lang={lang}" / "log.jsonl").write_text("\n".join(map(json.dumps, records)))
    assert sorted(checked(tmp_path)[0].where) == WHERE[0]


def test_a_file_on_both_sides_is_warned_of(frame, tmp_path):
    frame.to_csv(tmp_path / "log.csv", index=False)
    with pytest.warns(ct.ClasstallyWarning, match="log.csv is in baseline=? too"):
        assert not ct.find_slices(tmp_path, baseline=tmp_path / "log.csv")
