"""What scores and indicators say, worked out where they lie."""

import math
import sys
from typing import Any

import numpy as np

from classtally._device.transfer import can_upload, chunks, is_torch, to_device
from classtally._inputs import arrays
from classtally._inputs.batch import Batch
from classtally._inputs.cell_batch import CellBatch
from classtally._inputs.scores import cuts_of, limits_of
from classtally._kernels.records import EPSILON, FN, FP, INVALID, LARGEST_GAP, TN, TP, UNSCORED, Decisions
from classtally._state.settings import Settings


def field_of(is_true: Any, is_predicted: Any) -> Any:
    """What a row is to one class, as bytes."""
    said = is_predicted.byte()
    return (FN + (TP - FN) % 256 * said).where(is_true, TN + (FP - TN) % 256 * said)


def has_numbered_columns(settings: Settings) -> bool:
    return settings.labels is None or isinstance(settings.labels, range)


def decide_labels(settings: Settings, batch: Batch) -> Decisions | None:
    """In narrow types; None if the host needs the scores themselves."""
    scores = batch.pred
    if not batch.width or settings.needs_every_score or not arrays.on_device(scores):
        return None
    if not is_torch(scores):  # JAX and CuPy have NumPy's methods; they fuse or stream these steps themselves
        if settings.needs_scores or not hasattr(scores, "argmax"):
            return None
        return Decisions(predict(settings, batch, scores if batch.class_axis is not None else scores[..., None]))
    if settings.needs_scores and not (has_numbered_columns(settings) and can_upload(batch.true)):
        return None
    torch = sys.modules["torch"]
    pred = scores.new_empty(batch.size, dtype=torch.int8 if batch.width < 128 else torch.int32)
    true: Any = to_device(batch.true, scores).reshape(batch.shape) if settings.needs_scores else None
    narrow = torch.int8 if len(settings.top_k) < 128 else torch.int32
    hits = scores.new_empty(batch.size, dtype=narrow) if settings.top_k else None
    losses = scores.new_empty((2, batch.size), dtype=_widest(scores)) if settings.needs_probabilities else None
    for rows, index in chunks(batch, bytes_a_row(settings, batch)):
        chunk = rows_at(batch, scores, index)
        pred[rows] = found = predict(settings, batch, chunk)
        if true is None:
            continue
        own = true[index].reshape(-1).long()
        if hits is not None:
            hits[rows] = first_hits(settings, chunk, own, found)
        if losses is not None:
            losses[:, rows] = torch.stack(losses_of(batch, chunk, probabilities(batch, chunk), own))
    return Decisions(pred, hits, None, None, losses)


def decide_cells(settings: Settings, batch: CellBatch) -> Decisions | None:
    """The field of every cell; None if the host needs the scores themselves."""
    if settings.needs_probabilities or not (is_torch(batch.pred) and can_upload(batch.true, batch.hidden)):
        return None
    fields = batch.pred.new_empty((batch.size, batch.width), dtype=sys.modules["torch"].uint8)
    true = to_device(batch.true, batch.pred)
    hidden = to_device(batch.hidden, batch.pred)
    for rows, index in chunks(batch, bytes_a_row(settings, batch)):
        fields[rows] = compare(settings, batch, true, hidden, index)
    return Decisions(fields.reshape(-1))


def _widest(tensor: Any) -> Any:
    return getattr(sys.modules["torch"], "float32" if tensor.device.type == "mps" else "float64")


def probabilities(batch: Batch, scores: Any) -> Any:
    """Of each class, for one true label a row."""
    chances = scores.to(_widest(scores))
    if batch.width == 1:
        chances = chances.sigmoid() if batch.is_logits else chances
        return sys.modules["torch"].hstack([1 - chances, chances])
    if batch.is_logits:
        top = chances.amax(1, keepdim=True)
        return (chances - top).masked_fill_(chances == top, 0).softmax(1)  # infinite maxima share the mass
    return chances


def surprise(likelihoods: Any) -> Any:
    return -likelihoods.clamp(EPSILON, 1 - EPSILON).log()


def loss_of_logits(gaps: Any, top_probabilities: Any) -> Any:
    """For true classes whose logits lie `gaps` below the highest. Only an infinite gap is clipped."""
    return (gaps + surprise(top_probabilities)).where(gaps.isfinite() & (gaps < LARGEST_GAP), -math.log(EPSILON))


def losses_of(batch: Batch, scores: Any, chances: Any, true: Any) -> tuple[Any, Any]:
    """Each row's log loss and squared error."""
    column = true.clamp(0, chances.shape[1] - 1)[:, None]
    own = chances.gather(1, column)
    squared = chances.scatter(1, column, own - 1).square_().sum(1)
    if not batch.is_logits:
        return surprise(own[:, 0]), squared
    if batch.width == 1:
        scores = sys.modules["torch"].hstack([scores.new_zeros(scores.shape), scores])
    top = scores.amax(1).to(chances.dtype)
    logit = scores.gather(1, column)[:, 0].to(chances.dtype)
    return loss_of_logits((top - logit).where(top != logit, 0.0), chances.amax(1)), squared


