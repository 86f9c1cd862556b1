"""The table of a paper: several models, each with one run or more, on the same metrics."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal

from classtally._analysis.runs import Models, Run, all_of, mismatch_warnings, read_runs, unit_of
from classtally._metrics import formulas
from classtally._metrics.choice import POSITIVE
from classtally._metrics.names import EVERY_CLASS, Request, direction, read_name
from classtally._metrics.registry import parse
from classtally._reports.standings import (
    FORMATS,
    Cell,
    Column,
    Standings,
    as_dict,
    mean_and_std,
    render_notebook,
)
from classtally._reports.wording import plural
from classtally._state.settings import check_flag
from classtally._support.errors import ClasstallyWarning, InputError, quote, quote_some, warn
from classtally._support.extras import require
from classtally._support.public import public

_MAX_DIGITS = 15


@public
class Leaderboard:
    """Get one from `classtally.leaderboard`. It prints as a table, and never changes."""

    def __init__(self, standings: Standings) -> None:
        self._standings = standings

    def report(
        self, format: Literal["text", "markdown", "latex", "html", "csv", "json"] = "text", *, title: str | None = None
    ) -> str:
        """The table in a format. LaTeX needs the booktabs package, and takes `title` as its caption."""
        if not isinstance(format, str) or format not in FORMATS:
            raise InputError(f"format is {quote(format)}. Pass one of {quote_some(FORMATS)}.")
        if title is not None and not isinstance(title, str):
            raise InputError(f"title is {quote(title)}. Pass a string.")
        if title and not FORMATS[format].has_title:
            warn(ClasstallyWarning("unused", f"title is not used: {format.upper()} has none."))
        return FORMATS[format].render(self._standings, title)

    def to_dict(self) -> dict[str, Any]:
        """Every figure at full precision, each run's too, as JSON values. NaN is None."""
        return as_dict(self._standings)

    def to_pandas(self, *, runs: bool = False) -> Any:
        """A DataFrame with a row for each model, and under each metric the columns `mean`, `std` and `best`.

        With `runs`, it has a row for each model and run, and a column for each metric.
        """
        pandas = require("pandas", "pandas")
        standings = self._standings
        if check_flag(runs, "runs"):
            models = zip(standings.models, standings.sizes, strict=True)
            keys = [(model, run) for model, sizes in models for run in range(len(sizes))]
            values = {column.metric: [value for own in column.values for value in own] for column in standings.columns}
            return pandas.DataFrame(values, pandas.MultiIndex.from_tuples(keys, names=["model", "run"]))
        index = pandas.Index(standings.models, name="model")
        parts = {column.metric: pandas.DataFrame(column.cells(), index, Cell._fields) for column in standings.columns}
        return pandas.concat(parts, axis=1)

    def _repr_html_(self) -> str:
        return render_notebook(self._standings)

    def __str__(self) -> str:
        return self.report()

    def __repr__(self) -> str:
        models = plural(len(self._standings.models), "model")
        return f"<Leaderboard: {models}, {plural(len(self._standings.columns), 'metric')}>"

    def __getstate__(self) -> dict[str, Any]:
        return self._standings._asdict() | {"columns": [column._asdict() for column in self._standings.columns]}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._standings = Standings(**state)._replace(columns=[Column(**column) for column in state["columns"]])


