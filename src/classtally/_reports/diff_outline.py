"""What a diff's report says: how the leading metric changed, and which slices and classes did it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from classtally._reports.changes import (
    MAX_NAMED,
    Headings,
    extremes_lines,
    metrics_table,
    moved_classes,
    notes_on_tests,
    shown_differences,
)
from classtally._reports.coverage import coverage_tables
from classtally._reports.entities import errors_by_side
from classtally._reports.sections import Section, TextTable, outside_tables, slice_tables
from classtally._reports.summary_types import DiffSlice, DiffSummary, SliceEffect
from classtally._reports.wording import (
    MAX_COLUMNS,
    amount,
    capitalized,
    headline,
    key_equations,
    key_part,
    namer,
    p_text,
    positive_lines,
    ratio,
    source_lines,
    title_of,
)

PERIODS = Headings("before", "after")
CLASSES_KEY = "(classes)"  # the effect of the classes that only one side has
_MAX_EFFECTS = 15
_ALIKE = 0.8  # the share of the largest effect that still counts as about the same
_INVISIBLE = 5e-5  # at four decimals


class Parts(NamedTuple):
    """What one table of slices makes of a change. They add up to it."""

    rate: float
    mix: float
    classes: float
    unlisted: float  # of the slices that are too small to be shown


def diff_outline(summary: DiffSummary, most: int = _MAX_EFFECTS) -> list[Section]:
    """No table of slices has more rows than `most`."""
    before = summary["a"]
    after = summary["b"]
    differences = shown_differences(summary["differences"], before)
    sections: list[Section] = [*opening(summary), metrics_table("", differences, PERIODS)]
    sections += [f"Before: {headline(before)}", f"After: {headline(after)}"]
    sections += dict.fromkeys([*source_lines(before), *source_lines(after)])
    sections += notes_on_tests(differences, before, summary["interval_level"])
    sections += extremes_lines(summary, PERIODS)
    if summary["groups"]:
        for name in list(summary["explained"])[:MAX_COLUMNS]:
            sections += [_effects(summary, name, groups, most) for groups, _ in slice_tables(summary)]
        sections += _notes_on_effects(summary)
    sections += _presence_lines(summary)
    sections += errors_by_side([PERIODS.a, PERIODS.b], [before["span_errors"], after["span_errors"]])
    for period, side in ((PERIODS.a, before), (PERIODS.b, after)):
        sections += coverage_tables(side, side["source"], f"Coverage {period}", most)
        sections += outside_tables(side["source"], f"Commonest answers that are no label, {period}")
    sections += moved_classes(summary, PERIODS)
    if summary["confusions"]:
        sections.append(_moved_confusions(summary))
    return sections


def opening(summary: DiffSummary) -> list[str]:
    sentences = [summary["verdict"]]
    if not (summary["a"]["n"] and summary["b"]["n"]):
        return sentences
    name = next(iter(summary["explained"]))
    if summary["groups"] and summary["differences"][name]["estimate"] is not None:
        sentences.append(_slice_sentence(summary, name))
    if sentence := _class_sentence(summary):
        sentences.append(sentence)
    positives = dict.fromkeys([*positive_lines(summary["a"]), *positive_lines(summary["b"])])
    if len(positives) > 1:
        return [*sentences, *(f"{line} ({period})." for period, line in zip(PERIODS, positives, strict=False))]
    return [*sentences, *(f"{line}." for line in positives)]


def largest_first(groups: Sequence[DiffSlice], name: str) -> list[DiffSlice]:
    """By their effect on a metric, or where effects don't add up, by their own change."""
    return sorted(groups, key=lambda group: -_size(group["explained"][name]))


def _size(effect: SliceEffect) -> float:
    return abs(effect["change"] or 0) if effect["effect"] is None else abs(effect["effect"])


def parts_of(summary: DiffSummary, name: str, groups: Sequence[DiffSlice]) -> Parts:
    whole = summary["explained"][name]
    rate = sum(group["explained"][name]["rate"] or 0 for group in groups)
    mix = sum(group["explained"][name]["mix"] or 0 for group in groups)
    return Parts(rate, mix, whole["classes"] or 0, (whole["rate"] or 0) + (whole["mix"] or 0) - rate - mix)


def key_columns(groups: Sequence[DiffSlice]) -> list[str]:
    return next((list(group["key"]) for group in groups if group["key"]), [])


def _slice_name(group: DiffSlice) -> str:
    return key_equations(group["key"]) if group["key"] else "rows without a slice"


def _class_sentence(summary: DiffSummary) -> str:
    """About the class that moved furthest the same way as the mean, where a mean of F1 leads."""
    name = summary["leading"][0] if summary["leading"] else next(iter(summary["explained"]))
    if name not in ("macro_f1", "micro_f1", "weighted_f1"):
        return ""
    change = summary["differences"][name]["estimate"] or 0
    excluded = {*summary["a"]["excluded"], *summary["b"]["excluded"]}
    classes = [row for row in summary["classes"] if (row["change"] or 0) * change > 0 and row["label"] not in excluded]
    if not classes:
        return ""
    row = classes[-1 if change > 0 else 0]
    return (
        f"The class that {'gained' if change > 0 else 'lost'} most is {namer(summary['a'])(row['label'])}, "
        f"from F1 {ratio(row['f1_a'])} to {ratio(row['f1_b'])}."
    )


