"""One true label a row, and two models' predictions."""

from typing import Any

import numpy as np

from classtally._inputs.arrays import Array, plain, require_shape
from classtally._inputs.batch import Batch
from classtally._inputs.columns import as_column
from classtally._inputs.row_options import Given, add_options
from classtally._state.settings import Settings
from classtally._state.tally import MODEL
from classtally._state.task import TableSpec
from classtally._tasks.single_label import SingleLabel, label_batch
from classtally._tasks.spans import Spans


class Paired(SingleLabel):
    name = "comparison"
    saved_as = ("paired",)

    def tables(self, settings: Settings) -> dict[str, TableSpec]:
        return {"joint": TableSpec(3, sparse=True)}  # truth × model A × model B

    def count_on_device(self, settings: Settings, batch: Batch, is_deferred: bool) -> None:
        return None


class PairedSpans(Spans):
    """Each model's entities are counted apart, under a first group column."""

    saved_as = ("spans", "paired")


def prepare_models(settings: Settings, y_true: Any, pred_a: Any, pred_b: Any, given: Given | None) -> list[Batch]:
    """The batches that count two models' predictions."""
    if not isinstance(settings.task, PairedSpans):
        return [_prepare_pair(y_true, pred_a, pred_b, given)]
    batches = [settings.task.prepare_tags(y_true, *side, given) for side in ((pred_a, "pred_a"), (pred_b, "pred_b"))]
    for model, batch in enumerate(batches):
        batch.pred_name = ("pred_a", "pred_b")[model]
        groups = batch.options.groups
        others = [] if groups is None else groups if type(groups) is list else [groups]
        batch.options = batch.options._replace(groups=[np.full(batch.shape, model), *others])
        batch.group_names, batch.is_plain = (MODEL, *batch.group_names), False
    return batches


def _prepare_pair(y_true: Any, pred_a: Any, pred_b: Any, given: Given | None) -> Batch:
    hidden: list[Array] = []
    batch = label_batch(y_true, pred_a, "pred_a", hidden)
    if (other := plain(pred_b)) is None:
        other, batch.is_plain = as_column(pred_b, "pred_b", hidden), False
    require_shape("pred_b", other.shape, batch.shape)
    batch.other = other
    return add_options(batch, hidden, given or (None,) * 5)
