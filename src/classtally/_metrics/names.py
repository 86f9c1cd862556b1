"""The one grammar of names, `NAME[label].statistic`, for results, adapters and gates."""

import functools
import math
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from classtally._metrics import intervals
from classtally._metrics.choice import Options, choose, label_for
from classtally._metrics.evaluate import evaluate, every_class
from classtally._metrics.formulas import class_size
from classtally._metrics.kinds import Overall, PerClass
from classtally._metrics.registry import parse
from classtally._metrics.slicing import Slicing
from classtally._metrics.stacks import Stack
from classtally._metrics.tables import ResultTables
from classtally._support.errors import InputError, quote
from classtally._support.terms import or_flag

EVERY_CLASS = "*"
_OVER_SLICES: dict[str, Callable[[Any], Any]] = {"group_mean": np.mean, "group_min": np.min, "group_max": np.max}
_STATISTICS = ("low", "high", *_OVER_SLICES)
_NAME = re.compile(r"(?P<name>\w+(?:\.\d+)?)(?:\[(?P<label>.*)\])?(?:\.(?P<statistic>[A-Za-z_]+))?", re.DOTALL)


class Request(NamedTuple):
    name: str
    label: str | None = None  # as it is written
    statistic: str | None = None

    def __str__(self) -> str:
        label = "" if self.label is None else f"[{self.label}]"
        statistic = f".{self.statistic}" if self.statistic else ""
        return f"{self.name}{label}{statistic}"


def read_name(text: Any, more_statistics: tuple[str, ...] = ()) -> Request:
    if not isinstance(text, str):
        raise InputError(f"A metric's name is {quote(text)}. Pass a string, such as 'macro_f1'.")
    return _read(text, more_statistics)


@functools.lru_cache(maxsize=1024)
def _read(text: str, more_statistics: tuple[str, ...]) -> Request:
    match = _NAME.fullmatch(text)
    request = Request(**match.groupdict()) if match else Request(text)
    parse(request.name)  # refuses an unknown metric
    if request.statistic not in (None, *_STATISTICS, *more_statistics):
        raise InputError(f"{quote(text)} ends in no statistic. Those are .{', .'.join(_STATISTICS + more_statistics)}.")
    return request


def options_used(request: Request, task: str, has_label: bool) -> set[str]:
    """The fields of `Options` that can change its value."""
    name = parse(request.name).for_task(task)
    is_mean = name.takes_average or (isinstance(name.metric, Overall) and name.metric.is_class_mean)
    is_one_class = has_label or request.label not in (None, EVERY_CLASS)
    used = {"label"}
    if isinstance(name.metric, PerClass) and name.metric.formula is not class_size:  # a count is never 0/0
        used.add("zero_division")
    if name.average == "binary":
        used.add("pos_label")
    elif is_mean and not is_one_class:
        used |= {"labels", "exclude"}
    return used


def expanded(tables: ResultTables, request: Request, options: Options) -> Iterator[tuple[Request, Options]]:
    """The request with its label among the options; for `[*]`, one for each class."""
    if request.label is None:
        yield request, options
        return
    if options.label is not None:
        raise InputError(f"{request} names its class already. Leave out label=.")
    if request.label != EVERY_CLASS:
        yield request, options._replace(label=label_for(tables, request.label))
        return
    for label, shown in classes_of(tables, options):
        yield request._replace(label=shown), options._replace(label=label)


def one_metric(tables: ResultTables, text: Any, options: Options, wanted: str) -> tuple[Request, Options]:
    """A name that stands for one metric, with its label among the options."""
    request = read_name(text)
    if request.statistic or request.label == EVERY_CLASS:
        raise InputError(f"{text} has no {wanted}. Name one metric, such as macro_f1 or f1[cat].")
    return next(expanded(tables, request, options))


def classes_of(tables: ResultTables, options: Options) -> list[tuple[Any, str]]:
    """Each class that `labels` and `exclude` leave, and how a name spells it."""
    places = choose(tables, options).places
    names = tables.settings.names or {}
    labels = tables.labels if places is None else [tables.labels[place] for place in places.tolist() if place >= 0]
    is_clear = len(set(names.values())) == len(names)
    return [(label, names[label] if names and is_clear else str(label)) for label in labels]


def value_of(tables: ResultTables, request: Request, options: Options) -> float:
    """For a request that `expanded` gave."""
    if request.statistic is None:
        return float(evaluate(tables, request.name, options))
    if request.statistic in ("low", "high"):
        return float(getattr(intervals.interval(tables, request.name, 0.95, options), request.statistic))
    return _over_slices(tables, request, _OVER_SLICES[request.statistic], options)


def _over_slices(tables: ResultTables, request: Request, statistic: Callable[[Any], Any], options: Options) -> float:
    slicing = Slicing(tables)
    if not slicing:
        if not math.isnan(evaluate(tables, request.name, options)) or tables.n:
            raise InputError(
                f"{request} needs slices, and there are none. Pass groups={or_flag('--by')} when counting."
            )
        return math.nan
    values = slicing.each(lambda stack: defined_values(stack, request.name, options))
    values = values[~np.isnan(values)]
    return float(statistic(values)) if len(values) else math.nan


def defined_values(stack: Stack, name: str, options: Options) -> Any:
    """NaN where the metric is 0/0, unless `zero_division` is 1. Its default, 0, would punish an empty slice."""
    if options.zero_division == 1:
        return evaluate(stack, name, options)
    is_undefined = np.isnan(evaluate(stack, name, options._replace(zero_division=math.nan)))
    return np.where(is_undefined, np.nan, evaluate(stack, name, options))


def values_of(tables: ResultTables, request: Request, options: Options) -> dict[str, float]:
    name = parse(request.name)
    if request.label == EVERY_CLASS and not request.statistic and name.takes_average and name.average is None:
        classes = classes_of(tables, options)
        values = every_class(
            tables, name.metric, options._replace(labels=[label for label, _ in classes], exclude=None)
        )
        return {f"{request.name}[{shown}]": value for (_, shown), value in zip(classes, values.tolist(), strict=True)}
    return {str(each): value_of(tables, each, own) for each, own in expanded(tables, request, options)}
