"""Updates that leave their work on a device until the state is read."""

from typing import Any

from classtally import _device
from classtally._device import transfer
from classtally._device.counting import NO_ROW, DeviceCounts
from classtally._inputs.batch import Batch
from classtally._state.state import State
from classtally._support.errors import ClasstallyError, InputError
from classtally._update.routes import add, choose_route
from classtally._update.warnings import Approve, warn_of_input


class Deferred:
    """Counts are summed where they are. A batch that a device can't count waits there as its decided rows."""

    def __init__(self) -> None:
        self._updates = 0
        self._sums: dict[tuple[Any, bool], DeviceCounts] = {}  # whose `first_bad` is the first bad update and its row
        self._held: list[tuple[int, Batch]] = []

    def add(self, state: State, batch: Batch, approve: Approve) -> None:
        """A batch on the host is added at once."""
        settings = state.settings
        route = choose_route(state, batch, batch.size, is_deferred=True)
        if route not in ("device", "fetch") or not batch.size:
            add(state, batch, 0, batch.size, approve)
            return
        if not self._updates or batch.unused:
            warn_of_input(settings, batch, approve)
        counts = settings.task.count_on_device(settings, batch) if route == "device" else None
        with state.lock:
            self._updates += 1
            if counts is None:
                self._held.append((self._updates, settings.task.fetch(settings, batch, _device.hold_batch)))
            else:
                self._sum(counts, (batch.pred.device, batch.options.weights is None))

    def _sum(self, counts: DeviceCounts, key: tuple[Any, bool]) -> None:
        is_good = counts.first_bad == NO_ROW
        tensors = [tensor.where(is_good, 0) for tensor in counts.tensors]
        first_bad = counts.first_bad.repeat(2)
        first_bad[:1].masked_fill_(~is_good, self._updates)
        if (earlier := self._sums.get(key)) is not None:
            tensors = [total + tensor for total, tensor in zip(earlier.tensors, tensors, strict=True)]
            first_bad = first_bad.where(earlier.first_bad == NO_ROW, earlier.first_bad)
        self._sums[key] = DeviceCounts(tensors, first_bad, counts.finish)

    def flush(self, state: State, approve: Approve) -> None:
        """Add all that is good to the state, and then raise the first error."""
        with state.lock:
            errors = self._flush_sums(state) | self._flush_held(state, approve)
            self._updates = 0
        if errors:
            raise InputError(f"Update {min(errors)} since the last read added nothing. {errors[min(errors)]}")

    def _flush_sums(self, state: State) -> dict[int, str]:
        errors = {}
        for key, counts in list(self._sums.items()):
            first_bad, *arrays = transfer.fetch([counts.first_bad, *counts.tensors])
            state.add(counts.finish(arrays))
            del self._sums[key]
            update, row = first_bad.tolist()
            if update != NO_ROW:
                errors[update] = (
                    f"Its row {row} holds an undeclared label, a bad score, or a bad weight or mask. "
                    "For the value, run it without defer=True."
                )
        return errors

    def _flush_held(self, state: State, approve: Approve) -> dict[int, str]:
        errors = {}
        self._held.reverse()
        while self._held:
            update, batch = self._held.pop()
            try:
                add(state, _device.fetch_batch(batch, batch.decided), 0, batch.size, approve)
            except ClasstallyError as error:
                errors[update] = str(error)
        return errors
