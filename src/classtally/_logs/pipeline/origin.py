"""From a run's files to its state, with the record of how they were read."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from classtally._logs.options import listed
from classtally._logs.pipeline.run import count_tasks
from classtally._logs.readers.dispatch import file_tasks
from classtally._logs.readers.header import USUAL_NAMES, plain_name
from classtally._logs.readers.reading import Reading
from classtally._logs.sources.find import LogFile
from classtally._logs.values.times import span_text
from classtally._state.origin import Origin
from classtally._state.state import State


def count_files(sides: Sequence[Sequence[LogFile]], reading: Reading) -> State:
    """`sides` is the logs alone; or the files of the truth, and then those of each model."""
    options = reading.options
    if options.on:
        from classtally._logs.join.by_key import count_joined

        state = count_joined(sides, reading)
    elif len(sides) > 1:
        from classtally._logs.join.side_by_side import side_by_side_tasks

        state = count_tasks(side_by_side_tasks([file for (file,) in sides], reading), reading)
    elif options.dask:
        from classtally._logs.pipeline.dask import count_on_cluster

        state = count_on_cluster(options.dask, sides[0], reading)
    else:
        state = count_logs(sides[0], reading)
    reading.conclude()
    note_origin(state, reading)
    return state


def count_logs(files: Sequence[LogFile], reading: Reading) -> State:
    """Files that hold both labels, on this machine."""
    return count_tasks(file_tasks(files, reading), reading)


def note_origin(state: State, reading: Reading) -> None:
    state.origin = replace(origin_of(reading), left_out=state.origin.left_out)


def origin_of(reading: Reading) -> Origin:
    options, columns = reading.options, dict[str, Any]()
    for wanted, name in zip(reading.wanted, reading.columns.names, strict=False):
        if wanted.role in ("true", "pred", "score", "weight", "count", "cluster"):
            columns[wanted.role] = [columns["pred"], name] if wanted.role in columns else name
    decisive: dict[str, Any] = {
        name: getattr(options, name)
        for name in ("weight", "count", "score", "cluster", "ignore_case", "literal", "unanswered", "label_separator")
    }
    for role, usual in USUAL_NAMES.items():  # whichever usual name a shard has, it means the same
        names = listed(getattr(options, role))
        decisive[role] = (
            names if len(names) > 1 else next((name for name in names if plain_name(name) not in usual), None)
        )
    decisive |= {
        "every": options.time and span_text(options.clock.seconds),
        "on": listed(options.on),
        "where": sorted(listed(options.where)),
        "map": sorted(f"{old}={new}" for old, new in options.renames.items()),
        "pos_label": None if options.positive is None else str(options.positive),
    }
    return Origin(columns, {name: value for name, value in decisive.items() if value})
