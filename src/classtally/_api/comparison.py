"""Two models scored on the same rows."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, Self

from classtally._api.comparison_result import ComparisonResult, comparison_result_of
from classtally._api.one_state import OneState
from classtally._inputs.row_options import row_arguments
from classtally._state.settings import DEFAULT_MAX_BYTES, make_settings
from classtally._state.state import State
from classtally._support.public import public
from classtally._support.tracing import untraced
from classtally._tasks import task_for
from classtally._tasks.paired import prepare_models
from classtally._update.routes import add


@public
class Comparison(OneState):
    """Joint counts of the truth and two models' predictions, for telling a real difference from noise.

    It merges, saves and loads like an `Accumulator`, and its arguments mean the same.

    Examples
    --------
    >>> import classtally as ct
    >>> comparison = ct.Comparison().update([0, 1, 1], [0, 1, 0], [0, 1, 1], counts=[100, 70, 30])
    >>> change = comparison.result().difference("accuracy")
    >>> round(change.estimate, 2), change.p_value < 0.001
    (0.15, True)
    """

    _KIND = "comparison"

    def __init__(
        self,
        labels: int | Iterable[Any] | Mapping[Any, str] | None = None,
        *,
        spans: bool | Literal["iob2", "iobes", "bilou"] = False,
        ignore: int | str | Iterable[int | str] | None = None,
        shard: str | int | None = None,
        max_bytes: int = DEFAULT_MAX_BYTES,
    ) -> None:
        task = task_for(spans=spans, paired=True)
        self._begin(make_settings(task, labels, ignore=ignore, spans=spans, max_bytes=max_bytes), shard)

    @untraced
    def update(
        self,
        y_true: Any,
        pred_a: Any,
        pred_b: Any,
        *,
        sample_weight: Any = None,
        counts: Any = None,
        mask: Any = None,
        groups: Any = None,
        clusters: Any = None,
    ) -> Self:
        """Count a batch of labels, and return this object. See `Accumulator.update`."""
        arguments = row_arguments(sample_weight, counts, mask, groups, clusters)
        batches = prepare_models(self._settings, y_true, pred_a, pred_b, arguments)
        state = self._state  # read once, so that a reset in another thread takes all of these rows or none
        staged = state if len(batches) == 1 else State(self._settings)  # both models' entities, or neither's
        for batch in batches:
            add(staged, batch, 0, batch.size, self._warner)
        if staged is not state:
            state.add(staged.view())
        return self

    def result(self) -> ComparisonResult:
        """Both models' results and their differences. Later updates don't change it."""
        return comparison_result_of(self._state)
