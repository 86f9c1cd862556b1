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
from classtally._metrics.choice import POSITIVE
from classtally._metrics.names import direction
from classtally._support.errors import ClasstallyWarning, InputError, warn
from classtally._support.extras import require
from classtally.integrations._keras_backends import backend_named
from classtally.integrations._training import (
    Keys,
    Outputs,
    SampleKeys,
    Scoring,
    as_json,
    check_outputs,
    has_a_score_a_cell,
    is_one_number,
)

__all__ = ["Metric"]

_keras = require("keras", "keras")
_Metric: Any = _keras.metrics.Metric
# Some backends' tensors take no attribute, and Keras then keeps their masks aside.
_mask_of = require("keras.src.backend.common.masking", "keras").get_keras_mask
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
        A name that `Result.metrics` takes. With `[*]` it logs a value for each label that `acc` declares.
    acc
        An accumulator whose settings to count under. It is never changed.
    outputs
        What the model gives: "logits", "probabilities" or "labels".
    one_hot
        Whether `y_true` is one-hot, as for `categorical_crossentropy`. Rows of zeros are left out.
    axis
        The class axis of logits or probabilities.
    name
        The name in Keras's logs; by default `metric`.
    groups, clusters
        "sample" makes each image or sentence a slice, as for "macro_dice.group_mean", or a cluster.
    defer
        As in `Accumulator`. Keras reads a metric after every batch, so a step on torch still waits once for its GPU.
    plain_names, exclude, pos_label, zero_division, min_support
        As in `Result.metrics`.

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
        groups: Keys = None,
        clusters: Keys = None,
        defer: bool = False,
        plain_names: bool = False,
        exclude: Any = None,
        pos_label: Any = POSITIVE,
        zero_division: float = 0.0,
        min_support: float = 0,
    ) -> None:
        if not isinstance(metric, str):
            raise InputError(f"metric is {metric!r}. Pass one name, such as 'macro_f1', and make a Metric for each.")
        scoring = Scoring.validated(
            metric,
            acc,
            defer=defer,
            plain_names=plain_names,
            exclude=exclude,
            pos_label=pos_label,
            zero_division=zero_division,
            min_support=min_support,
        )
        super().__init__(name=name or (scoring.spelled(metric) if is_one_number(metric) else metric))
        self._scoring = scoring
        if one_hot and self._scoring.is_multilabel:
            raise InputError("one_hot=True is for one label a row. With multilabel=True, leave it out.")
        self._metric = metric
        self._outputs = check_outputs(outputs)
        self._one_hot = bool(one_hot)
        self._axis = axis
        self._keys = SampleKeys.validated(self._scoring, groups, clusters)
        if axis != -1 and not one_hot:
            self._scoring.warn_of_unused_axis(self._outputs)
        (request,) = scoring.requests
        self._direction = "down" if direction(request) == "lower" else "up"  # what callbacks read for mode="auto"
        self._class_names = None if is_one_number(metric) else self._names_by_class()
        self._acc = self._scoring.empty()
        self._error: Exception | None = None
        self._is_within_step = False
        self._has_counted_unmasked_batch = False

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
        passed = {"y_true": y_true, "y_pred": y_pred, "sample_weight": sample_weight, "mask": _mask_of(y_pred)}
        tensors = {
            name: tensor if hasattr(tensor, "shape") else np.asarray(tensor)
            for name, tensor in passed.items()
            if tensor is not None
        }
        self._check_shapes(tuple(tensors["y_true"].shape), tuple(tensors["y_pred"].shape))
        if "mask" in tensors and self._has_counted_unmasked_batch and _backend.trains_without_masks:
            text = (
                f"On JAX, Keras gives metrics no mask in training, so {self.name} counted the masked steps there. "
                "Evaluation is not affected. To leave them out, give them the weight 0, under weighted_metrics."
            )
            warn(ClasstallyWarning("lost mask", text))
        names = list(tensors)

        def add(*arrays: Any) -> float:
            return self._add(**dict(zip(names, arrays, strict=True)))

        self._on_host(add, list(tensors.values()))

    def result(self) -> Any:
        if self._class_names is None:
            return self._on_host(lambda: self._values()[0], [])
        values = self._on_host(self._values, [], (len(self._class_names),))
        return {name: values[index] for index, name in enumerate(self._class_names)}

    def reset_state(self) -> None:
        _backend.wait()
        self._acc.reset()
        self._keys.seen = 0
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
            "defer": self._scoring.is_deferring,
            "plain_names": self._scoring.plain_names,
            **self._keys.arguments,
            **{option: as_json(value) for option, value in options.items()},
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        arguments: dict[str, Any] = config | {"acc": ct.from_bytes(base64.b64decode(config["acc"]))}
        return cls(**arguments)

    def _names_by_class(self) -> tuple[str, ...]:
        if self._scoring.score_columns is None:
            raise InputError(
                f"{self._metric} needs declared labels, since a compiled step has fixed outputs. "
                "Pass acc=Accumulator(labels)."
            )
        names = self._scoring.read(self._scoring.empty().result())
        if self.name == self._metric:
            return tuple(names)
        (request,) = self._scoring.requests
        return tuple(self.name + name.removeprefix(request.name) for name in names)

    def _check_shapes(self, true: tuple[Any, ...], predicted: tuple[Any, ...]) -> None:
        if self._outputs == "labels" or self._scoring.is_multilabel or None in (*true[1:], *predicted[1:]):
            return
        has_classes = has_a_score_a_cell(true, predicted, self._axis)
        if has_classes == self._one_hot:
            return
        if has_classes:
            remedy = (
                "If y_true is one-hot, pass one_hot=True; for several labels a row, "
                "acc=Accumulator(multilabel=True). For binary cells, give the model a last axis of length 1."
            )
        else:
            remedy = "one_hot=True needs both in one shape, with two classes or more. Leave it out."
        raise InputError(f"y_true has shape {true} and the {self._outputs} have shape {predicted}. {remedy}")

    def _on_host(self, function: Any, tensors: list[Any], shape: tuple[int, ...] = ()) -> Any:
        if _backend.is_tracing():
            return _backend.call(functools.partial(self._holding_errors, function, shape), tensors, shape)
        _backend.wait()
        self._raise_held_error()
        return _backend.call(function, tensors, shape)

    def _holding_errors(self, function: Any, shape: tuple[int, ...], *arrays: Any) -> Any:
        # An error that leaves a callback loses its type, and in JAX makes every later step fail too.
        if self._error is None:
            try:
                return function(*arrays)
            except Exception as error:
                self._error = error
        return np.full(shape, math.nan)

    def _raise_held_error(self) -> None:
        error = self._error
        self._error = None
        if error is not None:
            raise error

    def _add(self, y_true: Any, y_pred: Any, sample_weight: Any = None, mask: Any = None) -> float:
        self._check_shapes(tuple(y_true.shape), tuple(y_pred.shape))  # a graph may have left them open
        # A copy to the host would wait for the device.
        as_array = _as_tensor if self._scoring.is_deferring and hasattr(y_pred, "detach") else _as_numpy
        y_true, kept = self._read_labels(as_array(y_true), tuple(y_pred.shape))
        rows = tuple(y_true.shape)
        if self._scoring.is_multilabel:
            rows = tuple(np.delete(rows, self._axis).tolist())
        if sample_weight is not None:
            sample_weight = _for_each_row(as_array(sample_weight), rows, "sample_weight")
        if mask is not None:
            mask = _for_each_row(as_array(mask) != 0, rows, "The Keras mask")
            kept = mask if kept is None else kept & mask
        keys = self._keys.take(rows[0] if rows else 1)
        self._scoring.count(
            self._acc, self._outputs, y_true, y_pred, self._axis, sample_weight=sample_weight, mask=kept, **keys
        )
        self._is_within_step = True
        if kept is None and sample_weight is None and not self._scoring.ignores_labels:
            self._has_counted_unmasked_batch = True
        return 0.0

    def _read_labels(self, y_true: Any, predicted_shape: tuple[int, ...]) -> tuple[Any, Any]:
        """The labels, and a mask of the rows that have one, or None if all do."""
        if self._one_hot:
            cells = y_true * 1  # torch finds no maximum of booleans
            return cells.argmax(self._axis), (cells != 0).any(self._axis)  # padding has no class
        # Keras lets sparse labels keep a class axis of length 1.
        has_every_axis = y_true.ndim > 2 and y_true.ndim == len(predicted_shape)
        is_sparse = self._outputs != "labels" and y_true.shape != predicted_shape
        if has_every_axis and is_sparse and y_true.shape[self._axis] == 1:
            return y_true.squeeze(self._axis), None
        return y_true, None

    def _values(self) -> list[float]:
        # Keras reads once in each step, and again when the epoch ends.
        read = self._scoring.read_so_far if self._is_within_step else self._scoring.read
        self._is_within_step = False
        return list(read(self._acc.result()).values())


def _as_numpy(tensor: Any) -> Any:
    return _keras.ops.convert_to_numpy(tensor) if hasattr(tensor, "detach") else np.asarray(tensor)


def _as_tensor(tensor: Any) -> Any:
    return tensor if hasattr(tensor, "detach") else _keras.ops.convert_to_tensor(tensor, str(tensor.dtype))


def _for_each_row(weights: Any, rows: tuple[int, ...], name: str) -> Any:
    """Keras applies a sample's weight to each of its tokens or pixels."""
    if weights.ndim == len(rows) + 1 and weights.shape[-1] == 1:
        weights = weights[..., 0]
    missing_axes = (1,) * (len(rows) - weights.ndim)
    shaped = weights.reshape((*weights.shape, *missing_axes))
    try:
        return np.broadcast_to(shaped, rows) if isinstance(shaped, np.ndarray) else shaped.broadcast_to(rows)
    except (ValueError, RuntimeError):  # NumPy's, and torch's
        raise InputError(
            f"{name} has shape {tuple(weights.shape)}, but the labels have shape {rows}. "
            "Pass a value a sample, or one a label."
        ) from None
