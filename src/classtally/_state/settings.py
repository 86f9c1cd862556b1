"""An accumulator's settings: checked once, never changed, and compared before a merge."""

import numbers
from collections import Counter
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from classtally._kernels.records import SMALL
from classtally._state.axis import Axis, IntegerAxis, Keys, as_list, same_keys
from classtally._state.edges import EXACT, Bins, check_bins, edges_of
from classtally._state.tables import TABLES, QuickRoute, TableRow, TableSpec
from classtally._support.errors import ClasstallyWarning, InputError, quote, quote_some, warn
from classtally._support.labels import (
    INT64_MAX,
    INT64_MIN,
    Label,
    as_label,
    as_labels,
    other_type,
    sort_key,
    type_clash,
)
from classtally._support.terms import or_flag

if TYPE_CHECKING:
    from classtally._tasks.base import Task

DEFAULT_MAX_BYTES = 2**31
NO_ANSWER = "\0(no answer)"  # what a row predicts that has no prediction: a miss, and no false positive


@dataclass(frozen=True, eq=False)
class Settings:
    """Everything that decides how rows are counted. Build it with `make_settings`.

    A field that is added here is compared before a merge. It is saved only by the states that set it.
    """

    task: "Task[Any, Any]"
    labels: Keys | None = None  # in the order of the columns of scores, and of the slots
    names: Mapping[Label, str] | None = None  # in the order in which labels are reported
    ignore: tuple[Label, ...] = ()
    confusion: bool = False
    threshold: float | tuple[float, ...] = 0.5
    top_k: tuple[int, ...] = ()
    bins: Bins = None
    max_bytes: int = DEFAULT_MAX_BYTES
    loss: bool = False
    spans: bool | str = False
    tags: Mapping[Label, str] | None = None  # with `spans`, what was declared; `labels` are then their entity types
    models: int = 2  # in a comparison
    span_errors: bool = False  # what `confusion` means with `spans`
    # These follow from the tables that are asked for. They are plain fields, since every update reads them.
    needs_scores: bool = field(init=False)
    needs_probabilities: bool = field(init=False)
    needs_every_score: bool = field(init=False)
    lists_rows: bool = field(init=False)

    def __post_init__(self) -> None:
        reads = {row.reads for row in TABLES if row.is_asked_for(self)}
        object.__setattr__(self, "needs_scores", bool(reads - {"labels"}))
        object.__setattr__(self, "needs_probabilities", bool(reads & {"losses", "scores"}))
        object.__setattr__(self, "needs_every_score", "scores" in reads)
        object.__setattr__(self, "lists_rows", any(row.is_listed and row.is_kept(self) for row in TABLES))

    @cached_property
    def counts_models_apart(self) -> bool:
        """Whether it is a comparison's, and a first group column tells the models' tables apart."""
        has_joint_alone = self.task.has_one_label and not self.needs_scores and self.models == 2
        return "paired" in self.task.saved_as and not has_joint_alone

    @property
    def copies_of_a_row(self) -> int:
        """How many times the tables hold each row."""
        return self.models if self.counts_models_apart else 1

    @cached_property
    def ignored_classes(self) -> tuple[Label, ...]:
        """The labels that have slots, since they can be predicted, but are never reported as classes."""
        if not self.task.has_one_label:
            return ()
        return (*self.ignore, NO_ANSWER) if self.labels is None else self.ignore

    @cached_property
    def axis(self) -> Axis | IntegerAxis | None:
        """The declared labels, then the ignored ones. States share it."""
        if self.labels is None:
            return None
        last = self.ignored_classes
        axis = _declared_axis(self.labels, last)
        more = [label for label in last if label not in axis]
        if self.names is not None and list(self.names) != as_list(self.labels):
            return Axis([*as_list(self.labels), *more], declared=[*self.names, *more], last=last)
        return _declared_axis(_compact([*as_list(self.labels), *more]), last) if more else axis

    @cached_property
    def labels_as_declared(self) -> Keys | None:
        return self.labels if self.names is None else _compact(list(self.names))

    @cached_property
    def table_rows(self) -> list[TableRow]:
        return [row for row in TABLES if row.is_kept(self)]

    @cached_property
    def tables(self) -> dict[str, TableSpec]:
        return {row.name: row.spec(self) for row in self.table_rows}

    @cached_property
    def routes(self) -> frozenset[QuickRoute]:
        """The quick routes that can fill every table."""
        return frozenset.intersection(*(frozenset(row.routes) for row in self.table_rows))

    @cached_property
    def edges(self) -> NDArray[np.float64]:
        return edges_of(self.bins)

    @cached_property
    def ks(self) -> NDArray[np.int32]:
        return np.array([min(k, SMALL) for k in self.top_k], np.int32)

    @cached_property
    def small_ignored(self) -> NDArray[np.int32]:
        """The ignored values that kernels can tell from others."""
        return np.array([label for label in self.ignore if isinstance(label, int) and abs(label) < SMALL], np.int32)

    def arguments(self) -> dict[str, Any]:
        """The settings as JSON values, under the names that they are saved under."""
        names = self.tags or self.names
        return {
            "labels": self._saved_labels(),
            "names": None if names is None else list(names.values()),
            **{name: self._saved(name) for name in _VERSION_2_SETTINGS},
            **self._later_settings(),
        }

    @property
    def format_version(self) -> int:
        """The oldest that can hold them, so that older releases read what they could have made."""
        is_new_comparison = self.counts_models_apart and not self.task.has_sentences
        return 3 if is_new_comparison or self.bins == EXACT or self._later_settings() else 2

    def _later_settings(self) -> dict[str, Any]:
        values = {name: getattr(self, name) for name in _LATER_DEFAULTS}
        return {name: value for name, value in values.items() if value != _LATER_DEFAULTS[name]}

    def _saved_labels(self) -> int | list[Any] | None:
        labels = self.labels_as_declared if self.tags is None else list(self.tags)
        if labels is None:
            return None
        return len(labels) if isinstance(labels, range) else as_list(labels)

    def _saved(self, name: str) -> Any:
        if name in ("multilabel", "paired"):
            return name in self.task.saved_as
        if name == "ignore":
            return self.ignore[0] if len(self.ignore) == 1 else list(self.ignore) or None
        return getattr(self, name)

    def _compared(self, name: str) -> Any:
        if name == "threshold" and isinstance(self.threshold, tuple) and self.labels is not None:
            return dict(zip(as_list(self.labels), self.threshold, strict=True))
        return self._saved(name)

    def difference(self, other: Self, action: str, besides: tuple[str, ...] = ()) -> str | None:
        """A sentence that says why states of these two settings don't go together, if they don't."""
        if other is self:
            return None
        pairs = {name: (self._compared(name), other._compared(name)) for name in _COMPARED_SETTINGS}
        differing = {name: pair for name, pair in pairs.items() if pair[0] != pair[1] and name not in besides}
        if not _same_labels(self.labels, other.labels):
            differing = {"labels": (self._saved_labels(), other._saved_labels())} | differing
        parts = [f"{name}={quote(mine)} against {name}={quote(theirs)}" for name, (mine, theirs) in differing.items()]
        return f"Can't {action} states with different settings: {'; '.join(parts)}." if parts else None

    def require_same(self, other: Self, action: str = "merge", besides: tuple[str, ...] = ()) -> None:
        """Refuse to merge states that were counted by different rules."""
        if difference := self.difference(other, action, besides):
            raise InputError(
                f"{difference} Make every shard with the same settings, for instance from one accumulator's empty()."
            )


