import pandas as pd
import pytest

from classtally._logs.readers import dispatch
from tests.cli.running import refusal, report
from tests.support import ROOT, command

distributed = pytest.importorskip("distributed")


@pytest.fixture
def logs(tmp_path):
    frame = pd.read_csv(ROOT / "examples/digits.csv")
    (folder := tmp_path / "logs").mkdir()
    pd.concat([frame] * 400).to_parquet(folder / "large.parquet", row_group_size=150_000)
    for digit, rows in frame.groupby("label"):
        rows.to_csv(folder / f"{digit}.csv")
    frame[:0].to_parquet(folder / "empty.parquet")
    return folder


def test_a_local_cluster_gives_the_single_process_state(logs, tmp_path):
    alone = command("score", logs, "--by", "ink", "--save", tmp_path / "alone.tally")
    assert command("score", logs, "--by", "ink", "--save", tmp_path / "dask.tally", "--dask", "local") == alone
    assert (tmp_path / "dask.tally").read_bytes() == (tmp_path / "alone.tally").read_bytes()


def test_a_running_cluster_and_a_bad_row_on_a_worker(logs):
    ports = {"dashboard_address": None, "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"}}
    with distributed.LocalCluster(host="127.0.0.1", n_workers=2, threads_per_worker=1, **ports) as cluster:
        compare = ["compare", logs, "--pred", "naive_bayes", "--pred", "prediction"]
        assert command(*compare, "--dask", cluster.scheduler_address) == command(*compare)
        (logs / "bad.csv").write_text("label,prediction\na,a\na,\n")
        _, messages = command("score", logs, "--dask", cluster.scheduler_address, status=2)
    assert "bad.csv, line 3: 'prediction' is ''" in messages


def test_a_bad_row_on_a_local_cluster_gets_one_line(logs):
    (logs / "bad.csv").write_text("label,prediction\na\n")
    assert command("score", logs, "--dask", "local", status=2)[1].count("\n") == 1


@pytest.mark.parametrize("text", ["x", '"one\nmore,a,b\nline"'], ids=["plain", "quoted lines"])
def test_one_large_text_file_becomes_several_tasks(tmp_path, monkeypatch, text):
    monkeypatch.setattr(dispatch, "PART_BYTES", 1000)
    rows = "".join(f"{text},{row % 3},{row % 7}\n" for row in range(2000))
    (path := tmp_path / "log.csv").write_text(f"text,label,pred\n{rows}")
    ports = {"dashboard_address": None, "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"}}
    with distributed.LocalCluster(host="127.0.0.1", n_workers=1, threads_per_worker=2, **ports) as cluster:
        assert report("score", path, "--dask", cluster.scheduler_address) == report("score", path)
        assert cluster.scheduler.n_tasks > 10
        path.write_text(f"text,label,pred\n{rows}x,1\n")
        assert refusal("score", path, "--dask", cluster.scheduler_address) == refusal("score", path)
