"""`score_files` and `score_table`, and the run that they share with the command line."""

import functools
import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, ParamSpec, Protocol, TypeAlias, cast, overload

from classtally._api.accumulator import Accumulator
from classtally._api.base import holding, own_shard_of
from classtally._logs.incremental.rotation import lies_beside_its_log
from classtally._logs.options import OPTIONS, LogOptions, listed
from classtally._logs.options.settings import declared_width
from classtally._logs.options.table import BINS_NEED_SCORES
from classtally._logs.options.wanted import Wanted
from classtally._logs.pipeline.progress import progress_bar
from classtally._logs.pipeline.run import count_jobs, count_logs, note_origin, require_unskipped_rows
from classtally._logs.readers.reading import Reading, Tap
from classtally._logs.sources.find import LogFile, Warn, find_files, log_file
from classtally._logs.sources.formats import NPY
from classtally._logs.sources.memory import MemoryTable, is_duckdb_relation, is_table, memory_table
from classtally._logs.sources.open import Advance, opened
from classtally._logs.values.filters import Filter
from classtally._state.merge import check_shard
from classtally._state.origin import Origin
from classtally._state.state import State
from classtally._support.errors import ClasstallyError, ClasstallyWarning, InputError, warn
from classtally._support.extras import require_installed
from classtally._support.keywords import Keyword, Respeller
from classtally._support.public import public

if TYPE_CHECKING:
    from classtally._api.comparison import Comparison

Arguments = ParamSpec("Arguments")
_Counts: TypeAlias = "Accumulator | Comparison"
_Listed: TypeAlias = list[Any] | tuple[Any, ...]


class _Scoring(Protocol[Arguments]):
    """A function that returns an accumulator, unless a list may name several models.

    The last form takes lists too: no type is a sequence of names and not a name, itself a sequence of text.
    """

    @overload
    def __call__(self, *source: Any, pred: _Listed, **options: Any) -> _Counts: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, *source: Any, score: _Listed, **options: Any) -> _Counts: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, *source: Any, logits: _Listed, **options: Any) -> _Counts: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, *source: Any, pred_file: _Listed, **options: Any) -> _Counts: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, *source: Arguments.args, **options: Arguments.kwargs) -> Accumulator: ...


def _typed_by_models(function: Callable[Arguments, _Counts]) -> _Scoring[Arguments]:
    return cast(_Scoring[Arguments], function)


def _taking(
    record: Callable[Arguments, LogOptions],
) -> Callable[[Callable[[LogOptions], _Counts]], Callable[Arguments, _Counts]]:
    """Give a function of a record that record's arguments, so that each option is declared once."""

    def decorate(function: Callable[[LogOptions], _Counts]) -> Callable[Arguments, _Counts]:
        @functools.wraps(function)
        def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> _Counts:
            return function(record(*arguments, **keywords))

        vars(call)["__signature__"] = inspect.signature(record).replace(return_annotation=_Counts)
        return call

    return decorate


@public
@_typed_by_models
@_taking(LogOptions)
def score_files(options: LogOptions) -> "Accumulator | Comparison":
    """Count the predictions in logs of any size, in flat memory. It needs the extra `logs`.

    It returns an `Accumulator`; or a `Comparison`, if `pred`, `score`, `logits` or `pred_file` lists several models.

    Parameters
    ----------
    paths
        Files, globs, folders or URLs of CSV, TSV, JSON Lines, Parquet or Arrow; "-" is standard input.
    like
        An accumulator whose settings and shard id are used, but not its rows. The default keeps
        the confusion table, and with `score`, default bins.
    progress
        Show a bar if standard error is a terminal.

    The other arguments are the options of `classtally score`, which docs/logs.md describes.

    Examples
    --------
    >>> import classtally as ct, pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = pathlib.Path(folder, "log.csv").write_text("label,pred\\ncat,cat\\ndog,cat\\n")
    ...     ct.score_files(folder).result().accuracy()
    0.5
    """
    for name in ("paths", "true_file", "pred_file"):
        named = getattr(options, name)
        if any(map(is_table, named if isinstance(named, list | tuple) else [named])):
            raise InputError(f"{name} holds a table, and score_files reads files. Pass it to score_table.")
    return _counted(options)


@public
@_typed_by_models
def score_table(table: Any, *, true_table: Any = None, **options: Any) -> "Accumulator | Comparison":
    """Count the predictions in a table, a slice of rows at a time. It needs the extra `logs`.

    It returns an `Accumulator`; or a `Comparison`, if `pred`, `score` or `logits` lists several models.

    Parameters
    ----------
    table
        A pandas or Polars frame, lazy or not, a DuckDB relation, or anything else with the Arrow stream interface.
    true_table
        Another, with the true labels: joined by `on`, or without that, row for row.
    **options
        Those of `score_files`, apart from `update` and `dask`.

    Examples
    --------
    >>> import classtally as ct, pyarrow as pa
    >>> table = pa.table({"label": ["cat", "dog"], "pred": ["cat", "cat"], "region": ["eu", "us"]})
    >>> ct.score_table(table, by="region").result().groups["eu"].accuracy()
    1.0
    """
    return _counted(table_options(table, true_table, options))


