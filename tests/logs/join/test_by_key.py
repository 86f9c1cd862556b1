"""The truth in another table, joined by key."""

import tempfile
from collections import Counter

import numpy as np
import pandas as pd
import pytest

import classtally as ct
from classtally._logs.join import by_key
from tests.cli.running import report
from tests.logs.writers import WRITERS
from tests.support import counted_by_hand, predictions, result, table


@pytest.fixture
def joined(write):
    def joined(truth, answers, on="id", **options):
        true_file, pred_file = write(truth.replace(" / ", "\n"), "t.csv"), write(answers.replace(" / ", "\n"), "p.csv")
        return ct.score_files(true_file=true_file, pred_file=pred_file, on=on, **options).result()

    return joined


def dropped(r):
    return +Counter(r.to_dict()["dropped"])


@pytest.mark.parametrize(("first", "second"), list(zip(WRITERS, [*list(WRITERS)[1:], "csv"], strict=True)))
@pytest.mark.parametrize("key", [int, "row {}".format], ids=["numbers", "text"])
def test_any_mix_of_formats_in_any_order(tmp_path, first, second, key):
    (true, pred), rng = predictions(3000, 5), np.random.default_rng(0)
    ids, region, weight = list(map(key, range(3000))), rng.choice(["eu", "us"], 3000), rng.integers(1, 4, 3000) / 2
    WRITERS[first](pd.DataFrame({"id": ids, "label": true, "w": weight}), truth := tmp_path / f"t.{first}")
    answers = pd.DataFrame({"ID": ids, "pred": pred, "region": region}).sample(frac=1, random_state=0)
    WRITERS[second](answers.reset_index(drop=True), log := tmp_path / f"p.{second}")
    for options, rows in [({}, {}), ({"weight": "w"}, {"sample_weight": weight})]:
        found = ct.score_files(log, true_file=truth, on="id", by="region", **options).result().to_dict()
        expected = result(true, pred, groups={"region": region}, confusion=True, **rows).to_dict()
        assert found == expected | {"source": found["source"]}


def test_keys_are_text_as_written(joined, write):
    keys = ["007", "7", "1.10", "1.1", 2**53, 2**53 + 1]
    rows = [f"{key},c{number}" for number, key in enumerate(keys)]
    assert joined(" / ".join(["id,label", *rows]), " / ".join(["id,pred", *rows[::-1]])).tp.tolist() == [1] * 6
    lines = [f'{{"id": {key}, "pred": "c{n}"}}'.replace(" 007", ' "007"') for n, key in enumerate(keys)]
    assert joined(" / ".join(["id,label", *rows]), " / ".join(lines)).tp.tolist() == [1] * 6


@pytest.mark.parametrize(
    ("truth", "answers", "side"),
    [
        ("id,label / 1,a / 1,a / 2,b", "id,pred / 1,a / 2,b", "t"),
        ("id,label / 1,a / 2,b", "id,pred / 1,a / 2,b / 1,b", "p"),
        ("id,label / 1,a / 1,a / 2,b", "id,pred / 1,a / 1,a / 2,b", "t"),
        ("id,label / 2,b", "id,pred / 1,a / 1,a / 2,b", "p"),
        ("id,label / 1,a / 1,a / 2,b", "id,pred / 2,b", "t"),
    ],
)
def test_a_repeated_key_is_named(joined, truth, answers, side):
    with pytest.raises(ct.ClasstallyError, match=f"{side}.csv: The key '?1'? occurs more than once"):
        joined(truth, answers, unanswered="miss", skip_bad=True)


def test_a_key_of_two_columns(joined):
    truth, answers = "doc,n,label / a,1,x / a,2,y / b,1,y", "n,doc,pred / 1,b,y / 2,a,x / 1,a,x"
    assert table(joined(truth, answers, on=["doc", "n"])) == {"x": (1, 1, 0), "y": (1, 0, 1)}


@pytest.mark.parametrize("answers", ["id,pred / 2,b / 1,a", "id,pred / 2,b / 3, / 1,a"], ids=["absent", "empty"])
def test_a_truth_with_no_prediction(joined, answers):
    truth = "id,label / 1,a / 2,b / 3,b"
    with pytest.raises(ct.ClasstallyError, match=r"unanswered='miss'.*unanswered='skip'"):
        joined(truth, answers)
    r = joined(truth, answers, unanswered="miss")
    assert (r.accuracy(), r.precision("micro"), r.recall("micro"), r.labels) == (2 / 3, 1, 2 / 3, ("a", "b"))
    skipping = joined(truth, answers, unanswered="skip")
    assert (skipping.n, skipping.accuracy()) == (2, 1)
    for each in (r, skipping):
        assert (dropped(each), each.to_dict()["source"]["answered"]) == ({"unanswered": 1}, pytest.approx(2 / 3))
        assert "answered" in str(each)


