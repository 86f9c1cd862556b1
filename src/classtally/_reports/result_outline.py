"""What the report of one result says."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from classtally._reports import selection
from classtally._reports.sections import MAX_ROWS, Section, TextTable, in_reading_order, slice_tables
from classtally._reports.wording import (
    amount,
    class_namer,
    headline,
    interval_note,
    key_part,
    namer,
    ratio,
    source_lines,
    title_of,
)

if TYPE_CHECKING:
    from classtally._reports.summary_types import Bounds, ClassEntry, ResultSlice, ResultSummary, Scores

CLASS_COUNTS = ("support", "tp", "fp", "fn")
_WORST_CLASSES = 20


def result_outline(summary: ResultSummary) -> list[Section]:
    sections: list[Section] = [headline(summary), *source_lines(summary), _classes(summary), *_overall(summary)]
    if summary["top_confusions"]:
        sections.append(TextTable("Top confusions", ["true", "predicted", "rows"], confusion_rows(summary), 2))
    sections += [_slices(groups, count) for groups, count in slice_tables(summary)]
    if summary["interval_level"]:
        sections.append(interval_note(summary["source"], summary["interval_level"]))
    return sections


def confusion_rows(summary: ResultSummary) -> list[list[str]]:
    name = namer(summary)
    return [[name(cell["true"]), name(cell["predicted"]), amount(cell["count"])] for cell in summary["top_confusions"]]


def f1_bounds(entry: ClassEntry) -> Bounds | None:
    return {"low": entry["f1_low"], "high": entry["f1_high"]} if "f1_low" in entry else None


def class_cells(entry: ClassEntry, metrics: Sequence[str], bounds: Bounds | None) -> list[str]:
    """A class's metrics, and then its counts. `bounds` are those of its F1."""
    ratios = [ratio(entry[metric], bounds if metric == "f1" else None) for metric in metrics]
    return [*ratios, *(amount(entry[count]) for count in CLASS_COUNTS)]


def worst_first(entry: ClassEntry) -> tuple[float, float]:
    """The sort key: by F1, and then by the number of mistakes."""
    return entry["f1"], -entry["fn"] - entry["fp"]


def is_seen(entry: ClassEntry) -> bool:
    return bool(entry["support"] or entry["fp"])


def _figure(scores: Scores, metric: str) -> str:
    return ratio(scores["metrics"].get(metric), scores["intervals"].get(metric))


def _classes(summary: ResultSummary) -> TextTable:
    excluded = set(summary["excluded"])
    included = [entry for entry in summary["classes"] if entry["label"] not in excluded]
    classes = summary["classes"]
    title = ""
    if len(classes) > MAX_ROWS:
        classes = sorted(filter(is_seen, included), key=worst_first)[:_WORST_CLASSES]
        title = f"The {len(classes)} worst of {len(summary['classes']):,} classes, by F1"

    name = class_namer(summary)
    metrics = selection.shown_class_metrics(summary)
    rows = [[name(entry["label"]), *class_cells(entry, metrics, f1_bounds(entry))] for entry in classes]
    if rows:
        rows.append([])
    support = amount(sum(entry["support"] for entry in included))
    for average in selection.shown_averages(summary):
        figures = [_figure(summary, f"{average}_{metric}") for metric in metrics]
        rows.append([average, *figures, support, "", "", ""])
    return TextTable(title, ["class", *metrics, *CLASS_COUNTS], rows)


def _overall(summary: ResultSummary) -> list[str]:
    if "accuracy" not in summary["metrics"]:
        return []

    def line(names: Sequence[str]) -> str:
        return ", ".join(f"{title_of(summary, name)} {_figure(summary, name)}" for name in names)

    overall = selection.shown_overall(summary)
    if summary["task"] == "single-label":
        leading = ["accuracy", "error_rate"]
        # With one label a row, the Hamming loss is the error rate.
        others = [name for name in overall if name not in (*leading, "hamming_loss")]
        baseline = ratio(summary["majority_baseline"])
        lines = [f"{line(leading)} (majority-class baseline {baseline})", line(others)]
    else:
        lines = [line([name for name in overall if name != "error_rate"])]
    lines += map(
        line, [selection.shown_top_k(summary), selection.shown_areas(summary), selection.shown_losses(summary)]
    )
    return [text for text in lines if text]


def _slices(groups: list[ResultSlice], count: int) -> TextTable:
    groups, order = in_reading_order(groups, lambda group: group["metrics"]["macro_f1"])
    listed = groups[:MAX_ROWS]
    columns = list(groups[0]["key"])
    title = f"Slices, {order}"
    if count > len(listed):
        is_time = order != "worst first" and len(columns) == 1
        title = f"The {len(listed)} {'latest' if is_time else 'worst'} of {count:,} slices"
    rows = [
        [
            *map(key_part, group["key"].values()),
            amount(group["n"]),
            amount(group["classes_averaged"]),
            *(_figure(group, name) for name in ("macro_f1", "micro_f1", "accuracy")),
        ]
        for group in listed
    ]
    return TextTable(title, [*columns, "rows", "classes", "macro f1", "micro f1", "accuracy"], rows, len(columns))
