"""Confidence intervals from counts. docs/uncertainty.md gives the method and its measured coverage.

Rows in one cell of the confusion table are alike, so the delta method and the jackknife need one
evaluation a cell and not one a row.
"""

import math
from collections.abc import Sequence
from functools import reduce
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from classtally._metrics.choice import Choice, Options, averaged
from classtally._metrics.evaluate import ChosenStatistic, chosen_statistic, evaluate, resolve
from classtally._metrics.formulas import Counts, fbeta, is_seen, margins, support
from classtally._metrics.registry import Area, Loss, Name, Share, parse
from classtally._metrics.tables import ResultTables
from classtally._state.sparse import Array, Cells
from classtally._support.errors import InputError, quote

FEW_ROWS = 20
# An imaginary step gives a derivative without subtracting, so it keeps its digits at any number of rows.
_STEP = 1e-20
# Beyond this, rounding outweighs the bias, which falls as 1/n.
_MAX_JACKKNIFE_ROWS = 1e8


class Interval(NamedTuple):
    estimate: float
    low: float
    high: float


class Difference(NamedTuple):
    """Model B's value minus model A's."""

    estimate: float
    low: float
    high: float
    p_value: float


def z_score(level: Any) -> float:
    if isinstance(level, str) or not hasattr(level, "__float__") or not 0 < level < 1:
        raise InputError(f"level is {quote(level)}. Pass a share between 0 and 1, such as 0.95.")
    return NormalDist().inv_cdf(0.5 + level / 2)


def wilson(share: float, rows: float, z: float) -> tuple[float, float]:
    spread = z * z / rows
    half = math.sqrt(spread * share * (1 - share) + spread * spread / 4)
    return max(0.0, (share + spread / 2 - half) / (1 + spread)), min(1.0, (share + spread / 2 + half) / (1 + spread))


