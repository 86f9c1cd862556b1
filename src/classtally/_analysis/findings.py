"""What `find_slices` returns."""

import copy
import json
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from classtally._reports.findings_outline import FindingsSummary, Wording, findings_outline
from classtally._reports.sections import Section
from classtally._reports.text import lay_out
from classtally._support.errors import InputError, quote
from classtally._support.public import public

FORMATS = ("text", "json", "markdown", "html")


@public
class Finding(NamedTuple):
    """A slice in which the model is weak beyond chance. Its dicts are those of `Findings.to_dict`."""

    where: list[str]  # conditions that select exactly its rows, for `where=` or `--where`
    description: str
    n: int
    value: float
    expected: float  # for as many rows of the same true classes
    p_value: float  # corrected for the whole search
    confusion: dict[str, Any] | None  # the commonest: "true", "predicted" and "count"
    baseline: dict[str, Any] | None  # "n" and "value" of the same slice there
    examples: list[dict[str, Any]]  # wrong rows: "location", "true", "predicted" and the shown columns' "values"


@public
class Findings:
    """The outcome of `find_slices`: its findings, the strongest first, which can be indexed and iterated over.

    Examples
    --------
    >>> import classtally as ct, pyarrow as pa
    >>> table = pa.table({"label": [1] * 200, "pred": [0] * 40 + [1] * 160, "app": ["old"] * 50 + ["new"] * 150})
    >>> found = ct.find_slices(table)
    >>> found.value, [(each.where, each.value) for each in found]
    (0.8, [(['app=old'], 0.2)])
    """

    _summary: FindingsSummary
    _wording: tuple[Any, ...]  # a plain tuple, so that a pickle names no private module

    def __init__(self) -> None:
        raise TypeError("Get Findings from find_slices().")

    @property
    def metric(self) -> str:
        return self._summary["metric"]

    @property
    def value(self) -> float:
        """The metric on all the rows."""
        value = self._summary["value"]
        return math.nan if value is None else value

    @property
    def n(self) -> int:
        return self._summary["n"]

    @property
    def findings(self) -> list[Finding]:
        return [Finding(**each) for each in self.to_dict()["findings"]]

    @property
    def columns(self) -> list[str]:
        """Those that were searched."""
        return list(self._summary["columns"])

    @property
    def passed_over(self) -> dict[str, str]:
        """The other columns, each with the reason."""
        return dict(self._summary["passed_over"])

    def __len__(self) -> int:
        return len(self._summary["findings"])

    def __iter__(self) -> Iterator[Finding]:
        return iter(self.findings)

    def __getitem__(self, index: int) -> Finding:
        return self.findings[index]

    def to_dict(self) -> dict[str, Any]:
        """Everything in a report, as JSON values. The keys never depend on the data, and NaN is None."""
        return dict(copy.deepcopy(self._summary))

    def report(self, format: str = "text", *, title: str | None = None) -> str:
        """The report that the command would write, as "text", "json", "markdown" or "html"."""
        if not isinstance(format, str) or format not in FORMATS:
            raise InputError(f"format is {quote(format)}. Pass one of {', '.join(map(repr, FORMATS))}.")
        if not isinstance(title, str | None):
            raise InputError(f"title is {quote(title)}. Pass a string.")
        if format == "json":
            if title:
                raise InputError("JSON has no title. Leave it out.")
            return json.dumps(self._summary, indent=2, allow_nan=False)
        if format == "html":
            from classtally._reports.html_findings import render_findings_html

            return render_findings_html(self._summary, Wording(*self._wording), title or "Weak slices")
        sections = [*filter(None, [title]), *findings_outline(self._summary, Wording(*self._wording))]
        if format == "text":
            return lay_out(sections)
        from classtally._reports.markdown import render_markdown

        return render_markdown(self._as_paragraphs(sections))

    def _as_paragraphs(self, sections: list[Section]) -> list[Section]:
        return [*filter(None, sections), *(f"Warning: {warning}" for warning in self._summary["warnings"])]

    def _repr_html_(self) -> str:
        from classtally._reports.html_tables import notebook_html

        return notebook_html(self._as_paragraphs(findings_outline(self._summary, Wording(*self._wording))))

    def __str__(self) -> str:
        return self.report()

    def __repr__(self) -> str:
        return f"Findings(metric={self.metric!r}, value={self.value:.4f}, n={self.n}, findings={len(self)})"


def findings_of(summary: FindingsSummary, wording: Wording) -> Findings:
    made = object.__new__(Findings)
    made._summary = summary
    made._wording = tuple(wording)
    return made
