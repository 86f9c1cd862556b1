"""`Accumulator`, and `score`, its shortcut for one batch."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, Self

from classtally._api.one_state import OneState
from classtally._api.result import Result, result_of
from classtally._api.updates import Updatable
from classtally._inputs.batch import Batch
from classtally._inputs.confusion import read_confusion
from classtally._inputs.row_options import ROW_ARGUMENTS
from classtally._state.settings import DEFAULT_MAX_BYTES, Settings, check_flag, make_settings
from classtally._state.state import State
from classtally._support.errors import InputError
from classtally._support.public import public
from classtally._support.tracing import untraced
from classtally._tasks import task_for
from classtally._update.deferring import Deferred
from classtally._update.routes import add


@public
class Accumulator(Updatable, OneState):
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
        With `spans`, count the kinds of entity error.
    threshold
        A binary or multilabel score is positive if its probability is above this. With `multilabel`,
        there may be one for each label.
    top_k
        The values of k for which to keep top-k accuracy.
    bins
        Keep score histograms, for curves and calibration: True for edges that also resolve scores near
        0 and 1, a number of equal bins, or the edges. "exact" keeps a count for each distinct score.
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
    _defers = False  # pickles hold this name
    _deferred: Deferred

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
        bins: bool | int | Sequence[float] | Literal["exact"] | None = None,
        loss: bool = False,
        defer: bool = False,
        shard: str | int | None = None,
        max_bytes: int = DEFAULT_MAX_BYTES,
    ) -> None:
        settings = make_settings(
            task_for(multilabel=check_flag(multilabel, "multilabel"), spans=spans),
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
        self._defers = defer
        self._begin(settings, shard)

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
    def result(self) -> Result:
        """The metrics of the rows so far. Later updates don't change it."""
        return result_of(self._flushed())

    def _add(self, batch: Batch) -> None:
        if self._defers:
            self._deferred.add(self._state, batch, self._warner)
        else:
            add(self._state, batch, 0, batch.size, self._warner)

    def _flushed(self) -> State:
        if self._defers:
            self._deferred.flush(self._state, self._warner)
        return self._state

    def _restore(self, settings: Settings, values: Mapping[str, Any], states: Sequence[State]) -> None:
        super()._restore(settings, values, states)
        vars(self).setdefault("_deferred", Deferred()).clear()  # its tables stay, for a CUDA graph that adds to them

    def _unsaved(self) -> dict[str, Any]:
        return super()._unsaved() | ({"_defers": True} if self._defers else {})


def is_deferring(accumulator: Accumulator) -> bool:
    return accumulator._defers


def template_state(like: object) -> State:
    """For a stream: an empty state with the settings and shard id of an empty accumulator."""
    if not isinstance(like, Accumulator):
        raise InputError(
            f"The first argument is of type {type(like).__name__}. Pass an accumulator, as in acc.empty()."
        )
    if like._defers:
        raise InputError("A stream reads each batch to know where it falls, so it can't defer. Leave out defer=True.")
    template = like._state.copy()
    if template.rows_met:
        raise InputError("The accumulator holds rows, whose age is unknown. Pass acc.empty() instead.")
    return template


@public
def score(y_true: Any, y_pred: Any, **options: Any) -> Result:
    """The result for one set of predicted labels. The keywords are those of `Accumulator` and of its `update`.

    Examples
    --------
    >>> import classtally as ct
    >>> ct.score([["B-PER", "I-PER", "O", "B-LOC"]], [["B-PER", "O", "O", "B-LOC"]], spans=True).f1("micro")
    0.5
    """
    of_rows = {name: options.pop(name) for name in ("axis", *ROW_ARGUMENTS) if name in options}
    return Accumulator(**options).update(y_true, y_pred, **of_rows).result()
