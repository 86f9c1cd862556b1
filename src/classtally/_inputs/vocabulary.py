"""Numbering distinct byte strings, over one column or many."""

from itertools import pairwise
from typing import Any

import numpy as np

from classtally import _kernels
from classtally._inputs.arrays import Array
from classtally._kernels.records import STRING_FIELDS, Strings

_SPARSE_UP_TO = 2**12  # strings. Until then the table is kept an eighth full, as a collision costs a misprediction.


class Vocabulary:
    """Each new string gets the next code."""

    def __init__(self, room: int = 256) -> None:
        self.strings = _empty(room, 32 * room)

    def __len__(self) -> int:
        return self.strings.table.item(-1)

    def number(self, data: Array, starts: Array, ends: Array) -> Array:
        """The codes of the strings `data[starts[i]:ends[i]]`."""
        codes = np.empty(len(starts), np.int32)
        row = 0
        spans: tuple[Any, Any, Any, Any] = (
            (starts, ends, None, None) if starts.dtype == np.int32 else (None, None, starts, ends)
        )
        while (row := _kernels.number_strings(self.strings, data, *spans, codes, row)) < len(codes):
            size = len(self)
            (_, text, offsets) = self.strings
            if size + 1 < len(offsets):
                self.strings = self.strings._replace(text=np.resize(text, 4 * len(text) + ends[row] - starts[row]))
            else:
                self.strings = _empty(4 * size, 4 * offsets[-1])
                self.number(text, offsets[:-1], offsets[1:])
        return codes

    def since(self, first: int) -> list[bytes]:
        """The strings from a code on."""
        offsets = self.strings.offsets[first : len(self) + 1]
        return split_bytes(self.strings.text, offsets)


def split_bytes(data: Array, offsets: Array) -> list[bytes]:
    text = data[offsets[0] : offsets[-1]].tobytes()
    return [text[start:end] for start, end in pairwise((offsets - offsets[0]).tolist())]


def _empty(room: int, text_bytes: int) -> Strings:
    entries = (8 if room <= _SPARSE_UP_TO else 2) << (room - 1).bit_length()
    table = np.zeros(STRING_FIELDS * entries + 1, np.int64)
    return Strings(table, np.empty(text_bytes, np.uint8), np.zeros(room + 1, np.int64))
