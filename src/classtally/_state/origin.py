"""How a state's rows were read, by which a merge tells states that don't belong together."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from classtally._state.coverage import GAPS, NO_COVERAGE, Coverage, commonest
from classtally._support.errors import ClasstallyWarning, quote
from classtally._support.labels import GroupKey, Label

LABELS = ""  # among the names of group columns, the label axis
MIXED = "(mixed)"  # in place of a value in which merged states differed
COVERAGE_DROPPED = ClasstallyWarning(
    "no coverage",
    "A state doesn't say in which slices its unlabelled and unanswered rows lie, so the sum has no coverage by slice. "
    "To have it, score that state's rows again.",
)


def answered_by(model: int) -> str:
    """The entry of `left_out` for those of a comparison's unanswered rows that this model, from 0, did answer.

    A state without it charges every unanswered row to every model, so a merge with one flatters none.
    """
    return f"answered_by_{model}"


@dataclass(frozen=True)
class Origin:
    """Its values are those of JSON. `options` is None where they are unknown, as for rows counted in Python."""

    columns: Mapping[str, Any] = field(default_factory=dict)  # by role
    options: Mapping[str, Any] | None = None  # those that decide what a row means
    left_out: Mapping[str, int] = field(default_factory=dict)  # by reason, beside those in "totals"
    booleans: frozenset[str] = frozenset()  # the axes on which 0 and 1 came as False and True
    frame: tuple[Label, ...] | None = None  # the names of the columns that the labels 0, 1, ... stand for
    inputs: tuple[tuple[Any, ...], ...] = ()  # how far each was read
    layout: Mapping[str, Any] | None = None  # the options that say how those are written. States of 0.2 lack it.
    # Rows came many to an image or a sequence. It isn't saved, since equal counts give equal bytes in any shape.
    has_samples: bool = False
    coverage: Coverage = NO_COVERAGE  # it accounts for every gap in `left_out`, or is empty
    outside: Mapping[str, int] = field(default_factory=dict)  # the commonest answers that were no label
    # Under one score a row, what the log calls the classes "0" and "1". States of 0.2 lack it.
    class_names: Mapping[str, str] | None = None

    @property
    def lacks_coverage(self) -> bool:
        """Whether it has gaps that belong to no slice."""
        return not self.coverage and any(self.left_out.get(reason) for reason in GAPS)

    def gaps(self, group_names: Sequence[str]) -> dict[GroupKey, Counter[str]] | None:
        """The rows left out, by reason, of each slice by these columns that has a gap. None if that is unknown."""
        if self.lacks_coverage or (self.coverage and not set(group_names) <= set(self.coverage.names)):
            return None

        def key_of(parts: Mapping[str, Any]) -> GroupKey:
            return tuple(_as_on_axis(parts[name], name in self.booleans) for name in group_names)

        return self.coverage.with_keys(group_names, key_of).by_slice()

    def own_names(self) -> dict[int, str]:
        """What the log calls the classes 0 and 1, where that is one name and not the number."""
        return {int(label): name for label, name in (self.class_names or {}).items() if name not in (MIXED, label)}

    def of_pair(self, model: int, models: int) -> "Origin":
        """Of a comparison of many models, that of the first and this one."""
        columns = dict(self.columns)
        for role in ("pred", "score"):
            if isinstance(names := columns.get(role), list) and len(names) == models:
                columns[role] = [names[0], names[model]]
        dropped = {answered_by(other) for other in range(1, models) if other != model}
        renamed = {answered_by(model): answered_by(1)}
        left_out = {renamed.get(why, why): rows for why, rows in self.left_out.items() if why not in dropped}
        gaps = {
            (key, renamed.get(why, why)): rows for (key, why), rows in self.coverage.rows.items() if why not in dropped
        }
        return replace(self, columns=columns, left_out=left_out, coverage=replace(self.coverage, rows=gaps), inputs=())

    def plus(self, other: "Origin") -> "Origin":
        if other is UNKNOWN or self is UNKNOWN:
            return self if other is UNKNOWN else other
        options = self.options if other.options is None else other.options
        if self.options is not None and other.options is not None:
            options = _shared_options(self.options, other.options)
        return Origin(
            united(self.columns, other.columns),
            options,
            Counter(self.left_out) + Counter(other.left_out),
            self.booleans | other.booleans,
            self.frame or other.frame,
            self.inputs + other.inputs,
            _shared_layout(self.layout, other.layout),
            self.has_samples or other.has_samples,
            NO_COVERAGE if self.lacks_coverage or other.lacks_coverage else self.coverage.plus(other.coverage),
            commonest([self.outside, other.outside]) if other.outside else self.outside,
            self._class_names_with(other),
        )

    def _class_names_with(self, other: "Origin") -> Mapping[str, str] | None:
        """A log's rows whose names weren't noted may have had any."""
        if self.class_names is not None and other.class_names is not None:
            return united(self.class_names, other.class_names)
        known, unknown = (other, self) if self.class_names is None else (self, other)
        return known.class_names if unknown.options is None else None

    def drops_coverage_with(self, other: "Origin") -> bool:
        return bool((self.coverage and other.lacks_coverage) or (other.coverage and self.lacks_coverage))

    def differences(self, other: "Origin", group_names: Sequence[str] = ()) -> Iterator[ClasstallyWarning]:
        """Conditions on the columns of slices may differ, as those of a state a day do."""
        if self.drops_coverage_with(other):
            yield COVERAGE_DROPPED
        mine = self.options
        theirs = other.options
        if mine is None or theirs is None:
            return
        found = [(name, mine.get(name), theirs.get(name)) for name in sorted(_differing(mine, theirs))]
        sliced = group_names or self.coverage.names  # states that have counted no row have no groups
        if sliced and _conditions_beside(mine, sliced) == _conditions_beside(theirs, sliced):
            found = [difference for difference in found if difference[0] != "where"]
        models = [origin.columns.get("pred") for origin in (self, other)]
        if isinstance(models[0], list) and models[0][::-1] == models[1] != models[0] and "pred" not in mine:
            found.append(("pred_file", models[0], models[1]))
        for name, *values in found:
            first, second = ("none" if value is None else quote(value) for value in values)
            yield ClasstallyWarning(
                "read differently",
                f"The states were read with different --{name.replace('_', '-')}: {first} against {second}. "
                "Check that they belong together.",
            )

    def as_json(self) -> dict[str, Any]:
        return {
            "columns": dict(sorted(self.columns.items())),
            "options": None if self.options is None else dict(sorted(self.options.items())),
            "left_out": {reason: rows for reason, rows in sorted(self.left_out.items()) if rows},
            "booleans": sorted(self.booleans),
            "frame": self.frame,
            "inputs": sorted(self.inputs, key=repr),
            **({} if self.layout is None else {"layout": dict(sorted(self.layout.items()))}),
            **({"coverage": self.coverage.as_json()} if self.coverage else {}),
            **({"outside": dict(self.outside)} if self.outside else {}),
            **({} if self.class_names is None else {"class_names": dict(sorted(self.class_names.items()))}),
        }

    @staticmethod
    def from_json(saved: Mapping[str, Any] | None) -> "Origin":
        """Format version 1 has none."""
        if saved is None:
            return UNKNOWN
        origin = Origin(
            dict(saved["columns"]),
            None if saved["options"] is None else dict(saved["options"]),
            {reason: int(rows) for reason, rows in dict(saved["left_out"]).items()},
            frozenset(saved["booleans"]),
            saved["frame"] and tuple(saved["frame"]),
            tuple(map(tuple, saved["inputs"])),
            dict(saved["layout"]) if "layout" in saved else None,
            coverage=Coverage.from_json(saved["coverage"]) if "coverage" in saved else NO_COVERAGE,
            outside={text: int(rows) for text, rows in dict(saved.get("outside", {})).items()},
            class_names=_class_names_from(saved["class_names"]) if "class_names" in saved else None,
        )
        return UNKNOWN if origin == UNKNOWN else origin


UNKNOWN = Origin()


def united(first: Mapping[str, Any], second: Mapping[str, Any]) -> dict[str, Any]:
    """The entries of both, with MIXED where they disagree."""
    return {**first, **second} | dict.fromkeys(first.keys() & second.keys() & _differing(first, second), MIXED)


def _class_names_from(saved: Mapping[str, Any]) -> dict[str, str]:
    return {label: str(saved[label]) for label in ("0", "1") if label in saved}


def _as_on_axis(part: Label | None, is_boolean: bool) -> Label | None:
    return int(part == "true") if is_boolean and part in ("false", "true") else part


def _conditions(options: Mapping[str, Any]) -> list[str]:
    """Those of --where; after a merge, those that all the states had."""
    conditions = options.get("where")
    return [str(each) for each in conditions if each != MIXED] if isinstance(conditions, list) else []


def _conditions_beside(options: Mapping[str, Any], group_names: Sequence[str]) -> list[str]:
    sliced = {name.casefold() for name in group_names}
    return [each for each in _conditions(options) if re.split("[=!<>]", each)[0].strip().casefold() not in sliced]


def _shared_options(first: Mapping[str, Any], second: Mapping[str, Any]) -> dict[str, Any]:
    options = dict(first) | dict.fromkeys(_differing(first, second), MIXED)
    shared = [each for each in _conditions(first) if each in _conditions(second)]
    if options.get("where") == MIXED and shared:  # which the next state is compared with
        options["where"] = [*shared, MIXED]
    return options


def _shared_layout(first: Mapping[str, Any] | None, second: Mapping[str, Any] | None) -> Mapping[str, Any] | None:
    """Shards may be written in different ways. Their sum then has no layout to hold to."""
    if first is None or second is None:
        return second if first is None else first
    return first if first == second else None


def _differing(first: Mapping[str, Any], second: Mapping[str, Any]) -> set[str]:
    return {name for name in {*first, *second} if first.get(name) != second.get(name)}
