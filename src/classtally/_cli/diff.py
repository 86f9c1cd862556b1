"""`classtally diff`: each side is saved states or logs."""

import dataclasses
from argparse import Namespace
from contextlib import suppress
from functools import partial

from classtally._api.accumulator import Accumulator
from classtally._cli.counted import Counted, title_of
from classtally._cli.merge import find_states, merged
from classtally._cli.output import refuse_overwriting
from classtally._analysis.diff import diff
from classtally._logs.options import LogOptions
from classtally._logs.score import score_logs
from classtally._logs.sources.find import STDIN, LogFile
from classtally._state.shards import ShardIds
from classtally._support.errors import InputError, MissingFileError
from classtally._support.files import naming_file, open_file

_FOR_STATES = {"paths", "by", "every", "where", "max_bytes", "progress"}


def run(arguments: Namespace, options: LogOptions) -> Counted:
    if len(arguments.paths) != 2:
        raise InputError("diff takes two sides, BEFORE and AFTER. Put a glob in quotes, or name a folder.")
    notes: list[str] = []
    states = [_states_at(path) for path in arguments.paths]
    sides, titles = [], []
    for path, files in zip(arguments.paths, states, strict=True):
        if files:
            refuse_overwriting(arguments, files)
            sides.append(merged(files, options, notes))
        else:
            state, files, warnings = score_logs(
                dataclasses.replace(options, paths=[path]), partial(refuse_overwriting, arguments)
            )
            state.shards = ShardIds(file.path for file in files if file.size is not None)
            sides.append(Accumulator._holding(state))
            notes += map(str, warnings)
        titles.append(title_of(files))
    for field in dataclasses.fields(options) if all(states) else ():
        if field.name not in _FOR_STATES and (getattr(options, field.name) or None) != (field.default or None):
            notes.append(f"--{field.name.replace('_', '-')} is not used: both sides are saved states.")
    return Counted(diff(*sides), f"{titles[0]} to {titles[1]}", notes)


def _states_at(path: str) -> list[LogFile]:
    with suppress(MissingFileError):
        files = [] if path == STDIN else find_states([path], [])
        if files and files[0].size:
            with naming_file("read", files[0].path), open_file(files[0].path) as file:
                return files if b"header.json" in file.read(64)[30:41] else []
    return []
