"""Confidence intervals from counts. docs/uncertainty.md gives the method and its measured coverage.

Rows in one cell of the confusion table are alike, so the delta method and the jackknife need one
evaluation a cell and not one a row.
"""

import math
import warnings
from collections.abc import Sequence
from functools import reduce
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from classtally._errors import InputError
from classtally._labels import quote
from classtally._metrics.choice import Choice, Options, averaged
from classtally._metrics.evaluate import Plan, evaluate, plan_for, share_of_rows
from classtally._metrics.formulas import Counts, support
from classtally._metrics.registry import Name, parse
from classtally._metrics.source import Source
from classtally._state.sparse import Array, Cells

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


def interval(source: Source, text: str, level: float, options: Options) -> Interval:
    z, name = z_score(level), parse(text)
    _require_counts(source, name, text)
    estimate = evaluate(source, text, options)
    if not source.n:
        return Interval(math.nan, math.nan, math.nan)
    if (share := share_of_rows(source, name)) is not None:
        return _around(estimate, *wilson(estimate, float(share.bottom), z))
    plan = _explicit_plan(source, name, options)
    is_one_class = name.average == "binary" or options.label is not None
    if not source.is_single_label and not is_one_class:
        raise InputError(
            f"{text} has no interval here: a row's labels depend on each other in ways that per-class counts "
            "don't record. Ask for one class with label=, or for accuracy."
        )
    if math.isnan(estimate):
        return Interval(estimate, plan.lowest, 1.0)
    if name.average == "micro" and name.base.startswith("f") and _is_accuracy(source, plan):
        return interval(source, "accuracy", level, Options())
    if plan.is_proportion or is_one_class:
        rows = plan.statistic.terms(plan.counts(source))[1].sum()
        if not rows:
            return Interval(estimate, 0.0, 1.0)
        if plan.is_proportion:
            return _around(estimate, *wilson(estimate, rows, z))
    if is_one_class:
        cells, plan = _own_table(source, plan), plan._replace(choice=Choice(np.array([0]), True))
    elif source.settings.confusion:
        cells = source.cells("pairs")
    else:
        raise InputError(
            f"An interval for {text} needs to know which classes were confused. "
            "Make the accumulator with confusion=True."
        )
    return _around(estimate, *_effective_wilson(plan, cells, estimate, z))


def difference(a: Source, b: Source, joint: Cells, text: str, level: float, options: Options) -> Difference:
    """`joint` holds truth × A × B, on the label axis that both sources have."""
    z, name = z_score(level), parse(text)
    _require_counts(a, name, text)
    name = parse("accuracy") if name == Name("top_k", "1") else name
    estimate = evaluate(b, text, options) - evaluate(a, text, options)
    if math.isnan(estimate):
        return Difference(math.nan, math.nan, math.nan, math.nan)
    plans = _explicit_plan(a, name, options), _explicit_plan(b, name, options)

    def per_cell(effect: Any, cells: Cells) -> Array:
        true, *preds = cells.coords
        first, second = (effect(plan, true, pred, cells.amounts) for plan, pred in zip(plans, preds, strict=True))
        return np.asarray(second - first)

    # Half a row on which only A is right and half a row on which only B is, so that agreement isn't certainty.
    own, other = _rotation(joint)
    smoothed = _with_half_rows(joint, [[own, own, other], [own, other, own]])
    bias, jackknife_variance = _jackknife(per_cell(_removal_effects, joint), joint)
    error = math.sqrt(max(_variance(per_cell(_slopes, smoothed), smoothed.amounts), jackknife_variance))
    centre = estimate - bias
    reach = 1 - plans[0].lowest
    if not error > 0:
        return Difference(estimate, -reach, reach, 1.0)
    low, high = max(-reach, centre - z * error), min(reach, centre + z * error)
    return Difference(*_around(estimate, low, high), math.erfc(abs(centre) / error / math.sqrt(2)))


def few_rows_warning(source: Source, text: str, options: Options) -> str | None:
    """Why an interval may cover less than its level says, if there is a reason."""
    name = parse(text)
    if not source.n or name.family == "top_k" or not source.is_single_label:
        return None
    plan = plan_for(source, name, options)
    if plan.is_proportion or (name.average == "micro" and _is_accuracy(source, plan)):
        return None
    rows = support(plan.counts(source))
    if plan.covers_ignored or not plan.choice.is_fixed:
        rows = support(source.counts(False))[averaged(source, Options() if plan.covers_ignored else options)]
    if not (few := int((rows < FEW_ROWS).sum())):
        return None
    return (
        f"{few:,} of {len(rows):,} classes have fewer than {FEW_ROWS} rows, so intervals that depend on them "
        "may cover less than their level says. Collect more rows, or exclude those classes."
    )


def few_rows_warnings(source: Source, slices: Sequence[Source], options: Options) -> list[str]:
    """What a report with intervals should say of the whole, and of its slices."""
    found = list(filter(None, [few_rows_warning(source, "macro_f1", options)]))
    if thin := sum(bool(few_rows_warning(part, "macro_f1", options)) for part in slices):
        found.append(
            f"{thin:,} of {len(slices):,} slices have classes with fewer than {FEW_ROWS} rows, so their macro "
            "intervals may be too narrow."
        )
    return found


