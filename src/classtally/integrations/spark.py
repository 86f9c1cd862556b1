"""Counting on Spark: a state for each partition through `mapInArrow`, merged as a tree."""

import math
import pickle
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import classtally as ct
from classtally._support.errors import InputError
from classtally._support.extras import require
from classtally.integrations._engines import Columns, is_placed, template_of, with_shard_of

__all__ = ["accumulate"]

_pyspark = require("pyspark", "spark")
_sql = require("pyspark.sql", "spark")
_functions = require("pyspark.sql.functions", "spark")
_spark_errors = require("pyspark.errors", "spark")
_arrow = require("pyarrow", "spark")

_FAN_IN = 16  # at most about this many states meet in one task, or on the driver
_UPDATE_ROWS = 2**17  # an update judges each distinct label once, which shows in batches as small as Spark's
_FILE_COLUMN = "file"


@dataclass(frozen=True)
class _Refusal:
    """An error that travels in place of a state. Raised, Spark would retry it and wrap it in a Java trace."""

    message: str
    partition: int | None = None


_Outcome = ct.Accumulator | _Refusal


def accumulate(
    frame: Any,
    true: str,
    pred: str,
    *,
    by: str | Sequence[str] = (),
    weight: str | None = None,
    like: ct.Accumulator | None = None,
) -> ct.Accumulator:
    """Count a Spark DataFrame on its executors, which must have classtally installed.

    The counts equal those of one process, even if tasks are retried.

    Parameters
    ----------
    frame, true, pred
        A DataFrame and the names of its true and predicted columns.
    by
        The column or columns to slice by; see `Result.groups`.
    weight
        The column of row weights.
    like
        An accumulator whose settings, `max_bytes` and `shard` the result takes. Its rows are not included,
        and it is left as it is.

    Examples
    --------
    >>> from classtally.integrations.spark import accumulate
    >>> frame = spark.createDataFrame([("cat", "cat"), ("dog", "cat")], ["label", "guess"])
    >>> accumulate(frame, "label", "guess").result().accuracy()
    0.5
    """
    _require_batch_frame(frame)
    template, columns = template_of(like), Columns.chosen(frame.columns, true, pred, by, weight)
    outcomes = _outcomes(frame.select(*_selected(columns)), template, columns)
    depth = max(2, math.ceil(math.log(max(1, outcomes.getNumPartitions()), _FAN_IN)))
    total = outcomes.treeAggregate(template, _merge, _merge, depth)
    if isinstance(total, _Refusal):
        raise InputError(_with_file(total, frame, template, columns).message)
    return with_shard_of(like, total)


def _require_batch_frame(frame: Any) -> None:
    if not isinstance(frame, _sql.DataFrame):
        raise InputError(
            f"frame is a {type(frame).__name__} from {type(frame).__module__.partition('.')[0]}. "
            "Pass a pyspark.sql.DataFrame. For data in memory, use Accumulator.update."
        )
    if type(frame).__module__.startswith("pyspark.sql.connect"):
        raise InputError("frame is from Spark Connect, which has no RDDs to merge states with. Use a classic session.")
    if frame.isStreaming:
        raise InputError("frame is a stream. Call accumulate on each batch, in writeStream.foreachBatch.")


def _selected(columns: Columns) -> list[Any]:
    # Spark reads a dot as a field of a struct. Backticks prevent that here, but mapInArrow needs plain names.
    quoted = ["`" + name.replace("`", "``") + "`" for name in columns.names]
    return [_functions.col(name).alias(f"column{number}") for number, name in enumerate(quoted)]


def _outcomes(frame: Any, template: ct.Accumulator, columns: Columns) -> Any:
    """An RDD with an outcome for each partition. Spark's own accumulators would count a retried task twice."""

    def count(batches: Iterable[Any]) -> Iterator[Any]:
        # Pickled, because that keeps max_bytes, which the saved form leaves to whoever loads it.
        outcome = pickle.dumps(_count_partition(template, columns, batches))
        yield _arrow.record_batch({"outcome": _arrow.array([outcome], _arrow.binary())})

    return frame.mapInArrow(count, "outcome binary").rdd.map(_unpickle)


def _unpickle(row: Any) -> _Outcome:
    return pickle.loads(row.outcome)


def _count_partition(template: ct.Accumulator, columns: Columns, batches: Iterable[Any]) -> _Outcome:
    state, first_row = template.empty(), 0
    for table in _gathered(batches):
        try:
            columns.count(state, dict(zip(columns.names, table.columns, strict=False)))
        except ct.ClasstallyError as error:
            partition = _pyspark.TaskContext.get().partitionId()
            message = f"In partition {partition}, {columns.explain(error, first_row)}"
            if file := _file_of(error, table):
                message += f" The row is from {file}"
            return _Refusal(message, partition)
        first_row += table.num_rows
    return state


def _file_of(error: Exception, table: Any) -> str:
    if not is_placed(error) or not error.position or _FILE_COLUMN not in table.column_names:
        return ""
    return table[_FILE_COLUMN][error.position[0]].as_py()


def _gathered(batches: Iterable[Any]) -> Iterator[Any]:
    pending, rows = [], 0
    for batch in batches:
        pending.append(batch)
        rows += batch.num_rows
        if rows >= _UPDATE_ROWS:
            yield _arrow.Table.from_batches(pending)
            pending, rows = [], 0
    if rows:
        yield _arrow.Table.from_batches(pending)


def _merge(first: _Outcome, second: _Outcome) -> _Outcome:
    if isinstance(first, _Refusal) or isinstance(second, _Refusal):
        # The lowest partition's, so that the error doesn't depend on the shape of the tree.
        refusals = [outcome for outcome in (first, second) if isinstance(outcome, _Refusal)]
        return min(refusals, key=lambda refusal: math.inf if refusal.partition is None else refusal.partition)
    try:
        return first + second
    except ct.ClasstallyError as error:
        return _Refusal(f"The partitions can't be merged. {error}")


def _with_file(refusal: _Refusal, frame: Any, template: ct.Accumulator, columns: Columns) -> _Refusal:
    """Read the refused partition again with file names, which cost too much to send with every good row."""
    if refusal.partition is None or not frame.inputFiles():
        return refusal
    with suppress(_spark_errors.AnalysisException):  # a joined row has no single file
        named = frame.select(*_selected(columns), _functions.input_file_name().alias(_FILE_COLUMN))
        outcomes = _outcomes(named, template, columns)
        if refusal.partition < outcomes.getNumPartitions():
            again = outcomes.context.runJob(outcomes, list, [refusal.partition])
            return next((outcome for outcome in again if isinstance(outcome, _Refusal)), refusal)
    return refusal
