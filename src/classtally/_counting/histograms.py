"""The tables that `bins=` adds: score histograms and loss sums."""

import functools
import sys
from typing import Any

import numpy as np

from classtally import _kernels
from classtally._counting import on_device
from classtally._counting.kept import Kept
from classtally._inputs.coded import Array
from classtally._inputs.device import DeviceScores, to_host
from classtally._inputs.scores import Scores
from classtally._state.edges import Bins, edges_of
from classtally._state.layout import LOG_LOSS, SQUARED_ERROR
from classtally._state.settings import Settings
from classtally._state.sparse import Sparse, Table

_EPSILON = float(np.finfo(np.float64).eps)
_MAX_SCRATCH_BINS = 2**22


def single_label_tables(settings: Settings, scores: Scores, kept: Kept, columns: Array) -> dict[str, Table]:
    """`columns` is the true label's column in each kept row."""
    probabilities = _probabilities(scores, kept, independent=scores.width == 1)
    if not isinstance(probabilities, np.ndarray):
        return _single_label_on_device(settings, probabilities, kept, columns)
    truth: Array
    if scores.width == 1:
        positive = probabilities[:, 0]
        probabilities, truth = np.empty((kept.size, 2)), np.empty((kept.size, 2), np.uint8)
        probabilities[:, 0], probabilities[:, 1] = 1 - positive, positive
        truth[:, 0], truth[:, 1] = columns == 0, columns
        likelihood = probabilities[:, 0] * truth[:, 0] + positive * truth[:, 1]
        squared = 2 * np.square(positive - columns)
    else:
        cells = np.arange(kept.size) * scores.width + columns
        truth = np.zeros(probabilities.shape, np.uint8)
        truth.reshape(-1)[cells] = 1
        likelihood, errors = probabilities.reshape(-1)[cells], probabilities - truth
        squared = np.einsum("ij,ij->i", errors, errors)
    tables = _histograms(settings, kept, probabilities, truth)
    tables["losses"] = _losses(kept, -np.log(likelihood.clip(_EPSILON, 1 - _EPSILON)), squared)
    if scores.width > 2:
        right = scores.argmax(kept.start, kept.stop)
        tables |= _confidence(settings, kept, probabilities.max(axis=1), kept.take(right) == columns)
    return tables


def multilabel_tables(settings: Settings, scores: Scores, kept: Kept, truth: Any) -> dict[str, Table]:
    """`truth` holds 0, 1 or more (not judged) for each cell of the kept rows."""
    probabilities = _probabilities(scores, kept, independent=True)
    library: Any = np
    if not isinstance(probabilities, np.ndarray):
        library = sys.modules["torch"]
        truth = library.as_tensor(truth, device=probabilities.device)
    elif not isinstance(truth, np.ndarray):
        truth = to_host(truth)
    likelihood = library.where(truth > 1, 1.0, library.where(truth == 1, probabilities, 1 - probabilities))
    log_loss = -(library.log(likelihood.clip(_EPSILON, 1 - _EPSILON)) * (truth <= 1)).sum(1)
    squared = ((1 - likelihood) ** 2).sum(1)
    losses = _losses(kept, to_host(log_loss), to_host(squared))
    return _histograms(settings, kept, probabilities, truth) | {"losses": losses}


def _probabilities(scores: Scores, kept: Kept, independent: bool) -> Any:
    """float64 for the kept rows, on the scores' device if that has float64."""
    if not (isinstance(scores, DeviceScores) and scores.is_torch and scores.array.device.type != "mps"):
        return kept.take(scores.probabilities(kept.start, kept.stop, independent=independent))
    values = kept.take(scores.rows(kept.start, kept.stop)).double()
    if not scores.is_logits:
        return values
    if independent:
        return values.sigmoid()
    top = values.amax(1, keepdim=True)
    return (values - top).masked_fill(values == top, 0).softmax(1)


def _single_label_on_device(settings: Settings, probabilities: Any, kept: Kept, columns: Array) -> dict[str, Table]:
    torch = sys.modules["torch"]
    if probabilities.shape[1] == 1:
        probabilities = torch.hstack([1 - probabilities, probabilities])
    index = torch.tensor(columns, device=probabilities.device)[:, None]
    truth = torch.zeros_like(probabilities, dtype=torch.uint8).scatter_(1, index, 1)
    log_loss = -probabilities.gather(1, index)[:, 0].clip(_EPSILON, 1 - _EPSILON).log()
    tables = _histograms(settings, kept, probabilities, truth)
    tables["losses"] = _losses(kept, to_host(log_loss), to_host(((probabilities - truth) ** 2).sum(1)))
    if probabilities.shape[1] > 2:
        highest, predicted = probabilities.max(1)
        tables |= _confidence(settings, kept, to_host(highest), to_host(predicted) == columns)
    return tables


@functools.lru_cache(maxsize=8)
def _edges_and_guide(bins: Bins) -> tuple[Array, Array]:
    edges = edges_of(bins)
    return edges, _kernels.histogram.guide_for(edges)


def _find_bins(settings: Settings, probabilities: Array) -> Array:
    found = np.empty(probabilities.shape, np.int64)
    _kernels.histogram.find_bins(probabilities.reshape(-1), *_edges_and_guide(settings.bins), found.reshape(-1))
    return found


def _histograms(settings: Settings, kept: Kept, probabilities: Any, truth: Any) -> dict[str, Table]:
    shape = (len(kept.group_keys), probabilities.shape[1], len(settings.edges))
    if not isinstance(probabilities, np.ndarray):
        return on_device.histograms(settings, kept, probabilities, truth, shape)
    if np.prod(shape) <= min(_MAX_SCRATCH_BINS, 8 * probabilities.size):
        counts, sums = np.zeros((*shape, 4), np.float64 if kept.weighted else np.int64), np.zeros((*shape, 2))
        _kernels.histogram.fill(
            probabilities, truth, kept.groups, kept.amounts, *_edges_and_guide(settings.bins), counts, sums
        )
        return {"bins": counts[..., ::2] + counts[..., 1::2], "bin_sums": sums[..., 0] + sums[..., 1]}
    rows, labels = judged = np.nonzero(truth <= 1)
    coords = [kept.group_codes()[rows], labels, _find_bins(settings, probabilities)[judged]]
    amounts = None if kept.amounts is None else kept.amounts[rows]
    masses = probabilities[judged] if amounts is None else probabilities[judged] * amounts
    return {"bins": Sparse.of([*coords, truth[judged]], amounts), "bin_sums": Sparse.of(coords, masses)}


def _confidence(settings: Settings, kept: Kept, highest: Array, right: Array) -> dict[str, Table]:
    found, bins = _find_bins(settings, highest), len(settings.edges)
    return {
        "confidence": kept.table([found, right], (bins, 2)),
        "confidence_sums": kept.table([found], (bins,), highest),
    }


def _losses(kept: Kept, log_loss: Array, squared: Array) -> Table:
    by_field = {LOG_LOSS: log_loss, SQUARED_ERROR: squared}
    if kept.amounts is not None:
        by_field = {field: losses * kept.amounts for field, losses in by_field.items()}
    if kept.groups is None:
        return np.array([[by_field[LOG_LOSS].sum(), by_field[SQUARED_ERROR].sum()]])
    first, second = (Sparse.of([kept.groups, np.full(kept.size, field)], losses) for field, losses in by_field.items())
    return first.plus(second)
