"""From paths, globs, folders and URLs to a list of files."""

import glob
import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from classtally._logs.sources.cursor import Cursor
from classtally._logs.sources.formats import FORMATS
from classtally._logs.sources.handle import Snapshot
from classtally._logs.sources.listing import Listing, addressing
from classtally._logs.sources.memory import MemoryTable
from classtally._logs.sources.remote import Version
from classtally._logs.sources.tables import Tables
from classtally._support.errors import ClasstallyWarning, InputError, MissingFileError, quote_some
from classtally._support.files import PathLike, file_system, is_http, is_url, naming_file
from classtally._support.urls import without_secrets

Warn = Callable[[ClasstallyWarning], None]
PassOver = Callable[[str, list[str]], None]  # told of a location, and of the files there that aren't read

STDIN = "-"
_ENDINGS = "|".join(re.escape(suffix) for each in FORMATS for suffix in each.suffixes)
_HADOOP_PART = r"(part-|0)[^.]*(\.c\d+|\.txt)?"  # which may have no suffix
_LOG = re.compile(rf"(.*({_ENDINGS})|{_HADOOP_PART})(\.gz|\.zstd?)?")
_BACKUP = re.compile(r".*(\.(bak|backup|old|orig|tmp|temp|swp|part|partial|crc|crdownload|inprogress|_copying_)|~)")


class LogFile(NamedTuple):
    """A file, or a part of one: some row groups, or the lines that start in a range of bytes."""

    path: str
    size: int | None  # None for a pipe
    row_groups: range | None = None
    byte_range: range | None = None
    data: bytes | None = None  # what has come through a pipe so far
    table: str | None = None  # the folder of the Delta table or Spark stream that lists it
    snapshot: Snapshot | None = None  # what to read, whatever the path leads to by now
    cursor: Cursor | None = None  # where to go on; reading moves it
    version: Version | None = None  # behind a URL
    memory: MemoryTable | None = None  # in place of a file. `path` is then its name.

    @property
    def name(self) -> str:
        return "standard input" if self.path == STDIN else without_secrets(self.path)

    def is_pipe(self) -> bool:
        """A file that vanished as it was listed has no size either."""
        if self.size is not None:
            return False
        try:
            return self.path == STDIN or is_url(self.path) or not stat.S_ISREG(os.stat(self.path).st_mode)
        except OSError:
            return False

    @property
    def folders(self) -> dict[str, str | None]:
        """The keys and values of Hive-style `key=value` folders."""
        if self.memory is not None:
            return {}
        path = self.name if is_url(self.path) else os.path.abspath(self.path).replace(os.sep, "/")
        if is_http(path):
            path = path.replace("%3D", "=")
        if "=" not in path:
            return {}
        pairs = (part.split("=", 1) for part in path.split("/")[:-1] if "=" in part)
        return {unquote(key): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value) for key, value in pairs}


def is_log(name: str) -> bool:
    return bool(_LOG.fullmatch(name.lower()))


def identity(path: PathLike) -> str:
    """The same for every name of one file."""
    if is_url(path):
        system, inner = file_system(path)
        if not getattr(system, "local_file", False):
            host = urlsplit(str(path)).netloc.rpartition("@")[2]
            return str(system.unstrip_protocol(inner if host in inner else f"{host}/{inner}"))
        path = inner
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return os.path.realpath(path)
    return f"{status.st_dev}:{status.st_ino}" if status.st_ino else os.path.realpath(path)


