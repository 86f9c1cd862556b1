"""Figures on matplotlib.

Several figures of one kind may share a pair of axes, as those of several models do. Each painter adds its own marks,
and then makes the legend and the titles anew for all that the axes hold.
"""

import datetime
import functools
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from classtally._reports.wording import plural, ratio
from classtally._support.errors import InputError, quote
from classtally._support.extras import require
from classtally._support.text import visible

Figure = dict[str, Any]

_MAX_NAME = 28
_MAX_MARKED_POINTS = 60
_MAX_ANNOTATED_COLUMNS = 30
_MARKERS = "osD^v"
_DASHES = ("-", "--", ":", "-.")
_MAX_LEGEND_COLUMNS = 3
_GUIDE = {"color": "0.55", "linewidth": 1, "linestyle": "--", "zorder": 1}
# matplotlib's own font has no Chinese, Japanese or Korean, and it tries no other unless told.
_FALLBACK_FONTS = ("Noto Sans CJK JP", "Noto Sans CJK SC", "Arial Unicode MS", "Microsoft YaHei", "Malgun Gothic")


class _Series(NamedTuple):
    """What one line on the axes shows."""

    line: Any
    figure: Figure
    name: str  # of its class or metric
    extras: dict[str, Any]  # whatever its painter needs again


def draw(kind: str, figure: Figure, ax: Any) -> Any:
    painter, size = _PAINTERS[kind]
    figure = figure | {"kind": kind}
    if ax is None:
        _, ax = require("matplotlib.pyplot", "plot").subplots(figsize=size([figure]), layout="constrained")
    elif not isinstance(ax, require("matplotlib.axes", "plot").Axes):
        raise InputError(f"ax is {quote(ax)}. Pass one matplotlib Axes, or leave it out.")
    if figure["name"] is not None:
        _require_room(ax, kind)
    earlier = _figures(_drawn(ax, kind))
    if earlier and _has_size(ax, size(earlier)):  # so the size is ours, and not the user's choice
        ax.figure.set_size_inches(size([*earlier, figure]))
    painter(ax, figure)
    return ax


def _require_room(ax: Any, kind: str) -> None:
    remedy = "Pass other axes, such as those of plt.subplots(1, 2)."
    if kind == "confusion" and ax.images:
        raise InputError(f"A confusion matrix would hide the picture that ax holds. {remedy}")
    for other in _PAINTERS:
        if other != kind and _drawn(ax, other):
            raise InputError(f"ax holds a {other!r} plot, which a {kind!r} plot can't join. {remedy}")


def _has_size(ax: Any, inches: tuple[float, float]) -> bool:
    page = ax.figure
    return page is page.figure and page.axes == [ax] and np.allclose(page.get_size_inches(), inches)


def _remember(line: Any, figure: Figure, name: str, **extras: Any) -> None:
    """On the line, so that clearing the axes forgets it; and as plain data, so that a pickle names no class of ours."""
    line.classtally = (figure, name, extras)


def _drawn(ax: Any, kind: str) -> list[_Series]:
    every = [_Series(line, *line.classtally) for line in ax.lines if hasattr(line, "classtally")]
    return [series for series in every if series.figure["kind"] == kind]


def _figures(drawn: Sequence[_Series]) -> list[Figure]:
    return list({id(series.figure): series.figure for series in drawn}.values())


def _caption(series: _Series, drawn: Sequence[_Series], spelled: Callable[[str], str] = visible) -> str:
    """The model's name, and that of the class or metric wherever it tells lines apart."""
    model = series.figure["name"]
    if model is None:
        return spelled(series.name)
    are_alike = all(other.name == series.name for other in drawn)
    return visible(model) if are_alike else f"{visible(model)}: {spelled(series.name)}"


