"""What an outline is made of, and the parts that every kind of report has."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from classtally._metrics.slicing import as_time, time_column
from classtally._reports.wording import amount, extremes_text, gate_name, key_part
from classtally._support.labels import sort_key

if TYPE_CHECKING:
    from classtally._reports.summary_types import (
        ComparisonSlice,
        CoverageEntry,
        GateOutcome,
        Key,
        RankingSlice,
        ResultSlice,
        Slices,
        SliceT,
        Source,
    )

MAX_ROWS = 60
KeyedT = TypeVar("KeyedT", "ResultSlice", "ComparisonSlice", "RankingSlice", "CoverageEntry")


class TextTable(NamedTuple):
    """The first `text_columns` columns hold text, and the rest numbers. An empty row is a gap."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: int = 1
    marked: Collection[tuple[int, int]] = ()  # the row and column of each figure that stands out

    def marked_in(self, row: int) -> list[int]:
        return [column for column in range(len(self.header)) if (row, column) in self.marked]


Section = str | TextTable


def gates_table(gates: Sequence[GateOutcome]) -> TextTable:
    failed = sum(not gate["holds"] for gate in gates)
    title = f"Gates: {failed:,} of {len(gates):,} fail" if failed else "Gates: all hold"
    rows = [
        ["pass" if gate["holds"] else "FAIL", gate_name(gate), _gate_value(gate["value"])] for gate in gates[:MAX_ROWS]
    ]
    return TextTable(title, ["outcome", "gate", "value"], rows, text_columns=2)


def _gate_value(value: float | None) -> str:
    if value is None:
        return "n/a"
    return f"{value:,.0f}" if value % 1 == 0 else f"{value:.6g}"


def with_gates(gates: Sequence[GateOutcome], sections: list[Section]) -> list[Section]:
    """A failed gate is the first thing that a reader needs."""
    if not gates:
        return sections
    if all(gate["holds"] for gate in gates):
        return [*sections, gates_table(gates)]
    notes = [f"{gate_name(gate)}: {note}" for gate in gates[:MAX_ROWS] if (note := gate_note(gate))]
    return [gates_table(gates), *notes, *sections]


def gate_note(gate: GateOutcome) -> str:
    """The slices that made a gate on a statistic of slices fail."""
    return f"the slices run {extremes_text(gate['extremes'])}" if "extremes" in gate and not gate["holds"] else ""


def outside_tables(source: Source, title: str = "Commonest answers that are no label") -> list[TextTable]:
    rows = [[key_part(entry["answer"]), amount(entry["rows"])] for entry in source["outside"]]
    return [TextTable(title, ["answer", "rows"], rows)] if rows else []


def slice_tables(summary: Slices[SliceT]) -> list[tuple[list[SliceT], int]]:
    """Each column's own slices and then the finest, with how many there are in all."""
    if not summary["groups"]:
        return []
    by_column = [(column["groups"], column["count"]) for column in summary["groups_by"]]
    return [*by_column, (summary["groups"], summary["group_count"])]


def in_reading_order(groups: Sequence[KeyedT], value: Callable[[KeyedT], float | None]) -> tuple[list[KeyedT], str]:
    """Time runs in order, within each slice of the other columns. Without it, the worst comes first."""
    time = time_column(list(groups[0]["key"]), [tuple(group["key"].values()) for group in groups])
    if time is None:
        return sorted(groups, key=lambda group: (value(group) is None, value(group) or 0)), "worst first"
    return sorted(groups, key=lambda group: _time_order(group["key"], time)), "in time order"


def _time_order(key: Key, time: str) -> tuple[Any, bool, float]:
    others = tuple(part for column, part in key.items() if column != time)
    moment = as_time(key[time])
    return sort_key(others), moment is None, moment.timestamp() if moment else 0.0
