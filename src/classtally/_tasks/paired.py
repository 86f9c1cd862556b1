"""One true label a row, and two models' predictions."""

from typing import Any

from classtally._inputs.arrays import Array, plain, require_shape
from classtally._inputs.batch import Batch, add_options
from classtally._inputs.columns import as_column
from classtally._state.settings import Settings
from classtally._state.task import TableSpec
from classtally._tasks.single_label import SingleLabel, label_batch


class Paired(SingleLabel):
    name = "comparison"
    saved_as = ("paired",)

    def tables(self, settings: Settings) -> dict[str, TableSpec]:
        return {"joint": TableSpec(3, sparse=True)}  # truth × model A × model B

    def count_on_device(self, settings: Settings, batch: Batch) -> None:
        return None


def prepare_pair(
    y_true: Any, pred_a: Any, pred_b: Any, sample_weight: Any, counts: Any, mask: Any, groups: Any
) -> Batch:
    hidden: list[Array] = []
    batch = label_batch(y_true, pred_a, "pred_a", hidden)
    if (other := plain(pred_b)) is None:
        other, batch.is_plain = as_column(pred_b, "pred_b", hidden), False
    require_shape("pred_b", other.shape, batch.shape)
    batch.other = other
    return add_options(batch, hidden, sample_weight, counts, mask, groups)
