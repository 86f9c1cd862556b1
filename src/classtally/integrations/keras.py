"""A Keras 3 metric.

    model.compile(optimizer, loss, metrics=[Metric("macro_f1", outputs="probabilities")])

Import this module before `keras.saving.load_model`, so that Keras knows the class.
"""

import base64
import functools
import math
from typing import Any, Self

import numpy as np

import classtally as ct
from classtally._metrics.registry import parse
from classtally._support.errors import InputError
from classtally._support.extras import require
from classtally.integrations._keras_backends import backend_named
from classtally.integrations._training import Outputs, Scoring, check_outputs, count, has_a_score_a_cell

__all__ = ["Metric"]

_keras = require("keras", "keras")
_Metric: Any = _keras.metrics.Metric
_backend = backend_named(_keras.backend.backend())


@_keras.saving.register_keras_serializable(package="classtally")
class Metric(_Metric):  # type: ignore[misc]
    """One metric over all the batches of an epoch. A saved model keeps its settings, but not its counts.

    The counts are kept in an accumulator on the host, not in Keras variables. That works on the JAX and
    torch backends in every compile mode, and on TensorFlow without XLA, in one process. A compiled JAX or
    TensorFlow step can't raise: after a refused batch the metric is NaN, and the error comes when the epoch ends.

    Parameters
    ----------
    metric
        A name that `Result.metric` takes.
    acc
        An accumulator whose settings to count under. It is never changed.
    outputs
        What the model gives: "logits", "probabilities" or "labels".
    one_hot
        Whether `y_true` is one-hot, as for `categorical_crossentropy`.
    axis
        The class axis of logits or probabilities.
    name
        The name in Keras's logs; by default `metric`.
    exclude, pos_label, zero_division
        As in `Result.precision`.

    Examples
    --------
    >>> metric = Metric("accuracy", outputs="probabilities")
    >>> metric.update_state(np.array([1, 1]), np.array([[0.2, 0.8], [0.9, 0.1]]))
    >>> float(metric.result())
    0.5
    """

    def __init__(
        self,
        metric: str,
        acc: ct.Accumulator | None = None,
        *,
        outputs: Outputs,
        one_hot: bool = False,
        axis: int = -1,
        name: str | None = None,
        exclude: Any = None,
        pos_label: Any = 1,
        zero_division: float = 0.0,
    ) -> None:
        if not isinstance(metric, str):
            raise InputError(f"metric is {metric!r}. Pass one name, such as 'macro_f1', and make a Metric for each.")
        super().__init__(name=name or metric)
        self._scoring = Scoring(metric, acc, exclude, pos_label, zero_division)
        if one_hot and self._scoring.is_multilabel:
            raise InputError("one_hot=True is for one label a row. With multilabel=True, leave it out.")
        self._metric, self._outputs, self._one_hot, self._axis = metric, check_outputs(outputs), bool(one_hot), axis
        self._direction = (
            "up" if parse(metric).metric.higher_is_better else "down"
        )  # what callbacks read for mode="auto"
        self._acc = self._scoring.empty()
        self._error: Exception | None = None

    @property
    def last_result(self) -> ct.Result:
        """The full `Result` of the rows since Keras last reset the metric, such as those of `evaluate`."""
        _backend.wait()
        return self._acc.result()

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
        if _backend.has_several_processes():
            raise InputError(
                "classtally's Keras metric counts in one process, and this job has several replicas. "
                "Evaluate in one process, or count model.predict() in each and merge the accumulators."
            )
        tensors = [y_true, y_pred] if sample_weight is None else [y_true, y_pred, sample_weight]
        tensors = [tensor if hasattr(tensor, "shape") else np.asarray(tensor) for tensor in tensors]
        self._check_shapes(tuple(tensors[0].shape), tuple(tensors[1].shape))
        self._on_host(self._add, tensors)

    def result(self) -> Any:
        return self._on_host(self._value, [])

    def reset_state(self) -> None:
        _backend.wait()
        self._acc.reset()
        self._raise_held_error()

    def get_config(self) -> dict[str, Any]:
        options = self._scoring.options
        return {
            "metric": self._metric,
            "acc": base64.b64encode(self._scoring.empty().to_bytes()).decode(),
            "outputs": self._outputs,
            "one_hot": self._one_hot,
            "axis": self._axis,
            "name": self.name,
            **{option: _as_json(value) for option, value in options.items()},
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**config | {"acc": ct.from_bytes(base64.b64decode(config["acc"]))})

    def _check_shapes(self, true: tuple[Any, ...], predicted: tuple[Any, ...]) -> None:
        if self._outputs == "labels" or self._scoring.is_multilabel or None in (*true[1:], *predicted[1:]):
            return
        has_classes = has_a_score_a_cell(true, predicted, self._axis)
        if has_classes != self._one_hot:
            raise InputError(
                f"y_true has shape {true} and the {self._outputs} have shape {predicted}. "
                + (
                    "If y_true is one-hot, pass one_hot=True; for several labels a row, "
                    "acc=Accumulator(multilabel=True). For binary cells, give the model a last axis of length 1."
                    if has_classes
                    else "one_hot=True needs both in one shape, with two classes or more. Leave it out."
                )
            )

    def _on_host(self, function: Any, tensors: list[Any]) -> Any:
        if _backend.is_tracing():
            return _backend.call(functools.partial(self._holding_errors, function), tensors)
        _backend.wait()
        self._raise_held_error()
        return _backend.call(function, tensors)

    def _holding_errors(self, function: Any, *arrays: Any) -> float:
        # An error that leaves a callback loses its type, and in JAX makes every later step fail too.
        if self._error is None:
            try:
                return float(function(*arrays))
            except Exception as error:
                self._error = error
        return math.nan

    def _raise_held_error(self) -> None:
        error, self._error = self._error, None
        if error is not None:
            raise error

    def _add(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> float:
        self._check_shapes(tuple(y_true.shape), tuple(y_pred.shape))  # a graph may have left them open
        y_true = _as_numpy(y_true)
        if self._one_hot:
            y_true = y_true.argmax(self._axis)
        elif self._outputs != "labels" and y_true.ndim == len(y_pred.shape) > 2 and y_true.shape != tuple(y_pred.shape):
            # Keras lets sparse labels keep a class axis of length 1.
            y_true = y_true.squeeze(self._axis) if y_true.shape[self._axis] == 1 else y_true
        if sample_weight is not None:
            rows = np.delete(y_true.shape, self._axis) if self._scoring.is_multilabel else y_true.shape
            sample_weight = _for_each_row(_as_numpy(sample_weight), tuple(map(int, rows)))
        count(self._acc, self._outputs, y_true, y_pred, self._axis, sample_weight=sample_weight)
        return 0.0

    def _value(self) -> float:
        return self._scoring.read(self._acc.result())[self._metric]


def _as_numpy(tensor: Any) -> Any:
    return _keras.ops.convert_to_numpy(tensor) if hasattr(tensor, "detach") else np.asarray(tensor)


def _for_each_row(weights: Any, rows: tuple[int, ...]) -> Any:
    """Keras applies a sample's weight to each of its tokens or pixels."""
    if weights.ndim == len(rows) + 1 and weights.shape[-1] == 1:
        weights = weights[..., 0]
    try:
        return np.broadcast_to(weights.reshape(weights.shape + (1,) * (len(rows) - weights.ndim)), rows)
    except ValueError:
        raise InputError(
            f"sample_weight has shape {weights.shape}, but the labels have shape {rows}. "
            "Pass a weight a sample, or one a label."
        ) from None


def _as_json(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    return [_as_json(item) for item in value] if hasattr(value, "__iter__") and not isinstance(value, str) else value
