"""Whether two values of a metric differ by more than noise. docs/uncertainty.md gives the methods."""

import math
from typing import Any

import numpy as np

from classtally._metrics import clusters, intervals
from classtally._metrics.choice import Options
from classtally._metrics.distributions import mcnemar_p_value, score_at, two_sided, z_score
from classtally._metrics.evaluate import ChosenStatistic, evaluate, resolve
from classtally._metrics.influence import (
    jackknife,
    margins_of,
    removal_effects,
    rotation,
    slopes,
    variance,
    with_half_rows,
)
from classtally._metrics.intervals import Difference
from classtally._metrics.kinds import Area, Loss
from classtally._metrics.registry import Name, parse
from classtally._metrics.tables import ResultTables
from classtally._state.sparse import Array, Cells
from classtally._support.errors import InputError

_UNDEFINED = Difference(math.nan, math.nan, math.nan, math.nan)


def paired(a: ResultTables, b: ResultTables, joint: Any, text: str, level: float, options: Options) -> Difference:
    """Of two models on the same rows. `joint` holds truth × A × B, on the label axis that both results have."""
    if clusters.is_jackknifed(a, options):
        return clustered(a, b, text, level, options, is_paired=True)
    z = z_score(level)
    name = parse("accuracy" if text == "top1_accuracy" else text)
    intervals.require_counts(a, name, text)
    if joint is None:
        raise InputError(
            f"A row's labels depend on each other, so {text} has no test here. {intervals.clusters_remedy()}."
        )
    estimate = evaluate(b, text, options) - evaluate(a, text, options)
    if math.isnan(estimate):
        return _UNDEFINED
    metrics = intervals.with_listed_classes(a, name, options), intervals.with_listed_classes(b, name, options)

    def per_cell(effect: Any, cells: Cells) -> Array:
        true, *preds = cells.coords
        first, second = (effect(metric, true, pred, cells.amounts) for metric, pred in zip(metrics, preds, strict=True))
        return np.asarray(second - first)

    # Half a row on which only A is right and half a row on which only B is, so that agreement isn't certainty.
    own, other = rotation(joint)
    smoothed = with_half_rows(joint, [[own, own, other], [own, other, own]])
    bias, jackknife_variance = jackknife(per_cell(removal_effects, joint), joint)
    error = math.sqrt(max(variance(per_cell(slopes, smoothed), smoothed.amounts), jackknife_variance))
    if intervals.is_accuracy_alike(a, name, metrics[0]) and intervals.is_accuracy_alike(b, name, metrics[1]):
        exact = mcnemar_p_value(*disagreements(joint))
        return _tested(estimate, estimate, error, z, name, exact)._replace(p_value=exact)
    least_p = _sign_test_floor(min(_rows_that_matter(metrics, joint), 1000))
    return _tested(estimate, estimate - bias, error, z, name, least_p)


def _sign_test_floor(votes: int) -> float:
    """The p-value if every vote went one way."""
    return 2.0 ** (1 - votes)


def disagreements(joint: Cells) -> tuple[int, int]:
    """The rows on which only A is right, and only B."""
    true, a, b = joint.coords
    amounts = joint.amounts
    return int(amounts[(a == true) & (b != true)].sum()), int(amounts[(b == true) & (a != true)].sum())


def _rows_that_matter(metrics: tuple[ChosenStatistic, ChosenStatistic], joint: Cells) -> int:
    """The rows on which swapping the two predictions would move the metric."""
    true, *preds = joint.coords
    amounts = joint.amounts
    matters = np.zeros(len(amounts), bool)
    for metric, own in zip(metrics, preds, strict=True):
        counts = margins_of(true, own, amounts, int(joint.coords.max()) + 1)
        first, second = (slopes(metric, true, pred, amounts, counts) for pred in preds)
        matters |= ~np.isclose(first, second, rtol=1e-9, atol=0)
    if not matters.any():  # at 0/0 there is no slope, and yet a row may matter
        chosen = metrics[0].choice.places
        matters = (
            np.ones(len(amounts), bool) if chosen is None else np.asarray(np.isin(joint.coords, chosen).any(axis=0))
        )
    return int(amounts[matters & (preds[0] != preds[1])].sum())


