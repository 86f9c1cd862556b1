"""What a report of two results says: of two models on the same rows, or of two sets of rows."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from classtally._reports.sections import MAX_ROWS, Section, TextTable, in_reading_order, slice_tables
from classtally._reports.summary_types import (
    ClassChange,
    ComparisonSlice,
    ComparisonSummary,
    DifferenceEntry,
    DiffSlice,
    DiffSummary,
    PairSummary,
)
from classtally._reports.verdict import key_columns, slice_name, verdict
from classtally._reports.wording import (
    amount,
    headline,
    interval_note,
    key_part,
    known,
    namer,
    p_text,
    plural,
    ratio,
    source_lines,
)
from classtally._support.labels import Label
from classtally._support.terms import for_caller

_MAX_EFFECTS = 15
MAX_NAMED = 10  # classes or slices


class Headings(NamedTuple):
    """What the two sides and their difference are called."""

    a: str
    b: str
    change: str


MODELS = Headings("A", "B", "B - A")
PERIODS = Headings("before", "after", "change")


def model_names(summary: ComparisonSummary) -> Sequence[str]:
    """The columns that the predictions were read from, if they were."""
    columns = summary["source"]["columns"].get("pred")
    return columns if isinstance(columns, list) else (MODELS.a, MODELS.b)


def comparison_outline(summary: ComparisonSummary, models: Sequence[str]) -> list[Section]:
    """`models` names the two."""
    sections: list[Section] = [headline(summary["a"]), *source_lines(summary["a"], with_models=False)]
    if list(models) != [MODELS.a, MODELS.b]:
        sections.append(f"A is {models[0]}, B is {models[1]}")
    sections.append(_metrics(summary, MODELS))
    test = summary["mcnemar"]
    if test["only_a"] is not None and test["p_value"] is not None:
        sections.append(
            f"Only A is right on {plural(test['only_a'], 'row')}, only B on {test['only_b']:,}; "
            f"McNemar's exact p {p_text(test['p_value'])}"
        )
    sections.append(_test_note(summary, "paired "))
    sections += _moved_classes(summary, MODELS)
    sections += [_compared_slices(groups, count) for groups, count in slice_tables(summary)]
    return sections


def diff_outline(summary: DiffSummary, most: int = _MAX_EFFECTS) -> list[Section]:
    """No table of slices has more rows than `most`."""
    sections: list[Section] = [*verdict(summary), _metrics(summary, PERIODS)]
    sections += [f"Before: {headline(summary['a'])}", f"After: {headline(summary['b'])}"]
    sections += dict.fromkeys([*source_lines(summary["a"]), *source_lines(summary["b"])])
    sections.append(_test_note(summary, ""))
    sections += [_effects(summary, groups, most) for groups, _ in slice_tables(summary)]
    if summary["groups"]:
        sections += [
            "A slice's effect is its rate, from its own accuracy, plus its mix, from its share of the rows.",
            "Its p is for its own accuracy, corrected for the number of slices; * marks one below 0.05.",
        ]
    sections += _presence_lines(summary)
    sections += _moved_classes(summary, PERIODS)
    if summary["confusions"]:
        sections.append(_moved_confusions(summary))
    return sections


def _difference_cells(difference: DifferenceEntry) -> list[str]:
    change = ratio(difference["estimate"], known(difference), "+")
    return [ratio(difference["a"]), ratio(difference["b"]), change, p_text(difference["p_value"])]


def _metrics(summary: PairSummary, headings: Headings) -> TextTable:
    rows = [[name, *_difference_cells(difference)] for name, difference in summary["differences"].items()]
    return TextTable("", ["metric", *headings, "p"], rows)


def _test_note(summary: PairSummary, kind: str) -> str:
    if all(difference["p_value"] is None for difference in summary["differences"].values()):
        clusters = for_caller(python="clusters=", command="--cluster")
        return f"Intervals and p-values need rows; with weights or entities, they need {clusters}."
    return interval_note(summary["a"]["source"], summary["interval_level"], kind)


def class_changes_table(
    title: str, classes: Sequence[ClassChange], name: Callable[[Label], str], headings: Headings
) -> TextTable:
    rows = [
        [
            name(row["label"]),
            amount(row["support"]),
            ratio(row["f1_a"]),
            ratio(row["f1_b"]),
            ratio(row["change"], sign="+"),
        ]
        for row in classes
    ]
    return TextTable(title, ["class", "support", f"f1 {headings.a}", f"f1 {headings.b}", headings.change], rows)


def _moved_classes(summary: PairSummary, headings: Headings) -> Iterator[TextTable]:
    name = namer(summary["a"])
    gained = [row for row in reversed(summary["classes"]) if (row["change"] or 0) > 0]
    lost = [row for row in summary["classes"] if (row["change"] or 0) < 0]
    if gained:
        yield class_changes_table("Classes that gained most", gained[:MAX_NAMED], name, headings)
    if lost:
        yield class_changes_table("Classes that lost most", lost[:MAX_NAMED], name, headings)


def _compared_slices(groups: Sequence[ComparisonSlice], count: int) -> TextTable:
    ordered, order = in_reading_order(groups, lambda group: group["differences"]["macro_f1"]["estimate"])
    rows = [
        [
            *map(key_part, group["key"].values()),
            amount(group["n"]),
            *_difference_cells(group["differences"]["macro_f1"]),
        ]
        for group in ordered[:MAX_ROWS]
    ]
    title = f"Macro F1 by slice, {order.replace('worst', 'worst change')}"
    if count > len(rows):
        title += f" ({len(rows)} of {count:,})"
    columns = list(groups[0]["key"])
    return TextTable(title, [*columns, "rows", *MODELS, "p"], rows, len(columns))


def _effects(summary: DiffSummary, groups: Sequence[DiffSlice], most: int) -> TextTable:
    columns = key_columns(groups)
    title = f"Accuracy by {', '.join(columns)}, largest effect first"
    if len(groups) > most:
        title += f" ({most} of {len(groups):,})"
    blanks = [""] * (len(columns) - 1)
    rows = []
    for group in groups[:most]:
        names = [key_part(part) for part in group["key"].values()] if group["key"] else ["(no slice)", *blanks]
        rows.append([*names, *_effect_cells(group)])
    rows.append(["(all)", *blanks, *_effect_cells(_total(groups, summary["differences"]["accuracy"]))])
    header = [*columns, "effect", "rate", "mix", "before", "after", "p", "rows before", "rows after"]
    return TextTable(title, header, rows, len(columns))


def _effect_cells(group: DiffSlice) -> list[str]:
    mark = " *" if group["significant"] else ""
    return [
        ratio(group["effect"], sign="+"),
        ratio(group["rate"], sign="+"),
        ratio(group["mix"], sign="+"),
        ratio(group["accuracy_a"]),
        ratio(group["accuracy_b"]),
        group["presence"] or p_text(group["p_value"]) + mark,
        amount(group["n_a"]),
        amount(group["n_b"]),
    ]


def _total(groups: Sequence[DiffSlice], accuracy: DifferenceEntry) -> DiffSlice:
    return {
        "key": None,
        "n_a": sum(group["n_a"] for group in groups),
        "n_b": sum(group["n_b"] for group in groups),
        "accuracy_a": accuracy["a"],
        "accuracy_b": accuracy["b"],
        "rate": sum(group["rate"] for group in groups),
        "mix": sum(group["mix"] for group in groups),
        "effect": sum(group["effect"] for group in groups),
        "p_value": accuracy["p_value"],
        "significant": None,
        "presence": None,
    }


def _presence_lines(summary: DiffSummary) -> Iterator[str]:
    for presence in ("appeared", "vanished"):
        names = [slice_name(group) for group in summary["groups"] if group["presence"] == presence]
        if names:
            more = f" and {len(names) - MAX_NAMED:,} more" if len(names) > MAX_NAMED else ""
            yield f"Slices that {presence}: {'; '.join(names[:MAX_NAMED])}{more}"


def _moved_confusions(summary: DiffSummary) -> TextTable:
    name = namer(summary["a"])
    rows = [
        [name(cell["true"]), name(cell["predicted"]), f"{cell['a']:.2%}", f"{cell['b']:.2%}", f"{cell['change']:+.2%}"]
        for cell in summary["confusions"]
    ]
    return TextTable("Confusions that moved most, as shares of all rows", ["true", "predicted", *PERIODS], rows, 2)
