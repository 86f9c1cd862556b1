"""Where reports go, and sending them there."""

import os
import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from classtally._cli.terminal import write_all
from classtally._logs.sources.find import LogFile, identity
from classtally._reports.formats import DEFAULT_FORMAT, FORMATS, ReportFormat, format_for_suffix
from classtally._support.errors import FileError, InputError
from classtally._support.files import is_url, naming_file, write_atomically

_STDOUT = "-"


class Destination(NamedTuple):
    path: str
    format: ReportFormat


def _written(arguments: Namespace) -> list[tuple[str, str]]:
    """Each file that the command writes, after its flag."""
    paths = [("--save", getattr(arguments, "save", None)), ("--update", getattr(arguments, "update", None))]
    paths += [("--output", path) for path in arguments.output if path != _STDOUT]
    return [(flag, path) for flag, path in paths if path is not None]


def refuse_unwritable(arguments: Namespace) -> None:
    """Refuse before an hour of reading what would fail after it."""
    taken = set()
    for flag, path in _written(arguments):
        if not is_url(path) and (Path(path).is_dir() or not Path(path).absolute().parent.is_dir()):
            raise FileError(f"{flag} is {path}. Pass a file's name, in a folder that exists.")
        if identity(path) in taken and not path.startswith("/dev/"):
            raise InputError(f"{flag} would overwrite {path}, which this command also writes. Pass another path.")
        taken.add(identity(path))


def destinations(arguments: Namespace) -> list[Destination]:
    """With one report, --format wins over its suffix. With several, it is for those without a known suffix."""
    paths = arguments.output or [_STDOUT]
    by_flag = FORMATS.get(arguments.format)
    by_suffix = [format_for_suffix(Path(path).suffix) for path in paths]
    if len(paths) == 1:
        return [Destination(paths[0], by_flag or by_suffix[0] or DEFAULT_FORMAT)]
    if by_flag and all(by_suffix):
        raise InputError("With several --output, each suffix says its format. Leave out --format, or add --output -.")
    return [Destination(path, own or by_flag or DEFAULT_FORMAT) for path, own in zip(paths, by_suffix, strict=True)]


def refuse_overwriting(arguments: Namespace, files: Sequence[LogFile]) -> None:
    """A merge may save its total over a state that was passed by name, as a running total does."""
    written = _written(arguments)
    if not written:
        return
    read = [file.path for file in files if file.size is not None]
    read += filter(os.path.isfile, [*getattr(arguments, "map", ()), arguments.config or "", "/dev/stdin"])
    inputs = set(map(identity, read))
    is_whole_merge = arguments.command == "merge" and not (arguments.by or arguments.every or arguments.where)
    for flag, path in written:
        is_total = flag == "--save" and is_whole_merge and path in arguments.paths
        if identity(path) in inputs and not is_total:
            raise InputError(f"{flag} would overwrite {path}, which this command also reads. Pass another path.")


def write_report(report: str, destination: Destination) -> None:
    encoding = "utf-8"
    if destination.format.is_for_terminal and destination.path == _STDOUT:
        encoding = getattr(sys.stdout, "encoding", None) or encoding
    data = f"{report}\n".encode(encoding, "backslashreplace")
    try:
        if destination.path != _STDOUT:
            write_atomically(destination.path, data)
        elif sys.stdout is None:
            raise FileError("Standard output is closed. Pass --output.")
        else:
            with naming_file("write", "standard output"):
                write_all(sys.stdout, data)
    except BrokenPipeError:
        pass  # the reader has seen enough, as `head` does; the gates still decide the status
