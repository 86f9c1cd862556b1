"""Streaming classification metrics: exact however the data was split, and near memory speed."""

from classtally._accumulator import Accumulator
from classtally._errors import ClasstallyError
from classtally._metrics.result import Result
from classtally._persistence import from_bytes, load

__version__ = "0.1.0"

__all__ = ["Accumulator", "ClasstallyError", "Result", "from_bytes", "load"]
