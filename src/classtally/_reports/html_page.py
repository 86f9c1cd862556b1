"""The frame of a report in HTML: one file that loads nothing."""

import base64
import hashlib
from collections.abc import Sequence
from importlib import resources

from classtally._reports.html_tables import figure_with_interval, paragraph, text
from classtally._reports.sections import gate_note, gates_table
from classtally._reports.summary_types import ResultSummary, Summary
from classtally._reports.wording import capitalized, title_of


def page(title: str, summary: Summary, opening: str, parts: Sequence[str]) -> str:
    """A failed gate stands before all else. The first part holds the figures that lead, and notes follow those."""
    figures, *rest = parts
    if all(gate["holds"] for gate in summary["gates"]):
        top = [opening, figures, _gates(summary)]
    else:
        top = [_gates(summary), opening, figures]
    return frame(title, [*top, warning_list(summary["warnings"]), *rest])


def frame(title: str, parts: Sequence[str]) -> str:
    style = resources.files(__package__).joinpath("report.css").read_text("utf-8")
    script = resources.files(__package__).joinpath("report.js").read_text("utf-8")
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


def side_by_side(charts: Sequence[str]) -> str:
    return f'<div class="charts">{"".join(charts)}</div>' if any(charts) else ""


def _gates(summary: Summary) -> str:
    if not summary["gates"]:
        return ""
    table = gates_table(summary["gates"])
    items = "".join(
        f'<li class="{outcome.lower()}"><b>{outcome}</b> {text(gate)} <small>value {text(value)}</small>'
        f"{paragraph(gate_note(entry))}</li>"
        for (outcome, gate, value), entry in zip(table.rows, summary["gates"], strict=False)
    )
    return f'<section id="gates"><h2>{text(table.title)}</h2><ul class="gates">{items}</ul></section>'


def warning_list(warnings: Sequence[str]) -> str:
    items = "".join(f"<li><b>Note</b> {text(warning)}</li>" for warning in warnings)
    return f'<ul class="warnings" aria-label="Warnings">{items}</ul>' if items else ""


def cards(entries: Sequence[tuple[str, str, str]], *, are_minor: bool = False) -> str:
    """Each card is a name, a figure and a remark."""
    kind = "cards minor" if are_minor else "cards"
    return f'<dl class="{kind}">{"".join(_card(*entry) for entry in entries)}</dl>' if entries else ""


def _card(name: str, figure: str, remark: str) -> str:
    small = f"<small>{text(remark)}</small>" if remark else ""
    return f"<div><dt>{text(name)}</dt><dd>{figure_with_interval(figure)}{small}</dd></div>"


def metric_title(summary: ResultSummary, metric: str) -> str:
    return capitalized(title_of(summary, metric))


def cut_note(total: int, shown: int, noun: str) -> str:
    return paragraph(f"The {shown:,} worst of {total:,} {noun}." if total > shown else "")