vars(score_table)["__signature__"] = inspect.signature(score_table).replace(
    parameters=[
        *list(inspect.signature(score_table).parameters.values())[:-1],
        *list(inspect.signature(LogOptions).parameters.values())[1:],
    ]
)


def table_options(table: Any, true_table: Any, keywords: Mapping[str, Any]) -> LogOptions:
    """The options of a run that has tables where its files would be."""
    options = LogOptions((), **keywords)
    if options.update or options.dask or listed(options.pred_file):
        raise InputError("update, dask and pred_file are for files. Leave them out, or use score_files.")
    if true_table is not None and options.true_file is not None:
        raise InputError("true_table and true_file both give the truth. Pass one of them.")
    truth: Any = options.true_file
    if true_table is not None:
        if not options.on and is_duckdb_relation(true_table) and is_duckdb_relation(table):
            true_table = true_table.to_arrow_table()  # a connection streams one result at a time
        truth = _table(true_table, "true_table", "true_file=")
    predictions: Any = _table(table, "table", "score_files")
    if truth is None or options.on:
        return replace(options, paths=predictions, true_file=truth)
    return replace(options, pred_file=predictions, true_file=truth)


def _table(source: Any, argument: str, for_files: str) -> MemoryTable:
    if not is_table(source):
        raise InputError(
            f"{argument} is of type {type(source).__name__}. Pass a table of pandas, Polars, Arrow or DuckDB; "
            f"for files, use {for_files}."
        )
    return memory_table(source, argument)


def class_for(options: LogOptions) -> type[_Counts]:
    if len(options.models) < 2:
        return Accumulator
    from classtally._api.comparison import Comparison  # which a run of one model needn't wait for

    return Comparison


def _counted(options: LogOptions) -> _Counts:
    if len(options.models) > 1 and options.like is not None:
        raise InputError("like is for one model. To compare several, leave it out and pass labels, ignore or bins.")
    shard = check_shard(options.shard) or (None if options.like is None else own_shard_of(options.like))
    files: list[LogFile] = []
    try:
        scored = score_logs(options, files.extend)
    except ClasstallyError as error:
        respeller(options, files).error(error)
        raise
    for warning in scored.warnings:
        warn(ClasstallyWarning(warning.kind, respeller(options, files).text(warning.text)))
    return holding(class_for(options), scored.state, shard)


def respeller(options: LogOptions, files: Sequence[LogFile], more: Mapping[str, Keyword] | None = None) -> Respeller:
    """The readers' messages name flags. Paths are the only text of the user's that they don't put in quotes."""
    keywords: dict[str, Keyword | str] = {"--save": "save()"}
    for row in OPTIONS:
        if row.flag is not None:
            is_switch = row.flag.takes in ("nothing", "optional text")
            takes_integers = row.flag.takes in ("number", "size") or row.name in (
                "ignore",
                "pos_label",
                "absent",
                "bins",
            )
            keywords[row.flag_name] = Keyword(row.name, is_switch, row.flag.choices or (), takes_integers)
    if any(file.memory for file in files):
        keywords["--true-file"] = Keyword("true_table")
    keywords |= more or {}
    paths = [file.name for file in files]
    for named in (options.paths, options.true_file, options.pred_file, options.update):
        paths += map(str, named if isinstance(named, list | tuple) else [named])
    return Respeller(keywords, paths)


class Scored(NamedTuple):
    state: State
    files: list[LogFile]
    warnings: list[ClasstallyWarning]


def score_logs(options: LogOptions, on_found: Callable[[list[LogFile]], None] = lambda _: None) -> Scored:
    """`on_found` sees the files before any is read."""
    warnings: list[ClasstallyWarning] = []
    sides = find_sides(options, warnings.append)
    on_found([file for side in sides for file in side])
    return score_sides(options, sides, warnings)


def score_sides(
    options: LogOptions, sides: list[list[LogFile]], warnings: list[ClasstallyWarning], tap: Tap | None = None
) -> Scored:
    """For what `find_sides` gave, and warned of."""
    files = [file for side in sides for file in side]
    options = _with_array_scores(options, sides)
    if options.bins is not None and not options.score_columns:
        raise InputError(BINS_NEED_SCORES)
    sides = _unfiltered(sides, options)
    to_read = [file for side in sides for file in side]
    with progress_bar(to_read, options.progress) as advance:
        if options.update is not None:
            return Scored(_updated(options, to_read, warnings, advance), files, warnings)
        state, reading = _count_at_full_width(options, sides, advance, tap, has_several_files=len(files) > 1)
    reading.conclude()
    require_unskipped_rows(state, options)
    note_origin(state, reading)
    if len(to_read) < len(files):
        state.origin = state.origin.plus(Origin(left_out={"files": len(files) - len(to_read)}))
    if len(reading.notes.empty) == len(files):
        raise InputError(f"{files[0].name} is empty, without even a header. Check the job that wrote it.")
    return Scored(state, files, [*warnings, *reading.notes.conclude(state, reading.options)])


