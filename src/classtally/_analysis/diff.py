"""Two sets of rows: how the metrics changed, whether that is noise, and what did it."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from classtally._analysis.effects import effects_of
from classtally._api.accumulator import Accumulator
from classtally._api.one_state import state_of
from classtally._api.pair import Change, Pair
from classtally._api.pickling import from_old_tables
from classtally._api.result import tables_of
from classtally._metrics import differences
from classtally._metrics.choice import Options
from classtally._metrics.intervals import Difference, has_interval
from classtally._metrics.registry import parse
from classtally._metrics.slicing import time_column
from classtally._metrics.tables import ResultTables
from classtally._reports.changes import diff_outline
from classtally._reports.scores import numbers
from classtally._reports.selection import change_metrics
from classtally._reports.subject import TwoResults, subject_of
from classtally._reports.summary import pair_labels, summarize
from classtally._reports.summary_types import DiffSummary
from classtally._reports.text import lay_out
from classtally._reports.warnings import few_rows_warnings
from classtally._state.naming import with_booleans
from classtally._state.snapshot import snapshot_of
from classtally._state.state import State
from classtally._support.errors import ClasstallyWarning, InputError, quote, quote_some, warn
from classtally._support.public import public

_MAX_CONFUSIONS = 10


@public
class Effect(NamedTuple):
    """What a slice adds to the change in accuracy: by its share of the rows, and by its own accuracy."""

    key: Any
    mix: float
    rate: float


@public
class Diff(Pair):
    """Get one from `classtally.diff`. `a` is before, and `b` after."""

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
        entries = self._slices(self._columns)
        keys = [tuple((entry["key"] or {}).values()) for entry in entries]
        return [
            Effect(key[0] if len(key) == 1 else key, entry["mix"], entry["rate"])
            for key, entry in zip(keys, entries, strict=True)
        ]

    def to_dict(self, *, exclude: Any = None) -> dict[str, Any]:
        """Everything in a report, as JSON values. Intervals and p-values are None where there are none."""
        a, b = (summarize(tables, exclude, slices=False) for tables in (self._a, self._b))
        options = Options(exclude=[*a["excluded"], *b["excluded"]] or None)
        groups = self._slices(self._columns)
        own = {name: self._slices([name]) for name in self._columns if len(self._columns) > 1}
        tested = (side for side in (self._a, self._b) if has_interval(side, "macro_f1", options))
        warnings = [
            *self._warnings(),
            *(each for side in tested for each in few_rows_warnings(side, "macro_f1", options)),
        ]
        return {
            "task": "diff",
            "interval_level": 0.95,
            "differences": self._differences(change_metrics(), options),
            "rate": sum(group["rate"] for group in groups) if groups else None,
            "mix": sum(group["mix"] for group in groups) if groups else None,
            "classes": self._class_entries(),
            "confusions": self._confusions(),
            "groups_by": [{"column": name, "count": len(each), "groups": each} for name, each in own.items()],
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

    def _differences(self, names: Sequence[str], options: Options) -> dict[str, Any]:
        found = super()._differences(names, options)
        for name, entry in found.items():  # bounds that rule out nothing, as for the MCC of one class, only puzzle
            metric = parse(name).metric
            if entry["high"] == metric.highest - metric.lowest == -(entry["low"] or 0):
                entry["low"] = entry["high"] = None
        return found

    def _changes(self, zero_division: float = np.nan) -> list[Change]:
        return super()._changes(zero_division)  # a class that one side lacks has neither gained nor lost

    def _slices(self, names: Sequence[str]) -> list[dict[str, Any]]:
        if not (names and self._a.n and self._b.n):
            return []
        keys, rows, accuracy, rate, mix, p_values = effects_of((self._a, self._b), names)
        columns = {"n_a": rows[0], "n_b": rows[1], "accuracy_a": accuracy[0], "accuracy_b": accuracy[1]}
        columns |= {"rate": rate, "mix": mix, "effect": rate + mix, "p_value": p_values}
        entries = [
            {"key": dict(zip(names, key, strict=True)) if key else None, **dict(zip(columns, values, strict=True))}
            for key, *values in zip(keys, *map(numbers, columns.values()), strict=True)
        ]
        for entry in entries:
            entry["significant"] = None if entry["p_value"] is None else entry["p_value"] < 0.05
            entry["presence"] = "appeared" if not entry["n_a"] else None if entry["n_b"] else "vanished"
        return sorted(entries, key=lambda entry: -abs(entry["effect"]))

    def _confusions(self) -> list[dict[str, Any]]:
        if not all(side.settings.confusion and side.n for side in (self._a, self._b)):
            return []
        a, b = map(_mistakes, (self._a, self._b))
        moved = sorted(a | b, key=lambda cell: -abs(b.get(cell, 0) - a.get(cell, 0)))[:_MAX_CONFUSIONS]
        return [
            {"true": true, "predicted": pred, "a": first, "b": second, "change": second - first}
            for true, pred in moved
            if (first := a.get((true, pred), 0.0)) != (second := b.get((true, pred), 0.0))
        ]

    def _warnings(self) -> Iterator[ClasstallyWarning]:
        first = self._a.snapshot
        second = self._b.snapshot
        cuts: list[Any] = [(side.origin.options or {}).get("slices") for side in (first, second)]
        are_apart = all(isinstance(cut, dict) for cut in cuts) and any(
            set(keys).isdisjoint(cuts[1].get(name, keys)) for name, keys in cuts[0].items()
        )
        if (shared := first.shards.shared_with(second.shards)) and not are_apart:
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
        if self._a.n and self._b.n and self._a.places.keys().isdisjoint(self._b.labels):
            yield ClasstallyWarning("nothing in common", "The two sides have no label in common. Check their spelling.")

    def __str__(self) -> str:
        return lay_out(diff_outline(cast(DiffSummary, self.to_dict())))

    def __repr__(self) -> str:
        return f"<Diff: {self._a.n:,} rows before, {self._b.n:,} after>"


@subject_of.register(Diff)
def _subject(result: Diff) -> TwoResults:
    def summary(exclude: Any, most: int | None) -> DiffSummary:
        return cast(DiffSummary, result.to_dict(exclude=exclude))  # with every slice, since their effects add up

    return TwoResults((result._a, result._b), result._columns, summary, differences.unpaired)


def _mistakes(tables: ResultTables) -> dict[tuple[Any, Any], float]:
    ((true, pred), amounts) = tables.cells("pairs")
    labels = pair_labels(tables)
    cells = zip(true.tolist(), pred.tolist(), (amounts / tables.weight).tolist(), strict=True)
    return {(labels[own], labels[other]): share for own, other, share in cells if own != other}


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
