"""What the values in a log mean, in every format."""

import datetime as dt
import json
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import classtally as ct
from tests.support import predictions, result, table


def arrow_stream(frame, path):
    rows = pa.Table.from_pandas(frame, preserve_index=False)
    with pa.ipc.new_stream(str(path), rows.schema) as writer:
        writer.write_table(rows, max_chunksize=100)


WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "tsv.gz": lambda frame, path: frame.to_csv(path, sep="\t"),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "parquet": lambda frame, path: frame.to_parquet(path, row_group_size=100),
    "categorical.parquet": lambda frame, path: frame.astype("category").to_parquet(path),
    "feather": lambda frame, path: frame.to_feather(path),
    "arrows": arrow_stream,
}


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize(
    "labels", [["NA", "007", "고", "null"], [3, -1, 0, 10**15], [0.0, 1.0, 2.0, 3.0], [True, False] * 2]
)
def test_the_same_rows_give_the_same_state(tmp_path, suffix, labels):
    true, pred = (np.array(labels)[codes] for codes in predictions(500, 4))
    extras = {"region": ["eu", "us", None, "eu"] * 125, "w": [0.5, 0, 2, 1, 1] * 100, "c": [1, 3] * 250}
    WRITERS[suffix](pd.DataFrame({"y_true": true, "y_pred": pred, **extras}), path := tmp_path / f"log.{suffix}")
    if true.dtype == bool:
        true, pred = (np.where(side, "true", "false") for side in (true, pred))
    expected = result(
        true, pred, groups={"region": extras["region"]}, sample_weight=extras["w"], counts=extras["c"], confusion=True
    )
    found = ct.score_files(path, by="region", weight="w", count="c").result().to_dict()
    assert found == expected.to_dict() | {"source": found["source"]}
    assert found["dropped"]["zero_weight"] == 200


def test_labels_that_look_missing(write):
    assert ct.score_files(write("true,pred\nNA,NA\nEU,EU\nNone,NA\n")).result().accuracy() == 2 / 3


def test_an_accent_is_the_same_in_either_form(write):
    assert table(ct.score_files(write("true,pred\ncaf\u00e9,cafe\u0301\n")).result()) == {"caf\u00e9": (1, 0, 0)}


def test_spelling_options(write):
    path = write("true,pred\n1,1.0\nTRUE,true\nCat,cat\n")
    assert ct.score_files(path).result().labels == (1, "Cat", "cat", "true")
    assert "--ignore-case" in ct.score_files(path).result().to_dict()["warnings"][0]
    assert ct.score_files(path, ignore_case=True).result().accuracy() == 1
    assert ct.score_files(path, literal=True).result().labels == ("1", "1.0", "Cat", "TRUE", "cat", "true")


@pytest.mark.parametrize(
    ("rows", "warning"),
    [
        ("a,1\nb,2\n", "nothing in common"),
        ("dog,dog.\ndog,\uff44og\n", "look alike, and are counted apart: 'dog', 'dog.', '\uff44og'"),
        ("0,0.3\n1,0.8\n", "look like scores"),
        ("".join(f"{n},0\n" for n in range(99)), "look like ids"),
    ],
    ids=["disjoint", "alike", "scores", "ids"],
)
def test_suspicious_columns_draw_a_warning(write, rows, warning):
    assert warning in " ".join(ct.score_files(write("true,pred\n" + rows)).result().to_dict()["warnings"])


def test_ignored_rows_are_counted_whatever_they_predict(write):
    r = ct.score_files(write("true,pred\n-100,\n1,1\n"), ignore="-100").result()
    assert (r.n, r.to_dict()["dropped"]["ignored"]) == (1, 1)


def test_declared_labels_name_the_line(write):
    path, like = write("true,pred\n0,1\n1,5\n"), ct.Accumulator(2, shard="s")
    with pytest.raises(ct.ClasstallyError, match=r"line 3: 'pred' is '5', which is not among the declared"):
        ct.score_files(path, like=like)
    assert ct.score_files(path, like=like, skip_bad=True).shards == {"s"}


