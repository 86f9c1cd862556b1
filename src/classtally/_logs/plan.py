"""What to read from a log and how to count it, checked before any file is opened."""

import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from classtally._logs.spelling import Spelling
from classtally._state.settings import Settings
from classtally._support.errors import InputError, quote, quote_some
from classtally._support.labels import Label

Role = Literal["true", "pred", "score", "weight", "count", "time", "by"]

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
UNITS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_SPANS = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400, "w": 7 * 86400}


class Wanted(NamedTuple):
    """A column to read. Without a name, any of its role's usual names will do."""

    role: Role
    name: str | None

    def matches(self, columns: Sequence[str]) -> list[int]:
        if self.name is None:
            usual = USUAL_NAMES[self.role]
            return [place for place, column in enumerate(columns) if re.sub(r"[ .-]", "_", _folded(column)) in usual]
        exact = [place for place, column in enumerate(columns) if column.strip() == self.name.strip()]
        return exact or [place for place, column in enumerate(columns) if _folded(column) == _folded(self.name)]

    def __str__(self) -> str:
        return quote(self.name) if self.name else {"true": "the true labels", "pred": "the predictions"}[self.role]


class Constant(NamedTuple):
    """A column that a `key=value` folder supplies."""

    value: str | None


class Clock(NamedTuple):
    """How times are read and bucketed."""

    seconds: int
    unit: str | None
    format: str | None


@dataclass(frozen=True)
class Plan:
    settings: Settings
    wanted: Sequence[Wanted]  # the truth first
    spelling: Spelling
    clock: Clock | None
    pos_label: Label | None  # with scores: the label that they are for, if the truth is to be turned into 0 and 1
    skip_bad: bool
    quotes: bool
    encoding: str

    def __post_init__(self) -> None:
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding)
        except LookupError:
            raise InputError(
                f"--encoding is {quote(self.encoding)}. Pass a name such as utf-8, utf-16 or cp1252."
            ) from None
        if len(set(self.group_names)) < len(self.group_names):
            raise InputError(f"--by and --time name {quote_some(self.group_names)}. Name each column once.")

    @cached_property
    def group_names(self) -> list[str]:
        return [str(wanted.name) for wanted in self.wanted if wanted.role in ("by", "time")]

    def holds_wanted(self, columns: Sequence[str], folders: Mapping[str, str | None]) -> list[bool]:
        """For each wanted column, whether a header or the folders supply it."""
        return [bool(wanted.matches(columns) or wanted.matches(list(folders))) for wanted in self.wanted]

    def resolve(self, columns: Sequence[str], folders: Mapping[str, str | None], source: str) -> list[int | Constant]:
        """Where each wanted column is."""
        named = {
            place for wanted in self.wanted if wanted.name and wanted.role != "by" for place in wanted.matches(columns)
        }
        found: list[int | Constant] = []
        for wanted in self.wanted:
            places = [place for place in wanted.matches(columns) if wanted.name or place not in named]
            if len(places) == 1:
                found.append(places[0])
            elif not places and (keys := wanted.matches(list(folders))):
                found.append(Constant(list(folders.values())[keys[-1]]))
            else:
                problem = (
                    f"Both {quote(columns[places[0]])} and {quote(columns[places[1]])} fit"
                    if places
                    else "No column fits"
                )
                raise InputError(
                    f"{source}: {problem} {wanted}. The columns are {quote_some([*columns, *folders], 40)}. "
                    f"Name one with --{wanted.role}."
                )
        if found[0] in [
            place for place, wanted in zip(found, self.wanted, strict=True) if wanted.role in ("pred", "score")
        ]:
            raise InputError(f"{source}: The same column is named as truth and as prediction. Check --true and --pred.")
        return found


def make_clock(time: str | None, every: str | None, unit: str | None, time_format: str | None) -> Clock | None:
    if time is None and every is None and unit is None and time_format is None:
        return None
    if time is None or every is None:
        raise InputError("Slices in time need both --time and --every, as in --time timestamp --every 1h.")
    span = re.fullmatch(r"([1-9][0-9]{0,8})? ?(s|m|min|h|d|w)", str(every).strip())
    if span is None:
        raise InputError(f"--every is {quote(every)}. Pass a whole number and s, m, h, d or w, such as 15m.")
    if unit is not None and unit not in UNITS:
        raise InputError(f"--time-unit is {quote(unit)}. Pass one of {', '.join(UNITS)}.")
    return Clock(int(span[1] or 1) * _SPANS[span[2]], unit, time_format)


def _folded(name: str) -> str:
    return name.strip().strip('"').casefold()
