"""Which classes and slices get series in Prometheus, and under which labels.

None ever loses its series, or sums of counters would fall.
"""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from classtally._metrics.slicing import Slicing
from classtally._metrics.tables import ResultTables
from classtally._state.tables import FN, TP
from classtally._support.labels import GroupKey, Label

_SERIES_A_CLASS = 3  # true positives, false positives and false negatives
_SET_BY_PROMETHEUS = ("job", "instance", "le", "quantile")

SeriesLabels = dict[str, str]  # labels in the sense of Prometheus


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
        classes = {self.classes[label]: tables.classes[place].tolist() for place, label in self._shown(tables)}
        return Counts({}, tables.n, classes)

    def of_slices(self, tables: ResultTables) -> tuple[list[Counts], int]:
        """The counters of the slices that have series, and how many slices lack some or all of theirs."""
        served = []
        lacking = 0
        # Those that have series go first, so that a new slice never takes the room for their new classes.
        for key, rows, classes in sorted(self._slices(tables), key=lambda each: (each[0] not in self.slices, -each[1])):
            if not self._admit(key, classes.keys()):
                lacking += 1
            if key in self.slices:
                shown = {self.classes[label]: counts for label, counts in classes.items() if label in self.slices[key]}
                served.append(Counts(self._labels_of(key), rows, shown))
        return served, lacking

    def _shown(self, tables: ResultTables) -> list[tuple[int, Label]]:
        return [(place, label) for place, label in enumerate(tables.labels) if label in self.classes]

    def _slices(self, tables: ResultTables) -> Iterator[tuple[GroupKey, int, dict[Label, list[float]]]]:
        """Each slice's key, its rows, and the counts of those of its classes that may have series."""
        if not set(self.keys) <= set(tables.snapshot.group_names):
            return
        slicing = Slicing(tables, list(self.keys))
        keys = iter(slicing.keys)
        shown = self._shown(tables)
        for stack in slicing.stacks():
            counts = stack.classes[:, [place for place, _ in shown]]
            for rows, own in zip(stack.n.tolist(), counts, strict=True):
                is_met = own.any(axis=-1)
                labels = [shown[index][1] for index in np.flatnonzero(is_met).tolist()]
                yield next(keys), rows, dict(zip(labels, own[is_met].tolist(), strict=True))

    def _admit(self, key: GroupKey, labels: Collection[Label]) -> bool:
        """Give a slice all the series that it lacks, or none: with some of its classes, its F1 would look right."""
        new_labels = set(labels) - self.slices.get(key, set())
        needed = _SERIES_A_CLASS * len(new_labels)
        if key not in self.slices:
            needed += 1  # for its rows
        if self.slice_series + needed > self.max_series:
            return False
        self.slices.setdefault(key, set()).update(new_labels)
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
