"""The ids of a state's shards."""

from collections.abc import Iterable, Iterator, Set
from itertools import chain
from typing import Self


class ShardIds(Set[str]):
    """An immutable set whose copies share their parts, so that `sum` over n states doesn't copy n² ids."""

    def __init__(self, ids: Iterable[str] = ()) -> None:
        self._parts = tuple(filter(None, [frozenset(ids)]))

    def __contains__(self, shard: object) -> bool:
        return any(shard in part for part in self._parts)

    def __iter__(self) -> Iterator[str]:
        return chain(*self._parts)

    def __len__(self) -> int:
        return sum(map(len, self._parts))

    def shared_with(self, other: Self) -> list[str]:
        return sorted(shard for mine in self._parts for theirs in other._parts for shard in mine & theirs)

    def plus(self, other: Self) -> "ShardIds":
        if not (self._parts and other._parts):
            return self if self._parts else other
        parts = list(self._parts)
        last = frozenset(other).difference(self.shared_with(other))
        while parts and len(parts[-1]) <= 2 * len(last):
            last |= parts.pop()
        joined = ShardIds()
        joined._parts = (*parts, last)
        return joined


NO_SHARDS = ShardIds()