@public
def leaderboard(
    models: Models,
    metrics: str | Iterable[str] | Mapping[str, str] = ("accuracy", "macro_f1"),
    *,
    digits: int | None = None,
    percent: bool = False,
    labels: Any = None,
    exclude: Any = None,
    pos_label: Any = POSITIVE,
    zero_division: float = 0.0,
    min_support: float = 0,
) -> Leaderboard:
    """Each model's mean ± standard deviation over its runs, with the best of each metric marked.

    It warns when the models' rows differ, or the classes that an average covers. The keywords from `labels` on are
    those of `Result.metrics`.

    Parameters
    ----------
    models
        From each name to a run, or to a list or dict of them, such as seeds or folds. A run is a `Result`, an
        `Accumulator`, or the path of a saved one.
    metrics
        Names that `Result.metrics` takes, or a dict from each to its heading.
    digits
        The decimals to print: 4, or 2 for percentages. Means that print like the best are all marked.
    percent
        Print metrics whose highest value is 1 as percentages.

    Examples
    --------
    >>> import classtally as ct
    >>> def run(right):
    ...     return ct.score([1, 1], [1, 0], counts=[right, 100 - right])
    >>> models = {"bert": [run(90), run(92), run(94)], "cnn": [run(84), run(85), run(86)]}
    >>> print(ct.leaderboard(models, "accuracy", percent=True, digits=1))
    model  accuracy (%)
    bert    *92.0 ± 2.0
    cnn      85.0 ± 1.0
    <BLANKLINE>
    Mean ± standard deviation over 3 runs of 100 rows each.
    * marks the best.
    """
    headings = _headings(metrics)
    _check_digits(digits)
    percent = check_flag(percent, "percent")
    options = {
        "labels": labels,
        "exclude": exclude,
        "pos_label": pos_label,
        "zero_division": zero_division,
        "min_support": min_support,
    }
    runs = read_runs(models, list(headings), options)
    every = all_of(runs)
    columns = [
        _column(request, heading, runs, digits, percent) for request, heading in _expanded(headings, every).items()
    ]
    if not columns:
        raise InputError("No run has a class for [*] to stand for. Count some rows first, or exclude fewer classes.")
    warnings = [*mismatch_warnings(runs), *_undefined_warnings(columns, every)]
    for warning in warnings:
        warn(warning)
    if percent and all(column.scale == 1 for column in columns):
        warn(ClasstallyWarning("unused", "percent is not used. It is for metrics whose highest value is 1."))
    sizes = [[run.rows.n for run in own] for own in runs.values()]
    return Leaderboard(Standings(list(runs), sizes, unit_of(every[0]), columns, list(map(str, warnings))))


def _headings(metrics: Any) -> dict[Request, str | None]:
    if isinstance(metrics, Mapping):
        headings: dict[Request, str | None] = {read_name(name): str(heading) for name, heading in metrics.items()}
    else:
        is_many = isinstance(metrics, Iterable) and not isinstance(metrics, str)
        headings = dict.fromkeys(map(read_name, metrics if is_many else [metrics]))
    if not headings:
        raise InputError("metrics is empty. Name at least one, such as 'macro_f1'.")
    return headings


def _check_digits(digits: Any) -> None:
    if digits is not None and (isinstance(digits, bool) or digits not in range(_MAX_DIGITS + 1)):
        raise InputError(f"digits is {quote(digits)}. Pass a whole number from 0 to {_MAX_DIGITS}.")


def _expanded(headings: Mapping[Request, str | None], runs: Sequence[Run]) -> dict[Request, str]:
    """Each column's heading. `[*]` stands for the classes of any run."""
    columns: dict[Request, str] = {}
    for request, heading in headings.items():
        if request.label != EVERY_CLASS:
            columns[request] = str(request) if heading is None else heading
            continue
        for label in dict.fromkeys(label for run in runs for label in run.classes):
            own = request._replace(label=label)
            columns.setdefault(own, str(own) if heading is None else f"{heading} {label}".lstrip())
    return columns


def _column(
    request: Request, heading: str, runs: Mapping[str, Sequence[Run]], digits: int | None, percent: bool
) -> Column:
    metric = parse(request.name).metric
    values = [[float(run.values.get(str(request), math.nan)) for run in own] for own in runs.values()]
    is_percentage = percent and metric.highest == 1
    if digits is None:
        digits = 2 if is_percentage else 4
    if metric.formula is formulas.class_size and not any(each % 1 > 0 for own in values for each in mean_and_std(own)):
        digits = 0
    return Column(str(request), heading, direction(request), 100 if is_percentage else 1, int(digits), values)


def _undefined_warnings(columns: Sequence[Column], runs: Sequence[Run]) -> Iterator[ClasstallyWarning]:
    """Where some runs have a value, the reader can't see from the table why there is no mean."""
    gaps = []
    for column in columns:
        values = [value for own in column.values for value in own]
        lacking = [run for run, value in zip(runs, values, strict=True) if math.isnan(value)]
        if 0 < len(lacking) < len(runs):
            gaps.append((column.metric, lacking[0]))
    if gaps:
        metric, run = gaps[0]
        reason = "has no value for" if metric in run.values else "lacks the class of"
        others = f" So it is for {plural(len(gaps) - 1, 'more metric')}." if len(gaps) > 1 else ""
        yield ClasstallyWarning(
            "undefined", f"{run.name} {reason} {quote(metric)}, so its model has no mean and can't be the best.{others}"
        )
