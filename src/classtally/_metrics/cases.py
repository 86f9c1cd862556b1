"""Statistics over slices, each of which is one observation: an image, a patient or a document."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from classtally._metrics.choice import Options, choose_averaged
from classtally._metrics.distributions import two_sided, z_score
from classtally._metrics.evaluate import evaluate, every_class, resolve
from classtally._metrics.formulas import divide, support
from classtally._metrics.intervals import Difference, Interval
from classtally._metrics.slicing import Slicing
from classtally._metrics.stacks import Stack
from classtally._metrics.tables import ResultTables
from classtally._state.sparse import Array
from classtally._support.errors import ClasstallyWarning, InputError, quote, warn
from classtally._support.terms import or_flag

MEAN = "group_mean"


def _standard_deviation(values: Array) -> Any:
    return values.std(ddof=1) if len(values) > 1 else math.nan


def _lowest_over_highest(values: Array) -> Any:
    return values.min() / values.max() if values.max() > 0 else math.nan


STATISTICS: dict[str, Callable[[Array], Any]] = {
    MEAN: np.mean,
    "group_median": np.median,
    "group_std": _standard_deviation,
    "group_min": np.min,
    "group_max": np.max,
    "group_gap": np.ptp,
    "group_ratio": _lowest_over_highest,
}


def statistic_of(tables: ResultTables, name: str, statistic: str, options: Options) -> float:
    values = _without_nan(slice_values(tables, name, options))
    return float(STATISTICS[statistic](values)) if len(values) else math.nan


def slice_values(tables: ResultTables, name: str, options: Options) -> Array:
    """The metric in each of the finest slices, and NaN in those that take no part."""
    _min_support(options)
    slicing = Slicing(tables)
    if not slicing and (not math.isnan(evaluate(tables, name, options)) or tables.n):
        raise InputError(
            f"A statistic of {name} needs slices, and there are none. Pass groups={or_flag('--by')} when counting."
        )
    return slicing.each(lambda stack: defined_values(stack, name, options))


def defined_values(stack: Stack, name: str, options: Options) -> Any:
    """NaN where the metric is 0/0, unless `zero_division` is 1. Its default, 0, would punish an empty slice."""
    if _min_support(options):
        return _supported_values(stack, name, options)
    if options.zero_division == 1:
        return evaluate(stack, name, options)
    is_undefined = np.isnan(evaluate(stack, name, options._replace(zero_division=math.nan)))
    return np.where(is_undefined, np.nan, evaluate(stack, name, options))


def _min_support(options: Options) -> Any:
    least: Any = options.min_support
    if isinstance(least, str | bool) or not hasattr(least, "__float__") or not least >= 0:
        raise InputError(f"min_support is {quote(least)}. Pass a number of true rows, 0 or more.")
    return least


def _supported_values(stack: Stack, text: str, options: Options) -> Any:
    """A class with too few true rows leaves a slice's mean over classes. Any other metric goes by their sum."""
    name = resolve(stack, text)
    average = name.average if options.label is None else "one"
    sizes = support(choose_averaged(stack, average, options).of(stack.counts(False), 0))
    least = options.min_support
    if stack.weighted:
        if least > 1:
            raise InputError(f"min_support is {least}, but weights hide how many rows a class has. Pass 1, for any.")
        least = math.ulp(0)
    if average not in ("macro", "weighted"):
        values = defined_values(stack, text, options._replace(min_support=0))
        return np.where(sizes.sum(axis=-1) >= least, values, np.nan)
    values = every_class(stack, name.metric, options)
    is_kept = (sizes >= least) & ~np.isnan(values)
    weights = is_kept * (sizes if average == "weighted" else 1.0)
    return divide((np.nan_to_num(values) * weights).sum(axis=-1), weights.sum(axis=-1), math.nan)


def _without_nan(values: Array) -> Array:
    return values[~np.isnan(values)]


def interval_of_mean(tables: ResultTables, text: str, level: float, options: Options) -> Interval:
    """Student's, cut at the metric's range."""
    values = _without_nan(slice_values(tables, text, options))
    metric = resolve(tables, text).metric
    t = z_score(level, max(1, len(values) - 1))
    if not len(values):
        return Interval(math.nan, math.nan, math.nan)
    mean = float(values.mean())
    margin = t * math.sqrt(_variance_of_mean(values))
    return Interval(mean, max(metric.lowest, mean - margin), min(metric.highest, mean + margin))


def _variance_of_mean(values: Array) -> float:
    return float(values.var(ddof=1)) / len(values) if len(values) > 1 else math.inf


def paired_difference(a: ResultTables, b: ResultTables, text: str, level: float, options: Options) -> Difference:
    """The paired t-test, for two sides with the same slices."""
    first = slice_values(a, text, options)
    second = slice_values(b, text, options)
    if unpaired := int((np.isnan(first) != np.isnan(second)).sum()):
        warn(
            ClasstallyWarning(
                "unpaired",
                f"In {unpaired:,} slices {text} is 0/0 on one side only, and the test leaves them out on both. "
                "To score the same slices on each side, pass zero_division=1, or for Dice or IoU min_support=1.",
            )
        )
    changes = _without_nan(second - first)
    if not len(changes):
        return Difference(math.nan, math.nan, math.nan, math.nan)
    width = resolve(a, text).metric.width
    return _t_test(float(changes.mean()), _variance_of_mean(changes), len(changes) - 1, level, width)


def difference_of_means(a: ResultTables, b: ResultTables, text: str, level: float, options: Options) -> Difference:
    """Paired if the two sides have the same slices, and otherwise Welch's t-test."""
    if a.snapshot.group_names == b.snapshot.group_names and Slicing(a).keys == Slicing(b).keys:
        return paired_difference(a, b, text, level, options)
    first = _without_nan(slice_values(a, text, options))
    second = _without_nan(slice_values(b, text, options))
    if not (len(first) and len(second)):
        return Difference(math.nan, math.nan, math.nan, math.nan)
    of_first = _variance_of_mean(first)
    of_second = _variance_of_mean(second)
    variance = of_first + of_second
    freedom = 1.0
    if 0 < variance < math.inf:
        freedom = variance**2 / (of_first**2 / (len(first) - 1) + of_second**2 / (len(second) - 1))
    return _t_test(float(second.mean() - first.mean()), variance, freedom, level, resolve(a, text).metric.width)


def _t_test(estimate: float, variance: float, freedom: float, level: float, width: float) -> Difference:
    t = z_score(level, max(1, freedom))
    error = math.sqrt(variance)
    if math.isinf(error):  # one slice rules nothing out
        return Difference(estimate, -width, width, 1.0)
    if not error:  # slices that all agree are no certainty, and say no more than a sign test does
        p_value = 0.5**freedom if estimate else 1.0
        is_in_doubt = estimate and p_value > 1 - level
        low, high = (-width, width) if is_in_doubt else (estimate, estimate)
        return Difference(estimate, low, high, p_value)
    low = max(-width, estimate - t * error)
    high = min(width, estimate + t * error)
    return Difference(estimate, low, high, two_sided(estimate / error, freedom))
