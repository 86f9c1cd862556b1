"""Which classes a metric covers."""

from typing import Any, NamedTuple

import numpy as np

from classtally._metrics.formulas import Counts, every_class, is_seen
from classtally._metrics.tables import ResultTables, appended
from classtally._state.sparse import Array
from classtally._support.errors import InputError, quote, quote_some
from classtally._support.labels import Label, as_label, as_labels, other_type


class Options(NamedTuple):
    """The keyword arguments that metrics share. `Result.precision` explains them."""

    labels: Any = None
    exclude: Any = None
    pos_label: Any = 1
    zero_division: float = 0.0
    label: Any = None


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
    is_fixed = options.labels is not None or not tables.has_one_label
    if options.labels is None and options.exclude is None:
        return Choice(None, is_fixed)
    excluded = [] if options.exclude is None else as_labels(options.exclude, "exclude")
    excluded_places = [place_of(tables, label, "exclude") for label in excluded if label != tables.settings.ignore]
    if options.labels is None:
        kept = np.ones(tables.class_count + 1, bool)
        kept[[-1, *excluded_places]] = False
        return Choice(np.flatnonzero(kept), is_fixed)
    labels = as_labels(options.labels, "labels")
    if len(set(labels)) < len(labels):
        raise InputError(f"labels is {quote(labels)}, which lists a label twice. List each once.")
    dropped = {*excluded, tables.settings.ignored_class}
    return Choice(np.array([place_of(tables, label, "labels") for label in labels if label not in dropped], int), True)


def choose_averaged(tables: ResultTables, average: str | None, options: Options) -> Choice:
    """The classes that an average covers; "one" is that of `label`."""
    if average == "one":
        return choose_one(tables, options.label, "label")
    return choose_positive(tables, options.pos_label) if average == "binary" else choose(tables, options)


def choose_one(tables: ResultTables, label: Any, argument: str) -> Choice:
    return Choice(np.array([place_of(tables, as_label(label, argument), argument)]), True)


def choose_positive(tables: ResultTables, pos_label: Any) -> Choice:
    """The class that `average="binary"` is about."""
    positive = as_label(pos_label, "pos_label")
    seen = [tables.labels[place] for place in np.flatnonzero(is_seen(tables.whole.counts(False)))]
    if len(seen) > 2 or (not tables.has_one_label and len(tables.labels) > 1):
        raise InputError(
            f'average="binary" needs at most two classes, and there are {quote_some(seen)}. Use "macro", "micro" '
            'or "weighted"; for one class against the rest, use metric(name, label=...).'
        )
    if positive not in seen and (len(seen) == 2 or any(type(label) is not type(positive) for label in seen)):
        raise InputError(f"pos_label is {quote(positive)}, but the labels are {quote_some(seen)}. Pass one of them.")
    return choose_one(tables, positive, "pos_label")


def place_of(tables: ResultTables, label: Label, argument: str) -> int:
    """A stream may not have met a label yet, so an unknown one is an error only if it never can."""
    place = tables.places.get(label, -1)
    if place < 0:
        if (other := other_type(label, tables.places)) is not None:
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
    return (every_class if choice.is_fixed else is_seen)(counts).sum(axis=-1).astype(np.int64)
