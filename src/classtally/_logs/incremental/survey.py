"""Which files a round looks at: those that are named, and those to which their rows may have gone."""

import os
import stat
import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from glob import has_magic
from typing import Literal, NamedTuple

from classtally._logs.incremental.kept import FileId, KeptFiles, file_id
from classtally._logs.incremental.ledger import Entry, Ledger, Stamp
from classtally._logs.incremental.rotation import live_names, shape, uncompressed
from classtally._logs.sources.find import LogFile, is_marker, local_if_possible
from classtally._support.files import file_system, is_url, naming_file
from classtally._support.urls import as_saved

# named:   the user's paths lead to it.
# rotated: its name is one that a followed log takes when it is rotated.
# guess:   it may be where a counted file has gone, and is read only if its content says so.
# kept:    a watcher has it open, and no path above leads to it.
# deleted: a watcher has it open, and no path at all leads to it.
Kind = Literal["named", "rotated", "guess", "kept", "deleted"]


class Sighting(NamedTuple):
    file: LogFile  # as messages name it
    path: str  # absolute; empty if only a handle leads to it
    log: str  # the path that it had before any rotation
    kind: Kind
    stamp: Stamp
    id: FileId | None  # None behind a URL

    @property
    def folders(self) -> str:
        return repr(sorted(self.file.folders.items())) if "=" in (self.path or self.log) else "[]"

    @property
    def key(self) -> tuple[str, FileId | None]:
        return self.path, self.id

    @property
    def is_live(self) -> bool:
        """Whether it has its log's own name."""
        return self.path == self.log


def absolute(path: str) -> str:
    return as_saved(path) if is_url(path) else os.path.abspath(path)


def stamp_of(status: os.stat_result) -> Stamp:
    return Stamp(status.st_size, status.st_mtime_ns, status.st_ino)


def sight(file: LogFile, path: str, log: str, kind: Kind) -> Sighting | None:
    """None if no ordinary file is there."""
    if is_url(path):
        with naming_file("read", file.path):
            stamp = _remote_stamp(file.path)
        return stamp and Sighting(file._replace(size=stamp.size), path, log, kind, stamp, None)
    try:
        status = os.stat(path)
    except OSError:
        return None
    if not stat.S_ISREG(status.st_mode):
        return None
    return Sighting(file, path, log, kind, stamp_of(status), file_id(status))


def _remote_stamp(url: str) -> Stamp | None:
    system, inner = file_system(url)
    try:
        return Stamp(system.size(inner), 0, zlib.crc32(str(system.ukey(inner)).encode()))
    except FileNotFoundError:
        return None


