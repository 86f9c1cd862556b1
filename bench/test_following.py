"""`--update` and `watch`, as processes of their own."""

import json
import os
import subprocess
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import polars as pl
import pytest

from bench.log_files import COMMAND, process
from bench.workloads import string_table

MILLION = 10**6


def test_an_update_with_nothing_new(timed, folder):
    for number in range(10_000):
        (folder / f"{number}.csv").write_text(f"id,true,pred\n{number},a,b\n")
    update = process(*COMMAND, "score", folder / "*.csv", "--update", folder / "s.tally")
    timed("the first `--update` of 10,000 files", update)
    timed("`--update` of 10,000 files with nothing new", update, limit=1, rounds=3)


@contextmanager
def watching(log):
    """The process, and a list of the rows that it had counted at each refresh."""
    line, counted = [*COMMAND, "watch", log, "--update", log.with_suffix(".tally")], []
    with subprocess.Popen(line, stdout=subprocess.PIPE) as child:
        reader = threading.Thread(target=lambda: [counted.append(json.loads(text)["n"]) for text in child.stdout])
        reader.start()
        try:
            yield child, counted
        finally:
            child.terminate()
            reader.join()


def wait_for(rows, child, counted):
    while counted[-1:] != [rows]:
        assert child.poll() is None
        time.sleep(0.01)


def usage(child):
    """Seconds of processor time, and the most memory so far in bytes."""
    ticks = Path(f"/proc/{child.pid}/stat").read_text().split()[13:15]
    peak = Path(f"/proc/{child.pid}/status").read_text().partition("VmHWM:")[2].split()[0]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK"), int(peak) * 1024


@pytest.mark.parametrize("kind", ["csv", "jsonl"])
def test_the_watcher(probe, measure, folder, kind):
    probe(f"watching {kind}", lambda: watch_a_growing_log(measure, folder, kind))


def watch_a_growing_log(measure, folder, kind):
    frame, log = pl.from_arrow(string_table(MILLION, 20)), folder / f"log.{kind}"
    million = (frame.write_csv(include_header=False) if kind == "csv" else frame.write_ndjson()).encode()
    log.write_bytes(b"id,y_true,y_pred\n" * (kind == "csv"))
    with watching(log) as (child, counted), log.open("ab", buffering=0) as file:
        wait_for(0, child, counted)
        start, busy = time.perf_counter(), usage(child)[0]
        for second in range(1, 11):
            file.write(million)
            time.sleep(max(0, start + second - time.perf_counter()))
        wait_for(10 * MILLION, child, counted)
        share = (usage(child)[0] - busy) / 10
        behind = time.perf_counter() - start - 10
        measure(f"watching 1M rows of {kind} a second, lag after 10 s", behind, "s", 1, f"{share:.0%} of a core")
        peaks = []
        for millions in range(20, 101, 10):
            for _ in range(10):
                file.write(million)
            wait_for(millions * MILLION, child, counted)
            peaks.append(usage(child)[1])
        measure(
            "its peak memory at 100M rows over 20M", peaks[-1] / peaks[0], "times", 1.15, f"{peaks[-1] / 1e6:.0f} MB"
        )
        busy = usage(child)[0]
        time.sleep(10)
        measure("its processor time when idle", (usage(child)[0] - busy) * 10, "% of a core", 2)
