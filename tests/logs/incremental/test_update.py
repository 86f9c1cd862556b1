"""A state that counts only what it hasn't seen."""

import gzip
import json
import os
import shutil
import warnings

import pandas as pd
import pytest

import classtally as ct
from classtally._logs.incremental.locking import locked
from tests.support import table

HEADER = "true,pred\n"
LONG = HEADER + "a,a\n" * 2000  # longer than what a file is first known by


@pytest.fixture
def update(tmp_path):
    def update(paths=tmp_path / "logs", **options):
        return ct.score_files(paths, update=tmp_path / "s.tally", **options).result()

    return update


def append(path, text):
    with path.open("a") as file:
        file.write(text)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("start", [HEADER + "a,a\n", LONG], ids=["short", "long"])
def test_new_files_and_new_lines_count_once(write, update, tmp_path, start):
    log, rows = write(start, "logs/1.csv"), start.count("a,a")
    assert update().n == rows
    saved = (tmp_path / "s.tally").read_bytes()
    assert (update().n, (tmp_path / "s.tally").read_bytes()) == (rows, saved)
    append(log, 'b,a\n"b\nc",b\n')
    write(pd.DataFrame({"true": ["c"], "pred": ["c"]}).to_parquet(), "logs/2.parquet")
    write(gzip.compress(b'{"true": "d", "pred": "d"}\n'), "logs/3.jsonl.gz")
    for _ in range(2):
        assert table(update()) == table(ct.score_files(tmp_path / "logs").result())
    assert sorted(os.listdir(tmp_path)) == ["logs", "s.tally"]


@pytest.mark.parametrize("rest", ["b,b", '"b\nb', "b,b\r"])
def test_a_last_line_with_no_end_waits(write, update, rest):
    log = write(HEADER + "a,a\n" + rest, "logs/1.csv")
    for _ in range(2):
        with pytest.warns(UserWarning, match="1.csv.* waits for the next run"):
            assert update().n == 1
    append(log, '",b\n' if '"' in rest else "\n")
    assert update().n == 2


def test_an_error_names_the_line_in_the_whole_file_and_saves_nothing(write, update):
    log = write(LONG, "logs/1.csv")
    update()
    append(log, "b,b\nb\n")
    with pytest.raises(ct.ClasstallyError, match="line 2003"):
        update()
    r = update(skip_bad=True)
    assert (r.n, r.to_dict()["dropped"]["skipped"]) == (2001, 1)


@pytest.mark.parametrize("start", [HEADER + "a,a\n", LONG], ids=["short", "long"])
@pytest.mark.filterwarnings("ignore:.*taken for that file")
def test_a_file_is_known_wherever_it_moves(write, update, tmp_path, start):
    log, rows = write(start, "logs/app.csv"), start.count("a,a")
    update()
    append(log, "b,b\n")
    log.rename(tmp_path / "logs/app.csv.1")
    write(HEADER + "c,c\n", "logs/app.csv")
    assert update(log).n == rows + 2
    write(gzip.compress((tmp_path / "logs/app.csv.1").read_bytes()), "logs/app-old.csv.gz")
    (tmp_path / "logs/app.csv.1").unlink()
    assert update().n == rows + 2
    shutil.copytree(tmp_path / "logs", tmp_path / "moved")
    shutil.rmtree(tmp_path / "logs")
    append(tmp_path / "moved/app.csv", "d,d\n")
    assert update(tmp_path / "moved").n == rows + 3


@pytest.mark.parametrize("start", [HEADER + "a,a\n", LONG], ids=["short", "long"])
def test_files_that_merely_begin_alike_both_count(write, update, start):
    rows = start.count("a,a")
    write(start, "logs/1.csv")
    update()
    write(start + "b,b\n", "logs/2.csv")
    write(start, "logs/day=2/1.csv")
    with pytest.warns(UserWarning, match="2.csv begins with all the lines of .*1.csv, and both are counted"):
        assert update().n == 3 * rows + 1
    write(start, "logs/copy.csv")
    with pytest.warns(UserWarning, match="copy.csv is a copy of"):
        assert update().n == 3 * rows + 1


@pytest.mark.parametrize("new", [LONG.replace("a,a", "b,a", 1), LONG[:-8], LONG[:5000] + "b" + LONG[5001:] + "c,c\n"])
def test_a_rewritten_input_stops_the_run(write, update, tmp_path, new):
    write(LONG, "logs/1.csv")
    update()
    saved = (tmp_path / "s.tally").read_bytes()
    write(new, "logs/1.csv")
    with pytest.raises(ct.ClasstallyError, match=r"1.csv was rewritten.*delete the state"):
        update()
    assert (tmp_path / "s.tally").read_bytes() == saved


def test_an_overwritten_table_stops_the_run_but_old_logs_may_be_deleted(write, update):
    old = write(LONG, "logs/t/part-0-abc.csv"), write(HEADER + "b,b\n", "logs/1.csv")
    update()
    old[1].unlink()
    write(HEADER + "c,c\n", "logs/2.csv")
    assert update().n == 2002
    old[0].unlink()
    write(LONG.replace("a,a", "b,a", 1), "logs/t/part-0-xyz.csv")
    with pytest.raises(ct.ClasstallyError, match="replaced"):
        update()


@pytest.mark.parametrize(
    "other", [{}, {"by": "z"}, {"by": "x", "where": "x=1"}, {"by": "x", "ignore": "a"}, {"by": "x", "pred": "z"}]
)
def test_other_options_stop_the_run(write, update, other):
    write("true,pred,x,z\na,a,1,b\n", "logs/1.csv")
    update(by="x")
    with pytest.raises(ct.ClasstallyError, match="options that made it"):
        update(**other)


def test_a_state_that_was_only_saved_is_not_updated(write, update, tmp_path):
    ct.score_files(write(LONG, "logs/1.csv")).save(tmp_path / "s.tally")
    with pytest.raises(ct.ClasstallyError, match="doesn't say which rows"):
        update()


def test_two_runs_cannot_both_write(write, update, tmp_path):
    write(LONG, "logs/1.csv")
    with locked(str(tmp_path / "s.tally")), pytest.raises(ct.ClasstallyError, match="Another run is updating"):
        update()
    assert update().n == 2000


@pytest.mark.parametrize(
    ("row", "options"),
    [
        ({"y": 1, "p": 0.75}, {"score": "p"}),
        ({"y": 1, "p": [0.25, 0.5, 0.25]}, {"score": "p"}),
        ({"y": ["a"], "pred": ["a", "b"]}, {"multilabel": True}),
        ({"y": ["B-X"], "pred": ["B-X"]}, {"spans": True}),
        ({"y": 1, "pred": 1, "t": "2026-01-01", "u": 3}, {"time": "t", "every": "1d", "cluster": "u", "weight": "u"}),
        ({"y": 1, "pred": None, "u": 3}, {"unanswered": "miss", "where": "u>2", "by": "u"}),
    ],
)
def test_every_kind_of_state_grows_as_one_run_would_count_it(write, update, row, options):
    log = write("", "logs/1.jsonl")
    with warnings.catch_warnings(action="ignore"):
        for _ in range(3):
            update(**options)
            append(log, json.dumps(row) + "\n")
        assert update(**options).to_dict() == ct.score_files(log, **options).result().to_dict()
