"""Cutting a stream of text into chunks of whole records, each of which knows its first line."""

import math
import re
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from classtally import _kernels
from classtally._inputs.arrays import Array
from classtally._kernels.records import TEXT_PADDING
from classtally._logs.sources.cursor import Cursor, line_end_of
from classtally._logs.sources.find import LogFile
from classtally._logs.sources.open import Stream, undecodable
from classtally._support.errors import InputError

CHUNK_BYTES = 2**21
MAX_LINE_BYTES = 2**24
QUOTE = ord('"')
_LINE_END = re.compile(rb"[\r\n]")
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
    skipped: int  # broken records, which were blanked

    @property
    def data(self) -> Array:
        return np.frombuffer(self.buffer, np.uint8, self.size + TEXT_PADDING)

    def location(self, position: int) -> str:
        return f"{self.source}, line {self.line + self.buffer.count(self.line_end, 0, position)}"

    def text(self, start: int, stop: int) -> str:
        try:
            return self.buffer[start:stop].decode()
        except UnicodeDecodeError as error:
            raise undecodable(self.location(start + error.start), error) from None

    def require_utf8(self) -> None:
        if not self.is_ascii and not _kernels.is_utf8(self.data, self.size):
            self.text(0, self.size)


class Quoting(NamedTuple):
    separator: str
    skip_bad: bool  # a record with a quote that never closes is blanked, and not refused
    mend: Callable[[bytearray, int], None]  # may rewrite text with quotes before they are paired


class _Block(NamedTuple):
    """`buffer[:size]` was read, and its last line end is just before `stop`."""

    buffer: bytearray
    size: int
    stop: int
    is_last: bool
    is_cut: bool  # the file's last line had no end, and was given one

    @property
    def is_full(self) -> bool:
        return self.size == MAX_LINE_BYTES + 2


class Chunker:
    """Chunks lie in buffers from `spare`, to which `release` returns them."""

    def __init__(self, stream: Stream, file: LogFile, spare: deque[bytearray], is_watched: bool) -> None:
        """A watched file is read a part at a time, and no broken line stops that."""
        self.stream = stream
        self.source = file.name
        self.cursor = file.cursor
        self.line = 1
        self.line_end = line_end_of(stream.peek(2**16))
        self.is_spaced = False  # runs of spaces and tabs separate the fields
        self._byte_range = file.byte_range
        self._spare = spare
        self._is_watched = is_watched
        self._header = b""
        self._budget = _WATCHED_BYTES if is_watched else math.inf

    def skip(self, text: bytes) -> None:
        self._header = self.stream.read(len(text))
        self.line += text.count(self.line_end)

    def release(self, chunk: Chunk) -> None:
        if len(chunk.buffer) == CHUNK_BYTES + 1 + TEXT_PADDING:
            self._spare.append(chunk.buffer)

    def chunks(self, quoting: Quoting | None = None) -> Iterator[Chunk]:
        """With `quoting`, a quoted field stays whole, whatever line ends it holds."""
        if self._byte_range is not None:
            self.stream = _lines_in(self.stream, self._byte_range, len(self._header), self.line_end)
            quoting = quoting and quoting._replace(skip_bad=False)  # an open quote may mean a cut inside a field
        if self.cursor is not None:
            self._resume(self.cursor)
        rest = bytearray()
        is_last = False
        while not is_last:
            block = self._block(rest)
            if block.is_full and not block.stop:
                chunk, rest = self._without_long_line(block)
                is_last = not chunk.skipped
                error = None
            else:
                chunk, rest, error = self._whole_records(block, quoting)
                is_last = block.is_last
            if self.cursor is not None:
                is_last = self._pause(self.cursor, is_last, rest)
            if chunk.size:
                yield chunk
            else:
                self.release(chunk)
            if error is not None:
                raise error

    def _resume(self, cursor: Cursor) -> None:
        if cursor.length <= len(self._header):
            cursor.advance(self._header[cursor.length :])
            cursor.tail_size = cursor.tail = 0
        else:
            self.stream.skip(cursor.length - len(self._header))
            self.line = cursor.line

    def _pause(self, cursor: Cursor, is_last: bool, rest: bytearray) -> bool:
        """Note where the file stands, and say whether reading ends here."""
        cursor.line = self.line
        cursor.is_waiting = is_last and bool(rest.strip())
        cursor.has_more = self._budget < 0 and not is_last
        return is_last or cursor.has_more

    def _block(self, rest: bytearray) -> _Block:
        """What was left of the last block, and as much more as fits."""
        room = min(max(CHUNK_BYTES, 2 * len(rest)), MAX_LINE_BYTES + 2)
        is_usual = room == CHUNK_BYTES and self._spare
        buffer = self._spare.pop() if is_usual else bytearray(room + 1 + TEXT_PADDING)
        buffer[: len(rest)] = rest
        size = len(rest) + self.stream.readinto(memoryview(buffer)[len(rest) : room])
        stop = buffer.rfind(self.line_end, 0, size) + 1
        is_last = size < room
        is_cut = is_last and stop < size and self.cursor is None
        if is_cut:
            buffer[size] = ord(self.line_end)
            stop = size + 1
        return _Block(buffer, size, stop, is_last, is_cut)

    def _whole_records(self, block: _Block, quoting: Quoting | None) -> tuple[Chunk, bytearray, InputError | None]:
        """A chunk of them, the bytes after it, and the error of a quote there that can't close."""
        buffer = block.buffer
        has_quotes = quoting is not None and buffer.find(QUOTE, 0, block.stop) >= 0
        # A cursor's checksums are of the file's own bytes, and mending rewrites the buffer.
        is_mended = self.cursor is not None and (has_quotes or self._is_watched)
        raw = bytes(buffer[: block.size]) if is_mended else buffer
        whole = block.stop
        open_quote = -1
        skipped = 0
        if quoting is not None and has_quotes:
            quoting.mend(buffer, block.stop)
            whole, open_quote, skipped = _closed_part(block, quoting, self._lines_to_wait(block))
        rest = bytearray(raw[whole : block.size])
        if self.cursor is not None and whole:
            self.cursor.advance(memoryview(raw)[:whole])
            self._budget -= whole
        if self._is_watched and whole and not raw.isascii():
            skipped += _blank_undecodable(buffer, whole)
        if self.is_spaced and whole and open_quote < 0:
            whole = _collapse_spaces(buffer, whole)
        chunk = self._chunk(buffer, whole, not block.is_cut or bool(rest), skipped)
        return chunk, rest, _open_quote_error(chunk.location(open_quote)) if open_quote >= 0 else None

    def _lines_to_wait(self, block: _Block) -> float:
        """For how many lines a quote may stay open, in the hope that what follows closes it."""
        if not block.is_last:
            return math.inf
        return 0 if self.cursor is None else _MAX_WAITING_LINES

    def _without_long_line(self, block: _Block) -> tuple[Chunk, bytearray]:
        """An empty line that stands for the skipped one, or no line while that has no end; and what is left over."""
        if self.cursor is None or not self._is_watched:
            raise InputError(
                f"{self.source}, line {self.line}: The line is longer than 16 MiB. "
                "Check that the file has a row a line."
            )
        after = replace(self.cursor)
        data = bytes(block.buffer[: block.size])
        while self.line_end not in data:
            after.advance(data)
            more = self.stream.read(2**20)
            if not more:
                return self._chunk(block.buffer, 0, True, 0), bytearray(data)
            data = more
        end = data.find(self.line_end) + 1
        after.advance(data[:end])
        vars(self.cursor).update(vars(after))
        block.buffer[0] = ord(self.line_end)
        return self._chunk(block.buffer, 1, True, 1), bytearray(data[end:])

    def _chunk(self, buffer: bytearray, size: int, has_own_end: bool, skipped: int) -> Chunk:
        counts = np.empty(2, np.int64)
        is_ascii = _kernels.count_line_ends(np.frombuffer(buffer, np.uint8, size + TEXT_PADDING), size, counts)
        feeds, returns = counts.tolist()
        first_line = self.line
        self.line += feeds if self.line_end == b"\n" else returns
        return Chunk(
            buffer, size, self.source, first_line, self.line_end, feeds + returns, bool(is_ascii), has_own_end, skipped
        )