def _count_at_full_width(
    options: LogOptions, sides: list[list[LogFile]], advance: Advance, tap: Tap | None, *, has_several_files: bool
) -> tuple[State, Reading]:
    """The longest list of logits says how many classes there are. If it comes late, the count starts over."""
    can_start_over = tap is None and all(file.size is not None for side in sides for file in side)
    width = None
    while True:
        reading = Reading(options, advance, tap=tap)
        if has_several_files and len(sides) == 1:
            reading.allow_missing()
        if width is not None:
            reading.set_score_width(width)
        try:
            return _count(sides, reading), reading
        except InputError:
            if not (reading.notes.longer_lists and can_start_over) or declared_width(options):
                raise
            width = max(reading.notes.longer_lists.copy())  # an abandoned thread may still add to it


def _count(sides: Sequence[Sequence[LogFile]], reading: Reading) -> State:
    """`sides` is the logs alone; or the files of the truth, and then those of each model."""
    options = reading.options
    if options.on:
        from classtally._logs.join.by_key import count_joined

        return count_joined(sides, reading)
    if len(sides) > 1:
        from classtally._logs.join.side_by_side import side_by_side_jobs

        return count_jobs(side_by_side_jobs([file for (file,) in sides], reading), reading)
    if options.dask:
        from classtally._logs.pipeline.dask import count_with_dask

        return count_with_dask(options.dask, sides[0], reading)
    return count_logs(sides[0], reading)


def find_sides(options: LogOptions, warn: Warn) -> list[list[LogFile]]:
    """Check the options, and find the logs; or the files of the truth, and then those of each model."""
    options.check()
    require_installed("pyarrow", "logs")
    if options.update is not None:
        return [find_files(options.paths, warn, is_expected=lies_beside_its_log)]
    if options.true_file is None:
        return [find_files(options.paths, warn)]
    named = [options.true_file, *(listed(options.pred_file) or [options.paths])]
    sides = [find_files(paths, warn) if options.on else [log_file(paths)] for paths in named]
    while len(sides) <= len(options.models):  # all models are in the same files
        if any(file.size is None for file in sides[1]):
            raise InputError("A pipe can't be read once for each model. Save it to a file.")
        sides.append(sides[1])
    return sides


def _with_array_scores(options: LogOptions, sides: list[list[LogFile]]) -> LogOptions:
    """A matrix in --pred-file holds class probabilities."""
    if len(sides) < 2 or options.on or options.score_columns:
        return options
    return replace(options, score="probabilities") if all(_is_matrix(file) for (file,) in sides[1:]) else options


def _is_matrix(file: LogFile) -> bool:
    from classtally._logs.readers.label_files import array_header

    if not file.size:
        return False
    with opened(file, lambda _: None) as source:
        shape = array_header(source.stream, file)[0] if source.format is NPY else ()
    return len(shape) == 2 and shape[1] > 1


def _unfiltered(sides: list[list[LogFile]], options: LogOptions) -> list[list[LogFile]]:
    """Without the partitions that --where rules out.

    A join needs their keys to tell a filtered row from one with no partner, unless every side has those partitions.
    """

    def folder(file: LogFile, condition: Filter) -> str | None:
        return Wanted("where", condition.column).folder(file.folders)

    def may_pass(file: LogFile, conditions: list[Filter]) -> bool:
        keys = [(each, folder(file, each)) for each in conditions]
        return all(key is None or each.passes(file.folders[key]) for each, key in keys)

    if options.true_file is None:
        return [[file for file in sides[0] if may_pass(file, options.filters)]]
    shared = [each for each in options.filters if all(folder(file, each) for side in sides for file in side)]
    # A side needs one file to show its columns, though all of its rows are filtered.
    return [[file for file in side if may_pass(file, shared)] or side[:1] for side in sides]


def _updated(options: LogOptions, files: list[LogFile], warnings: list[ClasstallyWarning], advance: Advance) -> State:
    from classtally._logs.incremental.locking import locked
    from classtally._logs.incremental.updating import Updated

    if piped := [file.name for file in files if file.is_pipe()]:
        raise InputError(f"--update can't tell what {piped[0]} has brought before. For a pipe, use classtally watch.")
    with locked(os.fspath(options.update or "")):
        updated = Updated(options)
        updated.update(files, warnings.append, advance)
    warnings += updated.still_waiting()
    return updated.state
