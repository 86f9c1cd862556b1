"""Reports as one CSV table, with every class and slice at full precision.

A row's `scope` is "gate", "all", "by COLUMN" or "slice". Its `kind` is "gate", "class" or an average; in a comparison
or a diff, "gate", "metric", "test" or "class".
"""

import csv
import io
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from classtally._metrics.registry import parse
from classtally._reports import selection
from classtally._reports.scores import COUNT_COLUMNS
from classtally._reports.summary_types import (
    ClassChange,
    ComparisonSummary,
    DiffSlice,
    DiffSummary,
    GateOutcome,
    Key,
    Scores,
    Slices,
    SliceT,
    Summary,
    Tests,
)
from classtally._support.text import visible

Row = Mapping[str, Any]  # by column; those that it lacks are empty

_DROPPED = ("ignored", "skipped", "zero_weight", "filtered", "unlabelled", "unanswered")
_DIFFERENCE = ("name", "a", "b", "estimate", "low", "high", "p_value")


class _Block(NamedTuple):
    """Rows that are about the same part of the data."""

    scope: str
    key: Key | None
    rows: Iterable[Row]


def render_csv(summary: Summary) -> str:
    columns, blocks = _columns_and_blocks(summary)
    if summary["gates"]:
        columns += ["gate", "value", "holds"]
    if summary["task"] != "comparison" and summary["task"] != "diff":
        columns += [column for column in _further_columns(summary) if column not in columns]
    keys = next((list(block.key) for block in blocks if block.scope == "slice" and block.key), [])
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(inert, ["scope", *keys, "kind", *columns]))
    for block in [*map(_gate_block, summary["gates"]), *blocks]:
        key = [(block.key or {}).get(column) for column in keys]
        for row in block.rows:
            writer.writerow(map(inert, [block.scope, *key, row["kind"], *map(row.get, columns)]))
    return text.getvalue().removesuffix("\n")


def _columns_and_blocks(summary: Summary) -> tuple[list[str], list[_Block]]:
    if summary["task"] == "comparison":
        columns = [*_DIFFERENCE, "rows", *_DROPPED]
        whole = _comparison_rows(summary)
        slices = [_Block(scope, group["key"], _test_rows(group, {})) for scope, group in _scoped(summary)]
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
        whole = _score_rows(summary, summary["dropped"])
        slices = [_Block(scope, group["key"], _score_rows(group, {})) for scope, group in _scoped(summary)]
    return columns, [_Block("all", None, whole), *slices]


def _scoped(summary: Slices[SliceT]) -> Iterator[tuple[str, SliceT]]:
    for column in summary["groups_by"]:
        for group in column["groups"]:
            yield f"by {column['column']}", group
    for group in summary["groups"]:
        yield "slice", group


def _gate_block(gate: GateOutcome) -> _Block:
    row = {"kind": "gate", "gate": gate["gate"] + gate.get("scope", ""), "value": gate["value"], "holds": gate["holds"]}
    return _Block("gate", gate.get("slice"), [row])


def _further_columns(scores: Scores) -> list[str]:
    """The other metrics, and the bounds of intervals. They come last, so that no earlier column changes its place."""
    names = [
        *selection.shown_overall(scores),
        *selection.shown_top_k(scores),
        *selection.shown_areas(scores),
        *selection.shown_losses(scores),
    ]
    bounds = [f"{parse(name).base}_{end}" for name in scores["intervals"] for end in ("low", "high")]
    return list(dict.fromkeys([*(parse(name).base for name in names), *bounds]))


def _figures(scores: Scores, average: str) -> Row:
    """By column, for the row of one average. A metric that takes no average is in every such row."""
    figures = {}
    for name, value in scores["metrics"].items():
        parsed = parse(name)
        if parsed.average not in (None, average):
            continue
        figures[parsed.base] = value
        if bounds := scores["intervals"].get(name):
            figures[f"{parsed.base}_low"] = bounds["low"]
            figures[f"{parsed.base}_high"] = bounds["high"]
    return figures


def _score_rows(scores: Scores, dropped: Mapping[str, int]) -> Iterator[Row]:
    for entry in scores["classes"]:
        yield {"kind": "class", **entry}
    for average in selection.shown_averages(scores):
        yield {
            "kind": average,
            **_figures(scores, average),
            "rows": scores["n"],
            "classes_averaged": scores["classes_averaged"],
            **dropped,
        }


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
    }


def inert(value: Any) -> Any:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    if not isinstance(value, str):
        return value
    text = visible(value)
    return f"'{text}" if text.lstrip().startswith(tuple("=+-@\uff1d\uff0b\uff0d\uff20")) else text
