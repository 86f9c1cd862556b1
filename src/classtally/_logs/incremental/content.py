"""What a file holds, decompressed and decoded, as it was when a round opened it."""

import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property

import numpy as np

from classtally._logs.incremental.kept import KeptFiles, file_id
from classtally._logs.incremental.ledger import MARK_SIZE, Entry
from classtally._logs.incremental.survey import Sighting, sight, stamp_of
from classtally._logs.sources.cursor import HEAD_BYTES, Cursor, line_end_of
from classtally._logs.sources.formats import PARQUET
from classtally._logs.sources.handle import Handle, Snapshot
from classtally._logs.sources.open import Stream, as_utf8, opened, random_access
from classtally._support.errors import DamagedError, FileError
from classtally._support.files import naming_file

_OPENING_BYTES = 2**16  # saved marks depend on it
_BLOCK_BYTES = 2**22
_DISTINCTIVE_BYTES = 256  # once compressed. About a hundred rows of ids, or a few hundred labels.


class ChangedError(FileError):
    """A file was truncated or overwritten while a round was looking at it, so what was seen of it is void."""


class Content:
    """Everything that a round learns of a file, and its rows, come from this one snapshot."""

    def __init__(self, sighting: Sighting, snapshot: Snapshot | None, encoding: str) -> None:
        """A file behind a URL has no snapshot."""
        if snapshot is not None:  # it may be another file by now than the one that was sighted
            file = sighting.file._replace(size=snapshot.stop - snapshot.start, snapshot=snapshot)
            sighting = sighting._replace(file=file, stamp=stamp_of(snapshot.status), id=file_id(snapshot.status))
        self.sighting = sighting
        self.snapshot = snapshot
        self.name = sighting.file.name
        self._encoding = encoding
        with opened(sighting.file, lambda _: None) as source:
            self.format = source.format
            self.is_text = source.is_text
            self.is_plain_text = self.is_text and source.is_seekable
            self.opening = self._decoded(source.stream).peek(_OPENING_BYTES)
        self._line_end = line_end_of(self.opening)

    def _decoded(self, stream: Stream) -> Stream:
        return as_utf8(stream, self._encoding) if self.is_text else stream

    @contextmanager
    def stream(self) -> Iterator[Stream]:
        with opened(self.sighting.file, lambda _: None) as source:
            yield self._decoded(source.stream)

    def is_intact(self) -> bool:
        if self.snapshot is not None:
            return self.snapshot.is_intact()
        file, path, log, kind, stamp, _ = self.sighting
        now = sight(file, path, log, kind)
        return now is not None and now.stamp == stamp

    @contextmanager
    def watching_for_changes(self) -> Iterator[None]:
        """If the file changes under the block, then what the block found is void, and so is any error of its."""
        try:
            yield
        except Exception:
            self._require_intact()
            raise
        self._require_intact()

    def _require_intact(self) -> None:
        if not self.is_intact():
            raise ChangedError(self.name)

    def is_same_file(self, other: "Content") -> bool:
        return (self.sighting.id or self.sighting.path) == (other.sighting.id or other.sighting.path)

    @property
    def is_short(self) -> bool:
        """Whether the opening is all there is."""
        return len(self.opening) < _OPENING_BYTES

    @property
    def first_line(self) -> bytes:
        return self.opening.lstrip().partition(self._line_end)[0].strip()

    @property
    def has_second_line(self) -> bool:
        return bool(self.opening.lstrip().partition(self._line_end)[2].rpartition(self._line_end)[0].strip())

    def is_ready(self) -> bool:
        """Whether anything in it is whole: a line of text, or the footer that a Parquet file gets last."""
        if self.is_text:
            return not self.is_short or self._line_end in self.opening.lstrip()
        if self.format is not PARQUET or self.sighting.file.size is None:
            return True
        with random_access(self.sighting.file) as source:
            source.seek(max(4, self.sighting.file.size - 4))
            return bool(source.read(4) == b"PAR1")

    def marks(self, length: int = _OPENING_BYTES) -> str:
        """The checksums of the first 1, 2, 4, ... lines within `length` bytes of the opening.

        By them a file is known to be the start of another, even when that one is gone.
        """
        if not self.is_text:
            return ""
        text = np.frombuffer(self.opening, np.uint8)[:length]
        ends = np.flatnonzero(text == ord(self._line_end)) + 1
        stops = [ends.item(2**power - 1) for power in range(len(ends).bit_length())]
        return "".join(f"{crc:0{MARK_SIZE}x}" for _, crc in self.checksums(stops))

    def checksums(self, lengths: Iterable[int]) -> Iterator[tuple[int, int]]:
        """Each length that lies within the opening, with the checksum of that many bytes."""
        crc = position = 0
        for length in sorted(length for length in lengths if length <= len(self.opening)):
            crc = zlib.crc32(self.opening[position:length], crc)
            position = length
            yield length, crc

    def is_distinctive(self, length: int) -> bool:
        """Whether its first `length` bytes vary too much for another log to begin with them by chance."""
        rows = self.opening[:length].partition(self._line_end)[2]  # every file of a log has the same header
        return len(zlib.compress(rows[:HEAD_BYTES])) >= _DISTINCTIVE_BYTES

    def begun(self, entries: Iterable[Entry]) -> list[Entry]:
        """The entries whose bytes it begins with, the longest first."""
        candidates = sorted(filter(self.has_head_of, entries), key=lambda entry: entry.length)
        if not candidates:
            return []
        found = []
        crc = position = 0
        with self.stream() as stream:
            for entry in candidates:
                while data := stream.read(min(_BLOCK_BYTES, entry.length - position)):
                    crc = zlib.crc32(data, crc)
                    position += len(data)
                if position == entry.length and crc == entry.crc:
                    found.append(entry)
        return found[::-1]

    def still_holds(self, entry: Entry) -> bool:
        """Whether it begins and ends as the entry did, which takes no longer for a long file."""
        if not self.has_head_of(entry):
            return False
        if entry.length <= HEAD_BYTES:
            return True
        with self.stream() as stream:
            stream.skip(entry.length - entry.tail_size)
            return zlib.crc32(stream.read(entry.tail_size)) == entry.tail

    def has_head_of(self, entry: Entry) -> bool:
        size = min(entry.length, HEAD_BYTES)
        return 0 < size <= len(self.opening) and zlib.crc32(self.opening[:size]) == entry.head

    def is_start_of(self, other: "Content") -> bool:
        if not other.opening.startswith(self.opening):
            return False
        if self.is_short:
            return True
        with self.stream() as mine, other.stream() as theirs:
            while data := mine.read(_BLOCK_BYTES):
                if data != theirs.read(len(data)):
                    return False
        return True

    def opening_cursor(self) -> Cursor:
        cursor = Cursor()
        cursor.advance(self.opening)
        return cursor

    @cached_property
    def end(self) -> Cursor:
        """A cursor after its last whole line."""
        cursor = Cursor()
        rest = b""
        with self.stream() as stream:
            while block := stream.read(_BLOCK_BYTES):
                data = rest + block
                stop = data.rfind(self._line_end) + 1 if self.is_text else len(data)
                rest = data[stop:]
                if stop:
                    cursor.advance(memoryview(data)[:stop])
                    cursor.line += data.count(self._line_end) if self.is_text else 0
        return cursor


class Opener:
    """Opens files for a round, by their paths or else through kept handles."""

    def __init__(self, kept: KeptFiles, encoding: str) -> None:
        self._kept = kept
        self._encoding = encoding

    def open(self, sighting: Sighting, stack: ExitStack) -> Content:
        """The file stays open until `stack` is closed."""
        if sighting.id is None:
            return Content(sighting, None, self._encoding)
        # A path is opened anew even if its file is kept, for a match may rely on its having that name now.
        kept = None if sighting.path else self._kept.get(sighting.id)
        with naming_file("read", sighting.file.name):
            handle = stack.enter_context(kept.snapshot.handle if kept else Handle(sighting.path))
            snapshot = Snapshot(handle)
        try:
            return Content(sighting, snapshot, self._encoding)
        except DamagedError:
            if not snapshot.is_intact():
                raise ChangedError(sighting.file.name) from None
            raise
