"""What comes with each row beside its labels: a weight, a count, a mask and group keys."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from classtally._errors import InputError
from classtally._inputs.arrays import as_numbers, library_of
from classtally._inputs.coded import Array, Column, Shape, require_shape, where
from classtally._inputs.columns import as_column
from classtally._labels import quote


@dataclass(frozen=True)
class Rows:
    """Flat arrays, one entry a row. Weights and counts are checked when they are read."""

    shape: Shape
    weights: Array | None = None
    counts: Array | None = None
    mask: Array | None = None
    groups: dict[str, Column] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def present(self, start: int, stop: int) -> Array | None:
        """Which rows of a stretch are neither masked nor of weight or count zero; None if all."""
        present = None if self.mask is None else self.mask[start:stop]
        for name, numbers in (("sample_weight", self.weights), ("counts", self.counts)):
            if numbers is None:
                continue
            stretch = numbers[start:stop]
            self._check(name, stretch, start, present)
            if not stretch.all():
                present = both(present, stretch != 0)
        return present

    def _check(self, name: str, stretch: Array, start: int, present: Array | None) -> None:
        if name == "counts":
            valid, remedy = (stretch >= 0) & (stretch < 2**63), "a whole number from 0 to 2**63 - 1"
            if stretch.dtype.kind == "f":
                valid &= stretch == np.floor(stretch)
        else:
            valid, remedy = (stretch >= 0) & (stretch < np.inf), "a finite weight, 0 or more"
        if present is not None:
            valid |= ~present
        if not valid.all():
            row = int(valid.argmin())
            raise InputError(f"{where(name, self.shape, start + row)} is {quote(stretch[row].item())}. Pass {remedy}.")


def both(first: Array | None, second: Array | None) -> Array | None:
    """The rows that two masks keep; None keeps all."""
    if first is None or second is None:
        return second if first is None else first
    return np.asarray(first & second)


def as_rows(
    shape: Shape, hidden: list[Array | None], *, sample_weight: Any, counts: Any, mask: Any, groups: Any
) -> Rows:
    """Check the keyword arguments of an update against the rows' shape. `hidden` rows are masked out."""
    hidden = list(hidden)

    def numbers(value: Any, name: str) -> Array | None:
        if value is None:
            return None
        array, masked = as_numbers(value, name)
        require_shape(name, array.shape, shape, "the rows have shape")
        hidden.append(masked)
        narrow = array.dtype.kind == "b" or array.dtype == np.float16  # these can't be compared with 2**63
        return (array.astype(np.float32) if narrow and name != "mask" else array).reshape(-1)

    weights, repeats, keep = (numbers(sample_weight, "sample_weight"), numbers(counts, "counts"), numbers(mask, "mask"))
    if keep is not None:
        keep = as_mask(keep, shape)
    columns = {} if groups is None else _group_columns(groups, shape)
    for masked in hidden + [column.hidden for column in columns.values()]:
        if masked is not None:
            keep = both(keep, ~masked.reshape(-1))
    return Rows(shape, weights, repeats, keep, columns)


def as_mask(values: Array, shape: Shape) -> Array:
    """Booleans from booleans, or from the zeros and ones of an attention mask."""
    if values.dtype.kind == "b":
        return values
    mask = values == 1
    valid = (mask | (values == 0)).reshape(-1)
    if not valid.all():
        row = int(valid.argmin())
        raise InputError(
            f"{where('mask', shape, row)} is {quote(values.flat[row].item())}. "
            "Pass True or 1 to keep a row, and False or 0 to drop it."
        )
    return np.asarray(mask)


def _group_columns(groups: Any, shape: Shape) -> dict[str, Column]:
    if library_of(groups) and hasattr(groups, "columns"):
        groups = {name: groups[name] for name in getattr(groups, "column_names", groups.columns)}
    elif isinstance(groups, list) and groups and isinstance(groups[0], tuple) and len(shape) == 1:
        if any(not isinstance(key, tuple) or len(key) != len(groups[0]) for key in groups):
            raise InputError("The tuples in groups differ in length. Give every key the same parts.")
        groups = {f"group{part}": keys for part, keys in enumerate(zip(*groups, strict=True), 1)}
    if isinstance(groups, Mapping):
        columns = {str(name): as_column(keys, f"groups[{name!r}]") for name, keys in groups.items()}
    else:
        columns = {"group": as_column(groups, "groups")}
    for column in columns.values():
        require_shape(column.name, column.shape, shape, "the rows have shape")
    return columns
