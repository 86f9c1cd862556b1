"""Two sets of rows: how the metrics changed, whether that is noise, and what did it."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from classtally._analysis.confusions import moved_confusions
from classtally._analysis.effects import Effects, effects_of
from classtally._api.accumulator import Accumulator
from classtally._api.one_state import state_of
from classtally._api.pair import Pair
from classtally._api.pickling import from_old_tables
from classtally._api.result import tables_of
from classtally._metrics import differences
from classtally._metrics.choice import Options
from classtally._metrics.intervals import Difference, has_interval
from classtally._metrics.registry import parse
from classtally._metrics.slicing import time_column
from classtally._metrics.tables import ResultTables
from classtally._reports.changes import MAX_NAMED, diff_outline
from classtally._reports.scores import number
from classtally._reports.selection import change_metrics
from classtally._reports.subject import TwoResults, subject_of
from classtally._reports.summary import summarize
from classtally._reports.summary_types import ByColumn, ConfusionChange, DifferenceEntry, DiffSlice, DiffSummary
from classtally._reports.text import lay_out
from classtally._reports.warnings import few_rows_warnings
from classtally._state.naming import with_booleans
from classtally._state.snapshot import Snapshot, snapshot_of
from classtally._state.state import State
from classtally._support.errors import ClasstallyWarning, InputError, quote, quote_some, warn
from classtally._support.public import public


@public
class Effect(NamedTuple):
    """What a slice adds to the change in accuracy: by its share of the rows, and by its own accuracy."""

    key: Any
    mix: float
    rate: float


@public
class Diff(Pair):
    """Get one from `classtally.diff`. `a` is before, and `b` after."""

    _undefined_f1 = np.nan  # a class that one side lacks has neither gained nor lost

    def __init__(self, before: ResultTables, after: ResultTables) -> None:
        self._a = before
        self._b = after
        first = before.snapshot
        second = after.snapshot
        self._columns = [name for name in first.group_names if name in second.group_names]
        time = time_column(first.group_names, first.groups)
        if time in self._columns and len(self._columns) > 1:
            times = [{key[side.group_names.index(time)] for key in side.groups[1:]} for side in (first, second)]
            if not times[0] & times[1]:  # with it, no slice would be on both sides
                self._columns.remove(time)

    def __getstate__(self) -> dict[str, Any]:
        return {"before": self.a, "after": self.b}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "before" in state:
            sides = tables_of(state["before"]), tables_of(state["after"])
        else:  # the attributes of an earlier release's
            sides = from_old_tables(state["_a"]), from_old_tables(state["_b"])
        Diff.__init__(self, *sides)

    def explain(self) -> list[Effect]:
        """Each slice's part in the change in accuracy, the largest first, with fields `key`, `mix` and `rate`.

        They add up to the change. Rows without a slice have the key `()`.
        """
        effects = []
        for entry in self._slices(self._columns):
            key = tuple((entry["key"] or {}).values())
            effects.append(Effect(key[0] if len(key) == 1 else key, entry["mix"], entry["rate"]))
        return effects

    def to_dict(self, *, exclude: Any = None) -> dict[str, Any]:
        """Everything in a report, as JSON values. Intervals and p-values are None where there are none."""
        return dict(self._summary(exclude))

    def _summary(self, exclude: Any, *, brief: bool = False) -> DiffSummary:
        """A `brief` one has only the classes that a text report names, and no warnings."""
        a = summarize(self._a, exclude, slices=False, brief=brief)
        b = summarize(self._b, exclude, slices=False, brief=brief)
        options = Options(exclude=[*a["excluded"], *b["excluded"]] or None)
        groups = self._slices(self._columns)
        by_column: list[ByColumn[DiffSlice]] = []
        if len(self._columns) > 1:
            for name in self._columns:
                entries = self._slices([name])
                by_column.append({"column": name, "count": len(entries), "groups": entries})
        warnings = [] if brief else [*self._warnings(), *self._few_rows_warnings(options)]
        return {
            "task": "diff",
            "interval_level": 0.95,
            "differences": self._differences(change_metrics(), options),
            "rate": sum(group["rate"] for group in groups) if groups else None,
            "mix": sum(group["mix"] for group in groups) if groups else None,
            "classes": self._class_entries(MAX_NAMED if brief else None),
            "confusions": self._confusions(),
            "groups_by": by_column,
            "group_count": len(groups),
            "groups": groups,
            "a": a,
            "b": b,
            "source": b["source"],
            "gates": [],
            "warnings": list(dict.fromkeys([*map(str, warnings), *a["warnings"], *b["warnings"]])),
        }

    def _difference(self, name: str, level: float, options: Options) -> Difference:
        return differences.unpaired(self._a, self._b, name, level, options)

    def _difference_entry(self, name: str, options: Options) -> DifferenceEntry:
        entry = super()._difference_entry(name, options)
        width = parse(name).metric.width
        if entry["low"] == -width and entry["high"] == width:
            # Bounds that rule out nothing, as for the MCC of one class, only puzzle.
            entry["low"] = None
            entry["high"] = None
        return entry

    def _slices(self, names: Sequence[str]) -> list[DiffSlice]:
        """The largest effect first."""
        if not (names and self._a.n and self._b.n):
            return []
        effects = effects_of((self._a, self._b), names)
        entries = [_slice_entry(effects, index, names) for index in range(len(effects.keys))]
        return sorted(entries, key=lambda entry: -abs(entry["effect"]))

    def _confusions(self) -> list[ConfusionChange]:
        if not all(side.settings.confusion and side.n for side in (self._a, self._b)):
            return []
        return moved_confusions(self._a, self._b)

    def _few_rows_warnings(self, options: Options) -> Iterator[ClasstallyWarning]:
        for side in (self._a, self._b):
            if has_interval(side, "macro_f1", options):
                yield from few_rows_warnings(side, "macro_f1", options)

    def _warnings(self) -> Iterator[ClasstallyWarning]:
        first = self._a.snapshot
        second = self._b.snapshot
        shared = first.shards.shared_with(second.shards)
        if shared and not _are_cut_apart(first, second):
            yield ClasstallyWarning(
                "shared rows",
                f"Both sides hold the shard {quote_some(shared)}, so they are not independent, and intervals and "
                "p-values don't hold. Count each side's rows apart; for two models on the same rows, use compare.",
            )
        if set(first.group_names) != set(second.group_names):
            mine, theirs = (quote_some(side.group_names) or "nothing" for side in (first, second))
            text = f"One side is sliced by {mine} and the other by {theirs}. Only shared columns explain the change."
            yield ClasstallyWarning("other slices", text)
        for name in ("ignore", "threshold", "spans"):
            values = [getattr(side.settings, name) for side in (first, second)]
            if values[0] != values[1]:
                text = f"The sides were counted with different {name}: {quote(values[0])} against {quote(values[1])}."
                yield ClasstallyWarning("other settings", text)
        if self._a.n and self._b.n and not _share_a_label(self._a, self._b):
            yield ClasstallyWarning("nothing in common", "The two sides have no label in common. Check their spelling.")

    def __str__(self) -> str:
        return lay_out(diff_outline(self._summary(None, brief=True)))

    def __repr__(self) -> str:
        return f"<Diff: {self._a.n:,} rows before, {self._b.n:,} after>"


@subject_of.register(Diff)
def _subject(result: Diff) -> TwoResults:
    def summary(exclude: Any, most: int | None) -> DiffSummary:
        return result._summary(exclude)  # with every slice, since their effects add up

    return TwoResults((result._a, result._b), result._columns, summary, differences.unpaired)


def _slice_entry(effects: Effects, index: int, names: Sequence[str]) -> DiffSlice:
    key = effects.keys[index]
    rate = effects.rate.item(index)
    mix = effects.mix.item(index)
    p_value = number(effects.p_values.item(index))
    entry: DiffSlice = {
        "key": dict(zip(names, key, strict=True)) if key else None,
        "n_a": effects.rows.item(0, index),
        "n_b": effects.rows.item(1, index),
        "accuracy_a": number(effects.accuracy.item(0, index)),
        "accuracy_b": number(effects.accuracy.item(1, index)),
        "rate": rate,
        "mix": mix,
        "effect": rate + mix,
        "p_value": p_value,
        "significant": None if p_value is None else p_value < 0.05,
        "presence": None,
    }
    if not entry["n_a"]:
        entry["presence"] = "appeared"
    elif not entry["n_b"]:
        entry["presence"] = "vanished"
    return entry


def _are_cut_apart(first: Snapshot, second: Snapshot) -> bool:
    """Whether they were filtered to slices that have no row in common."""
    mine = (first.origin.options or {}).get("slices")
    theirs = (second.origin.options or {}).get("slices")
    if not (isinstance(mine, dict) and isinstance(theirs, dict)):
        return False
    return any(set(keys).isdisjoint(theirs[name]) for name, keys in mine.items() if name in theirs)


def _share_a_label(a: ResultTables, b: ResultTables) -> bool:
    if a.labels and a.labels[:1] == b.labels[:1]:  # spares a dict of all classes
        return True
    return not a.places.keys().isdisjoint(b.labels)


@public
def diff(before: Accumulator, after: Accumulator) -> Diff:
    """How the metrics changed between two accumulators of different rows. For the same rows, use `Comparison`.

    The result has `difference`, `gains`, `losses`, `explain` and `to_dict`, and prints as a report.

    Examples
    --------
    >>> import classtally as ct
    >>> before = ct.Accumulator().update([1, 1], [1, 0], counts=[900, 100])
    >>> after = ct.Accumulator().update([1, 1], [1, 0], counts=[800, 200])
    >>> change = ct.diff(before, after).difference("accuracy")
    >>> round(change.estimate, 2), change.p_value < 0.001
    (-0.1, True)
    """
    for name, side in (("before", before), ("after", after)):
        if not isinstance(side, Accumulator):
            raise InputError(f"{name} is of type {type(side).__name__}. Pass an Accumulator.")
    states = state_of(before), state_of(after)
    if states[0].settings.task is not states[1].settings.task:
        tasks = [state.settings.task.name for state in states]
        raise InputError(f"One side is {tasks[0]} and the other {tasks[1]}. Count both in the same way.")
    booleans = states[0].origin.booleans | states[1].origin.booleans
    found = Diff(*(_tables(state, booleans) for state in states))
    for warning in found._warnings():
        warn(warning)
    return found


def _tables(state: State, booleans: frozenset[str]) -> ResultTables:
    if booleans - state.origin.booleans and state.settings.labels is None:
        with state.lock:
            tally = with_booleans(state.view(), booleans)
            state = State(state.settings)
            state.add(tally)
    return ResultTables(snapshot_of(state))
