"""Checking gates on a result, a comparison or a diff: on all rows, or in each slice."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from classtally._metrics.names import EVERY_CLASS
from classtally._metrics.slicing import Slicing
from classtally._metrics.stacks import Stack
from classtally._metrics.tables import ResultTables
from classtally._reports.coverage import coverage_columns, rows_by_slice
from classtally._reports.focus import Focus, Measure, has_label
from classtally._reports.gates.parsing import ROW_SHARES, Gate, require_for_slices, require_one_result
from classtally._reports.means import is_mean, why_untested
from classtally._reports.scores import extremes_of, interval_of, number
from classtally._reports.subject import ManyResults, OneResult, Subject, TwoResults
from classtally._reports.summary import LEVEL, dropped_rows, source_of
from classtally._reports.summary_types import GateOutcome
from classtally._reports.warnings import area_warnings, few_rows_warnings
from classtally._reports.wording import counts_unanswered, extremes_text, key_part
from classtally._state.origin import answered_by
from classtally._state.tables import ROWS
from classtally._support.errors import InputError, quote, quote_some
from classtally._support.labels import GroupKey
from classtally._support.terms import for_caller

_ENOUGH_WARNINGS = 3  # of too few rows, which every slice and class could repeat
_NO_ROWS = "there are no rows"


def outcomes_of(
    subject: Subject, focus: Focus, overall: Sequence[Gate], each: Sequence[Gate]
) -> tuple[list[GateOutcome], list[str]]:
    """Of the gates on all rows, and then of those on each slice; and what the reader should be told."""
    warnings: list[str] = []
    checkers: dict[str | None, _Checker]
    if isinstance(subject, ManyResults):
        names = subject.names[1:]
        checkers = {name: _Checker(pair, focus, warnings) for name, pair in zip(names, subject.pairs, strict=True)}
    else:
        checkers = {None: _Checker(subject, focus, warnings)}

    outcomes = []
    for gates, check in ((overall, _Checker.on_all_rows), (each, _Checker.in_each_slice)):
        for gate, measure in _expanded(gates, focus):
            is_same_for_all = gate.side == "a" or (gate.is_on_rows and not gate.side)
            for model, checker in checkers.items():
                found = check(checker, gate, measure)
                outcomes += found
                if model is None or is_same_for_all:
                    break
                for outcome in found:
                    outcome["model"] = model
    return outcomes, list(dict.fromkeys(warnings))


def _expanded(gates: Sequence[Gate], focus: Focus) -> Iterator[tuple[Gate, Measure]]:
    """For `[*]`, a gate for each class. With no class it stays as it is, and fails."""
    for gate in gates:
        measures = list(focus.expanded(gate.request))
        if not measures:
            yield gate, Measure(gate.request, gate.request.name, focus.options._replace(label=EVERY_CLASS))
        for measure in measures:
            yield gate._replace(text=gate.text.replace("[*]", f"[{measure.request.label}]")), measure


def _sides_of(gate: Gate, sides: Sequence[ResultTables]) -> Sequence[ResultTables]:
    return sides if gate.side is None else [sides["ab".index(gate.side)]]


class _Checker:
    """Checking adds to `warnings`."""

    def __init__(self, subject: OneResult | TwoResults, focus: Focus, warnings: list[str]) -> None:
        self._subject = subject
        self._min_rows = focus.asked.min_rows
        self._has_rows = all(side.n for side in subject.sides)
        self._warnings = warnings

    def on_all_rows(self, gate: Gate, measure: Measure) -> list[GateOutcome]:
        sides = self._subject.sides
        if isinstance(self._subject, OneResult):
            require_one_result(gate)
        value = self._value(gate, sides, measure)
        label = measure.options.label
        is_absent = label is not None and not has_label(sides, label)
        allows_absence = gate.request.name == "support" and gate.holds(value)
        if is_absent and not allows_absence:
            return [_outcome(gate, math.nan, f"no row has the label {quote(label)}")]
        if gate.figure and is_mean(measure) and (reason := why_untested(_sides_of(gate, sides), measure)):
            return [_outcome(gate, math.nan, reason)]
        outcome = _outcome(gate, value, None if self._has_rows else _NO_ROWS)
        if gate.request.statistic and (extremes := extremes_of(sides[0 if gate.side == "a" else -1], measure)):
            outcome["extremes"] = extremes
            outcome["reason"] += f", and the slices run {extremes_text(extremes)}"
        return [outcome]

    def _value(self, gate: Gate, sides: Sequence[ResultTables], measure: Measure) -> float:
        """NaN, which fails every gate, if there are no rows. `sides` are the subject's, or one slice of each."""
        name = measure.name
        sides = _sides_of(gate, sides)
        if name == "n":
            return float(min(side.n for side in sides)) or math.nan
        if name in ROW_SHARES:
            return _row_share(sides[-1], name, gate.side)
        self._warn(gate, sides, measure)
        if gate.figure is None:
            values = [float(measure.judged_value(side)) for side in sides]
            return values[0] if len(values) == 1 else values[1] - values[0]
        if gate.side or isinstance(self._subject, OneResult):
            return float(getattr(interval_of(sides[0], measure, LEVEL), gate.figure))
        a, b = sides
        return float(getattr(self._subject.difference(a, b, measure, LEVEL), gate.figure))

    def _warn(self, gate: Gate, sides: Sequence[ResultTables], measure: Measure) -> None:
        is_in_report = measure.name.startswith("macro_")  # the report speaks of the bins of macro averages
        for side in sides:
            if side.groups is None and not is_in_report and len(self._warnings) < _ENOUGH_WARNINGS:
                self._warnings += map(str, area_warnings(side, measure.name, measure.options))
            if gate.tests_rows and len(self._warnings) < _ENOUGH_WARNINGS:
                self._warnings += map(str, few_rows_warnings(side, measure.name, measure.options))

    def in_each_slice(self, gate: Gate, measure: Measure) -> list[GateOutcome]:
        """One for each slice that fails, or else one for them all."""
        if isinstance(self._subject, OneResult):
            require_one_result(gate)
        require_for_slices(gate)
        if not self._has_rows:
            return [_outcome(gate, math.nan, _NO_ROWS)]
        is_on_coverage = gate.request.name in ROW_SHARES
        side = self._subject.sides[0 if gate.side == "a" else -1]
        columns = coverage_columns(side) if is_on_coverage else self._subject.columns
        if not columns:
            raise InputError(
                for_caller(
                    python="A gate on each slice needs slices, and there are none. Pass groups= when counting.",
                    command="--require-each needs slices, and there are none. Score with --by or --time.",
                )
            )
        values = self._gap_shares(gate, side, columns) if is_on_coverage else self._slice_values(gate, measure)
        if values is None:
            return [_of_every_slice(_outcome(gate, math.nan, "the state doesn't say in which slices those rows lie"))]
        if not values:
            return [_of_every_slice(_outcome(gate, math.nan, "no slice has rows to judge it by"))]
        failed = []
        for key, value in values.items():
            if not gate.holds(value):
                outcome = _outcome(gate, value)
                outcome["slice"] = dict(zip(columns, key, strict=True))
                failed.append(outcome)
        closest = max(values.values()) if gate.operator.startswith("<") else min(values.values())
        return failed or [_of_every_slice(_outcome(gate, closest))]

    def _gap_shares(self, gate: Gate, side: ResultTables, columns: Sequence[str]) -> dict[GroupKey, float] | None:
        """A slice's size is here that of all its rows, so that one with no label at all is gated too."""
        slices = rows_by_slice(side, columns, None if gate.side is None else "ab".index(gate.side))
        if slices is None:
            return None
        shares = {key: rows.share(gate.request.name) for key, rows in slices.items() if rows.read >= self._min_rows}
        return {key: share for key, share in shares.items() if not math.isnan(share)}

    def _slice_values(self, gate: Gate, measure: Measure) -> dict[GroupKey, float]:
        """Of the slices that are large enough, and in which the metric means something on every side."""
        sides = [_SlicedSide(side, self._subject.columns, measure) for side in self._subject.sides]
        keys = []
        passed_over = []
        for key in dict.fromkeys(key for side in sides for key in side.rows):
            if max(side.rows.get(key, 0) for side in sides) < self._min_rows:
                continue
            if all(key in side.defined for side in sides):
                keys.append(key)
            else:
                passed_over.append(", ".join(map(key_part, key)))

        if len(sides) == 1 and gate.figure is None:  # then all slices are evaluated at once
            every = sides[0].rows if measure.name == "n" else sides[0].each(measure.value)
            values = {key: every[key] for key in keys}
        else:
            values = {key: self._value(gate, [side.part(key) for side in sides], measure) for key in keys}
        if passed_over:
            self._warnings.append(
                f"{gate.text} passes over slices that have no rows to judge it by: {quote_some(passed_over)}."
            )
        return values


