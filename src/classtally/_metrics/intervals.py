"""Confidence intervals from counts. docs/uncertainty.md gives the methods and their measured coverage."""

import math
from typing import Any, NamedTuple

import numpy as np

from classtally._metrics import clusters
from classtally._metrics.choice import Choice, Options, averaged
from classtally._metrics.distributions import wilson, z_score
from classtally._metrics.evaluate import ChosenStatistic, chosen_statistic, evaluate, per_class, resolve
from classtally._metrics.formulas import Counts, Formula, divide, fbeta, is_seen, recall, support
from classtally._metrics.influence import (
    MAX_JACKKNIFE_ROWS,
    STEP,
    jackknife,
    margins_of,
    perturbed,
    removal_effects,
    rotation,
    slopes,
    variance,
    with_half_rows,
)
from classtally._metrics.registry import Area, Metric, Name, PerClass, Share, Whole, parse
from classtally._metrics.tables import ResultTables
from classtally._state.sparse import Array, Cells
from classtally._support.errors import InputError

FEW_ROWS = 20


class Interval(NamedTuple):
    estimate: float
    low: float
    high: float


def interval(tables: ResultTables, text: str, level: float, options: Options) -> Interval:
    z, name = z_score(level), resolve(tables, text)
    if tables.has_clusters:
        return _clustered(tables, name, text, level, options)
    require_counts(tables, name, text)
    estimate = evaluate(tables, text, options)
    if not tables.n:
        return Interval(math.nan, math.nan, math.nan)
    if isinstance(name.metric, Share):
        return _around(estimate, *wilson(estimate, float(name.metric.formula(tables).bottom), z))
    metric = with_listed_classes(tables, name, options)
    is_one_class = name.average == "binary" or options.label is not None
    if not tables.has_one_label and not is_one_class:
        raise InputError(
            f"{text} has no interval here: a row's labels depend on each other in ways that per-class counts "
            "don't record. Count with clusters= (--cluster), or ask for one class with label=, or for accuracy."
        )
    if math.isnan(estimate):
        return Interval(estimate, metric.lowest, 1.0)
    if _is_micro_f_of_all(tables, name, metric):
        return interval(tables, "accuracy", level, Options())
    if metric.is_proportion or is_one_class:
        rows = metric.statistic.terms(metric.counts(tables))[1].sum()
        if not rows:
            return Interval(estimate, 0.0, 1.0)
        if metric.is_proportion:
            return _around(estimate, *wilson(estimate, rows, z))
    if is_one_class:
        counts = metric._replace(needs_tn=tables.has_tn).counts(tables)
        counts = counts if tables.has_tn else counts._replace(tn=np.zeros(1))
        low, high = of_each_class(name.metric.formula, counts, options.zero_division, z)
        return _around(estimate, low.item(), high.item())
    if not tables.settings.confusion:
        raise InputError(
            f"An interval for {text} needs to know which classes were confused. "
            "Make the accumulator with confusion=True."
        )
    return _around(estimate, *_effective_wilson(metric, tables.cells("pairs"), estimate, z))


def _clustered(tables: ResultTables, name: Name, text: str, level: float, options: Options) -> Interval:
    estimate, lowest, highest = evaluate(tables, text, options), name.metric.lowest, name.metric.highest
    if not tables.n:
        return Interval(math.nan, math.nan, math.nan)
    is_one_class = name.average == "binary" or options.label is not None  # which one bucket may hold alone
    values = clusters.left_out(
        tables, text, options._replace(zero_division=math.nan) if is_one_class else options
    ).values()
    spread, z = clusters.variance(values), z_score(level, max(1, len(values) - 1))
    if math.isinf(spread) or math.isnan(estimate):
        return Interval(estimate, lowest, highest)
    if (isinstance(name.metric, Whole) and spread) or math.isinf(highest):
        return _around(estimate, max(lowest, estimate - z * spread**0.5), min(highest, estimate + z * spread**0.5))
    share, reach = min(1.0, max(0.0, (estimate - lowest) / (highest - lowest))), highest - lowest
    low, high = _wilson_in_clusters(share, spread / reach**2, len(values), z)
    return _around(estimate, lowest + reach * low, lowest + reach * high)


