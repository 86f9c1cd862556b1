import pandas as pd
import pytest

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
