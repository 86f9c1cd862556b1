"""Dropping the labels and groups that a state no longer holds anything for."""

from dataclasses import replace
from typing import Any

import numpy as np

from classtally._state.dense import Dense
from classtally._state.scores import ScoreCounts
from classtally._state.sparse import Array, as_sparse
from classtally._state.state import State
from classtally._state.tables import FN
from classtally._state.tally import Tally


def occupied_part(state: State, label_floor: float = 0, group_floor: float | None = None) -> Tally:
    """The content, less the labels whose counts add up to no more than `label_floor`.

    Groups go if they have no rows, or with `group_floor`, if their counts add up to no more than that.
    """
    tally = state.view()
    totals = np.asarray(tally.tables["totals"])
    if "joint" in tally.tables:
        labels = np.isin(np.arange(len(tally.labels)), as_sparse(tally.tables["joint"]).cells().coords[1:])
    else:
        labels = np.asarray(tally.tables["classes"])[..., : FN + 1].sum(axis=(0, 2), dtype=np.float64) > label_floor
    is_fixed = np.full(len(labels), state.settings.labels is not None)
    if state.columns and state.settings.labels is None:
        is_fixed[state.labels.locate(range(state.columns))] = True
    if label_floor and (is_fixed & ~labels).any():
        tally = _zeroed(tally, ~labels)
    labels |= is_fixed
    groups = np.asarray(totals.any(axis=1))
    if group_floor is not None:
        groups &= group_weights(state, tally) > group_floor
    groups[0] = True
    return tally if labels.all() and groups.all() else tally.restricted(state.specs, labels=labels, groups=groups)


def _zeroed(tally: Tally, faded: Array) -> Tally:
    """For labels that must stay on the axis."""
    tables = dict(tally.tables)
    classes = tables["classes"] = np.array(tables["classes"])
    classes[:, faded, : FN + 1] = 0
    for name in {"pairs", "span_errors"}.intersection(tables):
        places = np.where(faded, -1, np.arange(len(faded)))
        tables[name] = as_sparse(tables[name]).mapped([None, places, places])
    if "bins" in tables:
        bins = tables["bins"] = np.array(tables["bins"])
        bins[:, faded, :, 1] = 0
    if isinstance(scores := tables.get("scores"), ScoreCounts):
        tables["scores"] = scores.without_rows_of(faded)
    return replace(tally, tables=tables)


def group_weights(state: State, tally: Tally) -> Any:
    """The sum of the rows' weights in each group."""
    if state.settings.task.has_one_label:
        return np.asarray(tally.tables["classes"])[..., ::FN].sum(axis=(1, 2))
    if "matches" in tally.tables:
        return np.asarray(tally.tables["matches"]).sum(axis=1)
    coords, amounts = tally.tables["samples"].cells()  # type: ignore[union-attr]
    return np.bincount(coords[0], amounts, len(tally.groups))


def cleared(state: State) -> State | None:
    """The state with its counts zeroed and its labels kept; or None, if that wouldn't make it empty."""
    if state.weighted or len(state.groups.keys) > 1 or state.columns or state.origin.left_out:
        return None
    for table in state.tables.values():
        if not isinstance(table, Dense):
            return None
        table.values.fill(0)
    return state
