"""Counting on Dask: a state for each partition or block, merged as a tree."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import accumulate as running_sums
from itertools import product
from typing import Any

import classtally as ct
from classtally._support.errors import InputError
from classtally._support.extras import require
from classtally.integrations._engines import Columns, reworded, template_of, with_shard_of

__all__ = ["accumulate"]

_dask = require("dask", "dask")

_FAN_IN = 8  # how many states a merging task holds at once


def accumulate(
    frame: Any,
    true: Any,
    pred: str | None = None,
    *,
    by: Any = (),
    weight: Any = None,
    like: ct.Accumulator | None = None,
) -> ct.Accumulator:
    """Count a Dask DataFrame, or a pair of Dask arrays, on the current Dask client or scheduler.

    The counts equal those of one process, even if tasks are retried or workers die.

    Parameters
    ----------
    frame, true, pred
        A DataFrame and the names of its true and predicted columns. Or, as `accumulate(y_true, y_pred)`,
        two arrays of one shape, however they are chunked.
    by
        The column or columns to slice by; see `Result.groups`. With arrays: an array of keys, or a mapping
        from names to such arrays.
    weight
        The column of row weights. With arrays: an array of them.
    like
        An accumulator whose settings, `max_bytes` and `shard` the result takes. Its rows are not included,
        and it is left as it is.

    Examples
    --------
    >>> import dask.array as da
    >>> from classtally.integrations.dask import accumulate
    >>> accumulate(da.from_array([0, 1, 2, 2], chunks=2), da.from_array([0, 1, 1, 2], chunks=3)).result().accuracy()
    0.75
    """
    template = template_of(like)
    if _is_array(frame):
        if pred is not None:
            raise InputError("With arrays there are no columns to name. Call accumulate(y_true, y_pred).")
        states = _block_states(template, frame, true, by, weight)
    elif _dask.is_dask_collection(frame) and hasattr(frame, "columns") and frame.ndim == 2:
        states = _partition_states(template, frame, Columns.chosen(list(frame.columns), true, pred, by, weight))
    else:
        raise InputError(
            f"frame is a {type(frame).__name__} from {type(frame).__module__.partition('.')[0]}. Pass a Dask "
            "DataFrame and two column names, or two Dask arrays. For data in memory, use Accumulator.update."
        )
    while len(states) > 1:
        states = [_dask.delayed(_merge)(*states[start : start + _FAN_IN]) for start in range(0, len(states), _FAN_IN)]
    return with_shard_of(like, states[0].compute() if states else template)


def _merge(first: ct.Accumulator, *others: ct.Accumulator) -> ct.Accumulator:
    # Into a new state: a worker keeps a task's inputs, and hands the same objects to a retry.
    merged = first.copy()
    try:
        for other in others:
            merged.merge(other)
    except ct.ClasstallyError as error:
        raise InputError(f"The partitions can't be merged. {error}") from None
    return merged


def _partition_states(template: ct.Accumulator, frame: Any, columns: Columns) -> list[Any]:
    # Simplifying is what makes a reader skip unused columns. Full optimisation would also join
    # partitions, and the number in an error would no longer be that of `frame.partitions`.
    partitions = frame[columns.names].simplify().to_delayed(optimize_graph=False)
    count = _dask.delayed(partial(_count_partition, template, columns))
    return [count(partition, number) for number, partition in enumerate(partitions)]


def _count_partition(template: ct.Accumulator, columns: Columns, partition: Any, number: int) -> ct.Accumulator:
    state = template.empty()
    try:
        columns.count(state, partition)
    except ct.ClasstallyError as error:
        raise InputError(f"In partition {number}, {columns.explain(error)}") from None
    return state


def _block_states(template: ct.Accumulator, y_true: Any, y_pred: Any, by: Any, weight: Any) -> list[Any]:
    y_true = _with_whole_rows(y_true)
    if isinstance(by, Mapping):
        keys = dict(by)
    else:
        keys = {} if by is None or (isinstance(by, tuple | list) and not by) else {"group": by}
    true_blocks, pred_blocks = y_true.to_delayed(), _aligned_blocks(y_pred, "y_pred", y_true, y_true.ndim)
    # Multilabel rows have one weight and one key for all of the last axis.
    row_axes = max(1, y_true.ndim - 1)
    weight_blocks = None if weight is None else _aligned_blocks(weight, "weight", y_true, row_axes)
    key_blocks = {name: _aligned_blocks(array, "by", y_true, row_axes) for name, array in keys.items()}

    starts = [[0, *running_sums(sizes)] for sizes in y_true.chunks]
    count = _dask.delayed(partial(_count_block, template, list(keys)))
    return [
        count(
            index,
            [axis[place] for axis, place in zip(starts, index, strict=True)],
            true_blocks[index],
            pred_blocks[index],
            None if weight_blocks is None else weight_blocks[index],
            *(blocks[index] for blocks in key_blocks.values()),
        )
        for index in product(*map(range, y_true.numblocks))
    ]


def _with_whole_rows(array: Any) -> Any:
    """`array` with its last axis in one piece, since that axis may hold the labels of a multilabel row."""
    if array.ndim < 2 or array.numblocks[-1] == 1:
        return array if array.ndim else array[None]
    if not _has_known_shape(array):
        raise InputError("y_true has chunks of unknown size. Call compute_chunk_sizes() on it first.")
    # Fewer rows in exchange, so that blocks stay about as large as they were.
    return array.rechunk({0: max(1, array.chunksize[0] // array.numblocks[-1]), array.ndim - 1: -1})


def _aligned_blocks(array: Any, name: str, y_true: Any, fewest_axes: int) -> Any:
    """The delayed blocks of `array`, holding the same rows as those of `y_true` and indexed alike."""
    if not hasattr(array, "shape") or (_dask.is_dask_collection(array) and not _is_array(array)):
        raise InputError(f"{name} is a {type(array).__name__}, but y_true is an array. Pass a Dask or NumPy array.")
    arrays = require("dask.array", "dask")
    array = arrays.atleast_1d(arrays.asanyarray(array))
    if y_true.ndim == 1 and array.shape[1:] == (1,):
        array = array[:, 0]
    if y_true.shape[1:] == (1,):
        fewest_axes = 1
    is_known = _has_known_shape(array) and _has_known_shape(y_true)
    if array.ndim < fewest_axes or array.ndim > y_true.ndim or (is_known and array.shape != y_true.shape[: array.ndim]):
        raise InputError(
            f"{name} has shape {array.shape}, but y_true has shape {y_true.shape}. Pass one value for each row."
        )
    if is_known:
        array = array.rechunk(y_true.chunks[: array.ndim])
    elif array.numblocks != y_true.numblocks[: array.ndim]:
        # With equally many blocks, `update` compares their shapes once they are computed.
        raise InputError(
            f"{name} and y_true are chunked differently, and some chunks are of unknown size. "
            "Call compute_chunk_sizes() on both first."
        )
    return array.to_delayed().reshape(y_true.numblocks)


def _count_block(
    template: ct.Accumulator,
    key_names: Sequence[str],
    number: tuple[int, ...],
    start: Sequence[float],
    y_true: Any,
    y_pred: Any,
    weights: Any,
    *keys: Any,
) -> ct.Accumulator:
    groups = dict(zip(key_names, keys, strict=True)) or None
    try:
        return template.empty().update(y_true, y_pred, sample_weight=weights, groups=groups)
    except ct.ClasstallyError as error:
        raise InputError(f"In block {list(number)}: {reworded(error, partial(_place_in_array, start))}") from None


def _place_in_array(start: Sequence[float], argument: str, index: tuple[int, ...]) -> str:
    if any(map(math.isnan, start)):
        return f"the block's {argument}{list(index)}"
    return f"{argument}{[int(first) + place for first, place in zip(start, index, strict=False)]}"


def _is_array(value: object) -> bool:
    return _dask.is_dask_collection(value) and hasattr(value, "numblocks")


def _has_known_shape(array: Any) -> bool:
    return not any(map(math.isnan, array.shape))
