"""Opening a file as a stream of bytes, and telling its format from the first of them."""

import codecs
import gzip
import io
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, NamedTuple, cast

from classtally._logs.sources.find import STDIN, LogFile
from classtally._logs.sources.formats import LogFormat, binary_format
from classtally._logs.sources.handle import SnapshotReader
from classtally._logs.sources.remote import RemoteReader
from classtally._support.errors import ClasstallyError, DamagedError, InputError
from classtally._support.extras import require
from classtally._support.files import is_url, naming_file

Advance = Callable[[int], None]  # told of each number of bytes read

_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"\x50\x2a\x4d\x18": "zstd"}  # the last is pzstd's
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

    def __init__(self, read_some: Callable[[memoryview], int], jump: Callable[[int], object] | None = None) -> None:
        """`jump` moves the source on by some bytes, if it can do that without reading them."""
        self._read_some = read_some
        self._jump = jump
        self._ahead = bytearray()
        self._has_ended = False
        self.last_read = b""  # the last eight bytes that `read` gave

    def readable(self) -> bool:
        return True

    def peek(self, size: int) -> bytes:
        if len(self._ahead) < size:
            more = memoryview(bytearray(size - len(self._ahead)))
            self._ahead += more[: self._fill(more)]
        return bytes(self._ahead[:size])

    def read(self, size: int = -1) -> bytes:
        data = self.peek(size)
        del self._ahead[:size]
        self.last_read = (self.last_read + data[-8:])[-8:]
        return data

    def skip(self, size: int) -> None:
        if self._jump and size > len(self._ahead):
            self._jump(size - len(self._ahead))
            self._ahead.clear()
            return
        while size:
            data = self.read(min(size, 2**22))
            if not data:
                return
            size -= len(data)

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")
        held = min(len(view), len(self._ahead))
        view[:held] = self._ahead[:held]
        del self._ahead[:held]
        return held + self._fill(view[held:])

    def _fill(self, view: memoryview) -> int:
        done = 0
        while done < len(view) and not self._has_ended:  # in Python, so Ctrl-C needn't wait for a stalled writer
            size = self._read_some(view[done:])
            done += size
            self._has_ended = not size
        return done


class Opened(NamedTuple):
    stream: Stream  # decompressed
    format: LogFormat | None  # None for text, whose format depends on the options too
    is_seekable: bool

    @property
    def is_text(self) -> bool:
        return self.format is None


@contextmanager
def naming_damage(file: LogFile) -> Iterator[None]:
    """Put the file's name on the errors of pyarrow, of decoding and of the system."""
    with naming_file("read", file.name):
        try:
            yield
        except UnicodeError as error:
            raise undecodable(file.name, error) from None
        except Exception as error:
            arrow_error = getattr(sys.modules.get("pyarrow"), "ArrowException", OSError)
            is_content = isinstance(error, arrow_error | OSError | EOFError | zlib.error)
            if not is_content or isinstance(error, ClasstallyError | MemoryError) or getattr(error, "errno", None):
                raise
            raise _unreadable(file.name, error) from error


def _unreadable(name: str, error: Exception) -> InputError:
    """A sound file may use what pyarrow lacks, and mostly only its message says so."""
    reason = str(error).partition("\n")[0].rstrip(".")
    if "Frame requires too much memory" in reason:
        return InputError(
            f"{name} is compressed with a zstd window over 128 MiB, which isn't read. "
            "Use: zstd -dc --long=31 FILE | classtally score -"
        )
    if isinstance(error, NotImplementedError) or reason.startswith("Not yet implemented"):
        return InputError(f"{name} uses a feature that pyarrow doesn't read ({reason}). Write it without that.")
    return DamagedError(f"{name} is cut short or damaged ({reason}). Write or copy it again.")


@contextmanager
def opened(file: LogFile, advance: Advance) -> Iterator[Opened]:
    with naming_damage(file), ExitStack() as stack:
        source = _source(file, stack)
        if file.size is None:
            _widen_pipe(source)

        def read_some(view: memoryview) -> int:
            size: int = source.readinto1(view)
            advance(size)
            return size

        stream = Stream(read_some, None if file.size is None else lambda size: source.seek(size, io.SEEK_CUR))
        if compression := _match(stream.peek(16), _COMPRESSIONS):
            stream = _decompressed(stream, compression)
        if reason := _match(stream.peek(16), _NOT_READ):
            raise InputError(f"{file.name} {reason}.")
        is_seekable = file.size is not None and not compression
        yield Opened(stream, binary_format(stream.peek(16)), is_seekable)


def _decompressed(stream: Stream, compression: str) -> Stream:
    if compression == "gzip":  # pyarrow refuses the zeros that pad one to a block
        return Stream(gzip.GzipFile(fileobj=cast(Any, stream), mode="rb").readinto)
    pa = require("pyarrow", "logs")
    return Stream(pa.CompressedInputStream(pa.PythonFile(stream, "r"), compression).readinto)


def _source(file: LogFile, stack: ExitStack) -> Any:
    """The file's own bytes. `stack` closes what is opened for them."""
    if file.data is not None:
        return io.BytesIO(file.data)
    if file.path == STDIN:
        return sys.stdin.buffer
    if file.snapshot is not None:
        return SnapshotReader(file.snapshot)
    if is_url(file.path):
        return stack.enter_context(RemoteReader(file.path, file.size, file.version, None))
    return stack.enter_context(open(file.path, "rb"))


def _widen_pipe(pipe: Any) -> None:
    """With the usual 64 KiB, the writer would stall whenever this thread does anything but read."""
    with suppress(ImportError, AttributeError, OSError):
        import fcntl

        fcntl.fcntl(pipe.fileno(), fcntl.F_SETPIPE_SZ, 2**20)


def random_access(file: LogFile, needed: Iterable[range] = ()) -> Any:
    """The file as pyarrow takes it. `needed` are the bytes that will be read, as far as that is known."""
    pa = require("pyarrow", "logs")
    if file.snapshot is not None:
        return pa.PythonFile(SnapshotReader(file.snapshot), "r")
    if is_url(file.path):
        return pa.PythonFile(RemoteReader(file.path, file.size, file.version, needed), "r")
    return pa.OSFile(file.path)


def as_utf8(stream: Stream, encoding: str) -> Stream:
    """The stream in UTF-8 without leading NULs or a BOM. Text that is UTF-8 already is checked later, in chunks."""
    if codecs.lookup(encoding).name not in ("utf-8", "utf-8-sig"):
        stream = _transcoded(stream, encoding)
    while stream.peek(1) == b"\0":  # a writer that keeps its position leaves them when its log is truncated
        ahead = stream.peek(2**20)
        stream.read(len(ahead) - len(ahead.lstrip(b"\0")))
    if stream.peek(3) == codecs.BOM_UTF8:
        stream.read(3)
    return stream


def _transcoded(stream: Stream, encoding: str) -> Stream:
    text = io.TextIOWrapper(cast(Any, stream), encoding, newline="")
    held = io.BytesIO()

    def read_some(view: memoryview) -> int:
        nonlocal held
        if size := held.readinto(view):
            return size
        held = io.BytesIO(text.read(2**16).encode())
        return held.readinto(view)

    return Stream(read_some)


def undecodable(location: str, error: UnicodeError) -> InputError:
    return InputError(
        f"{location}: The text doesn't decode ({getattr(error, 'encoding', error)}). "
        "Name the file's encoding with --encoding, such as --encoding cp1252 or --encoding utf-16."
    )


def _match(start: bytes, table: dict[bytes, str]) -> Any:
    return next((value for magic, value in table.items() if start.startswith(magic)), None)
