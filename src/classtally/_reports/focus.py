"""What leads a report: the metrics that were asked for, or else those of the positive one of two classes."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from classtally._metrics import cases
from classtally._metrics.choice import Options, label_for, positive_label
from classtally._metrics.evaluate import evaluate, is_available
from classtally._metrics.kinds import Area, PerClass
from classtally._metrics.names import EVERY_CLASS, Request, classes_of, read_name
from classtally._metrics.registry import names_of, parse
from classtally._metrics.slicing import Slicing
from classtally._metrics.tables import ResultTables
from classtally._state.sparse import Array
from classtally._support.errors import InputError, quote
from classtally._support.labels import GroupKey, Label
from classtally._support.terms import for_caller

_OF_THE_POSITIVE = ("f1", "precision", "recall", "fpr", "average_precision", "roc_auc")


class Asked(NamedTuple):
    """What a user wants of a report, beside the classes to exclude."""

    metrics: Sequence[str] = ()
    min_rows: int = 0  # smaller slices are neither shown nor gated
    read_label: Callable[[str], Label] = str  # what text means as a label, if a log's rules apply


class Spread(NamedTuple):
    """A statistic over slices, and the slices at its two ends, each with its value. Without slices, it has none."""

    value: float
    ends: Sequence[tuple[GroupKey, float]]  # the lowest, and the highest


class Measure(NamedTuple):
    """One number of a result, with its class among the options."""

    request: Request  # as reports spell it
    name: str  # as `evaluate` takes it
    options: Options
    min_rows: int = 0

    @property
    def key(self) -> str:
        return str(self.request)

    @property
    def in_a_slice(self) -> "Measure":
        return self._replace(request=self.request._replace(statistic=None))

    def value(self, tables: ResultTables) -> Any:
        if self.request.statistic:
            return self.spread(tables).value
        return evaluate(tables, self.name, self.options)

    def spread(self, tables: ResultTables) -> Spread:
        slicing = Slicing(tables)
        values = cases.slice_values(tables, self.name, self.options)
        taking_part = np.flatnonzero(~np.isnan(values) & (slicing.each(lambda stack: stack.n) >= self.min_rows))
        if not len(taking_part):
            return Spread(math.nan, ())
        values = values[taking_part]
        ends = [(slicing.keys[taking_part[end]], values.item(end)) for end in (values.argmin(), values.argmax())]
        return Spread(float(cases.STATISTICS[str(self.request.statistic)](values)), ends)

    def lacks_class(self, tables: ResultTables) -> Array:
        """Where its class has no rows, so that it is 0/0 whatever the model does."""
        name = parse(self.name)
        if not name.takes_average:
            return np.zeros(np.shape(tables.n), bool)
        is_undefined = np.isnan(evaluate(tables, self.name, self.options._replace(zero_division=math.nan)))
        if isinstance(name.metric, Area) or name.metric.needs_tn:
            return np.asarray(is_undefined)
        support = {None: "support", "binary": "binary_support"}.get(name.average, "micro_support")
        return np.asarray(is_undefined & ~np.greater(evaluate(tables, support, self.options), 0))

    @property
    def is_of_one_class(self) -> bool:
        return self.options.label is not None or parse(self.name).average == "binary"

    def judged_value(self, tables: ResultTables) -> Any:
        """NaN in place of the 0 that stands for a class without rows."""
        value = self.value(tables)
        if self.request.statistic or not self.is_of_one_class:
            return value
        return np.where(self.lacks_class(tables), np.nan, value)


class Focus:
    """Of one result, or of several that a report sets side by side."""

    def __init__(self, sides: Sequence[ResultTables], exclude: Sequence[Label], asked: Asked) -> None:
        self._sides = sides
        self.asked = asked
        positives = {positive_label(side) for side in sides}
        self.positive = positives.pop() if len(positives) == 1 else None
        self.options = Options(exclude=list(exclude) or None, pos_label=1 if self.positive is None else self.positive)
        self.of_the_positive = self._binary(_OF_THE_POSITIVE)
        self.chosen = self.measures(asked.metrics) or self.of_the_positive  # empty if the usual ones lead
        self.leading = self.chosen or self.measures(usual_names(sides[0].settings.task.name))

    @property
    def first(self) -> Measure:
        """The one that slices are sorted by."""
        return self.leading[0].in_a_slice

    @property
    def tested(self) -> list[Measure]:
        """Those that get an interval, a test or an explanation in each slice."""
        return in_slices(self.leading) if self.asked.metrics else [self.first]

    def binary(self) -> list[Measure]:
        """All that a summary holds of the positive class."""
        return self._binary([*names_of(PerClass), "fpr", *names_of(Area)])

    def values(self, tables: ResultTables) -> dict[str, float]:
        """Of the leading metrics that the tables can give."""
        held = (measure for measure in self.leading if self.asked.metrics or _has(tables, measure.name))
        return {measure.key: measure.value(tables) for measure in held}

    def measures(self, names: Sequence[str]) -> list[Measure]:
        found = (measure for name in names for measure in self.expanded(read_name(name)))
        return list({measure.key: measure for measure in found}.values())

    def expanded(self, request: Request) -> Iterator[Measure]:
        """For `[*]`, one for each class."""
        measure = Measure(request, request.name, self.options, self.asked.min_rows)

        def of_class(label: Label) -> Measure:
            return measure._replace(options=self.options._replace(label=label))

        if request.label == EVERY_CLASS:
            classes = dict(entry for side in self._sides for entry in classes_of(side, self.options))
            own_names = _own_names(self._sides)
            declared = [side for side in self._sides if side.settings.labels is not None]
            for label, shown in classes.items():
                if all(label in side.places for side in declared):  # a side has no value for a class it rules out
                    yield of_class(label)._replace(request=request._replace(label=own_names.get(label, shown)))
        elif request.label is not None:
            yield of_class(find_label(self._sides, request.label, self.asked.read_label))
        elif self.positive is not None and request.name.startswith("binary_"):
            yield of_class(self.positive)._replace(name=request.name.removeprefix("binary_"))
        else:
            yield measure

    def _binary(self, bases: Sequence[str]) -> list[Measure]:
        if self.positive is None:
            return []
        return self.measures([f"binary_{base}" for base in bases if all(_has(side, base) for side in self._sides)])


def in_slices(measures: Sequence[Measure]) -> list[Measure]:
    return list({measure.in_a_slice.key: measure.in_a_slice for measure in measures}.values())


def usual_names(task: str) -> list[str]:
    """What leads if nothing else does."""
    return ["micro_f1", "macro_f1", "accuracy"] if task == "spans" else ["macro_f1", "micro_f1", "accuracy"]


def _has(tables: ResultTables, name: str) -> bool:
    return is_available(tables, parse(name).for_task(tables.settings.task.name))


def _own_names(sides: Sequence[ResultTables]) -> dict[Label, str]:
    """What the logs call the classes that scores know as 0 and 1."""
    return {label: name for side in sides for label, name in side.snapshot.origin.own_names().items()}


def has_label(sides: Sequence[ResultTables], label: Label) -> bool:
    return any(label in side.places for side in sides)


def find_label(sides: Sequence[ResultTables], text: str, read_label: Callable[[str], Label]) -> Label:
    """The class that text means: as `read_label` has it, or else by its exact text or its display name.

    What a log calls a class comes first. Under `--pos-label 0`, the class that is called 0 has the label 1.
    """
    read = read_label(text)
    candidates = [label for label, name in _own_names(sides).items() if name in (text, str(read))]
    candidates += [read, *(label_for(side, spelling) for spelling in (text, str(read)) for side in sides)]
    return next((label for label in candidates if has_label(sides, label)), read)


def read_leading_name(text: Any) -> Request:
    """It needs no result, so that a mistake is refused before any counting."""
    request = read_name(text)
    if request.statistic in ("low", "high"):
        flag = for_caller(python="intervals=True", command="--intervals")
        metric = request._replace(statistic=None)
        raise InputError(f"{quote(text)} is the bound of an interval. Name {quote(str(metric))}, and pass {flag}.")
    require_one_number(request)
    return request


def require_one_number(request: Request) -> None:
    """Refuse a metric of each class that names neither an average nor a class, or both."""
    name = parse(request.name)
    if name.takes_average and (name.average is None) == (request.label is None):
        raise InputError(
            f"{quote(str(request))} needs either an average, as in 'macro_{name.base}' or 'binary_{name.base}', "
            f"or one class, as in '{name.base}[cat]'."
        )
    if request.label is not None and not (name.takes_average or getattr(name.metric, "takes_label", False)):
        raise InputError(f"{name.base} covers all classes, so it takes no label. Use recall, precision or f1.")
