"""The path of every prepared batch: decide, count, commit.

A kernel stops at a value that has no slot. The task then validates the rows from there: a bad value becomes an error,
and new labels and groups grow the axes, after which the kernel goes on. Size picks only where it adds: a small batch
in place, in one call that adds all or nothing, and a large one into scratch states on threads.
"""

import threading
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from classtally import _device
from classtally._inputs.arrays import Array, widened
from classtally._inputs.batch import Batch, coded_rows
from classtally._inputs.coded import Coded, LazyColumn
from classtally._inputs.indicators import LabelSets
from classtally._kernels.records import BLOCK
from classtally._kernels.threads import in_parts
from classtally._state.dense import Undo, require_finite
from classtally._state.naming import frame_warnings
from classtally._state.pruning import occupied_part
from classtally._state.settings import Settings
from classtally._state.state import State, overflow_error, roll_back
from classtally._state.tally import Tally
from classtally._support.errors import ClasstallyWarning, LabelTypeClashError, warn
from classtally._tasks import validation
from classtally._tasks.doubts import doubts
from classtally._tasks.scores import MANY_CLASSES, SCORES_PER_THREAD

Admit = Callable[[Tally], None]  # sees what a state is about to gain, beyond counts in slots that it has; may refuse it

_IN_PLACE_ROWS = 2**15
_CHUNK_ROWS = 2**18  # enough to dwarf the bookkeeping, few enough that temporaries stay small
_PLAIN_CHUNK_ROWS = 2**22  # these need no temporaries, but Ctrl-C waits for a kernel
_VALIDATED_ROWS = 2**12


class Warner:
    """An `Admit` that gives each warning once, before anything is added, in case warnings are errors."""

    def __init__(self) -> None:
        self._given: set[ClasstallyWarning] = set()

    def __call__(self, tally: Tally) -> None:
        for warning in tally.warnings - self._given:
            warn(warning)
            self._given.add(warning)


def add(state: State, batch: Batch, start: int, stop: int, admit: Admit) -> None:
    """Add rows `start:stop` of a batch, or none."""
    settings = state.settings
    task: Any = settings.task
    try:
        if (state.binding is None or batch.unused) and start < stop:
            admit_doubts(settings, batch, admit)
        if not batch.is_plain and _device.is_in(batch):
            counted = task.count_on_device(settings, batch, False)
            if counted is not None and (tally := counted.fetch()) is not None:
                commit(state, tally, batch, admit)
                return
            batch = task.fetch(settings, batch, _device.fetch_batch)
        if start == stop:
            return
        is_small = (stop - start) * (batch.width or 1) <= _IN_PLACE_ROWS or _is_small(state, batch, stop - start)
        if is_small and batch.frame is None:  # a frame's columns are matched by name as they are committed
            chunk = batch if batch.is_plain else task.read(settings, batch, start, stop)
            decided = chunk.decided or (task.decide(settings, chunk, start, stop) if chunk.width else None)
            with state.lock:
                reached = task.count(state, chunk, decided, start, stop, True)
                if reached == stop or _grow_and_count(state, batch, chunk, decided, (start, stop), admit):
                    return
        commit(state, count_apart(settings, batch, start, stop), batch, admit)
    except LabelTypeClashError as error:
        raise _placed(error, batch) from None


def commit(state: State, tally: Tally, batch: Batch, admit: Admit) -> None:
    if tally.rows:
        tally.origin = batch.origin(state.settings)
        tally.warnings = {*tally.warnings, *frame_warnings(state.settings, state.origin, tally.origin)}
    admit(tally)
    state.add(tally)


def admit_doubts(settings: Settings, batch: Batch, admit: Admit) -> None:
    found = {*doubts(settings, batch), *[ClasstallyWarning("unused", batch.unused)] * bool(batch.unused)}
    if found:
        admit(Tally((), {}, warnings=found))


def on_host(settings: Settings, batch: Batch) -> Batch:
    """For callers that need a batch's rows, and not just its counts."""
    task: Any = settings.task
    return task.fetch(settings, batch, _device.fetch_batch) if not batch.is_plain and _device.is_in(batch) else batch


