"""Which of a file's columns are the wanted ones."""

import os
from collections.abc import Callable, Mapping, Sequence, Set
from typing import Any, NamedTuple

from classtally._logs.options.wanted import Folders, Wanted
from classtally._support.errors import InputError, quote, quote_some


class HeaderAt(NamedTuple):
    """Where a file names its columns."""

    source: str
    line: int | None = None  # None for a schema, and for the keys of JSON

    def __str__(self) -> str:
        return self.source if self.line is None else f"{self.source}, line {self.line}"


class Constant(NamedTuple):
    """A column that a `key=value` folder supplies."""

    value: str | None


class Header(NamedTuple):
    """A file's columns, and for each wanted one its index and its name there."""

    columns: tuple[str, ...]
    indexes: tuple[int | Constant, ...]
    names: tuple[str, ...]
    absent: frozenset[int] = frozenset()  # the wanted columns that this file lacks

    @property
    def used(self) -> list[int]:
        return sorted({index for index in self.indexes if not isinstance(index, Constant)})


class Lack(NamedTuple):
    """The first file without some column, and the error to raise if no file has it."""

    source: str
    error: InputError

    def warn(self, wanted: Wanted, warn: Callable[[str, str, str], None]) -> None:
        text = f'{self.source} has no column {wanted}, so its rows have "(missing)" there.'
        warn("missing column", str(wanted), text)


