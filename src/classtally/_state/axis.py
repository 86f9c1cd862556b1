"""Axes: which slot of a table belongs to which label or group key."""

from collections.abc import Sequence
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from classtally._kernels.records import SMALL, UNKNOWN, Lookup
from classtally._support.labels import INT64_MAX, INT64_MIN, Label, sort_key

Keys = Sequence[Any] | NDArray[np.int64]
Slots = NDArray[np.int64]

# A discovered axis may spend this many entries on its lookup, enough for a language model's vocabulary.
_LOOKUP_ALLOWANCE = 2**18


class Order(NamedTuple):
    """The keys as reported, and the slot of each; `slots` is None when they are in order already."""

    keys: Keys
    slots: Slots | None


def as_list(keys: Keys) -> list[Any]:
    return keys.tolist() if isinstance(keys, np.ndarray) else list(keys)


def _lookup_for(keys: Slots, slots: Slots, last: Sequence[Label], allowance: int) -> Lookup | None:
    for label in last:  # an ignored value often lies far from the classes
        if isinstance(label, int) and abs(label) < SMALL and not (0 <= label < len(keys) and keys[label] == label):
            keys, slots = keys[keys != label], slots[keys != label]
    if np.array_equal(keys, slots) and (not len(keys) or keys[-1] == len(keys) - 1):
        return Lookup(len(keys))
    low = int(keys.min())
    high = int(keys.max())
    limit = max(allowance, 4 * len(keys))
    if high - low >= limit or max(high, -low) >= SMALL:
        return None
    # Room to spare on both sides, so that most labels discovered later only fill in an entry.
    low -= max(0, min(low, high - low + 1, limit - 1 - (high - low)))
    table = np.full(min(limit, 2 * (high - low + 1), SMALL - low), UNKNOWN, np.int32)
    table[keys - low] = slots
    return Lookup(len(table), low, table)


class Axis:
    """Keys of any kind, in the order of their slots. It grows at the end only."""

    def __init__(self, keys: Sequence[Any] = (), *, declared: Keys | None = None, last: Sequence[Label] = ()) -> None:
        """`declared` has the same keys, in the order in which they are reported."""
        self.keys: list[Any] = []
        self.nbytes = 0
        self.kinds: set[type] = set()  # of every key that it ever had
        self._slots: dict[Any, int] = {}
        self._declared = declared
        self._last = last  # the ignored labels, which are reported after the classes
        self._order: Order | None = None
        self._lookup: Lookup | None = Lookup(0)
        self._looked_up = 0
        self.extend(keys)

    def __len__(self) -> int:
        return len(self.keys)

    def __contains__(self, key: object) -> bool:
        return key in self._slots

    def locate(self, keys: Keys) -> Slots:
        """The slot of each key, or -1."""
        return np.fromiter(map(self._slots.get, as_list(keys), repeat(-1)), np.int64, len(keys))

    def extend(self, keys: Sequence[Any]) -> None:
        first = len(self.keys)
        self._order = None
        self.keys.extend(keys)
        self._slots.update(zip(keys, range(first, len(self.keys)), strict=True))
        self.nbytes += key_bytes(keys)
        self.kinds.update(map(type, keys))

    def truncate(self, size: int, nbytes: int) -> None:
        """Undo `extend`, however far it got."""
        for key in self.keys[size:]:
            self._slots.pop(key, None)
        del self.keys[size:]
        self.nbytes = nbytes
        self._order = None
        self._lookup = Lookup(0)
        self._looked_up = 0

    def order(self) -> Order:
        """Declared keys as declared and discovered ones sorted, with the ignored labels last."""
        if self._order is None:
            keys = _sorted(self.keys) if self._declared is None else as_list(self._declared)
            for label in filter(self.__contains__, self._last):
                keys.remove(label)
                keys.append(label)
            self._order = Order(tuple(keys), None if keys == self.keys else self.locate(keys))
        return self._order

    def lookup(self) -> Lookup | None:
        """How kernels find the slots of the integer keys; None if those lie too far apart."""
        if self._looked_up < len(self):
            keys, slots = self._integers_from(self._looked_up)
            known = self._lookup
            if known and known.slots is None and keys.tolist() == slots.tolist() == [*range(known.size, len(self))]:
                self._lookup = Lookup(known.size + len(keys))
            elif known and known.slots is not None and all(0 <= key - known.low < known.size for key in keys.tolist()):
                known.slots[keys - known.low] = slots
            elif (known and len(keys)) or (not known and len(self) >= 2 * self._looked_up):  # retried ever more rarely
                self._lookup = _lookup_for(*self._integers_from(0), self._last, _LOOKUP_ALLOWANCE)
            elif not known:
                return None
            self._looked_up = len(self)
        return self._lookup

    def _integers_from(self, first: int) -> tuple[Slots, Slots]:
        if self.kinds == {int} and max(map(abs, self.keys[first:])) < SMALL:
            return np.array(self.keys[first:]), np.arange(first, len(self))
        found = [
            (min(max(key, -SMALL), SMALL), slot)
            for slot, whole in enumerate(self.keys[first:], first)
            if type(key := whole[0] if type(whole) is tuple and len(whole) == 1 else whole) is int
        ]
        keys, slots = np.array(found, np.int64).reshape(-1, 2).T
        return keys, slots


