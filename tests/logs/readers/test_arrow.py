"""Arrow and Parquet."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import classtally as ct
from tests.logs.writers import arrow_stream
from tests.support import predictions, table


def test_an_arrow_stream_cut_between_batches(tmp_path):
    arrow_stream(pd.DataFrame({"y": [1] * 200, "pred": [1] * 200}), path := tmp_path / "log.arrows")
    path.write_bytes(path.read_bytes()[:-8])
    with pytest.warns(UserWarning, match="cut short"):
        ct.score_files(path)


def test_nested_fields_and_empty_rows_in_parquet(tmp_path, write):
    rows = [{"y": "a", "out": {"top": "a"}, "id": 1}, {}, {"y": "b", "out": {"top": "a"}, "id": 3}]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "log.parquet")
    for path in (tmp_path / "log.parquet", write("\n".join(map(json.dumps, rows)), "log.jsonl")):
        assert table(ct.score_files(path, pred="OUT.top").result()) == {"a": (1, 1, 0), "b": (0, 0, 1)}
    pq.write_table(pa.Table.from_pylist([*rows, {"id": 4}]), tmp_path / "log.parquet", row_group_size=2)
    with pytest.raises(ct.ClasstallyError, match=r"log.parquet, row 4: 'y' is None"):
        ct.score_files(tmp_path / "log.parquet", pred="out.top")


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


def test_what_spark_and_pzstd_write(write, tmp_path):
    assert ct.score_files(write('text,y,pred\n"say \\"a, b\\" twice",a,a\n')).result().accuracy() == 1
    skippable = b"\x50\x2a\x4d\x18\x04\0\0\0\0\0\0\0"
    assert ct.score_files(write(skippable + pa.compress(b"y,pred\na,a\n", "zstd", asbytes=True))).result().n == 1
    times = pa.array([10**16 * 2], pa.timestamp("us"))
    pq.write_table(
        pa.table({"y": [1], "pred": [1], "t": times}), tmp_path / "t.parquet", use_deprecated_int96_timestamps=True
    )
    assert list(ct.score_files(tmp_path / "t.parquet", time="t", every="1d").result().groups) == [
        "2603-10-11T00:00:00Z"
    ]
