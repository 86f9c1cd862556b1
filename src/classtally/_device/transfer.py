"""Moving arrays to and from a device, and cutting a batch on it into chunks."""

import math
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from classtally._inputs import arrays
from classtally._inputs.arrays import Array, Shape, as_numbers, dense, library_of, widened
from classtally._inputs.batch import Batch
from classtally._inputs.coded import Coded, LazyColumn
from classtally._inputs.row_options import buckets_of
from classtally._kernels.records import Decisions, RowOptions
from classtally._state.tally import CLUSTER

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
        moved[place] = dense(moved[place]).detach().to("cpu", non_blocking=place != last[moved[place].device])
    return [as_numbers(tensor, "A tensor")[0] for tensor in moved]


def fetch_batch(batch: Batch, decided: Decisions | None) -> Batch:
    """The batch in host memory. If it is `decided`, its scores stay where they are; multilabel, the truth too."""
    moved = _fetched(batch, decided)
    if moved.decided is not None and moved.decided.hits is not None:
        moved.decided = moved.decided._replace(hits=moved.decided.hits.astype(np.int32))
    if moved.decided is not None and moved.decided.losses is not None:
        moved.decided = moved.decided._replace(losses=moved.decided.losses.astype(np.float64))
    if CLUSTER in batch.group_names and arrays.on_device(_columns(batch)[-1]):  # so it isn't hashed yet
        groups = moved.options.groups
        groups = [*groups[:-1], buckets_of(groups[-1])] if type(groups) is list else buckets_of(groups)
        moved.options = moved.options._replace(groups=groups)
    return moved


def hold_batch(batch: Batch, decided: Decisions | None) -> Batch:
    """A copy for `fetch_batch` to take later, without the scores if it is `decided`. The user may reuse buffers."""

    def copy(value: Any) -> Any:
        if isinstance(value, LazyColumn):
            coded = value.read(0, math.prod(value.shape))
            return replace(Coded(coded.codes.copy(), coded.values).as_column(), shape=value.shape)
        return value.detach().clone() if is_torch(value) else value.copy() if hasattr(value, "copy") else value

    columns = [
        None if place in _staying(batch, decided) else copy(value) for place, value in enumerate(_columns(batch))
    ]
    return _with_columns(batch, columns, decided)


def _staying(batch: Batch, decided: Decisions | None) -> tuple[int, ...]:
    """The places in `_columns` of what the host has no use for. Multilabel cells are decided as bytes."""
    return () if decided is None else (0, 1, 3) if str(decided.pred.dtype).endswith("uint8") else (1,)


def _fetched(batch: Batch, decided: Decisions | None) -> Batch:
    columns, staying = [*_columns(batch), *(decided or ())], _staying(batch, decided)
    places = [
        p for p, value in enumerate(columns) if value is not None and p not in staying and arrays.on_device(value)
    ]
    for place, array in zip(places, fetch([columns[place] for place in places]), strict=True):
        columns[place] = array
    found = [columns.pop() for _ in decided or ()][::-1]
    return _with_columns(batch, columns, Decisions(*found) if found else None)


def _with_columns(batch: Batch, columns: list[Any], decided: Decisions | None) -> Batch:
    true, pred, other, hidden, mask, weights, counts, *groups = columns
    options = RowOptions(mask, weights, counts, groups if len(groups) > 1 or not _is_array(groups[0]) else groups[0])
    return replace(batch, true=true, pred=pred, other=other, hidden=hidden, options=options, decided=decided)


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
