"""Curves, areas and losses from score histograms. Scores that share a bin count as tied."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from classtally._errors import InputError
from classtally._labels import quote
from classtally._metrics import formulas
from classtally._metrics.choice import Options, choose, choose_one, choose_positive
from classtally._metrics.formulas import Counts, divide
from classtally._metrics.registry import parse
from classtally._metrics.source import Source
from classtally._state.layout import LOG_LOSS, SQUARED_ERROR
from classtally._state.settings import whole_number
from classtally._state.sparse import Array


class Curve(NamedTuple):
    """Points of a curve, and the counts of the rule `probability > threshold` at each."""

    x: Array
    y: Array
    thresholds: Array
    tp: Array
    fp: Array
    fn: Array
    tn: Array


def _histograms(source: Source) -> Array:
    """Class × bin × (negative, positive)."""
    if source.settings.bins is None:
        raise InputError("This needs score histograms. Make the accumulator with bins=True (or pass --score).")
    return source.dense("bins")[: len(source.classes)]


def _place(source: Source, label: Any) -> int:
    """The place of a class with scores. Without a label, that is the second of two."""
    if label is None:
        if not 0 < len(source.labels) <= (2 if source.is_single_label else 1):
            raise InputError(f"There are {len(source.labels)} classes. Pass the label whose curve you want.")
        return len(source.labels) - 1
    places = choose_one(source, label, "label").places
    if places is None or places[0] < 0:
        raise InputError(f"There are no scores for the label {quote(label)}. Pass one of Result.labels.")
    return int(places[0])


def _above(counts: Array) -> Array:
    """For each bin, the sum of the bins after it."""
    above = np.zeros_like(counts)
    above[..., :-1] = np.cumsum(counts[..., :0:-1], axis=-1)[..., ::-1]
    return above


def _sides(histograms: Array) -> tuple[Array, Array]:
    floats = histograms.astype(np.float64)
    return floats[..., 0], floats[..., 1]


def roc_auc(histograms: Array, tie_credit: float = 0.5) -> Any:
    """The chance that a positive outscores a negative. A pair in one bin earns `tie_credit`."""
    negative, positive = _sides(histograms)
    credit = np.full(negative.shape[-1], tie_credit)
    credit[0] = 0.5  # this bin holds only the probability 0, so its ties are real
    wins = (negative * (_above(positive) + credit * positive)).sum(axis=-1)
    return divide(wins, negative.sum(axis=-1) * positive.sum(axis=-1), math.nan)


def average_precision(histograms: Array) -> Any:
    """The precision at each step of recall, weighted by the step."""
    negative, positive = _sides(histograms)
    tp, fp = _above(positive) + positive, _above(negative) + negative
    return divide((positive * divide(tp, tp + fp, 0.0)).sum(axis=-1), positive.sum(axis=-1), math.nan)


_AREAS: dict[str, Callable[[Array], Any]] = {"roc_auc": roc_auc, "average_precision": average_precision}


def averaged(source: Source, area: str | Callable[[Array], Any], average: str | None, options: Options) -> Any:
    """An area for each class against the rest, averaged. Classes where it is undefined leave the mean."""
    measure, histograms = _AREAS[area] if isinstance(area, str) else area, _histograms(source)
    if average == "samples":
        raise InputError('average="samples" needs each row\'s scores, which are not kept. Use "macro" or "micro".')
    if average == "one":
        choice = choose_one(source, options.label, "label")
    else:
        choice = choose_positive(source, options.pos_label) if average == "binary" else choose(source, options)
    if choice.places is not None:
        histograms = np.concatenate([histograms, np.zeros((1, *histograms.shape[1:]))])[choice.places]
    if average == "micro":
        return float(measure(histograms.sum(axis=0, dtype=np.float64)))
    values = measure(histograms)
    if average is None:
        return values
    defined = ~np.isnan(values)
    weights = histograms[defined, :, 1].sum(axis=-1) if average == "weighted" else np.ones(defined.sum())
    return float(divide((values[defined] * weights).sum(), weights.sum(), math.nan))


def counts_at_edges(histogram: Array) -> Counts:
    """The counts with every row positive, and then at each edge."""
    negative, positive = (np.append(0, histogram[:, side]) for side in (0, 1))
    return Counts(_above(positive), _above(negative), np.cumsum(positive), np.cumsum(negative))


def curve(source: Source, kind: str, label: Any, bins: int) -> Curve:
    if kind not in ("roc", "pr", "reliability"):
        raise InputError(f'kind is {quote(kind)}. Pass "roc", "pr" or "reliability".')
    histograms = _histograms(source)
    if kind == "reliability":
        return _reliability(source, label, bins)[0]
    counts = counts_at_edges(histograms[_place(source, label)])
    thresholds, recall = np.append(-np.inf, source.settings.edges), divide(*formulas.recall(counts), math.nan)
    if kind == "roc":
        return Curve(divide(counts.fp, counts.fp + counts.tn, math.nan), recall, thresholds, *counts)
    return Curve(recall, divide(*formulas.precision(counts), 1.0), thresholds, *counts)


def best_threshold(source: Source, metric: str, label: Any) -> float:
    """The edge at which a metric of one class against the rest is highest. Of tied edges, the middle one."""
    histograms, name = _histograms(source), parse(metric)
    if not source.n:
        return math.nan
    counts = Counts(*(field[1:].astype(np.float64) for field in counts_at_edges(histograms[_place(source, label)])))
    if name.family == "per_class" and name.average in (None, "binary"):
        values = divide(*name.per_class.formula(counts), 0.0)
    elif name.base == "accuracy":
        values = counts.tp + counts.tn
    elif name.base == "balanced_accuracy":
        values = divide(*formulas.recall(counts), 0.0) + divide(*formulas.specificity(counts), 0.0)
    elif name.base == "mcc":
        values = formulas.mcc.finish(*formulas.mcc.terms(counts))
    else:
        raise InputError(
            f"A threshold can't be tuned for {quote(metric)}. Pass accuracy, balanced_accuracy, mcc, "
            "or a metric of one class, such as f1 or f2."
        )
    best = np.flatnonzero(values == values.max())
    return float(source.settings.edges[best[len(best) // 2]])


def _reliability(source: Source, label: Any, bins: int) -> tuple[Curve, Array]:
    """The curve over about `bins` equal ranges of probability, and the weight of each point."""
    histograms, edges = _histograms(source), source.settings.edges
    if label is None and source.is_single_label and len(source.snapshot.labels) > 2:
        histogram, sums = source.dense("confidence"), source.dense("confidence_sums")
    elif label is None and not (source.is_single_label and source.n):
        histogram, sums = histograms.sum(axis=0), source.dense("bin_sums").sum(axis=0)
    else:
        place = _place(source, label)
        histogram, sums = histograms[place], source.dense("bin_sums")[place]
    ends = np.unique(np.searchsorted(edges, np.arange(1, whole_number(bins, "bins") + 1) / bins))
    starts = np.append(0, ends[:-1] + 1)
    grouped, masses = np.add.reduceat(histogram, starts), np.add.reduceat(sums, starts)
    weights = grouped.sum(axis=1)
    used = weights > 0
    counts = (field[ends + 1][used] for field in counts_at_edges(histogram))
    points = Curve(masses[used] / weights[used], grouped[used, 1] / weights[used], edges[ends][used], *counts)
    return points, weights[used]


def calibration_error(source: Source, label: Any, bins: int) -> float:
    points, weights = _reliability(source, label, bins)
    return float(divide((np.abs(points.x - points.y) * weights).sum(), weights.sum(), math.nan))


def from_scores(source: Source, base: str, options: Options) -> float:
    if base == "calibration_error":
        return calibration_error(source, options.label, 10)
    histograms = _histograms(source)
    if options.label is not None:
        raise InputError(f"{base} covers all classes, so it takes no label.")
    total = source.dense("losses")[LOG_LOSS if base == "log_loss" else SQUARED_ERROR]
    if not source.is_single_label:
        return float(divide(total, histograms.sum(dtype=np.float64), math.nan))
    # With two classes both columns have the same error, and by convention it counts once.
    halved = base == "brier" and len(source.snapshot.labels) == 2
    return float(divide(total, source.weight * (2 if halved else 1), math.nan))
