"""`--where`: which rows are to be scored."""

import operator
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from classtally._inputs.arrays import Array
from classtally._logs.values.numbers import NUMBER, plain_numbers
from classtally._logs.values.spelling import Spelling, as_text, is_blank
from classtally._logs.values.times import UNITS, Clock, all_ticks, ticks_of
from classtally._support.errors import ClasstallyWarning, InputError, quote, quote_some
from classtally._support.labels import Invalid

_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_CONDITION = re.compile(r"\s*(.+?)\s*(==?|!=|[<>]=?)\s*(.*?)\s*", re.DOTALL)
_ISO = Clock(1, None, None)


class Filter(NamedTuple):
    """The conditions on one column. A missing value equals only the empty text, and has no order."""

    column: str
    wanted: list[Any]  # any of them, if there are some
    unwanted: list[Any]
    bounds: list[tuple[Any, Decimal | int]]  # an int is a time, in microseconds
    spelling: Spelling
    clock: Clock

    @property
    def has_times(self) -> bool:
        return any(isinstance(bound, int) for _, bound in self.bounds)

    def passes(self, value: Any) -> bool | Invalid:
        if self.wanted or self.unwanted:
            own = comparable(value, self.spelling)
            if own in self.unwanted or (self.wanted and own not in self.wanted):
                return False
        if not self.bounds or is_blank(value):
            return not self.bounds
        position = self._position(value)
        if isinstance(position, Invalid):
            return position
        return all(holds(position, bound) for holds, bound in self.bounds)

    def named_decimal(self, value: Any) -> Decimal | None:
        """The fraction in an `=` or `!=` that this value equals. As text, 3.1 and 3.10 may be two versions."""
        named = [each for each in (*self.wanted, *self.unwanted) if isinstance(each, Decimal)]
        own = comparable(value, self.spelling) if named else None
        return next((each for each in named if isinstance(own, Decimal) and each == own), None)

    def _position(self, value: Any) -> Decimal | int | Invalid | None:
        """The value as a time or a number, like the bounds."""
        if self.has_times:
            return ticks_of(value, self.clock, UNITS["us"])
        text = str(as_text(value))
        return Decimal(text) if NUMBER.fullmatch(text) else Invalid(value, "but --where compares it with a number")

    def all_passing(self, column: Any) -> Array | None:
        """For a whole column, if it has too many values to read each, and Arrow can read it at once."""
        if self.wanted or self.unwanted:
            return None
        values = all_ticks(column.arrow(), self.clock, UNITS["us"]) if self.has_times else plain_numbers(column.arrow())
        if values is None or not (self.has_times or np.abs(values).max() < 2**53):
            return None
        bounds = [(holds, bound if self.has_times else float(bound)) for holds, bound in self.bounds]
        return np.asarray(np.logical_and.reduce([holds(values, bound) for holds, bound in bounds]))


def spellings_warning(column: str, named: Decimal, spellings: Iterable[str]) -> ClasstallyWarning:
    return ClasstallyWarning(
        "two spellings",
        f"--where takes {quote_some(sorted(spellings))} in {quote(column)} for the same number, {named}. "
        "To compare them as text, score the rows with --literal.",
    )


def comparable(value: Any, spelling: Spelling) -> Any:
    """As a label, except that 0.50 is 0.5, and a time is the same in every spelling."""
    if is_blank(value):
        return None
    label = spelling.label(value)
    if isinstance(label, str) and not spelling.literal:
        if "." in label and NUMBER.fullmatch(label):
            return Decimal(label)
        if re.match(r"\d{4}-\d\d-\d\d", label):
            time = ticks_of(label, _ISO, UNITS["us"])
            if isinstance(time, int):
                return ("time", time)
    return label


def read_filters(conditions: Sequence[str], spelling: Spelling, clock: Clock) -> list[Filter]:
    filters: dict[str, Filter] = {}
    for text in conditions:
        match = _CONDITION.fullmatch(str(text))
        if match is None:
            raise InputError(f"--where is {quote(text)}. Write it in quotes, as in 'model=v2' or 'latency<200'.")
        column, sign, value = match.groups()
        if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"":
            value = value[1:-1]
        own = filters.setdefault(column.casefold(), Filter(column, [], [], [], spelling, clock))
        if sign in _ORDERS:
            own.bounds.append((_ORDERS[sign], _bound(value, text, clock)))
        elif sign == "!=":
            own.unwanted.append(comparable(value, spelling))
        else:
            own.wanted.append(comparable(value, spelling))
        if len({type(bound) for _, bound in own.bounds}) > 1:
            raise InputError(f"--where compares {quote(column)} with a number and with a time. Use one of the two.")
    return list(filters.values())


def _bound(value: str, condition: str, clock: Clock) -> Decimal | int:
    if NUMBER.fullmatch(value):
        with suppress(ArithmeticError):
            return Decimal(value)
    for own in (_ISO, clock):
        time = ticks_of(value, own, UNITS["us"])
        if isinstance(time, int):
            return time
    raise InputError(f"--where is {quote(condition)}. Compare with a number, or with a time such as 2026-01-31T12:00.")
