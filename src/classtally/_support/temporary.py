"""The temporary files of saves. Each is locked while it is written, so one that isn't has lost its writer."""

import os
import platform
import sys
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

# Locks may not reach across a shared disk, so another machine's files are judged by their age.
_OWN_PREFIX = f".classtally-{zlib.crc32(platform.node().encode(errors='replace')):08x}"
_ABANDONED_SECONDS = 24 * 3600
_SLOW_SECONDS = 0.005

_next_search: dict[Path, float] = {}  # for the folders that are slow to list


@contextmanager
def temporary_beside(target: Path) -> Iterator[Path]:
    """An empty file, which is removed at the end unless it has been renamed."""
    while True:
        path = target.with_name(f"{_OWN_PREFIX}{os.urandom(8).hex()}.tmp")
        try:
            with path.open("xb") as holder:
                if not _lock(holder.fileno(), wait=True):
                    holder.close()  # Windows renames no open file
                if path.exists():  # or another save took it for abandoned before it was locked
                    yield path
                    return
        finally:
            path.unlink(missing_ok=True)


def remove_abandoned(folder: Path) -> None:
    """Remove what killed saves have left. A large folder is searched seldom, or filling it would be quadratic."""
    start = time.monotonic()
    if start < _next_search.get(folder, start):
        return
    with suppress(OSError):
        for name in os.listdir(folder):
            if name.startswith(".classtally-") and name.endswith(".tmp"):
                _remove_if_abandoned(folder / name)
    seconds = time.monotonic() - start
    if seconds > _SLOW_SECONDS:
        _next_search[folder] = start + 50 * seconds


def _remove_if_abandoned(path: Path) -> None:
    with suppress(OSError), path.open("r+b") as file:
        is_old = time.time() - path.stat().st_mtime > _ABANDONED_SECONDS
        if is_old or (path.name.startswith(_OWN_PREFIX) and _lock(file.fileno(), wait=False)):
            if sys.platform == "win32":
                file.close()
            path.unlink()


def _lock(descriptor: int, *, wait: bool) -> bool:
    """False if another holds the lock, or the system has none. It ends with its process, however that ends."""
    try:
        import fcntl

        fcntl.flock(descriptor, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (ImportError, OSError):
        return False
    return True
