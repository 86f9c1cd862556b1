"""A PyTorch-Ignite metric.

    evaluator = create_supervised_evaluator(model, {"macro_f1": Metric("macro_f1", outputs="logits")})

It covers all ranks of a `torch.distributed` job.
"""

import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

import classtally as ct
from classtally._metrics.choice import POSITIVE
from classtally._support.errors import ClasstallyWarning, InputError, warn
from classtally._support.extras import require
from classtally.integrations._training import (
    ROW_OPTIONS,
    UNEVEN_RANKS,
    Outputs,
    Scoring,
    all_gather,
    check_outputs,
    is_one_number,
    require_ranks,
)

__all__ = ["Metric"]

_Metric: Any = require("ignite.metrics", "ignite").Metric
_distributed = require("ignite.distributed", "ignite")
_data = require("torch.utils.data", "ignite")

_AXIS = 1


class _Attachment(NamedTuple):
    """A metric that writes the entries of a dict to an engine's `state.metrics`."""

    metric: "Metric"
    prefix: str
    scoring: Scoring
    reading: tuple[Any, ...]  # the arguments that say how the engine's output is read


_attachments: "weakref.WeakKeyDictionary[Any, list[_Attachment]]" = weakref.WeakKeyDictionary()  # by engine


def _unchanged(output: Any) -> Any:
    return output


