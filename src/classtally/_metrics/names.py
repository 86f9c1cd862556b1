"""The one grammar of names, `NAME[label].statistic`, for results, adapters and gates."""

import functools
import hashlib
import re
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from classtally._metrics import cases, intervals
from classtally._metrics.choice import Options, choose, label_for
from classtally._metrics.evaluate import evaluate, every_class
from classtally._metrics.formulas import class_size, selection_rate
from classtally._metrics.kinds import Overall, PerClass
from classtally._metrics.registry import parse
from classtally._metrics.tables import ResultTables
from classtally._support.errors import InputError, quote

Direction = Literal["higher", "lower"] | None

EVERY_CLASS = "*"
_MAX_PLAIN_LABEL = 100  # MLflow takes names of 250 characters
_STATISTICS = ("low", "high", *cases.STATISTICS)
# These say how alike the slices are. Any other statistic is better in its metric's direction.
_EVENNESS: dict[str | None, Direction] = {"group_std": "lower", "group_gap": "lower", "group_ratio": "higher"}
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


def direction(request: Request) -> Direction:
    """Which way it is better. None if neither is."""
    metric = parse(request.name).metric
    if request.statistic in _EVENNESS and metric.formula is not class_size:  # an even treatment of the slices
        return _EVENNESS[request.statistic]
    if not metric.is_quality:
        return None
    return "higher" if metric.higher_is_better else "lower"


def options_used(request: Request, task: str, has_label: bool) -> set[str]:
    """The fields of `Options` that can change its value."""
    name = parse(request.name).for_task(task)
    is_mean = name.takes_average or (isinstance(name.metric, Overall) and name.metric.is_class_mean)
    is_one_class = has_label or request.label not in (None, EVERY_CLASS)
    used = {"label", "over"}
    if request.statistic in cases.STATISTICS:
        used.add("min_support")
    if isinstance(name.metric, PerClass) and name.metric.formula not in (class_size, selection_rate):  # never 0/0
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


def tested_metric(tables: ResultTables, text: Any, options: Options, wanted: str) -> tuple[Request, Options]:
    """`one_metric`, or its mean over the slices, for an interval or a test."""
    if options.over is not None and (not isinstance(options.over, str) or options.over != "groups"):
        raise InputError(f'over is {quote(options.over)}. Pass "groups", or leave it out.')
    request = read_name(text)
    if request.statistic != cases.MEAN:
        return one_metric(tables, text, options, wanted)
    request, options = one_metric(tables, str(request._replace(statistic=None)), options, wanted)
    return request._replace(statistic=cases.MEAN), options._replace(over="groups")


def plain_name(text: str) -> str:
    """`f1/cat` for `f1[cat]`. A label that had to be respelled gains a digest, so that no two get one name."""
    name, label, statistic = read_name(text)
    if label is None:
        return text
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", label)[:_MAX_PLAIN_LABEL]
    if plain != label or not label:
        digest = hashlib.sha256(label.encode(errors="surrogatepass")).hexdigest()[:10]
        plain = f"{plain or '_'}.{digest}"
    return str(Request(f"{name}/{plain}", None, statistic))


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
    return cases.statistic_of(tables, request.name, request.statistic, options)


def values_of(tables: ResultTables, request: Request, options: Options) -> dict[str, float]:
    name = parse(request.name)
    if request.label == EVERY_CLASS and not request.statistic and name.takes_average and name.average is None:
        classes = classes_of(tables, options)
        values = every_class(
            tables, name.metric, options._replace(labels=[label for label, _ in classes], exclude=None)
        )
        return {f"{request.name}[{shown}]": value for (_, shown), value in zip(classes, values.tolist(), strict=True)}
    return {str(each): value_of(tables, each, own) for each, own in expanded(tables, request, options)}