def _notes(figures: Sequence[Figure], field: str) -> list[str]:
    """Once if it holds for all, and otherwise under each model's name."""
    notes = [figure.get(field) or "" for figure in figures]
    if len(set(notes)) > 1:
        notes = [
            f"{visible(figure['name'])}: {note}" if figure["name"] and note else note
            for figure, note in zip(figures, notes, strict=True)
        ]
    return list(filter(None, dict.fromkeys(notes)))


def _title(ax: Any, lines: Sequence[str]) -> None:
    if lines:
        ax.set_title("\n".join(lines), fontsize="medium", **_literal())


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
    """Ours, and then whatever the user has labelled."""
    for handle, name in entries:
        handle.set_label(name.replace("$", r"\$"))  # for the user who makes a legend anew
    handles = [handle for handle, _ in entries]
    theirs = [handle for handle in ax.get_legend_handles_labels()[0] if handle not in handles]
    # Our names go in afterwards, since a legend drops those that start with an underscore.
    labels = ["-"] * len(entries) + [handle.get_label() for handle in theirs]
    legend = ax.legend(handles + theirs, labels, fontsize="small", **placing)
    for text, (_, name) in zip(legend.get_texts(), entries, strict=False):
        text.set(text=name, **_literal())


def _legend_above(ax: Any, entries: Sequence[tuple[Any, str]], figures: Sequence[Figure]) -> None:
    """Outside the axes, where it can't cover a point. That is the note's place too, so it heads the legend."""
    longest = max((len(name) for _, name in entries), default=1)
    # A legend fills its columns first, so with one for each model, a model's entries stand together.
    columns = min(len(figures) if len(figures) > 1 else len(entries), _MAX_LEGEND_COLUMNS, 80 // (longest + 6))
    placing = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "ncols": max(1, columns), "borderaxespad": 0.1}
    title = "\n".join([*_notes(figures, "note"), *_notes(figures, "caveat")])
    _legend(ax, entries, title=title, title_fontsize="small", frameon=False, **placing)
    ax.get_legend().get_title().set(multialignment="center", **_literal())


def _overall_entries(drawn: Sequence[_Series]) -> list[tuple[Any, str]]:
    """For series with a dashed line at their value over all rows. A lone unnamed one needs no entry itself."""
    entries = []
    for series in drawn:
        guide = series.extras["guide"]
        overall = f"all rows: {ratio(series.figure['overall'])}"
        if len(drawn) > 1 or series.figure["name"] is not None:
            entries.append((series.line, f"{_caption(series, drawn)} ({overall})"))
            if guide is not None:
                guide.set(color=series.line.get_color(), label="_guide")
        elif guide is not None:
            entries.append((guide, overall))
    return entries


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
    _title(ax, [visible(line) for line in (figure["name"], figure["note"]) if line])
    if len(columns) > _MAX_ANNOTATED_COLUMNS:
        return
    texts = {cell: _cell_text(value, bool(normalize)) for cell, value in np.ndenumerate(values) if value}
    cell_points = 0.8 * 72 * ax.bbox.width / ax.figure.dpi / len(columns)
    size = min(10, 1.5 * cell_points / max(map(len, ["00", *texts.values()])))
    for (row, column), text in texts.items():
        colour = "white" if norm(values[row, column]) > 0.6 else "black"
        ax.text(column, row, text, ha="center", va="center", color=colour, fontsize=size, in_layout=False)


def _confusion_size(figures: Sequence[Figure]) -> tuple[float, float]:
    (figure,) = figures
    side = min(14, max(3.2, 0.4 * len(figure["columns"])))
    names = _longest(figure["columns"])
    return side + names + 1.6, side + 0.7 * names + 0.9


def _field(points: Sequence[Figure], name: str) -> Any:
    return np.array([point[name] for point in points], np.float64)  # None becomes NaN


