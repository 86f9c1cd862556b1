"""Cutting a stream of text into chunks of whole records, each of which knows its first line."""

import re
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from classtally import _kernels
from classtally._inputs.arrays import Array
from classtally._kernels.records import TEXT_PADDING
from classtally._logs.sources.open import Stream, undecodable
from classtally._support.errors import InputError

CHUNK_BYTES = 2**21
MAX_LINE_BYTES = 2**24
QUOTE = ord('"')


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


class Chunker:
    """Chunks lie in buffers from `spare`, to which `release` returns them."""

    def __init__(self, stream: Stream, source: str, spare: deque[bytearray]) -> None:
        self.stream, self.source, self.line, self._spare = stream, source, 1, spare
        start = stream.peek(2**16)
        self.line_end = b"\r" if b"\r" in start[:-1] and b"\n" not in start else b"\n"

    def skip(self, text: bytes) -> None:
        self.stream.read(len(text))
        self.line += text.count(self.line_end)

    def release(self, chunk: Chunk) -> None:
        if len(chunk.buffer) == CHUNK_BYTES + 1 + TEXT_PADDING:
            self._spare.append(chunk.buffer)

    def chunks(
        self, separator: str | None = None, skip_bad: bool = False, mend: Callable[[bytearray, int], None] | None = None
    ) -> Iterator[Chunk]:
        """With `separator`, quoted fields stay whole. `mend` may rewrite text with quotes before they are paired."""
        rest, is_last = bytearray(), False
        while not is_last:
            room = min(max(CHUNK_BYTES, 2 * len(rest)), MAX_LINE_BYTES + 2)
            is_usual = room == CHUNK_BYTES and self._spare
            buffer = self._spare.pop() if is_usual else bytearray(room + 1 + TEXT_PADDING)
            buffer[: len(rest)] = rest
            size = len(rest) + self.stream.readinto(memoryview(buffer)[len(rest) : room])
            is_last, is_full = size < room, size == MAX_LINE_BYTES + 2
            stop = buffer.rfind(self.line_end, 0, size) + 1
            if is_cut := is_last and stop < size:
                buffer[size], stop = ord(self.line_end), size + 1
            elif is_full and not stop:
                raise InputError(
                    f"{self.source}, line {self.line}: The line is longer than 16 MiB. "
                    "Check that the file has a row a line."
                )
            whole, opened, skipped = stop, -1, 0
            if separator and buffer.find(QUOTE, 0, stop) >= 0:
                if mend:
                    mend(buffer, stop)
                whole, opened, skipped = _closed_part(buffer, stop, ord(separator), is_last, is_full, skip_bad)
            rest, chunk = buffer[whole:size], self._chunk(buffer, whole, not is_cut or whole < stop, skipped)
            error = _open_quote_error(chunk.place(opened)) if opened >= 0 else None
            if whole:
                yield chunk
            else:
                self.release(chunk)
            if error:
                raise error

    def _chunk(self, buffer: bytearray, size: int, has_own_end: bool, skipped: int) -> Chunk:
        counts = np.empty(2, np.int64)
        is_ascii = _kernels.count_line_ends(np.frombuffer(buffer, np.uint8, size + TEXT_PADDING), size, counts)
        (feeds, returns), line = counts.tolist(), self.line
        self.line += feeds if self.line_end == b"\n" else returns
        return Chunk(
            buffer, size, self.source, line, self.line_end, feeds + returns, bool(is_ascii), has_own_end, skipped
        )


def _closed_part(
    buffer: bytearray, stop: int, separator: int, is_last: bool, is_full: bool, skip_bad: bool
) -> tuple[int, int, int]:
    """The end of the whole records; the place of a quote after them that can't close, or -1; the records blanked."""
    data, found, first, skipped = np.frombuffer(buffer, np.uint8), np.empty(2, np.int64), 0, 0
    while (opened := _kernels.open_quote(data, first, stop, separator, QUOTE, found)) >= 0:
        record, may_close = found.tolist()
        if may_close and not is_last and (record or not is_full):
            return record, -1, skipped
        if not skip_bad:
            return record, opened, skipped
        first = next(_LINE_END.finditer(buffer, opened)).start()
        buffer[record:first] = re.sub(rb"[^\r\n]", b" ", buffer[record:first])
        skipped += 1
    return stop, -1, skipped


_LINE_END = re.compile(rb"[\r\n]")


def _open_quote_error(place: str) -> InputError:
    return InputError(
        f"{place}: A quote opens here and is never closed. Close it, drop such lines with --skip-bad, "
        "or pass --no-quotes if quotes are ordinary characters in this file."
    )
