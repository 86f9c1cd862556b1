"""From a metric's name and options to its value."""

import math
from typing import Any, NamedTuple

import numpy as np

from classtally._errors import InputError
from classtally._labels import quote
from classtally._metrics import curves, formulas
from classtally._metrics.choice import Choice, Options, choose, choose_one, choose_positive
from classtally._metrics.formulas import Counts, Ratio, Statistic
from classtally._metrics.registry import AVERAGES, OVERALL, Name, PerClass, parse
from classtally._metrics.source import Source
from classtally._state.sparse import Array


class Plan(NamedTuple):
    """A count-based metric: a statistic over some of the classes."""

    statistic: Statistic
    choice: Choice
    needs_tn: bool
    is_proportion: bool
    lowest: float = 0.0
    covers_ignored: bool = False  # predictions of the ignored label take part as a class

    def counts(self, source: Source) -> Counts:
        if self.covers_ignored:
            return source.counts_with_ignored(self.needs_tn)
        counts = source.counts(self.needs_tn)
        return counts if self.choice.places is None else self.choice.of(counts, source.weight)


def evaluate(source: Source, name: str, options: Options) -> float:
    parsed = parse(name)
    if parsed.family == "per_curve":
        return float(curves.averaged(source, parsed.base, _average_of(parsed, options), options))
    if parsed.family == "from_scores":
        return curves.from_scores(source, parsed.base, options)
    if parsed.family == "per_class":
        return float(per_class(source, parsed.per_class, _average_of(parsed, options), options))
    if (share := share_of_rows(source, parsed)) is not None:
        return float(formulas.divide(*share, math.nan))
    plan = plan_for(source, parsed, options)
    return plan.statistic(plan.counts(source)) if source.n else math.nan


def per_class(source: Source, metric: PerClass, average: str | None, options: Options) -> Any:
    """A per-class metric: averaged, or as an array if `average` is None."""
    fill = _fill(options)
    if average == "samples":
        return _samples_average(source, metric, options)
    if average is None:
        counts = choose(source, options).of(source.counts(metric.needs_tn), source.weight)
        return formulas.divide(*metric.formula(counts), fill if source.n else math.nan)
    plan = _per_class_plan(source, metric, average, options)
    counts = plan.counts(source)
    if not source.n or not len(counts.tp):
        return math.nan
    value = plan.statistic(counts)
    if value != value and average == "weighted":  # no class has support; scikit-learn then weighs them alike
        return per_class(source, metric, "macro", options)
    return value


def plan_for(source: Source, name: Name, options: Options) -> Plan:
    if name.family == "per_class":
        return _per_class_plan(source, name.per_class, _average_of(name, options), options)
    if options.label is not None:
        raise InputError(f"{name.base} covers all classes, so it takes no label. Use recall, precision or f1.")
    if name.base == "hamming_loss" and not source.is_single_label:
        return Plan(formulas.micro(formulas.cell_error_rate, math.nan), choose(source, options), True, False)
    _require_single_label(source, name.base)
    metric = OVERALL[name.base]
    choice = choose(source, options) if metric.is_class_mean else Choice(None, True)
    return Plan(
        metric.statistic, choice, metric.needs_tn, metric.is_proportion, metric.lowest, not metric.is_class_mean
    )


def share_of_rows(source: Source, name: Name) -> Ratio | None:
    """The metrics that count whole rows in a table of their own: top-k, and multilabel accuracy."""
    if name.family == "top_k":
        k, kept = int(name.base), source.settings.top_k
        if k == 1 and source.is_single_label:
            return Ratio(source.classes[:, 0].sum(), source.weight)
        if k not in kept:
            raise InputError(f"top{k}_accuracy wasn't counted. Make the accumulator with top_k={(*kept, k)}.")
        ranks = source.dense("ranks")
        return Ratio(ranks[: kept.index(k) + 1].sum(), ranks.sum())
    if name.base in ("accuracy", "error_rate") and source.settings.multilabel and not source.is_separate:
        (_, fp, fn), amounts = source.cells("samples")
        exact = (fp == 0) & (fn == 0)
        return Ratio(amounts[exact if name.base == "accuracy" else ~exact].sum(), amounts.sum())
    return None


def _per_class_plan(source: Source, metric: PerClass, average: str, options: Options) -> Plan:
    fill = _fill(options)
    if average == "macro" or average == "weighted":
        choice = choose(source, options)
        by_class = formulas.every_class if choice.is_fixed else formulas.is_seen
        weight = formulas.support if average == "weighted" else by_class
        return Plan(formulas.mean(metric.formula, fill, weight), choice, metric.needs_tn, False)
    if average == "micro":
        choice = choose(source, options)
        if metric.needs_tn and not choice.is_fixed:  # an unseen class would add its true negatives
            seen = np.flatnonzero(formulas.is_seen(source.counts(False)))
            choice = Choice(seen if choice.places is None else np.intersect1d(seen, choice.places), True)
        # A row is in the pooled precision or recall once, but in the others through several classes.
        is_proportion = metric.formula in (formulas.precision, formulas.recall)
        return Plan(formulas.micro(metric.formula, fill), choice, metric.needs_tn, is_proportion)
    if average not in ("binary", "one"):
        raise unknown_average(average)
    choice = (
        choose_positive(source, options.pos_label)
        if average == "binary"
        else choose_one(source, options.label, "label")
    )
    return Plan(formulas.micro(metric.formula, fill), choice, metric.needs_tn, metric.is_proportion)


def check_average(average: Any) -> Any:
    if average is not None and (not isinstance(average, str) or average not in AVERAGES):
        raise unknown_average(average)
    return average


def unknown_average(average: Any) -> InputError:
    return InputError(f"average is {quote(average)}. Pass {', '.join(map(repr, AVERAGES))}, or None for an array.")


def _average_of(name: Name, options: Options) -> str:
    """The average in a name, or "one" if it has none and a label is given."""
    if (name.average is None) == (options.label is None):
        raise InputError(
            f"{name.base} needs either an average, as in 'macro_{name.base}' or 'binary_{name.base}', "
            "or label= for one class."
        )
    return name.average or "one"


def _fill(options: Options) -> float:
    fill = options.zero_division
    if fill == 0 or fill == 1 or fill != fill:
        return float(fill)
    raise InputError(f"zero_division is {quote(fill)}. Pass 0, 1 or NaN.")


def _require_single_label(source: Source, base: str) -> None:
    if source.is_separate:
        raise InputError(
            f"{base} needs rows, and these classes were measured separately. "
            "If you have a confusion matrix, use Accumulator.from_confusion."
        )
    if not source.is_single_label:
        raise InputError(
            f"{base} needs one label a row. For multilabel data, use accuracy, hamming_loss or an F-score."
        )


def _samples_average(source: Source, metric: PerClass, options: Options) -> float:
    if source.is_single_label or source.is_separate:
        raise InputError('average="samples" needs an accumulator with multilabel=True. Use "macro" or "micro".')
    if metric.needs_tn or options.labels is not None or options.exclude is not None:
        raise InputError(
            'average="samples" is kept for precision, recall, F-scores and Jaccard over all labels. '
            'With labels, exclude or true negatives, use "macro" or "micro".'
        )
    coords, amounts = source.cells("samples")
    tp, fp, fn = coords.astype(np.float64)
    weights: Array = amounts.astype(np.float64)
    return formulas.mean(metric.formula, _fill(options), lambda _: weights)(Counts(tp, fp, fn, tp))
