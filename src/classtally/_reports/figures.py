"""What plots and pages draw, as plain data. Classes appear under the names that readers see."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from classtally._metrics import curves, intervals
from classtally._metrics.choice import Options, averaged, choose, named_labels
from classtally._metrics.evaluate import evaluate, per_class
from classtally._metrics.names import Request, one_metric, options_used
from classtally._metrics.pairs import require_pairs
from classtally._metrics.registry import METRICS, parse
from classtally._metrics.slicing import Slicing, as_time, time_column
from classtally._metrics.tables import ResultTables
from classtally._reports.focus import Focus, Measure, in_slices
from classtally._reports.scores import number
from classtally._reports.selection import class_metrics
from classtally._reports.summary import LEVEL
from classtally._reports.warnings import label_warnings, option_warnings
from classtally._reports.wording import key_part, plural
from classtally._state.sparse import Array
from classtally._state.tables import FN, FP
from classtally._support.errors import InputError, quote, quote_some, warn
from classtally._support.labels import Label
from classtally._support.terms import or_flag

Figure = dict[str, Any]

# As many as stay readable, unless the user names the classes.
MAX_MATRIX_CLASSES = 20
MAX_PLOT_ROWS = 25
MAX_CURVES = 10
_MAX_TIMELINES = 3
_CURVE_PIXELS = 400
# Of the figure, and of its two axes.
_CURVE_TITLES = {
    "roc": ("ROC", "False positive rate", "True positive rate"),
    "pr": ("Precision and recall", "Recall", "Precision"),
    "reliability": ("Reliability", "Mean probability", "Observed frequency"),
}
_ARGUMENTS = {
    "confusion": ("labels", "normalize"),
    "classes": ("labels",),
    "slices": ("labels", "metric"),
    "time": ("labels", "metric"),
    "roc": ("labels",),
    "pr": ("labels",),
    "reliability": ("labels",),
}


def plot_data(tables: ResultTables, kind: Any, labels: Any, metric: Any, normalize: Any) -> Figure:
    """The figure for `Result.plot`. Every refusal happens here, before anything is drawn."""
    _check_arguments(kind, metric, normalize)
    if not tables.n:
        raise InputError("There are no rows to plot. Update the accumulator first.")
    chosen = None if labels is None else named_labels(tables, labels, "labels")
    if chosen == []:
        raise InputError("labels is empty. Name at least one class, or leave it out.")
    if kind in ("slices", "time"):
        name, options = _metric_options(tables, "macro_f1" if metric is None else metric, chosen)
        return _slice_figure(tables, name, options) if kind == "slices" else _time_figure(tables, name, options)
    places = None if chosen is None else _places(tables, chosen)
    if kind == "confusion":
        return _confusion(tables, places, normalize)
    if kind == "classes":
        return _classes(tables, places)
    figure = _reliability(tables, places) if kind == "reliability" else _curves(tables, kind, places, Options())
    if not any(line["x"] for line in figure["lines"]):
        raise InputError(f"A {kind!r} curve needs rows of its class and rows of others. Count more rows first.")
    return figure


def _check_arguments(kind: Any, metric: Any, normalize: Any) -> None:
    if not isinstance(kind, str) or kind not in _ARGUMENTS:
        raise InputError(f"kind is {quote(kind)}. Pass one of {', '.join(map(repr, _ARGUMENTS))}.")
    for argument, value in (("metric", metric), ("normalize", normalize)):
        if value is not None and argument not in _ARGUMENTS[kind]:
            kinds = " or ".join(repr(other) for other, taken in _ARGUMENTS.items() if argument in taken)
            raise InputError(f"A {kind!r} plot takes no {argument}. Leave it out, or plot {kinds}.")


def page_data(tables: ResultTables, focus: Focus) -> dict[str, Any]:
    """What the HTML page draws beyond the summary. A figure that the state can't give is left out."""
    if not tables.n or tables.is_separate:
        return {}
    page: dict[str, Any] = {}
    if tables.settings.confusion:
        page["confusion"] = _confusion(tables, None, "true")
    time = _time_column(tables)
    if time is not None:
        page["time"] = timelines(tables, focus)
        others = [name for name in tables.snapshot.group_names if name != time]
        page["slices_in_time"] = [_slices_in_time(tables, name, time, focus.first) for name in others]
    if tables.settings.bins is not None:
        places = None if focus.positive is None else [tables.places[focus.positive]]
        drawn = [_curves(tables, kind, places, focus.options) for kind in ("roc", "pr")]
        drawn.append(_reliability(tables, places))
        for figure in drawn:
            figure["lines"] = [line for line in figure["lines"] if line["x"] and line["score"] is not None]
        page["curves"] = [figure for figure in drawn if figure["lines"]]
    return page