_VERSION_2_SETTINGS = ("multilabel", "ignore", "confusion", "threshold", "top_k", "bins", "paired", "loss", "spans")
_LATER_DEFAULTS = {
    each.name: each.default
    for each in fields(Settings)
    if each.init and each.name not in ("task", "labels", "names", "tags", "max_bytes", *_VERSION_2_SETTINGS)
}
_COMPARED_SETTINGS = ("names", "tags", *_VERSION_2_SETTINGS, *_LATER_DEFAULTS)
NEWEST_FORMAT_VERSION = 3


def make_settings(
    task: "Task[Any, Any]",
    labels: Any = None,
    *,
    names: Any = None,
    ignore: Any = None,
    confusion: Any = False,
    threshold: Any = 0.5,
    top_k: Any = (),
    bins: Any = None,
    loss: Any = False,
    spans: Any = False,
    models: Any = 2,
    span_errors: Any = False,
    max_bytes: Any = DEFAULT_MAX_BYTES,
) -> Settings:
    """Check the arguments of a constructor, or those of a saved header."""
    ignored = [] if ignore is None else as_labels(ignore, "ignore")
    if isinstance(labels, Mapping):
        by_name = {name: label for label, name in labels.items() if name not in labels and isinstance(name, str)}
        if not spans:  # whose tags may come as text or as numbers
            ignored = [as_label(by_name.get(label, label), "ignore") for label in ignored]  # type: ignore[arg-type]
        names = list(labels.values())
        _warn_of_label2id(labels)
        labels = list(labels)
    max_bytes = whole_number(max_bytes, "max_bytes")
    declared = None if labels is None else _check_labels(labels, max_bytes)
    if declared is None:
        names = None
    elif names is not None:
        names = dict(zip(as_list(declared), map(str, names), strict=True))
        declared = _in_column_order(declared)
    settings = Settings(
        task=task,
        labels=declared,
        names=names,
        ignore=tuple(sorted(set(ignored), key=sort_key)),
        confusion=check_flag(confusion, "confusion"),
        threshold=_check_threshold(_in_order(threshold, declared, names)),
        top_k=tuple(sorted({whole_number(k, "top_k") for k in np.atleast_1d(top_k).tolist()})),
        bins=check_bins(bins),
        max_bytes=max_bytes,
        loss=check_flag(loss, "loss"),
        spans=spans if isinstance(spans, str) else check_flag(spans, "spans"),
        models=_check_models(models),
        span_errors=check_flag(span_errors, "span_errors"),
    )
    settings = task.checked(settings)
    _require_tables(settings)
    for label in settings.ignored_classes:
        if (other := other_type(label, settings.axis or (), settings.ignore)) is not None:
            raise type_clash(label, other)
    return settings


