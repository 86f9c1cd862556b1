"""Reports as Markdown, for pull requests and CI summaries."""

import re
from collections.abc import Sequence

from classtally._reports.outline import Section, TextTable
from classtally._support.text import visible

# Markup, HTML, maths, mentions and what starts a bare link. An underscore inside a word does nothing.
_ACTIVE = re.compile(r"[\\`*\[\]<>|&~$@#!]|(?<![^\W_])_|_(?![^\W_])|:(?=//|\w+:)|(?<=www)\.", re.IGNORECASE)


def render_markdown(sections: Sequence[Section]) -> str:
    return "\n\n".join(_escaped(section) if isinstance(section, str) else _table(section) for section in sections)


def _escaped(text: str) -> str:
    return _ACTIVE.sub(lambda match: f"\\{match[0]}", visible(text))


def _table(table: TextTable) -> str:
    rule = [":--" if column < table.text_columns else "--:" for column in range(len(table.header))]
    header, *rows = (
        [
            _escaped(cell) if column < table.text_columns else cell.replace("<", "&lt;")
            for column, cell in enumerate(row)
        ]
        for row in (table.header, *table.rows)
        if row
    )
    lines = [f"| {' | '.join(row)} |" for row in (header, rule, *rows)]
    return "\n".join([f"**{table.title}**\n", *lines] if table.title else lines)
