"""A few thousand rows of a log, with their values as the file has them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from classtally._inputs.arrays import Array
from classtally._inputs.coded import Coded, factorize_objects
from classtally._logs.readers.header import Constant, Header
from classtally._logs.values.spelling import is_blank
from classtally._support.errors import InputError

SKIP_REMEDY = "Mend the row, or drop such rows with --skip-bad."


class RawColumn(Protocol):
    """One column of some records, not parsed yet."""

    def coded(self) -> Coded:
        """The distinct values. Later records may bring the same list again, with more at its end."""

    def arrow(self) -> Any:
        """The values as an Arrow array, if they are worth parsing at once; or else None."""


class Values(NamedTuple):
    """A column of Python objects."""

    distinct: Coded

    @staticmethod
    def of(values: Sequence[Any]) -> "Values":
        if len(set(map(type, values)) - {str, type(None)}) < 2:
            return Values(factorize_objects(values))
        # To a dict, True is 1 and so is 1.0; here they are spelled differently.
        codes, typed = factorize_objects([(type(value), value) for value in values])
        return Values(Coded(codes, [value for _, value in typed or ()]))

    def coded(self) -> Coded:
        return self.distinct

    def arrow(self) -> None:
        return None


@dataclass
class Records:
    source: str
    header: Header
    size: int
    columns: dict[int, RawColumn]  # by their indexes in the header
    location: Callable[[int], str]  # a row's file and line
    separator: str | None = None
    skipped: int = 0
    # A reader that has only glanced at its rows gives the last word on some here, without those that are empty or a
    # header, and with the `unsure` ones that it has left out so far.
    reread: Callable[[Array], "Records"] | None = None
    unsure: int = 0
    is_filled: Callable[[Array], Array] | None = None  # which of some rows a glance shows not to be empty
    error: InputError | None = None  # what follows the last row
    is_bare: bool = False  # a label a line, with no columns
    lines: Sequence[int] = ()  # in CoNLL, where each sentence starts
    tokens: Sequence[list[str]] = ()

    @staticmethod
    def of_skipped(source: str, lines: int) -> "Records":
        return Records(source, Header((), (), ()), 0, {}, lambda _: source, skipped=lines)

    def wanted(self) -> list[RawColumn]:
        return [
            Values(Coded(np.zeros(self.size, np.uint8), [index.value]))
            if isinstance(index, Constant)
            else self.columns[index]
            for index in self.header.indexes
        ]

    def in_order(self, why_not_skipped: str = "and skipping them would put the files out of step") -> "Records":
        """With no row left to reread, so that the next file's rows can be laid beside them."""
        final = self
        if self.reread is not None and (self.unsure or self._may_hold_other_lines()):
            final = self.reread(np.arange(self.size))
        if final.error is not None:
            raise final.error
        if final.skipped or self.skipped:
            raise InputError(f"{self.source} has broken rows, {why_not_skipped}. Mend them.")
        return final

    def _may_hold_other_lines(self) -> bool:
        """Whether a row may be an empty line, or a repeated header."""
        names = self.header.columns if self.separator else ()
        labels = self.wanted()[0].coded().values or ()
        return any(is_blank(label) or (isinstance(label, str) and label.strip() in names) for label in labels)

    def take(self, rows: Array) -> "Records":
        columns: dict[int, RawColumn] = {
            index: Values(Coded(*column.coded().take(rows).used())) for index, column in self.columns.items()
        }
        return Records(self.source, self.header, len(rows), columns, lambda row: self.location(int(rows[row])))


ReadJob = Callable[[], Iterable[Records]]  # the costly part of reading, to be run on any thread


def broken_row(location: str, cause: str, is_cut: bool) -> InputError:
    """`is_cut` says that the file ends in this row."""
    if is_cut:
        cause += "; the file may be cut short"
    return InputError(f"{location}: {cause}. {SKIP_REMEDY}")
