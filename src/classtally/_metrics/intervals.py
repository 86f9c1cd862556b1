"""Confidence intervals from counts. docs/uncertainty.md gives the methods and their measured coverage."""

import math
from typing import NamedTuple

import numpy as np

from classtally._metrics import class_intervals, clusters
from classtally._metrics.choice import Choice, Options, averaged
from classtally._metrics.distributions import wilson, wilson_in_clusters, z_score
from classtally._metrics.evaluate import ChosenStatistic, chosen_statistic, evaluate, resolve
from classtally._metrics.folding import folded_moments
from classtally._metrics.formulas import is_seen, recall, support
from classtally._metrics.influence import (
    Moments,
    jackknife,
    margins_of,
    perturbed,
    removal_effects,
    rotation,
    slopes,
    variance,
    with_half_rows,
)
from classtally._metrics.kinds import Area, FScore, Metric, PerClass, Share, Whole
from classtally._metrics.registry import Name, parse
from classtally._metrics.tables import ResultTables
from classtally._state.sparse import Array, Cells
from classtally._support.errors import InputError
from classtally._support.public import public
from classtally._support.terms import or_flag

FEW_ROWS = 20


@public
class Difference(NamedTuple):
    """The second value minus the first."""

    estimate: float
    low: float
    high: float
    p_value: float


@public
class Interval(NamedTuple):
    estimate: float
    low: float
    high: float


def interval(tables: ResultTables, text: str, level: float, options: Options) -> Interval:
    z = z_score(level)
    name = resolve(tables, text)
    if clusters.is_jackknifed(tables, options):
        return _clustered(tables, name, text, level, options)
    require_counts(tables, name, text)
    estimate = evaluate(tables, text, options)
    if not tables.n:
        return Interval(math.nan, math.nan, math.nan)
    if isinstance(name.metric, Share):
        return _around(estimate, *wilson(estimate, float(name.metric.formula(tables).bottom), z))
    metric = with_listed_classes(tables, name, options)
    if not tables.has_one_label and not _is_one_class(name, options):
        raise InputError(
            f"{text} has no interval here: a row's labels depend on each other in ways that per-class counts "
            f"don't record. Count with clusters={or_flag('--cluster')}, or ask for one class with label=, "
            "or for accuracy."
        )
    if math.isnan(estimate):
        return _whole_range(estimate, name.metric)
    if _is_micro_f_of_all(tables, name, metric):
        return interval(tables, "accuracy", level, Options())
    if metric.is_proportion:
        return _of_proportion(tables, metric, estimate, z)
    if _is_one_class(name, options):
        return _of_one_class(tables, metric, estimate, options.zero_division, z)
    if not tables.settings.confusion:
        raise InputError(
            f"An interval for {text} needs to know which classes were confused. "
            "Make the accumulator with confusion=True."
        )
    moments = folded_moments(tables, metric) or _moments(metric, tables.cells("pairs"))
    return _around(estimate, *_effective_wilson(metric.row, moments, estimate, z))


def _is_one_class(name: Name, options: Options) -> bool:
    return name.average == "binary" or options.label is not None


def _of_proportion(tables: ResultTables, metric: ChosenStatistic, estimate: float, z: float) -> Interval:
    _, trials = metric.statistic.terms(metric.counts(tables))
    rows = trials.sum()
    if not rows:
        return _whole_range(estimate, metric.row)
    return _around(estimate, *wilson(estimate, rows, z))


def _of_one_class(tables: ResultTables, metric: ChosenStatistic, estimate: float, fill: float, z: float) -> Interval:
    counts = metric.choice.of(class_intervals.four_cells(tables), tables.weight)
    if not tables.has_tn:
        counts = counts._replace(tn=np.zeros(1))
    if not metric.row.formula(counts).bottom.sum():
        return _whole_range(estimate, metric.row)
    low, high = class_intervals.of_independent_rows(metric.row, counts, fill, z)
    return _around(estimate, low.item(), high.item())


def _clustered(tables: ResultTables, name: Name, text: str, level: float, options: Options) -> Interval:
    metric = name.metric
    estimate = evaluate(tables, text, options)
    if not tables.n:
        return Interval(math.nan, math.nan, math.nan)
    if _is_one_class(name, options):  # which one bucket may hold alone
        options = options._replace(zero_division=math.nan)
    values = clusters.left_out(tables, text, options).values()
    spread = clusters.variance(values)
    z = z_score(level, max(1, len(values) - 1))
    if math.isinf(spread) or math.isnan(estimate):
        return _whole_range(estimate, metric)
    if (isinstance(metric, Whole) and spread) or math.isinf(metric.width):
        margin = z * spread**0.5
        return _around(estimate, max(metric.lowest, estimate - margin), min(metric.highest, estimate + margin))
    share = min(1.0, max(0.0, metric.to_share(estimate)))
    low, high = wilson_in_clusters(share, spread / metric.width**2, len(values), z)
    return _around(estimate, metric.from_share(low), metric.from_share(high))


