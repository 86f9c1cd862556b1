"""`find_slices`, and the steps that it shares with the command: list the columns, read, bin, search and describe."""

import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from typing import Any

from classtally._analysis.findings import Findings, findings_of
from classtally._analysis.search.evidence import Weakness, Worsening
from classtally._analysis.search.measures import measure_of
from classtally._analysis.search.outcomes import Outcomes
from classtally._analysis.search.searching import Search
from classtally._analysis.search.spool import Spool
from classtally._logs.find.choosing import choose_columns
from classtally._logs.find.describing import Described, search_warnings
from classtally._logs.find.gathering import Gathered, raw
from classtally._logs.find.listing import Log, rereadable
from classtally._logs.find.request import MIN_ROWS, Request, as_read
from classtally._logs.options import LogOptions, listed
from classtally._logs.options.settings import declared_width, with_score_width
from classtally._logs.pipeline.progress import progress_bar
from classtally._logs.readers.reading import Tap
from classtally._logs.score import find_sides, respeller, score_sides, table_options
from classtally._logs.sources.find import LogFile
from classtally._logs.sources.memory import is_table
from classtally._metrics.tables import ResultTables
from classtally._state.axis import as_list
from classtally._state.snapshot import snapshot_of
from classtally._state.state import State
from classtally._support.errors import ClasstallyError, ClasstallyWarning, InputError, warn
from classtally._support.keywords import Keyword
from classtally._support.public import public

_KEYWORDS = {
    "--baseline": Keyword("baseline"),
    "--metric": Keyword("metric"),
    "--exclude": Keyword("exclude"),
    "--show": Keyword("show"),
    **{f"--{name.replace('_', '-')}": Keyword(name, takes_integers=True) for name in ("top", "min_rows", "examples")},
}


@public
def find_slices(
    data: Any = (),
    by: str | Sequence[str] = (),
    *,
    metric: str = "accuracy",
    baseline: Any = None,
    top: int = 10,
    examples: int = 0,
    show: str | Sequence[str] = (),
    min_rows: int = MIN_ROWS,
    exclude: Any = None,
    true_table: Any = None,
    **options: Any,
) -> Findings:
    """Search the columns of a log, and their combinations, for slices in which the model is weak beyond chance.

    Parameters
    ----------
    data
        Files, as for `score_files`, or a table, as for `score_table`. It needs the extra `logs`.
    by
        The columns to search. The default is all but the labels, scores, keys, ids and free text.
    metric
        Any metric of the counts, such as "macro_f1" or "recall[fraud]".
    baseline
        Earlier files, or an earlier table. The findings are then what got worse since.
    top
        The most findings.
    examples, show
        How many wrong rows to read for each finding, and which of their columns.
    min_rows
        Of a finding.
    exclude
        Classes to leave out of the metric's average.
    true_table, **options
        As for `score_table` and `score_files`.

    Examples
    --------
    >>> import classtally as ct, pyarrow as pa
    >>> table = pa.table({"label": [1] * 400, "pred": [1] * 300 + [0] * 100, "length": [n / 4 for n in range(400)]})
    >>> ct.find_slices(table)[0].description
    'length is 75 or more'
    """
    request = Request(metric, listed(exclude), top, min_rows, examples, listed(show))
    keywords = options | {"by": listed(by)}
    current = _options_for(data, true_table, keywords)
    earlier = None if baseline is None else _options_for(baseline, true_table, keywords, "baseline")
    files: list[LogFile] = []
    try:
        findings, warnings = search_logs(
            current, earlier, request, files.extend, lambda text: respeller(current, files, _KEYWORDS).text(text)
        )
    except ClasstallyError as error:
        respeller(current, files, _KEYWORDS).error(error)
        raise
    for warning in warnings:
        warn(warning)
    return findings


vars(find_slices)["__signature__"] = inspect.signature(find_slices).replace(
    parameters=[
        *list(inspect.signature(find_slices).parameters.values())[:-1],
        *(each for each in inspect.signature(LogOptions).parameters.values() if each.name not in ("paths", "by")),
    ]
)


