"""A `compute_metrics` for the Hugging Face `Trainer`.

    Trainer(model, args, eval_dataset=dataset, compute_metrics=ComputeMetrics(["accuracy", "macro_f1"]))

It works with and without `batch_eval_metrics`.
"""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

import classtally as ct
from classtally._support.errors import ClasstallyWarning, InputError, warn
from classtally._support.extras import require
from classtally.integrations._training import (
    Keys,
    Outputs,
    SampleKeys,
    Scoring,
    check_outputs,
    has_a_score_a_cell,
    is_higher_better,
)

__all__ = ["ComputeMetrics"]

require("transformers", "transformers")

_PADDING = -100


class ComputeMetrics:
    """Turns the Trainer's predictions into metrics, which it reports as "eval_macro_f1" and so on.

    Labels of -100 are always left out, as the Trainer pads with that value. Of a model with several outputs,
    the first whose shape fits the labels is scored. The Trainer gathers the rows of all ranks itself, so
    nothing is reduced here.

    Parameters
    ----------
    metrics
        A name that `Result.metrics` takes, or a list of them.
    acc
        An accumulator whose settings to count under. It is never changed.
    outputs
        What the predictions are: "logits", "probabilities", or "labels" if `preprocess_logits_for_metrics`
        takes the argmax.
    shift
        Score the prediction at each position against the next position's label, for causal language models.
    axis
        The class axis of logits or probabilities.
    groups, clusters
        "sample" makes each sentence or image a slice, as for "macro_dice.group_mean", or a cluster.
    exclude, pos_label, zero_division
        As in `Result.precision`.

    Attributes
    ----------
    last_result
        The full `Result` of the latest evaluation, or None before the first.

    Examples
    --------
    >>> from transformers import EvalPrediction
    >>> logits, labels = np.array([[0.1, 2.0], [1.0, 0.0], [0.0, 1.0]]), np.array([1, 1, -100])
    >>> ComputeMetrics("accuracy")(EvalPrediction(logits, labels))
    {'accuracy': 0.5}
    """

    def __init__(
        self,
        metrics: str | Sequence[str],
        acc: ct.Accumulator | None = None,
        *,
        outputs: Outputs = "logits",
        shift: bool = False,
        axis: int = -1,
        groups: Keys = None,
        clusters: Keys = None,
        exclude: Any = None,
        pos_label: Any = 1,
        zero_division: float = 0.0,
    ) -> None:
        self._scoring = Scoring(metrics, acc, exclude, pos_label, zero_division)
        self._outputs, self._shift, self._axis = check_outputs(outputs), shift, axis
        self._keys = SampleKeys(self._scoring, groups, clusters)
        if axis != -1:
            self._scoring.warn_of_unused_axis(self._outputs)
        self._acc = self._scoring.empty()
        self._place: int | None = None  # among a model's outputs; a short last batch could make another one fit
        self.last_result: ct.Result | None = None

    def __call__(self, eval_pred: Any, compute_result: bool = True) -> dict[str, float]:
        """Count `eval_pred`. With `compute_result`, also return the metrics and start afresh."""
        predictions, labels = eval_pred.predictions, eval_pred.label_ids
        try:
            # With eval_do_concat_batches=False, both are lists with an entry a batch.
            for batch in zip(predictions, labels, strict=True) if isinstance(labels, list) else [(predictions, labels)]:
                self._add(*batch)
            if not compute_result:
                return {}
            self.last_result = self._acc.result()
        except BaseException:
            self.reset()  # the error ends this evaluation, and its rows must not reach the next
            raise
        self.reset()
        values = self._scoring.read(self.last_result)
        _warn_of_wrong_direction(list(values))
        return values

    def reset(self) -> None:
        """Forget the batches so far. Needed only after an evaluation with `batch_eval_metrics` was interrupted."""
        self._acc.reset()
        self._keys.seen, self._place = 0, None

    def _add(self, predicted: Any, labels: Any) -> None:
        if isinstance(predicted, tuple | list) and hasattr(labels, "shape"):
            if self._place is None:
                self._place = self._choose(predicted, tuple(labels.shape))
            predicted = predicted[self._place]
        if not hasattr(labels, "shape") or not hasattr(predicted, "shape"):
            raise InputError(
                f"label_ids is of type {type(labels).__name__} and predictions of type {type(predicted).__name__}, "
                "but one array of each is needed. Name one column in TrainingArguments(label_names=), and pick "
                "one output with preprocess_logits_for_metrics."
            )
        if not (self._scoring.defers and hasattr(labels, "numpy")):  # a copy to the host would wait for the device
            labels = labels.numpy(force=True) if hasattr(labels, "numpy") else np.asarray(labels)
        is_scores = self._outputs != "labels" and "int" not in str(predicted.dtype)
        if (
            is_scores
            and not self._scoring.is_multilabel
            and has_a_score_a_cell(labels.shape, predicted.shape, self._axis)
        ):
            raise InputError(
                f"label_ids and the {self._outputs} both have shape {tuple(labels.shape)}. For several labels a row, "
                "pass acc=Accumulator(multilabel=True). For a binary score a token, give the scores a last axis of "
                "length 1."
            )
        if self._shift:
            labels = _next_labels(labels)
        kept = labels != _PADDING
        mask = None if isinstance(kept, np.ndarray) and kept.all() else kept
        keys = self._keys.take(len(labels) if labels.ndim else 1)
        self._scoring.count(self._acc, self._outputs, labels, predicted, self._axis, mask=mask, **keys)

    def _choose(self, outputs: Sequence[Any], labels: tuple[int, ...]) -> int:
        """The place of the predictions. A mixture of experts puts its auxiliary loss before them."""
        shapes = {place: tuple(output.shape) for place, output in enumerate(outputs) if hasattr(output, "shape")}
        flat = [place for place, shape in shapes.items() if _squeezed(shape) == _squeezed(labels) and shape]
        wide = [place for place, shape in shapes.items() if self._has_class_axis(shape, labels)]
        if self._outputs == "labels" or self._scoring.is_multilabel:
            fitting = [place for place in flat if shapes[place] == labels] or flat
        else:
            # One score a row suits only two classes, and a batch of one sample has one loss too.
            is_binary = self._scoring.columns in (None, 2) and not self._scoring.is_spans
            fitting = sorted({*wide, *(flat if is_binary and (_squeezed(labels) or not wide) else ())})
            if fitting and wide and fitting[0] < wide[0]:
                text = (
                    f"Outputs of the shapes {shapes[fitting[0]]} and {shapes[wide[0]]} both fit the labels, and the "
                    "first is scored. Pick one with the Trainer's preprocess_logits_for_metrics."
                )
                warn(ClasstallyWarning("several outputs", text))
        if not fitting and len(outputs) != 1:
            raise InputError(
                f"None of the model's outputs, of the shapes {list(shapes.values())}, fits label_ids of the shape "
                f"{labels}. Check axis=, outputs= and the declared labels, or pick one output with "
                "preprocess_logits_for_metrics."
            )
        return fitting[0] if fitting else 0

    def _has_class_axis(self, shape: tuple[int, ...], labels: tuple[int, ...]) -> bool:
        if len(shape) < 2 or not -len(shape) <= self._axis < len(shape):
            return False
        rows = list(shape)
        width = rows.pop(self._axis)
        return _squeezed(rows) == _squeezed(labels) and self._scoring.columns in (None, max(width, 2))


