"""A diff in plain sentences. Each figure in them stands in a table too."""

from collections.abc import Sequence

from classtally._reports.sections import slice_tables
from classtally._reports.summary_types import DifferenceEntry, DiffSlice, DiffSummary
from classtally._reports.wording import capitalized, key_part, namer, p_text, ratio, title_of

_ALIKE = 0.8  # the share of the largest effect that still counts as about the same


def verdict(summary: DiffSummary) -> list[str]:
    if not (summary["a"]["n"] and summary["b"]["n"]):
        return ["One side has no rows, so there is nothing to compare."]
    metric = "micro_f1" if summary["a"]["task"] == "spans" else "macro_f1"
    difference = summary["differences"][metric]
    sentences = [_change_sentence(title_of(summary["a"], metric), difference)]
    if summary["groups"]:
        sentences.append(_slice_sentence(summary))
    if sentence := _class_sentence(summary, difference["estimate"] or 0):
        sentences.append(sentence)
    return sentences


def _change_sentence(title: str, difference: DifferenceEntry) -> str:
    change = difference["estimate"]
    if not change:
        return f"{capitalized(title)} stayed at {ratio(difference['b'])}."
    verb = "rose" if change > 0 else "fell"
    sentence = f"{capitalized(title)} {verb} from {ratio(difference['a'])} to {ratio(difference['b'])}"
    p_value = difference["p_value"]
    if p_value is None:
        return f"{sentence}."
    return f"{sentence}, which {'is more than' if p_value < 0.05 else 'may be'} noise (p {p_text(p_value)})."


def _class_sentence(summary: DiffSummary, change: float) -> str:
    """About the class that moved furthest the same way as the whole, if any did."""
    excluded = {*summary["a"]["excluded"], *summary["b"]["excluded"]}
    classes = [row for row in summary["classes"] if (row["change"] or 0) * change > 0 and row["label"] not in excluded]
    if not classes:
        return ""
    row = classes[-1 if change > 0 else 0]
    return (
        f"The class that {'gained' if change > 0 else 'lost'} most is {namer(summary['a'])(row['label'])}, "
        f"from F1 {ratio(row['f1_a'])} to {ratio(row['f1_b'])}."
    )


def _slice_sentence(summary: DiffSummary) -> str:
    if all(group["presence"] for group in summary["groups"]):
        return "No slice is on both sides, so the slices don't explain the change."
    groups = _most_telling_table(summary)
    first = groups[0]
    change = ratio(summary["differences"]["accuracy"]["estimate"], sign="+")
    rate = ratio(sum(group["rate"] for group in groups), sign="+")
    mix = ratio(sum(group["mix"] for group in groups), sign="+")
    return (
        f"{title_of(summary['a'], 'accuracy').capitalize()} changed by {change}, of which {rate} is within the "
        f"slices by {' and '.join(key_columns(groups))} and {mix} is their mix; the largest effect, "
        f"{ratio(first['effect'], sign='+')}, is that of {slice_name(first)}, {_what_happened(first)}."
    )


def _most_telling_table(summary: DiffSummary) -> list[DiffSlice]:
    # A column with one value has the whole effect and explains nothing.
    tables = [groups for groups, count in slice_tables(summary) if count > 1] or [summary["groups"]]
    largest = max(abs(groups[0]["effect"]) for groups in tables)
    alike = [groups for groups in tables if abs(groups[0]["effect"]) >= _ALIKE * largest]
    # Of slices with about the same effect, the smallest points closest to the cause.
    return min(alike, key=lambda groups: groups[0]["n_a"] + groups[0]["n_b"])


def _what_happened(group: DiffSlice) -> str:
    if group["presence"]:
        return f"which {group['presence']}"
    mark = {True: " (significant)", False: " (not significant)", None: ""}[group["significant"]]
    return f"whose accuracy went from {ratio(group['accuracy_a'])} to {ratio(group['accuracy_b'])}{mark}"


def slice_name(group: DiffSlice) -> str:
    if not group["key"]:
        return "rows without a slice"
    return ", ".join(f"{column}={key_part(part)}" for column, part in group["key"].items())


def key_columns(groups: Sequence[DiffSlice]) -> list[str]:
    return next((list(group["key"]) for group in groups if group["key"]), [])
