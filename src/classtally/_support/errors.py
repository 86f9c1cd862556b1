"""Errors and warnings. Users catch `ClasstallyError`, or the built-in class that each one also derives from.

Code that must know what happened reads their fields. The sentence is made last.
"""

import inspect
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from classtally._support.public import public
from classtally._support.urls import without_secrets

Position = tuple[int, ...]


@public
class ClasstallyError(Exception):
    """Base class of every error that classtally raises.

    Examples
    --------
    >>> import classtally as ct
    >>> try:
    ...     ct.Accumulator(2).update([0, 1], [0])
    ... except ct.ClasstallyError as error:
    ...     print(error)
    y_pred has shape (1,), but y_true has shape (2,). Pass one value for each row.
    """

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*(without_secrets(each) if isinstance(each, str) else each for each in arguments))

    def __reduce__(self) -> str | tuple[Any, ...]:
        kind = type(self)
        if kind.__module__ != __name__:
            return super().__reduce__()
        return ClasstallyError._of_kind, (kind.__name__, *self._arguments()), vars(self)

    def _arguments(self) -> tuple[Any, ...]:
        return self.args

    @staticmethod
    @public
    def _of_kind(name: str, *arguments: Any) -> "ClasstallyError":
        """Pickles name this, since the subclasses have no public names."""
        return globals()[name](*arguments)


class InputError(ClasstallyError, ValueError):
    """A value, setting or file content that can't be used."""


@dataclass(eq=False)
class BadValueError(InputError):
    """One value of an argument. `position` indexes the argument as it was passed."""

    argument: str
    position: Position | None
    value: Any
    kind: str
    reason: str
    remedy: str = ""
    is_member: bool = False  # the value is in a collection at that position

    def sentence(self, place: str) -> str:
        subject = f"A label in {place}" if self.is_member else place
        reason = f", {self.reason}" if self.reason else ""
        remedy = f" {self.remedy}." if self.remedy else ""
        return f"{subject} is {quote(self.value)}{reason}.{remedy}"

    def __str__(self) -> str:
        position = "" if self.position is None else list(self.position)
        return self.sentence(f"{self.argument}{position}")

    def _arguments(self) -> tuple[Any, ...]:
        return tuple(vars(self)[name] for name in self.__dataclass_fields__)


class LabelTypeClashError(BadValueError):
    """An integer label and a string label with the same spelling."""

    def sentence(self, place: str) -> str:
        sentence = f"The label {quote(self.value)} {self.reason}. {self.remedy}."
        return f"{place}: {sentence}" if place else sentence


class DamagedError(InputError):
    """A compressed or binary file that is cut short or corrupt. It may still be being written."""


class UnknownKeyError(InputError, KeyError):
    """A slice that a result doesn't have."""

    def __str__(self) -> str:
        return str(self.args[0])  # KeyError would put the message in quotes


class FileError(ClasstallyError, OSError):
    """A file that can't be read or written."""


class MissingFileError(FileError, FileNotFoundError):
    """A path with nothing at it."""


class MissingExtraError(ClasstallyError, ImportError):
    """An optional dependency that isn't installed."""


@public
class ClasstallyWarning(UserWarning):
    """A result that may not mean what you take it for. Two of one kind and text are equal.

    Examples
    --------
    >>> import classtally as ct, warnings
    >>> with warnings.catch_warnings(action="ignore", category=ct.ClasstallyWarning):
    ...     ct.score([-100, 1], [1, 1]).n
    2
    """

    def __init__(self, kind: str, text: str) -> None:
        text = without_secrets(text)
        super().__init__(kind, text)
        self.kind = kind
        self.text = text

    def __str__(self) -> str:
        return self.text

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ClasstallyWarning) and self.args == other.args

    def __hash__(self) -> int:
        return hash(self.args)


def warn(warning: ClasstallyWarning) -> None:
    """Warn at the user's own line."""
    level = 1
    frame = inspect.currentframe()
    while frame and frame.f_back and frame.f_globals.get("__name__", "").startswith("classtally."):
        level += 1
        frame = frame.f_back
    warnings.warn(warning, stacklevel=level)


def quote(value: object) -> str:
    """A short spelling of `value` that is safe in a message."""
    if isinstance(value, int) and value.bit_length() > 13_000:  # Python refuses to spell it
        return f"an integer of {value.bit_length()} bits"
    text = without_secrets(repr(value))
    return text if len(text) <= 60 else f"{text[:57]}..."


def quote_some(values: Iterable[object], limit: int = 8) -> str:
    """The first few of `values`, quoted."""
    listed = list(values)
    more = f" and {len(listed) - limit:,} more" if len(listed) > limit else ""
    return ", ".join(map(quote, listed[:limit])) + more
