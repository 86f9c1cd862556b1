"""The steps of a sliding window, a state each. Nothing is ever subtracted, so nothing lingers."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from classtally._inputs.batch import Batch
from classtally._state.dense import Undo
from classtally._state.origin import Origin
from classtally._state.pruning import cleared, occupied_part
from classtally._state.settings import Settings
from classtally._state.state import State, remember, transaction
from classtally._state.tally import Tally
from classtally._support.errors import InputError
from classtally._support.labels import INT64_MAX
from classtally._update.routes import add
from classtally._update.scratch import count_on_threads
from classtally._update.splitting import StepRows
from classtally._update.warnings import Approve, Warner

_MIN_LABELS = 128


class Advance(NamedTuple):
    """Where a window stands after a batch."""

    newest: int | None
    oldest: float  # minus infinity while it has no step
    late: int = 0  # the batch's rows that came too late


class Ring:
    """Use it under its window's lock.

    Steps share their labels with the next, so that kernels needn't stop for each again. So they, and `_axes`, may know
    labels and keys whose rows have left. Those are dropped before anything is added that they might stand against.
    """

    def __init__(self, settings: Settings, steps: dict[int, State], newest: int | None, late: int) -> None:
        self.steps = steps
        self.newest = newest
        self.late = late
        self._settings = settings
        self._roomy = replace(settings, max_bytes=INT64_MAX)  # for reading, which must not fail after an update didn't
        self._warner = Warner()
        self._spare: State | None = None  # a step that has left, to be used again
        self._label_allowance = _MIN_LABELS
        self._first = min(steps, default=0)  # no step is older
        self._rebuild_axes()

    def combined(self, states: Sequence[State], *, is_for_reading: bool = False) -> State:
        combined = State(self._roomy if is_for_reading else self._settings)
        for state in states:
            combined.add(occupied_part(state))
        return combined

    def _rebuild_axes(self) -> None:
        """`_axes` is a state without counts that has every label and key of the steps."""
        self._axes = State(self._roomy)
        for state in filter(None, [*self.steps.values(), self._spare]):
            self._axes.absorb(_axes_of(state.view()), None)
        self._axes.settings = self._settings
        self._axes_allowance = _MIN_LABELS + 5 * (len(self._axes.labels) + len(self._axes.groups)) // 4

    def _approve(self, tally: Tally) -> bool:
        """Refuse what doesn't go with every step, or each later reading would fail."""
        self._axes.add(_axes_of(tally))
        return self._warner(tally)

    def _approve_if_sure(self, tally: Tally) -> bool:
        axes = _axes_of(tally)
        if len(axes.labels) or len(axes.groups) > 1 or axes.columns or axes.weighted:
            return self._axes.surely_takes(axes) and self._approve(tally)
        return self._warner(tally)

    def add_to_newest(self, batch: Batch) -> bool:
        """False if nothing was added, and the batch has to go through `add_parts`."""
        return self.newest in self.steps and add(self.steps[self.newest], batch, 0, batch.size, self._approve_if_sure)

    def add_parts(self, batch: Batch, split: Callable[[], Iterable[StepRows]], advance: Advance) -> None:
        try:
            if not self._commit(batch, split(), advance, self._approve_if_sure):
                with transaction() as undo:
                    remember(self, undo)
                    self._drop_what_has_left(advance.oldest)
                    self._commit(batch, split(), advance, self._approve)
        except InputError:
            count_on_threads(self._settings, batch, 0, batch.size)  # an earlier row's error comes first
            raise
        if len(self._axes.labels) + len(self._axes.groups) > self._axes_allowance:
            self._rebuild_axes()

    def _drop_what_has_left(self, oldest: float) -> None:
        self.steps = {step: self.combined([state]) for step, state in self.steps.items() if step >= oldest}
        self._spare = None
        self._rebuild_axes()

    def _commit(self, batch: Batch, parts: Iterable[StepRows], advance: Advance, approve: Approve) -> bool:
        """Every part but one goes to a state that isn't in the ring yet. Adding that one in place commits them all."""
        staged: dict[int, State] = {}
        in_place = None
        is_split = False
        for part in parts:
            is_split = part.stop - part.start < batch.size
            if part.step is None:
                self._warner(count_on_threads(self._settings, part.batch, part.start, part.stop))
            elif part.step in self.steps and in_place is None:
                in_place = self.steps[part.step], part
            else:
                staged[part.step] = self.steps[part.step].copy() if part.step in self.steps else self._new_step()
                if not add(staged[part.step], part.batch, part.start, part.stop, approve):
                    return False
        if is_split and not batch.is_plain:
            count_on_threads(self._settings, batch, 0, batch.size)  # the parts' labels must go with each other too
        if in_place is None:
            self._advance(staged, advance)
            return True
        state, part = in_place
        rows_met = state.rows_met
        is_added = False
        try:
            is_added = add(state, part.batch, part.start, part.stop, approve)
        finally:
            if is_added or state.rows_met != rows_met:  # by what the table says, so an interrupt leaves all or nothing
                self._advance(staged, advance)
        return is_added

    def _advance(self, staged: dict[int, State], advance: Advance) -> None:
        oldest = advance.oldest
        is_near = 0 <= oldest - self._first < len(self.steps)
        older = range(self._first, int(oldest)) if is_near else [step for step in self.steps if step < oldest]
        self.steps |= staged
        self.newest = advance.newest
        self.late += advance.late
        left = [self.steps.pop(step) for step in older if step in self.steps]
        self._first = min(self.steps, default=0) if math.isinf(oldest) else int(oldest)
        if left and self._has_current_labels(left[0]):
            self._spare = cleared(left[0])

    def _has_current_labels(self, state: State) -> bool:
        if self.newest not in self.steps:
            return False
        labels = len(state.labels.keys)
        is_few = self._settings.labels is not None or labels <= self._label_allowance
        return is_few and labels == len(self.steps[self.newest].labels.keys)

    def _new_step(self) -> State:
        """An empty state that knows the recent labels."""
        spare = self._spare
        self._spare = None
        if spare is not None:
            return spare
        fresh = State(self._settings)
        model = None if self.newest is None else self.steps.get(self.newest)
        if model is not None and self._settings.labels is None and not model.columns:
            if len(model.labels) > self._label_allowance:  # or labels that have left would be handed on for ever
                model = self.combined(list(self.steps.values()), is_for_reading=True)
                self._label_allowance = max(_MIN_LABELS, len(model.labels) * 9 // 8)
            fresh.add(Tally(model.labels.keys, {}))
        return fresh

    def begin_merge(self, undo: Undo) -> None:
        remember(self, undo)
        self.steps = dict(self.steps)
        self._rebuild_axes()

    def absorb(self, step: int, state: State, undo: Undo) -> None:
        """Add rows that were counted elsewhere. Call `begin_merge` first."""
        tally = occupied_part(state)
        self._approve(tally)
        if step not in self.steps:
            self.steps[step] = State(self._settings)
            self._first = min(self._first, step)
        self.steps[step].absorb(tally, undo)

    def move_to(self, newest: int, oldest: int) -> None:
        self.newest = newest
        self.steps = {step: state for step, state in sorted(self.steps.items()) if step >= oldest}
        self._first = min(self.steps, default=0)


def _axes_of(tally: Tally) -> Tally:
    origin = Origin(booleans=tally.origin.booleans, frame=tally.origin.frame)
    return Tally(tally.labels, {}, tally.groups, tally.group_names, tally.weighted, tally.columns, origin=origin)
