"""A result as plain data: what `to_dict` returns, and what every report is made from."""

import math
from typing import Any

import numpy as np

from classtally._errors import InputError
from classtally._labels import as_labels
from classtally._metrics import intervals
from classtally._metrics.choice import Options, averaged
from classtally._metrics.evaluate import evaluate, per_class
from classtally._metrics.formulas import is_seen, support
from classtally._metrics.registry import FROM_SCORES, OVERALL, PER_CLASS, PER_CURVE
from classtally._metrics.source import Source
from classtally._metrics.suspicions import label_warnings
from classtally._state.layout import FN, FP, IGNORED, SKIPPED, TP, WEIGHTLESS

_MEANS = ("macro", "micro", "weighted")
_CLASS_METRICS = ("precision", "recall", "f1")
_INTERVALS = ("accuracy", "balanced_accuracy", "mcc", "kappa", *(f"{a}_{m}" for a in _MEANS for m in _CLASS_METRICS))
_SLICE_INTERVALS = ("accuracy", "macro_f1")


def metric_names(source: Source) -> list[str]:
    """The metrics in a summary. They depend on the settings, and never on the data."""
    settings = source.settings
    names = list(OVERALL) if source.is_single_label else ["accuracy", "error_rate", "hamming_loss"]
    names = [] if source.is_separate else names
    bases = [base for base, metric in PER_CLASS.items() if source.has_tn or not metric.needs_tn]
    names += [f"{average}_{base}" for average in _MEANS for base in bases]
    if settings.multilabel and not source.is_separate:
        names += [f"samples_{base}" for base in bases if not PER_CLASS[base].needs_tn]
    names += [f"top{k}_accuracy" for k in settings.top_k]
    if settings.bins is not None:
        names += [*(f"{average}_{base}" for average in _MEANS for base in PER_CURVE), *FROM_SCORES]
    return names


def summarize(
    source: Source, exclude: Any = None, level: float | None = None, *, slices: bool = True
) -> dict[str, Any]:
    """With `level`, intervals are included."""
    excluded = [] if exclude is None else as_labels(exclude, "exclude")
    options = Options(exclude=excluded or None)
    names = source.settings.names or {}
    parts = named_slices(source) if slices else []
    summary: dict[str, Any] = {
        "n": source.n,
        "task": "separate" if source.is_separate else "single-label" if source.is_single_label else "multilabel",
        "total_weight": source.weight if source.weighted else None,
        "dropped": {
            name: int(source.totals[field])
            for name, field in (("ignored", IGNORED), ("skipped", SKIPPED), ("zero_weight", WEIGHTLESS))
        },
        "excluded": excluded,
        "majority_baseline": _majority_baseline(source),
        "interval_level": level,
        **_scores(source, options, level, _INTERVALS),
        "classes": class_rows(source, level),
        "names": [{"label": label, "name": name} for label, name in names.items()],
        "top_confusions": [
            {"true": true, "predicted": pred, "count": count}
            for true, pred, count in (top_confusions(source, 10) if source.settings.confusion else [])
        ],
        "groups": [
            {
                "key": key,
                "n": part.n,
                **_scores(part, options, level, _SLICE_INTERVALS),
                "classes": class_rows(part, None, seen_only=True),
            }
            for key, part in parts
        ],
        "warnings": label_warnings(source, excluded),
    }
    if level is not None:
        summary["warnings"] += intervals.few_rows_warnings(source, [part for _, part in parts], options)
    return summary


def named_slices(source: Source) -> list[tuple[dict[str, Any], Source]]:
    snapshot = source.snapshot
    return [
        (dict(zip(snapshot.group_names, key, strict=True)), Source(snapshot, [place]))
        for place, key in enumerate(snapshot.groups if source.groups is None else ())
        if key
    ]


def number(value: float) -> float | None:
    """JSON has no NaN."""
    return None if math.isnan(value) else value


def _scores(source: Source, options: Options, level: float | None, with_intervals: tuple[str, ...]) -> dict[str, Any]:
    def value(name: str) -> float | None:
        # Each row's own counts can't be split by label afterwards.
        return None if name.startswith("samples") and options.exclude else number(evaluate(source, name, options))

    bounds = {}
    if level is not None:
        for name in with_intervals if source.is_single_label else () if source.is_separate else ("accuracy",):
            _, low, high = intervals.interval(source, name, level, options)
            bounds[name] = {"low": number(low), "high": number(high)}
    return {
        "classes_averaged": len(averaged(source, options)),
        "metrics": {name: value(name) for name in metric_names(source)},
        "intervals": bounds,
    }


def class_rows(source: Source, level: float | None = None, *, seen_only: bool = False) -> list[dict[str, Any]]:
    table = source.classes
    columns = {
        "tp": table[:, TP],
        "fp": table[:, FP],
        "fn": table[:, FN],
        "tn": source.tn,
        "support": table[:, TP] + table[:, FN],
        **{name: per_class(source, PER_CLASS[name], None, Options()) for name in _CLASS_METRICS},
    }
    places = np.flatnonzero(is_seen(source.counts(False))) if seen_only else np.arange(len(table))
    values = zip(*(map(number, column[places].tolist()) for column in columns.values()), strict=True)
    rows = [
        {"label": source.labels[place], **dict(zip(columns, row, strict=True))}
        for place, row in zip(places.tolist(), values, strict=True)
    ]
    for row in rows if level is not None else ():
        _, low, high = intervals.interval(source, "f1", level, Options(label=row["label"]))  # type: ignore[arg-type]
        row |= {"f1_low": number(low), "f1_high": number(high)}
    return rows


def require_pairs(source: Source) -> None:
    if not source.is_single_label:
        raise InputError("A confusion matrix needs one label a row. Use one_vs_rest for each label's 2×2 table.")
    if not source.settings.confusion:
        raise InputError("The confusion matrix wasn't counted. Make the accumulator with confusion=True.")


def top_confusions(source: Source, limit: int) -> list[tuple[Any, Any, Any]]:
    require_pairs(source)
    (true, pred), amounts = source.cells("pairs")
    wrong = np.flatnonzero(true != pred)
    worst = wrong[np.argsort(-amounts[wrong], kind="stable")[:limit]]
    labels = (*source.labels, source.settings.ignore)
    return [(labels[true[cell]], labels[pred[cell]], amounts[cell].item()) for cell in worst]


def _majority_baseline(source: Source) -> float | None:
    """The accuracy of always predicting the most common class."""
    if not source.is_single_label or not source.n:
        return None
    return float(support(source.counts(False)).max() / source.weight)
