"""What the Dask and Spark adapters share: choosing columns, counting a partition, and placing an error."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, TypeGuard

import classtally as ct
from classtally._support.errors import BadValueError, InputError


def template_of(like: ct.Accumulator | None) -> ct.Accumulator:
    """What every task starts from. It has no shard id, since an id in two partitions would stop their merge."""
    if like is None:
        return ct.Accumulator()
    if not isinstance(like, ct.Accumulator):
        raise InputError(f"like is a {type(like).__name__}. Pass an Accumulator with the settings you want.")
    like.empty().update([], [])  # settings that need scores are refused here, before any task runs
    return like.empty()


def with_shard_of(like: ct.Accumulator | None, total: ct.Accumulator) -> ct.Accumulator:
    """`total` under the id that `like` was given. Ids that were merged into `like` belong to its rows."""
    if like is None or not like.shards:
        return total
    return like.copy().reset().merge(total)


def is_placed(error: Exception) -> TypeGuard[BadValueError]:
    """Whether an error of `update` is about a value at some position."""
    return isinstance(error, BadValueError) and error.position is not None


def reworded(error: Exception, describe: Callable[[str, tuple[int, ...]], str]) -> str:
    """An error's message, with `describe(argument, position)` in place of its position in a batch."""
    if not is_placed(error):
        return str(error)
    if error.kind == "missing":  # accumulate has no mask: the engine filters
        error = replace(error, remedy="Fill it in, or drop such rows first")
    return error.sentence(describe(error.argument, error.position or ()))


@dataclass(frozen=True)
class Columns:
    """Which columns of a table go to which arguments of `update`."""

    true: Hashable
    pred: Hashable
    by: tuple[Hashable, ...]
    weight: Hashable | None

    @classmethod
    def chosen(cls, available: Sequence[Hashable], true: Any, pred: Any, by: Any, weight: Any) -> Self:
        """Refuse any name that is not that of exactly one available column."""
        by = () if by is None else tuple(by) if _is_collection(by) else (by,)
        wanted = [("true", true), ("pred", pred), *(("by", name) for name in by)]
        listed = ", ".join(map(repr, available))
        for argument, name in wanted if weight is None else [*wanted, ("weight", weight)]:
            if not isinstance(name, str | int):
                given = "missing" if name is None else f"a {type(name).__name__}"
                raise InputError(f"{argument} is {given}. Pass the name of one of the columns: {listed}.")
            if name not in available:
                raise InputError(f"{argument} is {name!r}, which is not a column. Pass one of: {listed}.")
            if available.count(name) > 1:
                raise InputError(f"{argument} is {name!r}, but several columns have that name. Rename all but one.")
        return cls(true, pred, by, weight)

    @property
    def names(self) -> list[Any]:
        """Each needed column once, though it may serve two arguments."""
        return list(dict.fromkeys(self._by_argument().values()))

    def count(self, accumulator: ct.Accumulator, table: Any) -> None:
        """Add the rows of a pandas DataFrame, or of a mapping from names to columns."""
        accumulator.update(
            table[self.true],
            table[self.pred],
            sample_weight=None if self.weight is None else table[self.weight],
            groups={name: table[name] for name in self.by} or None,
        )

    def explain(self, error: Exception, first_row: int = 0) -> str:
        """The message of an error from `count`, in terms of the table, which began at `first_row`."""
        columns = self._by_argument()
        if not is_placed(error):
            return f"with {self.true!r} as y_true and {self.pred!r} as y_pred: {error}"

        def describe(argument: str, index: tuple[int, ...]) -> str:
            entry = "".join(f"entry {place} in " for place in index[1:])
            return f"{entry}row {first_row + index[0]} of column {columns.get(argument, argument)!r}"

        message = reworded(error, describe)
        return message[0].lower() + message[1:]

    def _by_argument(self) -> Mapping[str, Hashable]:
        weight = {} if self.weight is None else {"sample_weight": self.weight}
        return {"y_true": self.true, "y_pred": self.pred, **weight} | {f"groups[{name!r}]": name for name in self.by}


def _is_collection(names: object) -> bool:
    # An engine's own column is iterable too, but iterating would compute it.
    is_lazy = type(names).__module__.startswith(("dask", "pyspark"))
    return isinstance(names, Iterable) and not isinstance(names, str) and not is_lazy
