"""The keyword arguments of an update that have a value for each row, or for each image or sentence."""

import math
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import reduce
from typing import Any

import numpy as np

from classtally import _kernels
from classtally._inputs.arrays import (
    Array,
    Shape,
    as_numbers,
    dense,
    library_of,
    on_device,
    plain,
    require_shape,
    widened,
)
from classtally._inputs.batch import PLAIN_GROUPS, Batch, as_mask, coded_rows, group_argument, group_columns
from classtally._inputs.coded import Coded, LazyColumn
from classtally._inputs.columns import as_column, is_multi_index
from classtally._inputs.group_keys import key_parts
from classtally._kernels.records import RowOptions
from classtally._state.tally import CLUSTER
from classtally._support.errors import InputError
from classtally._support.labels import INT64_MAX, Invalid

_UINT8 = np.dtype(np.uint8)


@dataclass(slots=True)
class RowArguments:
    """As the user passed them."""

    sample_weight: Any = None
    counts: Any = None
    mask: Any = None
    groups: Any = None
    clusters: Any = None


ROW_ARGUMENTS = tuple(field.name for field in fields(RowArguments))


def row_arguments(sample_weight: Any, counts: Any, mask: Any, groups: Any, clusters: Any) -> RowArguments | None:
    """None if none was passed, so that the usual update makes no record."""
    if sample_weight is counts is mask is groups is clusters is None:
        return None
    return RowArguments(sample_weight, counts, mask, groups, clusters)


def add_options(batch: Batch, hidden: list[Array], arguments: RowArguments | None) -> None:
    """Give a new batch the keyword arguments of its update. `hidden` rows, those of masked arrays, are dropped."""
    weights = counts = mask = groups = None
    if arguments is not None:
        if arguments.sample_weight is not None:
            weights = _numbers(batch, arguments.sample_weight, "sample_weight", hidden)
        if arguments.counts is not None:
            counts = _numbers(batch, arguments.counts, "counts", hidden)
        if arguments.mask is not None:
            mask = _numbers(batch, arguments.mask, "mask", hidden)
        if arguments.groups is not None:
            groups = _groups(batch, arguments.groups, hidden)
        if arguments.clusters is not None:
            groups = _with_clusters(batch, groups, arguments.clusters, hidden)
    if hidden:
        mask = _without(hidden, mask)
    batch.options = tuple.__new__(RowOptions, (mask, weights, counts, groups))  # a third of the usual call's time


def without_rows(batch: Batch, is_hidden: Array, name: str) -> Batch:
    """A copy that leaves out the rows for which the argument `name` is masked."""
    shape = batch.shape or (1,)
    rows = for_each_row(is_hidden, name, shape) if is_hidden.ndim else np.broadcast_to(is_hidden, shape)
    return batch.with_options(mask=_without([rows], batch.options.mask))


def _without(hidden: list[Array], mask: Any) -> Array:
    kept = [~masked.reshape(-1) for masked in hidden]
    if mask is not None:
        kept.append(as_mask(as_numbers(mask, "mask")[0]).reshape(-1))
    return reduce(np.logical_and, kept)


