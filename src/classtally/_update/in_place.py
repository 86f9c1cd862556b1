"""Adding a small batch to a state directly. The kernel checks every row before it adds any.

It stops at a value that has no slot. The task then validates the rows: a bad value becomes an error, and new labels and
groups grow the axes, after which the kernel runs again.
"""

from typing import Any

from classtally._inputs.batch import Batch
from classtally._kernels.records import BLOCK
from classtally._state.dense import Undo
from classtally._state.state import State, roll_back
from classtally._state.tally import Tally
from classtally._update.warnings import Approve


def add_in_place(state: State, batch: Batch, start: int, stop: int, approve: Approve) -> bool:
    """False if nothing was added: `approve` said no, or the sums and sizes need the checks of a scratch state."""
    settings = state.settings
    task = settings.task
    chunk = batch if batch.is_plain else task.read(settings, batch, start, stop)
    decided = task.decide(settings, chunk, start, stop) if chunk.width else chunk.decided
    with state.lock:
        if task.count(state, chunk, decided, start, stop, True) == stop:
            return True
        needed = task.validate(settings, chunk, decided, range(start, stop), stop)
        if len(needed.labels) or len(needed.groups) > 1:
            needed.origin = batch.origin(settings)
        return approve(needed) and _grow_and_count(state, needed, chunk, decided, range(start, stop))


def _grow_and_count(state: State, needed: Tally, chunk: Batch, decided: Any, rows: range) -> bool:
    undo: Undo = []
    rows_met = state.rows_met
    try:
        state.absorb(needed, undo, max(BLOCK, len(rows)))
        if state.settings.task.count(state, chunk, decided, rows.start, rows.stop, True) == rows.stop:
            return True
    except BaseException:
        if state.rows_met == rows_met:  # by what the table says, so that an interrupt leaves all or nothing
            roll_back(undo)
        raise
    roll_back(undo)
    return False
