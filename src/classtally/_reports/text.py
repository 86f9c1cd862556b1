"""Reports for a terminal."""

from __future__ import annotations

import unicodedata
from collections.abc import Sequence
from typing import TYPE_CHECKING

from classtally._reports.outline import outline
from classtally._reports.sections import Section, TextTable
from classtally._support.text import visible

if TYPE_CHECKING:
    from classtally._reports.summary_types import Summary

_MAX_CELL = 48


def render_text(summary: Summary) -> str:
    return lay_out(outline(summary))


def lay_out(sections: Sequence[Section]) -> str:
    text = ""
    for previous, section in zip([None, *sections], sections, strict=False):
        if previous is not None:
            text += "\n" if isinstance(previous, str) and isinstance(section, str) else "\n\n"
        text += visible(section) if isinstance(section, str) else _table(section)
    return text


def width(text: str) -> int:
    """The number of terminal columns that `text` takes."""
    return len(text) if text.isascii() else sum(map(_char_width, text))


def _char_width(char: str) -> int:
    # Hangul vowels and finals join the letter before them, as in decomposed text from macOS.
    if unicodedata.category(char) in ("Mn", "Me", "Cf") or "\u1160" <= char <= "\u11ff":
        return 0
    return 2 if unicodedata.east_asian_width(char) in "WF" else 1


def _shortened(text: str) -> str:
    """Long labels tend to differ at either end, so the middle goes."""
    return text if len(text) <= _MAX_CELL else f"{text[: _MAX_CELL // 2 - 1]}...{text[2 - _MAX_CELL // 2 :]}"


def _table(table: TextTable) -> str:
    rows = [[_shortened(visible(cell)) for cell in row] for row in (table.header, *table.rows)]
    for row_number, column_number in table.marked:
        rows[row_number + 1][column_number] = f"*{rows[row_number + 1][column_number]}"
    widths = [max(width(row[column]) for row in rows if row) for column in range(len(table.header))]

    def padded(cell: str, column: int) -> str:
        gap = " " * (widths[column] - width(cell))
        return cell + gap if column < table.text_columns else gap + cell

    lines = ["  ".join(padded(cell, column) for column, cell in enumerate(row)).rstrip() for row in rows]
    return "\n".join([visible(table.title), *lines] if table.title else lines)
