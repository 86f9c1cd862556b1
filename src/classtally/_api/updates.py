"""The three ways in. Each prepares a batch, which `_update.routes.add` then decides, counts and commits."""

from abc import abstractmethod
from typing import Any, Self

from classtally._api.base import Stateful
from classtally._inputs.batch import Batch
from classtally._inputs.row_options import row_arguments
from classtally._support.tracing import untraced


class Updatable(Stateful):
    @abstractmethod
    def _add(self, batch: Batch) -> None: ...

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
        settings = self._settings
        arguments = row_arguments(sample_weight, counts, mask, groups, clusters)
        self._add(settings.task.prepare_labels(settings, y_true, y_pred, axis, arguments))
        return self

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
        settings = self._settings
        arguments = row_arguments(sample_weight, counts, mask, groups, clusters)
        self._add(settings.task.prepare_scores(settings, y_true, logits, True, axis, arguments))
        return self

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
        settings = self._settings
        arguments = row_arguments(sample_weight, counts, mask, groups, clusters)
        self._add(settings.task.prepare_scores(settings, y_true, probabilities, False, axis, arguments))
        return self