def timelines(tables: ResultTables, focus: Focus) -> list[Figure]:
    """Of the leading metrics, each under its name in reports. Without a column of times, there are none."""
    if not tables.n or _time_column(tables) is None:
        return []
    measures = in_slices(focus.chosen)[:_MAX_TIMELINES] or [focus.first, *focus.measures(["accuracy"])]
    return [_time_figure(tables, each.name, each.options) | {"metric": each.key} for each in measures]


def _metric_options(tables: ResultTables, name: Any, labels: list[Label] | None) -> tuple[str, Options]:
    """A metric without an average or a class, such as "recall", is that of the one class in `labels`."""
    if not isinstance(name, str):
        raise InputError(f"metric is {quote(name)}. Pass one name, such as 'macro_f1'.")
    request, options = one_metric(tables, name, Options(labels), "plot")
    parsed = parse(request.name)
    if parsed.takes_average and parsed.average is None and request.label is None:
        if labels is None or len(labels) != 1:
            raise InputError(f"{name} needs either an average, as in 'macro_{name}', or labels= with one class.")
        options = Options(label=labels[0])
    used = options_used(request, tables.settings.task.name, options.label is not None)
    for warning in (*option_warnings(tables, used, options), *label_warnings(tables, options.label)):
        warn(warning)
    return request.name, options


def _places(tables: ResultTables, labels: list[Label]) -> list[int]:
    for label in labels:
        if label not in tables.places:
            raise InputError(f"labels names {quote(label)}. Pass some of the labels {quote_some(tables.labels)}.")
    places = choose(tables, Options(labels)).places
    assert places is not None
    return places.tolist()


def _name(tables: ResultTables, label: Label) -> str:
    own_name = tables.snapshot.origin.own_names().get(label) if isinstance(label, int) else None
    return own_name or (tables.settings.names or {}).get(label) or key_part(label)


def _names(tables: ResultTables, places: list[int]) -> list[str]:
    return [_name(tables, tables.labels[index]) for index in places]


def _estimate(tables: ResultTables, name: str, options: Options) -> dict[str, float | None]:
    """A metric's value, with its interval if the state can give one."""
    value = evaluate(tables, name, options)
    if not intervals.has_interval(tables, name, options):
        return {"value": number(value), "low": None, "high": None}
    found = intervals.interval(tables, name, LEVEL, options)
    if math.isnan(found.estimate):
        return {"value": None, "low": None, "high": None}
    return {"value": number(found.estimate), "low": number(found.low), "high": number(found.high)}


def _confusion(tables: ResultTables, places: list[int] | None, normalize: Any) -> Figure:
    """Predictions of classes that aren't shown share a last column, so a row still adds up to its support."""
    if normalize is not None and (not isinstance(normalize, str) or normalize not in ("true", "predicted", "all")):
        raise InputError(
            f"normalize is {quote(normalize)}. Pass 'true' for shares of each row, 'predicted' for shares of "
            "each column, 'all', or None for counts."
        )
    require_pairs(tables)
    coords, amounts = tables.cells("pairs")
    true, pred = coords
    size = len(tables.classes)
    note = ""
    if places is None and size > MAX_MATRIX_CLASSES:
        places = _most_confused(true, pred, amounts, size)
        note = f"The {len(places)} most confused of {size:,} classes"
    places = list(range(size)) if places is None else places
    shown = len(places)
    position = np.full(len(tables.snapshot.labels), shown)
    position[places] = np.arange(shown)
    table = np.zeros((shown + 1, shown + 1), amounts.dtype)
    np.add.at(table, (position[true], position[pred]), amounts)
    width = shown + 1 if table[:shown, shown].any() else shown
    totals: dict[Any, Array] = {
        "true": table.sum(axis=1, keepdims=True)[:shown],
        "predicted": table.sum(axis=0)[:width],
    }
    counts = table[:shown, :width]
    names = _names(tables, places)
    total = totals.get(normalize, np.asarray(table.sum()))
    return {
        "rows": names,
        "columns": [*names, "(other)"][:width],
        "counts": counts.tolist(),
        "shares": (counts / np.where(total > 0, total, 1)).tolist(),
        "normalize": normalize,
        "weighted": tables.weighted,
        "note": note,
    }


