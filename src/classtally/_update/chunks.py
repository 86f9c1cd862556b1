"""How many rows a kernel takes at once, and how many are worth a thread."""

from collections.abc import Iterator

from classtally._inputs.batch import Batch
from classtally._inputs.indicators import LabelSets
from classtally._state.settings import Settings
from classtally._tasks.scores import SCORES_PER_THREAD, sums_losses_by_row

IN_PLACE_ROWS = 2**15
CHUNK_ROWS = 2**18  # enough to dwarf the bookkeeping, few enough that temporaries stay small
_PLAIN_CHUNK_ROWS = 2**22  # these need no temporaries, but Ctrl-C waits for a kernel


def chunk_rows(settings: Settings, batch: Batch) -> int:
    if not batch.width:
        return _PLAIN_CHUNK_ROWS if batch.is_plain and not batch.group_names else CHUNK_ROWS
    by_row = sums_losses_by_row(settings, batch.width)
    if settings.needs_probabilities and not by_row:
        return max(1, 2**16 // batch.width)
    if settings.task.decides_cells and not (isinstance(batch.true, LabelSets) and isinstance(batch.pred, LabelSets)):
        return max(1, 2**19 // batch.width)
    if by_row:
        return max(1, 2**26 // batch.width)  # deciding has its own threads
    if batch.size <= IN_PLACE_ROWS:
        return CHUNK_ROWS
    return min(CHUNK_ROWS, max(1, (2 * SCORES_PER_THREAD - 1) // batch.width))  # too few for deciding to start threads


def chunks(settings: Settings, batch: Batch, start: int, stop: int) -> Iterator[tuple[int, int]]:
    size = chunk_rows(settings, batch)
    return ((first, min(first + size, stop)) for first in range(start, stop, size))


def rows_per_thread(settings: Settings, batch: Batch) -> int:
    """The fewest that pay for one."""
    needs_gil = any(
        isinstance(side, LabelSets) or getattr(side, "needs_gil", False) for side in (batch.true, batch.pred)
    )
    if needs_gil or sums_losses_by_row(settings, batch.width):
        return batch.size
    most = 2 * CHUNK_ROWS if batch.is_plain else CHUNK_ROWS
    return min(most, max(1, SCORES_PER_THREAD // (batch.width or 1)), 4 * chunk_rows(settings, batch))
