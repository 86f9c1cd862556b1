"""Every report format, one row each. The choices of `--format` and the meaning of a file's suffix follow from the rows.

A format's module is imported only when a report in that format is made.
"""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from classtally._reports.focus import Focus
from classtally._reports.outline import outline
from classtally._reports.sections import MAX_ROWS, Section
from classtally._reports.subject import Subject
from classtally._reports.text import lay_out
from classtally._support.terms import for_caller

if TYPE_CHECKING:
    from classtally._reports.summary_types import Summary


class Document(NamedTuple):
    """What a format renders."""

    summary: Summary
    subject: Subject  # for figures, which need more than the summary holds
    focus: Focus  # likewise
    title: str | None  # if the user gave one
    default_title: str  # for the formats that must have one

    def sections(self) -> list[Section]:
        sections = outline(self.summary)
        return [self.title, *sections] if self.title else sections


class ReportFormat(NamedTuple):
    name: str
    display_name: str
    suffixes: tuple[str, ...]
    render: Callable[[Document], str]
    most_slices: int | None = MAX_ROWS  # in one table; None for all
    has_title: bool = True
    shows_warnings: bool = True
    wants_intervals: bool = False  # unasked, wherever the counts can give them
    is_for_terminal: bool = False  # so that on standard output it takes the terminal's encoding, and not UTF-8


def _text(document: Document) -> str:
    return lay_out(document.sections())


def _json(document: Document) -> str:
    return json.dumps(document.summary, indent=2, allow_nan=False)


def _csv(document: Document) -> str:
    from classtally._reports.spreadsheet import render_csv

    return render_csv(document.summary)


def _markdown(document: Document) -> str:
    from classtally._reports.markdown import render_markdown

    warnings = [f"Warning: {warning}" for warning in document.summary["warnings"]]
    return render_markdown([*document.sections(), *warnings])


def _html(document: Document) -> str:
    from classtally._reports import html_changes
    from classtally._reports.figures import page_data, timelines
    from classtally._reports.html import render_html

    summary = document.summary
    sides = document.subject.sides
    title = document.title or document.default_title
    if summary["task"] == "comparison":
        return html_changes.render_comparison_html(summary, title=title)
    if summary["task"] == "ranking":
        return html_changes.render_ranking_html(summary, title=title)
    if summary["task"] == "diff":
        return html_changes.render_diff_html(summary, [timelines(side, document.focus) for side in sides], title=title)
    return render_html(summary, page_data(sides[0], document.focus), title=title)


def _junit(document: Document) -> str:
    from classtally._reports.junit import render_junit

    return render_junit(document.summary, _text(document), document.title or document.default_title)


def _notebook(document: Document) -> str:
    from classtally._reports.html_tables import render_notebook_html

    return render_notebook_html(document.summary)


_ROWS = (
    ReportFormat("text", "text", (".txt",), _text, shows_warnings=False, is_for_terminal=True),
    ReportFormat("json", "JSON", (".json",), _json, most_slices=None, has_title=False),
    ReportFormat("csv", "CSV", (".csv",), _csv, most_slices=None, has_title=False, shows_warnings=False),
    ReportFormat("markdown", "Markdown", (".md",), _markdown),
    ReportFormat("html", "HTML", (".html",), _html, most_slices=1000, wants_intervals=True),
    ReportFormat("junit", "JUnit", (".xml",), _junit),
)
FORMATS = {row.name: row for row in _ROWS}
DEFAULT_FORMAT = FORMATS["text"]
NOTEBOOK = ReportFormat("notebook", "a notebook", (), _notebook)  # a part of a page, so no file has this format


def format_for_suffix(suffix: str) -> ReportFormat | None:
    return next((row for row in FORMATS.values() if suffix.lower() in row.suffixes), None)


def unused_title_note() -> str:
    untitled = " and ".join(row.display_name for row in FORMATS.values() if not row.has_title)
    return f"{for_caller(python='title', command='--title')} is not used: {untitled} have none."
