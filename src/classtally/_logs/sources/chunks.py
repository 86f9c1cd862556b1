"""Cutting a stream of text into chunks of whole records, each of which knows its first line."""

import math
import re
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from classtally import _kernels
from classtally._inputs.arrays import Array
from classtally._kernels.records import TEXT_PADDING
from classtally._logs.sources.open import Stream, undecodable
from classtally._support.errors import InputError

CHUNK_BYTES = 2**21
MAX_LINE_BYTES = 2**24
QUOTE = ord('"')
HEAD_BYTES, _TAIL_BYTES = 4096, 256  # saved states depend on the first
_WATCHED_BYTES = 2**27  # of a file in one round, so that a backlog doesn't hold up reports and signals
_MAX_WAITING_LINES = 1000  # in a growing file, a quote that stays open for longer is taken for a broken row


@dataclass
class Chunk:
    """`buffer[:size]` ends in a line end, and `TEXT_PADDING` bytes of no meaning follow."""

    buffer: bytearray
    size: int
    source: str
    line: int  # the number of the first
    line_end: bytes
    max_records: int
    is_ascii: bool
    has_own_end: bool  # false if the file stops in the middle of its last line
    skipped: int  # records with an open quote, which were blanked

    @property
    def data(self) -> Array:
        return np.frombuffer(self.buffer, np.uint8, self.size + TEXT_PADDING)

    def place(self, position: int) -> str:
        return f"{self.source}, line {self.line + self.buffer.count(self.line_end, 0, position)}"

    def text(self, start: int, stop: int) -> str:
        try:
            return self.buffer[start:stop].decode()
        except UnicodeDecodeError as error:
            raise undecodable(self.place(start + error.start), error) from None

    def require_utf8(self) -> None:
        if not self.is_ascii and not _kernels.is_utf8(self.data, self.size):
            self.text(0, self.size)


@dataclass
class Cursor:
    """How much of a file has been counted, and checksums by which it is known again. Only whole records count."""

    length: int = 0
    crc: int = 0
    head: int = 0  # of the first `HEAD_BYTES`
    tail_size: int = 0
    tail: int = 0  # of the last bytes after any header
    line: int = 1
    is_text: bool = False
    is_waiting: bool = False  # for the end of a last line
    is_watched: bool = False  # so it is read a part at a time, and no broken line stops that
    has_more: bool = False

    def advance(self, data: Any) -> None:
        if self.length < HEAD_BYTES:
            self.head = zlib.crc32(data[: HEAD_BYTES - self.length], self.head)
        self.length, self.crc = self.length + len(data), zlib.crc32(data, self.crc)
        self.tail_size, self.tail = len(data[-_TAIL_BYTES:]), zlib.crc32(data[-_TAIL_BYTES:])