def _tested(
    estimate: float, centre: float, error: float, z: float, name: Name, least_p: float, freedom: int | None = None
) -> Difference:
    """The interval widens with a p-value that is raised to `least_p`, so that gates on either agree."""
    width = name.metric.width
    if not 0 < error < math.inf:
        return Difference(estimate, -width, width, 1.0)
    p_value = two_sided(centre / error, freedom)
    margin = z * error
    if p_value < least_p:
        p_value = min(1.0, least_p)
        if p_value > two_sided(z, freedom):
            # A correction for continuity: the part of the difference that the raised p-value doesn't credit.
            # Scaling the error instead would have no bound, since the score of a p-value of 1 is 0.
            margin += max(0.0, abs(centre) - score_at(p_value, freedom) * error)
    low = max(-width, centre - margin)
    high = min(width, centre + margin)
    return Difference(estimate, float(min(low, estimate)), float(max(high, estimate)), p_value)


def clustered(
    a: ResultTables, b: ResultTables, text: str, level: float, options: Options, *, is_paired: bool = False
) -> Difference:
    """Each bucket leaves both sides at once, which is right whether or not they have clusters in common."""
    z_score(level)  # refuses a bad level, even where there is no estimate
    values = [evaluate(side, text, options) for side in (a, b)]
    name = resolve(a, text)
    estimate = values[1] - values[0]
    if math.isnan(estimate):
        return _UNDEFINED
    first, second = (clusters.left_out(side, text, options) for side in (a, b))
    changes = np.array([second.get(bucket, values[1]) - first.get(bucket, values[0]) for bucket in first | second])
    buckets = min(len(first), len(second))
    width = name.metric.width
    error = math.sqrt(clusters.variance(changes))
    if not error:
        # Buckets that all agree are no certainty: half a bucket at either extreme then gives the error.
        error = (width if width < math.inf else max(values)) / buckets
    votes = _buckets_that_matter(a, b, name, options) if is_paired else len(changes)
    freedom = max(1, buckets - 1)
    return _tested(estimate, estimate, error, z_score(level, freedom), name, _sign_test_floor(votes), freedom)


def _buckets_that_matter(a: ResultTables, b: ResultTables, name: Name, options: Options) -> int:
    """The buckets in which two models' counts differ, which is all that a sign test could go by."""
    stacks = [clusters.by_unit(side, options)[1] for side in (a, b)]
    if name.base in ("accuracy", "error_rate"):
        first, second = (evaluate(stack, "accuracy", Options())[:, None] for stack in stacks)
    elif isinstance(name.metric, Area | Loss):  # scores may differ where predictions don't
        first, second = (stack.dense("losses") for stack in stacks)
    elif a.labels != b.labels:  # as multilabel models' may; sums show fewer differences, which is safe
        first, second = (stack.classes.sum(axis=1) for stack in stacks)
    else:
        first, second = (stack.classes.reshape(len(stack.n), -1) for stack in stacks)
    return int((~np.isclose(first, second, rtol=1e-12, atol=0, equal_nan=True)).any(axis=1).sum())


def unpaired(a: ResultTables, b: ResultTables, text: str, level: float, options: Options) -> Difference:
    """Of two sets of rows, from each one's own interval, as Newcombe does for shares."""
    if clusters.is_jackknifed(a, options) and clusters.is_jackknifed(b, options):
        return clustered(a, b, text, level, options)
    metric = resolve(a, text).metric

    def bounds(level: float) -> tuple[float, float, float]:
        first, second = (intervals.interval(side, text, level, options) for side in (a, b))
        change = second.estimate - first.estimate
        if any((side.low, side.high) == (metric.lowest, metric.highest) for side in (first, second)):
            return change, -metric.width, metric.width  # one side says nothing
        below = math.hypot(second.estimate - second.low, first.high - first.estimate)
        above = math.hypot(second.high - second.estimate, first.estimate - first.low)
        return change, change - below, change + above

    found = bounds(level)
    estimate, low, high = found if level == 0.95 else bounds(0.95)
    if math.isnan(estimate):
        return _UNDEFINED
    toward_zero = estimate - low if estimate > 0 else high - estimate
    is_tested = estimate and toward_zero and high - low < 2 * metric.width
    return Difference(*found, two_sided(z_score(0.95) * estimate / toward_zero) if is_tested else 1.0)
