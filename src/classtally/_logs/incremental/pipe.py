"""Following standard input. A pipe leaves no record, so whatever comes through it is new."""

import codecs
import os
import queue
import sys
import threading
import time
from collections import Counter
from contextlib import suppress

from classtally._logs.incremental.new_rows import NewRows, Part
from classtally._logs.incremental.updating import Updated
from classtally._logs.pipeline.counting import finished_state
from classtally._logs.pipeline.unseen import Unseen
from classtally._logs.sources.cursor import Cursor
from classtally._logs.sources.find import STDIN, LogFile, Warn
from classtally._state.state import State
from classtally._support.errors import ClasstallyWarning, InputError

_READS = 256  # at most, in one round
_ENOUGH_START_BYTES = 2**12
_MOST_START_BYTES = 2**16
_PATIENCE_BYTES = 2**21  # of lines that can't be read, while a header or a first row may still come
_NOT_TEXT = (b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"PAR1", b"\xff\xff\xff\xff")


class PipeFollower:
    def __init__(self, updated: Updated, warn: Warn) -> None:
        if updated.options.encoding != "utf-8":
            raise _not_text_error()
        self._updated = updated
        self._warn = warn
        self.has_ended = False
        self._is_closed = False
        self._reads = queue.Queue[bytes](_READS)
        self._start = b""  # the first lines, from which each round learns the format and the columns
        self._rest = b""  # what isn't counted yet
        self._line = 1
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self) -> None:
        with suppress(OSError):
            while data := os.read(sys.stdin.fileno(), 2**20):
                self._reads.put(data)
        self._reads.put(b"")
        self._is_closed = True

    def has_more(self) -> bool:
        return self._reads.qsize() > _READS // 4 or self._is_closed

    def advance(self) -> list[Part]:
        reads = [self._reads.get() for _ in range(self._reads.qsize())]
        self._rest += b"".join(reads)
        self.has_ended = b"" in reads
        if self.has_ended:
            self._rest += b"\n"
        if not self._start:
            self._rest = self._rest.lstrip(b"\0").removeprefix(codecs.BOM_UTF8)
        if not reads or b"\n" not in self._rest.lstrip():
            return []
        if not self._start and self._rest.startswith(_NOT_TEXT):
            raise _not_text_error()
        rows = self._updated.new_rows()
        try:
            self._count(rows)
        except InputError as error:
            self._skip(rows, error)
        self._updated.commit(rows.total, self._updated.state.origin.inputs)
        for warning in rows.conclude():
            self._warn(warning)
        return rows.parts

    def _count(self, rows: NewRows) -> None:
        data = self._start + self._rest
        cursor = Cursor(len(self._start), line=self._line)
        rows.add(rows.count([LogFile(STDIN, len(data), data=data, cursor=cursor)]), time.time())
        if len(self._start) < _ENOUGH_START_BYTES:
            stop = data.rfind(b"\n", 0, min(cursor.length, _MOST_START_BYTES)) + 1
            self._start = data[: stop or cursor.length]
        self._rest = data[cursor.length :]
        self._line = cursor.line

    def _skip(self, rows: NewRows, error: InputError) -> None:
        """A pipe can't be read again, so lines that can't be counted are dropped, once it is sure that they can't."""
        if not (self._start or self.has_ended) and len(self._rest) < _PATIENCE_BYTES:
            self._warn(ClasstallyWarning("unread file", f"What is new in standard input waits, uncounted. {error}"))
            return
        dropped, _, self._rest = self._rest.rpartition(b"\n")
        lines = dropped.split(b"\n")
        self._line += len(lines)
        skipped = Unseen(Counter(skipped=sum(1 for line in lines if line.strip())))
        rows.add(finished_state(State(rows.total.settings), skipped, rows.options), time.time())
        self._warn(ClasstallyWarning("skipped rows", f"{error} The watch skips the lines that came with that one."))


def _not_text_error() -> InputError:
    return InputError("watch reads plain UTF-8 from a pipe. Decompress or convert it on the way.")
