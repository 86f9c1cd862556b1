"""A sliding window: a ring of states, merged on reading. Nothing is ever subtracted, so nothing lingers."""

import math
import numbers
import time as clock
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, Self

import numpy as np
from numpy import ndarray

from classtally._accumulator import Accumulator
from classtally._counting.batch import Batch
from classtally._counting.lane import INT64
from classtally._counting.reading import batch_of_labels, batch_of_scores
from classtally._counting.small import small_integers
from classtally._errors import InputError
from classtally._inputs.coded import Array
from classtally._inputs.times import as_seconds
from classtally._labels import INT64_MAX, quote
from classtally._lock import LOCK
from classtally._mergeable import Addable, require_kind
from classtally._metrics.result import Result, result_of
from classtally._state.dense import Undo
from classtally._state.layout import IGNORED
from classtally._state.merge import check_duplicates, is_duplicate, merge_state
from classtally._state.settings import Settings, whole_number
from classtally._state.state import State, overflow_error, remember, transaction
from classtally._state.tally import Tally
from classtally._streams.pruning import cleared, occupied_part, template_state
from classtally._streams.splitting import split_by_rows, split_by_step
from classtally._updates import Counting, locating_twins

_DEFAULT_BUCKETS = 10
_MIN_LABELS = 128


class Window(Counting, Addable):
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
        self._settings = settings
        self._rows, self._seconds, self._buckets = values["rows"], values["seconds"], int(values["buckets"])
        self._step = self._seconds / self._buckets if self._rows is None else -(-self._rows // self._buckets)
        self._late = int(values["late"])
        self._id_state, *steps = states  # the first holds only shard ids, which outlive every step
        self._ring: dict[int, State] = dict(zip(values["steps"], steps, strict=True))
        self._newest: Any = values["position"] if self._rows is None else max(self._ring, default=None)
        self._spare: State | None = None
        self._label_allowance = _MIN_LABELS

    def _parts(self) -> tuple[dict[str, Any], Sequence[State]]:
        steps = [step for step, state in self._live().items() if state.rows]
        values = {"rows": self._rows, "seconds": self._seconds, "buckets": self._buckets}
        values |= {"position": self._position, "late": self._late, "steps": steps}
        return values, [self._id_state, *(self._combined([self._ring[step]]) for step in steps)]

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

    def update(
        self,
        y_true: Any,
        y_pred: Any,
        *,
        time: Any = None,
        sample_weight: Any = None,
        counts: Any = None,
        mask: Any = None,
        groups: Any = None,
    ) -> Self:
        """As `Accumulator.update`.

        For a window in seconds, `time` is one time or one a row, as seconds since 1970 or as datetimes
        (UTC unless they say otherwise). Left out, it is now.
        """
        if sample_weight is None and counts is None and mask is None and groups is None:
            true, pred = y_true, y_pred
            if not (type(true) is ndarray is type(pred) and true.dtype is INT64 is pred.dtype):
                true, pred = small_integers(true), small_integers(pred)
            if (
                true is not None
                and pred is not None
                and true.strides == pred.strides == (8,)
                and len(true) == len(pred)
            ):
                with LOCK:
                    if self._add_small(true, pred, time):
                        return self
        extras = {"sample_weight": sample_weight, "counts": counts, "mask": mask, "groups": groups}
        return self._add_at(batch_of_labels(self._settings, y_true, y_pred, extras), time)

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
    ) -> Self:
        """As `Accumulator.update_logits`. See `update` for `time`."""
        extras = {"sample_weight": sample_weight, "counts": counts, "mask": mask, "groups": groups}
        return self._add_at(batch_of_scores(self._settings, y_true, logits, True, axis, extras), time)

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
    ) -> Self:
        """As `Accumulator.update_proba`. See `update` for `time`."""
        extras = {"sample_weight": sample_weight, "counts": counts, "mask": mask, "groups": groups}
        return self._add_at(batch_of_scores(self._settings, y_true, probabilities, False, axis, extras), time)

    def result(self, *, now: Any = None) -> Result:
        """The metrics of the rows in the window.

        A window in seconds ends at the newest time seen. Pass `now` to read it as of a later time, so that
        a stream that has gone quiet shows as empty.
        """
        later = None if now is None else int(self._steps_at(now, (1,), "now")[0])
        with LOCK:
            oldest = -math.inf if later is None else later - self._buckets + 1
            return result_of(self._combined([state for step, state in self._live().items() if step >= oldest]))

    def merge(self, *others: Self, duplicates: Literal["error", "skip"] = "error") -> Self:
        """Add windows of the same seconds and settings, step by step. See `Accumulator.merge`."""
        require_kind(self, others)
        check_duplicates(duplicates)
        if self._seconds is None:
            raise InputError("Windows of rows don't merge, since their rows have no common order. Use seconds=.")
        with transaction() as undo:
            self._begin(undo)
            for other in [other.copy() if other is self else other for other in others]:
                self._settings.require_same(other._settings)
                self._require_same_values(other)
                if is_duplicate(self._id_state, other._id_state, duplicates):
                    continue
                merge_state(self._id_state, other._id_state, undo)
                self._late += other._late
                for step, state in other._live().items():
                    self._reach(step)
                    self._absorb(step, occupied_part(state), undo)
            self._ring = self._live()
        return self

    def __repr__(self) -> str:
        return f"<Window: {self._rows:,} rows>" if self._rows else f"<Window: {self._seconds:g} seconds>"

    def _combined(self, states: Sequence[State]) -> State:
        combined = State(self._settings)
        for state in states:
            combined.add(occupied_part(state))
        combined.totals[:, IGNORED] = 0  # an ignored row has no place in the stream, so it belongs to no step
        return combined

    @property
    def _position(self) -> Any:
        """The rows counted so far, or the newest step in time. The lane moves it by filling a table."""
        if self._rows is None:
            return self._newest
        return 0 if self._newest is None else self._newest * self._step + self._ring[self._newest].rows

    def _oldest_step(self, position: int) -> int:
        """The first step that lies wholly inside the window."""
        return position - self._buckets + 1 if self._rows is None else -((self._rows - position) // self._step)

    def _live(self) -> dict[int, State]:
        oldest = self._oldest_step(self._position or 0)
        return {step: state for step, state in sorted(self._ring.items()) if step >= oldest}

    def _begin(self, undo: Undo) -> None:
        remember(self, undo)
        self._ring, self._spare = dict(self._ring), None

    def _reach(self, step: int) -> None:
        self._newest = step if self._newest is None else max(step, self._newest)

    def _absorb(self, step: int, tally: Tally, undo: Undo) -> None:
        if step not in self._ring:
            self._ring[step] = self._new_step()
        for other in self._ring.values():
            other.require_compatible(tally)  # or every later reading would fail
        self._ring[step].absorb(tally, undo)

    def _add_small(self, true: Array, pred: Array, time: Any) -> bool:
        """The lane, for flat int64 arrays that lie in the newest step or run into the next."""
        if self._rows is None:
            seconds = clock.time() if time is None else time
            state = self._ring.get(seconds // self._step) if type(seconds) in (int, float) else None
            return state is not None and (state.lane or self._lane(state)).add(true, pred)
        state = self._ring.get(self._newest)
        if state is None or time is not None:
            return False
        lane = state.lane or self._lane(state)
        room = self._step - lane.rows()
        if len(true) <= room:
            return lane.add(true, pred)
        if len(true) > self._step or self._settings.ignore is not None:
            return False
        # The next step is filled first, and joins the ring only if the rest of the batch is taken too.
        spare, self._spare = self._spare or self._new_step(), None
        if not (spare.lane or self._lane(spare)).add(true[room:], pred[room:]):
            return False
        ring, newest = self._ring, self._newest + 1
        try:
            ring[newest] = spare
            if room and not lane.add(true[:room], pred[:room]):
                return False
        finally:  # by what the table says, so that an interrupt leaves all or nothing
            if lane.rows() == self._step:
                self._newest = newest
            else:
                del ring[newest]
        # A step that has left is used again: it knows the labels, which a new one would have to discover.
        left = ring.pop(newest - self._buckets - 1, None)
        if left is not None and len(left.labels.keys) == len(spare.labels.keys):
            self._spare = cleared(left)
        return True

    def _new_step(self) -> State:
        """An empty state that knows the recent labels, so that small batches can take the lane."""
        model = self._ring.get(self._newest)
        if (
            model is None
            or self._settings.labels is not None
            or self._settings.multilabel
            or self._settings.needs_scores
        ):
            return State(self._settings)
        if len(model.labels) > self._label_allowance:  # or labels that have left would be handed on for ever
            model = self._combined(list(self._live().values()))
            self._label_allowance = max(_MIN_LABELS, len(model.labels) * 9 // 8)
        fresh = State(self._settings)
        fresh.add(Tally(model.labels.keys, {}))
        return fresh

    def _add_at(self, batch: Batch, time: Any) -> Self:
        if time is not None and self._rows is not None:
            raise InputError("time is given, but this window is measured in rows. Make it with seconds=.")
        with locating_twins(batch):
            whole = self._counted(batch)  # outside the lock; it also checks the rows that are too old to be kept
        with locating_twins(batch), transaction() as undo:
            self._begin(undo)
            parts = self._by_time(batch, whole, time) if self._rows is None else self._by_rows(batch, whole)
            for step, tally in parts:
                self._absorb(step, tally, undo)
                self._reach(step)
            self._ring = self._live()
        return self

    def _by_rows(self, batch: Batch, whole: Tally) -> Iterator[tuple[int, Tally]]:
        first = self._position
        last = first + whole.rows
        if last > INT64_MAX:
            raise overflow_error()
        if first < last and first // self._step == (last - 1) // self._step:
            yield first // self._step, whole
        elif first < last:
            yield from split_by_rows(batch, range(first, last), self._step, self._oldest_step(last))

    def _by_time(self, batch: Batch, whole: Tally, time: Any) -> Iterator[tuple[int, Tally]]:
        if not batch.rows.size:
            return
        steps = self._steps_at(clock.time() if time is None else time, batch.rows.shape, "time")
        steps, counts = np.broadcast_to(steps, batch.rows.size), batch.multiplicity(0, batch.rows.size)
        steps, all_steps, counts = steps[counts > 0], steps, counts[counts > 0]
        if not len(steps):
            return
        # A row is late against the rows before it, so that the split into batches doesn't matter.
        newest = np.maximum.accumulate(steps if self._position is None else np.maximum(steps, self._position))
        self._late += int(counts[steps <= newest - self._buckets].sum())
        self._reach(int(newest[-1]))
        if steps.min() == steps.max():
            yield int(steps[0]), whole
            return
        yield from split_by_step(batch, all_steps, np.unique(steps[steps >= self._oldest_step(self._position)]))

    def _steps_at(self, time: Any, shape: tuple[int, ...], name: str) -> Array:
        if self._seconds is None:
            raise InputError(f"{name} is given, but this window is measured in rows. Make it with seconds=.")
        return (as_seconds(time, name, shape) // self._step).astype(np.int64)
