"""Updates that leave their work on a device until the state is read."""

from typing import Any

from classtally import _device
from classtally._device import transfer
from classtally._device.counting import NO_ROW, Counted
from classtally._inputs.batch import Batch
from classtally._state.state import State
from classtally._support.errors import ClasstallyError, InputError
from classtally._tasks.counting import Admit, add, admit_doubts
from classtally._tasks.spans import with_tokens


class Deferred:
    """Counts are summed where they are. A batch that a device can't count waits there as its decided rows."""

    def __init__(self) -> None:
        self._updates = 0
        self._sums: dict[tuple[Any, bool], Counted] = {}  # whose `first_bad` is the first bad update and its row
        self._held: list[tuple[int, Batch]] = []

    def take(self, state: State, batch: Batch, admit: Admit) -> bool:
        """False for a batch that is on the host."""
        if batch.is_plain or not batch.size or not _device.is_in(batch):
            return False
        task: Any = state.settings.task
        if not self._updates or batch.unused:
            admit_doubts(state.settings, batch, admit)
        counted = task.count_on_device(state.settings, batch, True)
        with state.lock:
            self._updates += 1
            if counted is None:
                self._held.append((self._updates, task.fetch(state.settings, batch, _device.hold_batch)))
            else:
                self._sum(counted, (batch.pred.device, batch.options.weights is None))
        return True

    def _sum(self, counted: Counted, key: tuple[Any, bool]) -> None:
        is_good = counted.first_bad == NO_ROW
        tensors = [tensor.where(is_good, 0) for tensor in counted.tensors]
        first_bad = counted.first_bad.repeat(2)
        first_bad[:1].masked_fill_(~is_good, self._updates)
        if (earlier := self._sums.get(key)) is not None:
            tensors = [total + tensor for total, tensor in zip(earlier.tensors, tensors, strict=True)]
            first_bad = first_bad.where(earlier.first_bad == NO_ROW, earlier.first_bad)
        self._sums[key] = Counted(tensors, first_bad, counted.finish)

    def settle(self, state: State, admit: Admit) -> None:
        """Add all that is good to the state, and then raise the first error."""
        errors: dict[int, str] = {}
        with state.lock:
            while self._sums:
                counted = next(iter(self._sums.values()))
                (update, row), *arrays = transfer.fetch([counted.first_bad, *counted.tensors])
                state.add(counted.finish(arrays))
                del self._sums[next(iter(self._sums))]
                if update != NO_ROW:
                    errors[int(update)] = (
                        f"Its row {row} holds an undeclared label, a bad score, or a bad weight or mask. "
                        "For the value, run it without defer=True."
                    )
            self._held.reverse()
            while self._held:
                update, batch = self._held.pop()
                try:
                    add(state, _fetched(batch), 0, batch.size, admit)
                except ClasstallyError as error:
                    errors[update] = str(error)
            self._updates = 0
        if errors:
            raise InputError(f"Update {min(errors)} since the last read added nothing. {errors[min(errors)]}")


def _fetched(batch: Batch) -> Batch:
    if batch.tokens is None:
        return _device.fetch_batch(batch, batch.decided)
    return with_tokens(batch, _device.fetch_batch(batch.tokens, batch.tokens.decided))
