"""What the training adapters share: which metrics to report, how to count outputs, and how to reach other ranks."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self

import numpy as np

import classtally as ct
from classtally._api.accumulator import is_deferring
from classtally._api.base import settings_of
from classtally._api.result import tables_of
from classtally._metrics.choice import Options, options_to_keep
from classtally._metrics.names import EVERY_CLASS, Request, expanded, options_used, plain_name, read_name, values_of
from classtally._metrics.registry import parse
from classtally._state.settings import check_flag
from classtally._support.errors import ClasstallyWarning, InputError, warn
from classtally._support.extras import require

Outputs = Literal["logits", "probabilities", "labels"]
Keys = Literal["sample"] | None
ROW_OPTIONS = ("sample_weight", "counts", "mask", "groups", "clusters")
UNEVEN_RANKS = (
    "Its ranks may differ by a batch, so it is not for training, a sharded model, or steps that wait for other ranks"
)


class Scoring:
    """Metric names with the settings to count them under.

    Pickles of 0.1 and 0.2 name this class and `SampleKeys`. New ones hold their `as_dict()`.
    """

    plain_names = False  # in the pickles of earlier releases

    def __init__(
        self, names: tuple[str, ...], template: ct.Accumulator, options: dict[str, Any], plain_names: bool = False
    ) -> None:
        self.names = names
        self.options: dict[str, Any] = {"min_support": 0} | options_to_keep(**options)
        self.plain_names = plain_names
        self._template = template
        settings = settings_of(template)
        self.has_sentences = settings.task.has_sentences
        self.is_multilabel = not (settings.task.has_one_label or settings.task.has_sentences)
        self.is_deferring = is_deferring(template)
        self.ignores_labels = bool(settings.ignore)
        declared = settings.tags or settings.labels
        self.score_columns = None if declared is None else len(declared)

    @classmethod
    def validated(
        cls,
        metrics: str | Sequence[str],
        acc: ct.Accumulator | None,
        *,
        argument: str = "metrics",
        plain_names: bool = False,
        defer: bool = False,
        **options: Any,
    ) -> Self:
        """From an adapter's arguments, so that a mistake in them shows before any training starts."""
        names = check_names(metrics, argument)
        template = check_accumulator(acc).empty()
        if check_flag(defer, "defer"):
            if settings_of(template).labels is None and settings_of(template).tags is None:
                raise InputError(
                    "defer=True needs declared labels, since finding them means waiting. "
                    "Pass their number, as in acc=Accumulator(10)."
                )
            template = ct.Accumulator(**keywords_of(template), defer=True)
        scoring = cls(names, template, options, check_flag(plain_names, "plain_names"))
        # An empty result already refuses an unknown name, and a metric that these settings don't count.
        scoring.read(template.result())
        return scoring

    def as_dict(self) -> dict[str, Any]:
        return {
            "names": self.names,
            "template": self._template,
            "options": self.options,
            "plain_names": self.plain_names,
        }

    @classmethod
    def from_pickle(cls, saved: "Mapping[str, Any] | Scoring") -> Self:
        """An earlier release's instance has what `as_dict` reads, but not the attributes that follow from that."""
        return cls(**(saved.as_dict() if isinstance(saved, Scoring) else saved))

    @property
    def requests(self) -> list[Request]:
        return [read_name(name) for name in self.names]

    def empty(self) -> ct.Accumulator:
        return self._template.empty()

    def require_intervals(self) -> None:
        """For an adapter whose rows will have no clusters: refuse the bounds that need them."""
        tables = tables_of(self._template.result())
        for request in self.requests:
            values_of(tables, request, Options(**self.options))

    def read(self, result: ct.Result, prefix: str = "") -> dict[str, float]:
        if result.n:
            return result.metrics(self.names, prefix=prefix, plain_names=self.plain_names, **self.options)
        result.metrics([str(without_bound(request)) for request in self.requests], **self.options)  # for its warnings
        return self.read_so_far(result, prefix)

    def read_so_far(self, result: ct.Result, prefix: str = "", mark: str = "") -> dict[str, float]:
        """Without warnings about the data, which would be about the first few batches only."""
        tables = tables_of(result)
        options = Options(**self.options)
        values: dict[str, float] = {}
        for request in self.requests:
            if is_bound(request) and not result.n:
                values |= {str(each): math.nan for each, _ in expanded(tables, request, options)}
            else:
                values |= values_of(tables, request, options)
        return {prefix + self.spelled(name, mark): value for name, value in values.items()}

    def spelled(self, name: str, mark: str = "") -> str:
        """A name as it is reported. The mark goes before the class, since after it `cat_step` could be a label too."""
        metric = read_name(name).name
        spelling = plain_name(name) if self.plain_names else name
        return metric + mark + spelling.removeprefix(metric)

    def request_behind(self, reported: str, mark: str = "") -> Request | None:
        """The one that gives a value under this name, which has no prefix."""
        # Those with a statistic first, since f1/cat.low begins as every name of f1[*] does.
        for request in sorted(self.requests, key=lambda request: request.statistic is None):
            if request.label != EVERY_CLASS:
                is_match = reported == self.spelled(str(request), mark)
            else:
                start = request.name + mark + ("/" if self.plain_names else "[")
                end = f".{request.statistic}" if request.statistic else ""
                is_match = reported.startswith(start) and reported.endswith(end)
            if is_match:
                return request
        return None

    def options_of(self, request: Request) -> dict[str, Any]:
        """The options that can change its value."""
        used = options_used(request, settings_of(self._template).task.name, has_label=False)
        return {option: value for option, value in self.options.items() if option in used}

    def meaning_of(self, request: Request) -> str:
        """Equal for two scorings that give this name one value on the same rows."""
        # These settings only add tables, which the other metrics don't read.
        irrelevant = {"confusion", "top_k", "loss"}
        if "bins" not in parse(request.name).metric.tables:
            irrelevant.add("bins")
        arguments = settings_of(self._template).arguments()
        settings = {name: value for name, value in arguments.items() if name not in irrelevant}
        options = {name: as_json(value) for name, value in self.options_of(request).items()}
        return repr((settings, options))

    def shared_with(self, other: "Scoring") -> list[tuple[Request, bool]]:
        """The names that both report, each with whether they mean the same by it."""
        return [
            (mine, self.meaning_of(mine) == other.meaning_of(theirs))
            for mine in self.requests
            for theirs in other.requests
            if _overlap(mine, theirs) and (mine.label is None or self.plain_names == other.plain_names)
        ]

    def count(
        self, acc: ct.Accumulator, outputs: Outputs, y_true: Any, predicted: Any, axis: int, **extras: Any
    ) -> None:
        """Add a batch, read as the caller declared."""
        if outputs == "labels":
            acc.update(y_true, predicted, axis=axis if self.is_multilabel else -1, **extras)
            return
        # Labels taken for scores would pass as a binary task. The type gives them away; the values are not asked.
        dtype = str(getattr(predicted, "dtype", ""))
        if "int" in dtype:
            raise InputError(
                f"The {outputs} have the type {dtype}. If they are predicted labels, declare them so: "
                'outputs="labels", or the key "y_pred" in Lightning. Otherwise cast them to floats.'
            )
        update = acc.update_logits if outputs == "logits" else acc.update_proba
        update(y_true, predicted, axis=axis, **extras)

    def warn_of_unused_axis(self, outputs: Outputs) -> None:
        """For an adapter whose axis is not the default."""
        if outputs == "labels" and not self.is_multilabel:
            warn(ClasstallyWarning("unused", "axis is not used: predicted labels have no class axis. Leave it out."))


