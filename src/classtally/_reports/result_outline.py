"""What the report of one result says."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from classtally._reports import selection
from classtally._reports.coverage import Rows, coverage_tables, gaps_by_column, rows_of, shares_text
from classtally._reports.entities import errors_by_type
from classtally._reports.sections import MAX_ROWS, Section, TextTable, in_reading_order, outside_tables, slice_tables
from classtally._reports.wording import (
    MAX_COLUMNS,
    amount,
    capitalized,
    class_namer,
    extremes_text,
    headline,
    interval_note,
    is_of_the_positive,
    key_part,
    namer,
    positive_lines,
    ratio,
    short_title,
    sign_of,
    slice_names,
    source_lines,
    title_of,
)

if TYPE_CHECKING:
    from classtally._reports.summary_types import Bounds, ClassEntry, ResultSlice, ResultSummary, Scores

CLASS_COUNTS = ("support", "tp", "fp", "fn")
_WORST_CLASSES = 20
_FIGURES_A_LINE = 3


def result_outline(summary: ResultSummary) -> list[Section]:
    sections: list[Section] = [headline(summary), *positive_lines(summary), *_leading_lines(summary)]
    sections += [*source_lines(summary), _classes(summary), *_overall(summary)]
    sections += errors_by_type(summary)
    if summary["top_confusions"]:
        sections.append(confusions_table(summary))
    sections += outside_tables(summary["source"])
    sections += [_slices(summary, groups, count) for groups, count in slice_tables(summary)]
    sections += coverage_tables(summary, summary["source"])
    if summary["interval_level"]:
        sections.append(interval_note(summary["source"], summary["interval_level"], bounded=summary["intervals"]))
    return sections


def confusions_table(summary: ResultSummary) -> TextTable:
    name = namer(summary)
    rows = [[name(cell["true"]), name(cell["predicted"]), amount(cell["count"])] for cell in summary["top_confusions"]]
    if summary["task"] == "spans":
        return TextTable("Types that are taken for each other", ["true", "predicted", "entities"], rows, 2)
    unit = "rows" if summary["total_weight"] is None else "weight"
    return TextTable("Top confusions", ["true", "predicted", unit], rows, 2)


def f1_bounds(entry: ClassEntry) -> Bounds | None:
    return {"low": entry["f1_low"], "high": entry["f1_high"]} if "f1_low" in entry else None


def class_cells(entry: ClassEntry, metrics: Sequence[str], bounds: Bounds | None) -> list[str]:
    """A class's metrics, and then its counts. `bounds` are those of its F1."""
    ratios = [ratio(entry[metric], bounds if metric == "f1" else None) for metric in metrics]
    return [*ratios, *(amount(entry[count]) for count in CLASS_COUNTS)]


def worst_first(entry: ClassEntry) -> tuple[float, float]:
    """The sort key: by F1, and then by the number of mistakes."""
    return entry["f1"], -entry["fn"] - entry["fp"]


def positive_first(summary: ResultSummary) -> list[ClassEntry]:
    positive = summary["positive"]
    if positive is None:
        return summary["classes"]
    return sorted(summary["classes"], key=lambda entry: entry["label"] != positive["label"])


def is_seen(entry: ClassEntry) -> bool:
    return bool(entry["support"] or entry["fp"])


def value_of(scores: Scores, metric: str) -> float | None:
    """None for a class without rows, whose 0 says nothing of the model."""
    return None if metric in scores["lacks_class"] else scores["metrics"].get(metric)


def _figure(scores: Scores, metric: str) -> str:
    return (
        "n/a" if metric in scores["lacks_class"] else ratio(value_of(scores, metric), scores["intervals"].get(metric))
    )


def _leading_lines(summary: ResultSummary) -> list[str]:
    figures = []
    statistics = []
    for name in summary["leading"]:
        figure = f"{short_title(summary, name)} {_figure(summary, name)}"
        if name in summary["extremes"]:
            statistics.append(f"{figure}; the slices run {extremes_text(summary['extremes'][name])}")
        else:
            figures.append(figure)
    lines = [", ".join(figures[first : first + _FIGURES_A_LINE]) for first in range(0, len(figures), _FIGURES_A_LINE)]
    return lines + list(map(capitalized, statistics))


def _classes(summary: ResultSummary) -> TextTable:
    excluded = set(summary["excluded"])
    included = [entry for entry in summary["classes"] if entry["label"] not in excluded]
    classes = positive_first(summary)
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
    areas = [name for name in selection.areas_for_people(summary) if name not in summary["leading"]]
    lines += map(line, [selection.shown_top_k(summary), areas, selection.shown_losses(summary)])
    return [text for text in lines if text]


def ordered_slices(summary: ResultSummary, groups: Sequence[ResultSlice]) -> tuple[list[ResultSlice], str]:
    """By the first leading metric; and words for that order."""
    first = slice_names(summary)[0]

    def goodness(group: ResultSlice) -> float | None:
        value = value_of(group, first)
        return None if value is None else sign_of(first) * value

    return in_reading_order(groups, goodness)


def slice_sizes(summary: ResultSummary, groups: Sequence[ResultSlice]) -> dict[str, list[str]]:
    """What each slice's figures stand on, by heading."""
    sizes = {"rows": [amount(group["n"]) for group in groups]}
    sizes |= _shares_covered(summary, groups)
    names = slice_names(summary)
    if summary["positive"] and any(is_of_the_positive(summary, name) for name in names):
        label = summary["positive"]["label"]
        supports = (sum(entry["support"] for entry in group["classes"] if entry["label"] == label) for group in groups)
        sizes["positives"] = list(map(amount, supports))
    if any(name.startswith("macro_") for name in names):
        sizes["classes"] = [amount(group["classes_averaged"]) for group in groups]
    return sizes


def _shares_covered(summary: ResultSummary, groups: Sequence[ResultSlice]) -> dict[str, list[str]]:
    """The shares labelled and answered, unless every row is."""
    gaps = {
        tuple(entry["key"].items()): rows_of(entry, summary["source"])
        for _, entries in gaps_by_column(summary)
        for entry in entries
    }
    if not gaps:
        return {}
    shares = [shares_text(gaps.get(tuple(group["key"].items()), Rows(group["n"], 0, 0, False))) for group in groups]
    columns = {"labelled": [labelled for labelled, _ in shares], "answered": [answered for _, answered in shares]}
    return {name: cells for name, cells in columns.items() if summary["dropped"][f"un{name}"]}


def _slices(summary: ResultSummary, groups: list[ResultSlice], count: int) -> TextTable:
    groups, order = ordered_slices(summary, groups)
    listed = groups[:MAX_ROWS]
    columns = list(groups[0]["key"])
    title = f"Slices, {order}"
    if count > len(listed):
        is_time = order != "worst first" and len(columns) == 1
        title = f"The {len(listed)} {'latest' if is_time else 'worst'} of {count:,} slices"
    names = slice_names(summary)[:MAX_COLUMNS]
    sizes = slice_sizes(summary, listed)
    rows = [
        [*map(key_part, group["key"].values()), *own_sizes, *(_figure(group, name) for name in names)]
        for group, *own_sizes in zip(listed, *sizes.values(), strict=True)
    ]
    return TextTable(title, [*columns, *sizes, *(short_title(summary, name) for name in names)], rows, len(columns))
