"""The watcher as a command. Each test waits for what the watcher prints, however long that takes."""

import json
import math
import os
import random
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from itertools import islice
from types import SimpleNamespace
from unittest import mock

import pytest

import classtally as ct
from classtally._cli import live
from classtally._cli.live import LiveReport, Notices
from classtally._logs.incremental.new_rows import Part
from classtally._logs.incremental.updating import Updated
from classtally._logs.options import LogOptions
from classtally._support.errors import FileError
from tests.cli.running import call, counts, refusal, report
from tests.support import table

WATCH = [sys.executable, "-m", "classtally", "watch", "--refresh", "20ms"]
MOST_LINES = 2000  # each is a whole round, so a watcher that needs more of them is stuck
HEADER = "id,true,pred\n"


def heed_signals():
    """A test runner in the background ignores them, and its children would too."""
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


@contextmanager
def watching(*arguments, **streams):
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | streams
    with subprocess.Popen([*WATCH, *map(str, arguments)], preexec_fn=heed_signals, **streams) as child:
        try:
            yield child
        finally:
            child.kill()


def until(child, wanted):
    for line in islice(child.stdout, MOST_LINES):
        if wanted(summary := json.loads(line)):
            return summary
    child.kill()
    raise AssertionError(child.stderr.read())


def append(path, text):
    with open(path, "ab") as file:
        file.write(text.encode() if isinstance(text, str) else text)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_it_follows_rotation_skips_broken_rows_and_saves_on_a_signal(tmp_path, number):
    log, state = tmp_path / "app.csv", tmp_path / "s.tally"
    with watching(log, "--update", state, "--require", "accuracy>0.9") as child:
        until(child, lambda line: line["n"] == 0)
        append(log, HEADER + "1,a,a\n2,b")
        until(child, lambda line: line["n"] == 1)
        append(log, b",a\nbroken\n3,\xff,a\n")
        log.rename(tmp_path / "app.csv.1")
        append(log, HEADER + "4,c,c\n")
        until(child, lambda line: line["n"] == 3)
        assert "Another run" in refusal("score", log, "--update", state)
        log.write_text(HEADER + "5,d,d\n")
        until(child, lambda line: line["n"] == 4)
        append(log, "6,e,e\n")
        child.send_signal(number)
        output, messages = child.communicate()
    last = json.loads(output.splitlines()[-1])
    assert (child.returncode, last["n"], last["dropped"]["skipped"]) == (1, 5, 2), messages
    assert counts(last) == table(ct.load(state).result())


def test_a_pipe_is_reported_while_it_is_open():
    with watching("-", "--last", "1000d") as child:
        for rows, text in [(0, "Starting\n"), (1, HEADER + "1,a,a\n2,"), (3, "b,b\n3,b,b\n")]:
            child.stdin.write(text.encode())
            child.stdin.flush()
            until(child, lambda line, rows=rows: line["total_n"] == line["n"] == rows)
        output, _ = child.communicate(b"4,c,c")
    last = json.loads(output.splitlines()[-1])
    assert (child.returncode, last["n"], last["warnings"]) == (0, 4, [])


def test_a_pipe_that_never_brings_a_row_ends_with_a_report():
    with watching("-") as child:
        output, _ = child.communicate(b"x,y\n1,2\n")
    last = json.loads(output.splitlines()[-1])
    assert (child.returncode, last["n"], last["dropped"]["skipped"]) == (0, 0, 2)
    assert "No column fits" in last["warnings"][0]


def test_the_window_lets_go_of_rows_as_time_passes(tmp_path, monkeypatch):
    log = tmp_path / "app.csv"
    log.write_text(HEADER + "1,a,a\n")
    os.utime(log, (1000, 1000))
    updated = Updated(LogOptions(log))
    shown = LiveReport(updated, Notices(), "1m", [])
    clock = SimpleNamespace(time=lambda: 1030)
    monkeypatch.setattr(live, "time", clock)
    shown.add([Part(ct.score_files(log)._state, 1000)])
    assert shown.recent().n == 1
    clock.time = lambda: 1070
    assert shown.recent().n == 0


