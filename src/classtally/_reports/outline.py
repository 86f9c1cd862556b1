"""What a short report says, as lines and tables. Text and Markdown differ only in how they lay it out."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from classtally._metrics.registry import parse

Summary = dict[str, Any]

MAX_ROWS = 60
WORST_ROWS = 20
_RATIOS = ("precision", "recall", "f1")


class TextTable(NamedTuple):
    """The first `text_columns` columns hold text, and the rest numbers. An empty row is a gap."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: int = 1


Section = str | TextTable


def ratio(value: float | None, bounds: dict[str, Any] | None = None, sign: str = "") -> str:
    text = "n/a" if value is None else f"{value:{sign}.4f}"
    return f"{text} [{ratio(bounds['low'], sign=sign)}, {ratio(bounds['high'], sign=sign)}]" if bounds else text


def amount(value: float | None) -> str:
    if value is None:
        return "n/a"
    return (
        f"{value:,}"
        if isinstance(value, int)
        else f"{value:,.2f}"
        if value == 0 or 0.1 <= value < 1e15
        else f"{value:.3g}"
    )


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"


def namer(summary: Summary) -> Callable[[Any], str]:
    """How a label is shown."""
    names = {entry["label"]: entry["name"] for entry in summary["names"]}
    return lambda label: names.get(label) or key_part(label)


def key_part(value: Any) -> str:
    return "(missing)" if value is None else '""' if value == "" else str(value)


def title_of(summary: Summary, metric: str) -> str:
    return parse(metric).for_task(summary["task"] != "multilabel").title


def headline(summary: Summary) -> str:
    """How many rows and classes the figures stand on, and every row that they leave out."""
    parts = [plural(summary["n"], "row")] if summary["task"] != "separate" else []
    if summary["total_weight"] is not None and parts:
        parts.append(f"total weight {amount(summary['total_weight'])}")
    parts.append(f"{plural(summary['classes_averaged'], 'class')} averaged")
    if summary["excluded"]:
        parts.append(f"excluding {', '.join(map(namer(summary), summary['excluded']))}")
    reasons = {"ignored": "ignored", "skipped": "skipped as bad", "zero_weight": "of weight zero"}
    dropped = [f"{plural(count, 'row')} {reasons[why]}" for why, count in summary["dropped"].items() if count]
    return ", ".join(parts) + (f"; not counted: {', '.join(dropped)}" if dropped else "")


def outline(summary: Summary) -> list[Section]:
    sections: list[Section] = [headline(summary), _classes(summary), *_overall(summary)]
    if summary["top_confusions"]:
        name = namer(summary)
        rows = [[name(c["true"]), name(c["predicted"]), amount(c["count"])] for c in summary["top_confusions"]]
        sections.append(TextTable("Top confusions", ["true", "predicted", "rows"], rows, 2))
    if summary["groups"]:
        sections.append(_slices(summary))
    if summary["interval_level"]:
        sections.append(f"Brackets are {summary['interval_level']:.0%} intervals, assuming independent rows.")
    return sections


def worst_first(groups: Sequence[Summary]) -> list[Summary]:
    return sorted(groups, key=lambda group: (group["metrics"]["macro_f1"] is None, group["metrics"]["macro_f1"] or 0))


def _classes(summary: Summary) -> TextTable:
    name, excluded, title = namer(summary), set(summary["excluded"]), ""
    classes = summary["classes"]
    if len(classes) > MAX_ROWS:
        seen = [row for row in classes if (row["support"] or row["fp"]) and row["label"] not in excluded]
        classes = sorted(seen, key=lambda row: (row["f1"], -row["fn"] - row["fp"]))[:WORST_ROWS]
        title = f"The {len(classes)} worst of {len(summary['classes']):,} classes, by F1"
    rows = [
        [
            name(row["label"]) + (" (excluded)" if row["label"] in excluded else ""),
            ratio(row["precision"]),
            ratio(row["recall"]),
            ratio(row["f1"], {"low": row["f1_low"], "high": row["f1_high"]} if "f1_low" in row else None),
            *(amount(row[field]) for field in ("support", "tp", "fp", "fn")),
        ]
        for row in classes
    ]
    metrics, intervals = summary["metrics"], summary["intervals"]
    support = amount(sum(row["support"] for row in summary["classes"] if row["label"] not in excluded))
    averages = [
        [
            average,
            *(ratio(metrics[f"{average}_{m}"], intervals.get(f"{average}_{m}")) for m in _RATIOS),
            support,
            "",
            "",
            "",
        ]
        for average in ("macro", "micro", "weighted", "samples")
        if f"{average}_f1" in metrics
    ]
    return TextTable(
        title, ["class", *_RATIOS, "support", "tp", "fp", "fn"], [*rows, [], *averages] if rows else averages
    )


