"""A PyTorch-Ignite metric.

    evaluator = create_supervised_evaluator(model, {"macro_f1": Metric("macro_f1", outputs="logits")})

It covers all ranks of a `torch.distributed` job.
"""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import classtally as ct
from classtally._support.errors import InputError
from classtally._support.extras import require
from classtally.integrations._training import Outputs, Scoring, all_gather, check_outputs, count, require_ranks

__all__ = ["Metric"]

_Metric: Any = require("ignite.metrics", "ignite").Metric
_distributed = require("ignite.distributed", "ignite")
_data = require("torch.utils.data", "ignite")


def _unchanged(output: Any) -> Any:
    return output


class Metric(_Metric):  # type: ignore[misc]
    """Counts an engine's `(y_pred, y)` outputs, and computes metrics over all batches and ranks.

    A third item, a dict, may hold "sample_weight", "counts", "mask" and "groups" for `Accumulator.update`.

    Parameters
    ----------
    metrics
        A name that `Result.metric` takes, which computes a float. A list of names computes a dict, whose
        entries Ignite puts in `engine.state.metrics`.
    acc
        An accumulator whose settings to count under. It is never changed.
    outputs
        What `y_pred` holds: "logits", "probabilities" or "labels".
    axis
        The class axis of logits or probabilities. As in Ignite's own metrics, it follows the batch axis.
    output_transform
        Turns the engine's output into `(y_pred, y)`.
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
        axis: int = 1,
        output_transform: Callable[[Any], Any] = _unchanged,
        exclude: Any = None,
        pos_label: Any = 1,
        zero_division: float = 0.0,
    ) -> None:
        self._scoring = Scoring(metrics, acc, exclude, pos_label, zero_division)
        self._outputs, self._axis = check_outputs(outputs), axis
        self._only_name = metrics if isinstance(metrics, str) else None
        self.last_result: ct.Result | None = None
        super().__init__(output_transform=output_transform)

    def reset(self) -> None:
        self._acc = self._scoring.empty()

    def started(self, engine: Any) -> None:
        super().started(engine)
        sampler = getattr(engine.state.dataloader, "sampler", None)
        # With this __len__, all ranks get as many samples, by padding or by dropping.
        if sampler is not None and getattr(type(sampler), "__len__", None) is _data.DistributedSampler.__len__:
            samples, total = len(sampler) * sampler.num_replicas, len(sampler.dataset)
            if samples != total:
                warnings.warn(
                    f"The metrics will not be exact: the sampler gives the ranks {samples:,} samples of a dataset of "
                    f"{total:,}. Evaluate with sampler=classtally.integrations.torch.EvaluationSampler(dataset).",
                    stacklevel=2,
                )

    def update(self, output: Any) -> None:
        items = list(output) if isinstance(output, tuple | list) else []
        extras = items.pop() if len(items) == 3 and isinstance(items[2], Mapping) else {}
        if len(items) != 2 or not set(extras) <= {"sample_weight", "counts", "mask", "groups"}:
            raise InputError(
                f"The engine's output, of type {type(output).__name__}, is not (y_pred, y), or those and a dict of "
                "sample_weight, counts, mask or groups. Pass an output_transform that picks them."
            )
        count(self._acc, self._outputs, items[1], items[0], self._axis, **extras)

    def compute(self) -> float | dict[str, float]:
        require_ranks(_distributed.get_world_size(), "Ignite")
        self.last_result = self._scoring.empty().merge(*all_gather(self._acc)).result()
        values = self._scoring.read(self.last_result)
        return values if self._only_name is None else values[self._only_name]

    # Ignite's state_dict() gathers these from the ranks. Its own versions take only tensors and numbers.
    def _state_dict_per_rank(self) -> dict[str, str]:
        return self._acc.state_dict()

    def _load_state_dict_per_rank(self, state_dict: Mapping[str, str]) -> None:
        self._acc.load_state_dict(state_dict)