def find_files(
    paths: PathLike | Iterable[PathLike] | MemoryTable,
    warn: Warn,
    wanted: Callable[[str], bool] = is_log,
    is_expected: Callable[[str], bool] = lambda _: False,
) -> list[LogFile]:
    """Each file once, in order. In folders, only those with `wanted` names; others draw a warning unless expected."""
    if isinstance(paths, MemoryTable):
        return [log_file(paths)]
    patterns = [os.fspath(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    if not patterns:
        raise InputError("No file is given. Pass files, globs or folders, or - for standard input.")

    def pass_over(location: str, others: list[str]) -> None:
        if names := sorted(os.path.basename(path) for path in others if not is_expected(path)):
            text = f"Passed over in {location}: {quote_some(names)}. To read such a file, name it."
            warn(ClasstallyWarning("other files", text))

    found: dict[str, LogFile] = {}
    tables = Tables()
    for pattern in map(local_if_possible, patterns):
        with naming_file("read", pattern):
            files = _live_files(pattern, tables, pass_over, wanted, warn)
        for file in files:
            if found.setdefault(identity(file.path), file) is not file:
                warn(ClasstallyWarning("repeated file", f"{file.path} is named more than once, and is counted once."))
    if not found:
        raise MissingFileError(f"The table at {patterns[0]} has no live file. Check the job that wrote it.")
    return list(found.values())


def _live_files(
    pattern: str, tables: Tables, pass_over: PassOver, wanted: Callable[[str], bool], warn: Warn
) -> list[LogFile]:
    listing: Callable[..., tuple[list[LogFile], bool]] = _local
    if is_url(pattern):
        listing = _on_server if is_http(pattern) else partial(_in_store, tables)
    files, is_named = listing(pattern, pass_over, wanted)
    if not files:
        raise MissingFileError(f"No file matches {pattern}. Check the path.")
    if is_named:
        tables.warn_if_in_one(files[0].path, warn)
        return files
    if not tables.read_logs(file.path for file in files):
        return files
    # A commit may have come between the listing and the log. Every file that the log names is there by now.
    files, _ = listing(pattern, lambda location, others: None, wanted)
    tables.require_whole(pattern, [file.path for file in files])
    return [file._replace(table=tables.root_of(file.path)) for file in files if tables.is_live(file.path)]


def log_file(path: PathLike | MemoryTable) -> LogFile:
    if isinstance(path, MemoryTable):
        return LogFile(path.name, 0 if path.can_be_read_again else None, memory=path)
    path = local_if_possible(os.fspath(path))
    if is_url(path):
        with naming_file("read", path):
            system, inner = file_system(path)
            return _remote_file(path, system.info(inner))
    try:
        status = None if path == STDIN else os.stat(path)
    except (OSError, ValueError):  # opening it will say why
        status = None
    return LogFile(path, status.st_size if status and stat.S_ISREG(status.st_mode) else None)


def local_if_possible(path: str) -> str:
    return path.removeprefix("file://") if path.startswith("file:///") else os.path.expanduser(path)


def _local(pattern: str, pass_over: PassOver, wanted: Callable[[str], bool]) -> tuple[list[LogFile], bool]:
    """The files, and whether the pattern is the name of one."""
    if pattern == STDIN or (os.path.exists(pattern) and not os.path.isdir(pattern)):
        return [log_file(pattern)], True
    paths: list[str] = []
    matches = [pattern] if os.path.isdir(pattern) else _matched(pattern, sorted(set(_glob(pattern))), pass_over)
    for match in matches:
        if not os.path.isdir(match):
            paths.append(match)
        elif not _lists_contents(pattern):
            inside = [os.path.join(parent, name) for parent, names in _walk(match) for name in names]
            paths += _chosen(match, inside, pass_over, wanted, match == pattern)
    return list(map(log_file, paths)), False


def _on_server(pattern: str, pass_over: PassOver, wanted: Callable[[str], bool]) -> tuple[list[LogFile], bool]:
    """Over HTTP, a folder is a page of links."""
    system, _ = file_system(pattern)
    system.invalidate_cache()
    if "*" in pattern and "?" not in pattern and not system.exists(pattern):
        entries = system.glob(pattern, detail=True) or system.glob(pattern.replace("=", "%3D"), detail=True)
        named = [url.rstrip("/") + "/" if entries[url]["type"] == "directory" else url for url in entries]
        matches = _matched(pattern, named, pass_over)
    else:
        details = system.info(pattern)
        if details.get("mimetype") != "text/html" or not details["url"].endswith("/") or "?" in pattern:
            return [_remote_file(pattern, details)], True
        matches = [pattern.rstrip("/") + "/"]
    urls = []
    for match in matches:
        if not match.endswith("/"):
            urls.append(match)
        elif not _lists_contents(pattern):
            inside = [url for url in system.find(match) if _is_visible(url, match)]
            links = [url for url in inside if "?" not in url]  # the others sort the page
            urls += _chosen(match, links, pass_over, wanted, len(matches) == 1)
    return [log_file(url) for url in urls if "?" not in url], False


def _in_store(
    tables: Tables, pattern: str, pass_over: PassOver, wanted: Callable[[str], bool]
) -> tuple[list[LogFile], bool]:
    system, inner = file_system(pattern)
    system.invalidate_cache()
    url_of = addressing(pattern, inner)
    listing = Listing(system)
    is_glob = glob.has_magic(inner) and not system.exists(inner)
    if is_glob:
        matches = _matched(inner, listing.glob(inner), pass_over)
    else:
        matches = [inner.rstrip("/")]
        details = system.info(inner) if system.isfile(inner) else None
        if details is None or not details["size"]:  # some tools mark a folder with an empty object
            listing.add_folder(matches[0])
        if details is not None and not listing.files_below(matches[0]):
            return [_remote_file(pattern, details)], True
    paths = []
    for match in matches:
        inside = listing.files_below(match)
        if not inside and match in listing.files:
            paths.append(match)
        elif inside and not (is_glob and _lists_contents(inner)):
            visible = [path for path in inside if _is_visible(path, match)]
            paths += _chosen(url_of(match), visible, pass_over, wanted, not is_glob)
    for folder in listing.folders:
        tables.remember(url_of(folder), map(url_of, listing.files_below(folder)))
    return [_remote_file(url_of(path), listing.files[path]) for path in dict.fromkeys(paths)], False


def _remote_file(url: str, details: dict[str, Any]) -> LogFile:
    return LogFile(url, details["size"], version=Version.of(details))


def _is_visible(path: str, folder: str) -> bool:
    return not path.endswith(("/", "_$folder$")) and not any(map(is_marker, path[len(folder) :].split("/")))


def _lists_contents(pattern: str) -> bool:
    """Whether the pattern matches the files inside each folder that it matches."""
    return "**" in pattern and pattern.endswith("*")


def _glob(pattern: str) -> Iterator[str]:
    """With a `**` that enters each folder once, however many links lead to it."""
    parts = re.fullmatch(r"((?:.*?/)??)\*\*(?:/(.*))?", pattern, re.DOTALL)
    if parts is None:
        yield from glob.glob(pattern)
        return
    before, after = parts.groups()
    for root in glob.glob(before) if before else ["."]:
        for folder, _ in _walk(root):
            rest = os.path.join(glob.escape(folder), after or "*")
            yield from _glob(rest if before else rest.removeprefix("./"))


def _matched(pattern: str, matches: list[str], pass_over: PassOver) -> list[str]:
    """Without markers and backups, unless the pattern spells them out."""
    spelled = pattern.split("/")

    def is_hidden(part: str) -> bool:
        return (
            is_marker(part)
            and part not in spelled
            and not any(own[:1] == part[0] and glob.has_magic(own) for own in spelled)
        )

    matches = [path for path in matches if not any(map(is_hidden, path.split("/")))]
    backups = [path for path in matches if _BACKUP.fullmatch(path.lower()) and not _BACKUP.fullmatch(pattern.lower())]
    pass_over(pattern, backups)
    return sorted(set(matches).difference(backups))


def _walk(root: str) -> Iterator[tuple[str, list[str]]]:
    def refuse(error: OSError) -> None:
        with naming_file("read", error.filename):
            raise error

    entered = {identity(root), identity(os.path.join(root, os.pardir))}
    for parent, folders, names in os.walk(root, onerror=refuse, followlinks=True):
        new = {
            identity(os.path.join(parent, name)): name for name in sorted(folders, reverse=True) if not is_marker(name)
        }
        folders[:] = [name for folder, name in new.items() if folder not in entered]
        entered.update(new)
        yield parent, [name for name in names if not is_marker(name)]


def _chosen(
    folder: str, paths: list[str], pass_over: PassOver, wanted: Callable[[str], bool], is_named: bool
) -> list[str]:
    chosen = sorted(path for path in paths if wanted(os.path.basename(path)))
    if is_named and not chosen:
        raise MissingFileError(f"The folder {folder} holds no file of a kind that is read here. Name the files.")
    pass_over(folder, sorted(set(paths).difference(chosen)))
    return chosen


def is_marker(name: str) -> bool:
    """Hidden files, and the _SUCCESS and _temporary that engines leave."""
    return name.startswith((".", "_")) and "=" not in name and name not in (".", "..")