def _most_confused(true: Array, pred: Array, amounts: Array, size: int) -> list[int]:
    """Both classes of each of the largest mistakes, side by side; then, if there is room, the largest classes."""
    chosen: dict[int, None] = {}
    for cell in np.lexsort((-amounts, true == pred)):
        wider = chosen | dict.fromkeys(int(index) for index in (true[cell], pred[cell]) if index < size)
        if len(wider) > MAX_MATRIX_CLASSES:
            break
        chosen = wider
    return list(chosen)


def _classes(tables: ResultTables, places: list[int] | None) -> Figure:
    note = ""
    if places is None:
        seen = averaged(tables, Options())
        if len(seen) > MAX_PLOT_ROWS:
            f1 = per_class(tables, METRICS["f1"], None, Options())
            mistakes = tables.classes[:, [FP, FN]].sum(axis=1)
            note = f"The {MAX_PLOT_ROWS} worst of {len(seen):,} classes, by F1"
            seen = seen[np.lexsort((-mistakes[seen], f1[seen]))[:MAX_PLOT_ROWS]]
        places = seen.tolist()
    series = {
        name: [_estimate(tables, name, Options(label=tables.labels[index])) for index in places]
        for name in class_metrics(tables)
    }
    return {"rows": _names(tables, places), "axis": "class", "series": series, "level": LEVEL, "note": note}


def _time_column(tables: ResultTables) -> str | None:
    return time_column(tables.snapshot.group_names, tables.snapshot.groups if tables.groups is None else ())


def _slices_in_time(tables: ResultTables, column: str, time: str, measure: Measure) -> Figure:
    """A metric as a line for each of the largest slices of a column."""
    own = Slicing(tables, [column])
    crossed = Slicing(tables, [column, time])
    largest = np.sort(np.argsort(-own.each(lambda stack: stack.n), kind="stable")[:MAX_CURVES])
    lines: dict[Any, list[Any]] = {own.keys[index][0]: [] for index in largest.tolist()}
    values = crossed.each(measure.judged_value).tolist()
    for (key, period), value in zip(crossed.keys, values, strict=True):
        if key in lines and period is not None and not math.isnan(value):
            lines[key].append((as_time(period), value))
    return {
        "metric": measure.key,
        "column": column,
        "axis": time,
        "lines": [{"name": key_part(key), "points": sorted(points)} for key, points in lines.items() if points],
        "note": f"The {len(lines)} largest of {len(own):,} slices" if len(own) > len(lines) else "",
    }


def _caveat(parts: Iterable[ResultTables], name: str, options: Options) -> str:
    """A slice can have too few rows for its interval even when the whole has plenty."""
    for part in parts:
        if intervals.has_interval(part, name, options) and len(intervals.thin_classes(part, name, options)):
            return f"Intervals may be too narrow where a class has under {intervals.FEW_ROWS} rows"
    return ""


def _metric_title(tables: ResultTables, name: str, options: Options) -> str:
    return name if options.label is None else f"{name} of {_name(tables, options.label)}"


def _slice_figure(tables: ResultTables, name: str, options: Options) -> Figure:
    columns = list(tables.snapshot.group_names)
    if len(columns) > 1:  # time is summed over, unless the slices differ in nothing else
        time = _time_column(tables)
        columns = [column for column in columns if column != time]
    slices = Slicing(tables, columns)
    if not slices:
        raise InputError("There are no slices to plot. Pass groups= when updating, and plot the whole result.")
    sign = 1 if parse(name).metric.higher_is_better else -1
    order = np.argsort(sign * slices.each(lambda stack: evaluate(stack, name, options)), kind="stable")
    worst = [
        (dict(zip(slices.names, slices.keys[index], strict=True)), slices.part(index))
        for index in order[:MAX_PLOT_ROWS].tolist()
    ]
    return {
        "rows": [", ".join(map(key_part, key.values())) for key, _ in worst],
        "sizes": [part.n for _, part in worst],
        "axis": ", ".join(worst[0][0]),
        "series": {_metric_title(tables, name, options): [_estimate(part, name, options) for _, part in worst]},
        "overall": number(evaluate(tables, name, options)),
        "level": LEVEL,
        "caveat": _caveat((part for _, part in worst), name, options),
        "note": f"The {len(worst)} worst of {len(slices):,} slices" if len(worst) < len(slices) else "",
    }


