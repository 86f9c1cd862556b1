"""Which classes a metric covers."""

from typing import Any, NamedTuple

import numpy as np

from classtally._errors import InputError
from classtally._labels import Label, as_label, as_labels, find_twin, quote, quote_some
from classtally._metrics.formulas import Counts, is_seen
from classtally._metrics.source import Source
from classtally._state.sparse import Array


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

    def of(self, counts: Counts, weight: float) -> Counts:
        if self.places is None:
            return counts
        absent = (0, 0, 0, weight)
        return Counts(*(np.append(field, last)[self.places] for field, last in zip(counts, absent, strict=True)))


def choose(source: Source, options: Options) -> Choice:
    """The classes that `labels` and `exclude` leave."""
    is_fixed = options.labels is not None or not source.is_single_label
    if options.labels is None and options.exclude is None:
        return Choice(None, is_fixed)
    excluded = [] if options.exclude is None else as_labels(options.exclude, "exclude")
    excluded_places = [place_of(source, label, "exclude") for label in excluded if label != source.settings.ignore]
    if options.labels is None:
        kept = np.ones(len(source.classes) + 1, bool)
        kept[[-1, *excluded_places]] = False
        return Choice(np.flatnonzero(kept), is_fixed)
    labels = as_labels(options.labels, "labels")
    if len(set(labels)) < len(labels):
        raise InputError(f"labels is {quote(labels)}, which lists a label twice. List each once.")
    dropped = {*excluded, source.settings.ignored_class}
    return Choice(np.array([place_of(source, label, "labels") for label in labels if label not in dropped], int), True)


def choose_one(source: Source, label: Any, argument: str) -> Choice:
    return Choice(np.array([place_of(source, as_label(label, argument), argument)]), True)


def choose_positive(source: Source, pos_label: Any) -> Choice:
    """The class that `average="binary"` is about."""
    positive = as_label(pos_label, "pos_label")
    seen = [source.labels[place] for place in np.flatnonzero(is_seen(source.counts(False)))]
    if len(seen) > 2 or (not source.is_single_label and len(source.labels) > 1):
        raise InputError(
            f'average="binary" needs at most two classes, and there are {quote_some(seen)}. Use "macro", "micro" '
            'or "weighted"; for one class against the rest, use metric(name, label=...).'
        )
    if positive not in seen and (len(seen) == 2 or any(type(label) is not type(positive) for label in seen)):
        raise InputError(f"pos_label is {quote(positive)}, but the labels are {quote_some(seen)}. Pass one of them.")
    return choose_one(source, positive, "pos_label")


def place_of(source: Source, label: Label, argument: str) -> int:
    """A stream may not have met a label yet, so an unknown one is an error only if it never can."""
    place = source.places.get(label, -1)
    if place < 0:
        if (twin := find_twin(label, source.places)) is not None:
            raise InputError(f"{argument} names {quote(label)}, but the label is {quote(twin)}. Pass that.")
        if source.settings.labels is not None:
            raise InputError(f"{argument} names {quote(label)}. Pass one of the labels {quote_some(source.labels)}.")
    return place


def averaged(source: Source, options: Options) -> Array:
    """The places of the classes that a macro average covers."""
    choice = choose(source, options)
    places = np.arange(len(source.classes)) if choice.places is None else choice.places
    return places if choice.is_fixed else places[is_seen(source.counts(False))[places] > 0]