def _overall(summary: Summary) -> list[Section]:
    metrics, intervals = summary["metrics"], summary["intervals"]
    if "accuracy" not in metrics:
        return []

    def line(*names: str) -> str:
        shown = (name for name in names if name in metrics)
        return ", ".join(f"{title_of(summary, name)} {ratio(metrics[name], intervals.get(name))}" for name in shown)

    if summary["task"] == "multilabel":
        lines = [line("accuracy", "hamming_loss")]
    else:
        lines = [
            f"{line('accuracy', 'error_rate')} (majority-class baseline {ratio(summary['majority_baseline'])})",
            line("balanced_accuracy", "mcc", "kappa"),
            line(*(name for name in metrics if name.startswith("top"))),
        ]
    lines += [line("macro_roc_auc", "macro_average_precision"), line("log_loss", "brier", "calibration_error")]
    return [text for text in lines if text]


def _slices(summary: Summary) -> TextTable:
    groups = worst_first(summary["groups"])
    title = "Slices, worst first" if len(groups) <= MAX_ROWS else f"The {MAX_ROWS} worst of {len(groups):,} slices"
    rows = [
        [
            *map(key_part, group["key"].values()),
            amount(group["n"]),
            amount(group["classes_averaged"]),
            *(
                ratio(group["metrics"][name], group["intervals"].get(name))
                for name in ("macro_f1", "micro_f1", "accuracy")
            ),
        ]
        for group in groups[:MAX_ROWS]
    ]
    columns = list(groups[0]["key"])
    return TextTable(title, [*columns, "rows", "classes", "macro f1", "micro f1", "accuracy"], rows, len(columns))


def comparison_outline(summary: Summary, models: Sequence[str]) -> list[Section]:
    """`models` names the two."""

    def change(difference: Summary) -> list[str]:
        bounds = difference if difference["low"] is not None else None
        return [
            ratio(difference["a"]),
            ratio(difference["b"]),
            ratio(difference["estimate"], bounds, "+"),
            _p(difference),
        ]

    header, test, name = ["A", "B", "B - A", "p"], summary["mcnemar"], namer(summary["a"])
    sections: list[Section] = [
        headline(summary["a"]),
        *([f"A is {models[0]}, B is {models[1]}"] if list(models) != ["A", "B"] else []),
        TextTable(
            "", ["metric", *header], [[metric, *change(found)] for metric, found in summary["differences"].items()]
        ),
    ]
    if test["p_value"] is not None:
        sections.append(
            f"Only A is right on {plural(test['only_a'], 'row')}, only B on {test['only_b']:,}; "
            f"McNemar's exact p {_p(test)}"
        )
        sections.append(f"Brackets are paired {summary['interval_level']:.0%} intervals, assuming independent rows.")
    else:
        sections.append("Intervals and p-values need rows, and rows without weights.")
    changed = [row for row in summary["classes"] if row["change"]]
    gained, lost = (
        [row for row in reversed(changed) if row["change"] > 0],
        [row for row in changed if row["change"] < 0],
    )
    for title, classes in (("Classes that gained most", gained), ("Classes that lost most", lost)):
        rows = [
            [
                name(row["label"]),
                amount(row["support"]),
                ratio(row["f1_a"]),
                ratio(row["f1_b"]),
                ratio(row["change"], sign="+"),
            ]
            for row in classes[:10]
        ]
        sections += [TextTable(title, ["class", "support", "f1 A", "f1 B", "B - A"], rows)] if rows else []
    if groups := sorted(summary["groups"], key=lambda group: group["differences"]["macro_f1"]["estimate"] or 0):
        rows = [
            [*map(key_part, group["key"].values()), amount(group["n"]), *change(group["differences"]["macro_f1"])]
            for group in groups[:MAX_ROWS]
        ]
        title = "Macro F1 by slice, worst change first" + (
            f" ({MAX_ROWS} of {len(groups):,})" if len(groups) > MAX_ROWS else ""
        )
        sections.append(TextTable(title, [*groups[0]["key"], "rows", *header], rows, len(groups[0]["key"])))
    return sections


def _p(test: Summary) -> str:
    return "n/a" if test["p_value"] is None else "<0.0001" if test["p_value"] < 1e-4 else f"{test['p_value']:.4f}"
