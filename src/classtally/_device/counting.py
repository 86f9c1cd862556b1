"""What the tasks share in counting a batch on its device: when that can be done, and the histograms of scores."""

import sys
from typing import Any

from classtally._device.tables import BatchCounts, Fetched, Layout
from classtally._device.transfer import can_upload, constant, is_apple, is_torch
from classtally._inputs.arrays import Array
from classtally._inputs.batch import Batch
from classtally._state.settings import Settings

_MIN_ROWS = 4096  # fewer cross in less time than it takes to launch the counting
_MAX_CELLS = 2**25  # each batch has tables of its own, which must not outweigh the other temporaries


def can_count(settings: Settings, batch: Batch) -> bool:
    options = batch.options
    if "device" not in settings.routes or options.counts is not None or options.groups is not None:
        return False
    if not (batch.size and is_torch(batch.pred) and can_upload(options.mask, options.weights)):
        return False
    needs_float64 = options.weights is not None or settings.needs_probabilities
    return not (needs_float64 and is_apple(batch.pred))


def pays(layout: Layout, batch: Batch, crossing: int, is_deferred: bool) -> bool:
    """Unless they stay there, the tables must be smaller than the `crossing` numbers that are fetched otherwise."""
    if layout.cells > _MAX_CELLS:
        return False
    return is_deferred or _is_worth_it(layout, batch, crossing)


def _is_worth_it(layout: Layout, batch: Batch, crossing: int) -> bool:
    return (batch.size >= _MIN_ROWS or crossing > 2**20) and 4 * layout.cells < crossing


def score_tables(settings: Settings, columns: int) -> tuple[dict[str, int], dict[str, int]]:
    """The sizes of the tables of amounts and of sums that probabilities add to, with histograms of so many columns."""
    if not settings.needs_probabilities:
        return {}, {}
    if settings.bins is None:
        return {}, {"losses": 2}
    cells = columns * len(settings.edges)
    return {"bins": 2 * cells}, {"bin_sums": cells, "losses": 2}


def add_histograms(settings: Settings, counts: BatchCounts, chances: Any, is_true: Any, unscored: Any = None) -> None:
    """From rows × columns of probabilities."""
    torch = sys.modules["torch"]
    size = len(settings.edges)
    inner_edges = constant(settings, "edges", chances, lambda: settings.edges[:-1])  # so that NaN has a bin too
    cells = torch.bucketize(chances, inner_edges)
    cells += torch.arange(0, size * chances.shape[1], size, device=cells.device)
    if unscored is not None:
        cells.masked_fill_(unscored, counts.layout.sums["bin_sums"])
    counts.add("bins", torch.add(is_true, cells, alpha=2))
    counts.add_sums("bin_sums", cells, chances)


def histograms_of(settings: Settings, fetched: Fetched) -> tuple[Array, Array]:
    """Columns × bins × 2 of counts, and columns × bins of probabilities."""
    size = len(settings.edges)
    return fetched.tables["bins"].reshape(-1, size, 2), fetched.tables["bin_sums"].reshape(-1, size)
