"""`classtally diff`: each side is saved states or logs."""

import dataclasses
from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from classtally._analysis.diff import diff
from classtally._api.accumulator import Accumulator
from classtally._api.base import holding
from classtally._cli.counted import Counted, title_of
from classtally._cli.early import refuse_impossible
from classtally._cli.output import refuse_overwriting
from classtally._cli.states import find_states, is_saved_state, merged
from classtally._logs.options import LogOptions
from classtally._logs.score import score_logs
from classtally._logs.sources.find import STDIN, LogFile
from classtally._state.shards import ShardIds
from classtally._support.errors import InputError, MissingFileError
from classtally._support.urls import as_saved

_FOR_STATES = {"paths", "by", "every", "where", "max_bytes", "progress"}


def run(arguments: Namespace, options: LogOptions) -> Counted:
    if len(arguments.paths) != 2:
        raise InputError("diff takes two sides, BEFORE and AFTER. Put a glob in quotes, or name a folder.")
    notes: list[str] = []
    states = [_states_at(path) for path in arguments.paths]
    if not all(states):
        refuse_impossible(arguments, options)
    sides = []
    titles = []
    for path, files in zip(arguments.paths, states, strict=True):
        if files:
            refuse_overwriting(arguments, files)
            side = merged(files, options, notes)
        else:
            side, files = _count(arguments, dataclasses.replace(options, paths=[path]), notes)
        sides.append(side)
        titles.append(title_of(files))
    if all(states):
        notes += (f"{flag} is not used: both sides are saved states." for flag in _reading_flags(options))
    return Counted(diff(*sides), f"{titles[0]} to {titles[1]}", notes)


def _states_at(path: str) -> list[LogFile]:
    """Empty, if the path is of logs."""
    if path == STDIN:
        return []
    with suppress(MissingFileError):
        files = find_states([path], [])
        if files and is_saved_state(files[0]):
            return files
    return []


def _count(arguments: Namespace, options: LogOptions, notes: list[str]) -> tuple[Accumulator, list[LogFile]]:
    state, files, warnings = score_logs(options, partial(refuse_overwriting, arguments))
    # So that a file on both sides is seen.
    state.shards = ShardIds(as_saved(file.path) for file in files if file.size is not None)
    notes += map(str, warnings)
    return holding(Accumulator, state), files


def _reading_flags(options: LogOptions) -> Iterator[str]:
    """Those that were passed, and that only logs have a use for."""
    for field in dataclasses.fields(options):
        is_passed = (getattr(options, field.name) or None) != (field.default or None)
        if is_passed and field.name not in _FOR_STATES:
            yield f"--{field.name.replace('_', '-')}"
