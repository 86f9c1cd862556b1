"""Logits and probabilities in host memory, read a stretch of rows at a time."""

import math
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from classtally import _kernels
from classtally._errors import InputError
from classtally._inputs.arrays import as_array, as_numbers, library_of, split_mask
from classtally._inputs.coded import Array, Shape
from classtally._inputs.columns import flat_stretch

# NumPy has no bfloat16, so its bits are held as uint16. All other integer scores become floats on entry.
BFLOAT16 = np.dtype(np.uint16)
# For each float type: the integer type of its bits, and the bits of 1.0 and of infinity.
BITS: dict[np.dtype[Any], tuple[np.dtype[Any], int, int]] = {
    BFLOAT16: (np.dtype(np.int16), 0x3F80, 0x7F80),
    np.dtype(np.float16): (np.dtype(np.int16), 0x3C00, 0x7C00),
    np.dtype(np.float32): (np.dtype(np.int32), 0x3F80 << 16, 0x7F80 << 16),
    np.dtype(np.float64): (np.dtype(np.int64), 0x3FF0 << 48, 0x7FF0 << 48),
}
SCORES_PER_THREAD = 2**21
_TILE = 1024


def key_limits(dtype: np.dtype[Any], is_logits: bool) -> tuple[int, int]:
    """The lowest and highest acceptable score, as the argmax kernels' keys."""
    _, one, infinity = BITS[dtype]
    return (-infinity, infinity) if is_logits else (0, one)


def read_scores(value: Any, name: str) -> tuple[Array, Array | None]:
    """An array with a type in `BITS`, and its mask."""
    if library_of(value) == "torch" and value.is_floating_point() and value.element_size() == 2:
        torch = sys.modules["torch"]
        if value.dtype == torch.float16:
            return np.atleast_1d(value.numpy(force=True)), None
        return np.atleast_1d(value.detach().view(torch.int16).numpy(force=True)).view(BFLOAT16), None
    array = as_array(value, name)
    if array.dtype.kind == "V" and array.dtype.name == "bfloat16":
        return split_mask(array.view(BFLOAT16))
    array, mask = as_numbers(array, name)
    if array.dtype.kind != "f" or array.dtype not in BITS:
        array = array.astype(np.float64)
    return array, mask


def to_floats(stretch: Array) -> Array:
    """float32 or float64, which hold the narrower types exactly."""
    if stretch.dtype == BFLOAT16:
        return np.left_shift(stretch, 16, dtype=np.uint32, order="C").view(np.float32)
    return np.require(stretch, np.promote_types(stretch.dtype, np.float32), ["C", "A"])