def interval(tables: ResultTables, text: str, level: float, options: Options) -> Interval:
    z, name = z_score(level), resolve(tables, text)
    _require_counts(tables, name, text)
    estimate = evaluate(tables, text, options)
    if not tables.n:
        return Interval(math.nan, math.nan, math.nan)
    if isinstance(name.metric, Share):
        return _around(estimate, *wilson(estimate, float(name.metric.formula(tables).bottom), z))
    metric = _with_listed_classes(tables, name, options)
    is_one_class = name.average == "binary" or options.label is not None
    if not tables.has_one_label and not is_one_class:
        raise InputError(
            f"{text} has no interval here: a row's labels depend on each other in ways that per-class counts "
            "don't record. Ask for one class with label=, or for accuracy."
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
        cells, metric = _own_table(tables, metric), metric._replace(choice=Choice(np.array([0]), True))
    elif tables.settings.confusion:
        cells = tables.cells("pairs")
    else:
        raise InputError(
            f"An interval for {text} needs to know which classes were confused. "
            "Make the accumulator with confusion=True."
        )
    return _around(estimate, *_effective_wilson(metric, cells, estimate, z))


def difference(a: ResultTables, b: ResultTables, joint: Cells, text: str, level: float, options: Options) -> Difference:
    """`joint` holds truth × A × B, on the label axis that both results have."""
    z, name = z_score(level), parse(text)
    _require_counts(a, name, text)
    name = parse("accuracy") if text == "top1_accuracy" else name
    estimate = evaluate(b, text, options) - evaluate(a, text, options)
    if math.isnan(estimate):
        return Difference(math.nan, math.nan, math.nan, math.nan)
    metrics = _with_listed_classes(a, name, options), _with_listed_classes(b, name, options)

    def per_cell(effect: Any, cells: Cells) -> Array:
        true, *preds = cells.coords
        first, second = (effect(metric, true, pred, cells.amounts) for metric, pred in zip(metrics, preds, strict=True))
        return np.asarray(second - first)

    # Half a row on which only A is right and half a row on which only B is, so that agreement isn't certainty.
    own, other = _rotation(joint)
    smoothed = _with_half_rows(joint, [[own, own, other], [own, other, own]])
    bias, jackknife_variance = _jackknife(per_cell(_removal_effects, joint), joint)
    error = math.sqrt(max(_variance(per_cell(_slopes, smoothed), smoothed.amounts), jackknife_variance))
    centre = estimate - bias
    reach = 1 - metrics[0].lowest
    if not error > 0:
        return Difference(estimate, -reach, reach, 1.0)
    low, high = max(-reach, centre - z * error), min(reach, centre + z * error)
    return Difference(*_around(estimate, low, high), math.erfc(abs(centre) / error / math.sqrt(2)))


def thin_classes(tables: ResultTables, text: str, options: Options) -> tuple[int, int]:
    """How many of how many classes have so few rows that an interval may cover less than its level says."""
    name = parse(text)
    if not tables.n or isinstance(name.metric, Share) or not tables.has_one_label:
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
    if tables.weighted or isinstance(name.metric, Area | Loss) or name.average == "samples":
        return False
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


def _require_counts(tables: ResultTables, name: Name, text: str) -> None:
    if isinstance(name.metric, Area | Loss) or name.average == "samples":
        raise InputError(
            f"{text} has no interval. Intervals are for metrics of the confusion counts, such as macro_f1."
        )
    if tables.weighted:
        raise InputError(
            "Weighted or decayed sums don't say how many rows stand behind them, so they give no interval. "
            "If the weights count identical rows, pass them as counts= (--count); otherwise count without them."
        )


def _with_listed_classes(tables: ResultTables, name: Name, options: Options) -> ChosenStatistic:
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


def _own_table(tables: ResultTables, metric: ChosenStatistic) -> Cells:
    """One class against the rest, as a confusion table of two classes."""
    tp, fp, fn, tn = (field[0] for field in metric._replace(needs_tn=tables.has_tn).counts(tables))
    amounts = np.array([tp, fn, fp, tn if tables.has_tn else 0])
    return Cells(np.array([[0, 0, 1, 1], [0, 1, 0, 1]])[:, amounts > 0], amounts[amounts > 0])


def _effective_wilson(metric: ChosenStatistic, cells: Cells, estimate: float, z: float) -> tuple[float, float]:
    """Wilson's interval for the number of rows at which a plain share would be as uncertain."""
    # Half a right row and half a wrong one, so that a perfect score still has a variance.
    own, other = _rotation(cells)
    smoothed = _with_half_rows(cells, [[own, own], [own, other]])
    true, pred = smoothed.coords
    reach = 1 - metric.lowest
    bias, jackknife_variance = _jackknife(
        _removal_effects(metric, cells.coords[0], cells.coords[1], cells.amounts), cells
    )
    variance = (
        max(_variance(_slopes(metric, true, pred, smoothed.amounts), smoothed.amounts), jackknife_variance) / reach**2
    )
    share = (
        _perturbed(metric, true[:1], pred[:1], _margins(true, pred, smoothed.amounts), 0.0)[0] - metric.lowest
    ) / reach
    if not (variance > 0 and 0 < share < 1):
        return metric.lowest, 1.0
    centre = estimate - bias
    low, high = wilson(min(1.0, max(0.0, (centre - metric.lowest) / reach)), share * (1 - share) / variance, z)
    return metric.lowest + reach * low, metric.lowest + reach * high


def _rotation(cells: Cells) -> tuple[Array, Array]:
    """The classes to spread made-up rows over, and for each another class to be mistaken for."""
    # In a class that is never predicted, a sliver of a row would swing precision from 0 to 1.
    own = reduce(np.intersect1d, cells.coords)
    own = own if len(own) else np.unique(cells.coords[0])
    return own, np.roll(own, 1) if len(own) > 1 else own + 1


def _with_half_rows(cells: Cells, kinds: Sequence[Sequence[Array]]) -> Cells:
    shares = [np.full(len(kind[0]), 0.5 / len(kind[0])) for kind in kinds]
    return Cells(np.hstack([cells.coords, *kinds]), np.concatenate([cells.amounts, *shares]))


def _margins(true: Array, pred: Array, amounts: Array) -> Counts:
    return margins(true, pred, amounts.astype(np.float64), int(max(true.max(), pred.max())) + 1)


def _perturbed(metric: ChosenStatistic, true: Array, pred: Array, counts: Counts, step: complex) -> Array:
    """The statistic after adding `step` rows to each cell in turn."""
    size = len(counts.tp)
    chosen = np.arange(size) if metric.choice.places is None else metric.choice.places
    chosen = np.where(chosen < size, chosen, -1)
    counts = Choice(chosen, True).of(counts, float(sum(field[0] for field in counts)))
    place = np.full(size + 1, len(chosen))  # classes that aren't chosen point at a change of zero
    place[chosen] = np.arange(len(chosen))

    def terms(field: str) -> Array:
        return np.array(metric.statistic.terms(counts._replace(**{field: getattr(counts, field) + step})))

    with np.errstate(all="ignore"):  # a step that no cell takes may divide by zero
        bystander = terms("tn")
        tp, fp, fn = (np.pad(terms(field) - bystander, ((0, 0), (0, 1))) for field in ("tp", "fp", "fn"))
        change = np.where(true == pred, tp[:, place[true]], fn[:, place[true]] + fp[:, place[pred]])
        return np.asarray(metric.statistic.finish(*(bystander.sum(axis=1, keepdims=True) + change)))


def _slopes(metric: ChosenStatistic, true: Array, pred: Array, amounts: Array) -> Array:
    """The statistic's derivative by each cell's count."""
    return np.asarray(_perturbed(metric, true, pred, _margins(true, pred, amounts), _STEP * 1j).imag / _STEP)


def _removal_effects(metric: ChosenStatistic, true: Array, pred: Array, amounts: Array) -> Array:
    """How the statistic changes when one row of each cell is left out."""
    counts = _margins(true, pred, amounts)
    return np.nan_to_num(
        _perturbed(metric, true, pred, counts, -1.0) - _perturbed(metric, true[:1], pred[:1], counts, 0.0)
    )


def _variance(slopes: Array, amounts: Array) -> float:
    return float((amounts * (slopes - np.average(slopes, weights=amounts)) ** 2).sum())


def _jackknife(removal_effects: Array, cells: Cells) -> tuple[float, float]:
    """The bias, which with many small classes is as large as the standard error, and the variance."""
    (true, *preds), amounts = cells
    rows = float(amounts.sum())
    if rows > _MAX_JACKKNIFE_ROWS:
        return 0.0, 0.0
    # A class that one row makes leaves the average with it. That jump is spread, and says nothing of bias.
    makes_a_class = np.zeros(len(amounts), bool)
    for pred in preds:
        counts = _margins(true, pred, amounts)
        is_lone = counts.tp + counts.fp + counts.fn == 1
        makes_a_class |= is_lone[true] | is_lone[pred]
    bias = (rows - 1) * np.average(np.where(makes_a_class, 0, removal_effects), weights=amounts)
    return float(bias), (rows - 1) / rows * _variance(removal_effects, amounts)
