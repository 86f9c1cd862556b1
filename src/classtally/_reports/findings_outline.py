"""What a search for weak slices found, as data and in sentences."""

import shlex
from typing import Any, NamedTuple, TypedDict

from classtally._reports.sections import Section
from classtally._reports.summary_types import Source
from classtally._reports.wording import capitalized, key_part, p_text, plural, ratio

_LONGEST_VALUE = 300  # characters of a shown column, in the reports for people


class Rated(TypedDict):
    n: int
    value: float | None


class Mistake(TypedDict):
    """Where a row has several labels, a miss has no `predicted`, and a false alarm no `true`."""

    true: Any
    predicted: Any  # None for no answer
    count: int


class Example(TypedDict):
    location: str
    true: Any
    predicted: Any
    values: dict[str, str | None]  # of the shown columns


class FindingSummary(TypedDict):
    where: list[str]
    description: str
    n: int
    value: float
    expected: float
    p_value: float
    confusion: Mistake | None
    baseline: Rated | None
    examples: list[Example]


class FindingsSummary(TypedDict):
    metric: str
    value: float | None
    n: int
    baseline: Rated | None
    findings: list[FindingSummary]
    columns: list[str]
    passed_over: dict[str, str]
    min_rows: int
    dropped: dict[str, int]
    source: Source
    warnings: list[str]


class Wording(NamedTuple):
    """What the reports for people need beside the summary."""

    metric: str  # as it stands inside a sentence
    task: str
    heading: list[str]  # which rows were read, and how
    names: dict[Any, str]  # of the labels that have one

    @property
    def unit(self) -> str:
        return "token" if self.task == "spans" else "row"

    def name(self, answer: Any) -> str:
        """Of a label, or of a row's labels or tags."""
        if isinstance(answer, list):
            return f"[{(' ' if self.task == 'spans' else ', ').join(map(self.name, answer))}]"
        return "no answer" if answer is None else self.names.get(answer) or key_part(answer)


def overall(summary: FindingsSummary, wording: Wording) -> str:
    text = f"{capitalized(wording.metric)} is {ratio(summary['value'])}"
    if baseline := summary["baseline"]:
        text += f", and was {ratio(baseline['value'])} on the baseline's {plural(baseline['n'], wording.unit)}"
    count = len(summary["findings"])
    slices = plural(count, "slice") if count else "No slice"
    if baseline:
        return f"{text}. {slices} got worse than the whole did, beyond chance."
    return f"{text}. {slices} {'are' if count > 1 else 'is'} weak beyond chance."


def sentence(finding: FindingSummary, wording: Wording) -> str:
    baseline = finding["baseline"]
    expected = f"Their classes would lead one to expect {ratio(finding['expected'])}"
    if baseline and baseline["n"]:
        expected += f", going by the baseline's {plural(baseline['n'], wording.unit)} there"
    elif baseline:
        expected += ", and the baseline has no such rows"
    p_value = p_text(finding["p_value"])
    return (
        f"Where {finding['description']}, {wording.metric} is {ratio(finding['value'])} on "
        f"{plural(finding['n'], wording.unit)}. {expected} (p {p_value if p_value[0] == '<' else f'= {p_value}'})."
        f"{_commonest(finding['confusion'], wording)}"
    )


def _commonest(confusion: Mistake | None, wording: Wording) -> str:
    if confusion is None:
        return ""
    if wording.task == "single-label":
        return f" The commonest confusion is {mistake(confusion, wording)}, in {plural(confusion['count'], 'row')}."
    is_miss = confusion["predicted"] is None
    label = wording.name(confusion["true" if is_miss else "predicted"])
    verb = "missed" if is_miss else "falsely given"
    return f" The commonest mistake is {label} {verb}, {plural(confusion['count'], 'time')}."


def mistake(row: Mistake | Example, wording: Wording) -> str:
    verb = "given" if row["predicted"] is None else "taken for"
    return f"{wording.name(row['true'])} {verb} {wording.name(row['predicted'])}"


def flags(finding: FindingSummary) -> str:
    """For a shell."""
    return " ".join(f"--where{'=' if each[0] == '-' else ' '}{shlex.quote(each)}" for each in finding["where"])


def shown(value: str | None) -> str:
    text = key_part(value)
    return text if len(text) <= _LONGEST_VALUE else f"{text[: _LONGEST_VALUE - 3]}..."


def closing(summary: FindingsSummary) -> list[str]:
    """What was searched, and what was assumed."""
    lines = []
    if columns := summary["columns"]:
        lines.append(f"Searched {', '.join(columns)}, for slices of {plural(summary['min_rows'], 'row')} or more.")
    if passed_over := summary["passed_over"]:
        listed = ", ".join(f"{key_part(column)} ({reason})" for column, reason in passed_over.items())
        lines.append(f"Passed over {listed}.")
    clusters = summary["source"]["columns"].get("cluster")
    assumed = f"for the clusters in {clusters}" if clusters else "take the rows as independent"
    return [*lines, f"The p-values allow for the size of the search, and {assumed}."]


def findings_outline(summary: FindingsSummary, wording: Wording) -> list[Section]:
    """An empty line is a gap."""
    lines: list[Section] = [*wording.heading, overall(summary, wording)]
    for number, finding in enumerate(summary["findings"], 1):
        lines += ["", f"{number}. {sentence(finding, wording)}", f"   {flags(finding)}"]
        for example in finding["examples"]:
            values = (f"; {column}: {shown(value)}" for column, value in example["values"].items())
            lines.append(f"   {example['location']}: {mistake(example, wording)}{''.join(values)}")
    return [*lines, "", *closing(summary)]
