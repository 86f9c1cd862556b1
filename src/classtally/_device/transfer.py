"""Moving arrays to and from a device, and cutting a batch on it into chunks."""

import math
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from classtally._inputs import arrays
from classtally._inputs.arrays import Array, Shape, as_numbers, library_of, widened
from classtally._inputs.batch import Batch
from classtally._kernels.records import Decisions, RowOptions

_MIN_CHUNK_BYTES = 2**22  # below this, launching more operations costs more than the memory is worth


def _columns(batch: Batch) -> list[Any]:
    groups = batch.options.groups
    return [
        batch.true,
        batch.pred,
        batch.other,
        batch.hidden,
        *batch.options[:3],
        *(groups if type(groups) is list else [groups]),
    ]


def is_in(batch: Batch) -> bool:
    """Whether a batch has tensors on a device that are still to be fetched."""
    return batch.decided is None and any(value is not None and arrays.on_device(value) for value in _columns(batch))


def is_torch(value: Any) -> bool:
    return library_of(value) == "torch" and arrays.on_device(value)


def fetch(tensors: Sequence[Any]) -> list[Array]:
    """Everything that leaves a device passes through here. Copies are queued, and only the last is waited for."""
    moved = list(tensors)
    queued = sorted((place for place, tensor in enumerate(moved) if is_torch(tensor)), key=lambda p: moved[p].numel())
    last = {moved[place].device: place for place in queued}  # the largest, as an empty copy would wait for nothing
    for place in queued:
        moved[place] = moved[place].detach().to("cpu", non_blocking=place != last[moved[place].device])
    return [as_numbers(tensor, "A tensor")[0] for tensor in moved]


def fetch_batch(batch: Batch, decided: Sequence[Any] | None) -> Batch:
    """The batch in host memory. If it is `decided`, its scores stay where they are; multilabel, the truth too."""
    columns = [*_columns(batch), *(decided or ())]
    staying = () if decided is None else (1,) if len(decided) == 2 else (0, 1, 3)
    places = [
        p for p, value in enumerate(columns) if value is not None and p not in staying and arrays.on_device(value)
    ]
    for place, array in zip(places, fetch([columns[place] for place in places]), strict=True):
        columns[place] = array
    found = [columns.pop() for _ in decided or ()][::-1]
    true, pred, other, hidden, mask, weights, counts, *groups = columns
    options = RowOptions(mask, weights, counts, groups if len(groups) > 1 or not _is_array(groups[0]) else groups[0])
    fetched = replace(batch, true=true, pred=pred, other=other, hidden=hidden, options=options)
    if found:
        fetched.decided = Decisions(found[0], *(hits if hits is None else hits.astype(np.int32) for hits in found[1:]))
    return fetched


def _is_array(value: Any) -> bool:
    return value is None or isinstance(value, np.ndarray)


def to_device(value: Any, like: Any) -> Any:
    """A tensor on `like`'s device, without waiting for it; None for None."""
    if isinstance(value, np.ndarray):
        value = widened(value)
        value = sys.modules["torch"].tensor(value.astype(np.int64) if value.dtype.kind == "u" else value.copy())
    return None if value is None else value.detach().to(like.device, non_blocking=True)


def can_upload(*values: Any) -> bool:
    """Whether all are arrays or tensors that torch computes with."""
    return all(
        value is None or ((_is_array(value) or library_of(value) == "torch") and "uint64" not in str(value.dtype))
        for value in values
    )


def chunks(batch: Batch, bytes_a_row: int) -> Iterator[tuple[slice, tuple[Any, ...]]]:
    """The flat rows and the index of each chunk, so small that its temporaries take no more than the scores do."""
    budget = max(_MIN_CHUNK_BYTES, batch.pred.numel() * batch.pred.element_size())
    first = 0
    for index, rows in _split(tuple(batch.shape), max(1, budget // bytes_a_row)):
        yield slice(first, first + rows), index
        first += rows


def _split(shape: Shape, limit: int) -> Iterator[tuple[tuple[Any, ...], int]]:
    inner = math.prod(shape[1:])
    if not shape:
        yield (), 1
    elif inner <= limit:
        step = limit // max(1, inner)
        yield from (((slice(i, i + step),), (min(shape[0], i + step) - i) * inner) for i in range(0, shape[0], step))
    else:
        yield from (((i, *index), rows) for i in range(shape[0]) for index, rows in _split(shape[1:], limit))
