"""Models scored on the same rows."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, Self

from classtally._api.comparison_result import ComparisonResult, comparison_result_of
from classtally._api.one_state import OneState
from classtally._inputs.row_options import RowArguments, row_arguments
from classtally._state.settings import DEFAULT_MAX_BYTES, check_flag, make_settings
from classtally._state.state import State
from classtally._support.public import public
from classtally._support.tracing import untraced
from classtally._tasks import task_for
from classtally._update.models import prepare_models
from classtally._update.routes import add


@public
class Comparison(OneState):
    """Joint counts of the truth and two models' predictions, for telling a real difference from noise.

    It merges, saves and loads like an `Accumulator`, and its arguments mean the same. With `models` above 2, each
    update takes that many predictions, and each model is tested against the first.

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
        multilabel: bool = False,
        spans: bool | Literal["iob2", "iobes", "bilou"] = False,
        ignore: int | str | Iterable[int | str] | None = None,
        threshold: float | Sequence[float] | Mapping[Any, float] = 0.5,
        bins: bool | int | Sequence[float] | Literal["exact"] | None = None,
        loss: bool = False,
        models: int = 2,
        shard: str | int | None = None,
        max_bytes: int = DEFAULT_MAX_BYTES,
    ) -> None:
        settings = make_settings(
            task_for(multilabel=check_flag(multilabel, "multilabel"), spans=spans, paired=True),
            labels,
            ignore=ignore,
            threshold=threshold,
            bins=bins,
            loss=loss,
            spans=spans,
            models=models,
            max_bytes=max_bytes,
        )
        self._begin(settings, shard)

    @untraced
    def update(
        self,
        y_true: Any,
        pred_a: Any,
        pred_b: Any,
        *more: Any,
        axis: int = -1,
        sample_weight: Any = None,
        counts: Any = None,
        mask: Any = None,
        groups: Any = None,
        clusters: Any = None,
    ) -> Self:
        """Count a batch of labels, and return this object. See `Accumulator.update`."""
        arguments = row_arguments(sample_weight, counts, mask, groups, clusters)
        return self._add(y_true, [pred_a, pred_b, *more], None, axis, arguments)

    @untraced
    def update_logits(
        self,
        y_true: Any,
        logits_a: Any,
        logits_b: Any,
        *more: Any,
        axis: int = -1,
        sample_weight: Any = None,
        counts: Any = None,
        mask: Any = None,
        groups: Any = None,
        clusters: Any = None,
    ) -> Self:
        """Count a batch of logits. See `Accumulator.update_logits`."""
        arguments = row_arguments(sample_weight, counts, mask, groups, clusters)
        return self._add(y_true, [logits_a, logits_b, *more], True, axis, arguments)

    @untraced
    def update_proba(
        self,
        y_true: Any,
        probabilities_a: Any,
        probabilities_b: Any,
        *more: Any,
        axis: int = -1,
        sample_weight: Any = None,
        counts: Any = None,
        mask: Any = None,
        groups: Any = None,
        clusters: Any = None,
    ) -> Self:
        """Count a batch of probabilities. See `Accumulator.update_proba`.

        Examples
        --------
        >>> import classtally as ct
        >>> both = ct.Comparison(bins=True).update_proba([0, 0, 1], [0.1, 0.6, 0.4], [0.1, 0.3, 0.4]).result()
        >>> both.a.roc_auc("binary"), both.b.roc_auc("binary")
        (0.5, 1.0)
        """
        arguments = row_arguments(sample_weight, counts, mask, groups, clusters)
        return self._add(y_true, [probabilities_a, probabilities_b, *more], False, axis, arguments)

    def _add(
        self, y_true: Any, predictions: list[Any], is_logits: bool | None, axis: int, arguments: RowArguments | None
    ) -> Self:
        batches = prepare_models(self._settings, y_true, predictions, arguments, is_logits=is_logits, axis=axis)
        state = self._state  # read once, so that a reset in another thread takes all of these rows or none
        staged = state if len(batches) == 1 else State(self._settings)  # every model's rows, or none's
        for batch in batches:
            add(staged, batch, 0, batch.size, self._warner)
        if staged is not state:
            state.add(staged.view())
        return self

    def result(self) -> ComparisonResult:
        """Both models' results and their differences. Later updates don't change it."""
        return comparison_result_of(self._state)
