"""The handles that a watcher keeps from round to round, by which it reads a log to its end wherever it goes."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from classtally._logs.sources.handle import Snapshot

FileId = tuple[int, int]  # device and inode

MOST_KEPT = 0 if os.name == "nt" else 64  # on Windows, an open file can't be renamed by its writer


def file_id(status: os.stat_result) -> FileId:
    return status.st_dev, status.st_ino


class KeptFile(NamedTuple):
    snapshot: Snapshot  # when it was last read
    log: str


class KeptFiles:
    """Beyond its room, the file that has been quiet for longest is closed."""

    def __init__(self, room: int) -> None:
        self.room = room
        self._files: dict[FileId, KeptFile] = {}

    def __len__(self) -> int:
        return len(self._files)

    def __iter__(self) -> Iterator[KeptFile]:
        return iter(list(self._files.values()))

    def get(self, file: FileId | None) -> KeptFile | None:
        return None if file is None else self._files.get(file)

    def keep(self, snapshot: Snapshot, log: str) -> None:
        snapshot.handle.__enter__()
        self.drop(file_id(snapshot.status))
        self._files[file_id(snapshot.status)] = KeptFile(snapshot, log)
        if len(self._files) > self.room:
            self.drop(min(self._files, key=lambda file: self._files[file].snapshot.status.st_mtime_ns))

    def drop(self, file: FileId | None) -> None:
        if file in self._files:
            self._files.pop(file).snapshot.handle.__exit__()

    def close(self) -> None:
        for file in list(self._files):
            self.drop(file)
