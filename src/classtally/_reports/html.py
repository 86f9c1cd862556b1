"""Reports as one HTML file that loads nothing."""

import base64
import hashlib
from collections.abc import Sequence
from importlib import resources
from typing import Any

from classtally._reports.html_charts import confusion_matrix, curve_chart, interval_mark, time_chart
from classtally._reports.html_tables import figure_with_interval, paragraph, sortable_table, text
from classtally._reports.outline import (
    MAX_ROWS,
    Summary,
    TextTable,
    amount,
    comparison_outline,
    headline,
    key_part,
    namer,
    ratio,
    title_of,
    worst_first,
)

# More rows than this make a page slow to open and to sort.
MAX_TABLE_ROWS = 5000
_RATIOS = ("precision", "recall", "f1")
_HEADLINES = (
    "accuracy macro_f1 micro_f1 balanced_accuracy mcc kappa hamming_loss macro_roc_auc macro_average_precision "
    "log_loss brier calibration_error"
).split()


def render_html(summary: Summary, figures: dict[str, Any], *, title: str) -> str:
    """The page for `Result.to_dict` and the figures that go with it."""
    parts = [paragraph(headline(summary)), _warnings(summary)]
    if not summary["n"]:
        return _page(title, [*parts, "<p>No rows were counted, so there are no metrics.</p>"])
    parts.append(_headline_metrics(summary))
    if level := summary["interval_level"]:
        parts.append(paragraph(f"Brackets, bars and bands are {level:.0%} intervals, assuming independent rows."))
    parts += [
        _section("classes", "Classes", _classes(summary)),
        _section("averages", "Averages", _averages(summary)),
        _section("confusion", "Confusion matrix", _confusion(summary, figures)),
        _section("slices", "Slices, worst first", _slices(summary, figures)),
        _section("time", "Over time", _time(summary, figures)),
        _section("curves", "Curves", _side_by_side([curve_chart(figure) for figure in figures.get("curves", ())])),
    ]
    return _page(title, parts)


def render_comparison_html(summary: Summary, models: Sequence[str], *, title: str) -> str:
    """The page for `ComparisonResult.to_dict`. `models` names the two."""
    sections = comparison_outline(summary, models)
    first = next(place for place, section in enumerate(sections) if isinstance(section, TextTable))
    parts = [*(paragraph(section) for section in sections[:first] if isinstance(section, str)), _warnings(summary)]
    if not summary["n"]:
        return _page(title, [*parts, "<p>No rows were counted, so there is nothing to compare.</p>"])
    metrics, *others = (section for section in sections if isinstance(section, TextTable))
    if len(summary["classes"]) <= MAX_ROWS:  # the table of all classes then shows its two ends at a glance
        others = [other for other in others if not other.title.startswith("Classes")]
    remarks = "".join(paragraph(section) for section in sections[first:] if isinstance(section, str))
    differences = summary["differences"]
    table = sortable_table(metrics, _difference_marks(list(differences.values())), "A better | B better")
    parts += [
        _cards([_difference_card(name, differences[name]) for name in ("accuracy", "macro_f1", "mcc")]),
        _section("metrics", "Metrics", table + remarks),
        *(_section(f"changes{place}", other.title, sortable_table(other)) for place, other in enumerate(others, 1)),
        _section("classes", "Classes, worst change first", _compared_classes(summary)),
    ]
    return _page(title, parts)


def _page(title: str, parts: Sequence[str]) -> str:
    style, script = (
        resources.files(__package__).joinpath(f"report.{kind}").read_text("utf-8") for kind in ("css", "js")
    )
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    # Behind the escaping, a second guard: the browser itself refuses every request and any other script.
    policy = f"default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    body = "\n".join(filter(None, parts))
    page = f"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>{text(title)}</title>
