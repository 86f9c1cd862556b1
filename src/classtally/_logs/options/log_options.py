"""The reading options of one run: their checks, what a state records of them, and their values as readers need them."""

import re
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from classtally._logs.options.arguments import listed, read_delimiter, read_labels, read_map, read_pattern
from classtally._logs.options.row import Meaning, rows_of
from classtally._logs.options.settings import settings_for
from classtally._logs.options.table import OptionRows
from classtally._logs.options.wanted import Role, Wanted
from classtally._logs.values.cuts import Cut, read_cuts
from classtally._logs.values.filters import Filter, read_filters
from classtally._logs.values.spelling import Spelling, is_blank
from classtally._logs.values.times import Clock, make_clock
from classtally._state.settings import NO_ANSWER, Settings
from classtally._support.errors import ClasstallyWarning, InputError, quote
from classtally._support.labels import Invalid, Label
from classtally._support.urls import as_saved

# Only the order in which JSON reports list the recorded options. Those that aren't named here follow.
_REPORT_ORDER = (
    "weight count score cluster ignore_case literal unanswered label_separator true pred every on where map pos_label"
).split()


@dataclass(frozen=True)
class LogOptions(OptionRows):
    """With several of `pred`, `score`, `logits` or `pred_file`, the run is a comparison."""

    def check(self) -> None:
        """Refuse what can't work, before any file is opened."""
        _ = self.wanted  # reading --where, --cut, --time and --every raises their own errors
        conflicts = [conflict for row in OPTIONS for conflict in row.conflicts]
        for message, when, _order in sorted(conflicts, key=lambda conflict: conflict.order):
            if when(self):
                raise InputError(message if isinstance(message, str) else message(self))
        _ = self.separator, self.renames, self.pattern  # likewise
        settings = self.settings
        if self.unanswered == "miss" and settings.task.has_one_label and NO_ANSWER not in settings.ignored_classes:
            raise InputError(
                "With declared labels there is no place for a missing answer. Move them from like to --labels."
            )

    def recorded(self) -> dict[str, Any]:
        """The options that decide what a row means, for a state's origin."""
        values = dict.fromkeys(_REPORT_ORDER) | {row.name: row.record(self) for row in OPTIONS}
        return {name: value for name, value in values.items() if value}

    def layout(self) -> dict[str, Any]:
        """The options that say how the files are written, as far as `--update` must hold to them."""
        rows = [row for row in OPTIONS if row.meaning is Meaning.FILE_LAYOUT]
        values = {row.name: row.recorded_as(self) for row in rows if row.recorded_as is not None}
        return {name: value for name, value in values.items() if value}

    def unused_warnings(self, met: Set[str], has_all_rows: bool) -> Iterator[ClasstallyWarning]:
        rules = [(row, row.unused) for row in OPTIONS if row.unused is not None and row.is_set(self)]
        for row, unused in sorted(rules, key=lambda rule: rule[1].order):
            if (has_all_rows or not unused.needs_all_rows) and unused.when(self, met):
                yield ClasstallyWarning("unused", f"{row.flag_name} is not used: {unused.reason}.")

    # The options, as the readers need them

    @property
    def models(self) -> list[str]:
        """The names of the predictions, as far as the options say."""
        columns = self.score_columns or listed(self.pred)
        files = [as_saved(str(file)) for file in listed(self.pred_file)]
        return files if len(files) >= len(columns) else columns

    @property
    def score_columns(self) -> list[str]:
        return listed(self.score) or listed(self.logits)

    @property
    def join_keys(self) -> list[str]:
        """Each as --on has it."""
        if isinstance(self.on, Mapping):
            return [f"{in_truth}={in_predictions}" for in_truth, in_predictions in self.on.items()]
        return listed(self.on)

    @property
    def score_flag(self) -> str:
        return "--logits" if self.logits else "--score"

    @property
    def is_for_two_classes(self) -> bool:
        """Whether it has scores, and an option that only those of two classes take."""
        return bool(self.score_columns) and (self.pos_label is not None or self.threshold != 0.5)

    @property
    def is_one_against_rest(self) -> bool:
        """Whether the truth is turned into 1 for the positive label, and 0 for any other."""
        return bool(self.score_columns) and self.positive is not None and not self.classes

    @property
    def reads_times(self) -> bool:
        return bool(self.time) or any(each.has_times for each in self.filters)

    @cached_property
    def settings(self) -> Settings:
        return settings_for(self)

    @cached_property
    def spelling(self) -> Spelling:
        return Spelling(self.literal, self.ignore_case)

    @cached_property
    def clock(self) -> Clock:
        return make_clock(self.time, self.every, self.time_unit, self.time_format)

    @cached_property
    def filters(self) -> list[Filter]:
        return read_filters(listed(self.where), self.spelling, self.clock)

    @cached_property
    def separator(self) -> str | None:
        """A space stands for any run of spaces and tabs."""
        if self.delimiter is None:
            return "\t" if self.input_format == "tsv" else None
        return read_delimiter(self.delimiter)

    @cached_property
    def renames(self) -> dict[Label, Label | None]:
        """None makes a label a missing value."""
        renames: dict[Label, Label | None] = {}
        for old_name, new_name in read_map(self.map):
            old = self.label(old_name, "--map")
            new = None if is_blank(new_name) else self.label(new_name, "--map")
            if renames.setdefault(old, new) != new:
                raise InputError(f"--map renames {quote(old)} twice. Give it one new name.")
        return renames

    @cached_property
    def positive(self) -> Label | None:
        return None if self.pos_label is None else self.label(self.pos_label, "--pos-label")

    @cached_property
    def classes(self) -> list[Label]:
        """Those of --labels."""
        labels = [self.label(label, "A label in --labels") for label in read_labels(self.labels)]
        if self.labels is not None and not 0 < len(labels) == len(set(labels)):
            raise InputError(f"--labels is {quote(self.labels)}. Name each class once, as in --labels 'safe,unsafe'.")
        return labels

    @cached_property
    def pattern(self) -> re.Pattern[str] | None:
        return None if self.extract is None else read_pattern(self.extract)

    @cached_property
    def cuts(self) -> dict[str, Cut]:
        return read_cuts(self.cut if isinstance(self.cut, Mapping) else listed(self.cut))

    @cached_property
    def wanted(self) -> list[Wanted]:
        """The columns to read: the truth, then each model's, then the others."""
        answers = [Wanted("score", name) for name in self.score_columns]
        answers = answers or [Wanted("pred", name) for name in listed(self.pred) or [None]]
        answers *= max(1, len(self.models) // len(answers))  # one name may serve each --pred-file
        others: list[tuple[Role, str | None]] = [("weight", self.weight), ("count", self.count)]
        cut_names = {name.casefold(): name for name in self.cuts}  # which --by may name as well
        by = [cut_names.get(str(name).strip().casefold(), name) for name in listed(self.by)]
        others += [("by", name) for name in [*by, *(name for name in self.cuts if name not in by)]]
        others += [("time", self.time), ("cluster", self.cluster)]
        others += [("where", each.column) for each in self.filters]
        return [Wanted("true", self.true), *answers, *(Wanted(role, name) for role, name in others if name is not None)]

    @cached_property
    def group_names(self) -> list[str]:
        return [str(wanted.name) for wanted in self.wanted if wanted.is_sliced_by]

    def label(self, value: Any, flag: str) -> Label:
        """An option's value, spelled as it would be in the log."""
        label = self.spelling.label(value)
        if isinstance(label, Invalid):
            raise label.error(flag)
        return label


OPTIONS = rows_of(LogOptions)
