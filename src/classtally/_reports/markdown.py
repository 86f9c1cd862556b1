"""Reports as Markdown, for pull requests and CI summaries."""

import re
from collections.abc import Sequence

from classtally._reports.sections import Section, TextTable
from classtally._support.text import visible

# Markup, HTML, maths, mentions and what starts a bare link. An underscore inside a word does nothing.
_ACTIVE = re.compile(r"[\\`*\[\]<>|&~$@#!]|(?<![^\W_])_|_(?![^\W_])|:(?=//|\w+:)|(?<=www)\.", re.IGNORECASE)


def render_markdown(sections: Sequence[Section]) -> str:
    return "\n\n".join(_escaped(section) if isinstance(section, str) else _table(section) for section in sections)


def _escaped(text: str) -> str:
    return _ACTIVE.sub(lambda match: f"\\{match[0]}", visible(text))


def _table(table: TextTable) -> str:
    def line(cells: Sequence[str]) -> str:
        return f"| {' | '.join(cells)} |"

    rule = [":--" if column < table.text_columns else "--:" for column in range(len(table.header))]
    lines = [line([_escaped(name) for name in table.header]), line(rule)]
    for number, row in enumerate(table.rows):
        cells = [_escaped(cell) for cell in row[: table.text_columns]]
        cells += [cell.replace("<", "&lt;") for cell in row[table.text_columns :]]
        for column in table.marked_in(number):
            cells[column] = f"**{cells[column]}**"
        if cells:
            lines.append(line(cells))
    return "\n".join([f"**{_escaped(table.title)}**\n", *lines] if table.title else lines)