def _dots(ax: Any, figure: Figure) -> None:
    """A row for each class or slice, holding a dot and its interval for each series."""
    earlier = _drawn(ax, figure["kind"])
    colour = None
    for number, (name, points) in enumerate(figure["series"].items()):
        heights = np.zeros(len(points))  # until all that share the rows are known
        marker = _MARKERS[number % len(_MARKERS)]
        (dots,) = ax.plot(_field(points, "value"), heights, marker, markersize=4.5, color=colour)
        if figure["name"] is not None:  # the colour is the model's, and the marker the metric's
            colour = dots.get_color()
        bars = None
        if any(point["low"] is not None for point in points):
            ends = _field(points, "low"), _field(points, "high")
            bars = ax.hlines(heights, *ends, color=dots.get_color(), linewidth=1.2)
        guide = None if figure.get("overall") is None else ax.axvline(figure["overall"], **_GUIDE)
        _remember(dots, figure, name, bars=bars, guide=guide)
    drawn = _drawn(ax, figure["kind"])
    figures = _figures(drawn)
    rows = _rows(figures)
    _spread_over_rows(drawn, list(rows))
    for row in range(len(_rows(_figures(earlier))), len(rows)):
        if row % 2:
            ax.axhspan(row - 0.5, row + 0.5, color="0.5", alpha=0.08, linewidth=0, zorder=0)
    ax.set_yticks(range(len(rows)), list(rows.values()), **_literal())
    ax.set_ylim(len(rows) - 0.5, -0.5)
    ax.set_ylabel(_axis_title(figures), **_literal())
    ax.set_xlabel(_value_title(drawn, any(series.extras["bars"] for series in drawn)), **_literal())
    _grid(ax, "x")
    if "overall" in figure:
        _legend_above(ax, _overall_entries(drawn), figures)
    else:
        _legend_above(ax, [(series.line, _caption(series, drawn)) for series in drawn], figures)


def _row_keys(figure: Figure) -> list[tuple[str, int]]:
    """Each row's name, and how often that came before: two classes may have one display name."""
    times = Counter[str]()
    keys = []
    for name in figure["rows"]:
        keys.append((name, times[name]))
        times[name] += 1
    return keys


def _rows(figures: Sequence[Figure]) -> dict[tuple[str, int], str]:
    """The rows of any figure, and their captions. Those give the size of a slice if all figures agree on it."""
    sizes: dict[tuple[str, int], set[int]] = {}
    for figure in figures:
        for place, key in enumerate(_row_keys(figure)):
            sizes.setdefault(key, set())
            if "sizes" in figure:
                sizes[key].add(figure["sizes"][place])
    return {
        key: _short(key[0]) + (f" ({plural(min(own), 'row')})" if len(own) == 1 else "") for key, own in sizes.items()
    }


def _spread_over_rows(drawn: Sequence[_Series], rows: Sequence[tuple[str, int]]) -> None:
    """Within a row each series has a height of its own, and those of one metric are neighbours."""
    places = {key: place for place, key in enumerate(rows)}
    names = [series.name for series in drawn]
    gap = 0.75 / max(3, len(drawn))
    for number, series in enumerate(sorted(drawn, key=lambda series: names.index(series.name))):
        heights = np.array([places[key] for key in _row_keys(series.figure)]) + gap * (number - (len(drawn) - 1) / 2)
        series.line.set_ydata(heights)
        if series.extras["bars"] is not None:
            points = series.figure["series"][series.name]
            ends = zip(_field(points, "low"), _field(points, "high"), heights, strict=True)
            series.extras["bars"].set_segments([[(low, height), (high, height)] for low, high, height in ends])


def _axis_title(figures: Iterable[Figure]) -> str:
    return "; ".join(dict.fromkeys(_short(figure["axis"]) for figure in figures))


def _value_title(drawn: Sequence[_Series], has_intervals: bool) -> str:
    names = {series.name for series in drawn}
    name = visible(names.pop()) if len(names) == 1 else "score"
    return f"{name}, with {drawn[0].figure['level']:.0%} intervals" if has_intervals else name


def _dots_size(figures: Sequence[Figure]) -> tuple[float, float]:
    rows = [name for name, _ in _rows(figures)]
    width = 5.6 + _longest(rows)
    if "sizes" in figures[0]:
        width += 1
    series = sum(len(figure["series"]) for figure in figures)
    return width, 1.4 + max(3, len(rows)) * (0.2 + 0.06 * series)


