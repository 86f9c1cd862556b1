"""A result's slices."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from classtally._metrics.tables import ResultTables
from classtally._support.errors import UnknownKeyError, quote, quote_some


class Groups(Mapping[Any, Any]):
    """Slices by key, each made when it is asked for."""

    def __init__(self, tables: ResultTables, make: Callable[[int], Any]) -> None:
        self._make = make
        self._places = tables.snapshot.group_places if tables.groups is None else {}

    def __getitem__(self, key: Any) -> Any:
        if key not in self._places:
            known = f"The keys are {quote_some(self)}" if self else "Pass groups= when updating"
            raise UnknownKeyError(f"No slice has the key {quote(key)}. {known}.")
        return self._make(self._places[key])

    def __iter__(self) -> Iterator[Any]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)

    def __repr__(self) -> str:
        return repr(dict(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (list(self.items()),)
