"""What the state and the metrics know of a task: which tables it keeps. Every table starts with the group axis."""

from typing import TYPE_CHECKING, Literal, NamedTuple

from classtally._kernels.records import (
    FN,
    FP,
    IGNORED,
    LOG_LOSS,
    ROWS,
    SKIPPED,
    SQUARED_ERROR,
    TP,
    UNJUDGED,
    WEIGHTLESS,
)

if TYPE_CHECKING:
    from classtally._state.settings import Settings

# The fields of tables. Rows that are not counted are recorded in "totals" under the first group, which has no key.
__all__ = ["FN", "FP", "IGNORED", "LOG_LOSS", "ROWS", "SKIPPED", "SQUARED_ERROR", "TP", "UNJUDGED", "WEIGHTLESS"]

TOKENS, IGNORED_TOKENS, ILL_FORMED = range(3)  # the fields of "tokens"


class TableSpec(NamedTuple):
    label_axes: int
    tail: tuple[int, ...] = ()
    # "rows" are always integers and "sums" always floats; "amounts" turn to floats under weights.
    holds: Literal["rows", "amounts", "sums"] = "amounts"
    sparse: bool = False

    def shape(self, groups: int, labels: int) -> tuple[int, ...]:
        return (groups, *(labels,) * self.label_axes, *self.tail)

    def is_float(self, weighted: bool) -> bool:
        return self.holds == "sums" or (weighted and self.holds == "amounts")


class Task:
    """A kind of data. Those that can count it are in `_tasks`."""

    name: str
    has_one_label = True  # a row has exactly one true class, so that every class sees the same rows
    has_true_negatives = True
    averages_unseen = False  # a macro average covers the classes that no row holds too
    saved_as: tuple[str, ...] = ()  # the flags that stand for it in saved settings

    def tables(self, settings: "Settings") -> dict[str, TableSpec]:
        """The tables beside "totals", by the names that they are saved under."""
        raise NotImplementedError

    def settle(self, settings: "Settings") -> "Settings":
        """Refuse settings that make no sense for it, and return them as it keeps them."""
        return settings
