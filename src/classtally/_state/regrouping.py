"""Cutting a state into other slices, without its rows."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from classtally._state.coverage import NO_COVERAGE
from classtally._state.origin import Origin
from classtally._state.pruning import occupied_part
from classtally._state.sparse import Array, Table
from classtally._state.state import State
from classtally._state.tables import ROWS
from classtally._state.tally import CLUSTER, MODEL, Tally
from classtally._support.errors import ClasstallyWarning, InputError, quote, quote_some, warn
from classtally._support.labels import GroupKey, Label, as_label, sort_key
from classtally._support.terms import or_flag

Test = Callable[[Label | None], bool]


def sum_by(table: Array, places: Array, owners: Array, size: int) -> Array:
    """`size` entries, to which each of `table[places]` is added at its owner."""
    sums = np.zeros((size, *table.shape[1:]), table.dtype)
    order = np.argsort(owners, kind="stable")
    starts = np.flatnonzero(np.diff(owners[order], prepend=-1))
    if len(starts):
        sums[owners[order[starts]]] = np.add.reduceat(table[places[order]], starts)
    return sums


def with_keys(tally: Tally, keys: Sequence[GroupKey | None], names: tuple[str, ...]) -> Tally:
    """The tally with a new key for each group. Equal ones are added up, and those with None go."""
    slots: dict[GroupKey, int] = {(): 0}
    owners = np.array([-1 if key is None else slots.setdefault(key, len(slots)) for key in keys])
    kept = np.flatnonzero(owners >= 0)
    size = len(slots)
    tables: dict[str, Table] = {
        name: sum_by(table, kept, owners[kept], size) if isinstance(table, np.ndarray) else table.mapped([owners])
        for name, table in tally.tables.items()
    }
    return replace(tally, tables=tables, groups=list(slots), group_names=names if len(slots) > 1 else ())


def slice_columns(state: State) -> tuple[tuple[str, ...], list[GroupKey]]:
    """The names and keys of its groups; or if it has counted no row, those of the slices that it has left out."""
    coverage = state.origin.coverage
    if state.group_names or not coverage:
        return state.group_names, state.groups.keys
    return coverage.names, [(), *coverage.by_slice()]


def key_tests(state: State, where: Any) -> dict[str, Test]:
    """The argument `where`, as tests. A key that no slice has draws a warning."""
    if not isinstance(where, Mapping | None):
        raise InputError(f"where is {quote(where)}. Pass a mapping from group columns to their keys.")
    tests: dict[str, Test] = {}
    for name, wanted in (where or {}).items():
        listed = list(wanted) if isinstance(wanted, Iterable) and not isinstance(wanted, str | bytes) else [wanted]
        keys = [None if key is None else as_label(key, f"where[{name!r}]") for key in listed]
        tests[name] = set(keys).__contains__
        if name in state.group_names:
            part = state.group_names.index(name)
            if absent := set(keys).difference(key[part] for key in state.groups.keys[1:]):
                warn(ClasstallyWarning("unknown key", f"No slice has {quote_some(absent)} for {quote(name)}."))
    return tests


def regrouped(
    state: State,
    by: Sequence[str],
    where: Mapping[str, Test],
    changes: Mapping[str, Callable[[Any], Label | None]] | None = None,
) -> State:
    """A new state of the slices that pass `where`, sliced `by` some of their columns, after `changes` to those."""
    with state.lock:
        tally = state.view()
        own = [name for name in slice_columns(state)[0] if name not in (MODEL, CLUSTER)]
        for name in [*by, *where]:
            if name not in own and (state.rows or own):
                known = f"Pass one of {quote_some(own)}" if own else f"Count the rows with groups={or_flag('--by')}"
                raise InputError(f"The state is not sliced by {quote(name)}. {known}.")
        if len(set(by)) < len(by):
            raise InputError(f"by names {quote_some(by)}. Name each column once.")
        names = (*{MODEL}.intersection(state.group_names), *by, *{CLUSTER}.intersection(state.group_names))
        kept = defaultdict(set)

        def new_key(row: dict[str, Any], names: Sequence[str]) -> GroupKey | None:
            if not all(test(row[name]) for name, test in where.items()):
                return None
            for name in where:
                kept[name].add(row[name])
            row |= {name: change(row[name]) for name, change in (changes or {}).items()}
            return tuple(row[name] for name in names)

        keys = [new_key(dict(zip(tally.group_names, key, strict=True)), names) for key in tally.groups[1:]]
        cut = with_keys(tally, [None if where else (), *keys], names)
        coverage = tally.origin.coverage.with_keys(by, lambda row: new_key(row, by))
        made = State(state.settings)
        if where:
            before, after = (np.asarray(part.tables["totals"]) for part in (tally, cut))
            after[0, ROWS + 1 :] = before[0, ROWS + 1 :]  # these rows have no key, so any filter keeps them
            options = dict(tally.origin.options or {})
            earlier = options["slices"] if isinstance(options.get("slices"), dict) else {}
            options["slices"] = earlier | {name: sorted(kept[name], key=sort_key) for name in where}
            filtered = (tally.rows - cut.rows) // state.settings.copies_of_a_row
            origin = _without_gaps(tally.origin, tally.origin.coverage.totals() - coverage.totals())
            origin = origin.plus(Origin(left_out={"filtered": filtered}))
            cut.origin = replace(origin, options=options)
        # More rows of its inputs wouldn't be cut alike.
        cut.origin = replace(cut.origin, inputs=(), coverage=coverage if by else NO_COVERAGE)
        made.add(cut)
    if not where:
        return made
    pruned = State(state.settings)
    pruned.add(occupied_part(made))
    return pruned


def _without_gaps(origin: Origin, gaps: Counter[str]) -> Origin:
    """The rows that these gaps left out are filtered with their slices. Misses were counted, and go with the counts."""
    are_misses = (origin.options or {}).get("unanswered") == "miss"
    left_out = Counter(origin.left_out) - gaps
    left_out["filtered"] += gaps["unlabelled"] + (0 if are_misses else gaps["unanswered"])
    return replace(origin, left_out=left_out)
