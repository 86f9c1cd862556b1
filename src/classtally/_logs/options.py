"""What to read and how to count it: the one record behind the command's flags and the keywords of `score_files`."""

import io
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Any

from classtally._accumulator import Accumulator
from classtally._logs.columns import Role, Wanted
from classtally._logs.spelling import Spelling
from classtally._logs.times import Clock, make_clock
from classtally._state.settings import Settings, make_settings
from classtally._support.errors import InputError, quote, quote_some
from classtally._support.files import PathLike
from classtally._support.labels import Invalid, Label
from classtally._tasks import task_for


@dataclass(frozen=True)
class LogOptions:
    """With two of `pred` or `pred_file`, the run is a comparison."""

    paths: PathLike | Iterable[PathLike] = ()
    _: KW_ONLY
    true: str | None = None
    pred: str | Sequence[str] | None = None
    by: str | Sequence[str] = ()
    like: Accumulator | None = None
    weight: str | None = None
    count: str | None = None
    score: str | None = None
    pos_label: int | str | None = None
    threshold: float = 0.5
    time: str | None = None
    every: str | None = None
    time_unit: str | None = None
    time_format: str | None = None
    true_file: PathLike | None = None
    pred_file: PathLike | Sequence[PathLike] | None = None
    ignore: int | str | None = None
    multilabel: bool = False
    label_separator: str | None = None
    ignore_case: bool = False
    literal: bool = False
    skip_bad: bool = False
    no_quotes: bool = False
    encoding: str = "utf-8"
    shard: str | int | None = None
    dask: str | None = None
    progress: bool = False

    @property
    def models(self) -> list[str]:
        """The names of the predictions, as far as they are given."""
        return [*listed(self.pred), *map(str, listed(self.pred_file))]

    @cached_property
    def spelling(self) -> Spelling:
        return Spelling(self.literal, self.ignore_case, self.label_separator)

    @cached_property
    def clock(self) -> Clock | None:
        return make_clock(self.time, self.every, self.time_unit, self.time_format)

    @cached_property
    def positive(self) -> Label | None:
        """The label that scores are for, if the truth is to be turned into 0 and 1."""
        return None if self.pos_label is None else self.label(self.pos_label, "--pos-label")

    @cached_property
    def wanted(self) -> list[Wanted]:
        """The columns to read, the truth first."""
        preds = listed(self.pred) or [None] * max(1, len(self.models))
        named: list[tuple[Role, str | None]] = [("weight", self.weight), ("count", self.count)]
        named += [*(("by", name) for name in listed(self.by)), ("time", self.time)]
        return [
            Wanted("true", self.true),
            *([Wanted("score", self.score)] if self.score else (Wanted("pred", name) for name in preds)),
            *(Wanted(role, name) for role, name in named if name is not None),
        ]

    @cached_property
    def group_names(self) -> list[str]:
        return [str(wanted.name) for wanted in self.wanted if wanted.role in ("by", "time")]

    def label(self, value: Any, flag: str) -> Label:
        """An option's value, read as it would be in the log."""
        label = self.spelling.label(value)
        if isinstance(label, Invalid):
            raise label.error(flag)
        return label

    def check(self) -> None:
        """Refuse what can't work, before any file is opened."""
        columns = (self.true, self.pred, self.by, self.weight, self.count, self.score, self.time)
        conflicts = {
            "--true-file and --pred-file go together. Pass both.": (self.true_file is None) == bool(self.pred_file),
            "Files of one label a line have no columns, and are read here alone. With --true-file, leave out other "
            "files, --dask and the options that name columns.": self.true_file
            and (self.paths or self.dask or any(columns)),
            "--score makes the predictions, for two classes. Leave out --pred and --multilabel.": self.score
            and (self.pred or self.multilabel),
            "--pos-label and --threshold are for scores. Pass --score too.": not self.score
            and (self.pos_label is not None or self.threshold != 0.5),
            f"like is of type {type(self.like).__name__}. Pass an Accumulator, whose settings will be used.": not (
                self.like is None or isinstance(self.like, Accumulator)
            ),
            f"--by and --time name {quote_some(self.group_names)}. Name each column once.": len(set(self.group_names))
            < len(self.group_names),
        }
        for message, is_conflict in conflicts.items():
            if is_conflict:
                raise InputError(message)
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding)
        except LookupError:
            raise InputError(
                f"--encoding is {quote(self.encoding)}. Pass a name such as utf-8, utf-16 or cp1252."
            ) from None
        _ = self.clock, self.settings

    @cached_property
    def settings(self) -> Settings:
        ignore = None if self.ignore is None else self.label(self.ignore, "--ignore")
        if self.like is not None:
            return self._settings_like(self.like._settings, ignore)
        if not self.score:
            flags = ["multilabel"] * self.multilabel + ["paired"] * (len(self.models) == 2)
            return make_settings(task_for(*flags), ignore=ignore, confusion=not flags)
        if ignore in (0, 1):
            raise InputError("With --score the two classes are 0 and 1, so --ignore can't name either.")
        names = None if self.positive is None else [f"not {self.positive}", self.positive]
        return make_settings(
            task_for(), 2, names=names, ignore=ignore, confusion=True, threshold=self.threshold, bins=True
        )

    def _settings_like(self, like: Settings, ignore: Label | None) -> Settings:
        is_multilabel, is_set_here = not like.task.has_one_label, self.positive is not None or self.threshold != 0.5
        if ignore not in (None, *like.ignore) or self.multilabel > is_multilabel or is_set_here:
            raise InputError(
                "like gives the settings. Set ignore, multilabel, threshold and the order of the labels on it."
            )
        has_two = like.labels is None or len(like.labels) == 2
        if (is_multilabel or not has_two) if self.score else like.needs_scores:
            raise InputError("A log's scores are for two classes, and top_k and bins need them. Check like and score.")
        return like if like.labels is not None or not self.score else replace(like, labels=range(2))


def listed(value: Any) -> list[Any]:
    """An option that may be given once, several times or not at all."""
    if value is None or (isinstance(value, str) and not value):
        return []
    return [value] if isinstance(value, str | bytes) or not isinstance(value, Iterable) else list(value)
