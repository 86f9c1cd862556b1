"""Results in pickles. They hold the saved format, and name no private class."""

import weakref
from collections.abc import Callable
from dataclasses import fields
from typing import Any, TypeVar

from classtally._api.saved import Saved, read_saved
from classtally._metrics.tables import ResultTables, SeparateTables
from classtally._state.axis import as_list
from classtally._state.origin import UNKNOWN, Origin
from classtally._state.settings import Settings
from classtally._state.shards import NO_SHARDS
from classtally._state.snapshot import Snapshot, snapshot_of
from classtally._state.state import State
from classtally._support.labels import INT64_MAX
from classtally._tasks import task_for

Whole = TypeVar("Whole")

_wholes = weakref.WeakValueDictionary[int, Any]()


def shared_whole(snapshot: Snapshot, make: Callable[[], Whole]) -> Whole:
    """One object for all slices of a snapshot while they are being pickled, so that the pickle holds it once."""
    whole = _wholes.get(id(snapshot))
    if whole is None:
        whole = _wholes[id(snapshot)] = make()
    return whole


def saved_bytes(snapshot: Snapshot) -> bytes:
    state = state_from(snapshot)
    kind = "comparison" if "paired" in state.settings.task.saved_as else "accumulator"
    return Saved(kind, state.settings, {}, [state]).to_bytes()


def saved_state(data: bytes) -> State:
    with read_saved(data, "The pickle", INT64_MAX) as saved:
        return saved.states[0]


def state_from(snapshot: Snapshot) -> State:
    state = State(snapshot.settings)
    state.add((snapshot.by_cluster or snapshot).as_tally())
    return state


def separate_counts(tables: Any) -> dict[str, Any]:
    """The arguments of `Result.from_counts`."""
    tp, fp, fn = tables.classes.T.tolist()
    tn = tables.tn.tolist() if tables.has_tn else None
    return {"tp": tp, "fp": fp, "fn": fn, "tn": tn, "labels": as_list(tables.settings.labels_as_declared)}


# Releases 0.1 and 0.2 pickled their private objects as they were. Those arrive as instances of today's classes that
# have the old attributes, and are only read from.


def from_old_tables(old: Any) -> ResultTables:
    if isinstance(old, SeparateTables):
        return SeparateTables(**separate_counts(old))
    snapshot = vars(old.snapshot)
    if "renewed" not in snapshot:  # its slices share it
        snapshot["renewed"] = snapshot_of(from_old_snapshot(old.snapshot))
    return ResultTables(snapshot["renewed"], old.groups)


def from_old_snapshot(old: Any) -> State:
    old = vars(old).get("by_cluster") or old
    settings = _from_old_settings(vars(old.settings))
    snapshot = object.__new__(Snapshot)
    vars(snapshot).update({"origin": UNKNOWN, "shards": NO_SHARDS} | vars(old))
    snapshot.origin = Origin(**vars(snapshot.origin))  # with the defaults of later fields
    vars(snapshot).update(settings=settings, specs=settings.tables, by_cluster=None)
    return state_from(snapshot)


def _from_old_settings(old: dict[str, Any]) -> Settings:
    kept = {each.name: old[each.name] for each in fields(Settings) if each.init and each.name in old}
    if "task" in old:
        kept["task"] = task_for(**dict.fromkeys(old["task"].saved_as, True))
    else:
        kept["task"] = task_for(multilabel=old["multilabel"], paired=old["paired"])
        kept["ignore"] = () if old["ignore"] is None else (old["ignore"],)
    return Settings(**kept)
