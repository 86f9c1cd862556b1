"""Two models judged on the same rows."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

from classtally._counting.batch import Batch
from classtally._counting.labels import label_batch
from classtally._mergeable import Mergeable
from classtally._state.settings import DEFAULT_MAX_BYTES, make_settings
from classtally._streams.comparison_result import ComparisonResult, comparison_result_of
from classtally._updates import Counting


class Comparison(Counting, Mergeable):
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
        ignore: int | str | None = None,
        shard: str | int | None = None,
        max_bytes: int = DEFAULT_MAX_BYTES,
    ) -> None:
        self._start(make_settings(labels, ignore=ignore, paired=True, max_bytes=max_bytes), shard)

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
    ) -> Self:
        """Count a batch of labels, and return this object. See `Accumulator.update`."""
        named = {"y_true": y_true, "pred_a": pred_a, "pred_b": pred_b}
        self._add(
            label_batch(self._settings, named, sample_weight=sample_weight, counts=counts, mask=mask, groups=groups)
        )
        return self

    def result(self) -> ComparisonResult:
        """Both models' results and their differences. Later updates don't change it."""
        return comparison_result_of(self._state)

    def _add(self, batch: Batch) -> None:
        self._add_to(lambda: self._state, batch)
