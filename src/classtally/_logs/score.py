"""`score_files`, and the run that it shares with the command line."""

import functools
import inspect
from collections.abc import Callable
from typing import NamedTuple, ParamSpec

from classtally._accumulator import Accumulator
from classtally._logs.options import LogOptions, listed
from classtally._logs.progress import progress_bar
from classtally._logs.readers import file_tasks
from classtally._logs.reading import Reading
from classtally._logs.run import count_tasks
from classtally._logs.sources.find import LogFile, find_files, log_file
from classtally._state.merge import check_shard
from classtally._state.state import State
from classtally._support.errors import ClasstallyWarning, InputError, warn
from classtally._support.extras import require_installed

Arguments = ParamSpec("Arguments")


def _taking(
    record: Callable[Arguments, LogOptions],
) -> Callable[[Callable[[LogOptions], Accumulator]], Callable[Arguments, Accumulator]]:
    """Give a function of a record that record's arguments, so that each option is declared once."""

    def decorate(function: Callable[[LogOptions], Accumulator]) -> Callable[Arguments, Accumulator]:
        @functools.wraps(function)
        def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Accumulator:
            return function(record(*arguments, **keywords))

        vars(call)["__signature__"] = inspect.signature(record).replace(return_annotation=Accumulator)
        return call

    return decorate


@_taking(LogOptions)
def score_files(options: LogOptions) -> Accumulator:
    """Count the predictions in logs of any size, in flat memory. It needs the extra `logs`.

    Parameters
    ----------
    paths
        Files, globs or folders of CSV, TSV, JSON Lines, Parquet or Arrow; "-" is standard input.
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
    if len(options.models) > 1:
        raise InputError("score_files takes one column of predictions. For two models, use classtally compare.")
    shard = check_shard(options.shard) or getattr(options.like, "_shard", None)
    scored = score_logs(options)
    for warning in scored.warnings:
        warn(warning)
    return Accumulator._holding(scored.state, shard)


class Scored(NamedTuple):
    state: State
    files: list[LogFile]
    warnings: list[ClasstallyWarning]


def score_logs(options: LogOptions, on_found: Callable[[list[LogFile]], None] = lambda _: None) -> Scored:
    """`on_found` sees the files before any is read."""
    options.check()
    require_installed("pyarrow", "logs")
    warnings: list[ClasstallyWarning] = []
    if options.true_file is not None:
        files = list(map(log_file, [options.true_file, *listed(options.pred_file)]))
    else:
        files = find_files(options.paths, warnings.append)
    on_found(files)
    with progress_bar(files, options.progress) as advance:
        state = _count(files, reading := Reading(options, advance))
    reading.notes.check()
    if len(reading.notes.empty) == len(files):
        raise InputError(f"{files[0].name} is empty, without even a header. Check the job that wrote it.")
    return Scored(state, files, [*warnings, *reading.notes.conclude(state, options)])


def _count(files: list[LogFile], reading: Reading) -> State:
    if reading.options.true_file is not None:
        from classtally._logs.readers.label_files import label_file_tasks

        return count_tasks(label_file_tasks(files, reading), reading)
    if reading.options.dask:
        from classtally._logs.cluster import count_on_cluster

        return count_on_cluster(reading.options.dask, files, reading)
    return count_tasks(file_tasks(files, reading), reading)
