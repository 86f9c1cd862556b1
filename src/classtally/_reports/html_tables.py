"""Lines and tables as HTML. The user's words enter a page only through `text`."""

import html
from collections.abc import Sequence

from classtally._reports.outline import outline
from classtally._reports.sections import Section, TextTable
from classtally._reports.summary_types import Summary
from classtally._support.text import visible

# Beyond this, a table scrolls in its box and gets a filter.
_LONG_TABLE = 25


def text(words: str) -> str:
    """Safe in an element and in a quoted attribute."""
    return html.escape(visible(words))


def paragraph(words: str) -> str:
    return f'<p class="note">{text(words)}</p>' if words else ""


def figure_with_interval(cell: str) -> str:
    """What `ratio` wrote, with the brackets set apart."""
    value, bracket, bounds = cell.partition(" [")
    return text(value) + (f" <small>[{text(bounds)}</small>" if bracket else "")


def sortable_table(table: TextTable, marks: Sequence[str] = (), marks_title: str = "") -> str:
    """`marks` is a last column of small drawings, one a row."""
    kinds = ["text" if column < table.text_columns else "number" for column in range(len(table.header))]
    header = "".join(
        f'<th scope="col" class="{kind}"><button type="button">{text(name)}</button></th>'
        for name, kind in zip(table.header, kinds, strict=True)
    )
    rows = [_cells(table, number) for number in range(len(table.rows))]
    if marks:
        header += f'<th scope="col" class="mark">{text(marks_title)}</th>'
        rows = [f'{row}<td class="mark">{mark}</td>' for row, mark in zip(rows, marks, strict=True)]
    body = "\n".join(f"<tr>{row}</tr>" for row in rows)
    is_long = len(rows) > _LONG_TABLE
    search = '<input type="search" placeholder="Filter by name" aria-label="Filter by name" hidden>' if is_long else ""
    return (
        f'<div class="table">{search}<div class="scroll{" long" if is_long else ""}" tabindex="0">'
        f'<table class="sortable"><thead><tr>{header}</tr></thead>\n<tbody>{body}</tbody></table></div></div>'
    )


def _cells(table: TextTable, number: int) -> str:
    cells = []
    for column, cell in enumerate(table.rows[number]):
        if column < table.text_columns:
            cells.append(f'<th scope="row"><span>{text(cell)}</span></th>')
        else:
            cells.append(f"<td>{_bold_if((number, column) in table.marked, figure_with_interval(cell))}</td>")
    return "".join(cells)


def _bold_if(is_marked: bool, markup: str) -> str:
    return f"<b>{markup}</b>" if is_marked else markup


def render_notebook_html(summary: Summary) -> str:
    return notebook_html([*outline(summary), *(f"Warning: {warning}" for warning in summary["warnings"])])


def notebook_html(sections: Sequence[Section]) -> str:
    """With no script or style sheet, so that it takes on the notebook's look."""
    body = "\n".join(
        f"<p>{text(section)}</p>" if isinstance(section, str) else _plain_table(section) for section in sections
    )
    # These classes keep MathJax 2 and 3 from typesetting a label between dollar signs.
    return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'


def _plain_table(table: TextTable) -> str:
    def line(cells: Sequence[str], tag: str, marked: Sequence[int] = ()) -> str:
        sides = ["left" if column < table.text_columns else "right" for column in range(len(table.header))]
        spelled = (
            f'<{tag} style="text-align:{side}">{_bold_if(column in marked, text(cell))}</{tag}>'
            for column, (cell, side) in enumerate(zip(cells or [""] * len(sides), sides, strict=True))
        )
        return f"<tr>{''.join(spelled)}</tr>"

    caption = f'<caption style="caption-side:top;text-align:left">{text(table.title)}</caption>' if table.title else ""
    body = "\n".join(line(row, "td", table.marked_in(number)) for number, row in enumerate(table.rows))
    return f"<table>{caption}<thead>{line(table.header, 'th')}</thead><tbody>{body}</tbody></table>"
