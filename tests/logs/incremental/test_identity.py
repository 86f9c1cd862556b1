"""How a file is known again: copies, rotations, and histories that can't be told apart."""

import gzip
import json
import os
import shutil
import warnings
from pathlib import Path

import pytest

import classtally as ct
from classtally._logs.incremental import batch
from tests.logs.incremental.histories import Reader

HEADER = "id,true,pred\n"
OLD_UPDATES = Path(__file__).parents[2] / "fixtures/v2_update"


def rows(start, stop):
    return "".join(f"{number * 7919 % 10007},{'abc'[number % 3]},a\n" for number in range(start, stop))


def append(path, text):
    with open(path, "a") as file:
        file.write(text)


class Run(Reader):
    def __call__(self):
        """The rows counted so far, and the kinds of this round's warnings."""
        self.warnings.clear()
        self.round()
        return ct.load(self.state).result().n, {warning.kind for warning in self.warnings}


@pytest.fixture(params=[False, True], ids=["update", "watch"])
def following(request, tmp_path):
    runs = []

    def following(path="logs"):
        runs.append(Run(tmp_path / path, tmp_path / "s.tally", request.param))
        return runs[-1]

    yield following
    for run in runs:
        run.stop()


@pytest.fixture(params=[10, 20_000], ids=["short", "long"])
def size(request):
    return request.param


def test_a_copy_is_remembered_as_a_copy(write, following, size):
    log, run = write(HEADER + rows(0, size), "logs/a.csv"), following()
    assert run() == (size, set())
    shutil.copy(log, log.with_name("b.csv"))
    assert run() == (size, {"copy"})
    append(log, rows(size, size + 5))
    assert [run(), run()] == [(size + 5, set())] * 2
    log.unlink()
    log.with_name("b.csv").rename(log.with_name("c.csv"))
    assert run()[0] == size + 5


@pytest.mark.parametrize("original_grows", [False, True])
def test_a_copy_that_grows_has_only_its_own_rows_counted(write, following, size, original_grows):
    log, run = write(HEADER + rows(0, size), "logs/a.csv"), following()
    run()
    copy = shutil.copy(log, log.with_name("b.csv"))
    run()
    append(log, "1,d,d\n" * original_grows)
    append(copy, "2,e,e\n3,e,e\n")
    assert run() == (size + 2 + original_grows, {"grown copy"})
    append(log, "4,f,f\n")
    assert run()[0] == size + 3 + original_grows


