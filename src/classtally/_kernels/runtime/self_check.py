"""A tiny kernel with a known answer. It takes each kind of argument, and calls a subroutine."""

from collections.abc import Callable

import numpy as np

from classtally._kernels.records import Column, Int32s, Lookup
from classtally._kernels.runtime.columns import axis_of
from classtally._kernels.runtime.language import is_present, subroutine


@subroutine
def _last_slot(lookup: Lookup) -> int:
    return lookup.slots[lookup.size - 1]


def probe(lookup: Lookup, column: Column, absent: Column, factor: float, found: Int32s, number: int) -> int:
    found[1] = _last_slot(lookup) * factor
    return number + axis_of(column, 1).length + is_present(absent)


def run(compiled: Callable[..., int]) -> None:
    found = np.zeros(2, np.int32)
    returned = compiled(Lookup(2, 0, np.array([3, 4], np.int32)), np.zeros((2, 5)), None, 2.5, found, 2**40)
    if (returned, found.tolist()) != (2**40 + 5, [0, 10]):
        raise RuntimeError("a kernel gave a wrong answer in the self-check")