def _time(ax: Any, figure: Figure) -> None:
    runs = figure["runs"]
    lines: list[Any] = []
    has_intervals = False
    few = sum(map(len, runs)) <= _MAX_MARKED_POINTS
    for run in runs or [[]]:  # a model without any value still has its entry
        times = [point["time"] for point in run]
        marker = "o" if few or len(run) == 1 else ""
        colour = lines[0].get_color() if lines else None
        lines += ax.plot(times, _field(run, "value"), marker=marker, markersize=4, color=colour)
        if any(point["low"] is not None for point in run):
            bounds = (_field(run, "low"), _field(run, "high"))
            has_intervals = True
            if len(run) == 1:
                ax.vlines(times, *bounds, color=lines[0].get_color(), alpha=0.4)
            else:
                ax.fill_between(times, *bounds, color=lines[0].get_color(), alpha=0.2, linewidth=0)
    guide = None if figure["overall"] is None else ax.axhline(figure["overall"], **_GUIDE)
    _remember(lines[0], figure, figure["metric"], has_intervals=has_intervals, guide=guide)
    drawn = _drawn(ax, "time")
    figures = _figures(drawn)
    _time_axis(ax, figures)
    ax.set_ylabel(_value_title(drawn, any(series.extras["has_intervals"] for series in drawn)), **_literal())
    _grid(ax, "both")
    if entries := _overall_entries(drawn):
        _legend_above(ax, entries, figures)


def _time_axis(ax: Any, figures: Sequence[Figure]) -> None:
    times = {point["time"] for figure in figures for run in figure["runs"] for point in run}
    if len(times) == 1:  # matplotlib would pad a lone time with years
        day = datetime.timedelta(days=1)
        (time,) = times
        ax.set_xlim(time - day, time + day)
    elif len(figures) > 1:  # an earlier one may have been such a time
        ax.autoscale(axis="x")
    dates = require("matplotlib.dates", "plot")
    locator = dates.AutoDateLocator(tz=datetime.UTC, minticks=3, maxticks=8)
    ax.xaxis.set(major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator, tz=datetime.UTC))
    ax.set_xlabel(f"{_axis_title(figures)} (UTC)", **_literal())


def _curves(ax: Any, figure: Figure) -> None:
    kind = figure["kind"]
    earlier = _drawn(ax, kind)
    for line in figure["lines"]:
        style: dict[str, Any] = {"marker": "o" if kind == "reliability" else "", "markersize": 4}
        if figure["name"] is not None and len(figure["lines"]) > 1:  # the colour is the class's, the dashes the model's
            style["color"] = next((each.line.get_color() for each in earlier if each.name == line["name"]), None)
            style["linestyle"] = _DASHES[len(_figures(earlier)) % len(_DASHES)]
        (curve,) = ax.plot(line["x"], line["y"], **style)
        _remember(curve, figure, line["name"], score=f"{figure['score']} {ratio(line['score'])}")
    if kind != "pr" and not earlier:
        ax.plot([0, 1], [0, 1], **_GUIDE)
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), xlabel=figure["x"], ylabel=figure["y"])
    drawn = _drawn(ax, kind)
    _title(ax, _notes(_figures(drawn), "note"))
    _grid(ax, "both")
    _legend(
        ax, [(each.line, f"{_caption(each, drawn, _short)} ({each.extras['score']})") for each in drawn], loc="best"
    )


_PAINTERS: dict[str, tuple[Any, Any]] = {
    "confusion": (_confusion, _confusion_size),
    "classes": (_dots, _dots_size),
    "slices": (_dots, _dots_size),
    "time": (_time, lambda _: (7.5, 4)),
    **dict.fromkeys(("roc", "pr", "reliability"), (_curves, lambda _: (5.6, 5.4))),
}