def _require_tables(settings: Settings) -> None:
    """No setting may ask in vain for a table that the task doesn't keep."""
    asked = {name for row in TABLES for name in row.kept_by if getattr(settings, name)}
    for name in sorted(asked.difference(*(row.kept_by for row in settings.table_rows))):
        raise InputError(f"{name} doesn't go with {settings.task.name} data. Leave it out.")


def whole_number(value: Any, name: str) -> int:
    """An argument that must be 1 or more."""
    if isinstance(value, bool) or not issubclass(type(value), numbers.Real) or not (value >= 1 and value % 1 == 0):
        raise InputError(f"{name} is {quote(value)}. Pass a whole number, 1 or more.")
    return int(value)


def too_large(needed: int, max_bytes: int, *, is_exact: bool = False) -> InputError:
    remedy = "Check that the labels and groups are classes and not ids"
    if is_exact:
        remedy = f'bins="exact" keeps every distinct score. Use fixed bins, with bins=True{or_flag("--bins 1000")}'
    return InputError(
        f"The state would take {needed:,} bytes, more than max_bytes={max_bytes:,}. "
        f"{remedy}, or raise max_bytes{or_flag('--max-bytes')}."
    )


def check_flag(value: Any, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} is {quote(value)}. Pass True or False.")
    return bool(value)


def _check_models(models: Any) -> int:
    if isinstance(models, bool) or not isinstance(models, numbers.Integral) or int(models) < 2:
        raise InputError(f"models is {quote(models)}. Pass the number of models to compare, 2 or more.")
    return int(models)