def cell_log_losses(batch: Batch, scores: Any, chances: Any, is_true: Any) -> Any:
    if not batch.is_logits:
        return surprise(chances.where(is_true, 1 - chances))
    return loss_of_logits((-scores).where(is_true, scores).clamp_(min=0), chances.maximum(1 - chances))


def bytes_a_row(settings: Settings, batch: Batch) -> int:
    """A bound on the temporaries."""
    if settings.needs_every_score:
        a_cell = 112
    elif settings.needs_probabilities or not settings.task.has_one_label:
        a_cell = 40
    else:
        a_cell = 24 if settings.needs_scores else 8
    return 160 + a_cell * max(2, batch.width)


def rows_at(batch: Batch, matrix: Any, index: tuple[Any, ...]) -> Any:
    return matrix.detach().reshape(*batch.shape, batch.width)[index].reshape(-1, batch.width)


def predict(settings: Settings, batch: Batch, scores: Any) -> Any:
    """Each row's predicted column, or -1 if it has a bad score."""
    low, high = limits_of(batch.is_logits)
    is_tensor = is_torch(scores)
    least = scores.amin(-1) if is_tensor else scores.min(-1)  # which passes NaN on
    most = scores.amax(-1) if is_tensor else scores.max(-1)
    if batch.width > 2 or (batch.width == 2 and settings.threshold == 0.5):
        found = scores.argmax(-1)
    elif batch.width == 2 and batch.is_logits:
        wide = scores.to(_widest(scores)) if is_tensor else scores.astype("float32")
        gaps = wide[..., 1:] - wide[..., :1]
        found = (_exceeds(settings, batch, gaps) | ((gaps != gaps) & (settings.threshold < 0.5)))[..., 0]  # type: ignore[operator]
    else:
        found = _exceeds(settings, batch, scores)[..., -1]
    return (found + 1) * ((least >= low) & (most <= high)) - 1


def first_hits(settings: Settings, scores: Any, true: Any, pred: Any) -> Any:
    """The place of the first of `top_k` that each row hits. Of tied columns the lowest comes first."""
    torch = sys.modules["torch"]
    width = scores.shape[1]
    ranks = (true != pred).int()
    if width > 2:
        column = true.clamp(0, width - 1)[:, None]
        own = scores.gather(1, column)
        before = torch.arange(width, device=scores.device) < column
        ranks = ((scores > own) | ((scores == own) & before)).sum(1, dtype=torch.int32)
    return torch.bucketize(ranks, to_device(settings.ks, scores), right=True)


def compare(settings: Settings, batch: Batch, true: Any, hidden: Any, index: tuple[Any, ...]) -> Any:
    """The fields of a chunk of multilabel cells."""
    true = rows_at(batch, true, index)
    pred = rows_at(batch, batch.pred, index)
    if batch.is_logits is None:
        said = pred == 1
        is_valid = (pred == 0) | (pred == 1)
    else:
        low, high = limits_of(batch.is_logits)
        said = _exceeds(settings, batch, pred)
        is_valid = (pred >= low) & (pred <= high)
    fields = field_of(true == 1, said).masked_fill_(~(is_valid & ((true == 0) | (true == 1))), INVALID)
    for label in settings.ignore:
        if isinstance(label, int):
            fields.masked_fill_(equals(true, label), UNSCORED)
    return fields if hidden is None else fields.masked_fill_(rows_at(batch, hidden, index), UNSCORED)


def equals(values: Any, label: int) -> Any:
    """Widened first, or torch would wrap or round `label` into a narrow type."""
    if not -(2**63) <= label < 2**63:
        return values.new_zeros(values.shape, dtype=sys.modules["torch"].bool)
    if not values.is_floating_point():
        return values.long() == label
    return (values.float() if values.element_size() < 8 else values) == label


def _exceeds(settings: Settings, batch: Batch, scores: Any) -> Any:
    """`scores > threshold`, as exact as on the host, though a device may lack float64."""
    cuts = cuts_of(settings.threshold, batch.is_logits)
    if "64" not in str(scores.dtype):
        rounded = cuts.astype(np.float32)
        cuts = np.where(rounded > cuts, np.nextafter(rounded, np.float32(-np.inf)), rounded)
    if is_torch(scores):
        return scores > to_device(cuts, scores)
    return scores > (sys.modules["cupy"] if hasattr(scores, "get") else scores.__array_namespace__()).asarray(cuts)
