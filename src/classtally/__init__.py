"""Streaming classification metrics: exact however the data was split, and near memory speed."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from classtally._accumulator import Accumulator, score
    from classtally._comparing.comparison import Comparison
    from classtally._comparing.diff import diff
    from classtally._logs.score import score_files
    from classtally._persistence import from_bytes, load
    from classtally._result import Result
    from classtally._streams.decayed import Decayed
    from classtally._streams.window import Window
    from classtally._support.errors import ClasstallyError

__version__ = "0.2.0"

__all__ = [
    "Accumulator",
    "ClasstallyError",
    "Comparison",
    "Decayed",
    "Result",
    "Window",
    "diff",
    "from_bytes",
    "load",
    "score",
    "score_files",
]

# Each name is imported when it is first used, so that the command loads only what it needs.
_HOMES = {
    "Accumulator": "_accumulator",
    "ClasstallyError": "_support.errors",
    "Comparison": "_comparing.comparison",
    "Decayed": "_streams.decayed",
    "Result": "_result",
    "Window": "_streams.window",
    "diff": "_comparing.diff",
    "from_bytes": "_persistence",
    "load": "_persistence",
    "score": "_accumulator",
    "score_files": "_logs.score",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'classtally' has no attribute {name!r}")
        globals()[name] = value = getattr(__import__(f"classtally.{_HOMES[name]}", fromlist=[name]), name)
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
