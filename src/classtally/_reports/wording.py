"""How reports spell numbers, labels and slices, and the sentences that every kind of report has."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from classtally._metrics.names import direction, read_name
from classtally._metrics.registry import parse
from classtally._reports.focus import usual_names

if TYPE_CHECKING:
    from classtally._reports.summary_types import Bounds, Extremes, GateOutcome, Key, ResultSummary, Source, Summary

MAX_COLUMNS = 8  # of metrics, in a table of slices
_MAX_KEYS = 4
_STATISTICS = {
    "group_mean": "mean {} over slices",
    "group_median": "median {} over slices",
    "group_std": "standard deviation of {} over slices",
    "group_min": "lowest {} in a slice",
    "group_max": "highest {} in a slice",
    "group_gap": "gap in {} between slices",
    "group_ratio": "ratio of {} between slices",
}
_REASONS = {"skipped": "skipped as bad", "zero_weight": "of weight zero"}
_ROLES = {
    "true": "truth in",
    "pred": "predictions in",
    "score": "scores in",
    "weight": "weights in",
    "count": "counts in",
    "cluster": "clusters in",
}


def ratio(value: float | None, bounds: Bounds | None = None, sign: str = "") -> str:
    """Four decimals, and the interval in brackets."""
    text = "n/a" if value is None else f"{value:{sign}z.4f}"
    if bounds is None:
        return text
    return f"{text} [{ratio(bounds['low'], sign=sign)}, {ratio(bounds['high'], sign=sign)}]"


def known(bounds: Bounds | None) -> Bounds | None:
    """None for an interval without ends."""
    return None if bounds is None or bounds["low"] is None else bounds


def amount(value: float | None) -> str:
    """A count, or a sum of weights."""
    if value is None:
        return "n/a"
    if isinstance(value, int):
        return f"{value:,}"
    if value == 0 or 0.1 <= value < 1e15:
        return f"{value:,.2f}"
    return f"{value:.3g}"


def p_text(p_value: float | None) -> str:
    if p_value is None:
        return "n/a"
    return "<0.0001" if p_value < 1e-4 else f"{p_value:.4f}"


def plural(count: int, noun: str) -> str:
    if count != 1:
        noun += "es" if noun.endswith("s") else "s"
    return f"{count:,} {noun}"


def capitalized(text: str) -> str:
    """Unlike `str.capitalize`, it leaves the F of "macro F1"."""
    return text[0].upper() + text[1:]


def key_part(value: Any) -> str:
    if value is None:
        return "(missing)"
    return '""' if value == "" else str(value)


def key_text(key: Key) -> str:
    return ", ".join(map(key_part, key.values()))


def namer(summary: ResultSummary) -> Callable[[Any], str]:
    """How a label is shown."""
    names = {entry["label"]: entry["name"] for entry in (*summary["names"], *summary["own_names"])}
    return lambda label: names.get(label) or key_part(label)


def class_namer(summary: ResultSummary) -> Callable[[Any], str]:
    """How a label is shown in a table of all classes."""
    name = namer(summary)
    excluded = set(summary["excluded"])
    return lambda label: f"{name(label)} (excluded)" if label in excluded else name(label)


def title_of(summary: ResultSummary, metric: str) -> str:
    """As it stands inside a sentence."""
    request = read_name(metric)
    name = parse(request.name).for_task(summary["task"])
    title = name.title
    if request.label is not None:
        title = f"{title} of {_in_a_sentence(request.label)}"
    elif name.average == "binary" and summary["positive"]:
        title = f"{name.metric.title} of {_positive_name(summary)}"
    return _STATISTICS[request.statistic].format(title) if request.statistic else title


def short_title(summary: ResultSummary, metric: str) -> str:
    """Where the positive class has been named already."""
    return parse(metric).metric.title if is_of_the_positive(summary, metric) else title_of(summary, metric)


def is_of_the_positive(summary: ResultSummary, metric: str) -> bool:
    return bool(summary["positive"]) and metric.startswith("binary_") and not read_name(metric).statistic


def _positive_name(summary: ResultSummary) -> str:
    assert summary["positive"] is not None
    return _in_a_sentence(namer(summary)(summary["positive"]["label"]))


def _in_a_sentence(name: str) -> str:
    """A bare number would read as the metric's value."""
    return f"class {name}" if name.isdecimal() else name


def positive_lines(summary: ResultSummary) -> list[str]:
    positive = summary["positive"]
    if positive is None:
        return []
    line = f"Positive class: {namer(summary)(positive['label'])}"
    if positive["threshold"] is not None:
        line += f", predicted where its probability is above the threshold {positive['threshold']:.10g}"
    return [line]


def sign_of(metric: str) -> int:
    """-1 if less is better, and otherwise 1."""
    return -1 if direction(read_name(metric)) == "lower" else 1


