"""What reading noticed, beside the counts."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from classtally._logs.options import LogOptions
from classtally._logs.readers.header import Wanted
from classtally._state.state import State
from classtally._state.task import FN, TP
from classtally._support.errors import ClasstallyWarning, InputError, quote
from classtally._support.labels import Invalid


@dataclass
class Notes:
    """Any thread may add to it."""

    used: set[str] = field(default_factory=set)  # what the input gave options the chance to act on
    warnings: dict[tuple[str, str], tuple[int, str]] = field(
        default_factory=dict
    )  # the first of each kind about each file
    found: set[Wanted] = field(default_factory=set)  # of a worker's columns
    lacking: dict[Wanted, InputError] = field(default_factory=dict)
    empty: list[str] = field(default_factory=list)
    last_labels: dict[str, str] = field(default_factory=dict)  # by their places, those that no line end follows
    # By file, a weight such as 1.000, and one such as 0,5. Each is clear only without the other.
    maybe_thousands: dict[str, str] = field(default_factory=dict)
    decimal_commas: dict[str, str] = field(default_factory=dict)

    def warn(self, kind: str, source: str, text: str, line: int = 0) -> None:
        if line < self.warnings.setdefault((kind, source), (line, text))[0]:
            self.warnings[kind, source] = line, text

    def add(self, other: "Notes") -> None:
        self.empty += other.empty
        for name in ("used", "found", "lacking", "warnings", "last_labels", "maybe_thousands", "decimal_commas"):
            getattr(self, name).update(getattr(other, name))

    def check(self) -> None:
        for source in sorted(self.maybe_thousands.keys() & self.decimal_commas.keys()):
            raise InputError(
                f"{self.maybe_thousands[source]}, in which the point may mark thousands, since "
                f"{self.decimal_commas[source]}. Write the weights without marks for thousands."
            )

    def conclude(self, state: State, options: LogOptions, *, is_part: bool = False) -> Iterator[ClasstallyWarning]:
        """A part of a stream says too little about the whole for some of them."""
        yield from (ClasstallyWarning(kind, text) for (kind, _), (_, text) in sorted(self.warnings.items()))
        yield from self._unused(options, is_part) if state.rows else ()
        if is_part:
            return
        yield from (ClasstallyWarning("empty file", f"{name} is empty.") for name in self.empty)
        if options.positive is not None and state.rows and not state.dense("classes").values[:, 1, [TP, FN]].any():
            text = f"No row has the true label {quote(options.positive)}. Check the spelling of --pos-label."
            yield ClasstallyWarning("no positives", text)
        if options.time_unit and options.time in state.group_names:
            part = state.group_names.index(options.time)
            years = {key[part][:4] for key in state.groups.keys[1:] if key[part]}
            if "1970" in years and (options.time_unit != "s" or max(years) > "1990"):
                text = f"Some times fall in 1970. They may be in a larger unit than --time-unit {options.time_unit}."
                yield ClasstallyWarning("time unit", text)
        for place, text in sorted(self.last_labels.items()):
            if _may_be_cut(state, label := options.spelling.label(text)):
                yield ClasstallyWarning(
                    "cut label",
                    f"{place}: The file ends in {quote(label)}, which starts another label and occurs nowhere "
                    "else. It may be cut short.",
                )

    def _unused(self, options: LogOptions, is_part: bool) -> Iterator[ClasstallyWarning]:
        used, has_times = self.used, "times as text" in self.used or not options.time
        reasons = {
            "--encoding": (options.encoding != "utf-8" and "text" not in used, "no input is text"),
            "--no-quotes": (options.no_quotes and "delimited" not in used, "no input is CSV or TSV"),
            "--no-header": (options.no_header and not used & {"delimited", "conll"}, "no input is CSV or TSV"),
            "--delimiter": (options.delimiter and not used & {"delimited", "conll"}, "no input is read as CSV or TSV"),
            "--label-separator": (
                options.label_separator and (options.settings.task.has_one_label or "conll" in used),
                "it is for cells that hold several labels, under --multilabel or --spans",
            ),
            "--map": (options.renames and "map" not in used and not is_part, "no row has a label that it renames"),
            "--time-unit": (
                options.time_unit and (options.time_format or not has_times),
                "the times aren't read as numbers",
            ),
            "--time-format": (options.time_format and not has_times, "the times aren't text"),
        }
        for flag, (is_unused, reason) in reasons.items():
            if is_unused:
                yield ClasstallyWarning("unused", f"{flag} is not used: {reason}.")


def _may_be_cut(state: State, label: object) -> bool:
    if isinstance(label, Invalid) or label not in state.labels or "classes" not in state.tables:
        return False
    counts = state.dense("classes").values[:, state.labels.locate([label])[0]]
    is_lone = np.count_nonzero(counts[:, 1:]) == np.count_nonzero(counts) == 1 and counts.sum() == 1
    return is_lone and any(other != label and str(other).startswith(str(label)) for other in state.labels.keys)
