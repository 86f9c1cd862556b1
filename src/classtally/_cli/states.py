"""Finding saved states, and adding them up."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from classtally._api.base import Mergeable, holding, settings_of, shards_of
from classtally._api.loading import load
from classtally._api.one_state import OneState, state_of
from classtally._cli.regrouping import regroup, spelling_warnings
from classtally._logs.options import LogOptions
from classtally._logs.pipeline.progress import progress_bar
from classtally._logs.sources.find import LogFile, find_files
from classtally._state.settings import DEFAULT_MAX_BYTES
from classtally._state.state import State
from classtally._support.errors import InputError
from classtally._support.files import naming_file, open_file

_NO_PAIRS = "Some states have no confusion table, so the merge has none. To keep it, count all with confusion=True."


def find_states(paths: Sequence[str], notes: list[str]) -> list[LogFile]:
    return find_files(paths, lambda warning: notes.append(str(warning)), lambda name: name.endswith(".tally"))


def is_saved_state(file: LogFile) -> bool:
    """A saved state is a ZIP archive, and the name of its first member starts at byte 30."""
    if not file.size:
        return False
    with naming_file("read", file.path), open_file(file.path) as stream:
        return stream.read(64)[30:].startswith(b"header.json")


def merged(files: Sequence[LogFile], options: LogOptions, notes: list[str], skips_duplicates: bool = False) -> Any:
    """Whatever the files hold, added up and regrouped. Only the total and one part are in memory at a time."""
    total: Any = None
    skipped = 0
    with progress_bar(files, True) as advance:
        for file in files:
            part = load(file.path, options.max_bytes or DEFAULT_MAX_BYTES)
            try:
                if total is not None:
                    _require_same_kind(total, part, files[0].name)
                if not options.where:
                    part = regroup(part, options)  # each on its own, so that hours and days merge as days
                if total is None:
                    total = part
                else:
                    if shards_of(part).shared_with(shards_of(total)):
                        skipped += 1
                    total = _add(total, part, notes, skips_duplicates)
            except InputError as error:
                raise InputError(f"{file.name}: {error}") from None
            advance(file.size or 0)
    if skipped:
        notes.append(f"{skipped:,} of {len(files):,} states were in already, and were left out.")
    if not options.where:
        return total
    kept = regroup(total, options)
    notes += map(str, spelling_warnings(state_of(total), options))
    return kept


def _require_same_kind(total: Any, part: Any, first_file: str) -> None:
    if type(part) is not type(total) or not isinstance(total, Mergeable):
        raise InputError(
            f"Its {type(part).__name__} doesn't merge with the {type(total).__name__} in {first_file}. "
            "Report on them one at a time."
        )


def _add(total: Any, part: Any, notes: list[str], skips_duplicates: bool) -> Any:
    if isinstance(total, OneState) and settings_of(total).confusion != settings_of(part).confusion:
        total = _without_pairs(total)
        part = _without_pairs(part)
        notes.append(_NO_PAIRS)
    return total.merge(part, duplicates="skip" if skips_duplicates else "error")


def _without_pairs(holder: Any) -> Any:
    state = state_of(holder)
    if not state.settings.confusion:
        return holder
    tally = state.view()
    tables = {name: table for name, table in tally.tables.items() if name != "pairs"}
    smaller = State(replace(state.settings, confusion=False))
    smaller.add(replace(tally, tables=tables))
    return holding(type(holder), smaller)
