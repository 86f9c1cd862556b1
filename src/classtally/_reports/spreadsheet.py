"""Reports as one CSV table, with every class and slice at full precision.

A row's `scope` is "gate", "all", "by COLUMN" or "slice". Its `kind` is "gate", "class" or an average; in a comparison
or a diff, "gate", "metric", "test" or "class". A slice with unlabelled or unanswered rows has one of the kind
"coverage". New columns come last, so that no earlier one changes its place.
"""

import csv
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from classtally._metrics.names import read_name
from classtally._metrics.registry import parse
from classtally._reports import selection
from classtally._reports.coverage import gaps_by_column
from classtally._reports.scores import COUNT_COLUMNS
from classtally._reports.summary_types import (
    ClassChange,
    ComparisonSummary,
    Covered,
    DiffSlice,
    DiffSummary,
    GateOutcome,
    Key,
    RankingSlice,
    RankingSummary,
    ResultSummary,
    Scores,
    Slices,
    SliceT,
    Summary,
    Tests,
)
from classtally._reports.wording import slice_names
from classtally._support.text import visible

Row = Mapping[str, Any]  # by column; those that it lacks are empty

_DROPPED = ("ignored", "skipped", "zero_weight", "filtered", "unlabelled", "unanswered")
_DIFFERENCE = ("name", "a", "b", "estimate", "low", "high", "p_value")
_EXPLAINED = ("a", "b", "rate", "mix", "classes", "p_value")


class _Block(NamedTuple):
    """Rows that are about the same part of the data."""

    scope: str
    key: Key | None
    rows: Iterable[Row]


def render_csv(summary: Summary) -> str:
    columns, blocks = _columns_and_blocks(summary)
    if summary["gates"]:
        columns += ["gate", "value", "holds"]
    gaps = list(_coverage_blocks(summary))
    columns += _later_columns(summary)
    if gaps:
        columns += ["rows", "unlabelled", "unanswered"]
    if "latest" in summary["source"]["options"] and summary["task"] != "diff":
        columns.append("superseded")
    columns = list(dict.fromkeys(columns))
    blocks += gaps
    verdict = {"verdict": summary.get("verdict")}  # in the first row only
    keys = list(dict.fromkeys(column for block in blocks if block.scope == "slice" for column in block.key or ()))
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(inert, ["scope", *keys, "kind", *columns]))
    for block in [*map(_gate_block, summary["gates"]), *blocks]:
        key = [(block.key or {}).get(column) for column in keys]
        for row in block.rows:
            cells = {**row, **verdict}
            writer.writerow(map(inert, [block.scope, *key, row["kind"], *map(cells.get, columns)]))
            verdict = {}
    return text.getvalue().removesuffix("\n")


def _columns_and_blocks(summary: Summary) -> tuple[list[str], list[_Block]]:
    if summary["task"] == "comparison":
        columns = [*_DIFFERENCE, "rows", *_DROPPED]
        whole = _comparison_rows(summary)
        slices = [_Block(scope, group["key"], _test_rows(group, {})) for scope, group in _scoped(summary)]
    elif summary["task"] == "ranking":
        columns = ["model", "rank", *_DIFFERENCE, "rows", *_DROPPED]
        whole = _ranking_rows(summary)
        slices = [_Block(scope, group["key"], _ranked_slice_rows(summary, group)) for scope, group in _scoped(summary)]
    elif summary["task"] == "diff":
        columns = [*_DIFFERENCE, "rate", "mix", "rows_a", "rows_b"]
        whole = _diff_rows(summary)
        slices = [_Block(scope, group["key"], [_effect_row(group)]) for scope, group in _scoped(summary)]
    else:
        metrics = selection.shown_class_metrics(summary)
        columns = [
            "label",
            *COUNT_COLUMNS,
            *metrics,
            "f1_low",
            "f1_high",
            "accuracy",
            "rows",
            "classes_averaged",
            *_DROPPED,
        ]
        named = _named_in_full(summary)
        whole = _with_span_errors(summary, _score_rows(summary, named, summary["dropped"]))
        slices = [_Block(scope, group["key"], _score_rows(group, named, {})) for scope, group in _scoped(summary)]
    return columns, [_Block("all", None, whole), *slices]


