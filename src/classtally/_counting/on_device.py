"""The multilabel and histogram kernels' counterparts in torch, for tensors on an accelerator."""

import sys
from typing import Any

import numpy as np

from classtally._counting.kept import Kept
from classtally._inputs.coded import Array
from classtally._inputs.device import DeviceScores, sum_by, to_host
from classtally._inputs.indicators import Matrix
from classtally._inputs.scores import Scores
from classtally._kernels import INVALID, UNJUDGED
from classtally._state.settings import Settings
from classtally._state.sparse import Sparse, Table


def read_cells(side: Matrix | Scores, settings: Settings, ignore: int | None) -> Any:
    values = side.array.detach()
    if isinstance(side, DeviceScores):
        cells, valid = (side.positives(settings.threshold), (values >= side.limits[0]) & (values <= side.limits[1]))
    else:
        cells, valid = values == 1, (values == 0) | (values == 1)
    cells = cells.byte().masked_fill_(~valid, INVALID)
    # Widened, or torch would wrap `ignore` into a narrow integer type.
    return (
        cells
        if ignore is None
        else cells.masked_fill_((values if values.is_floating_point() else values.long()) == ignore, UNJUDGED)
    )


def count_indicators(kept: Kept, true: Any, pred: Any) -> tuple[Array, Array]:
    torch, device = sys.modules["torch"], true.device
    fields = [(true == 1) & (pred == 1), (true == 0) & (pred == 1), (true == 1) & (pred == 0), true == UNJUDGED]
    samples = to_host(torch.stack([field.sum(1) for field in fields[:3]]))
    if kept.groups is None and kept.amounts is None:
        return to_host(torch.stack([field.sum(0) for field in fields], 1))[None], samples
    shape = (len(kept.group_keys), true.shape[1])
    groups = torch.tensor(kept.group_codes(), device=device).long()[:, None]
    cells = (groups * shape[1] + torch.arange(shape[1], device=device)).reshape(-1)
    amounts = torch.tensor(np.ones(kept.size, np.int64) if kept.amounts is None else kept.amounts, device=device)
    sums = []
    for field in fields:
        added = (field * amounts[:, None]).reshape(-1)
        size = shape[0] * shape[1]
        sums.append(sum_by(cells, added, size) if kept.weighted else added.new_zeros(size).index_add_(0, cells, added))
    return to_host(torch.stack(sums, 1)).reshape(*shape, 4), samples


def histograms(
    settings: Settings, kept: Kept, probabilities: Any, truth: Any, shape: tuple[int, int, int]
) -> dict[str, Table]:
    torch, device = sys.modules["torch"], probabilities.device
    found = torch.bucketize(probabilities.contiguous(), torch.tensor(settings.edges, device=device))
    groups = torch.tensor(kept.group_codes(), device=device).long()[:, None]
    cells = ((groups * shape[1] + torch.arange(shape[1], device=device)) * shape[2] + found) * 2 + truth
    judged = truth <= 1
    occupied, place, counts = torch.unique(cells[judged], return_inverse=True, return_counts=True)
    masses = probabilities[judged]
    if kept.amounts is not None:
        amounts = torch.tensor(kept.amounts, device=device)[:, None].expand_as(cells)[judged]
        masses = masses * amounts
        counts = (
            sum_by(place, amounts, len(occupied)) if kept.weighted else counts.zero_().index_add_(0, place, amounts)
        )
    coords = np.unravel_index(to_host(occupied), (*shape, 2))
    sums = to_host(sum_by(place, masses, len(occupied)))
    return {"bins": Sparse.of(coords, to_host(counts)), "bin_sums": Sparse.of(coords[:3], sums)}
