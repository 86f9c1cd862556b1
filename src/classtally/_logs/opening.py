"""Opening a file as a stream of bytes, and telling its format from the first of them."""

import codecs
import io
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, BinaryIO

import pyarrow as pa

from classtally._logs.finding import STDIN, Input
from classtally._support.errors import ClasstallyError, InputError
from classtally._support.files import naming_file

Advance = Callable[[int], None]  # told of each number of bytes read

_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd"}
_BINARY_FORMATS = {
    b"PAR1": "parquet",
    b"ARROW1": "arrow file",
    b"\xff\xff\xff\xff": "arrow stream",
    b"\x93NUMPY": "npy",
}
_NOT_READ = {
    b"PK\x03\x04": "is an xlsx workbook, a zip archive or a saved state, which score doesn't read. "
    "Export a workbook as CSV, unpack an archive, and pass a state to classtally merge",
    b"\xd0\xcf\x11\xe0": "is an xls workbook, which isn't read. Export it as CSV",
    b"BZh91AY": "is compressed with bzip2, which isn't read. Use: bzcat FILE | classtally score -",
    b"\xfd7zXZ": "is compressed with xz, which isn't read. Use: xzcat FILE | classtally score -",
    b"SQLite format": "is an SQLite database, which isn't read. Export the table as CSV",
    b"\x80\x04\x95": "is a pickle, which isn't read. Save the rows as Parquet",
    b"\x80\x05\x95": "is a pickle, which isn't read. Save the rows as Parquet",
}


class Stream(io.RawIOBase):
    """A reader that can look ahead in a pipe too, and that fills each read unless it is at the end."""

    def __init__(self, read: Callable[[int], bytes]) -> None:
        self._read, self._ahead = read, b""

    def readable(self) -> bool:
        return True

    def peek(self, size: int) -> bytes:
        if len(self._ahead) < size:
            self._ahead += self._read(size - len(self._ahead))
        return self._ahead[:size]

    def read(self, size: int = -1) -> bytes:
        if not self._ahead:
            return self._read(size)
        data = self.peek(size)
        self._ahead = self._ahead[size:]
        return data

    def read_some(self, size: int) -> list[bytes]:
        """What `read` would join, for a caller that has more to join to it."""
        held = self.read(min(size, len(self._ahead))) if self._ahead else b""
        return [held, self.read(size - len(held))] if size > len(held) else [held]


@contextmanager
def reading(source: Input) -> Iterator[None]:
    """Put the file's name on pyarrow's errors and the system's."""
    with naming_file("read", source.name):
        try:
            yield
        except (pa.ArrowException, OSError) as error:
            if isinstance(error, ClasstallyError | MemoryError) or getattr(error, "errno", None):
                raise
            reason = str(error).splitlines()[0].rstrip(".")
            raise InputError(f"{source.name} is cut short or damaged ({reason}). Write or copy it again.") from error


@contextmanager
def opened(source: Input, advance: Advance) -> Iterator[tuple[Stream, str, bool]]:
    """The decompressed bytes, their format ("text" if none other), and whether the file can be read at random."""
    with reading(source), ExitStack() as stack:
        file: BinaryIO = sys.stdin.buffer if source.path == STDIN else stack.enter_context(open(source.path, "rb"))

        def read(size: int) -> bytes:
            data = _read_pipe(file, size) if source.size is None else file.read(size)
            advance(len(data))
            return data

        stream = Stream(read)
        compression = _match(stream.peek(16), _COMPRESSIONS)
        if compression:
            stream = Stream(pa.CompressedInputStream(pa.PythonFile(stream, "r"), compression).read)
        if reason := _match(stream.peek(16), _NOT_READ):
            raise InputError(f"{source.name} {reason}.")
        yield stream, _match(stream.peek(16), _BINARY_FORMATS) or "text", source.size is not None and not compression


def _read_pipe(pipe: Any, size: int) -> bytes:
    """`pipe.read(size)` loops in C, and would sit on a Ctrl-C until a stalled writer sent more."""
    parts = []
    while size and (part := pipe.read1(min(size, 2**16))):
        parts.append(part)
        size -= len(part)
    return b"".join(parts)


def as_utf8(stream: Stream, encoding: str) -> Stream:
    """The stream in UTF-8 without a BOM. Text that is UTF-8 already is checked later, by `decoded`."""
    if codecs.lookup(encoding).name not in ("utf-8", "utf-8-sig"):
        stream = Stream(pa.transcoding_input_stream(pa.PythonFile(stream, "r"), encoding, "utf-8").read)
    if stream.peek(3) == codecs.BOM_UTF8:
        stream.read(3)
    return stream


def undecodable(place: str, error: UnicodeError) -> InputError:
    return InputError(
        f"{place}: The text doesn't decode ({getattr(error, 'encoding', error)}). "
        "Name the file's encoding with --encoding, such as --encoding cp1252 or --encoding utf-16."
    )


def _match(start: bytes, table: dict[bytes, str]) -> Any:
    return next((value for magic, value in table.items() if start.startswith(magic)), None)