@pytest.mark.parametrize("original", ["stays", "goes first", "goes last"])
@pytest.mark.parametrize("pack", [bytes, lambda data: gzip.compress(data, mtime=0)], ids=["plain", "gzip"])
def test_a_slow_copy_counts_once(write, following, size, original, pack):
    data = pack((HEADER + rows(0, size)).encode())
    log, run = write(data, "logs/a.csv"), following()
    run()
    for part in range(6):
        write(data[: len(data) * part // 5], "logs/b.csv")
        if (original, part) in [("goes first", 0), ("goes last", 5)]:
            log.unlink()
        assert run()[0] == size
    assert run()[0] == size


@pytest.mark.parametrize("named", ["logs", "logs/app.csv"])
@pytest.mark.parametrize("is_seen", [False, True])
def test_a_rotated_log_beside_its_compressed_copy_counts_once(write, following, size, named, is_seen):
    log, run = write(HEADER + rows(0, 1) * is_seen, "logs/app.csv"), following(named)
    run()
    append(log, rows(1, size))
    rotated = log.rename(log.with_name("app.20260301.csv"))
    write(HEADER, "logs/app.csv")
    packed = gzip.compress(rotated.read_bytes())
    for stop in (len(packed) // 2, len(packed)):
        write(packed[:stop], "logs/app.20260301.csv.gz")
        assert run() == (size - 1 + is_seen, set())
    rotated.unlink()
    assert run() == (size - 1 + is_seen, set())


@pytest.mark.parametrize("name", ["a.csv", "b.csv"])
def test_a_new_file_that_begins_like_a_deleted_one_is_counted_or_reported(write, following, name):
    log, run = write("label,pred\na,a\n", "logs/a.csv"), following()
    write("label,pred\nc,c\n", "logs/other.csv")
    run()
    log.unlink()
    run()
    write("label,pred\na,a\nb,b\n", f"logs/{name}")
    assert run() in [(4, set()), (3, {"moved file"})]


def test_a_log_that_starts_anew_with_the_same_lines_counts_them_again(write, following):
    log, run = write("label,pred\na,a\n", "logs/app.csv"), following("logs/app.csv")
    for number in range(1, 4):
        assert run() == (number, set())
        log.rename(f"{log}.{number}")
        write("label,pred\na,a\n", "logs/app.csv")


def test_the_start_of_another_file_counts_once_it_goes_on_differently(write, following):
    write("label,pred\na,a\nb,b\n", "logs/1.csv")
    run = following()
    run()
    log = write("label,pred\na,a\n", "logs/2.csv")
    assert run() == (2, {"partial copy"})
    append(log, "c,c\n")
    assert run() == (4, set())


def test_equal_files_that_arrive_together_count_as_they_do_without_a_state(write, following, monkeypatch):
    monkeypatch.setattr(batch, "_MOST_FILES", 2)
    for number in range(9):
        write(HEADER + rows(0, 3), f"logs/{number}.csv")
    assert following()() == (27, {"files alike"})


def test_a_column_need_not_be_in_the_first_files(write, tmp_path, monkeypatch):
    monkeypatch.setattr(batch, "_MOST_FILES", 2)
    for number in range(5):
        write(f"id,true,pred{',region' * (number == 4)}\n{number},a,a{',eu' * (number == 4)}\n", f"logs/{number}.csv")
    with pytest.warns(UserWarning, match="has no column 'region'"):
        result = ct.score_files(tmp_path / "logs", by="region", update=tmp_path / "s.tally").result()
    assert {key: part.n for key, part in result.groups.items()} == {None: 4, "eu": 1}


@pytest.mark.parametrize(
    "name", ["app.log.1", "app.20260301.log", "app-2026-03-01T10-00-00.log", "old/app.log.1", "app.log.old", "saved"]
)
@pytest.mark.parametrize("is_restarted", [False, True])
def test_rows_written_just_before_a_rename_are_counted(write, following, size, name, is_restarted):
    log, run = write(HEADER + rows(0, size), "logs/app.log"), following("logs/app.log")
    (log.parent / "old").mkdir()
    run()
    if is_restarted:
        run.stop()
    append(log, "1,d,d\n2,d,d\n")
    rotated = log.rename(log.parent / name)
    write(HEADER + "3,e,e\n", "logs/app.log")
    assert run()[0] == size + 3
    append(rotated, "4,f,f\n")  # by a writer that hasn't reopened its log yet
    assert run() == (size + 4, set())


@pytest.mark.parametrize("rotation", ["renamed", "truncated", "linked anew"])
def test_a_link_is_followed_through_its_rotation(write, following, tmp_path, size, rotation):
    log, link, run = write(HEADER + rows(0, size), "real/0.log"), tmp_path / "app.log", following("app.log")
    link.symlink_to(log)
    run()
    append(log, "1,d,d\n2,d,d\n")
    if rotation == "linked anew":
        link.unlink()
        link.symlink_to(write(HEADER + "3,e,e\n", "real/1.log"))
    else:
        (os.rename if rotation == "renamed" else shutil.copy)(log, f"{log}.1")
        log.write_text(HEADER + "3,e,e\n")
    assert run()[0] == size + 3


@pytest.mark.parametrize("fate", ["moved away", "deleted"])
def test_a_watcher_reads_a_log_to_its_end_through_the_handle_that_it_kept(write, tmp_path, fate):
    log = write(HEADER + rows(0, 3), "a/b/app.csv")
    run = Run(log, tmp_path / "s.tally", is_watching=True)
    run()
    run.stop()
    run()
    append(log, rows(3, 5))
    log.unlink() if fate == "deleted" else log.rename(tmp_path / "elsewhere")
    write(HEADER + "1,e,e\n", "a/b/app.csv")
    assert [run(), run()] == [(6, set())] * 2
    run.stop()


def test_a_watcher_reports_a_log_that_was_truncated_with_no_copy(write, tmp_path):
    log = write(HEADER + rows(0, 3))
    run = Run(log, tmp_path / "s.tally", is_watching=True)
    run()
    write(HEADER + "1,e,e\n")
    assert run() == (4, {"lost file"})
    run.stop()


def test_a_watcher_does_not_count_a_rewritten_log_again(write, tmp_path):
    log = write(HEADER + rows(0, 2000))
    run = Run(log, tmp_path / "s.tally", is_watching=True)
    run()
    for stop in (0, 500, 2010):  # as a job that writes all its rows each time
        write(HEADER + rows(0, stop))
        assert run()[0] == max(2000, stop)
    write(HEADER + rows(0, 1000) + rows(1001, 2020))
    assert run() == (2010, {"edited file"})
    append(log, "1,e,e\n")
    assert run() == (2011, set())
    run.stop()


def test_what_was_rotated_before_the_first_run_never_counts(write, following, tmp_path):
    old, log = write(HEADER + rows(0, 5), "logs/app.csv.1"), write(HEADER + rows(5, 7), "logs/app.csv")
    run = following("logs/app.csv")
    assert run() == (2, set())
    write(gzip.compress(old.read_bytes()), "logs/app.csv.2.gz")
    log.rename(old)
    write(HEADER + rows(7, 8), "logs/app.csv")
    assert run() == (3, set())
    run.stop()
    assert ct.score_files(tmp_path / "logs/app.csv.2.gz", update=run.state).result().n == 8


def test_a_neighbour_of_a_log_that_never_rotated_is_not_taken_for_its_rotation(write, following):
    write(HEADER + rows(0, 2), "logs/preds.csv")
    run = following("logs/preds.csv")
    run()
    write(HEADER + rows(2, 9), "logs/preds.1.csv")
    assert [run(), run()] == [(2, {"earlier file"}), (2, set())]


@pytest.mark.parametrize("is_touched", [False, True])
def test_a_state_of_version_0_2_carries_on(following, tmp_path, is_touched):
    """It has counted 1,507 rows: a rotated log, a compressed file and a Parquet file, beside a copy."""
    shutil.copytree(OLD_UPDATES / "logs", tmp_path / "logs")
    shutil.copy(OLD_UPDATES / "counted.tally", tmp_path / "s.tally")
    run = following()
    if is_touched:
        append(tmp_path / "logs/app.csv", "1,e,e\n")
    assert run()[0] == 1507 + is_touched
    append(tmp_path / "logs/app.csv", "2,e,e\n")
    (tmp_path / "logs/app.csv").rename(tmp_path / "logs/app.csv.2")
    (tmp_path / "logs/app.csv").write_text(HEADER + "3,e,e\n")
    assert run() == (1509 + is_touched, set())


def test_json_lines_that_start_with_other_events_are_read_as_the_log_was_before(write, tmp_path):
    log = write(json.dumps({"event": "answer", "label": "a", "pred": "a"}) + "\n", "app.jsonl")
    options = {"where": "event=answer", "update": tmp_path / "s.tally"}
    ct.score_files(log, **options)
    log.rename(f"{log}.1")
    write('{"event": "start"}\n', "app.jsonl")
    with warnings.catch_warnings(action="error"):
        assert ct.score_files(log, **options).result().to_dict()["dropped"]["filtered"] == 1