def test_nested_fields_and_empty_rows_in_parquet(tmp_path, write):
    rows = [{"y": "a", "out": {"top": "a"}, "id": 1}, {}, {"y": "b", "out": {"top": "a"}, "id": 3}]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "log.parquet")
    for path in (tmp_path / "log.parquet", write("\n".join(map(json.dumps, rows)), "log.jsonl")):
        assert table(ct.score_files(path, pred="OUT.top").result()) == {"a": (1, 1, 0), "b": (0, 0, 1)}
    pq.write_table(pa.Table.from_pylist([*rows, {"id": 4}]), tmp_path / "log.parquet", row_group_size=2)
    with pytest.raises(ct.ClasstallyError, match=r"log.parquet, row 4: 'y' is None"):
        ct.score_files(tmp_path / "log.parquet", pred="out.top")


def test_folders_globs_and_hive_keys(tmp_path, write):
    write("true,pred\na,a\n", "logs/region=e%2Fu/day=1/part-0.csv")
    write('{"true": "a", "pred": "b"}', "logs/region=__HIVE_DEFAULT_PARTITION__/day=2/x.jsonl")
    write("", "logs/_SUCCESS")
    for paths in (tmp_path / "logs", f"{tmp_path}/logs/**/*", f"{tmp_path}/logs/region=*"):
        r = ct.score_files(paths, by=["region", "day"]).result()
        assert {key: part.accuracy() for key, part in r.groups.items()} == {("e/u", 1): 1, (None, 2): 0}
    write("hello", "logs/notes.md")
    with pytest.warns(UserWarning, match="notes.md|counted once") as caught:
        assert ct.score_files([tmp_path / "logs", f"{tmp_path}/logs/*/*/*.csv"]).result().n == 2
    assert len(caught) == 2
    with pytest.raises(FileNotFoundError, match="No file matches"):
        ct.score_files(tmp_path / "nothing*.csv")


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("true;pred;x\na;a;1,5\na;b; 0,5\n", {"weight": "x"}, 0.75),
        ("true;pred;x\na;a;3,000\na;b;1\n", {"weight": "x"}, 0.75),
        ("true;pred;x\na;a;1.500,75\na;a;1,499.25\na;b;1\u00a0000\n", {"weight": "x"}, 0.75),
        ("true,pred,x\na,a,3.0\na,b,1e0\n", {"count": "x"}, 0.75),
        ('true,pred,x\na,a,"3,000"\n', {"weight": "x"}, "decimals or for thousands"),
        ("true;pred;x\na;a;3.000\n", {"count": "x"}, "decimals or for thousands"),
        ("true,pred,x\na,a,1\na,a,-1\n", {"weight": "x"}, "line 3: 'x' is '-1'"),
        ("true,pred,x\na,a,nan\n", {"weight": "x"}, "finite number"),
        ("true,pred,x\na,a,1.5\n", {"count": "x"}, "whole number"),
    ],
)
def test_weights_and_counts(write, content, options, expected):
    if isinstance(expected, str):
        with pytest.raises(ct.ClasstallyError, match=expected):
            ct.score_files(write(content), **options)
    else:
        assert ct.score_files(write(content), **options).result().accuracy() == expected


def hours(path, every="1h", **options):
    return {key: part.n for key, part in ct.score_files(path, time="t", every=every, **options).result().groups.items()}


@pytest.mark.parametrize(
    ("times", "options"),
    [
        (["2026-03-25T10:15:00", "2026-03-25 10:59:59.999"], {}),
        (["2026-03-25T10:15:00Z", "2026-03-25T12:30:00+02:00"], {}),
        (["2026-03-25T10:15:00.123456789", " 2026-03-25 05:30:00-05:00", "2026-03-25 10:00:00 UTC"], {}),
        (["25/03/2026 10:15", "3/25/2026 10:15:00 AM", "2026/03/25 10:00", "25.03.2026 10:00"], {}),
        (["25 Mar 2026 10:15:00", '"Wed, 25 Mar 2026 12:15 +0200"'], {}),
        (["25 Mar 26 10h"], {"time_format": "%d %b %y %Hh"}),
        (["1774433700", "1774433700.5"], {"time_unit": "s"}),
        (["1774433700000"], {"time_unit": "ms"}),
    ],
)
def test_times_fall_into_utc_buckets(write, times, options):
    path = write("true,pred,t\n" + "".join(f"a,a,{time}\n" for time in times))
    assert hours(path, **options) == {"2026-03-25T10:00:00Z": len(times)}


