"""Folders that hold replaced or uncommitted files too, so that only the table's own log says which count."""

import functools
import json
import os
from collections.abc import Callable, Sequence
from urllib.parse import unquote, urlsplit

from classtally._support.errors import ClasstallyWarning, InputError
from classtally._support.extras import require
from classtally._support.files import file_system, is_url, open_file

_MARKS = {"_delta_log": "Delta", "_spark_metadata": "Spark stream", ".hoodie": "Hudi", "metadata": "Iceberg"}
_HARMLESS_FEATURES = {"timestampNtz", "v2Checkpoint", "vacuumProtocolCheck", "typeWidening", "variantType"}


class Tables:
    def __init__(self) -> None:
        self._table_around = functools.cache(self._find_table)
        self._files_of = functools.cache(_live_files)

    def live(
        self, pattern: str, paths: Sequence[str], is_named: bool, warn: Callable[[ClasstallyWarning], None]
    ) -> set[str]:
        """Those of `paths` that count. A file that the user named always does."""
        live, tables = set(), set()
        for path in [] if pattern.startswith(("http://", "https://")) or pattern == "-" else paths:
            if (table := self._table_around(os.path.dirname(_absolute(path)))) is None:
                continue
            if is_named:
                text = f"{path} lies in the {table[1]} table {table[0]}, which may have replaced it."
                warn(ClasstallyWarning("file of a table", f"{text} To be sure, name the table."))
                break
            tables.add(table)
            live.add((path, _absolute(path) in self._files_of(*table)))
        folder, met = _absolute(pattern) + "/", set(map(_absolute, paths)) if tables else set()
        for table in tables:
            if lost := sorted(path for path in self._files_of(*table) - met if path.startswith(folder)):
                raise InputError(f"The {table[1]} table {table[0]} lists {lost[0]}, which is missing. Copy it whole.")
        return set(paths).difference(path for path, is_live in live if not is_live)

    def replaced(self, paths: Sequence[str]) -> str | None:
        """The first of these files that a Delta table no longer counts."""
        tables = ((path, self._table_around(os.path.dirname(path))) for path in paths if "http" not in path[:4])
        return next(
            (path for path, own in tables if own and own[1] == "Delta" and path not in self._files_of(*own)), None
        )

    def _find_table(self, folder: str) -> tuple[str, str] | None:
        for mark, kind in _MARKS.items():
            names = _names_in(f"{folder}/{mark}")
            if names and (kind != "Iceberg" or any(name.endswith(".metadata.json") for name in names)):
                return folder, kind
        parent = os.path.dirname(folder)
        return None if parent == folder or parent.endswith(":") else self._table_around(parent)


def _absolute(path: str) -> str:
    return path.rstrip("/") if is_url(path) else os.path.abspath(path)


def _names_in(folder: str) -> list[str]:
    try:
        if not is_url(folder):
            return os.listdir(folder)
        system, inner = file_system(folder)
        return list(map(os.path.basename, system.ls(inner, detail=False)))
    except (FileNotFoundError, NotADirectoryError, PermissionError):  # the folders above may be closed to this user
        return []


def _live_files(root: str, kind: str) -> frozenset[str]:
    if kind == "Delta":
        return _delta_files(root)
    if kind == "Spark stream":
        return _stream_files(root)
    raise InputError(
        f"{root} is a table in the {kind} format, whose folder holds replaced files too, and which isn't read. "
        "Export it as Parquet, or count it with classtally.integrations.spark."
    )


def _delta_files(root: str) -> frozenset[str]:
    deltalake = require("deltalake", "delta")
    remedy = "Export it as Parquet, or count it with classtally.integrations.spark"
    try:
        table = deltalake.DeltaTable(root)
        features, metadata = set(table.protocol().reader_features or ()) - _HARMLESS_FEATURES, table.metadata()
        if metadata.configuration.get("delta.columnMapping.mode", "none") == "none":
            features.discard("columnMapping")
        else:
            features.add("columnMapping")
        if "deletionVectors" in features and not table.deletion_vectors().read_all().num_rows:
            features.discard("deletionVectors")  # allowed, but there are none
        if features:
            raise InputError(f"The Delta table {root} uses {', '.join(sorted(features))}, which isn't read. {remedy}.")
        files = table.file_uris()
    except deltalake.exceptions.DeltaError as error:
        raise InputError(f"The Delta table {root} can't be read ({str(error).splitlines()[0]}). {remedy}.") from error
    base = root if is_url(root) else os.path.realpath(root)
    if any(not path.startswith(f"{base}/") for path in files):
        raise InputError(f"The Delta table {root} has files outside its folder, as a shallow clone does. {remedy}.")
    if any(f"/{column}=" not in unquote(path) for path in files for column in metadata.partition_columns):
        raise InputError(f"The Delta table {root} doesn't name its partitions in its folders. {remedy}.")
    return frozenset(root + path.removeprefix(base) for path in files)


def _stream_files(root: str) -> frozenset[str]:
    """Each batch lists its files by their first address, and the table may have moved since."""
    live = set()
    for name in _names_in(log := f"{root}/_spark_metadata"):
        if name.removesuffix(".compact").isdecimal():
            with open_file(f"{log}/{name}") as file:
                entries = [json.loads(line) for line in file.read().splitlines()[1:] if line.strip()]
            for entry in entries:
                *folders, own = unquote(urlsplit(entry["path"]).path).split("/")
                while folders and "=" in folders[-1] and not root.endswith(f"/{folders[-1]}"):
                    own = f"{folders.pop()}/{own}"
                live.add(f"{root}/{own}")
    return frozenset(live)
