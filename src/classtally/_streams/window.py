"""A sliding window: a ring of states, merged on reading. Nothing is ever subtracted, so nothing lingers."""

import math
import numbers
import time as clock
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, Literal, Self

import numpy as np

from classtally._accumulator import Accumulator
from classtally._inputs.arrays import Array
from classtally._inputs.batch import NO_OPTIONS, Batch
from classtally._inputs.row_options import given
from classtally._inputs.times import as_seconds
from classtally._persistence import Persistent, plus, plus_zero
from classtally._result import Result, result_of
from classtally._state.merge import check_duplicates, is_duplicate, merge_state
from classtally._state.origin import Origin
from classtally._state.pruning import cleared, occupied_part
from classtally._state.settings import Settings, whole_number
from classtally._state.shards import ShardIds
from classtally._state.state import State, overflow_error, remember, transaction
from classtally._state.tally import Tally
from classtally._streams.splitting import Part, Rows, split_by_rows, split_by_step
from classtally._streams.template import template_state
from classtally._support.errors import ClasstallyWarning, InputError, quote, warn
from classtally._support.labels import INT64_MAX
from classtally._support.locks import holding, new_lock
from classtally._support.tracing import untraced
from classtally._tasks.counting import Warner, add, count_apart, multiplicity, on_host

_DEFAULT_BUCKETS = 10
_MIN_LABELS = 128