def classes_relied_on(tables: ResultTables, text: str, options: Options) -> Array:
    """The places of the classes that each need enough rows for an interval to cover what its level says."""
    name = parse(text)
    if not tables.n or isinstance(name.metric, Share) or not _is_of_counts(name) or not tables.has_one_label:
        return np.zeros(0, int)
    metric = chosen_statistic(tables, name, options)
    if metric.is_proportion or (name.average == "micro" and _is_accuracy(tables, metric)):
        return np.zeros(0, int)
    if metric.covers_ignored or not metric.choice.is_fixed:
        return averaged(tables, Options() if metric.covers_ignored else options)
    return np.arange(tables.class_count) if metric.choice.places is None else metric.choice.places


def thin_classes(tables: ResultTables, text: str, options: Options) -> Array:
    """Those of `classes_relied_on` that have too few rows. -1 stands for a label that no row holds."""
    places = classes_relied_on(tables, text, options)
    rows = np.append(support(tables.counts(False)), 0)
    return places[rows[places] < FEW_ROWS]


def has_interval(tables: ResultTables, text: str, options: Options) -> bool:
    """Whether `interval` can give one."""
    name = resolve(tables, text)
    if tables.has_clusters:
        return True
    if tables.weighted or not _is_of_counts(name) or "tokens" in tables.settings.tables:
        return False
    if isinstance(name.metric, Share) or _is_one_class(name, options):
        return True
    if not tables.has_one_label:
        return False
    metric = chosen_statistic(tables, name, options)
    return tables.settings.confusion or metric.is_proportion or _is_micro_f_of_all(tables, name, metric)


def _is_micro_f_of_all(tables: ResultTables, name: Name, metric: ChosenStatistic) -> bool:
    return name.average == "micro" and isinstance(name.metric, FScore) and _is_accuracy(tables, metric)


def is_accuracy_alike(tables: ResultTables, name: Name, metric: ChosenStatistic) -> bool:
    """Whether the metric moves with the number of right rows, and with nothing else."""
    if not isinstance(name.metric, PerClass):
        return metric.is_proportion
    is_pooled = name.average == "micro" or (name.average == "weighted" and name.metric.formula is recall)
    return is_pooled and _is_accuracy(tables, metric)


def _is_of_counts(name: Name) -> bool:
    return not isinstance(name.metric, Area | Whole) and name.average != "samples" and math.isfinite(name.metric.width)


def clusters_remedy() -> str:
    ids = "the id of each row's user or document, or else of the row itself"
    return f"Count with clusters={or_flag('--cluster')}: {ids}"


def require_counts(tables: ResultTables, name: Name, text: str) -> None:
    remedy = clusters_remedy()
    if "tokens" in tables.settings.tables:
        raise InputError(f"A sentence's entities depend on each other, so {text} has no interval here. {remedy}.")
    if not _is_of_counts(name):
        raise InputError(f"{text} has no interval from the confusion counts. {remedy}.")
    if tables.weighted:
        raise InputError(
            "Weighted or decayed sums don't say how many rows stand behind them, so they give no interval. "
            f"If the weights count identical rows, pass them as counts={or_flag('--count')}. {remedy}."
        )


def with_listed_classes(tables: ResultTables, name: Name, options: Options) -> ChosenStatistic:
    """The metric with its classes listed, since cells may also hold the ignored label."""
    metric = chosen_statistic(tables, name, options)
    if metric.drops_unseen:
        seen = np.flatnonzero(is_seen(tables.counts(False)))
        places = seen if metric.choice.places is None else np.intersect1d(seen, metric.choice.places)
        return metric._replace(choice=Choice(places, True), drops_unseen=False)
    if metric.choice.places is not None or metric.covers_ignored:
        return metric
    return metric._replace(choice=metric.choice._replace(places=np.arange(len(tables.classes))))


def _is_accuracy(tables: ResultTables, metric: ChosenStatistic) -> bool:
    counts = metric.counts(tables)
    return not metric.row.needs_tn and support(counts).sum() == (counts.tp + counts.fp).sum() == tables.n


def _around(estimate: float, low: float, high: float) -> Interval:
    return Interval(estimate, float(min(low, estimate)), float(max(high, estimate)))


def _whole_range(estimate: float, metric: Metric) -> Interval:
    """Where the rows rule nothing out."""
    return Interval(estimate, metric.lowest, metric.highest)


def _moments(metric: ChosenStatistic, cells: Cells) -> Moments:
    effects = removal_effects(metric, cells.coords[0], cells.coords[1], cells.amounts)
    bias, jackknife_variance = jackknife(effects, cells)

    # Half a right row and half a wrong one, so that a perfect score still has a variance.
    own, other = rotation(cells)
    smoothed = with_half_rows(cells, [[own, own], [own, other]])
    true, pred = smoothed.coords
    delta_variance = variance(slopes(metric, true, pred, smoothed.amounts), smoothed.amounts)
    smoothed_value = perturbed(metric, true[:1], pred[:1], margins_of(true, pred, smoothed.amounts), 0.0)[0]
    return Moments(bias, max(delta_variance, jackknife_variance), smoothed_value)


def _effective_wilson(row: Metric, moments: Moments, estimate: float, z: float) -> tuple[float, float]:
    """Wilson's interval for the number of rows at which a plain share would be as uncertain."""
    spread = moments.variance / row.width**2
    share = row.to_share(moments.smoothed_value)
    if not (spread > 0 and 0 < share < 1):
        return row.lowest, row.highest
    centre = min(1.0, max(0.0, row.to_share(estimate - moments.bias)))
    low, high = wilson(centre, share * (1 - share) / spread, z)
    return row.from_share(low), row.from_share(high)
