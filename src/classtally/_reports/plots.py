"""Figures on matplotlib."""

import datetime
import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from classtally._reports.wording import plural, ratio
from classtally._support.errors import InputError, quote
from classtally._support.extras import require
from classtally._support.text import visible

Figure = dict[str, Any]

_MAX_NAME = 28
_MAX_MARKED_POINTS = 60
_MAX_ANNOTATED_COLUMNS = 30
_GUIDE = {"color": "0.55", "linewidth": 1, "linestyle": "--", "zorder": 1}
# matplotlib's own font has no Chinese, Japanese or Korean, and it tries no other unless told.
_FALLBACK_FONTS = ("Noto Sans CJK JP", "Noto Sans CJK SC", "Arial Unicode MS", "Microsoft YaHei", "Malgun Gothic")


def draw(kind: str, figure: Figure, ax: Any) -> Any:
    painter, size = _PAINTERS[kind]
    if ax is None:
        _, ax = require("matplotlib.pyplot", "plot").subplots(figsize=size(figure), layout="constrained")
    elif not isinstance(ax, require("matplotlib.axes", "plot").Axes):
        raise InputError(f"ax is {quote(ax)}. Pass one matplotlib Axes, or leave it out.")
    painter(ax, figure)
    return ax


def _note(ax: Any, figure: Figure) -> None:
    if figure["note"]:
        ax.set_title(figure["note"], fontsize="medium")


def _short(name: str) -> str:
    """Long labels tend to differ at either end, so the middle goes."""
    name = visible(name)
    half = _MAX_NAME // 2
    return name if len(name) <= _MAX_NAME else f"{name[:half]}…{name[1 - half :]}"


def _longest(names: Sequence[str]) -> float:
    """About how many inches the longest name takes."""
    return 0.085 * max((sum(1 if char < "\u2e80" else 2 for char in _short(name)) for name in names), default=0)


@functools.cache
def _installed_fallbacks() -> list[str]:
    installed = {font.name for font in require("matplotlib.font_manager", "plot").fontManager.ttflist}
    return [name for name in _FALLBACK_FONTS if name in installed]


def _literal() -> dict[str, Any]:
    """Text properties for the user's words, under which `$x^2$` is not a formula."""
    families = [*require("matplotlib", "plot").rcParams["font.family"], *_installed_fallbacks()]
    return {"parse_math": False, "usetex": False, "fontfamily": families}


def _legend(ax: Any, entries: Sequence[tuple[Any, str]], **placing: Any) -> None:
    # The names go in afterwards, since a legend drops those that start with an underscore.
    legend = ax.legend([handle for handle, _ in entries], ["-"] * len(entries), fontsize="small", **placing)
    for text, (_, name) in zip(legend.get_texts(), entries, strict=True):
        text.set(text=name, **_literal())


def _legend_above(ax: Any, entries: Sequence[tuple[Any, str]], figure: Figure) -> None:
    """Outside the axes, where it can't cover a point. That is the note's place too, so it heads the legend."""
    placing = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "ncols": len(entries), "borderaxespad": 0.1}
    title = "\n".join(filter(None, [figure["note"], figure.get("caveat")]))
    _legend(ax, entries, title=title, title_fontsize="small", frameon=False, **placing)
    ax.get_legend().get_title().set_multialignment("center")


def _grid(ax: Any, axis: str) -> None:
    ax.grid(axis=axis, color="0.5", alpha=0.2)
    ax.set_axisbelow(True)


