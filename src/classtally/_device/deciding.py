"""What scores say, worked out where they lie."""

import math
import sys
from typing import Any

import numpy as np

from classtally._device.transfer import Chunk, can_upload, chunks, constant, is_apple, is_torch, to_device
from classtally._inputs import arrays
from classtally._inputs.batch import Batch
from classtally._inputs.scores import cuts_of, limits_of
from classtally._kernels.records import EPSILON, LARGEST_GAP, Decisions
from classtally._state.settings import Settings

_PLAIN_SOFTPLUS = 50  # above it, log(1 + exp(x)) is x to the last digit


def decide_labels(settings: Settings, batch: Batch) -> Decisions | None:
    """In narrow types; None if the host needs the scores themselves."""
    scores = batch.pred
    if not batch.width or settings.needs_every_score or not arrays.on_device(scores):
        return None
    if not is_torch(scores):
        if settings.needs_scores or not hasattr(scores, "argmax"):
            return None
        return Decisions(_predict_elsewhere(settings, batch, scores[..., None] if batch.class_axis is None else scores))
    has_numbered_columns = settings.labels is None or isinstance(settings.labels, range)
    if settings.needs_scores and not (has_numbered_columns and can_upload(batch.true)):
        return None
    return _decide_tensors(settings, batch)


def _decide_tensors(settings: Settings, batch: Batch) -> Decisions:
    torch = sys.modules["torch"]
    like = batch.pred
    pred = like.new_empty(batch.size, dtype=torch.int8 if batch.width < 128 else torch.int32)
    all_true: Any = to_device(batch.true, like).reshape(batch.shape) if settings.needs_scores else None
    narrow = torch.int8 if len(settings.top_k) < 128 else torch.int32
    hits = like.new_empty(batch.size, dtype=narrow) if settings.top_k else None
    losses = like.new_empty((2, batch.size), dtype=_widest(like)) if settings.needs_probabilities else None
    for chunk in chunks(batch, bytes_a_row(settings, batch)):
        scores = scores_at(batch, chunk)
        pred[chunk.rows] = found = predict(settings, batch, scores, if_bad=-1)
        if all_true is None:
            continue
        true = all_true[chunk.place].reshape(-1).long().clamp(0, max(2, batch.width) - 1)
        if hits is not None:
            ks = constant(settings, "top_k", like, lambda: settings.ks.astype(np.int64))
            hits[chunk.rows] = torch.bucketize(ranks_of(scores, true, found), ks, right=True)
        if losses is not None:
            chances, log_losses = probabilities(batch, scores, true)
            losses[:, chunk.rows] = torch.stack([log_losses, squared_errors(chances, true)])
            del chances  # before the next chunk's are made
    return Decisions(pred, hits, None, None, losses)


def bytes_a_row(settings: Settings, batch: Batch) -> int:
    """About the most that a row's temporaries take at once."""
    is_weighted = batch.options.weights is not None
    a_row = 56 if batch.width == 2 else 34
    a_cell = 0 if settings.task.has_one_label else 26
    if is_weighted:
        a_row += 40
    if settings.top_k:
        a_cell += 10
    if settings.needs_probabilities:
        a_row += 72
        a_cell += 8 if settings.task.has_one_label else 32
    if settings.needs_every_score:
        a_cell += 64 if is_weighted else 48
    return a_row + a_cell * max(2, batch.width)


def scores_at(batch: Batch, chunk: Chunk) -> Any:
    """A view with the classes last. Flattening its rows would copy the scores of images."""
    return batch.pred.detach().reshape(*batch.shape, batch.width)[chunk.place]


def is_no_score(batch: Batch, scores: Any) -> Any:
    return scores != (scores if batch.is_logits else scores.clamp(0, 1))


def predict(settings: Settings, batch: Batch, scores: Any, *, if_bad: int) -> Any:
    """Each row's predicted column."""
    if batch.width == 1:
        is_bad = is_no_score(batch, scores)
        return exceeds(settings, batch, scores).long().masked_fill_(is_bad, if_bad).reshape(-1)
    highest, found = scores.max(-1)  # it passes NaN on, and takes the first of tied columns
    if not batch.is_logits:
        highest.masked_fill_(scores.amin(-1) < 0, math.nan)
    if batch.width == 2 and settings.threshold != 0.5:
        found = _second_wins(settings, batch, scores.to(_widest(scores))).long()
    return found.masked_fill_(is_no_score(batch, highest), if_bad).reshape(-1)