def warn_of_few_rows(source: Source, text: str, options: Options) -> None:
    if message := few_rows_warning(source, text, options):
        warnings.warn(message, stacklevel=3)


def _require_counts(source: Source, name: Name, text: str) -> None:
    if name.family in ("per_curve", "from_scores") or name.average == "samples":
        raise InputError(
            f"{text} has no interval. Intervals are for metrics of the confusion counts, such as macro_f1."
        )
    if source.weighted:
        raise InputError(
            "Weighted or decayed sums don't say how many rows stand behind them, so they give no interval. "
            "If the weights count identical rows, pass them as counts= (--count); otherwise count without them."
        )


def _explicit_plan(source: Source, name: Name, options: Options) -> Plan:
    """The plan with its classes listed, since cells may also hold the ignored label."""
    plan = plan_for(source, name, options)
    if plan.choice.places is not None or plan.covers_ignored:
        return plan
    return plan._replace(choice=plan.choice._replace(places=np.arange(len(source.classes))))


def _is_accuracy(source: Source, plan: Plan) -> bool:
    counts = plan.counts(source)
    return not plan.needs_tn and support(counts).sum() == (counts.tp + counts.fp).sum() == source.n


def _around(estimate: float, low: float, high: float) -> Interval:
    return Interval(estimate, float(min(low, estimate)), float(max(high, estimate)))


def _own_table(source: Source, plan: Plan) -> Cells:
    """One class against the rest, as a confusion table of two classes."""
    tp, fp, fn, tn = (field[0] for field in plan._replace(needs_tn=source.has_tn).counts(source))
    amounts = np.array([tp, fn, fp, tn if source.has_tn else 0])
    return Cells(np.array([[0, 0, 1, 1], [0, 1, 0, 1]])[:, amounts > 0], amounts[amounts > 0])


def _effective_wilson(plan: Plan, cells: Cells, estimate: float, z: float) -> tuple[float, float]:
    """Wilson's interval for the number of rows at which a plain share would be as uncertain."""
    # Half a right row and half a wrong one, so that a perfect score still has a variance.
    own, other = _rotation(cells)
    smoothed = _with_half_rows(cells, [[own, own], [own, other]])
    true, pred = smoothed.coords
    reach = 1 - plan.lowest
    bias, jackknife_variance = _jackknife(
        _removal_effects(plan, cells.coords[0], cells.coords[1], cells.amounts), cells
    )
    variance = (
        max(_variance(_slopes(plan, true, pred, smoothed.amounts), smoothed.amounts), jackknife_variance) / reach**2
    )
    share = (_perturbed(plan, true[:1], pred[:1], _margins(true, pred, smoothed.amounts), 0.0)[0] - plan.lowest) / reach
    if not (variance > 0 and 0 < share < 1):
        return plan.lowest, 1.0
    centre = estimate - bias
    low, high = wilson(min(1.0, max(0.0, (centre - plan.lowest) / reach)), share * (1 - share) / variance, z)
    return plan.lowest + reach * low, plan.lowest + reach * high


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
    size, wrong = int(max(true.max(), pred.max())) + 1, true != pred
    tp = np.bincount(true, amounts * ~wrong, size)
    fp, fn = np.bincount(pred, amounts * wrong, size), np.bincount(true, amounts * wrong, size)
    return Counts(tp, fp, fn, amounts.sum() - tp - fp - fn)


def _perturbed(plan: Plan, true: Array, pred: Array, counts: Counts, step: complex) -> Array:
    """The statistic after adding `step` rows to each cell in turn."""
    size = len(counts.tp)
    chosen = np.arange(size) if plan.choice.places is None else plan.choice.places
    chosen = np.where(chosen < size, chosen, -1)
    counts = Choice(chosen, True).of(counts, float(sum(field[0] for field in counts)))
    place = np.full(size + 1, len(chosen))  # classes that aren't chosen point at a change of zero
    place[chosen] = np.arange(len(chosen))

    def terms(field: str) -> Array:
        return np.array(plan.statistic.terms(counts._replace(**{field: getattr(counts, field) + step})))

    with np.errstate(all="ignore"):  # a step that no cell takes may divide by zero
        bystander = terms("tn")
        tp, fp, fn = (np.pad(terms(field) - bystander, ((0, 0), (0, 1))) for field in ("tp", "fp", "fn"))
        change = np.where(true == pred, tp[:, place[true]], fn[:, place[true]] + fp[:, place[pred]])
        return np.asarray(plan.statistic.finish(*(bystander.sum(axis=1, keepdims=True) + change)))


def _slopes(plan: Plan, true: Array, pred: Array, amounts: Array) -> Array:
    """The statistic's derivative by each cell's count."""
    return np.asarray(_perturbed(plan, true, pred, _margins(true, pred, amounts), _STEP * 1j).imag / _STEP)


def _removal_effects(plan: Plan, true: Array, pred: Array, amounts: Array) -> Array:
    """How the statistic changes when one row of each cell is left out."""
    counts = _margins(true, pred, amounts)
    return np.nan_to_num(_perturbed(plan, true, pred, counts, -1.0) - _perturbed(plan, true[:1], pred[:1], counts, 0.0))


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
