"""What the Dask and Spark adapters share: choosing columns, counting a partition, and locating an error."""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, TypedDict, TypeGuard

import classtally as ct
from classtally._api.base import own_shard_of, settings_of
from classtally._api.one_state import state_of
from classtally._state.merge import check_shard
from classtally._support.errors import BadValueError, InputError
from classtally.integrations._table_columns import as_keys, as_score_rows, column_of

AnyAccumulator = Any  # an Accumulator or a Comparison, and the same kind throughout a job
ROW_KEYWORDS = {"sample_weight": "weight", "counts": "count", "clusters": "cluster"}  # of update, and of accumulate


class AccumulateOptions(TypedDict, total=False):
    """The keywords of `accumulate` that don't decide the type of its result."""

    by: Any
    weight: Any
    count: Any
    cluster: Any
    shard: str | int | None


@dataclass(frozen=True)
class Models:
    """Each model's column or array: of labels, or of probabilities."""

    outputs: list[Any]
    are_scores: bool

    @classmethod
    def chosen(cls, pred: Any, score: Any, listed: Callable[[Any], list[Any]]) -> Self:
        """With neither argument there is one model, whose column `Columns.chosen` reports as missing."""
        if score is not None and pred is not None:
            raise InputError("score makes the predictions. Leave out pred, or score.")
        outputs = listed(pred if score is None else score)
        models = cls(outputs, score is not None)
        if not outputs:
            raise InputError(f"{models.keyword} names 0 columns. Pass one, or several to compare models.")
        return models

    @property
    def keyword(self) -> str:
        return "score" if self.are_scores else "pred"

    def by_argument(self) -> dict[str, Any]:
        """Under the names that an update and its errors have for them."""
        if len(self.outputs) == 1:
            return {"probabilities" if self.are_scores else "y_pred": self.outputs[0]}
        stem = "probabilities" if self.are_scores else "pred"
        more = [f"more[{place}]" for place in range(len(self.outputs) - 2)]
        return dict(zip([f"{stem}_a", f"{stem}_b", *more], self.outputs, strict=True))


def template_of(like: object, models: Models) -> AnyAccumulator:
    """What every task starts from. It has no shard id, since an id in two partitions would stop their merge."""
    count = len(models.outputs)
    if like is None and models.are_scores:  # as the command's --score, so that the two merge
        return ct.Accumulator(2, confusion=True, bins=True) if count == 1 else ct.Comparison(2, bins=True, models=count)
    if like is None:
        return ct.Accumulator() if count == 1 else ct.Comparison(models=count)
    if not isinstance(like, ct.Accumulator | ct.Comparison):
        raise InputError(
            f"like is a {type(like).__name__}. Pass an Accumulator or a Comparison with the settings you want."
        )
    if isinstance(like, ct.Comparison) != (count > 1):
        raise InputError(
            f"like is of type {type(like).__name__}. Two predictions go with a Comparison, as do more, and one "
            "model's labels or scores with an Accumulator."
        )
    settings = settings_of(like)
    if count > 1 and settings.models != count:
        raise InputError(
            f"{models.keyword} names {count} models, and like compares {settings.models}. Make it with models={count}."
        )
    if settings.needs_scores and not models.are_scores:
        raise InputError("like has top_k, bins or loss, which need scores. Pass score= in place of pred.")
    return like.empty()


def result_shard(like: AnyAccumulator, shard: object) -> str | None:
    """`shard`, or else the id that `like` was made with. Ids that were merged into `like` belong to its rows."""
    if shard is not None or like is None or not like.shards:
        return check_shard(shard)
    return own_shard_of(like)


def as_shard(total: AnyAccumulator, shard: str | None) -> AnyAccumulator:
    if shard is None:
        return total
    named = total.empty(shard=shard).merge(total)
    state_of(named).has_unnamed_rows = False  # the partitions had no ids, but together they are this shard
    return named


def update(state: AnyAccumulator, arguments: Mapping[str, Any], groups: Mapping[Any, Any]) -> None:
    """`arguments` are those of `update` or `update_proba`, by name and in order."""
    keys = {name: as_keys(column, f"groups[{name!r}]") for name, column in groups.items()}
    options = {name: column for name, column in arguments.items() if name in ROW_KEYWORDS}
    if "clusters" in options:
        options["clusters"] = as_keys(options["clusters"], "clusters")
    method = state.update_proba if score_arguments(arguments) else state.update
    method(*(column for name, column in arguments.items() if name not in options), **options, groups=keys or None)


def by_argument(true: Any, models: Models, **optional: Any) -> dict[str, Any]:
    """The columns or arrays that are present, under the names that `update` has for them."""
    options = {argument: optional[keyword] for argument, keyword in ROW_KEYWORDS.items()}
    present = {argument: value for argument, value in options.items() if value is not None}
    return {"y_true": true, **models.by_argument(), **present}


