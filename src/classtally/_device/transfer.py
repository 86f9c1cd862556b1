"""Moving arrays to and from a device, and cutting a batch on it into chunks."""

import math
import sys
import weakref
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from classtally._inputs import arrays
from classtally._inputs.arrays import Array, Shape, as_numbers, library_of, to_host, widened
from classtally._inputs.batch import NO_OPTIONS, Batch
from classtally._inputs.coded import Coded, LazyColumn
from classtally._inputs.row_options import buckets_of
from classtally._kernels.records import Decisions, RowOptions
from classtally._state.settings import Settings
from classtally._state.tally import CLUSTER

AnyBatch = TypeVar("AnyBatch", bound=Batch)
Kept = TypeVar("Kept")

_ON_HOST = (type(None), np.ndarray, LazyColumn)
_NUMBER_OPTIONS = ("mask", "weights", "counts")
_MIN_CHUNK_BYTES = 256 * 2**20  # of temporaries. Each further chunk launches every operation again.

_kept = weakref.WeakKeyDictionary[Settings, dict[Hashable, Any]]()


class Chunk(NamedTuple):
    rows: slice  # among the batch's, flattened
    place: tuple[Any, ...]  # its index into an array of the batch's shape


def _columns(batch: Batch) -> dict[Any, Any]:
    """Whatever may lie on a device: the batch's own columns and options by name, and its group columns by number."""
    columns: dict[Any, Any] = {name: getattr(batch, name) for name in batch.COLUMNS}
    columns |= {name: getattr(batch.options, name) for name in _NUMBER_OPTIONS}
    return columns | dict(enumerate(batch.group_columns))


def _with_columns(batch: AnyBatch, columns: dict[Any, Any], decided: Decisions | None) -> AnyBatch:
    groups: Any = [columns[place] for place in range(len(batch.group_columns))] or None
    if groups is not None and len(groups) == 1 and isinstance(groups[0], np.ndarray):
        groups = groups[0]
    options = RowOptions(**{name: columns[name] for name in _NUMBER_OPTIONS}, groups=groups)
    return batch.moved({name: columns[name] for name in batch.COLUMNS}, options, decided)


def _is_on_device(value: Any) -> bool:
    return type(value) not in _ON_HOST and arrays.on_device(value)


def is_in(batch: Batch) -> bool:
    """Whether a batch has tensors on a device that are still to be fetched."""
    has_options = batch.options is not NO_OPTIONS
    columns = _columns(batch).values() if has_options else [getattr(batch, name) for name in batch.COLUMNS]
    return batch.decided is None and any(map(_is_on_device, columns))


def is_torch(value: Any) -> bool:
    return library_of(value) == "torch" and arrays.on_device(value)


def is_apple(tensor: Any) -> bool:
    """Apple's GPUs have no float64."""
    return bool(tensor.device.type == "mps")


def is_capturing() -> bool:
    """Whether operations are being recorded into a CUDA graph."""
    torch = sys.modules.get("torch")
    return torch is not None and torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()


def fetch(tensors: Sequence[Any]) -> list[Array]:
    """Everything that leaves a device passes through here. Copies are queued, and only the last is waited for."""
    moved = list(tensors)
    queued = sorted((place for place, tensor in enumerate(moved) if is_torch(tensor)), key=lambda p: moved[p].numel())
    last = {moved[place].device: place for place in queued}  # the largest, as an empty copy would wait for nothing
    for place in queued:
        moved[place] = to_host(moved[place], non_blocking=place != last[moved[place].device])
    return [as_numbers(tensor, "A tensor")[0] for tensor in moved]