@pytest.mark.parametrize(
    ("fault", "status"), [(KeyboardInterrupt, 130), (MemoryError, 2), (FileError("The disk is full."), 2)]
)
def test_whatever_ends_it_the_state_is_saved_and_the_reports_are_written(tmp_path, monkeypatch, fault, status):
    (tmp_path / "app.csv").write_text(HEADER + "1,a,a\n")
    update = Updated.update

    def once(*arguments):
        monkeypatch.setattr(Updated, "update", mock.Mock(side_effect=fault))
        return update(*arguments)

    monkeypatch.setattr(Updated, "update", once)
    saved, updated, output = (tmp_path / name for name in ("s.tally", "u.tally", "r.json"))
    options = ["--save", saved, "--update", updated, "--output", output, "--refresh", "1ms"]
    call("watch", tmp_path / "app.csv", *options, status=status)
    assert ct.load(saved).result().n == ct.load(updated).result().n == json.loads(output.read_text())["n"] == 1


def test_its_reports_say_what_it_could_not_read(tmp_path):
    (tmp_path / "a.csv").write_text(HEADER + "1,a,a\n")
    (tmp_path / "b.csv").write_text("x,y\n1,2\n")
    with watching(tmp_path / "*.csv", "--output", tmp_path / "r.json") as child:
        assert "b.csv waits, uncounted" in until(child, lambda line: line["n"] == 1)["warnings"][0]
        child.terminate()
        _, messages = child.communicate()
    assert "b.csv waits, uncounted" in json.loads((tmp_path / "r.json").read_text())["warnings"][0]
    assert messages.count(b"b.csv waits, uncounted") == 1


def test_a_terminal_gets_a_table_and_labels_stay_text(tmp_path):
    (tmp_path / "log.csv").write_text(HEADER + "1,[red]cat\x1b]0;x,cat\n")
    terminal, childs_end = pytest.importorskip("pty").openpty()
    with watching(tmp_path, stdout=childs_end, env=os.environ | {"TERM": "xterm", "COLUMNS": "120"}):
        os.close(childs_end)  # so that reading ends if the child does
        shown = b""
        while b"accuracy" not in shown:
            shown += os.read(terminal, 2**16)
    os.close(terminal)
    assert b"Ctrl-C stops" in shown
    assert b"[red]cat" in shown
    assert b"\x1b]0" not in shown


@pytest.mark.parametrize("kind", ["csv", "jsonl"])
def test_every_row_counts_exactly_once_whenever_the_watcher_dies(tmp_path, kind):
    rng, log, state = random.Random(kind), tmp_path / f"app.{kind}", tmp_path / "s.tally"
    header = HEADER * (kind == "csv")
    written, unwritten, rotations = [], header, 0

    def act():
        nonlocal unwritten, rotations
        for _ in range(rng.choice([1, 5, 400])):
            row = {"id": len(written), "true": rng.choice("abc"), "pred": rng.choice("abc")}
            written.append(("{id},{true},{pred}".format(**row) if header else json.dumps(row)) + "\n")
            unwritten += written[-1]
        rotates = rng.random() < 0.15
        cut = len(unwritten) if rotates else rng.randint(0, len(unwritten))
        append(log, unwritten[:cut])
        unwritten = unwritten[cut:]
        if rotates:
            rotations, unwritten = rotations + 1, header
            if rng.random() < 0.5:
                log.rename(f"{log}.{rotations}")
            else:
                shutil.copyfile(log, f"{log}.{rotations}")
                os.truncate(log, 0)

    with watching(log, "--update", state) as child:  # what is rotated before the first round is no part of the log
        until(child, lambda line: True)
    for _ in range(3):
        with watching(log, "--update", state, "--refresh", "2ms") as child:
            for _ in range(rng.randint(0, 3)):
                act()
            for _ in range(rng.randint(1, 25)):
                until(child, lambda line: True)
                act()
    append(log, unwritten)
    with watching(log, "--update", state) as child:
        until(child, lambda line: True)
        child.terminate()
        last = json.loads(child.communicate()[0].splitlines()[-1])
    (tmp_path / "all").write_text(header + "".join(written))
    assert (counts(last), last["dropped"]["skipped"]) == (counts(report("score", tmp_path / "all")), 0)


SCORED = "true,pred,p,region,at\nham,ham,0.1,eu,2026-01-01\nspam,ham,0.4,eu,2026-01-02\nspam,spam,0.9,us,2026-01-02\n"


