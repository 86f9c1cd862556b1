"""From paths, globs, folders and URLs to a list of files."""

import glob
import os
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple
from urllib.parse import unquote

from classtally._logs.sources.tables import Tables
from classtally._support.errors import ClasstallyWarning, InputError, MissingFileError, quote_some
from classtally._support.files import PathLike, file_system, is_url, naming_file

Warn = Callable[[ClasstallyWarning], None]

STDIN = "-"
_LOG = re.compile(
    r"(.*\.(csv|tsv|psv|jsonl|ndjson|json|parquet|pq|arrows?|feather|ipc)|(part-|0)[^.]*(\.c\d+|\.txt)?)(\.gz|\.zstd?)?"
)
_BACKUP = re.compile(r".*(\.(bak|backup|old|orig|tmp|temp|swp|part|partial|crc|crdownload|inprogress|_copying_)|~)")


class LogFile(NamedTuple):
    """A file, or a part of one: some row groups, or the lines that start in a range of bytes."""

    path: str
    size: int | None  # None for a pipe
    row_groups: range | None = None
    span: range | None = None
    data: bytes | None = None  # what has come through a pipe so far

    @property
    def name(self) -> str:
        return "standard input" if self.path == STDIN else self.path

    @property
    def folders(self) -> dict[str, str | None]:
        """The keys and values of Hive-style `key=value` folders."""
        path = self.path if is_url(self.path) else os.path.abspath(self.path).replace(os.sep, "/")
        pairs = (part.split("=", 1) for part in path.split("/")[:-1] if "=" in part) if "=" in path else ()
        return {unquote(key): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value) for key, value in pairs}


def is_log(name: str) -> bool:
    return bool(_LOG.fullmatch(name.lower()))  # Hadoop's have no suffix


def identity(path: PathLike) -> str:
    """The same for every name of one file."""
    if is_url(path):
        system, inner = file_system(path)
        if not getattr(system, "local_file", False):
            return str(system.unstrip_protocol(inner))
        path = inner
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return os.path.realpath(path)
    return f"{status.st_dev}:{status.st_ino}" if status.st_ino else os.path.realpath(path)


