"""Which of a log's columns are the wanted ones."""

import os
import re
from collections.abc import Callable, Mapping, Sequence, Set
from typing import Any, Literal, NamedTuple

from classtally._support.errors import InputError, quote, quote_some

Role = Literal["true", "pred", "score", "weight", "count", "time", "by", "cluster", "where", "key"]
Folders = Mapping[str, str | None]

USUAL_NAMES: dict[str, frozenset[str]] = {
    "true": frozenset(
        "y_true ytrue y true truth label labels label_true true_label true_labels true_class target targets gold "
        "gold_label ground_truth actual actual_label actual_class expected reference".split()
    ),
    "pred": frozenset(
        "y_pred ypred y_hat yhat pred preds prediction predictions predicted label_pred pred_label pred_labels "
        "pred_class predicted_label predicted_labels predicted_class".split()
    ),
}


class Wanted(NamedTuple):
    """A column to read. Without a name, any of its role's usual names will do."""

    role: Role
    name: str | None
    guess: str | None = None  # the usual name that an earlier file had

    def matches(self, columns: Sequence[str]) -> list[int]:
        if self.name is None:
            usual = USUAL_NAMES[self.role] if self.guess is None else {plain_name(self.guess)}
            return [place for place, column in enumerate(columns) if plain_name(column) in usual]
        if re.fullmatch(r"-[1-9][0-9]*", self.name) and columns[:1] == ["1"]:  # numbered, and counted from the end
            place = sum(map(str.isdecimal, columns)) + int(self.name)
            return [place] if place >= 0 else []
        exact = [place for place, column in enumerate(columns) if column.strip() == self.name.strip()]
        return exact or [place for place, column in enumerate(columns) if _folded(column) == _folded(self.name)]

    def folder(self, folders: Folders) -> str | None:
        keys = [key for key in folders if self.name or key.lower() != "y"]  # in a path, that is the year
        return keys[places[-1]] if (places := self.matches(keys)) else None

    def nowhere(self) -> InputError:
        return InputError(f"No file has a column for {self}. Files of one label a line have none.")

    def __str__(self) -> str:
        if self.name:
            return quote(self.name)
        what = {"true": "the true labels", "pred": "the predictions"}[self.role]
        return what if self.guess is None else f"{what}, which an earlier file has in {quote(self.guess)}"


class Constant(NamedTuple):
    """A column that a `key=value` folder supplies."""

    value: str | None


class Header(NamedTuple):
    """A file's columns, and for each wanted one its place and its name there."""

    columns: tuple[str, ...]
    places: tuple[int | Constant, ...]
    names: tuple[str, ...]
    absent: frozenset[int] = frozenset()  # the wanted columns that this file lacks

    @property
    def used(self) -> list[int]:
        return sorted({place for place in self.places if not isinstance(place, Constant)})


