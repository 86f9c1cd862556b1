"""Which of a log's columns are the wanted ones."""

import re
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from classtally._support.errors import InputError, quote, quote_some

Role = Literal["true", "pred", "score", "weight", "count", "time", "by"]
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
        exact = [place for place, column in enumerate(columns) if column.strip() == self.name.strip()]
        return exact or [place for place, column in enumerate(columns) if _folded(column) == _folded(self.name)]

    def folder(self, folders: Folders) -> str | None:
        keys = [key for key in folders if self.name or key.lower() != "y"]  # in a path, that is the year
        return keys[places[-1]] if (places := self.matches(keys)) else None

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

    @property
    def used(self) -> list[int]:
        return sorted({place for place in self.places if not isinstance(place, Constant)})


class ColumnChoice:
    """The columns of one run. A name that is guessed in its first file holds for the others."""

    def __init__(self, wanted: Sequence[Wanted]) -> None:
        self.wanted, self.is_settled = list(wanted), False
        self._last: tuple[object, Header] | None = None  # the files of a table are all alike

    def held(self, columns: Sequence[str], folders: Folders) -> list[bool]:
        """For each wanted column, whether a header or the folders supply it."""
        return [bool(wanted.matches(columns) or wanted.folder(folders)) for wanted in self.wanted]

    def header(self, columns: Sequence[str], folders: Folders, where: str) -> Header:
        key, last = (tuple(columns), tuple(folders.items())), self._last
        if last is None or last[0] != key:
            last = self._last = key, self._chosen(columns, folders, where)
        self.is_settled = True
        return last[1]

    def _chosen(self, columns: Sequence[str], folders: Folders, where: str) -> Header:
        named = {
            place for wanted in self.wanted if wanted.name and wanted.role != "by" for place in wanted.matches(columns)
        }
        places: list[int | Constant] = []
        names = []
        for wanted in self.wanted:
            fitting = [place for place in wanted.matches(columns) if wanted.name or place not in named]
            if len(fitting) == 1:
                places.append(fitting[0])
                names.append(columns[fitting[0]].strip())
            elif not fitting and (key := wanted.folder(folders)):
                places.append(Constant(folders[key]))
                names.append(key)
            else:
                raise _no_single_column(wanted, [columns[place] for place in fitting], [*columns, *folders], where)
        sides = [(wanted.role, name) for wanted, name in zip(self.wanted, names, strict=True)]
        if any(("true", name) in sides for role, name in sides if role in ("pred", "score")):
            raise InputError(f"{where}: The same column is named as truth and as prediction. Check --true and --pred.")
        self.wanted = [
            wanted if wanted.name or wanted.guess else wanted._replace(guess=name)
            for wanted, name in zip(self.wanted, names, strict=True)
        ]
        return Header(tuple(columns), tuple(places), tuple(names))


def _no_single_column(wanted: Wanted, fitting: Sequence[str], columns: Sequence[str], where: str) -> InputError:
    problem = f"Both {quote(fitting[0])} and {quote(fitting[1])} fit" if fitting else "No column fits"
    remedy = f"Name one with --{wanted.role}"
    if wanted.guess and not fitting:
        remedy = "Score files with other columns apart, each with --save, and merge the states"
    return InputError(f"{where}: {problem} {wanted}. The columns are {quote_some(columns, 40)}. {remedy}.")


def plain_name(name: str) -> str:
    """A name as `USUAL_NAMES` would list it."""
    return re.sub(r"[ .-]", "_", _folded(name))


def _folded(name: str) -> str:
    return name.strip().strip('\ufeff"').casefold()  # in mid-file, a BOM hides a header's quotes
