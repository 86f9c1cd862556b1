"""What reports and gates need of a result, a comparison or a diff.

Those classes lie in higher layers. Each registers a function with `subject_of`, beside its own definition.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from classtally._metrics.choice import Options, label_for
from classtally._metrics.tables import ResultTables
from classtally._support.labels import Label

if TYPE_CHECKING:
    from classtally._metrics.intervals import Difference
    from classtally._reports.summary_types import PairSummary


class OneResult(NamedTuple):
    tables: ResultTables

    @property
    def sides(self) -> tuple[ResultTables]:
        return (self.tables,)

    @property
    def columns(self) -> Sequence[str]:
        return self.tables.snapshot.group_names


class TwoResults(NamedTuple):
    sides: tuple[ResultTables, ResultTables]
    columns: Sequence[str]  # that both are sliced by
    # From the excluded labels, and the most slices that a table needs.
    summarize: Callable[[Sequence[Label], int | None], PairSummary]
    # From the two sides, or the same slice of each; then a metric's name, a level and options.
    difference: Callable[[ResultTables, ResultTables, str, float, Options], Difference]


Subject = OneResult | TwoResults


@functools.singledispatch
def subject_of(result: object) -> Subject:
    raise TypeError(f"There is no report of a {type(result).__name__}.")


def has_label(subject: Subject, label: Label) -> bool:
    return any(label in side.places for side in subject.sides)


def find_label(subject: Subject, text: str, read_label: Callable[[str], Label]) -> Label:
    """The class that text means: as `read_label` has it, or else by its exact text or its display name."""
    read = read_label(text)
    candidates = [read, *(label_for(side, spelling) for spelling in (text, str(read)) for side in subject.sides)]
    return next((label for label in candidates if has_label(subject, label)), read)
