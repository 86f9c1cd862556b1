"""Saving, loading and copying, for every kind of state."""

import base64
import binascii
import os
import sys
import zipfile
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self, TypeVar

from classtally._state import container
from classtally._state.encoding import decode, encode
from classtally._state.settings import DEFAULT_MAX_BYTES, TASK_FLAGS, Settings, make_settings, too_large, whole_number
from classtally._state.shards import ShardIds
from classtally._state.sparse import Array
from classtally._state.state import State
from classtally._support.errors import ClasstallyError, InputError
from classtally._support.files import PathLike, is_url, naming_file, open_file, write_atomically
from classtally._support.locks import Lock
from classtally._tasks import task_for

Mergeable = TypeVar("Mergeable", bound="Persistent")

_CLASSES = {"accumulator": "Accumulator", "comparison": "Comparison", "decayed": "Decayed", "window": "Window"}
_CONTAINER_BYTES = 2**16  # what a file may take beyond the state in it


class Persistent(ABC):
    """An object made of states with the same settings, and a few JSON values of its own."""

    _KIND: ClassVar[str]
    _settings: Settings
    _lock: Lock = None  # under which the object changes
    _shard: str | None = None

    @classmethod
    def _holding(cls, state: State, shard: str | None = None) -> Self:
        """An object of one state, which was counted by other means."""
        made = object.__new__(cls)
        made._restore(state.settings, {}, [state])
        made._shard = shard
        state.shards = state.shards.plus(ShardIds([] if shard is None else [shard]))
        return made

    @abstractmethod
    def _parts(self) -> tuple[dict[str, Any], Sequence[State]]:
        """The values and states to save. Called under the lock."""

    @abstractmethod
    def _restore(self, settings: Settings, values: Mapping[str, Any], states: Sequence[State]) -> None:
        """Become the object whose `_parts` these are."""

    @property
    def _shards(self) -> ShardIds:
        return self._parts()[1][0].shards

    def to_bytes(self) -> bytes:
        """The saved form. Equal states give equal bytes. `classtally.from_bytes` reads them."""
        entries, arrays = [], dict[str, Array]()
        with self._lock:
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
        with self._lock:
            values, states = self._parts()
            copied._restore(self._settings, values, [state.copy() for state in states])
        vars(copied).update(self._unsaved())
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
        values, states = loaded._parts()
        own = [State(self._settings) for _ in states]  # whose labels may be declared in another order
        for state, saved in zip(own, states, strict=True):
            state.add(saved.view())
        with self._lock:
            self._restore(self._settings, values, own)

    def _require_same_values(self, other: Self) -> None:  # noqa: B027
        """Refuse an object whose own settings differ."""

    def __copy__(self) -> Self:
        return self.copy()

    def __deepcopy__(self, memo: object) -> Self:
        return self.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        return from_bytes, (self.to_bytes(), self._settings.max_bytes), self._unsaved()

    def _unsaved(self) -> dict[str, Any]:
        """What a copy or a pickle keeps, and a file doesn't."""
        return {"_shard": self._shard}

    def _require_kind(self, others: Sequence[object]) -> None:
        for position, other in enumerate(others):
            if getattr(other, "_KIND", None) != self._KIND:
                remedy = "Unpack it: merge(*states)" if isinstance(other, list | tuple) else "Merge like with like"
                raise InputError(
                    f"Argument {position + 1} of merge is of type {type(other).__name__}, "
                    f"not {type(self).__name__}. {remedy}."
                )


def plus(self: Mergeable, other: Mergeable) -> Mergeable:
    """`+` for whatever merges, as a merge into a copy."""
    return self.copy().merge(other) if isinstance(other, Persistent) else NotImplemented  # type: ignore[attr-defined]


def plus_zero(self: Mergeable, other: int) -> Mergeable:
    """Where `sum` starts."""
    return self.copy() if type(other) is int and other == 0 else NotImplemented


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
        size = file.size if is_url(path) else os.fstat(file.fileno()).st_size
        if start == b"PK" and size > max_bytes + _CONTAINER_BYTES:
            raise InputError(f"{path}: {too_large(size, max_bytes)}")
        data = start + file.read() if start == b"PK" else start  # a log given by mistake is not read
    return _read(data, str(path), max_bytes)


def _read(data: bytes, name: str, max_bytes: int) -> Persistent:
    try:
        header, arrays = container.unpack(data, name)
        try:
            saved = dict(header["settings"])
            task = task_for(*filter(saved.get, TASK_FLAGS))
            saved = {name: value for name, value in saved.items() if name not in ("multilabel", "paired")}
            settings = make_settings(task, **saved, max_bytes=max_bytes)
            states = [decode(settings, entry, arrays, f"{number}/") for number, entry in enumerate(header["states"])]
        except ClasstallyError as error:
            raise InputError(f"{name}: {error}") from None
        restored = object.__new__(getattr(sys.modules["classtally"], _CLASSES[header["kind"]]))
        restored._restore(settings, header["values"], states)
    except ClasstallyError:
        raise
    except (ValueError, LookupError, TypeError, zipfile.BadZipFile) as error:
        raise InputError(f"{name} is not a valid classtally state ({error}). Save it again.") from error
    return restored


# Pickles name this function, and must not depend on where it is defined.
from_bytes.__module__ = "classtally"
