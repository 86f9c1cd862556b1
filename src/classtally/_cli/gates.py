"""`--require`: conditions on metrics that decide the exit status."""

import copy
import math
import operator
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from classtally._logs.options import LogOptions
from classtally._metrics.choice import Options, label_for
from classtally._metrics.evaluate import evaluate
from classtally._metrics.kinds import Area, PerClass
from classtally._metrics.names import EVERY_CLASS, Request, classes_of, read_name, value_of
from classtally._metrics.registry import parse
from classtally._metrics.slicing import Slicing
from classtally._metrics.tables import ResultTables
from classtally._reports.outline import key_part
from classtally._reports.scores import number
from classtally._reports.summary import summarize
from classtally._reports.warnings import few_rows_warnings
from classtally._result import Result
from classtally._support.errors import InputError, quote, quote_some
from classtally._support.labels import Invalid, Label

_OPERATORS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt, "==": operator.eq}
_GATE = re.compile(
    r"\s*(?:(?P<model>[ab])\.)?(?P<name>\w.*?)\s*(?P<operator>[<>]=?|==)\s*(?P<bound>[+-]?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?)\s*"
)
_SHARES = ("skipped", "unanswered", "unlabelled")  # of the rows that were read

Outcome = dict[str, Any]


class Gate(NamedTuple):
    text: str
    model: str | None  # in a comparison or a diff; without it, the gate is on the difference
    request: Request
    holds: Callable[[float], bool]

    @property
    def needs_interval(self) -> bool:
        return self.request.statistic in ("low", "high", "p_value")


def read_gate(text: str, command: str) -> Gate:
    if (match := _GATE.fullmatch(text)) is None or (match["model"] and match["name"].endswith(".p_value")):
        raise InputError(
            f"The gate {quote(text)} can't be read. Write it in quotes, so that the shell leaves > alone: "
            "'macro_f1>=0.8', 'macro_f1.low>=0.8', 'recall[cat]>0.9' or 'n>=1000'."
        )
    compare, bound, name = (
        _OPERATORS[match["operator"]],
        float(match["bound"]),
        re.sub(r"^n\[", "support[", match["name"]),
    )
    if name in _SHARES and bound >= 1:
        raise InputError(
            f"The gate {quote(text)} is on a share of the rows. Pass a bound below 1, as in '{name}<=0.01'."
        )
    request = Request(name) if name in ("n", *_SHARES) else read_name(name, ("p_value",))
    gate = Gate(text.strip(), match["model"], request, lambda value: bool(compare(value, bound)))
    if command in ("score", "watch"):
        _require_single(gate)
    return gate


def _require_single(gate: Gate) -> None:
    if gate.model or gate.request.statistic == "p_value":
        raise InputError(
            f"The gate {quote(gate.text)} is for classtally compare and diff. Use a metric, or its .low or .high."
        )


