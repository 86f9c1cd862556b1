"""What the training adapters share: which metrics to report, how to count outputs, and how to reach other ranks."""

from collections.abc import Sequence
from typing import Any, Literal

import classtally as ct
from classtally._support.errors import InputError
from classtally._support.extras import require

Outputs = Literal["logits", "probabilities", "labels"]


class Scoring:
    """Metric names with the settings to count them under, checked before any training starts."""

    def __init__(
        self,
        metrics: str | Sequence[str],
        acc: ct.Accumulator | None,
        exclude: Any,
        pos_label: Any,
        zero_division: float,
    ) -> None:
        names = [metrics] if isinstance(metrics, str) else metrics
        if not isinstance(names, Sequence) or not names or not all(isinstance(name, str) for name in names):
            raise InputError(
                f"metrics is {metrics!r}. Pass a name or a list of names, such as ['accuracy', 'macro_f1']."
            )
        if acc is not None and not isinstance(acc, ct.Accumulator):
            raise InputError(f"acc is {acc!r}. Pass an Accumulator with the settings to count under, or None.")
        self.names = tuple(names)
        self.options = {"exclude": exclude, "pos_label": pos_label, "zero_division": zero_division}
        self._template = ct.Accumulator() if acc is None else acc.empty()
        # An empty result already refuses an unknown name, and a metric that these settings don't count.
        self.read(self._template.result())
        self.is_multilabel = self._template.result().to_dict()["task"] == "multilabel"

    def empty(self) -> ct.Accumulator:
        return self._template.empty()

    def read(self, result: ct.Result) -> dict[str, float]:
        return {name: float(result.metric(name, **self.options)) for name in self.names}


def check_outputs(outputs: Any) -> Outputs:
    if not isinstance(outputs, str) or outputs not in ("logits", "probabilities", "labels"):
        raise InputError(f'outputs is {outputs!r}. Say what the model gives: "logits", "probabilities" or "labels".')
    return outputs  # type: ignore[return-value]


def count(acc: ct.Accumulator, outputs: Outputs, y_true: Any, predicted: Any, axis: int, **extras: Any) -> None:
    """Add a batch, read as the caller declared."""
    if outputs == "labels":
        acc.update(y_true, predicted, **extras)
        return
    # Labels taken for scores would pass as a binary task. The type gives them away; the values are not asked.
    if "int" in (dtype := str(getattr(predicted, "dtype", ""))):
        raise InputError(
            f"The {outputs} have the type {dtype}. If they are predicted labels, declare them so: "
            'outputs="labels", or the key "y_pred" in Lightning. Otherwise cast them to floats.'
        )
    update = acc.update_logits if outputs == "logits" else acc.update_proba
    update(y_true, predicted, axis=axis, **extras)


def has_a_score_a_cell(true_shape: Sequence[int], score_shape: Sequence[int], axis: int) -> bool:
    """Whether the truth has a class axis too, so that each of its cells would be counted as a binary row."""
    shape = tuple(score_shape)
    return tuple(true_shape) == shape and len(shape) > 1 and -len(shape) <= axis < len(shape) and shape[axis] > 1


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