def _squeezed(shape: Sequence[int]) -> list[int]:
    return [size for size in shape if size != 1]


def _next_labels(labels: Any) -> Any:
    """Each position's next label. The labels move, not the logits, which are far larger and stay contiguous."""
    if labels.ndim < 2:
        raise InputError(
            f"shift=True needs a sequence of labels a row, but label_ids has shape {tuple(labels.shape)}. "
            "Leave it out unless the model is a causal language model."
        )
    if isinstance(labels, np.ndarray):
        shifted = np.full(labels.shape, _PADDING, np.result_type(labels, np.int8))
    else:
        shifted = labels.long().new_full(labels.shape, _PADDING)
    shifted[:, :-1] = labels[:, 1:]
    return shifted


def _warn_of_wrong_direction(names: list[str]) -> None:
    """The Trainer takes every name but those that end in "loss" for higher-is-better."""
    arguments = _arguments_of_calling_trainer()
    best = getattr(arguments, "metric_for_best_model", None) or ""
    name = max((name for name in names if f"_{best}".endswith(f"_{name}")), key=len, default=None)
    if name is not None and bool(arguments.greater_is_better) != (is_higher := is_higher_better(name)):
        text = (
            f"{'Higher' if is_higher else 'Lower'} is better for {name}, so the Trainer will keep the worst model. "
            f"Pass greater_is_better={is_higher} to TrainingArguments."
        )
        warn(ClasstallyWarning("direction", text))


def _arguments_of_calling_trainer() -> Any:
    # The Trainer hands compute_metrics only the predictions, and whoever makes this mistake would pass no more.
    frame: Any = sys._getframe()
    while frame := frame.f_back:
        if frame.f_globals.get("__name__", "").startswith("transformers.trainer"):
            arguments = getattr(frame.f_locals.get("self"), "args", None)
            if hasattr(arguments, "metric_for_best_model"):
                return arguments
    return None
