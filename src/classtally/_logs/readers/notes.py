"""What reading noticed, beside the counts."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import pairwise

import numpy as np

from classtally._logs.options import LogOptions
from classtally._logs.values.cuts import Cut
from classtally._logs.values.filters import spellings_warning
from classtally._logs.values.numbers import NUMBER
from classtally._state.sparse import as_sparse
from classtally._state.state import State
from classtally._state.tables import FN, TP
from classtally._support.errors import ClasstallyWarning, InputError, quote
from classtally._support.labels import Invalid, Label

_MANY_FRACTIONS = 20
_MANY_WHOLE_NUMBERS = 50


@dataclass
class Notes:
    """Any thread may add to it."""

    # What the input held for options to act on: the names of formats, "text", "times as text", "renamed label".
    met: set[str] = field(default_factory=set)
    # By kind and file, the line and text of the first.
    warnings: dict[tuple[str, str], tuple[int, str]] = field(default_factory=dict)
    empty: list[str] = field(default_factory=list)
    last_labels: dict[str, str] = field(default_factory=dict)  # by their locations, those that no line end follows
    # By file, a weight such as 1.000, and one such as 0,5. Each is clear only without the other.
    maybe_thousands: dict[str, str] = field(default_factory=dict)
    decimal_commas: dict[str, str] = field(default_factory=dict)
    # By column and a number that --where names, the ways in which rows spell it.
    spellings: dict[tuple[str, Decimal], set[str]] = field(default_factory=dict)
    # By file, the values of --sentence that it starts and ends with.
    first_sentences: dict[str, object] = field(default_factory=dict)
    last_sentences: dict[str, object] = field(default_factory=dict)
    # Under scores for two classes, what the truth calls each.
    class_names: dict[Label, set[str]] = field(default_factory=lambda: {0: set(), 1: set()})
    longer_lists: set[int] = field(default_factory=set)  # the lengths of those with more logits than there are classes

    def warn(self, kind: str, source: str, text: str, line: int = 0) -> None:
        if line < self.warnings.setdefault((kind, source), (line, text))[0]:
            self.warnings[kind, source] = line, text

    def add(self, other: "Notes") -> None:
        self.empty += other.empty
        self.met |= other.met
        self.warnings |= other.warnings
        self.last_labels |= other.last_labels
        self.maybe_thousands |= other.maybe_thousands
        self.decimal_commas |= other.decimal_commas
        for key, spellings in other.spellings.items():
            self.spellings.setdefault(key, set()).update(spellings)
        self.first_sentences |= other.first_sentences
        self.last_sentences |= other.last_sentences
        for label, names in other.class_names.items():
            self.class_names[label] |= names

    def check(self) -> None:
        if unclear := self.maybe_thousands.keys() & self.decimal_commas.keys():
            source = min(unclear)
            raise InputError(
                f"{self.maybe_thousands[source]}, in which the point may mark thousands, since "
                f"{self.decimal_commas[source]}. Write them without marks for thousands."
            )

    def conclude(self, state: State, options: LogOptions, *, is_part: bool = False) -> Iterator[ClasstallyWarning]:
        """A part of a stream says too little about the whole for some of them."""
        for (kind, _source), (_line, text) in sorted(self.warnings.items()):
            yield ClasstallyWarning(kind, text)
        for (column, named), spellings in sorted(self.spellings.items()):
            if len(spellings) > 1:
                yield spellings_warning(column, named, spellings)
        if state.rows:
            yield from options.unused_warnings(self.met, has_all_rows=not is_part)
        if state.rows > 1 and "one tag" in self.met and "several tags" not in self.met and not options.sentence:
            yield ClasstallyWarning(
                "tokens as sentences",
                "Every sentence has one token, so no entity is longer than that. If a row is a token, name the column "
                "that tells its sentence with --sentence.",
            )
        yield from sorted((each for each in state.warnings if each.kind == "bare tags"), key=str)
        if options.true_file is None:
            yield from self._split_sentence()
        if not is_part:
            yield from self._about_the_whole(state, options)

    def _split_sentence(self) -> Iterator[ClasstallyWarning]:
        for before, after in pairwise(sorted(self.first_sentences)):
            key = self.first_sentences[after]
            if key == self.last_sentences.get(before) != self.first_sentences[before]:
                yield ClasstallyWarning(
                    "split sentence",
                    f"{before} ends with the sentence {quote(key)}, and {after} starts with it. It counts as two. "
                    "If it is one, keep its tokens in one file.",
                )
                return

    def _about_the_whole(self, state: State, options: LogOptions) -> Iterator[ClasstallyWarning]:
        for name in self.empty:
            yield ClasstallyWarning("empty file", f"{name} is empty.")
        if options.positive is not None and state.rows and not _has_positives(state, options):
            text = f"No row has the true label {quote(options.positive)}. Check the spelling of --pos-label."
            yield ClasstallyWarning("no positives", text)
        yield from _many_numbers(state, options)
        if _has_stray_1970(state, options):
            text = f"Some times fall in 1970. They may be in a larger unit than --time-unit {options.time_unit}."
            yield ClasstallyWarning("time unit", text)
        for location, text in sorted(self.last_labels.items()):
            label = options.spelling.label(text)
            if _may_be_cut(state, label):
                yield ClasstallyWarning(
                    "cut label",
                    f"{location}: The file ends in {quote(label)}, which starts another label and occurs nowhere "
                    "else. It may be cut short.",
                )


def _has_positives(state: State, options: LogOptions) -> bool:
    (slot,) = state.labels.locate([1 if options.is_one_against_rest else options.positive])
    if slot < 0:
        return False
    if "classes" in state.tables:
        return bool(state.dense("classes").values[:, slot, [TP, FN]].any())
    return slot in as_sparse(state.content("joint")).cells().coords[1]


def _many_numbers(state: State, options: LogOptions) -> Iterator[ClasstallyWarning]:
    """Whole numbers often name things, such as shops, so it takes more of them."""
    for part, name in enumerate(state.group_names):
        if name not in options.group_names or len(state.groups) <= _MANY_FRACTIONS:
            continue
        keys = {key[part] for key in state.groups.keys[1:]} - {None}
        many = _MANY_WHOLE_NUMBERS if all(isinstance(key, int) for key in keys) else _MANY_FRACTIONS
        texts = [str(key).replace(",", ".") for key in keys]
        if len(keys) > many and all(map(NUMBER.fullmatch, texts)):
            thirds = np.quantile(list(map(float, texts)), [1 / 3, 2 / 3], method="nearest")
            cut = Cut(tuple(sorted({float(f"{edge:.2g}") for edge in thirds})))
            yield ClasstallyWarning(
                "many numbers",
                f"--by makes a slice of each of the {len(keys):,} numbers in {quote(name)}. "
                f"For ranges, pass --cut {quote(f'{name}={cut}')}.",
            )


def _has_stray_1970(state: State, options: LogOptions) -> bool:
    if not options.time_unit or options.time not in state.group_names:
        return False
    part = state.group_names.index(options.time)
    years = {key[part][:4] for key in state.groups.keys[1:] if key[part]}
    return "1970" in years and (options.time_unit != "s" or max(years) > "1990")


def _may_be_cut(state: State, label: object) -> bool:
    if isinstance(label, Invalid) or label not in state.labels or "classes" not in state.tables:
        return False
    counts = state.dense("classes").values[:, state.labels.locate([label])[0]]
    is_lone = np.count_nonzero(counts[:, 1:]) == np.count_nonzero(counts) == 1 and counts.sum() == 1
    return is_lone and any(other != label and str(other).startswith(str(label)) for other in state.labels.keys)
