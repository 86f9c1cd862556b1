"""Counting on Dask: a state for each partition or block, merged as a tree."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import accumulate as running_sums
from itertools import product
from typing import Any, Unpack, overload

import classtally as ct
from classtally._support.errors import InputError
from classtally._support.extras import require
from classtally.integrations._engines import (
    ROW_KEYWORDS,
    AccumulateOptions,
    AnyAccumulator,
    Columns,
    Models,
    as_shard,
    by_argument,
    listed_names,
    result_shard,
    reworded,
    score_arguments,
    template_of,
    update,
)
from classtally.integrations._table_columns import parent_of

__all__ = ["accumulate"]

_dask = require("dask", "dask")

_FAN_IN = 8  # how many states a merging task holds at once


@overload
def accumulate(
    frame: Any,
    true: Any = None,
    *,
    score: list[Any] | tuple[Any, ...],
    like: ct.Comparison | None = None,
    **options: Unpack[AccumulateOptions],
) -> ct.Comparison: ...
@overload
def accumulate(
    frame: Any,
    true: Any = None,
    pred: str | None = None,
    *,
    score: Any = None,
    like: ct.Accumulator | None = None,
    **options: Unpack[AccumulateOptions],
) -> ct.Accumulator: ...
@overload
def accumulate(
    frame: Any,
    true: Any,
    pred: Sequence[str] | None = None,
    *,
    like: ct.Comparison | None = None,
    **options: Unpack[AccumulateOptions],
) -> ct.Comparison: ...
def accumulate(
    frame: Any,
    true: Any = None,
    pred: str | Sequence[str] | None = None,
    *,
    by: Any = (),
    weight: Any = None,
    count: Any = None,
    score: Any = None,
    cluster: Any = None,
    like: ct.Accumulator | ct.Comparison | None = None,
    shard: str | int | None = None,
) -> Any:
    """Count a Dask DataFrame, or Dask arrays, on the current Dask client or scheduler.

    The counts equal those of one process, even if tasks are retried or workers die.

    Parameters
    ----------
    frame, true, pred
        A DataFrame and the names of its true and predicted columns. "a.b" is a field of a struct, and several
        names in `pred` give a `Comparison`. Or arrays of one shape, however they are chunked:
        `accumulate(y_true, y_pred)` or `accumulate(y_true, (pred_a, pred_b))`.
    by
        The column or columns to slice by; see `Result.groups`. With arrays: an array of keys, or a mapping
        from names to such arrays.
    weight, count, cluster
        The columns for `sample_weight`, `counts` and `clusters` of `Accumulator.update`. With arrays: arrays.
    score
        In place of `pred`, the column of probabilities: one of the label 1, or, with `like`, a list with one
        for each class, or a vector of Spark MLlib. With arrays: `accumulate(y_true, score=probabilities)`.
        Several columns or arrays give a `Comparison`.
    like
        An accumulator or a comparison whose settings, `max_bytes` and `shard` the result takes. Its rows are
        not included, and it is left as it is.
    shard
        An id for the result's rows, by which a merge can refuse or skip a repeat.

    Examples
    --------
    >>> import dask.array as da
    >>> from classtally.integrations.dask import accumulate
    >>> accumulate(da.from_array([0, 1, 2, 2], chunks=2), da.from_array([0, 1, 1, 2], chunks=3)).result().accuracy()
    0.75
    """
    optional = {"weight": weight, "count": count, "cluster": cluster}
    if _is_array(frame):
        if pred is not None:
            raise InputError("With arrays there are no columns to name. Call accumulate(y_true, y_pred).")
        models = Models.chosen(true, score, _listed_arrays)
        template = template_of(like, models)
        states = _block_states(template, by_argument(frame, models, **optional), by)
    elif _dask.is_dask_collection(frame) and hasattr(frame, "columns") and frame.ndim == 2:
        models = Models.chosen(pred, score, listed_names)
        template = template_of(like, models)
        columns = Columns.chosen(
            list(frame.columns), true, models, by, may_be_field=partial(_may_be_field, frame), **optional
        )
        states = _partition_states(template, frame, columns)
    else:
        raise InputError(
            f"frame is a {type(frame).__name__} from {type(frame).__module__.partition('.')[0]}. Pass a Dask "
            "DataFrame and two column names, or two Dask arrays. For data in memory, use Accumulator.update."
        )
    shard = result_shard(like, shard)
    total = _merged_as_tree(states).compute() if states else template
    return as_shard(total, shard)


def _listed_arrays(arrays: Any) -> list[Any]:
    """One array, or a collection of them."""
    if isinstance(arrays, tuple | list) and all(hasattr(each, "shape") for each in arrays):
        return list(arrays)
    return [arrays]


def _merged_as_tree(states: list[Any]) -> Any:
    while len(states) > 1:
        states = [_dask.delayed(_merge)(*states[start : start + _FAN_IN]) for start in range(0, len(states), _FAN_IN)]
    return states[0]


def _merge(first: AnyAccumulator, *others: AnyAccumulator) -> AnyAccumulator:
    # Into a new state: a worker keeps a task's inputs, and hands the same objects to a retry.
    merged = first.copy()
    try:
        for other in others:
            merged.merge(other)
    except ct.ClasstallyError as error:
        raise InputError(f"The partitions can't be merged. {error}") from None
    return merged


def _may_be_field(frame: Any, name: Any) -> bool:
    """Dask doesn't know the fields of a column of dicts, so the tasks check those."""
    parent = parent_of(name, frame.columns)
    return parent is not None and frame.dtypes[parent].kind == "O"