@pytest.mark.filterwarnings("ignore:.*has only the label")
def test_predictions_with_no_truth_are_reported(joined):
    r = joined("id,label / 1,a / 2,", "id,pred / 1,a / 2,a / 3,b / 4,b", skip_unlabelled=True)
    assert (r.n, r.labels, dropped(r)) == (1, ("a",), {"unlabelled": 3})


def test_keys_that_never_meet_are_an_error(joined):
    with pytest.raises(ct.ClasstallyError, match="no key in common"):
        joined("id,label / 1,a / 2,b", "id,pred / x1,a / x2,b", unanswered="miss")


def test_a_filter_may_name_either_side(joined):
    truth = "id,label,split / 1,a,test / 2,b,test / 3,a,train"
    answers = "id,pred,model / 1,b,v1 / 2,b,v1 / 3,b,v1 / 1,a,v2 / 2,b,v2 / 3,b,v2"
    r = joined(truth, answers, where=["model=v2", "split=test"])
    assert (r.n, r.accuracy(), dropped(r)) == (2, 1, {"filtered": 4})


def test_another_models_answer_does_not_excuse_a_missing_one(joined):
    truth, answers = "id,label / 1,a / 2,b", "id,pred,model / 1,a,v1 / 2,b,v1 / 1,a,v2"
    r = joined(truth, answers, where="model=v2", unanswered="miss")
    assert (r.n, r.accuracy(), dropped(r)) == (2, 0.5, {"filtered": 2, "unanswered": 1})


def test_a_bad_row_is_named_by_its_own_line(joined):
    with pytest.raises(ct.ClasstallyError, match=r"p.csv, line 3: 'id' is .*without a key"):
        joined("id,label / 1,a", "id,pred / 1,a / ,b")
    r = joined("id,label / 1,a / 2,b", "id,pred / 1,a / ,b / 2,b", skip_bad=True)
    assert (r.n, dropped(r)) == (2, {"skipped": 1})