@dataclass
class Scores:
    """`array` has the class axis last, as a view. Without a class axis, it has one of length 1."""

    name: str
    array: Any
    is_logits: bool
    class_axis: int | None  # where the user has it, for messages
    hidden: Array | None = None  # a masked array's mask, shaped like `array`

    @property
    def width(self) -> int:
        return int(self.array.shape[-1])

    @property
    def row_shape(self) -> Shape:
        return tuple(self.array.shape[:-1])

    def stretch_rows(self, needs_probabilities: bool) -> int:
        """How many rows to take at a time."""
        is_read_in_place = not needs_probabilities and (self.array.flags.c_contiguous or self._planes() is not None)
        return 2**18 if is_read_in_place and self.width > 1 else max(1, min(2**18, 2**22 // self.width))

    def stretch(self, start: int, stop: int) -> Array:
        """Rows × classes; a copy of this stretch only, and only if the layout calls for one."""
        if self.array.flags.c_contiguous:
            return np.require(self.array.reshape(-1, self.width)[start:stop], requirements="A")
        return np.require(flat_stretch(self.array, start, stop, trailing=1), requirements=["C", "A"])

    def argmax(self, start: int, stop: int) -> Array:
        """Each row's first highest column, or -1 if it holds an unacceptable score."""
        integer, limits = BITS[self.array.dtype][0], key_limits(self.array.dtype, self.is_logits)
        out = np.empty(stop - start, np.int64)
        planes = self._planes()
        if planes is None:
            _kernels.argmax.argmax_rows(self.stretch(start, stop).view(integer), *limits, out)
            return out
        size = planes.shape[2]
        scratch = np.empty(_TILE, integer), np.empty(_TILE, integer), np.empty(_TILE, np.int32)
        for plane in range(start // size, (stop - 1) // size + 1):
            first, last = max(start, plane * size), min(stop, (plane + 1) * size)
            part = out[first - start : last - start]
            _kernels.argmax.argmax_planes(planes[plane].view(integer), first % size, *limits, part, *scratch)
        return out

    def ranks(self, start: int, stop: int, columns: Array) -> Array:
        """How many columns come before each row's given one."""
        out = np.empty(stop - start, np.int64)
        _kernels.argmax.rank_rows(self.stretch(start, stop).view(BITS[self.array.dtype][0]), columns, out)
        return out

    def exceed(self, start: int, stop: int, threshold: float | tuple[float, ...]) -> Array:
        """Rows × columns of 1 for a positive, 0 for a negative and 3 for an unacceptable score."""
        scores = to_floats(self.stretch(start, stop))
        out = np.empty(scores.shape, np.uint8)
        _kernels.argmax.exceed(scores.reshape(-1), self.cuts(threshold), *self.limits, out.reshape(-1))
        return out

    def probabilities(self, start: int, stop: int, *, independent: bool) -> Array:
        """float64. Logits go through the sigmoid if the columns are `independent`, or else the softmax."""
        scores = to_floats(self.stretch(start, stop)).astype(np.float64, copy=False)
        if not self.is_logits:
            return scores
        with np.errstate(over="ignore", invalid="ignore"):
            if independent:
                return np.asarray(1 / (1 + np.exp(-scores)))
            top = scores.max(axis=1, keepdims=True)
            powers = np.exp(np.where(scores == top, 0, scores - top))  # infinite maxima share the mass
            return np.asarray(powers / powers.sum(axis=1, keepdims=True))

    @property
    def limits(self) -> tuple[float, float]:
        return (-math.inf, math.inf) if self.is_logits else (0.0, 1.0)

    def cuts(self, threshold: float | tuple[float, ...]) -> Array:
        """The thresholds on the scale of the scores."""
        cuts = np.atleast_1d(np.array(threshold, np.float64))
        if not self.is_logits:
            return cuts
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(cuts / (1 - cuts)))

    def error(self, row: int, column: int | None = None) -> InputError:
        """The message for an unacceptable score in a flat row."""
        scores = to_floats(self.stretch(row, row + 1))[0]
        if column is None:
            column = int(((scores >= self.limits[0]) & (scores <= self.limits[1])).argmin())
        index = list(map(int, np.unravel_index(row, self.row_shape)))
        if self.class_axis is not None:
            index.insert(self.class_axis, column)
        score = float(scores[column])
        reason = "outside 0 to 1. If these are logits, use update_logits"
        if math.isnan(score):
            reason = "which is no score. The model may have diverged; to drop such rows, pass mask="
        return InputError(f"{self.name}[{', '.join(map(str, index))}] is {score!r}, {reason}.")

    def _planes(self) -> Array | None:
        """The scores as image × class × position, if that is how they lie in memory."""
        if self.class_axis is None or self.array.flags.c_contiguous:
            return None
        original = np.moveaxis(self.array, -1, self.class_axis)
        positions = math.prod(original.shape[self.class_axis + 1 :])
        if not (original.flags.c_contiguous and original.flags.aligned) or positions < 256:
            return None
        return np.asarray(original.reshape(-1, self.width, positions))


def class_axis_of(axis: Any, shape: Shape, name: str) -> int:
    if not hasattr(axis, "__index__") or not -len(shape) <= axis < len(shape):
        raise InputError(f"axis is {axis!r}, but {name} has shape {shape}. Pass the axis of the classes.")
    return int(axis) % len(shape)


def find_class_axis(labels: Shape, scores: Shape, axis: Any, name: str) -> int | None:
    """The class axis of single-label scores, or None if there is one score a row."""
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
