"""What each outcome costs a metric, and that metric's value on some of the rows, given as an amount of each outcome."""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from classtally._analysis.search.outcomes import FALSE_ALARM, MISS, Outcomes
from classtally._metrics import formulas
from classtally._metrics.choice import Options
from classtally._metrics.evaluate import chosen_statistic, evaluate, resolve
from classtally._metrics.formulas import Counts, divide, ratio_value
from classtally._metrics.gradient import gradient
from classtally._metrics.kinds import Overall, PerClass, Share
from classtally._metrics.names import one_metric
from classtally._metrics.registry import Name
from classtally._metrics.tables import ResultTables
from classtally._state.sparse import Array
from classtally._support.errors import InputError, quote, quote_some


class Measure(ABC):
    def __init__(self, name: Name, title: str, outcomes: Outcomes) -> None:
        self.title = title
        self.sign = 1 if name.metric.higher_is_better else -1
        self.outcomes = outcomes
        self.strata = outcomes.truths  # of the outcomes whose rows are comparable

    @abstractmethod
    def value(self, amounts: Array, covered: Array | None = None) -> float:
        """An average is over the classes that `covered` has, or else these rows themselves."""

    @abstractmethod
    def losses(self, amounts: Array) -> Array:
        """How much better the metric would be with one row of each outcome put right."""

    def event_losses(self, amounts: Array) -> Array:
        """Likewise, for each event."""
        return (self.outcomes.fields > 0) * self.losses(amounts)[self.outcomes.owners]

    def costs(self, amounts: Array) -> Array:
        """The losses as shares of the greatest. They are rounded, so that equal ones are, and free ones are."""
        losses = self.losses(amounts).clip(0)
        return np.round(losses / (np.max(losses, initial=0) or 1), 12)

    def expected(self, amounts: Array, *references: Array) -> float:
        """The value of these rows, were each stratum predicted as in the first of the references that has it."""
        wanted = np.bincount(self.strata, amounts)
        expected = np.zeros(len(amounts))
        for reference in references:
            available = np.bincount(self.strata, reference)
            expected += reference * divide(wanted, available, 0.0)[self.strata]
            wanted = np.where(available > 0, 0, wanted)
        return self.value(expected, covered=amounts)


class _OfClasses(Measure):
    """A statistic of the classes' counts. Its gradient says what a miss and a false alarm of each class cost."""

    def __init__(self, name: Name, title: str, outcomes: Outcomes, tables: ResultTables, options: Options) -> None:
        super().__init__(name, title, outcomes)
        chosen = chosen_statistic(tables, name, options)
        self._statistic = chosen.statistic
        self._places = np.arange(len(outcomes.labels) if chosen.covers_ignored else tables.class_count)
        if chosen.choice.places is not None:
            self._places = chosen.choice.places
        is_one_class = options.label is not None or name.average == "binary"
        self._keeps_unseen = is_one_class or (chosen.choice.is_fixed and tables.settings.labels is not None)

    def _covered(self, amounts: Array) -> Array:
        """The places of the classes that the metric would be about, were these rows scored alone."""
        if self._keeps_unseen:
            return self._places
        return self._places[formulas.is_seen(self.outcomes.counts(amounts))[self._places] > 0]

    def _counts(self, amounts: Array, places: Array) -> Counts:
        return Counts(*(field[places] for field in self.outcomes.counts(amounts)))

    def value(self, amounts: Array, covered: Array | None = None) -> float:
        places = self._covered(amounts if covered is None else covered)
        return float(self._statistic(self._counts(amounts, places))) if amounts.any() and len(places) else math.nan

    def event_losses(self, amounts: Array) -> Array:
        places = self._covered(amounts)
        slopes = np.zeros((len(Counts._fields), len(self.outcomes.labels) + 1))
        slopes[:, places] = gradient(self._statistic, self._counts(amounts, places))
        tp, fp, fn, tn = self.sign * np.nan_to_num(slopes)
        by_field = np.zeros((3, len(tp)))
        by_field[FALSE_ALARM] = tn - fp
        by_field[MISS] = tp - fn
        return by_field[self.outcomes.fields, self.outcomes.places]

    def losses(self, amounts: Array) -> Array:
        return np.bincount(self.outcomes.owners, self.event_losses(amounts), len(self.outcomes))


class _OfRows(Measure):
    """A mean over whole rows, or over their tokens."""

    def __init__(self, name: Name, title: str, outcomes: Outcomes) -> None:
        super().__init__(name, title, outcomes)
        if isinstance(name.metric, Share):
            self._sizes = outcomes.sizes
            self._values = outcomes.rights if self.sign > 0 else outcomes.sizes - outcomes.rights
            self._losses = outcomes.sizes - outcomes.rights
            # A longer sentence has more tokens to get wrong.
            self.strata = np.unique([outcomes.truths, outcomes.sizes], axis=1, return_inverse=True)[1].reshape(-1)
        else:
            tp, _, fn, none = found = outcomes.own_counts()
            self._sizes = np.ones(len(outcomes), np.int64)
            self._values = ratio_value(name.metric.formula, found, 0.0)
            best = ratio_value(name.metric.formula, Counts(tp + fn, none, none, none), 0.0)
            self._losses = self.sign * (best - self._values)

    def value(self, amounts: Array, covered: Array | None = None) -> float:
        return float(divide(amounts @ self._values, amounts @ self._sizes, math.nan))

    def losses(self, amounts: Array) -> Array:
        return self._losses


def measure_of(text: Any, options: Options, tables: ResultTables, outcomes: Outcomes) -> Measure:
    """`tables` are of all the rows. Without any, this only checks the metric's name."""
    request, options = one_metric(tables, text, options, "weak slices")
    name = resolve(tables, request.name)
    metric = name.metric
    if not (isinstance(metric, PerClass | Overall | Share) and metric.is_quality) or "ranks" in metric.tables:
        raise InputError(
            f"{text} doesn't follow from the rows' hits and mistakes, which is what the search counts. "
            "Name a metric such as accuracy, macro_f1 or recall[LABEL]."
        )
    evaluate(tables, request.name, options)  # which refuses a name that lacks its average, or has a label too many
    if options.label is not None and tables.n and options.label not in tables.places:
        raise InputError(
            f"{text} names {quote(options.label)}, which no row has. The labels are {quote_some(tables.labels)}."
        )
    title = name.title if request.label is None else f"{name.title} of {request.label}"
    if isinstance(metric, Share) or name.average == "samples":
        return _OfRows(name, title, outcomes)
    return _OfClasses(name, title, outcomes, tables, options)
