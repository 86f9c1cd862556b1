"""Streaming classification metrics: exact however the data was split, and near memory speed."""

from classtally._accumulator import Accumulator
from classtally._comparing.comparison import Comparison
from classtally._logs.score import score_files
from classtally._persistence import from_bytes, load
from classtally._result import Result
from classtally._streams.decayed import Decayed
from classtally._streams.window import Window
from classtally._support.errors import ClasstallyError

__version__ = "0.1.0"

__all__ = [
    "Accumulator",
    "ClasstallyError",
    "Comparison",
    "Decayed",
    "Result",
    "Window",
    "from_bytes",
    "load",
    "score_files",
]