class Metric(_Metric):  # type: ignore[misc]
    """Counts an engine's `(y_pred, y)` outputs, and computes metrics over all batches and ranks.

    A third item, a dict, may hold "sample_weight", "counts", "mask", "groups" and "clusters" for `Accumulator.update`.

    Parameters
    ----------
    metrics
        A name that `Result.metric` takes, which computes a float. A list of names, or one with `[*]`,
        computes a dict, whose entries Ignite puts in `engine.state.metrics`.
    acc
        An accumulator whose settings to count under. It is never changed.
    outputs
        What `y_pred` holds: "logits", "probabilities" or "labels".
    axis
        The class axis of scores or multilabel masks. As in Ignite's own metrics, it follows the batch axis.
    output_transform
        Turns the engine's output into `(y_pred, y)`.
    prefix
        Goes before the keys of a dict, to tell two metrics apart.
    defer
        Never wait for a GPU in an update, as in `Accumulator`. `acc` must declare the labels.
    plain_names, exclude, pos_label, zero_division, min_support
        As in `Result.metrics`.

    Attributes
    ----------
    last_result
        The full `Result` behind the latest `compute()`, or None before the first.

    Examples
    --------
    >>> metric = Metric("accuracy", outputs="labels")
    >>> metric.update(([0, 0], [0, 1]))
    >>> metric.compute()
    0.5
    """

    def __init__(
        self,
        metrics: str | Sequence[str],
        acc: ct.Accumulator | None = None,
        *,
        outputs: Outputs,
        axis: int = _AXIS,
        output_transform: Callable[[Any], Any] = _unchanged,
        prefix: str = "",
        defer: bool = False,
        plain_names: bool = False,
        exclude: Any = None,
        pos_label: Any = POSITIVE,
        zero_division: float = 0.0,
        min_support: float = 0,
    ) -> None:
        self._scoring = Scoring.validated(
            metrics,
            acc,
            defer=defer,
            plain_names=plain_names,
            exclude=exclude,
            pos_label=pos_label,
            zero_division=zero_division,
            min_support=min_support,
        )
        self._outputs = check_outputs(outputs)
        self._axis = axis
        self._is_one_number = is_one_number(metrics)
        self._prefix = prefix
        if axis != _AXIS:
            self._scoring.warn_of_unused_axis(self._outputs)
        for argument, value in {"prefix": prefix, "plain_names": plain_names}.items():
            if value and self._is_one_number:
                text = f"{argument} is not used: one metric has the name that it is attached under."
                warn(ClasstallyWarning("unused", text))
        self._acc = self._scoring.empty()
        self.last_result: ct.Result | None = None
        super().__init__(output_transform=output_transform)

    def attach(self, engine: Any, name: str, *args: Any, **kwargs: Any) -> None:
        if self._is_one_number:  # it writes only the name that it is attached under
            super().attach(engine, name, *args, **kwargs)
            return
        reading = (self._outputs, self._axis, self._output_transform)
        attachment = _Attachment(self, self._prefix, self._scoring, reading)
        others = _attachments.setdefault(engine, [])
        for other in others:
            _warn_of_shared_names(attachment, other, name)
        super().attach(engine, name, *args, **kwargs)
        others.append(attachment)

    def detach(self, engine: Any, *args: Any, **kwargs: Any) -> None:
        super().detach(engine, *args, **kwargs)
        _attachments[engine] = [other for other in _attachments.get(engine, []) if other.metric is not self]

    def reset(self) -> None:
        self._acc.reset()

    def started(self, engine: Any) -> None:
        super().started(engine)
        _warn_of_inexact_split(getattr(engine.state.dataloader, "sampler", None))

    def update(self, output: Any) -> None:
        items = list(output) if isinstance(output, tuple | list) else []
        has_row_options = len(items) == 3 and isinstance(items[2], Mapping)
        row_options = items.pop() if has_row_options else {}
        if len(items) != 2 or not set(row_options) <= set(ROW_OPTIONS):
            raise InputError(
                f"The engine's output, of type {type(output).__name__}, is not (y_pred, y), or those and a dict of "
                "sample_weight, counts, mask, groups or clusters. Pass an output_transform that picks them."
            )
        predicted, y_true = items
        axis = self._axis
        if axis == _AXIS and self._has_one_score_a_row(y_true, predicted):
            axis = -1
        self._scoring.count(self._acc, self._outputs, y_true, predicted, axis, **row_options)

    def _has_one_score_a_row(self, y_true: Any, predicted: Any) -> bool:
        if self._outputs == "labels" or self._scoring.is_multilabel or self._scoring.has_sentences:
            return False
        shape = np.shape(predicted)
        return len(shape) < 2 or shape == np.shape(y_true)

    def compute(self) -> float | dict[str, float]:
        require_ranks(_distributed.get_world_size(), "Ignite")
        self.last_result = self._scoring.empty().merge(*all_gather(self._acc)).result()
        values = self._scoring.read(self.last_result, self._prefix)
        return values.popitem()[1] if self._is_one_number else values

    # Ignite's state_dict() gathers these from the ranks. Its own versions take only tensors and numbers.
    def _state_dict_per_rank(self) -> dict[str, str]:
        return self._acc.state_dict()

    def _load_state_dict_per_rank(self, state_dict: Mapping[str, str]) -> None:
        self._acc.load_state_dict(state_dict)

    def __getstate__(self) -> dict[str, Any]:
        state = dict(vars(self))
        state["_scoring"] = self._scoring.as_dict()
        if self._output_transform is _unchanged:
            del state["_output_transform"]  # the default has no public name
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        attributes: dict[str, Any] = {"_output_transform": _unchanged} | state
        if "_only_name" in attributes:  # a pickle of 0.1
            attributes["_is_one_number"] = attributes.pop("_only_name") is not None
            attributes["_prefix"] = ""
        self.__dict__.update(attributes)
        self._scoring = Scoring.from_pickle(state["_scoring"])


def _warn_of_shared_names(new: _Attachment, other: _Attachment, name: str) -> None:
    # No error, since each whole dict is also kept under its own name.
    if new.prefix != other.prefix:
        return
    for request, means_the_same in new.scoring.shared_with(other.scoring):
        if not means_the_same or new.reading != other.reading:
            text = (
                f"Two metrics with different settings write {new.prefix}{request} to engine.state.metrics, "
                f"and that of {name!r} replaces the other. Give one of them a prefix=."
            )
            warn(ClasstallyWarning("shared name", text))


def _warn_of_inexact_split(sampler: Any) -> None:
    # With this __len__, all ranks get as many samples, by padding or by dropping.
    if getattr(type(sampler), "__len__", None) is not _data.DistributedSampler.__len__:
        return
    samples = len(sampler) * sampler.num_replicas
    total = len(sampler.dataset)
    if samples != total:
        text = (
            f"The metrics will not be exact: the sampler gives the ranks {samples:,} samples of a dataset of "
            f"{total:,}. Evaluate with sampler=classtally.integrations.torch.EvaluationSampler(dataset). "
            f"{UNEVEN_RANKS}."
        )
        warn(ClasstallyWarning("inexact split", text))
