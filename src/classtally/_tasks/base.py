"""What a task must do for an update."""

from typing import Any

from classtally._inputs.arrays import Array
from classtally._inputs.batch import Batch
from classtally._inputs.row_options import Given
from classtally._kernels.records import Decisions
from classtally._state.settings import Settings
from classtally._state.state import State
from classtally._state.tally import Tally
from classtally._state.task import TableSpec, Task
from classtally._support.errors import InputError


class CountingTask(Task):
    """`counting` calls these in order. Rows are counted a chunk at a time, and a chunk ends at `stop`."""

    decides_cells = False  # so that a chunk's temporaries grow with its classes

    def prepare_labels(self, settings: Settings, y_true: Any, y_pred: Any, axis: Any, given: Given | None) -> Batch:
        raise NotImplementedError

    def prepare_scores(
        self, settings: Settings, y_true: Any, scores: Any, is_logits: bool, axis: Any, given: Given | None
    ) -> Batch:
        raise NotImplementedError

    def read(self, settings: Settings, batch: Batch, start: int, stop: int) -> Batch:
        """The rest of preparing, for a batch that isn't plain: a chunk that kernels can read."""
        raise NotImplementedError

    def decide(self, settings: Settings, chunk: Batch, start: int, stop: int) -> Decisions:
        """What a chunk's scores or indicators say."""
        raise NotImplementedError

    def count(self, state: State, chunk: Batch, decided: Any, first: int, stop: int, is_atomic: bool) -> int:
        """Add rows to the state's tables, and return the row at which the kernel stopped."""
        raise NotImplementedError

    def validate(self, settings: Settings, chunk: Batch, decided: Any, first: int, last: int, stop: int) -> Tally:
        """Refuse the first bad value in rows `first:last`, or return the labels and groups that they need."""
        raise NotImplementedError

    def ignored_rows(self, settings: Settings, batch: Batch, start: int, stop: int) -> Array | None:
        """Which rows the `ignore` setting drops."""
        raise NotImplementedError

    def count_on_device(self, settings: Settings, batch: Batch, is_deferred: bool) -> Any:
        """A batch of tensors, counted where it lies; or None, if its rows are less to fetch than the counts."""
        return None

    def fetch(self, settings: Settings, batch: Batch, move: Any) -> Batch:
        """A batch of tensors, decided where it was if that leaves less to fetch, and then given to `move`."""
        raise NotImplementedError


def score_tables(settings: Settings) -> dict[str, TableSpec]:
    tables, bins = {}, len(settings.edges)
    if bins:
        tables["bins"] = TableSpec(1, (bins, 2))  # negative, positive
        tables["bin_sums"] = TableSpec(1, (bins,), "sums")  # the probabilities in each bin
    return tables | ({"losses": TableSpec(0, (2,), "sums")} if settings.needs_probabilities else {})


def require_last_axis(axis: Any) -> None:
    if axis != -1:
        raise InputError("axis is for the labels of multilabel masks. For scores, use update_logits or update_proba.")


def needs_scores_error() -> InputError:
    return InputError(
        "top_k, bins and loss need scores, and update() takes predicted labels. Use update_proba or update_logits."
    )


def require_width(settings: Settings, name: str, width: int) -> None:
    if settings.labels is not None and len(settings.labels) != width:
        raise InputError(
            f"{name} has {width:,} classes, but {len(settings.labels):,} labels are declared. "
            "Declare one label for each, in order, or check axis=."
        )
