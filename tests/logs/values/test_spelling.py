"""How labels are spelled."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import classtally as ct
from tests.logs.writers import WRITERS
from tests.support import predictions, result, table


def test_labels_that_look_missing(write):
    assert ct.score_files(write("true,pred\nNA,NA\nEU,EU\nNone,NA\n")).result().accuracy() == 2 / 3


def test_an_accent_is_the_same_in_either_form(write):
    assert table(ct.score_files(write("true,pred\ncaf\u00e9,cafe\u0301\n")).result()) == {"caf\u00e9": (1, 0, 0)}


def test_spelling_options(write):
    path = write("true,pred\n1,1.0\nTRUE,true\nCat,cat\n")
    assert ct.score_files(path).result().labels == (1, "Cat", "cat", "true")
    assert "ignore_case=True" in ct.score_files(path).result().to_dict()["warnings"][0]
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


def test_cells_as_numpy_prints_them(write):
    assert table(ct.score_files(write("true,pred\n[np.int64(3)],[3]\n"), multilabel=True).result()) == {3: (1, 0, 0)}
    assert table(ct.score_files(write("true,pred\nnp.str_('a'),a\n")).result()) == {"a": (1, 0, 0)}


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


def test_decimals_and_narrow_floats_are_spelled_as_in_a_csv(tmp_path):
    decimals = pa.array([Decimal(0), Decimal(100)], pa.decimal128(38, 18))
    rows = pa.table({"true": decimals, "pred": [0, 100], "rate": pa.array([0.1, 2], pa.float32())})
    pq.write_table(rows, tmp_path / "log.parquet")
    r = ct.score_files(tmp_path / "log.parquet", by="rate").result()
    assert (r.labels, list(r.groups)) == ((0, 100), [2, "0.1"])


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
