"""Coverage: how many of each slice's rows had a truth and an answer."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from classtally._metrics.slicing import Slicing
from classtally._metrics.tables import ResultTables
from classtally._reports.sections import MAX_ROWS, TextTable, in_reading_order
from classtally._reports.wording import amount, counts_unanswered, key_part
from classtally._state.origin import answered_by
from classtally._state.tables import ROWS
from classtally._support.labels import GroupKey, sort_key

if TYPE_CHECKING:
    from classtally._reports.summary_types import CoverageEntry, Covered, Source


class Rows(NamedTuple):
    """What became of a slice's rows."""

    counted: int
    unlabelled: int
    unanswered: int
    are_misses: bool  # the unanswered are among the counted

    @property
    def labelled(self) -> int:
        return self.counted if self.are_misses else self.counted + self.unanswered

    @property
    def read(self) -> int:
        return self.labelled + self.unlabelled

    def share(self, reason: str) -> float:
        """The unlabelled of all rows, or the unanswered of those that have a label."""
        rows, total = (self.unlabelled, self.read) if reason == "unlabelled" else (self.unanswered, self.labelled)
        return rows / total if total else math.nan


def coverage_columns(tables: ResultTables) -> tuple[str, ...]:
    """A state that has counted no row has no columns, and yet may have left rows out of some slices."""
    return () if tables.groups is not None else tables.snapshot.group_names or tables.snapshot.origin.coverage.names


def rows_by_slice(
    tables: ResultTables, columns: Sequence[str], model: int | None = None, *, only_gaps: bool = False
) -> dict[GroupKey, Rows] | None:
    """None if the state doesn't say where its gaps lie. With `model`, the unanswered are that model's own."""
    origin = tables.snapshot.origin
    gaps = origin.gaps(columns)
    if gaps is None:
        return None
    if only_gaps and not gaps:
        return {}
    counted: dict[GroupKey, float] = {}
    if tables.snapshot.group_names:
        slicing = Slicing(tables, columns)
        counted = dict(zip(slicing.keys, slicing.each(lambda stack: stack.totals[:, ROWS]).tolist(), strict=True))
    are_misses = (origin.options or {}).get("unanswered") == "miss"
    found = {}
    for key in sorted(gaps.keys() if only_gaps else counted.keys() | gaps.keys(), key=sort_key):
        own = gaps.get(key) or Counter()
        rows = Rows(int(counted.get(key, 0)), own["unlabelled"], own["unanswered"], are_misses)
        if model is not None:  # the rows that only the others left unanswered still have a label
            rows = Rows(rows.labelled, rows.unlabelled, rows.unanswered - own[answered_by(model)], True)
        found[key] = rows
    return found


def coverage_of(tables: ResultTables, *, only_gaps: bool) -> Covered:
    """Reports for people need only the slices that have a gap."""

    def entries(columns: Sequence[str]) -> list[CoverageEntry] | None:
        slices = rows_by_slice(tables, columns, only_gaps=only_gaps)
        if slices is None:
            return None
        return [
            {
                "key": dict(zip(columns, key, strict=True)),
                "n": rows.counted,
                "unlabelled": rows.unlabelled,
                "unanswered": rows.unanswered,
            }
            for key, rows in slices.items()
        ]

    columns = coverage_columns(tables)
    finest = entries(columns) if columns else []
    coarse = columns if finest and len(columns) > 1 else ()
    return {"coverage": finest, "coverage_by": [{"column": name, "coverage": entries([name]) or []} for name in coarse]}


def rows_of(entry: CoverageEntry, source: Source) -> Rows:
    return Rows(entry["n"], entry["unlabelled"], entry["unanswered"], counts_unanswered(source))


def gaps_by_column(summary: Covered) -> Iterator[tuple[str | None, list[CoverageEntry]]]:
    """The slices that have a gap: each column's own, and then under None the finest."""
    tables = [(each["column"], each["coverage"]) for each in summary["coverage_by"]]
    for column, entries in [*tables, (None, summary["coverage"] or [])]:
        if gaps := [entry for entry in entries if entry["unlabelled"] or entry["unanswered"]]:
            yield column, gaps


def coverage_tables(summary: Covered, source: Source, title: str = "Coverage", most: int = MAX_ROWS) -> list[TextTable]:
    return [_table(gaps, source, title, most) for _, gaps in gaps_by_column(summary)]


def _table(gaps: Sequence[CoverageEntry], source: Source, title: str, most: int) -> TextTable:
    def covered(entry: CoverageEntry) -> float:
        rows = rows_of(entry, source)
        return (rows.labelled - rows.unanswered) / rows.read

    listed, order = in_reading_order(sorted(gaps, key=covered)[:most], covered)
    title = f"{title}: slices with unlabelled or unanswered rows, {order}"
    if len(gaps) > most:
        title += f" (the {most} worst of {len(gaps):,})"
    lines = []
    for entry in listed:
        rows = rows_of(entry, source)
        counts = map(amount, (rows.counted, rows.unlabelled, rows.unanswered))
        lines.append([*map(key_part, entry["key"].values()), *shares_text(rows), *counts])
    columns = list(gaps[0]["key"])
    header = [*columns, "labelled", "answered", "rows counted", "unlabelled", "unanswered"]
    return TextTable(title, header, lines, len(columns))


def shares_text(rows: Rows) -> list[str]:
    """The shares labelled and answered."""
    shares = (1 - rows.share(reason) for reason in ("unlabelled", "unanswered"))
    return ["n/a" if math.isnan(share) else f"{share:.2%}" for share in shares]