def test_scores_sets_spans_and_clusters_are_joined_too(joined):
    assert joined("id,label / 1,0 / 2,1", "id,p / 2,0.9 / 1,0.2", score="p").roc_auc("binary") == 1
    r = joined("id,label / 1,0 / 2,2", 'id,p / 2,"[0.1,0.2,0.7]" / 1,"[0.3,0.6,0.1]"', score="p")
    assert (r.accuracy(), r.metric("top2_accuracy")) == (0.5, 1)
    r = joined("id,label / 1,a|b / 2,b", "id,pred / 1,a", multilabel=True, unanswered="miss")
    assert table(r) == {"a": (1, 0, 0), "b": (0, 0, 2)}
    r = joined("id,label / 1,B-X I-X / 2,B-X", "id,pred / 1,B-X I-X", spans=True, unanswered="miss")
    assert table(r) == {"X": (1, 0, 1)}
    rows = [(row, row // 20, int(row < 140)) for row in range(200)]
    truth = " / ".join(["id,label,item", *(f"{row},1,{item}" for row, item, _ in rows)])
    r = joined(truth, " / ".join(["id,pred", *(f"{row},{pred}" for row, _, pred in rows)]), cluster="item")
    _, items, pred = np.array(rows).T
    expected = ct.Accumulator(confusion=True).update(np.ones(200, int), pred, clusters=items).result()
    with pytest.warns(UserWarning, match="clusters"):
        assert r.interval("accuracy") == expected.interval("accuracy")


def test_a_join_that_spills_is_exact_and_leaves_nothing(tmp_path, monkeypatch):
    (true, pred), ids = predictions(1_500_000, 5), np.random.default_rng(0).permutation(1_500_000) * 10**9
    pd.DataFrame({"id": ids, "label": true}).to_parquet(tmp_path / "t.parquet")
    pd.DataFrame({"id": ids, "pred": pred})[::-1].to_parquet(tmp_path / "p.parquet")
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    monkeypatch.setattr(by_key, "_MEMORY", "64MB")
    r = ct.score_files(tmp_path / "p.parquet", true_file=tmp_path / "t.parquet", on="id").result()
    assert table(r) == counted_by_hand(true, pred)
    assert not list(temporary.iterdir())


@pytest.mark.parametrize(
    ("message", "raised"),
    [
        ("Query interrupted", KeyboardInterrupt),
        ("Out of Memory Error", ct.ClasstallyError),
        ("IO Error: Cannot write /scratch/interruptible/spill", ct.ClasstallyError),
    ],
)
def test_an_interrupted_join_is_told_from_a_failed_one(joined, monkeypatch, message, raised):
    def fail(_):
        raise OSError(message)

    monkeypatch.setattr("classtally._logs.join.queries.Queries.batches", fail)
    with pytest.raises(raised):
        joined("id,true / 1,a", "id,pred / 1,a")


@pytest.mark.parametrize("other", ["region=eu", "ms<200"])
def test_only_the_condition_that_picks_a_model_leaves_a_truth_unanswered(joined, other):
    truth = "id,label / 1,a / 2,a / 3,a / 4,a"
    rows = [f"{key},a,{model},{'eu,1' if key < 3 else 'us,900'}" for key in (1, 2, 3, 4) for model in ("v1", "v2")]
    answers = " / ".join(["id,pred,model,region,ms", *rows])
    r = joined(truth, answers, where=["model=v2", other], unanswered="miss")
    assert (r.n, r.accuracy(), dropped(r)) == (2, 1, {"filtered": 6})
    r = joined(f"{truth} / 5,a", f"{answers} / 5,a,v1,eu,1", where=["model=v2", other], unanswered="miss")
    assert (r.n, dropped(r)["unanswered"]) == (3, 1)


def test_a_rival_that_is_always_slow_does_not_make_slow_answers_misses(joined):
    answers = "id,pred,model,ms / 1,a,v1,900 / 1,a,v2,1 / 2,a,v1,900 / 2,a,v2,900"
    r = joined("id,label / 1,a / 2,a", answers, where=["model=v2", "ms<200"], unanswered="miss")
    assert (r.n, r.accuracy()) == (1, 1)


@pytest.mark.parametrize("names", ["ab", "ba"])
@pytest.mark.parametrize(("own", "other"), [("pred", "label"), ("label", "pred")])
def test_a_file_that_lacks_a_column_is_read_as_without_a_join(write, tmp_path, names, own, other):
    write(f"id,{own},k,w\n1,a,x,2\n2,a,y,2\n", f"{own}/{names[0]}.csv")
    write(f"id,{own}\n3,a\n", f"{own}/{names[1]}.csv")
    write(f"id,{other}\n1,a\n2,a\n3,a\n", f"{other}/all.csv")
    join = {"pred_file": tmp_path / "pred", "true_file": tmp_path / "label", "on": "id"}
    for options, rows in [({"where": "k=x"}, 1), ({"where": "k!=x"}, 2), ({"by": "k"}, 3)]:
        with pytest.warns(ct.ClasstallyWarning, match=f"{names[1]}.csv has no column 'k'"):
            assert ct.score_files(**join, **options).result().n == rows
    for role in ("weight", "count", "cluster"):
        with pytest.raises(ct.ClasstallyError, match=f"{names[1]}.csv.*No column fits 'w'"):
            ct.score_files(**join, **{role: "w"})


def test_a_whole_key_is_the_same_with_zero_decimals_unless_literal(joined):
    assert joined("id,label / 1.0,a / -2.00,b / x.0,c", "id,pred / 1,a / -2,b / x.0,c").accuracy() == 1
    sections = "id,label / 1,a / 1.0,b", "id,pred / 1.0,b / 1,a"
    with pytest.raises(ct.ClasstallyError, match=r"more than once.*literal=True"):
        joined(*sections)
    assert joined(*sections, literal=True).accuracy() == 1


@pytest.mark.parametrize("unanswered", ["miss", "skip"])
@pytest.mark.parametrize("route", ["one table", "blank in a join", "absent from a join"])
def test_each_model_has_its_own_share_of_unanswered_rows(write, tmp_path, route, unanswered):
    log = write("id,label,a,b\n1,x,,x\n2,y,y,y\n")
    line = [log, "--pred", "a", "--pred", "b"]
    if route != "one table":
        first = write("id,pred\n2,y\n" + ("1,\n" if route == "blank in a join" else ""), "a.csv")
        second = write("id,pred\n1,x\n2,y\n", "b.csv")
        line = ["--true-file", log, "--pred-file", first, "--pred-file", second, "--on", "id"]
    gates = [f"--require={gate}" for gate in ("b.unanswered<=0", "a.unanswered==0.5", "unanswered==0.5")]
    report("compare", *line, "--unanswered", unanswered, *gates, "--save", tmp_path / "s.tally")
    report("merge", tmp_path / "s.tally", *gates)
