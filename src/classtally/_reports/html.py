"""The page for one result."""

from collections.abc import Sequence
from typing import Any

from classtally._metrics.names import read_name
from classtally._metrics.registry import METRICS, parse
from classtally._reports import selection
from classtally._reports.coverage import coverage_tables
from classtally._reports.entities import errors_by_type
from classtally._reports.html_charts import (
    confusion_matrix,
    curve_chart,
    interval_mark,
    slices_in_time_chart,
    time_chart,
)
from classtally._reports.html_page import cards, cut_note, metric_title, page, section, side_by_side
from classtally._reports.html_tables import paragraph, sortable_table, text
from classtally._reports.result_outline import (
    class_cells,
    confusions_table,
    f1_bounds,
    is_seen,
    ordered_slices,
    positive_first,
    slice_sizes,
    value_of,
    worst_first,
)
from classtally._reports.sections import MAX_ROWS, TextTable, outside_tables, slice_tables
from classtally._reports.summary_types import ResultSlice, ResultSummary, Scores
from classtally._reports.wording import (
    MAX_COLUMNS,
    class_namer,
    extremes_text,
    headline,
    interval_note,
    key_part,
    known,
    positive_lines,
    ratio,
    short_title,
    slice_names,
    source_lines,
)

# More rows than this make a page slow to open and to sort.
MAX_TABLE_ROWS = 5000
_AS_THE_ACCURACY = ("micro_f1", "hamming_loss")  # with one label a row


def render_html(summary: ResultSummary, figures: dict[str, Any], *, title: str) -> str:
    """The page for `Result.to_dict` and the figures that go with it."""
    opening = "".join(map(paragraph, [headline(summary), *source_lines(summary)]))
    opening = "".join(f"<p>{text(line)}</p>" for line in positive_lines(summary)) + opening
    if not summary["n"]:
        return page(title, summary, opening, ["<p>No rows were counted, so there are no metrics.</p>", _gaps(summary)])
    parts = [_headline_metrics(summary)]
    if summary["interval_level"]:
        note = interval_note(summary["source"], summary["interval_level"], bounded=summary["intervals"])
        parts[0] += paragraph(note.replace("Brackets", "Brackets, bars and bands"))
    parts += [
        section("classes", "Classes", _classes(summary)),
        section("averages", "Averages", _averages(summary)),
        section("entities", "Entities by their kind of error", _entity_errors(summary)),
        section("confusion", "Confusion matrix", _confusion(summary, figures)),
        section("slices", "Slices", _slices(summary)),
        _gaps(summary),
        section("time", "Over time", _time(summary, figures)),
        section("curves", "Curves", side_by_side([curve_chart(figure) for figure in figures.get("curves", ())])),
    ]
    return page(title, summary, opening, parts)


def _scored(scores: Scores, metric: str) -> str:
    value = value_of(scores, metric)
    return ratio(value, None if value is None else known(scores["intervals"].get(metric)))


def _headline_metrics(summary: ResultSummary) -> str:
    names = [
        *(name for name in ("accuracy", "macro_f1", "micro_f1") if name in summary["metrics"]),
        *selection.shown_overall(summary),
        *selection.areas_for_people(summary),
        *selection.shown_losses(summary),
        *selection.shown_top_k(summary),
    ]
    left_out = {"error_rate", *summary["leading"], *(_AS_THE_ACCURACY if summary["task"] == "single-label" else ())}
    others = [_card(summary, name) for name in dict.fromkeys(names) if name not in left_out]
    leading = [_card(summary, name) for name in summary["leading"]]
    return cards(leading) + cards(others, are_minor=bool(leading))


def _card(summary: ResultSummary, name: str) -> tuple[str, str, str]:
    remark = ""
    if name == "accuracy" and summary["majority_baseline"] is not None:
        remark = f"majority class {ratio(summary['majority_baseline'])}"
    elif name in summary["extremes"]:
        remark = extremes_text(summary["extremes"][name])
    return metric_title(summary, name), _scored(summary, name), remark


def _classes(summary: ResultSummary) -> str:
    classes = positive_first(summary)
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
    return f'<div class="beside"><div>{confusion_matrix(figures["confusion"])}</div>{_top_confusions(summary)}</div>'


def _top_confusions(summary: ResultSummary) -> str:
    table = confusions_table(summary)
    return f"<div><h3>{table.title}</h3>{sortable_table(table)}</div>" if table.rows else ""


def _entity_errors(summary: ResultSummary) -> str:
    parts = [paragraph(each) if isinstance(each, str) else sortable_table(each) for each in errors_by_type(summary)]
    return "".join(parts) + _top_confusions(summary) if parts else ""


def _slices(summary: ResultSummary) -> str:
    tables = [_slice_table(summary, *table) for table in slice_tables(summary)]
    if len(tables) > 1:  # the finest slices are small, so the worst of them are mostly noise
        tables[-1] = f"<details><summary>Every combination</summary>{tables[-1]}</details>"
    return "".join(tables)


def _slice_table(summary: ResultSummary, groups: Sequence[ResultSlice], count: int) -> str:
    worst, order = ordered_slices(summary, groups)
    worst = worst[:MAX_TABLE_ROWS]
    columns = list(groups[0]["key"])
    names = slice_names(summary)[:MAX_COLUMNS]
    if summary["task"] == "single-label" and not (summary["leading"] or summary["excluded"]):
        names = [name for name in names if name not in _AS_THE_ACCURACY]
    sizes = slice_sizes(summary, worst)
    rows = [
        [*map(key_part, group["key"].values()), *(_scored(group, name) for name in names), *own_sizes]
        for group, *own_sizes in zip(worst, *sizes.values(), strict=True)
    ]
    titles = [short_title(summary, name) for name in names]
    metric = parse(read_name(names[0]).name).metric
    marks = []
    if (metric.lowest, metric.highest) == (0, 1):
        marks = [interval_mark(value_of(group, names[0]), group["intervals"].get(names[0])) for group in worst]
    table = sortable_table(
        TextTable("", [*columns, *titles, *sizes], rows, len(columns)), marks, f"{titles[0]}, 0 to 1"
    )
    cut = ""
    if count > len(worst):
        cut = paragraph(f"{len(worst):,} of {count:,} slices: the worst, or of times the latest.")
    return f"<h3>By {text(', '.join(columns))}, {order}</h3>{cut}{table}"


def _gaps(summary: ResultSummary) -> str:
    source = summary["source"]
    tables = [*coverage_tables(summary, source, most=MAX_TABLE_ROWS), *outside_tables(source)]
    body = "".join(f"<h3>{text(table.title)}</h3>{sortable_table(table)}" for table in tables)
    return section("coverage", "Rows without a truth or an answer", body)


def _time(summary: ResultSummary, figures: dict[str, Any]) -> str:
    series = figures.get("time", ())
    with_intervals = bool(summary["interval_level"])
    charts = side_by_side([time_chart([one], metric_title(summary, one["metric"]), with_intervals) for one in series])
    if not charts:
        return ""
    notes = ["The dashed line is the value over all rows", series[0]["note"]]
    if with_intervals:
        notes.append(series[0]["caveat"])
    lines = side_by_side(
        [slices_in_time_chart(one, metric_title(summary, one["metric"])) for one in figures["slices_in_time"]]
    )
    return charts + paragraph(" ".join(f"{note}." for note in notes if note)) + lines
