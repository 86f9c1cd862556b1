"""What a result, a comparison's result and a diff share: reports and gates."""

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from classtally._reports.focus import Asked, read_leading_name
from classtally._reports.formats import FORMATS, NOTEBOOK
from classtally._reports.gates.parsing import parse_gate
from classtally._reports.report import ReportOptions, check_gates, make_reports
from classtally._reports.wording import gate_scope
from classtally._state.settings import check_flag, whole_number
from classtally._support.errors import ClasstallyWarning, InputError, quote, warn
from classtally._support.labels import as_labels
from classtally._support.public import public

if TYPE_CHECKING:
    from classtally._reports.summary_types import GateOutcome

Texts = str | Iterable[str]


@public
class GateCheck(NamedTuple):
    """The outcome of a gate. It is true if the gate holds, so `all(result.check(...))` tests every one."""

    gate: str
    value: float  # NaN if it is undefined
    holds: bool
    reason: str  # it names the slice or the model, if the gate was checked for one

    def __bool__(self) -> bool:
        return self.holds


class Reportable:
    __slots__ = ()

    def report(
        self,
        format: str = "text",
        *,
        metrics: Texts = (),
        require: Texts = (),
        require_each: Texts = (),
        title: str | None = None,
        exclude: Any = None,
        intervals: bool = False,
        min_rows: int = 0,
    ) -> str:
        """The report that the command would write.

        Parameters
        ----------
        format
            "text", "json", "csv", "markdown", "html" or "junit". Text and CSV hold no warnings, so those are issued.
        metrics
            The names of those that lead the report. Slices are sorted by the first, and a diff explains it.
        require, require_each
            Gates on all rows, and on each slice, for the report to show. To act on their outcome, use `check`.
        title
            Of the report.
        exclude
            Classes to leave out of the averages.
        intervals
            Whether one result's report has 95% intervals. Those of comparisons and diffs always do.
        min_rows
            Smaller slices are neither shown nor gated.

        Examples
        --------
        >>> import classtally as ct
        >>> print(ct.score(["a", "a", "b"], ["a", "b", "b"]).report(metrics="recall[a]").splitlines()[1])
        recall of a 0.5000
        """
        if not isinstance(format, str) or format not in FORMATS:
            raise InputError(f"format is {quote(format)}. Pass one of {', '.join(map(repr, FORMATS))}.")
        if not isinstance(title, str | None):
            raise InputError(f"title is {quote(title)}. Pass a string.")
        options = _options(metrics, require, require_each, exclude, min_rows)
        options = options._replace(title=title, intervals=check_flag(intervals, "intervals"))
        reports = make_reports(self, [FORMATS[format]], options)
        if not FORMATS[format].shows_warnings:
            _warn(reports.warnings)
        return reports.texts[0]

    def check(
        self, require: Texts = (), *, each: Texts = (), min_rows: int = 0, exclude: Any = None
    ) -> list[GateCheck]:
        """The outcome of each gate in order, with fields `gate`, `value`, `holds` and `reason`.

        The gates in `each` are tested in every slice of `min_rows` rows or more. Each gives a record for every slice
        in which it fails, or else one for them all. In a comparison or a diff, a gate is on the change.

        Examples
        --------
        >>> import classtally as ct
        >>> r = ct.score(["a", "a", "b"], ["a", "b", "b"])
        >>> [(check.gate, check.holds) for check in r.check("recall[*]>=0.9")]
        [('recall[a]>=0.9', False), ('recall[b]>=0.9', True)]
        """
        options = _options((), require, each, exclude, min_rows)
        if not (options.require or options.require_each):
            raise InputError("There is no gate to check. Pass one, such as 'macro_f1>=0.8'.")
        outcomes, warnings = check_gates(self, options)
        _warn(warnings)
        return list(map(_record, outcomes))

    def _repr_html_(self) -> str:
        return make_reports(self, [NOTEBOOK], ReportOptions()).texts[0]


def _options(metrics: Texts, require: Texts, require_each: Texts, exclude: Any, min_rows: int) -> ReportOptions:
    names = [str(read_leading_name(name)) for name in _listed(metrics)]
    return ReportOptions(
        exclude=[] if exclude is None else as_labels(exclude, "exclude"),
        asked=Asked(names, 0 if min_rows == 0 else whole_number(min_rows, "min_rows")),
        require=list(map(parse_gate, _listed(require))),
        require_each=list(map(parse_gate, _listed(require_each))),
    )


def _listed(texts: Texts | None) -> list[str]:
    if texts is None:
        return []
    return list(texts) if isinstance(texts, Iterable) and not isinstance(texts, str) else [texts]


def _record(outcome: "GateOutcome") -> GateCheck:
    value = math.nan if outcome["value"] is None else float(outcome["value"])
    scope = gate_scope(outcome).strip()
    return GateCheck(
        outcome["gate"], value, outcome["holds"], f"{scope}, {outcome['reason']}" if scope else outcome["reason"]
    )


def _warn(texts: Iterable[str]) -> None:
    for text in texts:
        warn(ClasstallyWarning("report", text))
