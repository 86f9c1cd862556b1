"""The batches that count several models' predictions for the same rows.

Two models' labels make one batch. Otherwise each model has a batch of its own, under a first group column. Where a row
has one label, that batch holds the first model's predictions too, so that every model is paired with the first.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from classtally._inputs.batch import Batch, scores_name
from classtally._inputs.coded import CheckedLabels, Coded
from classtally._inputs.label_batch import LabelBatch, prepare_two_models
from classtally._inputs.row_options import ROW_ARGUMENTS, RowArguments
from classtally._inputs.sentence_batch import prepare_tags
from classtally._state.axis import as_list
from classtally._state.settings import Settings
from classtally._state.tally import MODEL
from classtally._support.errors import InputError
from classtally._tasks import scores, settings_of_one
from classtally._update.routes import on_host
from classtally._update.scratch import count_on_threads


def prepare_models(
    settings: Settings,
    y_true: Any,
    predictions: Sequence[Any],
    arguments: RowArguments | None,
    *,
    is_logits: bool | None = None,
    axis: int = -1,
) -> list[Batch]:
    """`predictions` holds each model's labels, or with `is_logits` its scores."""
    names = _argument_names(settings, len(predictions), is_logits)
    if settings.counts_models_apart or is_logits is not None:  # each model reads these anew
        y_true, *predictions = map(_reusable, [y_true, *predictions])
        arguments = arguments and RowArguments(*(_reusable(getattr(arguments, name)) for name in ROW_ARGUMENTS))
    if is_logits is None and settings.task.has_one_label and not settings.needs_scores and axis == -1:
        return _of_labels(settings, y_true, predictions, names, arguments)
    batches = [
        _of_one(settings, y_true, own, name, arguments, is_logits, axis)
        for own, name in zip(predictions, names, strict=True)
    ]
    _require_alike(batches, names)
    if not settings.task.has_one_label:
        return _apart(batches)
    batches = [on_host(settings, batch) for batch in batches]
    if not settings.counts_models_apart:
        return [_beside(batches[0], _predicted_labels(settings, batches[1]))]
    first = _predicted_labels(settings, batches[0])
    return _apart([_beside(batch, first) for batch in batches])


def _reusable(argument: Any) -> Any:
    return list(argument) if isinstance(argument, Iterator) else argument


def _argument_names(settings: Settings, count: int, is_logits: bool | None) -> list[str]:
    if count != settings.models:
        raise InputError(
            f"There are predictions of {count} models, and the comparison is of {settings.models}. "
            f"Pass as many, or make it with models={count}."
        )
    stem = "pred" if is_logits is None else scores_name(is_logits)
    return [f"{stem}_a", f"{stem}_b", *(f"more[{place}]" for place in range(count - 2))]


def _of_labels(
    settings: Settings, y_true: Any, predictions: Sequence[Any], names: list[str], arguments: RowArguments | None
) -> list[Batch]:
    if not settings.counts_models_apart:
        return [prepare_two_models(y_true, predictions[0], predictions[1], (names[0], names[1]), arguments)]
    batches: list[Batch] = []
    for own, name in zip(predictions, names, strict=True):
        _refuse_masked(own, name)
        batches.append(prepare_two_models(y_true, own, predictions[0], (name, names[0]), arguments))
    return _apart(batches)


def _of_one(
    settings: Settings, y_true: Any, own: Any, name: str, arguments: RowArguments | None, is_logits: Any, axis: int
) -> Batch:
    task = settings.task
    arguments = arguments and replace(arguments)  # preparing may change them
    batch: Batch
    if is_logits is None and task.has_sentences and axis == -1:
        batch = prepare_tags(y_true, own, name, arguments)
    elif is_logits is None:
        _refuse_masked(own, name)
        batch = task.prepare_labels(settings, y_true, own, axis, arguments)
    else:
        _refuse_masked(own, name)
        batch = task.prepare_scores(settings, y_true, own, is_logits, axis, arguments)
    batch.pred_name = name
    return batch


def _refuse_masked(predictions: Any, name: str) -> None:
    if isinstance(predictions, np.ma.MaskedArray) and np.ma.is_masked(predictions):
        raise InputError(f"{name} has masked entries, which would leave one model only. Drop those rows with mask=.")


def _require_alike(batches: Sequence[Batch], names: Sequence[str]) -> None:
    first = batches[0]
    for batch, name in zip(batches, names, strict=True):
        if batch.is_logits is not None and max(2, batch.width) != max(2, first.width):
            raise InputError(
                f"{name} has {max(2, batch.width):,} classes, but {names[0]} has {max(2, first.width):,}. "
                "Give every model the same columns."
            )
        if batch.frame != first.frame:
            raise InputError(f"{name} and {names[0]} name their columns differently. Declare them: labels=[...].")


def _predicted_labels(settings: Settings, batch: Batch) -> Any:
    """A column of the labels that a batch's scores choose."""
    if not batch.size:
        return batch.true
    of_labels = replace(settings_of_one(settings), bins=None, loss=False)
    columns = scores.decide(of_labels, batch, 0, batch.size).pred.reshape(-1)
    if (columns < 0).any():
        count_on_threads(settings_of_one(settings), batch, 0, batch.size)  # refuses a bad score in a row that counts
        columns = np.maximum(columns, 0)
    labels = range(max(2, batch.width)) if settings.labels is None else settings.labels
    return replace(Coded(columns, CheckedLabels(as_list(labels))).as_column(), shape=batch.shape)


def _beside(batch: Batch, other: Any) -> Batch:
    assert isinstance(batch, LabelBatch)
    return replace(batch, other=other, is_plain=False)


def _apart(batches: list[Batch]) -> list[Batch]:
    for model, batch in enumerate(batches):
        batch.options = batch.options._replace(groups=[np.full(batch.shape, model), *batch.group_columns])
        batch.group_names = (MODEL, *batch.group_names)
        batch.is_plain = False
    return batches
