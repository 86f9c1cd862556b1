"""Which of the values met in a batch are not acceptable labels, and where the first one stands."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from classtally._inputs.coded import Array
from classtally._labels import Invalid, Label, find_twin, quote
from classtally._state.axis import IntegerAxis, Keys, as_list
from classtally._state.settings import Settings


@dataclass(frozen=True)
class Vetting:
    settings: Settings
    score_columns: int | None = None  # undeclared labels must then be column numbers
    allow_mixed: bool = False  # in a log, each value is judged alone

    def first_fault(
        self, values: Keys, value_codes: Array, columns: Sequence[Array]
    ) -> tuple[int, int, Invalid] | None:
        """The column and row of the first unacceptable value, and what is wrong with it."""
        faults = self._faults(values) or self._mixed(values, value_codes, columns[0])
        if not faults:
            return None
        bad_codes = value_codes[list(faults)]
        hits = [np.isin(codes, bad_codes) for codes in columns]
        row, column = min((int(hit.argmax()), column) for column, hit in enumerate(hits) if hit.any())
        return column, row, faults[int(np.flatnonzero(value_codes == columns[column][row])[0])]

    def _faults(self, values: Keys) -> dict[int, Invalid]:
        faults = {}
        if not isinstance(values, np.ndarray) and Invalid in set(map(type, values)):
            faults = {place: value for place, value in enumerate(values) if isinstance(value, Invalid)}
        axis = self.settings.axis
        if axis is None and self.score_columns is not None:
            axis = IntegerAxis(range(self.score_columns))
        if axis is not None and len(unknown := np.flatnonzero(axis.locate(values) < 0)):
            listed = as_list(values)
            for place in unknown.tolist():
                faults.setdefault(place, Invalid(listed[place], self._why_unknown(listed[place])))
        return faults

    def _why_unknown(self, label: Label) -> str:
        settings = self.settings
        if settings.labels is None or settings.axis is None:
            reason = f"but the scores are for the labels 0 to {(self.score_columns or 0) - 1}"
            remedy = "To name their columns, declare labels=[...]"
        else:
            reason = f"which is not among the {len(settings.labels):,} declared labels"
            remedy = "Add it to labels, or pass labels=None to discover them"
            if not isinstance(label, Invalid) and (twin := find_twin(label, settings.axis)) is not None:
                remedy = f"{quote(twin)} is; convert the labels to one type"
        if label in (-100, -1, 255) and settings.ignore is None and not settings.multilabel:
            remedy = f"To drop padded rows, pass ignore={label}"
        return f"{reason}. {remedy}"

    def _mixed(self, values: Keys, value_codes: Array, true: Array) -> dict[int, Invalid]:
        if self.allow_mixed or self.settings.axis is not None or isinstance(values, np.ndarray):
            return {}
        classes = {place: value for place, value in enumerate(values) if value != self.settings.ignore}
        if len(set(map(type, classes.values()))) < 2:
            return {}
        first = values[int(np.flatnonzero(value_codes == true[0])[0])] if len(true) else values[0]
        reason = (
            f"but the same call has the {'string' if isinstance(first, str) else 'integer'} {quote(first)}, "
            "and an integer never equals a string. Convert the labels to one type"
        )
        return {place: Invalid(value, reason) for place, value in classes.items() if type(value) is not type(first)}
