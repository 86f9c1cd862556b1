"""Filters, renames, files without a header, items of lists, and sentences."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import classtally as ct
from tests.logs.test_values import WRITERS
from tests.support import table

EVENTS = pd.DataFrame(
    {
        "label": ["a", "a", "b", "b", None],
        "pred": ["a", "b", "b", "a", None],
        "model": ["v1", "v2", "v2", "v3", None],
        "ms": [5, 50, 0.3, 500, 1],
        "at": ["2026-01-01T00:00", "2026-01-02T00:00", "2026-01-02T23:00", "2026-01-03T00:00", "2025-01-01T00:00"],
    }
)


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize("copies", [1, 1000], ids=["one by one", "at once"])
@pytest.mark.parametrize(
    ("where", "rows"),
    [
        (["model=v2"], 2),
        (["MODEL == 'v1'", "model=v3"], 2),
        (["model!=v2", "model!="], 2),
        (["ms>=5", "ms<500"], 2),
        (["ms<=0.3"], 1),
        (["ms=0.30"], 1),
        (["model=v2", "ms>1"], 1),
        (["at>=2026-01-02", "at<2026-01-03"], 2),
        (["at=2026-01-02"], 1),
        (["label=b"], 2),
    ],
)
def test_rows_that_fail_a_filter_need_no_labels(tmp_path, suffix, copies, where, rows):
    WRITERS[suffix](pd.concat([EVENTS] * copies), path := tmp_path / f"log.{suffix}")
    r = ct.score_files(path, where=where).result()
    assert (r.n, r.to_dict()["dropped"]["filtered"]) == (rows * copies, (5 - rows) * copies)


@pytest.mark.parametrize(
    ("where", "message"),
    [("model", "in quotes"), ("ms<soon", "with a number"), ("model>3", "line 2: 'model' is 'v1'"), ("x=1", "fits 'x'")],
)
def test_a_filter_that_cannot_be_applied(write, where, message):
    with pytest.raises(ct.ClasstallyError, match=message):
        ct.score_files(write(EVENTS.to_csv()), where=where)


def test_a_filter_on_a_folder_leaves_its_files_unread(write, tmp_path):
    write("true,pred\na,a\n", "logs/day=2026-01-02/a.csv")
    write(b"PAR1 and then nothing of use", "logs/day=2026-01-01/a.parquet")
    for where in ("day=2026-01-02", "day>2026-01-01"):
        found = ct.score_files(tmp_path / "logs", where=where).result().to_dict()
        assert (found["n"], found["source"]["files_filtered"]) == (1, 1)


def test_labels_still_to_come_and_answers_that_never_came(write):
    r = ct.score_files(write("true,pred\na,a\nb,a\n,b\n,a\n"), skip_unlabelled=True).result()
    assert (r.accuracy(), r.to_dict()["dropped"]["unlabelled"]) == (1 / 2, 2)
    r = ct.score_files(write("true,pred\na,a\nb,b\nb,\n"), unanswered="miss").result()
    assert (r.accuracy(), r.precision("micro"), r.recall("micro")) == (2 / 3, 1, 2 / 3)


def test_renaming(write):
    path = write("true,pred\n1,True\n0,False\n0,True\n")
    assert "--map" in ct.score_files(path).result().to_dict()["warnings"][0]
    for renames in (["true=1", "False=0"], {True: 1, False: 0}, write('{"true": 1, "false": 0}', "map.json")):
        assert table(ct.score_files(path, map=renames).result()) == {0: (1, 0, 1), 1: (1, 1, 0)}
    swapped = ct.score_files(write("true,pred\n0,0\n1,0\n"), map=["0=1", "1=0"]).result()
    assert table(swapped) == {0: (0, 0, 1), 1: (1, 1, 0)}
    names = write('["cat", "dog"]', "names.json")
    assert ct.score_files(write("true,pred\ncat,0\ndog,1\n"), map=names).result().accuracy() == 1


@pytest.mark.parametrize("separator", ["\t", ",", ";", "|", "  "])
def test_a_file_with_no_header(write, separator, any_chunk_size):
    path = write("1 eu a a\n2 us b a\n3 us b b\n".replace(" ", separator))
    assert table(ct.score_files(path, no_header=True).result()) == {"a": (1, 1, 0), "b": (1, 0, 1)}
    r = ct.score_files(path, no_header=True, true="-1", pred="3", where="2=us").result()
    assert table(r) == {"a": (0, 0, 1), "b": (1, 1, 0)}
    with pytest.raises(ct.ClasstallyError, match="--no-header"):
        ct.score_files(path)


def test_a_stated_delimiter(write):
    path = write("true:pred\na,b:a,b\n")
    with pytest.raises(ct.ClasstallyError, match="--delimiter"):
        ct.score_files(path)
    assert table(ct.score_files(path, delimiter=":").result()) == {"a,b": (1, 0, 0)}


@pytest.fixture(params=["jsonl", "parquet", "arrow"])
def nested(request, tmp_path):
    def nested(rows):
        path = tmp_path / f"log.{request.param}"
        if request.param == "jsonl":
            path.write_text("\n".join(map(json.dumps, rows)))
        elif request.param == "parquet":
            pq.write_table(pa.Table.from_pylist(rows), path)
        else:
            with pa.ipc.new_file(str(path), pa.Table.from_pylist(rows).schema) as writer:
                writer.write_table(pa.Table.from_pylist(rows))
        return path

    return nested


def test_an_item_of_a_list(nested):
    tops = [[{"label": "a"}, {"label": "b"}], [{"label": "a"}], []]
    path = nested([{"y": true, "top": top} for true, top in zip("abb", tops, strict=True)])
    assert table(ct.score_files(path, pred="top[0].label", unanswered="miss").result()) == {
        "a": (1, 1, 0),
        "b": (0, 0, 2),
    }
    assert table(ct.score_files(path, pred="top[1].label", unanswered="skip").result()) == {
        "a": (0, 0, 1),
        "b": (0, 1, 0),
    }
    with pytest.raises(ct.ClasstallyError, match=r"a\[0\]"):
        ct.score_files(path, pred="top")


@pytest.mark.parametrize("classes", [2, 4])
def test_a_list_of_probabilities(nested, classes):
    rng = np.random.default_rng(0)
    true, scores = rng.integers(0, classes, 300), rng.dirichlet(np.ones(classes), 300)
    path = nested([{"y": y, "p": p} for y, p in zip(true.tolist(), scores.tolist(), strict=True)])
    r, expected = (
        ct.score_files(path, score="p").result(),
        ct.Accumulator(bins=True).update_proba(true, scores).result(),
    )
    assert table(r) == table(expected)
    assert (r.roc_auc("macro"), r.log_loss()) == pytest.approx((expected.roc_auc("macro"), expected.log_loss()))


def test_a_list_of_another_length_is_an_error(nested):
    with pytest.raises(ct.ClasstallyError, match=r"(line|row) 2: .*list of 3 probabilities"):
        ct.score_files(nested([{"y": 0, "p": [0.5, 0.25, 0.25]}, {"y": 0, "p": [0.5, 0.5]}]), score="p")


def test_a_column_that_older_files_lack(write, tmp_path):
    write("true,pred\na,a\n", "logs/1.csv")
    write("true,pred,region\na,b,eu\n", "logs/2.csv")
    with pytest.warns(UserWarning, match=r"1.csv has no column 'region'"):
        r = ct.score_files(tmp_path / "logs", by="region").result()
    assert {key: part.accuracy() for key, part in r.groups.items()} == {None: 1, "eu": 0}
    with pytest.raises(ct.ClasstallyError, match="No column fits 'regoin'"):
        ct.score_files(tmp_path / "logs", by="regoin")


def test_sentences_in_lists(nested):
    path = nested(
        [{"y": ["B-PER", "O", "B-LOC"], "pred": ["B-LOC", "O", "B-PER"]}, {"y": ["B-PER"], "pred": ["I-PER"]}]
    )
    with pytest.raises(ct.ClasstallyError, match=r"--spans.*--multilabel"):
        ct.score_files(path)
    assert table(ct.score_files(path, spans=True).result()) == {"LOC": (0, 1, 1), "PER": (1, 1, 1)}
    assert table(ct.score_files(path, spans="iob2").result()) == {"LOC": (0, 1, 1), "PER": (0, 1, 2)}


def test_integer_tags_are_named_by_a_map(nested):
    path = nested([{"y": [-100, 1, -100, 2, 0, 3, -100], "pred": [0, 1, 0, 2, 0, 0, 3]}])
    with pytest.raises(ct.ClasstallyError, match="--map"):
        ct.score_files(path, spans=True, ignore=-100)
    r = ct.score_files(path, spans=True, ignore=-100, map=dict(enumerate(["O", "B-PER", "I-PER", "B-LOC"]))).result()
    assert (r.n, r.accuracy(), r.f1("micro")) == (4, 3 / 4, 2 / 3)


GOLD = "-DOCSTART- O\n\nAda B-PER\nKing I-PER\n\nin O\nRome B-LOC\n"


def test_conll_in_one_file_or_two(write, any_chunk_size):
    expected = {"LOC": (1, 0, 0), "PER": (0, 1, 1)}
    both = write('Ada NNP B-PER B-PER\nKing NNP I-PER O\n\n\n" . O O\nRome NNP B-LOC I-LOC', "both.txt")
    assert table(ct.score_files(both, spans=True).result()) == expected
    sides = {
        "true_file": write(GOLD, "gold"),
        "pred_file": write(GOLD.replace("I-PER", "O").replace(" ", "\t"), "pred"),
    }
    assert table(ct.score_files(**sides, spans=True).result()) == expected
    with pytest.warns(UserWarning, match="several fields on a line.*--spans"):
        ct.score_files(**sides)


def test_conll_files_of_other_tokens_or_sentences(write):
    gold = write(GOLD, "gold")
    with pytest.warns(UserWarning, match="pred, line 6: The token is 'at'"):
        ct.score_files(true_file=gold, pred_file=write(GOLD.replace("\nin", "\nat"), "pred"), spans=True)
    for other in (GOLD.replace("King I-PER\n\n", "\nKing I-PER\n"), GOLD + "\nmore O\n"):
        with pytest.raises(ct.ClasstallyError, match="entence"):
            ct.score_files(true_file=gold, pred_file=write(other, "pred"), spans=True, skip_bad=True)
