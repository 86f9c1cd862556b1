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
    listed = task.list_rows(settings, chunk, decided, range(start, stop)) if settings.lists_rows else None
    with state.lock:
        if listed is None:
            if task.count(state, chunk, decided, start, stop, True) == stop:
                return True
        elif _count_and_list(state, listed, chunk, decided, range(start, stop)):
            return True
        rows = range(start, stop)
        needed = task.validate(settings, chunk, decided, rows, stop)
        if len(needed.labels) or len(needed.groups) > 1:
            needed.origin = batch.origin(settings)
        additions = [needed] if listed is None else [needed, listed]
        return approve(needed) and _grow_and_count(state, additions, chunk, decided, rows)


def _count_and_list(state: State, listed: Tally, chunk: Batch, decided: Any, rows: range) -> bool:
    """The tables that no kernel fills are made first, and take their places once the kernel has added the rows."""
    tables = state.tables_with(listed)
    if tables is None:
        return False
    rows_met = state.rows_met
    try:
        return state.settings.task.count(state, chunk, decided, rows.start, rows.stop, True) == rows.stop
    finally:
        if state.rows_met != rows_met:  # by what the table says, so that an interrupt leaves all or nothing
            state.tables = tables


def _grow_and_count(state: State, additions: list[Tally], chunk: Batch, decided: Any, rows: range) -> bool:
    undo: Undo = []
    rows_met = state.rows_met
    try:
        for tally in additions:
            state.absorb(tally, undo, max(BLOCK, len(rows)))
        if state.settings.task.count(state, chunk, decided, rows.start, rows.stop, True) == rows.stop:
            return True
    except BaseException:
        if state.rows_met == rows_met:  # likewise
            roll_back(undo)
        raise
    roll_back(undo)
    return False