class _SlicedSide:
    """One result's slices, by key."""

    def __init__(self, tables: ResultTables, columns: Sequence[str], measure: Measure) -> None:
        self._slicing = Slicing(tables, columns)
        self._index_of = {key: index for index, key in enumerate(self._slicing.keys)}
        self.rows = self.each(lambda stack: stack.n)
        lacks_class = {} if measure.name == "n" else self.each(measure.lacks_class)
        self.defined = {key for key in self.rows if not lacks_class.get(key)}

    def each(self, measure: Callable[[Stack], Any]) -> dict[GroupKey, float]:
        return dict(zip(self._slicing.keys, self._slicing.each(measure).tolist(), strict=True))

    def part(self, key: GroupKey) -> ResultTables:
        return self._slicing.part(self._index_of[key])


def _row_share(tables: ResultTables, reason: str, side: str | None) -> float:
    """The share of the rows that were read, and not filtered out, that had this fault."""
    dropped = dropped_rows(tables)
    source = source_of(tables)
    unanswered_apart = 0 if counts_unanswered(source) else dropped["unanswered"]  # misses are among the counted rows
    if reason == "unanswered" and side and dropped[reason]:
        dropped[reason] -= tables.snapshot.origin.left_out.get(answered_by("ab".index(side)), 0)
    if reason == "unanswered" and source["answered"] is not None:
        return dropped[reason] / (tables.n + unanswered_apart)
    read = tables.totals.item(ROWS) + unanswered_apart
    read += dropped["skipped"] + dropped["zero_weight"] + dropped["unlabelled"]
    if not tables.settings.task.has_sentences:  # where it is tokens that are ignored, and not rows
        read += dropped["ignored"]
    return dropped[reason] / read if read else math.nan


def _outcome(gate: Gate, value: float, failure: str | None = None) -> GateOutcome:
    """`failure` says why it fails whatever its value."""
    spelled = "undefined" if math.isnan(value) else format(value, ".10g")
    return {
        "gate": gate.text,
        "value": number(value),
        "holds": failure is None and gate.holds(value),
        "reason": failure or f"the value is {spelled}",
    }


def _of_every_slice(outcome: GateOutcome) -> GateOutcome:
    outcome["scope"] = " in every slice"
    return outcome
