"""Figures as inline SVG and CSS.

Positions are percentages and only the lines are stretched, so text and dots keep their size on any screen.
"""

import datetime
import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from classtally._reports.html_tables import paragraph, text
from classtally._reports.summary_types import Bounds
from classtally._reports.wording import amount, plural, ratio

Figure = dict[str, Any]
Point = tuple[float, float]  # shares of the width and of the height, from the lower left
Ticks = Sequence[tuple[float, str]]

_COLOURS = 10  # as in report.css
_MAX_MARKED_POINTS = 60
_UNIT_TICKS = [(step / 4, f"{step / 4:g}") for step in range(5)]


class Bar(NamedTuple):
    """What a slice contributed to a change."""

    name: str
    rate: float
    mix: float


def interval_mark(value: float | None, bounds: Bounds | None, reach: float | None = None) -> str:
    """A dot and its interval, on a scale from 0 to 1, or from `-reach` to `reach` with a line at zero."""
    if value is None:
        return ""

    def percent(number: float) -> float:
        return 100 * (number if reach is None else 0.5 + number / (2 * reach))

    whisker = ""
    if bounds and bounds["low"] is not None and bounds["high"] is not None:
        low = percent(bounds["low"])
        high = percent(bounds["high"])
        whisker = f'<i style="left:{low:.1f}%;width:{high - low:.1f}%"></i>'
    kind = "track" if reach is None else "track signed"
    return f'<span class="{kind}">{whisker}<b style="left:{percent(value):.1f}%"></b></span>'


def confusion_matrix(figure: Figure) -> str:
    columns = figure["columns"]
    layout = _matrix_layout(columns)
    header = "".join(f'<th scope="col"><span title="{text(name)}">{text(name)}</span></th>' for name in columns)
    rows = []
    for row, name in enumerate(figure["rows"]):
        cells = [
            _matrix_cell(count, share, row == column, f"true {name}, predicted {predicted}")
            for column, (predicted, count, share) in enumerate(
                zip(columns, figure["counts"][row], figure["shares"][row], strict=True)
            )
        ]
        rows.append(f'<tr><th scope="row"><span title="{text(name)}">{text(name)}</span></th>{"".join(cells)}</tr>')
    shading = "Shading is the share of the true class: blue if right, orange if wrong."
    return (
        paragraph(f"{figure['note']}. {shading}" if figure["note"] else shading)
        + f'<div class="scroll" tabindex="0"><table class="matrix {layout}"><thead>'
        + f'<tr><td></td><th class="axis" colspan="{len(columns)}">Predicted label</th></tr>'
        + f'<tr><th class="axis">True label</th>{header}</tr></thead><tbody>{"".join(rows)}</tbody></table></div>'
    )


def _matrix_layout(columns: Sequence[str]) -> str:
    """A class in report.css. Many long names are turned upright."""
    if len(columns) <= 4:
        return "few"
    return "upright" if max(map(len, columns)) > 3 else "plain"


def _matrix_cell(count: float, share: float, is_right: bool, meaning: str) -> str:
    if not count:
        return '<td class="zero">0</td>'
    # Mistakes are few beside the diagonal, and a linear scale would leave them white.
    style = f"background:rgb(var(--{'right' if is_right else 'wrong'})/{0.06 + 0.54 * math.sqrt(share):.2f})"
    return f'<td style="{style}" title="{text(meaning)}: {share:.1%}">{amount(count)}</td>'


def curve_chart(figure: Figure) -> str:
    paths = [] if figure["kind"] == "pr" else [_path([(0, 0), (1, 1)], "guide")]
    dots = []
    legend = []
    for number, line in enumerate(figure["lines"]):
        colour = f"c{number % _COLOURS}"
        points = list(zip(line["x"], line["y"], strict=True))
        paths.append(_path(points, f"line {colour}", line["name"]))
        if figure["kind"] == "reliability":
            dots += [_dot((x, y), colour, f"probability {ratio(x)}, frequency {ratio(y)}") for x, y in points]
        score = f"{figure['score']} {ratio(line['score'])}"
        legend.append(f'<li><i class="{colour}"></i><span>{text(line["name"])}</span><small>{score}</small></li>')
    plot = _plot(figure["title"], figure["x"], figure["y"], _UNIT_TICKS, _UNIT_TICKS, paths, dots)
    return f'<figure>{plot}<ul class="legend">{"".join(legend)}</ul>{paragraph(figure["note"])}</figure>'


