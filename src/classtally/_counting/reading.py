"""Choosing the kind of batch for the arguments of an update."""

from typing import Any

from classtally._counting.batch import Batch
from classtally._counting.labels import label_batch
from classtally._counting.multilabel import multilabel_batch
from classtally._counting.scores import score_batch
from classtally._errors import InputError
from classtally._inputs import device
from classtally._inputs.coded import Array
from classtally._inputs.columns import as_column
from classtally._inputs.indicators import as_multilabel
from classtally._inputs.scores import class_axis_of, find_class_axis
from classtally._state.settings import Settings


def batch_of_labels(settings: Settings, y_true: Any, y_pred: Any, extras: dict[str, Any]) -> Batch:
    if settings.needs_scores:
        raise InputError(
            "top_k and bins need scores, and update() takes predicted labels. Use update_proba or update_logits."
        )
    if settings.multilabel:
        return multilabel_batch(settings, as_multilabel(y_true, "y_true"), as_multilabel(y_pred, "y_pred"), **extras)
    return label_batch(settings, {"y_true": y_true, "y_pred": y_pred}, **extras)


def batch_of_scores(
    settings: Settings, y_true: Any, values: Any, is_logits: bool, axis: Any, extras: dict[str, Any]
) -> Batch:
    scores = device.as_scores(values, "logits" if is_logits else "probabilities", is_logits)
    shape = tuple(scores.array.shape)
    if settings.multilabel:
        if len(shape) < 2 and 0 not in shape:
            raise InputError(
                f"{scores.name} has shape {shape}. With multilabel=True, pass a score for each row and label."
            )
        scores = device.with_class_axis(scores, class_axis_of(axis, shape, scores.name) if len(shape) > 1 else None)
        return multilabel_batch(settings, as_multilabel(y_true, "y_true", axis), scores, **extras)
    true = as_column(y_true, "y_true")
    if not true.size and 0 in shape:
        return label_batch(settings, {"y_true": true, "y_pred": true}, **extras)
    scores = device.with_class_axis(scores, find_class_axis(true.shape, shape, axis, scores.name))
    return score_batch(settings, true, scores, **extras)


def reduced_labels(settings: Settings, y_true: Any, y_pred: Any, extras: dict[str, Any]) -> Batch | None:
    """A batch of the distinct rows of labels on a device, if they are fewer than the rows."""
    if settings.multilabel or settings.needs_scores or not device.on_device(y_pred):
        return None
    reduced = device.reduce_labels(y_true, y_pred, extras)
    return None if reduced is None else batch_of_labels(settings, *reduced)


def reduced_scores(
    settings: Settings, y_true: Any, values: Any, is_logits: bool, axis: Any, extras: dict[str, Any]
) -> Batch | None:
    """`reduced_labels` for the predictions of scores on a device."""
    if settings.multilabel or settings.needs_scores or not device.on_device(values) or not hasattr(y_true, "shape"):
        return None
    scores = device.as_scores(values, "scores", is_logits)
    scores = device.with_class_axis(scores, find_class_axis(tuple(y_true.shape), tuple(values.shape), axis, "scores"))
    width = max(2, scores.width)
    if not isinstance(scores, device.DeviceScores) or not _are_column_numbers(settings, width):
        return None
    if not device.is_worth_reducing(y_true) or not scores.acceptable:
        return None
    pred = scores.array.argmax(-1) if scores.width > 1 else scores.positives(settings.threshold)[..., 0]
    reduced = device.reduce_labels(y_true, pred, extras)
    return None if reduced is None else predicted(settings, reduced[0], reduced[1], width, reduced[2])


def predicted(settings: Settings, y_true: Array, columns: Array, width: int, extras: dict[str, Any]) -> Batch | None:
    """A batch for an argmax that was taken already, if columns and labels are the same numbers."""
    outside = (y_true < 0) | (y_true >= width)
    if not _are_column_numbers(settings, width) or (y_true[outside] != settings.ignore).any():
        return None
    return batch_of_labels(settings, y_true, columns, extras)


def _are_column_numbers(settings: Settings, width: int) -> bool:
    return settings.labels is None or (isinstance(settings.labels, range) and len(settings.labels) == width)
