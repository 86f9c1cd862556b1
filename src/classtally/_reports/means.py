"""The interval and the test of a mean over slices, for reports and gates."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from classtally._metrics import cases
from classtally._metrics.intervals import Difference, Interval
from classtally._metrics.slicing import Slicing
from classtally._metrics.tables import ResultTables
from classtally._reports.focus import Measure
from classtally._support.terms import for_caller


def is_mean(measure: Measure) -> bool:
    return measure.request.statistic == cases.MEAN


def why_untested(sides: Sequence[ResultTables], measure: Measure) -> str | None:
    """If a test would be of other slices than the mean that the report shows."""
    slicings = [Slicing(side) for side in sides]
    defined = [~np.isnan(cases.slice_values(side, measure.name, measure.options)) for side in sides]
    for slicing, own in zip(slicings, defined, strict=True):
        if (slicing.each(lambda stack: stack.n)[own] < measure.min_rows).any():
            return f"{for_caller(python='min_rows', command='--min-rows')} leaves out slices that a test would count"
    are_paired = len(sides) == 2 and slicings[0].keys == slicings[1].keys
    if are_paired and (unpaired := int((defined[0] != defined[1]).sum())):
        return f"{measure.in_a_slice.key} is 0/0 on one side only in {unpaired:,} of {len(slicings[0]):,} slices"
    return None


def untested_warnings(sides: Sequence[ResultTables], measures: Sequence[Measure]) -> Iterator[str]:
    for measure in filter(is_mean, measures):
        if reason := why_untested(sides, measure):
            yield f"{measure.key} has no interval: {reason}."


def mean_interval(tables: ResultTables, measure: Measure, level: float) -> Interval:
    if why_untested([tables], measure):
        return Interval(measure.value(tables), math.nan, math.nan)
    return cases.interval_of_mean(tables, measure.name, level, measure.options)


def mean_difference(a: ResultTables, b: ResultTables, measure: Measure, level: float) -> Difference:
    if why_untested([a, b], measure):
        return Difference(measure.value(b) - measure.value(a), math.nan, math.nan, math.nan)
    return cases.difference_of_means(a, b, measure.name, level, measure.options)
