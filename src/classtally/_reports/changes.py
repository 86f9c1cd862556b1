"""What a report of two results says: of two models on the same rows, or of two sets of rows."""

from collections.abc import Sequence

from classtally._reports.outline import (
    MAX_ROWS,
    Section,
    Summary,
    TextTable,
    amount,
    headline,
    in_reading_order,
    interval_note,
    key_part,
    namer,
    plural,
    ratio,
    slice_tables,
    source_lines,
    title_of,
    with_gates,
)

MAX_EFFECTS = 15
_EFFECTS = ("effect", "rate", "mix")
_ALIKE = 0.8


def p_text(test: Summary) -> str:
    return "n/a" if test["p_value"] is None else "<0.0001" if test["p_value"] < 1e-4 else f"{test['p_value']:.4f}"


def _change(difference: Summary) -> list[str]:
    bounds = difference if difference["low"] is not None else None
    return [
        ratio(difference["a"]),
        ratio(difference["b"]),
        ratio(difference["estimate"], bounds, "+"),
        p_text(difference),
    ]


def _metrics(summary: Summary, header: Sequence[str]) -> TextTable:
    return TextTable(
        "", ["metric", *header, "p"], [[name, *_change(found)] for name, found in summary["differences"].items()]
    )


def _moved_classes(summary: Summary, sides: Sequence[str]) -> list[Section]:
    name, changed = namer(summary["a"]), [row for row in summary["classes"] if row["change"]]
    ends = {
        "Classes that gained most": [row for row in reversed(changed) if row["change"] > 0],
        "Classes that lost most": [row for row in changed if row["change"] < 0],
    }
    return [
        TextTable(
            title,
            ["class", "support", f"f1 {sides[0]}", f"f1 {sides[1]}", sides[2]],
            [
                [
                    name(row["label"]),
                    amount(row["support"]),
                    ratio(row["f1_a"]),
                    ratio(row["f1_b"]),
                    ratio(row["change"], sign="+"),
                ]
                for row in classes[:10]
            ],
        )
        for title, classes in ends.items()
        if classes
    ]


def comparison_outline(summary: Summary, models: Sequence[str]) -> list[Section]:
    """`models` names the two."""
    sides, test = ["A", "B", "B - A"], summary["mcnemar"]
    sections: list[Section] = [headline(summary["a"]), *source_lines(summary["a"], with_models=False)]
    sections += [f"A is {models[0]}, B is {models[1]}"] if list(models) != ["A", "B"] else []
    sections.append(_metrics(summary, sides))
    if test["p_value"] is not None:
        sections.append(
            f"Only A is right on {plural(test['only_a'], 'row')}, only B on {test['only_b']:,}; "
            f"McNemar's exact p {p_text(test)}"
        )
    sections += [_test_note(summary, "paired "), *_moved_classes(summary, sides)]
    for groups, count in slice_tables(summary):
        ordered, order = in_reading_order(groups, lambda group: group["differences"]["macro_f1"]["estimate"])
        rows = [
            [*map(key_part, group["key"].values()), amount(group["n"]), *_change(group["differences"]["macro_f1"])]
            for group in ordered[:MAX_ROWS]
        ]
        title = f"Macro F1 by slice, {order.replace('worst', 'worst change')}"
        title += f" ({len(rows)} of {count:,})" if count > len(rows) else ""
        sections.append(TextTable(title, [*groups[0]["key"], "rows", *sides, "p"], rows, len(groups[0]["key"])))
    return with_gates(summary, sections)


def _test_note(summary: Summary, kind: str) -> str:
    if all(found["p_value"] is None for found in summary["differences"].values()):
        return "Intervals and p-values need rows; with weights or entities, they need --cluster."
    return interval_note(summary["a"] | {"interval_level": summary["interval_level"]}, kind)


def slice_name(group: Summary) -> str:
    return (
        ", ".join(f"{name}={key_part(part)}" for name, part in (group["key"] or {}).items()) or "rows without a slice"
    )


def verdict(summary: Summary) -> list[str]:
    """A diff in plain sentences. Each figure in them stands in a table too."""
    if not (summary["a"]["n"] and summary["b"]["n"]):
        return ["One side has no rows, so there is nothing to compare."]
    metric = "micro_f1" if summary["a"]["task"] == "spans" else "macro_f1"
    found, title = summary["differences"][metric], title_of(summary["a"], metric)
    change, p_value = found["estimate"] or 0, found["p_value"]
    moved = f"{'rose' if change > 0 else 'fell'} from {ratio(found['a'])} to" if change else "stayed at"
    noise = (
        ""
        if p_value is None or not change
        else f", which {'is more than' if p_value < 0.05 else 'may be'} noise (p {p_text(found)})"
    )
    sentences = [f"{title[0].upper()}{title[1:]} {moved} {ratio(found['b'])}{noise}."]
    sentences += [_slice_sentence(summary)] if summary["groups"] else []
    excluded = {*summary["a"]["excluded"], *summary["b"]["excluded"]}
    classes = [row for row in summary["classes"] if (row["change"] or 0) * change > 0 and row["label"] not in excluded]
    if classes:
        row = classes[-1 if change > 0 else 0]
        sentences.append(
            f"The class that {'gained' if change > 0 else 'lost'} most is {namer(summary['a'])(row['label'])}, "
            f"from F1 {ratio(row['f1_a'])} to {ratio(row['f1_b'])}."
        )
    return sentences


