"""Which classes, slices and metrics get series in Prometheus, and under which labels.

No class or slice ever loses its series, or sums of counters would fall.
"""

import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from classtally._metrics.choice import Options, label_for
from classtally._metrics.names import EVERY_CLASS, Request, classes_of, value_of
from classtally._metrics.slicing import Slicing
from classtally._metrics.tables import ResultTables
from classtally._state.tables import FN, TP
from classtally._support.errors import ClasstallyError
from classtally._support.labels import GroupKey, Label

_SERIES_A_CLASS = 3  # true positives, false positives and false negatives
_SET_BY_PROMETHEUS = ("job", "instance", "le", "quantile")

SeriesLabels = dict[str, str]  # labels in the sense of Prometheus
Sample = tuple[SeriesLabels, float]


class Texts(dict[Any, str]):
    """A different text for each value. Prometheus takes an empty one for none, and needs valid UTF-8."""

    def __init__(self, texts: Mapping[Any, str] | None = None) -> None:
        super().__init__(texts or {})
        self._taken = set(self.values())

    def add(self, value: Any) -> str:
        if value not in self:
            text = str(value).encode(errors="backslashreplace").decode()
            while not text or text in self._taken:
                text = f"'{text}'"
            self[value] = text
            self._taken.add(text)
        return self[value]


class Counts(NamedTuple):
    """The counters of all rows, or of a slice."""

    labels: SeriesLabels
    rows: int
    classes: dict[str, list[float]]  # a row of the table of classes, by the class's text


class Series:
    def __init__(self, max_classes: int, columns: Sequence[str], max_series: int, taken: Collection[str]) -> None:
        """`taken` are the names of labels that the columns must leave free."""
        self.max_classes = max_classes
        self.max_series = max_series
        self.classes = Texts()
        self.label_names = _label_names(columns, taken)
        self.keys = {column: Texts() for column in columns}
        self.slices: dict[GroupKey, set[Label]] = {}  # with the classes that have series in each
        self.slice_series = 0

    def as_dict(self) -> dict[str, Any]:
        keys = {column: dict(texts) for column, texts in self.keys.items()}
        slices = {key: set(labels) for key, labels in self.slices.items()}
        return {**vars(self), "classes": dict(self.classes), "keys": keys, "slices": slices}

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> "Series":
        series = object.__new__(cls)
        keys = {column: Texts(texts) for column, texts in saved["keys"].items()}
        vars(series).update(saved, classes=Texts(saved["classes"]), keys=keys)
        return series

    def add_classes(self, tables: ResultTables) -> None:
        """Give series to new classes, the largest first, up to the limit."""
        support = tables.classes[:, TP] + tables.classes[:, FN]
        for place in np.argsort(-support, kind="stable").tolist():
            if len(self.classes) == self.max_classes:
                return
            self.classes.add(tables.labels[place])

    def of_all_rows(self, tables: ResultTables) -> Counts:
        classes = {self.classes[label]: tables.classes[place].tolist() for place, label in self._shown(tables).items()}
        return Counts({}, tables.n, classes)

    def of_slices(self, tables: ResultTables) -> tuple[list[Counts], int]:
        """The counters of the slices that have series, and how many slices lack some or all of theirs."""
        if not set(self.keys) <= set(tables.snapshot.group_names):  # as before the first row
            return [], 0
        slicing = Slicing(tables, list(self.keys))
        if not slicing:
            return [], 0
        shown = self._shown(tables)
        stacks = [(stack.n, stack.classes[:, list(shown)]) for stack in slicing.stacks()]
        rows, counts = map(np.concatenate, zip(*stacks, strict=True))
        is_met = counts.sum(axis=-1) > 0
        sizes = (1 + _SERIES_A_CLASS * is_met.sum(axis=-1)).tolist()
        labels = list(shown.values())
        served = []
        lacking = 0
        # Those that have series go first, so that a new slice never takes the room for their new classes.
        is_new = np.array([key not in self.slices for key in slicing.keys])
        for index in np.lexsort([-rows, is_new]).tolist():
            key = slicing.keys[index]
            if is_new[index] and not self._admit_slice(key, sizes[index]):
                lacking += 1
                continue
            met = {labels[place]: counts[index, place].tolist() for place in np.flatnonzero(is_met[index]).tolist()}
            if not self._admit_classes(key, met.keys()):
                lacking += 1
            classes = {self.classes[label]: own for label, own in met.items() if label in self.slices[key]}
            served.append(Counts(self._labels_of(key), rows.item(index), classes))
        return served, lacking

    def _shown(self, tables: ResultTables) -> dict[int, Label]:
        """The classes that have series, by their places."""
        return {place: label for place, label in enumerate(tables.labels) if label in self.classes}

    def _admit_slice(self, key: GroupKey, size: int) -> bool:
        """Only if there is room for all its series: with some of its classes, its F1 would look right and be wrong."""
        if self.slice_series + size > self.max_series:
            return False
        self.slices[key] = set()
        self.slice_series += 1  # for its rows
        return True

    def _admit_classes(self, key: GroupKey, labels: Collection[Label]) -> bool:
        new_labels = set(labels) - self.slices[key]
        needed = _SERIES_A_CLASS * len(new_labels)
        if self.slice_series + needed > self.max_series:
            return False
        self.slices[key] |= new_labels
        self.slice_series += needed
        return True

    def _labels_of(self, key: GroupKey) -> SeriesLabels:
        parts = zip(self.label_names, self.keys.values(), key, strict=True)
        return {name: "" if part is None else texts.add(part) for name, texts, part in parts}


def is_label_name(name: object) -> bool:
    return isinstance(name, str) and re.fullmatch(r"(?!__)[A-Za-z_][A-Za-z0-9_]*", name) is not None


def _label_names(columns: Sequence[str], taken: Collection[str]) -> list[str]:
    names: list[str] = []
    for column in columns:
        name = re.sub(r"[^A-Za-z0-9_]", "_", column)
        while not is_label_name(name) or name in (*taken, *_SET_BY_PROMETHEUS, *names):
            name = f"slice_{name}"
        names.append(name)
    return names


def gauge_labels(request: Request) -> SeriesLabels:
    labels = {"metric": str(request._replace(label=None))}
    return labels if request.label is None else labels | {"class": request.label}


def metric_samples(
    tables: ResultTables, request: Request, options: Options, texts: Mapping[Label, str]
) -> Iterator[Sample]:
    """One for each series that a name stands for. `texts` are those of the classes that have series."""
    if request.label != EVERY_CLASS:
        label = None if request.label is None else label_for(tables, request.label)
        yield gauge_labels(request), _value(tables, request, options._replace(label=label))
        return
    for label in _classes_left(tables, options):
        if label in texts:
            own = request._replace(label=texts[label])
            yield gauge_labels(own), _value(tables, own, options._replace(label=label))


def _classes_left(tables: ResultTables, options: Options) -> list[Label]:
    try:
        return [label for label, _ in classes_of(tables, options)]
    except ClasstallyError:  # the rows have shown that exclude is of the wrong type
        return []


def _value(tables: ResultTables, request: Request, options: Options) -> float:
    try:
        return value_of(tables, request, options)
    except ClasstallyError:  # such as a class that has not come yet, which must not cost the scrape its counters
        return math.nan