def test_arrow_times_weeks_and_missing_times(tmp_path):
    moment = dt.datetime(2026, 3, 25, 10, 15, tzinfo=dt.UTC)
    for times in (pa.array([moment, None], pa.timestamp("ns", "Asia/Seoul")), pa.array([moment.date(), None])):
        pq.write_table(pa.table({"true": [1, 1], "pred": [1, 1], "t": times}), path := tmp_path / "log.parquet")
        assert hours(path, "1w") == {"2026-03-23T00:00:00Z": 1, None: 1}
    pq.write_table(
        pa.table({"true": [1], "pred": [1], "t": pa.array([moment], pa.timestamp("ms", "Asia/Seoul"))}), path
    )
    assert hours(path, "15m") == {"2026-03-25T10:15:00Z": 1}


@pytest.mark.parametrize(
    ("time", "message"), [("03/04/2026", "either way.*--time-format"), ("1774433700", "--time-unit")]
)
def test_an_ambiguous_time_is_never_guessed_or_skipped(write, time, message):
    with pytest.raises(ct.ClasstallyError, match=f"line 2: .*{message}"):
        hours(write(f"true,pred,t\na,a,{time}\n"), skip_bad=True)


@pytest.mark.parametrize(
    "content",
    [
        "id,true,pred\n1,a|7,a\n2,,b\n3,,\n,,\n",
        'id,true,pred\n1,"a, 7",a\n2,[],b;b\n3,,\n',
        "id;true;pred\n1;['a', '7'];[\"a\"]\n2;[];{'b'}\n3;[];[]\n",
        "id;true;pred\n1;['a' '7'];[a]\n2;[];b\n3;[];[]\n",
        '{"true": ["a", "7"], "pred": ["a"]}\n{"true": [], "pred": ["b"]}\n{"true": [], "pred": []}\n',
        '{"true": ["a", 7], "pred": "a"}\n{"true": [], "pred": ["b"]}\n{"true": [], "pred": []}\n',
        {"true": [["a", "7"], [], []], "pred": [["a"], ["b"], []]},
    ],
)
def test_multilabel_cells(write, content):
    if isinstance(content, dict):
        pq.write_table(pa.table(content), sink := pa.BufferOutputStream())
        content = sink.getvalue().to_pybytes()
    r = ct.score_files(write(content), multilabel=True).result()
    assert (r.n, table(r), r.accuracy()) == (3, {7: (0, 0, 1), "a": (1, 0, 0), "b": (0, 1, 0)}, 1 / 3)


@pytest.mark.parametrize(("no", "yes", "pos_label"), [(0, 1, None), ("False", "True", None), ("ham", "spam", "spam")])
def test_a_column_of_scores(write, no, yes, pos_label):
    path = write(f"label,p\n{no},0.1\n{no},0.4\n{yes},0.35\n{yes},0.8\n")
    r = ct.score_files(path, score="p", pos_label=pos_label).result()
    assert (r.roc_auc("binary"), r.recall("binary")) == (0.75, 0.5)


@pytest.mark.parametrize(("row", "message"), [("spam,0.5", "--pos-label"), ("1,1.5", "probability from 0 to 1")])
def test_scores_that_cannot_be_used(write, row, message):
    with pytest.raises(ct.ClasstallyError, match=f"line 2: .*{message}"):
        ct.score_files(write(f"label,p\n{row}\n"), score="p")


def test_files_of_one_label_a_line(write, tmp_path):
    gold = write("\ufeff1\r\n2\r\n2\r\n\r\n", "gold.txt")
    np.save(tmp_path / "pred.npy", np.array([[1], [1], [2]], ">u2"))
    np.savetxt(tmp_path / "pred.txt", [1, 1, 2])
    expected = {1: (1, 1, 0), 2: (1, 0, 1)}
    for pred in ("pred.npy", "pred.txt"):
        assert table(ct.score_files(true_file=gold, pred_file=tmp_path / pred).result()) == expected
    sentences = write("label\n1\n\n2\n2", "a.txt"), write("pred\n1\n\n1\n2\n", "b.txt")
    assert table(ct.score_files(true_file=sentences[0], pred_file=sentences[1]).result()) == expected
    for content, message in [
        ("1\n2\n", "gold.txt has 3, .*short.txt has 2"),
        ("1\n\n2\n", "short.txt, line 2: .*missing"),
    ]:
        with pytest.raises(ct.ClasstallyError, match=message):
            ct.score_files(true_file=gold, pred_file=write(content, "short.txt"))


