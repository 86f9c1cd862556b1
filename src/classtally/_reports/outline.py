"""What a short report says, as lines and tables. Text and Markdown differ only in how they lay it out."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from classtally._metrics.registry import parse
from classtally._metrics.slicing import as_time, time_column
from classtally._support.labels import sort_key

Summary = dict[str, Any]

MAX_ROWS = 60
WORST_ROWS = 20
_RATIOS = ("precision", "recall", "f1")
_REASONS = {"skipped": "skipped as bad", "zero_weight": "of weight zero"}
_ROLES = {
    "true": "truth in",
    "pred": "predictions in",
    "score": "scores in",
    "weight": "weights in",
    "count": "counts in",
    "cluster": "clusters in",
}


class TextTable(NamedTuple):
    """The first `text_columns` columns hold text, and the rest numbers. An empty row is a gap."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: int = 1


Section = str | TextTable


def ratio(value: float | None, bounds: dict[str, Any] | None = None, sign: str = "") -> str:
    text = "n/a" if value is None else f"{value:{sign}z.4f}"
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
    return parse(metric).for_task(summary["task"]).title


def headline(summary: Summary) -> str:
    """How many rows and classes the figures stand on, and every row that they leave out."""
    unit = "token" if summary["task"] == "spans" else "row"
    parts = [plural(summary["n"], unit)] if summary["task"] != "separate" else []
    if summary["total_weight"] is not None and parts:
        parts.append(f"total weight {amount(summary['total_weight'])}")
    parts.append(f"{plural(summary['classes_averaged'], 'class')} averaged")
    if summary["excluded"]:
        parts.append(f"excluding {', '.join(map(namer(summary), summary['excluded']))}")
    dropped = [
        f"{plural(count, unit if why == 'ignored' else 'row')} {_REASONS.get(why, why)}"
        for why, count in summary["dropped"].items()
        if count and (why, summary["source"]["options"].get(why)) != ("unanswered", "miss")
    ]
    if files := summary["source"]["files_filtered"]:
        dropped.append(f"{plural(files, 'file')} filtered unread")
    return ", ".join(parts) + (f"; not counted: {', '.join(dropped)}" if dropped else "")


def source_lines(summary: Summary, with_models: bool = True) -> list[str]:
    """What the rows were read from."""
    source, lines = summary["source"], []
    columns = {role: source["columns"].get(role) for role in _ROLES if with_models or role != "pred"}
    named = [
        f"{_ROLES[role]} {name if isinstance(name, str) else ' and '.join(name)}"
        for role, name in columns.items()
        if name
    ]
    if where := source["options"].get("where"):
        named.append(f"where {where if isinstance(where, str) else ' and '.join(where)}")
    if isinstance(kept := source["options"].get("slices"), dict):
        named += (
            f"only {name} {', '.join(map(key_part, keys[:4]))}{', ...' * (len(keys) > 4)}"
            for name, keys in kept.items()
        )
    if named:
        lines.append(f"Read with {'; '.join(named)}")
    if source["answered"] is not None:
        misses = summary["dropped"]["unanswered"] * (source["options"].get("unanswered") == "miss")
        lines.append(
            f"Answered: {source['answered']:.2%}"
            + f"; {plural(misses, 'unanswered row')} counted as misses" * bool(misses)
        )
    return lines


def interval_note(summary: Summary, kind: str = "") -> str:
    assumed = "allowing for clusters" if summary["source"]["clustered"] else "assuming independent rows"
    return f"Brackets are {kind}{summary['interval_level']:.0%} intervals, {assumed}."


def gate_name(gate: Summary) -> str:
    where = gate.get("slice")
    return gate["gate"] + (
        f" in the slice {', '.join(map(key_part, where.values()))}" if where else gate.get("scope", "")
    )


def gates_table(summary: Summary) -> TextTable:
    gates, failed = summary["gates"], sum(not gate["holds"] for gate in summary["gates"])
    rows = [
        ["pass" if gate["holds"] else "FAIL", gate_name(gate), _gate_value(gate["value"])] for gate in gates[:MAX_ROWS]
    ]
    return TextTable(
        f"Gates: {failed:,} of {len(gates):,} fail" if failed else "Gates: all hold",
        ["outcome", "gate", "value"],
        rows,
        2,
    )


def _gate_value(value: float | None) -> str:
    return "n/a" if value is None else f"{value:,.0f}" if value % 1 == 0 else f"{value:.6g}"


def with_gates(summary: Summary, sections: list[Section]) -> list[Section]:
    """A failed gate is the first thing that a reader needs."""
    if not summary["gates"]:
        return sections
    return [*sections, gates_table(summary)] if summary["gates"][0]["holds"] else [gates_table(summary), *sections]


def outline(summary: Summary) -> list[Section]:
    sections: list[Section] = [headline(summary), *source_lines(summary), _classes(summary), *_overall(summary)]
    if summary["top_confusions"]:
        name = namer(summary)
        rows = [[name(c["true"]), name(c["predicted"]), amount(c["count"])] for c in summary["top_confusions"]]
        sections.append(TextTable("Top confusions", ["true", "predicted", "rows"], rows, 2))
    sections += [_slices(*table) for table in slice_tables(summary)]
    if summary["interval_level"]:
        sections.append(interval_note(summary))
    return with_gates(summary, sections)


def slice_tables(summary: Summary) -> list[tuple[list[Summary], int]]:
    """Each column's own slices and then the finest, with how many there are in all."""
    tables = [(own["groups"], own["count"]) for own in summary["groups_by"]]
    return [*tables, (summary["groups"], summary["group_count"])] if summary["groups"] else []


def in_reading_order(groups: Sequence[Summary], value: Callable[[Summary], Any]) -> tuple[list[Summary], str]:
    """Time runs in order, within each slice of the other columns. Without it, the worst comes first."""
    names = list(groups[0]["key"])
    if (time := time_column(names, [tuple(group["key"].values()) for group in groups])) is None:
        return sorted(groups, key=lambda group: (value(group) is None, value(group) or 0)), "worst first"

    def place(group: Summary) -> Any:
        moment = as_time(group["key"][time])
        others = tuple(part for name, part in group["key"].items() if name != time)
        return sort_key(others), moment is None, moment and moment.timestamp()

    return sorted(groups, key=place), "in time order"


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

    if summary["task"] != "single-label":
        lines = [line("accuracy", "hamming_loss")]
    else:
        lines = [
            f"{line('accuracy', 'error_rate')} (majority-class baseline {ratio(summary['majority_baseline'])})",
            line("balanced_accuracy", "mcc", "kappa"),
            line(*(name for name in metrics if name.startswith("top"))),
        ]
    lines += [
        line("macro_roc_auc", "macro_average_precision"),
        line("log_loss", "perplexity", "brier", "calibration_error"),
    ]
    return [text for text in lines if text]


def _slices(groups: list[Summary], count: int) -> TextTable:
    groups, order = in_reading_order(groups, lambda group: group["metrics"]["macro_f1"])
    title, listed = f"Slices, {order}", min(len(groups), MAX_ROWS)
    if count > listed:
        is_time = order != "worst first" and len(groups[0]["key"]) == 1
        title = f"The {listed} {'latest' if is_time else 'worst'} of {count:,} slices"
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