def _cell_text(value: float, is_share: bool) -> str:
    """At most five characters, for all but extreme weights."""
    if is_share:
        return f"{value:.2f}" if value >= 0.005 else "<.01"
    for scale, suffix in ((1e15, "P"), (1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")):
        if value >= max(0.9995 * scale, 1e4):
            return f"{value / scale:.3g}{suffix}"
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def _confusion(ax: Any, figure: Figure) -> None:
    rows = figure["rows"]
    columns = figure["columns"]
    normalize = figure["normalize"]
    values = np.array(figure["shares" if normalize else "counts"], np.float64)
    top = 1.0 if normalize in ("true", "predicted") else values.max() or 1.0
    # Mistakes are few beside the diagonal, and a linear scale would leave them white.
    norm = require("matplotlib.colors", "plot").PowerNorm(0.5, 0, top)
    # The figure's size makes the cells about square. A fixed aspect would make the layout clip the axis titles.
    image = ax.imshow(values, cmap="Blues", norm=norm, aspect="auto")
    meaning = {"true": "Share of the true class", "predicted": "Share of the predicted class", "all": "Share of all"}
    label = meaning.get(normalize, "Weight" if figure["weighted"] else "Rows")
    ax.figure.colorbar(image, ax=ax, label=label, fraction=0.05, pad=0.03, aspect=30)
    slanted = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if _longest(columns) > 0.3 else {}
    ax.set_xticks(range(len(columns)), [_short(name) for name in columns], **slanted, **_literal())
    ax.set_yticks(range(len(rows)), [_short(name) for name in rows], **_literal())
    ax.set(xlabel="Predicted label", ylabel="True label")
    ax.grid(False)
    _note(ax, figure)
    if len(columns) > _MAX_ANNOTATED_COLUMNS:
        return
    texts = {cell: _cell_text(value, bool(normalize)) for cell, value in np.ndenumerate(values) if value}
    cell_points = 0.8 * 72 * ax.bbox.width / ax.figure.dpi / len(columns)
    size = min(10, 1.5 * cell_points / max(map(len, ["00", *texts.values()])))
    for (row, column), text in texts.items():
        colour = "white" if norm(values[row, column]) > 0.6 else "black"
        ax.text(column, row, text, ha="center", va="center", color=colour, fontsize=size, in_layout=False)


def _confusion_size(figure: Figure) -> tuple[float, float]:
    side = min(14, max(3.2, 0.4 * len(figure["columns"])))
    names = _longest(figure["columns"])
    return side + names + 1.6, side + 0.7 * names + 0.9


def _field(points: Sequence[Figure], name: str) -> Any:
    return np.array([point[name] for point in points], np.float64)  # None becomes NaN


def _dots(ax: Any, figure: Figure) -> None:
    """A row for each class or slice, holding a dot and its interval for each series."""
    names = [_short(name) for name in figure["rows"]]
    series = figure["series"]
    if "sizes" in figure:
        names = [f"{name} ({plural(size, 'row')})" for name, size in zip(names, figure["sizes"], strict=True)]
    entries = []
    has_intervals = False
    markers = itertools.cycle("osD^v")
    gap = 0.75 / max(3, len(series))
    for number, (name, points) in enumerate(series.items()):
        heights = np.arange(len(points)) + gap * (number - (len(series) - 1) / 2)
        (dots,) = ax.plot(_field(points, "value"), heights, next(markers), markersize=4.5)
        entries.append((dots, visible(name)))
        if any(point["low"] is not None for point in points):
            ax.hlines(heights, _field(points, "low"), _field(points, "high"), color=dots.get_color(), linewidth=1.2)
            has_intervals = True
    for row in range(1, len(names), 2):
        ax.axhspan(row - 0.5, row + 0.5, color="0.5", alpha=0.08, linewidth=0, zorder=0)
    if figure.get("overall") is not None:
        entries = [(ax.axvline(figure["overall"], **_GUIDE), f"all rows: {ratio(figure['overall'])}")]
    ax.set_yticks(range(len(names)), names, **_literal())
    ax.set_ylim(len(names) - 0.5, -0.5)
    ax.set_ylabel(_short(figure["axis"]), **_literal())
    ax.set_xlabel(
        _value_title(next(iter(series)) if len(series) == 1 else "score", figure, has_intervals), **_literal()
    )
    _grid(ax, "x")
    _legend_above(ax, entries, figure)


def _value_title(name: str, figure: Figure, has_intervals: bool) -> str:
    return visible(name) + (f", with {figure['level']:.0%} intervals" if has_intervals else "")


def _dots_size(figure: Figure) -> tuple[float, float]:
    width = 5.6 + _longest(figure["rows"])
    if "sizes" in figure:
        width += 1
    return width, 1.4 + max(3, len(figure["rows"])) * (0.2 + 0.06 * len(figure["series"]))


def _time(ax: Any, figure: Figure) -> None:
    runs = figure["runs"]
    colour = None
    has_intervals = False
    few = sum(map(len, runs)) <= _MAX_MARKED_POINTS
    for run in runs:
        times = [point["time"] for point in run]
        marker = "o" if few or len(run) == 1 else ""
        (line,) = ax.plot(times, _field(run, "value"), marker=marker, markersize=4, color=colour)
        colour = line.get_color()
        if any(point["low"] is not None for point in run):
            bounds = (_field(run, "low"), _field(run, "high"))
            has_intervals = True
            if len(run) == 1:
                ax.vlines(times, *bounds, color=colour, alpha=0.4)
            else:
                ax.fill_between(times, *bounds, color=colour, alpha=0.2, linewidth=0)
    if sum(map(len, runs)) == 1:  # matplotlib would pad a lone time with years
        day = datetime.timedelta(days=1)
        time = runs[0][0]["time"]
        ax.set_xlim(time - day, time + day)
    dates = require("matplotlib.dates", "plot")
    locator = dates.AutoDateLocator(tz=datetime.UTC, minticks=3, maxticks=8)
    ax.xaxis.set(major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator, tz=datetime.UTC))
    ax.set_xlabel(f"{_short(figure['axis'])} (UTC)", **_literal())
    ax.set_ylabel(_value_title(figure["metric"], figure, has_intervals), **_literal())
    _grid(ax, "both")
    overall = figure["overall"]
    if overall is not None:
        _legend_above(ax, [(ax.axhline(overall, **_GUIDE), f"all rows: {ratio(overall)}")], figure)


def _curves(ax: Any, figure: Figure) -> None:
    kind = figure["kind"]
    entries = []
    for line in figure["lines"]:
        (drawn,) = ax.plot(line["x"], line["y"], marker="o" if kind == "reliability" else "", markersize=4)
        entries.append((drawn, f"{_short(line['name'])} ({figure['score']} {ratio(line['score'])})"))
    if kind != "pr":
        ax.plot([0, 1], [0, 1], **_GUIDE)
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), xlabel=figure["x"], ylabel=figure["y"])
    _note(ax, figure)
    _grid(ax, "both")
    _legend(ax, entries, loc="best")


_PAINTERS: dict[str, tuple[Any, Any]] = {
    "confusion": (_confusion, _confusion_size),
    "classes": (_dots, _dots_size),
    "slices": (_dots, _dots_size),
    "time": (_time, lambda _: (7.5, 4)),
    **dict.fromkeys(("roc", "pr", "reliability"), (_curves, lambda _: (5.6, 5.4))),
}
