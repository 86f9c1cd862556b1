"""What a command has counted or loaded, on its way to the report."""

import os
from argparse import Namespace
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from classtally._logs.options import OPTIONS, LogOptions
from classtally._logs.sources.find import LogFile


class Counted(NamedTuple):
    result: Any
    title: str
    warnings: list[str]
    failure: BaseException | None = None  # what ended a watch early; raised once the reports are written
    printed: Collection[str] = ()  # the warnings that a watch has printed as it met them


def options_of(arguments: Namespace) -> LogOptions:
    names = {row.name for row in OPTIONS}
    return LogOptions(**{name: value for name, value in vars(arguments).items() if name in names}, progress=True)


def title_of(files: Sequence[LogFile]) -> str:
    return os.path.basename(files[0].name) + (f" and {len(files) - 1:,} more" if len(files) > 1 else "")
