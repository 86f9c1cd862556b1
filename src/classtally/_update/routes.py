"""The one place that chooses where a batch is counted. Every route gives the same tables, all or nothing."""

from dataclasses import replace
from typing import Literal

import numpy as np

from classtally import _device
from classtally._inputs.batch import Batch, coded_rows
from classtally._inputs.coded import LazyColumn
from classtally._state.naming import frame_warnings
from classtally._state.settings import Settings
from classtally._state.state import State
from classtally._state.tally import Tally
from classtally._support.errors import LabelTypeClashError
from classtally._update.chunks import CHUNK_ROWS, IN_PLACE_ROWS, chunk_rows
from classtally._update.in_place import add_in_place
from classtally._update.scratch import count_on_threads
from classtally._update.warnings import Approve, warn_of_input

# in place: one kernel call adds to the state itself, having checked every row first.
# threads:  chunks are counted into scratch states, whose sum is then added.
# device:   tensors are counted where they lie, and only their counts are fetched.
# fetch:    tensors are decided where they lie, and their rows are fetched to take one of the first two routes.
Route = Literal["in place", "threads", "device", "fetch"]


def choose_route(state: State, batch: Batch, rows: int, *, is_deferred: bool = False) -> Route:
    if not batch.is_plain and _device.is_in(batch):
        return "device" if state.settings.task.can_count_on_device(state.settings, batch, is_deferred) else "fetch"
    if batch.frame is not None:  # its columns are matched by name as a tally is added
        return "threads"
    if len(batch.shape) > 1 and not state.origin.has_samples and batch.has_samples:  # which only a tally records
        return "threads"
    if rows * (batch.width or 1) <= IN_PLACE_ROWS or _is_small_beside_its_tables(state, batch, rows):
        return "in place"
    return "threads"


def _is_small_beside_its_tables(state: State, batch: Batch, rows: int) -> bool:
    """Whether a batch is one chunk, and too few rows to pay for scratch tables."""
    groups, labels = state.room
    bins = groups * len(state.settings.edges)  # with fewer rows, their cells take less room than the histograms
    return rows <= max(IN_PLACE_ROWS, groups * labels) and rows <= max(chunk_rows(state.settings, batch), bins)


def add(state: State, batch: Batch, start: int, stop: int, approve: Approve) -> bool:
    """Add rows `start:stop` of a batch, or none. False if `approve` called it off."""
    settings = state.settings
    if (state.binding is None or batch.unused) and start < stop:
        warn_of_input(settings, batch, approve)
    route = choose_route(state, batch, stop - start)
    try:
        if route == "device":
            tally = settings.task.count_on_device(settings, batch).fetch()
            if tally is not None:
                return _commit(state, tally, batch, approve)
            route = "fetch"  # a value is bad, and the host finds out which
        if route == "fetch":
            batch = on_host(settings, batch)
            route = choose_route(state, batch, stop - start)
        if start == stop:
            return True
        if route == "in place" and add_in_place(state, batch, start, stop, approve):
            return True
        return _commit(state, count_on_threads(settings, batch, start, stop), batch, approve)
    except LabelTypeClashError as error:
        raise _with_position(error, batch) from None


def on_host(settings: Settings, batch: Batch) -> Batch:
    """For callers that need a batch's rows, and not just its counts."""
    if batch.is_plain or not _device.is_in(batch):
        return batch
    return settings.task.fetch(settings, batch, _device.fetch_batch)


def _commit(state: State, tally: Tally, batch: Batch, approve: Approve) -> bool:
    if tally.rows:
        tally.origin = batch.origin(state.settings)
        tally.warnings = {*tally.warnings, *frame_warnings(state.settings, state.origin, tally.origin)}
    if not approve(tally):
        return False
    state.add(tally)
    return True


def _with_position(error: LabelTypeClashError, batch: Batch) -> LabelTypeClashError:
    """The state finds that `1` meets `"1"`, but doesn't know where."""
    if error.position is not None:
        return error
    for start in range(0, batch.size, CHUNK_ROWS):
        stop = min(start + CHUNK_ROWS, batch.size)
        for name, column in zip(batch.names, batch.label_columns, strict=False):
            if isinstance(column, LazyColumn | np.ndarray) and column.shape == batch.shape:
                found = coded_rows(column, start, stop, batch.size).equals(error.value)
                if found.any():
                    return replace(error, argument=name, position=batch.position(start + int(found.argmax())))
    return error
