"""Reading the values that options are passed."""

import csv
import io
import json
import os
import re
from collections.abc import Iterable, Mapping, Set
from typing import Any

from classtally._support.errors import InputError, quote
from classtally._support.files import is_url, naming_file, open_file

_NAMED_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "spaces": " "}


def listed(value: Any) -> list[Any]:
    """An option that may be passed once, several times or not at all."""
    if value is None or (isinstance(value, str) and not value):
        return []
    if isinstance(value, str | bytes) or not isinstance(value, Iterable):
        return [value]
    return list(value)


def read_delimiter(delimiter: str) -> str:
    separator = _NAMED_SEPARATORS.get(delimiter, delimiter)
    if len(separator) != 1 or not separator.isascii() or separator in '"\r\n\0':
        raise InputError(f"--delimiter is {quote(delimiter)}. Pass one ASCII character, tab or space.")
    return separator


def is_encoding(name: str) -> bool:
    try:
        io.TextIOWrapper(io.BytesIO(), name)
    except LookupError:
        return False
    return True


def read_labels(argument: Any) -> list[Any]:
    """Text is a line of CSV, so quotes keep a comma in a label."""
    if isinstance(argument, str):
        return [label for line in csv.reader(argument.splitlines(), skipinitialspace=True) for label in line]
    if not isinstance(argument, Iterable | None) or isinstance(argument, Mapping | Set):
        raise InputError(f"--labels is {quote(argument)}. Pass the classes in order, as a list.")
    return listed(argument)


def read_pattern(argument: Any) -> re.Pattern[str]:
    if not isinstance(argument, str) or not argument:
        raise InputError(f"--extract is {quote(argument)}. Pass a regular expression, such as 'Answer: ([A-D])'.")
    try:
        return re.compile(argument)
    except (re.error, OverflowError, RecursionError) as error:
        raise InputError(
            f"--extract is {quote(argument)}, which is no regular expression ({error}). Mend it."
        ) from None


def read_map(argument: Any) -> list[tuple[Any, Any]]:
    """Each old name with its new one, from a mapping, or from entries that are each OLD=NEW or a file."""
    if isinstance(argument, Mapping):
        return list(argument.items())
    pairs: list[tuple[Any, Any]] = []
    for entry in map(os.fspath, listed(argument)):
        if "=" in entry and not _names_a_file(entry):
            old, _, new = entry.partition("=")
            pairs.append((old, new))
        else:
            pairs += _read_map_file(entry)
    return pairs


def _names_a_file(entry: str) -> bool:
    """A label may be a URL too, but the = of a query or of a partition renames nothing."""
    if is_url(entry):
        return "?" in entry.partition("=")[0] or entry.endswith(".json")
    return os.path.isfile(entry)


def _read_map_file(path: str) -> list[tuple[Any, Any]]:
    """A JSON object from old to new names, or a list of the names of the labels 0, 1, ..."""
    if not (is_url(path) or os.path.exists(path)):
        raise InputError(f"--map is {quote(path)}. Pass OLD=NEW, or the path of a JSON file.")
    with naming_file("read", path), open_file(path) as file:
        data = file.read()
    try:
        names = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise InputError(f'{path} is not valid JSON ({error}). Write {{"old": "new"}}.') from None
    if not isinstance(names, dict | list):
        raise InputError(f'{path} holds no names. Write {{"old": "new"}}.')
    return list(names.items() if isinstance(names, dict) else enumerate(names))