class Judge:
    def __init__(self, result: Any, options: LogOptions, exclude: Sequence[str], min_rows: int) -> None:
        self._result, self._spelling, self._min_rows, self.notes = result, options.spelling, min_rows, list[str]()
        self._sides: list[ResultTables] = [result._tables] if isinstance(result, Result) else [result._a, result._b]
        self.exclude = list(map(self._label, exclude))

    def _label(self, text: str) -> Label:
        """The class that an option means: as a log would spell it, or else by its exact text or its display name."""
        spelled = self._spelling.label(text)
        if isinstance(spelled, Invalid):
            raise spelled.error("A label in the options")
        found = [spelled, *(label_for(side, own) for own in (text, str(spelled)) for side in self._sides)]
        return next((label for label in found if any(label in side.places for side in self._sides)), spelled)

    def outcomes(self, overall: Sequence[Gate], each: Sequence[Gate]) -> list[Outcome]:
        """The failed ones first."""
        found = [self._overall(*pair) for gate in overall for pair in self._expanded(gate)]
        found += [outcome for gate in each for pair in self._expanded(gate) for outcome in self._in_slices(*pair)]
        return sorted(found, key=lambda outcome: outcome["holds"])

    def _expanded(self, gate: Gate) -> Iterator[tuple[Gate, Options]]:
        options, label = Options(exclude=self.exclude or None), gate.request.label
        if len(self._sides) == 1:
            _require_single(gate)
        if label != EVERY_CLASS:
            yield gate, options if label is None else options._replace(label=self._label(label))
            return
        classes = dict(entry for side in self._sides for entry in classes_of(side, options))
        for own, shown in classes.items() or [(EVERY_CLASS, EVERY_CLASS)]:
            yield gate._replace(text=gate.text.replace("[*]", f"[{shown}]")), options._replace(label=own)

    def _overall(self, gate: Gate, options: Options) -> Outcome:
        value = self._value(gate, self._sides, options)
        is_absent = options.label is not None and not any(options.label in side.places for side in self._sides)
        if is_absent and not (gate.request.name == "support" and gate.holds(value)):
            return _outcome(gate, math.nan, f"no row has the label {quote(options.label)}")
        return _outcome(gate, value, None if all(side.n for side in self._sides) else "there are no rows")

    def _value(self, gate: Gate, sides: Sequence[ResultTables], options: Options) -> float:
        """NaN, which fails every gate, if there are no rows."""
        request, own = gate.request._replace(label=None), sides[0 if gate.model == "a" else -1]
        if request.name == "n":
            return float(own.n if gate.model else min(side.n for side in sides)) or math.nan
        if request.name in _SHARES:
            return _share(own, request.name)
        for side in (sides if not gate.model else [own]) if gate.needs_interval else ():
            self.notes += map(str, few_rows_warnings(side, request.name, options)) if len(self.notes) < 3 else ()
        if len(sides) == 1 or gate.model:
            return value_of(own, request, options)
        if not gate.needs_interval:
            return value_of(sides[1], request, options) - value_of(sides[0], request, options)
        pair = self._result
        if sides is not self._sides:
            pair = pair._part(sides[0].groups) if hasattr(pair, "mcnemar") else copy.copy(pair)
            pair._a, pair._b = sides
        return float(getattr(pair._difference(request.name, 0.95, options), str(request.statistic)))

    def _in_slices(self, gate: Gate, options: Options) -> list[Outcome]:
        """One for each slice that fails, or else one for them all."""
        if gate.request.name in _SHARES or (gate.request.statistic or "").startswith("group"):
            raise InputError(f"The gate {quote(gate.text)} is about all rows. Pass it as --require.")
        names = getattr(self._result, "_columns", self._sides[0].snapshot.group_names)
        slicings = [Slicing(side, names) for side in self._sides]
        if not all(side.n for side in self._sides):
            return [_outcome(gate, math.nan, "there are no rows")]
        if not names:
            raise InputError("--require-each needs slices, and there are none. Score with --by or --time.")
        places = [dict(zip(slicing.keys, range(len(slicing)), strict=True)) for slicing in slicings]
        sizes = [slicing.each(lambda stack: stack.n) for slicing in slicings]
        is_moot = [slicing.each(lambda stack: _is_moot(stack, gate.request.name, options)) for slicing in slicings]
        plain = None
        if len(slicings) == 1 and not gate.request.statistic:
            plain = (
                sizes[0]
                if gate.request.name == "n"
                else slicings[0].each(lambda stack: evaluate(stack, gate.request.name, options))
            )
        values, passed_over = {}, []
        for key in dict.fromkeys(key for own in places for key in own):
            found = [own.get(key) for own in places]
            if max(size[place] for size, place in zip(sizes, found, strict=True) if place is not None) < self._min_rows:
                continue
            if any(place is None or flags[place] for flags, place in zip(is_moot, found, strict=True)):
                passed_over.append(", ".join(map(key_part, key)))
            elif plain is not None:
                values[key] = float(plain[found[0]])
            else:
                values[key] = self._value(
                    gate, [own.part(place or 0) for own, place in zip(slicings, found, strict=True)], options
                )
        if passed_over:
            self.notes.append(
                f"{gate.text} passes over slices that have no rows to judge it by: {quote_some(passed_over)}."
            )
        if not values:
            return [_outcome(gate, math.nan, "no slice has rows to judge it by") | {"scope": " in every slice"}]
        failed = [
            _outcome(gate, value) | {"slice": dict(zip(names, key, strict=True))}
            for key, value in values.items()
            if not gate.holds(value)
        ]
        closest = (max if "<" in gate.text.rpartition("]")[2] else min)(values.values())
        return failed or [_outcome(gate, closest) | {"scope": " in every slice"}]


def _is_moot(stack: Any, name: str, options: Options) -> Any:
    """Where a class has no rows, so that its metric is 0/0 whatever the model does."""
    metric = None if name == "n" else parse(name)
    if metric is None or not isinstance(metric.metric, PerClass | Area):
        return np.zeros(len(stack.n))
    is_undefined = np.isnan(evaluate(stack, name, options._replace(zero_division=math.nan)))
    if isinstance(metric.metric, Area) or metric.metric.needs_tn:
        return is_undefined
    support = (
        "support" if metric.average is None else "binary_support" if metric.average == "binary" else "micro_support"
    )
    return is_undefined & ~(evaluate(stack, support, options) > 0)


def _share(tables: ResultTables, name: str) -> float:
    summary = summarize(tables, slices=False)
    dropped, options = summary["dropped"], summary["source"]["options"]
    is_missed = options.get("unanswered") == "miss"
    counted = tables.totals.item(0) + sum(count for why, count in dropped.items() if why != "filtered")
    if name == "unanswered" and summary["source"]["answered"] is not None:
        return dropped[name] / (tables.n + dropped[name] * (not is_missed))
    read = counted - dropped["unanswered"] * is_missed - dropped["ignored"] * bool(tables.settings.spans)
    return dropped[name] / read if read else math.nan


def _outcome(gate: Gate, value: float, reason: str | None = None) -> Outcome:
    holds = reason is None and gate.holds(value)
    reason = reason or f"the value is {'undefined' if math.isnan(value) else format(value, '.10g')}"
    return {
        "gate": gate.text,
        "value": number(value) if not math.isinf(value) else None,
        "holds": holds,
        "reason": reason,
    }
