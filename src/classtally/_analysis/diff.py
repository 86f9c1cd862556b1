"""Two sets of rows: how the metrics changed, whether that is noise, and what did it."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from classtally._analysis.alignment import aligned
from classtally._analysis.confusions import moved_confusions
from classtally._analysis.effects import Effects, SlicedSides
from classtally._api.accumulator import Accumulator
from classtally._api.one_state import state_of
from classtally._api.pair import Pair
from classtally._api.pickling import from_old_tables
from classtally._api.result import tables_of
from classtally._metrics import differences
from classtally._metrics.choice import Options
from classtally._metrics.intervals import Difference, has_interval
from classtally._metrics.names import one_metric, options_used
from classtally._metrics.registry import parse
from classtally._metrics.slicing import time_column
from classtally._metrics.tables import ResultTables
from classtally._reports.changes import MAX_NAMED
from classtally._reports.coverage import coverage_of
from classtally._reports.diff_outline import CLASSES_KEY
from classtally._reports.focus import Asked, Focus, Measure
from classtally._reports.means import is_mean, mean_difference, untested_warnings
from classtally._reports.scores import numbers
from classtally._reports.subject import TwoResults, subject_of
from classtally._reports.summary import NOTHING_ASKED, absent_class_warnings, summarize
from classtally._reports.summary_types import (
    ByColumn,
    ConfusionChange,
    DifferenceEntry,
    DiffSlice,
    DiffSummary,
    Explanation,
    Key,
    SliceEffect,
)
from classtally._reports.text import render_text
from classtally._reports.verdict import SIGNIFICANT, diff_verdict
from classtally._reports.warnings import few_rows_warnings, option_warnings
from classtally._state.snapshot import Snapshot
from classtally._support.errors import ClasstallyWarning, InputError, quote, quote_some, warn
from classtally._support.public import public


@public
class Effect(NamedTuple):
    """What a slice adds to the change in a metric: by its share of the rows, and by its own rows."""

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

    def explain(
        self, metric: str = "accuracy", *, label: Any = None, exclude: Any = None, pos_label: Any = None
    ) -> list[Effect]:
        """Each slice's part in the change in a metric, the largest first, with fields `key`, `mix` and `rate`.

        For a metric of the counts they add up to the change. Rows without a slice have the key `()`, and the effect
        of classes that only one side has is under "(classes)". For a metric of scores, such as ROC AUC, `rate` is
        the slice's own change, and a warning says that those don't add up. The keywords are those of `Result.metric`;
        `pos_label` is by default the class that a report takes for the positive one.

        Examples
        --------
        >>> import classtally as ct
        >>> rows = ["fraud", "fraud", "ok"]
        >>> before = ct.Accumulator().update(rows, rows, groups=["wire", "card", "card"])
        >>> after = ct.Accumulator().update(rows, ["ok", "fraud", "ok"], groups=["wire", "card", "card"])
        >>> [(effect.key, round(effect.rate, 2)) for effect in ct.diff(before, after).explain("recall[fraud]")]
        [('wire', -0.5), ('card', 0.0)]
        """
        measure = self._measure(metric, Options(exclude=exclude, label=label), pos_label)
        sliced = self._sliced(self._columns)
        if sliced is None:
            return []
        effects = sliced.effects(measure, with_tests=False)
        keys = [key[0] if len(key) == 1 else key for key in sliced.keys]
        if effects.adds_up:
            found = list(map(Effect, keys, effects.mix.tolist(), effects.rate.tolist()))
            if effects.classes:
                found.append(Effect(CLASSES_KEY, effects.classes, 0.0))
        else:
            text = f"Each rate is a slice's own change in {metric}. These don't add up to the change of the whole."
            warn(ClasstallyWarning("not additive", text))
            changes = (effects.values[1] - effects.values[0]).tolist()
            found = [Effect(key, 0.0, change) for key, change in zip(keys, changes, strict=True)]
        return sorted(found, key=lambda effect: (math.isnan(effect.rate), -abs(effect.rate + effect.mix)))

    def _measure(self, metric: str, passed: Options, pos_label: Any) -> Measure:
        request, _ = one_metric(self._b, metric, passed, "explanation")
        focus = Focus((self._a, self._b), (), NOTHING_ASKED)
        if pos_label is None and passed.label is None:
            (measure,) = focus.expanded(request)
            measure = measure._replace(options=measure.options._replace(exclude=passed.exclude))
        else:
            passed = passed if pos_label is None else passed._replace(pos_label=pos_label)
            measure = Measure(request, request.name, one_metric(self._b, metric, passed, "explanation")[1])
        for side in (self._a, self._b):
            measure.value(side)  # refuses what the states can't give, even without slices
        used = options_used(request, self._a.settings.task.name, passed.label is not None)
        of_b = list(option_warnings(self._b, used, passed))
        for warning in option_warnings(self._a, used, passed):
            if warning in of_b:  # a label may be on one side only
                warn(warning)
        for text in absent_class_warnings((self._a, self._b), [measure]):
            warn(ClasstallyWarning("unknown label", text))
        return measure

    def to_dict(self, *, exclude: Any = None) -> dict[str, Any]:
        """Everything in a report, as JSON values. Intervals and p-values are None where there are none."""
        return dict(self._summary(exclude, NOTHING_ASKED))

    def _summary(self, exclude: Any, asked: Asked, *, brief: bool = False) -> DiffSummary:
        """A `brief` one has only the classes that a text report names, and no warnings."""
        sides = (self._a, self._b)
        a, b = (summarize(side, exclude, slices=False, brief=brief, asked=asked) for side in sides)
        for side, own in zip(sides, (a, b), strict=True):
            covered = coverage_of(side, only_gaps=brief)
            own["coverage"] = covered["coverage"]
            own["coverage_by"] = covered["coverage_by"]
        focus = Focus(sides, [*a["excluded"], *b["excluded"]], asked)
        groups, explained = self._slices(self._columns, focus)
        by_column: list[ByColumn[DiffSlice]] = []
        if len(self._columns) > 1:
            for name in self._columns:
                entries, _ = self._slices([name], focus)
                by_column.append({"column": name, "count": len(entries), "groups": entries})
        warnings = [] if brief else list(map(str, [*self._warnings(), *self._few_rows_warnings(focus.options)]))
        warnings += [*absent_class_warnings(sides, focus.chosen), *untested_warnings(sides, focus.chosen)]
        changes = self._all_differences(focus)
        metric = focus.leading[0].key
        return {
            "task": "diff",
            "interval_level": 0.95,
            "differences": changes,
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
            "coverage": b["coverage"],
            "coverage_by": b["coverage_by"],
            "gates": [],
            "warnings": list(dict.fromkeys([*warnings, *a["warnings"], *b["warnings"]])),
            "leading": [measure.key for measure in focus.chosen],
            "verdict": diff_verdict(a, b, metric, changes[metric]),
            "explained": explained,
        }

    def _difference(self, name: str, level: float, options: Options) -> Difference:
        return differences.unpaired(self._a, self._b, name, level, options)

    def _difference_entry(self, measure: Measure) -> DifferenceEntry:
        entry = super()._difference_entry(measure)
        width = parse(measure.name).metric.width
        if entry["low"] == -width and entry["high"] == width:
            # Bounds that rule out nothing, as for the MCC of one class, only puzzle.
            entry["low"] = None
            entry["high"] = None
        return entry

    def _sliced(self, names: Sequence[str]) -> SlicedSides | None:
        return SlicedSides((self._a, self._b), names) if names and self._a.n and self._b.n else None

    def _slices(self, names: Sequence[str], focus: Focus) -> tuple[list[DiffSlice], dict[str, Explanation]]:
        """The largest effect on accuracy first; and what they make of each leading metric's change."""
        sliced = self._sliced(names)
        if sliced is None:
            return [], {measure.key: _explanation(None) for measure in focus.tested}
        measures = {measure.key: measure for measure in [*focus.measures(["accuracy"]), *focus.tested]}
        effects = {name: sliced.effects(measure) for name, measure in measures.items()}
        by_metric = {name: _slice_effects(each) for name, each in effects.items()}
        explained = [measure.key for measure in focus.tested]
        entries = []
        for index, (key, rows) in enumerate(zip(sliced.keys, sliced.rows.T.tolist(), strict=True)):
            own = {name: by_metric[name][index] for name in explained}
            named_key = dict(zip(names, key, strict=True)) if key else None
            entries.append(_slice_entry(named_key, rows, by_metric["accuracy"][index], own))
        entries.sort(key=lambda entry: -abs(entry["effect"]))
        return entries, {name: _explanation(effects[name]) for name in explained}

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
        return render_text(self._summary(None, NOTHING_ASKED, brief=True))

    def __repr__(self) -> str:
        return f"<Diff: {self._a.n:,} rows before, {self._b.n:,} after>"


