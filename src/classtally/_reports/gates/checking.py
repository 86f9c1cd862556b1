"""Checking gates on a result, a comparison or a diff: on all rows, or in each slice."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from classtally._metrics.choice import Options
from classtally._metrics.evaluate import evaluate
from classtally._metrics.kinds import Area
from classtally._metrics.names import EVERY_CLASS, classes_of, value_of
from classtally._metrics.registry import parse
from classtally._metrics.slicing import Slicing
from classtally._metrics.stacks import Stack
from classtally._metrics.tables import ResultTables
from classtally._reports.gates.parsing import ROW_SHARES, Gate, require_one_result
from classtally._reports.scores import number
from classtally._reports.subject import OneResult, Subject, find_label, has_label
from classtally._reports.summary import LEVEL, dropped_rows, source_of
from classtally._reports.summary_types import GateOutcome
from classtally._reports.warnings import area_warnings, few_rows_warnings
from classtally._reports.wording import counts_unanswered, key_part
from classtally._state.origin import answered_by
from classtally._state.tables import ROWS
from classtally._support.errors import InputError, quote, quote_some
from classtally._support.labels import GroupKey, Label

_ENOUGH_WARNINGS = 3  # of too few rows, which every slice and class could repeat
_NO_ROWS = "there are no rows"


class GateChecker:
    """`read_label` says what the text in a gate's brackets means. Checking adds to `warnings`."""

    def __init__(
        self, subject: Subject, exclude: Sequence[Label], min_rows: int, read_label: Callable[[str], Label]
    ) -> None:
        self._subject = subject
        self._options = Options(exclude=list(exclude) or None)
        self._min_rows = min_rows
        self._read_label = read_label
        self._has_rows = all(side.n for side in subject.sides)
        self.warnings: list[str] = []

    def check(self, overall: Sequence[Gate], each: Sequence[Gate]) -> list[GateOutcome]:
        """The outcomes of the gates on all rows and of those on each slice, with the failed ones first."""
        outcomes = [self._on_all_rows(gate, options) for gate, options in self._expanded(overall)]
        for gate, options in self._expanded(each):
            outcomes += self._in_each_slice(gate, options)
        return sorted(outcomes, key=lambda outcome: outcome["holds"])

    def _expanded(self, gates: Sequence[Gate]) -> Iterator[tuple[Gate, Options]]:
        """Each gate with its class among the options; for `[*]`, a gate for each class."""
        for gate in gates:
            if isinstance(self._subject, OneResult):
                require_one_result(gate)
            text = gate.request.label
            if text is None:
                yield gate, self._options
            elif text == EVERY_CLASS:
                for label, shown in self._classes().items():
                    own = gate._replace(text=gate.text.replace("[*]", f"[{shown}]"))
                    yield own, self._options._replace(label=label)
            else:
                yield gate, self._options._replace(label=find_label(self._subject, text, self._read_label))

    def _classes(self) -> dict[Label, str]:
        """With none, a gate on every class stays as it is, and fails."""
        classes = dict(entry for side in self._subject.sides for entry in classes_of(side, self._options))
        return classes or {EVERY_CLASS: EVERY_CLASS}

    def _on_all_rows(self, gate: Gate, options: Options) -> GateOutcome:
        value = self._value(gate, self._subject.sides, options)
        is_absent = options.label is not None and not has_label(self._subject, options.label)
        allows_absence = gate.request.name == "support" and gate.holds(value)
        if is_absent and not allows_absence:
            return _outcome(gate, math.nan, f"no row has the label {quote(options.label)}")
        return _outcome(gate, value, None if self._has_rows else _NO_ROWS)

    def _value(self, gate: Gate, sides: Sequence[ResultTables], options: Options) -> float:
        """NaN, which fails every gate, if there are no rows. `sides` are the subject's, or one slice of each."""
        request = gate.request._replace(label=None)
        if gate.side:
            sides = [sides[0] if gate.side == "a" else sides[1]]
        if request.name == "n":
            return float(min(side.n for side in sides)) or math.nan
        if request.name in ROW_SHARES:
            return _row_share(sides[-1], request.name, gate.side)
        if not request.name.startswith("macro_"):  # the report speaks of the macro averages
            self._warn_of_coarse_bins(sides, request.name, options)
        if gate.needs_interval:
            self._warn_of_few_rows(sides, request.name, options)
        if gate.side or isinstance(self._subject, OneResult):
            return value_of(sides[0], request, options)
        a, b = sides
        if gate.needs_interval:
            difference = self._subject.difference(a, b, request.name, LEVEL, options)
            return float(getattr(difference, str(request.statistic)))
        return value_of(b, request, options) - value_of(a, request, options)

    def _warn_of_coarse_bins(self, sides: Sequence[ResultTables], name: str, options: Options) -> None:
        for side in sides:
            if side.groups is None and len(self.warnings) < _ENOUGH_WARNINGS:
                self.warnings += map(str, area_warnings(side, name, options))

    def _warn_of_few_rows(self, sides: Sequence[ResultTables], name: str, options: Options) -> None:
        for side in sides:
            if len(self.warnings) < _ENOUGH_WARNINGS:
                self.warnings += map(str, few_rows_warnings(side, name, options))

    def _in_each_slice(self, gate: Gate, options: Options) -> list[GateOutcome]:
        """One for each slice that fails, or else one for them all."""
        if gate.request.name in ROW_SHARES or (gate.request.statistic or "").startswith("group"):
            raise InputError(f"The gate {quote(gate.text)} is about all rows. Pass it as --require.")
        if not self._has_rows:
            return [_outcome(gate, math.nan, _NO_ROWS)]
        columns = self._subject.columns
        if not columns:
            raise InputError("--require-each needs slices, and there are none. Score with --by or --time.")
        values = self._slice_values(gate, options)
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

    def _slice_values(self, gate: Gate, options: Options) -> dict[GroupKey, float]:
        """Of the slices that are large enough, and in which the metric means something on every side."""
        name = gate.request.name
        sides = [_SlicedSide(side, self._subject.columns, name, options) for side in self._subject.sides]
        keys = []
        passed_over = []
        for key in dict.fromkeys(key for side in sides for key in side.rows):
            if max(side.rows.get(key, 0) for side in sides) < self._min_rows:
                continue
            if all(key in side.defined for side in sides):
                keys.append(key)
            else:
                passed_over.append(", ".join(map(key_part, key)))

        if len(sides) == 1 and not gate.request.statistic:  # then all slices are evaluated at once
            every = sides[0].rows if name == "n" else sides[0].each(lambda stack: evaluate(stack, name, options))
            values = {key: every[key] for key in keys}
        else:
            values = {key: self._value(gate, [side.part(key) for side in sides], options) for key in keys}
        if passed_over:
            self.warnings.append(
                f"{gate.text} passes over slices that have no rows to judge it by: {quote_some(passed_over)}."
            )
        return values


