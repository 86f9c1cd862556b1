"""A PyTorch-Ignite metric.

    evaluator = create_supervised_evaluator(model, {"macro_f1": Metric("macro_f1", outputs="logits")})

It covers all ranks of a `torch.distributed` job.
"""

import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

import classtally as ct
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
_attached: "weakref.WeakKeyDictionary[Any, list[Metric]]" = weakref.WeakKeyDictionary()  # by engine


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
    exclude, pos_label, zero_division
        As in `Result.precision`.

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
        exclude: Any = None,
        pos_label: Any = 1,
        zero_division: float = 0.0,
    ) -> None:
        self._scoring = Scoring(metrics, acc, exclude, pos_label, zero_division)
        self._outputs, self._axis = check_outputs(outputs), axis
        self._is_one_number, self._prefix = is_one_number(metrics), prefix
        if axis != _AXIS:
            self._scoring.warn_of_unused_axis(self._outputs)
        if prefix and self._is_one_number:
            warn(ClasstallyWarning("unused", "prefix is not used: one metric has the name that it is attached under."))
        self.last_result: ct.Result | None = None
        super().__init__(output_transform=output_transform)

    def attach(self, engine: Any, name: str, *args: Any, **kwargs: Any) -> None:
        others = _attached.setdefault(engine, [])
        for other in others:
            if other._prefix == self._prefix and not (self._is_one_number or other._is_one_number):
                self._warn_of_shared_names(other, name)
        super().attach(engine, name, *args, **kwargs)
        others.append(self)

    def detach(self, engine: Any, *args: Any, **kwargs: Any) -> None:
        super().detach(engine, *args, **kwargs)
        _attached[engine] = [other for other in _attached.get(engine, []) if other is not self]

    def _warn_of_shared_names(self, other: "Metric", name: str) -> None:
        # No error, since each whole dict is also kept under its own name.
        reads_alike = all(
            getattr(self, field) == getattr(other, field) for field in ("_outputs", "_axis", "_output_transform")
        )
        for request, is_same in self._scoring.shared_with(other._scoring):
            if not (is_same and reads_alike):
                text = (
                    f"Two metrics with different settings write {self._prefix}{request} to engine.state.metrics, "
                    f"and that of {name!r} replaces the other. Give one of them a prefix=."
                )
                warn(ClasstallyWarning("shared name", text))

    def reset(self) -> None:
        self._acc = self._scoring.empty()

    def started(self, engine: Any) -> None:
        super().started(engine)
        sampler = getattr(engine.state.dataloader, "sampler", None)
        # With this __len__, all ranks get as many samples, by padding or by dropping.
        if sampler is not None and getattr(type(sampler), "__len__", None) is _data.DistributedSampler.__len__:
            samples, total = len(sampler) * sampler.num_replicas, len(sampler.dataset)
            if samples != total:
                text = (
                    f"The metrics will not be exact: the sampler gives the ranks {samples:,} samples of a dataset of "
                    f"{total:,}. Evaluate with sampler=classtally.integrations.torch.EvaluationSampler(dataset). "
                    f"{UNEVEN_RANKS}."
                )
                warn(ClasstallyWarning("inexact split", text))

    def update(self, output: Any) -> None:
        items = list(output) if isinstance(output, tuple | list) else []
        extras = items.pop() if len(items) == 3 and isinstance(items[2], Mapping) else {}
        if len(items) != 2 or not set(extras) <= set(ROW_OPTIONS):
            raise InputError(
                f"The engine's output, of type {type(output).__name__}, is not (y_pred, y), or those and a dict of "
                "sample_weight, counts, mask, groups or clusters. Pass an output_transform that picks them."
            )
        predicted, y_true = items
        axis = -1 if self._axis == _AXIS and self._has_one_score_a_row(y_true, predicted) else self._axis
        self._scoring.count(self._acc, self._outputs, y_true, predicted, axis, **extras)

    def _has_one_score_a_row(self, y_true: Any, predicted: Any) -> bool:
        if self._outputs == "labels" or self._scoring.is_multilabel or self._scoring.is_spans:
            return False
        return len(shape := np.shape(predicted)) < 2 or shape == np.shape(y_true)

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
