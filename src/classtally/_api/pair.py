"""What a comparison and a diff share: two results, and the changes from the first to the second."""

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from classtally._api.reporting import Reportable
from classtally._api.result import Result, wrap
from classtally._metrics import cases
from classtally._metrics.choice import POSITIVE, Options
from classtally._metrics.evaluate import is_available, per_class
from classtally._metrics.intervals import Difference, has_interval
from classtally._metrics.names import options_used, tested_metric
from classtally._metrics.registry import METRICS, parse
from classtally._metrics.tables import ResultTables
from classtally._reports.focus import Focus, Measure
from classtally._reports.means import is_mean, mean_difference
from classtally._reports.scores import number
from classtally._reports.selection import change_metrics
from classtally._reports.summary_types import ClassChange, DifferenceEntry
from classtally._reports.warnings import area_warnings, few_rows_warnings, label_warnings, option_warnings
from classtally._state.settings import whole_number
from classtally._state.sparse import Array
from classtally._support.errors import ClasstallyWarning, warn
from classtally._support.labels import Label
from classtally._support.public import public


@public
class Change(NamedTuple):
    """A class's F1 on each side; `change` is `b - a`."""

    label: Label
    a: float
    b: float
    change: float


class _ClassChanges(NamedTuple):
    """Each class's F1 on both sides. The classes are those of the first side, and then the others of the second."""

    labels: Sequence[Label]
    a: Array
    b: Array
    support: Array  # on the second side

    def worst_first(self) -> Array:
        return np.argsort(np.nan_to_num(self.b - self.a), kind="stable")

    def at(self, places: Array) -> list[Change]:
        rows = zip(places.tolist(), self.a[places].tolist(), self.b[places].tolist(), strict=True)
        return [Change(self.labels[place], a, b, b - a) for place, a, b in rows]