def _slice_sentence(summary: DiffSummary, name: str) -> str:
    if all(group["presence"] for group in summary["groups"]):
        return "No slice is on both sides, so the slices don't explain the change."
    title = title_of(summary["a"], name)
    groups = _most_telling_table(summary, name)
    first = groups[0]
    if not _size(first["explained"][name]) and not summary["explained"][name]["classes"]:
        return f"No slice has a change in {title}."
    cause = f"{_slice_name(first)}, {_what_happened(first, name, title)}"
    if not summary["explained"][name]["adds_up"]:
        return f"The slices' own changes in {title} don't add up to the whole's; the largest is that of {cause}."
    parts = parts_of(summary, name, groups)
    shares = [
        f"{_signed(parts.rate)} is within the slices by {' and '.join(key_columns(groups))}",
        f"{_signed(parts.mix)} is their mix",
    ]
    if abs(parts.classes) >= _INVISIBLE:
        shares.append(f"{_signed(parts.classes)} is from classes that only one side has")
    if abs(parts.unlisted) >= _INVISIBLE:
        shares.append(f"{_signed(parts.unlisted)} is from smaller slices")
    return (
        f"{capitalized(title)} changed by {_signed(sum(parts))}, of which {', '.join(shares[:-1])} and {shares[-1]}; "
        f"the largest effect, {_signed(first['explained'][name]['effect'])}, is that of {cause}."
    )


def _signed(value: float | None) -> str:
    return ratio(value, sign="+")


def _most_telling_table(summary: DiffSummary, name: str) -> list[DiffSlice]:
    # A column with one value has the whole effect and explains nothing.
    tables = [groups for groups, count in slice_tables(summary) if count > 1] or [summary["groups"]]
    tables = [largest_first(groups, name) for groups in tables]
    sizes = [_size(groups[0]["explained"][name]) for groups in tables]
    alike = [groups for groups, size in zip(tables, sizes, strict=True) if size >= _ALIKE * max(sizes)]
    # Of slices with about the same effect, the smallest points closest to the cause.
    return min(alike, key=lambda groups: groups[0]["n_a"] + groups[0]["n_b"])


def _what_happened(group: DiffSlice, name: str, title: str) -> str:
    if group["presence"]:
        return f"which {group['presence']}"
    own = group["explained"][name]
    mark = {True: " (significant)", False: " (not significant)", None: ""}[own["significant"]]
    return f"whose {title} went from {ratio(own['a'])} to {ratio(own['b'])}{mark}"


def _effects(summary: DiffSummary, name: str, groups: Sequence[DiffSlice], most: int) -> TextTable:
    adds_up = summary["explained"][name]["adds_up"]
    columns = key_columns(groups)
    title = f"{capitalized(title_of(summary['a'], name))} by {', '.join(columns)}, "
    title += "largest effect first" if adds_up else "largest change first"
    if len(groups) > most:
        title += f" ({most} of {len(groups):,})"
    figures = ["effect", "rate", "mix"] if adds_up else ["change"]
    header = [*columns, *figures, "before", "after", "p", "rows before", "rows after"]

    def row(names: Sequence[str], cells: Sequence[str]) -> list[str]:
        padded = [*names, *[""] * (len(columns) - len(names)), *cells]
        return padded + [""] * (len(header) - len(padded))

    rows = [
        row(list(map(key_part, (group["key"] or {"": "(no slice)"}).values())), _effect_cells(group, name))
        for group in largest_first(groups, name)[:most]
    ]
    whole = summary["differences"][name]
    changes = [whole["estimate"]]
    if adds_up:
        parts = parts_of(summary, name, groups)
        changes += [parts.rate, parts.mix]
        for key, effect in ((CLASSES_KEY, parts.classes), ("(smaller slices)", parts.unlisted)):
            if abs(effect) >= _INVISIBLE:
                rows.append(row([key], [_signed(effect)]))
    values = [ratio(whole["a"]), ratio(whole["b"]), p_text(whole["p_value"])]
    rows.append(row(["(all)"], [*map(_signed, changes), *values, amount(summary["a"]["n"]), amount(summary["b"]["n"])]))
    return TextTable(title, header, rows, len(columns))


def _effect_cells(group: DiffSlice, name: str) -> list[str]:
    own = group["explained"][name]
    changes = [own["change"]] if own["effect"] is None else [own["effect"], own["rate"], own["mix"]]
    test = group["presence"] or p_text(own["p_value"]) + (" *" if own["significant"] else "")
    return [*map(_signed, changes), ratio(own["a"]), ratio(own["b"]), test, amount(group["n_a"]), amount(group["n_b"])]


def _notes_on_effects(summary: DiffSummary) -> Iterator[str]:
    explained = summary["explained"]
    if any(each["adds_up"] for each in explained.values()):
        yield "A slice's effect is its rate, from its own rows, plus its mix, from its share of all rows."
        yield "Its p is for its own change, corrected for the number of slices; * marks one below 0.05."
    if any(abs(each["classes"] or 0) >= _INVISIBLE for each in explained.values()):
        yield f"{CLASSES_KEY} is the effect of classes that have rows, or predictions, on one side only."
    if names := [title_of(summary["a"], name) for name, each in explained.items() if not each["adds_up"]]:
        yield f"The slices' own changes in {' and '.join(names)} don't add up to the change of the whole."


def _presence_lines(summary: DiffSummary) -> Iterator[str]:
    for presence in ("appeared", "vanished"):
        names = [_slice_name(group) for group in summary["groups"] if group["presence"] == presence]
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
