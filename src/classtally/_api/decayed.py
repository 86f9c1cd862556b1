"""An accumulator in which a row's weight halves every so many rows."""

import math
import numbers
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from classtally._api.accumulator import Accumulator, template_state
from classtally._api.result import Result, result_of
from classtally._api.updates import Updatable
from classtally._inputs.arrays import Array, widened
from classtally._inputs.batch import Batch
from classtally._state.pruning import group_weights, occupied_part
from classtally._state.settings import Settings
from classtally._state.sparse import Listing, Table
from classtally._state.state import State
from classtally._state.tables import TOKENS
from classtally._state.tally import CLUSTER, Tally
from classtally._support.errors import InputError, quote
from classtally._support.locks import new_lock
from classtally._support.public import public
from classtally._support.tracing import untraced
from classtally._update.routes import add, on_host
from classtally._update.rows import row_counts
from classtally._update.warnings import Warner

# A class is left out of results once it weighs less than a row of this many half-lives' age.
_FORGOTTEN = 20
# It leaves memory at this age, when what remains of it is too small to show in any later result.
_ERASED = 80
# Tables are rescaled, at a cost that grows with the classes, only once in this many half-lives.
_RESCALE = 32


@public
class Decayed(Updatable):
    """Metrics that follow a stream: a row's weight halves with every `half_life` rows that come after it.

    The result doesn't depend on the batch size. A class or slice is forgotten once all its rows together
    weigh less than one average row that is 20 half-lives old. `n` is the number of rows ever counted.

    Parameters
    ----------
    like
        An accumulator without rows, whose settings are used.
    half_life
        In rows that count: masked, ignored and weightless rows age nothing.

    Examples
    --------
    >>> import classtally as ct
    >>> recent = ct.Decayed(ct.Accumulator(), half_life=1).update([1, 1], [0, 1])
    >>> round(recent.result().accuracy(), 3)
    0.667
    """

    _KIND = "decayed"

    def __init__(self, like: Accumulator, *, half_life: float) -> None:
        template = template_state(like)
        self._restore(template.settings, {"half_life": half_life, "since": 0}, [template])

    def _restore(self, settings: Settings, values: Mapping[str, Any], states: Sequence[State]) -> None:
        half_life = values["half_life"]
        if not (issubclass(type(half_life), numbers.Real) and 0 < half_life <= sys.float_info.max):
            raise InputError(f"half_life is {quote(half_life)}. Pass a number of rows above 0.")
        if not 0 <= values["since"] <= _RESCALE * half_life:
            raise ValueError("since doesn't fit half_life")
        self._settings = settings
        self._half_life = float(half_life)
        # Old rows aren't shrunk at each update. New ones are enlarged instead, by the rows since a rescaling.
        self._since = int(values["since"])
        self._warner = Warner()
        (self._state,) = states
        self._lock = self._lock or new_lock()

    def _parts(self) -> tuple[dict[str, Any], Sequence[State]]:
        return {"half_life": self._half_life, "since": self._since}, [self._state]

    def _require_same_values(self, values: Mapping[str, Any]) -> None:
        if self._half_life != values["half_life"]:
            raise InputError(f"half_life is {self._half_life:g} against {values['half_life']:g}. Make them alike.")

    @untraced
    def result(self) -> Result:
        """The metrics with the newest row at its full weight."""
        with self._lock:
            floor = self._row_weight(_FORGOTTEN)
            tally = occupied_part(self._state, floor, None if CLUSTER in self._state.group_names else floor)
            # Rows of forgotten slices still belong to `n`.
            tables = dict(tally.tables)
            for name in [name for name, spec in self._settings.tables.items() if spec.holds == "rows"]:
                rows = tables[name] = np.array(tables[name])
                rows[0] += self._state.dense(name).values.sum(axis=0) - rows.sum(axis=0)
            return result_of(self._scaled(replace(tally, tables=tables), self._since))

    def __repr__(self) -> str:
        return f"<Decayed: half-life of {self._half_life:g} rows>"

    def _row_weight(self, half_lives: int) -> float:
        """What an average row of this age weighs in the tables."""
        rows = self._state.rows
        total = float(group_weights(self._state, self._state.view()).sum())
        if self._settings.task.has_sentences:  # an entity weighs as much as one token does
            total *= rows / max(1, self._state.dense("tokens").values[:, TOKENS].sum())
        return total / self._series(rows) * 2.0**-half_lives if rows else 0.0

    def _series(self, rows: Any) -> Any:
        """The weight of `rows` successive rows, if the last weighs 1."""
        rate = math.log(2) / self._half_life
        return np.expm1(-rate * rows) / math.expm1(-rate)

    def _scaled(self, tally: Tally, rows: int, floor: float = 0.0) -> State:
        """A state with the tally aged by `rows`, less the sparse cells that were below `floor`."""
        factor = 2.0 ** (-rows / self._half_life)
        tables: dict[str, Table] = {}
        for name, table in tally.tables.items():
            if isinstance(table, Listing):
                tables[name] = table.scaled(factor, floor)
            else:
                tables[name] = table if self._settings.tables[name].holds == "rows" else table * factor
        state = State(self._settings)
        state.add(replace(tally, tables=tables) if tally.weighted else Tally((), {"totals": tables["totals"]}))
        return state

    def _add(self, batch: Batch) -> None:
        batch = on_host(self._settings, batch)
        times = row_counts(self._settings, batch).counted
        ends = np.cumsum(times)
        rows = int(ends[-1]) if batch.size else 0
        with self._lock:
            state = self._state
            since = self._since + rows
            if since > _RESCALE * self._half_life:
                floor = self._row_weight(_ERASED)
                state = self._scaled(occupied_part(state, floor), since, floor)
                since = 0
            weights = self._weights(batch, times, ends + (since - rows))
            rows_met = state.rows_met
            try:
                add(state, batch.with_options(weights=weights), 0, batch.size, self._warner)
            finally:
                if state.rows_met != rows_met:  # by what the table says, so that an interrupt leaves all or nothing
                    self._state = state
                    self._since = since

    def _weights(self, batch: Batch, times: Array, positions: Array) -> Array:
        """Of entries that stand for `times` rows each, the last of them at `positions` since the rescaling."""
        weights = np.exp2(positions / self._half_life)
        if batch.options.counts is not None:  # the mean over an entry's rows, since it is multiplied by their count
            weights *= self._series(times) / np.maximum(times, 1)
        own = 1 if batch.options.weights is None else widened(batch.options.weights).reshape(-1)
        with np.errstate(invalid="ignore"):
            # A weight that underflows to 0 would take its row out of `n`, and leave it unchecked.
            return np.where(times > 0, np.maximum(weights * own, 1e-300), own)
