"""Reports as one CSV table, with every class and slice at full precision."""

import csv
import io
from collections.abc import Iterator, Sequence
from typing import Any

from classtally._reports.outline import Summary
from classtally._support.text import visible

_RATIOS = ("precision", "recall", "f1")
_DROPPED = ("ignored", "skipped", "zero_weight", "filtered", "unlabelled", "unanswered")
_COLUMNS = (
    "label",
    "tp",
    "fp",
    "fn",
    "tn",
    "support",
    *_RATIOS,
    "f1_low",
    "f1_high",
    "accuracy",
    "rows",
    "classes_averaged",
    *_DROPPED,
)
_COMPARISON_COLUMNS = ("name", "a", "b", "estimate", "low", "high", "p_value", "rows", *_DROPPED)
_DIFF_COLUMNS = ("name", "a", "b", "estimate", "low", "high", "p_value", "rate", "mix", "rows_a", "rows_b")


def render_csv(summary: Summary) -> str:
    """`scope` is "gate", "all", "by COLUMN" or "slice".

    `kind` is "class" or an average; in a comparison, "metric" or "class".
    """
    kinds = {"comparison": (_COMPARISON_COLUMNS, _comparison_rows), "diff": (_DIFF_COLUMNS, _diff_rows)}
    columns: tuple[str, ...]
    columns, rows_of = kinds.get(summary["task"], (_COLUMNS, _rows))
    columns += ("gate", "value", "holds") * bool(summary["gates"])
    keys = list(next((group["key"] for group in summary["groups"] if group["key"]), ()))
    table: list[Sequence[Any]] = [["scope", *keys, "kind", *columns]]
    for gate in summary["gates"]:
        named = gate | {"gate": gate["gate"] + gate.get("scope", "")}
        table.append(["gate", *map((gate.get("slice") or {}).get, keys), "gate", *map(named.get, columns)])
    own = [(f"by {each['column']}", group) for each in summary["groups_by"] for group in each["groups"]]
    for scope, part in [("all", summary), *own, *(("slice", group) for group in summary["groups"])]:
        key = [*map((part.get("key") or {}).get, keys)]
        table += ([scope, *key, row["kind"], *map(row.get, columns)] for row in rows_of(part))
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_inert, row) for row in table)
    return text.getvalue().removesuffix("\n")


def _rows(part: Summary) -> Iterator[dict[str, Any]]:
    for row in part["classes"]:
        yield {"kind": "class", **row}
    metrics = part["metrics"]
    for average in ("macro", "micro", "weighted", "samples"):
        if f"{average}_f1" in metrics:
            yield {
                "kind": average,
                **{name: metrics[f"{average}_{name}"] for name in _RATIOS},
                **{f"f1_{side}": bound for side, bound in part["intervals"].get(f"{average}_f1", {}).items()},
                "accuracy": metrics.get("accuracy"),
                "rows": part["n"],
                "classes_averaged": part["classes_averaged"],
                **part.get("dropped", {}),
            }


def _comparison_rows(part: Summary) -> Iterator[dict[str, Any]]:
    for name, difference in part["differences"].items():
        yield {"kind": "metric", "name": name, **difference, "rows": part["n"], **part.get("a", {}).get("dropped", {})}
    test = part["mcnemar"]
    yield {"kind": "test", "name": "mcnemar", "a": test["only_a"], "b": test["only_b"], "p_value": test["p_value"]}
    for row in part.get("classes", ()):
        yield {
            "kind": "class",
            "name": row["label"],
            "a": row["f1_a"],
            "b": row["f1_b"],
            "estimate": row["change"],
            "rows": row["support"],
        }


def _diff_rows(part: Summary) -> Iterator[dict[str, Any]]:
    if "key" in part:
        a, b, rows = part["accuracy_a"], part["accuracy_b"], {"rows_a": part["n_a"], "rows_b": part["n_b"]}
        yield {
            **part,
            **rows,
            "kind": "metric",
            "name": "accuracy",
            "a": a,
            "b": b,
            "estimate": None if part["presence"] else b - a,
        }
        return
    for name, difference in part["differences"].items():
        split = {field: part[field] for field in ("rate", "mix") if name == "accuracy"}
        yield {
            "kind": "metric",
            "name": name,
            **difference,
            **split,
            "rows_a": part["a"]["n"],
            "rows_b": part["b"]["n"],
        }
    for row in part["classes"]:
        yield {"kind": "class", "name": row["label"], "a": row["f1_a"], "b": row["f1_b"], "estimate": row["change"]}


def _inert(value: Any) -> Any:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    if not isinstance(value, str):
        return value
    text = visible(value)
    return f"'{text}" if text.lstrip().startswith(tuple("=+-@\uff1d\uff0b\uff0d\uff20")) else text
