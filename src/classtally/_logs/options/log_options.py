"""What to read and how to count it: the one record behind the command's flags and the keywords of `score_files`."""

import io
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Any, Literal

from classtally._accumulator import Accumulator
from classtally._logs.readers.header import Role, Wanted
from classtally._logs.values.filters import Filter, read_filters
from classtally._logs.values.spelling import Spelling, is_blank
from classtally._logs.values.times import Clock, make_clock
from classtally._state.settings import DEFAULT_MAX_BYTES, Settings, make_settings, whole_number
from classtally._state.state import State
from classtally._support.errors import InputError, quote, quote_some
from classtally._support.files import PathLike, is_url, naming_file, open_file
from classtally._support.labels import Invalid, Label
from classtally._tasks import task_for

_MAX_BINNED_CLASSES = 100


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
    on: str | Sequence[str] = ()
    unanswered: Literal["miss", "skip"] | None = None
    skip_unlabelled: bool = False
    where: str | Sequence[str] = ()
    map: Mapping[Any, Any] | PathLike | Sequence[str] | None = None
    no_header: bool = False
    delimiter: str | None = None
    spans: bool | str = False
    cluster: str | None = None
    update: PathLike | None = None
    max_bytes: int | None = None
    ignore: int | str | Sequence[int | str] | None = None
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
        preds, files = listed(self.pred), [str(file) for file in listed(self.pred_file)]
        return files if len(files) >= len(preds) else preds

    @cached_property
    def spelling(self) -> Spelling:
        return Spelling(self.literal, self.ignore_case, self.label_separator)

    @cached_property
    def clock(self) -> Clock:
        return make_clock(self.time, self.every, self.time_unit, self.time_format)

    @cached_property
    def filters(self) -> list[Filter]:
        return read_filters(listed(self.where), self.spelling, self.clock)

    @cached_property
    def separator(self) -> str | None:
        """A space stands for any run of spaces and tabs."""
        named = {"tab": "\t", "\\t": "\t", "space": " ", "spaces": " ", None: None}
        separator = named.get(self.delimiter, self.delimiter)
        if separator is not None and (len(separator) != 1 or not separator.isascii() or separator in '"\r\n\0'):
            raise InputError(f"--delimiter is {quote(self.delimiter)}. Pass one ASCII character, tab or space.")
        return separator

    @cached_property
    def renames(self) -> dict[Label, Label | None]:
        """None makes a label a missing value."""
        pairs: list[tuple[Any, Any]] = list(self.map.items()) if isinstance(self.map, Mapping) else []
        for entry in [] if isinstance(self.map, Mapping) else map(os.fspath, listed(self.map)):
            if "=" in entry and not os.path.isfile(entry):
                pairs.append(entry.partition("=")[::2])
            else:
                pairs += _read_map(entry)
        renames: dict[Label, Label | None] = {}
        for old, new in pairs:
            old, new = self.label(old, "--map"), None if is_blank(new) else self.label(new, "--map")
            if renames.setdefault(old, new) != new:
                raise InputError(f"--map renames {quote(old)} twice. Give it one new name.")
        return renames

    @cached_property
    def positive(self) -> Label | None:
        """The label that scores are for, if the truth is to be turned into 0 and 1."""
        return None if self.pos_label is None else self.label(self.pos_label, "--pos-label")

    @cached_property
    def wanted(self) -> list[Wanted]:
        """The columns to read, the truth first."""
        preds = listed(self.pred) or [None]
        preds *= max(1, len(self.models) // len(preds))
        named: list[tuple[Role, str | None]] = [("weight", self.weight), ("count", self.count)]
        named += [*(("by", name) for name in listed(self.by)), ("time", self.time), ("cluster", self.cluster)]
        named += [("where", each.column) for each in self.filters]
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
        files, preds = listed(self.pred_file), listed(self.pred)
        has_sides, has_times = self.true_file is not None, self.time or any(each.has_times for each in self.filters)
        conflicts = {
            "--true-file and --pred-file go together. Pass both; or to join --true-file to logs by a key, pass --on.": (
                (files or self.on) and not has_sides
            )
            or (has_sides and not files and not self.on),
            "The predictions are in --pred-file or in the logs. With --pred-file, leave out other files.": files
            and self.paths,
            "--dask and --update read logs that hold both labels. With --true-file, leave them out.": has_sides
            and (self.dask or self.update),
            "--update counts on this machine, into a local file. Leave out --dask, and pass a path.": self.update
            and (self.dask or is_url(self.update)),
            "--pred-file is given more or less often than --pred. Give each model its own, or all the same.": len(preds)
            > 1
            and len(files) not in (0, 1, len(preds)),
            f"--unanswered is {quote(self.unanswered)}. Pass miss or skip.": self.unanswered
            not in (None, "miss", "skip"),
            "A row with no score has no place on a curve. With --score, pass --unanswered skip.": self.score
            and self.unanswered == "miss",
            "--spans reads tags. Leave out --score and --multilabel.": self.spans and (self.score or self.multilabel),
            "--time-unit and --time-format say how times are read. Pass --time and --every too.": not has_times
            and (self.time_unit or self.time_format),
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
        _ = self.separator, self.renames
        if self.unanswered == "miss" and self.settings.task.has_one_label and self.settings.labels is not None:
            raise InputError("With declared labels there is no place for a missing answer. Leave them out of like.")

    @cached_property
    def settings(self) -> Settings:
        ignore = [self.label(label, "--ignore") for label in listed(self.ignore)]
        if self.like is not None:
            return self._settings_like(self.like._settings, ignore)
        shared: dict[str, Any] = {
            "ignore": ignore,
            "max_bytes": DEFAULT_MAX_BYTES if self.max_bytes is None else self.max_bytes,
        }
        if not self.score:
            flags = (
                ["multilabel"] * self.multilabel + ["spans"] * bool(self.spans) + ["paired"] * (len(self.models) == 2)
            )
            return make_settings(task_for(*flags), confusion=not flags, spans=self.spans, **shared)
        names = None if self.positive is None else [f"not {self.positive}", self.positive]
        return make_settings(task_for(), 2, names=names, confusion=True, threshold=self.threshold, bins=True, **shared)

    def for_scores(self, width: int) -> "LogOptions":
        """The options for rows with a list of this many probabilities, or with 0 for one alone."""
        settings = self.settings
        if width <= 2 and self.like is None and {0, 1}.intersection(settings.ignore):
            raise InputError("With --score the two classes are 0 and 1, so --ignore can't name either.")
        if self.like is not None and self.like._settings.labels is not None:
            if len(self.like._settings.labels) != max(2, width):
                raise InputError(f"The log's scores are for {max(2, width)} classes. Check the labels of like.")
            return self
        if width <= 2:
            return self
        if self.pos_label is not None or self.threshold != 0.5:
            raise InputError(
                f"--pos-label and --threshold are for two classes, and the scores are for {width}. Leave them out."
            )
        wider = replace(settings, labels=range(width))
        if self.like is None:  # histograms for each of a thousand classes would take a gigabyte
            top_k, has_bins = tuple(k for k in (2, 3, 5) if k < width), width <= _MAX_BINNED_CLASSES
            wider = replace(wider, top_k=top_k, bins=settings.bins if has_bins else None, loss=not has_bins)
        return replace(self, like=Accumulator._holding(State(wider)), ignore=None)

    def _settings_like(self, like: Settings, ignore: list[Label]) -> Settings:
        is_set_here = self.positive is not None or self.threshold != 0.5 or self.spans not in (False, like.spans)
        is_multilabel = like.task.name == "multilabel"
        if (ignore and set(ignore) != set(like.ignore)) or self.multilabel > is_multilabel or is_set_here:
            raise InputError(
                "like gives the settings. Set ignore, multilabel, spans, threshold and the order of the labels on it."
            )
        if not like.task.has_one_label if self.score else like.needs_scores:
            raise InputError(
                "A log's scores are for one label a row, and top_k and bins need them. Check like and score."
            )
        like = like if self.max_bytes is None else replace(like, max_bytes=whole_number(self.max_bytes, "max_bytes"))
        return like if like.labels is not None or not self.score else replace(like, labels=range(2))


def _read_map(path: str) -> list[tuple[Any, Any]]:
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


def listed(value: Any) -> list[Any]:
    """An option that may be given once, several times or not at all."""
    if value is None or (isinstance(value, str) and not value):
        return []
    return [value] if isinstance(value, str | bytes) or not isinstance(value, Iterable) else list(value)
