"""A `compute_metrics` for the Hugging Face `Trainer`.

    Trainer(model, args, eval_dataset=dataset, compute_metrics=ComputeMetrics(["accuracy", "macro_f1"]))

It works with and without `batch_eval_metrics`.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

import classtally as ct
from classtally._metrics.choice import POSITIVE
from classtally._support.errors import ClasstallyWarning, InputError, warn
from classtally._support.extras import require
from classtally.integrations._trainer_checks import warn_of_trainer_mistakes
from classtally.integrations._training import (
    Keys,
    Outputs,
    SampleKeys,
    Scoring,
    can_have_class_axis,
    check_outputs,
    has_a_score_a_cell,
)

__all__ = ["ComputeMetrics"]

require("transformers", "transformers")

_PADDING = -100
_Shape = tuple[int, ...]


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
        A warning says so if the Trainer's model needs it.
    axis
        The class axis of logits or probabilities.
    groups, clusters
        "sample" makes each sentence or image a slice, as for "macro_dice.group_mean", or a cluster.
    defer
        Never wait for a GPU in an update, as in `Accumulator`. `acc` must declare the labels.
    plain_names, exclude, pos_label, zero_division, min_support
        As in `Result.metrics`.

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
        self._shift = shift
        self._axis = axis
        self._keys = SampleKeys.validated(self._scoring, groups, clusters)
        if axis != -1:
            self._scoring.warn_of_unused_axis(self._outputs)
        self._acc = self._scoring.empty()
        # Kept for the whole evaluation, since a short last batch could make another output fit.
        self._output_index: int | None = None
        self.last_result: ct.Result | None = None

    def __call__(self, eval_pred: Any, compute_result: bool = True) -> dict[str, float]:
        """Count `eval_pred`. With `compute_result`, also return the metrics and start afresh."""
        try:
            for predicted, labels in _batches_of(eval_pred):
                self._add(predicted, labels)
            if not compute_result:
                return {}
            self.last_result = self._acc.result()
        except BaseException:
            self.reset()  # the error ends this evaluation, and its rows must not reach the next
            raise
        self.reset()
        values = self._scoring.read(self.last_result)
        warn_of_trainer_mistakes(self._scoring, list(values), eval_pred.label_ids, self._shift)
        return values

    def reset(self) -> None:
        """Forget the batches so far. Needed only after an evaluation with `batch_eval_metrics` was interrupted."""
        self._acc.reset()
        self._keys.seen = 0
        self._output_index = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_scoring": self._scoring.as_dict(), "_keys": self._keys.as_dict()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        attributes = dict(state)
        # 0.2 called it `_place`. 0.1 had neither that nor `_keys`.
        attributes.setdefault("_output_index", attributes.pop("_place", None))
        vars(self).update(attributes)
        self._scoring = Scoring.from_pickle(state["_scoring"])
        self._keys = SampleKeys.from_pickle(state.get("_keys", {}))

    def _add(self, predicted: Any, labels: Any) -> None:
        if isinstance(predicted, tuple | list) and hasattr(labels, "shape"):
            if self._output_index is None:
                self._output_index = self._choose_output(predicted, tuple(labels.shape))
            predicted = predicted[self._output_index]
        self._validate(predicted, labels)
        if not hasattr(labels, "numpy"):
            labels = np.asarray(labels)
        elif not self._scoring.is_deferring:  # a copy to the host would wait for the device
            labels = labels.numpy(force=True)
        if self._shift:
            labels = _next_labels(labels)
        mask = labels != _PADDING
        if isinstance(mask, np.ndarray) and mask.all():
            mask = None
        keys = self._keys.take(len(labels) if labels.ndim else 1)
        self._scoring.count(self._acc, self._outputs, labels, predicted, self._axis, mask=mask, **keys)

    def _validate(self, predicted: Any, labels: Any) -> None:
        if not hasattr(labels, "shape") or not hasattr(predicted, "shape"):
            raise InputError(
                f"label_ids is of type {type(labels).__name__} and predictions of type {type(predicted).__name__}, "
                "but one array of each is needed. Name one column in TrainingArguments(label_names=), and pick "
                "one output with preprocess_logits_for_metrics."
            )
        is_scores = self._outputs != "labels" and "int" not in str(predicted.dtype)
        if not is_scores or self._scoring.is_multilabel:
            return
        if has_a_score_a_cell(labels.shape, predicted.shape, self._axis):
            raise InputError(
                f"label_ids and the {self._outputs} both have shape {tuple(labels.shape)}. For several labels a row, "
                "pass acc=Accumulator(multilabel=True). For a binary score a token, give the scores a last axis of "
                "length 1."
            )

    def _choose_output(self, outputs: Sequence[Any], label_shape: _Shape) -> int:
        """The index of the predictions. A mixture of experts puts its auxiliary loss before them."""
        shapes = {index: tuple(output.shape) for index, output in enumerate(outputs) if hasattr(output, "shape")}
        if self._outputs == "labels" or self._scoring.is_multilabel:
            exact = [index for index, shape in shapes.items() if shape and shape == label_shape]
            fitting = exact or _shaped_like_labels(shapes, label_shape)
        else:
            fitting = self._fitting_scores(shapes, label_shape)
        if not fitting and len(outputs) != 1:
            raise InputError(
                f"None of the model's outputs, of the shapes {list(shapes.values())}, fits label_ids of the shape "
                f"{label_shape}. Check axis=, outputs= and the declared labels, or pick one output with "
                "preprocess_logits_for_metrics."
            )
        return fitting[0] if fitting else 0

    def _fitting_scores(self, shapes: dict[int, _Shape], label_shape: _Shape) -> list[int]:
        """The outputs that may hold a score for each class, or one score a row."""
        per_class = [index for index, shape in shapes.items() if self._has_class_axis(shape, label_shape)]
        may_be_binary = self._scoring.score_columns in (None, 2) and not self._scoring.has_sentences
        is_one_row = not _squeezed(label_shape)
        # One score a row suits only two classes, and a batch of one sample has one loss too.
        if not may_be_binary or (is_one_row and per_class):
            return per_class
        fitting = sorted({*per_class, *_shaped_like_labels(shapes, label_shape)})
        if per_class and fitting[0] < per_class[0]:
            text = (
                f"Outputs of the shapes {shapes[fitting[0]]} and {shapes[per_class[0]]} both fit the labels, and the "
                "first is scored. Pick one with the Trainer's preprocess_logits_for_metrics."
            )
            warn(ClasstallyWarning("several outputs", text))
        return fitting

    def _has_class_axis(self, shape: _Shape, label_shape: _Shape) -> bool:
        if not can_have_class_axis(shape, self._axis):
            return False
        rows = list(shape)
        width = rows.pop(self._axis)
        return _squeezed(rows) == _squeezed(label_shape) and self._scoring.score_columns in (None, max(width, 2))


def _batches_of(eval_pred: Any) -> Iterable[tuple[Any, Any]]:
    """With eval_do_concat_batches=False, the predictions and the labels are lists with an entry a batch."""
    if isinstance(eval_pred.label_ids, list):
        return zip(eval_pred.predictions, eval_pred.label_ids, strict=True)
    return [(eval_pred.predictions, eval_pred.label_ids)]


def _shaped_like_labels(shapes: dict[int, _Shape], label_shape: _Shape) -> list[int]:
    return [index for index, shape in shapes.items() if shape and _squeezed(shape) == _squeezed(label_shape)]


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