class ColumnChoice:
    """The columns of one run. A name that is guessed in its first file holds for the others."""

    def __init__(self, wanted: Sequence[Wanted], optional: Set[str] = frozenset()) -> None:
        """A file may lack the columns of the `optional` roles."""
        self.wanted = list(wanted)
        self.optional = optional
        self.is_chosen = False
        self.names: tuple[str, ...] = ()  # as the first file has them
        self.lacking: dict[Wanted, Lack] = {}
        self.found: set[Wanted] = set()
        self.label_name = ""
        self._is_held_to = False
        self._last: tuple[object, Header] | None = None  # the files of a table are all alike

    def has(self, wanted: Wanted) -> bool:
        return wanted in self.found

    def hold_to(self, columns: Mapping[str, Any], group_names: Sequence[str]) -> None:
        """Go on as an earlier run chose."""
        self.wanted = [each if each.name else each._replace(guess=columns.get(each.role)) for each in self.wanted]
        if columns:
            self.found.update(each for each in self.wanted if each.name in group_names or each.role == "where")
        self._is_held_to = "true" in columns

    def with_known(self, keys: list[str], folders: Folders) -> list[str]:
        """With the keys that an earlier run found, or under --where an earlier file. This one may hold other events."""
        is_filtered = self.is_chosen and any(each.role == "where" for each in self.wanted)
        if not (self._is_held_to or is_filtered) or self.wanted[0].matches(keys) or self._has_other_truth(keys):
            return keys
        lacking = [each for each, is_held in zip(self.wanted, self.held(keys, folders), strict=True) if not is_held]
        return [*keys, *filter(None, (each.name or each.guess for each in lacking))]

    def _has_other_truth(self, keys: list[str]) -> bool:
        """Whether the file calls its labels by a usual name, though not by the one that the others had."""
        return self.wanted[0].name is None and bool(Wanted("true", None).matches(keys))

    def held(self, columns: Sequence[str], folders: Folders, *, or_optional: bool = True) -> list[bool]:
        """For each wanted column, whether a header or the folders supply it."""
        optional = self.optional if or_optional else ()
        return [
            wanted.role in optional or bool(self._fitting(wanted, columns) or wanted.folder(folders))
            for wanted in self.wanted
        ]

    def first_indexes(self, columns: Sequence[str]) -> list[int]:
        """The columns that fit the first wanted one, which holds labels."""
        return self._fitting(self.wanted[0], columns)

    def numbered(self, width: int, folders: Folders, at: HeaderAt, more: Sequence[str] = ()) -> Header:
        """For a file with no header, whose last columns are the labels unless those are named."""
        labels = [index for index, each in enumerate(self.wanted) if each.role in ("true", "pred", "score")]
        wanted = list(self.wanted)
        for from_end, index in enumerate(reversed(labels), 1):
            if not wanted[index].name:
                wanted[index] = Wanted(wanted[index].role, f"-{from_end}")
        numbers = map(str, range(1, width + 1))
        return self._choose(wanted, [*numbers, *more], folders, at)

    def header(self, columns: Sequence[str], folders: Folders, at: HeaderAt) -> Header:
        key = tuple(columns), tuple(folders.items())
        last = self._last  # read once, since other threads replace it
        if last is not None and last[0] == key:
            return last[1]
        header = self._choose(self.wanted, list(columns), folders, at)
        self._last = key, header
        self.wanted = [
            wanted if wanted.name or wanted.guess else wanted._replace(guess=name)
            for wanted, name in zip(self.wanted, header.names, strict=True)
        ]
        return header

    def conclude(self, warn: Callable[[str, str, str], None]) -> None:
        for wanted, lack in self.lacking.items():
            if wanted not in self.found:
                raise lack.error
            lack.warn(wanted, warn)

    def _fitting(self, wanted: Wanted, columns: Sequence[str]) -> list[int]:
        indexes = wanted.matches(list(columns))
        if not indexes and wanted == Wanted("pred", None) and self.wanted[0] == wanted:
            return Wanted("true", None).matches(columns)  # a file of predictions alone often calls them "label"
        return indexes

    def _choose(self, all_wanted: Sequence[Wanted], columns: list[str], folders: Folders, at: HeaderAt) -> Header:
        # A guess avoids the columns that are named for another role, unless that role only slices or filters.
        exclusive = [each for each in all_wanted if each.name and each.role not in ("by", "where", "cluster")]
        taken = {index for each in exclusive for index in each.matches(columns)}
        indexes: list[int | Constant] = []
        names: list[str] = []
        absent: set[int] = set()
        for number, wanted in enumerate(all_wanted):
            fitting = [index for index in self._fitting(wanted, columns) if wanted.name or index not in taken]
            found = self._locate(wanted, fitting, columns, folders, at)
            if found is None:
                absent.add(number)
            index, name = found or (Constant(None), str(wanted.name))
            indexes.append(index)
            names.append(name)
        _require_distinct_sides(all_wanted, names, at)
        if not self.is_chosen:
            self.names = tuple(names)
            self.label_name = f"{os.path.basename(at.source)}:{names[0]}"
            self.is_chosen = True
        return Header(tuple(columns), tuple(indexes), tuple(names), frozenset(absent))

    def _locate(
        self, wanted: Wanted, fitting: list[int], columns: list[str], folders: Folders, at: HeaderAt
    ) -> tuple[int | Constant, str] | None:
        """The column's index and name, or None for an optional one that this file lacks."""
        if len(fitting) == 1:
            self.found.add(wanted)
            return fitting[0], columns[fitting[0]].strip()
        key = None if fitting else wanted.folder(folders)
        if key:
            self.found.add(wanted)
            return Constant(folders[key]), key
        error = _no_single_column(wanted, [columns[index] for index in fitting], [*columns, *folders], at)
        if fitting or wanted.role not in self.optional:
            raise error
        self.lacking.setdefault(wanted, Lack(at.source, error))
        return None


def _require_distinct_sides(all_wanted: Sequence[Wanted], names: Sequence[str], at: HeaderAt) -> None:
    sides = [(wanted.role, name) for wanted, name in zip(all_wanted, names, strict=True)]
    if any(("true", name) in sides for role, name in sides if role in ("pred", "score")):
        raise InputError(f"{at}: The same column is named as truth and as prediction. Check --true and --pred.")


def _no_single_column(wanted: Wanted, fitting: Sequence[str], columns: Sequence[str], at: HeaderAt) -> InputError:
    problem = f"Both {quote(fitting[0])} and {quote(fitting[1])} fit" if fitting else "No column fits"
    remedies = [f"Name one with --{'on' if wanted.role == 'key' else wanted.role}"]
    if wanted.guess and not fitting:
        remedies = ["Score files with other columns apart, each with --save, and merge the states"]
    elif not fitting and wanted.role in ("true", "pred", "key"):
        if at.line is not None:
            remedies.append("if the file has no header, pass --no-header (for tokens with tags, --spans)")
        if wanted.role != "key":
            remedies.append("if the truth is in another file, pass --true-file and --on")
        if at.line is not None:
            remedies.append("for another separator, pass --delimiter")
    return InputError(f"{at}: {problem} {wanted}. The columns are {quote_some(columns, 40)}. {'; '.join(remedies)}.")