class Survey:
    def __init__(self, files: Sequence[LogFile], patterns: Sequence[str], ledger: Ledger, kept: KeptFiles) -> None:
        self.named = {absolute(file.path): file for file in files}
        self._ledger = ledger
        self._kept = kept
        self._patterns = [absolute(local_if_possible(pattern)) for pattern in patterns]
        self._links: dict[str, str] = {}  # from where a link leads, to the log that it names
        self._shapes: dict[tuple[str, str], str] = {}  # from a folder and the shape of a name there, to a log
        awaited = [path for path in self._patterns if _is_awaited(path)]
        self.logs = {*map(uncompressed, self.named), *awaited}
        self.logs.update(filter(self._is_covered, {entry.log for entry in ledger.entries} - self.logs))
        self.awaited = set(awaited)
        for entry in ledger.entries:
            entry.log = entry.log or self.log_of(entry.path)
        ledger.group_by_log()

    def _is_covered(self, log: str) -> bool:
        """Whether the user's paths would lead to a log that isn't there at the moment."""
        return any(fnmatchcase(log, pattern) or log.startswith(pattern + os.sep) for pattern in self._patterns)

    def log_of(self, path: str) -> str:
        return self._rotated_from(path) or uncompressed(path)

    def _rotated_from(self, path: str) -> str | None:
        """The followed log that a file was rotated from, within a folder or into one such as old/."""
        folder, _, name = path.rpartition(os.sep)
        for live in live_names(name):
            beside = folder + os.sep + live
            if log := self._followed(beside):
                return log
            above = os.path.join(os.path.dirname(folder), live)
            if (log := self._followed(above)) and not os.path.exists(beside):
                return log
        return None

    def _followed(self, path: str) -> str | None:
        return path if path in self.logs else self._links.get(path)

    def look(self, searched: Collection[str] = (), lost: Collection[Entry] = ()) -> list[Sighting]:
        """Each file once. The folders within those of the `searched` logs are listed too."""
        moved = [entry for entry in self._ledger.entries if self._has_moved(entry)]
        self._learn_shapes(moved)
        folders = _folders_of(self.logs) | {folder for folder, _ in self._shapes}
        beside = self._listed(folders)
        within = list(self._within(searched))

        found = [sight(file, path, self.log_of(path), "named") for path, file in self.named.items()]
        found += map(self._rotated, [*beside, *within])
        found += (_guess(entry.path, entry.log) for entry in moved)
        found += self._guesses(lost, beside, within)
        found += self._kept_files()
        distinct: dict[FileId | str, Sighting] = {}
        for sighting in filter(None, found):
            distinct.setdefault(sighting.id or sighting.path, sighting)
        return list(distinct.values())

    def _has_moved(self, entry: Entry) -> bool:
        return bool(entry.path and entry.inode) and entry.path not in self.named and entry.log in self.logs

    def _learn_shapes(self, moved: Iterable[Entry]) -> None:
        """Where one file of a log went, the next will go too."""
        for entry in moved:
            folder, name = os.path.split(entry.path)
            if shape(name) != shape(os.path.basename(entry.log)) and not is_url(entry.path):
                self._shapes[folder, shape(name)] = entry.log

    def _listed(self, folders: set[str]) -> list[os.DirEntry[str]]:
        """What isn't named in these folders, and in those that the logs among them are links to."""
        listed = [item for folder in sorted(folders) for item in _items_in(folder)]
        for item in listed:
            if item.is_symlink() and item.path in self.logs:
                self._links[os.path.realpath(item.path)] = item.path
        listed += (item for folder in sorted(_folders_of(self._links) - folders) for item in _items_in(folder))
        return [item for item in listed if item.path not in self.named]

    def _within(self, logs: Collection[str]) -> Iterator[os.DirEntry[str]]:
        for folder in sorted(self._homes(logs)):
            for inner in _items_in(folder):
                if inner.is_dir() and "=" not in inner.name:  # a partition holds other rows
                    yield from (item for item in _items_in(inner.path) if item.path not in self.named)

    def _homes(self, logs: Collection[str]) -> set[str]:
        """The folders in which these logs really lie."""
        return _folders_of([*logs, *(target for target, link in self._links.items() if link in logs)])

    def _rotated(self, item: os.DirEntry[str]) -> Sighting | None:
        log = self._rotated_from(item.path)
        if log is None and uncompressed(item.path) in self.named:
            log = uncompressed(item.path)
        if log is None and self._shapes:
            log = self._shapes.get((os.path.dirname(item.path), shape(item.name)))
        return None if log is None else sight(LogFile(item.path, 0), item.path, log, "rotated")

    def _guesses(
        self, lost: Collection[Entry], beside: list[os.DirEntry[str]], within: list[os.DirEntry[str]]
    ) -> Iterator[Sighting | None]:
        """Any file beside a lost one may hold its rows; further off, one with its inode or a name like its log's."""
        if not lost:
            return
        homes = self._homes({entry.log for entry in lost})
        inodes = {entry.inode for entry in lost}
        stems = {os.path.basename(entry.log).partition(".")[0] for entry in lost}
        items = [item for item in beside if os.path.dirname(item.path) in homes]
        items += (item for item in within if item.inode() in inodes or any(stem in item.name for stem in stems))
        since = min(entry.changed for entry in lost)
        for item in items:
            sighting = _guess(item.path, "")
            if sighting and sighting.stamp.changed >= since:
                yield sighting

    def kept_with_inode(self, inode: int) -> Sighting | None:
        """A file that a watcher has open, unless it is deleted: a file with its name and its rows has replaced that."""
        return next((each for each in self._kept_files() if each.stamp.inode == inode and each.kind == "kept"), None)

    def _kept_files(self) -> Iterator[Sighting]:
        for snapshot, log in self._kept:
            status = snapshot.handle.status()
            kind: Kind = "kept" if status.st_nlink else "deleted"
            yield Sighting(LogFile(log, status.st_size), "", log, kind, stamp_of(status), file_id(status))


def _guess(path: str, log: str) -> Sighting | None:
    return None if is_url(path) else sight(LogFile(path, 0), path, log, "guess")


def _is_awaited(pattern: str) -> bool:
    """Whether a pattern is the name of one local file that isn't there yet."""
    return not (is_url(pattern) or has_magic(pattern) or os.path.exists(pattern))


def _folders_of(paths: Iterable[str]) -> set[str]:
    folders = {path.rpartition(os.sep)[0] or os.sep for path in paths}
    return {folder for folder in folders if not is_url(folder)}


def _items_in(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as items:
            return [item for item in items if not is_marker(item.name)]
    except OSError:
        return []
