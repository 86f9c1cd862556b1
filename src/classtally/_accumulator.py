"""The accumulator: prepare a batch, count it, commit it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Literal, Self

from numpy import ndarray

from classtally._counting.batch import Batch
from classtally._counting.confusion import read_confusion
from classtally._counting.lane import INT64
from classtally._counting.reading import predicted, reduced_labels, reduced_scores
from classtally._counting.small import small_argmax, small_integers, small_weights
from classtally._errors import InputError
from classtally._lock import LOCK
from classtally._mergeable import Mergeable
from classtally._metrics.result import Result, result_of
from classtally._state.settings import DEFAULT_MAX_BYTES, make_settings
from classtally._state.state import State
from classtally._updates import Updates


class Accumulator(Updates, Mergeable):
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
            labels,
            multilabel=multilabel,
            ignore=ignore,
            confusion=confusion,
            threshold=threshold,
            top_k=top_k,
            bins=bins,
            max_bytes=max_bytes,
        )
        self._start(settings, shard)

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
        settings, tally = read_confusion(matrix, labels, rows)
        state = State(settings)
        state.add(tally)
        return cls._holding(state)

    def result(self) -> Result:
        """The metrics of the rows so far. Later updates don't change it."""
        return result_of(self._state)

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
        # A training step's batch takes under a microsecond, so even a helper's call would show here.
        if sample_weight is None and counts is None and mask is None and groups is None:
            if (
                type(y_true) is ndarray is type(y_pred)
                and y_true.dtype is INT64 is y_pred.dtype
                and y_true.strides == y_pred.strides == (8,)
            ):
                with LOCK:
                    lane = self._state.lane
                    if lane is not None and lane.add(y_true, y_pred):
                        return self
            if self._add_small(small_integers(y_true), small_integers(y_pred)):
                return self
        elif counts is None and mask is None and self._add_small_with(y_true, y_pred, groups, sample_weight):
            return self
        extras = {"sample_weight": sample_weight, "counts": counts, "mask": mask, "groups": groups}
        if self._add_reduced(partial(reduced_labels, self._settings, y_true, y_pred, extras)):
            return self
        return self._update_labels(y_true, y_pred, extras)

    update.__doc__ = Updates.update.__doc__

    def _add_plain_scores(self, y_true: Any, scores: Any, is_logits: bool, axis: int) -> bool:
        settings = self._settings
        if (axis != -1 and axis != 1) or settings.needs_scores or settings.multilabel:
            return False
        true = small_integers(y_true)
        if true is None or true.ndim != 1 or (found := small_argmax(scores, is_logits)) is None:
            return False
        pred, width = found
        with LOCK:
            lane = self._state.lane or self._lane(self._state)
            if lane.takes_columns(width) and lane.add(true, pred):
                return True
        extras = dict.fromkeys(("sample_weight", "counts", "mask", "groups"))
        return self._add_reduced(partial(predicted, settings, true, pred, width, extras))

    def _update_scores(self, y_true: Any, scores: Any, is_logits: bool, axis: int, extras: dict[str, Any]) -> Self:
        if self._add_reduced(partial(reduced_scores, self._settings, y_true, scores, is_logits, axis, extras)):
            return self
        return super()._update_scores(y_true, scores, is_logits, axis, extras)

    def _add_small(self, true: Any, pred: Any) -> bool:
        if true is None or pred is None or true.shape != pred.shape:
            return False
        if true.ndim != 1:
            true, pred = true.reshape(-1), pred.reshape(-1)
        with LOCK:
            return (self._state.lane or self._lane(self._state)).add(true, pred)

    def _add_small_with(self, y_true: Any, y_pred: Any, groups: Any, sample_weight: Any) -> bool:
        true, pred = small_integers(y_true), small_integers(y_pred)
        if true is None or pred is None or true.ndim != 1 or true.shape != pred.shape:
            return False
        keys = weights = None
        if groups is not None and ((keys := small_integers(groups)) is None or keys.shape != true.shape):
            return False
        if sample_weight is not None and (
            (weights := small_weights(sample_weight)) is None or weights.shape != true.shape
        ):
            return False
        with LOCK:
            lane = self._state.lane or self._lane(self._state)
            return bool(lane.add_with(true, pred, keys, weights))

    def _add_reduced(self, reduce: Callable[[], Batch | None]) -> bool:
        # An error would name the reduced rows and not the user's, so the general route is left to raise it.
        with suppress(InputError):
            if (batch := reduce()) is not None:
                self._add(batch)
                return True
        return False

    def _add(self, batch: Batch) -> None:
        self._add_to(lambda: self._state, batch)
