"""Merging states: the same settings, and no shard twice."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from classtally._state.dense import Undo
from classtally._state.naming import frame_warnings
from classtally._state.state import State, remember, transaction
from classtally._state.tally import Tally
from classtally._support.errors import ClasstallyWarning, InputError, quote, quote_some, warn
from classtally._support.locks import run_holding
from classtally._support.terms import or_flag

SPAN_ERRORS_DROPPED = ClasstallyWarning(
    "dropped table", "Only one of the states counted the kinds of entity error, so their sum has none."
)


def check_shard(shard: object) -> str | None:
    """The `shard` argument as an id."""
    if shard is None or (isinstance(shard, str) and shard):
        return shard
    if hasattr(shard, "__index__") and not isinstance(shard, bool):
        return str(shard.__index__())
    raise InputError(f"shard is {quote(shard)}. Pass a name or a number that no other shard has.")


def is_duplicate(target: State, source: State, duplicates: str) -> bool:
    """Whether `source` is to be left out, since its shards are in `target` already."""
    shared = target.shards.shared_with(source.shards)
    if not shared:
        return False
    if duplicates == "error":
        raise InputError(
            f"The shard {quote_some(shared)} is in both states, so its rows would count twice. "
            f'To leave out a state that is wholly in already, pass duplicates="skip"{or_flag("--skip-duplicates")}.'
        )
    if len(shared) < len(source.shards) or source.has_unnamed_rows:
        raise InputError(
            f"The shard {quote_some(shared)} is in both states, but the second holds other rows too, so it "
            "can be neither added nor skipped. Merge the original shards instead."
        )
    return True


def check_duplicates(duplicates: object) -> None:
    if duplicates not in ("error", "skip"):
        raise InputError(f'duplicates is {quote(duplicates)}. Pass "error" or "skip".')


def differences(first: State, second: State) -> Iterator[ClasstallyWarning]:
    """Signs that two states don't belong together, though their settings agree."""
    yield from first.origin.differences(second.origin, first.group_names or second.group_names)
    yield from frame_warnings(first.settings, first.origin, second.origin)
    if first.settings.span_errors != second.settings.span_errors:
        yield SPAN_ERRORS_DROPPED
    if bool(first.group_names) != bool(second.group_names) and first.rows and second.rows:
        yield ClasstallyWarning(
            "sliced and unsliced",
            f"One state is sliced by {quote_some(first.group_names or second.group_names)} and another is not sliced, "
            "so the slices cover only some of the rows.",
        )


def merge_state(target: State, source: State, undo: Undo | None) -> None:
    """Add `source` to `target`. The caller has compared their settings and shards."""
    for warning in differences(target, source):
        warn(warning)
    add_state(target, source, undo)


def add_state(target: State, source: State, undo: Undo | None) -> None:
    """`merge_state` without its warnings."""
    tally = source.view()
    if target.settings.span_errors != source.settings.span_errors:
        tally = _without_span_errors(tally)
        _drop_span_errors(target, undo)
    if bool(target.shards) != bool(source.shards):
        nameless = source if target.shards else target
        tally = replace(tally, has_unnamed_rows=tally.has_unnamed_rows or nameless.rows_met > 0)
    target.absorb(tally, undo)


def _without_span_errors(tally: Tally) -> Tally:
    return replace(tally, tables={name: table for name, table in tally.tables.items() if name != "span_errors"})


def _drop_span_errors(state: State, undo: Undo | None) -> None:
    """The command keeps them unasked, so they must not stand in the way of a merge with an older state."""
    if state.settings.span_errors:
        without = State(replace(state.settings, span_errors=False))
        without.add(_without_span_errors(state.view()))
        remember(state, [] if undo is None else undo)
        state.become(without)


def merge_states(target: State, sources: Sequence[State], duplicates: str) -> None:
    """Add all of `sources` to `target`, or none."""
    check_duplicates(duplicates)
    locks = [target.lock, *(source.lock for source in sources)]
    run_holding(locks, partial(_merge_locked, target, sources, duplicates))


def _merge_locked(target: State, sources: Sequence[State], duplicates: str) -> None:
    with transaction() as undo:
        # Undoing many sources would mean keeping a table for each, so they are added to a copy.
        staged = target if len(sources) == 1 and sources[0] is not target else target.copy()
        for source in sources:
            staged.settings.require_same(source.settings, besides=("span_errors",))
            if not is_duplicate(staged, source, duplicates):
                merge_state(staged, source, undo if staged is target else None)
        remember(target, undo)
        target.become(staged)