class _SlicedSide:
    """One result's slices, by key."""

    def __init__(self, tables: ResultTables, columns: Sequence[str], name: str, options: Options) -> None:
        self._slicing = Slicing(tables, columns)
        self._index_of = {key: index for index, key in enumerate(self._slicing.keys)}
        self.rows = self.each(lambda stack: stack.n)
        lacks_class = self.each(lambda stack: _lacks_class(stack, name, options))
        self.defined = {key for key in self.rows if not lacks_class[key]}

    def each(self, measure: Callable[[Stack], Any]) -> dict[GroupKey, float]:
        return dict(zip(self._slicing.keys, self._slicing.each(measure).tolist(), strict=True))

    def part(self, key: GroupKey) -> ResultTables:
        return self._slicing.part(self._index_of[key])


def _lacks_class(stack: Stack, text: str, options: Options) -> Any:
    """Where a class has no rows, so that its metric is 0/0 whatever the model does."""
    name = None if text == "n" else parse(text)
    if name is None or not name.takes_average:
        return np.zeros(stack.size)
    is_undefined = np.isnan(evaluate(stack, text, options._replace(zero_division=math.nan)))
    if isinstance(name.metric, Area) or name.metric.needs_tn:
        return is_undefined
    support = {None: "support", "binary": "binary_support"}.get(name.average, "micro_support")
    return is_undefined & ~(evaluate(stack, support, options) > 0)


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