class IntegerAxis:
    """Declared integer labels, held without a Python object for each. It never changes."""

    def __init__(self, keys: range | Slots, *, last: Sequence[Label] = ()) -> None:
        self.keys = keys
        self.nbytes = 0 if isinstance(keys, range) else 2 * keys.nbytes
        self._last = last
        self._sorter = None if isinstance(keys, range) else np.argsort(keys)
        self._order: Order | None = None
        self._lookup: list[Lookup | None] = []

    def __len__(self) -> int:
        return len(self.keys)

    def __contains__(self, key: object) -> bool:
        return bool(self.locate([key])[0] >= 0)

    def locate(self, keys: Keys) -> Slots:
        """The slot of each key, or -1."""
        if isinstance(keys, range):
            keys = np.arange(keys.start, keys.stop)
        if not isinstance(keys, np.ndarray):
            fits = [type(key) is int and INT64_MIN <= key <= INT64_MAX for key in keys]
            integers = np.array([key if ok else 0 for key, ok in zip(keys, fits, strict=True)], np.int64)
            return np.where(fits, self.locate(integers), -1)
        if self._sorter is None:
            return np.where((keys >= 0) & (keys < len(self)), keys, -1)
        own = np.asarray(self.keys)
        slots = self._sorter[np.minimum(np.searchsorted(own, keys, sorter=self._sorter), len(self) - 1)]
        return np.where(own[slots] == keys, slots, -1)

    def order(self) -> Order:
        """The keys as declared, with the ignored labels last."""
        if self._order is None:
            last = [slot for slot in self.locate(self._last).tolist() if slot >= 0]
            if last == list(range(len(self) - len(last), len(self))):
                self._order = Order(self.keys, None)
            else:
                slots = np.append(np.delete(np.arange(len(self)), last), last)
                self._order = Order(slots if self._sorter is None else np.asarray(self.keys)[slots], slots)
        return self._order

    def lookup(self) -> Lookup | None:
        if isinstance(self.keys, range):
            return Lookup(len(self))
        if not self._lookup:
            self._lookup.append(_lookup_for(self.keys.clip(-SMALL, SMALL), np.arange(len(self)), self._last, 1024))
        return self._lookup[0]


def key_bytes(keys: Sequence[Any]) -> int:
    """What keys count towards `max_bytes`: a slot and the text."""
    return 8 * len(keys) + (0 if set(map(type, keys)) <= {int} else sum(map(len, map(str, keys))))


def same_keys(first: Keys, second: Keys) -> bool:
    """Whether two sequences of keys are equal, without making an object of each integer."""
    if first is second or len(first) != len(second):
        return first is second
    if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
        return np.array_equal(first, second)
    if type(first) is type(second):
        return bool(first == second)
    return as_list(first) == as_list(second)


def _sorted(keys: list[Any]) -> list[Any]:
    try:
        return sorted(keys)
    except TypeError:  # integers beside strings need the slower key
        return sorted(keys, key=sort_key)
