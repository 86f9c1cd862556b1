"""Three models or more: their summary, made from that of each with the first, and what their report says."""

import math
from collections.abc import Sequence

import numpy as np

from classtally._metrics.distributions import holm
from classtally._metrics.slicing import Slicing
from classtally._metrics.tables import ResultTables
from classtally._reports.changes import Headings, change_cell, metrics_table, notes_on_tests, shown_differences
from classtally._reports.coverage import coverage_of, coverage_tables
from classtally._reports.entities import errors_by_side
from classtally._reports.focus import Focus
from classtally._reports.scores import numbers
from classtally._reports.sections import MAX_ROWS, Section, TextTable, in_reading_order, outside_tables, slice_tables
from classtally._reports.slices import goodness, shown, slicings
from classtally._reports.summary_types import (
    ByColumn,
    ComparisonSummary,
    ModelEntry,
    RankingSlice,
    RankingSummary,
    Source,
)
from classtally._reports.verdict import model_names, ranking_verdict
from classtally._reports.wording import (
    MAX_COLUMNS,
    amount,
    answered_lines,
    capitalized,
    headline,
    key_part,
    leading_names,
    p_text,
    positive_lines,
    ratio,
    sign_of,
    source_lines,
    title_of,
)


def ranking_summary(
    pairs: Sequence[ComparisonSummary], sides: Sequence[ResultTables], source: Source, focus: Focus, most: int | None
) -> RankingSummary:
    """`pairs` are of the first model with each later one, and `sides` are the tables of every model."""
    first = pairs[0]["a"]
    first["source"] = source
    metric = focus.leading[0].key
    for name in pairs[0]["differences"]:
        entries = [pair["differences"][name] for pair in pairs]
        for entry, p_value in zip(entries, corrected([entry["p_value"] for entry in entries]), strict=True):
            entry["p_value"] = p_value

    names = model_names(source, len(sides))
    leading = [pair["differences"][metric] for pair in pairs]
    values = [leading[0]["a"], *(entry["b"] for entry in leading)]  # None where the class has no rows
    ranks = _ranks(values, sign_of(metric))
    models: list[ModelEntry] = [
        {
            "name": names[0],
            "answered": pairs[0]["answered"][0],
            "rank": ranks[0],
            "metrics": first["metrics"],
            "differences": {},
            "classes": [],
            "span_errors": first["span_errors"],
        }
    ]
    for name, rank, pair in zip(names[1:], ranks[1:], pairs, strict=True):
        models.append(
            {
                "name": name,
                "answered": pair["answered"][1],
                "rank": rank,
                "metrics": pair["b"]["metrics"],
                "differences": pair["differences"],
                "classes": pair["classes"],
                "span_errors": pair["b"]["span_errors"],
            }
        )
    for model, value in zip(models, values, strict=True):
        model["metrics"] = {**model["metrics"], metric: value}

    *coarse, finest = slicings(sides[0])
    by_column: list[ByColumn[RankingSlice]] = [
        {"column": slicing.names[0], "count": len(slicing), "groups": _slices(slicing, sides, focus, most)}
        for slicing in coarse
    ]
    return {
        "n": first["n"],
        "task": "ranking",
        "verdict": ranking_verdict(first, metric, models),
        "leading": pairs[0]["leading"],
        "interval_level": pairs[0]["interval_level"],
        "models": models,
        "groups_by": by_column,
        "group_count": len(finest),
        "groups": _slices(finest, sides, focus, most),
        "a": first,
        "source": source,
        **coverage_of(sides[0], only_gaps=most is not None),
        "gates": [],
        "warnings": list(dict.fromkeys(warning for pair in pairs for warning in pair["warnings"])),
    }


def corrected(p_values: Sequence[float | None]) -> list[float | None]:
    """By Holm's method. A test that couldn't be made takes no part."""
    values = np.array(p_values, float)
    is_made = ~np.isnan(values)
    values[is_made] = holm(values[is_made])
    return numbers(values)