def _scoped(summary: Slices[SliceT]) -> Iterator[tuple[str, SliceT]]:
    for column in summary["groups_by"]:
        for group in column["groups"]:
            yield f"by {column['column']}", group
    for group in summary["groups"]:
        yield "slice", group


def _coverage_blocks(summary: Summary) -> Iterator[_Block]:
    sides: Mapping[str | None, Covered] = {None: summary}
    if summary["task"] == "diff":
        sides = {"before": summary["a"], "after": summary["b"]}
    for name, side in sides.items():
        for column, entries in gaps_by_column(side):
            for entry in entries:
                row = {"kind": "coverage", "name": name, "rows": entry["n"], **entry}
                yield _Block("slice" if column is None else f"by {column}", entry["key"], [row])


def _gate_block(gate: GateOutcome) -> _Block:
    row = {
        "kind": "gate",
        "gate": gate["gate"] + gate.get("scope", ""),
        "value": gate["value"],
        "holds": gate["holds"],
        "model": gate.get("model"),
        "reason": gate["reason"],
    }
    return _Block("gate", gate.get("slice"), [row])


def _later_columns(summary: Summary) -> list[str]:
    reason = ["reason"] if summary["gates"] else []
    if summary["task"] == "diff":
        return ["verdict", *(f"{name}_{field}" for name in summary["explained"] for field in _EXPLAINED), *reason]
    if summary["task"] == "comparison" or summary["task"] == "ranking":
        return ["verdict", *reason]
    names = [
        *selection.shown_overall(summary),
        *selection.shown_top_k(summary),
        *selection.shown_areas(summary),
        *selection.shown_losses(summary),
    ]
    kinds = [f"span_{kind}" for kind in summary["span_errors"]["all"]] if summary["span_errors"] else []
    named = _named_in_full(summary)
    bounded = [parse(name).base for name in summary["intervals"] if _has_a_row(name)]
    bounded += [name for name in named if name in summary["intervals"]]
    bounds = [f"{name}_{end}" for name in bounded for end in ("low", "high")]
    return [*(parse(name).base for name in names), *bounds, *named, *kinds, *reason]


def _named_in_full(summary: ResultSummary) -> list[str]:
    """The metrics that have a column under their whole name: the leading ones, and the positive class's."""
    leading = [*summary["leading"], *slice_names(summary)] if summary["leading"] else []
    return list(dict.fromkeys([*leading, *(name for name in summary["metrics"] if name.startswith("binary_"))]))


def _has_a_row(name: str) -> bool:
    """Whether it is a metric of all classes, which stands in the row of its average."""
    request = read_name(name)
    return request.label is None and not request.statistic and parse(request.name).average != "binary"


def _figures(scores: Scores, name: str, column: str) -> Row:
    figures = {column: scores["metrics"].get(name)}
    if bounds := scores["intervals"].get(name):
        figures[f"{column}_low"] = bounds["low"]
        figures[f"{column}_high"] = bounds["high"]
    return figures


def _score_rows(scores: Scores, named: Sequence[str], dropped: Mapping[str, int]) -> Iterator[Row]:
    """A metric that takes no average, or is named in full, is in the row of every average."""
    for entry in scores["classes"]:
        yield {"kind": "class", **entry}
    parsed = {name: parse(name) for name in scores["metrics"] if _has_a_row(name)}
    for average in selection.shown_averages(scores):
        row: dict[str, Any] = {"kind": average, "rows": scores["n"], "classes_averaged": scores["classes_averaged"]}
        for name, parts in parsed.items():
            if parts.average in (None, average):
                row |= _figures(scores, name, parts.base)
        for name in named:
            row |= _figures(scores, name, name)
        yield {**row, **dropped}


