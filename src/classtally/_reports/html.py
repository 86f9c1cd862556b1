"""The page for one result."""

from collections.abc import Sequence
from typing import Any

from classtally._metrics.registry import METRICS
from classtally._reports import selection
from classtally._reports.html_charts import (
    confusion_matrix,
    curve_chart,
    interval_mark,
    slices_in_time_chart,
    time_chart,
)
from classtally._reports.html_page import cards, cut_note, metric_title, page, section, side_by_side
from classtally._reports.html_tables import paragraph, sortable_table, text
from classtally._reports.result_outline import class_cells, confusion_rows, f1_bounds, is_seen, worst_first
from classtally._reports.sections import MAX_ROWS, TextTable, in_reading_order, slice_tables
from classtally._reports.summary_types import ResultSlice, ResultSummary, Scores
from classtally._reports.wording import (
    amount,
    class_namer,
    headline,
    interval_note,
    key_part,
    known,
    ratio,
    source_lines,
)

# More rows than this make a page slow to open and to sort.
MAX_TABLE_ROWS = 5000


def render_html(summary: ResultSummary, figures: dict[str, Any], *, title: str) -> str:
    """The page for `Result.to_dict` and the figures that go with it."""
    opening = "".join(map(paragraph, [headline(summary), *source_lines(summary)]))
    if not summary["n"]:
        return page(title, summary, opening, ["<p>No rows were counted, so there are no metrics.</p>"])
    parts = [_headline_metrics(summary)]
    if summary["interval_level"]:
        note = interval_note(summary["source"], summary["interval_level"])
        parts.append(paragraph(note.replace("Brackets", "Brackets, bars and bands")))
    parts += [
        section("classes", "Classes", _classes(summary)),
        section("averages", "Averages", _averages(summary)),
        section("confusion", "Confusion matrix", _confusion(summary, figures)),
        section("slices", "Slices", _slices(summary)),
        section("time", "Over time", _time(summary, figures)),
        section("curves", "Curves", side_by_side([curve_chart(figure) for figure in figures.get("curves", ())])),
    ]
    return page(title, summary, opening, parts)


def _scored(scores: Scores, metric: str) -> str:
    return ratio(scores["metrics"].get(metric), known(scores["intervals"].get(metric)))


def _headline_metrics(summary: ResultSummary) -> str:
    names = [
        *(name for name in ("accuracy", "macro_f1", "micro_f1") if name in summary["metrics"]),
        *selection.shown_overall(summary),
        *selection.shown_areas(summary),
        *selection.shown_losses(summary),
        *selection.shown_top_k(summary),
    ]
    repeat_the_accuracy = {"error_rate"}
    if summary["task"] == "single-label":
        repeat_the_accuracy |= {"micro_f1", "hamming_loss"}
    names = [name for name in dict.fromkeys(names) if name not in repeat_the_accuracy]
    baseline = summary["majority_baseline"]
    remarks = {} if baseline is None else {"accuracy": f"majority class {ratio(baseline)}"}
    return cards([(metric_title(summary, name), _scored(summary, name), remarks.get(name, "")) for name in names])


def _classes(summary: ResultSummary) -> str:
    classes = summary["classes"]
    note = ""
    if len(classes) > MAX_ROWS:
        classes = sorted(classes, key=lambda entry: (not is_seen(entry), *worst_first(entry)))
        note = cut_note(len(classes), MAX_TABLE_ROWS, "classes") or paragraph("Worst F1 first.")
    name = class_namer(summary)
    metrics = selection.shown_class_metrics(summary)
    rows = []
    marks = []
    for entry in classes[:MAX_TABLE_ROWS]:
        bounds = known(f1_bounds(entry))
        rows.append([name(entry["label"]), *class_cells(entry, metrics, bounds)])
        marks.append(interval_mark(entry["f1"], bounds))
    header = ["class", *_titles(metrics), "support", "TP", "FP", "FN"]
    return note + sortable_table(TextTable("", header, rows), marks, "F1, 0 to 1")


def _titles(metrics: Sequence[str]) -> list[str]:
    return [METRICS[metric].title for metric in metrics]


def _averages(summary: ResultSummary) -> str:
    metrics = selection.shown_class_metrics(summary)
    rows = [
        [average, *(_scored(summary, f"{average}_{metric}") for metric in metrics)]
        for average in selection.shown_averages(summary)
    ]
    return sortable_table(TextTable("", ["average", *_titles(metrics)], rows))


def _confusion(summary: ResultSummary, figures: dict[str, Any]) -> str:
    if "confusion" not in figures:
        return ""
    mistakes = ""
    if rows := confusion_rows(summary):
        unit = "rows" if summary["total_weight"] is None else "weight"
        table = sortable_table(TextTable("", ["true", "predicted", unit], rows, 2))
        mistakes = f"<div><h3>Top confusions</h3>{table}</div>"
    return f'<div class="beside"><div>{confusion_matrix(figures["confusion"])}</div>{mistakes}</div>'


def _slices(summary: ResultSummary) -> str:
    tables = [_slice_table(summary, *table) for table in slice_tables(summary)]
    if len(tables) > 1:  # the finest slices are small, so the worst of them are mostly noise
        tables[-1] = f"<details><summary>Every combination</summary>{tables[-1]}</details>"
    return "".join(tables)


def _slice_table(summary: ResultSummary, groups: Sequence[ResultSlice], count: int) -> str:
    worst, order = in_reading_order(groups, lambda group: group["metrics"]["macro_f1"])
    worst = worst[:MAX_TABLE_ROWS]
    columns = list(groups[0]["key"])
    rows = [
        [
            *map(key_part, group["key"].values()),
            _scored(group, "macro_f1"),
            _scored(group, "accuracy"),
            amount(group["n"]),
            amount(group["classes_averaged"]),
        ]
        for group in worst
    ]
    header = [*columns, "macro F1", metric_title(summary, "accuracy").lower(), "rows", "classes"]
    marks = [interval_mark(group["metrics"]["macro_f1"], group["intervals"].get("macro_f1")) for group in worst]
    table = sortable_table(TextTable("", header, rows, len(columns)), marks, "macro F1, 0 to 1")
    cut = ""
    if count > len(worst):
        cut = paragraph(f"{len(worst):,} of {count:,} slices: the worst, or of times the latest.")
    return f"<h3>By {text(', '.join(columns))}, {order}</h3>{cut}{table}"


def _time(summary: ResultSummary, figures: dict[str, Any]) -> str:
    series = figures.get("time", ())
    with_intervals = bool(summary["interval_level"])
    charts = side_by_side([time_chart(one, metric_title(summary, one["metric"]), with_intervals) for one in series])
    if not charts:
        return ""
    notes = ["The dashed line is the value over all rows", series[0]["note"]]
    if with_intervals:
        notes.append(series[0]["caveat"])
    lines = side_by_side([slices_in_time_chart(figure) for figure in figures["slices_in_time"]])
    return charts + paragraph(" ".join(f"{note}." for note in notes if note)) + lines
