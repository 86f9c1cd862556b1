"""A result as plain data: what `to_dict` returns, and what every report is made from."""

import math
from itertools import islice
from typing import Any

import numpy as np

from classtally._metrics import intervals
from classtally._metrics.choice import Options, count_averaged
from classtally._metrics.evaluate import evaluate, is_available, per_class
from classtally._metrics.formulas import is_seen, support
from classtally._metrics.registry import METRICS, Area, Loss, Overall, PerClass, names_of, parse
from classtally._metrics.tables import ResultTables
from classtally._reports.warnings import few_rows_warnings, label_warnings
from classtally._state.task import FN, FP, IGNORED, SKIPPED, TP, WEIGHTLESS
from classtally._support.errors import InputError
from classtally._support.labels import as_labels

_MEANS = ("macro", "micro", "weighted")
_CLASS_METRICS = ("precision", "recall", "f1")
_INTERVALS = ("accuracy", "balanced_accuracy", "mcc", "kappa", *(f"{a}_{m}" for a in _MEANS for m in _CLASS_METRICS))
_SLICE_INTERVALS = ("accuracy", "macro_f1")


def metric_names(tables: ResultTables) -> list[str]:
    """The metrics in a summary. They depend on the settings, and never on the data."""
    names = [] if tables.is_separate else names_of(Overall)
    bases = [base for base in names_of(PerClass) if tables.has_tn or not METRICS[base].needs_tn]
    names += [f"{average}_{base}" for average in _MEANS for base in bases]
    names += [f"samples_{base}" for base in bases if not METRICS[base].needs_tn]
    names += [f"top{k}_accuracy" for k in tables.settings.top_k]
    names += [*(f"{average}_{base}" for average in _MEANS for base in names_of(Area)), *names_of(Loss)]
    return [name for name in names if is_available(tables, parse(name).for_task(tables.has_one_label))]


def summarize(
    tables: ResultTables, exclude: Any = None, level: float | None = None, *, slices: bool = True
) -> dict[str, Any]:
    """With `level`, intervals are included."""
    excluded = [] if exclude is None else as_labels(exclude, "exclude")
    options = Options(exclude=excluded or None)
    names = tables.settings.names or {}
    parts = [part for _, part in named_slices(tables)] if slices and level is not None else []
    summary: dict[str, Any] = {
        "n": tables.n,
        "task": tables.settings.task.name,
        "total_weight": tables.weight if tables.weighted else None,
        "dropped": {
            name: int(tables.totals[field])
            for name, field in (("ignored", IGNORED), ("skipped", SKIPPED), ("zero_weight", WEIGHTLESS))
        },
        "excluded": excluded,
        "majority_baseline": _majority_baseline(tables),
        "interval_level": level,
        **_scores(tables, options)[0],
        "intervals": _intervals(tables, options, level, _INTERVALS),
        "classes": class_rows(tables, level),
        "names": [{"label": label, "name": name} for label, name in names.items()],
        "top_confusions": [
            {"true": true, "predicted": pred, "count": count}
            for true, pred, count in (top_confusions(tables, 10) if tables.settings.confusion else [])
        ],
        "groups": [group for stack in tables.stacks() for group in _groups(stack, options)] if slices else [],
    }
    for group, part in zip(summary["groups"], parts, strict=False):
        group["intervals"] = _intervals(part, options, level, _SLICE_INTERVALS)
    warnings = [
        *label_warnings(tables, excluded),
        *(few_rows_warnings(tables, "macro_f1", options, parts) if level else ()),
    ]
    return summary | {"warnings": list(map(str, warnings))}


def named_slices(tables: ResultTables) -> list[tuple[dict[str, Any], ResultTables]]:
    snapshot = tables.snapshot
    return [
        (dict(zip(snapshot.group_names, key, strict=True)), ResultTables(snapshot, [place]))
        for place, key in enumerate(snapshot.groups if tables.groups is None else ())
        if key
    ]


def number(value: float) -> float | None:
    """JSON has no NaN."""
    return None if math.isnan(value) else value


def numbers(values: Any) -> list[Any]:
    """`number` for each."""
    array = np.atleast_1d(values)
    return np.where(np.isnan(array), None, array).tolist() if np.isnan(array).any() else array.tolist()  # type: ignore[call-overload]


def _scores(tables: ResultTables, options: Options) -> list[dict[str, Any]]:
    """One entry, or one for each slice of a stack."""
    names, averaged = metric_names(tables), numbers(count_averaged(tables, options))
    # Each row's own counts can't be split by label afterwards.
    columns = [
        [None] * len(averaged)
        if options.exclude and parse(name).average == "samples"
        else numbers(evaluate(tables, name, options))
        for name in names
    ]
    return [
        {"classes_averaged": count, "metrics": dict(zip(names, values, strict=True))}
        for count, *values in zip(averaged, *columns, strict=True)
    ]


def _intervals(tables: ResultTables, options: Options, level: float | None, names: tuple[str, ...]) -> dict[str, Any]:
    if level is None or tables.is_separate:
        return {}
    found = {
        name: intervals.interval(tables, name, level, options)
        for name in (names if tables.has_one_label else names[:1])
    }
    return {name: {"low": number(low), "high": number(high)} for name, (_, low, high) in found.items()}


def _groups(stack: ResultTables, options: Options) -> list[dict[str, Any]]:
    seen = is_seen(stack.counts(False)) > 0
    rows, names = iter(_class_rows(stack, np.nonzero(seen))), stack.snapshot.group_names
    slices = zip(
        stack.snapshot.groups[stack.groups],  # type: ignore[index]
        stack.n.tolist(),
        _scores(stack, options),
        seen.sum(axis=1).tolist(),
        strict=True,
    )
    return [
        {
            "key": dict(zip(names, key, strict=True)),
            "n": n,
            **scores,
            "intervals": {},
            "classes": list(islice(rows, classes)),
        }
        for key, n, scores, classes in slices
    ]


def _class_rows(tables: ResultTables, cells: tuple[Any, ...]) -> list[dict[str, Any]]:
    table = tables.classes[cells]
    columns = {
        "tp": table[:, TP],
        "fp": table[:, FP],
        "fn": table[:, FN],
        "tn": tables.tn[cells],
        "support": table[:, TP] + table[:, FN],
        **{name: per_class(tables, METRICS[name], None, Options())[cells] for name in _CLASS_METRICS},
    }
    labels, keys = map(tables.labels.__getitem__, cells[-1].tolist()), ("label", *columns)
    return [dict(zip(keys, row, strict=True)) for row in zip(labels, *map(numbers, columns.values()), strict=True)]


def class_rows(tables: ResultTables, level: float | None = None) -> list[dict[str, Any]]:
    rows = _class_rows(tables, (np.arange(tables.class_count),))
    for row in rows if level is not None else ():
        _, low, high = intervals.interval(tables, "f1", level, Options(label=row["label"]))  # type: ignore[arg-type]
        row |= {"f1_low": number(low), "f1_high": number(high)}
    return rows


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
    labels = (*tables.labels, tables.settings.ignore)
    return [(labels[true[cell]], labels[pred[cell]], amounts[cell].item()) for cell in worst]


def _majority_baseline(tables: ResultTables) -> float | None:
    """The accuracy of always predicting the most common class."""
    if not tables.has_one_label or not tables.n:
        return None
    return float(support(tables.counts(False)).max() / tables.weight)
