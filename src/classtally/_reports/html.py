"""Reports as one HTML file that loads nothing."""

import base64
import hashlib
from collections.abc import Sequence
from importlib import resources
from typing import Any

from classtally._reports.html_charts import (
    confusion_matrix,
    curve_chart,
    interval_mark,
    slices_in_time_chart,
    time_chart,
)
from classtally._reports.html_tables import figure_with_interval, paragraph, sortable_table, text
from classtally._reports.outline import (
    MAX_ROWS,
    Summary,
    TextTable,
    amount,
    gates_table,
    headline,
    in_reading_order,
    interval_note,
    key_part,
    namer,
    ratio,
    slice_tables,
    source_lines,
    title_of,
)

# More rows than this make a page slow to open and to sort.
MAX_TABLE_ROWS = 5000
_RATIOS = ("precision", "recall", "f1")
_HEADLINES = (
    "accuracy macro_f1 micro_f1 balanced_accuracy mcc kappa hamming_loss macro_roc_auc macro_average_precision "
    "log_loss perplexity brier calibration_error"
).split()


def render_html(summary: Summary, figures: dict[str, Any], *, title: str) -> str:
    """The page for `Result.to_dict` and the figures that go with it."""
    opening = "".join(map(paragraph, [headline(summary), *source_lines(summary)]))
    if not summary["n"]:
        return page(title, summary, opening, ["<p>No rows were counted, so there are no metrics.</p>"])
    parts = [_headline_metrics(summary)]
    if summary["interval_level"]:
        parts.append(paragraph(interval_note(summary).replace("Brackets", "Brackets, bars and bands")))
    parts += [
        section("classes", "Classes", _classes(summary)),
        section("averages", "Averages", _averages(summary)),
        section("confusion", "Confusion matrix", _confusion(summary, figures)),
        section("slices", "Slices", _slices(summary)),
        section("time", "Over time", _time(summary, figures)),
        section("curves", "Curves", _side_by_side([curve_chart(figure) for figure in figures.get("curves", ())])),
    ]
    return page(title, summary, opening, parts)


def page(title: str, summary: Summary, opening: str, parts: Sequence[str]) -> str:
    """A failed gate stands before all else."""
    gates, has_failed = _gates(summary), any(not gate["holds"] for gate in summary["gates"])
    parts = [gates * has_failed, opening, _warnings(summary), gates * (not has_failed), *parts]
    style, script = (
        resources.files(__package__).joinpath(f"report.{kind}").read_text("utf-8") for kind in ("css", "js")
    )
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    # Behind the escaping, a second guard: the browser itself refuses every request and any other script.
    policy = f"default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    body = "\n".join(filter(None, parts))
    whole = f"""<!DOCTYPE html>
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
    return whole.encode("ascii", "xmlcharrefreplace").decode()


def section(anchor: str, title: str, body: str) -> str:
    return f'<section id="{anchor}"><h2>{text(title)}</h2>\n{body}</section>' if body else ""


def _side_by_side(charts: Sequence[str]) -> str:
    return f'<div class="charts">{"".join(charts)}</div>' if any(charts) else ""


def _gates(summary: Summary) -> str:
    if not summary["gates"]:
        return ""
    table = gates_table(summary)
    items = "".join(
        f'<li class="{outcome.lower()}"><b>{outcome}</b> {text(gate)} <small>value {text(value)}</small></li>'
        for outcome, gate, value in table.rows
    )
    return f'<section id="gates"><h2>{text(table.title)}</h2><ul class="gates">{items}</ul></section>'


def _warnings(summary: Summary) -> str:
    items = "".join(f"<li>{text(warning)}</li>" for warning in summary["warnings"])
    return f'<ul class="warnings" aria-label="Warnings">{items}</ul>' if items else ""


def cards(entries: Sequence[tuple[str, str, str]]) -> str:
    """Each card is a name, a figure and a remark."""
    spelled = (
        f"<div><dt>{text(name)}</dt><dd>{figure_with_interval(figure)}"
        f"{f'<small>{text(remark)}</small>' if remark else ''}</dd></div>"
        for name, figure, remark in entries
    )
    return f'<dl class="cards">{"".join(spelled)}</dl>'


def metric_title(summary: Summary, metric: str) -> str:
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
    return cards([(metric_title(summary, name), _scored(summary, name), remarks.get(name, "")) for name in names])


def cut_note(total: int, shown: int, noun: str) -> str:
    return paragraph(f"The {shown:,} worst of {total:,} {noun}." if total > shown else "")


def _classes(summary: Summary) -> str:
    name, excluded, classes, note = namer(summary), set(summary["excluded"]), summary["classes"], ""
    if len(classes) > MAX_ROWS:
        classes = sorted(
            classes, key=lambda row: (not (row["support"] or row["fp"]), row["f1"], -row["fn"] - row["fp"])
        )
        note = cut_note(len(classes), MAX_TABLE_ROWS, "classes") or paragraph("Worst F1 first.")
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


def _slices(summary: Summary) -> str:
    tables = [_slice_table(summary, *table) for table in slice_tables(summary)]
    if len(tables) > 1:  # the finest slices are small, so the worst of them are mostly noise
        tables[-1] = f"<details><summary>Every combination</summary>{tables[-1]}</details>"
    return "".join(tables)


def _slice_table(summary: Summary, groups: Sequence[Summary], count: int) -> str:
    worst, order = in_reading_order(groups, lambda group: group["metrics"]["macro_f1"])
    worst, columns = worst[:MAX_TABLE_ROWS], list(groups[0]["key"])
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
    cut = paragraph(f"{len(worst):,} of {count:,} slices: the worst, or of times the latest." * (count > len(worst)))
    return f"<h3>By {text(', '.join(columns))}, {order}</h3>{cut}{table}"


def _time(summary: Summary, figures: dict[str, Any]) -> str:
    series, with_intervals = figures.get("time", ()), bool(summary["interval_level"])
    charts = _side_by_side([time_chart(one, metric_title(summary, one["metric"]), with_intervals) for one in series])
    if not charts:
        return ""
    notes = ["The dashed line is the value over all rows", series[0]["note"], with_intervals and series[0]["caveat"]]
    lines = _side_by_side([slices_in_time_chart(figure) for figure in figures["slices_in_time"]])
    return charts + paragraph(" ".join(f"{note}." for note in notes if note)) + lines
