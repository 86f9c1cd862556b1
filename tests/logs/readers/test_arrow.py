"""Arrow and Parquet."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import classtally as ct
from classtally._logs.readers import parquet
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


@pytest.mark.parametrize("encoding", ["DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"])
def test_text_in_the_delta_encodings(tmp_path, encoding):
    rows = pa.table({"label": ["a", "b", "b"], "pred": ["a", "a", "b"], "k": ["x", "y", None]})
    pq.write_table(rows, path := tmp_path / "log.parquet", use_dictionary=False, column_encoding=encoding)
    assert table(ct.score_files(path, by="k").result()) == {"a": (1, 1, 0), "b": (1, 0, 1)}


def test_a_page_that_fails_its_checksum_is_refused(tmp_path):
    rows = pa.table({"label": [7] * 100, "pred": [7] * 100})
    options = {"use_dictionary": False, "compression": "none", "write_page_checksum": True}
    pq.write_table(rows, path := tmp_path / "log.parquet", **options)
    data = bytearray(path.read_bytes())
    data[data.index((7).to_bytes(8, "little") * 50) + 80] ^= 1
    path.write_bytes(data)
    with pytest.raises(ct.ClasstallyError, match="damaged"):
        ct.score_files(path, skip_bad=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("threshold", [0.3, 0.7, 0.1])
@pytest.mark.parametrize("gaps", [0, 1])
def test_a_narrow_float_in_a_list_meets_the_threshold_as_in_a_csv(tmp_path, write, dtype, threshold, gaps):
    scores = pa.array([np.array([1 - threshold, threshold], dtype), *[None] * gaps])
    pq.write_table(pa.table({"label": [1] * len(scores), "p": scores}), path := tmp_path / "log.parquet")
    options = {"score": "p", "threshold": threshold, "unanswered": "skip"}
    expected = ct.score_files(write(f"label,p\n1,{threshold}\n"), **options).result()
    assert table(ct.score_files(path, **options).result()) == table(expected)


@pytest.mark.parametrize(
    "last", [{"type": 1, "values": [0, 0, 1]}, {"type": 0, "size": 3, "indices": [2], "values": [1]}]
)
def test_mllib_vectors_are_scores(tmp_path, last):
    fields = {"type": pa.int8(), "size": pa.int32(), "indices": pa.list_(pa.int32()), "values": pa.list_(pa.float64())}
    vectors = pa.array([{"type": 1, "values": [0.7, 0.2, 0.1]}, None, last], pa.struct(fields))
    pq.write_table(pa.table({"label": [0.0, 1.0, 2.0], "probability": vectors}), path := tmp_path / "log.parquet")
    r = ct.score_files(path, score="probability", unanswered="skip").result()
    assert (r.n, r.accuracy()) == (2, 1)
    assert ct.score_files(path, score="probability.values", where="label=0").result().accuracy() == 1


def test_long_lists_come_in_short_batches(tmp_path, monkeypatch):
    scores = pa.FixedSizeListArray.from_arrays(np.full(300 * 100, 0.01), 100)
    pq.write_table(pa.table({"label": [0] * 300, "p": scores}), path := tmp_path / "log.parquet", row_group_size=50)
    sizes = []
    monkeypatch.setattr(parquet, "BATCH_ROWS", 1000)
    monkeypatch.setattr(parquet, "in_tables", lambda batches, _: (sizes.append(len(b)) or b for b in batches))
    assert ct.score_files(path, score="p").result().n == 300
    assert max(sizes) == 10
