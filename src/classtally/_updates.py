"""The three update methods, shared by accumulators, windows and decayed accumulators."""

import sys
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np

from classtally._counting.batch import Batch
from classtally._counting.lane import Lane
from classtally._counting.reading import batch_of_labels, batch_of_scores
from classtally._errors import InputError, TwinError
from classtally._lock import LOCK
from classtally._state.axis import as_list
from classtally._state.layout import FN, TP
from classtally._state.settings import Settings
from classtally._state.sparse import as_sparse
from classtally._state.state import State
from classtally._state.tally import Tally

PADDING = -100


class Counting:
    """Counts batches, and warns once of a true label that looks like padding."""

    _settings: Settings
    _has_warned = False

    def _counted(self, batch: Batch) -> Tally:
        tally = batch.count()
        if not self._has_warned and has_padding(self._settings, tally):
            warn_of_padding()  # before anything is added, in case warnings are errors
            self._has_warned = True
        return tally

    def _add_to(self, current: Callable[[], State], batch: Batch) -> None:
        """Count outside the lock, and only then ask for the state, which a reset may have replaced."""
        with locating_twins(batch):
            tally = self._counted(batch)
            with LOCK:
                current().add(tally)

    def _lane(self, state: State) -> Lane:
        """The state's lane; a closed one while it would take a true -100 without the warning."""
        if state.lane is None:
            settings = self._settings
            is_silent = self._has_warned or settings.labels is not None or settings.ignore == PADDING
            state.lane = Lane(state, is_open=is_silent or PADDING not in state.labels)
        return state.lane


class Updates(Counting, ABC):
    """Turns arguments into a batch, and hands it to `_add`."""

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
        extras = {"sample_weight": sample_weight, "counts": counts, "mask": mask, "groups": groups}
        return self._update_labels(y_true, y_pred, extras)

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
        if sample_weight is counts is mask is groups is None and self._add_plain_scores(y_true, logits, True, axis):
            return self
        extras = {"sample_weight": sample_weight, "counts": counts, "mask": mask, "groups": groups}
        return self._update_scores(y_true, logits, True, axis, extras)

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
        if sample_weight is counts is mask is groups is None and self._add_plain_scores(
            y_true, probabilities, False, axis
        ):
            return self
        extras = {"sample_weight": sample_weight, "counts": counts, "mask": mask, "groups": groups}
        return self._update_scores(y_true, probabilities, False, axis, extras)

    def _add_plain_scores(self, y_true: Any, scores: Any, is_logits: bool, axis: int) -> bool:
        """A shortcut for scores without keywords. It may decline, having changed nothing."""
        return False

    def _update_labels(self, y_true: Any, y_pred: Any, extras: dict[str, Any]) -> Self:
        self._add(batch_of_labels(self._settings, y_true, y_pred, extras))
        return self

    def _update_scores(self, y_true: Any, scores: Any, is_logits: bool, axis: int, extras: dict[str, Any]) -> Self:
        self._add(batch_of_scores(self._settings, y_true, scores, is_logits, axis, extras))
        return self

    @abstractmethod
    def _add(self, batch: Batch) -> None:
        """Add all of the batch, or none."""


@contextmanager
def locating_twins(batch: Batch) -> Iterator[None]:
    """Add a position to the error for `1` meeting `"1"`, which the state raises and can't place."""
    try:
        yield
    except TwinError as error:
        if (where := batch.find(error.label)) is None:
            raise
        raise InputError(f"{where}: {error}") from None


def has_padding(settings: Settings, tally: Tally) -> bool:
    """Whether -100 was discovered as a true label."""
    if settings.labels is not None or settings.multilabel or isinstance(tally.labels, range):
        return False
    labels = tally.labels
    if not ((labels == PADDING).any() if isinstance(labels, np.ndarray) else PADDING in labels):
        return False
    coords, _ = as_sparse(tally.tables["joint" if settings.paired else "classes"]).cells()
    is_true = settings.paired or np.isin(coords[2], (TP, FN))
    return bool(((coords[1] == as_list(labels).index(PADDING)) & is_true).any())


def warn_of_padding() -> None:
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals["__name__"].startswith("classtally."):
        level, frame = level + 1, frame.f_back
    warnings.warn(
        "y_true holds -100, which is being counted as a class. If it marks padding, pass ignore=-100.", stacklevel=level
    )
