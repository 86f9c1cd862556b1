"""The slices in a summary."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from classtally._metrics.choice import Options, count_averaged
from classtally._metrics.evaluate import evaluate
from classtally._metrics.formulas import is_seen
from classtally._metrics.slicing import Slicing, time_column
from classtally._metrics.stack_intervals import of_each_slice
from classtally._metrics.stacks import Stack
from classtally._metrics.tables import ResultTables
from classtally._reports.scores import class_entries, intervals_of, metric_values, numbers
from classtally._reports.selection import interval_metrics
from classtally._state.sparse import Array

if TYPE_CHECKING:
    from classtally._reports.summary_types import Key, ResultSlice

SLICE_METRICS = ("accuracy", "macro_f1")  # those that have an interval or a test in each slice


def slicings(tables: ResultTables) -> list[Slicing]:
    """Each column's own slices if there are several, and last their cross product."""
    names = tables.snapshot.group_names if tables.groups is None else ()
    by_column = [Slicing(tables, [name]) for name in names] if len(names) > 1 else []
    return [*by_column, Slicing(tables)]


def shown(slicing: Slicing, values: Callable[[], Array], most: int | None) -> Array:
    """The indices of the slices that a report has room for: the latest times, or else the lowest `values()`."""
    indices = np.arange(len(slicing))
    if most is None or len(slicing) <= most:
        return indices
    if len(slicing.names) == 1 and time_column(slicing.names, slicing.keys):
        return indices[-most:]
    return np.sort(np.argsort(values(), kind="stable")[:most])


def slice_entries(
    slicing: Slicing, options: Options, level: float | None, most: int | None
) -> tuple[list[ResultSlice], Array]:
    """The entries, and their indices among the slices. With `level`, they have intervals."""
    chosen = shown(slicing, lambda: slicing.each(lambda stack: evaluate(stack, "macro_f1", options)), most)
    keys = (dict(zip(slicing.names, slicing.keys[index], strict=True)) for index in chosen.tolist())
    entries: list[ResultSlice] = []
    for stack in slicing.stacks(chosen):
        own = list(_stack_entries(stack, list(islice(keys, stack.size)), options))
        if level is not None and stack.has_clusters:
            names = _with_intervals(stack)
            for entry, index in zip(own, chosen[len(entries) :], strict=False):
                entry["intervals"] = intervals_of(slicing.part(int(index)), options, level, names)
        elif level is not None:
            _add_intervals(own, stack, options, level)
        entries += own
    return entries, chosen


def _with_intervals(stack: Stack) -> list[str]:
    available = interval_metrics(stack)
    return [name for name in SLICE_METRICS if name in available]


def _add_intervals(entries: Sequence[ResultSlice], stack: Stack, options: Options, level: float) -> None:
    for name in _with_intervals(stack):
        lows, highs = of_each_slice(stack, name, level, options)
        for entry, low, high in zip(entries, numbers(lows), numbers(highs), strict=True):
            entry["intervals"][name] = {"low": low, "high": high}


def _stack_entries(stack: Stack, keys: Sequence[Key], options: Options) -> Iterator[ResultSlice]:
    seen = is_seen(stack.counts(False)) > 0
    classes = iter(class_entries(stack, np.nonzero(seen)))  # of one slice after another
    class_counts = seen.sum(axis=1).tolist()
    rows = stack.n.tolist()
    averaged = count_averaged(stack, options).tolist()
    metrics = metric_values(stack, options)
    for index, key in enumerate(keys):
        yield {
            "key": key,
            "n": rows[index],
            "classes_averaged": averaged[index],
            "metrics": metrics[index],
            "intervals": {},
            "classes": list(islice(classes, class_counts[index])),
        }
