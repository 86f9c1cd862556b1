"""Opening what was saved."""

import os

from classtally._api.accumulator import Accumulator
from classtally._api.base import restored
from classtally._api.comparison import Comparison
from classtally._api.decayed import Decayed
from classtally._api.saved import read_saved
from classtally._api.window import Window
from classtally._state.settings import DEFAULT_MAX_BYTES, too_large, whole_number
from classtally._support.errors import InputError
from classtally._support.files import PathLike, is_url, naming_file, open_file
from classtally._support.public import public

Loaded = Accumulator | Comparison | Window | Decayed

_KINDS: dict[str, type[Loaded]] = {
    "accumulator": Accumulator,
    "comparison": Comparison,
    "decayed": Decayed,
    "window": Window,
}
_CONTAINER_BYTES = 2**16  # what a file may take beyond the state in it


@public
def from_bytes(data: bytes, max_bytes: int = DEFAULT_MAX_BYTES) -> Loaded:
    """The object that `to_bytes` was called on. See `load`.

    Examples
    --------
    >>> import classtally as ct
    >>> ct.from_bytes(ct.Accumulator().update([1, 2], [1, 1]).to_bytes()).result().n
    2
    """
    if not isinstance(data, bytes | bytearray | memoryview):
        raise InputError(f"data is a {type(data).__name__}. Pass the bytes from to_bytes(); for a path, use load().")
    return _read(bytes(data), "The data", whole_number(max_bytes, "max_bytes"))


@public
def load(path: PathLike, max_bytes: int = DEFAULT_MAX_BYTES) -> Loaded:
    """The `Accumulator`, `Comparison`, `Window` or `Decayed` that was saved at `path`, which may be a URL.

    A file that is cut, altered, foreign or from a newer classtally is refused, and so is one whose state
    would take more than `max_bytes`. Nothing in it is ever run.

    Examples
    --------
    >>> import classtally as ct, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     ct.Accumulator().update([1, 2], [1, 1]).save(f"{folder}/shard.tally")
    ...     ct.load(f"{folder}/shard.tally").result().accuracy()
    0.5
    """
    max_bytes = whole_number(max_bytes, "max_bytes")
    with naming_file("read", path), open_file(path) as file:
        start = file.read(2)
        size = (file.size or 0) if is_url(path) else os.fstat(file.fileno()).st_size
        if start == b"PK" and size > max_bytes + _CONTAINER_BYTES:
            raise InputError(f"{path}: {too_large(size, max_bytes)}")
        if start != b"PK":
            data = start  # a log given by mistake is not read
        elif is_url(path):
            with open_file(path) as whole:  # not every server can go on from the middle
                data = whole.read()
        else:
            data = start + file.read()
    return _read(data, str(path), max_bytes)


def _read(data: bytes, source: str, max_bytes: int) -> Loaded:
    with read_saved(data, source, max_bytes) as saved:
        return restored(_KINDS[saved.kind], saved)