def test_many_classes_over_many_row_groups(tmp_path):
    true, pred = predictions(600_000, 700)
    names = pa.array([f"class {number}" for number in range(700)])
    pq.write_table(
        pa.table({"true": names.take(true), "pred": names.take(pred)}), tmp_path / "log.parquet", row_group_size=70_000
    )
    r = ct.score_files(tmp_path / "log.parquet").result()
    order = [int(label.split()[1]) for label in r.labels]
    assert (
        r.confusion() == np.bincount(true * 700 + pred, minlength=700**2).reshape(700, 700)[np.ix_(order, order)]
    ).all()


def test_arrow_files_from_polars(tmp_path):
    frame = pl.DataFrame({"label": ["a", None, "b", None], "pred": ["a", None, "b", "a"]})
    frame.with_columns(pl.col("pred").cast(pl.Enum(list("abcdefgh")))).write_ipc(path := tmp_path / "log.arrow")
    with pytest.raises(ct.ClasstallyError, match="row 4: 'label' is None"):
        ct.score_files(path)
    r = ct.score_files(path, skip_bad=True).result()
    assert (r.n, r.accuracy(), r.to_dict()["dropped"]["skipped"]) == (2, 1, 1)


def test_decimals_and_narrow_floats_are_spelled_as_in_a_csv(tmp_path):
    decimals = pa.array([Decimal(0), Decimal(100)], pa.decimal128(38, 18))
    rows = pa.table({"true": decimals, "pred": [0, 100], "rate": pa.array([0.1, 2], pa.float32())})
    pq.write_table(rows, tmp_path / "log.parquet")
    r = ct.score_files(tmp_path / "log.parquet", by="rate").result()
    assert (r.labels, list(r.groups)) == ((0, 100), [2, "0.1"])


def test_multilabel_rows_without_any_label_are_rows(write):
    inputs = [
        {"paths": write("true,pred\na,a\n,\n\nb,a\n")},
        {"paths": write("true,pred\n{'a'},{'a'}\nset(),set()\n{'b'},{'a'}\n", "sets.csv")},
        {"true_file": write("a\n\nb\n", "true.txt"), "pred_file": write("a\n\na\n", "pred.txt")},
    ]
    for arguments in inputs:
        r = ct.score_files(**arguments, multilabel=True).result()
        assert (r.n, r.labels, r.accuracy()) == (3, ("a", "b"), 2 / 3)


def test_the_ignored_label_of_like_is_read_as_the_log_is(write):
    path = write("true,pred\nO,a\na,O\nA,a\n")
    r = ct.score_files(path, like=ct.Accumulator(ignore="O"), ignore_case=True).result()
    assert (r.n, r.labels) == (2, ("a",))


def test_a_positive_label_that_never_occurs_draws_a_warning(write):
    with pytest.warns(UserWarning, match="No row has the true label 'Spam'"):
        ct.score_files(write("label,p\nspam,0.9\nham,0.1\n"), score="p", pos_label="Spam")


@pytest.mark.parametrize("right", [0.0, 0.99], ids=["most pairs met", "few pairs met"])
def test_a_log_of_many_classes_gives_an_ordinary_accumulator(tmp_path, right):
    true, pred = predictions(200_000, 400, right=right)
    pq.write_table(pa.table({"y_true": true, "y_pred": pred}), path := tmp_path / "log.parquet")
    found, expected = ct.score_files(path), ct.Accumulator(confusion=True).update(true, pred)
    source = {"source": found.result().to_dict()["source"]}
    assert ct.from_bytes(found.to_bytes()).result().to_dict() == expected.result().to_dict() | source
    for batch in [(true[:9], pred[:9]), ([400, 1], [2, 401])]:
        assert found.update(*batch).result().to_dict() == expected.update(*batch).result().to_dict() | source