def _collapse_spaces(buffer: bytearray, stop: int) -> int:
    text = re.sub(rb"(?m)^ | (?=\r?$)", b"", re.sub(rb"[ \t]+", b" ", buffer[:stop]))
    buffer[: len(text)] = text
    return len(text)


def _closed_part(block: _Block, quoting: Quoting, lines_to_wait: float) -> tuple[int, int, int]:
    """The end of the whole records; the position of a quote after them that can't close, or -1; the records blanked."""
    buffer = block.buffer
    data = np.frombuffer(buffer, np.uint8)
    found = np.empty(2, np.int64)
    first = skipped = 0
    while (open_quote := _kernels.open_quote(data, first, block.stop, ord(quoting.separator), QUOTE, found)) >= 0:
        record, may_close = found.tolist()
        has_room = record > 0 or not block.is_full
        if may_close and has_room and buffer.count(b"\n", record, block.stop) < lines_to_wait:
            return record, -1, skipped
        if not quoting.skip_bad:
            return record, open_quote, skipped
        first = next(_LINE_END.finditer(buffer, open_quote)).start()
        buffer[record:first] = re.sub(rb"[^\r\n]", b" ", buffer[record:first])
        skipped += 1
    return block.stop, -1, skipped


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


def _lines_in(stream: Stream, byte_range: range, position: int, line_end: bytes) -> Stream:
    """The lines that start in `byte_range`, of a stream that is at `position`."""
    if byte_range.start > position:
        stream.skip(byte_range.start - 1 - position)
        position = byte_range.start - 1 + _skip_line(stream, line_end)
    left = byte_range.stop - position
    is_whole = True  # what has been read ends in a line end

    def read_some(view: memoryview) -> int:
        nonlocal left, is_whole
        if left <= 0 and is_whole:
            return 0
        wanted = left if left > 0 else _rest_of_line(stream, line_end)
        size = stream.readinto(view[:wanted])
        left -= size
        is_whole = not size or view[size - 1 : size] == line_end
        return size

    return Stream(read_some)


def _skip_line(stream: Stream, line_end: bytes) -> int:
    """Read past the next line end, and say how many bytes that took."""
    skipped = 0
    while True:
        data = stream.read(_rest_of_line(stream, line_end))
        skipped += len(data)
        if not data or data.endswith(line_end):
            return skipped


def _rest_of_line(stream: Stream, line_end: bytes) -> int:
    """How many bytes lead up to the next line end, as far as one look ahead shows."""
    ahead = stream.peek(2**16)
    return ahead.find(line_end) + 1 or len(ahead)


def _open_quote_error(location: str) -> InputError:
    return InputError(
        f"{location}: A quote opens here and is never closed. Close it, drop such lines with --skip-bad, "
        "or pass --no-quotes if quotes are ordinary characters in this file."
    )
