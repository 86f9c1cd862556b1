"""A local file held open, so that it stays the same file whatever happens to its name."""

import io
import os
import threading
from contextlib import suppress
from typing import Any, Self

_EDGE_BYTES = 4096
_LONG_BYTES = 2**20


class Handle:
    """It stays open while anything is inside a `with` on it. Any thread may read."""

    def __init__(self, path: str) -> None:
        self._file = io.FileIO(path)
        self._lock = threading.Lock()
        self._users = 0

    def __enter__(self) -> Self:
        self._users += 1
        return self

    def __exit__(self, *_: object) -> None:
        self._users -= 1
        if not self._users:
            with self._lock:
                self._file.close()

    def status(self) -> os.stat_result:
        return os.fstat(self._file.fileno())

    def read_into(self, view: memoryview, position: int) -> int:
        with self._lock:
            self._file.seek(position)
            return self._file.readinto(view) or 0

    def read(self, position: int, size: int) -> bytes:
        view = memoryview(bytearray(size))
        return bytes(view[: self.read_into(view, position)])

    def first_data(self) -> int:
        """Where a hole at the start ends. A writer leaves one if it keeps its position when its log is truncated."""
        with self._lock, suppress(OSError, AttributeError):  # not every system can tell
            return self._file.seek(0, os.SEEK_DATA)
        return 0


class Snapshot:
    """The bytes that an open file had at one moment. What is appended later is not part of it."""

    def __init__(self, handle: Handle) -> None:
        self.handle = handle
        self.status = handle.status()
        self.stop = self.status.st_size
        self.start = min(handle.first_data(), self.stop) if self.stop > _LONG_BYTES else 0
        self._edges = self._read_edges()

    def is_intact(self) -> bool:
        """False once the file has been truncated or overwritten, even if it has grown as long again."""
        first, last = self._edges
        is_whole = len(first) == len(last) == min(_EDGE_BYTES, self.stop - self.start)
        return is_whole and self._read_edges() == self._edges

    def _read_edges(self) -> tuple[bytes, bytes]:
        size = min(_EDGE_BYTES, self.stop - self.start)
        first = self.handle.read(self.start, size)
        if self.start + size == self.stop:
            return first, first
        return first, self.handle.read(self.stop - size, size)


class SnapshotReader(io.RawIOBase):
    """A snapshot as a file, with a position of its own."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._handle = snapshot.handle
        self._start = snapshot.start
        self._size = snapshot.stop - snapshot.start
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}
        self._position = origins[whence] + offset
        return self._position

    def readinto(self, buffer: Any) -> int:
        left = self._size - self._position
        if left <= 0:
            return 0
        size = self._handle.read_into(memoryview(buffer).cast("B")[:left], self._start + self._position)
        self._position += size
        return size

    readinto1 = readinto
