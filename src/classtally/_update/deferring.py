"""Updates that leave their work on a device until the state is read."""

from collections import deque
from typing import Any

from classtally import _device
from classtally._device.tables import DeviceSums
from classtally._inputs.batch import Batch
from classtally._state.origin import UNKNOWN
from classtally._state.state import State
from classtally._support.errors import ClasstallyError, InputError
from classtally._update.routes import add, choose_route
from classtally._update.warnings import Approve, warn_of_input

_OTHERS = " Later bad updates, if there were any, added nothing either."


class Deferred:
    """Counts are summed where they are. A batch that a device can't count waits there as its decided rows.

    The sums outlive each read, since a CUDA graph may go on adding to them without a call.
    """

    def __init__(self) -> None:
        self._updates = 0
        self._origin = UNKNOWN
        self._sums: dict[tuple[Any, bool], DeviceSums] = {}  # by device, and by whether they are weighted
        self._held: deque[tuple[int, Batch]] = deque()

    def add(self, state: State, batch: Batch, approve: Approve) -> None:
        """A batch on the host is added at once."""
        route = choose_route(state, batch, batch.size, is_deferred=True)
        if route not in ("device", "fetch") or not batch.size:
            add(state, batch, 0, batch.size, approve)
            return
        if not self._updates or batch.unused:
            warn_of_input(state.settings, batch, approve)
        if route == "device":
            self._sum(state, batch)
        else:
            self._hold(state, batch)

    def _sum(self, state: State, batch: Batch) -> None:
        settings = state.settings
        counts = settings.task.count_on_device(settings, batch)
        key = (batch.pred.device, counts.layout.is_weighted)
        with state.lock:
            if key not in self._sums:
                _refuse_capture("The first update makes the tables. Run one before capturing, and then reset().")
                self._sums[key] = DeviceSums(counts.layout, batch.pred)
            if self._sums[key].lists_rows:
                _refuse_capture("With this many labels, a number is kept for each row. Update outside the graph.")
            self._updates += 1
            self._origin = self._origin.plus(batch.origin(settings))
            self._sums[key].add(counts, self._updates)

    def _hold(self, state: State, batch: Batch) -> None:
        _refuse_capture("Such a batch is kept as rows. Update outside the graph.")
        held = state.settings.task.fetch(state.settings, batch, _device.hold_batch)
        with state.lock:
            self._updates += 1
            self._held.append((self._updates, held))

    def flush(self, state: State, approve: Approve) -> None:
        """Add all that is good to the state, and then raise the first error."""
        with state.lock:
            errors = self._flush_sums(state) | self._flush_held(state, approve)
            self._updates = 0
        if errors:
            raise InputError(f"Update {min(errors)} since the last read added nothing. {errors[min(errors)]}{_OTHERS}")

    def clear(self) -> None:
        """Forget every update."""
        self._updates = 0
        self._origin = UNKNOWN
        self._held.clear()
        for sums in self._sums.values():
            sums.clear()

    def _flush_sums(self, state: State) -> dict[int, str]:
        errors = {}
        for sums in self._sums.values():
            tally, refused = sums.fetch()
            if tally.rows:
                tally.origin = self._origin
            rows_met = state.rows_met
            try:
                state.add(tally)
            except ClasstallyError as error:
                sums.clear()  # or the rows that the state has already could never be read
                raise InputError(f"The updates since the last read added nothing. {error}") from None
            finally:
                if state.rows_met != rows_met:  # by what the table says, so that an interrupt counts nothing twice
                    sums.clear()
            if refused is not None:
                sums.clear()
                update, row = refused
                errors[update] = (
                    f"Its row {row} holds an undeclared label, a bad score, or a bad weight or mask. "
                    "For the value, run it without defer=True."
                )
        return errors

    def _flush_held(self, state: State, approve: Approve) -> dict[int, str]:
        errors = {}
        while self._held:
            update, batch = self._held[0]
            rows_met = state.rows_met
            is_done = False
            try:
                is_done = add(state, _device.fetch_batch(batch, batch.decided), 0, batch.size, approve)
            except ClasstallyError as error:
                errors[update] = str(error)
            finally:
                if is_done or update in errors or state.rows_met != rows_met:  # likewise
                    self._held.popleft()
        return errors


def _refuse_capture(reason: str) -> None:
    """A replay repeats only what was done in place, so it would count too little without a word."""
    if _device.is_capturing():
        raise InputError(f"This update can't be replayed by a CUDA graph. {reason}")