def multiplicity(settings: Settings, batch: Batch) -> tuple[Array, Array | None]:
    """How many rows each entry adds to `n`; and to the rows that are ignored or weightless, if any can be."""
    task: Any = settings.task
    times = validation.multiplicity(batch, 0, batch.size)
    times = np.ones(batch.size, np.int64) if times is None else times.astype(np.int64, copy=False)
    ignored = [task.ignored_rows(settings, batch, *rows) for rows in _chunks(settings, batch, 0, batch.size)]
    dropped = None if not ignored or ignored[0] is None else times * np.concatenate(ignored)
    counted, (mask, weights, counts, _) = times if dropped is None else times - dropped, batch.options
    if weights is not None and (weightless := widened(weights).reshape(-1) == 0).any():
        weightless &= True if mask is None else widened(mask).reshape(-1) == 1
        most = np.int64(2**52)  # typed, since NumPy 2.0 refuses a Python bound beyond the array's type
        repeats = 1 if counts is None else np.nan_to_num(widened(counts).reshape(-1)).clip(0, most).astype(np.int64)
        dropped = weightless * repeats + (0 if dropped is None else dropped)
    return counted, dropped


def count_apart(settings: Settings, batch: Batch, start: int, stop: int) -> Tally:
    """Count into scratch states, so that a late error loses nothing."""

    def count_part(first: int, last: int, abandoned: threading.Event) -> State:
        scratch = State(settings, scratch_rows=last - first)
        for rows in _chunks(settings, batch, first, last):
            if not abandoned.is_set():
                count_into(scratch, batch, *rows)
        return scratch

    needs_gil = any(getattr(column, "needs_gil", isinstance(column, LabelSets)) for column in (batch.true, batch.pred))
    rows_per_thread = min(_CHUNK_ROWS * (1 + batch.is_plain), max(1, SCORES_PER_THREAD // (batch.width or 1)))
    rows_per_thread = (
        stop
        if needs_gil or (settings.loss and batch.width >= MANY_CLASSES)
        else min(rows_per_thread, 4 * _chunk_rows(settings, batch))
    )
    total, *others = in_parts(count_part, start, stop, rows_per_thread)
    for other in others:
        total.absorb(other.view(), None)
    return contents(total)


def contents(scratch: State) -> Tally:
    """What a scratch state has counted, without the labels that it only kept room for."""
    if scratch.weighted:
        for table in scratch.contents(copy=False).values():
            require_finite(
                table if isinstance(table, np.ndarray) else np.concatenate([run.amounts for run in table.runs])
            )
    return occupied_part(scratch) if scratch.settings.labels is None and "classes" in scratch.tables else scratch.view()


def count_into(scratch: State, batch: Batch, start: int, stop: int) -> None:
    """Add one chunk to a state that no one else has seen, and that is thrown away after an error."""
    settings, window, stuck = scratch.settings, _VALIDATED_ROWS, -1
    task: Any = settings.task
    chunk = batch if batch.is_plain else task.read(settings, batch, start, stop)
    decided = chunk.decided or (task.decide(settings, chunk, start, stop) if chunk.width else None)
    while (start := task.count(scratch, chunk, decided, start, stop, False)) < stop:
        if start == stuck:  # nothing is bad or new
            raise overflow_error()
        last, stuck = min(stop, start + max(window, _lookup_cost(scratch, chunk))), start
        needed, known = (
            task.validate(settings, chunk, decided, start, last, stop),
            len(scratch.labels) + len(scratch.groups),
        )
        scratch.absorb(_padded(scratch, needed) if chunk.is_plain else needed, None, 8 * BLOCK)
        if 64 * (len(scratch.labels) + len(scratch.groups) - known) > window:
            window = min(4 * window, _CHUNK_ROWS)


def _lookup_cost(scratch: State, chunk: Batch) -> int:
    """How many rows can be validated in the time that it takes to make the chunk's lookups anew."""
    if chunk.is_plain and scratch.labels.lookup() and scratch.groups.lookup():
        return 0
    columns = [column for column in (chunk.true, chunk.pred, chunk.other, chunk.options.groups) if column is not None]
    sizes = [len(column.values or ()) if type(column) is Coded else _CHUNK_ROWS for column in columns]
    return min(_CHUNK_ROWS, 256 * max(sizes))


def _grow_and_count(
    state: State, batch: Batch, chunk: Batch, decided: Any, rows: tuple[int, int], admit: Admit
) -> bool:
    """False leaves it to a scratch state, whose sums and size are checked as they are committed."""
    task: Any = state.settings.task
    start, stop = rows
    needed = task.validate(state.settings, chunk, decided, start, stop, stop)
    if len(needed.labels) or len(needed.groups) > 1:
        needed.origin = batch.origin(state.settings)
    admit(needed)
    undo: Undo = []
    rows_met = state.rows_met
    try:
        state.absorb(needed, undo, max(BLOCK, stop - start))
        if task.count(state, chunk, decided, start, stop, True) == stop:
            return True
    except BaseException:
        if state.rows_met == rows_met:  # by what the table says, so that an interrupt leaves all or nothing
            roll_back(undo)
        raise
    roll_back(undo)
    return False


def _padded(scratch: State, needed: Tally) -> Tally:
    """With every integer up to the highest, if they lie close together, so that each label is its own slot."""
    labels, settings = needed.labels, scratch.settings
    if "classes" not in scratch.tables or str in map(type, [*settings.ignore, *labels[:1]]) or needed.columns:
        return needed
    classes = [label for label in labels if label not in settings.ignore]
    if not classes or classes[0] < 0 or classes[-1] > 4 * max(len(classes), len(scratch.labels), 16):
        return needed
    if not scratch.fits(len(scratch.groups) + len(needed.groups), 4 * classes[-1]):  # padding must not break a budget
        return needed
    return replace(needed, labels=list(dict.fromkeys([*range(classes[-1] + 1), *labels])))


def _is_small(state: State, batch: Batch, rows: int) -> bool:
    """Whether a batch is one chunk, and too few rows to pay for scratch tables."""
    cells = state.room[0] * state.room[1]
    return rows <= max(_IN_PLACE_ROWS, cells) and rows <= max(_chunk_rows(state.settings, batch), _bins(state))


def _bins(state: State) -> int:
    return state.room[0] * len(state.settings.edges)  # with fewer rows, their cells take less room than the histograms


def _chunk_rows(settings: Settings, batch: Batch) -> int:
    task: Any = settings.task
    if batch.width and (settings.bins is not None or (settings.loss and batch.width < MANY_CLASSES)):
        return max(1, 2**16 // batch.width)
    if (
        batch.width
        and task.decides_cells
        and not (isinstance(batch.true, LabelSets) and isinstance(batch.pred, LabelSets))
    ):
        return max(1, 2**19 // batch.width)
    if batch.width and settings.loss:
        return max(1, 2**26 // batch.width)  # deciding has its own threads
    if batch.width:
        return (
            min(_CHUNK_ROWS, max(1, (2 * SCORES_PER_THREAD - 1) // batch.width))
            if batch.size > _IN_PLACE_ROWS
            else _CHUNK_ROWS
        )
    return _PLAIN_CHUNK_ROWS if batch.is_plain and not batch.group_names else _CHUNK_ROWS


def _chunks(settings: Settings, batch: Batch, start: int, stop: int) -> Iterator[tuple[int, int]]:
    size = _chunk_rows(settings, batch)
    return ((first, min(first + size, stop)) for first in range(start, stop, size))


def _placed(error: LabelTypeClashError, batch: Batch) -> LabelTypeClashError:
    """The state finds that `1` meets `"1"`, but doesn't know where."""
    for start in range(0, batch.size if error.position is None else 0, _CHUNK_ROWS):
        for name, column in zip(
            batch.names, [batch.true] if batch.width else [batch.true, batch.pred, batch.other], strict=False
        ):
            if isinstance(column, LazyColumn | np.ndarray) and column.shape == batch.shape:
                found = coded_rows(column, start, min(start + _CHUNK_ROWS, batch.size), batch.size).equals(error.value)
                if found.any():
                    return replace(error, argument=name, position=batch.position(start + int(found.argmax())))
    return error
