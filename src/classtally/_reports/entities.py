"""Why entity F1 is low, as a report has it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from classtally._metrics.span_errors import by_type, has_span_errors
from classtally._metrics.tables import ResultTables
from classtally._reports.sections import MAX_ROWS, Section, TextTable
from classtally._reports.wording import amount, class_namer
from classtally._state.tables import SPAN_ERRORS

if TYPE_CHECKING:
    from classtally._reports.summary_types import ResultSummary, SpanErrors

_KINDS = (
    "type: the right tokens, as another type. boundary: the right type, on other tokens. both: overlapped only by "
    "other types. spurious: predicted where there is no entity."
)


def span_errors_of(tables: ResultTables) -> SpanErrors | None:
    if not has_span_errors(tables):
        return None
    counts = by_type(tables)
    return {
        "all": dict(zip(SPAN_ERRORS, counts.sum(axis=0).tolist(), strict=True)),
        "types": [
            {"label": label, "errors": dict(zip(SPAN_ERRORS, row, strict=True))}
            for label, row in zip(tables.labels, counts.tolist(), strict=True)
        ],
    }


def errors_by_type(summary: ResultSummary) -> list[Section]:
    """A table, and what its columns mean."""
    errors = summary["span_errors"]
    if errors is None:
        return []
    name = class_namer(summary)
    types = sorted(errors["types"], key=lambda entry: entry["errors"]["right"] - sum(entry["errors"].values()))
    rows = [[name(entry["label"]), *map(amount, entry["errors"].values())] for entry in types[:MAX_ROWS]]
    rows.append(["(all)", *map(amount, errors["all"].values())])
    return [TextTable("Entities by their kind of error, the most errors first", ["entity", *SPAN_ERRORS], rows), _KINDS]


def errors_by_side(names: Sequence[str], sides: Sequence[SpanErrors | None]) -> list[Section]:
    """For models or periods, if each has them."""
    rows = [[name, *map(amount, side["all"].values())] for name, side in zip(names, sides, strict=True) if side]
    if len(rows) < len(names):
        return []
    return [TextTable("Entities by their kind of error", ["side", *SPAN_ERRORS], rows), _KINDS]
