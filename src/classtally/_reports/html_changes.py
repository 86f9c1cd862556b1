"""The pages for a comparison, for a ranking of models and for a diff."""

from collections.abc import Sequence

from classtally._reports.changes import (
    Headings,
    change_cell,
    class_changes_table,
    comparison_outline,
    models_of,
    shown_differences,
)
from classtally._reports.diff_outline import (
    CLASSES_KEY,
    PERIODS,
    diff_outline,
    key_columns,
    largest_first,
    opening,
)
from classtally._reports.html import MAX_TABLE_ROWS
from classtally._reports.html_charts import Bar, Figure, contribution_charts, interval_mark, time_chart
from classtally._reports.html_page import cards, cut_note, metric_title, page, section, side_by_side
from classtally._reports.html_tables import paragraph, sortable_table, text
from classtally._reports.ranking import ranked, ranking_outline
from classtally._reports.sections import MAX_ROWS, Section, TextTable, slice_tables
from classtally._reports.summary_types import (
    Bounds,
    ComparisonSummary,
    DiffSlice,
    DiffSummary,
    ModelEntry,
    PairSummary,
    RankingSummary,
)
from classtally._reports.wording import class_namer, key_text, leading_names, ratio, title_of

_MAX_BARS = 12
_MAX_EFFECTS = 1000


def render_comparison_html(summary: ComparisonSummary, *, title: str) -> str:
    """The page for `ComparisonResult.to_dict`."""
    top, sections = _opening_and_rest(comparison_outline(summary))
    if not summary["n"]:
        return page(title, summary, top, [""])
    models = models_of(summary)
    tables = _tables(summary, sections, models, "lower | higher")
    return page(title, summary, top, [_cards(summary, models), *tables])


def render_ranking_html(summary: RankingSummary, *, title: str) -> str:
    top, sections = _opening_and_rest(ranking_outline(summary))
    if not summary["n"]:
        return page(title, summary, top, [""])
    tables = [
        section(f"models{number}", table.title, sortable_table(table) + notes)
        for number, (table, notes) in enumerate(_with_remarks(sections))
    ]
    return page(title, summary, top, [cards([_model_card(summary, model) for model in ranked(summary)]), *tables])


def _model_card(summary: RankingSummary, model: ModelEntry) -> tuple[str, str, str]:
    metric = leading_names(summary)[0]
    remark = title_of(summary["a"], metric)
    if difference := model["differences"].get(metric):
        remark += f", {ratio(difference['estimate'], sign='+')} from {summary['models'][0]['name']}"
    return f"{model['rank']}. {model['name']}", ratio(model["metrics"][metric]), remark


def _opening_and_rest(sections: Sequence[Section]) -> tuple[str, Sequence[Section]]:
    """The verdict and the lines after it, as HTML; and the sections from the first table on."""
    first_table = next(index for index, each in enumerate(sections) if isinstance(each, TextTable))
    verdict, *lines = map(str, sections[:first_table])
    return _verdict(verdict) + "".join(map(paragraph, lines)), sections[first_table:]


def _verdict(sentence: str) -> str:
    return f'<p class="verdict">{text(sentence)}</p>'


def render_diff_html(summary: DiffSummary, timelines: Sequence[Sequence[Figure]] = (), *, title: str) -> str:
    """`timelines` holds each side's."""
    sentences = opening(summary)
    tables = _tables(summary, diff_outline(summary, _MAX_EFFECTS)[len(sentences) :], PERIODS, "fell | rose")
    parts = [_cards(summary, PERIODS), _timelines(summary, timelines), _contributions(summary), *tables]
    return page(title, summary, "".join(map(_verdict, sentences)), parts)


def _timelines(summary: DiffSummary, timelines: Sequence[Sequence[Figure]]) -> str:
    charts = [
        time_chart(figures, metric_title(summary["a"], figures[0]["metric"]), True, [PERIODS.a, PERIODS.b])
        for figures in zip(*timelines, strict=False)  # none, unless both sides have times
    ]
    note = paragraph("Each dashed line is the value over all rows of its side. Bands are 95% intervals.")
    return section("time", "Over time", side_by_side(charts) + note) if any(charts) else ""


def _contributions(summary: DiffSummary) -> str:
    name, explanation = next(iter(summary["explained"].items()))
    if not explanation["adds_up"]:
        return ""
    classes = [Bar(CLASSES_KEY, 0.0, explanation["classes"])] if explanation["classes"] else []
    bars = {
        f"By {', '.join(key_columns(groups))}": [*_bars(groups, name), *classes] for groups, _ in slice_tables(summary)
    }
    title = f"What each slice contributed to {title_of(summary['a'], name)}"
    return section("contributions", title, side_by_side(contribution_charts(bars)))


def _bars(groups: Sequence[DiffSlice], metric: str) -> list[Bar]:
    bars = []
    for group in largest_first(groups, metric):
        own = group["explained"][metric]
        bars.append(Bar(key_text(group["key"]) if group["key"] else "(no slice)", own["rate"] or 0, own["mix"] or 0))
    if rest := bars[_MAX_BARS:]:
        bars[_MAX_BARS:] = [Bar(f"({len(rest):,} more)", sum(bar.rate for bar in rest), sum(bar.mix for bar in rest))]
    return bars


def _tables(summary: PairSummary, sections: Sequence[Section], headings: Headings, scale: str) -> list[str]:
    """`sections` start with the table of metrics. `scale` heads the column of marks."""
    tables = _with_remarks(sections)
    metrics, remarks = tables.pop(0)
    if len(summary["classes"]) <= MAX_ROWS:  # the table of all classes then shows its two ends at a glance
        tables = [(table, notes) for table, notes in tables if not table.title.startswith("Classes")]
    differences = shown_differences(summary["differences"], summary["a"])
    marks = _marks([(found["estimate"], found) for found in differences.values()])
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
    usual = [leading_names(summary)[0], "macro_f1", "accuracy", "mcc" if "mcc" in differences else "micro_f1"]
    names = summary["leading"] or dict.fromkeys(usual)
    return cards([_card(summary, name, headings) for name in names if name in differences])


def _card(summary: PairSummary, name: str, headings: Headings) -> tuple[str, str, str]:
    found = summary["differences"][name]
    remark = f"{headings.a}\xa0{ratio(found['a'])}, {headings.b}\xa0{ratio(found['b'])}"
    return f"{metric_title(summary['a'], name)}, {headings.change}", change_cell(found), remark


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
