"""A result's plots."""

from typing import Any, Literal

from classtally._metrics.tables import ResultTables
from classtally._support.errors import InputError, quote


class Plottable:
    __slots__ = ()
    _tables: ResultTables

    def plot(
        self,
        kind: Literal["confusion", "classes", "slices", "time", "roc", "pr", "reliability"],
        *,
        ax: Any = None,
        labels: Any = None,
        metric: str | None = None,
        normalize: Literal["true", "predicted", "all"] | None = None,
        name: str | None = None,
    ) -> Any:
        """Draw on the matplotlib axes `ax`, or in a new figure, and return the axes.

        Parameters
        ----------
        kind
            "confusion" needs `confusion=True`, "slices" needs `groups`, and "time" a group column of ISO 8601
            strings. "roc", "pr" and "reliability" need `bins`. "classes" is precision, recall and F1.
        labels
            The classes to draw; by default all, or the worst of many. For "slices" and "time", the classes
            that the metric covers.
        metric
            For "slices" and "time": a name that `metric` takes, by default "macro_f1".
        normalize
            For "confusion": show shares of each "true" class, each "predicted" class, or "all" rows.
        name
            The model's name in the legend. Plots of one kind on the same `ax` share their axes and their legend.
            A confusion matrix can't share them, and takes the name as its title.

        Examples
        --------
        >>> import classtally as ct
        >>> r = ct.Accumulator.from_confusion([[8, 2], [1, 9]], ["ham", "spam"]).result()
        >>> r.plot("confusion", normalize="true").get_ylabel()
        'True label'
        """
        from classtally._reports.figures import plot_data
        from classtally._reports.plots import draw

        if name is not None and not (isinstance(name, str) and name):
            raise InputError(f"name is {quote(name)}. Pass the model's name as a string, or leave it out.")
        return draw(kind, plot_data(self._tables, kind, labels, metric, normalize) | {"name": name}, ax)
