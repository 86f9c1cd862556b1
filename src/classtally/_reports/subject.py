"""What reports and gates need of a result, a comparison or a diff.

Those classes lie in higher layers. Each registers a function with `subject_of`, beside its own definition.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from classtally._metrics.tables import ResultTables
from classtally._support.labels import Label

if TYPE_CHECKING:
    from classtally._metrics.intervals import Difference
    from classtally._reports.focus import Asked, Measure
    from classtally._reports.summary_types import PairSummary, RankingSummary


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
    # From the excluded labels, what is asked for, and the most slices that a table needs.
    summarize: Callable[[Sequence[Label], Asked, int | None], PairSummary]
    # From the two sides, or the same slice of each; then what is measured, and a level.
    difference: Callable[[ResultTables, ResultTables, Measure, float], Difference]


class ManyResults(NamedTuple):
    """Three models or more."""

    names: Sequence[str]
    pairs: Sequence[TwoResults]  # the first model with each later one. Their p-values are corrected for their number.
    summarize: Callable[[Sequence[Label], Asked, int | None], RankingSummary]

    @property
    def sides(self) -> tuple[ResultTables, ...]:
        return (self.pairs[0].sides[0], *(pair.sides[1] for pair in self.pairs))


Subject = OneResult | TwoResults | ManyResults


@functools.singledispatch
def subject_of(result: object) -> Subject:
    raise TypeError(f"There is no report of a {type(result).__name__}.")
