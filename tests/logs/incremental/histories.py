"""Seeded histories of a log that grows and rotates while it is followed. bench/ runs more of them than the tests do.

Each row's true label is its id, so the counts say of every row how often it was counted.
"""

import gzip
import json
import os
import random
import shutil
import threading
import warnings
from collections import Counter
from contextlib import ExitStack, contextmanager
from unittest import mock

import classtally as ct
from classtally._logs.incremental.following import follow
from classtally._logs.incremental.updating import Updated
from classtally._logs.options import LogOptions
from classtally._logs.sources.handle import Handle

EVENTS = ("append", "cut_a_line", "rename", "copy", "copytruncate", "compress", "delete", "kill")
NAMINGS = ("shifted", "numbered", "dated", "in old/")
FILE_OPERATIONS = [
    *((os, name) for name in ("stat", "scandir", "fsync", "replace")),
    *((Handle, name) for name in ("__init__", "status", "read_into")),
]


class Killed(BaseException):
    """Nothing catches it, so it leaves on the disk what a kill would."""


class Writer:
    """A program that logs, and the rotation around it."""

    def __init__(self, folder, kind, naming, rng):
        self.folder = folder
        self.log = folder / f"app.{kind}"
        self.header = "true,pred\n" if kind == "csv" else ""
        self.naming = naming
        self.rng = rng
        self.rows = 0
        self.rest = ""  # of a line that was cut
        self.first_row = 0  # of the live file
        self.rotated = []
        self.rotations = 0
        self.deleted = []  # the rows of each live file that was deleted
        self.copied = set()  # the first row of each live file that was copied
        self.copies = 0
        (folder / "old").mkdir(parents=True)
        self.log.write_text(self.header)

    def _lines(self, count):
        ids = [f"r{number}" for number in range(self.rows, self.rows + count)]
        self.rows += count
        return "".join(f"{id},x\n" if self.header else json.dumps({"true": id, "pred": "x"}) + "\n" for id in ids)

    def _write(self, text):
        with self.log.open("a") as file:
            file.write(self.rest + text)
        self.rest = ""

    def append(self):
        self._write(self._lines(self.rng.choice([1, 1, 3, 3, 20, 700])))

    def cut_a_line(self):
        line = self._lines(1)
        cut = self.rng.randrange(1, len(line))
        self._write(line[:cut])
        self.rest = line[cut:]

    def finish(self):
        self._write("")

    def _next_name(self):
        self.rotations += 1
        if self.naming == "shifted":
            for place, path in enumerate(self.rotated):
                number = int(path.name.split(".")[2]) + 1
                self.rotated[place] = path.rename(f"{self.log}.{number}{'.gz' if path.suffix == '.gz' else ''}")
        names = {
            "shifted": f"{self.log.name}.1",
            "numbered": f"{self.log.name}.{self.rotations}",
            "dated": f"app.{20260300 + self.rotations}{self.log.suffix}",
            "in old/": f"old/{self.log.name}.{self.rotations}",
        }
        self.rotated.append(self.folder / names[self.naming])
        return self.rotated[-1]

    def _start_anew(self):
        self.log.write_text(self.header)
        self.first_row = self.rows

    def rename(self):
        self.finish()
        self.log.rename(self._next_name())
        self._start_anew()

    def copytruncate(self):
        self.finish()
        shutil.copyfile(self.log, self._next_name())
        self._start_anew()

    def copy(self):
        """Whole or only begun, and under a name that says whose copy it is."""
        data = self.log.read_bytes()
        self.copies += 1
        self.copied.add(self.first_row)
        cut = self.rng.choice([len(data), self.rng.randint(0, len(data))])
        (self.folder / f"{self.log.name}-{20270100 + self.copies}").write_bytes(data[:cut])

    def compress(self):
        """In two events, between which the original lies beside the whole or the start of its compressed copy."""
        for place, path in enumerate(self.rotated):
            if path.suffix != ".gz":
                data = gzip.compress(path.read_bytes(), mtime=0)
                packed = path.with_name(f"{path.name}.gz")
                if packed.exists() or self.naming == "shifted":
                    packed.write_bytes(data)
                    path.unlink()
                    self.rotated[place] = packed
                else:
                    packed.write_bytes(data[: self.rng.choice([len(data), len(data) // 2])])
                return

    def delete(self):
        self.finish()
        self.log.unlink()
        self.deleted.append(range(self.first_row, self.rows))
        self._start_anew()

    def kill(self):
        raise Killed


class Reader:
    """`--update` or `watch`, a round at a time."""

    def __init__(self, path, state, is_watching):
        self.options = {"paths": str(path), "update": state}
        self.state = state
        self.is_watching = is_watching
        self.follower = None
        self.updated = None
        self.warnings = []

    def round(self):
        try:
            self._watch() if self.is_watching else self._update()
        except Killed:
            self.stop()

    def _watch(self):
        if self.follower is None:
            self.updated = Updated(LogOptions(**self.options, skip_bad=True), is_watching=True)
            self.follower = follow(self.updated, self.warnings.append, lambda files: None)
        self.follower.advance()

    def _update(self):
        with warnings.catch_warnings(record=True, action="always") as caught:
            ct.score_files(**self.options)
        self.warnings += [entry.message for entry in caught]

    def stop(self):
        if self.updated is not None:
            self.updated.close()
        self.follower = self.updated = None

    def counts(self):
        result = ct.load(self.state).result()
        return Counter({label: int(rows) for label, rows in zip(result.labels, result.support, strict=True) if rows})


@contextmanager
def before_operation(number, event):
    """Run `event` before that file operation, counted from 0. The list that it yields gets one item if it ran."""
    lock = threading.RLock()
    operations = iter(range(10**9))
    ran = []

    def preceded(operation):
        def call(*arguments, **keywords):
            with lock:
                if not ran and next(operations) == number:
                    ran.append(True)
                    event()
            return operation(*arguments, **keywords)

        return call

    with ExitStack() as stack:
        stack.enter_context(mock.patch.dict(os.environ, CLASSTALLY_NUM_THREADS="1"))  # for one order of operations
        for owner, name in FILE_OPERATIONS:
            stack.enter_context(mock.patch.object(owner, name, preceded(getattr(owner, name))))
        yield ran


class History:
    """The seed chooses the format, the names of rotated files, what is named, and the events."""

    def __init__(self, folder, seed, is_watching):
        self.rng = random.Random(seed)
        self.writer = Writer(folder / "logs", ["csv", "jsonl"][seed // 4 % 2], NAMINGS[seed % 4], self.rng)
        named = self.writer.folder if seed % 3 == 2 else self.writer.log
        self.reader = Reader(named, folder / "s.tally", is_watching)
        self.story = []
        self.is_refused = False
        self.round()

    def happen(self, event):
        """A row is written on either side of the event, so that there is always something to lose."""
        self.story.append(event)
        self.writer.append()
        getattr(self.writer, event)()
        if event != "cut_a_line" and self.rng.random() < 0.6:
            self.writer.append()

    def round(self):
        self.story.append("ROUND")
        try:
            self.reader.round()
        except ct.ClasstallyError as error:
            if not ("was rewritten" in str(error) and self.writer.deleted):
                raise AssertionError(self.story) from error
            self.is_refused = True

    def play(self, steps, events=EVENTS):
        """Events between rounds, and in the middle of them."""
        for _ in range(steps):
            event = self.rng.choice(events)
            if event == "kill" or self.rng.random() < 0.4:
                self.interrupted_round(self.rng.randrange(60), event)
            else:
                self.happen(event)
                if self.rng.random() < 0.4:
                    self.round()

    def interrupted_round(self, operation, event):
        with before_operation(operation, lambda: self.happen(event)) as ran:
            self.round()
        return bool(ran)

    def check(self):
        """Every row counts once. Only a deleted live file may take rows with it, and then that is reported."""
        self.writer.finish()
        self.round()
        self.reader.stop()
        counts = self.reader.counts()
        kinds = {warning.kind for warning in self.reader.warnings}
        story = self.story, list(map(str, self.reader.warnings))
        assert max(counts.values(), default=1) == 1, story
        if self.is_refused:
            return
        missing = {number for number in range(self.writer.rows) if f"r{number}" not in counts}
        assert len(counts) + len(missing) == self.writer.rows, story
        for rows in self.writer.deleted:
            # Nothing can be said of a file that no round saw, or of what a file gained between its copy and its end.
            was_known = any(f"r{number}" in counts for number in rows)
            if was_known and rows.start not in self.writer.copied and missing.intersection(rows):
                assert "lost file" in kinds, story
            missing.difference_update(rows)
        assert not missing, story


def inject_everywhere(folder, seed, is_watching, event, steps):
    """Play a history, and then `event` before each file operation of the next round in turn. Return their number."""
    for operation in range(10**4):
        history = History(folder / str(operation), seed, is_watching)
        history.play(steps, [other for other in EVENTS if other != "delete"])
        history.happen(history.rng.choice(["append", "rename", "copytruncate"]))
        ran = history.interrupted_round(operation, event)
        history.check()
        shutil.rmtree(folder / str(operation))
        if not ran:
            return operation
    raise AssertionError("the round never ends")
