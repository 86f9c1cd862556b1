"""Reading a file behind a URL: in few large requests, and all of it from one version."""

import bisect
import io
import shutil
import tempfile
import threading
import weakref
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import IO, Any

from classtally._support.errors import FileError
from classtally._support.files import file_system, is_http, naming_file, open_file

REQUEST_BYTES = 2**23
_GAP_BYTES = 2**20  # fetching this much takes about as long as starting another request


@dataclass(unsafe_hash=True)
class Version:
    """The content that a URL had when it was listed. All readers of that file share it."""

    tag: str | None  # None where the store gives none
    _copy: IO[bytes] | None = field(default=None, compare=False)
    _lock: Any = field(default_factory=threading.Lock, compare=False)

    @staticmethod
    def of(details: Mapping[str, Any]) -> "Version":
        """From what fsspec says of a file."""
        tags = (details.get(key) for key in ("ETag", "generation", "etag", "Last-Modified"))
        return Version(next((str(tag).strip('"') for tag in tags if tag), None))

    def __reduce__(self) -> tuple[Any, ...]:
        return Version, (self.tag,)

    def require_current(self, url: str, details: Mapping[str, Any]) -> None:
        now = Version.of(details).tag
        if self.tag and now and now != self.tag:
            raise FileError(f"{url} was replaced while it was being read. Run again once it is written.")

    @property
    def is_copied(self) -> bool:
        return self._copy is not None

    def read_copy(self, url: str, start: int, size: int) -> bytes:
        """For a server without ranges, whose file is downloaded once, to a temporary file."""
        with self._lock:
            if self._copy is None:
                copy = tempfile.TemporaryFile()  # noqa: SIM115
                weakref.finalize(self, copy.close)
                with open_file(url, block_size=0) as stream:
                    shutil.copyfileobj(stream, copy, REQUEST_BYTES)
                self.require_current(url, stream.fs.info(url))
                self._copy = copy
            self._copy.seek(start)
            return self._copy.read(size)


class RemoteReader(io.RawIOBase):
    """Each range must come whole.

    `needed` are the ranges that will be read, so that neighbours can be fetched together. Without it, the file is
    taken to be read in order, and every request but the first looks ahead.
    """

    def __init__(self, url: str, size: int | None, version: Version | None, needed: Iterable[range] | None) -> None:
        self._url = url
        self._size = size
        self._version = version or Version(None)
        self._position = 0
        self._is_in_order = needed is None
        self._requests = _joined(needed or ())
        self._held: dict[range, bytes] = {}
        self._file = open_file(url, cache_type="none")

    def readable(self) -> bool:
        return True

    seekable = readable

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size or 0}
        self._position = origins[whence] + offset
        return self._position

    def readinto(self, buffer: Any) -> int:
        with naming_file("read", self._url):
            if self._size is None:
                data = self._file.read(len(buffer))
            else:
                data = self._bytes_of(range(self._position, min(self._position + len(buffer), self._size)))
        memoryview(buffer).cast("B")[: len(data)] = data
        self._position += len(data)
        return len(data)

    readinto1 = readinto

    def _bytes_of(self, wanted: range) -> bytes | memoryview:
        """Read in order, that may be only the first of them."""
        if not wanted:
            return b""
        request = self._request_in_order(wanted) if self._is_in_order else self._request_around(wanted)
        if request is None:
            return self._fetch(wanted)
        if request not in self._held:
            if self._is_in_order:
                self._held.clear()
            self._held[request] = self._fetch(request)
        return memoryview(self._held[request])[wanted.start - request.start : wanted.stop - request.start]

    def _request_in_order(self, wanted: range) -> range:
        last = next(iter(self._held), None)
        if last is None:
            return wanted  # which may be all that is needed, to tell the format
        if wanted.start in last:
            return last
        return range(wanted.start, min(wanted.start + REQUEST_BYTES, self._size or 0))

    def _request_around(self, wanted: range) -> range | None:
        index = bisect.bisect_right(self._requests, wanted.start, key=lambda request: request.start) - 1
        return self._requests[index] if index >= 0 and wanted.stop <= self._requests[index].stop else None

    def _fetch(self, wanted: range) -> bytes:
        data = self._fetch_from_server(wanted) if is_http(self._url) else self._fetch_from_store(wanted)
        if len(data) < len(wanted):
            raise OSError(f"{len(data):,} of {len(wanted):,} bytes arrived")
        return data

    def _fetch_from_store(self, wanted: range) -> bytes:
        """A store's client keeps to the version that it opened."""
        if self._version.tag:
            self._version.require_current(self._url, getattr(self._file, "details", {}))
        self._file.seek(wanted.start)
        return self._file.read(len(wanted))

    def _fetch_from_server(self, wanted: range) -> bytes:
        if self._file.size is not None and not self._version.is_copied:
            with suppress(ValueError):  # fsspec's word for a server without ranges
                self._file.seek(wanted.start)
                data = self._file.read(len(wanted))
                self._version.require_current(self._url, file_system(self._url)[0].info(self._url))
                return data
        return self._version.read_copy(self._url, wanted.start, len(wanted))

    def close(self) -> None:
        super().close()
        self._held.clear()
        with suppress(AttributeError):  # it never opened
            self._file.close()


def _joined(needed: Iterable[range]) -> list[range]:
    """Neighbours as one request. A long range is left out, since it is better read in pieces than held."""
    requests: list[range] = []
    for each in sorted(needed, key=lambda each: each.start):
        if len(each) > REQUEST_BYTES:
            continue
        last = requests[-1] if requests else None
        if last and each.start - last.stop <= _GAP_BYTES and each.stop - last.start <= 2 * REQUEST_BYTES:
            requests[-1] = range(last.start, max(last.stop, each.stop))
        else:
            requests.append(each)
    return requests
