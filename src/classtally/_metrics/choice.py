"""Which classes a metric covers."""

import re
from typing import Any, NamedTuple

import numpy as np

from classtally._metrics.formulas import Counts, every_class, is_seen
from classtally._metrics.tables import ResultTables, appended
from classtally._state.origin import LABELS
from classtally._state.sparse import Array
from classtally._support.errors import InputError, quote, quote_some
from classtally._support.labels import Label, as_label, as_labels, other_type
from classtally._support.terms import for_caller


class _Default(int):
    """A number that can be told from the same one passed on purpose."""


# As the default of `pos_label`, it stands for a state's own positive class, if that has one.
POSITIVE: Any = _Default(1)


class Options(NamedTuple):
    """The keyword arguments that metrics share. `Result.precision` explains them."""

    labels: Any = None
    exclude: Any = None
    pos_label: Any = POSITIVE
    zero_division: float = 0.0
    label: Any = None
    min_support: float = 0
    over: str | None = None  # "groups", for errors that take each slice as one observation


def options_to_keep(**options: Any) -> dict[str, Any]:
    """Without `POSITIVE`, which would come back from a pickle or from JSON as a 1 that was passed on purpose."""
    return {name: value for name, value in options.items() if value is not POSITIVE}


class Choice(NamedTuple):
    """Places on the label axis; -1 stands for a label that no row holds, and None for all places."""

    places: Array | None
    is_fixed: bool  # unseen classes count too

    def of(self, counts: Counts, weight: Any) -> Counts:
        if self.places is None:
            return counts
        return Counts(*(field[..., self.places] for field in appended(counts, (0, 0, 0, weight))))


def choose(tables: ResultTables, options: Options) -> Choice:
    """The classes that `labels` and `exclude` leave."""
    is_fixed = options.labels is not None or tables.settings.task.averages_unseen
    if options.labels is None and options.exclude is None:
        return Choice(None, is_fixed)
    excluded = [] if options.exclude is None else named_labels(tables, options.exclude, "exclude")
    excluded_places = [place_of(tables, label, "exclude") for label in excluded if label not in tables.settings.ignore]
    if options.labels is None:
        kept = np.ones(tables.class_count + 1, bool)
        kept[[-1, *excluded_places]] = False
        return Choice(np.flatnonzero(kept), is_fixed)
    labels = named_labels(tables, options.labels, "labels")
    if len(set(labels)) < len(labels):
        raise InputError(f"labels is {quote(labels)}, which lists a label twice. List each once.")
    dropped = {*excluded, *tables.settings.ignored_classes}
    return Choice(np.array([place_of(tables, label, "labels") for label in labels if label not in dropped], int), True)


def choose_averaged(tables: ResultTables, average: str | None, options: Options) -> Choice:
    """The classes that an average covers; "one" is that of `label`."""
    if average == "one":
        return choose_one(tables, options.label, "label")
    return choose_positive(tables, options.pos_label) if average == "binary" else choose(tables, options)


def choose_one(tables: ResultTables, label: Any, argument: str) -> Choice:
    return Choice(np.array([place_of(tables, named(tables, as_label(label, argument)), argument)]), True)


def choose_positive(tables: ResultTables, pos_label: Any) -> Choice:
    """The class that `average="binary"` is about."""
    positive = positive_label(tables) if pos_label is POSITIVE else None
    if positive is None:
        positive = named(tables, as_label(pos_label, "pos_label"))
    seen = [tables.labels[place] for place in np.flatnonzero(is_seen(tables.whole.counts(False)))]
    if len(seen) > 2 or (tables.settings.task.averages_unseen and len(tables.labels) > 1):
        raise InputError(
            f'average="binary" needs at most two classes, and there are {quote_some(seen)}. Use "macro", "micro" '
            'or "weighted"; for one class against the rest, use metric(name, label=...).'
        )
    if positive not in seen and (len(seen) == 2 or any(type(label) is not type(positive) for label in seen)):
        raise InputError(
            for_caller(
                python=f"pos_label is {quote(positive)}, but the labels are {quote_some(seen)}. Pass one of them.",
                command=f"The labels are {quote_some(seen)}. Name the positive one with --pos-label.",
            )
        )
    return choose_one(tables, positive, "pos_label")


def positive_label(tables: ResultTables) -> Label | None:
    """None unless the rows were counted as two classes. Labels that just happen to be two don't make it so."""
    settings = tables.settings
    if not tables.has_one_label:
        return None
    recorded = (tables.snapshot.origin.options or {}).get("pos_label")
    if recorded is not None:
        # A display name comes first: under `--pos-label 0`, the class that is named 0 has the label 1.
        label = tables.by_name.get(str(recorded), label_for(tables, str(recorded)))
        if label in tables.places:
            return label
    if tables.class_count != 2 or (settings.labels is None and not settings.needs_scores):
        return None
    one = named(tables, 1)
    return one if one in tables.places else tables.labels[1]


def named(tables: ResultTables, label: Label) -> Label:
    """The label itself, or the one with that display name. A log's "true" is also what Python calls 1."""
    if label in tables.places or not tables.places:
        return label
    if label in (0, 1) and tables.places.keys() <= {"false", "true"}:
        return "true" if label else "false"
    if label in ("false", "true") and LABELS in tables.snapshot.origin.booleans:
        return int(label == "true")
    return tables.by_name.get(label, label) if isinstance(label, str) else label


def named_labels(tables: ResultTables, labels: Any, argument: str) -> list[Label]:
    return [named(tables, label) for label in as_labels(labels, argument)]


def label_for(tables: ResultTables, text: str) -> Label:
    """The class that text stands for, in a metric's name or on the command line."""
    if text in tables.places or text in tables.by_name:
        return named(tables, text)
    if re.fullmatch(r"0|-?[1-9][0-9]{0,3999}", text):
        return int(text)
    return named(tables, text.lower()) if text.lower() in ("false", "true") else text


def place_of(tables: ResultTables, label: Label, argument: str) -> int:
    """A stream may not have met a label yet, so an unknown one is an error only if it never can."""
    place = tables.places.get(label, -1)
    if place < 0:
        argument = for_caller(python=argument, command="A metric") if argument == "label" else argument
        other = other_type(label, tables.places)
        if other is not None:
            raise InputError(f"{argument} names {quote(label)}, but the label is {quote(other)}. Pass that.")
        if tables.settings.labels is not None:
            raise InputError(f"{argument} names {quote(label)}. Pass one of the labels {quote_some(tables.labels)}.")
    return place


def averaged(tables: ResultTables, options: Options) -> Array:
    """The places of the classes that a macro average covers."""
    choice = choose(tables, options)
    places = np.arange(tables.class_count) if choice.places is None else choice.places
    return places if choice.is_fixed else places[is_seen(tables.counts(False))[places] > 0]


def count_averaged(tables: ResultTables, options: Options) -> Any:
    """How many classes a macro average covers, in each slice."""
    choice = choose(tables, options)
    counts = choice.of(tables.counts(False), 0)
    is_averaged = every_class(counts) if choice.is_fixed else is_seen(counts)
    return is_averaged.sum(axis=-1).astype(np.int64)
