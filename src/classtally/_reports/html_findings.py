"""The page for a search for weak slices."""

from collections.abc import Sequence

from classtally._reports.findings_outline import (
    FindingsSummary,
    FindingSummary,
    Wording,
    closing,
    flags,
    overall,
    sentence,
    shown,
)
from classtally._reports.html_charts import bar_from_zero
from classtally._reports.html_page import frame, section, warning_list
from classtally._reports.html_tables import paragraph, sortable_table, text
from classtally._reports.sections import TextTable
from classtally._reports.wording import capitalized, ratio


def render_findings_html(summary: FindingsSummary, wording: Wording, title: str) -> str:
    findings = summary["findings"]
    return frame(
        title,
        [
            *map(paragraph, wording.heading),
            f'<p class="verdict">{text(overall(summary, wording))}</p>',
            warning_list(summary["warnings"]),
            section("chart", f"{capitalized(wording.metric)} in each finding", _chart(findings) if findings else ""),
            *(
                section(f"finding{number}", f"Finding {number}", _finding(finding, wording))
                for number, finding in enumerate(findings, 1)
            ),
            section("search", "The search", "".join(map(paragraph, closing(summary)))),
        ],
    )


def _chart(findings: Sequence[FindingSummary]) -> str:
    """A bar for each finding's value, and one for what was expected."""
    values = [0.0, *(value for each in findings for value in (each["value"], each["expected"]))]
    low = min(values)
    reach = max(values) - low or 1

    def bar(value: float, colour: str, meaning: str) -> str:
        return bar_from_zero(value, low, reach, colour, f"{meaning} {ratio(value)}")

    rows = "".join(
        f"<span>{number}. {text(each['description'])}</span>"
        f"<div>{bar(each['value'], 'c1', 'found')}{bar(each['expected'], 'c0', 'expected')}</div>"
        f"<small>{ratio(each['value'])}</small>"
        for number, each in enumerate(findings, 1)
    )
    legend = '<li><i class="c1"></i>found</li><li><i class="c0"></i>expected for its classes</li>'
    return (
        f'<figure style="max-width:50rem"><div class="bars" style="--zero:{abs(low) / reach:.1%}">{rows}</div>'
        f'<ul class="legend row">{legend}</ul></figure>'
    )


def _finding(finding: FindingSummary, wording: Wording) -> str:
    body = f'<p>{text(sentence(finding, wording))}</p><p class="note"><code>{text(flags(finding))}</code></p>'
    if not finding["examples"]:
        return body
    header = ["wrong row", "true", "predicted", *finding["examples"][0]["values"]]
    rows = [
        [
            each["location"],
            wording.name(each["true"]),
            wording.name(each["predicted"]),
            *map(shown, each["values"].values()),
        ]
        for each in finding["examples"]
    ]
    return body + sortable_table(TextTable("", header, rows, text_columns=len(header)))
