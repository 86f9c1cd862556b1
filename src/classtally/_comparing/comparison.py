"""Two models judged on the same rows."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, Self

from classtally._comparing.result import ComparisonResult, comparison_result_of
from classtally._inputs.row_options import given
from classtally._persistence import Persistent, plus, plus_zero
from classtally._state.merge import check_shard, merge_states
from classtally._state.regrouping import key_tests, regrouped
from classtally._state.settings import DEFAULT_MAX_BYTES, Settings, make_settings
from classtally._state.state import State
from classtally._support.tracing import untraced
from classtally._tasks import task_for
from classtally._tasks.counting import Warner, add
from classtally._tasks.paired import prepare_models


class Comparison(Persistent):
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
        task, self._shard = task_for(*["spans"] * bool(spans), "paired"), check_shard(shard)
        settings = make_settings(task, labels, ignore=ignore, spans=spans, max_bytes=max_bytes)
        self._restore(settings, {}, [State(settings, self._shard)])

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
        options = given(sample_weight, counts, mask, groups, clusters)
        batches = prepare_models(self._settings, y_true, pred_a, pred_b, options)
        state = self._state if len(batches) == 1 else State(self._settings)  # both models' entities, or neither's
        for batch in batches:
            add(state, batch, 0, batch.size, self._warner)
        if state is not self._state:
            self._state.add(state.view())
        return self

    def result(self) -> ComparisonResult:
        """Both models' results and their differences. Later updates don't change it."""
        return comparison_result_of(self._state)

    def regroup(self, by: str | Sequence[str] = (), *, where: Mapping[str, Any] | None = None) -> Self:
        """See `Accumulator.regroup`."""
        state = self._state
        return self._holding(regrouped(state, [by] if isinstance(by, str) else list(by), key_tests(state, where)))

    def merge(self, *others: Self, duplicates: Literal["error", "skip"] = "error") -> Self:
        """See `Accumulator.merge`."""
        self._require_kind(others)
        merge_states(self._state, [other._state for other in others], duplicates)
        return self

    __add__, __radd__ = plus, plus_zero

    @property
    def shards(self) -> frozenset[str]:
        with self._lock:
            return frozenset(self._state.shards)

    def reset(self) -> Self:
        self._restore(self._settings, {}, [State(self._settings, self._shard)])
        return self

    def empty(self, *, shard: str | int | None = None) -> Self:
        return self._holding(State(self._settings), check_shard(shard))

    def __repr__(self) -> str:
        with self._lock:
            return f"<Comparison: {self._state.rows:,} rows, {len(self._state.labels):,} labels>"

    def _parts(self) -> tuple[dict[str, Any], Sequence[State]]:
        return {}, [self._state]

    def _restore(self, settings: Settings, values: Mapping[str, Any], states: Sequence[State]) -> None:
        self._settings, self._warner, (self._state,) = settings, Warner(), states
        self._lock = self._state.lock