@subject_of.register(Diff)
def _subject(result: Diff) -> TwoResults:
    def summary(exclude: Any, asked: Asked, most: int | None) -> DiffSummary:
        return result._summary(exclude, asked)  # with every slice, since their effects add up

    def difference(a: ResultTables, b: ResultTables, measure: Measure, level: float) -> Difference:
        if is_mean(measure):
            return mean_difference(a, b, measure, level)
        return differences.unpaired(a, b, measure.name, level, measure.options)

    return TwoResults((result._a, result._b), result._columns, summary, difference)


def _explanation(effects: Effects | None) -> Explanation:
    if effects is None or not effects.adds_up:
        return {"adds_up": False, "rate": None, "mix": None, "classes": None}
    rate = float(effects.rate.sum())
    return {"adds_up": True, "rate": rate, "mix": float(effects.mix.sum()), "classes": effects.classes}


def _slice_effects(effects: Effects) -> list[SliceEffect]:
    before, after = effects.values
    columns = (before, after, after - before, effects.rate, effects.mix, effects.rate + effects.mix, effects.p_values)
    return [
        {
            "a": a,
            "b": b,
            "change": change,
            "rate": rate,
            "mix": mix,
            "effect": effect,
            "p_value": p_value,
            "significant": None if p_value is None else p_value < SIGNIFICANT,
        }
        for a, b, change, rate, mix, effect, p_value in zip(*map(numbers, columns), strict=True)
    ]


def _slice_entry(
    key: Key | None, rows: Sequence[int], accuracy: SliceEffect, explained: dict[str, SliceEffect]
) -> DiffSlice:
    entry: DiffSlice = {
        "key": key,
        "n_a": rows[0],
        "n_b": rows[1],
        "accuracy_a": accuracy["a"],
        "accuracy_b": accuracy["b"],
        "rate": accuracy["rate"] or 0.0,
        "mix": accuracy["mix"] or 0.0,
        "effect": accuracy["effect"] or 0.0,
        "p_value": accuracy["p_value"],
        "significant": accuracy["significant"],
        "presence": None,
        "explained": explained,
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

    The result has `difference`, `gains`, `losses`, `explain`, `report`, `check` and `to_dict`, and prints as a report.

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
    found = Diff(*aligned(*states))
    for warning in found._warnings():
        warn(warning)
    return found
