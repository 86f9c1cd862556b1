"""How a state's rows were read, by which a merge tells states that don't belong together."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from classtally._support.errors import ClasstallyWarning, quote
from classtally._support.labels import Label

LABELS = ""  # among the names of group columns, the label axis
MIXED = "(mixed)"  # in place of a value in which merged states differed


def answered_by(model: int) -> str:
    """The entry of `left_out` for those of a comparison's unanswered rows that this model, 0 or 1, did answer.

    A state without it charges every unanswered row to both models, so a merge with one flatters neither.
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

    def plus(self, other: "Origin") -> "Origin":
        if other is UNKNOWN or self is UNKNOWN:
            return self if other is UNKNOWN else other
        options = self.options if other.options is None else other.options
        if self.options is not None and other.options is not None:
            options = dict(self.options) | dict.fromkeys(_differing(self.options, other.options), MIXED)
        shared = self.columns.keys() & other.columns.keys()
        return Origin(
            {**self.columns, **other.columns} | dict.fromkeys(shared & _differing(self.columns, other.columns), MIXED),
            options,
            Counter(self.left_out) + Counter(other.left_out),
            self.booleans | other.booleans,
            self.frame or other.frame,
            self.inputs + other.inputs,
            _shared_layout(self.layout, other.layout),
            self.has_samples or other.has_samples,
        )

    def differences(self, other: "Origin") -> Iterator[ClasstallyWarning]:
        mine = self.options
        theirs = other.options
        if mine is None or theirs is None:
            return
        found = [(name, mine.get(name), theirs.get(name)) for name in sorted(_differing(mine, theirs))]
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
        )
        return UNKNOWN if origin == UNKNOWN else origin


UNKNOWN = Origin()


def _shared_layout(first: Mapping[str, Any] | None, second: Mapping[str, Any] | None) -> Mapping[str, Any] | None:
    """Shards may be written in different ways. Their sum then has no layout to hold to."""
    if first is None or second is None:
        return second if first is None else first
    return first if first == second else None


def _differing(first: Mapping[str, Any], second: Mapping[str, Any]) -> set[str]:
    return {name for name in {*first, *second} if first.get(name) != second.get(name)}
