"""`score_table`, on what tables hold and files don't. The laws compare it with files, under every option."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import classtally as ct
from classtally._logs.sources import memory
from tests.logs.writers import TABLES

ROWS = [
    {"id": 1, "Label": "a", "top": [{"label": "a"}], "meta": {"zone": "x"}},
    {"id": 2, "Label": "b", "top": [{"label": "a"}], "meta": {"zone": "y"}},
    {"id": 3, "Label": "b", "top": [{"label": "b"}], "meta": {"zone": "y"}},
]


@pytest.fixture(params=TABLES)
def table(request, monkeypatch):
    monkeypatch.setattr(memory, "_SLICE_ROWS", 2)
    return lambda rows: TABLES[request.param](pa.Table.from_pylist(rows) if isinstance(rows, list) else rows)


def test_nested_names_and_guesses_are_found(table):
    result = ct.score_table(table(ROWS), pred="top[0].label", by="meta.zone").result()
    assert {key: part.accuracy() for key, part in result.groups.items()} == {"x": 1, "y": 1 / 2}


def test_an_error_names_the_row_and_every_column(table):
    with pytest.raises(ct.ClasstallyError, match=r"table, row 3: 'pred' is None.*unanswered='miss'"):
        ct.score_table(table([{"label": "a", "pred": pred} for pred in ("a", "b", None)]))
    with pytest.raises(ct.ClasstallyError, match=r"No column fits the predictions.*'Label'.*'id'.*true_table="):
        ct.score_table(table(ROWS))
    with pytest.raises(ct.ClasstallyError, match=r"No column fits 'nothing'.*'id'"):
        ct.score_table(table(ROWS), true="nothing", pred="nowhere")


def test_an_empty_table_has_no_rows_and_its_names_are_checked(table):
    empty = pa.table({"label": ["a"], "pred": ["a"]}).slice(0, 0)
    assert ct.score_table(table(empty)).result().n == 0
    with pytest.raises(ct.ClasstallyError, match="No column fits 'zone'"):
        ct.score_table(table(empty), by="zone")


@pytest.mark.parametrize("on", [(), "id=key"])
def test_the_truth_may_be_another_table_or_a_file(table, write, on):
    predictions = [{"key": f"request-number-{key}", "pred": pred} for key, pred in enumerate("aab")]
    truth = [{"id": f"request-number-{key}", "label": label} for key, label in enumerate("abb")]
    assert ct.score_table(table(predictions), true_table=table(truth), on=on).result().accuracy() == 2 / 3
    path = write(pd.DataFrame(truth).to_csv(index=False))
    assert ct.score_table(table(predictions), true_file=path, true="label", on=on).result().accuracy() == 2 / 3


def test_pandas_may_hold_what_arrow_cannot():
    frame = pd.DataFrame(
        {
            "label": [1, "cat", 2.0, True],
            "pred": ["1", "cat", np.nan, "true"],
            "band": pd.cut([1, 2, 3, 4], [0, 2, 4]),
            7: [object()] * 4,
        },
        index=pd.period_range("2026-01", periods=4, freq="M", name="month"),
    )
    result = ct.score_table(frame, by=["band", "month"], unanswered="miss").result()
    assert result.accuracy() == 3 / 4
    assert result.groups["(2, 4]", "2026-03"].accuracy() == 0


def test_each_function_names_the_other(table, write):
    with pytest.raises(ct.ClasstallyError, match="score_table"):
        ct.score_files(table(ROWS))
    with pytest.raises(ct.ClasstallyError, match=r"true_file holds a table.*score_table"):
        ct.score_files(write("pred\na\n"), true_file=table(ROWS), on="id")


@pytest.mark.parametrize("other", ["log.csv", ROWS, pd.Series([1]), pa.chunked_array([[1]]), None])
def test_what_is_no_table_is_refused(other):
    with pytest.raises(ct.ClasstallyError, match=r"Pass a table of pandas.*score_files"):
        ct.score_table(other)


def test_a_column_of_paths_is_no_table(write):
    assert ct.score_files(pd.Series([str(write("label,pred\na,a\n"))])).result().n == 1
