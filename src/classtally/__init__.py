"""Streaming classification metrics: exact however the data was split, and near memory speed."""

from typing import TYPE_CHECKING

from classtally._support import old_names as _old_names

if TYPE_CHECKING:
    from classtally._analysis.diff import Diff, Effect, diff
    from classtally._analysis.findings import Finding, Findings
    from classtally._analysis.leaderboard import Leaderboard, leaderboard
    from classtally._api.accumulator import Accumulator, score
    from classtally._api.comparison import Comparison
    from classtally._api.comparison_result import ComparisonResult, McNemar
    from classtally._api.decayed import Decayed
    from classtally._api.loading import from_bytes, load
    from classtally._api.pair import Change
    from classtally._api.reporting import GateCheck
    from classtally._api.result import Confusion, Result, TwoByTwo
    from classtally._api.window import Window
    from classtally._logs.find import find_slices
    from classtally._logs.score import score_files, score_table
    from classtally._metrics.curves import Curve
    from classtally._metrics.intervals import Difference, Interval
    from classtally._support.errors import ClasstallyError, ClasstallyWarning

__version__ = "0.3.0"

__all__ = [
    "Accumulator",
    "Change",
    "ClasstallyError",
    "ClasstallyWarning",
    "Comparison",
    "ComparisonResult",
    "Confusion",
    "Curve",
    "Decayed",
    "Diff",
    "Difference",
    "Effect",
    "Finding",
    "Findings",
    "GateCheck",
    "Interval",
    "Leaderboard",
    "McNemar",
    "Result",
    "TwoByTwo",
    "Window",
    "diff",
    "find_slices",
    "from_bytes",
    "leaderboard",
    "load",
    "score",
    "score_files",
    "score_table",
]

# Each name is imported when it is first used, so that the command loads only what it needs.
_HOMES = {
    "Accumulator": "_api.accumulator",
    "Change": "_api.pair",
    "ClasstallyError": "_support.errors",
    "ClasstallyWarning": "_support.errors",
    "Comparison": "_api.comparison",
    "ComparisonResult": "_api.comparison_result",
    "Confusion": "_api.result",
    "Curve": "_metrics.curves",
    "Decayed": "_api.decayed",
    "Diff": "_analysis.diff",
    "Difference": "_metrics.intervals",
    "Effect": "_analysis.diff",
    "Finding": "_analysis.findings",
    "Findings": "_analysis.findings",
    "GateCheck": "_api.reporting",
    "Interval": "_metrics.intervals",
    "Leaderboard": "_analysis.leaderboard",
    "McNemar": "_api.comparison_result",
    "Result": "_api.result",
    "TwoByTwo": "_api.result",
    "Window": "_api.window",
    "diff": "_analysis.diff",
    "find_slices": "_logs.find",
    "from_bytes": "_api.loading",
    "leaderboard": "_analysis.leaderboard",
    "load": "_api.loading",
    "score": "_api.accumulator",
    "score_files": "_logs.score",
    "score_table": "_logs.score",
}

_old_names.install()

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'classtally' has no attribute {name!r}")
        globals()[name] = value = getattr(__import__(f"classtally.{_HOMES[name]}", fromlist=[name]), name)
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
