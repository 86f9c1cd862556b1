"""Logs of many classes or slices."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import classtally as ct
from tests.support import predictions


@pytest.mark.filterwarnings("ignore:by= makes a slice")
def test_ids_as_slices_are_refused_at_a_limit_that_can_be_raised(write):
    path = write("y,pred,id\n" + "".join(f"a,a,{number}\n" for number in range(3000)))
    with pytest.raises(ct.ClasstallyError, match=r"'id' makes more than 1,024 slices.*max_bytes"):
        ct.score_files(path, by="id", max_bytes=2**23)
    assert len(ct.score_files(path, by="id", max_bytes=2**25).result().groups) == 3000


@pytest.mark.parametrize("right", [0.0, 0.99], ids=["most pairs met", "few pairs met"])
def test_a_log_of_many_classes_gives_an_ordinary_accumulator(tmp_path, right):
    true, pred = predictions(200_000, 400, right=right)
    pq.write_table(pa.table({"y_true": true, "y_pred": pred}), path := tmp_path / "log.parquet")
    found, expected = ct.score_files(path), ct.Accumulator(confusion=True).update(true, pred)
    source = {"source": found.result().to_dict()["source"]}
    assert ct.from_bytes(found.to_bytes()).result().to_dict() == expected.result().to_dict() | source
    for batch in [(true[:9], pred[:9]), ([400, 1], [2, 401])]:
        assert found.update(*batch).result().to_dict() == expected.update(*batch).result().to_dict() | source


@pytest.mark.filterwarnings("ignore:by= makes a slice")
def test_slices_that_every_thread_meets_count_once_toward_the_limit(write):
    rows = "y,pred,id\n" + "".join(f"a,a,{number}\n" for number in range(1024))
    paths = [write(rows, f"{part}.csv") for part in range(8)]
    assert len(ct.score_files(paths, by="id", max_bytes=2**23).result().groups) == 1024
