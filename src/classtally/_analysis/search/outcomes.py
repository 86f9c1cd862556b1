"""What became of a row, whatever its task: which labels were hit, missed and falsely given."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from classtally._metrics.formulas import Counts
from classtally._state.sparse import Array
from classtally._support.labels import Label

HIT, FALSE_ALARM, MISS = range(3)  # as in `Counts`


class Outcome(NamedTuple):
    """Each tuple is in one order. For a sentence they hold the type of each entity."""

    hits: tuple[Label, ...]
    false_alarms: tuple[Label, ...]
    misses: tuple[Label, ...]
    size: int  # 1, or a sentence's tokens
    right: int  # of those


class Outcomes:
    """Arrays over the outcomes of each side, in the order of the labels, whichever came first in the rows."""

    def __init__(self, met: Sequence[tuple[Outcome, bool]], labels: Sequence[Label]) -> None:
        """Each outcome comes with whether it is of the log itself, and not of its baseline."""
        places = {label: place for place, label in enumerate(labels)}

        def as_places(own: tuple[Label, ...]) -> list[int]:
            return [places[label] for label in own]

        keys = [
            (is_current, size, right, len(hits), len(misses), *as_places(hits + misses + false_alarms))
            for (hits, false_alarms, misses, size, right), is_current in met
        ]
        order = sorted(range(len(met)), key=keys.__getitem__)
        self.labels = labels
        self.numbers = np.argsort(order).astype(np.int32)  # of each in `met`
        self.listed = [met[number][0] for number in order]
        self.is_current = np.array([met[number][1] for number in order], bool)
        self.sizes = np.array([outcome.size for outcome in self.listed], np.int64)
        self.rights = np.array([outcome.right for outcome in self.listed], np.int64)

        truths: dict[tuple[int, ...], int] = {}
        true_places = (tuple(sorted(as_places(outcome.hits + outcome.misses))) for outcome in self.listed)
        self.truths = np.array([truths.setdefault(each, len(truths)) for each in true_places], np.int64)

        # An event is one label of one outcome.
        events = [
            (number, field, places[label])
            for number, outcome in enumerate(self.listed)
            for field, own in enumerate((outcome.hits, outcome.false_alarms, outcome.misses))
            for label in own
        ]
        self.owners, self.fields, self.places = np.array(events, np.int64).reshape(-1, 3).T

    def __len__(self) -> int:
        return len(self.listed)

    def counts(self, amounts: Array) -> Counts:
        """Of so many rows of each outcome. A last class stands for the labels that no row has."""
        size = len(self.labels) + 1
        table = np.bincount(self.fields * size + self.places, amounts[self.owners], 3 * size).astype(np.float64)
        tp, fp, fn = table.reshape(3, size)
        return Counts(tp, fp, fn, amounts.sum() - tp - fp - fn)

    def own_counts(self) -> Counts:
        """For each outcome, summed over its labels. They have no true negatives."""
        tp, fp, fn = (np.bincount(self.owners, self.fields == field, len(self)) for field in (HIT, FALSE_ALARM, MISS))
        return Counts(tp, fp, fn, np.zeros(len(self)))