def _options_for(data: Any, true_table: Any, keywords: Mapping[str, Any], name: str = "data") -> LogOptions:
    if is_table(data) or true_table is not None:
        options = table_options(data, true_table, keywords)
        table: Any = options.paths or options.pred_file
        table.name = name
        return options
    paths = listed(data)
    if not all(isinstance(path, str | os.PathLike) for path in paths) or isinstance(data, Mapping):
        raise InputError(
            f"{name} is of type {type(data).__name__}. Pass files, or a table of pandas, Polars, Arrow or DuckDB."
        )
    options = LogOptions((), **keywords)
    return with_baseline(options, paths) if name == "baseline" else replace(options, paths=paths)


def with_baseline(options: LogOptions, paths: Sequence[Any]) -> LogOptions:
    """The same options for other predictions."""
    if options.true_file is not None and not options.on:
        return replace(options, paths=(), pred_file=paths)
    return replace(options, paths=paths, pred_file=None)


def search_logs(
    options: LogOptions,
    baseline: LogOptions | None,
    request: Request,
    on_found: Callable[[list[LogFile]], None],
    respelled: Callable[[str], str] = str,
    warnings: Sequence[ClasstallyWarning] = (),
) -> tuple[Findings, list[ClasstallyWarning]]:
    """`on_found` sees each log's files before any is read. The `warnings` so far, and the new ones, are `respelled`."""
    heard = list(warnings)
    with ExitStack() as stack:
        logs = [_find_log(each, request, on_found, heard) for each in (options, baseline) if each is not None]
        if request.examples or baseline is not None or options.logits or not listed(options.by):
            logs = rereadable(logs, stack)
        if options.logits and not declared_width(logs[0].options):
            logs = _at_full_width(logs)
        choice = choose_columns(options, logs, request.show)

        codes = stack.enter_context(closing(Spool()))
        fields = Weakness.FIELDS if baseline is None else Worsening.FIELDS
        gathered = Gathered(choice.columns, codes, fields, logs[0].options.settings.max_bytes)
        states = [_read(log, gathered, log is logs[0], heard) for log in logs]
        tables = ResultTables(snapshot_of(states[0]))
        together = _together(states)
        metric_options = request.metric_options(together, options)
        outcomes = Outcomes(list(gathered.outcomes), as_list(together.snapshot.labels))
        measure = measure_of(request.metric, metric_options, together, outcomes)

        binnings = choice.binnings(request.min_rows)
        with progress_bar([LogFile("", None)], options.progress) as advance, closing(Spool(advance)) as bins:
            rows = gathered.binned(binnings, outcomes.numbers, bins)
            codes.close()
            axes = [each.axis for each in binnings]
            search = Search(rows, axes, measure, request.min_rows, has_clusters=bool(options.cluster))
            described = Described(search, search.run(request.top), binnings, request, logs[0].options)
        if request.examples and described.findings:
            described.add_examples(logs[0])

    heard += search_warnings(search, tables, metric_options, request.metric, logs)
    heard = list(dict.fromkeys(ClasstallyWarning(each.kind, respelled(each.text)) for each in heard))
    return findings_of(*described.summary(tables, metric_options, choice.passed_over, heard)), heard


def _find_log(
    options: LogOptions, request: Request, on_found: Callable[[list[LogFile]], None], heard: list[ClasstallyWarning]
) -> Log:
    request.check(options)
    options = as_read(options)
    sides = find_sides(options, heard.append)
    on_found([file for side in sides for file in side])
    return Log(options, sides)


def _at_full_width(logs: Sequence[Log]) -> list[Log]:
    """The longest list of logits says how many classes there are, and a search can't start over as `score` does."""
    width = max(len(score_sides(options, sides, []).state.settings.labels or ()) for options, sides in logs)
    return [Log(with_score_width(options, width), sides) for options, sides in logs]


def _read(log: Log, gathered: Gathered, is_current: bool, heard: list[ClasstallyWarning]) -> State:
    tap = Tap([raw(column.name) for column in gathered.columns], partial(gathered.take, is_current=is_current))
    state, _, warnings = score_sides(log.options, log.sides, [], tap)
    heard += warnings
    if not state.rows:
        name = "The log" if is_current else "The baseline"
        raise InputError(f"{name} has no row that counts, so there is nothing to search. Check it with score.")
    return state


def _together(states: Sequence[State]) -> ResultTables:
    """For one axis of labels."""
    total = State(states[0].settings)
    for state in states:
        total.add(state.view())
    return ResultTables(snapshot_of(total))