def score_arguments(arguments: Collection[str]) -> list[str]:
    """Those that hold scores: every model's, or none."""
    if not any(name.startswith("probabilities") for name in arguments):
        return []
    return [name for name in arguments if name != "y_true" and name not in ROW_KEYWORDS]


def has_position(error: Exception) -> TypeGuard[BadValueError]:
    """Whether an error of `update` is about a value at some position."""
    return isinstance(error, BadValueError) and error.position is not None


def reworded(error: Exception, describe: Callable[[str, tuple[int, ...]], str]) -> str:
    """An error's message, with `describe(argument, position)` in place of its position in a batch."""
    if not has_position(error):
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
        models: Models,
        by: Any,
        *,
        may_be_field: Callable[[Any], bool] = lambda name: False,
        **optional: Any,
    ) -> Self:
        """Refuse any name that is not that of exactly one available column. `optional` are those of `by_argument`."""
        by = () if by is None else tuple(listed_names(by))
        wanted = [("true", true)]
        wanted += [(models.keyword, name) for name in models.outputs]
        wanted += [("by", name) for name in by]
        wanted += [(argument, name) for argument, name in optional.items() if name is not None]
        for argument, name in wanted:
            _validate_column(argument, name, available, may_be_field)
        return cls(by_argument(true, models, **optional), by)

    @property
    def names(self) -> list[Any]:
        """Each needed column once, though it may serve two arguments."""
        return list(dict.fromkeys([*self.arguments.values(), *self.by]))

    def count(self, state: AnyAccumulator, table: Any, counts: Any = None) -> None:
        """Add the rows of a pandas DataFrame, or of a mapping from names to columns. `counts` are a group-by's."""
        columns = {name: column_of(table, name) for name in self.names}
        arguments = {argument: columns[name] for argument, name in self.arguments.items()}
        if not len(arguments["y_true"]):
            return
        for argument in score_arguments(arguments):
            arguments[argument] = as_score_rows(arguments[argument], self.arguments[argument])
            _validate_width(arguments[argument], state)
        if counts is not None:
            arguments["counts"] = counts
        update(state, arguments, {name: columns[name] for name in self.by})

    def explain(self, error: Exception, first_row: int = 0) -> str:
        """The message of an error from `count`, in terms of the table, which began at `first_row`."""
        if not has_position(error):
            roles = " and ".join(f"{name!r} as {argument}" for argument, name in self.arguments.items())
            return f"with {roles}: {error}"
        columns = {**self.arguments, **{f"groups[{name!r}]": name for name in self.by}}

        def describe(argument: str, index: tuple[int, ...]) -> str:
            entry = "".join(f"entry {number} in " for number in index[1:])
            return f"{entry}row {first_row + index[0]} of column {columns.get(argument, argument)!r}"

        message = reworded(error, describe)
        return message[0].lower() + message[1:]


def _validate_column(
    argument: str, name: Any, available: Sequence[Hashable], may_be_field: Callable[[Any], bool]
) -> None:
    listed = ", ".join(map(repr, available))
    if not isinstance(name, str | int):
        found = "missing" if name is None else f"a {type(name).__name__}"
        raise InputError(f"{argument} is {found}. Pass the name of one of the columns: {listed}.")
    if name not in available and not may_be_field(name):
        raise InputError(f"{argument} is {name!r}, which is not a column. Pass one of: {listed}.")
    if available.count(name) > 1:
        raise InputError(f"{argument} is {name!r}, but several columns have that name. Rename all but one.")


def _validate_width(scores: Any, state: AnyAccumulator) -> None:
    """Without `like` there are two classes, and the update's own error would not say where they come from."""
    settings = settings_of(state)
    has_two_classes = settings.task.has_one_label and settings.labels is not None and len(settings.labels) == 2
    if has_two_classes and getattr(scores, "ndim", 1) == 2 and scores.shape[1] > 2:
        width = scores.shape[1]
        models = "" if settings.models == 2 else f", models={settings.models}"
        raise InputError(
            f"A row has {width:,} scores, but there are two classes. Declare the classes in the order of the scores, "
            f"as in like=ct.{type(state).__name__}({width}, bins=True{models})."
        )


def listed_names(names: Any) -> list[Any]:
    """One name, or a collection of them."""
    # An engine's own column is iterable too, but iterating would compute it.
    is_lazy = type(names).__module__.startswith(("dask", "pyspark"))
    if isinstance(names, Iterable) and not isinstance(names, str) and not is_lazy:
        return list(names)
    return [names]
