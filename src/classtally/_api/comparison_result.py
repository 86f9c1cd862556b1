"""What a comparison says: each model's result, and the differences between them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np

from classtally._api import pickling
from classtally._api.groups import Groups
from classtally._api.pair import Pair
from classtally._metrics import differences
from classtally._metrics.choice import Options
from classtally._metrics.distributions import mcnemar_p_value
from classtally._metrics.evaluate import evaluate
from classtally._metrics.formulas import margins
from classtally._metrics.intervals import Difference, has_interval
from classtally._metrics.slicing import Slicing
from classtally._metrics.tables import ResultTables, cells_of
from classtally._reports.changes import comparison_outline
from classtally._reports.outline import MAX_ROWS
from classtally._reports.scores import number
from classtally._reports.selection import change_metrics
from classtally._reports.slices import SLICE_METRICS, shown, slicings
from classtally._reports.subject import TwoResults, subject_of
from classtally._reports.summary import summarize
from classtally._reports.summary_types import ComparisonSummary
from classtally._reports.text import lay_out
from classtally._reports.warnings import few_rows_warnings
from classtally._state.regrouping import with_keys
from classtally._state.snapshot import Snapshot, snapshot_of
from classtally._state.sparse import Sparse, Table
from classtally._state.state import State
from classtally._state.tables import WEIGHTLESS
from classtally._state.tally import Tally
from classtally._support.errors import InputError
from classtally._support.public import public
from classtally._tasks import task_for


@public
class McNemar(NamedTuple):
    """The rows that only one model got right, and the exact p-value of their split."""

    only_a: int
    only_b: int
    p_value: float


@public
class ComparisonResult(Pair):
    """Get one from `Comparison.result`. Both models have the labels of either, and intervals are paired."""

    def __init__(self, joint: Snapshot, models: tuple[Snapshot, Snapshot], groups: Any = None) -> None:
        self._snapshot = joint
        self._models = models
        self._groups = groups
        self._a, self._b = (ResultTables(model, groups) for model in models)

    @property
    def n(self) -> int:
        return self._a.n

    @property
    def groups(self) -> Mapping[Any, "ComparisonResult"]:
        """A comparison for each slice, as in `Result.groups`."""
        return Groups(self._a, lambda place: self._part([place]))

    def _part(self, groups: Any) -> "ComparisonResult":
        return ComparisonResult(self._snapshot, self._models, groups)

    @cached_property
    def _joint(self) -> Any:
        return None if self._a.settings.task.has_sentences else cells_of(self._snapshot, "joint", self._groups)

    def _difference(self, name: str, level: float, options: Options) -> Difference:
        return differences.paired(self._a, self._b, self._joint, name, level, options)

    def __getstate__(self) -> dict[str, Any]:
        if self._groups is None:
            return {"saved": pickling.saved_bytes(self._snapshot)}
        return {"whole": pickling.shared_whole(self._snapshot, lambda: self._part(None)), "groups": self._groups}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "saved" in state:
            result = comparison_result_of(pickling.saved_state(state["saved"]))
        elif "whole" in state:
            result = ComparisonResult._part(state["whole"], state["groups"])
        else:  # the attributes of an earlier release's
            result = comparison_result_of(pickling.from_old_snapshot(state["_snapshot"]))._part(state["_groups"])
        vars(self).update(vars(result))

    def mcnemar(self) -> McNemar:
        """McNemar's exact test of equal accuracy, with fields `only_a`, `only_b` and `p_value`."""
        if self._a.has_clusters or self._joint is None:
            raise InputError('McNemar\'s test needs independent rows. With clusters=, use difference("accuracy").')
        if self._a.weighted:
            raise InputError(
                "McNemar's test counts rows, so it can't use sample_weight. For repeated rows, pass counts=."
            )
        only_a, only_b = differences.disagreements(self._joint)
        return McNemar(only_a, only_b, mcnemar_p_value(only_a, only_b) if self.n else math.nan)

    def to_dict(self, *, exclude: Any = None) -> dict[str, Any]:
        """Everything in a report, as JSON values. Intervals and p-values are None where there are none."""
        return self._summary(exclude, None)

    def _summary(self, exclude: Any, most: int | None) -> dict[str, Any]:
        a, b = (summarize(tables, exclude, slices=False) for tables in (self._a, self._b))
        options = Options(exclude=a["excluded"] or None)
        *own, (finest, groups, parts) = [(each, *self._slices(each, options, most)) for each in slicings(self._a)]
        few_rows = (
            few_rows_warnings(self._a, "macro_f1", options, parts) if has_interval(self._a, "macro_f1", options) else ()
        )
        return {
            "n": self.n,
            "task": "comparison",
            "interval_level": 0.95,
            **self._tests(change_metrics(), options),
            "classes": self._class_entries(),
            "groups_by": [{"column": each.names[0], "count": len(each), "groups": entries} for each, entries, _ in own],
            "group_count": len(finest),
            "groups": groups,
            "a": a,
            "b": b,
            "source": a["source"],
            "gates": [],
            "warnings": list(dict.fromkeys([*a["warnings"], *b["warnings"], *map(str, few_rows)])),
        }

    def _slices(self, slicing: Slicing, options: Options, most: int | None) -> tuple[list[Any], list[ResultTables]]:
        def changes() -> Any:
            sides = (slicing, Slicing(self._b, slicing.names))
            first, second = (side.each(lambda stack: evaluate(stack, "macro_f1", options)) for side in sides)
            return second - first

        places = shown(slicing, changes, most).tolist()
        parts = list(map(slicing.part, places))
        return [
            {
                "key": dict(zip(slicing.names, slicing.keys[place], strict=True)),
                "n": part.n,
                **self._part(part.groups)._tests(SLICE_METRICS, options),
            }
            for place, part in zip(places, parts, strict=True)
        ], parts

    def _tests(self, names: Sequence[str], options: Options) -> dict[str, Any]:
        test = [np.nan] * 3 if self._a.weighted or self._a.has_clusters or self._joint is None else self.mcnemar()
        return {
            "differences": self._differences(names, options),
            "mcnemar": dict(zip(McNemar._fields, map(number, test), strict=True)),
        }

    def __str__(self) -> str:
        return lay_out(comparison_outline(cast(ComparisonSummary, self._summary(None, MAX_ROWS)), ("A", "B")))

    def __repr__(self) -> str:
        return f"<ComparisonResult: {self.n:,} rows>"


