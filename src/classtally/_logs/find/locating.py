"""Where some rows of a join lie. The join keeps no places, so their keys are looked up in the files."""

from collections.abc import Sequence, Set
from typing import Any

import numpy as np

from classtally._inputs.arrays import Array
from classtally._logs.find.cells import some_rows
from classtally._logs.find.listing import Log, listed_choice
from classtally._logs.options import LogOptions
from classtally._logs.pipeline.keys import read_keys
from classtally._logs.pipeline.run import run_jobs
from classtally._logs.pipeline.screening import Screened
from classtally._logs.readers.dispatch import file_jobs
from classtally._logs.readers.reading import Reading
from classtally._logs.readers.records import RawColumn
from classtally._logs.sources.find import LogFile

Key = tuple[str, ...]


def key_columns(log: Log) -> list[tuple[str, ...]]:
    """For each part of the key, its name on each side. Empty without a join by key."""
    if not log.options.on:
        return []
    names = []
    for number, files in enumerate(log.sides):
        choice = listed_choice(log, number, files[0], {})
        found = choice.names or [str(wanted.name) for wanted in choice.wanted]  # an empty file has no header
        names.append([name for wanted, name in zip(choice.wanted, found, strict=True) if wanted.role == "key"])
    return list(zip(*names, strict=True))


def keys_of(parts: Sequence[Sequence[RawColumn]], rows: Array, options: LogOptions) -> list[Key]:
    """`parts` has each part's column on each side, of which one may lack the row."""

    def texts(column: RawColumn) -> list[str]:
        return _texts(read_keys(some_rows(column, rows), options.spelling.literal, set())[0])

    by_part = [[max(spellings) for spellings in zip(*map(texts, columns), strict=True)] for columns in parts]
    return list(zip(*by_part, strict=True))


def _texts(keys: Any) -> list[str]:
    return list(map(str, keys.to_pylist()))


def locate(keys: Set[Key], log: Log) -> dict[Key, str]:
    """Each key's row among the predictions, or if it has none there, in the truth."""
    options, sides = log
    locations = _locate_in(sides[1], Reading(options).side(1), keys)
    if unanswered := keys - locations.keys():
        locations |= _locate_in(sides[0], Reading(options).side(0), unanswered)
    return locations


def _locate_in(files: Sequence[LogFile], reading: Reading, keys: Set[Key]) -> dict[Key, str]:
    import pyarrow as pa
    import pyarrow.compute as pc  # which is slow to import

    first_parts = pa.array([key[0] for key in keys], pa.string())
    locations = {}

    def take(rows: Screened) -> None:
        parts = [field.data for wanted, field in zip(reading.wanted, rows.fields, strict=False) if wanted.role == "key"]
        if not parts:
            return
        may_fit = pc.is_in(parts[0].cast(pa.string()), first_parts).to_numpy(zero_copy_only=False)
        places = np.flatnonzero(may_fit if rows.kept is None else may_fit & rows.kept)
        for place, *key in zip(places.tolist(), *(_texts(part.take(places)) for part in parts), strict=True):
            if tuple(key) in keys:
                locations[tuple(key)] = rows.records.location(place)

    run_jobs(file_jobs(files, reading), reading, take)
    return locations
