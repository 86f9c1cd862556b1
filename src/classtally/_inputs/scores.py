"""Logits and probabilities: their array, and which of its axes is the classes."""

import functools
import math
from typing import Any

import numpy as np

from classtally._inputs.arrays import Array, Shape, as_numbers, dense, on_device
from classtally._support.errors import InputError


def as_scores(value: Any, name: str) -> tuple[Any, Array | None]:
    """An array of floats and its mask, or a tensor of floats on a device."""
    if on_device(value) and "float" in str(value.dtype) and len(value.shape):
        return dense(value), None
    array, mask = as_numbers(value, name)
    return array if array.dtype.kind in "fV" else array.astype(np.float64), mask


def limits_of(is_logits: bool | None) -> tuple[float, float]:
    """The lowest and highest acceptable score."""
    return (-math.inf, math.inf) if is_logits else (0.0, 1.0)


@functools.lru_cache(maxsize=64)
def cuts_of(threshold: float | tuple[float, ...], is_logits: bool) -> Array:
    """The thresholds on the scale of the scores. Moving the scores instead would round them."""
    cuts = np.atleast_1d(np.array(threshold, np.float64))
    with np.errstate(divide="ignore"):
        return np.log(cuts / (1 - cuts)) if is_logits else cuts


def classes_last(tensor: Any, axis: int) -> Any:
    """A view with the class axis last, for NumPy, torch, JAX and CuPy alike."""
    for position in range(axis, tensor.ndim - 1):
        tensor = tensor.swapaxes(position, position + 1)
    return tensor


def class_axis_of(axis: Any, shape: Shape, name: str) -> int:
    if not hasattr(axis, "__index__") or not -len(shape) <= axis < len(shape):
        raise InputError(f"axis is {axis!r}, but {name} has shape {shape}. Pass the axis of the classes.")
    return int(axis) % len(shape)


def find_class_axis(labels: Shape, scores: Shape, axis: Any, name: str) -> int | None:
    """The class axis of single-label scores, or None if there is one score a row."""
    labels = tuple(labels) or (1,)
    scores = tuple(scores) or (1,)
    if scores == labels or (len(scores) == 1 and labels == (*scores, 1)):
        return None
    found = class_axis_of(axis, scores, name)
    rows = scores[:found] + scores[found + 1 :]
    if scores[found] and (labels == (rows or (1,)) or (len(rows) == 1 and labels == (*rows, 1))):
        return found
    fitting = [other for other in range(len(scores)) if scores[:other] + scores[other + 1 :] == labels]
    remedy = (
        f"Pass axis={fitting[0]}"
        if fitting and scores[fitting[0]]
        else "Pass one score a row, or one for each row and class"
    )
    raise InputError(f"{name} has shape {scores} with classes on axis {axis}, but y_true has shape {labels}. {remedy}.")
