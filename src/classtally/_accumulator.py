"""The way in. Every update prepares a batch, and `counting.add` decides, counts and commits it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, Self

from classtally._inputs.batch import Batch
from classtally._inputs.confusion import read_confusion
from classtally._inputs.row_options import given
from classtally._persistence import Persistent, plus, plus_zero
from classtally._result import Result, result_of
from classtally._state.merge import check_shard, merge_states
from classtally._state.regrouping import key_tests, regrouped
from classtally._state.settings import DEFAULT_MAX_BYTES, Settings, check_flag, make_settings
from classtally._state.state import State
from classtally._support.errors import InputError
from classtally._support.tracing import untraced
from classtally._tasks import task_for
from classtally._tasks.counting import Warner, add
from classtally._tasks.deferring import Deferred

_ROW_OPTIONS = ("axis", "sample_weight", "counts", "mask", "groups", "clusters")


class Accumulator(Persistent):
    """Per-class counts of a stream of predictions. It may be updated from many threads.

    Parameters
    ----------
    labels
        None discovers the labels. `10` declares 0 to 9, a sequence declares those in that order, and a
        mapping declares its keys and gives them display names. An undeclared label is then an error.
    multilabel
        Whether a row has any number of labels.
    spans
        Score the entities in sentences of tags, and not the tokens: True, or to drop ill-formed spans,
        "iob2", "iobes" or "bilou". `labels` then lists the tags, or is a model's `id2label`.
    ignore
        A label or several. Rows with this true label are dropped, and predicting it elsewhere is a miss.
        With `multilabel`, a true cell with this value is dropped alone.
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
    loss
        Keep the sums for log loss, perplexity and the Brier score, which take no memory. `bins` keeps them too.
    defer
        Never wait for a GPU in an update. Its counts stay there until the next read, which also brings the
        error of any bad batch. It needs declared labels.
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
    _defers = False

    def __init__(
        self,
        labels: int | Iterable[Any] | Mapping[Any, str] | None = None,
        *,
        multilabel: bool = False,
        spans: bool | Literal["iob2", "iobes", "bilou"] = False,
        ignore: int | str | Iterable[int | str] | None = None,
        confusion: bool = False,
        threshold: float | Sequence[float] | Mapping[Any, float] = 0.5,
        top_k: int | Sequence[int] = (),
        bins: bool | int | Sequence[float] | None = None,
        loss: bool = False,
        defer: bool = False,
        shard: str | int | None = None,
        max_bytes: int = DEFAULT_MAX_BYTES,
    ) -> None:
        settings = make_settings(
            task_for(*["multilabel"] * check_flag(multilabel, "multilabel"), *["spans"] * bool(spans)),
            labels,
            ignore=ignore,
            confusion=confusion,
            threshold=threshold,
            top_k=top_k,
            bins=bins,
            loss=loss,
            spans=spans,
            max_bytes=max_bytes,
        )
        if check_flag(defer, "defer") and labels is None:
            raise InputError("defer=True needs declared labels, since finding them means waiting. Pass their number.")
        self._shard, self._defers = check_shard(shard), defer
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

    @untraced
    def update(
        self,
        y_true: Any,
        y_pred: Any,
        *,
        axis: int = -1,
        sample_weight: Any = None,
        counts: Any = None,
        mask: Any = None,
        groups: Any = None,
        clusters: Any = None,
    ) -> Self:
        """Count a batch of true and predicted labels, and return this object.

        A refused batch changes nothing.

        Parameters
        ----------
        y_true, y_pred
            Integers, booleans or strings of one shape: lists, or NumPy, pandas, Polars, Arrow, torch or JAX
            arrays. With `multilabel=True`: rows × labels indicator matrices, or a set of labels a row.
            With `spans`: a list of tags for each sentence, or padded integers.
        axis
            The axis of the labels in multilabel masks: 1 for (B, C, H, W).
        sample_weight
            A finite weight a row, 0 or more. A row of weight 0 is absent.
        counts
            How many identical rows each row stands for, as after a `GROUP BY`.
        mask
            True keeps the row. With `multilabel=True` it may also have an entry for each cell.
        groups
            A key a row, or a mapping from names to such columns. See `Result.groups`.
        clusters
            A key for rows that belong together, such as a user or a document, for intervals that allow for it.

        Each of these options may also have a value for each image or sentence, in the shape (B,).

        Examples
        --------
        >>> import classtally as ct
        >>> ct.Accumulator().update(["cat", "dog"], ["cat", "cat"], counts=[3, 1]).result().accuracy()
        0.75
        """
        batch = self._task.prepare_labels(
            self._settings, y_true, y_pred, axis, given(sample_weight, counts, mask, groups, clusters)
        )
        return self._add(batch)

    @untraced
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
        clusters: Any = None,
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
            self._settings, y_true, logits, True, axis, given(sample_weight, counts, mask, groups, clusters)
        )
        return self._add(batch)

    @untraced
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
        clusters: Any = None,
    ) -> Self:
        """As `update_logits`, for probabilities. A value outside 0 to 1 is an error.

        Examples
        --------
        >>> import classtally as ct
        >>> ct.Accumulator(threshold=0.3).update_proba([1, 0], [0.4, 0.1]).result().f1("binary")
        1.0
        """
        batch = self._task.prepare_scores(
            self._settings, y_true, probabilities, False, axis, given(sample_weight, counts, mask, groups, clusters)
        )
        return self._add(batch)

    @untraced
    def result(self) -> Result:
        """The metrics of the rows so far. Later updates don't change it."""
        return result_of(self._settled())

    def regroup(self, by: str | Sequence[str] = (), *, where: Mapping[str, Any] | None = None) -> Self:
        """A new accumulator with coarser slices, or with only some of them.

        Parameters
        ----------
        by
            The group columns to keep. The others are summed over.
        where
            For some group columns, the key or keys to keep.

        Examples
        --------
        >>> import classtally as ct
        >>> acc = ct.Accumulator().update([0, 1], [0, 0], groups={"model": ["v1", "v2"], "region": ["eu", "eu"]})
        >>> acc.regroup("region", where={"model": ["v2"]}).result().groups["eu"].accuracy()
        0.0
        """
        state = self._settled()
        made = self._holding(regrouped(state, [by] if isinstance(by, str) else list(by), key_tests(state, where)))
        made._defers = self._defers
        return made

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
        merge_states(self._settled(), [other._settled() for other in others], duplicates)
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
        made = self._holding(State(self._settings), check_shard(shard))
        made._defers = self._defers
        return made

    def __repr__(self) -> str:
        with self._lock:
            return f"<{type(self).__name__}: {self._state.rows:,} rows, {len(self._state.labels):,} labels>"

    def _parts(self) -> tuple[dict[str, Any], Sequence[State]]:
        return {}, [self._settled()]

    def _unsaved(self) -> dict[str, Any]:
        return super()._unsaved() | ({"_defers": True} if self._defers else {})

    def _add(self, batch: Batch) -> Self:
        if not (self._defers and self._deferred.take(self._state, batch, self._warner)):
            add(self._state, batch, 0, batch.size, self._warner)
        return self

    def _settled(self) -> State:
        if self._defers:
            self._deferred.settle(self._state, self._warner)
        return self._state

    def _restore(self, settings: Settings, values: Mapping[str, Any], states: Sequence[State]) -> None:
        self._task: Any = settings.task
        self._settings, self._warner, (self._state,) = settings, Warner(), states
        self._lock, self._deferred = self._state.lock, Deferred()


def score(y_true: Any, y_pred: Any, **options: Any) -> Result:
    """The result for one set of predicted labels. The keywords are those of `Accumulator` and of its `update`.

    Examples
    --------
    >>> import classtally as ct
    >>> ct.score([["B-PER", "I-PER", "O", "B-LOC"]], [["B-PER", "O", "O", "B-LOC"]], spans=True).f1("micro")
    0.5
    """
    of_rows = {name: options.pop(name) for name in _ROW_OPTIONS if name in options}
    return Accumulator(**options).update(y_true, y_pred, **of_rows).result()
