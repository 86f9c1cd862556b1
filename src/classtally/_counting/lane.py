"""The shortcut for small batches of known integer labels: one kernel call, straight into the state.

It never reports an error. It declines, having changed nothing, and the general route takes the batch.
"""

import weakref
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from classtally import _kernels
from classtally._inputs.coded import Array
from classtally._labels import INT64_MAX, INT64_MIN
from classtally._state.dense import Dense
from classtally._state.layout import ROWS
from classtally._state.state import State

INT64 = np.dtype(np.int64)
MAX_ROWS = 2**16

# Below this, no run of small batches could live long enough to overflow a counter.
_SAFE_ROWS = 2**62


def _decline(*_: Any) -> bool:
    return False


class Lane:
    """Bound to a state's present tables, and used under the lock.

    `add(true, pred)` returns whether it added them. Callers must make sure that both are flat, contiguous,
    native int64 arrays: nothing here checks that.
    """

    def __init__(self, state: State, *, is_open: bool) -> None:
        state = weakref.proxy(state)  # it holds this lane, and a cycle would keep its tables until a collection
        self.add: Callable[[Array, Array], bool] = _decline
        self.rows: Callable[[], int] = (
            partial(state.totals.item, ROWS) if len(state.groups) == 1 else lambda: state.rows
        )
        self._state = state
        self._column_counts: dict[int, bool] = {}
        self._bound = _bind(state) if is_open else None
        self._variants: dict[tuple[bool, bool], Callable[..., bool]] = {}
        if self._bound is not None:
            example = np.empty(0, np.int64)
            self.add = partial(self._variant(None, None, example), None, None)

    def add_with(self, true: Array, pred: Array, groups: Array | None, weights: Array | None) -> bool:
        """`add` for flat, contiguous arrays of one length, with int64 group keys or float64 weights."""
        key = (groups is None, weights is None)
        if key not in self._variants:
            self._variants[key] = self._variant(groups, weights, true)
        return self._variants[key](groups, weights, true, pred)

    def takes_columns(self, width: int) -> bool:
        """Whether every label that it would accept is the number of one of `width` score columns."""
        if width not in self._column_counts:
            declared, keys = self._state.settings.labels, self._state.labels.keys
            if declared is None:
                fits = all(type(key) is int and 0 <= key < width for key in keys)
            else:
                fits = isinstance(declared, range) and len(declared) == width
            self._column_counts[width] = fits
        return self._column_counts[width]

    def _variant(self, groups: Array | None, weights: Array | None, labels: Array) -> Callable[..., bool]:
        state = self._state
        lookup = state.groups.lookup() if groups is not None and state.group_names == ("group",) else None
        if self._bound is None or (groups is not None and not lookup) or (weights is not None and not state.weighted):
            return _decline
        bound = (*self._bound, *((lookup.slots, lookup.low) if lookup else (None, 0)))
        return partial(_kernels.lane.add_rows.unchecked_for(*bound, groups, weights, labels, labels), *bound)


def _bind(state: State) -> tuple[Any, ...] | None:
    settings, pairs = state.settings, state.tables.get("pairs")
    if settings.multilabel or settings.paired or settings.needs_scores or state.rows_met > _SAFE_ROWS:
        return None
    if pairs is not None and (state.weighted or not isinstance(pairs, Dense)):
        return None
    ignore = settings.ignore if isinstance(settings.ignore, int) else None
    if ignore is not None and not INT64_MIN <= ignore <= INT64_MAX:
        return None
    slots, low = None, 0
    classes, keys = state.dense("classes"), state.labels.keys
    is_identity = isinstance(keys, range) or (
        isinstance(keys, list) and keys[-1:] == [classes.values.shape[1] - 1] and keys == list(range(len(keys)))
    )
    if not is_identity:
        if (lookup := state.labels.lookup()) is None:
            return None
        low, slots = lookup
    dense_pairs = pairs.values if isinstance(pairs, Dense) else None
    return state.totals, classes.values, classes.carry, dense_pairs, slots, low, ignore