def _wilson_in_clusters(share: Any, spread: Any, buckets: int, z: float) -> tuple[Any, Any]:
    """Buckets that all agree are no certainty: each then counts as one row."""
    rows = np.asarray(divide(share * (1 - share), spread, 0.0))
    return wilson(share, np.where(rows > 0, rows, buckets), z)


def of_each_class_in_clusters(tables: ResultTables, metric: Metric, level: float) -> tuple[Array, Array]:
    occupied, stack = clusters.without_each(tables)
    values, estimate = (per_class(part, metric, None, Options(zero_division=math.nan)) for part in (stack, tables))
    spread = (len(occupied) - 1) * values.var(axis=0) * (np.ptp(values, axis=0) > 1e-13)
    low, high = _wilson_in_clusters(estimate, spread, len(occupied), z_score(level, max(1, len(occupied) - 1)))
    return np.where(np.isnan(spread), 0.0, np.minimum(low, estimate)), np.where(
        np.isnan(spread), 1.0, np.maximum(high, estimate)
    )


def of_each_class(formula: Formula, counts: Counts, fill: float, z: float) -> tuple[Array, Array]:
    """`_effective_wilson` for every class at once, on its own table of four cells."""
    cells = np.array(counts, float)
    (tp, fp, fn, tn), rows, steps = cells, cells.sum(axis=0), np.eye(4)[:, :, None]

    def values(table: Array) -> Any:
        return divide(*formula(Counts(*table)), fill)

    def spread(effects: Array, amounts: Array) -> Array:
        return (amounts * (effects - (amounts * effects).sum(axis=0) / amounts.sum(axis=0)) ** 2).sum(axis=0)

    has_own, has_others = (tp + fn > 0) & (tp + fp > 0), (tn + fp > 0) & (tn + fn > 0)
    has_own, has_others = np.where(has_own | has_others, [has_own, has_others], [tp + fn > 0, tn + fp > 0])
    smoothed = cells + np.where(has_own, np.where(has_others, 0.25, [[0.5], [0.0], [0.5], [0.0]]), [[0], [0], [0], [1]])
    with np.errstate(all="ignore"):
        estimate, share = values(cells), values(smoothed)
        gradient = np.array([np.imag(values(smoothed + STEP * 1j * step)) / STEP for step in steps])
        effects = np.nan_to_num([values(cells - step) - estimate for step in steps]) * (rows <= MAX_JACKKNIFE_ROWS)
        is_lone, is_rest_lone = tp + fp + fn == 1, tn + fp + fn == 1
        makes_a_class = [is_lone, is_lone | is_rest_lone, is_lone | is_rest_lone, is_rest_lone]
        bias = (rows - 1) * (np.where(makes_a_class, 0, effects) * cells).sum(axis=0) / rows
        worst = np.maximum(spread(gradient, smoothed), (rows - 1) / rows * spread(effects, cells))
        low, high = wilson(np.clip(estimate - bias, 0, 1), share * (1 - share) / worst, z)
    is_known = (worst > 0) & (share > 0) & (share < 1) & (formula(counts).bottom > 0)
    return np.where(is_known, np.minimum(low, estimate), 0.0), np.where(is_known, np.maximum(high, estimate), 1.0)


def thin_classes(tables: ResultTables, text: str, options: Options) -> tuple[int, int]:
    """How many of how many classes have so few rows that an interval may cover less than its level says."""
    name = parse(text)
    if not tables.n or isinstance(name.metric, Share) or not _is_of_counts(name) or not tables.has_one_label:
        return 0, 0
    metric = chosen_statistic(tables, name, options)
    if metric.is_proportion or (name.average == "micro" and _is_accuracy(tables, metric)):
        return 0, 0
    rows = support(metric.counts(tables))
    if metric.covers_ignored or not metric.choice.is_fixed:
        rows = support(tables.counts(False))[averaged(tables, Options() if metric.covers_ignored else options)]
    return int((rows < FEW_ROWS).sum()), len(rows)


