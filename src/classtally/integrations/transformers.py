"""A `compute_metrics` for the Hugging Face `Trainer`.

    Trainer(model, args, eval_dataset=dataset, compute_metrics=ComputeMetrics(["accuracy", "macro_f1"]))

It works with and without `batch_eval_metrics`.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

import classtally as ct
from classtally._support.errors import InputError
from classtally._support.extras import require
from classtally.integrations._training import Outputs, Scoring, check_outputs, count, has_a_score_a_cell

__all__ = ["ComputeMetrics"]

require("transformers", "transformers")

_PADDING = -100


class ComputeMetrics:
    """Turns the Trainer's predictions into metrics, which it reports as "eval_macro_f1" and so on.

    Labels of -100 are always left out, as the Trainer pads with that value. Of a model with several outputs,
    the first is scored. The Trainer gathers the rows of all ranks itself, so nothing is reduced here.

    Parameters
    ----------
    metrics
        A name that `Result.metric` takes, or a list of them.
    acc
        An accumulator whose settings to count under. It is never changed.
    outputs
        What the predictions are: "logits", "probabilities", or "labels" if `preprocess_logits_for_metrics`
        takes the argmax.
    shift
        Score the prediction at each position against the next position's label, for causal language models.
    axis
        The class axis of logits or probabilities.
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
        exclude: Any = None,
        pos_label: Any = 1,
        zero_division: float = 0.0,
    ) -> None:
        self._scoring = Scoring(metrics, acc, exclude, pos_label, zero_division)
        self._outputs, self._shift, self._axis = check_outputs(outputs), shift, axis
        self._acc = self._scoring.empty()
        self.last_result: ct.Result | None = None

    def __call__(self, eval_pred: Any, compute_result: bool = True) -> dict[str, float]:
        """Count `eval_pred`. With `compute_result`, also return the metrics and start afresh."""
        predictions, labels = eval_pred.predictions, eval_pred.label_ids
        try:
            # With eval_do_concat_batches=False, both are lists with an entry a batch.
            for batch in zip(predictions, labels, strict=True) if isinstance(labels, list) else [(predictions, labels)]:
                self._add(*batch)
        except BaseException:
            self.reset()  # the error ends this evaluation, and its rows must not reach the next
            raise
        if not compute_result:
            return {}
        self.last_result = self._acc.result()
        self.reset()
        return self._scoring.read(self.last_result)

    def reset(self) -> None:
        """Forget the batches so far. Needed only after an evaluation with `batch_eval_metrics` was interrupted."""
        self._acc.reset()

    def _add(self, predicted: Any, labels: Any) -> None:
        if isinstance(predicted, tuple | list):
            predicted = predicted[0]
        if not hasattr(labels, "shape") or not hasattr(predicted, "shape"):
            raise InputError(
                f"label_ids is of type {type(labels).__name__} and predictions of type {type(predicted).__name__}, "
                "but one array of each is needed. Name one column in TrainingArguments(label_names=), and pick "
                "one output with preprocess_logits_for_metrics."
            )
        labels = labels.numpy(force=True) if hasattr(labels, "numpy") else np.asarray(labels)
        is_scores = self._outputs != "labels" and "int" not in str(predicted.dtype)
        if (
            is_scores
            and not self._scoring.is_multilabel
            and has_a_score_a_cell(labels.shape, predicted.shape, self._axis)
        ):
            raise InputError(
                f"label_ids and the {self._outputs} both have shape {labels.shape}. For several labels a row, pass "
                "acc=Accumulator(multilabel=True). For a binary score a token, give the scores a last axis of length 1."
            )
        if self._shift:
            labels = _next_labels(labels)
        kept = labels != _PADDING
        count(self._acc, self._outputs, labels, predicted, self._axis, mask=None if kept.all() else kept)


def _next_labels(labels: Any) -> Any:
    """Each position's next label. The labels move, not the logits, which are far larger and stay contiguous."""
    if labels.ndim < 2:
        raise InputError(
            f"shift=True needs a sequence of labels a row, but label_ids has shape {labels.shape}. "
            "Leave it out unless the model is a causal language model."
        )
    shifted = np.full(labels.shape, _PADDING, np.result_type(labels, np.int8))
    shifted[:, :-1] = labels[:, 1:]
    return shifted
