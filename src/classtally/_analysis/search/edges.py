"""Where to cut a column of numbers or times: at round values, into bins of about equal rows, finer in the tails."""

import itertools
import math
import threading
from collections.abc import Callable, Iterator
from decimal import ROUND_FLOOR, Context, Decimal

import numpy as np

from classtally import _kernels
from classtally._state.sparse import Array

Rounding = Callable[[float, float], float]  # the roundest value above the first, and not above the second

_MOST_KEYS = 2**14
_TAIL = np.array([0.0005, 0.0015, 0.0035, 0.0075])
_SHARES = np.concatenate([_TAIL, np.linspace(0.015, 0.985, 49), 1 - _TAIL[::-1]])  # an edge lies between each two
_HEAVY = 0.05  # a value with this share of the rows gets a bin to itself
_ALL_BUT_SIGN = np.int64(2**63 - 1)
_EXACT = Context(prec=800, rounding=ROUND_FLOOR)  # the digits of any float
_MINUTES = (1440, 720, 360, 180, 60, 30, 15, 10, 5, 1)
_TIME_STEPS = [*(60_000_000 * minutes for minutes in _MINUTES), 30_000_000, *(10**power for power in range(7, -1, -1))]


class Sketch:
    """A histogram by the leading bits of each float, with as many of them as leave few enough keys.

    Unlike a sample or a digest, it is the same for any order and split of the rows. Any thread may add to it.
    """

    def __init__(self) -> None:
        self.low = math.inf
        self.high = -math.inf
        self.is_whole = True
        self._shift = 0
        self._keys: Array = np.empty(0, np.int64)
        self._rows: Array = np.empty(0)
        self._lock = threading.Lock()

    def add(self, numbers: Array, counts: Array | None = None) -> None:
        """For finite numbers."""
        if not len(numbers):
            return
        shift = self._shift
        keys = _in_order((numbers + 0.0).view(np.int64)) >> shift  # adding 0 turns -0 into 0
        keys, rows = np.unique(keys, return_counts=True) if counts is None else _summed(keys, counts)
        is_whole = self.is_whole and bool((numbers == np.floor(numbers)).all())
        with self._lock:
            self.low = min(self.low, float(numbers.min()))
            self.high = max(self.high, float(numbers.max()))
            self.is_whole &= is_whole
            keys = np.append(self._keys, keys >> (self._shift - shift))
            keys, rows = _summed(keys, np.append(self._rows, rows))
            more = next(bits for bits in range(64) if np.count_nonzero(np.diff(keys >> bits)) < _MOST_KEYS)
            self._keys, self._rows = _summed(keys >> more, rows) if more else (keys, rows)
            self._shift += more

    def numbers_the_rows(self) -> bool:
        """Whether there are as many rows as integers from the lowest to the highest, and they are spread evenly."""
        rows = self._rows.sum()
        if not self.is_whole or self.high - self.low + 1 != rows:
            return False
        middle = self._middles(self._keys[np.searchsorted(np.cumsum(self._rows), [rows / 2])]).item()
        return abs(2 * middle - self.low - self.high) < rows / 50

    def _middles(self, keys: Array) -> Array:
        return _in_order((keys << self._shift) + (1 << self._shift) // 2).view(np.float64).clip(self.low, self.high)

    def edges(self, roundest: Rounding) -> list[float]:
        shares = self._rows / self._rows.sum()
        heavy = np.flatnonzero(shares >= _HEAVY)
        marked = np.concatenate([np.searchsorted(np.cumsum(shares), _SHARES), heavy - 1, heavy, heavy + 1])
        keys = self._keys[np.unique(marked.clip(0, len(shares) - 1))]
        edges = edges_between(np.unique(self._middles(keys)).tolist(), roundest)
        return sorted({float(math.ceil(edge)) for edge in edges}) if self.is_whole else edges


def _in_order(bits: Array) -> Array:
    """The bits of floats as integers that sort as the floats do, and back."""
    return bits ^ ((bits >> 63) & _ALL_BUT_SIGN)


def _summed(keys: Array, rows: Array) -> tuple[Array, Array]:
    order = np.argsort(keys, kind="stable")  # which is quick for runs that are sorted already
    keys = keys[order]
    firsts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
    return keys[firsts], np.add.reduceat(rows[order], firsts, dtype=np.float64)


def edges_between(values: list[float], roundest: Rounding) -> list[float]:
    """An edge between each two of some ascending values."""
    return list(itertools.starmap(roundest, itertools.pairwise(values)))


def roundest_number(low: float, high: float) -> float:
    limit = Decimal(repr(high))
    multiples = (
        float(_EXACT.multiply(_EXACT.to_integral_value(_EXACT.divide(limit, step)), step))
        for step in _decimal_steps(max(abs(low), abs(high)))
    )
    return next(multiple for multiple in multiples if multiple > low) + 0.0


def _decimal_steps(largest: float) -> Iterator[Decimal]:
    """500, 200, 100, 50 and so on, from above `largest`."""
    for power in itertools.count(Decimal(largest).adjusted() + 1, -1):
        yield from (Decimal(f"{digit}e{power}") for digit in (5, 2, 1))


def roundest_time(low: float, high: float) -> float:
    """Times are microseconds since 1970."""
    moment = np.datetime64(int(high), "us")
    starts = [int(moment.astype(f"M8[{unit}]").astype("M8[us]").astype(np.int64)) for unit in "YM"]
    starts += [int(high) // step * step for step in _TIME_STEPS]
    return next((float(start) for start in starts if start > low), high)


def bins_of(numbers: Array, edges: Array) -> Array:
    """How many of the edges each number has reached."""
    bins = np.empty(len(numbers), np.uint8)
    _kernels.bin_numbers(np.ascontiguousarray(numbers, np.float64), edges, bins)
    return bins
