"""One truth, and two models' predictions."""

from typing import Any

import numpy as np

from classtally._inputs.batch import Batch
from classtally._inputs.label_batch import prepare_two_models
from classtally._inputs.row_options import RowArguments
from classtally._inputs.sentence_batch import prepare_tags
from classtally._state.settings import Settings
from classtally._state.tally import MODEL
from classtally._tasks.single_label import SingleLabel
from classtally._tasks.spans import Spans


class Paired(SingleLabel):
    name = "comparison"
    saved_as = ("paired",)


class PairedSpans(Spans):
    """Each model's entities are counted apart, under a first group column."""

    saved_as = ("spans", "paired")


def prepare_models(
    settings: Settings, y_true: Any, pred_a: Any, pred_b: Any, arguments: RowArguments | None
) -> list[Batch]:
    """The batches that count two models' predictions."""
    if not settings.task.has_sentences:
        return [prepare_two_models(y_true, pred_a, pred_b, arguments)]
    return [_of_model(0, y_true, pred_a, "pred_a", arguments), _of_model(1, y_true, pred_b, "pred_b", arguments)]


def _of_model(model: int, y_true: Any, y_pred: Any, name: str, arguments: RowArguments | None) -> Batch:
    batch = prepare_tags(y_true, y_pred, name, arguments)
    batch.pred_name = name
    batch.options = batch.options._replace(groups=[np.full(batch.shape, model), *batch.group_columns])
    batch.group_names = (MODEL, *batch.group_names)
    batch.is_plain = False
    return batch
