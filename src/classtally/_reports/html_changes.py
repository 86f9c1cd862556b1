"""The pages for a comparison and for a diff."""

from collections.abc import Sequence

from classtally._reports.changes import comparison_outline, diff_outline, key_columns, verdict
from classtally._reports.html import MAX_TABLE_ROWS, cards, cut_note, metric_title, page, section
from classtally._reports.html_charts import contribution_charts, interval_mark
from classtally._reports.html_tables import paragraph, sortable_table, text
from classtally._reports.outline import (
    MAX_ROWS,
    Section,
    Summary,
    TextTable,
    amount,
    key_part,
    namer,
    ratio,
    slice_tables,
)

_MAX_BARS = 12


def render_comparison_html(summary: Summary, models: Sequence[str], *, title: str) -> str:
    """The page for `ComparisonResult.to_dict`. `models` names the two."""
    sections = comparison_outline(summary | {"gates": []}, models)
    first = next(place for place, each in enumerate(sections) if isinstance(each, TextTable))
    opening = "".join(paragraph(line) for line in sections[:first] if isinstance(line, str))
    if not summary["n"]:
        return page(title, summary, opening, ["<p>No rows were counted, so there is nothing to compare.</p>"])
    return page(title, summary, opening, _parts(summary, sections[first:], ("A", "B", "B - A"), "A better | B better"))


def render_diff_html(summary: Summary, *, title: str) -> str:
    sentences, sections = verdict(summary), diff_outline(summary | {"gates": []}, 1000)
    opening = "".join(f'<p class="verdict">{text(sentence)}</p>' for sentence in sentences)
    head, metrics, *rest = _parts(summary, sections[len(sentences) :], ("before", "after", "change"), "fell | rose")
    bars = {f"By {', '.join(key_columns(groups))}": _bars(groups) for groups, _ in slice_tables(summary)}
    charts = "".join(contribution_charts(bars))
    contributions = section(
        "contributions", "What each slice contributed to accuracy", charts and f'<div class="charts">{charts}</div>'
    )
    return page(title, summary, opening, [head, contributions, metrics, *rest])


def _bars(groups: Sequence[Summary]) -> list[tuple[str, float, float]]:
    bars = [
        (", ".join(map(key_part, group["key"].values())) if group["key"] else "(no slice)", group["rate"], group["mix"])
        for group in groups
    ]
    if rest := bars[_MAX_BARS:]:
        bars[_MAX_BARS:] = [(f"({len(rest):,} more)", sum(bar[1] for bar in rest), sum(bar[2] for bar in rest))]
    return bars


def _parts(summary: Summary, sections: Sequence[Section], sides: Sequence[str], scale: str) -> list[str]:
    tables: list[tuple[TextTable, list[str]]] = []  # each with the remarks that follow it
    for each in sections:
        if isinstance(each, TextTable):
            tables.append((each, []))
        else:
            tables[-1][1].append(paragraph(each))
    (metrics, remarks), *others = tables
    if len(summary["classes"]) <= MAX_ROWS:  # the table of all classes then shows its two ends at a glance
        others = [other for other in others if not other[0].title.startswith("Classes")]
    differences = summary["differences"]
    headlines = [
        name for name in ("accuracy", "macro_f1", "mcc" if "mcc" in differences else "micro_f1") if name in differences
    ]
    return [
        cards([_card(summary, name, sides) for name in headlines]),
        section(
            "metrics", "Metrics", sortable_table(metrics, _marks(list(differences.values())), scale) + "".join(remarks)
        ),
        *(
            section(f"changes{place}", other.title, sortable_table(other) + "".join(notes))
            for place, (other, notes) in enumerate(others, 1)
        ),
        section("classes", "Classes, worst change first", _classes(summary, sides, scale)),
    ]


def _card(summary: Summary, name: str, sides: Sequence[str]) -> tuple[str, str, str]:
    found = summary["differences"][name]
    figure = ratio(found["estimate"], None if found["low"] is None else found, "+")
    remark = f"{sides[0]}\xa0{ratio(found['a'])}, {sides[1]}\xa0{ratio(found['b'])}"
    return f"{metric_title(summary['a'], name)}, {sides[2]}", figure, remark


def _marks(differences: Sequence[Summary]) -> list[str]:
    ends = [abs(found[end] or 0) for found in differences for end in ("estimate", "low", "high")]
    reach = max(ends, default=0) or 1
    return [interval_mark(found["estimate"], found, reach) for found in differences]


def _classes(summary: Summary, sides: Sequence[str], scale: str) -> str:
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
    marks = _marks([{"estimate": row["change"], "low": None, "high": None} for row in classes])
    table = TextTable("", ["class", "support", f"f1 {sides[0]}", f"f1 {sides[1]}", sides[2]], rows)
    return cut_note(len(summary["classes"]), len(rows), "classes") + sortable_table(table, marks, scale)
