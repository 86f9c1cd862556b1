"""One run at a time on a state."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from classtally._support.errors import FileError
from classtally._support.files import naming_file


@contextmanager
def locked(path: str | None) -> Iterator[None]:
    """The system drops the lock when its process ends, however that happens."""
    if path is None:
        yield
        return
    folder, name = os.path.split(os.path.realpath(path))
    lock = os.path.join(folder, f".{name}.lock")
    while True:
        with naming_file("write", path):
            file = open(lock, "ab")  # noqa: SIM115
        with file:
            _take(file, path)
            if _is_at(file, lock):  # or its last holder has just removed it
                try:
                    yield
                finally:
                    os.unlink(lock)
                return


def _take(file: BinaryIO, path: str) -> None:
    import fcntl

    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise FileError(f"Another run is updating {path}. Wait for it to end, or update another state.") from None


def _is_at(file: BinaryIO, path: str) -> bool:
    try:
        return os.path.samestat(os.fstat(file.fileno()), os.stat(path))
    except FileNotFoundError:
        return False