<style>{style}</style>
</head>
<body>
<h1>{text(title)}</h1>
{body}
<script>{script}</script>
</body>
</html>
"""
    # In ASCII, the page is right whatever encoding the stream that it is written to has.
    return page.encode("ascii", "xmlcharrefreplace").decode()


def _section(anchor: str, title: str, body: str) -> str:
    return f'<section id="{anchor}"><h2>{text(title)}</h2>\n{body}</section>' if body else ""


def _side_by_side(charts: Sequence[str]) -> str:
    return f'<div class="charts">{"".join(charts)}</div>' if any(charts) else ""


def _warnings(summary: Summary) -> str:
    items = "".join(f"<li>{text(warning)}</li>" for warning in summary["warnings"])
    return f'<ul class="warnings" aria-label="Warnings">{items}</ul>' if items else ""


def _cards(cards: Sequence[tuple[str, str, str]]) -> str:
    """Each card is a name, a figure and a remark."""
    spelled = (
        f"<div><dt>{text(name)}</dt><dd>{figure_with_interval(figure)}"
        f"{f'<small>{text(remark)}</small>' if remark else ''}</dd></div>"
        for name, figure, remark in cards
    )
    return f'<dl class="cards">{"".join(spelled)}</dl>'


def _title(summary: Summary, metric: str) -> str:
    title = title_of(summary, metric)
    return title[0].upper() + title[1:]


def _scored(scores: Summary, metric: str) -> str:
    bounds = scores["intervals"].get(metric)
    return ratio(scores["metrics"][metric], bounds if bounds and bounds["low"] is not None else None)


def _headline_metrics(summary: Summary) -> str:
    # With one label a row, these two repeat the accuracy.
    repeated = ("micro_f1", "hamming_loss") if summary["task"] == "single-label" else ()
    names = [name for name in _HEADLINES if name in summary["metrics"] and name not in repeated]
    names += [name for name in summary["metrics"] if name.startswith("top")]
    baseline = summary["majority_baseline"]
    remarks = {} if baseline is None else {"accuracy": f"majority class {ratio(baseline)}"}
    return _cards([(_title(summary, name), _scored(summary, name), remarks.get(name, "")) for name in names])


def _cut_note(total: int, noun: str) -> str:
    return paragraph(f"The {MAX_TABLE_ROWS:,} worst of {total:,} {noun}." if total > MAX_TABLE_ROWS else "")


def _classes(summary: Summary) -> str:
    name, excluded, classes, note = namer(summary), set(summary["excluded"]), summary["classes"], ""
    if len(classes) > MAX_ROWS:
        classes = sorted(
            classes, key=lambda row: (not (row["support"] or row["fp"]), row["f1"], -row["fn"] - row["fp"])
        )
        note = _cut_note(len(classes), "classes") or paragraph("Worst F1 first.")
    rows, marks = [], []
    for row in classes[:MAX_TABLE_ROWS]:
        bounds = None if row.get("f1_low") is None else {"low": row["f1_low"], "high": row["f1_high"]}
        rows.append(
            [
                name(row["label"]) + (" (excluded)" if row["label"] in excluded else ""),
                ratio(row["precision"]),
                ratio(row["recall"]),
                ratio(row["f1"], bounds),
                *(amount(row[field]) for field in ("support", "tp", "fp", "fn")),
            ]
        )
        marks.append(interval_mark(row["f1"], bounds))
    header = ["class", "precision", "recall", "F1", "support", "TP", "FP", "FN"]
    return note + sortable_table(TextTable("", header, rows), marks, "F1, 0 to 1")


def _averages(summary: Summary) -> str:
    rows = [
        [average, *(_scored(summary, f"{average}_{metric}") for metric in _RATIOS)]
        for average in ("macro", "micro", "weighted", "samples")
        if f"{average}_f1" in summary["metrics"]
    ]
    return sortable_table(TextTable("", ["average", "precision", "recall", "F1"], rows))


def _confusion(summary: Summary, figures: dict[str, Any]) -> str:
    if "confusion" not in figures:
        return ""
    name, unit = namer(summary), "rows" if summary["total_weight"] is None else "weight"
    rows = [[name(cell["true"]), name(cell["predicted"]), amount(cell["count"])] for cell in summary["top_confusions"]]
    mistakes = sortable_table(TextTable("", ["true", "predicted", unit], rows, 2))
    return (
        f'<div class="beside"><div>{confusion_matrix(figures["confusion"])}</div>'
        f"{f'<div><h3>Top confusions</h3>{mistakes}</div>' if rows else ''}</div>"
    )


def _slices(summary: Summary, figures: dict[str, Any]) -> str:
    if not summary["groups"]:
        return ""
    finest = _slice_table(summary, summary["groups"])
    caveat = paragraph(figures.get("slice_caveat", "") if summary["interval_level"] else "")
    if "slices" not in figures:
        return finest + caveat
    # A slice's single periods are small, so the worst of them are mostly noise; its whole span comes first.
    spans = figures["slices"]
    spans = spans if summary["interval_level"] else [span | {"intervals": {}} for span in spans]
    periods = f"<details><summary>Each slice in each period</summary>{finest}</details>"
    return _slice_table(summary, spans) + periods + caveat


def _slice_table(summary: Summary, groups: Sequence[Summary]) -> str:
    worst, columns = worst_first(groups)[:MAX_TABLE_ROWS], list(groups[0]["key"])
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
    header = [*columns, "macro F1", _title(summary, "accuracy").lower(), "rows", "classes"]
    marks = [interval_mark(group["metrics"]["macro_f1"], group["intervals"].get("macro_f1")) for group in worst]
    table = sortable_table(TextTable("", header, rows, len(columns)), marks, "macro F1, 0 to 1")
    return _cut_note(len(groups), "slices") + table


def _time(summary: Summary, figures: dict[str, Any]) -> str:
    series, with_intervals = figures.get("time", ()), bool(summary["interval_level"])
    charts = _side_by_side([time_chart(one, _title(summary, one["metric"]), with_intervals) for one in series])
    if not charts:
        return ""
    notes = ["The dashed line is the value over all rows", series[0]["note"], with_intervals and series[0]["caveat"]]
    return charts + paragraph(" ".join(f"{note}." for note in notes if note))


def _difference_card(name: str, difference: Summary) -> tuple[str, str, str]:
    figure = ratio(difference["estimate"], None if difference["low"] is None else difference, "+")
    return (
        f"{_title({'task': 'comparison'}, name)}, B - A",
        figure,
        f"A {ratio(difference['a'])}, B {ratio(difference['b'])}",
    )


def _difference_marks(differences: Sequence[Summary]) -> list[str]:
    ends = [abs(found[end] or 0) for found in differences for end in ("estimate", "low", "high")]
    reach = max(ends, default=0) or 1
    return [interval_mark(found["estimate"], found, reach) for found in differences]


def _compared_classes(summary: Summary) -> str:
    name, excluded, classes = namer(summary["a"]), set(summary["a"]["excluded"]), summary["classes"][:MAX_TABLE_ROWS]
    rows = [
        [
            name(row["label"]) + (" (excluded)" if row["label"] in excluded else ""),
            amount(row["support"]),
            ratio(row["f1_a"]),
            ratio(row["f1_b"]),
            ratio(row["change"], sign="+"),
        ]
        for row in classes
    ]
    marks = _difference_marks([{"estimate": row["change"], "low": None, "high": None} for row in classes])
    table = sortable_table(
        TextTable("", ["class", "support", "f1 A", "f1 B", "B - A"], rows), marks, "A better | B better"
    )
    return _cut_note(len(summary["classes"]), "classes") + table
