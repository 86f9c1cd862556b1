"""Which metrics a report shows. It is read from the rows of the registry, so no format keeps a list of its own."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from classtally._metrics.evaluate import is_available
from classtally._metrics.kinds import Area, Overall, PerClass, Reported, Share, Whole
from classtally._metrics.registry import METRICS, names_of, parse
from classtally._metrics.tables import ResultTables

if TYPE_CHECKING:
    from classtally._reports.summary_types import ResultSummary, Scores

_MEANS = ("macro", "micro", "weighted")
_AVERAGES = (*_MEANS, "samples")


def summary_metrics(tables: ResultTables) -> list[str]:
    """The metrics in a summary. They depend on the settings, and never on the data."""
    settings = tables.settings
    names = [
        *([] if tables.is_separate else names_of(Overall, Share)),
        *_averaged(_AVERAGES, names_of(PerClass)),
        *(f"top{k}_accuracy" for k in settings.top_k),
        *_averaged(_MEANS, names_of(Area)),
        *names_of(Whole),
    ]
    always = []
    by_setting = []
    for name in names:
        parsed = parse(name)
        if not is_available(tables, parsed.for_task(settings.task.name)):
            continue
        if parsed.metric.reported_with is None:
            always.append(name)
        elif getattr(settings, parsed.metric.reported_with):
            by_setting.append(name)
    return always + by_setting


def class_metrics(tables: ResultTables) -> list[str]:
    """The metrics that each class has a column of."""
    names = names_of(PerClass, reported=Reported.IN_TABLES)
    return [name for name in names if tables.has_tn or not METRICS[name].needs_tn]


def interval_metrics(tables: ResultTables) -> list[str]:
    """The metrics whose intervals a summary has, if it has any."""
    if not (tables.has_one_label or tables.has_clusters):
        return ["accuracy"]  # a row's labels depend on each other
    wanted = Reported.WITH_INTERVAL
    names = [*names_of(Overall, Share, reported=wanted), *_averaged(_MEANS, names_of(PerClass, reported=wanted))]
    if tables.has_clusters:  # what comes from scores has no interval without them
        names += [*_averaged(["macro"], names_of(Area, reported=wanted)), *names_of(Whole, reported=wanted)]
    in_summary = summary_metrics(tables)
    return [name for name in names if name in in_summary]


def change_metrics() -> list[str]:
    """The metrics of a comparison or a diff, where both sides have them. Accuracy and F1 lead."""
    wanted = Reported.IN_CHANGES
    names = [
        "accuracy",
        "macro_f1",
        *_averaged(["macro"], names_of(PerClass, reported=wanted)),
        "micro_f1",
        "weighted_f1",
        *names_of(Overall, Share, reported=wanted),
        *_averaged(["macro"], names_of(Area, reported=wanted)),
        *names_of(Whole, reported=wanted),
    ]
    return list(dict.fromkeys(names))


def shown_class_metrics(scores: Scores) -> list[str]:
    """`class_metrics`, for a summary."""
    return [name for name in names_of(PerClass, reported=Reported.IN_TABLES) if f"macro_{name}" in scores["metrics"]]


def shown_averages(scores: Scores) -> list[str]:
    return [average for average in _AVERAGES if f"{average}_f1" in scores["metrics"]]


def shown_overall(scores: Scores) -> list[str]:
    """Those of the counts that take no average."""
    return _held(scores, names_of(Overall, Share, reported=Reported.IN_TABLES))


def shown_top_k(scores: Scores) -> list[str]:
    return [name for name in scores["metrics"] if re.fullmatch(r"top\d+_accuracy", name)]


def shown_areas(scores: Scores) -> list[str]:
    return _held(scores, _averaged(["macro"], names_of(Area, reported=Reported.IN_TABLES)))


def areas_for_people(summary: ResultSummary) -> list[str]:
    """Of two classes, the positive one's. A mean with the other's average precision flatters a rare class."""
    average = "binary" if summary["positive"] else "macro"
    return _held(summary, _averaged([average], names_of(Area, reported=Reported.IN_TABLES)))


def shown_losses(scores: Scores) -> list[str]:
    """The losses, and whatever else comes from a table of its own."""
    return _held(scores, names_of(Whole, reported=Reported.IN_TABLES))


def _held(scores: Scores, names: list[str]) -> list[str]:
    return [name for name in names if name in scores["metrics"]]


def _averaged(averages: Sequence[str], bases: Sequence[str]) -> list[str]:
    return [f"{average}_{base}" for average in averages for base in bases]
