"""What `Accumulator`, `Comparison`, `Window` and `Decayed` share: settings, a lock, saving and copying.

The functions at the end are how the rest of the package gets at their insides.
"""

import base64
import binascii
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal, Self, TypeVar

import classtally
from classtally._api.saved import Saved, read_saved
from classtally._state.settings import Settings
from classtally._state.shards import ShardIds
from classtally._state.state import State
from classtally._support.errors import InputError
from classtally._support.files import PathLike, write_atomically
from classtally._support.locks import Lock

Duplicates = Literal["error", "skip"]


class Stateful(ABC):
    """An object made of states with the same settings, and a few JSON values of its own."""

    _KIND: ClassVar[str]
    _settings: Settings
    _lock: Lock = None  # under which the object changes
    _shard: str | None = None  # pickles hold this name

    @abstractmethod
    def _parts(self) -> tuple[dict[str, Any], Sequence[State]]:
        """The values and states to save, of which the first has the shard ids. Called under the lock."""

    @abstractmethod
    def _restore(self, settings: Settings, values: Mapping[str, Any], states: Sequence[State]) -> None:
        """Become the object whose `_parts` these are."""

    def _require_same_values(self, values: Mapping[str, Any]) -> None:  # noqa: B027
        """Refuse the values of an object that was made with other arguments."""

    def _unsaved(self) -> dict[str, Any]:
        """The attributes that a copy or a pickle keeps, and a file doesn't."""
        return {"_shard": self._shard}

    def to_bytes(self) -> bytes:
        """The saved form. Equal states give equal bytes. `classtally.from_bytes` reads them."""
        with self._lock:
            return Saved(self._KIND, self._settings, *self._parts()).to_bytes()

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
        with read_saved(data, "The data", self._settings.max_bytes) as saved:
            if saved.kind != self._KIND:
                raise InputError(
                    f"state_dict is of the kind {saved.kind}, not {self._KIND}. Load it into one of those."
                )
            self._settings.require_same(saved.settings, "load")
            self._require_same_values(saved.values)
            restored(type(self), saved)  # so that nonsense in it is met before anything changes
        states = [State(self._settings) for _ in saved.states]  # whose labels may be declared in another order
        for state, loaded in zip(states, saved.states, strict=True):
            state.add(loaded.view())
        with self._lock:
            self._restore(self._settings, saved.values, states)

    def __copy__(self) -> Self:
        return self.copy()

    def __deepcopy__(self, memo: object) -> Self:
        return self.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        return classtally.from_bytes, (self.to_bytes(), self._settings.max_bytes), self._unsaved()


class Mergeable(Stateful):
    @abstractmethod
    def merge(self, *others: Self, duplicates: Duplicates = "error") -> Self: ...

    def __add__(self, other: Self) -> Self:
        """A merge into a copy."""
        return self.copy().merge(other) if isinstance(other, Stateful) else NotImplemented

    def __radd__(self, other: int) -> Self:
        """Where `sum` starts."""
        return self.copy() if type(other) is int and other == 0 else NotImplemented

    def _require_kind(self, others: Sequence[object]) -> None:
        for position, other in enumerate(others):
            if not isinstance(other, Stateful) or other._KIND != self._KIND:
                remedy = "Unpack it: merge(*states)" if isinstance(other, list | tuple) else "Merge like with like"
                raise InputError(
                    f"Argument {position + 1} of merge is of type {type(other).__name__}, "
                    f"not {type(self).__name__}. {remedy}."
                )


Kind = TypeVar("Kind", bound=Stateful)


def restored(kind: type[Kind], saved: Saved) -> Kind:
    made = object.__new__(kind)
    made._restore(saved.settings, saved.values, saved.states)
    return made


def holding(kind: type[Kind], state: State, shard: str | None = None) -> Kind:
    """An accumulator or comparison of a state that was counted by other means."""
    made = restored(kind, Saved(kind._KIND, state.settings, {}, [state]))
    made._shard = shard
    state.shards = state.shards.plus(ShardIds([] if shard is None else [shard]))
    return made


def settings_of(stateful: Stateful) -> Settings:
    return stateful._settings


def own_shard_of(stateful: Stateful) -> str | None:
    """The id that it was made with."""
    return stateful._shard


def shards_of(stateful: Stateful) -> ShardIds:
    """The ids of all the shards in it."""
    with stateful._lock:
        return stateful._parts()[1][0].shards
