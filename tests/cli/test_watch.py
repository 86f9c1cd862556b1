"""The watcher, as a process of its own. Set WATCH_KILLS for a longer run of the test that kills it."""

import json
import os
import random
import select
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

import classtally as ct
from tests.cli.running import counts, refusal, report
from tests.cli.test_command import heed_ctrl_c
from tests.support import table

WATCH = [sys.executable, "-m", "classtally", "watch", "--refresh", "20ms"]
HEADER = "id,true,pred\n"


@contextmanager
def watching(*arguments, **streams):
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | streams
    with subprocess.Popen([*WATCH, *map(str, arguments)], preexec_fn=heed_ctrl_c, **streams) as child:
        try:
            yield child
        finally:
            child.kill()


def until(child, wanted):
    deadline = time.monotonic() + 60
    for line in child.stdout:
        if wanted(summary := json.loads(line)):
            return summary
        assert time.monotonic() < deadline, summary
    raise AssertionError(child.stderr.read())


def append(path, text):
    with open(path, "ab") as file:
        file.write(text.encode() if isinstance(text, str) else text)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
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
        output, messages = child.communicate(timeout=60)
    last = json.loads(output.splitlines()[-1])
    assert (child.returncode, last["n"], last["dropped"]["skipped"]) == (1, 5, 2), messages
    assert counts(last) == table(ct.load(state).result())


def test_a_pipe_is_reported_while_it_is_open():
    with watching("-", "--last", "1s") as child:
        for rows, text in [(1, HEADER + "1,a,a\n2,"), (3, "b,b\n3,b,b\n")]:
            child.stdin.write(text.encode())
            child.stdin.flush()
            until(child, lambda line, rows=rows: line["total_n"] == rows and line["n"])
        until(child, lambda line: line["n"] == 0)
        output, _ = child.communicate(b"4,c,c", timeout=60)
    last = json.loads(output.splitlines()[-1])
    assert (child.returncode, last["n"], last["total_n"]) == (0, 1, 4)


def test_a_terminal_gets_a_table_and_labels_stay_text(tmp_path):
    (tmp_path / "log.csv").write_text(HEADER + "1,[red]cat\x1b]0;x,cat\n")
    terminal, childs_end = pytest.importorskip("pty").openpty()
    with watching(tmp_path, stdout=childs_end, env=os.environ | {"TERM": "xterm", "COLUMNS": "120"}):
        shown, deadline = b"", time.monotonic() + 60
        while b"accuracy" not in shown and time.monotonic() < deadline:
            shown += os.read(terminal, 2**16) if select.select([terminal], [], [], 0.05)[0] else b""
    os.close(terminal)
    os.close(childs_end)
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

    for _ in range(int(os.environ.get("WATCH_KILLS", 6)) // 2):
        with watching(log, "--update", state, "--refresh", "2ms") as child:
            for _ in range(rng.randint(0, 3)):
                act()
            until(child, lambda line: True)
            for _ in range(rng.randint(1, 25)):
                act()
                time.sleep(rng.random() / 100)
                if select.select([child.stdout], [], [], 0)[0]:
                    assert os.read(child.stdout.fileno(), 2**20), child.stderr.read()
    append(log, unwritten)
    with watching(log, "--update", state) as child:
        until(child, lambda line: True)
        child.terminate()
        last = json.loads(child.communicate(timeout=60)[0].splitlines()[-1])
    (tmp_path / "all").write_text(header + "".join(written))
    assert (counts(last), last["dropped"]["skipped"]) == (counts(report("score", tmp_path / "all")), 0)
