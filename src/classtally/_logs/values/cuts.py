"""`--cut`: slices by ranges of a number."""

import math
from collections.abc import Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from classtally._inputs.arrays import Array
from classtally._support.errors import InputError, quote

_EXAMPLE = "as in --cut 'amount=10,100'"


class Cut(NamedTuple):
    edges: tuple[float, ...]  # rising. Each belongs to the range above it.

    @property
    def keys(self) -> list[str]:
        edges = list(map(number_text, self.edges))
        return [f"<{edges[0]}", *(f"{low} to <{high}" for low, high in pairwise(edges)), f">={edges[-1]}"]

    def codes(self, numbers: Array) -> Array:
        """Each number's place among the keys."""
        return np.searchsorted(self.edges, numbers, side="right")

    def __str__(self) -> str:
        return ",".join(map(number_text, self.edges))


def number_text(number: float) -> str:
    """The shortest that reads back as the same number."""
    return repr(float(number) + 0.0).removesuffix(".0")  # the sum turns -0 into 0


def read_cuts(argument: Any) -> dict[str, Cut]:
    """By column, from entries that are each COL=EDGES, or from a mapping."""
    if isinstance(argument, Mapping):
        entries = [(str(column), edges, f"{column}={edges}") for column, edges in argument.items()]
    else:
        entries = [(*str(entry).rpartition("=")[::2], entry) for entry in argument]
    cuts: dict[str, Cut] = {}
    for column, edges, entry in entries:
        if not column.strip():
            raise InputError(f"--cut is {quote(entry)}. Pass a column and its edges, {_EXAMPLE}.")
        if column.strip().casefold() in map(str.casefold, cuts):
            raise InputError(f"--cut names {quote(column)} twice. Give all of its edges at once, {_EXAMPLE}.")
        cuts[column.strip()] = _cut(edges.split(",") if isinstance(edges, str) else np.ravel(edges).tolist(), entry)
    return cuts


def _cut(items: list[Any], entry: str) -> Cut:
    edges = list(map(_number, items))
    for item, edge in zip(items, edges, strict=True):
        if math.isnan(edge):
            raise InputError(f"--cut is {quote(entry)}, in which {quote(item)} is no number. Pass numbers, {_EXAMPLE}.")
    finite = [edge for edge in edges if math.isfinite(edge)]  # the outer ranges are open anyway
    if not finite:
        raise InputError(f"--cut is {quote(entry)}, which has no finite edge. Pass at least one, {_EXAMPLE}.")
    if any(low >= high for low, high in pairwise(edges)):
        remedy = f"Write them as {Cut(tuple(sorted(set(finite))))}"
        if any(len(item) == 3 and item.isdecimal() and item[0] == "0" for item in map(str, items)):
            remedy = "Write them without marks for thousands"
        raise InputError(f"--cut is {quote(entry)}, whose edges don't rise. {remedy}.")
    return Cut(tuple(finite))


def _number(item: Any) -> float:
    try:
        return float(item)
    except (TypeError, ValueError, OverflowError):
        return math.nan
