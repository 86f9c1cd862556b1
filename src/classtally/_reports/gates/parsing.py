"""Reading a gate, which needs no result, so that a mistake is refused before any counting."""

import operator
import re
from typing import NamedTuple

from classtally._metrics.cases import MEAN
from classtally._metrics.names import Request, read_name
from classtally._reports.focus import require_one_number
from classtally._support.errors import InputError, quote
from classtally._support.terms import for_caller

ROW_SHARES = ("skipped", "unanswered", "unlabelled")  # of the rows that were read
_FIGURES = ("low", "high", "p_value")
_OPERATORS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt, "==": operator.eq}
_GATE = (
    r"\s*(?:(?P<side>[ab])\.)?(?P<name>\w.*?)"
    r"\s*(?P<operator>[<>]=?|==)"
    r"\s*(?P<bound>[+-]?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?)\s*"
)


class Gate(NamedTuple):
    text: str
    side: str | None  # "a" or "b", in a comparison or a diff; without it, the gate is on the difference
    request: Request
    operator: str
    bound: float
    figure: str | None  # one of `_FIGURES`, if it is on the request's interval or test, and not on its value

    @property
    def tests_rows(self) -> bool:
        """Whether it needs an interval over rows or clusters. That of a mean over slices needs only the slices."""
        return self.figure is not None and self.request.statistic is None

    @property
    def is_on_rows(self) -> bool:
        """Whether it is on their number, or on a share that was left out, and not on a metric."""
        return self.request.name in ("n", *ROW_SHARES)

    def holds(self, value: float) -> bool:
        """Never for NaN."""
        return bool(_OPERATORS[self.operator](value, self.bound))


def parse_gate(text: str) -> Gate:
    match = re.fullmatch(_GATE, text) if isinstance(text, str) else None
    if match is None or (match["side"] and match["name"].endswith(".p_value")):
        advice = for_caller(python="Pass text such as", command="Write it in quotes, so that the shell leaves > alone:")
        raise InputError(
            f"The gate {quote(text)} can't be read. {advice} "
            "'macro_f1>=0.8', 'macro_f1.low>=0.8', 'recall[cat]>0.9' or 'n>=1000'."
        )
    name = re.sub(r"^n\[", "support[", match["name"])
    bound = float(match["bound"])
    if name in ROW_SHARES and bound >= 1:
        raise InputError(
            f"The gate {quote(text)} is on a share of the rows. Pass a bound below 1, as in '{name}<=0.01'."
        )
    request, figure = (Request(name), None) if name in ("n", *ROW_SHARES) else _read_metric(name)
    return Gate(text.strip(), match["side"], request, match["operator"], bound, figure)


def _read_metric(text: str) -> tuple[Request, str | None]:
    name, _, figure = text.rpartition(".")
    has_figure = figure in _FIGURES
    request = read_name(name) if has_figure else read_name(text, ("p_value",))
    require_one_number(request)
    if has_figure and request.statistic not in (None, MEAN):
        raise InputError(f"{quote(name)} has no .{figure}. Only a metric and its .{MEAN} have intervals and tests.")
    return request, figure if has_figure else None


def require_one_result(gate: Gate) -> None:
    """Refuse a gate that needs two."""
    if gate.side or gate.figure == "p_value":
        pairs = for_caller(python="a comparison or a diff", command="classtally compare and diff")
        raise InputError(f"The gate {quote(gate.text)} is for {pairs}. Use a metric, or its .low or .high.")


def require_for_slices(gate: Gate) -> None:
    """Refuse a gate that no one slice can be tested by."""
    if gate.request.name == "skipped" or gate.request.statistic:
        flag = for_caller(python="require", command="--require")
        raise InputError(f"The gate {quote(gate.text)} is about all rows. Pass it as {flag}.")
