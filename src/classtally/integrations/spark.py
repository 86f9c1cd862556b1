"""Counting on Spark, classic or Connect: its own group-by where that shrinks the rows, then a state a partition.

Only DataFrame calls and SQL expressions are used, since Spark Connect has no RDDs. States travel as rows, because
Spark keeps the rows of one attempt at a task, whereas its own accumulators would count a retry twice.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Unpack, overload

import classtally as ct
from classtally._api.base import settings_of
from classtally._support.errors import InputError
from classtally._support.extras import require
from classtally.integrations._engines import (
    ROW_KEYWORDS,
    AccumulateOptions,
    AnyAccumulator,
    Columns,
    Models,
    as_shard,
    has_position,
    listed_names,
    result_shard,
    score_arguments,
    template_of,
)

__all__ = ["accumulate"]

_pyspark = require("pyspark", "spark")
_sql = require("pyspark.sql", "spark")
_types = require("pyspark.sql.types", "spark")
_spark_errors = require("pyspark.errors", "spark")
_arrow = require("pyarrow", "spark")

_FAN_IN = 64  # how many partitions' states are sent to the same merging task
_UPDATE_ROWS = 2**17  # an update validates each distinct label once, which shows in batches as small as Spark's
_FILE = "file"
_COUNT = "count"
_OUTCOMES = "batch int, state binary, refusal string, partition int"
# A string with a collation is none of these: its group-by would join labels that differ.
_KEY_TYPES = {"string", "boolean", "tinyint", "smallint", "int", "bigint", "float", "double"}
_KEY_TYPES |= {"date", "timestamp", "timestamp_ntz"}


@dataclass(frozen=True)
class _Refusal:
    """An error that travels in place of a state. Raised, Spark would retry it and wrap it in a Java trace."""

    message: str
    partition: int | None = None


class _Field(NamedTuple):
    name: str
    expression: str
    type: str


@overload
def accumulate(
    frame: Any,
    true: str,
    pred: str | None = None,
    *,
    score: str | None = None,
    like: ct.Accumulator | None = None,
    **options: Unpack[AccumulateOptions],
) -> ct.Accumulator: ...
@overload
def accumulate(
    frame: Any,
    true: str,
    pred: Sequence[str] | None = None,
    *,
    score: Sequence[str] | None = None,
    like: ct.Comparison | None = None,
    **options: Unpack[AccumulateOptions],
) -> ct.Comparison: ...
def accumulate(
    frame: Any,
    true: str,
    pred: str | Sequence[str] | None = None,
    *,
    by: str | Sequence[str] = (),
    weight: str | None = None,
    count: str | None = None,
    score: str | Sequence[str] | None = None,
    cluster: str | None = None,
    like: ct.Accumulator | ct.Comparison | None = None,
    shard: str | int | None = None,
) -> Any:
    """Count a Spark DataFrame on its executors, which must have classtally installed.

    The counts equal those of one process, even if tasks are retried. The session may be one of Spark Connect.

    Parameters
    ----------
    frame, true, pred
        A DataFrame and the names of its true and predicted columns. "a.b" is a field of a struct, and several
        names in `pred` give a `Comparison`.
    by
        The column or columns to slice by; see `Result.groups`.
    weight, count, cluster
        The columns for `sample_weight`, `counts` and `clusters` of `Accumulator.update`.
    score
        In place of `pred`, the column of probabilities: one of the label 1, or, with `like`, an array with
        one for each class. MLlib's `probability` vectors are such arrays; two classes need no `like`.
        Several columns give a `Comparison`.
    like
        An accumulator or a comparison whose settings, `max_bytes` and `shard` the result takes. Its rows are
        not included, and it is left as it is.
    shard
        An id for the result's rows, by which a merge can refuse or skip a repeat.

    Examples
    --------
    >>> from classtally.integrations.spark import accumulate
    >>> frame = spark.createDataFrame([("cat", "cat"), ("dog", "cat")], ["label", "guess"])
    >>> accumulate(frame, "label", "guess").result().accuracy()
    0.5
    """
    _require_batch_frame(frame)
    models = Models.chosen(pred, score, listed_names)
    fields = _fields(frame.schema)
    template = template_of(like, models)
    shard = result_shard(like, shard)
    columns = Columns.chosen(
        [field.name for field in fields], true, models, by, weight=weight, count=count, cluster=cluster
    )
    by_name = {field.name: field for field in fields}
    total = _count(frame, [by_name[name] for name in columns.names], template, columns)
    if isinstance(total, _Refusal):
        raise InputError(total.message)
    return as_shard(total, shard)


def _require_batch_frame(frame: Any) -> None:
    if not isinstance(frame, _sql.DataFrame):
        raise InputError(
            f"frame is a {type(frame).__name__} from {type(frame).__module__.partition('.')[0]}. "
            "Pass a pyspark.sql.DataFrame. For data in memory, use Accumulator.update."
        )
    if frame.isStreaming:
        raise InputError("frame is a stream. Call accumulate on each batch, in writeStream.foreachBatch.")


def _fields(struct: Any, name: str = "", expression: str = "") -> list[_Field]:
    """With the fields of structs as columns named `a.b`, unless a column has that very name."""
    fields = []
    own_names = {name + field.name for field in struct}
    for field in struct:
        quoted = expression + "`" + field.name.replace("`", "``") + "`"
        if isinstance(field.dataType, _types.StructType):
            inner = _fields(field.dataType, f"{name}{field.name}.", f"{quoted}.")
            fields += [each for each in inner if each.name not in own_names]
        else:
            fields.append(_Field(name + field.name, quoted, field.dataType.simpleString()))
    return fields


def _count(
    frame: Any, fields: Sequence[_Field], template: AnyAccumulator, columns: Columns
) -> AnyAccumulator | _Refusal:
    plain_names = [f"column{number}" for number in range(len(fields))]  # mapInArrow can't take dots
    selected = [f"{field.expression} AS {name}" for field, name in zip(fields, plain_names, strict=True)]
    rows = frame.selectExpr(*selected)
    # Scores, weights and clusters seldom repeat, and a sum would hide a bad weight or count.
    has_only_labels = not score_arguments(columns.arguments) and columns.arguments.keys().isdisjoint(ROW_KEYWORDS)
    is_grouped = has_only_labels and all(field.type in _KEY_TYPES for field in fields)
    if is_grouped:
        total = _collected(_outcomes(rows.groupBy(*plain_names).count(), template, columns), template)
    else:
        total = _count_rows(rows, template, columns)
    if not isinstance(total, _Refusal) or total.partition is None:
        return total

    # Read again to say where the bad row is. Groups don't tell, and file names cost too much to send with good rows.
    if frame.inputFiles():
        with suppress(_spark_errors.AnalysisException):  # a joined row has no single file
            named = frame.selectExpr(*selected, f"input_file_name() AS {_FILE}")
            if is_grouped:
                return _count_rows(named, template, columns)
            again = _count_rows(named.where(f"spark_partition_id() = {total.partition}"), template, columns)
            return again if isinstance(again, _Refusal) else total
    return _count_rows(rows, template, columns) if is_grouped else total


def _count_rows(rows: Any, template: AnyAccumulator, columns: Columns) -> AnyAccumulator | _Refusal:
    """With a level of merging on the executors, so that the caller gets at most a state a shuffle partition."""

    def merge(batches: Iterable[Any]) -> Iterator[Any]:
        yield _as_row(_merged(batches, template), 0)

    return _collected(_outcomes(rows, template, columns).repartition("batch").mapInArrow(merge, _OUTCOMES), template)


def _outcomes(frame: Any, template: AnyAccumulator, columns: Columns) -> Any:
    """A DataFrame with a row for each partition: its state, or its refusal."""

    def count(batches: Iterable[Any]) -> Iterator[Any]:
        partition = _pyspark.TaskContext.get().partitionId()
        yield _as_row(_count_partition(template, columns, batches, partition), partition // _FAN_IN)

    return frame.mapInArrow(count, _OUTCOMES)


def _collected(outcomes: Any, template: AnyAccumulator) -> AnyAccumulator | _Refusal:
    return _merged(outcomes.toArrow().to_batches(), template)


def _count_partition(
    template: AnyAccumulator, columns: Columns, batches: Iterable[Any], partition: int
) -> AnyAccumulator | _Refusal:
    state = template.empty()
    first_row = 0
    for table in _gathered(batches):
        counts = table[_COUNT].to_numpy() if _COUNT in table.column_names else None
        try:
            columns.count(state, dict(zip(columns.names, table.columns, strict=False)), counts)
        except ct.ClasstallyError as error:
            message = f"In partition {partition}, {columns.explain(error, first_row)}"
            file = _file_of(error, table)
            if file:
                message += f" The row is from {file}"
            return _Refusal(message, partition)
        first_row += table.num_rows
    return state


def _file_of(error: Exception, table: Any) -> str:
    if not has_position(error) or not error.position or _FILE not in table.column_names:
        return ""
    return str(table[_FILE][error.position[0]].as_py())


def _gathered(batches: Iterable[Any]) -> Iterator[Any]:
    pending = []
    rows = 0
    for batch in batches:
        pending.append(batch)
        rows += batch.num_rows
        if rows >= _UPDATE_ROWS:
            yield _arrow.Table.from_batches(pending)
            pending = []
            rows = 0
    if rows:
        yield _arrow.Table.from_batches(pending)


def _as_row(outcome: AnyAccumulator | _Refusal, batch: int) -> Any:
    row: dict[str, Any] = {"batch": batch}
    if isinstance(outcome, _Refusal):
        row["refusal"] = outcome.message
        row["partition"] = outcome.partition
    else:
        row["state"] = outcome.to_bytes()
    schema = _arrow.schema({"batch": "int32", "state": "binary", "refusal": "string", "partition": "int32"})
    return _arrow.RecordBatch.from_pylist([row], schema)


def _merged(batches: Iterable[Any], template: AnyAccumulator) -> AnyAccumulator | _Refusal:
    total = template.empty()
    refusals = []
    load = partial(ct.from_bytes, max_bytes=settings_of(template).max_bytes)
    for row in (row for batch in batches for row in batch.to_pylist()):
        if row["refusal"] is not None:
            refusals.append(_Refusal(row["refusal"], row["partition"]))
        elif not refusals:
            try:
                total.merge(load(row["state"]))
            except ct.ClasstallyError as error:
                refusals.append(_Refusal(f"The partitions can't be merged. {error}"))
    # The lowest partition's, so that the error doesn't depend on the order of the merges.
    return min(refusals, key=lambda each: math.inf if each.partition is None else each.partition, default=total)
