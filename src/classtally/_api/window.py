"""A sliding window: a ring of states, merged on reading."""

import math
import numbers
import operator
import sys
import time as clock
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Self

import numpy as np

from classtally._api.accumulator import Accumulator, template_state
from classtally._api.base import Duplicates, Mergeable, own_shard_of
from classtally._api.result import Result, result_of
from classtally._inputs.arrays import Array
from classtally._inputs.batch import Batch
from classtally._inputs.row_options import row_arguments, without_rows
from classtally._inputs.times import as_seconds
from classtally._state.dense import Undo
from classtally._state.merge import check_duplicates, is_duplicate, merge_state
from classtally._state.settings import Settings, whole_number
from classtally._state.state import State, overflow_error, transaction
from classtally._support.errors import ClasstallyWarning, InputError, quote, warn
from classtally._support.labels import INT64_MAX
from classtally._support.locks import new_lock, run_holding
from classtally._support.public import public
from classtally._support.tracing import untraced
from classtally._update.ring import Advance, Ring
from classtally._update.routes import on_host
from classtally._update.rows import row_counts
from classtally._update.splitting import split_by_rows, split_by_step, split_evenly

_DEFAULT_BUCKETS = 10
_MAX_STEP = 2**62


@public
class Window(Mergeable):
    """The last `rows` rows or `seconds` seconds of a stream.

    The window is cut into `buckets` steps, and moves a whole step at a time. It never covers more than its
    length, and falls short of it by less than one step. With `buckets=rows` it is exact.

    Parameters
    ----------
    like
        An accumulator without rows, whose settings and shard id are used.
    rows
        The length in rows that count: masked, ignored and weightless rows don't move the window.
    seconds
        The length in time, up to the newest time seen. A late row joins the step that it belongs to; if
        that has left the window, it is counted in `late` and nowhere else.
    buckets
        The number of steps. Memory, and the cost of `result`, grow with it.

    Examples
    --------
    >>> import classtally as ct
    >>> window = ct.Window(ct.Accumulator(), rows=2).update([2, 0, 1], [0, 0, 1])
    >>> window.result().labels, window.result().accuracy()
    ((0, 1), 1.0)
    """

    _KIND = "window"

    def __init__(
        self,
        like: Accumulator,
        *,
        rows: int | None = None,
        seconds: float | None = None,
        buckets: int = _DEFAULT_BUCKETS,
    ) -> None:
        template = template_state(like)
        position = 0 if seconds is None else None
        values: dict[str, Any] = {
            "rows": rows,
            "seconds": seconds,
            "buckets": buckets,
            "position": position,
            "late": 0,
            "steps": [],
        }
        self._shard = own_shard_of(like)
        self._restore(template.settings, values, [template])

    def _restore(self, settings: Settings, values: Mapping[str, Any], states: Sequence[State]) -> None:
        self._rows, self._seconds = _checked_length(values["rows"], values["seconds"])
        self._buckets = whole_number(values["buckets"], "buckets")
        self._step = self._seconds / self._buckets if self._rows is None else -(-self._rows // self._buckets)
        if not self._step:
            raise _short_steps_error()
        self._settings = settings
        self._lock = self._lock or new_lock()
        self._id_state = states[0]  # it holds only shard ids, which outlive every step
        steps = dict(zip(map(operator.index, values["steps"]), states[1:], strict=True))
        newest = max(steps, default=None)
        if self._rows is None and (steps or values["position"] is not None):
            newest = operator.index(values["position"])
        self._ring = Ring(settings, steps, newest, operator.index(values["late"]))

    def _parts(self) -> tuple[dict[str, Any], Sequence[State]]:
        steps = {step: state for step, state in self._live().items() if state.rows_met}
        values = self._lengths() | {"position": self._position, "late": self._ring.late, "steps": list(steps)}
        return values, [self._id_state, *(self._ring.combined([state]) for state in steps.values())]

    def _lengths(self) -> dict[str, Any]:
        return {"rows": self._rows, "seconds": self._seconds, "buckets": self._buckets}

    def _require_same_values(self, values: Mapping[str, Any]) -> None:
        mine = tuple(self._lengths().values())
        theirs = tuple(values[name] for name in self._lengths())
        if mine != theirs:
            raise InputError(
                f"The windows differ in (rows, seconds, buckets): {mine} against {theirs}. Make them alike."
            )

    @property
    def late(self) -> int:
        """How many rows came with a time that had left the window already."""
        return self._ring.late

    @untraced
    def update(
        self,
        y_true: Any,
        y_pred: Any,
        *,
        axis: int = -1,
        time: Any = None,
        sample_weight: Any = None,
        counts: Any = None,
        mask: Any = None,
        groups: Any = None,
        clusters: Any = None,
    ) -> Self:
        """As `Accumulator.update`.

        For a window in seconds, `time` is one time or one a row, as seconds since 1970 or as datetimes
        (UTC unless they say otherwise). Left out, it is now.
        """
        settings = self._settings
        arguments = row_arguments(sample_weight, counts, mask, groups, clusters)
        return self._add(settings.task.prepare_labels(settings, y_true, y_pred, axis, arguments), time)

    @untraced
    def update_logits(
        self,
        y_true: Any,
        logits: Any,
        *,
        axis: int = -1,
        time: Any = None,
        sample_weight: Any = None,
        counts: Any = None,
        mask: Any = None,
        groups: Any = None,
        clusters: Any = None,
    ) -> Self:
        """As `Accumulator.update_logits`. See `update` for `time`."""
        settings = self._settings
        arguments = row_arguments(sample_weight, counts, mask, groups, clusters)
        return self._add(settings.task.prepare_scores(settings, y_true, logits, True, axis, arguments), time)

    @untraced
    def update_proba(
        self,
        y_true: Any,
        probabilities: Any,
        *,
        axis: int = -1,
        time: Any = None,
        sample_weight: Any = None,
        counts: Any = None,
        mask: Any = None,
        groups: Any = None,
        clusters: Any = None,
    ) -> Self:
        """As `Accumulator.update_proba`. See `update` for `time`."""
        settings = self._settings
        arguments = row_arguments(sample_weight, counts, mask, groups, clusters)
        return self._add(settings.task.prepare_scores(settings, y_true, probabilities, False, axis, arguments), time)

    @untraced
    def result(self, *, now: Any = None) -> Result:
        """The metrics of the rows in the window.

        A window in seconds ends at the newest time seen. Pass `now` to read it as of a later time, so that
        a stream that has gone quiet shows as empty.
        """
        later = None if now is None else int(self._steps_at(now, (1,), "now")[0])
        with self._lock:
            oldest = -math.inf if later is None else later - self._buckets + 1
            states = [state for step, state in self._live().items() if step >= oldest]
            combined = self._ring.combined(states, is_for_reading=True)
            newest = self._ring.newest
        is_past = later is not None and newest is not None and later < newest - 1  # clocks may differ
        if is_past:
            text = "now is not used: it is before the newest time seen, and a window can't be read as of the past."
            warn(ClasstallyWarning("unused", text))
        return result_of(combined)

    def merge(self, *others: Self, duplicates: Duplicates = "error") -> Self:
        """Add windows of the same seconds and settings, step by step. See `Accumulator.merge`."""
        self._require_kind(others)
        check_duplicates(duplicates)
        if self._seconds is None:
            raise InputError("Windows of rows don't merge, since their rows have no common order. Use seconds=.")
        run_holding([window._lock for window in (self, *others)], partial(self._merge_locked, others, duplicates))
        return self

    def _merge_locked(self, others: Sequence[Self], duplicates: Duplicates) -> None:
        with transaction() as undo:
            self._ring.begin_merge(undo)
            for other in [other.copy() if other is self else other for other in others]:
                self._settings.require_same(other._settings)
                self._require_same_values(other._lengths())
                if not is_duplicate(self._id_state, other._id_state, duplicates):
                    self._absorb(other, undo)

    def _absorb(self, other: Self, undo: Undo) -> None:
        merge_state(self._id_state, other._id_state, undo)
        self._ring.late += other.late
        for step, state in other._live().items():
            self._ring.absorb(step, state, undo)
        if other._ring.newest is not None:
            self._move_to(other._ring.newest)

    def _move_to(self, step: int) -> None:
        """Let a window in seconds end at that step, unless it ends later already."""
        newest = step if self._ring.newest is None else max(step, self._ring.newest)
        self._ring.move_to(newest, self._oldest_step(newest))

    def __repr__(self) -> str:
        return f"<Window: {self._rows:,} rows>" if self._rows else f"<Window: {self._seconds:g} seconds>"

    @property
    def _position(self) -> Any:
        """The rows counted so far, or the newest step in time."""
        newest = self._ring.newest
        if self._rows is None:
            return newest
        return 0 if newest is None else newest * self._step + self._ring.steps[newest].rows

    def _oldest_step(self, position: int) -> int:
        """The first step that lies wholly inside the window."""
        return position - self._buckets + 1 if self._rows is None else -((self._rows - position) // self._step)

    def _live(self) -> dict[int, State]:
        oldest = self._oldest_step(self._position or 0)
        return {step: state for step, state in sorted(self._ring.steps.items()) if step >= oldest}

    def _add(self, batch: Batch, time: Any) -> Self:
        if not batch.is_plain:
            batch = on_host(self._settings, batch)
        with self._lock:
            if self._rows is None:
                self._add_by_time(batch, clock.time() if time is None else time)
            elif time is None:
                self._add_by_rows(batch)
            else:
                raise InputError("time is given, but this window is measured in rows. Make it with seconds=.")
        return self

    def _add_by_rows(self, batch: Batch) -> None:
        ring = self._ring
        first = self._position
        room = -first % self._step  # in the newest step
        if not batch.size or (batch.size <= room and batch.options.counts is None and ring.add_to_newest(batch)):
            return
        rows = row_counts(self._settings, batch) if batch.may_drop_rows or self._settings.ignore else None
        last = first + (batch.size if rows is None else int(rows.counted.sum()))
        if last > INT64_MAX:
            raise overflow_error()
        oldest = self._oldest_step(last)
        newest = (last - 1) // self._step if last > first else ring.newest
        split = partial(split_evenly, batch) if rows is None else partial(split_by_rows, batch, rows)
        ring.add_parts(batch, partial(split, first, self._step, oldest), Advance(newest, oldest))

    def _add_by_time(self, batch: Batch, time: Any) -> None:
        ring = self._ring
        is_now = type(time) in (float, int) and time // self._step == ring.newest
        if not batch.size or (is_now and ring.add_to_newest(batch)):
            return
        steps = np.broadcast_to(self._steps_at(time, batch.shape or (1,), "time"), batch.size)
        if np.ma.is_masked(time):
            batch = without_rows(batch, np.ma.getmaskarray(time), "time")
        rows = row_counts(self._settings, batch)
        is_counted = rows.counted > 0
        own = steps[is_counted]
        newest = ring.newest
        late = 0
        if len(own):
            # A row is late against the rows before it, so that the split into batches doesn't matter.
            reached = np.maximum.accumulate(own if newest is None else np.maximum(own, newest))
            newest = int(reached[-1])
            late = int(rows.counted[is_counted][own <= reached - self._buckets].sum())
        oldest = -math.inf if newest is None else self._oldest_step(newest)
        ring.add_parts(batch, partial(split_by_step, batch, rows, steps, oldest), Advance(newest, oldest, late))

    def _steps_at(self, time: Any, shape: tuple[int, ...], name: str) -> Array:
        if self._seconds is None:
            raise InputError(f"{name} is given, but this window is measured in rows. Make it with seconds=.")
        with np.errstate(over="ignore", invalid="ignore"):
            steps = as_seconds(time, name, shape) // self._step
        if not (np.abs(steps) < _MAX_STEP).all():
            raise _short_steps_error()
        return steps.astype(np.int64)


def _checked_length(rows: Any, seconds: Any) -> tuple[Any, Any]:
    if (rows is None) == (seconds is None):
        raise InputError("A window needs one length. Pass either rows= or seconds=.")
    if seconds is None:
        return whole_number(rows, "rows"), None
    if not (issubclass(type(seconds), numbers.Real) and 0 < seconds <= sys.float_info.max):
        raise InputError(f"seconds is {quote(seconds)}. Pass a number above 0.")
    return None, float(seconds)


def _short_steps_error() -> InputError:
    return InputError("The window's steps are too short to be numbered from 1970. Pass more seconds or fewer buckets.")


def add_counted(window: Window, state: State, time: float) -> None:
    """Add rows that were counted elsewhere, all at one time, to a window in seconds."""
    step = int(time // window._step)
    with window._lock, transaction() as undo:
        window._move_to(step)  # first, so that the labels of what leaves can't stand in the way
        window._ring.begin_merge(undo)
        if step >= window._oldest_step(window._position):
            window._ring.absorb(step, state, undo)
        else:
            window._ring.late += state.rows
