"""A result as plain data: what `to_dict` returns, and what every report is made from."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, cast

from classtally._metrics.choice import count_averaged, named_labels
from classtally._metrics.formulas import support
from classtally._metrics.pairs import top_confusions
from classtally._metrics.slicing import Slicing
from classtally._metrics.tables import ResultTables
from classtally._reports.coverage import coverage_of
from classtally._reports.entities import span_errors_of
from classtally._reports.focus import Asked, Focus, Measure, has_label
from classtally._reports.means import untested_warnings
from classtally._reports.scores import class_rows, extremes_of, intervals_of, lacking, metric_values, with_intervals
from classtally._reports.selection import interval_metrics
from classtally._reports.slices import slice_entries, slicings
from classtally._reports.warnings import data_warnings, few_rows_warnings
from classtally._state.axis import as_list
from classtally._state.origin import answered_by
from classtally._state.sparse import Array
from classtally._state.tables import IGNORED, IGNORED_TOKENS, SKIPPED, WEIGHTLESS
from classtally._support.errors import quote

if TYPE_CHECKING:
    from classtally._reports.summary_types import (
        Bounds,
        ByColumn,
        Covered,
        Positive,
        ResultSlice,
        ResultSummary,
        Slices,
        Source,
        TaskName,
    )

LEVEL = 0.95  # of the intervals in reports
NOTHING_ASKED = Asked()
_MAX_CONFUSIONS = 10
_MAX_ANSWERS = 10
_LEFT_OUT = ("filtered", "unlabelled", "unanswered")


def summarize(
    tables: ResultTables,
    exclude: Any = None,
    level: float | None = None,
    *,
    slices: bool = True,
    most: int | None = None,
    brief: bool = False,
    asked: Asked = NOTHING_ASKED,
) -> ResultSummary:
    """With `level`, intervals are included. With `most`, no table of slices has more than that.

    A `brief` one has no metrics, classes, confusions or warnings, which for a million classes take seconds.
    """
    excluded = [] if exclude is None else named_labels(tables, exclude, "exclude")
    focus = Focus([tables], excluded, asked)
    options = focus.options
    intervals: dict[str, Bounds] = {}
    if level is not None and not tables.is_separate:
        usual = focus.measures(interval_metrics(tables))
        intervals = intervals_of(tables, level, with_intervals(tables, usual, focus.chosen))
    sliced, shown = _slices(slicings(tables) if slices else [], focus, level, most)
    warnings = [] if brief else list(map(str, data_warnings(tables, excluded)))
    if slices:  # without them it is one side of several, and another may have the class
        warnings += absent_class_warnings([tables], focus.chosen)
    if level:
        warnings += map(str, few_rows_warnings(tables, "macro_f1", options, shown))
        warnings += untested_warnings([tables], focus.chosen)
    extremes = {each.key: extremes_of(tables, each) for each in focus.chosen if each.request.statistic}
    covered: Covered = {"coverage": [], "coverage_by": []}
    if slices:
        covered = coverage_of(tables, only_gaps=most is not None)
    names = tables.settings.names or {}
    span_errors = span_errors_of(tables)
    has_pairs = tables.settings.confusion or span_errors is not None
    confusions = top_confusions(tables, _MAX_CONFUSIONS) if has_pairs and not brief else []
    return {
        "n": tables.n,
        "task": cast("TaskName", tables.settings.task.name),
        "total_weight": tables.weight if tables.weighted else None,
        "dropped": dropped_rows(tables),
        "excluded": excluded,
        "majority_baseline": _majority_baseline(tables),
        "interval_level": level,
        "classes_averaged": int(count_averaged(tables, options)),
        "metrics": {} if brief else metric_values(tables, options, [*focus.binary(), *focus.chosen])[0],
        "intervals": intervals,
        "classes": [] if brief else class_rows(tables, level),
        "names": [{"label": label, "name": name} for label, name in names.items()],
        "top_confusions": [{"true": true, "predicted": pred, "count": count} for true, pred, count in confusions],
        **sliced,
        "source": source_of(tables),
        "gates": [],
        "warnings": warnings,
        "leading": [measure.key for measure in focus.chosen],
        "lacks_class": lacking(tables, focus.chosen)[0],
        "span_errors": span_errors,
        "own_names": [{"label": label, "name": name} for label, name in tables.snapshot.origin.own_names().items()],
        **covered,
        "positive": _positive(tables, focus),
        "extremes": {name: ends for name, ends in extremes.items() if ends},
    }


def _positive(tables: ResultTables, focus: Focus) -> Positive | None:
    if focus.positive is None:
        return None
    settings = tables.settings
    has_scores = settings.needs_scores or settings.threshold != 0.5 or "score" in tables.snapshot.origin.columns
    scored_class = 1 if settings.labels is None else as_list(settings.labels)[-1]
    has_threshold = has_scores and tables.class_count == 2 and scored_class == focus.positive
    return {"label": focus.positive, "threshold": cast("float", settings.threshold) if has_threshold else None}


def absent_class_warnings(sides: Sequence[ResultTables], measures: Sequence[Measure]) -> Iterator[str]:
    for measure in measures:
        label = measure.options.label
        if label is not None and any(side.n for side in sides) and not has_label(sides, label):
            yield f"{measure.key} is about the label {quote(label)}, which occurs in no row. Check its spelling."


def _slices(
    slicings: list[Slicing], focus: Focus, level: float | None, most: int | None
) -> tuple[Slices[ResultSlice], Array | None]:
    """The last slicing is the finest. The indices of its slices that are shown come along."""
    if not slicings:
        return {"groups_by": [], "group_count": 0, "groups": []}, None
    *coarse, finest = slicings
    by_column: list[ByColumn[ResultSlice]] = []
    for slicing in coarse:
        groups, _ = slice_entries(slicing, focus, level, most)
        by_column.append({"column": slicing.names[0], "count": len(slicing), "groups": groups})
    groups, shown = slice_entries(finest, focus, level, most)
    return {"groups_by": by_column, "group_count": len(finest), "groups": groups}, shown


def dropped_rows(tables: ResultTables) -> dict[str, int]:
    """Rows that are left out have no key, so no slice has any."""
    totals = tables.totals.tolist()
    left_out = tables.snapshot.origin.left_out if tables.groups is None else {}
    ignored = tables.dense("tokens").item(IGNORED_TOKENS) if tables.settings.task.has_sentences else totals[IGNORED]
    dropped = {"ignored": ignored, "skipped": totals[SKIPPED], "zero_weight": totals[WEIGHTLESS]}
    dropped |= {why: left_out.get(why, 0) for why in _LEFT_OUT}
    if "latest" in (tables.snapshot.origin.options or {}):
        dropped["superseded"] = left_out.get("superseded", 0)
    return dropped


def source_of(tables: ResultTables) -> Source:
    origin = tables.snapshot.origin
    is_whole = tables.groups is None
    outside = sorted(origin.outside.items(), key=lambda entry: -entry[1]) if is_whole else []
    return {
        "columns": dict(origin.columns),
        "options": dict(origin.options or {}),
        "clustered": tables.has_clusters,
        "answered": answered_share(tables),
        "absent": origin.left_out.get("absent", 0) if is_whole else 0,
        "outside": [{"answer": answer, "rows": rows} for answer, rows in outside[:_MAX_ANSWERS]],
        "files_filtered": origin.left_out.get("files", 0),
    }


def answered_share(tables: ResultTables, model: int | None = None) -> float | None:
    """None unless the rows were read in a way that can leave one unanswered. Without `model`, by every model."""
    options = tables.snapshot.origin.options or {}
    if not options.keys() & {"on", "unanswered"} or tables.groups is not None or tables.settings.task.has_sentences:
        return None
    unanswered = dropped_rows(tables)["unanswered"]
    asked = tables.n + unanswered if options.get("unanswered") == "skip" else tables.n
    if model is not None:
        unanswered -= tables.snapshot.origin.left_out.get(answered_by(model), 0)
    return 1 - unanswered / asked if asked else None


def _majority_baseline(tables: ResultTables) -> float | None:
    """The accuracy of always predicting the most common class."""
    if not tables.has_one_label or not tables.n:
        return None
    return float(support(tables.counts(False)).max() / tables.weight)
