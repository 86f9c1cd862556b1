"""What a comparison says: each model's result, and the differences between them."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

from classtally._api import pickling
from classtally._api.groups import Groups
from classtally._api.models import Models, against_first, models_of
from classtally._api.pair import Pair
from classtally._metrics import differences
from classtally._metrics.choice import Options
from classtally._metrics.distributions import mcnemar_p_value
from classtally._metrics.intervals import Difference, has_interval
from classtally._metrics.slicing import Slicing
from classtally._metrics.tables import ResultTables, cells_of
from classtally._reports.changes import MAX_NAMED
from classtally._reports.coverage import coverage_of
from classtally._reports.focus import Asked, Focus, Measure
from classtally._reports.means import untested_warnings
from classtally._reports.outline import MAX_ROWS
from classtally._reports.ranking import corrected, ranking_summary
from classtally._reports.scores import lacking, number
from classtally._reports.slices import SLICE_METRICS, goodness, shown, slicings
from classtally._reports.subject import ManyResults, TwoResults, subject_of
from classtally._reports.summary import NOTHING_ASKED, absent_class_warnings, answered_share, source_of, summarize
from classtally._reports.summary_types import ByColumn, ComparisonSlice, ComparisonSummary, McNemarEntry, RankingSummary
from classtally._reports.text import render_text
from classtally._reports.verdict import comparison_verdict, model_names
from classtally._reports.warnings import few_rows_warnings, sample_warnings
from classtally._state.snapshot import Snapshot
from classtally._state.sparse import Array
from classtally._state.state import State
from classtally._support.errors import InputError, warn
from classtally._support.public import public


@public
class McNemar(NamedTuple):
    """The rows that only one model got right, and the exact p-value of their split."""

    only_a: int
    only_b: int
    p_value: float


@public
class ComparisonResult(Pair):
    """Get one from `Comparison.result`. Both models have the labels of either, and intervals are paired."""

    def __init__(self, whole: Snapshot, models: Models, groups: Any = None) -> None:
        self._snapshot = whole
        self._models = models
        self._groups = groups
        self._a = ResultTables(models.a, groups)
        self._b = ResultTables(models.b, groups)

    @property
    def n(self) -> int:
        return self._a.n

    @property
    def groups(self) -> Mapping[Any, "ComparisonResult"]:
        """A comparison for each slice, as in `Result.groups`."""
        return Groups(self._a, lambda place: self._part([place]))

    @property
    def against_first(self) -> tuple["ComparisonResult", ...]:
        """For each model after the first, its comparison with the first. `a` and `b` here are the first two."""
        return self._pairs if self._has_many_models else (self,)

    @cached_property
    def _pairs(self) -> tuple["ComparisonResult", ...]:
        state = pickling.state_from(self._snapshot)
        states = (against_first(state, model) for model in range(1, state.settings.models))
        return tuple(comparison_result_of(pair)._part(self._groups) for pair in states)

    def _part(self, groups: Any) -> "ComparisonResult":
        return ComparisonResult(self._snapshot, self._models, groups)

    @cached_property
    def _joint(self) -> Any:
        return None if self._models.joint is None else cells_of(self._models.joint, "joint", self._groups)

    def _difference(self, name: str, level: float, options: Options) -> Difference:
        return differences.paired(self._a, self._b, self._joint, name, level, options)

    def _has_test(self, name: str, options: Options) -> bool:
        return super()._has_test(name, options) and (self._joint is not None or self._a.has_clusters)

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
            raise InputError(
                'McNemar\'s test needs independent rows of one label. With clusters=, use difference("accuracy").'
            )
        if self._a.weighted:
            raise InputError(
                "McNemar's test counts rows, so it can't use sample_weight. For repeated rows, pass counts=."
            )
        for warning in sample_warnings(self._a):
            warn(warning)
        return self._mcnemar()

    def _mcnemar(self) -> McNemar:
        only_a, only_b = differences.disagreements(self._joint)
        return McNemar(only_a, only_b, mcnemar_p_value(only_a, only_b) if self.n else math.nan)

    def to_dict(self, *, exclude: Any = None) -> dict[str, Any]:
        """Everything in a report, as JSON values. Intervals and p-values are None where there are none."""
        summarize_all = self._ranking if self._has_many_models else self._summary
        return dict(summarize_all(exclude, NOTHING_ASKED, None))

    @property
    def _has_many_models(self) -> bool:
        return self._snapshot.settings.models > 2

    def _ranking(self, exclude: Any, asked: Asked, most: int | None) -> RankingSummary:
        pairs = [pair._summary(exclude, asked, None, slices=False) for pair in self._pairs]
        sides = [self._pairs[0]._a, *(pair._b for pair in self._pairs)]
        return ranking_summary(pairs, sides, source_of(self._a), Focus(sides, pairs[0]["a"]["excluded"], asked), most)

    def _summary(
        self, exclude: Any, asked: Asked, most: int | None, *, slices: bool = True, brief: bool = False
    ) -> ComparisonSummary:
        """Of the first two models. A `brief` one has only the classes that a text report names."""
        sides = (self._a, self._b)
        a, b = (summarize(side, exclude, slices=False, brief=brief, asked=asked) for side in sides)
        focus = Focus(sides, a["excluded"], asked)
        *coarse, finest = slicings(self._a)
        by_column: list[ByColumn[ComparisonSlice]] = []
        groups: list[ComparisonSlice] = []
        indices = None
        if slices:
            for slicing in coarse:
                entries, _ = self._slices(slicing, focus, most)
                by_column.append({"column": slicing.names[0], "count": len(slicing), "groups": entries})
            groups, indices = self._slices(finest, focus, most)
        warnings = [*a["warnings"], *b["warnings"], *absent_class_warnings(sides, focus.chosen)]
        warnings += untested_warnings(sides, focus.chosen)
        if has_interval(self._a, "macro_f1", focus.options):
            warnings += map(str, few_rows_warnings(self._a, "macro_f1", focus.options, indices))
        changes = self._all_differences(focus)
        metric = focus.leading[0].key
        return {
            "n": self.n,
            "task": "comparison",
            "interval_level": 0.95,
            "differences": changes,
            "mcnemar": self._mcnemar_entry(),
            "classes": self._class_entries(MAX_NAMED if brief else None),
            "groups_by": by_column,
            "group_count": len(finest),
            "groups": groups,
            "a": a,
            "b": b,
            "source": a["source"],
            "gates": [],
            "warnings": list(dict.fromkeys(warnings)),
            "leading": [measure.key for measure in focus.chosen],
            "answered": [answered_share(self._a, model) for model in range(2)],
            **coverage_of(self._a, only_gaps=most is not None or not slices),
            "verdict": comparison_verdict(a, metric, changes[metric], model_names(a["source"])),
        }

    def _slices(self, slicing: Slicing, focus: Focus, most: int | None) -> tuple[list[ComparisonSlice], Array]:
        """The entries, and their indices among the slices."""

        def gains() -> Array:
            return goodness(Slicing(self._b, slicing.names), focus.first) - goodness(slicing, focus.first)

        measures = [*focus.measures(SLICE_METRICS), *focus.tested]
        indices = shown(slicing, gains, most)
        entries: list[ComparisonSlice] = []
        for index in indices.tolist():
            part = self._part(slicing.part(index).groups)
            (lacked_by_a,) = lacking(part._a, focus.tested)
            (lacked_by_b,) = lacking(part._b, focus.tested)
            entries.append(
                {
                    "key": dict(zip(slicing.names, slicing.keys[index], strict=True)),
                    "n": part.n,
                    "differences": part._differences(measures),
                    "mcnemar": part._mcnemar_entry(),
                    "lacks_class": list(dict.fromkeys([*lacked_by_a, *lacked_by_b])),
                }
            )
        return entries, indices

    def _mcnemar_entry(self) -> McNemarEntry:
        if self._a.weighted or self._a.has_clusters or self._joint is None:
            return {"only_a": None, "only_b": None, "p_value": None}
        test = self._mcnemar()
        return {"only_a": test.only_a, "only_b": test.only_b, "p_value": number(test.p_value)}

    def __str__(self) -> str:
        if self._has_many_models:
            return render_text(self._ranking(None, NOTHING_ASKED, MAX_ROWS))
        return render_text(self._summary(None, NOTHING_ASKED, MAX_ROWS, brief=True))

    def __repr__(self) -> str:
        return f"<ComparisonResult: {self.n:,} rows>"


@subject_of.register(ComparisonResult)
def _subject(result: ComparisonResult) -> TwoResults | ManyResults:
    pairs = [_pair_subject(result.against_first, pair) for pair in result.against_first]
    if not result._has_many_models:
        return pairs[0]
    return ManyResults(model_names(source_of(result._a), len(pairs) + 1), pairs, result._ranking)


def _pair_subject(family: tuple[ComparisonResult, ...], pair: ComparisonResult) -> TwoResults:
    """`family` holds every pair that is tested, for whose number the p-values are corrected."""

    def difference(a: ResultTables, _: ResultTables, measure: Measure, level: float) -> Difference:
        parts = family if a is pair._a else [each._part(a.groups) for each in family]
        found = [part._tested(measure, level) for part in parts]
        place = family.index(pair)
        p_value = corrected([each.p_value for each in found])[place]
        return found[place]._replace(p_value=math.nan if p_value is None else p_value)

    return TwoResults((pair._a, pair._b), pair._a.snapshot.group_names, pair._summary, difference)


def comparison_result_of(state: State) -> ComparisonResult:
    with state.lock:
        models = models_of(state)
        whole = Snapshot(state) if state.settings.counts_models_apart or models.joint is None else models.joint
    return ComparisonResult(whole, models)
