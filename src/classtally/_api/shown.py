"""A result as text, as data and as a data frame."""

from typing import Any

from classtally._api.reporting import Reportable
from classtally._metrics.slicing import Slicing
from classtally._metrics.tables import ResultTables
from classtally._reports import summary
from classtally._reports.focus import Asked, Focus
from classtally._reports.outline import MAX_ROWS
from classtally._reports.scores import class_columns, class_rows
from classtally._reports.slices import slice_entries
from classtally._reports.text import render_text
from classtally._support.errors import InputError
from classtally._support.extras import require


class Shown(Reportable):
    __slots__ = ()
    _tables: ResultTables

    def to_dict(self, *, exclude: Any = None, intervals: bool = False) -> dict[str, Any]:
        """Everything in a report, as JSON values. The keys never depend on the data, and NaN is None."""
        return dict(summary.summarize(self._tables, exclude, 0.95 if intervals else None))

    def to_pandas(self, *, slices: bool = False) -> Any:
        """A DataFrame with a row for each class, indexed by label.

        With `slices`, it has a row for each slice and class seen in it, indexed by the group columns and the label.
        """
        pandas = require("pandas", "pandas")
        tables = self._tables
        columns = class_columns(tables)
        if not slices:
            return pandas.DataFrame(class_rows(tables), columns=columns).set_index("label")
        slicing = Slicing(tables)
        if not len(slicing):
            raise InputError("There are no slices. Pass groups= when updating, and ask the whole result.")
        groups, _ = slice_entries(slicing, Focus([tables], (), Asked()), None, None)
        keys = [(*group["key"].values(), row["label"]) for group in groups for row in group["classes"]]
        index = pandas.MultiIndex.from_tuples(keys, names=[*slicing.names, "label"])
        rows = [row for group in groups for row in group["classes"]]
        return pandas.DataFrame(rows, index, columns[1:])

    def __str__(self) -> str:
        return render_text(summary.summarize(self._tables, most=MAX_ROWS))
