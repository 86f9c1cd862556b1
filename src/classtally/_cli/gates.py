"""`--require`: conditions on metrics that decide the exit status."""

import math
import operator
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from classtally._metrics.registry import parse
from classtally._reports.outline import key_part
from classtally._result import Result
from classtally._support.errors import InputError, quote
from classtally._support.labels import Label

_OPERATORS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt, "==": operator.eq}
_GATE = re.compile(
    r"\s*(?:(?P<model>[ab])\.)?(?P<name>\w+(?:\.\d+)?)(?:\[(?P<label>.+)\])?(?:\.(?P<field>low|high|p_value))?"
    r"\s*(?P<operator>[<>]=?|==)\s*(?P<bound>[+-]?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?)\s*"
)


class Gate(NamedTuple):
    text: str
    model: str | None  # in a comparison; without it, the gate is on the difference
    name: str
    label: Label | None
    label_text: str | None
    field: str | None
    holds: Callable[[float], bool]

    def value(self, result: Any, options: dict[str, Any]) -> float:
        """NaN, which fails every gate, if there are no rows."""
        if isinstance(result, Result) and (self.model or self.field == "p_value"):
            raise InputError(
                f"The gate {quote(self.text)} is for classtally compare. Use a metric, or its .low or .high."
            )
        if self.name == "n":
            return float(result.n) or math.nan
        result, options = getattr(result, self.model) if self.model else result, options | {"label": self.label}
        if not isinstance(result, Result):
            if self.field is None:
                return float(result.b.metric(self.name, **options) - result.a.metric(self.name, **options))
            return float(getattr(result.difference(self.name, **options), self.field))
        if self.field is None:
            return result.metric(self.name, **options)
        return float(getattr(result.interval(self.name, **options), self.field))


def read_gate(text: str, as_label: Callable[[str, str], Label]) -> Gate:
    match = _GATE.fullmatch(text)
    if match is None or (match["model"] and match["field"] == "p_value"):
        raise InputError(
            f"The gate {quote(text)} can't be read. Write it in quotes, so that the shell leaves > alone: "
            "'macro_f1>=0.8', 'macro_f1.low>=0.8', 'recall[cat]>0.9' or 'n>=1000'."
        )
    if match["name"] != "n":
        parse(match["name"])
    compare, bound = _OPERATORS[match["operator"]], float(match["bound"])
    label = match["label"] and as_label(match["label"], "The gate's label")
    return Gate(
        text.strip(),
        match["model"],
        match["name"],
        label,
        match["label"],
        match["field"],
        lambda value: compare(value, bound),
    )


def known_label(result: Any, text: str | None, label: Any) -> Any:
    """The class that an option means: as a log would spell it, or else by its exact text or its display name."""
    tables = getattr(result, "a", result)._tables
    if text is None or label in tables.places:
        return label
    by_name = {name: key for key, name in (tables.settings.names or {}).items()}
    return text if text in tables.places else by_name.get(text, by_name.get(str(label), label))


def failures(
    result: Any, overall: Sequence[Gate], each: Sequence[Gate], exclude: Sequence[Label], warn: Callable[[str], None]
) -> list[str]:
    """A line for each gate that doesn't hold."""
    labels = getattr(result, "a", result).labels
    overall, each = (
        [gate._replace(label=known_label(result, gate.label_text, gate.label)) for gate in gates]
        for gates in (overall, each)
    )
    options = {"exclude": exclude or None, "pos_label": "true" if labels and set(labels) <= {"true", "false"} else 1}
    with warnings.catch_warnings(record=True, action="always") as caught:
        failed = list(_failures(result, overall, options, ""))
        for key, part in result.groups.items():
            where = ", ".join(map(key_part, key if isinstance(key, tuple) else [key]))
            failed += _failures(part, each, options, f" in the slice {where}")
    for warning in caught[:1]:
        warn(str(warning.message))
    if each and not result.groups:
        if result.n:
            raise InputError("--require-each needs slices, and there are none. Score with --by or --time.")
        failed += (f"{gate.text} fails: there are no rows." for gate in each)
    return failed


def _failures(result: Any, gates: Sequence[Gate], options: dict[str, Any], where: str) -> Iterator[str]:
    for gate in gates:
        value = gate.value(result, options)
        if gate.label is not None and gate.label not in getattr(result, "a", result).labels:
            yield f"{gate.text} fails{where}: no row has the label {quote(gate.label)}."
        elif not gate.holds(value):
            yield f"{gate.text} fails{where}: {f'the value is {value:.10g}' if result.n else 'there are no rows'}."