def _time_figure(tables: ResultTables, name: str, options: Options) -> Figure:
    """`runs` are stretches of periods. A line breaks between them, where there are no rows or no value."""
    column = _time_column(tables)
    if column is None:
        raise InputError(
            "There are no times to plot. Pass groups= with a column of ISO 8601 strings, such as "
            f"'2026-01-01T13:00:00Z'{or_flag('or --time')}, and plot the whole result."
        )
    periods = defaultdict(list)
    for index, key in enumerate(tables.snapshot.groups):
        time = as_time(key[tables.snapshot.group_names.index(column)]) if key else None
        if time is not None:
            periods[time].append(index)
    times = sorted(periods)
    steps = [0.0, *np.diff([time.timestamp() for time in times]).tolist()]
    longest_step = 1.5 * statistics.median_low(steps[1:] or steps)  # months differ in length
    runs: list[list[dict[str, Any]]] = [[]]
    untimed = tables.n
    measure = Measure(Request(name), name, options)
    for time, step in zip(times, steps, strict=True):
        part = ResultTables(tables.snapshot, periods[time])
        point = {"time": time, "n": part.n, **_estimate(part, name, options)}
        if math.isnan(measure.judged_value(part)):
            point["value"] = None
        untimed -= part.n
        if step > longest_step or point["value"] is None:
            runs.append([])
        if point["value"] is not None:
            runs[-1].append(point)
    return {
        "metric": _metric_title(tables, name, options),
        "axis": column,
        "runs": [run for run in runs if run],
        "overall": number(evaluate(tables, name, options)),
        "level": LEVEL,
        "caveat": _caveat((ResultTables(tables.snapshot, places) for places in periods.values()), name, options),
        "note": f"Not shown: {plural(untimed, 'row')} without a time" if untimed else "",
    }


def _curves(tables: ResultTables, kind: str, places: list[int] | None, options: Options) -> Figure:
    area, short = ("roc_auc", "AUC") if kind == "roc" else ("average_precision", "AP")
    areas = curves.averaged(tables, METRICS[area].formula, None, Options())
    note = ""
    if places is None:
        places = [index for index in averaged(tables, options).tolist() if not math.isnan(areas[index])]
        if tables.has_one_label and len(tables.labels) == 2:
            places = places[-1:]
        elif len(places) > MAX_CURVES:
            note = f"The {MAX_CURVES} worst of {len(places):,} classes, by {short}"
            places = sorted(places, key=areas.__getitem__)[:MAX_CURVES]
    lines = []
    for index, name in zip(places, _names(tables, places), strict=True):
        curve = curves.curve(tables, kind, tables.labels[index], 10)
        x = curve.x
        y = curve.y
        if kind == "pr":
            # Steps, as in average precision: a straight line between two points would overstate the area.
            reached = int((curve.tp + curve.fp > 0).sum())
            x = np.repeat(x, 2)[1 : 2 * reached + 1]
            y = np.repeat(y, 2)[: 2 * reached]
        lines.append({"name": name, "score": number(float(areas[index])), **_thinned(x, y)})
    return _curve_figure(kind, short, lines, note)


def _thinned(x: Array, y: Array) -> dict[str, list[float]]:
    """Of the points that follow each other within one pixel, the first and the last."""
    points = np.stack([x, y])[:, ~np.isnan(x + y)]
    moves = np.diff(np.floor(points * _CURVE_PIXELS), prepend=-1, append=-1).any(axis=0)
    kept = points[:, moves[:-1] | moves[1:]] if points.size else points
    return {"x": kept[0].tolist(), "y": kept[1].tolist()}


def _reliability(tables: ResultTables, places: list[int] | None) -> Figure:
    subjects: list[tuple[Label | None, str]]
    if places is not None:
        subjects = [(tables.labels[index], _name(tables, tables.labels[index])) for index in places]
    elif not tables.has_one_label:
        subjects = [(None, "all labels")]
    elif curves.score_columns(tables) > 2:
        subjects = [(None, "predicted class")]
    else:
        subjects = [(tables.labels[-1], _name(tables, tables.labels[-1]))]
    lines = []
    for label, name in subjects:
        curve = curves.curve(tables, "reliability", label, 10)
        error = curves.calibration_error(tables, label, 10)
        lines.append({"name": name, "score": number(error), "x": curve.x.tolist(), "y": curve.y.tolist()})
    return _curve_figure("reliability", "error", lines, "")


def _curve_figure(kind: str, score: str, lines: list[Figure], note: str) -> Figure:
    title, x, y = _CURVE_TITLES[kind]
    return {"kind": kind, "title": title, "x": x, "y": y, "score": score, "lines": lines, "note": note}
