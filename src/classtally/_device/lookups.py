"""From labels to codes on a device, by one table however many labels are declared or ignored."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from classtally._device.transfer import constant, to_device
from classtally._inputs.arrays import Array
from classtally._inputs.coded import LazyColumn
from classtally._state.settings import Settings
from classtally._support.labels import to_labels

_MAX_SPAN = 2**22  # between the lowest integer and the highest


class Lookup:
    """The code of each label, and one code for every other value."""

    def __init__(self, codes: dict[Any, int], otherwise: int) -> None:
        self._codes = codes
        self._otherwise = otherwise
        integers = [label for label in codes if isinstance(label, int)]
        # One beyond each end, where all other values are clamped to. Negative ones count from the table's end.
        self._low = min([0, *integers]) - 1
        self._high = max([0, *integers]) + 1
        self.fits = self._high - self._low < _MAX_SPAN

    def _table(self) -> Array:
        table = np.full(self._high - self._low + 1, self._otherwise, np.int64)
        for label, code in self._codes.items():
            if isinstance(label, int):
                table[label] = code
        return table

    def reader(self, settings: Settings, column: Any, shape: tuple[int, ...], like: Any) -> Callable[[Any], Any]:
        """A function from a chunk's index to a new tensor of its codes, on `like`'s device."""
        if isinstance(column, LazyColumn):
            codes = to_device(self._on_host(column), like).reshape(shape)
            return lambda index: codes[index].clone()
        table = constant(settings, self, like, self._table)
        values = to_device(column, like).reshape(shape)
        return lambda index: self._on_device(table, values[index])

    def _on_device(self, table: Any, values: Any) -> Any:
        whole = values.long()
        codes = sys.modules["torch"].take(table, whole.clamp(self._low, self._high))
        return codes.masked_fill_(whole != values, self._otherwise) if values.is_floating_point() else codes

    def _on_host(self, column: LazyColumn) -> Array:
        places, values = column.read(0, int(np.prod(column.shape))).used()
        return np.array([self._codes.get(label, self._otherwise) for label in to_labels(values)], np.int64)[places]