def fetch_batch(batch: AnyBatch, decided: Decisions | None) -> AnyBatch:
    """The batch in host memory. If it is `decided`, the columns that were decided from stay where they are."""
    columns = _columns(batch)
    staying = () if decided is None else batch.DECIDED_COLUMNS
    leaving = {key: value for key, value in columns.items() if key not in staying and _is_on_device(value)}
    parts = {} if decided is None else {name: part for name, part in decided._asdict().items() if part is not None}
    fetched = iter(fetch([*leaving.values(), *parts.values()]))
    columns |= {key: next(fetched) for key in leaving}
    if decided is not None:
        decided = _widened(Decisions(**{name: next(fetched) for name in parts}))
    last_group = len(batch.group_columns) - 1
    if CLUSTER in batch.group_names and last_group in leaving:  # so they aren't hashed yet
        columns[last_group] = buckets_of(columns[last_group])
    return _with_columns(batch, columns, decided)


def _widened(decided: Decisions) -> Decisions:
    """They cross in narrow types."""
    hits = None if decided.hits is None else decided.hits.astype(np.int32)
    losses = None if decided.losses is None else decided.losses.astype(np.float64)
    return decided._replace(hits=hits, losses=losses)


def hold_batch(batch: AnyBatch, decided: Decisions | None) -> AnyBatch:
    """A copy for `fetch_batch` to take later, without the scores if it is `decided`. The user may reuse buffers."""
    dropped = () if decided is None else batch.DECIDED_COLUMNS
    columns = {key: None if key in dropped else _copy(value) for key, value in _columns(batch).items()}
    return _with_columns(batch, columns, decided)


def _copy(value: Any) -> Any:
    if isinstance(value, LazyColumn):
        coded = value.read(0, math.prod(value.shape))
        return replace(Coded(coded.codes.copy(), coded.values).as_column(), shape=value.shape)
    if is_torch(value):
        return value.detach().clone()
    return value.copy() if hasattr(value, "copy") else value


def _is_array(value: Any) -> bool:
    return value is None or isinstance(value, np.ndarray)


def to_device(value: Any, like: Any) -> Any:
    """A tensor on `like`'s device; None for None."""
    if value is None:
        return None
    if isinstance(value, np.ndarray):  # copied, since its owner may reuse it before the device has read it
        value = widened(value)
        value = sys.modules["torch"].from_numpy(value.astype(np.int64) if value.dtype.kind == "u" else value.copy())
    # An Apple GPU would read that copy after it has been freed, so there an upload is waited for.
    return value.detach().to(like.device, non_blocking=not is_apple(like))


def kept_for(settings: Settings, key: Hashable, make: Callable[[], Kept]) -> Kept:
    """What `make` gave at the first call with this key. It must not refer to the settings, with which it goes."""
    kept = _kept.setdefault(settings, {})
    if key not in kept:
        kept[key] = make()
    return kept[key]


def constant(settings: Settings, key: Hashable, like: Any, make: Callable[[], Array]) -> Any:
    """An array that is uploaded once, since an upload is a launch, and one that a CUDA graph can't hold."""
    return kept_for(settings, (key, like.device), lambda: to_device(make(), like))


def can_upload(*values: Any) -> bool:
    """Whether all are arrays or tensors that torch computes with."""
    return all(
        value is None or ((_is_array(value) or library_of(value) == "torch") and "uint64" not in str(value.dtype))
        for value in values
    )


def chunks(batch: Batch, bytes_a_row: int) -> Iterator[Chunk]:
    """As few as keep the temporaries under 256 MB, or under a quarter of the predictions' size if that is more."""
    budget = max(_MIN_CHUNK_BYTES, batch.pred.numel() * batch.pred.element_size() // 4)
    first = 0
    for index, rows in _split(tuple(batch.shape), max(1, budget // bytes_a_row)):
        yield Chunk(slice(first, first + rows), index)
        first += rows


def _split(shape: Shape, limit: int) -> Iterator[tuple[tuple[Any, ...], int]]:
    inner = math.prod(shape[1:])
    if not shape:
        yield (), 1
    elif inner <= limit:
        step = limit // max(1, inner)
        for first in range(0, shape[0], step):
            yield (slice(first, first + step),), min(step, shape[0] - first) * inner
    else:
        for first in range(shape[0]):
            for index, rows in _split(shape[1:], limit):
                yield (first, *index), rows