class Window(Persistent):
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
        if (rows is None) == (seconds is None):
            raise InputError("A window needs one length. Pass either rows= or seconds=.")
        if seconds is not None and not (isinstance(seconds, numbers.Real) and 0 < seconds < math.inf):
            raise InputError(f"seconds is {quote(seconds)}. Pass a number above 0.")
        values: dict[str, Any] = {
            "rows": None if rows is None else whole_number(rows, "rows"),
            "seconds": None if seconds is None else float(seconds),
            "buckets": whole_number(buckets, "buckets"),
            "position": 0 if seconds is None else None,
            "late": 0,
            "steps": [],
        }
        self._shard = like._shard
        self._restore(template.settings, values, [template])

    def _restore(self, settings: Settings, values: Mapping[str, Any], states: Sequence[State]) -> None:
        self._task: Any = settings.task
        self._settings, self._warner = settings, Warner()
        self._roomy = replace(settings, max_bytes=INT64_MAX)  # for reading, which must not fail after an update didn't
        self._lock = self._lock or new_lock()
        self._rows, self._seconds, self._buckets = values["rows"], values["seconds"], int(values["buckets"])
        self._step = self._seconds / self._buckets if self._rows is None else -(-self._rows // self._buckets)
        self._late = int(values["late"])
        self._id_state, *steps = states  # the first holds only shard ids, which outlive every step
        self._ring: dict[int, State] = dict(zip(values["steps"], steps, strict=True))
        self._newest: Any = values["position"] if self._rows is None else max(self._ring, default=None)
        self._spare: State | None = None
        self._label_allowance = _MIN_LABELS
        self._first = min(self._ring, default=0)  # no step is older
        self._rebuild_axes()

    def _parts(self) -> tuple[dict[str, Any], Sequence[State]]:
        steps = [step for step, state in self._live().items() if state.rows_met]
        values = {"rows": self._rows, "seconds": self._seconds, "buckets": self._buckets}
        values |= {"position": self._position, "late": self._late, "steps": steps}
        return values, [self._id_state, *(self._combined([self._ring[step]]) for step in steps)]

    @property
    def _shards(self) -> ShardIds:
        return self._id_state.shards

    def _require_same_values(self, other: Self) -> None:
        mine, theirs = ((w._rows, w._seconds, w._buckets) for w in (self, other))
        if mine != theirs:
            raise InputError(
                f"The windows differ in (rows, seconds, buckets): {mine} against {theirs}. Make them alike."
            )

    @property
    def late(self) -> int:
        """How many rows came with a time that had left the window already."""
        return self._late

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
        return self._add(
            self._task.prepare_labels(
                self._settings, y_true, y_pred, axis, given(sample_weight, counts, mask, groups, clusters)
            ),
            time,
        )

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
        return self._add(
            self._task.prepare_scores(
                self._settings, y_true, logits, True, axis, given(sample_weight, counts, mask, groups, clusters)
            ),
            time,
        )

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
        return self._add(
            self._task.prepare_scores(
                self._settings, y_true, probabilities, False, axis, given(sample_weight, counts, mask, groups, clusters)
            ),
            time,
        )

    @untraced
    def result(self, *, now: Any = None) -> Result:
        """The metrics of the rows in the window.

        A window in seconds ends at the newest time seen. Pass `now` to read it as of a later time, so that
        a stream that has gone quiet shows as empty.
        """
        later = None if now is None else int(self._steps_at(now, (1,), "now")[0])
        with self._lock:
            oldest = -math.inf if later is None else later - self._buckets + 1
            combined = self._combined([state for step, state in self._live().items() if step >= oldest], self._roomy)
            is_past = later is not None and self._newest is not None and later < self._newest - 1  # clocks may differ
        if is_past:
            text = "now is not used: it is before the newest time seen, and a window can't be read as of the past."
            warn(ClasstallyWarning("unused", text))
        return result_of(combined)

    def merge(self, *others: Self, duplicates: Literal["error", "skip"] = "error") -> Self:
        """Add windows of the same seconds and settings, step by step. See `Accumulator.merge`."""
        self._require_kind(others)
        check_duplicates(duplicates)
        if self._seconds is None:
            raise InputError("Windows of rows don't merge, since their rows have no common order. Use seconds=.")
        with holding(window._lock for window in (self, *others)), transaction() as undo:
            remember(self, undo)
            self._ring = dict(self._ring)
            self._rebuild_axes()
            for other in [other.copy() if other is self else other for other in others]:
                self._settings.require_same(other._settings)
                self._require_same_values(other)
                if is_duplicate(self._id_state, other._id_state, duplicates):
                    continue
                merge_state(self._id_state, other._id_state, undo)
                self._late += other._late
                for step, state in other._live().items():
                    self._admit(tally := occupied_part(state))
                    if step not in self._ring:
                        self._ring[step] = State(self._settings)
                    self._ring[step].absorb(tally, undo)
                if other._newest is not None:
                    self._newest = other._newest if self._newest is None else max(self._newest, other._newest)
            self._ring = self._live()
            self._first = min(self._ring, default=0)
        return self

    __add__, __radd__ = plus, plus_zero

    def __repr__(self) -> str:
        return f"<Window: {self._rows:,} rows>" if self._rows else f"<Window: {self._seconds:g} seconds>"

    def _combined(self, states: Sequence[State], settings: Settings | None = None) -> State:
        combined = State(settings or self._settings)
        for state in states:
            combined.add(occupied_part(state))
        return combined

    @property
    def _position(self) -> Any:
        """The rows counted so far, or the newest step in time."""
        if self._rows is None:
            return self._newest
        return 0 if self._newest is None else self._newest * self._step + self._ring[self._newest].rows

    def _oldest_step(self, position: int) -> int:
        """The first step that lies wholly inside the window."""
        return position - self._buckets + 1 if self._rows is None else -((self._rows - position) // self._step)

    def _live(self) -> dict[int, State]:
        oldest = self._oldest_step(self._position or 0)
        return {step: state for step, state in sorted(self._ring.items()) if step >= oldest}

    def _admit(self, tally: Tally) -> None:
        """Refuse what doesn't go with every step, or each later reading would fail."""
        self._axes.add(_axes_of(tally))
        self._warner(tally)

    def _rebuild_axes(self) -> None:
        """`_axes` is a state without counts that has every label and key of the steps, and some that have left."""
        self._axes = State(self._roomy)
        for state in filter(None, [*self._ring.values(), self._spare]):
            self._axes.absorb(_axes_of(state.view()), None)
        self._axes.settings = self._settings
        self._axes_allowance = _MIN_LABELS + 5 * (len(self._axes.labels) + len(self._axes.groups)) // 4

    def _add_counted(self, state: State, time: float) -> None:
        """Add rows that were counted elsewhere, all at one time."""
        step, tally = int(time // self._step), occupied_part(state)
        with self._lock:
            self._newest = step if self._newest is None else max(step, self._newest)
            self._ring = self._live()
            self._rebuild_axes()
            if step >= self._oldest_step(self._newest):
                self._admit(tally)
                self._ring.setdefault(step, State(self._settings)).add(tally)
            else:
                self._late += tally.rows
            self._first = min(self._ring, default=0)

    def _add(self, batch: Batch, time: Any) -> Self:
        if not batch.is_plain:
            batch = on_host(self._settings, batch)
        with self._lock:
            if self._rows is None:
                seconds = clock.time() if time is None else time
                step = seconds // self._step if type(seconds) in (float, int) else None
                state = self._ring.get(step) if step is not None and step == self._newest else None
            elif time is not None:
                raise InputError("time is given, but this window is measured in rows. Make it with seconds=.")
            else:
                state = self._ring.get(self._newest)
                if state is not None and (batch.size > self._step - state.rows or batch.options.counts is not None):
                    state = None
            if state is not None:  # all of it lies in the newest step
                with suppress(InputError):  # the other way tells whether it was refused for rows that have left
                    add(state, batch, 0, batch.size, self._admit)
                    return self
            if batch.size and self._rows is None:
                self._add_by_time(batch, seconds)
            elif batch.size:
                self._add_by_rows(batch)
        return self

    def _add_by_rows(self, batch: Batch) -> None:
        first, is_whole = (
            self._position,
            batch.options is NO_OPTIONS and not self._settings.ignore and batch.hidden is None,
        )
        rows = None if is_whole else Rows(*multiplicity(self._settings, batch))
        last = first + (batch.size if rows is None else int(rows.counted.sum()))
        if last > INT64_MAX:
            raise overflow_error()
        oldest = self._oldest_step(last)
        newest = (last - 1) // self._step if last > first else self._newest
        self._add_parts(batch, partial(split_by_rows, batch, rows, first, self._step, oldest), newest, oldest, 0)

    def _add_by_time(self, batch: Batch, time: Any) -> None:
        steps = np.broadcast_to(self._steps_at(time, batch.shape or (1,), "time"), batch.size)
        rows, newest, late = Rows(*multiplicity(self._settings, batch)), self._newest, 0
        if len(own := steps[rows.counted > 0]):
            # A row is late against the rows before it, so that the split into batches doesn't matter.
            reached = np.maximum.accumulate(own if newest is None else np.maximum(own, newest))
            newest, late = int(reached[-1]), int(rows.counted[rows.counted > 0][own <= reached - self._buckets].sum())
        oldest = -math.inf if newest is None else self._oldest_step(newest)
        self._add_parts(batch, partial(split_by_step, batch, rows, steps, oldest), newest, oldest, late)

    def _add_parts(
        self, batch: Batch, split: Callable[[], Iterable[Part]], newest: Any, oldest: float, late: int
    ) -> None:
        try:
            self._commit_parts(batch, split(), newest, oldest, late)
        except InputError:
            count_apart(self._settings, batch, 0, batch.size)  # an earlier row's error comes first
            # What stood in the way may be the labels or keys of rows that have left, or that leave now.
            with transaction() as undo:
                remember(self, undo)
                staying = (entry for entry in self._ring.items() if entry[0] >= oldest)
                self._ring, self._spare = {step: self._combined([state]) for step, state in staying}, None
                self._rebuild_axes()
                self._commit_parts(batch, split(), newest, oldest, late)
        if len(self._axes.labels) + len(self._axes.groups) > self._axes_allowance:
            self._rebuild_axes()

    def _commit_parts(self, batch: Batch, parts: Iterable[Part], newest: Any, oldest: float, late: int) -> None:
        """Every part but one goes to a state that isn't in the ring yet. Adding that one in place commits them all."""
        ring, staged, in_place, start, stop = self._ring, dict[int, State](), None, 0, 0
        for step, part, start, stop in parts:
            if step is None:
                self._warner(count_apart(self._settings, part, start, stop))
            elif step in ring and in_place is None:
                in_place = ring[step], part, start, stop
            else:
                staged[step] = ring[step].copy() if step in ring else self._new_step()
                add(staged[step], part, start, stop, self._admit)
        if not batch.is_plain and stop - start < batch.size:
            count_apart(self._settings, batch, 0, batch.size)  # the parts' labels must go with each other too
        older = range(self._first, int(oldest)) if 0 <= oldest - self._first < len(ring) else list(ring)
        is_added, rows_met, left = in_place is None, in_place and in_place[0].rows_met, []
        try:
            if in_place:
                add(*in_place, self._admit)
                is_added = True
        finally:
            if is_added or (in_place and in_place[0].rows_met != rows_met):  # an interrupt leaves all or nothing
                ring |= staged
                self._newest, self._late = newest, self._late + late
                left = [ring.pop(step) for step in older if step < oldest and step in ring]
                self._first = min(ring, default=0) if math.isinf(oldest) else int(oldest)
        # A step that has left is used again: it knows the labels, which a new one would have to discover.
        if (
            left
            and newest in ring
            and len(left[0].labels.keys)
            == len(ring[newest].labels.keys)
            <= max(self._label_allowance, len(self._id_state.labels))
        ):
            self._spare = cleared(left[0])

    def _new_step(self) -> State:
        """An empty state that knows the recent labels, so that kernels needn't stop for each again."""
        spare, self._spare, model = self._spare, None, self._ring.get(self._newest)
        if spare is not None:
            return spare
        fresh = State(self._settings)
        if model is not None and self._settings.labels is None and not model.columns:
            if len(model.labels) > self._label_allowance:  # or labels that have left would be handed on for ever
                model = self._combined(list(self._live().values()), self._roomy)
                self._label_allowance = max(_MIN_LABELS, len(model.labels) * 9 // 8)
            fresh.add(Tally(model.labels.keys, {}))
        return fresh

    def _steps_at(self, time: Any, shape: tuple[int, ...], name: str) -> Array:
        if self._seconds is None:
            raise InputError(f"{name} is given, but this window is measured in rows. Make it with seconds=.")
        return (as_seconds(time, name, shape) // self._step).astype(np.int64)


def _axes_of(tally: Tally) -> Tally:
    origin = Origin(booleans=tally.origin.booleans, frame=tally.origin.frame)
    return Tally(tally.labels, {}, tally.groups, tally.group_names, tally.weighted, tally.columns, origin=origin)