def _predict_elsewhere(settings: Settings, batch: Batch, scores: Any) -> Any:
    """`predict` for JAX and CuPy, which have NumPy's methods, and fuse or stream these steps themselves."""
    low, high = limits_of(batch.is_logits)
    if batch.width > 2 or (batch.width == 2 and settings.threshold == 0.5):
        found = scores.argmax(-1)
    elif batch.width == 2:
        found = _second_wins(settings, batch, scores if scores.dtype.itemsize > 2 else scores.astype("float32"))
    else:
        found = exceeds(settings, batch, scores)[..., 0]
    return (found + 1) * ((scores.min(-1) >= low) & (scores.max(-1) <= high)) - 1


def _second_wins(settings: Settings, batch: Batch, scores: Any) -> Any:
    """Of two columns, under a threshold."""
    if not batch.is_logits:
        return exceeds(settings, batch, scores[..., 1:])[..., 0]
    gaps = scores[..., 1:] - scores[..., :1]
    wins = exceeds(settings, batch, gaps)
    if settings.threshold < 0.5:  # type: ignore[operator]
        wins = wins | (gaps != gaps)  # two equal infinities are a tie
    return wins[..., 0]


def exceeds(settings: Settings, batch: Batch, scores: Any) -> Any:
    """`scores > threshold`, as exact as on the host, though a device may lack float64."""
    cuts = cuts_of(settings.threshold, batch.is_logits)
    if "64" not in str(scores.dtype):
        rounded = cuts.astype(np.float32)
        cuts = np.where(rounded > cuts, np.nextafter(rounded, np.float32(-np.inf)), rounded)
    if is_torch(scores):
        return scores > constant(settings, ("cuts", batch.is_logits, cuts.dtype), scores, lambda: cuts)
    return scores > (sys.modules["cupy"] if hasattr(scores, "get") else scores.__array_namespace__()).asarray(cuts)


def ranks_of(scores: Any, true: Any, pred: Any) -> Any:
    """How many columns come before each row's true one. Of tied columns the lowest comes first."""
    torch = sys.modules["torch"]
    width = scores.shape[-1]
    if width <= 2:
        return (true != pred).long()
    column = true.reshape(*scores.shape[:-1], 1)
    own = scores.gather(-1, column)
    is_ahead = torch.where(torch.arange(width, device=scores.device) < column, scores >= own, scores > own)
    return is_ahead.sum(-1).reshape(-1)


def _widest(tensor: Any) -> Any:
    torch = sys.modules["torch"]
    return torch.float32 if is_apple(tensor) else torch.float64


def widened_rows(scores: Any) -> Any:
    """A copy, as rows × columns."""
    torch = sys.modules["torch"]
    return scores.to(_widest(scores), copy=True, memory_format=torch.contiguous_format).reshape(-1, scores.shape[-1])


def probabilities(batch: Batch, scores: Any, true: Any) -> tuple[Any, Any]:
    """Rows × classes of probabilities, and each row's log loss."""
    scores = widened_rows(scores)
    column = true[:, None]
    if batch.width > 1 and batch.is_logits:
        return _softmax(scores, column)
    chances = scores.sigmoid() if batch.is_logits else scores
    if batch.width == 1:
        chances = sys.modules["torch"].hstack([1 - chances, chances])
    log_losses = sigmoid_losses(scores, column == 1) if batch.is_logits else surprise(chances.gather(1, column))
    return chances, log_losses[:, 0]


def _softmax(logits: Any, column: Any) -> tuple[Any, Any]:
    """In place, so that a language model's logits are copied once."""
    logits -= logits.amax(1, keepdim=True)
    logits.nan_to_num_(0, neginf=-math.inf)  # infinite maxima share the mass
    gaps = logits.gather(1, column)
    totals = logits.exp_().sum(1, keepdim=True)
    return logits.div_(totals), _clipped(totals.log().sub_(gaps))[:, 0]


def sigmoid_losses(logits: Any, is_true: Any) -> Any:
    """From the logits, since 1 - sigmoid has lost its digits where the loss is large."""
    softplus = sys.modules["torch"].nn.functional.softplus
    return _clipped(softplus((-logits).where(is_true, logits), threshold=_PLAIN_SOFTPLUS))


def _clipped(losses: Any) -> Any:
    """The loss of logits is cut only where it is infinite, or next to nothing."""
    return losses.clamp_(min=EPSILON).masked_fill_(losses >= LARGEST_GAP, -math.log(EPSILON))


def surprise(likelihoods: Any) -> Any:
    return likelihoods.clamp(EPSILON, 1 - EPSILON).log_().neg_()


def squared_errors(chances: Any, true: Any) -> Any:
    """Of each row. It overwrites `chances`."""
    return chances.scatter_add_(1, true[:, None], chances.new_full((1, 1), -1).expand(len(true), 1)).square_().sum(1)