def for_each_row(column: Any, name: str, shape: Shape) -> Any:
    """A column of the rows' shape, from one that may have only the leading axes. Nothing is copied."""
    own = tuple(column.shape)
    shape = tuple(shape)
    has_leading_axes = 0 < len(own) < len(shape) and own == shape[: len(own)]
    if not has_leading_axes or shape == (own[0], 1):
        require_shape(name, own, shape, "the rows have shape")
        return column
    if isinstance(column, LazyColumn):
        repeats = math.prod(shape[len(own) :])

        def read(start: int, stop: int) -> Coded:
            codes, values = column.read(start // repeats, -(-stop // repeats))
            return Coded(codes[np.arange(start, stop) // repeats - start // repeats], values)

        return LazyColumn(shape, read, is_boolean=column.is_boolean)
    spread = column.reshape(own + (1,) * (len(shape) - len(own)))
    if isinstance(spread, np.ndarray):
        return np.broadcast_to(spread, shape)
    if library_of(spread) == "torch":
        return spread.expand(shape)
    return np.broadcast_to(as_numbers(spread, name)[0], shape)


def _numbers(batch: Batch, value: Any, name: str, hidden: list[Array]) -> Any:
    array = plain(value)
    if array is None and on_device(value):
        array = dense(value)
        batch.is_plain = False
    elif array is None:
        array, masked = as_numbers(value, name)
        if masked is not None:
            hidden.append(for_each_row(masked, name, batch.shape))
    return array if array.shape == batch.shape else for_each_row(array, name, batch.shape)


def _keys(batch: Batch, keys: Any, name: str, hidden: list[Array]) -> Any:
    masked: list[Array] = []
    column = as_column(keys, name, masked)
    hidden += (for_each_row(rows, name, batch.shape) for rows in masked)
    return column


def _groups(batch: Batch, groups: Any, hidden: list[Array]) -> Any:
    if (array := plain(groups)) is not None and _is_whole(array):
        batch.group_names = PLAIN_GROUPS
        return array if array.shape == batch.shape else for_each_row(array, "groups", batch.shape)
    named = _named_columns(groups, batch.shape)
    batch.group_names = tuple(map(str, named))
    if CLUSTER in batch.group_names:
        raise InputError(f"groups has a column named {CLUSTER!r}, which is kept for clusters=. Rename it.")
    columns = []
    for place, keys in enumerate(named.values()):
        argument = group_argument(batch, place)
        columns.append(for_each_row(_keys(batch, keys, argument, hidden), argument, batch.shape))
    if not columns:
        return None
    if len(columns) == 1 and isinstance(columns[0], np.ndarray) and _is_whole(columns[0]):
        return columns[0]
    batch.is_plain = False
    return columns


def _is_whole(keys: Array) -> bool:
    """Whether no key is missing. Kernels look up only numbers."""
    return keys.dtype.kind in "biu" or not np.isnan(widened(keys)).any()


def _named_columns(groups: Any, shape: Shape) -> Mapping[Any, Any]:
    """From a mapping, a data frame, a MultiIndex, a list of tuples or one column."""
    if is_multi_index(groups):
        names = [f"group{part}" if name is None else name for part, name in enumerate(groups.names, 1)]
        if len(set(names)) < len(names):
            raise InputError("Two levels of groups have one name. Rename one.")
        return {name: groups.get_level_values(level) for level, name in enumerate(names)}
    if library_of(groups) and hasattr(groups, "columns"):
        return {name: groups[name] for name in getattr(groups, "column_names", groups.columns)}
    if isinstance(groups, list) and groups and isinstance(groups[0], tuple) and len(shape) == 1:
        if any(not isinstance(key, tuple) or len(key) != len(groups[0]) for key in groups):
            raise InputError("The tuples in groups differ in length. Give every key the same parts.")
        return {f"group{part}": keys for part, keys in enumerate(zip(*groups, strict=True), 1)}
    return groups if isinstance(groups, Mapping) else {PLAIN_GROUPS[0]: groups}


def _with_clusters(batch: Batch, groups: Any, clusters: Any, hidden: list[Array]) -> Any:
    """The groups with one more column, the bucket of each row's cluster."""
    keys = plain(clusters)
    if keys is None or keys.dtype.kind != "i":
        keys = _keys(batch, clusters, "clusters", hidden)
    buckets = keys if type(keys) is not np.ndarray and on_device(keys) else buckets_of(keys)
    if buckets.shape != batch.shape:
        buckets = for_each_row(buckets, "clusters", batch.shape)
    batch.group_names = (*batch.group_names, CLUSTER)
    if groups is None and type(buckets) is np.ndarray:
        return buckets
    batch.is_plain = False
    return [*group_columns(groups), buckets]


def buckets_of(keys: Any) -> Array:
    """They are the same in every process, and whatever the container. Rows without a key are one cluster."""
    if type(keys) is np.ndarray and keys.dtype.kind == "i":
        buckets = np.empty(keys.shape, _UINT8)
        _kernels.hash_clusters(keys, buckets)
        return buckets
    size = math.prod(keys.shape)
    codes, values = coded_rows(keys, 0, size, size)
    if values is None:
        return buckets_of(codes).reshape(keys.shape)
    parts = key_parts(values)
    for code, part in enumerate(parts):
        if isinstance(part, Invalid) and (rows := np.argwhere((codes == code).reshape(keys.shape))).size:
            raise part.error("clusters", tuple(rows[0].tolist()))
    numbers = np.array(list(map(_as_int64, parts)), np.int64)
    return buckets_of(numbers).take(codes).reshape(keys.shape)


def _as_int64(key: object) -> int:
    if type(key) is int and abs(key) <= INT64_MAX:
        return key
    return zlib.crc32(str(key).encode(errors="surrogatepass"))
