"""A table as LaTeX, with the rules of the booktabs package. The user's words enter it only through `_escaped`."""

import re
from collections.abc import Sequence

from classtally._reports.sections import TextTable
from classtally._support.text import visible

# The last five are no markup, but the default fonts would print other signs for them.
_SPELLINGS = str.maketrans(
    {
        **{char: f"\\{char}" for char in "#$%&_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        '"': r"\texttt{\char34}",
    }
)
_LIGATURE = re.compile(r"([-',])(?=\1)")  # two hyphens would become a dash


def render_latex(table: TextTable) -> str:
    """A `tabular`; with a title, inside a `table` of which that is the caption."""
    # Centred, since a figure without a deviation may stand among those with one.
    alignment = "l" * table.text_columns + "c" * (len(table.header) - table.text_columns)
    header = _line([_escaped(name) for name in table.header])
    lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", header, r"\midrule"]
    for number, row in enumerate(table.rows):
        cells = [_escaped(cell) for cell in row[: table.text_columns]]
        cells += map(_figure, row[table.text_columns :])
        for column in table.marked_in(number):
            cells[column] = rf"\textbf{{{cells[column]}}}"
        lines.append(_line(cells))
    lines += [r"\bottomrule", r"\end{tabular}"]
    if table.title:
        lines = [r"\begin{table}", r"\centering", rf"\caption{{{_escaped(table.title)}}}", *lines, r"\end{table}"]
    return "\n".join(lines)


def _escaped(text: str) -> str:
    return _LIGATURE.sub(r"\1{}", visible(text).translate(_SPELLINGS))


def _figure(cell: str) -> str:
    return cell.replace("±", r"$\pm$").replace("-", "$-$")


def _line(cells: Sequence[str]) -> str:
    line = " & ".join(cells) + r" \\"
    # The command that ends the line before would take these for its own arguments.
    return "{}" + line if line.lstrip().startswith(("[", "*")) else line
