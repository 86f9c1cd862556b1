"""From paths, globs and folders to a list of files."""

import glob
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from classtally._support.errors import ClasstallyWarning, InputError, MissingFileError, quote_some
from classtally._support.files import PathLike, naming_file

Warn = Callable[[ClasstallyWarning], None]

STDIN = "-"
_LOG_SUFFIXES = {
    ".csv",
    ".tsv",
    ".psv",
    ".jsonl",
    ".ndjson",
    ".json",
    ".parquet",
    ".pq",
    ".arrow",
    ".arrows",
    ".feather",
    ".ipc",
}


class LogFile(NamedTuple):
    """A file, or some row groups of one."""

    path: str
    size: int | None  # None for a pipe
    row_groups: range | None = None

    @property
    def name(self) -> str:
        return "standard input" if self.path == STDIN else self.path

    @property
    def folders(self) -> dict[str, str | None]:
        """The keys and values of Hive-style `key=value` folders."""
        pairs = (part.split("=", 1) for part in os.path.abspath(self.path).split(os.sep)[:-1] if "=" in part)
        return {unquote(key): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value) for key, value in pairs}


def is_log(path: Path) -> bool:
    name = Path(path.name.lower().removesuffix(".gz").removesuffix(".zst").removesuffix(".zstd"))
    return name.suffix in _LOG_SUFFIXES or name.name.startswith(("part-", "0"))  # Hadoop's have no suffix


def find_files(
    paths: PathLike | Iterable[PathLike], warn: Warn, wanted: Callable[[Path], bool] = is_log
) -> list[LogFile]:
    """Each file once, in order. In folders, only the `wanted` ones."""
    given = [os.fspath(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    if not given:
        raise InputError("No file is given. Pass files, globs or folders, or - for standard input.")
    found: dict[str, LogFile] = {}
    for pattern in given:
        for path in _expand(pattern, warn, wanted):
            if (identity := os.path.realpath(path)) in found:
                warn(ClasstallyWarning("repeated file", f"{path} is named more than once, and is counted once."))
            else:
                found[identity] = log_file(path)
    return list(found.values())


def log_file(path: PathLike) -> LogFile:
    with naming_file("read", path):
        return LogFile(os.fspath(path), os.stat(path).st_size if path != STDIN and os.path.isfile(path) else None)


def _expand(pattern: str, warn: Warn, wanted: Callable[[Path], bool]) -> Iterator[str]:
    pattern = os.path.expanduser(pattern)
    if pattern == STDIN or os.path.exists(pattern):
        matches = [pattern]
    else:
        matches = [
            path for path in sorted(glob.glob(pattern, recursive=True)) if not _is_marker(os.path.basename(path))
        ]
    if not matches:
        raise MissingFileError(f"No file matches {pattern}. Check the path.")
    for match in matches:
        if not os.path.isdir(match):
            yield match
        elif not ("**" in pattern and pattern.endswith("*")):  # such a pattern lists the files inside too
            yield from _files_in(match, warn, wanted)


def _files_in(folder: str, warn: Warn, wanted: Callable[[Path], bool]) -> list[str]:
    def refuse(error: OSError) -> None:
        with naming_file("read", error.filename):
            raise error

    files = []
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        folders[:] = [name for name in folders if not _is_marker(name)]
        files += [Path(parent, name) for name in names if not _is_marker(name)]
    chosen = sorted(str(file) for file in files if wanted(file))
    if not chosen:
        raise MissingFileError(f"The folder {folder} holds no file of a kind that is read here. Name the files.")
    if others := sorted(file.name for file in files if not wanted(file)):
        warn(
            ClasstallyWarning(
                "other files", f"Passed over in {folder}: {quote_some(others)}. To read such a file, name it."
            )
        )
    return chosen


def _is_marker(name: str) -> bool:
    """Hidden files, and the _SUCCESS and _temporary that engines leave."""
    return name.startswith((".", "_")) and "=" not in name