def _partition_states(template: AnyAccumulator, frame: Any, columns: Columns) -> list[Any]:
    needed = dict.fromkeys(name if name in frame.columns else parent_of(name, frame.columns) for name in columns.names)
    # Simplifying is what makes a reader skip unused columns. Full optimisation would also join
    # partitions, and the number in an error would no longer be that of `frame.partitions`.
    partitions = frame[list(needed)].simplify().to_delayed(optimize_graph=False)
    count = _dask.delayed(partial(_count_partition, template, columns))
    return [count(partition, number) for number, partition in enumerate(partitions)]


def _count_partition(template: AnyAccumulator, columns: Columns, partition: Any, number: int) -> AnyAccumulator:
    state = template.empty()
    try:
        columns.count(state, partition)
    except ct.ClasstallyError as error:
        raise InputError(f"In partition {number}, {columns.explain(error)}") from None
    return state


def _block_states(template: AnyAccumulator, arrays: Mapping[str, Any], by: Any) -> list[Any]:
    y_true = _with_whole_rows(arrays["y_true"])
    keys = _key_arrays(by)
    # Multilabel rows and sentences have one weight and one key for all of the last axis.
    row_axes = max(1, y_true.ndim - 1)
    blocks = {"y_true": y_true.to_delayed()}
    keywords = ROW_KEYWORDS | dict.fromkeys(score_arguments(arrays), "score")
    for argument, array in list(arrays.items())[1:]:
        fewest_axes = row_axes if argument in ROW_KEYWORDS else y_true.ndim
        blocks[argument] = _aligned_blocks(array, keywords.get(argument, argument), y_true, fewest_axes)
    key_blocks = [_aligned_blocks(array, "by", y_true, row_axes) for array in keys.values()]

    starts = [[0, *running_sums(sizes)] for sizes in y_true.chunks]
    count = _dask.delayed(partial(_count_block, template, list(blocks), list(keys)))
    states = []
    for index in product(*map(range, y_true.numblocks)):
        start = [axis_starts[number] for axis_starts, number in zip(starts, index, strict=True)]
        inputs = [each[index] for each in (*blocks.values(), *key_blocks)]
        states.append(count(index, start, *inputs))
    return states


def _key_arrays(by: Any) -> dict[Any, Any]:
    if isinstance(by, Mapping):
        return dict(by)
    if by is None or (isinstance(by, tuple | list) and not by):
        return {}
    return {"group": by}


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
    array = _as_dask_array(array, name)
    if y_true.ndim == 1 and array.shape[1:] == (1,):
        array = array[:, 0]
    if y_true.shape[1:] == (1,):
        fewest_axes = 1
    is_known = _has_known_shape(array) and _has_known_shape(y_true)
    axes = array.ndim
    if name == "score" and axes == y_true.ndim + 1:
        array = array.rechunk({y_true.ndim: -1})  # a row's scores stay together
        axes = y_true.ndim
    if not fewest_axes <= axes <= y_true.ndim or (is_known and array.shape[:axes] != y_true.shape[:axes]):
        raise InputError(
            f"{name} has shape {array.shape}, but y_true has shape {y_true.shape}. Pass one value for each row."
        )
    if is_known:
        array = array.rechunk(y_true.chunks[:axes] + array.chunks[axes:])
    elif array.numblocks[:axes] != y_true.numblocks[:axes]:
        # With equally many blocks, `update` compares their shapes once they are computed.
        raise InputError(
            f"{name} and y_true are chunked differently, and some chunks are of unknown size. "
            "Call compute_chunk_sizes() on both first."
        )
    return array.to_delayed().reshape(y_true.numblocks)


def _as_dask_array(array: Any, name: str) -> Any:
    if not hasattr(array, "shape") or (_dask.is_dask_collection(array) and not _is_array(array)):
        raise InputError(f"{name} is a {type(array).__name__}, but y_true is an array. Pass a Dask or NumPy array.")
    arrays = require("dask.array", "dask")
    return arrays.atleast_1d(arrays.asanyarray(array))


def _count_block(
    template: AnyAccumulator,
    arguments: Sequence[str],
    key_names: Sequence[str],
    number: tuple[int, ...],
    start: Sequence[float],
    *blocks: Any,
) -> AnyAccumulator:
    state = template.empty()
    groups = dict(zip(key_names, blocks[len(arguments) :], strict=True))
    try:
        update(state, dict(zip(arguments, blocks, strict=False)), groups)
    except ct.ClasstallyError as error:
        message = reworded(error, partial(_position_in_array, start))
        raise InputError(f"In block {list(number)}: {message}") from None
    return state


def _position_in_array(start: Sequence[float], argument: str, index: tuple[int, ...]) -> str:
    if any(map(math.isnan, start)):
        return f"the block's {argument}{list(index)}"
    # Scores may have one more axis, which is whole in every block.
    position = [int(first) + offset for first, offset in zip([*start, 0], index, strict=False)]
    return f"{argument}{position}"


def _is_array(value: object) -> bool:
    return _dask.is_dask_collection(value) and hasattr(value, "numblocks")


def _has_known_shape(array: Any) -> bool:
    return not any(map(math.isnan, array.shape))
