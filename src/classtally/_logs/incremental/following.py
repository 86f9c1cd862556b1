"""A watcher's inputs: files that grow, rotate, come and go, or a pipe that stays open."""

import os
from collections.abc import Callable
from typing import Protocol

from classtally._logs.incremental.new_rows import Part
from classtally._logs.incremental.pipe import PipeFollower
from classtally._logs.incremental.rotation import lies_beside_its_log
from classtally._logs.incremental.updating import Updated
from classtally._logs.options import listed
from classtally._logs.sources.find import STDIN, LogFile, Warn, find_files
from classtally._support.errors import ClasstallyWarning, FileError, InputError, MissingFileError

OnFound = Callable[[list[LogFile]], None]  # told of the files, before any of them is read


class Follower(Protocol):
    has_ended: bool

    def has_more(self) -> bool:
        """Whether the next round has work already."""

    def advance(self) -> list[Part]:
        """One round. The new rows that it returns are saved by now."""


def follow(updated: Updated, warn: Warn, on_found: OnFound) -> Follower:
    patterns = list(map(os.fspath, listed(updated.options.paths)))
    if patterns == [STDIN]:
        return PipeFollower(updated, warn)
    if not patterns or STDIN in patterns:
        raise InputError("watch needs files, globs or folders, or else - alone for standard input.")
    return _FileFollower(updated, patterns, warn, on_found)


class _FileFollower:
    has_ended = False

    def __init__(self, updated: Updated, patterns: list[str], warn: Warn, on_found: OnFound) -> None:
        self._updated = updated
        self._patterns = patterns
        self._warn = warn
        self._on_found = on_found
        self._paths: list[str] = []
        self._has_found_any = False
        self._require_files()

    def _require_files(self) -> None:
        """Paths that can't work are refused at the start. Later, whatever is wrong with them may pass."""
        files = [file for pattern in self._patterns for file in self._find(pattern)]
        if piped := [file.name for file in files if file.is_pipe()]:
            raise InputError(f"{piped[0]} is a pipe. Send it to standard input, and watch -.")
        self._on_found(files)

    def _find(self, pattern: str) -> list[LogFile]:
        try:
            files = find_files(pattern, self._warn, is_expected=lies_beside_its_log)
        except MissingFileError:
            if not self._has_found_any:
                self._warn(ClasstallyWarning("waiting", f"No file matches {pattern} yet."))
            return []
        self._has_found_any = True
        return files

    def has_more(self) -> bool:
        return self._updated.has_more

    def advance(self) -> list[Part]:
        files: list[LogFile] = []
        for pattern in self._patterns:
            try:
                files += self._find(pattern)
            except (InputError, FileError) as error:
                self._warn(ClasstallyWarning("unread file", f"What is new in {pattern} waits, uncounted. {error}"))
        paths = [file.path for file in files]
        if paths != self._paths:
            self._on_found(files)
            self._paths = paths
        return self._updated.update(files, self._warn)
