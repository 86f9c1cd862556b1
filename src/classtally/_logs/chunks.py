"""Cutting a stream of text into chunks of whole records, each of which knows its first line."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from classtally import _kernels
from classtally._logs.opening import Stream, undecodable
from classtally._support.errors import InputError

CHUNK_BYTES = 2**22
MAX_LINE_BYTES = 2**24
_LOOK_AHEAD = 2**12


class Chunk(NamedTuple):
    data: bytes
    source: str
    line: int  # the number of the first
    skipped: int = 0  # lines with an open quote that were blanked

    def place(self, lines_in: int) -> str:
        return f"{self.source}, line {self.line + lines_in}"

    def place_of_byte(self, position: int) -> str:
        return self.place(len((self.data[:position] + b".").splitlines()) - 1)

    def text(self) -> str:
        try:
            return self.data.decode()
        except UnicodeDecodeError as error:
            raise undecodable(self.place_of_byte(error.start), error) from None

    def require_utf8(self) -> None:
        if not self.data.isascii():
            self.text()


class Chunker:
    """Set `separator` to keep quoted fields whole."""

    def __init__(self, stream: Stream, source: str, skip_bad: bool) -> None:
        self.stream, self.source, self.line = stream, source, 1
        self.separator: str | None = None
        self._skip_bad = skip_bad
        start = stream.peek(2**16)
        self._line_end = b"\r" if b"\r" in start[:-1] and b"\n" not in start else b"\n"

    def skip(self, size: int, lines: int) -> None:
        self.stream.read(size)
        self.line += lines

    def __iter__(self) -> Iterator[Chunk]:
        while data := self._read_lines():
            chunk = Chunk(data, self.source, self.line)
            if self.separator and b'"' in data:
                chunk = self._with_closed_quotes(chunk, ord(self.separator))
            self.line += chunk.data.count(self._line_end)
            yield chunk

    def _read_lines(self) -> bytes:
        parts, begun, size = self.stream.read_some(CHUNK_BYTES), 0, _LOOK_AHEAD
        for part in parts:
            end = part.rfind(self._line_end) + 1
            begun = len(part) - end + (0 if end else begun)
        while begun:
            ahead = self.stream.peek(size)
            rest = ahead.find(self._line_end) + 1
            if begun + (rest or len(ahead)) > MAX_LINE_BYTES + 2:
                line = self.line + sum(part.count(self._line_end) for part in parts)
                raise InputError(
                    f"{self.source}, line {line}: The line is longer than 16 MiB. Check that the file has a row a line."
                )
            if rest or len(ahead) < size:
                parts.append(self.stream.read(rest or len(ahead)))
                break
            size *= 4
        return b"".join(parts)

    def _with_closed_quotes(self, chunk: Chunk, separator: int) -> Chunk:
        start = 0
        while True:
            data = chunk.data
            opened, may_close = divmod(_kernels.open_quote(np.frombuffer(data, np.uint8), start, separator), 2)
            if opened < 0:
                return chunk
            if may_close and len(data) - opened < MAX_LINE_BYTES and (more := self._read_to_quote()):
                chunk, start = chunk._replace(data=data + more), opened
                continue
            if not self._skip_bad:
                raise InputError(
                    f"{chunk.place_of_byte(opened)}: A quote opens here and is never closed. Close it, drop such "
                    "lines with --skip-bad, or pass --no-quotes if quotes are ordinary characters in this file."
                )
            start, end = data.rfind(self._line_end, 0, opened) + 1, data.find(self._line_end, opened)
            chunk = chunk._replace(data=data[:start] + (data[end:] if end >= 0 else b""), skipped=chunk.skipped + 1)

    def _read_to_quote(self) -> bytes:
        """Whole lines up to the one with the next quote. Taking more could end inside yet another field."""
        ahead = self.stream.peek(2**16)
        end = ahead.find(self._line_end, ahead.find(b'"')) if b'"' in ahead else -1
        return self.stream.read(end + 1) if end >= 0 else self._read_lines()
