"""The columns that the options ask for, and which of a file's names fit each."""

import re
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from classtally._support.errors import InputError, quote

Role = Literal[
    "true", "pred", "score", "weight", "count", "time", "by", "cluster", "where", "key", "latest", "sentence"
]
Folders = Mapping[str, str | None]  # the keys and values of a file's `key=value` folders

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
    is_raw: bool = False  # it is found as its role's columns are, but goes unparsed to the run's `Tap`, and no further
    rather: str | None = None  # another name, which holds if a column has it

    @property
    def is_sliced_by(self) -> bool:
        return self.role in ("by", "time") and not self.is_raw

    def matches(self, columns: Sequence[str]) -> list[int]:
        """The indexes of the columns that fit."""
        if self.rather and (preferred := Wanted(self.role, self.rather).matches(columns)):
            return preferred
        if self.name is None:
            usual = USUAL_NAMES[self.role] if self.guess is None else {plain_name(self.guess)}
            return [index for index, column in enumerate(columns) if plain_name(column) in usual]
        if re.fullmatch(r"-[1-9][0-9]*", self.name) and columns[:1] == ["1"]:  # numbered, and counted from the end
            index = sum(map(str.isdecimal, columns)) + int(self.name)
            return [index] if index >= 0 else []
        exact = [index for index, column in enumerate(columns) if column.strip() == self.name.strip()]
        return exact or [index for index, column in enumerate(columns) if _folded(column) == _folded(self.name)]

    def folder(self, folders: Folders) -> str | None:
        """The key of the innermost folder that fits."""
        keys = [key for key in folders if self.name or key.lower() != "y"]  # in a path, that is the year
        fitting = self.matches(keys)
        return keys[fitting[-1]] if fitting else None

    def nowhere(self) -> InputError:
        return InputError(f"No file has a column for {self}. Files of one label a line have none.")

    def __str__(self) -> str:
        if self.name:
            return quote(self.name)
        what = {"true": "the true labels", "pred": "the predictions"}[self.role]
        return what if self.guess is None else f"{what}, which an earlier file has in {quote(self.guess)}"


def wanted_key(argument: str, *, in_truth: bool) -> Wanted:
    """For a value of --on. It is TRUTH=PRED, unless a column has that very name."""
    true_name, _, pred_name = map(str.strip, argument.partition("="))
    if not (true_name and pred_name):
        return Wanted("key", argument)
    return Wanted("key", true_name if in_truth else pred_name, rather=argument)


def plain_name(name: str) -> str:
    """A name as `USUAL_NAMES` would list it."""
    return re.sub(r"[ .-]", "_", _folded(name))


def _folded(name: str) -> str:
    return name.strip().strip('\ufeff"').casefold()  # in mid-file, a BOM hides a header's quotes
