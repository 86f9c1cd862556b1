"""From a comparison's state to each model's own tables, and to the joint table of two."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from classtally._metrics.formulas import margins
from classtally._state.pruning import occupied_part
from classtally._state.regrouping import with_keys
from classtally._state.settings import Settings
from classtally._state.snapshot import Snapshot, snapshot_of
from classtally._state.sparse import Sparse, as_sparse
from classtally._state.state import State
from classtally._state.tables import IGNORED, WEIGHTLESS
from classtally._state.tally import Tally
from classtally._support.labels import GroupKey
from classtally._tasks import settings_of_one, task_for


class Models(NamedTuple):
    """The first two models of a comparison. All snapshots have the same groups, and with `joint` the same labels."""

    a: Snapshot
    b: Snapshot
    joint: Snapshot | None  # truth × A × B; None unless a row has one label


def models_of(state: State) -> Models:
    settings = state.settings
    with state.lock:
        whole = state.view()
        if not settings.counts_models_apart:
            a = _with_classes(settings, whole, 2)
            b = _with_classes(settings, whole, 3)
            return Models(snapshot_of(a), snapshot_of(b), snapshot_of(state))
        first = _part_of(whole, {0: ()}, settings.models)
        second = _part_of(whole, {1: ()}, settings.models)
    if not settings.task.has_one_label:
        return Models(snapshot_of(_alone(settings, first)), snapshot_of(_alone(settings, second)), None)
    a = _with_classes(settings, first, 2)
    b = _with_classes(settings, second, 2)
    return Models(snapshot_of(a), snapshot_of(b), snapshot_of(_joint(settings, second)))


def against_first(state: State, model: int) -> State:
    """A comparison of two: the first model, and this one."""
    settings = replace(state.settings, models=2)
    with state.lock:
        whole = state.view()
        whole.origin = whole.origin.of_pair(model, state.settings.models)
        if not settings.counts_models_apart:
            return _joint(settings, _part_of(whole, {model: ()}, state.settings.models))
        return _holding(settings, _part_of(whole, {0: (0,), model: (1,)}, state.settings.models))


def _holding(settings: Settings, tally: Tally) -> State:
    state = State(settings)
    state.add(tally)
    return state


def _alone(settings: Settings, tally: Tally) -> State:
    """Where an average covers every label on the axis, a label that only another model predicted must go."""
    state = _holding(settings_of_one(settings), tally)
    return _holding(state.settings, occupied_part(state)) if settings.task.averages_unseen else state


def _part_of(whole: Tally, renamed: dict[int, tuple[int, ...]], models: int) -> Tally:
    """The groups of some models, with the first part of each key replaced."""

    def new_key(key: Any) -> GroupKey | None:
        if not key:
            return ()
        return renamed[key[0]] + key[1:] if key[0] in renamed else None

    keys = list(map(new_key, whole.groups))
    part = with_keys(whole, keys, whole.group_names if len(renamed) > 1 else whole.group_names[1:])
    totals = np.asarray(part.tables["totals"])
    for field in (IGNORED, WEIGHTLESS):  # these have no key, and were met once for each model
        of_one_model = totals[0, field] // models
        totals[0, field] = of_one_model * len(renamed)
    return part


def _with_classes(settings: Settings, tally: Tally, axis: int) -> State:
    """One model's state, whose predictions lie on this axis of the joint table."""
    coords, amounts = as_sparse(tally.tables["joint"]).cells()
    (groups, true, pred) = coords[[0, 1, axis]]
    shape = (len(tally.groups), len(tally.labels))
    classes = margins(true + groups * shape[1], pred + groups * shape[1], amounts, shape[0] * shape[1])
    tables = {name: table for name, table in tally.tables.items() if name != "joint"}
    tables["classes"] = np.stack(classes[:3], axis=-1).reshape(*shape, 3)
    tables["pairs"] = Sparse.of([groups, true, pred], amounts)
    return _holding(replace(settings_of_one(settings), confusion=True), replace(tally, tables=tables))


def _joint(settings: Settings, later: Tally) -> State:
    """From a later model's part, whose joint table has its own predictions before the first model's."""
    coords, amounts = as_sparse(later.tables["joint"]).cells()
    tables = {"totals": later.tables["totals"], "joint": Sparse.of(coords[[0, 1, 3, 2]], amounts)}
    of_labels = replace(settings, task=task_for(paired=True), bins=None, loss=False, models=2)
    return _holding(of_labels, replace(later, tables=tables))
