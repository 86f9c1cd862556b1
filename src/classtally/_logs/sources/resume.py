"""Which part of each file a state has counted already. A file is known by its content, wherever it has moved."""

import os
import re
import time
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

from classtally._logs.sources.chunks import HEAD_BYTES, Cursor
from classtally._logs.sources.find import LogFile, log_file
from classtally._logs.sources.open import Stream, as_utf8, opened
from classtally._logs.sources.tables import Tables
from classtally._support.errors import ClasstallyWarning, InputError, MissingFileError
from classtally._support.files import file_system, is_url, open_file

Stamp = tuple[int, int, int]  # size, time of the last change, and inode

_ROTATED = re.compile(r"(.+?)[.-]\d[\d._T-]*(\.gz|\.zstd?)?")


class Progress(NamedTuple):
    """How far one input was read. Text is measured after decompressing and decoding. docs/format.md lists these."""

    length: int
    crc: int
    head: int  # the CRC of the first `HEAD_BYTES`
    tail_size: int
    tail: int
    line: int
    folders: str  # the same bytes in another partition are other rows
    is_waiting: bool  # a last line has no end yet
    path: str
    size: int
    changed: int
    inode: int

    @property
    def stamp(self) -> Stamp:
        return self.size, self.changed, self.inode


class Plan:
    """Matches files with what was read before. `todo` are those to read, each from its cursor."""

    def __init__(
        self,
        files: Sequence[LogFile],
        known: Sequence[Progress],
        encoding: str,
        warn: Callable[[ClasstallyWarning], None],
        trusted: set[int] | None,
    ) -> None:
        """A watcher passes `trusted`, the inodes that it has checked. To it, a file that starts anew was rotated."""
        self._encoding, self._trusted, self.known = encoding, trusted, list(known)
        self.todo: dict[str, tuple[LogFile, Cursor, int | None]] = {}
        self._claimed: dict[int, str] = {}
        self.waiting: list[str] = []
        named = {_absolute(file.path): file for file in files}
        rotated = self._rotated(named)
        self._files, self._stamps = rotated | named, dict[str, Stamp]()
        for path in self._files:
            with suppress(FileNotFoundError):
                self._stamps[path] = _stamp(path)
        by_stamp = {(entry.stamp, entry.folders): place for place, entry in enumerate(known)}
        changed = [
            path
            for path in self._stamps
            if not self._claim(by_stamp.get((self._stamps[path], self._folders(path))), path)
        ]
        if changed:
            self._match(changed, set(rotated) - set(named), warn)
        self._refuse_if_replaced()

    def _folders(self, path: str) -> str:
        return repr(sorted(self._files[path].folders.items())) if "=" in path else "[]"

    def _rotated(self, named: dict[str, LogFile]) -> dict[str, LogFile]:
        """Files such as log.csv.1, which may hold lines that were written to an input just before it was rotated."""
        self._since: dict[str, int] = {}  # for each input, when it was first seen to change
        for entry in self.known:
            base = entry.path if entry.path in named or not (match := _ROTATED.fullmatch(entry.path)) else match[1]
            self._since[base] = min(entry.changed, self._since.get(base, entry.changed))
        found = {}
        for folder in {os.path.dirname(path) for path in self._since if path and not is_url(path)}:
            with suppress(OSError):
                for path in (os.path.join(folder, name) for name in os.listdir(folder)):
                    match = _ROTATED.fullmatch(path)
                    if match and match[1] in self._since and (match[1] in named or self._trusted is not None):
                        found[path] = log_file(path)
        return {path: file for path, file in found.items() if file.size is not None}

    def _claim(self, place: int | None, path: str) -> bool:
        if place is None or place in self._claimed:
            return False
        self._claimed[place] = path
        if self.known[place].path != path:
            self.known[place] = self.known[place]._replace(path=path)
        self.waiting += [self._files[path].name] * self.known[place].is_waiting
        return True

    def _match(self, changed: list[str], unnamed: set[str], warn: Callable[[ClasstallyWarning], None]) -> None:
        self._long = defaultdict[int, list[int]](list)  # the entries by their heads
        self._short = defaultdict[int, dict[int, list[int]]](lambda: defaultdict(list))  # by length and checksum
        for place, entry in enumerate(self.known):
            (self._long[entry.head] if entry.length >= HEAD_BYTES else self._short[entry.length][entry.crc]).append(
                place
            )
        fits = {path: found for path in changed if (found := self._fitting(path)) is not None}
        for is_same_inode in (True, False):  # of files that begin alike, the one that was read keeps its place
            for path in [path for path in fits if path not in self.todo]:
                for place in fits[path][0]:
                    entry = self.known[place]
                    if place in self._claimed or is_same_inode != (entry.inode == self._stamps[path][2]):
                        continue
                    if not self._is_elsewhere(entry, path) and (is_same_inode or not self._is_being_copied(path)):
                        self._claimed[place] = path
                        self.todo[path] = self._files[path], Cursor(*entry[:6]), place
                        break
        by_path = {entry.path: place for place, entry in enumerate(self.known) if place not in self._claimed}
        for path, (places, head, ends_at) in fits.items():
            base = match[1] if (match := _ROTATED.fullmatch(path)) else None
            if path in self.todo or self._is_being_copied(path):
                continue
            if path in unnamed and self._stamps[path][1] < self._since[str(base)]:
                continue  # rotated before this state began
            if places and self.known[places[0]].length == ends_at:
                text = f"{self._files[path].name} is a copy of {self.known[places[0]].path}, and is not counted again."
                warn(ClasstallyWarning("copy", text))
                continue
            if path in by_path and base not in self._since:
                self._refuse_if_rewritten(self.known[by_path[path]], head, path)
            self.todo[path] = self._files[path], Cursor(), None

    def _is_elsewhere(self, entry: Progress, path: str) -> bool:
        """Whether the file that was read still lies where it was, untouched, though this run doesn't name it."""
        with suppress(OSError):
            return entry.path not in (path, "") and _stamp(entry.path) == entry.stamp
        return False

    def _refuse_if_rewritten(self, entry: Progress, head: int, path: str) -> None:
        if self._trusted is None or (
            entry.length >= HEAD_BYTES and entry.head == head and self._stamps[path][0] >= entry.size
        ):
            raise InputError(
                f"{self._files[path].name} was rewritten since the state counted it. If its rows were corrected, "
                "delete the state and count everything again. If they are new rows, give the file a new name."
            )

    def _refuse_if_replaced(self) -> None:
        """A table's rows move to files of new names when it is overwritten or compacted."""
        gone = [entry.path for place, entry in enumerate(self.known) if place not in self._claimed]
        renewed = {
            os.path.dirname(path) for path, (_, _, place) in self.todo.items() if place is None and _is_part(path)
        }
        renewed -= {os.path.dirname(path) for path in self._claimed.values()} if renewed else set()
        overwritten = (
            path for path in gone if os.path.dirname(path) in renewed and _is_part(path) and not _exists(path)
        )
        if path := Tables().replaced(gone) or next(overwritten, None):
            raise InputError(
                f"The state has counted {path}, which its table has replaced since. Delete the state and count "
                "everything again."
            )

    @contextmanager
    def _content(self, path: str) -> Iterator[tuple[Stream, str]]:
        with opened(self._files[path], lambda _: None) as source:
            yield as_utf8(source.stream, self._encoding) if source.format == "text" else source.stream, source.format

    def _fitting(self, path: str) -> tuple[list[int], int, int | None] | None:
        """The entries that a file begins with, the longest first; its head; and its length if it ends with that one.

        None for a file that has nothing to count yet.
        """
        with suppress(MissingFileError), self._content(path) as (stream, kind):
            start, folders, places, crc, position = stream.peek(HEAD_BYTES), self._folders(path), list[int](), 0, 0
            if not _has_rows(stream, kind, path):
                self.waiting += [self._files[path].name] * bool(start.strip())
                return None
            for length in sorted(length for length in self._short if length <= len(start)):
                crc, position = zlib.crc32(start[position:length], crc), length
                places += self._short[length].get(crc, ())
            head, crc, position = zlib.crc32(start), 0, 0
            for place in sorted(self._long.get(head, ()), key=lambda place: self.known[place].length):
                entry = self.known[place]
                is_trusted = entry.inode == self._stamps[path][2] and entry.inode in (self._trusted or ())
                if is_trusted and position <= entry.length - entry.tail_size and entry.tail_size:
                    stream.skip(
                        entry.length - entry.tail_size - position
                    )  # a watcher can't read all history each second
                    if zlib.crc32(stream.read(entry.tail_size)) == entry.tail:
                        return [place], head, None
                    self._trusted.discard(entry.inode)  # type: ignore[union-attr]
                    return self._fitting(path)
                while position < entry.length and (data := stream.read(min(2**22, entry.length - position))):
                    crc, position = zlib.crc32(data, crc), position + len(data)
                places += [place] * ((position, crc) == (entry.length, entry.crc))
            places = [place for place in reversed(places) if self.known[place].folders == folders]
            rest = stream.peek(HEAD_BYTES)
            return (
                places,
                head,
                position + len(rest.rpartition(b"\n")[0]) + (b"\n" in rest)
                if len(rest) < HEAD_BYTES and kind == "text"
                else position + len(rest),
            )
        return None

    def _is_being_copied(self, path: str) -> bool:
        """Whether a rotated file is the start of its input, which is about to be truncated."""
        if not (match := _ROTATED.fullmatch(path)) or match[1] not in self._stamps:
            return False
        with suppress(MissingFileError), self._content(path) as (copy, _), self._content(match[1]) as (original, _):
            while data := copy.read(2**16):
                if data != original.read(len(data)):
                    return False
            return True
        return False

    @property
    def written(self) -> float:
        """When the last of the files to read was changed."""
        return max((self._stamps[path][1] for path in self.todo), default=0) / 1e9 or time.time()

    def cursors(self) -> dict[str, Cursor]:
        return {file.path: cursor for file, cursor, _ in self.todo.values()}

    def after(self) -> list[Progress]:
        """What is known once `todo` has been read."""
        known, taken = list(self.known), set(self.todo)
        for old, entry in enumerate(known):
            if entry.path in taken and old not in self._claimed:
                known[old] = entry._replace(path=_rotated_away(entry.path), size=-1)
        for path, (file, cursor, place) in self.todo.items():
            if not cursor.is_text:
                with self._content(path) as (stream, _):
                    cursor = Cursor()
                    while data := stream.read(2**22):
                        cursor.advance(data)
            size, changed, inode = self._stamps[path]
            own = (cursor.length, cursor.crc, cursor.head, cursor.tail_size, cursor.tail, cursor.line)
            entry = Progress(
                *own, self._folders(path), cursor.is_waiting, path, -1 if cursor.has_more else size, changed, inode
            )
            self.waiting += [file.name] * cursor.is_waiting
            if self._trusted is not None:
                self._trusted.add(inode)
            if place is not None:
                known[place] = entry
            elif cursor.tail_size:  # or it is a header alone, which every such file begins with
                known.append(entry)
        return known


def _is_part(path: str) -> bool:
    return os.path.basename(path).startswith("part-")


def _exists(path: str) -> bool:
    return bool(file_system(path)[0].exists(path) if is_url(path) else os.path.exists(path))


def _rotated_away(path: str) -> str:
    """A name that no input has, of the same family."""
    return f"{match[1] if (match := _ROTATED.fullmatch(path)) else path}.0-0"


def _has_rows(stream: Stream, kind: str, path: str) -> bool:
    if kind == "text":
        return bool(re.search(rb"\S[^\r\n]*[\r\n]", start := stream.peek(2**16))) or len(start) == 2**16
    if kind != "parquet":
        return True
    with open_file(path) as file:  # one that is still being written has no footer
        return bool(file.seek(-4, os.SEEK_END) > 0 and file.read(4) == b"PAR1")


def _absolute(path: str) -> str:
    return path if is_url(path) else os.path.abspath(path)


def _stamp(path: str) -> Stamp:
    if is_url(path):
        system, inner = file_system(path)
        return system.size(inner), 0, zlib.crc32(str(system.ukey(inner)).encode())
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns, status.st_ino