class Pair(Reportable):
    _undefined_f1 = 0.0  # of a class that a side has no rows or predictions of
    _a: ResultTables
    _b: ResultTables

    @property
    def a(self) -> Result:
        """The first result: model A's, or that of before."""
        return wrap(self._a)

    @property
    def b(self) -> Result:
        return wrap(self._b)

    def difference(
        self,
        name: str,
        level: float = 0.95,
        *,
        label: Any = None,
        labels: Any = None,
        exclude: Any = None,
        pos_label: Any = POSITIVE,
        zero_division: float = 0.0,
        min_support: float = 0,
        over: Literal["groups"] | None = None,
    ) -> Difference:
        """The second value of a metric minus the first, with fields `estimate`, `low`, `high` and `p_value`.

        The test is two-sided. The arguments are those of `Result.interval`.
        """
        passed = Options(labels, exclude, pos_label, zero_division, label, min_support, over)
        request, options = tested_metric(self._b, name, passed, "difference")
        if request.statistic:
            found = cases.difference_of_means(self._a, self._b, request.name, level, options)
        else:
            found = self._difference(request.name, level, options)
        used = options_used(request, self._a.settings.task.name, label is not None)

        def argument_warnings(side: ResultTables) -> list[ClasstallyWarning]:
            return [*option_warnings(side, used, passed), *label_warnings(side, options.label)]

        of_b = argument_warnings(self._b)
        warnings = [each for each in argument_warnings(self._a) if each in of_b]  # a label may be on one side only
        for side in (self._a, self._b):
            warnings += area_warnings(side, request.name, options)
            if not request.statistic:
                warnings += few_rows_warnings(side, request.name, options)
        for warning in dict.fromkeys(warnings):
            warn(warning)
        return found

    def gains(self, limit: int = 10) -> list[Change]:
        """The classes whose F1 rose most, with fields `label`, `a`, `b` and `change`."""
        changes = self._changes()
        places = changes.worst_first()[::-1][: whole_number(limit, "limit")]
        return [change for change in changes.at(places) if change.change > 0]

    def losses(self, limit: int = 10) -> list[Change]:
        """The classes whose F1 fell most. See `gains`."""
        changes = self._changes()
        places = changes.worst_first()[: whole_number(limit, "limit")]
        return [change for change in changes.at(places) if change.change < 0]

    def _difference(self, name: str, level: float, options: Options) -> Difference:
        raise NotImplementedError

    def _tested(self, measure: Measure, level: float) -> Difference:
        if is_mean(measure):
            return mean_difference(self._a, self._b, measure, level)
        return self._difference(measure.name, level, measure.options)

    def _has_test(self, name: str, options: Options) -> bool:
        return has_interval(self._a, name, options) and has_interval(self._b, name, options)

    def _changes(self) -> _ClassChanges:
        labels = self._a.labels
        places_of_b = np.arange(len(self._b.labels))
        if self._b.labels != labels:
            places = dict(self._a.places)
            places_of_b = np.array([places.setdefault(label, len(places)) for label in self._b.labels], int)
            labels = tuple(places)
        options = Options(zero_division=self._undefined_f1)
        a = np.full(len(labels), self._undefined_f1)
        a[: len(self._a.labels)] = per_class(self._a, METRICS["f1"], None, options)
        b = np.full(len(labels), self._undefined_f1)
        b[places_of_b] = per_class(self._b, METRICS["f1"], None, options)
        support = np.zeros(len(labels), self._b.classes.dtype)
        support[places_of_b] = self.b.support
        return _ClassChanges(labels, a, b, support)

    def _class_entries(self, most: int | None = None) -> list[ClassChange]:
        """The worst change first. With `most`, only so many from either end."""
        changes = self._changes()
        places = changes.worst_first()
        if most is not None and len(places) > 2 * most:
            places = np.concatenate([places[:most], places[-most:]])
        return [
            {
                "label": change.label,
                "support": support,
                "f1_a": number(change.a),
                "f1_b": number(change.b),
                "change": number(change.change),
            }
            for change, support in zip(changes.at(places), changes.support[places].tolist(), strict=True)
        ]

    def _all_differences(self, focus: Focus) -> dict[str, DifferenceEntry]:
        """The usual ones that both sides have, and then the positive class's and those that were asked for."""
        usual = focus.measures([name for name in change_metrics() if self._is_available(name)])
        measures = {each.key: each for each in [*usual, *focus.of_the_positive, *focus.chosen, *focus.tested]}
        return {key: self._judged_entry(measure) for key, measure in measures.items()}

    def _judged_entry(self, measure: Measure) -> DifferenceEntry:
        """A class that a side has no rows of has neither gained nor lost."""
        if measure.is_of_one_class:
            a, b = (number(float(measure.judged_value(side))) for side in (self._a, self._b))
            if a is None or b is None:
                return {"a": a, "b": b, "estimate": None, "low": None, "high": None, "p_value": None}
        return self._difference_entry(measure)

    def _differences(self, measures: Sequence[Measure]) -> dict[str, DifferenceEntry]:
        distinct = {measure.key: measure for measure in measures}
        return {key: self._difference_entry(measure) for key, measure in distinct.items()}

    def _is_available(self, name: str) -> bool:
        return all(is_available(side, parse(name).for_task(side.settings.task.name)) for side in (self._a, self._b))

    def _difference_entry(self, measure: Measure) -> DifferenceEntry:
        """The interval and the p-value are None where the states can't give them."""
        a = measure.value(self._a)
        b = measure.value(self._b)
        if is_mean(measure) or (not measure.request.statistic and self._has_test(measure.name, measure.options)):
            change = self._tested(measure, 0.95)
        else:
            change = Difference(b - a, math.nan, math.nan, math.nan)
        return {
            "a": number(a),
            "b": number(b),
            "estimate": number(change.estimate),
            "low": number(change.low),
            "high": number(change.high),
            "p_value": number(change.p_value),
        }
