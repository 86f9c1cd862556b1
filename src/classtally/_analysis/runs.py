"""The runs of a leaderboard: reading them, and telling when they can't be compared."""

import itertools
import os
import weakref
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

from classtally._api.accumulator import Accumulator
from classtally._api.comparison import Comparison
from classtally._api.comparison_result import ComparisonResult
from classtally._api.decayed import Decayed
from classtally._api.loading import load
from classtally._api.result import Result, tables_of
from classtally._api.window import Window
from classtally._metrics import cases
from classtally._metrics.choice import Options, averaged
from classtally._metrics.kinds import Overall, PerClass
from classtally._metrics.names import EVERY_CLASS, Request, classes_of
from classtally._metrics.registry import parse
from classtally._metrics.slicing import Slicing
from classtally._reports.wording import amount, plural
from classtally._support.errors import ClasstallyWarning, InputError, quote, quote_some
from classtally._support.files import PathLike

Source = Result | Accumulator | Window | Decayed | PathLike
Models = Mapping[Any, Source | Iterable[Source] | Mapping[Any, Source]]


class Rows(NamedTuple):
    """What counts can tell of which rows a run had. No prediction changes it."""

    n: int
    support: frozenset[tuple[str, float]]  # of each class that has any
    slices: frozenset[Any]  # their keys, if a metric is a statistic over them


class Run(NamedTuple):
    """All that is kept of one, so that saved states need not be in memory together."""

    name: str  # as a message says it
    values: dict[str, float]
    classes: list[str]  # those that `[*]` stands for, as names spell them
    covered: frozenset[str]  # the classes that the means among the metrics are over
    rows: Rows
    task: str
    spans: bool | str
    identity: object  # equal for an accumulator or a file that is given twice


def read_runs(models: Models, requests: Sequence[Request], options: Mapping[str, Any]) -> dict[str, list[Run]]:
    """`options` are keywords of `Result.metrics`."""
    if not isinstance(models, Mapping) or not models:
        raise InputError(
            f"models is {quote(models)}. Pass a dict from each model's name to its result, or to a list of them."
        )
    runs: dict[str, list[Run]] = {}
    for key, given in models.items():
        model = str(key)
        if model in runs:
            raise InputError(f"Two models are named {quote(model)}. Give each a name of its own.")
        runs[model] = [_read(name, source, requests, options) for name, source in _sources(model, given)]
        if not runs[model]:
            raise InputError(f"{quote(model)} has no runs. Pass at least one; if they are files, check their folder.")
    _require_one_task(all_of(runs))
    return runs


def all_of(runs: Mapping[str, Sequence[Run]]) -> list[Run]:
    return [run for own in runs.values() for run in own]


def _sources(model: str, given: Any) -> Iterator[tuple[str, Any]]:
    name = f"models[{quote(model)}]"
    if isinstance(given, str | bytes) or not isinstance(given, Iterable):
        yield name, given
        return
    for key, source in given.items() if isinstance(given, Mapping) else enumerate(given):
        yield f"{name}[{quote(key)}]", source


def _result_of(source: Any) -> Result:
    if isinstance(source, str | os.PathLike):
        source = load(source)
    if isinstance(source, Accumulator | Window | Decayed):
        return source.result()
    if isinstance(source, Comparison | ComparisonResult):
        raise InputError("A comparison holds several models. Pass its result's .a and .b, each under its own name.")
    if not isinstance(source, Result):
        raise InputError(f"{quote(source)} is no run. Pass a Result, an Accumulator, or the path of a saved one.")
    return source


def _read(name: str, source: Any, requests: Sequence[Request], keywords: Mapping[str, Any]) -> Run:
    try:
        result = _result_of(source)
        values = result.metrics(map(str, requests), **keywords)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    tables = tables_of(result)
    options = Options(**keywords)
    spellings = [shown for _, shown in classes_of(tables, Options())]
    support = {shown: _comparable(size) for shown, size in zip(spellings, result.support.tolist(), strict=True) if size}
    has_statistics = any(request.statistic in cases.STATISTICS for request in requests)
    slices = Slicing(tables).keys if has_statistics else ()
    has_every_class = any(request.label == EVERY_CLASS for request in requests)
    return Run(
        name=name,
        values=values,
        classes=[shown for _, shown in classes_of(tables, options)] if has_every_class else [],
        covered=frozenset(spellings[place] for place in _covered(result, requests, options)),
        rows=Rows(result.n, frozenset(support.items()), frozenset(slices)),
        task=tables.settings.task.name,
        spans=tables.settings.spans,
        identity=_identity(source),
    )


def _identity(source: Any) -> object:
    if isinstance(source, Result):  # it never changes, so it can't be mistaken for an earlier run
        return object()
    if isinstance(source, str | os.PathLike):
        return os.path.realpath(source)
    return weakref.ref(source)  # an `id` could pass to the next accumulator that is made