@subject_of.register(ComparisonResult)
def _subject(result: ComparisonResult) -> TwoResults:
    def summary(exclude: Any, most: int | None) -> ComparisonSummary:
        return cast(ComparisonSummary, result._summary(exclude, most))

    def difference(a: ResultTables, _: ResultTables, name: str, level: float, options: Options) -> Difference:
        part = result if a is result._a else result._part(a.groups)
        return part._difference(name, level, options)

    return TwoResults((result._a, result._b), result._a.snapshot.group_names, summary, difference)


def comparison_result_of(state: State) -> ComparisonResult:
    # Both models get the whole label axis, so that their places are those of the joint table.
    with state.lock:
        joint = snapshot_of(state)
        whole = state.view()
        models = [
            (_entities if state.settings.task.has_sentences else _labels)(state, whole, model) for model in (0, 1)
        ]
    return ComparisonResult(joint, (snapshot_of(models[0]), snapshot_of(models[1])))


def _labels(state: State, joint: Tally, model: int) -> State:
    counts = State(replace(state.settings, task=task_for(), confusion=True))
    coords, amounts = joint.tables["joint"].cells()  # type: ignore[union-attr]
    (groups, true, pred) = coords[[0, 1, 2 + model]]
    shape = (len(joint.groups), len(joint.labels))
    classes = margins(true + groups * shape[1], pred + groups * shape[1], amounts, shape[0] * shape[1])
    tables: dict[str, Table] = {
        "totals": joint.tables["totals"],
        "classes": np.stack(classes[:3], axis=-1).reshape(*shape, 3),
        "pairs": Sparse.of([groups, true, pred], amounts),
    }
    counts.add(replace(joint, tables=tables))
    return counts


def _entities(state: State, both: Tally, model: int) -> State:
    counts = State(replace(state.settings, task=task_for(spans=True)))
    keys = [key[1:] if key[:1] in ((), (model,)) else None for key in both.groups]
    own = with_keys(both, keys, both.group_names[1:])
    np.asarray(own.tables["totals"])[0, WEIGHTLESS] //= 2  # these have no key, and were met once for each model
    counts.add(own)
    return counts
