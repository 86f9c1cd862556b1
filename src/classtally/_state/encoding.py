"""A state as a header entry and named arrays, and back."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from classtally._state.axis import Keys, as_list
from classtally._state.container import narrowest_type
from classtally._state.dense import Dense
from classtally._state.origin import Origin
from classtally._state.scores import PROBABILITY, SCALE, Run, ScoreCounts
from classtally._state.settings import Settings, too_large
from classtally._state.shards import ShardIds
from classtally._state.sparse import Array, Sparse, Table, as_sparse
from classtally._state.state import State
from classtally._state.tables import TableSpec
from classtally._state.tally import Selection, Tally, select
from classtally._support.labels import INT64_MAX, as_label, as_labels

_BLOCK_CELLS = 2**17


def encode(state: State, prefix: str) -> tuple[dict[str, Any], dict[str, Array]]:
    """Equal states give equal output, whatever order their labels and rows came in."""
    with state.lock:
        (labels, label_slots) = state.labels.order()
        (groups, group_slots) = state.groups.order()
        entry = {
            "labels": as_list(labels) if state.settings.labels is None else None,
            "groups": as_list(groups),
            "group_names": state.group_names,
            "weighted": state.weighted,
            "columns": state.columns,
            "shards": sorted(state.shards),
            "has_unnamed_rows": state.has_unnamed_rows,
            "origin": state.origin.as_json(),
        }
        axes = (group_slots, len(groups)), (label_slots, len(labels))
        arrays: dict[str, Array] = {}
        for name, spec in state.specs.items():
            if spec.holds_scores:
                arrays |= _score_arrays(prefix + name, select(state.content(name), spec, *axes), state.weighted)
            elif spec.sparse:
                coords, amounts = as_sparse(select(state.content(name), spec, *axes)).cells()
                arrays[f"{prefix}{name}.cells"] = coords
                arrays[prefix + name] = amounts.astype(np.float64 if state.weighted else np.int64, copy=False)
            else:
                arrays[prefix + name] = _in_order(state.dense(name), spec, *axes)
    return entry, arrays


def _score_arrays(name: str, table: Table, weighted: bool) -> dict[str, Array]:
    """The same for scores that came as float32 and as float64."""
    assert isinstance(table, ScoreCounts)
    run = table.ordered()
    assert run.amounts is not None
    with np.errstate(over="ignore"):
        narrow = run.values.astype(np.float32, copy=False)
    return {
        f"{name}.series": run.series,
        f"{name}.sizes": run.sizes,
        f"{name}.values": narrow if np.array_equal(narrow, run.values) else run.values,
        name: run.amounts.astype(np.float64, copy=False) if weighted else run.amounts,
    }


def _in_order(table: Dense, spec: TableSpec, groups: Selection, labels: Selection) -> Array:
    """In its narrowest type, and sorted a few groups at a time, so that no other copy of it is made."""
    ordered = np.empty(spec.shape(groups[1], labels[1]), narrowest_type(table.values))
    slots = np.arange(groups[1]) if groups[0] is None else groups[0]
    step = max(1, _BLOCK_CELLS // max(1, ordered[0].size))
    for first in range(0, len(slots), step):
        own = slots[first : first + step]
        part = Dense(table.values[own], None if table.carry is None else table.carry[own])
        ordered[first : first + step] = select(part.view(len(own), labels[1], spec.label_axes), spec, (None, 0), labels)
    return ordered


def decode(settings: Settings, entry: Mapping[str, Any], arrays: Mapping[str, Array]) -> State:
    """The state that `encode` was given. Raises `ValueError`, `KeyError` or `TypeError` on nonsense."""
    state = State(settings)
    as_stored = tuple(name for name, spec in state.specs.items() if spec.holds_scores)
    widened = sum(array.nbytes if name.startswith(as_stored) else 8 * array.size for name, array in arrays.items())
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
        name: _read_table(arrays, name, spec, spec.shape(len(groups), len(labels)), weighted)
        for name, spec in state.specs.items()
    }
    if sum(arrays["totals"].ravel().tolist()) > INT64_MAX:
        raise ValueError("the totals overflow")
    columns = None if entry["columns"] is None else int(entry["columns"])
    if columns is not None and not 0 <= columns <= len(labels):
        raise ValueError("there are more columns than labels")
    shards = ShardIds(map(str, entry["shards"]))
    origin = Origin.from_json(entry.get("origin"))
    is_partly_named = bool(entry["has_unnamed_rows"])
    state.add(Tally(labels, tables, groups, names, weighted, columns, shards, is_partly_named, origin=origin))
    return state


def _read_table(
    arrays: Mapping[str, Array], name: str, spec: TableSpec, shape: tuple[int, ...], weighted: bool
) -> Table:
    stored = arrays[name]
    is_float = spec.is_float(weighted)
    amounts = stored.astype(np.float64 if is_float else np.int64)
    if is_float != (stored.dtype.kind == "f") or not 0 <= amounts.min(initial=0) <= amounts.max(initial=0) < np.inf:
        raise ValueError(f"{name} holds impossible counts")
    if not spec.sparse:
        if amounts.shape != shape:
            raise ValueError(f"{name} has the wrong shape")
        return amounts
    if spec.holds_scores:
        return _read_scores(arrays, name, shape, amounts)
    coords = arrays[f"{name}.cells"]
    if amounts.ndim != 1 or coords.shape != (len(shape), len(amounts)) or not (shape > coords.T).all():
        raise ValueError(f"{name} has cells outside its axes")
    return Sparse.of(coords, amounts)


def _read_scores(arrays: Mapping[str, Array], name: str, shape: tuple[int, ...], amounts: Array) -> ScoreCounts:
    series = arrays[f"{name}.series"].astype(np.int64)
    sizes = arrays[f"{name}.sizes"].astype(np.int64)
    values = arrays[f"{name}.values"]
    if series.shape != (len(shape), len(sizes)) or not ((series >= 0).all() and (shape > series.T).all()):
        raise ValueError(f"{name} has series outside its axes")
    if (sizes < 0).any() or not (sum(sizes.tolist()),) == values.shape == amounts.shape:
        raise ValueError(f"{name} has the wrong shape")
    probabilities = values[np.repeat(series[SCALE] == PROBABILITY, sizes)]
    if values.dtype.kind != "f" or np.isnan(values).any() or ((probabilities < 0) | (probabilities > 1)).any():
        raise ValueError(f"{name} holds impossible scores")
    return ScoreCounts.of(Run(series, sizes, values, amounts)).summed()
