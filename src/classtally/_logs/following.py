"""A watcher's inputs: files that grow, rotate, come and go, or a pipe that stays open."""

import os
import queue
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

from classtally._logs.options import listed
from classtally._logs.sources.chunks import Cursor
from classtally._logs.sources.find import STDIN, LogFile, Warn, find_files
from classtally._logs.updating import Updated
from classtally._state.state import State
from classtally._support.errors import ClasstallyWarning, InputError, MissingFileError

_READS = 256  # of a pipe, at most, in one round
_START_BYTES = 2**16


class Follower:
    def __init__(self, updated: Updated, warn: Warn, on_found: Callable[[list[LogFile]], None]) -> None:
        self._updated, self._warn, self._on_found = updated, warn, on_found
        self._patterns, self.has_ended = list(map(os.fspath, listed(updated.options.paths))), False
        if not self._patterns or (STDIN in self._patterns and len(self._patterns) > 1):
            raise InputError("watch needs files, globs or folders, or else - alone for standard input.")
        self._seen: list[str] = []
        self._pipe = queue.Queue[bytes](_READS)
        self._start, self._rest, self._line = b"", b"", 1  # the pipe's first lines, and what isn't whole yet
        if self._patterns == [STDIN]:
            threading.Thread(target=self._read_pipe, daemon=True).start()

    def has_more(self) -> bool:
        return self._updated.has_more or self._pipe.qsize() > _READS // 4 or self._is_closed

    _is_closed = False

    def advance(self) -> Iterator[tuple[State, float]]:
        """One round: the new rows, which are saved by now, and when they were written."""
        if self._patterns == [STDIN]:
            yield from self._from_pipe()
            return
        files: dict[str, LogFile] = {}
        for pattern in self._patterns:
            try:
                files |= {file.path: file for file in find_files(pattern, self._warn)}
            except MissingFileError:
                if not self._seen:
                    self._warn(ClasstallyWarning("waiting", f"No file matches {pattern} yet."))
        if piped := [file.name for file in files.values() if file.size is None and os.path.exists(file.path)]:
            raise InputError(f"{piped[0]} is a pipe. Send it to standard input, and watch -.")
        if list(files) != self._seen:
            self._on_found(list(files.values()))
        self._seen = list(files) or self._seen
        with suppress(MissingFileError):  # rotated meanwhile; nothing was counted, and the next round finds it
            if (new := self._updated.update(list(files.values()), self._warn, lambda _: None)) is not None:
                yield new, self._updated.written

    def _read_pipe(self) -> None:
        with suppress(OSError):
            while data := os.read(sys.stdin.fileno(), 2**20):
                self._pipe.put(data)
        self._pipe.put(b"")
        self._is_closed = True

    def _from_pipe(self) -> Iterator[tuple[State, float]]:
        reads = [self._pipe.get() for _ in range(self._pipe.qsize())]
        self.has_ended = b"" in reads
        self._rest += b"".join(reads) + b"\n" * self.has_ended
        if not reads or b"\n" not in self._rest.lstrip():
            return
        if (
            self._rest.startswith((b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"PAR1", b"\xff\xff\xff\xff"))
            or self._updated.options.encoding != "utf-8"
        ):
            raise InputError("watch reads plain UTF-8 from a pipe. Decompress or convert it on the way.")
        data = self._start + self._rest.removeprefix(b"\xef\xbb\xbf")
        cursor = Cursor(len(self._start), line=self._line)
        new = self._updated.take(LogFile(STDIN, len(data), data=data), cursor, self._warn)
        self._start = (
            self._start
            if len(self._start) > 2**12
            else data[: data.rfind(b"\n", 0, min(cursor.length, _START_BYTES)) + 1 or cursor.length]
        )
        self._rest, self._line = data[cursor.length :], cursor.line
        yield new, time.time()
