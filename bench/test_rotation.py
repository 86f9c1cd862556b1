"""Whether a followed log counts once: many seeded histories, and a live watcher under load."""

import json
import random
import subprocess
import sys
import time
from contextlib import ExitStack

import pytest

from bench.log_files import COMMAND
from tests.logs.incremental.histories import EVENTS, NAMINGS, History, Reader, Writer, inject_everywhere

SEEDS = range(100, 340)
ROTATIONS = 500
KILLS = 100
MODES = pytest.mark.parametrize("is_watching", [False, True], ids=["update", "watch"])


@MODES
def test_seeded_histories(probe, folder, is_watching):
    def play_all():
        for seed in SEEDS:
            history = History(folder / str(seed), seed, is_watching)
            history.play(20, EVENTS if seed % 5 == 0 else [event for event in EVENTS if event != "delete"])
            history.check()

    probe(f"{len(SEEDS)} histories of 20 events, {'watched' if is_watching else 'updated'}", play_all)


@MODES
def test_each_event_before_each_file_operation(probe, folder, is_watching):
    def inject_all():
        for seed in SEEDS[:6]:
            for event in EVENTS:
                inject_everywhere(folder, seed, is_watching, event, steps=2)

    probe(f"each event before each file operation, {'watched' if is_watching else 'updated'}", inject_all)


class MixedWriter(Writer):
    """Its rotations take turns among the names, and its batches are small enough for a class a row."""

    def append(self):
        self._write(self._lines(self.rng.choice([1, 3, 20])))

    def rotate(self):
        self.naming = self.rng.choice([naming for naming in NAMINGS if naming != "shifted"])
        self.rng.choice([self.rename, self.copytruncate])()
        if self.rng.random() < 0.5:
            self.compress()


@pytest.mark.parametrize("kind", ["csv", "jsonl"])
def test_a_live_watcher_under_load(probe, measure, folder, kind):
    writer = MixedWriter(folder / "logs", kind, "numbered", random.Random(kind))
    state = folder / "s.tally"
    probe(f"watching {kind} through {ROTATIONS} rotations and {KILLS} kills", lambda: watch_under_load(writer, state))
    counts = Reader(writer.log, state, is_watching=True).counts()
    wrong = sum(counts[f"r{number}"] != 1 for number in range(writer.rows))
    measure(f"its rows of {kind} that aren't counted once", wrong, "rows", 0, f"of {writer.rows:,}")
    assert not wrong


def watch_under_load(writer, state):
    line = [*COMMAND, "watch", writer.log, "--update", state, "--refresh", "20ms"]
    with ExitStack() as stack:
        for _ in range(2):
            busy = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
            stack.callback(busy.kill)
        for _ in range(KILLS):
            with (writer.folder.parent / "lines").open("w+b") as lines, subprocess.Popen(line, stdout=lines) as child:
                while not lines.tell():
                    assert child.poll() is None
                    time.sleep(0.01)
                write_and_rotate(writer, ROTATIONS // KILLS - 1)
                assert child.poll() is None
                child.kill()
            write_and_rotate(writer, 1)  # while nothing watches
        writer.finish()
        with subprocess.Popen(line, stdout=subprocess.PIPE) as child:
            json.loads(child.stdout.readline())
            child.terminate()
            child.communicate()


def write_and_rotate(writer, rotations):
    for _ in range(rotations):
        for _ in range(writer.rng.randint(1, 4)):
            writer.rng.choice([writer.append, writer.cut_a_line])()
            time.sleep(writer.rng.random() / 50)
        writer.rotate()
