"""The state of `a + b`, until something other than a further `+` needs it.

`sum` drops each result as soon as it has added to it, so copying each would take quadratic time. The next result takes
the state over instead. In case the earlier one is still used, it keeps the terms from which to make its state again.
"""

from collections.abc import Iterator
from typing import NamedTuple

from classtally._state.merge import add_state, merge_states
from classtally._state.sparse import Listing
from classtally._state.state import State

_OVERHEAD_BYTES = 1024  # about what a state takes without its tables


class _Terms(NamedTuple):
    """A linked list of states that never change, the last first."""

    state: State
    earlier: "_Terms | None"
    room: int  # the bytes that further terms may take, so that they never weigh more than half of the first


class RunningSum:
    """Use it under a lock."""

    def __init__(self, state: State, terms: _Terms | None = None) -> None:
        self.state: State | None = state
        self._terms = terms

    def take(self) -> State:
        """A state that the caller may change."""
        state = self.state
        self.state = None
        if state is None:
            first, *later = reversed(list(self._states()))
            state = first.copy()
            for term in later:
                add_state(state, term, None)
        return state

    def plus(self, other: State) -> "RunningSum":
        size = _size(other)
        if self._terms is None or size > self._terms.room:
            state = self.take()
            self._terms = _Terms(state, None, _size(state) // 2)
        room = self._terms.room - size
        terms = _Terms(other.copy(), self._terms, room) if room >= 0 else None
        total = self.take()
        merge_states(total, [other if terms is None else terms.state], "error")
        return RunningSum(total, terms)

    def _states(self) -> Iterator[State]:
        terms = self._terms
        while terms is not None:
            yield terms.state
            terms = terms.earlier


def _size(state: State) -> int:
    tables = (table if isinstance(table, Listing) else table.values for table in state.tables.values())
    return _OVERHEAD_BYTES + state.labels.nbytes + state.groups.nbytes + sum(table.nbytes for table in tables)
