"""`classtally merge`: saved states, added up and cut again."""

from argparse import Namespace
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any

import numpy as np

from classtally._cli.counted import Counted, title_of
from classtally._cli.output import refuse_overwriting
from classtally._logs.options import LogOptions
from classtally._logs.pipeline.progress import progress_bar
from classtally._logs.sources.find import LogFile, find_files
from classtally._logs.values.filters import Filter, read_filters
from classtally._logs.values.times import Clock, bucket_keys, duration_seconds, duration_text
from classtally._metrics.slicing import as_time, time_column
from classtally._persistence import load
from classtally._state.origin import MIXED
from classtally._state.regrouping import regrouped
from classtally._state.settings import DEFAULT_MAX_BYTES
from classtally._state.state import State
from classtally._state.tally import CLUSTER, MODEL
from classtally._support.errors import InputError, quote
from classtally._support.labels import Invalid

_NO_PAIRS = "Some states have no confusion table, so the merge has none. To keep it, count all with confusion=True."


def run(arguments: Namespace, options: LogOptions) -> Counted:
    notes: list[str] = []
    files = find_states(arguments.paths, notes)
    refuse_overwriting(arguments, files)
    total = merged(files, options, notes, arguments.skip_duplicates)
    if arguments.save:
        total.save(arguments.save)
    return Counted(total.result(), title_of(files), notes)


def find_states(paths: Sequence[str], notes: list[str]) -> list[LogFile]:
    return find_files(paths, lambda warning: notes.append(str(warning)), lambda name: name.endswith(".tally"))


def merged(files: Sequence[LogFile], options: LogOptions, notes: list[str], skips_duplicates: bool = False) -> Any:
    """Only the total and one state are in memory at a time."""
    total, skipped = None, 0
    with progress_bar(files, True) as advance:
        for file in files:
            state = load(file.path, options.max_bytes or DEFAULT_MAX_BYTES)
            if total is not None and (type(state) is not type(total) or not hasattr(total, "merge")):
                raise InputError(
                    f"{file.name}: Its {type(state).__name__} doesn't merge with the {type(total).__name__} in "
                    f"{files[0].name}. Report on them one at a time."
                )
            try:
                state = state if options.where else _cut(state, options)  # so that hours and days merge as days
                if (
                    total is not None
                    and total._settings.confusion != state._settings.confusion
                    and hasattr(total, "regroup")
                ):
                    total, state = _without_pairs(total), _without_pairs(state)
                    notes.append(_NO_PAIRS)
                skipped += total is not None and bool(state._shards.shared_with(total._shards))
                total = (
                    state if total is None else total.merge(state, duplicates="skip" if skips_duplicates else "error")
                )
            except InputError as error:
                raise InputError(f"{file.name}: {error}") from None
            advance(file.size or 0)
    if skipped:
        notes.append(f"{skipped:,} of {len(files):,} states were in already, and were left out.")
    return _cut(total, options) if options.where else total


def _without_pairs(holder: Any) -> Any:
    if not holder._settings.confusion:
        return holder
    tally, state = holder._state.view(), State(replace(holder._settings, confusion=False))
    state.add(replace(tally, tables={name: table for name, table in tally.tables.items() if name != "pairs"}))
    return holder._holding(state)


def _cut(holder: Any, options: LogOptions) -> Any:
    """By --by, --every and --where. Without --by, every column stays."""
    if not (options.by or options.every or options.where):
        return holder
    if not hasattr(holder, "regroup"):
        raise InputError(f"A {type(holder).__name__} can't be cut again. Leave out --by, --every and --where.")
    state = holder._state
    columns = {name.casefold(): name for name in state.group_names if name not in (CLUSTER, MODEL)}
    by = [columns.get(name.casefold(), name) for name in options.by] or list(columns.values())
    filters = read_filters(options.where, options.spelling, Clock(1, None, None))
    tests = {columns.get(each.column.casefold(), each.column): _test(each, state) for each in filters}
    time, changes = time_column(state.group_names, state.groups.keys), {}
    for each in filters:
        if time is not None and each.has_times and each.column.casefold() == time.casefold():
            _require_whole_slices(each, state, time)
    if options.every and state.rows:
        if time is None:
            raise InputError("--every needs a state that is sliced in time. Score with --time and --every.")
        changes[time], by = (
            _rolled_up(state, duration_seconds(options.every, "--every")),
            list(dict.fromkeys([*by, time])),
        )
    cut = regrouped(state, by, tests, changes)
    if cut.origin.options is not None and (changes or time not in by):
        read = {name: value for name, value in cut.origin.options.items() if name != "every"}
        every = {"every": duration_text(duration_seconds(options.every or "", "--every"))} if changes else {}
        cut.origin = replace(cut.origin, options=read | every)
    return holder._holding(cut)


def _test(own: Filter, state: State) -> Callable[[Any], bool]:
    is_boolean = own.column in state.origin.booleans

    def passes(key: Any) -> bool:
        if isinstance(verdict := own.passes(bool(key) if is_boolean and key in (0, 1) else key), Invalid):
            raise verdict.error(f"A key of {quote(own.column)}")
        return bool(verdict)

    return passes


def _require_whole_slices(own: Filter, state: State, time: str) -> None:
    if (every := (state.origin.options or {}).get("every")) in (None, MIXED):
        return
    bounds, place = own._replace(wanted=[], unwanted=[]), state.group_names.index(time)
    length = timedelta(seconds=duration_seconds(str(every), "--every"), microseconds=-1)
    for start in sorted(filter(None, {as_time(key[place]) for key in state.groups.keys[1:]})):
        for bound in bounds.bounds:
            one = bounds._replace(bounds=[bound])
            if one.passes(start.isoformat()) != one.passes((start + length).isoformat()):
                raise InputError(
                    f"--where cuts inside a slice: the {every} from {start:%Y-%m-%dT%H:%M:%S}. Compare with the start "
                    "of a slice, by >= or <."
                )


def _rolled_up(state: State, seconds: int) -> Callable[[Any], Any]:
    every = (state.origin.options or {}).get("every")
    if every not in (None, MIXED) and seconds % duration_seconds(str(every), "--every"):
        raise InputError(
            f"The slices of {every} don't add up to --every {duration_text(seconds)}. Pass a multiple of {every}."
        )

    def start(key: Any) -> Any:
        time = as_time(key)
        return time and (bucket_keys(np.array([int(time.timestamp())]), Clock(seconds, None, None)).values or ())[0]

    return start