def _comparable(size: float) -> float:
    """A sum of weights depends on their order in its last digits."""
    return size if isinstance(size, int) else float(f"{size:.7g}")


def _covered(result: Result, requests: Sequence[Request], options: Options) -> list[int]:
    """The places of the classes that weigh in a mean however few rows they have, unless `labels` fixes them."""
    tables = tables_of(result)
    names = [parse(request.name).for_task(tables.settings.task.name) for request in requests]
    means = [
        name.metric
        for name in names
        if name.average == "macro" or (isinstance(name.metric, Overall) and name.metric.is_class_mean)
    ]
    if not means or options.labels is not None:
        return []
    places = averaged(tables, options)
    if not any(isinstance(metric, PerClass) for metric in means):  # the others pass over a class without true rows
        places = places[result.support[places] > 0]
    return places.tolist()


def _require_one_task(runs: Sequence[Run]) -> None:
    """`Result.from_counts` stands for any task."""
    counted = [run for run in runs if run.task != "separate"]
    for run in counted[1:]:
        if run.task != counted[0].task:
            raise InputError(
                f"{counted[0].name} is {counted[0].task} and {run.name} is {run.task}, so their metrics mean "
                "different things. Count all runs in the same way."
            )


def mismatch_warnings(runs: Mapping[str, Sequence[Run]]) -> Iterator[ClasstallyWarning]:
    """At most one of each kind."""
    every = all_of(runs)
    found = {
        "other rows": _other_rows(runs),
        "other classes": _other_classes([run for run in every if run.rows.n]),
        "other settings": _other_scheme([run for run in every if run.spans]),
        "repeated run": _repeated(every),
    }
    for kind, text in found.items():
        if text:
            yield ClasstallyWarning(kind, text)


def _shares(runs: Sequence[Run]) -> dict[Rows, Fraction]:
    """How much each set of rows weighs in a model's mean."""
    return {rows: Fraction(count, len(runs)) for rows, count in Counter(run.rows for run in runs).items()}


def _other_rows(runs: Mapping[str, Sequence[Run]]) -> str | None:
    """A model's folds differ from each other as a matter of course. But every model must have the same ones."""
    first, *others = runs
    expected = _shares(runs[first])
    differing = [model for model in others if _shares(runs[model]) != expected]
    if not differing:
        return None
    return (
        f"The rows or classes of {quote_some(differing, 3)} differ from those of {quote(first)}: "
        f"{_example(runs[first], runs[differing[0]])}. Score every model on the same rows, or the same folds."
    )


def _example(first: Sequence[Run], second: Sequence[Run]) -> str:
    def unmatched(runs: Sequence[Run], others: Sequence[Run]) -> list[Run]:
        known = {other.rows for other in others}
        return [run for run in runs if run.rows not in known]

    only_first = unmatched(first, second)
    only_second = unmatched(second, first)
    if not only_first and not only_second:
        return "they have the same folds, but not equally often"
    return _contrast((only_second or second)[0], (only_first or first)[0])


def _contrast(run: Run, other: Run) -> str:
    if run.rows.n != other.rows.n:
        return f"{run.name} has {plural(run.rows.n, unit_of(run))}, and {other.name} has {other.rows.n:,}"
    if run.rows.support != other.rows.support:
        label, _ = min(run.rows.support ^ other.rows.support)
        own, theirs = (amount(dict(each.rows.support).get(label, 0)) for each in (run, other))
        return f"the class {quote(label)} has a support of {own} in {run.name}, and of {theirs} in {other.name}"
    return f"{run.name} has other slices than {other.name}"


def unit_of(run: Run) -> str:
    return "token" if run.spans else "row"


def _other_classes(runs: Sequence[Run]) -> str | None:
    other = next((run for run in runs if run.covered != runs[0].covered), None)
    if other is None:
        return None
    having, lacking = (other, runs[0]) if other.covered - runs[0].covered else (runs[0], other)
    return (
        f"The runs' means are over different classes: {having.name} covers "
        f"{quote_some(sorted(having.covered - lacking.covered), 3)}, and {lacking.name} doesn't. "
        "Pass labels= with the classes that every run has true rows of."
    )


def _other_scheme(runs: Sequence[Run]) -> str | None:
    other = next((run for run in runs if run.spans != runs[0].spans), None)
    if other is None:
        return None
    return (
        f"{runs[0].name} was counted with spans={quote(runs[0].spans)}, and {other.name} with "
        f"spans={quote(other.spans)}. Count all runs in the same way."
    )


def _repeated(runs: Sequence[Run]) -> str | None:
    """As when one accumulator is reset for each seed, and a list holds it three times.

    A generator may yield one accumulator again and again with good reason, and its values then differ.
    """
    for earlier, run in itertools.combinations(runs, 2):
        if earlier.identity == run.identity and earlier.values == run.values:
            return f"{earlier.name} and {run.name} are the same run. Pass each run's own result() or file."
    return None
