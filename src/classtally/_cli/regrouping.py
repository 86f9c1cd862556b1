"""Slicing a saved state anew, by --by, --every and --where."""

import math
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import timedelta
from itertools import pairwise
from typing import Any

import numpy as np

from classtally._api.base import holding
from classtally._api.one_state import OneState, state_of
from classtally._logs.options import LogOptions
from classtally._logs.values.cuts import read_cuts
from classtally._logs.values.filters import Filter, read_filters, spellings_warning
from classtally._logs.values.times import Clock, bucket_keys, duration_seconds, duration_text
from classtally._metrics.slicing import as_time, time_column
from classtally._state.origin import MIXED
from classtally._state.regrouping import regrouped, slice_columns
from classtally._state.state import State
from classtally._state.tally import CLUSTER, MODEL
from classtally._support.errors import ClasstallyWarning, InputError, quote
from classtally._support.labels import Invalid


def regroup(holder: Any, options: LogOptions) -> Any:
    """An object like `holder`, sliced as the options say. Without --by, every column stays."""
    if not (options.by or options.every or options.where):
        return holder
    if not isinstance(holder, OneState):
        raise InputError(f"A {type(holder).__name__} can't be cut again. Leave out --by, --every and --where.")
    return holding(type(holder), _regrouped_state(state_of(holder), options))


def spelling_warnings(state: State, options: LogOptions) -> Iterator[ClasstallyWarning]:
    """For the conditions that take two slices, such as 3.1 and 3.10, for one."""
    columns = [name.casefold() for name in state.group_names]
    for condition in read_filters(options.where, options.spelling, Clock(1, None, None)):
        if condition.column.casefold() not in columns:
            continue
        part = columns.index(condition.column.casefold())
        spellings = defaultdict(set)
        for value in {key[part] for key in state.groups.keys[1:]}:
            spellings[condition.named_decimal(value)].add(str(value))
        for named, own in spellings.items():
            if named is not None and len(own) > 1:
                yield spellings_warning(condition.column, named, own)


def _regrouped_state(state: State, options: LogOptions) -> State:
    names, keys = slice_columns(state)
    columns = {name.casefold(): name for name in names if name not in (CLUSTER, MODEL)}
    by = [columns.get(name.casefold(), name) for name in options.by] or list(columns.values())
    time = time_column(names, keys)

    tests = {}
    for condition in read_filters(options.where, options.spelling, Clock(1, None, None)):
        column = condition.column.casefold()
        tests[columns.get(column, condition.column)] = _key_test(condition, state)
        if time is not None and condition.has_times and column == time.casefold():
            _require_whole_slices(condition, state, time)

    new_keys = {}
    every = None
    if options.every and (state.rows or len(keys) > 1):
        if time is None:
            raise InputError("--every needs a state that is sliced in time. Score with --time and --every.")
        seconds = duration_seconds(options.every, "--every")
        new_keys[time] = _roll_up(state, seconds)
        every = duration_text(seconds)
        by = list(dict.fromkeys([*by, time]))

    cut = regrouped(state, by, tests, new_keys)
    if every or time not in by:
        _record_every(cut, every)
    return cut


def _recorded_every(state: State) -> str | None:
    """The length of its slices in time, if that is known and they all have the same."""
    every = (state.origin.options or {}).get("every")
    return None if every in (None, MIXED) else str(every)


def _record_every(state: State, every: str | None) -> None:
    if state.origin.options is None:
        return
    options = {name: value for name, value in state.origin.options.items() if name != "every"}
    if every:
        options["every"] = every
    state.origin = replace(state.origin, options=options)


def _key_test(condition: Filter, state: State) -> Callable[[Any], bool]:
    is_boolean = condition.column in state.origin.booleans
    ends = _range_ends(state, condition.column) if condition.bounds and not condition.has_times else {}

    def passes(key: Any) -> bool:
        if key in ends:
            return _holds_in_range(condition, key, ends[key])
        answer = condition.passes(bool(key) if is_boolean and key in (0, 1) else key)
        if isinstance(answer, Invalid):
            raise answer.error(f"A key of {quote(condition.column)}")
        return bool(answer)

    return passes


def _range_ends(state: State, column: str) -> dict[Any, tuple[float, float]]:
    """If the column was cut into ranges, the least and the greatest number of each, by its key."""
    recorded = (state.origin.options or {}).get("cut")
    cuts = {} if recorded in (None, MIXED) else read_cuts(recorded)
    cut = next((cut for name, cut in cuts.items() if name.casefold() == column.casefold()), None)
    if cut is None:
        return {}
    ranges = pairwise([-sys.float_info.max, *cut.edges, math.inf])
    return {key: (low, math.nextafter(high, low)) for key, (low, high) in zip(cut.keys, ranges, strict=True)}


def _holds_in_range(condition: Filter, key: str, ends: tuple[float, float]) -> bool:
    """Each bound must treat all numbers of a range alike."""
    answers = [{holds(end, float(bound)) for end in ends} for holds, bound in condition.bounds]
    if any(len(each) > 1 for each in answers):
        raise InputError(
            f"--where cuts inside the range {quote(key)} of {quote(condition.column)}. "
            "Compare with an edge of --cut, by >= or <."
        )
    return {False} not in answers and bool(condition._replace(bounds=[]).passes(key))


def _require_whole_slices(condition: Filter, state: State, time: str) -> None:
    """Each bound must treat the first and the last moment of a slice alike."""
    every = _recorded_every(state)
    if every is None:
        return
    names, keys = slice_columns(state)
    column = names.index(time)
    length = timedelta(seconds=duration_seconds(every, "--every"), microseconds=-1)
    bounds = [condition._replace(wanted=[], unwanted=[], bounds=[bound]) for bound in condition.bounds]
    for start in sorted(filter(None, {as_time(key[column]) for key in keys[1:]})):
        if any(bound.passes(start.isoformat()) != bound.passes((start + length).isoformat()) for bound in bounds):
            raise InputError(
                f"--where cuts inside a slice: the {every} from {start:%Y-%m-%dT%H:%M:%S}. Compare with the start "
                "of a slice, by >= or <."
            )


def _roll_up(state: State, seconds: int) -> Callable[[Any], Any]:
    """A function from a time's key to that of the longer slice which holds it."""
    every = _recorded_every(state)
    if every is not None and seconds % duration_seconds(every, "--every"):
        raise InputError(
            f"The slices of {every} don't add up to --every {duration_text(seconds)}. Pass a multiple of {every}."
        )
    clock = Clock(seconds, None, None)

    def longer_key(key: Any) -> Any:
        time = as_time(key)
        if time is None:
            return None
        keys = bucket_keys(np.array([int(time.timestamp())]), clock).values
        assert keys is not None
        return keys[0]

    return longer_key
