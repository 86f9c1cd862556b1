"""A few thousand rows of a log, with their values as the file has them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from classtally._logs.plan import Constant
from classtally._support.errors import InputError

SKIP_REMEDY = "Mend the row, or drop such rows with --skip-bad."


@dataclass
class Block:
    size: int
    columns: Sequence[Any]  # one for each wanted column: an Arrow array, a list or a `Constant`
    names: Sequence[str]
    place: Callable[[int], str]  # a row's file and line
    skipped: int = 0
    separator: str | None = None
    # The same rows read slowly, with their lines and without empty rows or repeated headers.
    carefully: Callable[[], "Block"] | None = None
    warning: str | None = None
    unended: tuple[str, str] | None = None  # the place and text of a label that ran into the end of the file


Task = Callable[[], Iterable[Block]]  # the costly part of reading, to be run on any thread


def bare_name(cell: str) -> str:
    """A header's cell without what a repeat of it may carry: in mid-file, a BOM even hides its quotes."""
    return cell.strip('\ufeff" ')


def broken_row(place: str, cause: str) -> InputError:
    return InputError(f"{place}: {cause}. {SKIP_REMEDY}")


def arranged(found: Sequence[int | Constant], column: Callable[[int], Any]) -> list[Any]:
    """The wanted columns, from their places in a file."""
    return [place if isinstance(place, Constant) else column(place) for place in found]


def names_of(found: Sequence[int | Constant], header: Sequence[str]) -> list[str]:
    return ["the folder's value" if isinstance(place, Constant) else header[place].strip() for place in found]