def _ranks(values: Sequence[float | None], sign: int) -> list[int]:
    signed = [-math.inf if value is None else sign * value for value in values]
    return [1 + sum(other > own for other in signed) for own in signed]


def _slices(slicing: Slicing, sides: Sequence[ResultTables], focus: Focus, most: int | None) -> list[RankingSlice]:
    """Those in which the first model is worst, if there are too many."""
    of_models = [Slicing(side, slicing.names) for side in sides]
    values = {
        measure.key: np.array([each.each(measure.judged_value) for each in of_models]) for measure in focus.tested
    }
    rows = slicing.each(lambda stack: stack.n)
    return [
        {
            "key": dict(zip(slicing.names, slicing.keys[index], strict=True)),
            "n": int(rows[index]),
            "metrics": {name: numbers(table[:, index]) for name, table in values.items()},
        }
        for index in shown(slicing, lambda: goodness(slicing, focus.first), most).tolist()
    ]


def ranked(summary: RankingSummary) -> list[ModelEntry]:
    return sorted(summary["models"], key=lambda model: model["rank"])


def ranking_outline(summary: RankingSummary) -> list[Section]:
    first = summary["a"]
    baseline, *later = summary["models"]
    sections: list[Section] = [summary["verdict"], headline(first), *positive_lines(first)]
    sections += source_lines(first, with_models=False)
    names = [model["name"] for model in summary["models"]]
    sections += answered_lines(names, [model["answered"] for model in summary["models"]])
    sections.append(_ranking(summary))
    sections += notes_on_tests(later[0]["differences"], first, summary["interval_level"], "paired ")
    if any(difference["p_value"] is not None for difference in later[0]["differences"].values()):
        sections.append(
            f"Each p is against {baseline['name']}, corrected for the {len(later)} tests by Holm's method. "
            "The intervals are not corrected."
        )
    for model in later:
        differences = shown_differences(model["differences"], first)
        title = f"{model['name']} against {baseline['name']}"
        sections.append(metrics_table(title, differences, Headings(baseline["name"], model["name"])))
    sections += errors_by_side(names, [model["span_errors"] for model in summary["models"]])
    for groups, count in slice_tables(summary):
        sections += [_slice_table(summary, name, groups, count) for name in list(groups[0]["metrics"])[:MAX_COLUMNS]]
    return [*sections, *coverage_tables(summary, summary["source"]), *outside_tables(summary["source"])]


def _ranking(summary: RankingSummary) -> TextTable:
    metric = leading_names(summary)[0]
    title = title_of(summary["a"], metric)
    rows = []
    for model in ranked(summary):
        difference = model["differences"].get(metric)
        test = ["", ""] if difference is None else [change_cell(difference), p_text(difference["p_value"])]
        rows.append([model["name"], str(model["rank"]), ratio(model["metrics"][metric]), *test])
    header = ["model", "rank", title, f"change from {summary['models'][0]['name']}", "p"]
    return TextTable(f"Models, ranked by {title}", header, rows)


def _slice_table(summary: RankingSummary, metric: str, groups: Sequence[RankingSlice], count: int) -> TextTable:
    def goodness_of_first(group: RankingSlice) -> float | None:
        value = group["metrics"][metric][0]
        return None if value is None else sign_of(metric) * value

    ordered, order = in_reading_order(groups, goodness_of_first)
    names = [model["name"] for model in summary["models"]]
    rows = [
        [*map(key_part, group["key"].values()), amount(group["n"]), *map(ratio, group["metrics"][metric])]
        for group in ordered[:MAX_ROWS]
    ]
    order = order.replace("worst", f"{names[0]}'s worst")
    title = f"{capitalized(title_of(summary['a'], metric))} by slice, {order}"
    if count > len(rows):
        title += f" ({len(rows)} of {count:,})"
    columns = list(groups[0]["key"])
    return TextTable(title, [*columns, "rows", *names], rows, len(columns))
