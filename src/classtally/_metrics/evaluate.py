"""From a metric's name and options to its value: a float, or an array with one for each of a stack of slices."""

import math
from typing import Any, NamedTuple

import numpy as np

from classtally._metrics import curves, formulas
from classtally._metrics.choice import Choice, Options, choose, choose_averaged
from classtally._metrics.formulas import Counts, Statistic, divide, ratio_value
from classtally._metrics.kinds import Area, FScore, Metric, Overall, PerClass, Share, Whole
from classtally._metrics.registry import AVERAGES, Name, parse
from classtally._metrics.tables import ResultTables
from classtally._support.errors import ClasstallyWarning, InputError, quote, warn


class ChosenStatistic(NamedTuple):
    """A count-based metric: a statistic over some of the classes."""

    row: Metric
    statistic: Statistic
    choice: Choice
    is_proportion: bool  # an average of proportions need not be one
    covers_ignored: bool = False  # predictions of the ignored label take part as a class
    drops_unseen: bool = False  # or they would add their true negatives

    def counts(self, tables: ResultTables) -> Counts:
        if self.covers_ignored:
            return tables.counts_with_ignored(self.row.needs_tn)
        counts = self.choice.of(tables.counts(self.row.needs_tn), tables.weight)
        if self.drops_unseen:
            return counts._replace(tn=counts.tn * formulas.is_seen(counts))
        return counts


def resolve(tables: ResultTables, text: str) -> Name:
    """The metric that a name stands for in these tables."""
    name = parse(text).for_task(tables.settings.task.name)
    # Other kinds of metric, and top-k, say for themselves which setting they lack.
    if not isinstance(name.metric, Overall | Share) or "ranks" in name.metric.tables or is_available(tables, name):
        return name
    if tables.is_separate:
        raise InputError(
            f"{name.base} needs rows, and these classes were measured separately. "
            "If you have a confusion matrix, use Accumulator.from_confusion."
        )
    if tables.settings.task.has_sentences:
        raise InputError(f"{name.base} needs true negatives or one label a row. For entities, use an F-score.")
    raise InputError(
        f"{name.base} needs one label a row. For multilabel data, use accuracy, hamming_loss or an F-score."
    )


def is_available(tables: ResultTables, name: Name) -> bool:
    """Whether the tables hold what the metric needs. `name` is already that for their task."""
    metric = name.metric
    if metric.needs_tn and (not tables.has_tn or name.average == "samples"):
        return False
    if name.average == "samples" and "samples" not in tables.settings.tables:
        return False
    if isinstance(metric, Overall) and not tables.has_one_label and parse(name.base).metric is metric:
        return False  # it has no variant for this task
    if "bins" in metric.tables:  # exact scores serve in their place
        return tables.settings.bins is not None
    return all(table in tables.settings.tables for table in metric.tables)


def evaluate(tables: ResultTables, text: str, options: Options) -> Any:
    name = resolve(tables, text)
    metric = name.metric
    if isinstance(metric, PerClass):
        value = per_class(tables, metric, _average_of(name, options), options)
    elif isinstance(metric, Area):
        value = curves.averaged(tables, metric.formula, _average_of(name, options), options)
    elif options.label is not None and not (isinstance(metric, Whole) and metric.takes_label):
        raise InputError(f"{name.base} covers all classes, so it takes no label. Use recall, precision or f1.")
    elif isinstance(metric, Whole):
        value = metric.formula(tables, options.label)
    elif isinstance(metric, Share):
        value = divide(*metric.formula(tables), math.nan)
    else:
        chosen = chosen_statistic(tables, name, options)
        value = tables.or_nan(chosen.statistic(chosen.counts(tables)))
    return value if tables.is_stack else float(value)


def per_class(tables: ResultTables, metric: Metric, average: str | None, options: Options) -> Any:
    """A per-class metric: averaged, or with a last axis of classes if `average` is None."""
    fill = _fill(options)
    if average == "samples":
        return _samples_average(tables, metric, options)
    if average is None:
        counts = choose(tables, options).of(tables.counts(metric.needs_tn), tables.weight)
        return ratio_value(metric.formula, counts, fill if np.all(tables.n) else math.nan)
    chosen = _averaged(tables, metric, average, options)
    counts = chosen.counts(tables)
    value = chosen.statistic(counts)
    if not counts.tp.shape[-1]:  # no class is left
        value = value + math.nan
    if average == "weighted" and np.isnan(value).any():  # no class has support; scikit-learn then weighs them alike
        value = np.where(np.isnan(value), per_class(tables, metric, "macro", options), value)
    return tables.or_nan(value)


def every_class(tables: ResultTables, metric: Metric, options: Options) -> Any:
    if isinstance(metric, Area):
        return curves.averaged(tables, metric.formula, None, options)
    return per_class(tables, metric, None, options)


def chosen_statistic(tables: ResultTables, name: Name, options: Options) -> ChosenStatistic:
    metric = name.metric
    if not isinstance(metric, Overall):
        return _averaged(tables, metric, _average_of(name, options), options)
    choice = choose(tables, options) if metric.is_class_mean else Choice(None, True)
    return ChosenStatistic(
        metric, metric.formula, choice, metric.is_proportion, covers_ignored=not metric.is_class_mean
    )