def has_interval(tables: ResultTables, text: str, options: Options) -> bool:
    """Whether `interval` can give one."""
    name = resolve(tables, text)
    if tables.has_clusters or tables.weighted or not _is_of_counts(name) or "tokens" in tables.settings.tables:
        return tables.has_clusters
    if isinstance(name.metric, Share) or name.average == "binary" or options.label is not None:
        return True
    if not tables.has_one_label:
        return False
    metric = chosen_statistic(tables, name, options)
    return tables.settings.confusion or metric.is_proportion or _is_micro_f_of_all(tables, name, metric)


def _is_micro_f_of_all(tables: ResultTables, name: Name, metric: ChosenStatistic) -> bool:
    return (
        name.average == "micro" and getattr(name.metric.formula, "func", None) is fbeta and _is_accuracy(tables, metric)
    )


def is_accuracy_alike(tables: ResultTables, name: Name, metric: ChosenStatistic) -> bool:
    """Whether the metric moves with the number of right rows, and with nothing else."""
    if not isinstance(name.metric, PerClass):
        return metric.is_proportion
    is_pooled = name.average == "micro" or (name.average == "weighted" and name.metric.formula is recall)
    return is_pooled and _is_accuracy(tables, metric)


def _is_of_counts(name: Name) -> bool:
    return not isinstance(name.metric, Area | Whole) and name.average != "samples" and name.metric.highest == 1


def require_counts(tables: ResultTables, name: Name, text: str) -> None:
    remedy = "Count with clusters= (--cluster): the id of each row's user or document, or else of the row itself"
    if "tokens" in tables.settings.tables:
        raise InputError(f"A sentence's entities depend on each other, so {text} has no interval here. {remedy}.")
    if not _is_of_counts(name):
        raise InputError(f"{text} has no interval from the confusion counts. {remedy}.")
    if tables.weighted:
        raise InputError(
            "Weighted or decayed sums don't say how many rows stand behind them, so they give no interval. "
            f"If the weights count identical rows, pass them as counts= (--count). {remedy}."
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
    return not metric.needs_tn and support(counts).sum() == (counts.tp + counts.fp).sum() == tables.n


def _around(estimate: float, low: float, high: float) -> Interval:
    return Interval(estimate, float(min(low, estimate)), float(max(high, estimate)))


def _effective_wilson(metric: ChosenStatistic, cells: Cells, estimate: float, z: float) -> tuple[float, float]:
    """Wilson's interval for the number of rows at which a plain share would be as uncertain."""
    # Half a right row and half a wrong one, so that a perfect score still has a variance.
    own, other = rotation(cells)
    smoothed = with_half_rows(cells, [[own, own], [own, other]])
    true, pred = smoothed.coords
    reach = 1 - metric.lowest
    bias, jackknife_variance = jackknife(
        removal_effects(metric, cells.coords[0], cells.coords[1], cells.amounts), cells
    )
    spread = (
        max(variance(slopes(metric, true, pred, smoothed.amounts), smoothed.amounts), jackknife_variance) / reach**2
    )
    share = (
        perturbed(metric, true[:1], pred[:1], margins_of(true, pred, smoothed.amounts), 0.0)[0] - metric.lowest
    ) / reach
    if not (spread > 0 and 0 < share < 1):
        return metric.lowest, 1.0
    centre = estimate - bias
    low, high = wilson(min(1.0, max(0.0, (centre - metric.lowest) / reach)), share * (1 - share) / spread, z)
    return metric.lowest + reach * low, metric.lowest + reach * high
