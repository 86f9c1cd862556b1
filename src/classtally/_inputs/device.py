"""Tensors on an accelerator: reduced where they are, so that little has to cross to the host."""

import math
import sys
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from classtally._inputs.arrays import as_array, library_of
from classtally._inputs.coded import Array
from classtally._inputs.scores import Scores, read_scores

_HOST_DEVICES = (1, 3, 11)  # DLPack's codes for plain and pinned host memory
_MIN_ROWS = 4096  # fewer labels cross in less time than it takes to find out their range


def on_device(value: Any) -> bool:
    """Whether `value` is a tensor outside host memory."""
    if library_of(value) == "torch":
        return not value.is_cpu
    if hasattr(value, "devices"):  # JAX, whose sharded arrays have no single DLPack device
        return any(device.platform != "cpu" for device in value.devices())
    return (
        not library_of(value)
        and hasattr(value, "__dlpack_device__")
        and value.__dlpack_device__()[0] not in _HOST_DEVICES
    )


def to_host(tensor: Any) -> Array:
    """Every result that leaves the device passes through here."""
    return as_array(tensor, "tensor")


def classes_last(tensor: Any, axis: int | None) -> Any:
    """A view with the class axis last, for NumPy, torch, JAX and CuPy alike."""
    if axis is None:
        return tensor[..., None]
    for position in range(axis, tensor.ndim - 1):
        tensor = tensor.swapaxes(position, position + 1)
    return tensor if tensor.ndim > 1 else tensor[None]


@dataclass
class DeviceScores(Scores):
    """Argmax and thresholds work for any library with NumPy's methods; ranks need torch.

    Scores come to the host only if some are unacceptable, to find out which.
    """

    def stretch_rows(self, needs_probabilities: bool) -> int:
        return max(1, math.prod(self.row_shape))

    def stretch(self, start: int, stop: int) -> Array:
        return self._on_host.stretch(start, stop)

    def rows(self, start: int, stop: int) -> Any:
        return self.array.reshape(-1, self.width)[start:stop]

    @cached_property
    def is_torch(self) -> bool:
        return library_of(self.array) == "torch"

    @cached_property
    def acceptable(self) -> bool:
        low, high = self.limits
        return bool((self.array.min() >= low) & (self.array.max() <= high))  # both pass NaN on

    def argmax(self, start: int, stop: int) -> Array:
        if not self.acceptable:
            return self._on_host.argmax(start, stop)
        return to_host(self.array.argmax(-1).reshape(-1)[start:stop]).astype(np.int64)

    def ranks(self, start: int, stop: int, columns: Array) -> Array:
        if not self.is_torch:
            return self._on_host.ranks(start, stop, columns)
        torch, scores = sys.modules["torch"], self.rows(start, stop)
        own_column = torch.tensor(columns, device=scores.device).clamp(0, self.width - 1)[:, None]
        own, before = (scores.gather(1, own_column), torch.arange(self.width, device=scores.device) < own_column)
        return to_host(((scores > own) | ((scores == own) & before)).sum(1))

    def exceed(self, start: int, stop: int, threshold: float | tuple[float, ...]) -> Array:
        if not self.acceptable:
            return self._on_host.exceed(start, stop, threshold)
        return to_host(self.positives(threshold).reshape(-1, self.width)[start:stop]).astype(np.uint8)

    def positives(self, threshold: float | tuple[float, ...]) -> Any:
        """`array > threshold`, as exact as on the host, though a device may lack float64."""
        cuts = self.cuts(threshold)
        if "64" not in str(self.array.dtype):
            rounded = cuts.astype(np.float32)
            cuts = np.where(rounded > cuts, np.nextafter(rounded, np.float32(-np.inf)), rounded)
        if self.is_torch:
            return self.array > sys.modules["torch"].tensor(cuts, device=self.array.device)
        library = sys.modules["cupy"] if hasattr(self.array, "get") else self.array.__array_namespace__()
        return self.array > library.asarray(cuts)

    @cached_property
    def _on_host(self) -> Scores:
        return Scores(self.name, read_scores(self.array, self.name)[0], self.is_logits, self.class_axis)


