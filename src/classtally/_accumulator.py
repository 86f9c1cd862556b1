"""The way in. Every update prepares a batch, and `counting.add` decides, counts and commits it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, Self

from classtally._inputs.confusion import read_confusion
from classtally._persistence import Persistent, plus, plus_zero
from classtally._result import Result, result_of
from classtally._state.merge import check_shard, merge_states
from classtally._state.settings import DEFAULT_MAX_BYTES, Settings, check_flag, make_settings
from classtally._state.state import State
from classtally._tasks import task_for
from classtally._tasks.counting import Warner, add


class Accumulator(Persistent):
    """Per-class counts of a stream of predictions. It may be updated from many threads.

    Parameters
    ----------
    labels
        None discovers the labels. `10` declares 0 to 9, a sequence declares those in that order, and a
        mapping declares its keys and gives them display names. An undeclared label is then an error.
    multilabel
        Whether a row has any number of labels.
    ignore
        Rows with this true label are dropped, and predicting it elsewhere is a miss. With `multilabel`,
        a true cell with this value is dropped alone.
    confusion
        Also count each pair of true and predicted label, for the confusion matrix and for intervals.
    threshold
        A binary or multilabel score is positive if its probability is above this. With `multilabel`,
        there may be one for each label.
    top_k
        The values of k for which to keep top-k accuracy.
    bins
        Keep score histograms, for curves and calibration: True for edges that also resolve scores near
        0 and 1, a number of equal bins, or the edges.
    shard
        An id for this accumulator's rows. A merge refuses to count an id twice.
    max_bytes
        The most memory that the state may take.

    Examples
    --------
    >>> import classtally as ct
    >>> acc = ct.Accumulator()
    >>> for y_true, y_pred in [([0, 1, 2], [0, 1, 1]), ([2], [2])]:
    ...     _ = acc.update(y_true, y_pred)
    >>> round(acc.result().f1("macro"), 3)
    0.778
    """

    _KIND = "accumulator"

    def __init__(
        self,
        labels: int | Iterable[Any] | Mapping[Any, str] | None = None,
        *,
        multilabel: bool = False,
        ignore: int | str | None = None,
        confusion: bool = False,
        threshold: float | Sequence[float] = 0.5,
        top_k: int | Sequence[int] = (),
        bins: bool | int | Sequence[float] | None = None,
        shard: str | int | None = None,
        max_bytes: int = DEFAULT_MAX_BYTES,
    ) -> None:
        settings = make_settings(
            task_for("multilabel") if check_flag(multilabel, "multilabel") else task_for(),
            labels,
            ignore=ignore,
            confusion=confusion,
            threshold=threshold,
            top_k=top_k,
            bins=bins,
            max_bytes=max_bytes,
        )
        self._shard = check_shard(shard)
        self._restore(settings, {}, [State(settings, self._shard)])

    @classmethod
    def from_confusion(cls, matrix: Any, labels: Any = None, *, rows: Literal["true", "predicted"] = "true") -> Self:
        """An accumulator with `confusion=True` that holds a square table of counts.

        `rows` says what the table's rows stand for. A pandas crosstab brings its own labels.

        Examples
        --------
        >>> import classtally as ct
        >>> ct.Accumulator.from_confusion([[8, 2], [0, 10]], ["ham", "spam"]).result().recall(None).tolist()
        [0.8, 1.0]
        """
        labels, (true, pred), counts = read_confusion(matrix, labels, rows)
        return cls(labels, confusion=True).update(true, pred, counts=counts)

    def update(
        self,
        y_true: Any,
        y_pred: Any,
        *,
        sample_weight: Any = None,
        counts: Any = None,
        mask: Any = None,
        groups: Any = None,
    ) -> Self:
        """Count a batch of true and predicted labels, and return this object.

        A refused batch changes nothing.

        Parameters
        ----------
        y_true, y_pred
            Integers, booleans or strings of one shape: lists, or NumPy, pandas, Polars, Arrow, torch or JAX
            arrays. With `multilabel=True`: rows × labels indicator matrices, or a set of labels a row.
        sample_weight
            A finite weight a row, 0 or more. A row of weight 0 is absent.
        counts
            How many identical rows each row stands for, as after a `GROUP BY`.
        mask
            True keeps the row. With `multilabel=True` it may also have an entry for each cell.
        groups
            A key a row, or a mapping from names to such columns. See `Result.groups`.

        Examples
        --------
        >>> import classtally as ct
        >>> ct.Accumulator().update(["cat", "dog"], ["cat", "cat"], counts=[3, 1]).result().accuracy()
        0.75
        """
        batch = self._task.prepare_labels(self._settings, y_true, y_pred, sample_weight, counts, mask, groups)
        add(self._state, batch, 0, batch.size, self._warner)
        return self

    def update_logits(
        self,
        y_true: Any,
        logits: Any,
        *,
        axis: int = -1,
        sample_weight: Any = None,
        counts: Any = None,
        mask: Any = None,
        groups: Any = None,
    ) -> Self:
        """Count a batch of true labels and logits. The other keywords are those of `update`.

        Parameters
        ----------
        logits
            With a class axis, the highest one is the prediction and ties go to the lowest index. Column `j`
            is the `j`-th declared label, or else the label `j`. In the shape of `y_true`, a logit is
            positive if its sigmoid is above the threshold.
        axis
            The class axis: -1 for (B, T, C) tokens, 1 for (B, C, H, W) images.

        Examples
        --------
        >>> import classtally as ct
        >>> ct.Accumulator().update_logits([2, 0], [[0.1, -1.0, 3.0], [0.0, 2.0, 0.5]]).result().accuracy()
        0.5
        """
        batch = self._task.prepare_scores(
            self._settings, y_true, logits, True, axis, sample_weight, counts, mask, groups
        )
        add(self._state, batch, 0, batch.size, self._warner)
        return self

    def update_proba(
        self,
        y_true: Any,
        probabilities: Any,
        *,
        axis: int = -1,
        sample_weight: Any = None,
        counts: Any = None,
        mask: Any = None,
        groups: Any = None,
    ) -> Self:
        """As `update_logits`, for probabilities. A value outside 0 to 1 is an error.

        Examples
        --------
        >>> import classtally as ct
        >>> ct.Accumulator(threshold=0.3).update_proba([1, 0], [0.4, 0.1]).result().f1("binary")
        1.0
        """
        batch = self._task.prepare_scores(
            self._settings, y_true, probabilities, False, axis, sample_weight, counts, mask, groups
        )
        add(self._state, batch, 0, batch.size, self._warner)
        return self

    def result(self) -> Result:
        """The metrics of the rows so far. Later updates don't change it."""
        return result_of(self._state)

    def merge(self, *others: Self, duplicates: Literal["error", "skip"] = "error") -> Self:
        """Add the others' counts in place, aligned by label, and return this object.

        Parameters
        ----------
        others
            States with the same settings. They are left as they are.
        duplicates
            What to do on meeting a shard id twice. "skip" leaves out a state that is wholly in already,
            and still refuses a partial overlap.

        Examples
        --------
        >>> import classtally as ct
        >>> first = ct.Accumulator(shard="monday").update(["a"], ["a"])
        >>> second = ct.Accumulator(shard="tuesday").update(["b"], ["a"])
        >>> first.merge(second, second, duplicates="skip").result().n
        2
        """
        self._require_kind(others)
        merge_states(self._state, [other._state for other in others], duplicates)
        return self

    __add__, __radd__ = plus, plus_zero

    @property
    def shards(self) -> frozenset[str]:
        """The ids of the shards whose rows are in this state."""
        with self._lock:
            return frozenset(self._state.shards)

    def reset(self) -> Self:
        """Forget every row and merged shard. The id given as `shard` stays."""
        self._restore(self._settings, {}, [State(self._settings, self._shard)])
        return self

    def empty(self, *, shard: str | int | None = None) -> Self:
        """A new accumulator with the same settings and no rows, and no shard id unless one is given."""
        return self._holding(State(self._settings), check_shard(shard))

    def __repr__(self) -> str:
        with self._lock:
            return f"<{type(self).__name__}: {self._state.rows:,} rows, {len(self._state.labels):,} labels>"

    def _parts(self) -> tuple[dict[str, Any], Sequence[State]]:
        return {}, [self._state]

    def _restore(self, settings: Settings, values: Mapping[str, Any], states: Sequence[State]) -> None:
        self._task: Any = settings.task
        self._settings, self._warner, (self._state,) = settings, Warner(), states
        self._lock = self._state.lock