def _slice_sentence(summary: Summary) -> str:
    if all(group["presence"] for group in summary["groups"]):
        return "No slice is on both sides, so the slices don't explain the change."
    # A column with one value has the whole effect and explains nothing.
    tables = [groups for groups, count in slice_tables(summary) if count > 1] or [summary["groups"]]
    largest = max(abs(groups[0]["effect"]) for groups in tables)
    # Of slices with about the same effect, the smallest points closest to the cause.
    groups = min(
        (groups for groups in tables if abs(groups[0]["effect"]) >= _ALIKE * largest),
        key=lambda groups: groups[0]["n_a"] + groups[0]["n_b"],
    )
    first, (rate, mix) = groups[0], (ratio(sum(group[part] for group in groups), sign="+") for part in ("rate", "mix"))
    mark = {True: " (significant)", False: " (not significant)", None: ""}[first["significant"]]
    own = f"whose accuracy went from {ratio(first['accuracy_a'])} to {ratio(first['accuracy_b'])}{mark}"
    change = ratio(summary["differences"]["accuracy"]["estimate"], sign="+")
    return (
        f"{title_of(summary['a'], 'accuracy').capitalize()} changed by {change}, of which {rate} is within the "
        f"slices by {' and '.join(key_columns(groups))} and {mix} is their mix; the largest effect, "
        f"{ratio(first['effect'], sign='+')}, is that of {slice_name(first)}, "
        f"{'which ' + first['presence'] if first['presence'] else own}."
    )


def key_columns(groups: Sequence[Summary]) -> list[str]:
    return next((list(group["key"]) for group in groups if group["key"]), [])


def effects_table(summary: Summary, groups: Sequence[Summary], most: int) -> TextTable:
    columns, accuracy = key_columns(groups), summary["differences"]["accuracy"]

    def row(names: Sequence[str], group: Summary, test: str) -> list[str]:
        return [
            *names,
            *[""] * (len(columns) - len(names)),
            *(ratio(group[field], sign="+") for field in _EFFECTS),
            *(ratio(group[field]) for field in ("accuracy_a", "accuracy_b")),
            test,
            *(amount(group[field]) for field in ("n_a", "n_b")),
        ]

    rows = [
        row(
            list(map(key_part, group["key"].values())) if group["key"] else ["(no slice)"],
            group,
            group["presence"] or p_text(group) + " *" * bool(group["significant"]),
        )
        for group in groups[:most]
    ]
    title = f"Accuracy by {', '.join(columns)}, largest effect first"
    title += f" ({len(rows)} of {len(groups):,})" if len(groups) > len(rows) else ""
    total = {field: sum(group[field] for group in groups) for field in (*_EFFECTS, "n_a", "n_b")}
    rows.append(row(["(all)"], total | {"accuracy_a": accuracy["a"], "accuracy_b": accuracy["b"]}, p_text(accuracy)))
    return TextTable(
        title, [*columns, *_EFFECTS, "before", "after", "p", "rows before", "rows after"], rows, len(columns)
    )


def diff_outline(summary: Summary, most: int = MAX_EFFECTS) -> list[Section]:
    sides, name = ["before", "after", "change"], namer(summary["a"])
    sections: list[Section] = [*verdict(summary), _metrics(summary, sides)]
    sections += [f"Before: {headline(summary['a'])}", f"After: {headline(summary['b'])}"]
    sections += [*dict.fromkeys([*source_lines(summary["a"]), *source_lines(summary["b"])]), _test_note(summary, "")]
    sections += [effects_table(summary, groups, most) for groups, _ in slice_tables(summary)]
    if summary["groups"]:
        sections.append(
            "A slice's effect is its rate, from its own accuracy, plus its mix, from its share of the rows."
        )
        sections.append("Its p is for its own accuracy, corrected for the number of slices; * marks one below 0.05.")
    for presence in ("appeared", "vanished"):
        if names := [slice_name(group) for group in summary["groups"] if group["presence"] == presence]:
            more = f" and {len(names) - 10:,} more" if len(names) > 10 else ""
            sections.append(f"Slices that {presence}: {'; '.join(names[:10])}{more}")
    sections += _moved_classes(summary, sides)
    if rows := [
        [name(cell["true"]), name(cell["predicted"]), *(f"{cell[side]:.2%}" for side in "ab"), f"{cell['change']:+.2%}"]
        for cell in summary["confusions"]
    ]:
        sections.append(
            TextTable("Confusions that moved most, as shares of all rows", ["true", "predicted", *sides], rows, 2)
        )
    return with_gates(summary, sections)
