"""What a comparison's report says, and the tables that it shares with a diff's."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from classtally._metrics.names import read_name
from classtally._reports.coverage import coverage_tables
from classtally._reports.entities import errors_by_side
from classtally._reports.sections import MAX_ROWS, Section, TextTable, in_reading_order, outside_tables, slice_tables
from classtally._reports.summary_types import (
    ClassChange,
    ComparisonSlice,
    ComparisonSummary,
    DifferenceEntry,
    PairSummary,
    ResultSummary,
)
from classtally._reports.verdict import model_names
from classtally._reports.wording import (
    MAX_COLUMNS,
    amount,
    answered_lines,
    capitalized,
    extremes_text,
    headline,
    interval_note,
    key_part,
    known,
    namer,
    p_text,
    plural,
    positive_lines,
    ratio,
    short_title,
    sign_of,
    slice_names,
    source_lines,
    title_of,
)
from classtally._support.labels import Label
from classtally._support.terms import for_caller

MAX_NAMED = 10  # classes or slices
_MACRO_AREAS = ("macro_roc_auc", "macro_average_precision")


class Headings(NamedTuple):
    """What the two sides and their difference are called."""

    a: str
    b: str
    change: str = "change"


def models_of(summary: ComparisonSummary) -> Headings:
    return Headings(*model_names(summary["source"]))


def comparison_outline(summary: ComparisonSummary) -> list[Section]:
    first = summary["a"]
    models = models_of(summary)
    sections: list[Section] = [summary["verdict"], headline(first), *positive_lines(first)]
    sections += source_lines(first, with_models=False)
    sections += answered_lines([models.a, models.b], summary["answered"])
    if (models.a, models.b) != ("A", "B"):  # gates know them as a and b
        sections.append(f"A is {models.a}, B is {models.b}")
    differences = shown_differences(summary["differences"], first)
    sections.append(metrics_table("", differences, models))
    test = summary["mcnemar"]
    if test["only_a"] is not None and test["p_value"] is not None:
        sections.append(
            f"Only {models.a} is right on {plural(test['only_a'], 'row')}, only {models.b} on {test['only_b']:,}; "
            f"McNemar's exact p {p_text(test['p_value'])}"
        )
    sections += notes_on_tests(differences, first, summary["interval_level"], "paired ")
    sections += extremes_lines(summary, models)
    sections += errors_by_side([models.a, models.b], [first["span_errors"], summary["b"]["span_errors"]])
    sections += moved_classes(summary, models)
    sections += [_compared_slices(summary, groups, count) for groups, count in slice_tables(summary)]
    return [*sections, *coverage_tables(summary, summary["source"]), *outside_tables(summary["source"])]


def shown_differences(differences: Mapping[str, DifferenceEntry], first: ResultSummary) -> dict[str, DifferenceEntry]:
    """The leading ones first. Of two classes, the positive one's areas take the place of their means."""
    others = [name for name in differences if not (first["positive"] and name in _MACRO_AREAS)]
    return {name: differences[name] for name in [*first["leading"], *others] if name in differences}


def difference_cells(difference: DifferenceEntry) -> list[str]:
    return [ratio(difference["a"]), ratio(difference["b"]), change_cell(difference), p_text(difference["p_value"])]


def change_cell(difference: DifferenceEntry) -> str:
    return ratio(difference["estimate"], known(difference), "+")


def metrics_table(title: str, differences: Mapping[str, DifferenceEntry], headings: Headings) -> TextTable:
    rows = [[name, *difference_cells(difference)] for name, difference in differences.items()]
    return TextTable(title, ["metric", *headings, "p"], rows)


def notes_on_tests(
    differences: Mapping[str, DifferenceEntry], first: ResultSummary, level: float, kind: str = ""
) -> list[str]:
    """What the brackets are, and how to get the tests that are missing."""
    clusters = for_caller(python="clusters=", command="--cluster")
    if all(difference["p_value"] is None for difference in differences.values()):
        return [f"Intervals and p-values need rows; with weights, entities or several labels, they need {clusters}."]
    tested = [name for name, difference in differences.items() if difference["p_value"] is not None]
    notes = [interval_note(first["source"], level, kind, tested)]
    untested = [
        name
        for name, difference in differences.items()
        if difference["p_value"] is None and difference["estimate"] is not None and not read_name(name).statistic
    ]
    if untested and not first["source"]["clustered"]:
        notes.append(f"To test the others too, pass {clusters} with the id of each row's user, or of the row itself.")
    return notes


def extremes_lines(summary: PairSummary, headings: Headings) -> Iterator[str]:
    for side, heading in ((summary["a"], headings.a), (summary["b"], headings.b)):
        for name, extremes in side["extremes"].items():
            yield f"{capitalized(title_of(side, name))}, {heading}: the slices run {extremes_text(extremes)}"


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


def moved_classes(summary: PairSummary, headings: Headings) -> Iterator[TextTable]:
    name = namer(summary["a"])
    gained = [row for row in reversed(summary["classes"]) if (row["change"] or 0) > 0]
    lost = [row for row in summary["classes"] if (row["change"] or 0) < 0]
    if gained:
        yield class_changes_table("Classes that gained most", gained[:MAX_NAMED], name, headings)
    if lost:
        yield class_changes_table("Classes that lost most", lost[:MAX_NAMED], name, headings)


def _compared_slices(summary: ComparisonSummary, groups: Sequence[ComparisonSlice], count: int) -> TextTable:
    """Both values of the first leading metric, and the change in each."""
    first, *others = [name for name in slice_names(summary) if name in groups[0]["differences"]][:MAX_COLUMNS]
    others = others if summary["leading"] else []

    def gain(group: ComparisonSlice) -> float | None:
        change = group["differences"][first]["estimate"]
        return None if change is None or first in group["lacks_class"] else sign_of(first) * change

    def cells(group: ComparisonSlice) -> Iterator[str]:
        differences = group["differences"]
        yield from ["n/a"] * 4 if first in group["lacks_class"] else difference_cells(differences[first])
        yield from ("n/a" if name in group["lacks_class"] else change_cell(differences[name]) for name in others)

    ordered, order = in_reading_order(groups, gain)
    rows = [[*map(key_part, group["key"].values()), amount(group["n"]), *cells(group)] for group in ordered[:MAX_ROWS]]
    title = f"{capitalized(title_of(summary['a'], first))} by slice, {order.replace('worst', 'worst change')}"
    if count > len(rows):
        title += f" ({len(rows)} of {count:,})"
    columns = list(groups[0]["key"])
    more = [f"change in {short_title(summary['a'], name)}" for name in others]
    return TextTable(title, [*columns, "rows", *models_of(summary), "p", *more], rows, len(columns))
