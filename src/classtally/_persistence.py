"""Saving, loading and copying, for every kind of state."""

import base64
import binascii
import os
import zipfile
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

from classtally._errors import ClasstallyError, InputError
from classtally._files import PathLike, naming_file, write_atomically
from classtally._lock import LOCK
from classtally._state import container
from classtally._state.encoding import decode, encode
from classtally._state.settings import DEFAULT_MAX_BYTES, Settings, make_settings, too_large, whole_number
from classtally._state.sparse import Array
from classtally._state.state import State

_KINDS: dict[str, type["Persistent"]] = {}
_CONTAINER_BYTES = 2**16  # what a file may take beyond the state in it


class Persistent(ABC):
    """An object made of states with the same settings, and a few JSON values of its own."""

    _KIND: ClassVar[str]
    _settings: Settings
    _shard: str | None = None

    def __init_subclass__(cls) -> None:
        if "_KIND" in vars(cls):
            _KINDS.setdefault(cls._KIND, cls)

    @abstractmethod
    def _parts(self) -> tuple[dict[str, Any], Sequence[State]]:
        """The values and states to save. Called under the lock."""

    @abstractmethod
    def _restore(self, settings: Settings, values: Mapping[str, Any], states: Sequence[State]) -> None:
        """Become the object whose `_parts` these are."""

    def to_bytes(self) -> bytes:
        """The saved form. Equal states give equal bytes. `classtally.from_bytes` reads them."""
        entries, arrays = [], dict[str, Array]()
        with LOCK:
            values, states = self._parts()
            for number, state in enumerate(states):
                entry, tables = encode(state, f"{number}/")
                entries.append(entry)
                arrays |= tables
        header = {"kind": self._KIND, "settings": self._settings.arguments(), "values": values, "states": entries}
        return container.pack(header, arrays)

    def save(self, path: PathLike) -> None:
        """Write a `.tally` file for `classtally.load`. If that fails midway, an older file stays whole."""
        write_atomically(path, self.to_bytes())

    def copy(self) -> Self:
        """An independent object with the same content and shard ids."""
        copied = object.__new__(type(self))
        with LOCK:
            values, states = self._parts()
            copied._restore(self._settings, values, [state.copy() for state in states])
        copied._shard = self._shard
        return copied

    def state_dict(self) -> dict[str, str]:
        """The saved form as plain text in a dict, which `torch.load` accepts under `weights_only`."""
        return {"classtally": base64.b64encode(self.to_bytes()).decode()}

    def load_state_dict(self, state_dict: Mapping[str, str]) -> None:
        """Replace the content with that of a `state_dict()` taken under the same settings."""
        try:
            data = base64.b64decode(state_dict["classtally"])
        except (KeyError, TypeError, binascii.Error):
            raise InputError("state_dict holds no classtally state. Pass what state_dict() returned.") from None
        loaded = from_bytes(data, self._settings.max_bytes)
        if loaded._KIND != self._KIND:
            raise InputError(f"state_dict is of the kind {loaded._KIND}, not {self._KIND}. Load it into one of those.")
        self._settings.require_same(loaded._settings, "load")
        self._require_same_values(loaded)
        with LOCK:
            self._restore(loaded._settings, *loaded._parts())

    def _require_same_values(self, other: Self) -> None:  # noqa: B027
        """Refuse an object whose own settings differ."""

    def __copy__(self) -> Self:
        return self.copy()

    def __deepcopy__(self, memo: object) -> Self:
        return self.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        return from_bytes, (self.to_bytes(), self._settings.max_bytes), {"_shard": self._shard}


def from_bytes(data: bytes, max_bytes: int = DEFAULT_MAX_BYTES) -> Any:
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


def load(path: PathLike, max_bytes: int = DEFAULT_MAX_BYTES) -> Any:
    """The `Accumulator`, `Comparison`, `Window` or `Decayed` that was saved at `path`.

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
    with naming_file("read", path), Path(path).open("rb") as file:
        start = file.read(2)
        size = os.fstat(file.fileno()).st_size
        if start == b"PK" and size > max_bytes + _CONTAINER_BYTES:
            raise InputError(f"{path}: {too_large(size, max_bytes)}")
        data = start + file.read() if start == b"PK" else start  # a log given by mistake is not read
    return _read(data, str(path), max_bytes)


def _read(data: bytes, name: str, max_bytes: int) -> Persistent:
    try:
        header, arrays = container.unpack(data, name)
        try:
            settings = make_settings(**header["settings"], max_bytes=max_bytes)
            states = [decode(settings, entry, arrays, f"{number}/") for number, entry in enumerate(header["states"])]
        except ClasstallyError as error:
            raise InputError(f"{name}: {error}") from None
        restored = object.__new__(_KINDS[header["kind"]])
        restored._restore(settings, header["values"], states)
    except ClasstallyError:
        raise
    except (ValueError, LookupError, TypeError, zipfile.BadZipFile) as error:
        raise InputError(f"{name} is not a valid classtally state ({error}). Save it again.") from error
    return restored


# Pickles name this function, and must not depend on where it is defined.
from_bytes.__module__ = "classtally"
