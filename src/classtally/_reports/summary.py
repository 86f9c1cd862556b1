"""A result as plain data: what `to_dict` returns, and what every report is made from."""

from typing import Any

import numpy as np

from classtally._metrics.choice import Options, named_labels
from classtally._metrics.formulas import support
from classtally._metrics.tables import ResultTables
from classtally._reports.scores import CLASS_METRICS, MEANS, class_rows, intervals_of, scores_of
from classtally._reports.slices import slice_entries, slicings
from classtally._reports.warnings import data_warnings, few_rows_warnings
from classtally._state.axis import as_list
from classtally._state.settings import NO_ANSWER
from classtally._state.tables import IGNORED, IGNORED_TOKENS, SKIPPED, WEIGHTLESS
from classtally._support.errors import InputError

_INTERVALS = ("accuracy", "balanced_accuracy", "mcc", "kappa", *(f"{a}_{m}" for a in MEANS for m in CLASS_METRICS))
_CLUSTERED_INTERVALS = ("macro_roc_auc", "macro_average_precision", "log_loss", "brier")
_LEFT_OUT = ("filtered", "unlabelled", "unanswered")


def summarize(
    tables: ResultTables,
    exclude: Any = None,
    level: float | None = None,
    *,
    slices: bool = True,
    most: int | None = None,
) -> dict[str, Any]:
    """With `level`, intervals are included. With `most`, no table of slices has more than that."""
    excluded = [] if exclude is None else named_labels(tables, exclude, "exclude")
    options, names = Options(exclude=excluded or None), tables.settings.names or {}
    overall = intervals_of(tables, options, level, _INTERVALS + _CLUSTERED_INTERVALS * tables.has_clusters)
    tabled = [(each, *slice_entries(each, options, level, most)) for each in (slicings(tables) if slices else ())]
    finest, groups, parts = tabled.pop() if tabled else ((), [], [])
    few_rows = few_rows_warnings(tables, "macro_f1", options, parts) if level else ()
    dropped = _dropped(tables)
    return {
        "n": tables.n,
        "task": tables.settings.task.name,
        "total_weight": tables.weight if tables.weighted else None,
        "dropped": dropped,
        "excluded": excluded,
        "majority_baseline": _majority_baseline(tables),
        "interval_level": level,
        **scores_of(tables, options)[0],
        "intervals": overall,
        "classes": class_rows(tables, level),
        "names": [{"label": label, "name": name} for label, name in names.items()],
        "top_confusions": [
            {"true": true, "predicted": pred, "count": count}
            for true, pred, count in (top_confusions(tables, 10) if tables.settings.confusion else [])
        ],
        "groups_by": [{"column": each.names[0], "count": len(each), "groups": own} for each, own, _ in tabled],
        "group_count": len(finest),
        "groups": groups,
        "source": _source(tables, dropped["unanswered"]),
        "gates": [],
        "warnings": list(map(str, [*data_warnings(tables, excluded), *few_rows])),
    }


def _dropped(tables: ResultTables) -> dict[str, int]:
    """Rows that are left out have no key, so no slice has any."""
    totals, left_out = tables.totals.tolist(), tables.snapshot.origin.left_out if tables.groups is None else {}
    ignored = tables.dense("tokens").item(IGNORED_TOKENS) if tables.settings.spans else totals[IGNORED]
    dropped = {"ignored": ignored, "skipped": totals[SKIPPED], "zero_weight": totals[WEIGHTLESS]}
    return dropped | {why: left_out.get(why, 0) for why in _LEFT_OUT}


def _source(tables: ResultTables, unanswered: int) -> dict[str, Any]:
    origin = tables.snapshot.origin
    options, answered = dict(origin.options or {}), None
    asked = tables.n + unanswered * (options.get("unanswered") == "skip")
    if options.keys() & {"on", "unanswered"} and asked and tables.groups is None and not tables.settings.spans:
        answered = 1 - unanswered / asked
    return {
        "columns": dict(origin.columns),
        "options": options,
        "clustered": tables.has_clusters,
        "answered": answered,
        "files_filtered": origin.left_out.get("files", 0),
    }


def pair_labels(tables: ResultTables) -> list[Any]:
    """The labels that cells refer to; None stands for no answer."""
    return [None if label == NO_ANSWER else label for label in as_list(tables.snapshot.labels)]


def require_pairs(tables: ResultTables) -> None:
    if not tables.has_one_label:
        raise InputError("A confusion matrix needs one label a row. Use one_vs_rest for each label's 2×2 table.")
    if not tables.settings.confusion:
        raise InputError("The confusion matrix wasn't counted. Make the accumulator with confusion=True.")


def top_confusions(tables: ResultTables, limit: int) -> list[tuple[Any, Any, Any]]:
    require_pairs(tables)
    (true, pred), amounts = tables.cells("pairs")
    wrong = np.flatnonzero(true != pred)
    worst = wrong[np.argsort(-amounts[wrong], kind="stable")[:limit]]
    labels = pair_labels(tables)
    return [(labels[true[cell]], labels[pred[cell]], amounts[cell].item()) for cell in worst]


def _majority_baseline(tables: ResultTables) -> float | None:
    """The accuracy of always predicting the most common class."""
    if not tables.has_one_label or not tables.n:
        return None
    return float(support(tables.counts(False)).max() / tables.weight)
