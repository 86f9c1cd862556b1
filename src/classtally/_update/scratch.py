"""Counting into scratch states, which no one else has seen, so that a late error loses nothing.

A kernel stops at a value that has no slot. The task validates some rows from there: a bad value becomes an error, and
new labels and groups grow the axes, after which the kernel goes on.
"""

import threading
from dataclasses import replace

import numpy as np

from classtally._inputs.batch import Batch
from classtally._inputs.coded import Coded
from classtally._kernels.records import BLOCK
from classtally._kernels.threads import in_parts
from classtally._state.dense import require_finite
from classtally._state.pruning import occupied_part
from classtally._state.settings import Settings
from classtally._state.state import State, overflow_error
from classtally._state.tally import Tally
from classtally._update.chunks import CHUNK_ROWS, chunks, rows_per_thread

_VALIDATED_ROWS = 2**12


def count_on_threads(settings: Settings, batch: Batch, start: int, stop: int) -> Tally:
    def count_part(first: int, last: int, abandoned: threading.Event) -> State:
        scratch = State(settings, scratch_rows=last - first)
        for rows in chunks(settings, batch, first, last):
            if not abandoned.is_set():
                count_into(scratch, batch, *rows)
        return scratch

    total, *others = in_parts(count_part, start, stop, max(1, rows_per_thread(settings, batch)))
    for other in others:
        total.absorb(other.view(), None)
    return contents(total)


def contents(scratch: State) -> Tally:
    """What a scratch state has counted, without the labels that it only kept room for."""
    if scratch.weighted:
        for table in scratch.contents(copy=False).values():
            for amounts in [table] if isinstance(table, np.ndarray) else table.amounts():
                require_finite(amounts)
    return occupied_part(scratch) if scratch.settings.labels is None and "classes" in scratch.tables else scratch.view()


def count_into(scratch: State, batch: Batch, start: int, stop: int) -> None:
    """Add one chunk. After an error the state is to be thrown away."""
    settings = scratch.settings
    task = settings.task
    chunk = batch if batch.is_plain else task.read(settings, batch, start, stop)
    decided = task.decide(settings, chunk, start, stop) if chunk.width else chunk.decided
    rows = range(start, stop)
    ahead = _VALIDATED_ROWS
    stopped_at = None
    while (start := task.count(scratch, chunk, decided, start, stop, False)) < stop:
        if start == stopped_at:  # nothing is bad or new
            raise overflow_error()
        stopped_at = start
        last = min(stop, start + max(ahead, _lookup_cost(scratch, chunk)))
        needed = task.validate(settings, chunk, decided, range(start, last), stop)
        known = len(scratch.labels) + len(scratch.groups)
        scratch.absorb(_padded(scratch, needed) if chunk.is_plain else needed, None, 8 * BLOCK)
        found = len(scratch.labels) + len(scratch.groups) - known
        if 64 * found > ahead:  # so many are new that it pays to look further
            ahead = min(4 * ahead, CHUNK_ROWS)
    if settings.lists_rows and (listed := task.list_rows(settings, chunk, decided, rows)) is not None:
        scratch.absorb(listed, None)


def _lookup_cost(scratch: State, chunk: Batch) -> int:
    """How many rows can be validated in the time that it takes to make the chunk's lookups anew."""
    if chunk.is_plain and scratch.labels.lookup() and scratch.groups.lookup():
        return 0
    columns = [chunk.pred, *chunk.label_columns, *chunk.group_columns]
    sizes = [len(each.values or ()) if type(each) is Coded else CHUNK_ROWS for each in columns if each is not None]
    return min(CHUNK_ROWS, 256 * max(sizes, default=0))


def _padded(scratch: State, needed: Tally) -> Tally:
    """With every integer up to the highest, if they lie close together, so that each label is its own slot."""
    labels = needed.labels
    ignore = scratch.settings.ignore
    if "classes" not in scratch.tables or str in map(type, [*ignore, *labels[:1]]) or needed.columns:
        return needed
    classes = [label for label in labels if label not in ignore]
    if not classes or classes[0] < 0 or classes[-1] > 4 * max(len(classes), len(scratch.labels), 16):
        return needed
    if not scratch.fits(len(scratch.groups) + len(needed.groups), 4 * classes[-1]):  # padding must not break a budget
        return needed
    return replace(needed, labels=list(dict.fromkeys([*range(classes[-1] + 1), *labels])))