class Chunker:
    """Chunks lie in buffers from `spare`, to which `release` returns them."""

    def __init__(self, stream: Stream, source: str, spare: deque[bytearray]) -> None:
        self.stream, self.source, self.line, self._spare = stream, source, 1, spare
        self.cursor: Cursor | None = None  # from which to go on
        self.span: range | None = None  # only the lines that start in it are read
        self.is_spaced = False  # runs of spaces and tabs separate the fields
        self._header = b""
        start = stream.peek(2**16)
        self.line_end = b"\r" if b"\r" in start[:-1] and b"\n" not in start else b"\n"

    def skip(self, text: bytes) -> None:
        self._header = self.stream.read(len(text))
        self.line += text.count(self.line_end)

    def release(self, chunk: Chunk) -> None:
        if len(chunk.buffer) == CHUNK_BYTES + 1 + TEXT_PADDING:
            self._spare.append(chunk.buffer)

    def chunks(
        self, separator: str | None = None, skip_bad: bool = False, mend: Callable[[bytearray, int], None] | None = None
    ) -> Iterator[Chunk]:
        """With `separator`, quoted fields stay whole. `mend` may rewrite text with quotes before they are paired."""
        cursor, rest, is_last, budget = self.cursor, bytearray(), False, _WATCHED_BYTES
        if self.span is not None:
            self.stream = _lines_in(self.stream, self.span, len(self._header), self.line_end)
            skip_bad = False  # an open quote may mean that the cut was inside a field
        if cursor is not None and not self._resume(cursor):
            return
        while not is_last:
            room = min(max(CHUNK_BYTES, 2 * len(rest)), MAX_LINE_BYTES + 2)
            is_usual = room == CHUNK_BYTES and self._spare
            buffer = self._spare.pop() if is_usual else bytearray(room + 1 + TEXT_PADDING)
            buffer[: len(rest)] = rest
            size = len(rest) + self.stream.readinto(memoryview(buffer)[len(rest) : room])
            is_last, is_full = size < room, size == MAX_LINE_BYTES + 2
            stop = buffer.rfind(self.line_end, 0, size) + 1
            if is_cut := is_last and stop < size and cursor is None:
                buffer[size], stop = ord(self.line_end), size + 1
            elif is_full and not stop:
                raise InputError(
                    f"{self.source}, line {self.line}: The line is longer than 16 MiB. "
                    "Check that the file has a row a line."
                )
            whole, opened, skipped = stop, -1, 0
            has_quotes = separator and buffer.find(QUOTE, 0, stop) >= 0
            raw = bytes(buffer[:size]) if cursor and (has_quotes or cursor.is_watched) else buffer
            if separator and has_quotes:
                if mend:
                    mend(buffer, stop)
                may_wait = _MAX_WAITING_LINES if cursor and is_last else math.inf if not is_last else 0
                whole, opened, skipped = _closed_part(buffer, stop, ord(separator), may_wait, is_full, skip_bad)
            rest = bytearray(raw[whole:size])
            if cursor and whole:
                cursor.advance(memoryview(raw)[:whole])
                skipped += _blank_undecodable(buffer, whole) if cursor.is_watched and not raw.isascii() else 0
            if self.is_spaced and whole and opened < 0:
                text = re.sub(rb"(?m)^ | (?=\r?$)", b"", re.sub(rb"[ \t]+", b" ", buffer[:whole]))
                buffer[: len(text)], whole = text, len(text)
            chunk = self._chunk(buffer, whole, not is_cut or bool(rest), skipped)
            if cursor:
                budget -= whole
                cursor.line, cursor.is_waiting = self.line, is_last and bool(rest.strip())
                cursor.has_more = cursor.is_watched and budget < 0 and not is_last
                is_last |= cursor.has_more
            error = _open_quote_error(chunk.place(opened)) if opened >= 0 else None
            if whole:
                yield chunk
            else:
                self.release(chunk)
            if error:
                raise error

    def _resume(self, cursor: Cursor) -> bool:
        """False if the file has been replaced since it was matched with the cursor."""
        cursor.is_text = True
        if not cursor.length:
            cursor.advance(self._header)
            cursor.tail_size = cursor.tail = 0
            return True
        self.stream.skip(max(0, cursor.length - cursor.tail_size - len(self._header)))
        self.line = cursor.line
        cursor.has_more = zlib.crc32(self.stream.read(cursor.tail_size)) != cursor.tail
        return not cursor.has_more

    def _chunk(self, buffer: bytearray, size: int, has_own_end: bool, skipped: int) -> Chunk:
        counts = np.empty(2, np.int64)
        is_ascii = _kernels.count_line_ends(np.frombuffer(buffer, np.uint8, size + TEXT_PADDING), size, counts)
        (feeds, returns), line = counts.tolist(), self.line
        self.line += feeds if self.line_end == b"\n" else returns
        return Chunk(
            buffer, size, self.source, line, self.line_end, feeds + returns, bool(is_ascii), has_own_end, skipped
        )


def _closed_part(
    buffer: bytearray, stop: int, separator: int, may_wait: float, is_full: bool, skip_bad: bool
) -> tuple[int, int, int]:
    """The end of the whole records; the place of a quote after them that can't close, or -1; the records blanked."""
    data, found, first, skipped = np.frombuffer(buffer, np.uint8), np.empty(2, np.int64), 0, 0
    while (opened := _kernels.open_quote(data, first, stop, separator, QUOTE, found)) >= 0:
        record, may_close = found.tolist()
        if (
            may_close
            and (record or not is_full)
            and (may_wait == math.inf or buffer.count(b"\n", record, stop) < may_wait)
        ):
            return record, -1, skipped
        if not skip_bad:
            return record, opened, skipped
        first = next(_LINE_END.finditer(buffer, opened)).start()
        buffer[record:first] = re.sub(rb"[^\r\n]", b" ", buffer[record:first])
        skipped += 1
    return stop, -1, skipped


def _blank_undecodable(buffer: bytearray, stop: int) -> int:
    if _kernels.is_utf8(np.frombuffer(buffer, np.uint8), stop):
        return 0
    lines = [
        line
        for line in re.finditer(rb"[^\r\n]+", bytes(buffer[:stop]))
        if line[0].decode(errors="ignore").encode() != line[0]
    ]
    for line in lines:
        buffer[line.start() : line.end()] = b" " * len(line[0])
    return len(lines)


def _lines_in(stream: Stream, span: range, position: int, line_end: bytes) -> Stream:
    """The lines that start in `span`, of a stream that is at `position`."""
    if span.start > position:
        stream.skip(span.start - 1 - position)
        position = span.start - 1
        while (ahead := stream.peek(2**16)) and not stream.read(
            size := ahead.find(line_end) + 1 or len(ahead)
        ).endswith(line_end):
            position += size
        position += size if ahead else 0
    left, is_whole = span.stop - position, True

    def read_some(view: memoryview) -> int:
        nonlocal left, is_whole
        if left <= 0 and is_whole:
            return 0
        ahead = stream.peek(2**16) if left <= 0 else b""
        size = stream.readinto(view[: left if left > 0 else ahead.find(line_end) + 1 or len(ahead)])
        left, is_whole = left - size, not size or view[size - 1 : size] == line_end
        return size

    return Stream(read_some)


_LINE_END = re.compile(rb"[\r\n]")


def _open_quote_error(place: str) -> InputError:
    return InputError(
        f"{place}: A quote opens here and is never closed. Close it, drop such lines with --skip-bad, "
        "or pass --no-quotes if quotes are ordinary characters in this file."
    )