class SampleKeys:
    """Numbers the images or sentences, for a framework that has no way to pass keys with a batch."""

    def __init__(self, groups: Keys = None, clusters: Keys = None, seen: int = 0) -> None:
        self.arguments = {"groups": groups, "clusters": clusters}
        self.seen = seen

    @classmethod
    def validated(cls, scoring: Scoring, groups: Keys, clusters: Keys) -> Self:
        keys = cls(groups, clusters)
        for name, value in keys.arguments.items():
            if value is not None and (not isinstance(value, str) or value != "sample"):
                raise InputError(
                    f'{name} is of type {type(value).__name__}. Pass "sample" for a key an image or sentence, or None. '
                    "For keys of your own, count the model's predictions with an Accumulator."
                )
        sliced = [request for request in scoring.requests if needs_slices(request)]
        if sliced and groups is None:
            raise InputError(f'{sliced[0]} needs slices. Pass groups="sample" to make each image or sentence one.')
        if clusters is None:
            scoring.require_intervals()
        return keys

    def as_dict(self) -> dict[str, Any]:
        return {**self.arguments, "seen": self.seen}

    @classmethod
    def from_pickle(cls, saved: "Mapping[str, Any] | SampleKeys") -> Self:
        return cls(**(saved.as_dict() if isinstance(saved, SampleKeys) else saved))

    def take(self, samples: int) -> dict[str, Any]:
        """The row options of the next batch."""
        first = self.seen
        self.seen += samples
        return {name: np.arange(first, self.seen) for name, value in self.arguments.items() if value}


