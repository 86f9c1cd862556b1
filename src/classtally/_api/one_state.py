"""What `Accumulator` and `Comparison` share: all their rows are in one state."""

from collections.abc import Mapping, Sequence
from typing import Any, Self, cast

from classtally._api.base import Duplicates, Mergeable, Stateful, holding
from classtally._reports.wording import plural
from classtally._state.merge import check_shard, merge_states
from classtally._state.regrouping import key_tests, regrouped
from classtally._state.running_sum import RunningSum
from classtally._state.settings import Settings
from classtally._state.state import State
from classtally._support.locks import new_lock
from classtally._update.warnings import Warner


class _StateOfSum:
    """Gives the result of `+` its state on first use. Any other object has its own `_state`, which hides this."""

    def __get__(self, counter: "OneState | None", _: object) -> Any:
        return self if counter is None else counter._take_sum()


class OneState(Mergeable):
    _state: State = _StateOfSum()  # type: ignore[assignment]
    _sum: RunningSum | None = None

    def _begin(self, settings: Settings, shard: object) -> None:
        self._shard = check_shard(shard)
        self._restore(settings, {}, [State(settings, self._shard)])

    def _restore(self, settings: Settings, values: Mapping[str, Any], states: Sequence[State]) -> None:
        self._settings = settings
        self._warner = Warner()
        (self._state,) = states
        self._sum = None
        self._lock = self._state.lock

    def _parts(self) -> tuple[dict[str, Any], Sequence[State]]:
        return {}, [self._flushed()]

    def _flushed(self) -> State:
        """The state, with every update in it."""
        return self._state

    def _take_sum(self) -> State:
        with self._lock:
            if self._sum is not None:
                state = self._sum.take()
                state.lock = self._lock
                vars(self).update(_state=state, _sum=None)
        return cast(State, vars(self)["_state"])

    def _like_this(self, state: State, shard: str | None = None) -> Self:
        made = holding(type(self), state, shard)
        vars(made).update(self._unsaved(), _shard=shard)
        return made

    def regroup(self, by: str | Sequence[str] = (), *, where: Mapping[str, Any] | None = None) -> Self:
        """A new one with coarser slices, or with only some of them.

        Parameters
        ----------
        by
            The group columns to keep. The others are summed over.
        where
            For some group columns, the key or keys to keep.

        Examples
        --------
        >>> import classtally as ct
        >>> acc = ct.Accumulator().update([0, 1], [0, 0], groups={"model": ["v1", "v2"], "region": ["eu", "eu"]})
        >>> acc.regroup("region", where={"model": ["v2"]}).result().groups["eu"].accuracy()
        0.0
        """
        state = self._flushed()
        return self._like_this(regrouped(state, [by] if isinstance(by, str) else list(by), key_tests(state, where)))

    def merge(self, *others: Self, duplicates: Duplicates = "error") -> Self:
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
        self._require_kind(others)
        merge_states(self._flushed(), [other._flushed() for other in others], duplicates)
        self._settings = self._state.settings  # a table that another lacked has been dropped
        return self

    def __add__(self, other: Self) -> Self:
        """A merge into a copy."""
        if not isinstance(other, Stateful):
            return NotImplemented
        self._require_kind([other])
        term = other._flushed()
        with self._lock:
            total = None if self._sum is None else self._sum.plus(term)
        if total is None:
            total = RunningSum(self.copy().merge(other)._state)
        assert total.state is not None
        made = self._like_this(total.state)
        del made._state
        vars(made).update(self._unsaved(), _sum=total, _lock=new_lock())  # the state may pass to the next sum
        return made

    @property
    def shards(self) -> frozenset[str]:
        """The ids of the shards whose rows are in this state."""
        with self._lock:
            return frozenset(self._state.shards)

    def reset(self) -> Self:
        """Forget every row and merged shard. The id given as `shard` stays."""
        self._restore(self._settings, {}, [State(self._settings, self._shard)])
        return self

    def empty(self, *, shard: str | int | None = None) -> Self:
        """A new one with the same settings and no rows, and no shard id unless one is given."""
        return self._like_this(State(self._settings), check_shard(shard))

    def __repr__(self) -> str:
        with self._lock:
            rows = self._state.rows // self._settings.copies_of_a_row
            return f"<{type(self).__name__}: {plural(rows, 'row')}, {plural(len(self._state.labels), 'label')}>"


def state_of(counter: OneState) -> State:
    return counter._flushed()
