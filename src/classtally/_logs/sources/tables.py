"""Folders that hold replaced or uncommitted files too, so that only the table's own log says which count."""

import functools
import json
import os
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any
from urllib.parse import unquote, urlsplit

from classtally._support.errors import ClasstallyWarning, InputError
from classtally._support.extras import require
from classtally._support.files import file_system, is_http, is_url, open_file

_MARKS = {"_delta_log": "Delta", "_spark_metadata": "Spark stream", ".hoodie": "Hudi", "metadata": "Iceberg"}
_ICEBERG_METADATA = re.compile(r"(v\d+|\d+-[\w-]+)(\.gz)?\.metadata\.json(\.gz)?")
_HARMLESS_FEATURES = {"timestampNtz", "v2Checkpoint", "vacuumProtocolCheck", "typeWidening", "variantType"}


class Tables:
    def __init__(self) -> None:
        self._table_around = functools.cache(self._find_table)
        self._files_of = functools.cache(_live_files)
        self._listed: dict[str, set[str]] = {}  # the names in each remote folder that has been listed whole

    def remember(self, top: str, urls: Iterable[str]) -> None:
        """Every file below a remote folder, which spares asking each folder there whether it is a table."""
        top = top.rstrip("/")
        for url in urls:
            while len(url) > len(top):
                url, _, name = url.rpartition("/")
                self._listed.setdefault(url, set()).add(name)

    def _table_of(self, path: str) -> tuple[str, str] | None:
        """The folder and the kind."""
        if path == "-" or is_http(path):
            return None
        folder = os.path.dirname(_absolute(path))
        table = self._table_around(folder)
        if table is not None and table[1] == "Iceberg":  # whose files lie in data/, or where Hive had put them
            first = folder.removeprefix(table[0]).strip("/").partition("/")[0]
            if first not in ("", "data") and "=" not in first:
                return None
        return table

    def root_of(self, path: str) -> str | None:
        table = self._table_of(path)
        return None if table is None else table[0]

    def warn_if_in_one(self, path: str, warn: Callable[[ClasstallyWarning], None]) -> None:
        """A file that the user named always counts."""
        if (table := self._table_of(path)) is not None:
            text = f"{path} lies in the {table[1]} table {table[0]}, which may have replaced it."
            warn(ClasstallyWarning("file of a table", f"{text} To be sure, name the table."))

    def read_logs(self, paths: Iterable[str]) -> bool:
        """Read the log of each table that these files lie in, and say whether there was any."""
        tables = self._tables_of(paths)
        for table in tables:
            self._files_of(*table)
        return bool(tables)

    def _tables_of(self, paths: Iterable[str]) -> set[tuple[str, str]]:
        one_a_folder = {os.path.dirname(path): path for path in paths}
        return set(filter(None, map(self._table_of, one_a_folder.values())))

    def is_live(self, path: str) -> bool:
        table = self._table_of(path)
        return table is None or _absolute(path) in self._files_of(*table)

    def require_whole(self, pattern: str, paths: Sequence[str]) -> None:
        folder = _absolute(pattern) + "/"
        met = set(map(_absolute, paths))
        for table in self._tables_of(paths):
            if lost := sorted(path for path in self._files_of(*table) - met if path.startswith(folder)):
                raise InputError(f"The {table[1]} table {table[0]} lists {lost[0]}, which is missing. Copy it whole.")

    def replaced(self, paths: Iterable[str]) -> dict[str, str]:
        """By the folder of each Delta table that no longer counts one of these files, the first such file."""
        found: dict[str, str] = {}
        for path in paths:
            if "***@" in path:  # saved without its password. deltalake takes no such URL.
                continue
            table = self._table_of(path)
            if table is not None and table[1] == "Delta" and not self.is_live(path):
                found.setdefault(table[0], path)
        return found

    def _find_table(self, folder: str) -> tuple[str, str] | None:
        for mark, kind in _MARKS.items():
            marked = f"{folder}/{mark}"
            names = self._listed.get(marked, ()) if folder in self._listed else _names_in(marked)
            if names and (kind != "Iceberg" or any(map(_ICEBERG_METADATA.fullmatch, names))):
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
        table = deltalake.DeltaTable(root, storage_options=_s3_options(root))
        features = set(table.protocol().reader_features or ()) - _HARMLESS_FEATURES
        metadata = table.metadata()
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


def _s3_options(root: str) -> dict[str, str] | None:
    """deltalake has a client of its own, which knows nothing of the endpoint and keys that s3fs has found."""
    if not root.startswith(("s3://", "s3a://")):
        return None
    system, _ = file_system(root)
    client = system.s3.meta
    options = {}
    if not str(urlsplit(client.endpoint_url).hostname).endswith((".amazonaws.com", ".amazonaws.com.cn")):
        options["AWS_ENDPOINT_URL"] = client.endpoint_url
        options["AWS_REGION"] = client.region_name or "us-east-1"
        options["AWS_ALLOW_HTTP"] = "true"
    if system.anon:
        return options | {"AWS_SKIP_SIGNATURE": "true"}
    names = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
    keys = require("fsspec.asyn", "remote").sync(system.loop, _s3_keys, system)
    return options | {name: key for name, key in zip(names, keys, strict=False) if key}


async def _s3_keys(system: Any) -> Sequence[str | None]:
    names = ("aws_access_key_id", "aws_secret_access_key", "aws_session_token")
    passed = [system.client_kwargs.get(name) for name in names]
    if system.key:
        return system.key, system.secret, system.token
    if passed[0]:
        return passed
    found = await system.session.get_credentials()
    return await found.get_frozen_credentials() if found else ()


def _stream_files(root: str) -> frozenset[str]:
    """Each batch lists its files by their first address, and the table may have moved since."""
    live = set()
    log = f"{root}/_spark_metadata"
    for name in _names_in(log):
        if name.removesuffix(".compact").isdecimal():
            with open_file(f"{log}/{name}") as file:
                entries = [json.loads(line) for line in file.read().splitlines()[1:] if line.strip()]
            for entry in entries:
                *folders, own = unquote(urlsplit(entry["path"]).path).split("/")
                while folders and "=" in folders[-1] and not root.endswith(f"/{folders[-1]}"):
                    own = f"{folders.pop()}/{own}"
                live.add(f"{root}/{own}")
    return frozenset(live)
