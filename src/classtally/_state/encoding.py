"""A state as a header entry and named arrays, and back."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from classtally._state.axis import Keys, as_list
from classtally._state.settings import Settings, too_large
from classtally._state.snapshot import Snapshot
from classtally._state.sparse import Array, Sparse, Table
from classtally._state.state import State
from classtally._state.tally import Tally
from classtally._state.task import TableSpec
from classtally._support.labels import INT64_MAX, as_label, as_labels


def encode(state: State, prefix: str) -> tuple[dict[str, Any], dict[str, Array]]:
    """Equal states give equal output, whatever order their labels and rows came in."""
    with state.lock:
        snapshot, shards, has_unnamed_rows = Snapshot(state), sorted(state.shards), state.has_unnamed_rows
    entry = {
        "labels": as_list(snapshot.labels) if state.settings.labels is None else None,
        "groups": as_list(snapshot.groups),
        "group_names": snapshot.group_names,
        "weighted": snapshot.weighted,
        "columns": snapshot.columns,
        "shards": shards,
        "has_unnamed_rows": has_unnamed_rows,
    }
    arrays: dict[str, Array] = {}
    for name, spec in snapshot.specs.items():
        if spec.sparse:
            arrays[f"{prefix}{name}.cells"], arrays[prefix + name] = snapshot.cells(name)
        else:
            arrays[prefix + name] = snapshot.dense(name)
    return entry, arrays


def decode(settings: Settings, entry: Mapping[str, Any], arrays: Mapping[str, Array], prefix: str) -> State:
    """The state that `encode` was given. Raises `ValueError`, `KeyError` or `TypeError` on nonsense."""
    state = State(settings)
    widened = 8 * sum(array.size for name, array in arrays.items() if name.startswith(prefix))
    if widened > settings.max_bytes:
        raise too_large(widened, settings.max_bytes)
    labels: Keys = as_labels(entry["labels"], "labels") if settings.axis is None else settings.axis.order().keys
    names = tuple(map(str, entry["group_names"]))
    groups = [tuple(None if part is None else as_label(part, "groups") for part in key) for key in entry["groups"]]
    if groups[0] != () or len(set(groups)) < len(groups) or any(len(key) != len(names) for key in groups[1:]):
        raise ValueError("the group keys don't fit together")
    if settings.axis is None and len(set(labels)) < len(labels):
        raise ValueError("a label is listed twice")
    weighted = bool(entry["weighted"])
    tables = {
        name: _read_table(arrays, prefix + name, spec, spec.shape(len(groups), len(labels)), weighted)
        for name, spec in state.specs.items()
    }
    if sum(arrays[f"{prefix}totals"].ravel().tolist()) > INT64_MAX:
        raise ValueError("the totals overflow")
    columns = None if entry["columns"] is None else int(entry["columns"])
    shards = set(map(str, entry["shards"]))
    state.add(Tally(labels, tables, groups, names, weighted, columns, shards, bool(entry["has_unnamed_rows"])))
    return state


def _read_table(
    arrays: Mapping[str, Array], name: str, spec: TableSpec, shape: tuple[int, ...], weighted: bool
) -> Table:
    stored, is_float = arrays[name], spec.is_float(weighted)
    amounts = stored.astype(np.float64 if is_float else np.int64)
    if is_float != (stored.dtype.kind == "f") or not 0 <= amounts.min(initial=0) <= amounts.max(initial=0) < np.inf:
        raise ValueError(f"{name} holds impossible counts")
    if not spec.sparse:
        if amounts.shape != shape:
            raise ValueError(f"{name} has the wrong shape")
        return amounts
    coords = arrays[f"{name}.cells"]
    if amounts.ndim != 1 or coords.shape != (len(shape), len(amounts)) or not (shape > coords.T).all():
        raise ValueError(f"{name} has cells outside its axes")
    return Sparse.of(coords, amounts)
