"""A leaderboard's figures, and their reports: a row for each model, and a column for each metric."""

import csv
import io
import json
import math
import statistics
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

from classtally._reports.html_page import frame, warning_list
from classtally._reports.html_tables import notebook_html, paragraph, sortable_table
from classtally._reports.latex import render_latex
from classtally._reports.markdown import render_markdown
from classtally._reports.scores import number
from classtally._reports.sections import Section, TextTable
from classtally._reports.spreadsheet import inert
from classtally._reports.text import lay_out
from classtally._reports.wording import plural

Better = Literal["higher", "lower"] | None
_MAX_NAMED = 4


class Cell(NamedTuple):
    """One model's figures for one metric."""

    mean: float
    std: float
    best: bool


class Column(NamedTuple):
    metric: str
    heading: str
    better: Better
    scale: int  # 100 for percentages
    digits: int
    values: list[list[float]]  # by model, then by run

    def spelled(self, value: float) -> str:
        return "n/a" if math.isnan(value) else f"{value * self.scale:z,.{self.digits}f}"

    def cells(self) -> list[Cell]:
        """A mean that prints like the best one is as good: a reader could not tell why it wasn't."""
        moments = [mean_and_std(values) for values in self.values]
        means = [mean for mean, _ in moments if not math.isnan(mean)]
        best = None
        if self.better and len(means) > 1:
            best = self.spelled(max(means) if self.better == "higher" else min(means))
        return [Cell(mean, std, self.spelled(mean) == best) for mean, std in moments]


def mean_and_std(values: Sequence[float]) -> tuple[float, float]:
    """A run without a value leaves its model without a mean, which would otherwise be over other runs than the rest."""
    if not all(map(math.isfinite, values)):
        return sum(values), math.nan
    return float(statistics.mean(values)), statistics.stdev(values) if len(values) > 1 else math.nan


class Standings(NamedTuple):
    models: list[str]
    sizes: list[list[int]]  # the rows counted, by model and then by run
    unit: str  # what a row is called
    columns: list[Column]
    warnings: list[str]


def as_dict(standings: Standings) -> dict[str, Any]:
    models: list[dict[str, Any]] = [
        {"name": name, "runs": len(sizes), "n": list(sizes), "metrics": {}}
        for name, sizes in zip(standings.models, standings.sizes, strict=True)
    ]
    for column in standings.columns:
        for model, cell, values in zip(models, column.cells(), column.values, strict=True):
            model["metrics"][column.metric] = {
                "mean": number(cell.mean),
                "std": number(cell.std),
                "best": cell.best,
                "values": list(map(number, values)),
            }
    better = {column.metric: column.better for column in standings.columns}
    return {"models": models, "better": better, "warnings": list(standings.warnings)}


def _table(standings: Standings, title: str | None = None, *, is_padded: bool = False) -> TextTable:
    """If `is_padded`, a lone mean stands under the other means when the cells are set flush right."""
    header = ["model"]
    rows = [[name] for name in standings.models]
    if _shared_run_count(standings) is None:
        header.append("runs")
        for row, sizes in zip(rows, standings.sizes, strict=True):
            row.append(f"{len(sizes):,}")
    marked = set()
    for column in standings.columns:
        cells = column.cells()
        spreads = ["" if math.isnan(cell.std) else f" ± {column.spelled(cell.std)}" for cell in cells]
        width = max(map(len, spreads)) if is_padded else 0
        for place, cell in enumerate(cells):
            rows[place].append(column.spelled(cell.mean) + spreads[place].ljust(width))
            if cell.best:
                marked.add((place, len(header)))
        header.append(f"{column.heading} (%)" if column.scale == 100 else column.heading)
    return TextTable(title or "", header, rows, marked=marked)


def _shared_run_count(standings: Standings) -> int | None:
    counts = set(map(len, standings.sizes))
    return counts.pop() if len(counts) == 1 else None


def _notes(standings: Standings, mark: str) -> Iterator[str]:
    """What the figures stand on, and what the mark means."""
    sizes = [size for runs in standings.sizes for size in runs]
    rows = plural(max(sizes), standings.unit)
    if min(sizes) < max(sizes):
        rows = f"{min(sizes):,} to {rows}"
    runs = _shared_run_count(standings)
    if runs == 1:
        yield f"One run of each model, on {rows}."
    else:
        yield f"Mean ± standard deviation over {plural(runs, 'run') if runs else 'runs'} of {rows} each."
    ranked = [column for column in standings.columns if any(cell.best for cell in column.cells())]
    lower = [column.heading for column in ranked if column.better == "lower"]
    if len(lower) > _MAX_NAMED:
        lower[_MAX_NAMED:] = [f"and {len(lower) - _MAX_NAMED:,} more"]
    if ranked:
        yield f"{mark} marks the best{'; lower is better for ' if lower else ''}{', '.join(lower)}."


def _sections(standings: Standings, title: str | None = None) -> list[Section]:
    warnings = [f"Warning: {warning}" for warning in standings.warnings]
    return [_table(standings, title), " ".join(_notes(standings, "Bold")), *warnings]


def render_notebook(standings: Standings) -> str:
    return notebook_html(_sections(standings))


def _text(standings: Standings, title: str | None) -> str:
    return lay_out([_table(standings, title, is_padded=True), *_notes(standings, "*")])


def _markdown(standings: Standings, title: str | None) -> str:
    return render_markdown(_sections(standings, title))


def _latex(standings: Standings, title: str | None) -> str:
    return render_latex(_table(standings, title))


def _html(standings: Standings, title: str | None) -> str:
    note = paragraph(" ".join(_notes(standings, "Bold")))
    return frame(title or "Leaderboard", [note, warning_list(standings.warnings), sortable_table(_table(standings))])


def _csv(standings: Standings, _: str | None) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["model", "metric", "mean", "std", "runs", "best"])
    for model in as_dict(standings)["models"]:
        for metric, cell in model["metrics"].items():
            writer.writerow(map(inert, [model["name"], metric, cell["mean"], cell["std"], model["runs"], cell["best"]]))
    return text.getvalue().removesuffix("\n")


def _json(standings: Standings, _: str | None) -> str:
    return json.dumps(as_dict(standings), indent=2, allow_nan=False)


class StandingsFormat(NamedTuple):
    render: Callable[[Standings, str | None], str]
    has_title: bool = True


FORMATS = {
    "text": StandingsFormat(_text),
    "markdown": StandingsFormat(_markdown),
    "latex": StandingsFormat(_latex),
    "html": StandingsFormat(_html),
    "csv": StandingsFormat(_csv, has_title=False),
    "json": StandingsFormat(_json, has_title=False),
}
