"""Metrics as plain data, for one result or for a stack of slices."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from classtally._metrics import intervals
from classtally._metrics.choice import Options
from classtally._metrics.class_intervals import of_each_class
from classtally._metrics.evaluate import evaluate, per_class
from classtally._metrics.registry import METRICS, parse
from classtally._metrics.tables import ResultTables
from classtally._reports.focus import Measure
from classtally._reports.means import is_mean, mean_interval, why_untested
from classtally._reports.selection import class_metrics, summary_metrics
from classtally._state.tables import FN, FP, TP

if TYPE_CHECKING:
    from classtally._reports.summary_types import Bounds, ClassEntry, Extremes, SliceValue

COUNT_COLUMNS = ("tp", "fp", "fn", "tn", "support")


def number(value: float) -> float | None:
    """JSON has no NaN, and no infinity."""
    return value if math.isfinite(value) else None


def numbers(values: Any) -> list[Any]:
    """A list, with None for NaN and infinity."""
    array = np.atleast_1d(values)
    is_undefined = ~np.isfinite(array)
    if is_undefined.any():
        array = array.astype(object)
        array[is_undefined] = None
    return array.tolist()


def metric_values(
    tables: ResultTables, options: Options, more: Sequence[Measure] = ()
) -> list[dict[str, float | None]]:
    """The summary's metrics by name, and then `more`: one dict, or one for each slice of a stack."""
    names = summary_metrics(tables)
    columns = []
    for name in names:
        if options.exclude and parse(name).average == "samples":  # a row's own counts can't be split by label
            columns.append([None] * np.size(tables.n))
        else:
            columns.append(numbers(evaluate(tables, name, options)))
    for measure in more:
        if measure.key not in names:
            names.append(measure.key)
            columns.append(numbers(measure.value(tables)))
    return [dict(zip(names, values, strict=True)) for values in zip(*columns, strict=True)]


def lacking(tables: ResultTables, measures: Sequence[Measure]) -> list[list[str]]:
    """The measures whose one class has no rows: one list, or one for each slice of a stack."""
    keys: list[list[str]] = [[] for _ in range(np.size(tables.n))]
    for measure in measures:
        if measure.is_of_one_class and not measure.request.statistic:
            for index in np.flatnonzero(measure.lacks_class(tables)).tolist():
                keys[index].append(measure.key)
    return keys


def class_columns(tables: ResultTables) -> list[str]:
    """The keys of a class's entry, without those of its interval."""
    return ["label", *COUNT_COLUMNS, *class_metrics(tables)]


def class_entries(tables: ResultTables, cells: tuple[Any, ...]) -> list[ClassEntry]:
    """`cells` indexes the classes, and in a stack the slices before them."""
    table = tables.classes[cells]
    counts = [table[:, TP], table[:, FP], table[:, FN], tables.tn[cells], table[:, TP] + table[:, FN]]
    ratios = [per_class(tables, METRICS[name], None, Options())[cells] for name in class_metrics(tables)]
    labels = map(tables.labels.__getitem__, cells[-1].tolist())
    keys = class_columns(tables)
    return [dict(zip(keys, row, strict=True)) for row in zip(labels, *map(numbers, counts + ratios), strict=True)]


def class_rows(tables: ResultTables, level: float | None = None) -> list[ClassEntry]:
    """Every class of a result. With `level`, each has the interval of its F1."""
    rows = class_entries(tables, (np.arange(tables.class_count),))
    if level is not None:
        lows, highs = of_each_class(tables, METRICS["f1"], level)
        for row, low, high in zip(rows, numbers(lows), numbers(highs), strict=True):
            row |= {"f1_low": low, "f1_high": high}
    return rows


def interval_of(tables: ResultTables, measure: Measure, level: float) -> intervals.Interval:
    if is_mean(measure):
        return mean_interval(tables, measure, level)
    return intervals.interval(tables, measure.name, level, measure.options)


def intervals_of(tables: ResultTables, level: float, measures: Sequence[Measure]) -> dict[str, Bounds]:
    bounds: dict[str, Bounds] = {}
    for measure in measures:
        found = interval_of(tables, measure, level)
        bounds[measure.key] = {"low": number(found.low), "high": number(found.high)}
    return bounds


def with_intervals(tables: ResultTables, usual: Sequence[Measure], more: Sequence[Measure]) -> list[Measure]:
    """The usual ones, and those of the others that have an interval."""
    found = {measure.key: measure for measure in usual}
    for measure in more:
        if measure.request.statistic:
            has_one = is_mean(measure) and not why_untested([tables], measure)
        else:
            has_one = intervals.has_interval(tables, measure.name, measure.options)
        if has_one:
            found.setdefault(measure.key, measure)
    return list(found.values())


def extremes_of(tables: ResultTables, measure: Measure) -> Extremes | None:
    """The slices at the two ends of a statistic over them."""
    ends: list[SliceValue] = [
        {"key": dict(zip(tables.snapshot.group_names, key, strict=True)), "value": number(value)}
        for key, value in measure.spread(tables).ends
    ]
    return {"lowest": ends[0], "highest": ends[1]} if ends else None