def _check_labels(labels: Any, max_bytes: int) -> Keys:
    if isinstance(labels, numbers.Integral):
        labels = range(whole_number(labels, "labels"))
    if isinstance(labels, range) and labels and labels.start == 0 and labels.step == 1:
        if 24 * labels.stop > max_bytes:
            raise too_large(24 * labels.stop, max_bytes)
        return labels
    if isinstance(labels, str | bytes | Set) or not isinstance(labels, Iterable):
        raise InputError(
            f"labels is {quote(labels)}. Pass the number of classes, or the labels in order as a list, "
            "or a mapping from label to name."
        )
    listed = as_labels(labels, "labels")
    if not listed:
        raise InputError("labels is empty. Pass at least one, or None to discover them.")
    times = Counter(listed)
    if len(times) < len(listed):
        raise InputError(f"labels lists {quote(times.most_common(1)[0][0])} more than once. List each once.")
    for label in listed:
        if isinstance(label, str) and (other := other_type(label, times)) is not None:
            raise type_clash(label, other)
    return _compact(listed)


def _in_column_order(keys: Keys) -> Keys:
    """A mapping's keys. If they are 0 to K - 1, as numbers or as the text of JSON, key `i` stands for column `i`."""
    by_text = {str(key): key for key in as_list(keys)}
    numbers = list(map(str, range(len(keys))))
    return _compact([by_text[number] for number in numbers]) if by_text.keys() == set(numbers) else keys


def _warn_of_label2id(labels: Mapping[Any, Any]) -> None:
    numbers = [name for name in labels.values() if type(name) is int]
    if sorted(numbers) == list(range(len(labels))) != numbers and all(isinstance(label, str) for label in labels):
        text = (
            "labels maps names to numbers, which are taken as display names: columns of scores go by the order of "
            "its keys. If the numbers are the columns, pass sorted(labels, key=labels.get)."
        )
        warn(ClasstallyWarning("unused", text))


def _compact(labels: list[Label]) -> Keys:
    if not all(isinstance(label, int) and INT64_MIN <= label <= INT64_MAX for label in labels):
        return tuple(labels)
    integers = np.array(labels, np.int64)
    return range(len(labels)) if np.array_equal(integers, np.arange(len(labels))) else integers


def _declared_axis(keys: Keys, last: tuple[Label, ...]) -> Axis | IntegerAxis:
    if isinstance(keys, range | np.ndarray):
        return IntegerAxis(keys, last=last)
    return Axis(keys, declared=keys, last=last)


def _same_labels(first: Keys | None, second: Keys | None) -> bool:
    if first is None or second is None:
        return first is second
    return same_keys(first, second) or set(as_list(first)) == set(as_list(second))


def _in_order(threshold: Any, labels: Keys | None, names: Mapping[Label, str] | None) -> Any:
    """Thresholds that carry labels, as a dict or a pandas Series does, in the order of the declared ones."""
    if not hasattr(threshold, "keys") or type(threshold.keys()).__name__ == "RangeIndex":
        return threshold
    by_label = dict(threshold.items())
    own: list[Any] = list(range(len(by_label))) if labels is None else as_list(labels)
    for keys in (own, [names[label] for label in own] if names else []):
        if set(keys) == set(by_label):
            return [by_label[key] for key in keys]
    if labels is None and not isinstance(threshold, Mapping):
        text = "threshold names its labels, but none are declared, so it applies by position. Declare labels=[...]."
        warn(ClasstallyWarning("unused", text))
        return threshold
    raise InputError(f"threshold is for {quote_some(by_label)}. Declare exactly those as labels=[...].")


def _check_threshold(threshold: Any) -> float | tuple[float, ...]:
    values = np.asarray(threshold)
    if values.dtype.kind not in "iuf" or values.ndim > 1 or not ((values >= 0) & (values <= 1)).all():
        raise InputError(
            f"threshold is {quote(threshold)}. Pass a probability from 0 to 1, also for logits; "
            "with multilabel=True, a list may give one for each label."
        )
    return tuple(map(float, values)) if values.ndim else float(values)