class _TimeAxes(NamedTuple):
    first: datetime.datetime
    last: datetime.datetime
    levels: list[float]
    spelling: str  # for strftime

    def across(self, time: datetime.datetime) -> float:
        return (time - self.first) / (self.last - self.first) if self.last > self.first else 0.5

    def up(self, value: float) -> float:
        return (value - self.levels[0]) / (self.levels[-1] - self.levels[0])

    def point(self, time: datetime.datetime, value: float) -> Point:
        return self.across(time), self.up(value)

    def ticks(self, times: Iterable[datetime.datetime]) -> tuple[Ticks, Ticks]:
        x_ticks = [(self.across(time), time.strftime(self.spelling)) for time in sorted(set(times))]
        return x_ticks, [(self.up(level), f"{level:g}") for level in self.levels]


def _time_axes(times: Sequence[datetime.datetime], values: Sequence[float]) -> _TimeAxes:
    return _TimeAxes(min(times), max(times), _round_levels(values), _time_spelling(times))


def time_chart(figures: Sequence[Figure], title: str, with_intervals: bool, names: Sequence[str] = ()) -> str:
    """One figure, or with their `names` several on the same axes."""
    periods = [period for figure in figures for run in figure["runs"] for period in run]
    if not periods:
        return ""
    fields = ("value", "low", "high") if with_intervals else ("value",)
    values = [*(figure["overall"] for figure in figures), *(period[field] for period in periods for field in fields)]
    times = [period["time"] for period in periods]
    axes = _time_axes(times, [value for value in values if value is not None])

    paths = []
    dots: list[str] = []
    for number, figure in enumerate(figures):
        colour = f"c{number}"
        if figure["overall"] is not None and figure["runs"]:
            ends = [axes.across(figure["runs"][0][0]["time"]), axes.across(figure["runs"][-1][-1]["time"])]
            paths.append(_path([(x, axes.up(figure["overall"])) for x in (ends if names else (0, 1))], "guide"))
        for run in figure["runs"]:
            if with_intervals:
                paths.append(_band(axes, run, colour))
            paths.append(_path(_trace(axes, run, "value"), f"line {colour}"))
            if len(periods) <= _MAX_MARKED_POINTS or len(run) == 1:
                dots += (_period_dot(axes, period, colour) for period in run)

    marked = [axes.first, axes.last]
    middle = min(times, key=lambda time: abs(axes.across(time) - 0.5))
    if abs(axes.across(middle) - 0.5) < 0.1:
        marked.append(middle)
    x_ticks, y_ticks = axes.ticks(marked)
    plot = _plot(title, figures[0]["axis"] + " (UTC)", title, x_ticks, y_ticks, paths, dots)
    return f'<figure class="time">{plot}{_legend(names)}</figure>'


def _legend(names: Sequence[str]) -> str:
    items = (
        f'<li><i class="c{number % _COLOURS}"></i><span>{text(name)}</span></li>' for number, name in enumerate(names)
    )
    return f'<ul class="legend row">{"".join(items)}</ul>' if names else ""


def _trace(axes: _TimeAxes, periods: Sequence[Figure], field: str) -> list[Point]:
    return [axes.point(period["time"], period[field]) for period in periods]


def _band(axes: _TimeAxes, run: Sequence[Figure], colour: str) -> str:
    bounded = [period for period in run if period["low"] is not None and period["high"] is not None]
    if not bounded:
        return ""
    edge = [*_trace(axes, bounded, "low"), *reversed(_trace(axes, bounded, "high"))]
    return _path(edge, f"{'band' if len(bounded) > 1 else 'whisker'} {colour}")


def _period_dot(axes: _TimeAxes, period: Figure, colour: str) -> str:
    meaning = f"{period['time'].strftime(axes.spelling)}: {ratio(period['value'])} on {plural(period['n'], 'row')}"
    return _dot(axes.point(period["time"], period["value"]), colour, meaning)


def slices_in_time_chart(figure: Figure, metric: str) -> str:
    points = [point for line in figure["lines"] for point in line["points"]]
    if not points:
        return ""
    axes = _time_axes([time for time, _ in points], [value for _, value in points])
    paths = []
    dots = []
    for number, line in enumerate(figure["lines"]):
        colour = f"c{number % _COLOURS}"
        name = line["name"]
        paths.append(_path([axes.point(time, value) for time, value in line["points"]], f"line {colour}", name))
        if len(points) <= _MAX_MARKED_POINTS or len(line["points"]) == 1:
            for time, value in line["points"]:
                meaning = f"{name}, {time.strftime(axes.spelling)}: {ratio(value)}"
                dots.append(_dot(axes.point(time, value), colour, meaning))
    x_ticks, y_ticks = axes.ticks([axes.first, axes.last])
    plot = _plot(f"{metric} by {figure['column']}", figure["axis"] + " (UTC)", metric, x_ticks, y_ticks, paths, dots)
    legend = _legend([line["name"] for line in figure["lines"]])
    return f'<figure class="time">{plot}{legend}{paragraph(figure["note"])}</figure>'


