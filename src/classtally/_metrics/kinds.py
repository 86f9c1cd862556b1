"""What a row of the registry says about a metric. Its kind says what its formula is given."""

import enum
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from classtally._metrics.formulas import Formula, Ratio, Statistic
from classtally._metrics.tables import ResultTables


class Reported(enum.Flag):
    """Where a metric appears without being asked for, in every result that has its tables."""

    NOWHERE = 0
    IN_DATA = enum.auto()  # `to_dict` and JSON; each of the others needs this one
    IN_TABLES = enum.auto()  # the reports that people read; for a per-class ratio, CSV too
    WITH_INTERVAL = enum.auto()  # where a report has intervals
    IN_CHANGES = enum.auto()  # comparisons and diffs
    EVERYWHERE = IN_DATA | IN_TABLES | WITH_INTERVAL | IN_CHANGES


# Not frozen, and with no methods generated but __init__, since each would add to the start of every command.
@dataclass(eq=False, repr=False)
class Metric:
    """The fields that every kind has."""

    title: str  # as it stands inside a sentence
    formula: Any
    tables: tuple[str, ...] = ("classes",)
    lowest: float = 0.0
    highest: float = 1.0
    higher_is_better: bool = True
    is_quality: bool = True  # if not, it describes the rows or the threshold, and no value is better than another
    needs_tn: bool = False
    is_proportion: bool = False  # a share of rows, each of which is a success or not
    reported: Reported = Reported.EVERYWHERE
    reported_with: str | None = None  # a setting without which reports leave it out
    variants: "Mapping[str, Metric]" = field(default_factory=dict)  # what it is for other tasks than one label a row

    @property
    def width(self) -> float:
        """Of its range."""
        return self.highest - self.lowest

    def to_share(self, value: Any) -> Any:
        """How far along its range a value lies, from 0 to 1. Intervals are made on that scale."""
        return (value - self.lowest) / self.width

    def from_share(self, share: Any) -> Any:
        return self.lowest + self.width * share


@dataclass(eq=False, repr=False)
class PerClass(Metric):
    """A ratio of one class's counts. It takes an average."""

    formula: Formula


class FScore(PerClass):
    """Its micro average is the accuracy, where each mistake is one false positive and one false negative."""


@dataclass(eq=False, repr=False)
class Area(Metric):
    """A number from one class's score histograms. It takes an average."""

    formula: Callable[[Any], Any]
    tables: tuple[str, ...] = ("bins",)


@dataclass(eq=False, repr=False)
class Overall(Metric):
    """A statistic of all classes' counts."""

    formula: Statistic
    is_class_mean: bool = False  # so `labels` and `exclude` apply


@dataclass(eq=False, repr=False)
class Share(Metric):
    """A share of whole rows, which have a table of their own."""

    formula: Callable[[ResultTables], Ratio]
    is_proportion: bool = True


@dataclass(eq=False, repr=False)
class Whole(Metric):
    """A number from other tables than the classes' counts. Its formula takes a label too, or None."""

    formula: Callable[[ResultTables, Any], Any]
    takes_label: bool = False


@dataclass(eq=False, repr=False)
class Loss(Whole):
    """A cost of the probabilities."""

    higher_is_better: bool = False
