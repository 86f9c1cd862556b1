"""An accumulator's settings: checked once, never changed, and compared before a merge."""

import numbers
from collections import Counter
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from classtally._kernels.records import SMALL
from classtally._state.axis import Axis, IntegerAxis, Keys, as_list, same_keys
from classtally._state.edges import Bins, check_bins, edges_of
from classtally._state.task import TableSpec, Task
from classtally._support.errors import InputError, quote
from classtally._support.labels import INT64_MAX, INT64_MIN, Label, as_label, as_labels, other_type, type_clash

DEFAULT_MAX_BYTES = 2**31


@dataclass(frozen=True, eq=False)
class Settings:
    """Everything that decides how rows are counted. Build it with `make_settings`."""

    task: Task
    labels: Keys | None = None
    names: Mapping[Label, str] | None = None
    ignore: Label | None = None
    confusion: bool = False
    threshold: float | tuple[float, ...] = 0.5
    top_k: tuple[int, ...] = ()
    bins: Bins = None
    max_bytes: int = DEFAULT_MAX_BYTES
    needs_scores: bool = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "needs_scores", bool(self.top_k) or self.bins is not None)

    @cached_property
    def ignored_class(self) -> Label | None:
        """The label that has a slot, since it can be predicted, but is never reported as a class."""
        return self.ignore if self.task.has_one_label else None

    @cached_property
    def axis(self) -> Axis | IntegerAxis | None:
        """The declared labels, then the ignored one. States share it."""
        if self.labels is None:
            return None
        axis = _declared_axis(self.labels, self.ignored_class)
        if self.ignored_class is None or self.ignored_class in axis:
            return axis
        return _declared_axis(_compact([*as_list(self.labels), self.ignored_class]), self.ignored_class)

    @cached_property
    def tables(self) -> dict[str, TableSpec]:
        return {"totals": TableSpec(0, (4,), "rows"), **self.task.tables(self)}

    @cached_property
    def edges(self) -> NDArray[np.float64]:
        return edges_of(self.bins)

    @cached_property
    def ks(self) -> NDArray[np.int32]:
        return np.array([min(k, SMALL) for k in self.top_k], np.int32)

    @cached_property
    def small_ignored(self) -> NDArray[np.int32]:
        """The ignored value, if kernels can tell it from others."""
        return np.array([self.ignore] if isinstance(self.ignore, int) and abs(self.ignore) < SMALL else [], np.int32)

    def arguments(self) -> dict[str, Any]:
        """The settings as JSON values, under the names that they are saved under."""
        labels: Any = self.labels
        if labels is not None:
            labels = len(labels) if isinstance(labels, range) else as_list(labels)
        return {
            "labels": labels,
            "names": None if self.names is None else list(self.names.values()),
            **{name: self._plain(name) for name in _PLAIN_SETTINGS},
        }

    def _plain(self, name: str) -> Any:
        return name in self.task.saved_as if name in TASK_FLAGS else getattr(self, name)

    def require_same(self, other: "Settings", action: str = "merge") -> None:
        """Refuse to merge states that were counted by different rules."""
        if other is self:
            return
        differing = [
            f"{name}={quote(self._plain(name))} against {name}={quote(other._plain(name))}"
            for name in ("names", *_PLAIN_SETTINGS)
            if self._plain(name) != other._plain(name)
        ]
        if not _same_labels(self.labels, other.labels):
            mine, theirs = self.arguments()["labels"], other.arguments()["labels"]
            differing.insert(0, f"labels={quote(mine)} against labels={quote(theirs)}")
        if differing:
            raise InputError(
                f"Can't {action} states with different settings: {'; '.join(differing)}. "
                "Make every shard with the same settings, for instance from one accumulator's empty()."
            )


TASK_FLAGS = ("multilabel", "paired")
_PLAIN_SETTINGS = ("multilabel", "ignore", "confusion", "threshold", "top_k", "bins", "paired")


def make_settings(
    task: Task,
    labels: Any = None,
    *,
    names: Any = None,
    ignore: Any = None,
    confusion: Any = False,
    threshold: Any = 0.5,
    top_k: Any = (),
    bins: Any = None,
    max_bytes: Any = DEFAULT_MAX_BYTES,
) -> Settings:
    """Check the arguments of a constructor, or those of a saved header."""
    if isinstance(labels, Mapping):
        labels, names = list(labels), list(labels.values())
    max_bytes = whole_number(max_bytes, "max_bytes")
    declared = None if labels is None else _check_labels(labels, max_bytes)
    if names is not None and declared is not None:
        names = dict(zip(as_list(declared), map(str, names), strict=True))
    settings = Settings(
        task=task,
        labels=declared,
        names=names,
        ignore=None if ignore is None else as_label(ignore, "ignore"),
        confusion=check_flag(confusion, "confusion"),
        threshold=_check_threshold(threshold),
        top_k=tuple(sorted({whole_number(k, "top_k") for k in np.atleast_1d(top_k).tolist()})),
        bins=check_bins(bins),
        max_bytes=max_bytes,
    )
    task.check(settings)
    ignored, axis = settings.ignored_class, settings.axis
    if ignored is not None and axis is not None and (other := other_type(ignored, axis)) is not None:
        raise type_clash(ignored, other)
    return settings


def whole_number(value: Any, name: str) -> int:
    """An argument that must be 1 or more."""
    if isinstance(value, bool) or not issubclass(type(value), numbers.Real) or not (value >= 1 and value % 1 == 0):
        raise InputError(f"{name} is {quote(value)}. Pass a whole number, 1 or more.")
    return int(value)


def too_large(needed: int, max_bytes: int) -> InputError:
    return InputError(
        f"The state would take {needed:,} bytes, more than max_bytes={max_bytes:,}. "
        "Check that the labels and groups are classes and not ids, or raise max_bytes."
    )


def check_flag(value: Any, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} is {quote(value)}. Pass True or False.")
    return bool(value)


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


def _compact(labels: list[Label]) -> Keys:
    if not all(isinstance(label, int) and INT64_MIN <= label <= INT64_MAX for label in labels):
        return tuple(labels)
    integers = np.array(labels, np.int64)
    return range(len(labels)) if np.array_equal(integers, np.arange(len(labels))) else integers


def _declared_axis(keys: Keys, last: Label | None) -> Axis | IntegerAxis:
    if isinstance(keys, range | np.ndarray):
        return IntegerAxis(keys, last=last)
    return Axis(keys, declared=True, last=last)


def _same_labels(first: Keys | None, second: Keys | None) -> bool:
    if first is None or second is None:
        return first is second
    return same_keys(first, second) or set(as_list(first)) == set(as_list(second))


def _check_threshold(threshold: Any) -> float | tuple[float, ...]:
    values = np.asarray(threshold)
    if values.dtype.kind not in "iuf" or values.ndim > 1 or not ((values >= 0) & (values <= 1)).all():
        raise InputError(
            f"threshold is {quote(threshold)}. Pass a probability from 0 to 1, also for logits; "
            "with multilabel=True, a list may give one for each label."
        )
    return tuple(map(float, values)) if values.ndim else float(values)
