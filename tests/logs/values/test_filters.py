"""`--where`."""

import warnings

import pandas as pd
import pytest

import classtally as ct
from tests.cli.running import call, report
from tests.logs.writers import WRITERS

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


@pytest.mark.parametrize(("condition", "rows", "as_text"), [("v=3.10", 2, 1), ("v!=3.10", 1, 2)])
def test_a_condition_that_meets_two_spellings_of_a_number_says_so(write, tmp_path, condition, rows, as_text):
    write("label,pred,v\na,a,3.1\na,a,3.2\n", "logs/a.csv")
    write("label,pred,v\na,b,3.10\n", "logs/b.csv")
    with pytest.warns(ct.ClasstallyWarning, match="'3.1', '3.10'.*literal=True"):
        assert ct.score_files(tmp_path / "logs", where=condition).result().n == rows
    with warnings.catch_warnings(action="error", category=ct.ClasstallyWarning):
        assert ct.score_files(tmp_path / "logs", where=condition, literal=True).result().n == as_text
        assert ct.score_files(tmp_path / "logs/a.csv", where=condition).result().n == 1


def test_a_condition_on_saved_slices_says_so_too(write, tmp_path):
    call("score", write("label,pred,v\na,a,3.1\na,b,3.10\n"), "--by", "v", "--save", state := tmp_path / "s.tally")
    assert "--literal" in str(report("merge", state, "--where", "v=3.10")["warnings"])