def _with_span_errors(summary: ResultSummary, rows: Iterator[Row]) -> Iterator[Row]:
    """Each type's in its own row, and their sums in those of the averages."""
    errors = summary["span_errors"]
    if errors is None:
        return rows
    by_type = {entry["label"]: entry["errors"] for entry in errors["types"]}
    return ({**row, **_prefixed({"span": by_type[row["label"]] if "label" in row else errors["all"]})} for row in rows)


def _ranking_rows(summary: RankingSummary) -> Iterator[Row]:
    """In each, `b` is the model's own value, and `a` that of the first model."""
    shared = {"kind": "metric", "rows": summary["n"], **summary["a"]["dropped"]}
    for model in summary["models"]:
        own = {"model": model["name"], "rank": model["rank"]}
        for name in summary["models"][1]["differences"]:
            value = model["metrics"].get(name)
            yield {**shared, **own, "name": name, **model["differences"].get(name, {"a": value, "b": value})}
        yield from ({**_class_change_row(change), **own} for change in model["classes"])


def _ranked_slice_rows(summary: RankingSummary, group: RankingSlice) -> Iterator[Row]:
    for name, values in group["metrics"].items():
        first = values[0]
        for model, value in zip(summary["models"], values, strict=True):
            change = None if first is None or value is None else value - first
            figures = {"a": first, "b": value, "estimate": change, "rows": group["n"]}
            yield {"kind": "metric", "model": model["name"], "name": name, **figures}


def _test_rows(tests: Tests, dropped: Mapping[str, int]) -> Iterator[Row]:
    for name, difference in tests["differences"].items():
        yield {"kind": "metric", "name": name, **difference, "rows": tests["n"], **dropped}
    test = tests["mcnemar"]
    yield {"kind": "test", "name": "mcnemar", "a": test["only_a"], "b": test["only_b"], "p_value": test["p_value"]}


def _comparison_rows(summary: ComparisonSummary) -> Iterator[Row]:
    yield from _test_rows(summary, summary["a"]["dropped"])
    yield from map(_class_change_row, summary["classes"])


def _diff_rows(summary: DiffSummary) -> Iterator[Row]:
    sizes = {"rows_a": summary["a"]["n"], "rows_b": summary["b"]["n"]}
    for name, difference in summary["differences"].items():
        row = {"kind": "metric", "name": name, **difference, **sizes}
        if name == "accuracy":
            row |= {"rate": summary["rate"], "mix": summary["mix"]}
        if name in summary["explained"]:
            row |= _prefixed({name: summary["explained"][name]})
        yield row
    yield from map(_class_change_row, summary["classes"])


def _class_change_row(change: ClassChange) -> Row:
    return {
        "kind": "class",
        "name": change["label"],
        "a": change["f1_a"],
        "b": change["f1_b"],
        "estimate": change["change"],
        "rows": change["support"],
    }


def _effect_row(group: DiffSlice) -> Row:
    before = group["accuracy_a"]
    after = group["accuracy_b"]
    return {
        "kind": "metric",
        "name": "accuracy",
        "a": before,
        "b": after,
        "estimate": None if before is None or after is None else after - before,
        "p_value": group["p_value"],
        "rate": group["rate"],
        "mix": group["mix"],
        "rows_a": group["n_a"],
        "rows_b": group["n_b"],
        **_prefixed(group["explained"]),
    }


def _prefixed(entries: Mapping[str, Mapping[str, Any]]) -> Row:
    return {f"{name}_{field}": value for name, entry in entries.items() for field, value in entry.items()}


def inert(value: Any) -> Any:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    if not isinstance(value, str):
        return value
    text = visible(value)
    return f"'{text}" if text.lstrip().startswith(tuple("=+-@\uff1d\uff0b\uff0d\uff20")) else text
