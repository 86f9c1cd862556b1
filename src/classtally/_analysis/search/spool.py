"""Arrays in a temporary file, so that memory doesn't grow with the rows."""

import tempfile
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from classtally._state.sparse import Array
from classtally._support.files import naming_file

_IN_MEMORY = 2**24  # so that a small log never touches the disk


class Spooled(NamedTuple):
    """Where an array lies."""

    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]


class Spool:
    """Any thread may use it. The file has no name, and ends with the process however that ends."""

    def __init__(self, advance: Callable[[int], None] = lambda _: None) -> None:
        """`advance` is told of the bytes that are read."""
        self.advance = advance
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY, prefix="classtally-")  # noqa: SIM115
        self._size = 0
        self._lock = threading.Lock()

    def close(self) -> None:
        with self._lock:
            self._file.close()

    def put(self, array: Array) -> Spooled:
        with self._lock:
            place = Spooled(self._size, array.shape, array.dtype)
            self._size += array.nbytes
        self.overwrite(place, array)
        return place

    def overwrite(self, place: Spooled, array: Array) -> None:
        data = np.ascontiguousarray(array, place.dtype).data.cast("B")
        with self._lock, naming_file("write", tempfile.gettempdir()):
            self._file.seek(place.offset)
            self._file.write(data)

    def get(self, place: Spooled) -> Array:
        array = np.empty(place.shape, place.dtype)
        with self._lock, naming_file("read", tempfile.gettempdir()):
            self._file.seek(place.offset)
            self._file.readinto(array.data.cast("B"))
        self.advance(array.nbytes)
        return array