def leading_names(summary: Summary) -> list[str]:
    task = summary["task"]
    if summary["task"] == "comparison" or summary["task"] == "ranking" or summary["task"] == "diff":
        task = summary["a"]["task"]
    return summary["leading"] or usual_names(task)


def slice_names(summary: Summary) -> list[str]:
    """The leading metrics as a slice has them: without a statistic over slices."""
    names = (str(read_name(name)._replace(statistic=None)) for name in leading_names(summary))
    return list(dict.fromkeys(names))


def key_equations(key: Key) -> str:
    return ", ".join(f"{column}={key_part(part)}" for column, part in key.items())


def extremes_text(extremes: Extremes) -> str:
    lowest = extremes["lowest"]
    highest = extremes["highest"]
    return (
        f"from {ratio(lowest['value'])} in {key_equations(lowest['key'])} "
        f"to {ratio(highest['value'])} in {key_equations(highest['key'])}"
    )


def headline(summary: ResultSummary) -> str:
    """How many rows and classes the figures stand on, and every row that they leave out."""
    unit = "token" if summary["task"] == "spans" else "row"
    parts = []
    if summary["task"] != "separate":
        parts.append(plural(summary["n"], unit))
        if summary["total_weight"] is not None:
            parts.append(f"total weight {amount(summary['total_weight'])}")
    parts.append(f"{plural(summary['classes_averaged'], 'class')} averaged")
    if summary["excluded"]:
        parts.append(f"excluding {', '.join(map(namer(summary), summary['excluded']))}")
    counted = ", ".join(parts)
    left_out = ", ".join(_left_out(summary, unit))
    return f"{counted}; not counted: {left_out}" if left_out else counted


def _left_out(summary: ResultSummary, unit: str) -> Iterator[str]:
    for reason, count in summary["dropped"].items():
        is_counted = reason == "unanswered" and counts_unanswered(summary["source"])
        if count and not is_counted:
            yield f"{plural(count, unit if reason == 'ignored' else 'row')} {_REASONS.get(reason, reason)}"
    if files := summary["source"]["files_filtered"]:
        yield f"{plural(files, 'file')} filtered unread"


def counts_unanswered(source: Source) -> bool:
    """Whether a row without a prediction was counted, as a miss."""
    return source["options"].get("unanswered") == "miss"


def source_lines(summary: ResultSummary, with_models: bool = True) -> list[str]:
    """What the rows were read from."""
    source = summary["source"]
    lines = []
    if reading := "; ".join(_reading(source, with_models)):
        lines.append(f"Read with {reading}")
    if source["answered"] is not None:
        line = f"Answered{'' if with_models else ' by all'}: {source['answered']:.2%}"
        unanswered = summary["dropped"]["unanswered"]
        if unanswered and counts_unanswered(source):
            line += f"; {plural(unanswered, 'unanswered row')} counted as misses"
        lines.append(line)
    if source["absent"]:
        lines.append(f"Counted as {source['options'].get('absent')}: {plural(source['absent'], 'row')} with no truth")
    return lines


def answered_lines(names: Sequence[str], shares: Sequence[float | None]) -> list[str]:
    """Of several models."""
    known_shares = [f"{name} {share:.2%}" for name, share in zip(names, shares, strict=True) if share is not None]
    return [f"Answered by each: {', '.join(known_shares)}"] if known_shares else []


def _reading(source: Source, with_models: bool) -> Iterator[str]:
    for role, words in _ROLES.items():
        column = source["columns"].get(role)
        if column and (with_models or role not in ("pred", "score")):
            yield f"{words} {_all_of(column)}"
    if where := source["options"].get("where"):
        yield f"where {_all_of(where)}"
    kept = source["options"].get("slices")
    if isinstance(kept, dict):
        for column, keys in kept.items():
            more = ", ..." if len(keys) > _MAX_KEYS else ""
            yield f"only {column} {', '.join(map(key_part, keys[:_MAX_KEYS]))}{more}"


def _all_of(texts: str | list[str]) -> str:
    return texts if isinstance(texts, str) else " and ".join(texts)


def interval_note(source: Source, level: float, kind: str = "", bounded: Iterable[str] = ()) -> str:
    """`bounded` names the metrics that have brackets."""
    assumed = "allowing for clusters" if source["clustered"] else "assuming independent rows"
    note = f"Brackets are {kind}{level:.0%} intervals, {assumed}."
    if any(read_name(name).statistic for name in bounded):
        note += " For a mean over slices, each slice is one observation."
    return note


def gate_name(gate: GateOutcome) -> str:
    return gate["gate"] + gate_scope(gate)


def gate_scope(gate: GateOutcome) -> str:
    """Where a gate was checked, as words to follow it; "" for all rows."""
    model = f" for {gate['model']}" if "model" in gate else ""
    if key := gate.get("slice"):
        return f"{model} in the slice {key_text(key)}"
    return model + gate.get("scope", "")
