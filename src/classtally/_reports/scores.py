"""Metrics as plain data, for one result or for a stack of slices."""

import math
from typing import Any

import numpy as np

from classtally._metrics import intervals
from classtally._metrics.choice import Options, count_averaged
from classtally._metrics.class_intervals import of_each_class
from classtally._metrics.evaluate import evaluate, is_available, per_class
from classtally._metrics.kinds import Area, Loss, Overall, PerClass
from classtally._metrics.registry import METRICS, names_of, parse
from classtally._metrics.tables import ResultTables
from classtally._state.task import FN, FP, TP

MEANS = ("macro", "micro", "weighted")
CLASS_METRICS = ("precision", "recall", "f1")


def metric_names(tables: ResultTables) -> list[str]:
    """The metrics in a summary. They depend on the settings, and never on the data."""
    names = [] if tables.is_separate else names_of(Overall)
    bases = [base for base in names_of(PerClass) if tables.has_tn or not METRICS[base].needs_tn]
    names += [f"{average}_{base}" for average in MEANS for base in bases]
    names += [f"samples_{base}" for base in bases if not METRICS[base].needs_tn]
    names += [f"top{k}_accuracy" for k in tables.settings.top_k]
    names += [
        *(f"{average}_{base}" for average in MEANS for base in names_of(Area)),
        *(n for n in names_of(Loss) if n != "perplexity"),
    ]
    names += ["perplexity"] * tables.settings.loss
    return [name for name in names if is_available(tables, parse(name).for_task(tables.settings.task.name))]


def number(value: float) -> float | None:
    """JSON has no NaN, and no infinity."""
    return value if math.isfinite(value) else None


def numbers(values: Any) -> list[Any]:
    """`number` for each."""
    array = np.atleast_1d(values)
    return np.where(np.isnan(array), None, array).tolist() if np.isnan(array).any() else array.tolist()  # type: ignore[call-overload]


def scores_of(tables: ResultTables, options: Options) -> list[dict[str, Any]]:
    """One entry, or one for each slice of a stack."""
    names, averaged = metric_names(tables), numbers(count_averaged(tables, options))
    # Each row's own counts can't be split by label afterwards.
    columns = [
        [None] * len(averaged)
        if options.exclude and parse(name).average == "samples"
        else numbers(evaluate(tables, name, options))
        for name in names
    ]
    return [
        {"classes_averaged": count, "metrics": dict(zip(names, values, strict=True))}
        for count, *values in zip(averaged, *columns, strict=True)
    ]


def class_entries(tables: ResultTables, cells: tuple[Any, ...]) -> list[dict[str, Any]]:
    table = tables.classes[cells]
    columns = {
        "tp": table[:, TP],
        "fp": table[:, FP],
        "fn": table[:, FN],
        "tn": tables.tn[cells],
        "support": table[:, TP] + table[:, FN],
        **{name: per_class(tables, METRICS[name], None, Options())[cells] for name in CLASS_METRICS},
    }
    labels, keys = map(tables.labels.__getitem__, cells[-1].tolist()), ("label", *columns)
    return [dict(zip(keys, row, strict=True)) for row in zip(labels, *map(numbers, columns.values()), strict=True)]


def class_rows(tables: ResultTables, level: float | None = None) -> list[dict[str, Any]]:
    rows = class_entries(tables, (np.arange(tables.class_count),))
    if level is None:
        return rows
    bounds = of_each_class(tables, METRICS["f1"], level)
    for row, low, high in zip(rows, *map(numbers, bounds), strict=True):
        row |= {"f1_low": low, "f1_high": high}
    return rows


def intervals_of(tables: ResultTables, options: Options, level: float | None, names: tuple[str, ...]) -> dict[str, Any]:
    if level is None or tables.is_separate:
        return {}
    if tables.has_clusters:
        names = tuple(filter(metric_names(tables).__contains__, names))
    found = {
        name: intervals.interval(tables, name, level, options)
        for name in (names if tables.has_one_label or tables.has_clusters else names[:1])
    }
    return {name: {"low": number(low), "high": number(high)} for name, (_, low, high) in found.items()}