class ColumnChoice:
    """The columns of one run. A name that is guessed in its first file holds for the others."""

    def __init__(self, wanted: Sequence[Wanted], optional: Set[str] = frozenset()) -> None:
        """A file may lack the columns of the `optional` roles."""
        self.wanted, self.optional, self.is_settled = list(wanted), optional, False
        self.names: tuple[str, ...] = ()  # as the first file has them
        self.lacking: dict[Wanted, InputError] = {}
        self.found: set[Wanted] = set()
        self.label_name = ""
        self._is_held_to = False
        self._last: tuple[object, Header] | None = None  # the files of a table are all alike

    def has(self, wanted: Wanted) -> bool:
        return wanted in self.found

    def hold_to(self, columns: Mapping[str, Any], group_names: Sequence[str]) -> None:
        """Go on as an earlier run chose."""
        self.wanted = [each if each.name else each._replace(guess=columns.get(each.role)) for each in self.wanted]
        self.found.update(
            each for each in self.wanted if columns and (each.name in group_names or each.role == "where")
        )
        self._is_held_to = "true" in columns

    def with_known(self, keys: list[str], folders: Folders) -> list[str]:
        """With the keys that an earlier run found. A file of a growing log may start with other kinds of event."""
        if not self._is_held_to or self.wanted[0].matches(keys) or self._has_other_truth(keys):
            return keys
        lacking = [each for each, is_held in zip(self.wanted, self.held(keys, folders), strict=True) if not is_held]
        return [*keys, *filter(None, (each.name or each.guess for each in lacking))]

    def _has_other_truth(self, keys: list[str]) -> bool:
        """Whether the file calls its labels by a usual name, though not by the one that the others had."""
        return self.wanted[0].name is None and bool(Wanted("true", None).matches(keys))

    def held(self, columns: Sequence[str], folders: Folders, *, or_optional: bool = True) -> list[bool]:
        """For each wanted column, whether a header or the folders supply it."""
        return [
            bool(
                (or_optional and wanted.role in self.optional)
                or self._fitting(wanted, columns)
                or wanted.folder(folders)
            )
            for wanted in self.wanted
        ]

    def numbered(self, numbers: list[str], folders: Folders, where: str, more: Sequence[str] = ()) -> Header:
        """For a file with no header, whose last columns are the labels unless those are named."""
        labels = [place for place, each in enumerate(self.wanted) if each.role in ("true", "pred", "score")]
        wanted = list(self.wanted)
        for last, place in enumerate(reversed(labels), 1):
            wanted[place] = wanted[place] if wanted[place].name else Wanted(wanted[place].role, f"-{last}")
        return self._settled(self._chosen(wanted, [*numbers, *more], folders, where), where)

    def header(self, columns: Sequence[str], folders: Folders, where: str) -> Header:
        key, last = (tuple(columns), tuple(folders.items())), self._last
        if last is None or last[0] != key:
            last = self._last = key, self._settled(self._chosen(self.wanted, list(columns), folders, where), where)
            self.wanted = [
                wanted if wanted.name or wanted.guess else wanted._replace(guess=name)
                for wanted, name in zip(self.wanted, last[1].names, strict=True)
            ]
        return last[1]

    def conclude(self, warn: Callable[[str, str, str], None]) -> None:
        for wanted, error in self.lacking.items():
            if wanted not in self.found:
                raise error
            place = str(error).partition(": No column")[0].partition(", line")[0]
            warn("missing column", str(wanted), f'{place} has no column {wanted}, so its rows have "(missing)" there.')

    def _settled(self, header: Header, where: str) -> Header:
        if not self.is_settled:
            name = header.names[0]
            self.names, self.is_settled = header.names, True
            self.label_name = f"{os.path.basename(where.partition(', line')[0])}:{name}"
        return header

    def _fitting(self, wanted: Wanted, columns: Sequence[str]) -> list[int]:
        places = wanted.matches(list(columns))
        if not places and wanted == Wanted("pred", None) and self.wanted[0] == wanted:
            return Wanted("true", None).matches(columns)  # a file of predictions alone often calls them "label"
        return places

    def _chosen(self, all_wanted: Sequence[Wanted], columns: list[str], folders: Folders, where: str) -> Header:
        sliced = ("by", "where", "cluster")
        named = {
            place for each in all_wanted if each.name and each.role not in sliced for place in each.matches(columns)
        }
        places: list[int | Constant] = []
        names, absent = [], set()
        for wanted in all_wanted:
            fitting = [place for place in self._fitting(wanted, columns) if wanted.name or place not in named]
            if len(fitting) == 1:
                place, name = fitting[0], columns[fitting[0]].strip()
            elif not fitting and (key := wanted.folder(folders)):
                place, name = Constant(folders[key]), key  # type: ignore[assignment]
            else:
                error = _no_single_column(wanted, [columns[place] for place in fitting], [*columns, *folders], where)
                if fitting or wanted.role not in self.optional:
                    raise error
                self.lacking.setdefault(wanted, error)
                absent.add(len(places))
                place, name = Constant(None), str(wanted.name)  # type: ignore[assignment]
            self.found.update([] if len(places) in absent else [wanted])
            places.append(place)
            names.append(name)
        sides = [(wanted.role, name) for wanted, name in zip(all_wanted, names, strict=True)]
        if any(("true", name) in sides for role, name in sides if role in ("pred", "score")):
            raise InputError(f"{where}: The same column is named as truth and as prediction. Check --true and --pred.")
        return Header(tuple(columns), tuple(places), tuple(names), frozenset(absent))


def _no_single_column(wanted: Wanted, fitting: Sequence[str], columns: Sequence[str], where: str) -> InputError:
    problem = f"Both {quote(fitting[0])} and {quote(fitting[1])} fit" if fitting else "No column fits"
    remedy = f"Name one with --{'on' if wanted.role == 'key' else wanted.role}"
    if wanted.guess and not fitting:
        remedy = "Score files with other columns apart, each with --save, and merge the states"
    elif not fitting and wanted.role in ("true", "pred", "key"):
        is_text = ", line" in where
        remedy += "; if the file has no header, pass --no-header (for tokens with tags, --spans)" * is_text
        remedy += "; if the truth is in another file, pass --true-file and --on" * (wanted.role != "key")
        remedy += "; for another separator, pass --delimiter" * is_text
    return InputError(f"{where}: {problem} {wanted}. The columns are {quote_some(columns, 40)}. {remedy}.")


def plain_name(name: str) -> str:
    """A name as `USUAL_NAMES` would list it."""
    return re.sub(r"[ .-]", "_", _folded(name))


def _folded(name: str) -> str:
    return name.strip().strip('\ufeff"').casefold()  # in mid-file, a BOM hides a header's quotes
