"""What a short report says, as lines and tables. Text and Markdown differ only in how they lay it out."""

from __future__ import annotations

from typing import TYPE_CHECKING

from classtally._reports.result_outline import result_outline
from classtally._reports.sections import MAX_ROWS, Section, with_gates

if TYPE_CHECKING:
    from classtally._reports.summary_types import Summary

__all__ = ["MAX_ROWS", "outline"]


def outline(summary: Summary) -> list[Section]:
    """Of a result, a comparison or a diff. A report of one result never waits for the code of the others."""
    if summary["task"] == "comparison":
        from classtally._reports.changes import comparison_outline

        sections = comparison_outline(summary)
    elif summary["task"] == "ranking":
        from classtally._reports.ranking import ranking_outline

        sections = ranking_outline(summary)
    elif summary["task"] == "diff":
        from classtally._reports.diff_outline import diff_outline

        sections = diff_outline(summary)
    else:
        sections = result_outline(summary)
    return with_gates(summary["gates"], sections)