def find_files(
    paths: PathLike | Iterable[PathLike], warn: Warn, wanted: Callable[[str], bool] = is_log
) -> list[LogFile]:
    """Each file once, in order. In folders, only those with `wanted` names."""
    given = [os.fspath(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    if not given:
        raise InputError("No file is given. Pass files, globs or folders, or - for standard input.")
    found, tables = dict[str, LogFile](), Tables()
    for pattern in map(_local_if_possible, given):
        with naming_file("read", pattern):
            files, is_named = _remote(pattern, warn, wanted) if is_url(pattern) else _local(pattern, warn, wanted)
            live = tables.live(pattern, [file.path for file in files], is_named, warn)
        if not files:
            raise MissingFileError(f"No file matches {pattern}. Check the path.")
        for file in files:
            if file.path in live and found.setdefault(identity(file.path), file) is not file:
                warn(ClasstallyWarning("repeated file", f"{file.path} is named more than once, and is counted once."))
    if not found:
        raise MissingFileError(f"The table at {given[0]} has no live file. Check the job that wrote it.")
    return list(found.values())


def log_file(path: PathLike) -> LogFile:
    path = _local_if_possible(os.fspath(path))
    with naming_file("read", path):
        if is_url(path):
            system, inner = file_system(path)
            return LogFile(path, system.size(inner))
        return LogFile(path, os.stat(path).st_size if path != STDIN and os.path.isfile(path) else None)


def _local_if_possible(path: str) -> str:
    return path.removeprefix("file://") if path.startswith("file:///") else os.path.expanduser(path)


def _local(pattern: str, warn: Warn, wanted: Callable[[str], bool]) -> tuple[list[LogFile], bool]:
    """The files, and whether the pattern is the name of one."""
    if pattern == STDIN or (os.path.exists(pattern) and not os.path.isdir(pattern)):
        return [log_file(pattern)], True
    paths: list[str] = []
    for match in [pattern] if os.path.isdir(pattern) else _matched(pattern, sorted(set(_glob(pattern))), warn):
        if not os.path.isdir(match):
            paths.append(match)
        elif not ("**" in pattern and pattern.endswith("*")):  # such a pattern lists the files inside too
            inside = [os.path.join(parent, name) for parent, names in _walk(match) for name in names]
            paths += _chosen(match, inside, warn, wanted, match == pattern)
    return list(map(log_file, paths)), False


def _remote(pattern: str, warn: Warn, wanted: Callable[[str], bool]) -> tuple[list[LogFile], bool]:
    (system, inner), scheme = file_system(pattern), pattern.partition("://")[0]
    system.invalidate_cache()
    if scheme in ("http", "https") or (not glob.has_magic(inner) and system.isfile(inner)):
        return [log_file(pattern)], True
    entries = system.glob(inner, detail=True) if glob.has_magic(inner) else {inner: {"type": "directory"}}
    sizes: dict[str, Any] = {}
    for match in _matched(inner, sorted(entries), warn):
        if entries[match]["type"] != "directory":
            sizes[match] = entries[match]["size"]
        elif not ("**" in inner and inner.endswith("*")) and (inside := system.find(match, detail=True)):
            names = [
                path for path in inside if not any(map(_is_marker, path[len(match) :].split("/"))) and path[-1] != "/"
            ]
            chosen = _chosen(f"{scheme}://{match}", names, warn, wanted, match == inner)
            sizes |= {path: inside[path]["size"] for path in chosen}
    return [LogFile(f"{scheme}://{path}", size) for path, size in sizes.items()], False


def _glob(pattern: str) -> Iterator[str]:
    """With a `**` that enters each folder once, however many links lead to it."""
    if (parts := re.fullmatch(r"((?:.*?/)??)\*\*(?:/(.*))?", pattern, re.DOTALL)) is None:
        yield from glob.glob(pattern)
        return
    for root in glob.glob(parts[1]) if parts[1] else ["."]:
        for folder, _ in _walk(root):
            yield from _glob(os.path.join(glob.escape(folder), parts[2] or "*").removeprefix("./" * (not parts[1])))


def _matched(pattern: str, matches: list[str], warn: Warn) -> list[str]:
    """Without markers and backups, unless the pattern spells them out."""
    spelled = pattern.split("/")

    def is_hidden(part: str) -> bool:
        return (
            _is_marker(part)
            and part not in spelled
            and not any(own[:1] == part[0] and glob.has_magic(own) for own in spelled)
        )

    matches = [path for path in matches if not any(map(is_hidden, path.split("/")))]
    backups = [path for path in matches if _BACKUP.fullmatch(path.lower()) and not _BACKUP.fullmatch(pattern.lower())]
    _warn_of(pattern, backups, warn)
    return sorted(set(matches).difference(backups))


def _walk(root: str) -> Iterator[tuple[str, list[str]]]:
    def refuse(error: OSError) -> None:
        with naming_file("read", error.filename):
            raise error

    entered = {identity(root), identity(os.path.join(root, os.pardir))}
    for parent, folders, names in os.walk(root, onerror=refuse, followlinks=True):
        new = {
            identity(os.path.join(parent, name)): name for name in sorted(folders, reverse=True) if not _is_marker(name)
        }
        folders[:] = [name for folder, name in new.items() if folder not in entered]
        entered.update(new)
        yield parent, [name for name in names if not _is_marker(name)]


def _chosen(folder: str, paths: list[str], warn: Warn, wanted: Callable[[str], bool], is_named: bool) -> list[str]:
    chosen = sorted(path for path in paths if wanted(os.path.basename(path)))
    if is_named and not chosen:
        raise MissingFileError(f"The folder {folder} holds no file of a kind that is read here. Name the files.")
    _warn_of(folder, sorted(set(paths).difference(chosen)), warn)
    return chosen


def _warn_of(place: str, others: list[str], warn: Warn) -> None:
    if names := sorted(map(os.path.basename, others)):
        warn(
            ClasstallyWarning(
                "other files", f"Passed over in {place}: {quote_some(names)}. To read such a file, name it."
            )
        )


def _is_marker(name: str) -> bool:
    """Hidden files, and the _SUCCESS and _temporary that engines leave."""
    return name.startswith((".", "_")) and "=" not in name and name not in (".", "..")