def is_worth_reducing(labels: Any) -> bool:
    return library_of(labels) == "torch" and labels.numel() >= _MIN_ROWS


def reduce_labels(true: Any, pred: Any, extras: dict[str, Any]) -> tuple[Array, Array, dict[str, Any]] | None:
    """The same rows as distinct (truth, prediction, group) cells with counts, if those are fewer.

    Returns None for whatever is better sent as it is, which includes everything invalid.
    """
    given = {name: value for name, value in extras.items() if value is not None}
    tensors = [true, pred, *given.values()]
    if any(library_of(value) != "torch" or value.shape != true.shape for value in tensors):
        return None
    if not is_worth_reducing(true) or "counts" in given:
        return None
    torch = sys.modules["torch"]
    device = next((tensor.device for tensor in tensors if not tensor.is_cpu), true.device)
    flat = {name: value.detach().to(device).reshape(-1) for name, value in {"t": true, "p": pred, **given}.items()}
    keys = [flat[name] for name in ("t", "p", "groups") if name in flat]
    weights, mask = flat.get("sample_weight"), flat.get("mask")
    if any(key.is_floating_point() or key.dtype == torch.uint64 for key in keys):
        return None
    if mask is not None and mask.dtype != torch.bool and not bool(((mask == 0) | (mask == 1)).all()):
        return None
    if weights is not None:
        if device.type == "mps" or not bool(((weights >= 0) & (weights < math.inf)).all()):
            return None  # MPS has no float64 to sum them in
        mask = weights > 0 if mask is None else mask.bool() & (weights > 0)

    keys = [key.long() for key in keys]
    bounds = to_host(torch.stack([torch.stack(torch.aminmax(key)) for key in keys])).tolist()
    widths = [high - low + 1 for low, high in bounds]
    size = math.prod(widths)
    if size >= true.numel():
        return None
    cells = torch.zeros_like(keys[0])
    for key, (low, _), width in zip(keys, bounds, widths, strict=True):
        cells = cells * width + (key - low)
    if mask is not None:
        cells = torch.where(mask.bool(), cells, size)
    counts = to_host(torch.bincount(cells, minlength=size)[:size])
    occupied = np.flatnonzero(counts)
    t, p, *groups = (place + low for place, (low, _) in zip(np.unravel_index(occupied, widths), bounds, strict=True))
    reduced = {"counts": counts[occupied], "groups": next(iter(groups), None), "mask": None, "sample_weight": None}
    if weights is not None:
        sums = to_host(sum_by(cells, weights.double(), size + 1))
        reduced["sample_weight"] = sums[occupied] / counts[occupied]
    return t, p, reduced


def sum_by(cells: Any, amounts: Any, size: int) -> Any:
    """`bincount` with float64 weights, whose error doesn't grow with the number of rows in a cell."""
    torch = sys.modules["torch"]
    # Rounded to 2⁻²⁰ of the largest, the amounts add up exactly. What is left is too small for its error to show.
    step = 2.0 ** (math.frexp(float(amounts.max()))[1] - 20) or 1.0
    coarse = (amounts / step).floor() * step
    sums = torch.zeros(2, size, dtype=amounts.dtype, device=amounts.device)
    return sums.index_add_(1, cells, torch.stack([coarse, amounts - coarse])).sum(0)


def as_scores(value: Any, name: str, is_logits: bool) -> Scores:
    """Scores as given, with no class axis chosen yet."""
    if on_device(value) and "float" in str(value.dtype) and value.ndim:
        return DeviceScores(name, value.detach() if hasattr(value, "detach") else value, is_logits, None)
    array, hidden = read_scores(value, name)
    return Scores(name, array, is_logits, None, hidden)


def with_class_axis(scores: Scores, axis: int | None) -> Scores:
    hidden = None if scores.hidden is None else classes_last(scores.hidden, axis)
    return replace(scores, array=classes_last(scores.array, axis), class_axis=axis, hidden=hidden)
