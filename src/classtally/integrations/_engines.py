"""What the Dask and Spark adapters share: choosing columns, counting a partition, and placing an error."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, TypedDict, TypeGuard

import classtally as ct
from classtally._api.base import settings_of
from classtally._api.one_state import state_of
from classtally._state.merge import check_shard
from classtally._support.errors import BadValueError, InputError
from classtally.integrations._table_columns import as_keys, as_score_rows, column_of

Counted = Any  # an Accumulator or a Comparison, and the same kind throughout a job


class Options(TypedDict, total=False):
    """The keywords of `accumulate` that don't decide the type of its result."""

    by: Any
    weight: Any
    count: Any
    cluster: Any
    shard: str | int | None


def template_of(like: object, models: int, has_scores: bool) -> Counted:
    """What every task starts from. It has no shard id, since an id in two partitions would stop their merge."""
    if has_scores and models:
        raise InputError("score makes the predictions. Leave out pred, or score.")
    if not has_scores and models not in (1, 2):
        raise InputError(f"pred names {models} columns. Pass one, or two to compare models.")
    if like is None and has_scores:
        return ct.Accumulator(2, confusion=True, bins=True)  # as the command's --score, so that the two merge
    if like is None:
        return ct.Comparison() if models == 2 else ct.Accumulator()
    if not isinstance(like, ct.Accumulator | ct.Comparison):
        raise InputError(
            f"like is a {type(like).__name__}. Pass an Accumulator or a Comparison with the settings you want."
        )
    if isinstance(like, ct.Comparison) != (models == 2):
        raise InputError(
            f"like is of type {type(like).__name__}. Two predictions go with a Comparison, and one prediction "
            "or scores with an Accumulator."
        )
    if settings_of(like).needs_scores and not has_scores:
        raise InputError("like has top_k, bins or loss, which need scores. Pass score= in place of pred.")
    return like.empty()


def shard_of(like: Counted, shard: object) -> str | None:
    """`shard`, or else the id that `like` was given. Ids that were merged into `like` belong to its rows."""
    if shard is not None or like is None or not like.shards:
        return check_shard(shard)
    return next(iter(like.copy().reset().shards), None)


def as_shard(total: Counted, shard: str | None) -> Counted:
    if shard is None:
        return total
    named = total.empty(shard=shard).merge(total)
    state_of(named).has_unnamed_rows = False  # the partitions had no ids, but together they are this shard
    return named


def update(state: Counted, arguments: Mapping[str, Any], groups: Mapping[Any, Any]) -> None:
    """`arguments` are those of `update` or `update_proba`, by name."""
    keys = {name: as_keys(column, f"groups[{name!r}]") for name, column in groups.items()}
    clusters = {"clusters": as_keys(arguments["clusters"], "clusters")} if "clusters" in arguments else {}
    method = state.update_proba if "probabilities" in arguments else state.update
    method(**{**arguments, **clusters}, groups=keys or None)


def by_argument(true: Any, preds: Sequence[Any], score: Any, weight: Any, count: Any, cluster: Any) -> dict[str, Any]:
    """What was given, under the names that `update` has for it."""
    optional = {"probabilities": score, "sample_weight": weight, "counts": count, "clusters": cluster}
    return {
        "y_true": true,
        **dict(zip(("pred_a", "pred_b") if len(preds) == 2 else ("y_pred",), preds, strict=False)),
        **{argument: value for argument, value in optional.items() if value is not None},
    }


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

    arguments: Mapping[str, Hashable]
    by: tuple[Hashable, ...]

    @classmethod
    def chosen(
        cls,
        available: Sequence[Hashable],
        true: Any,
        preds: Sequence[Any],
        by: Any,
        *,
        may_be_field: Callable[[Any], bool] = lambda name: False,
        **optional: Any,
    ) -> Self:
        """Refuse any name that is not that of exactly one available column. `optional` are those of `by_argument`."""
        by = () if by is None else tuple(by) if is_collection(by) else (by,)
        wanted = [("true", true), *(("pred", name) for name in preds), *(("by", name) for name in by)]
        listed = ", ".join(map(repr, available))
        for argument, name in [*wanted, *(pair for pair in optional.items() if pair[1] is not None)]:
            if not isinstance(name, str | int):
                given = "missing" if name is None else f"a {type(name).__name__}"
                raise InputError(f"{argument} is {given}. Pass the name of one of the columns: {listed}.")
            if name not in available and not may_be_field(name):
                raise InputError(f"{argument} is {name!r}, which is not a column. Pass one of: {listed}.")
            if available.count(name) > 1:
                raise InputError(f"{argument} is {name!r}, but several columns have that name. Rename all but one.")
        return cls(by_argument(true, preds, **optional), by)

    @property
    def names(self) -> list[Any]:
        """Each needed column once, though it may serve two arguments."""
        return list(dict.fromkeys([*self.arguments.values(), *self.by]))

    def count(self, state: Counted, table: Any, counts: Any = None) -> None:
        """Add the rows of a pandas DataFrame, or of a mapping from names to columns. `counts` are a group-by's."""
        columns = {name: column_of(table, name) for name in self.names}
        arguments = {argument: columns[name] for argument, name in self.arguments.items()}
        if not len(arguments["y_true"]):
            return
        if "probabilities" in arguments:
            arguments["probabilities"] = as_score_rows(arguments["probabilities"], self.arguments["probabilities"])
        if counts is not None:
            arguments["counts"] = counts
        update(state, arguments, {name: columns[name] for name in self.by})

    def explain(self, error: Exception, first_row: int = 0) -> str:
        """The message of an error from `count`, in terms of the table, which began at `first_row`."""
        if not is_placed(error):
            roles = " and ".join(f"{name!r} as {argument}" for argument, name in self.arguments.items())
            return f"with {roles}: {error}"
        columns = {**self.arguments, **{f"groups[{name!r}]": name for name in self.by}}

        def describe(argument: str, index: tuple[int, ...]) -> str:
            entry = "".join(f"entry {place} in " for place in index[1:])
            return f"{entry}row {first_row + index[0]} of column {columns.get(argument, argument)!r}"

        message = reworded(error, describe)
        return message[0].lower() + message[1:]


def pred_names(pred: Any, score: Any) -> list[Any]:
    """One for each model. With neither argument it is `[None]`, which `Columns.chosen` reports as missing."""
    return list(pred) if is_collection(pred) else [] if pred is None and score is not None else [pred]


def is_collection(names: object) -> bool:
    # An engine's own column is iterable too, but iterating would compute it.
    is_lazy = type(names).__module__.startswith(("dask", "pyspark"))
    return isinstance(names, Iterable) and not isinstance(names, str) and not is_lazy
