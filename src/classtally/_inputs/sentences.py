"""Sentences of tags: padded to one length, or each of its own."""

import functools
import math
import operator
from typing import Any, NamedTuple

import numpy as np

from classtally._inputs.arrays import Array, Shape, library_of, on_device
from classtally._inputs.coded import LazyColumn
from classtally._inputs.columns import as_column, objects_column
from classtally._inputs.indicators import LabelSets
from classtally._support.errors import InputError, Position


class Sentences(NamedTuple):
    """With `offsets`, `tokens` is flat and sentence `i` is `offsets[i]:offsets[i + 1]`. Else it is the last axis."""

    tokens: Any
    offsets: Array | None = None

    @property
    def shape(self) -> Shape:
        """Of the sentences."""
        return tuple(self.tokens.shape[:-1]) if self.offsets is None else (len(self.offsets) - 1,)

    @property
    def lengths(self) -> Array:
        return np.full(math.prod(self.shape), self.tokens.shape[-1]) if self.offsets is None else np.diff(self.offsets)

    def first_token(self, sentence: int) -> int:
        return sentence * self.tokens.shape[-1] if self.offsets is None else self.offsets.item(sentence)

    def position(self, token: int) -> Position:
        if self.offsets is None:
            return tuple(map(int, np.unravel_index(token, self.tokens.shape)))
        sentence = int(np.searchsorted(self.offsets, token, "right")) - 1
        return sentence, token - self.offsets.item(sentence)


def as_sentences(value: Any, name: str, hidden: list[Array]) -> Sentences:
    if isinstance(value, LabelSets):  # as a log brings them
        return Sentences(value.labels.as_column(), value.offsets)
    if (rows := listed_sentences(value)) is None:
        return Sentences(as_column(value, name, hidden))
    for place, row in enumerate(rows if set(map(type, rows)) != {list} else ()):
        if isinstance(row, str | bytes) or not hasattr(row, "__len__"):
            raise InputError(f"{name}[{place}] is of type {type(row).__name__}. Pass a list of tags for each sentence.")
        rows[place] = row.tolist() if hasattr(row, "tolist") else row
    offsets = np.append(0, np.fromiter(map(len, rows), np.int64, len(rows)).cumsum())
    return Sentences(objects_column(functools.reduce(operator.iadd, rows, [])), offsets)


def listed_sentences(value: Any) -> list[Any] | None:
    """The rows of a list or a column whose entries are sequences."""
    if isinstance(value, LazyColumn) or on_device(value):
        return None
    library = library_of(value)
    if library == "pyarrow" and hasattr(value, "null_count"):
        value = value.to_pylist()
    elif library in ("pandas", "polars") and len(value.shape) == 1:
        value = value.to_list()
    elif isinstance(value, np.ndarray) and value.dtype.kind == "O" and value.ndim == 1:
        value = value.tolist()
    if not isinstance(value, list | tuple):
        return None
    return list(value) if not value or isinstance(value[0], list | tuple) or np.ndim(value[0]) else None


def require_same_sentences(true: Sentences, other: Sentences, name: str) -> None:
    if true.offsets is None and other.offsets is None and tuple(true.tokens.shape) == tuple(other.tokens.shape):
        return
    mine = true.lengths
    theirs = other.lengths
    if len(mine) != len(theirs):
        raise InputError(
            f"{name} has {len(theirs):,} sentences, but y_true has {len(mine):,}. "
            "Pass a tag for each token; for scores, use update_logits."
        )
    if (differs := mine != theirs).any():
        row = int(differs.argmax())
        raise InputError(
            f"{name}[{row}] has {theirs[row]:,} tags, but y_true[{row}] has {mine[row]:,}. Pass a tag for each token."
        )
