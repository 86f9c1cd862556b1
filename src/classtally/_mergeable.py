"""What `Accumulator` and `Comparison` share: one state, and the ways to combine it with others."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self

from classtally._errors import InputError
from classtally._lock import LOCK
from classtally._persistence import Persistent
from classtally._state.merge import check_shard, merge_states
from classtally._state.settings import Settings
from classtally._state.state import State


class Addable(Persistent):
    """`+` and `sum`, as a merge into a copy."""

    @abstractmethod
    def merge(self, *others: Self) -> Self: ...

    def __add__(self, other: Self) -> Self:
        return self.copy().merge(other) if isinstance(other, Persistent) else NotImplemented

    def __radd__(self, other: int) -> Self:
        return self.copy() if type(other) is int and other == 0 else NotImplemented  # where sum() starts


class Mergeable(Addable):
    """Merging is associative and commutative, and `empty()` is its identity."""

    _state: State

    def _start(self, settings: Settings, shard: object = None) -> None:
        self._shard = check_shard(shard)
        self._restore(settings, {}, [State(settings, self._shard)])

    @classmethod
    def _holding(cls, state: State, shard: str | None = None) -> Self:
        """The object for a state that was counted by other means."""
        made = object.__new__(cls)
        made._restore(state.settings, {}, [state])
        made._shard = shard
        state.shards.update([] if shard is None else [shard])
        return made

    def _parts(self) -> tuple[dict[str, Any], Sequence[State]]:
        return {}, [self._state]

    def _restore(self, settings: Settings, values: Mapping[str, Any], states: Sequence[State]) -> None:
        (self._state,) = states
        self._settings = settings

    @property
    def _id_state(self) -> State:
        return self._state

    @property
    def shards(self) -> frozenset[str]:
        """The ids of the shards whose rows are in this state."""
        with LOCK:
            return frozenset(self._state.shards)

    def merge(self, *others: Self, duplicates: Literal["error", "skip"] = "error") -> Self:
        """Add the others' counts in place, aligned by label, and return this object.

        Parameters
        ----------
        others
            States with the same settings. They are left as they are.
        duplicates
            What to do on meeting a shard id twice. "skip" leaves out a state that is wholly in already,
            and still refuses a partial overlap.

        Examples
        --------
        >>> import classtally as ct
        >>> first = ct.Accumulator(shard="monday").update(["a"], ["a"])
        >>> second = ct.Accumulator(shard="tuesday").update(["b"], ["a"])
        >>> first.merge(second, second, duplicates="skip").result().n
        2
        """
        require_kind(self, others)
        merge_states(self._state, [other._state for other in others], duplicates)
        return self

    def reset(self) -> Self:
        """Forget every row and merged shard. The id given as `shard` stays."""
        with LOCK:
            self._start(self._settings, self._shard)
        return self

    def empty(self, *, shard: str | int | None = None) -> Self:
        """A new object with the same settings and no rows, and no shard id unless one is given."""
        fresh = object.__new__(type(self))
        fresh._start(self._settings, shard)
        return fresh

    def __repr__(self) -> str:
        with LOCK:
            rows, labels = self._state.rows, len(self._state.labels)
        return f"<{type(self).__name__}: {rows:,} rows, {labels:,} labels>"


def require_kind(target: Persistent, others: Sequence[object]) -> None:
    for position, other in enumerate(others):
        if getattr(other, "_KIND", None) != target._KIND:
            remedy = "Unpack it: merge(*states)" if isinstance(other, list | tuple) else "Merge like with like"
            raise InputError(
                f"Argument {position + 1} of merge is of type {type(other).__name__}, "
                f"not {type(target).__name__}. {remedy}."
            )
