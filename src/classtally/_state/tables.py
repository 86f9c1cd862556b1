"""The tables that a state can keep, a row each. Every table starts with the group axis.

Merging, slicing and the saved format follow from a row. The general kernels fill every table; a quicker route is taken
only if every kept table lists it in `routes`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from classtally._kernels.records import (
    FN,
    FP,
    IGNORED,
    LOG_LOSS,
    ROWS,
    SKIPPED,
    SQUARED_ERROR,
    TP,
    UNSCORED,
    WEIGHTLESS,
)
from classtally._state.edges import EXACT

if TYPE_CHECKING:
    from classtally._state.settings import Settings

# The fields of tables. Rows that are not counted are recorded in "totals" under the first group, which has no key.
__all__ = ["FN", "FP", "IGNORED", "LOG_LOSS", "ROWS", "SKIPPED", "SQUARED_ERROR", "TP", "UNSCORED", "WEIGHTLESS"]

TOKENS, IGNORED_TOKENS, ILL_FORMED = range(3)  # the fields of "tokens"
SPAN_ERRORS = ("right", "type", "boundary", "both", "missed", "spurious")  # those of "span_errors"

# "rows" are always integers and "sums" always floats; "amounts" turn to floats under weights.
Holds = Literal["rows", "amounts", "sums"]
# What a table needs to know of a row: its labels alone, its true label's rank, its losses, or all of its scores.
Reads = Literal["labels", "ranks", "losses", "scores"]
# "buffer" is the kernel for long runs of plain labels. "device" is the package `_device`.
QuickRoute = Literal["buffer", "device"]


class TableSpec(NamedTuple):
    """A table's form under some settings."""

    label_axes: int
    tail: tuple[int, ...] = ()
    holds: Holds = "amounts"
    sparse: bool = False
    is_listed: bool = False
    holds_scores: bool = False

    def shape(self, groups: int, labels: int) -> tuple[int, ...]:
        return (groups, *(labels,) * self.label_axes, *self.tail)

    def is_float(self, weighted: bool) -> bool:
        return self.holds == "sums" or (weighted and self.holds == "amounts")


@dataclass(frozen=True)
class TableRow:
    name: str  # in the saved format, and among the fields of the kernels' `Target`
    tasks: tuple[str, ...]
    label_axes: int = 0
    tail: tuple[int, ...] | Callable[["Settings"], tuple[int, ...]] = ()
    holds: Holds = "amounts"
    sparse: bool = False
    kept_by: tuple[str, ...] = ()  # the settings of which any one turns it on; with none, it is always kept
    only_if: Callable[["Settings"], bool] | None = None  # a further condition on those settings
    reads: Reads = "labels"
    is_listed: bool = False  # the task's `list_rows` fills it, and no counting kernel
    routes: tuple[QuickRoute, ...] = ()

    def is_asked_for(self, settings: "Settings") -> bool:
        is_set = any(getattr(settings, name) for name in self.kept_by)
        return is_set and (self.only_if is None or self.only_if(settings))

    def is_kept(self, settings: "Settings") -> bool:
        return settings.task.name in self.tasks and (not self.kept_by or self.is_asked_for(settings))

    def spec(self, settings: "Settings") -> TableSpec:
        tail = self.tail(settings) if callable(self.tail) else self.tail
        holds_scores = self.is_listed and self.reads == "scores"
        return TableSpec(self.label_axes, tail, self.holds, self.sparse, self.is_listed, holds_scores)


def _ranks(settings: "Settings") -> tuple[int, ...]:
    return (len(settings.top_k) + 1,)


def _bins(settings: "Settings") -> tuple[int, ...]:
    return (len(settings.edges),)


def _bins_by_two(settings: "Settings") -> tuple[int, ...]:
    return len(settings.edges), 2


_SINGLE = ("single-label",)
_ONE_LABEL = ("single-label", "comparison")
_SCORED = (*_ONE_LABEL, "multilabel")
_EVERY = ("single-label", "multilabel", "spans", "comparison", "separate")
_DEVICE: tuple[QuickRoute, ...] = ("device",)
_BOTH: tuple[QuickRoute, ...] = ("buffer", "device")
_OF_FIXED_BINS: dict[str, Any] = {
    "kept_by": ("bins",),
    "only_if": lambda settings: settings.bins != EXACT,
    "reads": "scores",
    "routes": _DEVICE,
}
_OF_EXACT_SCORES: dict[str, Any] = {
    "label_axes": 2,
    "tail": (2, 2),
    "sparse": True,
    "kept_by": ("bins",),
    "only_if": lambda settings: settings.bins == EXACT,
    "reads": "scores",
    "is_listed": True,
}

# Saved states hold their tables in this order.
TABLES = (
    # Rows that are counted, ignored, skipped and weightless.
    TableRow("totals", _EVERY, tail=(4,), holds="rows", routes=_BOTH),
    # Each class's TP, FP and FN. With several labels a row, also its cells that were ignored or masked.
    TableRow("classes", ("single-label", "spans", "separate"), label_axes=1, tail=(3,), routes=_BOTH),
    TableRow("classes", ("multilabel",), label_axes=1, tail=(4,), routes=_DEVICE),
    # Truth × prediction.
    TableRow("pairs", _SINGLE, label_axes=2, sparse=True, kept_by=("confusion",), routes=_BOTH),
    # Truth × model A × model B. Where models are counted apart, truth × that model × the first.
    TableRow("joint", ("comparison",), label_axes=3, sparse=True),
    # A row's own TP × FP × FN.
    TableRow("samples", ("multilabel",), tail=(2**31,) * 3, sparse=True, routes=_DEVICE),
    # The first k that a row hits, or none.
    TableRow("ranks", _SINGLE, tail=_ranks, kept_by=("top_k",), reads="ranks", routes=_DEVICE),
    # For each class and bin of its probability: the negative and the positive rows, and their probabilities.
    TableRow("bins", _SCORED, 1, _bins_by_two, **_OF_FIXED_BINS),
    TableRow("bin_sums", _SCORED, 1, _bins, "sums", **_OF_FIXED_BINS),
    # The log loss and the squared error.
    TableRow("losses", _SCORED, tail=(2,), holds="sums", kept_by=("loss", "bins"), reads="losses", routes=_DEVICE),
    # For each bin of a row's highest probability: the wrong and the right rows, and those probabilities.
    TableRow("confidence", _ONE_LABEL, 0, _bins_by_two, **_OF_FIXED_BINS),
    TableRow("confidence_sums", _ONE_LABEL, 0, _bins, "sums", **_OF_FIXED_BINS),
    # In place of those bins, a count for each distinct score. `_state/scores.py` explains the axes.
    TableRow("scores", _SCORED, **_OF_EXACT_SCORES),
    TableRow("top_scores", _ONE_LABEL, **_OF_EXACT_SCORES),
    # Tokens that are counted and ignored, and true spans that are ill-formed.
    TableRow("tokens", ("spans",), tail=(3,), holds="rows"),
    # Tokens that are wrong and right.
    TableRow("matches", ("spans",), tail=(2,)),
    # An entity's true type × the type that it was taken for × the kind of its error.
    TableRow("span_errors", ("spans",), 2, (len(SPAN_ERRORS),), sparse=True, kept_by=("span_errors",), is_listed=True),
)
