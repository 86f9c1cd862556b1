"""What each command reads: logs, or saved states."""

import dataclasses
import hashlib
import os
from argparse import Namespace
from typing import Any, NamedTuple

from classtally._accumulator import Accumulator
from classtally._comparing.comparison import Comparison
from classtally._logs.options import LogOptions
from classtally._logs.progress import progress_bar
from classtally._logs.score import score_logs
from classtally._logs.sources.find import find_files
from classtally._persistence import load
from classtally._state.merge import check_shard
from classtally._support.errors import InputError


class Counted(NamedTuple):
    state: Any  # anything with `result` and `save`
    title: str
    models: tuple[str, str]
    warnings: list[str]


def options_of(arguments: Namespace) -> LogOptions:
    names = {field.name for field in dataclasses.fields(LogOptions)}
    return LogOptions(**{name: value for name, value in vars(arguments).items() if name in names}, progress=True)


def count_logs(arguments: Namespace, options: LogOptions) -> Counted:
    models = options.models
    if arguments.command == "compare" and len(models) != 2:
        raise InputError("compare needs two models. Pass --pred twice, or --pred-file twice.")
    if arguments.command == "score" and len(models) > 1:
        raise InputError("score takes one column of predictions. For two models, use classtally compare.")
    shard, (state, files, warnings) = check_shard(arguments.shard), score_logs(options)
    kind = Comparison if arguments.command == "compare" else Accumulator
    if shard is None and arguments.save:
        # The same job gives the same id, so a merge refuses a job that ran twice.
        digest = hashlib.sha256(kind._holding(state).to_bytes())
        for source in sorted(files, key=lambda source: os.path.realpath(source.path)):
            name = "-" if source.size is None else os.path.realpath(source.path)
            digest.update(os.fsencode(f"{name}\0{source.size}\0"))
        shard = digest.hexdigest()[:20]
    first, second = models if len(models) == 2 else ("A", "B")
    return Counted(
        kind._holding(state, shard),
        _title([source.name for source in files]),
        (first, second),
        list(map(str, warnings)),
    )


def merge_files(arguments: Namespace) -> Counted:
    """Only the total and one state are in memory at a time."""
    warnings: list[str] = []
    sources = find_files(
        arguments.paths, lambda warning: warnings.append(str(warning)), lambda path: path.suffix == ".tally"
    )
    total, skipped = None, 0
    with progress_bar(sources, True) as advance:
        for source in sources:
            state = load(source.path)
            if total is None:
                total = state
            elif type(state) is not type(total) or not hasattr(total, "merge"):
                raise InputError(
                    f"{source.name}: Its {type(state).__name__} doesn't merge with the {type(total).__name__} in "
                    f"{sources[0].name}. Report on them one at a time."
                )
            else:
                try:
                    skipped += bool(state._shards.shared_with(total._shards))
                    total.merge(state, duplicates="skip" if arguments.skip_duplicates else "error")
                except InputError as error:
                    raise InputError(f"{source.name}: {error}") from None
            advance(source.size or 0)
    if skipped:
        warnings.append(f"{skipped:,} of {len(sources):,} states were in already, and were left out.")
    return Counted(total, _title([source.name for source in sources]), ("A", "B"), warnings)


def _title(names: list[str]) -> str:
    return os.path.basename(names[0]) + (f" and {len(names) - 1:,} more" if len(names) > 1 else "")
