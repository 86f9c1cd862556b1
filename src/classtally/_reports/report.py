"""The one way from a result, a comparison or a diff to its reports and the outcome of its gates."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from classtally._metrics.tables import ResultTables
from classtally._reports.focus import Asked, Focus, find_label
from classtally._reports.formats import Document, ReportFormat, unused_title_note
from classtally._reports.gates.parsing import Gate
from classtally._reports.subject import OneResult, Subject, subject_of
from classtally._reports.summary import LEVEL, NOTHING_ASKED, summarize
from classtally._support.labels import Label
from classtally._support.terms import for_caller

if TYPE_CHECKING:
    from classtally._reports.summary_types import GateOutcome, Slices, Summary


class ReportOptions(NamedTuple):
    exclude: Sequence[Label] = ()
    intervals: bool = False
    asked: Asked = NOTHING_ASKED
    require: Sequence[Gate] = ()
    require_each: Sequence[Gate] = ()
    title: str | None = None
    default_title: str = "classtally"
    warnings: Sequence[str] = ()  # from the counting


class Reports(NamedTuple):
    texts: list[str]  # one for each format
    gates: list[GateOutcome]  # the failed ones first
    warnings: list[str]  # those of the first report


def make_reports(result: object, formats: Sequence[ReportFormat], options: ReportOptions) -> Reports:
    """Check the gates once, and render the result in one format or more."""
    subject = subject_of(result)
    focus = _focus(subject, options)
    outcomes, gate_warnings = _check_gates(subject, focus, options)
    gates = sorted(outcomes, key=lambda outcome: outcome["holds"])
    warnings = [*options.warnings, *gate_warnings]
    if options.title and not any(each.has_title for each in formats):
        warnings.append(unused_title_note())

    summaries: dict[tuple[int | None, bool], Summary] = {}  # formats that need the same one share it
    documents = []
    for each in formats:
        needs = (each.most_slices, each.wants_intervals)
        if needs not in summaries:
            summary = _summary(subject, each, focus.options.exclude or [], options)
            summary["gates"] = gates
            summary["warnings"] = list(dict.fromkeys([*warnings, *summary["warnings"]]))
            summaries[needs] = summary
        documents.append(Document(summaries[needs], subject, focus, options.title, options.default_title))
    texts = [each.render(document) for each, document in zip(formats, documents, strict=True)]
    return Reports(texts, gates, documents[0].summary["warnings"])


def check_gates(result: object, options: ReportOptions) -> tuple[list[GateOutcome], list[str]]:
    """The outcomes in the order of the gates, and what the reader should be told."""
    subject = subject_of(result)
    return _check_gates(subject, _focus(subject, options), options)


def _focus(subject: Subject, options: ReportOptions) -> Focus:
    exclude = [
        find_label(subject.sides, label, options.asked.read_label) if isinstance(label, str) else label
        for label in options.exclude
    ]
    return Focus(subject.sides, exclude, options.asked)


def _check_gates(subject: Subject, focus: Focus, options: ReportOptions) -> tuple[list[GateOutcome], list[str]]:
    if not (options.require or options.require_each):
        return [], []
    from classtally._reports.gates.checking import outcomes_of

    return outcomes_of(subject, focus, options.require, options.require_each)


def _summary(subject: Subject, report_format: ReportFormat, exclude: list[Label], options: ReportOptions) -> Summary:
    asked = options.asked
    most = None if asked.min_rows else report_format.most_slices  # the small ones must go before any are chosen
    summary: Summary
    if isinstance(subject, OneResult):
        tables = subject.tables
        has_intervals = options.intervals or tables.has_clusters
        if report_format.wants_intervals and _counts_give_intervals(tables):
            has_intervals = True
        summary = summarize(tables, exclude, LEVEL if has_intervals else None, most=most, asked=asked)
    else:
        summary = subject.summarize(exclude, asked, most)
    if asked.min_rows:
        summary["warnings"] += _drop_small_slices(summary, asked.min_rows)
    return summary


def _counts_give_intervals(tables: ResultTables) -> bool:
    return not tables.weighted and (tables.settings.confusion or "samples" in tables.settings.tables)


def _drop_small_slices(summary: Slices[Any], min_rows: int) -> list[str]:
    """In place. It returns what the reader should be told."""
    total = summary["group_count"]
    if not total:
        return [f"{for_caller(python='min_rows', command='--min-rows')} is not used: there are no slices."]
    for column in summary["groups_by"]:
        column["groups"] = [group for group in column["groups"] if _rows(group) >= min_rows]
        column["count"] = len(column["groups"])
    summary["groups_by"] = [column for column in summary["groups_by"] if column["groups"]]
    summary["groups"] = [group for group in summary["groups"] if _rows(group) >= min_rows]
    summary["group_count"] = len(summary["groups"])
    small = total - summary["group_count"]
    if not small:
        return []
    return [f"{small:,} of {total:,} slices have fewer than {min_rows:,} rows, and are neither shown nor gated."]


def _rows(group: Mapping[str, Any]) -> int:
    """In a diff, those of the larger side."""
    return group["n"] if "n" in group else max(group["n_a"], group["n_b"])
