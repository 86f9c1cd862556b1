"""The pages for a comparison and for a diff."""

from collections.abc import Sequence

from classtally._reports.changes import MODELS, PERIODS, Headings, class_changes_table, comparison_outline, diff_outline
from classtally._reports.html import MAX_TABLE_ROWS
from classtally._reports.html_charts import Bar, contribution_charts, interval_mark
from classtally._reports.html_page import cards, cut_note, metric_title, page, section, side_by_side
from classtally._reports.html_tables import paragraph, sortable_table, text
from classtally._reports.sections import MAX_ROWS, Section, TextTable, slice_tables
from classtally._reports.summary_types import Bounds, ComparisonSummary, DiffSlice, DiffSummary, PairSummary
from classtally._reports.verdict import key_columns, verdict
from classtally._reports.wording import class_namer, key_text, known, ratio

_MAX_BARS = 12
_MAX_EFFECTS = 1000


def render_comparison_html(summary: ComparisonSummary, models: Sequence[str], *, title: str) -> str:
    """The page for `ComparisonResult.to_dict`. `models` names the two."""
    sections = comparison_outline(summary, models)
    first_table = next(index for index, each in enumerate(sections) if isinstance(each, TextTable))
    opening = "".join(paragraph(line) for line in sections[:first_table] if isinstance(line, str))
    if not summary["n"]:
        return page(title, summary, opening, ["<p>No rows were counted, so there is nothing to compare.</p>"])
    tables = _tables(summary, sections[first_table:], MODELS, "A better | B better")
    return page(title, summary, opening, [_cards(summary, MODELS), *tables])


def render_diff_html(summary: DiffSummary, *, title: str) -> str:
    sentences = verdict(summary)
    opening = "".join(f'<p class="verdict">{text(sentence)}</p>' for sentence in sentences)
    bars = {f"By {', '.join(key_columns(groups))}": _bars(groups) for groups, _ in slice_tables(summary)}
    charts = side_by_side(contribution_charts(bars))
    contributions = section("contributions", "What each slice contributed to accuracy", charts)
    tables = _tables(summary, diff_outline(summary, _MAX_EFFECTS)[len(sentences) :], PERIODS, "fell | rose")
    return page(title, summary, opening, [_cards(summary, PERIODS), contributions, *tables])


def _bars(groups: Sequence[DiffSlice]) -> list[Bar]:
    bars = [
        Bar(key_text(group["key"]) if group["key"] else "(no slice)", group["rate"], group["mix"])
        for group in groups[:_MAX_BARS]
    ]
    if rest := groups[_MAX_BARS:]:
        rate = sum(group["rate"] for group in rest)
        mix = sum(group["mix"] for group in rest)
        bars.append(Bar(f"({len(rest):,} more)", rate, mix))
    return bars


def _tables(summary: PairSummary, sections: Sequence[Section], headings: Headings, scale: str) -> list[str]:
    """`sections` start with the table of metrics. `scale` heads the column of marks."""
    tables = _with_remarks(sections)
    metrics, remarks = tables.pop(0)
    if len(summary["classes"]) <= MAX_ROWS:  # the table of all classes then shows its two ends at a glance
        tables = [(table, notes) for table, notes in tables if not table.title.startswith("Classes")]
    marks = _marks([(found["estimate"], found) for found in summary["differences"].values()])
    parts = [section("metrics", "Metrics", sortable_table(metrics, marks, scale) + remarks)]
    for number, (table, notes) in enumerate(tables, 1):
        parts.append(section(f"changes{number}", table.title, sortable_table(table) + notes))
    parts.append(section("classes", "Classes, worst change first", _classes(summary, headings, scale)))
    return parts


def _with_remarks(sections: Sequence[Section]) -> list[tuple[TextTable, str]]:
    """Each table, with the lines that follow it as HTML."""
    tables: list[TextTable] = []
    remarks: list[str] = []
    for each in sections:
        if isinstance(each, TextTable):
            tables.append(each)
            remarks.append("")
        else:
            remarks[-1] += paragraph(each)
    return list(zip(tables, remarks, strict=True))


def _cards(summary: PairSummary, headings: Headings) -> str:
    differences = summary["differences"]
    names = ("accuracy", "macro_f1", "mcc" if "mcc" in differences else "micro_f1")
    return cards([_card(summary, name, headings) for name in names if name in differences])


def _card(summary: PairSummary, name: str, headings: Headings) -> tuple[str, str, str]:
    found = summary["differences"][name]
    figure = ratio(found["estimate"], known(found), "+")
    remark = f"{headings.a}\xa0{ratio(found['a'])}, {headings.b}\xa0{ratio(found['b'])}"
    return f"{metric_title(summary['a'], name)}, {headings.change}", figure, remark


def _marks(changes: Sequence[tuple[float | None, Bounds | None]]) -> list[str]:
    """On one scale, which the widest fills."""
    ends = [change for change, _ in changes]
    for _, bounds in changes:
        if bounds:
            ends += [bounds["low"], bounds["high"]]
    reach = max((abs(end or 0) for end in ends), default=0) or 1
    return [interval_mark(change, bounds, reach) for change, bounds in changes]


def _classes(summary: PairSummary, headings: Headings, scale: str) -> str:
    classes = summary["classes"][:MAX_TABLE_ROWS]
    table = class_changes_table("", classes, class_namer(summary["a"]), headings)
    marks = _marks([(row["change"], None) for row in classes])
    return cut_note(len(summary["classes"]), len(classes), "classes") + sortable_table(table, marks, scale)
