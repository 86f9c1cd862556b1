"""The slices in a summary."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from classtally._metrics import class_intervals
from classtally._metrics.choice import choose_averaged, count_averaged
from classtally._metrics.distributions import wilson, z_score
from classtally._metrics.formulas import Counts, is_seen
from classtally._metrics.registry import parse
from classtally._metrics.slicing import Slicing, time_column
from classtally._metrics.stack_intervals import of_each_slice
from classtally._metrics.stacks import Stack
from classtally._metrics.tables import ResultTables
from classtally._reports.focus import Focus, Measure, in_slices
from classtally._reports.scores import class_entries, intervals_of, lacking, metric_values, numbers, with_intervals
from classtally._reports.selection import interval_metrics
from classtally._reports.wording import sign_of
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


def goodness(slicing: Slicing, measure: Measure) -> Array:
    """The measure in each slice, with its sign turned if less is better."""
    return sign_of(measure.key) * slicing.each(measure.judged_value)


def slice_entries(
    slicing: Slicing, focus: Focus, level: float | None, most: int | None
) -> tuple[list[ResultSlice], Array]:
    """The entries, and their indices among the slices. With `level`, they have intervals."""
    chosen = shown(slicing, lambda: goodness(slicing, focus.first), most)
    keys = (dict(zip(slicing.names, slicing.keys[index], strict=True)) for index in chosen.tolist())
    entries: list[ResultSlice] = []
    for stack in slicing.stacks(chosen):
        own = list(_stack_entries(stack, list(islice(keys, stack.size)), focus))
        if level is not None:
            one_by_one = _add_intervals(own, stack, focus, level)
            for entry, index in zip(own, chosen[len(entries) :], strict=False):
                if one_by_one:
                    entry["intervals"] |= intervals_of(slicing.part(int(index)), level, one_by_one)
        entries += own
    return entries, chosen


def _add_intervals(entries: Sequence[ResultSlice], stack: Stack, focus: Focus, level: float) -> list[Measure]:
    """Those that can be made for the whole stack at once. It returns the others."""
    available = interval_metrics(stack)
    usual = focus.measures([name for name in SLICE_METRICS if name in available])
    others = []
    for measure in with_intervals(stack.whole, usual, focus.tested):
        if stack.has_clusters or not (measure.key in SLICE_METRICS or _is_class_ratio(measure)):
            others.append(measure)
            continue
        if measure.key in SLICE_METRICS:
            lows, highs = of_each_slice(stack, measure.name, level, measure.options)
        else:
            lows, highs = _of_one_class(stack, measure, level)
        for entry, low, high in zip(entries, numbers(lows), numbers(highs), strict=True):
            entry["intervals"][measure.key] = {"low": low, "high": high}
    return others


def _is_class_ratio(measure: Measure) -> bool:
    return measure.options.label is not None and parse(measure.name).takes_average


def _of_one_class(stack: Stack, measure: Measure, level: float) -> tuple[Array, Array]:
    """As `intervals.interval` makes them for each slice."""
    metric = parse(measure.name).metric
    choice = choose_averaged(stack, "one", measure.options)
    counts = Counts(*(field[:, 0] for field in choice.of(class_intervals.four_cells(stack), stack.weight)))
    if not metric.is_proportion:
        return class_intervals.of_independent_rows(metric, counts, 0.0, z_score(level))
    successes, trials = metric.formula(counts)
    with np.errstate(all="ignore"):  # a slice may have no trials
        low, high = wilson(successes / trials, trials, z_score(level))
    return np.where(trials > 0, low, metric.lowest), np.where(trials > 0, high, metric.highest)


def _stack_entries(stack: Stack, keys: Sequence[Key], focus: Focus) -> Iterator[ResultSlice]:
    seen = is_seen(stack.counts(False)) > 0
    classes = iter(class_entries(stack, np.nonzero(seen)))  # of one slice after another
    class_counts = seen.sum(axis=1).tolist()
    rows = stack.n.tolist()
    averaged = count_averaged(stack, focus.options).tolist()
    chosen = in_slices(focus.chosen)
    metrics = metric_values(stack, focus.options, [*focus.binary(), *chosen])
    lacks_class = lacking(stack, chosen)
    for index, key in enumerate(keys):
        yield {
            "key": key,
            "n": rows[index],
            "classes_averaged": averaged[index],
            "metrics": metrics[index],
            "intervals": {},
            "classes": list(islice(classes, class_counts[index])),
            "lacks_class": lacks_class[index],
        }