def contribution_charts(charts: Mapping[str, Sequence[Bar]]) -> list[str]:
    """For each title, a bar of each name's rate and one of its mix. They share a scale, so that they compare."""
    values = [0.0, *(value for bars in charts.values() for bar in bars for value in (bar.rate, bar.mix))]
    low = min(values)
    reach = max(values) - min(values) or 1
    return [_contribution_chart(title, bars, low, reach) for title, bars in charts.items()]


def bar_from_zero(value: float, low: float, reach: float, colour: str, title: str) -> str:
    """On a scale that starts at `low` and is `reach` long."""
    style = f"margin-left:{(min(value, 0) - low) / reach:.1%};width:{abs(value) / reach:.1%}"
    return f'<i class="{colour}" style="{style}" title="{title}"></i>'


def _contribution_chart(title: str, bars: Sequence[Bar], low: float, reach: float) -> str:
    def bar(value: float, colour: str, part: str) -> str:
        return bar_from_zero(value, low, reach, colour, f"{part} {ratio(value, sign='+')}")

    rows = "".join(
        f"<span>{text(name)}</span><div>{bar(rate, 'c1', 'rate')}{bar(mix, 'c0', 'mix')}</div>"
        f"<small>{ratio(rate + mix, sign='+')}</small>"
        for name, rate, mix in bars
    )
    legend = '<li><i class="c1"></i>rate: its own rows</li><li><i class="c0"></i>mix: its share of all rows</li>'
    return (
        f'<figure><h3>{text(title)}</h3><div class="bars" style="--zero:{abs(low) / reach:.1%}">{rows}</div>'
        f'<ul class="legend row">{legend}</ul></figure>'
    )


def _time_spelling(times: Sequence[datetime.datetime]) -> str:
    if any(time.second for time in times):
        return "%Y-%m-%d %H:%M:%S"
    return "%Y-%m-%d %H:%M" if any(time.hour or time.minute for time in times) else "%Y-%m-%d"


def _round_levels(values: Sequence[float]) -> list[float]:
    """Up to seven round values that span `values`."""
    low = min(values)
    high = max(values)
    steps = (digit * 10.0**power for power in itertools.count(-3) for digit in (1, 2, 5))
    step = next(step for step in steps if high - low <= 5 * step)
    first = math.floor(round(low / step, 6))
    last = math.ceil(round(high / step, 6))
    if first == last:
        first, last = (first - 1, last) if first else (0, 1)
    return [round(multiple * step, 3) for multiple in range(first, last + 1)]


def _path(points: Iterable[Point], classes: str, name: str = "") -> str:
    positions = (f"{round(1000 * x, 1):g},{round(1000 * (1 - y), 1):g}" for x, y in points)
    spelled = " ".join(position for position, _ in itertools.groupby(positions))
    return f'<polyline class="{classes}" points="{spelled}">{f"<title>{text(name)}</title>" if name else ""}</polyline>'


def _dot(point: Point, colour: str, meaning: str) -> str:
    x, y = point
    return f'<circle class="{colour}" cx="{x:.2%}" cy="{1 - y:.2%}" r="3"><title>{text(meaning)}</title></circle>'


def _plot(
    title: str, x_name: str, y_name: str, x_ticks: Ticks, y_ticks: Ticks, paths: list[str], dots: list[str]
) -> str:
    grid = []
    for x, name in x_ticks:
        # A date and its time of day go on two lines, so that three of them fit across a phone.
        words = (
            f'<text x="{x:.2%}" y="100%" dy="{19 + 14 * line}" text-anchor="middle">{word}</text>'
            for line, word in enumerate(name.split())
        )
        grid.append(f'<line x1="{x:.2%}" x2="{x:.2%}" y2="100%"/>{"".join(words)}')
    for y, name in y_ticks:
        grid.append(
            f'<line x2="100%" y1="{1 - y:.2%}" y2="{1 - y:.2%}"/>'
            f'<text y="{1 - y:.2%}" dx="-6" dy="4" text-anchor="end">{name}</text>'
        )
    return (
        f'<h3>{text(title)}</h3><div class="plot"><span class="y">{text(y_name)}</span>'
        f'<svg role="img" aria-label="{text(title)}">{"".join(grid)}'
        f'<svg viewBox="0 0 1000 1000" preserveAspectRatio="none">{"".join(paths)}</svg>{"".join(dots)}</svg>'
        f'<span class="x">{text(x_name)}</span></div>'
    )