def best_threshold(tables: ResultTables, text: str, label: Any) -> float:
    """The edge at which a metric of one class against the rest is best. Of tied edges, the middle one."""
    curves.require_bins(tables)
    name = parse(text)
    if not tables.n:
        return math.nan
    bins = curves.bins_of_class(tables, label)
    counts = Counts(*(field.astype(np.float64) for field in curves.counts_at_edges(bins.histogram)))
    if isinstance(name.metric, PerClass) and name.average in (None, "binary"):
        values = ratio_value(name.metric.formula, counts, 0.0)
    elif isinstance(name.metric, Overall):
        values = name.metric.formula(_with_rest(counts))
    else:
        raise InputError(
            f"A threshold can't be tuned for {quote(text)}. Pass accuracy, balanced_accuracy, mcc, "
            "or a metric of one class, such as f1 or f2."
        )
    values = np.nan_to_num(values if name.metric.higher_is_better else -values, nan=-np.inf)
    thresholds = np.union1d(0.0, bins.edges)  # exact scores may lack the one at which every row is positive
    if bins.log_odds is None:
        reached = values[np.searchsorted(bins.edges, thresholds, side="right")]
    else:
        with np.errstate(divide="ignore"):
            cuts = np.log(thresholds / (1 - thresholds))
        reached = values[np.searchsorted(bins.log_odds, cuts, side="right")]
        if reached.max() < values[1:].max():
            warn(_unreachable_cut(text, bins.log_odds[values[1:].argmax()]))
    best = np.flatnonzero(reached == reached.max())
    return float(thresholds[best[len(best) // 2]])


def _unreachable_cut(text: str, logit: float) -> ClasstallyWarning:
    return ClasstallyWarning(
        "threshold",
        f"{text} is best for the logits above {logit:.17g}, which no probability can tell from the others. "
        "This is the best threshold that can be set. For that cut, subtract it from the logits and keep 0.5.",
    )


def _with_rest(counts: Counts) -> Counts:
    """One class's counts and those of all the rest, as two classes."""
    rest = Counts(tp=counts.tn, fp=counts.fn, fn=counts.fp, tn=counts.tp)
    return Counts(*(np.stack(pair, -1) for pair in zip(counts, rest, strict=True)))


def _averaged(tables: ResultTables, metric: Metric, average: str, options: Options) -> ChosenStatistic:
    fill = _fill(options)
    choice = choose_averaged(tables, average, options)
    if average == "weighted":
        return ChosenStatistic(metric, formulas.mean(metric.formula, fill, formulas.support), choice, False)
    if average == "macro":
        weight = formulas.every_class if choice.is_fixed else formulas.is_seen
        return ChosenStatistic(metric, formulas.mean(metric.formula, fill, weight), choice, False)
    is_proportion = metric.is_proportion
    if average == "micro":
        # A row is in the pooled precision or recall once, but in the others through several classes.
        is_proportion = metric.formula in (formulas.precision, formulas.recall)
    drops_unseen = metric.needs_tn and not choice.is_fixed
    return ChosenStatistic(metric, _pooled(metric, fill), choice, is_proportion, drops_unseen=drops_unseen)


def _pooled(metric: Metric, fill: float) -> Statistic:
    """The formula on the pooled counts. The two short cuts give the same, and round as released results do."""
    if metric.formula is formulas.class_size:
        return formulas.total_support
    if metric.is_proportion or isinstance(metric, FScore):
        return formulas.ratio_of_sums(metric.formula, fill)
    return formulas.micro(metric.formula, fill)


def check_average(average: Any) -> Any:
    if average is not None and (not isinstance(average, str) or average not in AVERAGES):
        raise InputError(f"average is {quote(average)}. Pass {', '.join(map(repr, AVERAGES))}, or None for an array.")
    return average


def _average_of(name: Name, options: Options) -> str:
    """The average in a name, or "one" if it has none and a label is given."""
    if (name.average is None) == (options.label is None):
        raise InputError(
            f"{name.base} needs either an average, as in 'macro_{name.base}' or 'binary_{name.base}', "
            f"or one class, as in '{name.base}[cat]' or with label=."
        )
    return name.average or "one"


def _fill(options: Options) -> float:
    fill = options.zero_division
    if fill == 0 or fill == 1 or fill != fill:
        return float(fill)
    raise InputError(f"zero_division is {quote(fill)}. Pass 0, 1 or NaN.")


def _samples_average(tables: ResultTables, metric: Metric, options: Options) -> Any:
    if "samples" not in tables.settings.tables:
        raise InputError('average="samples" needs an accumulator with multilabel=True. Use "macro" or "micro".')
    if metric.needs_tn or options.labels is not None or options.exclude is not None:
        raise InputError(
            'average="samples" is kept for precision, recall, F-scores and Jaccard over all labels. '
            'With labels, exclude or true negatives, use "macro" or "micro".'
        )

    def values(*cell: Any) -> Any:
        tp, fp, fn = (field.astype(np.float64) for field in cell)
        return ratio_value(metric.formula, Counts(tp, fp, fn, tn=tp), _fill(options))  # tn is never read

    total = tables.sum_cells("samples", lambda *cell: np.nan_to_num(values(*cell)))
    defined = tables.sum_cells("samples", lambda *cell: ~np.isnan(values(*cell)))
    return tables.or_nan(divide(total, defined, math.nan))
