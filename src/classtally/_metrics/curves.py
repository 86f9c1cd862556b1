"""Curves, areas and losses from score histograms. Scores that share a bin count as tied.

Under `bins="exact"`, `ranking` makes histograms in which only equal scores do.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from classtally._metrics import formulas, ranking
from classtally._metrics.choice import Options, choose_averaged, choose_one
from classtally._metrics.formulas import Counts, Formula, divide
from classtally._metrics.tables import ResultTables
from classtally._state.axis import as_list
from classtally._state.edges import EXACT
from classtally._state.settings import whole_number
from classtally._state.sparse import Array
from classtally._state.tables import LOG_LOSS, SQUARED_ERROR, UNSCORED
from classtally._support.errors import InputError, quote
from classtally._support.public import public
from classtally._support.terms import or_flag


@public
class Curve(NamedTuple):
    """Points of a curve, and the counts of the rule `probability > threshold` at each."""

    x: Array
    y: Array
    thresholds: Array
    tp: Array
    fp: Array
    fn: Array
    tn: Array


def require_bins(tables: ResultTables) -> None:
    if tables.settings.bins is None:
        raise InputError(
            f"This needs score histograms. Make the accumulator with bins=True{or_flag('or pass --score')}."
        )


def is_exact(tables: ResultTables) -> bool:
    return tables.settings.bins == EXACT


def histograms_of(tables: ResultTables) -> Array:
    """Class × bin × (negative, positive), for fixed bins."""
    require_bins(tables)
    return tables.dense("bins")[..., : tables.class_count, :, :]


def bins_of_class(tables: ResultTables, label: Any) -> ranking.Bins:
    require_bins(tables)
    place = place_of(tables, label)
    if is_exact(tables):
        return ranking.bins_of_class(tables, place)
    return ranking.Bins(histograms_of(tables)[place], tables.settings.edges)


def place_of(tables: ResultTables, label: Any) -> int:
    """The place of a class with scores. Without a label, that is the one of the second of two columns."""
    if label is None:
        if not 0 < len(tables.labels) <= (2 if tables.has_one_label else 1):
            raise InputError(f"There are {len(tables.labels)} classes. Pass the label whose curve you want.")
        columns = tables.settings.labels
        if columns is None or tables.settings.names is None:
            return len(tables.labels) - 1
        scored = [label for label in as_list(columns) if label in tables.labels]  # a mapping may have another order
        return tables.places[scored[-1]]
    places = choose_one(tables, label, "label").places
    if places is None or places[0] < 0:
        raise InputError(f"There are no scores for the label {quote(label)}. Pass one of Result.labels.")
    return int(places[0])


def score_columns(tables: ResultTables) -> int:
    return tables.snapshot.columns or tables.class_count


def _above(counts: Array) -> Array:
    """For each bin, the sum of the bins after it."""
    above = np.zeros_like(counts)
    above[..., :-1] = np.cumsum(counts[..., :0:-1], axis=-1)[..., ::-1]
    return above


def _sides(histograms: Array) -> tuple[Array, Array]:
    floats = histograms.astype(np.float64, copy=False)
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
    positive = positive[..., ::-1]
    tp = np.cumsum(positive, axis=-1)
    said = np.cumsum(negative[..., ::-1], axis=-1)
    said += tp
    positives = tp[..., -1].copy()
    precision = np.divide(tp, said, out=tp, where=said > 0)  # in place, since exact scores make millions of bins
    precision *= positive
    return divide(precision.sum(axis=-1), positives, math.nan)


def best_at(histograms: Array, wanted: Formula, limited: Formula, limit: float, is_floor: bool) -> Any:
    """The highest value of one ratio over the thresholds at which another keeps to a limit; 0 if there is none."""
    negative, positive = _sides(histograms)
    tp = _above(positive) + positive
    fp = _above(negative) + negative
    counts = Counts(tp, fp, tp[..., :1] - tp, fp[..., :1] - fp)
    held = divide(*limited(counts), math.nan)
    # Where a ratio of weights is just at the limit, its last digit depends on the order in which they were summed.
    is_within = held >= limit * (1 - 1e-12) if is_floor else held <= limit * (1 + 1e-12)
    best = np.where(is_within, divide(*wanted(counts), 0.0), 0.0).max(axis=-1)
    return np.where((tp[..., 0] > 0) & ~np.isnan(held).all(axis=-1), best, np.nan)


def averaged(tables: ResultTables, area: Callable[[Array], Any], average: str | None, options: Options) -> Any:
    """An area for each class against the rest, averaged. Classes where it is undefined leave the mean."""
    require_bins(tables)
    if average == "samples":
        raise InputError('average="samples" needs each row\'s scores, which are not kept. Use "macro" or "micro".')
    places = choose_averaged(tables, average, options).places
    values, positives = (_exact_areas if is_exact(tables) else _binned_areas)(tables, area, places, average == "micro")
    if average is None:
        return values
    weights = np.where(np.isnan(values), 0, positives if average == "weighted" else 1)
    return tables.or_nan(divide((np.nan_to_num(values) * weights).sum(axis=-1), weights.sum(axis=-1), math.nan))


def _binned_areas(tables: ResultTables, area: Any, places: Array | None, is_pooled: bool) -> tuple[Array, Array]:
    """The area and the positives of each class, or of all as one."""
    histograms = histograms_of(tables)
    if places is not None:
        absent = np.zeros((*histograms.shape[:-3], 1, *histograms.shape[-2:]))
        histograms = np.concatenate([histograms, absent], axis=-3).take(places, axis=-3)
    if is_pooled:
        histograms = histograms.sum(axis=-3, dtype=np.float64, keepdims=True)
    return area(histograms), histograms[..., 1].sum(axis=-1)


def _exact_areas(tables: ResultTables, area: Any, places: Array | None, is_pooled: bool) -> tuple[Array, Array]:
    chosen = list(range(tables.class_count)) if places is None else places.tolist()
    return ranking.areas(tables, area, [chosen] if is_pooled else [[place] for place in chosen])


def counts_at_edges(histogram: Array) -> Counts:
    """The counts with every row positive, and then at each edge."""
    negative, positive = (np.append(0, histogram[:, side]) for side in (0, 1))
    return Counts(_above(positive), _above(negative), np.cumsum(positive), np.cumsum(negative))


def curve(tables: ResultTables, kind: str, label: Any, bins: int) -> Curve:
    if kind not in ("roc", "pr", "reliability"):
        raise InputError(f'kind is {quote(kind)}. Pass "roc", "pr" or "reliability".')
    if kind == "reliability":
        return _reliability(tables, label, bins)
    histogram, edges, _ = bins_of_class(tables, label)
    counts = counts_at_edges(histogram)
    thresholds = np.append(-np.inf, edges)
    recall = divide(*formulas.recall(counts), math.nan)
    if kind == "roc":
        return Curve(divide(counts.fp, counts.fp + counts.tn, math.nan), recall, thresholds, *counts)
    return Curve(recall, divide(*formulas.precision(counts), 1.0), thresholds, *counts)


class _Calibration(NamedTuple):
    """A histogram, and its bins joined into about equal ranges of probability."""

    histogram: Array
    edges: Array
    last_bins: Array
    counts: Array  # range × (negative, positive)
    probability_sums: Array


def _calibration(tables: ResultTables, label: Any, bins: int) -> _Calibration:
    require_bins(tables)
    limits = np.arange(whole_number(bins, "bins") + 1) / bins
    edges = limits if is_exact(tables) else tables.settings.edges
    histogram, sums = _histogram_and_sums(tables, label, edges)
    ends = np.unique(np.searchsorted(edges, limits[1:]))
    starts = np.append(0, ends[:-1] + 1)
    counts = np.add.reduceat(histogram, starts, axis=-2)
    return _Calibration(histogram, edges, ends, counts, np.add.reduceat(sums, starts, axis=-1))


def _histogram_and_sums(tables: ResultTables, label: Any, edges: Array) -> tuple[Array, Array]:
    """Of a class's probabilities. Without a label: of each row's highest, of the second of two, or of all cells."""
    if label is None and tables.has_one_label and score_columns(tables) > 2:
        if is_exact(tables):
            return ranking.binned(tables, "top_scores", None, edges)
        return tables.dense("confidence"), tables.dense("confidence_sums")
    is_pooled = label is None and not (tables.has_one_label and np.any(tables.n))
    places = list(range(tables.class_count)) if is_pooled else [place_of(tables, label)]
    if is_exact(tables):
        return ranking.binned(tables, "scores", places, edges)
    return histograms_of(tables)[..., places, :, :].sum(axis=-3), tables.dense("bin_sums")[..., places, :].sum(axis=-2)


def _reliability(tables: ResultTables, label: Any, bins: int) -> Curve:
    ranges = _calibration(tables, label, bins)
    weights = ranges.counts.sum(axis=1)
    used = weights > 0
    probability = ranges.probability_sums[used] / weights[used]
    frequency = ranges.counts[used, 1] / weights[used]
    last_bins = ranges.last_bins[used]
    counts = (field[last_bins + 1] for field in counts_at_edges(ranges.histogram))
    return Curve(probability, frequency, ranges.edges[last_bins], *counts)


def calibration_error(tables: ResultTables, label: Any, bins: int = 10) -> Any:
    ranges = _calibration(tables, label, bins)
    gaps = np.abs(ranges.probability_sums - ranges.counts[..., 1]).sum(axis=-1)
    return tables.or_nan(divide(gaps, ranges.counts.sum(axis=(-2, -1), dtype=np.float64), math.nan))


def log_loss(tables: ResultTables, label: Any) -> Any:
    return _mean_loss(tables, LOG_LOSS, "log_loss")


def perplexity(tables: ResultTables, label: Any) -> Any:
    with np.errstate(over="ignore"):
        return np.exp(_mean_loss(tables, LOG_LOSS, "perplexity"))


def brier(tables: ResultTables, label: Any) -> Any:
    # With two classes both columns have the same error, and by convention it counts once.
    is_halved = tables.has_one_label and score_columns(tables) == 2
    return _mean_loss(tables, SQUARED_ERROR, "brier") / (2 if is_halved else 1)


def _mean_loss(tables: ResultTables, field: int, name: str) -> Any:
    if not tables.settings.needs_probabilities:
        raise InputError(
            f"{name} needs the scores. Make the accumulator with loss=True or bins=True{or_flag('or pass --score')}."
        )
    weight = tables.weight
    if not tables.has_one_label:
        weight = 1.0 * weight * tables.class_count - tables.classes[..., UNSCORED].sum(axis=-1)
    return divide(tables.dense("losses")[..., field][()], weight, math.nan)
