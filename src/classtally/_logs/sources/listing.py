"""What a store holds, from as few listings as may be. Each is a round trip, and brings a thousand names."""

import bisect
import glob
import posixpath
import re
from collections.abc import Callable
from typing import Any

from classtally._support.extras import require


class Listing:
    """Paths are those of the fsspec file system, without a scheme."""

    def __init__(self, system: Any) -> None:
        self._system = system
        self.files: dict[str, Any] = {}  # with what fsspec says of each
        self.folders: list[str] = []  # those that are listed to any depth
        self._ordered: list[str] = []

    def add_folder(self, folder: str) -> None:
        found = self._system.find(folder or "/", detail=True)
        self.files |= {path: details for path, details in found.items() if not path.endswith("/")}
        self.folders.append(folder)

    def files_below(self, folder: str) -> list[str]:
        """Without the empty objects that mark folders."""
        return [path for path in self._below(folder) if self.files[path]["size"] or not self._below(path)]

    def _below(self, folder: str) -> list[str]:
        if len(self._ordered) != len(self.files):
            self._ordered = sorted(self.files)
        first = bisect.bisect_left(self._ordered, f"{folder}/")
        return self._ordered[first : bisect.bisect_left(self._ordered, f"{folder}0")]  # 0 follows the slash

    def glob(self, pattern: str) -> list[str]:
        """The files and folders that match, with all below them listed. fsspec would list each folder on its own."""
        parts = pattern.rstrip("/").split("/")
        depth = next(index for index, part in enumerate(parts) if glob.has_magic(part))
        parent = "/".join(parts[:depth])
        if parts[depth] == "**":
            self.add_folder(parent)
        else:
            self._add_matches(parent, "/".join(parts[: depth + 1]))
        fits = re.compile(require("fsspec.utils", "remote").glob_translate("/".join(parts))).match
        return sorted(filter(fits, self._with_their_folders(parent)))

    def _add_matches(self, parent: str, pattern: str) -> None:
        """For a pattern whose only wildcards are in its last part."""
        entries = self._system.glob(pattern, detail=True)
        folders = sorted({path.rstrip("/") for path, details in entries.items() if _may_be_folder(details)})
        self.files |= {path: details for path, details in entries.items() if details["type"] != "directory"}
        if parent and len(folders) > 1 and 2 * len(folders) >= len(self._system.ls(parent, detail=True)):
            folders = [parent]
        for folder in folders:
            self.add_folder(folder)

    def _with_their_folders(self, top: str) -> set[str]:
        paths = set()
        for file in self.files:
            path = file
            while len(path) > len(top) and path != "/" and path not in paths:
                paths.add(path)
                path = posixpath.dirname(path)
        return paths


def _may_be_folder(details: dict[str, Any]) -> bool:
    return details["type"] == "directory" or not details["size"]


def addressing(pattern: str, inner: str) -> Callable[[str], str]:
    """From a path on the pattern's file system to its URL. Such a path lacks the host, the port and the user."""
    scheme, _, rest = pattern.partition("://")
    host, slash, below = rest.rstrip("/").partition("/")
    inner = inner.rstrip("/")
    root = inner.removesuffix(slash + below)
    if glob.has_magic(root) or not inner.endswith(slash + below):
        return lambda path: f"{scheme}://{path}"
    return lambda path: f"{scheme}://{host}{path.removeprefix(root)}"