def one_round(monkeypatch, tmp_path, *flags, rows=SCORED):
    """Its line of JSON, and what it would serve."""
    client = pytest.importorskip("prometheus_client")
    start = mock.Mock(return_value=(mock.Mock(), None))
    monkeypatch.setattr(client, "start_http_server", start)
    show = LiveReport.show
    monkeypatch.setattr(LiveReport, "show", lambda self: show(self) and False)  # as when nobody reads any more
    (tmp_path / "log.csv").write_text(rows)
    output, _ = call("watch", tmp_path / "log.csv", "--listen", "9464", *flags)
    registry = start.call_args.args[2]
    served = {}
    for sample in (sample for family in registry.collect() for sample in family.samples):
        served.setdefault(sample.name.removeprefix("classtally_"), {})[*sample.labels.values()] = sample.value
    return json.loads(output.splitlines()[-1]), served


def test_each_slice_is_served_and_times_are_summed(monkeypatch, tmp_path):
    _, served = one_round(monkeypatch, tmp_path, "--by", "region", "--time", "at", "--every", "1d")
    assert served["slice_rows_total"] == {("eu",): 2, ("us",): 1}
    assert served["slice_false_negatives_total"] == {("eu", "ham"): 0, ("eu", "spam"): 1, ("us", "spam"): 0}
    assert served["rows_total"] == {(): 3}


def test_max_series_limits_the_slices(monkeypatch, tmp_path):
    _, served = one_round(monkeypatch, tmp_path, "--by", "region", "--max-series", "8")
    assert (served["slice_rows_total"], served["slices_over_limit"]) == ({("eu",): 2}, {(): 1})
    assert "with --listen and --by" in refusal("watch", tmp_path, "--by", "region", "--max-series", "8")
    assert "--max-series is 0" in refusal("watch", tmp_path, "--by", "region", "--listen", "9464", "--max-series", "0")


@pytest.mark.parametrize("window", [(), ("--last", "1000d")], ids=["all rows", "a window"])
def test_the_chosen_metrics_lead_the_report_and_join_the_gauges(monkeypatch, tmp_path, window):
    flags = ["--metric", "recall[*]", "--metric", "accuracy.group_min", "--by", "region", "--exclude", "ham"]
    line, served = one_round(monkeypatch, tmp_path, *flags, *window)
    assert line["leading"] == ["recall[spam]", "accuracy.group_min"]
    usual = {(name,): line["metrics"][name] for name in ("accuracy", "macro_f1", "micro_f1")}
    assert served["metric"] == {("recall", "spam"): 0.5, ("accuracy.group_min",): 0.5} | usual


@pytest.mark.parametrize("window", [(), ("--last", "1000d")], ids=["all rows", "a window"])
@pytest.mark.parametrize("source", [("--score", "p"), ("--pred", "pred")], ids=["scores", "labels"])
def test_of_two_classes_the_positive_one_leads(monkeypatch, tmp_path, source, window):
    line, served = one_round(monkeypatch, tmp_path, *source, "--pos-label", "spam", *window)
    assert line["leading"][:3] == ["binary_f1", "binary_precision", "binary_recall"]
    assert (served["metric"]["binary_precision",], served["metric"]["binary_recall",]) == (1, 0.5)
    assert all(served["metric"][name,] == line["metrics"][name] for name in line["leading"])


def test_a_metric_that_the_rows_rule_out_does_not_end_it(monkeypatch, tmp_path):
    flags = ["--metric", "binary_f1", "--metric", "mcc", "--output", tmp_path / "r.json"]
    line, served = one_round(monkeypatch, tmp_path, *flags, rows=HEADER + "1,0,0\n2,1,1\n3,1,2\n")
    for summary in (line, json.loads((tmp_path / "r.json").read_text())):
        assert summary["leading"] == ["mcc"]
        assert "--metric binary_f1 is left out" in summary["warnings"][0]
    assert math.isnan(served["metric"]["binary_f1",])


def test_the_ranges_of_a_cut_are_served(monkeypatch, tmp_path):
    _, served = one_round(monkeypatch, tmp_path, "--cut", "p=0.5")
    assert sorted(served["slice_rows_total"].values()) == [1, 2]