def _overlap(first: Request, second: Request) -> bool:
    """Whether two names report a value under one key, as `f1[*]` and `f1[cat]` do."""
    if first.name != second.name or first.statistic != second.statistic:
        return False
    return first.label == second.label or EVERY_CLASS in (first.label, second.label)


def check_names(metrics: Any, argument: str) -> tuple[str, ...]:
    names = [metrics] if isinstance(metrics, str) else metrics
    if not isinstance(names, Sequence) or not names or not all(isinstance(name, str) for name in names):
        raise InputError(
            f"{argument} is {metrics!r}. Pass a name or a list of names, such as ['accuracy', 'macro_f1']."
        )
    return tuple(names)


def check_accumulator(acc: Any) -> ct.Accumulator:
    if acc is not None and not isinstance(acc, ct.Accumulator):
        raise InputError(f"acc is {acc!r}. Pass an Accumulator with the settings to count under, or None.")
    return ct.Accumulator() if acc is None else acc


def keywords_of(acc: ct.Accumulator) -> dict[str, Any]:
    """Those that make an accumulator with the same settings."""
    settings = settings_of(acc)
    keywords: dict[str, Any] = settings.arguments() | {"max_bytes": settings.max_bytes}
    del keywords["paired"]
    keywords["confusion"] |= keywords.pop("span_errors", False)
    names = keywords.pop("names")
    if isinstance(keywords["labels"], int):
        keywords["labels"] = range(keywords["labels"])
    if names is not None:
        keywords["labels"] = dict(zip(keywords["labels"], names, strict=True))
    return keywords


def is_bound(request: Request) -> bool:
    return request.statistic in ("low", "high")


def without_bound(request: Request) -> Request:
    """What can be checked before any row: whether there is an interval depends on the clusters that come with them."""
    return request._replace(statistic=None) if is_bound(request) else request


def is_one_number(metrics: str | Sequence[str]) -> bool:
    return isinstance(metrics, str) and read_name(metrics).label != EVERY_CLASS


def needs_slices(request: Request) -> bool:
    return (request.statistic or "").startswith("group_")


def as_json(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    if hasattr(value, "__iter__") and not isinstance(value, str):
        return [as_json(item) for item in value]
    return value


def check_outputs(outputs: Any) -> Outputs:
    if not isinstance(outputs, str) or outputs not in ("logits", "probabilities", "labels"):
        raise InputError(f'outputs is {outputs!r}. Say what the model gives: "logits", "probabilities" or "labels".')
    return outputs  # type: ignore[return-value]


def has_a_score_a_cell(true_shape: Sequence[int], score_shape: Sequence[int], axis: int) -> bool:
    """Whether the truth has a class axis too, so that each of its cells would be counted as a binary row."""
    shape = tuple(score_shape)
    return tuple(true_shape) == shape and can_have_class_axis(shape, axis) and shape[axis] > 1


def can_have_class_axis(shape: Sequence[int], axis: int) -> bool:
    """Whether the shape has this axis, and another for the rows."""
    return len(shape) > 1 and -len(shape) <= axis < len(shape)


def has_ranks() -> bool:
    torch = require("torch", "torch")
    return bool(torch.distributed.is_available() and torch.distributed.is_initialized())


def all_gather(value: Any, group: Any = None) -> list[Any]:
    """Every rank's value. They travel as objects, since states differ in size between ranks."""
    if not has_ranks():
        return [value]
    torch = require("torch", "torch")
    size = torch.distributed.get_world_size(group)
    if size < 0:
        raise InputError(f"Rank {torch.distributed.get_rank()} is not in group. Call all_reduce on its members only.")
    gathered = [None] * size
    with torch.inference_mode(False):  # gloo's threads may not write to inference tensors
        torch.distributed.all_gather_object(gathered, value, group=group)
    return gathered


def require_ranks(world_size: int, framework: str) -> None:
    """Refuse a job whose processes can't be reached, instead of reporting one process's rows as all."""
    if world_size > 1 and not has_ranks():
        raise InputError(
            f"{framework} runs {world_size} processes without torch.distributed, so their counts can't be "
            "gathered. Use a torch.distributed backend, or evaluate on one process."
        )
